//! A deleted thread leaves the disk.

use serde_json::json;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually, model::StandIn};

use crate::Scene;

/// The index holds three characters at a time, of which it may share the first with a neighbour. Each
/// text here has a rare pair of its own.
const PAIRS: [&str; 6] = ["🜁🜂", "🜃🜄", "🜅🜆", "🜇🜈", "🜉🜊", "🜋🜌"];

fn is_indexed(user: &User) -> bool {
    let db = rusqlite::Connection::open(user.state().join("t3threads.db")).unwrap();
    !db.prepare("SELECT 1 FROM unindexed").unwrap().exists([]).unwrap()
}

#[test]
fn no_file_keeps_any_part_of_a_deleted_thread() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, project } = &scene;
        StandIn::install(user, t3, "codex");
        let [title, task, reply, file, sent, on_its_way] = PAIRS;
        let (thread, kept) = (t3.add_thread(project, title), scene.thread("kept"));
        let (assistant, files) = (vec![format!("a {reply} b")], vec![file.into()]);
        t3.add_turn_with(
            &thread,
            t3_sim::NewTurn { user: task.into(), assistant, files, ..Default::default() },
        );
        assert_eq!(user.run(&["summarize", &thread])["files"], json!([file]));
        scene.send(&thread, sent, &["--wait"]);
        user.run(&["watch", "--events-only", "--threads", &thread, "--condition", "changed"]);
        let start = ["start", "--project", "shop", "--checkout", "current", "--prompt", "child", "--wait"];
        let mut start = user.json(&[&start[..], &["--permission", "auto"]].concat());
        let child = User::outcome(start.env("T3CODE_THREAD_ID", &thread)).unwrap();
        // The header of its task names the thread that started it.
        t3.delete(child["threadId"].as_str().unwrap());
        user.run(&["read", &thread]);
        eventually("the index has it", || is_indexed(user));

        t3.faults(|faults| faults.paused = true);
        scene.send(&thread, on_its_way, &[]);
        for pair in PAIRS {
            eventually(pair, || user.has_stored(pair));
        }
        t3.delete(&thread);
        // A crash must only put it off.
        eventually("it is unknown", || crate::code(user, &["show", &thread]) == "THREAD_NOT_FOUND");
        user.kill_engine();
        assert_eq!(user.run(&["search", "finished kept"])["results"][0]["matches"][0]["threadId"], kept);
        for pair in PAIRS {
            eventually(&format!("{pair} is gone"), || !user.has_stored(pair));
        }
        assert_eq!(user.run(&["search", "kep"])["results"][0]["matches"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_message_that_was_never_sent_outlasts_its_recipient() {
    let scene = Scene::new(Protocol::Two);
    let busy = scene.busy_thread("busy");
    let queued = scene.send(&busy, "my only copy", &["--enqueue"]);
    scene.t3.delete(&busy);
    eventually("it has failed", || scene.message(&queued)["status"] == "failed");
    eventually("the thread is gone", || !scene.user.has_stored("Finished busy"));
    assert_eq!(scene.user.run(&["queued", "--details"])["messages"][0]["request"]["prompt"], "my only copy");
}

#[test]
fn a_removed_machines_copy_is_listed_until_it_is_erased() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    scene.thread("stays");
    let studio = user.remote("studio", Protocol::One);
    studio.set_label("Studio");
    crate::furnish(&studio, "far away");
    user.run(&["search", "x", "--env", "all"]);
    let name = format!("connect-{}", studio.environment_id());
    assert!(user.run(&["environments"])["removed"].is_null());
    user.fail(&["erase", "--machine", &name, "--yes"], "INVALID_ARGUMENT");

    user.configure("studio", json!(null));
    user.run(&["service", "restart"]);
    let removed = &user.run(&["environments"])["removed"][0];
    assert!(removed["name"] == name && removed["label"] == "Studio" && removed["threads"] == 1, "{removed}");
    user.fail(&["erase", "--machine", &name, "--unreadable"], "INVALID_ARGUMENT");
    user.fail(&["erase", "--machine", &name], "CONFIRMATION_REQUIRED");
    assert!(user.has_stored("Finished far away"));
    assert_eq!(user.run(&["erase", "--machine", &name, "--yes"])["threads"], 1);
    eventually("its text goes", || !user.has_stored("far away"));
    assert!(user.run(&["environments"])["removed"].is_null() && user.has_stored("Finished stays"));
}
