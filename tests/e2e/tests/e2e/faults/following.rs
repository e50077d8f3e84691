//! Messages whose fate is hard to learn: T3 restarts, cannot serve the thread, or is taken away.

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::eventually;

use crate::{Scene, assert_mentions, column, furnish};

#[test]
fn a_message_that_a_restart_dropped_is_not_hidden_by_the_next() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("work");
    t3.faults(|faults| faults.paused = true);
    let dropped = scene.send(&thread, "dropped", &[]);
    user.run(&["service", "stop"]);
    t3.restart();
    t3.clear_requests();
    t3.faults(|faults| (faults.paused, _) = (false, faults.failing_threads.insert(thread.clone())));
    std::thread::scope(|scope| {
        scope.spawn(|| scene.send(&thread, "next", &[]));
        // The next message is ready by the time that the first has been asked about in vain a few times.
        let inquiries = || t3.requests().iter().filter(|request| request.contains("turnLimit")).count();
        eventually("it is asked about", || inquiries() >= 5);
        t3.faults(|faults| faults.failing_threads.clear());
    });
    eventually("it has ended", || scene.message(&dropped).get("waitingFor").is_none());
    assert_eq!(scene.message(&dropped)["error"]["code"], "MESSAGE_NOT_RUN");
}

#[test]
fn a_steer_that_a_restart_dropped_is_not_taken_to_have_joined_the_failed_turn() {
    let scene = Scene::new(Protocol::One);
    let thread = scene.busy_thread("work");
    scene.t3.faults(|faults| faults.paused = true);
    let sent = scene.send(&thread, "dropped", &[]);
    scene.t3.restart();
    eventually("it has ended", || scene.message(&sent).get("waitingFor").is_none());
    assert_eq!(scene.message(&sent)["error"]["code"], "MESSAGE_NOT_RUN");
}

#[test]
fn a_wake_up_whose_turn_a_restart_cut_short_is_sent_again() {
    let scene = Scene::new(Protocol::One);
    let (t3, parent, child) = (&scene.t3, scene.thread("parent"), scene.thread("child"));
    scene.user.run(&["watch", "--caller", &parent, "--condition", "changed", "--threads", &child]);
    t3.faults(|faults| faults.paused = true);
    t3.rename(&child, "changed");
    eventually("its session is starting", || t3.step(&parent));
    t3.restart();
    t3.faults(|faults| faults.paused = false);
    assert_mentions(&scene.receives(&parent, 1), &["The condition matched"]);
}

#[test]
fn a_wake_up_that_waited_through_a_restart_and_cannot_start_is_sent_once() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let parent = scene.broken_thread();
    let studio = user.remote("studio", Protocol::Two);
    let child = furnish(&studio, "child");
    user.run(&[
        "watch",
        "--caller",
        &parent,
        "--condition",
        "changed",
        "--threads",
        &format!("studio:{child}"),
    ]);
    let watchers = || column(&user.run(&["watchers"])["watchers"], "status");
    t3.stop();
    studio.rename(&child, "changed");
    eventually("it has fired", || watchers() == ["pending"]);
    t3.restart();
    eventually("it has failed", || watchers() == ["failed"]);
    assert_eq!(t3.arrivals().len(), 1);
}

#[test]
fn a_thread_that_t3_cannot_serve_still_gets_its_whole_queue() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("work");
    scene.user.run(&["search", "x"]);
    scene.t3.faults(|faults| _ = faults.failing_threads.insert(thread.clone()));
    scene.send(&thread, "first", &["--enqueue"]);
    scene.send(&thread, "second", &["--enqueue"]);
    assert_mentions(&scene.receives(&thread, 2), &["second"]);
}

#[test]
fn a_message_in_flight_to_a_machine_that_is_removed_is_not_doubled_by_a_repeat() {
    let scene = Scene::new(Protocol::Two);
    let (user, sender) = (&scene.user, scene.thread("sender"));
    let studio = user.remote("studio", Protocol::One);
    let thread = furnish(&studio, "work");
    user.run(&["search", "x", "--env", "all"]);
    studio.faults(|faults| (faults.receipts_to_drop, _) = (1, faults.failing_threads.insert(thread.clone())));
    let to = format!("studio:{thread}");
    let send = ["send", &to, "--caller", &sender, "--prompt", "x", "--enqueue", "--request-id", "once"];
    user.run(&send);
    eventually("it arrives", || studio.arrivals().len() == 1);
    user.configure("studio", Value::Null);
    assert_mentions(&scene.receives(&sender, 1), &["was not seen to run"]);

    studio.faults(|faults| faults.failing_threads.clear());
    user.configure("studio", json!({"url": studio.origin(), "tokenEnv": "STUDIO_TOKEN"}));
    assert_mentions(&user.fail(&send, "ENVIRONMENT_NOT_FOUND"), &["no longer in config.json"]);
    assert_eq!(user.run(&["queued"])["messages"].as_array().unwrap().len(), 1);
}

#[test]
fn the_approval_of_a_plan_that_a_restart_drops_is_reported() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.planning_thread();
    t3.send(&thread, "PLAN");
    scene.reaches(&thread, "completed/plan");
    t3.faults(|faults| faults.paused = true);
    let approved = user.run(&["approve", &thread]);
    t3.restart();
    eventually("it has failed", || scene.message(&approved)["error"]["code"] == "MESSAGE_NOT_RUN");
}
