//! What T3's later builds do, and builds that are still to come.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use serde_json::{Value, json};
use t3_sim::{NewTurn, Protocol};
use t3threads_e2e::{Mcp, User, eventually};

use crate::{Scene, assert_mentions, column, comes_to_fail, each, furnish};

#[test]
fn a_request_that_the_agent_has_left_far_behind_can_still_be_read() {
    for cue in ["QUESTION", "APPROVAL `make deploy`"] {
        let scene = Scene::new(Protocol::Two);
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("asking");
        t3.send(&thread, cue);
        let state = if cue == "QUESTION" { "running/input" } else { "running/approval" };
        let asked = scene.reaches(&thread, state)["request"].clone();
        assert!(asked["questions"][0]["id"] == "database" || asked["detail"] == "make deploy", "{asked}");

        // In steps, so that each window joins what is stored and the request slips out of it.
        for step in 0..3 {
            (0..200).for_each(|_| t3.say(&thread, &format!("step {step}")));
            eventually("it is read", || user.run(&["show", &thread])["reply"] == format!("step {step}"));
        }
        assert_eq!(user.run(&["show", &thread])["request"], asked);
    }
}

#[test]
fn a_long_thread_is_read_whole_only_for_the_files_of_turns_that_were_missed() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("long");
    let add_turns = |count: usize, file: &str| {
        for turn in 0..count {
            let files = Vec::from_iter((turn == 0).then(|| file.into()));
            let new =
                NewTurn { user: "go".into(), assistant: vec![file.into()], files, ..Default::default() };
            t3.add_turn_with(&thread, new);
        }
    };
    // Gives the files that are known once a reply has been read, and the routes that it took.
    let read = |reply: &str| {
        eventually(reply, || user.run(&["show", &thread])["reply"] == reply);
        let route = |request: &String| Some(request.split_once(&thread)?.1.split('?').next()?.to_owned());
        let routes: Vec<_> = t3.requests().iter().filter_map(route).collect();
        t3.clear_requests();
        (column(&user.run(&["show", &thread])["changedFiles"], "path").join(" "), routes)
    };
    add_turns(80, "a.rs");
    assert_eq!(read("a.rs"), ("a.rs".into(), vec!["/bounded".into(), String::new()]));

    user.run(&["service", "stop"]);
    add_turns(15, "b.rs");
    assert_eq!(read("b.rs").0, "a.rs b.rs");

    t3.send(&thread, "HOLD");
    t3.say(&thread, "begun");
    read("begun");
    user.run(&["service", "stop"]);
    (0..600).for_each(|_| t3.say(&thread, "going on"));
    let (files, routes) = read("going on");
    assert_eq!(files, "a.rs b.rs");
    assert!(routes.contains(&"/history".into()) && !routes.contains(&String::new()), "{routes:?}");
}

#[test]
fn t3_compacting_an_idle_thread_changes_nothing() {
    compacting_changes_nothing(json!({}));
}

#[test]
fn compacting_changes_nothing_where_the_row_does_not_mark_it() {
    compacting_changes_nothing(json!({"latestRunSilent": null}));
}

fn compacting_changes_nothing(row_changes: Value) {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let seen = scene.thread("seen");
    t3.change_row(&seen, row_changes.clone());
    t3.send_scripted(&seen, "/compact", "IDLE_COMPACTION HOLD");
    t3.finish(&seen, "");
    user.run(&["list"]);
    let [unseen, dismissed, stopped] =
        ["unseen", "dismissed", "stopped"].map(|title| scene.busy_thread(title));
    t3.finish(&unseen, "ready");
    t3.finish(&dismissed, "ready");
    t3.interrupt(&stopped);
    scene.reaches(&dismissed, "completed/done");
    user.run(&["dismiss", &dismissed]);
    let threads = [
        (&seen, "completed"),
        (&unseen, "completed/done"),
        (&dismissed, "completed"),
        (&stopped, "interrupted"),
    ];
    let said = |thread: &str| user.run(&["read", thread])["messages"].clone();

    for (thread, state) in threads {
        t3.change_row(thread, row_changes.clone());
        scene.reaches(thread, state);
        let before = said(thread);
        // The new title shows that the engine has heard of what came before it.
        let is_unchanged = |title: &str| {
            t3.rename(thread, title);
            eventually(title, || user.run(&["show", thread])["title"] == title);
            scene.reaches(thread, state);
        };
        t3.send_scripted(thread, "/compact", "IDLE_COMPACTION HOLD");
        is_unchanged("compacting");
        assert_eq!(said(thread), before);
        t3.finish(thread, "");
        is_unchanged("compacted");
    }
    assert_eq!(column(&user.run(&["inbox"])["items"], "ref"), [format!("local:{unseen}")]);
    t3.add_turn(&seen, "more", "done again");
    scene.reaches(&seen, "completed/done");
}

