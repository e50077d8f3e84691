//! A private network for the tests. T3 probes a local port and downloads lists, and no setting stops that.

use std::{
    env, fs,
    process::{self, Command},
};

/// Set in the copy of the program that runs in the private network.
const INSIDE: &str = "T3THREADS_PRIVATE_NETWORK";

/// Runs this program again in namespaces of its own, where loopback is the only interface, and exits
/// with its status. In that copy, it simply returns. The error says why this cannot be done here.
pub fn enter_private() -> Result<(), String> {
    if env::var_os(INSIDE).is_some() {
        return Ok(());
    }
    if !cfg!(target_os = "linux") {
        return Err("network namespaces exist only on Linux".into());
    }
    let trial =
        unshare().arg("true").output().map_err(|error| format!("`unshare` cannot be run: {error}"))?;
    if !trial.status.success() {
        let complaint = String::from_utf8_lossy(&trial.stderr);
        return Err(format!("no network namespace can be made here: {}", complaint.trim()));
    }
    let program = env::current_exe().expect("the running program has a path");
    let status = unshare().arg(program).args(env::args_os().skip(1)).env(INSIDE, "1").status();
    process::exit(status.expect("`unshare` has just run").code().unwrap_or(1))
}

/// The process namespace ends every server and agent when the tests end, however they end.
fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    // The shell stays as the first process, which has to collect the orphans.
    let script = r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"; exit $?"#;
    command.args(["sh", "-c", script, "sh"]);
    command
}

/// Panics unless this process is in the private network.
pub(crate) fn assert_private() {
    assert!(env::var_os(INSIDE).is_some(), "call `network::enter_private` before starting a real T3");
    let routes = fs::read_to_string("/proc/net/route").expect("Linux lists its routes");
    assert!(routes.lines().nth(1).is_none(), "this network has a way out:\n{routes}");
}
