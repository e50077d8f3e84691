//! `send`, the queue, and who a message is from.

use std::{io::Write, process::Stdio, time::Duration};

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::{Mcp, User, eventually};

use crate::{Scene, assert_mentions, column, sending};

const EXTERNAL: &str =
    "[t3threads external message: \"bot\" (unverified caller)]\nSource and reply instructions below.\n\n";

fn prompts(scene: &Scene, thread: &str) -> Vec<String> {
    scene.received(thread).iter().map(|text| text.split_once("\n\n").unwrap().1.to_owned()).collect()
}

#[test]
fn messages_carry_the_exact_headers() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (from, to) = (scene.thread("Grace's \"review\"\nline"), scene.thread("to"));
        let sent = user.run(&["send", &to, "--caller", &from, "--prompt", "- keep  this\n"]);
        assert_eq!((&sent["status"], &sent["ref"]), (&json!("accepted"), &json!(format!("local:{to}"))));
        assert!(
            sent["sequence"].as_u64() > Some(0)
                && sent["environmentId"] == t3.environment_id()
                && sent.get("queueId").is_none()
        );
        let expected = format!(
            "[t3threads agent message: \"Grace's \\\"review\\\"\\nline\"; not the user]\n\
             Reply: t3threads send 'local:{from}' --caller YOUR_THREAD_REF --prompt-file REPLY_FILE\n\n- keep  this\n"
        );
        assert_eq!(scene.receives(&to, 1), expected);
        scene.send(&from, "hello", &[]);
        assert_eq!(scene.receives(&from, 1), format!("{EXTERNAL}hello"));
        assert_eq!(user.run(&["queued"])["messages"], json!([]));

        let studio = user.remote("studio", Protocol::Two);
        let far = studio.add_thread(&studio.add_project("p", "/p".as_ref(), None), "far");
        user.run(&["send", &to, "--caller", &format!("studio:{far}"), "--prompt", "x", "--enqueue"]);
        let machine = format!("connect-{}", studio.environment_id());
        let hint = format!(
            "REPLY_FILE\nDirect-only: replace {machine} with your configured name for that machine.\n\nx"
        );
        assert_mentions(&scene.receives(&to, 2), &[&format!("send '{machine}:{far}' "), &hint]);
        assert_eq!(user.run(&["show", &format!("{machine}:{far}")])["title"], "far");
    }
}

#[test]
fn a_busy_thread_is_steered_refused_or_waited_for() {
    for scene in Scene::on_both_protocols() {
        let (user, thread) = (&scene.user, scene.busy_thread("busy"));
        user.fail(&sending(&thread, "no", &["--no-steer"]), "THREAD_BUSY");
        user.fail(&sending(&thread, "no", &["--steer", "--enqueue"]), "INVALID_ARGUMENT");
        let queued =
            ["first HOLD", "dropped", "second"].map(|prompt| scene.send(&thread, prompt, &["--enqueue"]));
        scene.send(&thread, "steer", &[]);
        scene.receives(&thread, 1);
        eventually("it says why it waits", || {
            scene.message(&queued[0])["waitingFor"] == "the thread's turn to end"
        });
        assert_eq!(scene.message(&queued[2])["waitingFor"], "an earlier message to the same thread");
        assert_eq!(
            user.run(&["unqueue", &queued[1]["queueId"].as_str().unwrap()[..8]])["status"],
            "cancelled"
        );
        user.fail(&["unqueue", "none"], "MESSAGE_NOT_FOUND");

        scene.t3.faults(|faults| faults.start_delay = Duration::from_millis(300));
        scene.t3.finish(&thread, "ok");
        scene.receives(&thread, 2);
        eventually("the second waits its turn", || {
            scene.message(&queued[2])["waitingFor"] == "the thread's turn to end"
        });
        scene.t3.finish(&thread, "ok");
        scene.reaches(&thread, "completed/done");
        assert_eq!(prompts(&scene, &thread), ["steer", "first HOLD", "second"]);
        assert_eq!(
            column(&user.run(&["queued"])["messages"], "status"),
            ["accepted", "cancelled", "accepted"]
        );
        assert_eq!(user.run(&["unqueue", queued[0]["queueId"].as_str().unwrap()])["status"], "accepted");
    }
}