#[test]
fn a_machine_on_a_later_protocol_fails_alone_and_keeps_its_copy_and_its_queue() {
    let scene = Scene::new(Protocol::One);
    let user = &scene.user;
    let here = scene.thread("here");
    let studio = user.remote("studio", Protocol::Two);
    let thread = furnish(&studio, "there");
    let there = format!("studio:{thread}");
    user.run(&["read", &there]);

    studio.faults(|faults| faults.announced_protocol = Some(3));
    studio.restart_on_same_port();
    let message = comes_to_fail(user, &["list", "--env", "studio"], "UNSUPPORTED_SERVER");
    assert_mentions(&message, &["protocol 3", "Update t3threads"]);
    studio.clear_requests();
    let overview = user.run(&["overview"]);
    assert_eq!(
        (each(&overview, "threads", "title"), &overview["complete"]),
        (vec!["here".into()], &json!(false))
    );
    assert_eq!(column(&overview["errors"], "environment"), ["studio"]);
    assert_eq!(user.run(&["read", &there])["stale"], true);
    assert_eq!(scene.send(&here, "hello", &["--wait"])["threadStatus"], "completed");
    scene.send(&there, "later", &["--enqueue"]);
    assert!(studio.requests().iter().all(|request| request.contains("well-known")));

    studio.faults(|faults| faults.announced_protocol = None);
    eventually("the message arrives", || {
        User::outcome(&mut user.json(&["list", "--env", "studio"])).is_ok()
            && studio.messages(&thread).iter().any(|(_, text)| text.ends_with("\nlater"))
    });
}

#[test]
fn a_card_for_a_secret_needs_the_user_and_can_be_answered_only_in_t3() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.busy_thread("asking");
    scene.t3.ask_for_secret(&thread);
    let request = scene.reaches(&thread, "running/input")["request"].take();
    assert_eq!(
        (&request["onlyInT3"], &request["reason"]),
        (&json!(true), &json!("It asks for a secret: Deploy key"))
    );
    let refusal = scene.user.fail(&["respond", &thread, "--answer", "hunter2"], "UNSUPPORTED_SERVER");
    assert_mentions(&refusal, &["Only T3 itself"]);
    assert_eq!(scene.user.run(&["manage", &thread, "--action", "interrupt"])["confirmed"], true);
}

#[test]
fn a_question_that_t3_keeps_for_the_user_is_not_an_agents_to_answer() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("asking");
    scene.t3.send(&thread, "QUESTION");
    scene.reaches(&thread, "running/input");
    let mut request = scene.t3.row(&thread)["pendingRuntimeRequest"].take();
    request["userOnly"] = true.into();
    scene.t3.change_row(&thread, json!({"pendingRuntimeRequest": request}));
    let answer = Mcp::connect(&scene.user).call("respond", json!({"thread": thread, "answer": ["SQLite"]}));
    assert_eq!(answer.unwrap_err()["code"], "USER_ONLY");
    scene.user.run(&["respond", &thread, "--answer", "SQLite"]);
}

#[test]
fn an_old_failure_stays_in_the_inbox_until_t3_settles_it() {
    for scene in Scene::on_both_protocols() {
        scene.t3.faults(|faults| faults.clock_skew_seconds = -4 * 24 * 60 * 60);
        let thread = scene.thread("old");
        scene.t3.send_scripted(&thread, "go", "FAIL");
        scene.t3.faults(|faults| faults.clock_skew_seconds = 0);
        scene.reaches(&thread, "error/failed");
        scene.t3.settle(&thread);
        scene.reaches(&thread, "error");
    }
}

