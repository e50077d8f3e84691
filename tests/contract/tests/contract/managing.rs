//! `manage`: what T3 then holds, and whether the agent really stopped.

use serde_json::{Value, json};
use t3_sim::script::Event;
use t3threads_e2e::{User, eventually};

use crate::scene::{Outcome, Scene, assert_mentions};

crate::cases! {
    shared: [
        each_action_changes_t3s_own_row,
        a_pin_is_stored,
        the_next_turn_uses_the_new_model,
        an_interrupt_reaches_the_agent,
        an_interrupt_that_the_agent_ignores_is_not_confirmed,
        archiving_stops_the_agent_first,
        an_agent_that_will_not_stop_is_not_archived,
        a_thread_archived_at_work_by_another_client_is_not_called_stopped,
        deleting_stops_the_agent,
        a_terminal_runs_in_the_threads_folder,
    ],
    alone: [a_thread_that_has_begun_keeps_its_provider],
}

fn each_action_changes_t3s_own_row(scene: &Scene) -> Outcome {
    let thread = scene.finished_thread();
    let after = |action: &[&str], field: &str| {
        scene.manage(&thread, action);
        scene.row(&thread)[field].take()
    };
    assert!(after(&["settle"], "settledAt").is_string());
    assert_eq!(after(&["unsettle"], "settledOverride"), "active");
    assert!(after(&["snooze", "--until", "2h"], "snoozedUntil").is_string());
    assert_eq!(after(&["unsnooze"], "snoozedUntil"), Value::Null);
    assert_eq!(after(&["rename", "--title", "Renamed"], "title"), "Renamed");
    assert_eq!(after(&["mode", "--mode", "plan"], "interactionMode"), "plan");
    assert_eq!(
        after(&["permission", "--permission", "auto-accept-edits"], "runtimeMode"),
        "auto-accept-edits"
    );
    scene.manage(&thread, &["archive"]);
    assert!(scene.t3.is_archived(&thread));
    scene.manage(&thread, &["unarchive"]);
    assert!(scene.t3.row(&thread).is_some());
    scene.manage(&thread, &["delete", "--yes"]);
    assert!(scene.t3.row(&thread).is_none() && !scene.t3.is_archived(&thread));
    Ok(())
}

fn a_pin_is_stored(scene: &Scene) -> Outcome {
    scene.needs_release("pins")?;
    let thread = scene.finished_thread();
    for (action, is_pinned) in [("pin", true), ("unpin", false)] {
        scene.manage(&thread, &[action]);
        assert_eq!(scene.row(&thread)["pinnedAt"].is_string(), is_pinned);
    }
    Ok(())
}

fn the_next_turn_uses_the_new_model(scene: &Scene) -> Outcome {
    let (thread, prompt) = (scene.finished_thread(), scene.prompt(""));
    scene.manage(&thread, &["model", "--model", "gpt-5.4-mini"]);
    for wrong in [&["--model", "gpt-54"][..], &["--provider", "nosuch", "--model", "gpt-5.4"]] {
        scene.user.fail(&[&["manage", &thread, "--action", "model"], wrong].concat(), "INVALID_ARGUMENT");
    }
    scene.user.run(&scene.send(&thread, &prompt, &[]));
    assert_eq!(scene.await_note(Event::Began, &prompt), ["gpt-5.4-mini"]);
    Ok(())
}

fn a_thread_that_has_begun_keeps_its_provider(scene: &Scene) -> Outcome {
    scene.needs_protocol_1("protocol 2 hands a thread over to another provider")?;
    let thread = scene.finished_thread();
    let _claude = scene.turn_on_claude();
    let switch =
        ["manage", &thread, "--action", "model", "--provider", "claudeAgent", "--model", "claude-opus-5"];
    let mut error = Value::Null;
    eventually("T3 has turned Claude on", || {
        error = User::outcome(&mut scene.user.json(&switch)).unwrap_err();
        error["code"] != "MODEL_DISABLED"
    });
    assert_mentions(error["message"].as_str().unwrap(), &["began with codex", "gpt-5.4-mini"]);
    assert_eq!(scene.row(&thread)["modelSelection"]["instanceId"], "codex");
    Ok(())
}

