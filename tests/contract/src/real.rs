//! A real T3 server in a scratch home.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::{binary, eventually};

use crate::{Client, network, prerelease};

/// How to run a real T3.
pub struct Setup {
    /// T3's own `t3` program.
    pub program: PathBuf,
    pub home: PathBuf,
    /// The server's whole environment, which its agents inherit. It needs `HOME` and `PATH`.
    pub variables: BTreeMap<String, String>,
    /// The settings of each provider that is on, such as `{"codex": {"binaryPath": …}}`.
    pub providers: Value,
}

/// Dropping it ends the server and its agents.
pub struct RealT3 {
    /// Reaches the server itself, never the pre-release's relay.
    pub client: Client,
    pub version: String,
    /// It speaks protocol 2 without announcing it.
    pub is_prerelease: bool,
    process: Process,
    /// Where t3threads finds it.
    public_port: u16,
}

struct Process {
    setup: Setup,
    port: u16,
    child: Mutex<Option<Child>>,
}

/// The T3 that `package.json` pins. The error says why it is not there.
pub fn pinned_t3() -> Result<PathBuf, String> {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("node_modules/@t3code/t3-linux-x64/t3");
    let absent = "the pinned T3 is not installed: `make test` installs it, on Linux for x64 only";
    if program.is_file() { Ok(program) } else { Err(absent.into()) }
}

/// The providers' settings that make the scripted agent T3's Codex. It writes to `journal`.
pub fn scripted_codex(home: &Path, journal: &Path) -> Value {
    let program = home.join("bin/codex");
    let agent = binary("scripted-agent");
    write_script(&program, &format!("exec '{}' '{}' \"$@\"", agent.display(), journal.display()));
    json!({"codex": {"binaryPath": program}})
}

pub fn write_script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // A child writes it. Were it open here while another test forks, it could not be run.
    let mut writer = Command::new("sh");
    writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$2" && chmod 755 "$2""#, "sh", body]).arg(path);
    assert!(writer.status().unwrap().success());
}

/// Runs git without the user's own configuration, and gives what it printed.
#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH")).current_dir(folder);
    let output =
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]).args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "git {arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl RealT3 {
    pub fn start(setup: Setup) -> Self {
        network::assert_private();
        write_settings(&setup);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = Process { setup, port, child: Mutex::default() };
        process.start();

        let mut issue = process.command(&["auth", "session", "issue", "--label", "tests", "--json"]);
        let output = issue.output().unwrap();
        let session: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let token = session["token"].as_str().unwrap().to_owned();
        // Protocol 1 ignores the header that names a version, and protocol 2 demands it.
        let mut client =
            Client { protocol: Protocol::Two, origin: format!("http://127.0.0.1:{port}"), token };
        let descriptor = client.get("/.well-known/t3/environment").unwrap();
        let announced = descriptor["orchestrationProtocolVersion"].as_u64();
        let is_prerelease = announced.is_none() && client.shell()["schemaVersion"] == 2;
        if !is_prerelease && announced.unwrap_or(1) == 1 {
            client.protocol = Protocol::One;
        }
        let version = descriptor["serverVersion"].as_str().unwrap().to_owned();
        let public_port = if is_prerelease { prerelease::start(port, descriptor) } else { port };

        // T3's own installer leaves each version's program here, and t3threads signs in with it.
        let installed = process.setup.home.join("runtime/versions").join(&version).join("t3");
        let variables =
            process.offline_variables().map(|(name, value)| format!("{name}='{value}'")).join(" ");
        write_script(&installed, &format!("{variables} exec '{}' \"$@\"", process.setup.program.display()));
        let t3 = Self { client, version, is_prerelease, process, public_port };
        t3.announce_relay();
        t3
    }

    pub fn home(&self) -> &Path {
        &self.process.setup.home
    }

    /// Ends the server and its agents as a crash would, and starts it again.
    pub fn crash_and_restart(&self) {
        self.process.kill();
        self.process.start();
        self.announce_relay();
    }

    fn announce_relay(&self) {
        if self.is_prerelease {
            let file = self.process.runtime_file();
            let record = fs::read_to_string(&file).unwrap();
            let mut record: Value = serde_json::from_str(&record).unwrap();
            record["port"] = self.public_port.into();
            record["origin"] = format!("http://127.0.0.1:{}", self.public_port).into();
            fs::write(file, record.to_string()).unwrap();
        }
    }
}

fn write_settings(setup: &Setup) {
    let mut providers = json!({});
    for name in ["codex", "claudeAgent", "cursor", "grok", "opencode"] {
        providers[name] = setup.providers.get(name).cloned().unwrap_or(json!({}));
        providers[name]["enabled"] = setup.providers.get(name).is_some().into();
    }
    let settings =
        json!({"enableProviderUpdateChecks": false, "automaticGitFetchInterval": 0, "providers": providers});
    fs::create_dir_all(setup.home.join("userdata")).unwrap();
    fs::write(setup.home.join("userdata/settings.json"), settings.to_string()).unwrap();
}

impl Process {
    /// Without a port, even T3's `auth` commands search for a free one.
    fn offline_variables(&self) -> [(&'static str, String); 4] {
        [
            ("T3CODE_TELEMETRY_ENABLED", "false".into()),
            ("T3CODE_NO_BROWSER", "true".into()),
            ("T3CODE_PORT", self.port.to_string()),
            ("GIT_ALLOW_PROTOCOL", "file".into()),
        ]
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let Setup { program, home, variables, .. } = &self.setup;
        let mut command = Command::new(program);
        command.args(arguments).arg("--base-dir").arg(home).current_dir(home).stdin(Stdio::null());
        command.env_clear().envs(variables).envs(self.offline_variables());
        command
    }

    fn runtime_file(&self) -> PathBuf {
        self.setup.home.join("userdata/server-runtime.json")
    }

    fn start(&self) {
        let _ = fs::remove_file(self.runtime_file());
        let log_file = self.setup.home.join("server.log");
        let log = File::options().create(true).append(true).open(&log_file).unwrap();
        let mut command = self.command(&["serve", "--host", "127.0.0.1", "--port", &self.port.to_string()]);
        command.stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        let mut child = self.child.lock().unwrap();
        let child = child.insert(command.spawn().expect("T3's program can be run"));
        eventually("T3 starts", || {
            if let Some(status) = child.try_wait().unwrap() {
                panic!("T3 ended with {status}:\n{}", fs::read_to_string(&log_file).unwrap());
            }
            self.runtime_file().exists()
        });
    }

    fn kill(&self) {
        if let Some(mut child) = self.child.lock().ok().and_then(|mut child| child.take()) {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
