//! Starts that need no desktop. Having this test also makes Cargo build the binary that the
//! end-to-end tests run.

use std::process::Command;

#[test]
fn a_state_directory_that_cannot_work_is_explained() {
    let mut app = Command::new(env!("CARGO_BIN_EXE_t3threads-app"));
    let output = app.arg("--background").env("T3THREADS_STATE_DIR", "/long".repeat(30)).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("SOCKET_PATH_TOO_LONG"));
}
