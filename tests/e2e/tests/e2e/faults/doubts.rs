//! What is not known is never given out as known: a reply, a request, or whether a message ran.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::{Lines, User, eventually};

use crate::{Scene, assert_mentions, column, furnish, sending};

fn make_unreadable(t3: &Sim, thread: &str) {
    t3.faults(|faults| faults.failing_threads.insert(thread.into()));
}

/// Starts a `send`, and returns once T3 has closed the socket on it without carrying it out.
fn send_in_vain(scene: &Scene, thread: &str, flags: &[&str]) -> Lines {
    scene.user.run(&["read", thread]);
    scene.t3.faults(|faults| faults.commands_to_drop = usize::MAX);
    let sender = scene.user.stream(&sending(thread, "late", &[flags, &["--format", "jsonl"]].concat()));
    eventually("it is sent", || scene.t3.faults(|faults| faults.commands_to_drop) < usize::MAX);
    sender
}

fn await_waiting_for(user: &User, reason: &str) {
    eventually(reason, || column(&user.run(&["queued"])["messages"], "waitingFor") == [reason]);
}

#[test]
fn a_reply_that_cannot_be_read_is_marked_as_missing() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (parent, child) = (scene.thread("parent"), scene.thread("child"));
        let waiter = std::thread::scope(|scope| {
            let waiter = scope.spawn(|| User::exit(&mut user.json(&sending(&child, "HOLD", &["--wait"]))));
            scene.reaches(&child, "running");
            eventually("its turn has begun", || t3.busy(&child));
            t3.say(&child, "halfway");
            eventually("that is read", || user.run(&["show", &child])["reply"] == "halfway");
            user.run(&["watch", "--caller", &parent, "--condition", "all-idle", "--threads", &child]);
            make_unreadable(t3, &child);
            t3.finish(&child, "the end");
            waiter.join().unwrap()
        });
        let is_missing = |found: &Value| found["replyMissing"] == true && found["reply"].is_null();
        assert!(waiter.0 == 6 && is_missing(&waiter.1), "{waiter:?}");
        let waited = User::exit(&mut user.json(&["wait", &child])).1;
        assert!(is_missing(&waited["threads"][0]), "{waited}");
        let woken = scene.receives(&parent, 1);
        assert!(woken.contains("\"replyMissing\":true") && !woken.contains("halfway"), "{woken}");
    }
}

#[test]
fn a_request_that_cannot_be_read_is_not_replaced_by_the_one_before() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("work");
        t3.send(&thread, "APPROVAL");
        assert!(scene.reaches(&thread, "running/approval")["request"].is_object());
        make_unreadable(t3, &thread);
        t3.interrupt(&thread);
        eventually("it has stopped", || !t3.busy(&thread));
        t3.send(&thread, "APPROVAL");
        let mut inbox = Value::Null;
        eventually("the inbox says that it is incomplete", || {
            inbox = user.run(&["inbox"]);
            inbox["complete"] == false
        });
        assert!(inbox["items"][0]["attention"] == "approval" && inbox["items"][0]["request"].is_null());
        let shown = user.run(&["show", &thread]);
        assert!(shown["stale"] == true && shown["request"].is_null(), "{shown}");
        user.fail(&["approve", &thread], "HTTP_ERROR");
    }
}

#[test]
fn an_accepted_message_whose_machine_is_removed_is_unknown_and_its_sender_is_told() {
    let scene = Scene::new(Protocol::Two);
    let (user, sender) = (&scene.user, scene.thread("sender"));
    let studio = user.remote("studio", Protocol::One);
    let to = format!("studio:{}", furnish(&studio, "work"));
    studio.faults(|faults| faults.paused = true);
    assert_eq!(user.run(&["send", &to, "--caller", &sender, "--prompt", "x"])["status"], "accepted");
    user.configure("studio", Value::Null);
    assert_mentions(&scene.receives(&sender, 1), &["was not seen to run"]);
    assert_eq!(column(&user.run(&["queued"])["messages"], "status"), ["unknown"]);
}

