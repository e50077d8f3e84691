//! The `terminal` commands.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};
use t3_sim::{Cloud, Protocol, Sim};
use t3threads_e2e::{Mcp, User, binary, eventually};

use crate::{
    Scene, assert_mentions, column,
    command_line::{on_terminal, terminal_command},
    furnish,
};

fn terminal<'a>(verb: &'a str, thread: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&["terminal", verb, thread], flags].concat()
}

fn terminal_sessions(t3: &Sim) -> Vec<Vec<String>> {
    let scopes = t3.sessions().into_iter().map(|session| session.scopes);
    scopes.filter(|scopes| scopes.iter().any(|scope| scope.starts_with("terminal"))).collect()
}

#[test]
fn a_terminal_is_created_typed_into_read_and_destroyed() {
    for scene in Scene::on_both_protocols() {
        let (user, thread) = (&scene.user, &scene.thread("work"));
        user.run(&["list"]);
        assert!(terminal_sessions(&scene.t3).is_empty());
        user.fail(&terminal("read", thread, &[]), "TERMINAL_NOT_FOUND");

        let created = user.run(&terminal("create", thread, &["--command", "make"]));
        assert_eq!(
            (&created["terminalId"], &created["cwd"]),
            (&json!("term-1"), &json!(user.path("code/shop")))
        );
        user.fail(&terminal("create", thread, &["--id", "term-1"]), "INVALID_ARGUMENT");
        for flags in
            [&["--text", " é ", "--enter"][..], &["--hex", "03"], &["--base64", "8J+YgA==", "--id", "term-1"]]
        {
            user.run(&terminal("write", thread, flags));
        }
        let long = "語".repeat(70_000);
        user.write(&user.path("input"), &long);
        let mut piped = user.json(&terminal("write", thread, &["--stdin"]));
        User::outcome(piped.stdin(fs::File::open(user.path("input")).unwrap())).unwrap();
        assert_eq!(user.run(&terminal("read", thread, &[]))["history"], Value::Null);
        assert!(
            user.run(&terminal("read", thread, &["--history"]))["history"]
                == format!("make\r é \r\x03😀{long}")
        );

        // The session for terminals outlasts the engine, and can do nothing else.
        user.kill_engine();
        user.run(&terminal("create", thread, &[]));
        let scopes =
            scene.t3.protocol().pick(&["terminal:operate"][..], &["terminal:operate", "terminal:read"]);
        assert_eq!(terminal_sessions(&scene.t3), [scopes]);
        assert_mentions(
            &user.fail(&terminal("write", thread, &["--enter"]), "AMBIGUOUS_TERMINAL"),
            &["term-1, term-2"],
        );
        user.fail(&terminal("write", thread, &["--enter", "--id", "term-3"]), "TERMINAL_NOT_FOUND");
        user.fail(&terminal("destroy", thread, &["--id", "term-1"]), "CONFIRMATION_REQUIRED");
        user.run(&terminal("destroy", thread, &["--id", "term-1", "--yes"]));
        assert_eq!(column(&user.run(&terminal("list", thread, &[]))["terminals"], "terminalId"), ["term-2"]);
        assert_eq!(scene.t3.terminals()[0].history, "");
    }
}

#[test]
fn a_terminal_is_followed_and_waited_for() {
    for scene in Scene::on_both_protocols() {
        let (user, thread) = (&scene.user, &scene.thread("work"));
        user.run(&terminal("create", thread, &["--command", "one"]));
        let mut stream = user.stream(&terminal("stream", thread, &["--from-sequence", "3"]));
        assert_eq!(stream.json()["snapshot"]["history"], "one\r");
        let wait = |flags| t3threads_e2e::User::exit(&mut user.json(&terminal("wait", thread, flags)));
        let (status, early) = wait(&["--timeout-seconds", "0"]);
        assert_eq!((status, &early["timedOut"]), (5, &json!(true)));
        for text in ["two", "three"] {
            user.run(&terminal("write", thread, &["--text", text]));
        }
        assert_eq!(stream.json(), json!({"type": "output", "data": "three", "sequence": 3}));

        scene.t3.clear_requests();
        let waits = ["exited", "closed"]
            .map(|ending| user.stream(&terminal("wait", thread, &["--for", ending, "--format", "jsonl"])));
        eventually("both wait", || {
            scene.t3.requests().iter().filter(|it| *it == "RPC terminal.attach").count() == 2
        });
        scene.t3.end_terminal("term-1", 7);
        assert_eq!((&stream.json()["exitCode"], &waits[0].json()["exitCode"]), (&json!(7), &json!(7)));
        assert!(stream.child.wait().unwrap().success());
        user.fail(&terminal("write", thread, &["--id", "term-1", "--enter"]), "TERMINAL_EXITED");
        let (status, ended) = wait(&[]);
        assert_eq!((status, &ended["status"]), (3, &json!("exited")));
        user.run(&terminal("destroy", thread, &["--yes"]));
        assert_eq!(waits[1].json()["status"], "closed");
    }
}

