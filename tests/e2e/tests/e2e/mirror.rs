//! The local copy follows T3: what it fetches, keeps and purges.

use serde_json::json;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use crate::{Scene, assert_mentions, column, each};

fn transcript(user: &User, thread: &str) -> Vec<String> {
    column(&user.run(&["read", thread, "--all"])["messages"], "text")
}

#[test]
fn status_follows_a_thread_through_its_life() {
    for scene in Scene::on_both_protocols() {
        let (t3, thread) = (&scene.t3, scene.thread("work"));
        scene.reaches(&thread, "completed");
        t3.send(&thread, "HOLD");
        scene.reaches(&thread, "running");
        t3.set_background_work(&thread, true);
        t3.finish(&thread, "ok");
        assert_eq!(scene.reaches(&thread, "waiting")["waitingOn"], json!(["background work"]));
        t3.set_background_work(&thread, false);
        scene.reaches(&thread, "completed/done");
        t3.settle(&thread);
        scene.reaches(&thread, "completed");

        t3.send(&thread, "HOLD");
        scene.reaches(&thread, "running");
        let events = scene.user.stream(&["events"]);
        events.until(|event| event["type"] == "synchronized");
        // On protocol 1 the stream shows nothing but a completed turn.
        t3.interrupt(&thread);
        let ended = events.until(|event| event["status"] != "running");
        assert_eq!(ended[ended.len() - 1]["status"], "interrupted");
        scene.user.run(&["service", "restart"]);
        scene.reaches(&thread, "interrupted");
    }
}

#[test]
fn only_what_changed_is_fetched_even_across_restarts() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (long, other) = (scene.thread("long"), scene.thread("other"));
        (0..40).for_each(|turn| t3.add_turn(&long, "more", &format!("reply {turn}")));
        user.run(&["search", "x"]);
        user.run(&["service", "stop"]);
        t3.clear_requests();
        t3.add_turn(&long, "again", "a new reply");

        assert_eq!(each(&user.run(&["search", "a new reply"]), "matches", "title"), ["long"]);
        assert_eq!(transcript(user, &long).len(), 84);
        let reads: Vec<_> =
            t3.requests().into_iter().filter(|request| request.contains("/api/orchestration/")).collect();
        let newest_part = t3.protocol().pick("?turnLimit=3", "/bounded");
        assert_eq!(reads, [format!("GET /api/orchestration/threads/{long}{newest_part}")]);

        user.run(&["list", "--archived"]);
        t3.clear_requests();
        for arguments in [&["overview"][..], &["search", "reply"], &["read", &other], &["show", &long]] {
            user.run(arguments);
        }
        assert_eq!(t3.requests(), [""; 0]);
    }
}

#[test]
fn archived_threads_are_kept_and_deleted_ones_leave_no_trace() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (kept, doomed) = (scene.thread("keepsake"), scene.thread("confidential"));
        user.run(&["search", "x"]);
        assert!(user.has_stored("Finished confidential"));
        t3.archive(&kept);
        t3.archive(&doomed);
        eventually("both are archived", || scene.titles(&["list"]).is_empty());
        assert_eq!(transcript(user, &kept), ["About keepsake", "Finished keepsake"]);

        t3.delete(&doomed);
        eventually("the text is gone", || !user.has_stored("confidential"));
        user.fail(&["read", &doomed], "THREAD_NOT_FOUND");
        user.run(&["service", "restart"]);
        assert_eq!(each(&user.run(&["search", "finished"]), "matches", "title"), [""; 0]);
        let found = user.run(&["search", "finished", "--archived"]);
        assert_eq!(
            (each(&found, "matches", "title"), &found["complete"]),
            (vec!["keepsake".into()], &json!(true))
        );
    }
}

#[test]
fn an_archived_thread_that_was_never_read_clears_complete() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("old");
    t3.archive(&thread);
    let found = user.run(&["search", "finished", "--archived"]);
    assert_eq!(
        (&found["complete"], &found["errors"][0]["code"]),
        (&json!(false), &json!("HISTORY_INCOMPLETE"))
    );
    assert_eq!(user.run(&["search", "finished"])["complete"], true);
    assert_mentions(&user.fail(&["read", &thread], "THREAD_INACTIVE"), &["Unarchive"]);

    t3.unarchive(&thread);
    eventually("it is back", || scene.titles(&["list"]) == ["old"]);
    assert_eq!(transcript(user, &thread), ["About old", "Finished old"]);
}

#[test]
fn a_thread_that_a_snapshot_leaves_out_is_not_purged() {
    let scene = Scene::new(Protocol::Two);
    let (trimmed, deleted) = (scene.thread("trimmed"), scene.thread("deleted"));
    let busy = scene.thread("busy");
    scene.user.run(&["search", "x"]);
    scene.user.run(&["service", "stop"]);
    scene.t3.delete(&deleted);
    scene.t3.faults(|faults| faults.omitted_threads.insert(trimmed));
    // So many events that T3 answers the resume with a snapshot.
    (0..1100).for_each(|_| scene.t3.rename(&busy, "busy"));
    assert_eq!(scene.titles(&["list"]), ["busy", "trimmed"]);
}

