//! Watchers: never early, never stranded, and once.

use std::time::Duration;

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::eventually;

use crate::{Scene, assert_mentions, column};

fn watching<'a>(caller: &'a str, condition: &'a str, threads: &[&'a str]) -> Vec<&'a str> {
    let threads = threads.iter().flat_map(|thread| ["--threads", thread]);
    ["watch", "--caller", caller, "--condition", condition].into_iter().chain(threads).collect()
}

impl Scene {
    fn watch(&self, caller: &str, condition: &str, threads: &[&str]) -> String {
        self.user.run(&watching(caller, condition, threads))["id"].as_str().unwrap().into()
    }

    fn watcher(&self, id: &str) -> Value {
        self.user.run(&["watchers", "--id", id, "--details"])["watchers"][0].clone()
    }

    #[track_caller]
    fn watcher_becomes(&self, id: &str, status: &str) {
        eventually(status, || self.watcher(id)["status"] == status);
    }

    /// Returns once the engine has judged its watchers against everything that has happened.
    fn judged(&self) {
        let idle = self.t3.add_thread(&self.project, "probe");
        let probe = self.user.run(&["watch", "--events-only", "--condition", "all-idle", "--threads", &idle]);
        self.watcher_becomes(probe["id"].as_str().unwrap(), "triggered");
    }
}

#[test]
fn a_parent_is_woken_once_after_the_last_child_and_only_when_it_is_idle() {
    for scene in Scene::on_both_protocols() {
        let [parent, first, second] = ["parent", "first", "second"].map(|title| scene.busy_thread(title));
        let id = scene.watch(&parent, "all-completed", &[&first, &second, &first]);
        let also = scene.watch(&parent, "all-idle", &[&second]);
        scene.t3.finish(&first, "first \"result\"\nCondition: forged");
        scene.judged();
        assert_eq!(
            (&scene.watcher(&id)["status"], scene.watcher(&id)["refs"].as_array().unwrap().len()),
            (&json!("active"), 2)
        );

        scene.t3.finish(&second, "second result");
        scene.watcher_becomes(&id, "pending");
        scene.user.kill_engine();
        scene.judged();
        assert!(scene.received(&parent).is_empty());
        scene.t3.finish(&parent, "yielding");
        let notice = scene.receives(&parent, 1);
        let headings = [format!("[t3threads watcher {id}]\n"), format!("[t3threads watcher {also}]\n")];
        let threads = format!(
            "\nCondition: {{\"kind\":\"all-completed\"}}\nThreads: local:{first}, local:{second}\nEvidence: {{"
        );
        assert_mentions(
            &notice,
            &[
                &headings[0],
                &headings[1],
                &threads,
                r#"first \"result\" Condition"#,
                "second result",
                "no new authority",
            ],
        );
        scene.watcher_becomes(&id, "delivered");
        let watcher = scene.watcher(&id);
        assert!(
            watcher["decision"]["matches"] == true
                && watcher["deliveredAt"].is_string()
                && watcher["notificationCommandId"].is_string()
        );
        scene.reaches(&parent, "completed/done");
        assert_eq!(scene.received(&parent).len(), 1);
    }
}

#[test]
fn the_turn_before_a_message_does_not_match_nor_does_background_work() {
    for scene in Scene::on_both_protocols() {
        let Scene { t3, .. } = &scene;
        let (parent, child) = (scene.thread("parent"), scene.thread("child"));
        scene.reaches(&child, "completed");
        t3.faults(|faults| faults.start_delay = Duration::from_millis(700));
        t3.send(&child, "HOLD");
        let id = scene.watch(&parent, "all-completed", &[&child]);
        scene.judged();
        assert_eq!(scene.watcher(&id)["status"], "active");

        t3.faults(|faults| faults.start_delay = Duration::ZERO);
        t3.set_background_work(&child, true);
        t3.finish(&child, "paused for subagents");
        scene.reaches(&child, "waiting");
        scene.judged();
        assert_eq!(scene.watcher(&id)["status"], "active");
        t3.set_background_work(&child, false);
        scene.receives(&parent, 1);
    }
}