#[test]
fn terminals_are_reached_on_every_kind_of_machine() {
    for protocol in Protocol::BOTH {
        let (user, cloud) = (User::default(), Cloud::start());
        let _local = user.local(protocol);
        let [direct, paired, linked] =
            ["direct", "paired", "linked"].map(|name| Sim::start(protocol, &user.path(name)));
        user.set("TOKEN", &direct.issue_token("test"));
        let config = json!({
            "connect": {"relayUrl": cloud.origin(), "issuerUrl": cloud.origin()},
            "environments": {"direct": {"url": direct.origin(), "tokenEnv": "TOKEN"}},
        });
        user.write(&user.config(), config.to_string());
        cloud.sign_in("ann", "a.b.c");
        cloud.link("ann", &linked, "linked");
        user.write(&user.path(".t3/userdata/clerk-tokens.json"), r#"{"__clerk_client_jwt": "raw:a.b.c"}"#);
        let threads = [("direct", &direct), ("paired", &paired), ("linked", &linked)]
            .map(|(name, t3)| format!("{name}:{}", furnish(t3, name)));

        user.run(&["auth", "pair", "--name", "paired", "--url", &paired.pairing_link()]);
        assert_mentions(
            &user.fail(&terminal("list", &threads[1], &[]), "TERMINAL_SCOPE_REQUIRED"),
            &["--terminal"],
        );
        user.run(&["auth", "pair", "--terminal", "--url", &paired.pairing_link()]);
        user.run(&["show", &threads[2]]);
        assert!(terminal_sessions(&linked).is_empty());
        for (thread, t3) in threads.iter().zip([&direct, &paired, &linked]) {
            user.run(&terminal("create", thread, &["--command", "ls"]));
            assert_eq!(t3.terminals()[0].history, "ls\r");
        }
        assert_eq!(terminal_sessions(&linked).len(), 1);
    }
}

#[test]
fn terminals_are_the_users_and_their_output_stays_text() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, &scene.thread("work"));
    user.run(&terminal("create", thread, &["--command", "\x1b[31mevil\x1b]0;title\x07\u{9b}2J"]));
    for command in [
        format!("terminal read {thread} --history"),
        format!("terminal read {thread} --history --format yaml"),
    ] {
        let shown = on_terminal(user, &command);
        assert!(
            shown.contains("evil") && !shown.contains(['\x07', '\u{9b}']) && !shown.contains("\x1b]"),
            "{shown:?}"
        );
    }
    assert_mentions(&user.fail(&terminal("attach", thread, &[]), "INVALID_ARGUMENT"), &["needs a terminal"]);

    let offered = || column(&Mcp::connect(user).request("tools/list", json!({}))["result"]["tools"], "name");
    assert!(!offered().iter().any(|name| name.starts_with("terminal") || name == "project-delete"));
    let refusal = Mcp::connect(user).call("terminal-write", json!({"thread": thread, "text": "x"}));
    assert_eq!(refusal.unwrap_err()["code"], "USER_ONLY");
    user.set("T3CODE_THREAD_ID", thread);
    user.fail(&terminal("list", thread, &[]), "USER_ONLY");
    user.write(&user.config(), r#"{"agents": {"allow": ["terminal"]}}"#);
    user.run(&terminal("list", thread, &[]));
    assert!(offered().contains(&"terminal-write".into()));
}

#[test]
fn attaching_passes_keys_on_and_restores_the_terminal_however_it_ends() {
    for (ending, said) in [("key", "Detached"), ("exit", "exited (code 3)"), ("crash", "SERVER_UNREACHABLE")]
    {
        let scene = Scene::new(Protocol::One);
        let (user, thread) = (&scene.user, &scene.thread("work"));
        user.run(&terminal("create", thread, &["--command", "\x1b[?1049hearlier"]));
        let helper = binary("t3threads");
        let line =
            format!("stty -g > before; {} terminal attach {thread}; stty -g > after", helper.display());
        let mut child =
            terminal_command(user, &line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keys = child.stdin.take().unwrap();
        eventually("the size is passed on", || scene.t3.terminals()[0].size == (100, 40));
        eventually("it is attached", || {
            scene.t3.requests().iter().filter(|it| *it == "RPC terminal.attach").count() == 2
        });
        keys.write_all("é\x03\r".as_bytes()).unwrap();
        eventually("the keys arrive", || scene.t3.terminals()[0].history.ends_with("é\x03\r"));
        match ending {
            "key" => keys.write_all(b"last\x1dnever").unwrap(),
            "exit" => scene.t3.end_terminal("term-1", 3),
            _ => scene.t3.kill(),
        }
        let shown = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_mentions(&shown, &["\x1b[?1049hearlier", "\x1b[?1049l", said]);
        assert_eq!(fs::read(user.path("before")).unwrap(), fs::read(user.path("after")).unwrap());
        assert_eq!(scene.t3.terminals()[0].history.ends_with("last"), ending == "key");
    }
}
