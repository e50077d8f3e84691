//! What released protocol 2 servers do and the recorded pre-release does not.

use std::path::Path;

use serde_json::{Value, json};
use t3_sim::NewThread;
use t3_sim::Protocol::Two;

use crate::client::{Lab, column, new_id, with};

fn runs(lab: &Lab, thread: &str) -> Vec<String> {
    let runs = lab.read(thread, "/bounded").body["projection"]["runs"].take();
    let name = |run: &Value| {
        if run["queueHeld"] == true { "held" } else { run["status"].as_str().unwrap() }.to_owned()
    };
    runs.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn every_connection_must_name_the_version() {
    let lab = Lab::new(Two);
    assert_eq!(lab.get("/.well-known/t3/environment").body["orchestrationProtocolVersion"], 2);
    let bearer = format!("Bearer {}", lab.token);
    assert_eq!(lab.http("GET", "/api/orchestration/shell", &[("authorization", &bearer)], "").status, 400);
    let refused = lab.upgrade("/ws", Some(&bearer)).err().unwrap();
    assert_eq!(
        (refused.status, refused.body["code"].as_str()),
        (426, Some("orchestration_protocol_incompatible"))
    );
    assert_eq!(
        lab.http("POST", "/api/auth/websocket-ticket/rpc", &[("authorization", &bearer)], "").status,
        200
    );
}

#[test]
fn refreshes_carry_repository_identities_and_no_threads() {
    let lab = Lab::new(Two);
    lab.thread();
    let mut socket = lab.socket();
    let (stream, items) = socket.catch_up(json!({}));
    assert!(items[0].get("resolvedRepositoryIdentityRoots").is_none());
    assert!(items[1]["resolvedRepositoryIdentityRoots"].is_array());
    assert_eq!(items[1]["snapshot"]["threads"], json!([]));

    lab.add_project("site", Path::new("/site"), Some("github.com/acme/site"));
    let items = socket.chunk(&stream);
    assert!(items[0]["kind"] == "project.updated" && items[0]["project"]["repositoryIdentity"].is_null());
    assert_eq!(
        items[1]["snapshot"]["projects"][0]["repositoryIdentity"]["canonicalKey"],
        "github.com/acme/site"
    );
}

#[test]
fn rows_have_errors_activity_and_pull_requests_but_no_preview() {
    let lab = Lab::new(Two);
    let thread = lab.working("HOLD=600 FAIL");
    lab.socket().message(&thread, "Next", json!({})).unwrap();
    let row = lab.row(&thread);
    assert_eq!([&row["status"], &row["activityRunStatus"]], ["queued", "running"]);
    assert_eq!(row.get("latestVisibleMessage"), Some(&Value::Null));

    lab.step(&thread);
    lab.link_pull_request(&thread, 7, "Retry");
    lab.set_background_work(&thread, true);
    let row = lab.row(&thread);
    assert_eq!([&row["status"], &row["lastError"]], ["failed", "The model is over capacity."]);
    assert_eq!(runs(&lab, &thread), ["failed", "held"]);
    assert_eq!(column(&row["pullRequests"], "/url"), ["https://github.com/acme/app/pull/7"]);
    assert_eq!(column(&row["pendingBackgroundTasks"], "/kind"), ["background_task"]);

    lab.archive(&thread);
    assert_eq!(lab.shell("")["archivedThreads"], json!([]));
    lab.delete(&thread);
    assert!(lab.read(&thread, "/bounded").body["projection"]["thread"]["deletedAt"].is_string());
}

#[test]
fn an_intent_overrides_the_mode() {
    let lab = Lab::new(Two);
    let mut socket = lab.socket();
    let thread = lab.working("HOLD");
    for intent in ["auto", "steer"] {
        socket.message(&thread, intent, json!({"deliveryIntent": intent})).unwrap();
        assert_eq!(runs(&lab, &thread), ["running"]);
    }
    socket.message(&thread, "Again", json!({"deliveryIntent": "restart"})).unwrap();
    lab.wait_idle(&thread);
    assert!(lab.texts(&thread).last().unwrap().starts_with("Done: again"));

    // A run that has not begun cannot be steered, so `auto` queues.
    lab.faults(|faults| faults.paused = true);
    socket.message(&thread, "Start", json!({"deliveryIntent": "steer"})).unwrap();
    assert!(socket.message(&thread, "Early", json!({"deliveryIntent": "steer"})).is_err());
    socket.message(&thread, "Early", json!({"deliveryIntent": "auto"})).unwrap();
    assert_eq!(runs(&lab, &thread), ["completed", "starting", "queued"]);
}

#[test]
fn steering_a_completed_run_starts_a_new_one() {
    let lab = Lab::new(Two);
    let thread = lab.thread();
    lab.add_turn(&thread, "q", "a");
    let mode = |kind| json!({"dispatchMode": {"type": kind, "targetRunId": lab.row(&thread)["latestRunId"]}});
    assert!(lab.socket().message(&thread, "Late", mode("restart_active")).is_err());
    lab.socket().message(&thread, "Late", mode("steer_active")).unwrap();
    lab.wait_idle(&thread);
    assert_eq!(runs(&lab, &thread), ["completed", "completed"]);
}

#[test]
fn a_stop_or_a_restart_holds_the_queue_until_it_is_resumed() {
    for ended in ["interrupted", "cancelled"] {
        let lab = Lab::new(Two);
        let thread = lab.working("HOLD");
        lab.socket().message(&thread, "Queued", json!({})).unwrap();
        match ended {
            "interrupted" => drop(lab.socket().command("thread.stop", &thread, json!({})).unwrap()),
            _ => lab.restart(),
        }
        lab.wait_idle(&thread);
        assert_eq!(lab.row(&thread)["status"], ended);

        let mut socket = lab.socket();
        socket.message(&thread, "HOLD", json!({})).unwrap();
        socket.message(&thread, "Joins", json!({})).unwrap();
        lab.finish(&thread, "Done.");
        assert_eq!(runs(&lab, &thread), [ended, "held", "completed", "held"]);
        assert!(socket.command("thread.settle", &thread, json!({})).is_err());

        socket.command("queue.resume", &thread, json!({})).unwrap();
        lab.wait_idle(&thread);
        assert_eq!(runs(&lab, &thread), [ended, "completed", "completed", "completed"]);
        socket.command("thread.stop", &thread, json!({})).unwrap();
    }
}

#[test]
fn a_command_id_cannot_move_to_another_thread() {
    let lab = Lab::new(Two);
    let (pinned, other, id) = (lab.thread(), lab.thread(), json!({"commandId": new_id()}));
    lab.socket().command("thread.pin", &pinned, id.clone()).unwrap();
    assert!(lab.socket().command("thread.pin", &other, id).is_err());
    assert!(lab.row(&pinned)["pinnedAt"].is_string() && lab.row(&other)["pinnedAt"].is_null());
}

#[test]
fn a_missing_base_or_a_taken_branch_fails_after_the_launch() {
    let lab = Lab::new(Two);
    lab.set_refs(&["develop"]);
    let settings = lab.row(&lab.thread());
    let launch = |base| {
        let launch = json!({
            "commandId": new_id(), "initialMessage": {"text": "Go", "attachments": []},
            "workspaceStrategy": {"type": "worktree", "baseRef": base, "branch": "a/b", "startFromOrigin": true},
        });
        let reply = lab.socket().call("orchestration.launchThread", with(settings.clone(), launch)).unwrap();
        let thread = reply["threadId"].as_str().unwrap();
        lab.wait_idle(thread);
        lab.row(thread)
    };
    assert_eq!(launch("main")["lastErrorCode"], "workspace_preparation_failed");
    assert_eq!(launch("develop")["worktreePath"].as_str(), lab.home().join("worktrees/app/a-b").to_str());
    assert_eq!(launch("develop")["lastErrorCode"], "workspace_preparation_failed");
}

#[test]
fn idle_subagents_can_be_left_out_and_read_by_family() {
    let lab = Lab::new(Two);
    let child = |parent: &String| {
        let (project, subagent_of) = (lab.project.clone(), Some(parent.clone()));
        lab.add_thread_with(NewThread { project, subagent_of, ..NewThread::default() })
    };
    let (root, stranger) = (lab.thread(), lab.thread());
    let idle = child(&root);
    let working = child(&idle);
    lab.send(&working, "HOLD");
    assert_eq!(column(&lab.shell("?omitIdleSubagents=1")["threads"], "/id"), [&root, &stranger, &working]);
    assert_eq!(column(&lab.shell("?omitIdleSubagents=true")["threads"], "/id").len(), 4);

    let mut socket = lab.socket();
    let mut family =
        |id: &str| socket.call("orchestration.getThreadFamily", json!({"threadId": id})).unwrap();
    assert_eq!(column(&family(&working)["threads"], "/id"), [&root, &idle, &working]);
    assert_eq!(family("unknown")["threads"], json!([]));
    assert!(socket.message(&idle, "Hello", json!({})).is_err());
}

#[test]
fn older_settled_threads_can_be_left_out_and_paged() {
    let lab = Lab::new(Two);
    let mut threads: Vec<_> = (0..30).map(|_| lab.thread()).collect();
    threads.iter().for_each(|thread| lab.settle(thread));
    let mut socket = lab.socket();
    let shell = socket.catch_up(json!({"omitOlderSettled": true})).1[0]["snapshot"].take();
    assert_eq!(shell["olderSettled"]["counts"], json!([{"projectId": lab.project, "count": 5}]));

    let mut seen: Vec<String> = column(&shell["threads"], "/id").into_iter().map(Into::into).collect();
    let mut before = shell["olderSettled"]["before"].clone();
    for expected in [3, 2] {
        let page = socket.call("orchestration.getOlderSettledThreads", json!({"before": before, "limit": 3}));
        let rows = page.unwrap()["threads"].take();
        assert_eq!(rows.as_array().unwrap().len(), expected);
        seen.extend(column(&rows, "/id").into_iter().map(Into::into));
        before = json!({"settledAt": rows[expected - 1]["settledAt"], "threadId": rows[expected - 1]["id"]});
    }
    seen.sort();
    threads.sort();
    assert_eq!(seen, threads);
}