#[test]
fn steers_sent_while_a_turn_starts_join_it_in_order() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.t3.faults(|faults| faults.start_delay = Duration::from_millis(300));
        scene.send(&thread, "first HOLD", &[]);
        scene.send(&thread, "second", &[]);
        scene.receives(&thread, 2);
        scene.send(&thread, "third", &[]);
        scene.receives(&thread, 3);
        assert_eq!(prompts(&scene, &thread), ["first HOLD", "second", "third"]);
    }
}

#[test]
fn an_answer_after_a_send_reflects_it() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.reaches(&thread, "completed");
        scene.t3.faults(|faults| faults.start_delay = Duration::from_secs(30));
        scene.send(&thread, "go", &[]);
        assert_eq!(scene.user.run(&["overview"])["results"][0]["threads"][0]["status"], "running");
    }
}

#[test]
fn a_lost_receipt_or_a_lost_command_still_gives_one_message() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.t3.faults(|faults| faults.receipts_to_drop = 2);
        assert_eq!(scene.send(&thread, "one", &["--no-steer", "--wait"])["status"], "accepted");
        scene.t3.faults(|faults| faults.commands_to_drop = 2);
        scene.send(&thread, "two", &["--wait"]);
        assert_eq!(prompts(&scene, &thread), ["one", "two"]);
    }
}

#[test]
fn a_machine_that_stays_away_gives_unknown_and_the_message_arrives_once_later() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("work");
    user.run(&["read", &thread]);
    t3.faults(|faults| faults.commands_to_drop = usize::MAX);
    let arguments = sending(&thread, "late", &["--request-id", "r1"]);
    let sender = user.stream(&[&arguments[..], &["--format", "jsonl"]].concat());
    eventually("it is sent", || t3.faults(|faults| faults.commands_to_drop) < usize::MAX);
    t3.stop();
    let error = sender.json();
    assert_eq!(error["code"], "DISPATCH_UNKNOWN");
    assert_mentions(
        error["message"].as_str().unwrap(),
        &["Do not send this again", &format!("Thread: {thread}. Command: ")],
    );
    assert_eq!(user.run(&["queued"])["messages"][0]["status"], "dispatching");

    t3.faults(|faults| faults.commands_to_drop = 0);
    t3.restart();
    assert_eq!(user.run(&arguments)["commandId"], error["commandId"]);
    scene.receives(&thread, 1);
}

#[test]
fn a_request_id_makes_a_retry_safe() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("work");
    for (id, flags) in [("a", &[][..]), ("b", &["--enqueue"])] {
        let flags = [flags, &["--request-id", id]].concat();
        let first = scene.send(&thread, id, &flags);
        scene.reaches(&thread, "completed/done");
        scene.user.kill_engine();
        let again = scene.send(&thread, id, &flags);
        assert_eq!(
            (&again["commandId"], &again["status"]),
            (&first["commandId"], &serde_json::json!("accepted"))
        );
        scene.user.fail(&sending(&thread, "other words", &flags), "INVALID_ARGUMENT");
    }
    assert_eq!(prompts(&scene, &thread), ["a", "b"]);
}

