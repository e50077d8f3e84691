//! A user with a home folder of their own, who runs `t3threads` in a clean shell.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use tempfile::TempDir;

use crate::{Lines, binary, eventually};

pub struct User {
    _folder: TempDir,
    home: PathBuf,
    machines: Mutex<BTreeMap<String, Value>>,
    variables: Mutex<BTreeMap<String, String>>,
}

impl Default for User {
    fn default() -> Self {
        // macOS's own temporary folder is too deep for a socket.
        let folder = tempfile::Builder::new().prefix("t3t").tempdir_in("/tmp").unwrap();
        let home = folder.path().canonicalize().unwrap();
        Self { _folder: folder, home, machines: Mutex::default(), variables: Mutex::default() }
    }
}

impl User {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.join(relative)
    }

    pub fn state(&self) -> PathBuf {
        self.path(".local/state/t3threads")
    }

    pub fn config(&self) -> PathBuf {
        self.path(".config/t3threads/config.json")
    }

    pub fn write(&self, path: &Path, content: impl AsRef<[u8]>) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = path.with_extension("draft");
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Starts the T3 server that is found by default.
    pub fn local(&self, protocol: Protocol) -> Sim {
        Sim::start(protocol, &self.path(".t3"))
    }

    /// Starts a T3 server that the configuration reaches by URL and token.
    pub fn remote(&self, name: &str, protocol: Protocol) -> Sim {
        let t3 = Sim::start(protocol, &self.path(&format!("machines/{name}")));
        let variable = format!("{}_TOKEN", name.to_uppercase());
        self.set(&variable, &t3.issue_token(name));
        self.configure(name, json!({"url": t3.origin(), "tokenEnv": variable}));
        t3
    }

    /// Adds a machine to `config.json`. Null removes it.
    pub fn configure(&self, name: &str, entry: Value) {
        let mut machines = self.machines.lock().unwrap();
        machines.insert(name.into(), entry);
        machines.retain(|_, entry| !entry.is_null());
        self.write(&self.config(), json!({"environments": *machines}).to_string());
    }

    pub fn set(&self, variable: &str, value: &str) {
        self.variables.lock().unwrap().insert(variable.into(), value.into());
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables.lock().unwrap().clone();
        variables.insert("HOME".into(), self.home.display().to_string());
        variables.entry("PATH".into()).or_insert("/usr/bin:/bin".into());
        // As over SSH, the helper starts a headless engine even where the app could show.
        variables.entry("SSH_CONNECTION".into()).or_insert("test".into());
        variables
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables()).current_dir(&self.home).stdin(Stdio::null());
        leave_terminal(&mut command);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(binary("t3threads"));
        command.args(arguments);
        command
    }

    /// The same from a shell that has first run `preparation`, such as `umask 000`.
    pub fn command_after(&self, preparation: &str, arguments: &[&str]) -> Command {
        let mut command = self.program("sh");
        command
            .args(["-c", &format!("{preparation} && exec \"$0\" \"$@\"")])
            .arg(binary("t3threads"))
            .args(arguments);
        command
    }

    /// A command's exit status, and the JSON that it printed.
    pub fn exit(command: &mut Command) -> (i32, Value) {
        let output = command.output().unwrap();
        let json =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{command:?}: {output:?}"));
        (output.status.code().unwrap_or_else(|| panic!("{command:?}: {output:?}")), json)
    }

    /// The JSON result of a command, or its JSON error. A wait has a result however its turn ended.
    pub fn outcome(command: &mut Command) -> Result<Value, Value> {
        match Self::exit(command) {
            (0 | 3..=6, result) => Ok(result),
            (1, error) => Err(error),
            other => panic!("{command:?}: {other:?}"),
        }
    }

    pub fn json(&self, arguments: &[&str]) -> Command {
        self.command(&[&["--json"], arguments].concat())
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Value {
        match Self::outcome(&mut self.json(arguments)) {
            Ok(result) => result,
            Err(error) => panic!("{arguments:?} failed: {error}"),
        }
    }

    /// Runs a command that must fail with `code`, and gives its message.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str], code: &str) -> String {
        let error = Self::outcome(&mut self.json(arguments)).expect_err(code);
        assert_eq!(error["code"], code, "{arguments:?}: {error}");
        error["message"].as_str().unwrap().into()
    }

    /// Waits until `show` gives this status, with the attention after a slash if there is any.
    #[track_caller]
    pub fn await_state(&self, thread: &str, state: &str) -> Value {
        let mut shown = Value::Null;
        eventually(state, || {
            shown = self.run(&["show", thread]);
            let parts = [&shown["status"], &shown["attention"]];
            parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/") == state
        });
        shown
    }

    pub fn stream(&self, arguments: &[&str]) -> Lines {
        Lines::spawn(&mut self.command(arguments))
    }

    pub fn engine_pid(&self) -> Option<i32> {
        self.run(&["service", "status"])["pid"].as_i64().map(|pid| pid as i32)
    }

    /// Ends this user's engine as a crash would.
    pub fn kill_engine(&self) {
        let Some(pid) = self.engine_pid() else { return };
        let _ = kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
        eventually("the engine is gone", || self.engine_pid() != Some(pid));
    }

    /// Whether any file in the state directory holds `text`.
    pub fn has_stored(&self, text: &str) -> bool {
        !self.files_holding(text).is_empty()
    }

    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let holds =
            |file: &PathBuf| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text);
        Self::tree(&self.state()).into_iter().filter(holds).collect()
    }

    /// Each panic in an engine's log, with the line after it, which has its message.
    fn logged_panics(&self) -> String {
        // Some tests give the engine another state directory, and a full log is moved to a second file.
        let is_log = |path: &PathBuf| path.ends_with("engine.log") || path.ends_with("engine.log.1");
        let mut panics = String::new();
        for log in files_under(&self.home).into_iter().filter(is_log) {
            let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
            for (start, _) in text.match_indices("panicked at ") {
                panics.extend(text[start..].split_inclusive('\n').take(2));
            }
        }
        panics
    }

    /// A path and all that lies under it.
    pub fn tree(top: &Path) -> Vec<PathBuf> {
        let inner =
            fs::read_dir(top).into_iter().flatten().flatten().flat_map(|entry| Self::tree(&entry.path()));
        [top.into()].into_iter().chain(inner).collect()
    }
}

/// Only plain files. Links are not followed, since tests make some that lead in a circle or out of the folder.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => files.extend(files_under(&entry.path())),
            Ok(kind) if kind.is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    files
}

/// With the terminal that the tests were started from, every command would be a person's.
#[allow(unsafe_code)]
fn leave_terminal(command: &mut Command) {
    if fs::File::open("/dev/tty").is_ok() {
        // SAFETY: `setsid` is one system call, which neither allocates nor takes a lock.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = self.command(&["service", "stop"]).output();
        // The engine survives its panics, so a test could otherwise pass through one.
        let panics = self.logged_panics();
        if std::thread::panicking() {
            eprint!("{panics}");
        } else {
            assert!(panics.is_empty(), "the engine panicked:\n{panics}");
        }
    }
}
