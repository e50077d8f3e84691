//! Drives the real binaries against simulated T3 servers, for tests, the benchmark and the demo.

pub mod corpus;
mod lines;
mod mcp;
pub mod measure;
pub mod model;
pub mod showcase;
pub mod usage;
mod user;

use std::{
    env,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

pub use lines::Lines;
pub use mcp::Mcp;
pub use user::User;

/// Only a hang takes this long. No test measures time.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// One of the workspace's binaries, from the build that made the running one.
pub fn binary(name: &str) -> PathBuf {
    let own = env::current_exe().expect("our own path");
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run `cargo build --workspace`"))
}

/// Repeats `check` until it holds.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !check() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in: {text}");
}