#[test]
fn what_would_never_run_is_refused_before_it_is_sent() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (thread, archived) = (scene.thread("work"), scene.thread("archived"));
        user.run(&["list"]);
        t3.archive(&archived);
        user.fail(&sending(&archived, "x", &[]), "THREAD_INACTIVE");
        user.fail(&sending(&archived, "x", &["--enqueue"]), "THREAD_INACTIVE");
        user.fail(&sending("attic:t", "x", &["--enqueue"]), "ENVIRONMENT_NOT_FOUND");
        user.fail(&sending("unknown", "x", &["--enqueue"]), "THREAD_NOT_FOUND");
        user.fail(&sending(&thread, " \n", &[]), "PROMPT_REQUIRED");
        user.fail(&sending(&thread, "--dry-run", &[]), "INVALID_ARGUMENT");
        user.fail(&["send", &thread, "--caller", "nobody", "--prompt", "x"], "THREAD_NOT_FOUND");

        // Two UTF-16 units each, and the header counts too.
        let room = 120_000 - EXTERNAL.len();
        let from_file = |text: String| {
            user.write(&user.path("prompt"), text);
            User::outcome(&mut user.json(&[
                "send",
                &thread,
                "--external-caller",
                "bot",
                "--prompt-file",
                "prompt",
                "--dry-run",
            ]))
        };
        let fitting = "😀".repeat(room / 2) + &"x".repeat(room % 2);
        assert_eq!(from_file(fitting.clone()).unwrap()["command"]["type"], "thread.turn.start");
        assert_mentions(&from_file(fitting + "x").unwrap_err().to_string(), &["INVALID_ARGUMENT", "120001"]);
        assert!(t3.requests().iter().all(|request| !request.contains("dispatchCommand")));
    }
}

#[test]
fn a_prompt_file_is_read_as_people_save_it_but_never_from_a_private_folder() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    let arguments = |file| ["send", &thread, "--external-caller", "bot", "--dry-run", "--prompt-file", file];
    let text = |result: Value| result["command"]["message"]["text"].as_str().unwrap().replace(EXTERNAL, "");
    user.write(&user.path("task.md"), "\u{feff}é\r\ntwo\r\n");
    assert_eq!(text(user.run(&arguments("~/task.md"))), "é\ntwo\n");

    let mut piped = user.json(&arguments("-")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(b"piped").unwrap();
    assert_eq!(text(serde_json::from_slice(&piped.wait_with_output().unwrap().stdout).unwrap()), "piped");

    user.write(&user.path("latin1"), b"caf\xe9");
    std::os::unix::fs::symlink(user.state().join("credentials/credentials.json"), user.path("link")).unwrap();
    for (file, cause) in [
        ("latin1", "UTF-8"),
        ("absent", "No such file"),
        ("link", "credentials"),
        (".t3/userdata/environment-id", "credentials"),
    ] {
        assert_mentions(&user.fail(&arguments(file), "PROMPT_UNREADABLE"), &[cause]);
    }
    let over_mcp = Mcp::connect(user)
        .call("send", json!({"thread": thread, "externalCaller": "bot", "promptFile": "/dev/stdin"}));
    assert_eq!(over_mcp.unwrap_err()["code"], "PROMPT_UNREADABLE");
}

#[test]
fn a_queued_message_waits_for_its_machine_through_a_rename_and_a_crash() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let studio = t3_sim::Sim::start(Protocol::One, &user.path("studio"));
    let thread = studio.add_thread(&studio.add_project("p", "/p".as_ref(), None), "far");
    studio.stop();
    user.configure("studio", json!({"home": "~/studio"}));
    let sent = scene.send(&format!("studio:{thread}"), "hello", &["--enqueue"]);
    assert_eq!(
        sent,
        json!({"ref": format!("studio:{thread}"), "threadId": thread, "queueId": sent["queueId"], "commandId": sent["commandId"], "status": "queued"})
    );
    eventually("it says why it waits", || scene.message(&sent)["error"]["code"] == "SERVER_NOT_RUNNING");

    user.configure("renamed", json!({"home": "~/studio"}));
    user.configure("studio", Value::Null);
    user.kill_engine();
    studio.restart();
    eventually("it is accepted", || scene.message(&sent)["status"] == "accepted");
    assert!(scene.message(&sent).get("error").is_none());
    eventually("it ran once", || studio.messages(&thread).len() == 2);
}

