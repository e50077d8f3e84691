//! The references: asking T3 itself.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use reqwest::blocking::Client;
use serde_json::Value;
use t3threads_e2e::User;

pub struct Direct {
    client: Client,
    origin: String,
    token: String,
}

/// The session that the engine got for itself.
pub fn stored_token(user: &User) -> String {
    let stored: Value =
        serde_json::from_slice(&fs::read(user.state().join("credentials/credentials.json")).unwrap())
            .unwrap();
    stored["sessions"].as_object().unwrap().values().next().unwrap()["token"].as_str().unwrap().into()
}

impl Direct {
    pub fn new(origin: String, token: String) -> Self {
        Self { client: Client::builder().no_proxy().build().unwrap(), origin, token }
    }

    pub fn curl_shell(&self) {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--header", "@-"])
            .arg(format!("{}/api/orchestration/shell", self.origin));
        let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let headers = format!("authorization: Bearer {}\nx-t3-orchestration-protocol: 2\n", self.token);
        curl.stdin.take().unwrap().write_all(headers.as_bytes()).unwrap();
        assert!(curl.wait_with_output().unwrap().status.success());
    }

    fn get(&self, path: &[&str]) -> Value {
        let mut url = reqwest::Url::parse(&self.origin).unwrap();
        url.path_segments_mut().unwrap().extend(["api", "orchestration"]).extend(path);
        let request =
            self.client.get(url).bearer_auth(&self.token).header("x-t3-orchestration-protocol", "2");
        serde_json::from_slice(&request.send().unwrap().error_for_status().unwrap().bytes().unwrap()).unwrap()
    }

    /// Every message's text, one thread after another on one connection.
    pub fn read_everything(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for row in self.get(&["shell"])["threads"].as_array().unwrap() {
            let thread = self.get(&["threads", row["id"].as_str().unwrap()]);
            let messages =
                thread["thread"]["messages"].as_array().or(thread["projection"]["messages"].as_array());
            texts.extend(
                messages.unwrap().iter().filter_map(|message| message["text"].as_str().map(str::to_owned)),
            );
        }
        texts
    }
}
