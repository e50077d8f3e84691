//! The files in a T3 home by which clients find a server and its `t3` command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::json;

use crate::clock::{Millis, iso};
use crate::{Protocol, new_id};

/// Above the highest process id of Linux and macOS.
pub const DEAD_PID: u32 = 4_999_999;

/// A process that lives as long as this one and starts nothing. Under this process's own id, every command
/// that a test runs would count as one of T3's agents.
pub fn live_pid() -> u32 {
    static IDLE: LazyLock<Child> = LazyLock::new(|| {
        let mut cat = Command::new("/bin/cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("cat can be run")
    });
    IDLE.id()
}

/// Replaces a file in one step, so that no reader sees half of it.
pub fn write(path: &Path, text: &str) {
    let draft = path.with_extension(format!("{}.tmp", new_id()));
    fs::create_dir_all(path.parent().expect("a file has a folder"))
        .and_then(|()| fs::write(&draft, text))
        .and_then(|()| fs::rename(&draft, path))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// A home keeps the id it already has.
pub fn environment_id(home: &Path) -> String {
    let path = home.join("userdata/environment-id");
    let id = fs::read_to_string(&path).map_or_else(|_| new_id(), |id| id.trim().into());
    write(&path, &format!("{id}\n"));
    id
}

pub fn runtime_file(home: &Path) -> PathBuf {
    home.join("userdata/server-runtime.json")
}

pub fn origin(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

pub fn write_runtime_file(home: &Path, pid: u32, port: u16, started_at: Millis) {
    let runtime = json!({
        "version": 1, "pid": pid, "host": "127.0.0.1", "port": port, "origin": origin(port),
        "startedAt": iso(started_at),
    });
    write(&runtime_file(home), &format!("{runtime}\n"));
}

fn quote(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

pub fn install_cli(home: &Path, protocol: Protocol) {
    let program = std::env::current_exe().expect("the running program has a path");
    let beside = program.with_file_name("t3-sim");
    // Cargo keeps test programs one folder below the binaries.
    let above = program.parent().unwrap_or(&program).with_file_name("t3-sim");
    let binary = if beside.is_file() { beside } else { above };
    let script =
        format!("#!/bin/sh\nexec {} {} {} \"$@\"\n", quote(&binary), protocol.pick(1, 2), quote(home));
    let folder = home.join("runtime/versions").join(protocol.server_version());
    fs::create_dir_all(&folder).expect("the home is writable");
    // A child writes it. Were it open here while another test forks, running it could fail as "text
    // file busy".
    let mut writer = Command::new("/bin/sh");
    writer
        .args(["-c", r#"printf %s "$1" > "$2" && /bin/chmod 755 "$2""#, "sh", &script])
        .arg(folder.join("t3"));
    assert!(writer.status().is_ok_and(|status| status.success()), "cannot write the t3 script");
}