#[test]
fn a_sender_is_told_of_a_message_that_fails() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (sender, doomed) = (scene.thread("sender"), scene.busy_thread("doomed"));
        let queue =
            |to: &str, flag| user.run(&["send", to, "--caller", &sender, "--prompt", "the words", flag]);
        let sent = queue(&doomed, "--enqueue");
        t3.delete(&doomed);
        assert_mentions(
            &scene.receives(&sender, 1),
            &[sent["queueId"].as_str().unwrap(), "THREAD_INACTIVE", "the words"],
        );
        assert_eq!(scene.message(&sent)["status"], "failed");

        user.configure("attic", json!({"home": "~/attic"}));
        queue(&format!("attic:{sender}"), "--enqueue");
        user.configure("attic", Value::Null);
        assert_mentions(&scene.receives(&sender, 2), &["no longer in config.json"]);
    }
}

#[test]
fn a_message_that_t3_accepts_and_cannot_start_is_reported() {
    let scene = Scene::new(Protocol::One);
    let (t3, sender) = (&scene.t3, scene.thread("sender"));
    let broken = scene.broken_thread();
    scene.user.run(&["send", &broken, "--caller", &sender, "--prompt", "x"]);
    assert_mentions(&scene.receives(&sender, 1), &["MESSAGE_NOT_RUN", "No provider instance"]);

    scene.reaches(&sender, "completed/done");

    t3.faults(|faults| faults.paused = true);
    scene.user.run(&["send", &scene.thread("work"), "--caller", &sender, "--prompt", "x"]);
    t3.restart();
    t3.faults(|faults| faults.paused = false);
    assert_mentions(&scene.receives(&sender, 2), &["cancelled it before it ran"]);
}

#[test]
fn a_message_that_t3_holds_is_reported() {
    let scene = Scene::new(Protocol::Two);
    let (sender, thread) = (scene.thread("sender"), scene.thread("work"));
    scene.reaches(&thread, "completed");
    // A run that is still starting cannot be steered, so T3 queues the message behind it.
    scene.t3.faults(|faults| faults.paused = true);
    scene.t3.send(&thread, "HOLD");
    scene.user.run(&["send", &thread, "--caller", &sender, "--prompt", "behind"]);
    scene.t3.restart();
    scene.t3.faults(|faults| faults.paused = false);
    assert_mentions(&scene.receives(&sender, 1), &["holds it"]);
}

#[test]
fn steering_past_a_request_is_refused_where_it_would_hang_t3() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("work");
    scene.t3.send(&thread, "QUESTION");
    scene.reaches(&thread, "running/input");
    assert_mentions(
        &scene.user.fail(&sending(&thread, "x", &[]), "THREAD_NEEDS_ANSWER"),
        &["respond", "interrupt", "--enqueue"],
    );
    assert!(!scene.t3.wedged());
}

#[test]
fn two_agents_cannot_answer_each_other_for_ever() {
    let scene = Scene::new(Protocol::Two);
    let pair = [scene.busy_thread("a"), scene.busy_thread("b")];
    let exchange =
        |turn: usize| ["send", &pair[turn % 2], "--caller", &pair[1 - turn % 2], "--prompt", "thanks"];
    (0..40).for_each(|turn| drop(scene.user.run(&exchange(turn))));
    assert_mentions(&scene.user.fail(&exchange(40), "MESSAGE_LOOP"), &["40 times"]);
}

#[test]
fn a_request_id_cannot_swallow_another_message_once_its_thread_is_deleted() {
    let scene = Scene::new(Protocol::Two);
    let (first, second) = (scene.thread("first"), scene.thread("second"));
    scene.send(&first, "confidential", &["--request-id", "r", "--wait"]);
    scene.t3.delete(&first);
    eventually("the text is gone", || !scene.user.has_stored("confidential"));
    scene.user.fail(&sending(&second, "other", &["--request-id", "r"]), "INVALID_ARGUMENT");
}