#[test]
fn a_steer_whose_sender_left_is_listed_and_joins_no_other_turn() {
    for (protocol, engine_dies_first) in
        [(Protocol::One, false), (Protocol::Two, false), (Protocol::One, true)]
    {
        let scene = Scene::new(protocol);
        let Scene { user, t3, .. } = &scene;
        let thread = scene.busy_thread("work");
        let sender = send_in_vain(&scene, &thread, &[]);
        if engine_dies_first {
            // Stopped, the sender can neither ask the next engine nor be seen to leave.
            kill_process(Pid::from_child(&sender.child), Signal::STOP).unwrap();
            user.kill_engine();
        }
        drop(sender);
        assert_eq!(column(&user.run(&["queued"])["messages"], "status"), ["dispatching"]);
        t3.finish(&thread, "done");
        t3.send(&thread, "HOLD another task");
        await_waiting_for(user, "the thread's turn to end");
        t3.faults(|faults| faults.commands_to_drop = 0);
        t3.finish(&thread, "done");
        scene.receives(&thread, 1);
        assert!(t3.arrivals().iter().all(|arrival| !arrival.while_busy));
    }
}

#[test]
fn a_message_that_may_yet_arrive_is_not_refused_as_if_it_had_not() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("work");
        let sender = send_in_vain(&scene, &thread, &["--no-steer"]);
        t3.send(&thread, "HOLD");
        await_waiting_for(user, "the thread's turn to end");
        t3.faults(|faults| faults.commands_to_drop = 0);
        t3.finish(&thread, "done");
        assert_eq!(sender.json()["status"], "accepted");
        scene.receives(&thread, 1);
    }
}

#[test]
fn a_server_reached_by_url_is_asked_whether_it_has_restarted() {
    let scene = Scene::new(Protocol::Two);
    let studio = scene.user.remote("studio", Protocol::One);
    let to = format!("studio:{}", furnish(&studio, "work"));
    studio.faults(|faults| faults.paused = true);
    let sent = scene.send(&to, "x", &[]);
    studio.cut_sockets();
    eventually("it is asked", || {
        studio.cut_sockets();
        scene.user.run(&["overview", "--env", "all"]);
        studio.requests().contains(&"RPC subscribeServerLifecycle".into())
    });
    assert!(scene.message(&sent)["waitingFor"].is_string());
    studio.restart_on_same_port();
    eventually("it has failed", || scene.message(&sent)["status"] == "failed");
    assert_eq!(scene.message(&sent)["error"]["code"], "MESSAGE_NOT_RUN");
}

#[test]
fn a_plan_whose_approval_was_refused_can_be_approved_again() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.planning_thread();
        t3.send(&thread, "PLAN");
        scene.reaches(&thread, "completed/plan");
        t3.faults(|faults| faults.messages_to_refuse = 1);
        user.fail(&["approve", &thread], "RPC_REJECTED");
        assert_eq!(t3.row(&thread)["interactionMode"], "plan");
        user.run(&["approve", &thread]);
        assert_eq!((t3.arrivals().len(), &t3.row(&thread)["interactionMode"]), (1, &json!("default")));
    }
}

#[test]
fn an_unknown_prefix_is_refused_while_its_machine_is_away() {
    let scene = Scene::new(Protocol::One);
    scene.user.run(&["overview"]);
    scene.t3.faults(|faults| faults.silent = true);
    let thread = scene.thread("new");
    scene.t3.stop();
    eventually("it is offline", || scene.user.run(&["overview"])["complete"] == false);
    let by_prefix = format!("local:{}", &thread[..8]);
    let refusal = User::outcome(&mut scene.user.json(&sending(&by_prefix, "x", &["--enqueue"]))).unwrap_err();
    assert_mentions(&refusal.to_string(), &["Give its whole id"]);
    scene.send(&format!("local:{thread}"), "x", &["--enqueue"]);
    scene.t3.faults(|faults| faults.silent = false);
    scene.t3.restart();
    scene.receives(&thread, 1);
}

#[test]
fn manage_waits_out_a_locked_database() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.t3.faults(|faults| faults.commands_to_lock_out = 3);
        scene.user.run(&["manage", &thread, "--action", "rename", "--title", "renamed"]);
        assert_eq!(scene.t3.row(&thread)["title"], "renamed");
    }
}
