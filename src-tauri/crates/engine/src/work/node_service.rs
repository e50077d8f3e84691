//! The Node program's LaunchAgent, which would start its worker again as soon as we stopped it.

use std::path::PathBuf;

use t3threads_api::paths::{self, StateDir};
use tokio::process::Command;

const LABEL: &str = "com.attune.t3threads";

/// Stops the service if its work is ours to take over, and gives its state directory.
pub async fn stop(state: &StateDir) -> Option<PathBuf> {
    let plist = paths::user_home().ok()?.join(format!("Library/LaunchAgents/{LABEL}.plist"));
    plist.is_file().then_some(())?;
    let key = format!("EnvironmentVariables.{}", StateDir::VARIABLE);
    let read = Command::new("/usr/bin/plutil")
        .args(["-extract", &key, "raw", "-o", "-"])
        .arg(&plist)
        .output()
        .await
        .ok()?;
    let folder = PathBuf::from(String::from_utf8(read.stdout).ok().filter(|_| read.status.success())?.trim());
    // An engine in a folder of its own, such as the demo's, leaves the user's real work alone.
    (folder == state.path() || state.path() == paths::user_home().ok()?.join(".local/state/t3threads"))
        .then_some(())?;
    let service = format!("gui/{}/{LABEL}", rustix::process::getuid().as_raw());
    let _ = Command::new("/bin/launchctl").args(["bootout", &service]).output().await;
    Some(folder)
}
