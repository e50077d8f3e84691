//! How a turn ended: "completed" is said only on evidence, and a failure is one readable line.

use serde_json::json;
use t3_sim::script::{self, Event};
use t3threads_e2e::{User, eventually};

use crate::scene::{Outcome, Scene, assert_mentions, text};

crate::cases! {
    shared: [
        a_finish_is_seen_in_and_outside_git,
        a_failure_is_one_line_without_its_stack_trace,
        an_agent_that_dies_has_failed,
        t3_sends_nothing_that_we_do_not_know,
    ],
    alone: [an_interrupt_that_we_did_not_see_is_no_finish],
}

fn a_finish_is_seen_in_and_outside_git(scene: &Scene) -> Outcome {
    for scene in [scene, &scene.outside_git()] {
        let prompt = scene.prompt("");
        let thread = scene.thread_with(&prompt, json!({}));
        let (status, outcome) = scene.wait(&thread);
        assert_eq!((status, text(&outcome["reply"])), (0, &*script::usual_reply(&prompt)), "{outcome}");
        scene.await_attention(&thread, "done");
    }
    Ok(())
}

fn a_failure_is_one_line_without_its_stack_trace(scene: &Scene) -> Outcome {
    let prompt = scene.prompt("FAIL TRACE");
    let (status, started) = User::exit(&mut scene.user.json(&scene.start("current", &prompt, &["--wait"])));
    assert_eq!(status, 3, "{started}");
    let thread = text(&started["threadId"]);
    assert_eq!(scene.await_attention(thread, "failed")["error"], script::FAILURE);
    assert_eq!(scene.user.run(&["show", thread])["error"], script::FAILURE);
    assert_eq!(scene.wait(thread).1["error"], script::FAILURE);
    Ok(())
}

fn an_agent_that_dies_has_failed(scene: &Scene) -> Outcome {
    scene.needs_release("process for each agent, so one that dies takes the others along")?;
    let (thread, _, gate) = scene.running_thread("CRASH");
    gate.open();
    assert!(scene.await_attention(&thread, "failed")["error"].is_string());
    let (status, outcome) = scene.wait(&thread);
    assert_eq!((status, &outcome["status"]), (3, &json!("error")));
    Ok(())
}

fn an_interrupt_that_we_did_not_see_is_no_finish(scene: &Scene) -> Outcome {
    for scene in [scene, &scene.outside_git()] {
        let (lead, child) = (scene.finished_thread(), scene.finished_thread());
        let (prompt, _gate) = scene.long_prompt("");
        scene.t3.send(&child, &prompt);
        eventually("the turn runs", || scene.t3.is_running(&child));
        let watcher = scene.user.run(&[
            "watch",
            "--threads",
            &child,
            "--condition",
            "all-completed",
            "--caller",
            &lead,
        ]);
        scene.user.run(&["service", "stop"]);
        scene.t3.interrupt(&child);
        scene.await_note(Event::Interrupted, &prompt);
        eventually("the turn has ended", || scene.t3.is_resting(&child));

        let (status, outcome) = scene.wait(&child);
        assert!(
            matches!((status, text(&outcome["status"])), (3, "interrupted") | (6, "unknown")),
            "{outcome}"
        );
        assert_eq!(outcome["reply"], json!(null), "that is the reply of the turn before");
        let heading = format!("[t3threads watcher {}]", text(&watcher["id"]));
        scene.heard_once(&heading);
        let entries = scene.installation.journal.entries();
        assert_mentions(
            &entries.iter().find(|it| it.prompt.contains(&heading)).unwrap().prompt,
            &["has not fired"],
        );
    }
    Ok(())
}

/// It comes last, so that the engine has by now seen most of what the other cases make T3 send.
fn t3_sends_nothing_that_we_do_not_know(scene: &Scene) -> Outcome {
    scene.finished_thread();
    let checks = scene.user.run(&["doctor"])["checks"].take();
    let unknown = checks.as_array().unwrap().iter().find(|check| text(&check["name"]).starts_with("unknown"));
    assert_eq!(unknown, None);
    Ok(())
}
