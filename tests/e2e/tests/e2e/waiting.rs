//! `wait`, and `--wait`.

use std::time::Duration;

use serde_json::json;
use t3threads_e2e::{Mcp, User, eventually};

use crate::{Scene, column, sending};

fn exit_status(user: &User, arguments: &[&str]) -> i32 {
    let (status, result) = User::exit(&mut user.json(arguments));
    assert!(result["timedOut"].is_boolean(), "{arguments:?}: {result}");
    status
}

#[test]
fn only_a_completed_turn_exits_with_zero() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, project } = &scene;
        let mut threads = Vec::new();
        for (cue, seconds, expected) in [
            ("hello", "60", 0),
            ("FAIL", "60", 3),
            ("APPROVAL", "60", 4),
            ("QUESTION", "60", 4),
            ("HOLD", "0", 5),
        ] {
            let (thread, flags) = (scene.thread(cue), ["--wait", "--timeout-seconds", seconds]);
            assert_eq!(exit_status(user, &sending(&thread, cue, &flags)), expected, "send {cue}");
            assert_eq!(exit_status(user, &["wait", &thread, flags[1], seconds]), expected, "wait {cue}");
            let start = ["start", "--project", "shop", "--checkout", "current", "--prompt", cue];
            let start = [&start[..], &["--permission", "approval-required"], &flags].concat();
            assert_eq!(exit_status(user, &start), expected, "start {cue}");
            threads.push(thread);
        }
        let [done, failed, asking, _, busy] = [0, 1, 2, 3, 4].map(|index| &*threads[index]);
        let now = |threads: &[&str]| exit_status(user, &[&["wait", "--timeout-seconds=0"], threads].concat());
        assert_eq!([now(&[done, busy]), now(&[busy, asking]), now(&[asking, failed, busy])], [5, 4, 3]);
        assert_eq!(exit_status(user, &sending(&scene.planning_thread(), "PLAN", &["--wait"])), 4);

        user.run(&["manage", busy, "--action", "interrupt"]);
        user.run(&["manage", done, "--action", "archive"]);
        let unused = t3.add_thread(project, "unused");
        assert_eq!([busy, done, &unused].map(|thread| exit_status(user, &["wait", thread])), [3, 0, 3]);
        let quiet = user.command(&["wait", failed, "--quiet"]).output().unwrap();
        assert_eq!((quiet.status.code(), &*quiet.stdout), (Some(3), &b""[..]));
    }
}

#[test]
fn the_exit_status_is_that_of_the_messages_own_turn_when_another_follows() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        for (is_interrupted, second, expected) in [(false, "FAIL", 0), (true, "hello", 3)] {
            let thread = scene.thread("work");
            let mut waiter = user.stream(&sending(&thread, "HOLD", &["--wait", "--format", "jsonl"]));
            waiter.json();
            t3.say(&thread, "halfway");
            waiter.json();
            scene.send(&thread, second, &["--enqueue"]);
            if is_interrupted {
                t3.interrupt(&thread)
            } else {
                t3.finish(&thread, "over")
            }
            let result = waiter.until(|line| line["timedOut"] == false);
            assert_eq!(waiter.child.wait().unwrap().code(), Some(expected), "{result:?}");
        }
    }
}

#[test]
fn what_an_offline_machine_last_showed_is_no_outcome() {
    let scene = Scene::new(t3_sim::Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    assert_eq!(exit_status(user, &["wait", &thread]), 0);
    scene.t3.stop();
    eventually("it is offline", || user.run(&["overview"])["complete"] == false);
    assert_eq!(exit_status(user, &["wait", &thread, "--timeout-seconds=0"]), 6);
    assert_eq!(exit_status(user, &sending(&thread, "x", &["--enqueue", "--wait", "--timeout-seconds=0"])), 6);
}

#[test]
fn wait_returns_when_every_thread_has_stopped_or_needs_a_person() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (done, asking, slow, doomed) =
            (scene.thread("done"), scene.thread("asking"), scene.thread("slow"), scene.busy_thread("doomed"));
        let at_once = json!({"threads": [{"ref": format!("local:{done}"), "status": "completed", "reply": "Finished done"}], "timedOut": false});
        assert_eq!(user.run(&["wait", &done, "--timeout-seconds", "0"]), at_once);

        t3.send(&asking, "APPROVAL");
        t3.faults(|faults| faults.start_delay = Duration::from_millis(500));
        t3.send(&slow, "HOLD");
        let early = user.run(&["wait", &slow, "--timeout-seconds", "0"]);
        assert_eq!((&early["timedOut"], &early["threads"][0]["status"]), (&json!(true), &json!("running")));

        t3.clear_requests();
        let waiter = user.stream(&["wait", &done, &asking, &slow, &doomed, "--format", "jsonl"]);
        eventually("it is waiting", || {
            t3.requests().iter().any(|request| request.contains("subscribeShell"))
        });
        t3.delete(&doomed);
        eventually("the deletion is known", || !scene.titles(&["list"]).contains(&"doomed".into()));
        user.run(&["service", "restart"]);
        t3.finish(&slow, "the new answer");
        let waited = waiter.json();
        assert_eq!(column(&waited["threads"], "status"), ["completed", "running", "completed", "deleted"]);
        assert_eq!(
            (&waited["threads"][1]["attention"], &waited["threads"][2]["reply"]),
            (&json!("approval"), &json!("the new answer"))
        );
    }
}

