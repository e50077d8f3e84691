//! The scripted agent, the methods that drive it, and the ways a turn goes wrong.

use serde_json::{Value, json};
use t3_sim::Protocol;

use crate::client::{Lab, column, wait_until, with};

/// The states that a message takes a thread through, one step at a time.
fn states(lab: &Lab, thread: &str, prompt: &str) -> Vec<String> {
    let state = |row: Value| match lab.protocol() {
        Protocol::One => {
            format!("{}/{}", row["session"]["status"], row["latestTurn"]["state"]).replace('"', "")
        }
        Protocol::Two => row["status"].as_str().unwrap().to_owned(),
    };
    lab.faults(|faults| faults.paused = true);
    lab.send(thread, prompt);
    let mut states = vec![state(lab.row(thread))];
    while lab.step(thread) {
        states.push(state(lab.row(thread)));
    }
    states.dedup();
    states
}

#[test]
fn a_turn_passes_through_its_states_in_order() {
    let [one, two] = Lab::both();
    let thread = one.thread();
    one.add_turn(&thread, "First", "Done");
    let expected = ["ready/completed", "starting/completed", "running/running", "ready/completed"];
    assert_eq!(states(&one, &thread, "Second"), expected);
    assert_eq!(states(&one, &thread, "CRASH").last().unwrap(), "stopped/interrupted");
    assert_eq!(states(&two, &two.thread(), "First"), ["starting", "running", "waiting", "completed"]);
    assert_eq!(states(&two, &two.thread(), "CRASH"), ["starting", "running", "failed"]);
}

#[test]
fn the_reply_quotes_the_last_sixty_characters_and_cues_are_whole_words() {
    for lab in Lab::both() {
        let thread = lab.thread();
        lab.send(&thread, &format!("HOLD=0.01 HOLDING UNFAIL {}", "É".repeat(60)));
        lab.wait_idle(&thread);
        assert_eq!(lab.messages(&thread)[1], ("assistant".into(), format!("Done: {}", "é".repeat(60))));
    }
}

#[test]
fn a_held_turn_takes_steers_until_it_is_finished() {
    for lab in Lab::both() {
        let thread = lab.working("HOLD EDIT=src/a.rs");
        lab.send(&thread, "And the docs");
        assert!(lab.busy(&thread) && !lab.step(&thread));
        lab.finish(&thread, "Both done.");
        assert!(!lab.busy(&thread));
        assert_eq!(lab.texts(&thread), ["HOLD EDIT=src/a.rs", "Looking.", "And the docs", "Both done."]);
        let read = lab.read(&thread, "").body;
        let checkpoints = &read[lab.protocol().pick("thread", "projection")]["checkpoints"];
        assert_eq!(column(checkpoints, "/files/0/path"), ["src/a.rs"]);
    }
}

#[test]
fn the_agent_repeats_the_answer_to_its_question() {
    let lab = Lab::new(Protocol::Two);
    let thread = lab.working("QUESTION PLAN");
    let request = lab.row(&thread)["pendingRuntimeRequest"]["id"].take();
    let answer = json!({"requestId": request, "answers": {"database": "SQLite"}});
    lab.socket().command("runtime-request.respond", &thread, answer).unwrap();
    lab.wait_idle(&thread);
    assert_eq!(lab.texts(&thread)[2], r#"You answered {"database": {"answers": ["SQLite"]}}"#);
    assert_eq!(lab.row(&thread)["hasActionableProposedPlan"], true);
}

#[test]
fn interrupting_past_an_open_request_wedges() {
    for lab in Lab::both() {
        let polite = lab.working("APPROVAL");
        lab.interrupt(&polite);
        assert!(!lab.wedged() && !lab.busy(&polite));

        let thread = lab.working("APPROVAL");
        let kind = lab.protocol().pick("thread.turn.interrupt", "thread.stop");
        lab.socket().command(kind, &thread, json!({})).unwrap();
        assert!(lab.wedged() && lab.busy(&thread) && !lab.step(&thread));
    }
}

#[test]
fn steering_past_an_open_request_wedges_protocol_2_but_queueing_does_not() {
    let lab = Lab::new(Protocol::Two);
    let thread = lab.working("QUESTION");
    lab.socket().message(&thread, "Later", json!({})).unwrap();
    assert!(!lab.wedged());
    lab.socket().message(&thread, "Now", json!({"deliveryIntent": "auto"})).unwrap();
    assert!(lab.wedged());
}

#[test]
fn protocol_1_accepts_messages_that_it_never_runs() {
    let lab = Lab::new(Protocol::One);
    let [archived, empty, long] = [(); 3].map(|()| lab.thread());
    lab.archive(&archived);
    // Each of these counts as two UTF-16 units.
    for (thread, text) in [(archived, "Hello".into()), (empty, String::new()), (long, "😀".repeat(60_001))]
    {
        lab.socket().message(&thread, &text, json!({})).unwrap();
        lab.wait_idle(&thread);
        let row = lab.row(&thread);
        assert!(row["latestUserMessageAt"].is_string());
        assert!(row["latestTurn"].is_null() && row["session"]["lastError"].is_null());
        assert_eq!(lab.messages(&thread), []);
    }
}

#[test]
fn a_protocol_1_restart_fails_the_turn_and_leaves_its_request_showing() {
    let lab = Lab::new(Protocol::One);
    let thread = lab.working("APPROVAL");
    lab.kill();
    lab.restart();
    let row = lab.row(&thread);
    assert_eq!([&row["session"]["status"], &row["latestTurn"]["state"]], ["error", "error"]);
    assert_eq!(row["hasPendingApprovals"], true);
    let read = lab.read(&thread, "").body;
    let request = column(&read["thread"]["activities"], "/payload/requestId")[0];
    let answer = json!({"requestId": request, "decision": "accept"});
    lab.socket().command("thread.approval.respond", &thread, answer).unwrap();
    assert_eq!(lab.row(&thread)["hasPendingApprovals"], false);
    assert!(!lab.busy(&thread));
}

#[test]
fn a_bootstrap_goes_on_when_its_socket_closes() {
    let lab = Lab::new(Protocol::One);
    lab.faults(|faults| faults.held_checkouts.insert(lab.project.clone()));
    let create = with(lab.row(&lab.thread()), json!({"title": "Left alone"}));
    let worktree = json!({"projectCwd": "/app", "baseBranch": "main", "branch": "topic"});
    let bootstrap = json!({"bootstrap": {"createThread": create, "prepareWorktree": worktree}});
    let mut socket = lab.socket();
    let start = with(crate::client::message(Protocol::One, "new", "Go"), bootstrap);
    socket.request("orchestration.dispatchCommand", start.clone());
    wait_until("the thread exists", || lab.thread_ids().len() == 2);
    drop(socket);
    wait_until("the socket is gone", || lab.open_sockets() == 0);
    assert!(lab.socket().dispatch(start).is_err());
    assert!(lab.row("new")["latestUserMessageAt"].is_string() && lab.row("new")["worktreePath"].is_null());
    lab.faults(|faults| faults.held_checkouts.clear());
    wait_until("the task has run", || lab.messages("new").len() == 2);
    assert!(lab.row("new")["worktreePath"].is_string());
}
