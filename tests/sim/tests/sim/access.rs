//! Discovery files, stopping and starting, sessions, and the `t3` command.

use std::time::Duration;

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};

use crate::client::{Closed, Lab, message, wait_until};

fn runtime_file(sim: &Sim) -> Option<Value> {
    Some(
        serde_json::from_slice(&std::fs::read(sim.home().join("userdata/server-runtime.json")).ok()?)
            .unwrap(),
    )
}

fn is_alive(pid: &Value) -> bool {
    let probe = std::process::Command::new("/bin/sh").args(["-c", &format!("kill -0 {pid}")]).output();
    probe.unwrap().status.success()
}

#[test]
fn a_clean_stop_removes_the_runtime_file_and_a_kill_leaves_a_dead_one() {
    for lab in Lab::both() {
        assert_eq!(runtime_file(&lab).unwrap()["origin"], lab.origin());
        assert!(is_alive(&runtime_file(&lab).unwrap()["pid"]));
        let mut socket = lab.socket();
        socket.call("server.probe", json!({})).unwrap();
        lab.stop();
        assert_eq!(socket.take(|_| true), Err(Closed::Politely));
        assert_eq!((runtime_file(&lab), lab.open_sockets()), (None, 0));

        lab.restart();
        let mut socket = lab.socket();
        lab.kill();
        assert_eq!(socket.take(|_| true), Err(Closed::Abruptly));
        assert!(!is_alive(&runtime_file(&lab).unwrap()["pid"]));
    }
}

#[test]
fn sessions_receipts_and_the_sequence_survive_a_restart() {
    for lab in Lab::both() {
        let (thread, origin) = (lab.thread(), lab.origin());
        let command = message(lab.protocol(), &thread, "Once");
        let receipt = lab.socket().dispatch(command.clone());
        lab.wait_idle(&thread);
        lab.restart_on_same_port();
        assert_eq!(lab.origin(), origin);
        lab.restart();
        assert_ne!(lab.origin(), origin);
        assert_eq!(runtime_file(&lab).unwrap()["origin"], lab.origin());
        assert_eq!(lab.socket().dispatch(command), receipt);
        assert_eq!(lab.texts(&thread), ["Once", "Done: once"]);
        let (_, items) = lab.socket().catch_up(json!({"afterSequence": receipt.unwrap()["sequence"]}));
        assert_eq!(items.as_array().unwrap().last().unwrap()["thread"]["id"], thread);
    }
}

#[test]
fn a_socket_outlives_its_session() {
    for lab in Lab::both() {
        let mut socket = lab.socket();
        lab.revoke_all_sessions();
        assert_eq!(lab.get("/api/orchestration/shell").status, 401);
        assert!(socket.command("thread.pin", &lab.thread(), json!({})).is_ok());
    }
}

#[test]
fn the_session_lifetime_overrides_the_ttl_of_the_command() {
    let lab = Lab::new(Protocol::One);
    lab.set_session_lifetime(Duration::from_millis(1));
    let output = lab.cli(&["auth", "session", "issue", "--ttl", "30d", "--token-only"]);
    assert!(output.status.success());
    let token = String::from_utf8(output.stdout).unwrap();
    wait_until("it expires", || lab.sessions().len() == 1);
    assert_eq!(lab.get_as(token.trim(), "/api/auth/session").body["authenticated"], false);
    assert_eq!(lab.get("/api/auth/session").body["authenticated"], true);
}

#[test]
fn only_protocol_2_takes_scopes() {
    let [one, two] = Lab::both();
    let args = ["auth", "session", "issue", "--json", "--label", "reader", "--scope", "orchestration:read"];
    let refused = one.cli(&args);
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8(refused.stdout).unwrap().contains("USAGE"));
    assert_eq!((one.sessions().len(), one.cli_calls()), (1, 1));

    // The command needs no running server.
    two.stop();
    let issued: Value = serde_json::from_slice(&two.cli(&args).stdout).unwrap();
    two.restart();
    let session = two.sessions().into_iter().find(|session| session.label == "reader").unwrap();
    assert_eq!(session.scopes, ["orchestration:read"]);
    let mut socket = two.socket_as(issued["token"].as_str().unwrap());
    assert!(socket.call("server.probe", json!({})).is_ok());
    let refusal = socket.command("thread.pin", &two.thread(), json!({})).unwrap_err();
    assert_eq!(refusal["error"]["requiredScope"], "orchestration:operate");
}

#[test]
fn requests_are_logged_in_order_without_heartbeats() {
    let lab = Lab::new(Protocol::Two);
    let mut socket = lab.socket();
    lab.clear_requests();
    lab.shell("?omitOlderSettled=1");
    socket.send(json!({"_tag": "Ping"}));
    socket.catch_up(json!({}));
    assert_eq!(
        lab.requests(),
        ["GET /api/orchestration/shell?omitOlderSettled=1", "RPC orchestration.subscribeShell"]
    );
}
