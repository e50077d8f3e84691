//! One engine for a state directory: starting it, stopping it and handing it over.

use std::{
    fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use crate::{Scene, assert_mentions};

#[test]
fn status_and_stop_start_nothing() {
    let user = User::default();
    for order in ["status", "stop"] {
        let status = user.run(&["service", order]);
        assert!(status["running"] == false && status["pid"].is_null() && !user.state().exists());
    }
    let started = user.run(&["service", "start"]);
    assert_eq!(started["socket"], user.state().join("engine.sock").to_str().unwrap());
    assert_eq!(user.run(&["service", "start"])["pid"], started["pid"]);
    assert_ne!(user.run(&["service", "restart"])["pid"], started["pid"]);
    assert_eq!(user.run(&["service", "stop"])["running"], false);
}

#[test]
fn fifty_helpers_at_once_start_one_engine() {
    let scene = Scene::new(Protocol::Two);
    scene.thread("work");
    let helpers: Vec<_> =
        (0..50).map(|_| scene.user.json(&["list"]).stdout(Stdio::piped()).spawn().unwrap()).collect();
    for helper in helpers {
        assert_mentions(
            &String::from_utf8(helper.wait_with_output().unwrap().stdout).unwrap(),
            &["\"work\""],
        );
    }
    let log = fs::read_to_string(scene.user.state().join("engine.log")).unwrap();
    assert_eq!((log.matches("started").count(), scene.t3.sessions().len()), (1, 1), "{log}");
}

#[test]
fn watch_run_takes_over_from_a_detached_engine_and_a_second_one_waits_its_turn() {
    let user = User::default();
    user.run(&["service", "start"]);
    let mut first = user.stream(&["watch-run", "--format", "jsonl"]);
    eventually("the first takes over", || user.engine_pid() == Some(first.child.id() as i32));
    let mut second = user.stream(&["watch-run", "--format", "jsonl"]);

    kill_process(Pid::from_child(&first.child), Signal::TERM).unwrap();
    assert_eq!(first.text(), r#"{"status":"stopped"}"#);
    assert!(first.child.wait().unwrap().success());
    eventually("the second takes over", || user.engine_pid() == Some(second.child.id() as i32));
    user.run(&["service", "stop"]);
    assert!(second.child.wait().unwrap().success());
}

#[test]
fn a_headless_engine_tells_a_newer_helper_to_replace_it() {
    let Scene { user, t3: _t3, .. } = Scene::new(Protocol::Two);
    user.run(&["list"]);
    let post = |route: &str, body: &str| {
        let mut socket = UnixStream::connect(user.state().join("engine.sock")).unwrap();
        write!(socket, "POST {route} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        answer
    };
    assert_mentions(&post("/call/list", r#"{"version": "999.0.0"}"#), &["ENGINE_OUTDATED"]);
    assert!(!post("/call/environments", r#"{"version": "0.0.1"}"#).contains("ENGINE_OUTDATED"));
    post("/engine/yield", "");
    eventually("it makes way", || user.engine_pid().is_none());
}

#[test]
fn a_deleted_socket_is_mended() {
    let scene = Scene::new(Protocol::Two);
    scene.thread("work");
    scene.user.run(&["list"]);
    fs::remove_file(scene.user.state().join("engine.sock")).unwrap();
    assert_eq!(scene.titles(&["list"]), ["work"]);
}

#[test]
fn a_state_directory_that_cannot_work_is_explained() {
    let user = User::default();
    let fail =
        |state: &str| User::outcome(user.json(&["list"]).env("T3THREADS_STATE_DIR", state)).unwrap_err();
    assert_mentions(&fail(&"long/".repeat(30)).to_string(), &["SOCKET_PATH_TOO_LONG", "T3THREADS_STATE_DIR"]);
    user.write(&user.path("file"), "");
    assert_mentions(&fail("file/state").to_string(), &["STATE_UNUSABLE", "Not a directory"]);

    user.run(&["service", "start"]);
    user.run(&["service", "stop"]);
    // Bytes 60 to 63 of an SQLite file are its schema's version.
    let database = user.state().join("t3threads.db");
    let mut bytes = fs::read(&database).unwrap();
    bytes[63] = 200;
    fs::write(&database, &bytes).unwrap();
    assert_mentions(&user.fail(&["list"], "STATE_UNUSABLE"), &["newer t3threads"]);
    assert!(fs::read(&database).unwrap() == bytes);
}

#[test]
fn a_forbidden_socket_is_explained() {
    use std::os::unix::{fs::PermissionsExt, process::CommandExt};

    let user = User::default();
    user.run(&["service", "start"]);
    let socket = user.state().join("engine.sock");
    let mut command = user.json(&["list"]);
    if rustix::process::geteuid().is_root() {
        // Root passes every permission check, so another user plays the sandboxed process.
        fs::set_permissions(user.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        fs::copy(command.get_program(), user.path("t3threads")).unwrap();
        command = user.program(user.path("t3threads"));
        command.args(["list", "--json"]).uid(65534);
    } else {
        fs::set_permissions(&socket, fs::Permissions::from_mode(0o000)).unwrap();
    }
    // A test that forks while the copy is being written keeps it busy for a moment.
    eventually("the copy can be run", || command.output().is_ok());
    let error = User::outcome(&mut command).unwrap_err();
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600)).unwrap();
    assert_mentions(&error.to_string(), &["SOCKET_FORBIDDEN", "MCP"]);
}

#[test]
fn the_engine_keeps_none_of_its_starters_pipes() {
    let user = User::default();
    // `cat` ends only when every holder of the pipe has closed it.
    let line = format!(
        "{} service start --format jsonl 3>&1 | cat; echo '\"closed\"'",
        t3threads_e2e::binary("t3threads").display()
    );
    t3threads_e2e::Lines::spawn(user.program("sh").args(["-c", &line])).until(|line| line == "closed");
    assert!(user.engine_pid().is_some());
}

#[test]
#[should_panic(expected = "the engine panicked:\npanicked at src/lib.rs:1:1:\non purpose")]
fn a_panic_in_the_engines_log_fails_its_test() {
    let user = t3threads_e2e::User::default();
    user.write(&user.state().join("engine.log"), "ERROR panicked at src/lib.rs:1:1:\non purpose\n");
}
