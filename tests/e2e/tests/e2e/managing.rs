//! `manage`.

use serde_json::{Value, json};
use t3_sim::Protocol;

use crate::{Scene, assert_mentions, command_line::on_terminal, sending};

impl Scene {
    #[track_caller]
    fn manage(&self, thread: &str, action: &[&str]) -> Value {
        self.user.run(&[&["manage", thread, "--action"], action].concat())
    }
}

#[test]
fn each_action_changes_the_thread_and_the_next_answer_shows_it() {
    for scene in Scene::on_both_protocols() {
        let (user, thread) = (&scene.user, scene.thread("work"));
        let is_set = |value: &Value| value.is_string();
        type Check<'a> = &'a dyn Fn(&Value) -> bool;
        let actions: [(&[&str], &str, Check); 10] = [
            (&["settle"], "settledAt", &is_set),
            (&["unsettle"], "settledOverride", &|value| value == "active"),
            (&["snooze", "--until", "2 Hours"], "snoozedUntil", &is_set),
            (&["unsnooze"], "snoozedUntil", &Value::is_null),
            (&["pin"], "pinnedAt", &is_set),
            (&["unpin"], "pinnedAt", &Value::is_null),
            (&["rename", "--title", "new"], "title", &|value| value == "new"),
            (&["model", "--model", "gpt-5.4-mini"], "modelSelection", &|value| {
                *value == json!({"instanceId": "codex", "model": "gpt-5.4-mini"})
            }),
            (&["mode", "--mode", "plan"], "interactionMode", &|value| value == "plan"),
            (&["permission", "--permission", "auto"], "runtimeMode", &|value| value == "auto"),
        ];
        for (action, field, is_right) in actions {
            assert!(
                scene.manage(&thread, &[action, &["--dry-run"]].concat())["dryRun"] == true
                    && !is_right(&scene.t3.row(&thread)[field])
            );
            scene.t3.faults(|faults| faults.receipts_to_drop = 1);
            assert_eq!(scene.manage(&thread, action)["status"], "accepted");
            assert!(is_right(&scene.t3.row(&thread)[field]), "{action:?}");
        }
        scene.manage(&thread, &["archive"]);
        assert!(scene.titles(&["list"]).is_empty());
        scene.manage(&thread, &["unarchive"]);
        assert_eq!(scene.titles(&["list"]), ["new"]);

        for wrong in [
            &["rename"][..],
            &["settle", "--title", "x"],
            &["snooze", "--until", "yesterday"],
            &["snooze", "--until", "-1h"],
        ] {
            user.fail(&[&["manage", &thread, "--action"], wrong].concat(), "INVALID_ARGUMENT");
        }
        let busy = scene.busy_thread("busy");
        assert_mentions(
            &user.fail(&["manage", &busy, "--action", "settle"], "RPC_REJECTED"),
            &["still working", "Command: "],
        );
    }
}

#[test]
fn a_deletion_must_be_confirmed_and_takes_what_was_sent_with_it() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    let sent = user.run(&sending(&thread, "confidential", &["--enqueue", "--wait"]));
    user.fail(&["manage", &thread, "--action", "delete"], "CONFIRMATION_REQUIRED");
    assert_mentions(
        &on_terminal(user, &format!("manage {thread} --action delete")),
        &["Delete \"work\" for good?", "Nothing was deleted"],
    );
    scene.manage(&thread, &["delete", "--yes"]);
    user.fail(&["show", &thread], "THREAD_NOT_FOUND");
    t3threads_e2e::eventually("the text is gone", || !user.has_stored("confidential"));
    assert_eq!(scene.message(&sent)["status"], "accepted");
}

#[test]
fn an_interrupt_first_cancels_what_is_open_and_is_not_taken_for_a_finish() {
    for scene in Scene::on_both_protocols() {
        for (cue, state) in
            [("HOLD", "running"), ("APPROVAL", "running/approval"), ("QUESTION", "running/input")]
        {
            let thread = scene.thread(cue);
            scene.t3.send(&thread, cue);
            scene.reaches(&thread, state);
            assert_eq!(scene.manage(&thread, &["interrupt"])["confirmed"], true);
            assert!(!scene.t3.wedged(), "{cue}");
            scene.user.kill_engine();
            assert_eq!(scene.user.run(&["wait", &thread])["threads"][0]["status"], "interrupted", "{cue}");
        }
    }
}

#[test]
fn an_interrupt_that_is_accepted_but_not_obeyed_says_so() {
    let scene = Scene::new(Protocol::Two);
    scene.user.fail(&["manage", &scene.thread("idle"), "--action", "interrupt"], "THREAD_IDLE");
    let thread = scene.busy_thread("deaf");
    scene.t3.faults(|faults| faults.paused = true);
    let receipt = scene.manage(&thread, &["interrupt"]);
    assert_eq!((&receipt["status"], &receipt["confirmed"]), (&json!("accepted"), &json!(false)));
}