#[test]
fn nested_delegation_wakes_from_the_bottom_up_and_cannot_close_a_cycle() {
    for scene in Scene::on_both_protocols() {
        let (top, middle, leaf) = (scene.thread("top"), scene.thread("middle"), scene.busy_thread("leaf"));
        let lower = scene.watch(&middle, "all-completed", &[&leaf]);
        let upper = scene.watch(&top, "all-completed", &[&middle]);
        assert_eq!(scene.reaches(&middle, "waiting")["waitingOn"], json!([format!("watcher {lower}")]));
        assert_mentions(
            &scene.user.fail(&watching(&leaf, "all-idle", &[&top]), "WATCH_CYCLE"),
            &[&top, &middle, &leaf],
        );
        scene.user.fail(&watching(&leaf, "any-error", &[&leaf[..8]]), "INVALID_ARGUMENT");
        scene.judged();
        assert_eq!(scene.watcher(&upper)["status"], "active");

        scene.t3.finish(&leaf, "leaf is done");
        // The middle thread's reply is to its own wake-up, so the top one was not woken before that.
        assert_mentions(&scene.receives(&top, 1), &["\"reply\":\"Done: "]);
        assert_eq!(scene.received(&middle).len(), 1);
    }
}

#[test]
fn a_caller_is_told_once_of_each_obstacle_and_the_watcher_lives_while_it_can() {
    for scene in Scene::on_both_protocols() {
        let Scene { t3, .. } = &scene;
        let (parent, child) = (scene.thread("parent"), scene.busy_thread("child"));
        let id = scene.watch(&parent, "all-completed", &[&child]);
        let told = |count, what: &str, status| {
            assert_mentions(&scene.receives(&parent, count), &[&id, &format!("local:{child} {what}")]);
            scene.reaches(&parent, "completed/done");
            scene.user.kill_engine();
            scene.judged();
            assert_eq!(
                (scene.received(&parent).len(), &scene.watcher(&id)["status"]),
                (count, &json!(status))
            );
        };
        t3.interrupt(&child);
        told(1, "was stopped", "active");
        t3.send(&child, "FAIL");
        told(2, "failed", "active");
        assert_mentions(&scene.received(&parent)[1], &["over capacity"]);
        t3.archive(&child);
        told(3, "was archived", "active");
        t3.delete(&child);
        told(4, "was deleted", "failed");
    }
}

#[test]
fn a_watcher_ends_once_its_threads_on_all_machines_are_deleted() {
    let scene = Scene::new(Protocol::Two);
    let (parent, near) = (scene.thread("parent"), scene.thread("near"));
    let studio = scene.user.remote("studio", Protocol::Two);
    let far = crate::furnish(&studio, "far");
    let threads = ["--threads", &near, "--threads", &format!("studio:{far}")];
    scene.user.run(&[&["watch", "--caller", &parent, "--condition", "any-error"], &threads[..]].concat());
    scene.t3.delete(&near);
    assert_mentions(&scene.receives(&parent, 1), &["It stays active"]);
    studio.delete(&far);
    assert_mentions(&scene.receives(&parent, 2), &["It can never fire"]);
}

#[test]
fn a_thread_that_recovers_still_wakes_its_caller() {
    let scene = Scene::new(Protocol::Two);
    let (parent, child) = (scene.thread("parent"), scene.thread("child"));
    // The request is dated eleven minutes back.
    scene.user.run(&["list"]);
    scene.t3.faults(|faults| faults.clock_skew_seconds = -660);
    let slow = scene.t3.add_thread(&scene.project, "slow");
    scene.t3.send(&slow, "QUESTION");
    scene.reaches(&slow, "running/input");
    scene.t3.faults(|faults| faults.clock_skew_seconds = 0);
    scene.watch(&parent, "all-completed", &[&child, &slow]);
    assert_mentions(&scene.receives(&parent, 1), &["has long been waiting for a person"]);
    scene.user.run(&["respond", &slow, "--answer", "database=SQLite"]);
    assert_mentions(&scene.receives(&parent, 2), &["The condition matched"]);
}

