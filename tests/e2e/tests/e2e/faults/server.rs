//! A T3 that is upgraded, goes back to an older database, or is cut off without a word.

use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use super::{Backlog, transcript};
use crate::{Scene, assert_mentions, column, command_line::on_terminal, sending};

/// The sorted titles of the threads that are, or are not, marked as no longer in T3.
fn listed(user: &User, lost: bool) -> Vec<String> {
    let found = user.run(&["list", "--archived"]);
    let threads = found["results"][0]["threads"].as_array().unwrap().iter();
    let chosen = threads.filter(|thread| (thread["noLongerInT3"] == true) == lost);
    let mut titles: Vec<_> = chosen.map(|thread| thread["title"].as_str().unwrap().to_owned()).collect();
    titles.sort();
    titles
}

#[track_caller]
fn comes_to_equal_t3(scene: &Scene) {
    let Scene { user, t3, .. } = scene;
    let mut titles: Vec<_> =
        t3.thread_ids().iter().map(|id| t3.row(id)["title"].as_str().unwrap().to_owned()).collect();
    titles.sort();
    eventually("the same threads", || {
        User::outcome(&mut user.json(&["list"])).is_ok() && listed(user, false) == titles
    });
    for thread in t3.thread_ids() {
        let said = || t3.messages(&thread).into_iter().map(|(_, text)| text).collect();
        eventually("the same messages", || transcript(user, &thread) == Some(said()));
    }
}

#[test]
fn an_upgrade_to_protocol_2_keeps_the_work_and_doubles_nothing() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let (other, backlog) = (scene.thread("other"), Backlog::new(&scene));
    // T3 takes this message, and cannot be asked about it again before the upgrade.
    t3.faults(|faults| (faults.receipts_to_drop, _) = (1, faults.failing_threads.insert(other.clone())));
    let sent = scene.send(&other, "in flight", &["--enqueue"]);
    scene.receives(&other, 1);
    eventually("its turn is over", || !t3.busy(&other));
    assert_eq!(scene.message(&sent)["status"], "dispatching");
    t3.stop();
    t3.faults(|faults| faults.failing_threads.clear());
    t3.upgrade();

    backlog.arrives(&scene, &[]);
    eventually("it is accepted", || scene.message(&sent)["status"] == "accepted");
    assert_eq!(t3.arrivals().iter().filter(|arrival| arrival.thread == other).count(), 1);
    comes_to_equal_t3(&scene);
    assert_eq!(listed(user, true), [""; 0]);
    assert_eq!(user.run(&["list"])["results"][0]["serverVersion"], t3.version());
}

#[test]
fn an_older_database_in_t3_is_followed_even_once_its_sequence_has_passed_ours() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (backlog, edited, doomed) =
            (Backlog::new(&scene), scene.thread("edited"), scene.thread("doomed"));
        let backup = t3.back_up();
        t3.add_turn(&edited, "later", "forgotten words");
        t3.delete(&doomed);
        scene.thread("forgotten thread");
        comes_to_equal_t3(&scene);

        t3.restore(backup);
        let other = scene.thread("other");
        (0..50).for_each(|_| t3.rename(&other, "other"));
        t3.restart();
        backlog.arrives(&scene, &[]);
        comes_to_equal_t3(&scene);
        assert_eq!(listed(user, true), ["edited", "forgotten thread"]);
    }
}

#[test]
fn what_a_restore_takes_from_t3_is_kept_and_marked_until_it_is_erased() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let edited = scene.thread("edited");
        let backup = t3.back_up();
        t3.add_turn(&edited, "later", "newer words");
        let (newer, shelved) = (scene.thread("newer"), scene.thread("shelved"));
        comes_to_equal_t3(&scene);
        t3.archive(&shelved);
        eventually("it is archived", || scene.titles(&["list"]).len() == 2);

        t3.restore(backup);
        t3.restart();
        comes_to_equal_t3(&scene);
        // A later restart, with newer threads, is no evidence of a deletion.
        scene.thread("afterwards");
        comes_to_equal_t3(&scene);
        t3.restart();
        user.run(&["service", "restart"]);
        assert_eq!(listed(user, true), ["edited", "newer", "shelved"]);
        assert_eq!(scene.titles(&["overview"]), ["afterwards", "edited"]);
        let read = user.run(&["read", &newer]);
        assert_eq!(column(&read["messages"], "text"), ["About newer", "Finished newer"]);
        assert_mentions(read["staleReason"].as_str().unwrap(), &["no longer in T3"]);
        let found = user.run(&["search", "newer words"]);
        let hit = &found["results"][0]["matches"][0];
        assert!(hit["noLongerInT3"] == true && found["complete"] == true, "{found}");
        assert_eq!(transcript(user, hit["ref"].as_str().unwrap()).unwrap()[3], "newer words");
        assert_mentions(&on_terminal(user, "search newer"), &["no longer in T3"]);
        for flags in [&[][..], &["--enqueue"]] {
            assert_mentions(
                &user.fail(&sending(&newer, "hello", flags), "THREAD_INACTIVE"),
                &["no longer in T3"],
            );
        }

        user.fail(&["erase", &edited, "--yes"], "INVALID_ARGUMENT");
        user.fail(&["erase", &newer], "CONFIRMATION_REQUIRED");
        user.run(&["erase", &newer, "--yes"]);
        t3.delete(&edited);
        eventually("both are gone", || !user.has_stored("Finished newer") && !user.has_stored("newer words"));
        assert_eq!(user.run(&["erase", "--machine", "local", "--yes"])["threads"], 1);
        eventually("the last is gone", || !user.has_stored("Finished shelved"));
        assert_eq!(scene.titles(&["list", "--archived"]), ["afterwards"]);
    }
}