fn an_interrupt_reaches_the_agent(scene: &Scene) -> Outcome {
    let (thread, prompt, gate) = scene.running_thread("EDIT=late.txt");
    assert_eq!(scene.manage(&thread, &["interrupt"])["confirmed"], true);
    assert_eq!(scene.noted(Event::Interrupted, &prompt).len(), 1);
    gate.open();
    scene.let_t3_catch_up();
    assert!(!scene.root.join("late.txt").exists());
    let (status, outcome) = scene.wait(&thread);
    assert_eq!((status, &outcome["status"]), (3, &json!("interrupted")));
    Ok(())
}

fn an_interrupt_that_the_agent_ignores_is_not_confirmed(scene: &Scene) -> Outcome {
    let (thread, prompt, gate) = scene.running_thread("DEAF");
    let (status, receipt) = User::exit(&mut scene.user.json(&["manage", &thread, "--action", "interrupt"]));
    assert_eq!((status, &receipt["confirmed"]), (6, &json!(false)));
    assert_eq!(scene.user.run(&["show", &thread])["status"], "running");
    gate.open();
    scene.await_note(Event::Finished, &prompt);
    Ok(())
}

fn archiving_stops_the_agent_first(scene: &Scene) -> Outcome {
    let (thread, prompt, gate) = scene.running_thread("EDIT=late.txt");
    let queued = scene.prompt("");
    scene.user.run(&scene.send(&thread, &queued, &["--enqueue"]));
    assert_eq!(scene.manage(&thread, &["archive"])["confirmed"], true);
    assert!(scene.t3.is_archived(&thread));
    assert_eq!(scene.noted(Event::Interrupted, &prompt).len(), 1);
    gate.open();
    scene.assert_never_heard(&queued);
    assert!(!scene.root.join("late.txt").exists());
    Ok(())
}

fn an_agent_that_will_not_stop_is_not_archived(scene: &Scene) -> Outcome {
    let (thread, _, _gate) = scene.running_thread("DEAF");
    assert_mentions(
        &scene.user.fail(&["manage", &thread, "--action", "archive"], "THREAD_BUSY"),
        &["not archived"],
    );
    assert!(scene.t3.row(&thread).is_some());
    Ok(())
}

fn a_thread_archived_at_work_by_another_client_is_not_called_stopped(scene: &Scene) -> Outcome {
    scene.needs_protocol_1("on protocol 2, archiving stops the agent")?;
    let (thread, prompt, gate) = scene.running_thread("");
    scene.t3.dispatch("thread.archive", json!({"threadId": thread}));
    let (status, outcome) = scene.wait(&thread);
    assert_eq!((status, &outcome["status"]), (6, &json!("archived")));
    gate.open();
    scene.await_note(Event::Finished, &prompt);
    Ok(())
}

fn deleting_stops_the_agent(scene: &Scene) -> Outcome {
    let (thread, _, gate) = scene.running_thread("EDIT=late.txt");
    scene.manage(&thread, &["delete", "--yes"]);
    scene.let_t3_catch_up();
    gate.open();
    scene.let_t3_catch_up();
    assert!(!scene.root.join("late.txt").exists());
    Ok(())
}

fn a_terminal_runs_in_the_threads_folder(scene: &Scene) -> Outcome {
    if scene.is_simulated() {
        return Err("the simulator runs no shell".into());
    }
    let thread = scene.finished_thread();
    scene.user.run(&["terminal", "create", &thread]);
    scene.user.run(&["terminal", "write", &thread, "--text", "touch from-terminal", "--enter"]);
    eventually("the shell has run it", || scene.root.join("from-terminal").exists());
    scene.user.run(&["terminal", "destroy", &thread, "--yes"]);
    Ok(())
}