#[test]
fn the_reply_is_that_of_the_turn_that_the_message_started_or_joined() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("work");
        t3.faults(|faults| faults.start_delay = Duration::from_millis(200));
        let answered = scene.send(&thread, "the new question", &["--wait"]);
        assert!(
            answered["reply"].as_str().unwrap().ends_with("the new question")
                && answered["timedOut"] == false
        );

        let streaming = user.stream(&sending(&thread, "HOLD", &["--wait", "--format", "jsonl"]));
        assert_eq!(streaming.json()["status"], "accepted");
        t3.say(&thread, "halfway");
        assert_eq!(streaming.json()["text"], "halfway");
        let steering = user.stream(&sending(&thread, "also this", &["--wait", "--format", "jsonl"]));
        steering.json();
        let next =
            user.stream(&sending(&thread, "afterwards HOLD", &["--enqueue", "--wait", "--format", "jsonl"]));
        assert_eq!(next.json()["status"], "queued");
        scene.receives(&thread, 3);
        t3.finish(&thread, "first turn");
        for waiter in [streaming, steering] {
            assert!(
                waiter.until(|line| line["timedOut"] == false).pop().unwrap()["reply"]
                    .as_str()
                    .unwrap()
                    .starts_with("first turn")
            );
        }
        scene.receives(&thread, 4);
        t3.finish(&thread, "second turn");
        assert_eq!(next.until(|line| line["timedOut"] == false).pop().unwrap()["reply"], "second turn");
    }
}

#[test]
fn over_mcp_a_wait_reports_progress_and_a_start_gives_its_reply() {
    for scene in Scene::on_both_protocols() {
        let (mut mcp, busy) = (Mcp::connect(&scene.user), scene.busy_thread("busy"));
        let task = json!({"project": "shop", "checkout": "current", "permission": "approval-required", "prompt": "FAIL", "wait": true});
        let failed = mcp.call("start", task).unwrap();
        assert_eq!((&failed["threadStatus"], failed.get("reply")), (&json!("error"), None));

        let id = mcp.send(
            "tools/call",
            json!({"name": "wait", "arguments": {"threads": [busy]}, "_meta": {"progressToken": 1}}),
        );
        mcp.lines.until(|frame| frame["method"] == "notifications/progress");
        scene.t3.finish(&busy, "ok");
        let answer = mcp.lines.until(|frame| frame["id"] == id).pop().unwrap();
        assert_eq!(answer["result"]["structuredContent"]["threads"][0]["reply"], "ok");
    }
}

#[test]
fn a_failure_with_a_message_queued_behind_it_is_not_the_end() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.t3.send(&thread, "HOLD=0.5 FAIL");
        scene.send(&thread, "try again", &["--enqueue"]);
        assert_eq!(scene.user.run(&["wait", &thread])["threads"][0]["status"], "completed");
    }
}

#[test]
fn a_thread_cannot_wait_for_itself_or_for_one_that_watches_it() {
    let scene = Scene::new(t3_sim::Protocol::Two);
    let (parent, child) = (scene.thread("parent"), scene.busy_thread("child"));
    scene.user.run(&["watch", "--caller", &parent, "--threads", &child, "--condition", "all-completed"]);
    scene.user.set("T3CODE_THREAD_ID", &child);
    for thread in [&child, &parent] {
        scene.user.fail(&["wait", thread], "WATCH_CYCLE");
    }
}