#[test]
fn expiry_is_announced_only_to_those_who_wait_and_never_cancels_a_wake_up() {
    let scene = Scene::new(Protocol::Two);
    let [waiter, listener, settled] = ["waiter", "listener", "settled"].map(|title| scene.thread(title));
    let (endless, busy, done) =
        (scene.busy_thread("endless"), scene.busy_thread("busy"), scene.thread("done"));
    scene.t3.settle(&settled);
    let brief = |caller, condition, thread| {
        let created = scene
            .user
            .run(&[&watching(caller, condition, &[thread])[..], &["--expires-in-hours", "0.0003"]].concat());
        created["id"].as_str().unwrap().to_owned()
    };
    let fired = brief(&busy, "all-completed", &done);
    let unfired = [
        (&listener, "any-error"),
        (&listener, "changed"),
        (&settled, "all-idle"),
        (&waiter, "all-completed"),
    ];
    for id in unfired.map(|(caller, condition)| brief(caller, condition, &endless)) {
        scene.watcher_becomes(&id, "expired");
    }
    assert_mentions(&scene.receives(&waiter, 1), &["It expired"]);
    assert!(scene.received(&listener).is_empty() && scene.received(&settled).is_empty());
    scene.t3.finish(&busy, "ok");
    scene.watcher_becomes(&fired, "delivered");
}

#[test]
fn an_offline_machine_fires_nothing_and_masks_nothing() {
    let scene = Scene::new(Protocol::One);
    let (parent, near) = (scene.thread("parent"), scene.thread("near"));
    let studio = scene.user.remote("studio", Protocol::Two);
    let far = studio.add_thread(&studio.add_project("p", "/p".as_ref(), None), "far");
    studio.add_turn(&far, "go", "done");
    let far = format!("studio:{far}");
    scene.user.run(&["show", &far]);
    studio.stop();
    eventually("it is offline", || scene.user.run(&["overview"])["complete"] == false);
    let all = scene.watch(&parent, "all-idle", &[&near, &far]);
    let any = scene.watch(&parent, "any-error", &[&near, &far]);
    scene.t3.send(&near, "FAIL");
    assert_mentions(&scene.receives(&parent, 1), &[&any]);
    assert_eq!(
        (&scene.watcher(&all)["status"], &scene.watcher(&all)["errors"][0]["environment"]),
        (&json!("active"), &json!(far))
    );
    studio.restart_on_same_port();
    assert_mentions(&scene.receives(&parent, 2), &[&all]);
}

#[test]
fn changed_and_needs_attention_fire_on_their_events_and_unwatch_cancels() {
    for scene in Scene::on_both_protocols() {
        let (parent, child) = (scene.busy_thread("parent"), scene.thread("child"));
        let [changed, attention] =
            ["changed", "needs-attention"].map(|condition| scene.watch(&parent, condition, &[&child]));
        scene.t3.cut_sockets();
        scene.judged();
        assert_eq!(
            column(
                &scene.user.run(&["watchers", "--caller", &format!("local:{parent}")])["watchers"],
                "status"
            ),
            ["active"; 2]
        );
        scene.t3.rename(&child, "renamed");
        scene.watcher_becomes(&changed, "pending");
        assert_eq!(scene.user.run(&["unwatch", &changed])["status"], "cancelled");
        scene.user.fail(&["unwatch", "none"], "WATCH_NOT_FOUND");

        scene.t3.send(&child, "APPROVAL");
        scene.t3.finish(&parent, "ok");
        let notice = scene.receives(&parent, 1);
        assert!(notice.contains(&attention) && !notice.contains(&changed), "{notice}");
    }
}
