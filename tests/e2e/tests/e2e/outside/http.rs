//! The HTTP routes, on the socket and on a port.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::{Lines, Mcp, User};

use crate::{Scene, assert_mentions, column, each};

/// One way in, for curl.
pub struct Door<'a> {
    user: &'a User,
    pub url: String,
    pub token_file: String,
    options: Vec<String>,
    _server: Option<Lines>,
}

impl<'a> Door<'a> {
    pub fn socket(user: &'a User) -> Self {
        let socket = user.run(&["service", "start"])["socket"].as_str().unwrap().into();
        let options = vec!["--unix-socket".into(), socket];
        Self { user, url: "http://local".into(), token_file: String::new(), options, _server: None }
    }

    pub fn port(user: &'a User) -> Self {
        let server = user.stream(&["serve", "--port", "0", "--format", "jsonl"]);
        let about = server.json();
        let [url, token_file] = ["url", "tokenFile"].map(|key| about[key].as_str().unwrap().to_owned());
        let token = fs::read_to_string(&token_file).unwrap();
        assert!(!about.to_string().contains(token.trim()));
        let options = vec!["-H".into(), format!("Authorization: Bearer {}", token.trim())];
        Self { user, url, token_file, options, _server: Some(server) }
    }

    pub fn ask(&self, path: &str, options: &[&str]) -> (u16, Value) {
        let mut curl = self.user.program("curl");
        curl.args(["-sS", "-w", "\n%{http_code}"]).args(&self.options).args(options);
        let output =
            String::from_utf8(curl.arg(format!("{}{path}", self.url)).output().unwrap().stdout).unwrap();
        let (body, status) = output.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
    }

    #[track_caller]
    fn data(&self, path: &str, options: &[&str]) -> Value {
        let (status, answer) = self.ask(path, options);
        assert!(status == 200 && answer["ok"] == true, "{path}: {status} {answer}");
        answer["data"].clone()
    }

    #[track_caller]
    pub fn refuses(&self, path: &str, options: &[&str], status: u16, code: &str) {
        let (found, answer) = self.ask(path, options);
        assert!(
            found == status && answer["ok"] == false && answer["error"]["code"] == code,
            "{path}: {found} {answer}"
        );
    }
}