#[test]
fn a_thread_that_cannot_be_read_is_reported_and_hides_nothing_else() {
    for scene in Scene::on_both_protocols() {
        let (broken, _) = (scene.thread("broken"), scene.thread("sound"));
        scene.t3.faults(|faults| (faults.junk, _) = (true, faults.failing_threads.insert(broken.clone())));
        let found = scene.user.run(&["search", "finished"]);
        assert_eq!(
            (each(&found, "matches", "title"), &found["complete"]),
            (vec!["sound".into()], &json!(false))
        );
        assert_mentions(found["errors"][0]["message"].as_str().unwrap(), &[&broken, "500"]);
        scene.user.fail(&["read", &broken], "HTTP_ERROR");

        scene.t3.faults(|faults| faults.failing_threads.clear());
        assert_eq!(transcript(&scene.user, &broken).len(), 2);
        assert_eq!(scene.user.run(&["search", "finished"])["complete"], true);
    }
}

#[test]
fn after_random_changes_and_faults_the_copy_equals_t3() {
    for (seed, scene) in (1..).zip(Scene::on_both_protocols()) {
        let Scene { user, t3, .. } = &scene;
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut active, mut archived) = (vec![scene.thread("first")], Vec::new());
        for step in 0..150 {
            let at = rng.usize(..active.len());
            match rng.u8(..24) {
                0..3 => active.push(scene.thread(&format!("thread {step}"))),
                3..12 => (0..rng.u8(1..8))
                    .for_each(|turn| t3.add_turn(&active[at], "go", &format!("reply {step} {turn}"))),
                12..14 => t3.revert(&active[at], (t3.messages(&active[at]).len() / 4).max(1)),
                14 => t3.rename(&active[at], &format!("renamed {step}")),
                15 if at > 0 => {
                    archived.extend([active.remove(at)].into_iter().inspect(|thread| t3.archive(thread)))
                }
                16 => active.extend(archived.pop().inspect(|thread| t3.unarchive(thread))),
                17 if at > 0 => t3.delete(&active.remove(at)),
                18 => t3.cut_sockets(),
                19 => t3.restart(),
                20 => user.kill_engine(),
                _ => drop(User::outcome(&mut user.json(&["search", "reply"]))),
            }
        }
        let sorted = |mut list: Vec<String>| {
            list.sort();
            list
        };
        let listed = |flag| {
            User::outcome(&mut user.json(&["list", "--details", flag]))
                .map(|found| sorted(each(&found, "threads", "id")))
        };
        eventually("the same threads", || listed("--no-archived") == Ok(sorted(active.clone())));
        eventually("the same archive", || {
            listed("--archived") == Ok(sorted([&active[..], &archived[..]].concat()))
        });
        for thread in &active {
            let said: Vec<_> = t3.messages(thread).into_iter().map(|(_, text)| text).collect();
            eventually("the same messages", || transcript(user, thread) == said);
            assert_eq!(user.run(&["show", thread])["title"], t3.row(thread)["title"]);
        }
    }
}

#[test]
fn a_removed_thread_that_cannot_be_read_does_not_keep_others_from_being_purged() {
    for scene in Scene::on_both_protocols() {
        let (stuck, doomed) = (scene.thread("stuck"), scene.thread("confidential"));
        scene.user.run(&["search", "x"]);
        scene.t3.faults(|faults| faults.failing_threads.insert(stuck.clone()));
        scene.t3.delete(&stuck);
        eventually("it is reported", || scene.user.run(&["list"])["errors"].to_string().contains(&stuck));
        scene.t3.delete(&doomed);
        eventually("the text is gone", || !scene.user.has_stored("confidential"));
    }
}

#[test]
fn an_interrupt_that_happened_while_the_engine_was_off_is_not_a_finish() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.busy_thread("work");
        scene.reaches(&thread, "running");
        scene.user.run(&["service", "stop"]);
        scene.t3.interrupt(&thread);
        assert_eq!(each(&scene.user.run(&["overview"]), "threads", "status"), ["interrupted"]);
    }
}

#[test]
fn a_thread_that_t3_cannot_be_asked_about_is_not_called_deleted() {
    let Scene { user, t3, .. } = &Scene::new(Protocol::Two);
    t3.faults(|faults| faults.failing_threads.insert("unlisted".into()));
    let message = User::outcome(&mut user.json(&["show", "unlisted"])).unwrap_err()["message"].to_string();
    assert!(message.contains("could not be asked") && !message.contains("deleted"), "{message}");
}