/// What `doctor` says of the names that the local T3 has sent and that we do not know.
fn unknown_to_us(user: &User) -> String {
    let checks = user.run(&["doctor"])["checks"].take();
    let detail = |name| {
        checks.as_array().unwrap().iter().find(|it| it["name"] == name).map(|it| it["detail"].to_string())
    };
    assert_mentions(&detail("tested with").unwrap(), &["0.0.42"]);
    detail("unknown local").unwrap_or_default()
}

#[test]
fn an_unknown_status_or_request_needs_a_look_and_is_no_finish() {
    let request = json!({"id": "r", "kind": "payment", "createdAt": "2027-01-01T00:00:00.000Z"});
    for (protocol, changes, name) in [
        (Protocol::One, json!({"session": {"status": "paused"}}), "the status paused"),
        (
            Protocol::One,
            json!({"latestTurn": {"turnId": "t", "state": "parked", "requestedAt": "2999-01-01T00:00:00.000Z"}}),
            "the status parked",
        ),
        (Protocol::One, json!({"hasPendingPayment": true}), "the request hasPendingPayment"),
        (Protocol::Two, json!({"status": "paused"}), "the status paused"),
        (Protocol::Two, json!({"pendingRuntimeRequest": request}), "the request payment"),
        (Protocol::Two, json!({"status": "confidential plan"}), "the status (unnamed)"),
    ] {
        let scene = Scene::new(protocol);
        let (user, thread) = (&scene.user, scene.thread("confidential title"));
        assert_eq!(unknown_to_us(user), "");
        scene.t3.change_row(&thread, changes);
        assert_mentions(
            scene.reaches(&thread, "unknown/unknown")["error"].as_str().unwrap(),
            &[name, "in T3"],
        );
        assert_eq!(column(&user.run(&["inbox"])["items"], "attention"), ["unknown"]);
        assert_eq!(User::exit(&mut user.json(&["wait", &thread])).0, 6);
        let reported = unknown_to_us(user);
        assert!(
            reported.contains(&format!("{name} (1×)")) && !reported.contains("confidential"),
            "{reported}"
        );
    }
}

#[test]
fn a_change_in_an_unknown_event_is_not_missed() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("before");
        scene.titles(&["list"]);
        scene.t3.faults(|faults| faults.renames_events = true);
        scene.t3.rename(&thread, "after");
        eventually("the new title shows", || scene.titles(&["list"]) == ["after"]);
        assert_mentions(&unknown_to_us(&scene.user), &["the event thread.patched"]);

        // Nor does a wait take the last turn's end for that of one which has just been asked for.
        scene.t3.send(&thread, "HOLD");
        assert_eq!(
            scene.user.run(&["wait", &thread, "--timeout-seconds", "0"])["threads"][0]["status"],
            "running"
        );
    }
}

/// A user whose local T3 gives one answer to everything.
fn answered_with(status: u16, body: Value) -> User {
    let (user, listener) = (User::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    // The file is that of an earlier run, whose process is gone.
    let runtime = json!({"origin": origin, "pid": i32::MAX});
    user.write(&user.path(".t3/userdata/server-runtime.json"), runtime.to_string());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}");
        }
    });
    user
}

#[test]
fn a_later_protocol_is_named_whatever_else_its_descriptor_says() {
    let user = answered_with(200, json!({"orchestrationProtocolVersion": 7, "server": {"id": "new"}}));
    assert_mentions(&user.fail(&["list"], "UNSUPPORTED_SERVER"), &["protocol 7"]);
}

#[test]
fn nobody_is_told_to_restart_a_t3_that_is_updating_its_database() {
    let user = answered_with(503, json!({"startup": {"migration": "81_Example", "progress": 0.4}}));
    let message = user.fail(&["list"], "SERVER_UNREACHABLE");
    assert!(message.contains("Let it finish") && !message.contains("tart T3"), "{message}");
}