#[test]
fn both_doors_serve_the_commands_with_fitting_statuses() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread, busy) = (&scene.user, scene.thread("größe a/b"), scene.busy_thread("busy"));
    user.write(&user.path("large"), vec![b' '; 5 << 20]);
    for door in [Door::socket(user), Door::port(user)] {
        let read = format!("/read/local:{thread}");
        let expected = user.run(&["read", &thread, "--details", "--turns=1"]);
        assert_eq!(door.data(&format!("{read}?details=true&all=false&turns=1"), &[]), expected);
        assert_eq!(door.data(&read, &["-d", r#"{"details": true, "turns": 1}"#]), expected);
        assert_eq!(door.ask(&read, &[]).1["meta"]["command"], "read");
        assert_eq!(
            each(&door.data("/search/gr%C3%B6%C3%9Fe%20a%2Fb?limit=1", &[]), "matches", "threadId"),
            [&*thread]
        );
        let waited = door.data(&format!("/wait?threads={thread}&threads={busy}&timeoutSeconds=0"), &[]);
        assert_eq!(column(&waited["threads"], "status"), ["completed", "running"]);
        assert_eq!(door.data("/service/status", &[])["pid"], user.engine_pid().unwrap());

        let (send, letter) = (format!("/send/{thread}"), r#"{"externalCaller": "bot", "prompt": "hello"}"#);
        assert_eq!(door.data(&format!("{send}?dryRun"), &["-d", letter])["dryRun"], true);
        door.refuses(&format!("{send}?dry_run=true"), &["-d", letter], 400, "INVALID_ARGUMENT");
        door.refuses(&format!("{send}?prompt=other"), &["-d", letter], 400, "INVALID_ARGUMENT");
        door.refuses(&format!("{send}?prompt=a&externalCaller=bot"), &[], 405, "METHOD_NOT_ALLOWED");
        door.refuses(&format!("/send/{busy}?steer=false"), &["-d", letter], 409, "THREAD_BUSY");
        door.refuses("/list?archived=maybe", &[], 400, "INVALID_ARGUMENT");
        door.refuses("/list", &["-d", "[]"], 400, "INVALID_ARGUMENT");
        door.refuses("/list", &["--data-binary", "@large"], 413, "INVALID_ARGUMENT");
        door.refuses("/read/none", &[], 404, "THREAD_NOT_FOUND");
        door.refuses("/list/extra", &[], 404, "COMMAND_NOT_FOUND");
    }
    assert!(scene.received(&thread).is_empty());

    let door = Door::port(user);
    user.kill_engine();
    door.data(&format!("/send/{thread}"), &["-d", r#"{"externalCaller": "bot", "prompt": "hello"}"#]);
    assert_mentions(&scene.receives(&thread, 1), &["hello"]);
    door.refuses("/list?env=none", &[], 404, "ENVIRONMENT_NOT_FOUND");
    user.configure("away", json!({"home": "~/away"}));
    door.refuses("/list?env=away", &[], 503, "SERVER_NOT_RUNNING");
}

#[test]
fn a_client_has_an_agents_rights() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    scene.t3.send(&thread, "APPROVAL");
    scene.reaches(&thread, "running/approval");
    let (socket, port) = (Door::socket(user), Door::port(user));
    for door in [&socket, &port] {
        door.refuses(&format!("/approve/{thread}"), &["-d", ""], 403, "USER_ONLY");
        door.refuses(&format!("/manage/{thread}?action=delete&yes"), &["-d", ""], 403, "USER_ONLY");
        door.refuses("/auth-pair?url=http://127.0.0.1:1/pair%23token=a", &["-d", ""], 403, "USER_ONLY");
        door.refuses("/service/stop", &["-d", ""], 403, "USER_ONLY");
        door.refuses("/overview?config=/x", &[], 400, "INVALID_ARGUMENT");
    }
    let send = |file: &str| format!("/send/{thread}?externalCaller=bot&dryRun&promptFile={file}");
    socket.refuses(&send(&port.token_file), &["-d", ""], 400, "PROMPT_UNREADABLE");
    port.refuses(&send("~/notes"), &["-d", ""], 403, "USER_ONLY");
    port.refuses("/call/overview", &["-d", "{}"], 404, "COMMAND_NOT_FOUND");
    port.refuses("/engine/stop", &["-d", "{}"], 404, "COMMAND_NOT_FOUND");
    scene.reaches(&thread, "running/approval");
}

#[test]
fn the_port_wants_its_token_and_no_web_page() {
    let user = &User::default();
    let mut door = Door::port(user);
    let token = fs::read_to_string(&door.token_file).unwrap();
    assert_eq!(fs::metadata(&door.token_file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_to_string(Door::port(user).token_file).unwrap(), token);
    let port = door.url.strip_prefix("http://127.0.0.1:").unwrap();
    assert_mentions(&user.fail(&["serve", "--port", port], "SERVICE_FAILED"), &["--port"]);

    door.data("/queued", &["-H", "Host: localhost:9"]);
    for header in [
        "Host: rebound.example",
        "Origin: https://page.example",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
    ] {
        door.refuses("/queued", &["-H", header], 403, "UNAUTHORIZED");
    }
    door.options.clear();
    for path in ["/queued", "/mcp", "/openapi.json"] {
        door.refuses(path, &[], 401, "UNAUTHORIZED");
        door.refuses(path, &["-H", &format!("Authorization: Bearer {}", &token[..32])], 401, "UNAUTHORIZED");
    }
}

#[test]
fn openapi_describes_every_tool_and_fits_the_answers() {
    let scene = Scene::new(Protocol::One);
    let (user, thread) = (&scene.user, scene.thread("work"));
    let door = Door::socket(user);
    let (_, description) = door.ask("/openapi.json", &[]);
    let routes = description["paths"].as_object().unwrap();
    let names: Vec<_> = routes.keys().map(|path| path.split('/').nth(1).unwrap()).collect();
    assert_eq!(
        [names, vec!["more"]].concat(),
        column(&Mcp::connect(user).request("tools/list", json!({}))["result"]["tools"], "name")
    );
    assert!(routes["/send/{thread}"]["get"].is_null());

    let fits = |response: &Value, path: &str| {
        jsonschema::validate(&response["content"]["application/json"]["schema"], &door.ask(path, &[]).1)
            .unwrap();
    };
    fits(&routes["/read/{thread}"]["get"]["responses"]["200"], &format!("/read/{thread}"));
    fits(&description["components"]["responses"]["Failure"], "/read/none");
    assert_eq!(door.ask("/mcp", &[]).0, 405);
    let (_, index) = door.ask("/.well-known/skills/index.json", &[]);
    let (_, skill) = door.ask("/.well-known/skills/t3threads/SKILL.md", &[]);
    assert_mentions(
        skill.as_str().unwrap(),
        &[&format!("description: {}\n", column(&index["skills"], "description")[0])],
    );
}