#[test]
fn a_thread_that_comes_back_to_t3_loses_its_mark() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let backup = t3.back_up();
    scene.thread("newer");
    comes_to_equal_t3(&scene);
    let present = t3.back_up();
    for (database, lost) in [(backup, 1), (present, 0)] {
        t3.restore(database);
        t3.restart();
        comes_to_equal_t3(&scene);
        assert_eq!(listed(user, true).len(), lost);
    }
}

#[test]
fn a_deletion_that_we_missed_before_t3_restarted_still_erases() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        // The thread in between shows that the oldest was deleted. For the newest, only T3's events do.
        let [oldest, _, newest] = ["oldest", "between", "newest"].map(|title| scene.thread(title));
        comes_to_equal_t3(&scene);
        user.run(&["service", "stop"]);
        t3.delete(&oldest);
        t3.delete(&newest);
        t3.restart();
        assert_eq!(scene.titles(&["list", "--archived"]), ["between"]);
        eventually("they are erased", || {
            !user.has_stored("Finished oldest") && !user.has_stored("Finished newest")
        });
    }
}

#[test]
fn a_message_that_a_restored_t3_has_forgotten_fails_visibly() {
    for scene in Scene::on_both_protocols() {
        let (t3, thread) = (&scene.t3, scene.thread("work"));
        let backup = t3.back_up();
        t3.faults(|faults| faults.paused = true);
        let sent = scene.send(&thread, "hello", &["--enqueue"]);
        eventually("it is accepted", || scene.message(&sent)["status"] == "accepted");
        t3.restore(backup);
        t3.restart();
        eventually("it has ended", || scene.message(&sent).get("waitingFor").is_none());
        assert_mentions(&scene.message(&sent).to_string(), &["failed", "older database"]);
    }
}

#[test]
fn a_half_open_socket_is_noticed_with_no_other_fault_to_help() {
    let scene = Scene::new(Protocol::Two);
    let backlog = Backlog::new(&scene);
    scene.t3.strand_sockets();
    backlog.arrives(&scene, &[]);
}

#[test]
fn a_server_whose_clock_is_set_forward_holds_up_no_message() {
    let scene = Scene::new(Protocol::One);
    let backlog = Backlog::new(&scene);
    scene.t3.faults(|faults| faults.clock_skew_seconds = 3600);
    // The end of a turn that was steered is believed only after a moment.
    scene.t3.send(&backlog.busy, "a steer");
    backlog.arrives(&scene, &[]);
}

#[test]
fn many_queues_at_once_do_not_flood_t3_with_reads() {
    let scene = Scene::new(Protocol::One);
    let threads: Vec<_> = (0..24).map(|number| scene.thread(&number.to_string())).collect();
    scene.user.run(&["search", "x"]);
    scene.t3.stop();
    threads.iter().for_each(|thread| _ = scene.send(thread, "hello", &["--enqueue"]));
    scene.t3.faults(|faults| faults.latency = std::time::Duration::from_millis(30));
    scene.t3.restart();
    eventually("all have started", || !scene.user.run(&["queued"]).to_string().contains("waitingFor"));
    // Four for the copy, and four to follow messages.
    assert!(scene.t3.most_concurrent_reads() <= 8, "{}", scene.t3.most_concurrent_reads());
}

#[test]
fn a_sign_in_that_fails_once_is_soon_tried_again() {
    let scene = Scene::new(Protocol::Two);
    let (t3, backlog) = (&scene.t3, Backlog::new(&scene));
    let cli = t3.home().join(format!("runtime/versions/{}/t3", t3.version()));
    // A child edits it, since a script that any of our threads has open for writing cannot be run.
    let fail_once = r#"{ echo '#!/bin/sh'; echo '[ "$1" = auth ] && mkdir "$0.failed" && exit 1'; cat "$0"; } > "$0.new"
        chmod +x "$0.new" && mv "$0.new" "$0""#;
    assert!(scene.user.program("sh").args(["-c", fail_once]).arg(&cli).status().unwrap().success());
    t3.revoke_all_sessions();
    backlog.arrives(&scene, &[]);
    assert!(cli.with_extension("failed").exists());
}

#[test]
fn a_refusal_for_a_locked_database_is_waited_out() {
    for scene in Scene::on_both_protocols() {
        let backlog = Backlog::new(&scene);
        scene.t3.faults(|faults| faults.commands_to_lock_out = 3);
        backlog.arrives(&scene, &[]);
    }
}
