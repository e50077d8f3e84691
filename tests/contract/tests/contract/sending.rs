//! `send`, the queue and watchers: what the agent hears, how often, and in which order.

use t3_sim::script::{self, Event};
use t3threads_e2e::{User, eventually};

use crate::scene::{Outcome, Scene, assert_mentions, text};

crate::cases! {
    shared: [
        a_message_to_an_idle_thread_is_heard_once_and_answered,
        a_message_to_a_running_thread_joins_its_turn,
        queued_messages_wait_and_keep_their_order,
        a_watcher_wakes_its_caller_once,
    ],
    alone: [a_queued_message_outlives_the_engine_and_t3, t3_tells_a_later_client_when_it_started],
}

fn a_message_to_an_idle_thread_is_heard_once_and_answered(scene: &Scene) -> Outcome {
    let (thread, prompt) = (scene.finished_thread(), scene.prompt(""));
    let arguments = scene.send(&thread, &prompt, &["--wait", "--request-id", &thread]);
    let (status, sent) = User::exit(&mut scene.user.json(&arguments));
    assert_eq!(status, 0, "{sent}");
    assert!(text(&sent["reply"]).ends_with(&prompt), "{sent}");
    scene.user.run(&arguments);
    assert_eq!(scene.heard_once(&prompt), scene.root);
    Ok(())
}

fn a_message_to_a_running_thread_joins_its_turn(scene: &Scene) -> Outcome {
    let (thread, task, gate) = scene.running_thread("");
    let (steer, refused) = (scene.prompt(""), scene.prompt(""));
    scene.user.fail(&scene.send(&thread, &refused, &["--no-steer"]), "THREAD_BUSY");
    scene.user.run(&scene.send(&thread, &steer, &[]));
    scene.heard_once(&steer);
    assert!(scene.noted(Event::Finished, &task).is_empty() && scene.noted(Event::Began, &steer).is_empty());
    gate.open();
    assert_eq!(scene.wait(&thread).0, 0);
    scene.assert_never_heard(&refused);
    Ok(())
}

fn queued_messages_wait_and_keep_their_order(scene: &Scene) -> Outcome {
    let (thread, task, gate) = scene.running_thread("");
    let [first, cancelled, last] = [(); 3].map(|()| scene.prompt(""));
    let sent = [&first, &cancelled, &last].map(|it| scene.user.run(&scene.send(&thread, it, &["--enqueue"])));
    scene.user.run(&["unqueue", text(&sent[1]["queueId"])]);
    scene.assert_never_heard(&first);
    gate.open();
    scene.await_finish(&thread, &last);

    let names = [(&task, "task"), (&first, "first"), (&cancelled, "cancelled"), (&last, "last")];
    let step = |entry: script::Entry| {
        let (_, name) = names.iter().find(|(prompt, _)| entry.prompt.contains(*prompt))?;
        matches!(entry.event, Event::Heard | Event::Finished).then(|| format!("{:?} {name}", entry.event))
    };
    let steps: Vec<_> = scene.installation.journal.entries().into_iter().filter_map(step).collect();
    assert_eq!(
        steps.join(", "),
        "Heard task, Finished task, Heard first, Finished first, Heard last, Finished last"
    );
    Ok(())
}

fn a_watcher_wakes_its_caller_once(scene: &Scene) -> Outcome {
    let lead = scene.finished_thread();
    let (child, task, gate) = scene.running_thread("");
    let watcher =
        scene.user.run(&["watch", "--threads", &child, "--condition", "all-completed", "--caller", &lead]);
    let heading = format!("[t3threads watcher {}]", text(&watcher["id"]));
    scene.assert_never_heard(&heading);
    gate.open();
    scene.heard_once(&heading);
    let entries = scene.installation.journal.entries();
    let wake_up = entries.iter().find(|entry| entry.prompt.contains(&heading)).unwrap();
    assert_mentions(&wake_up.prompt, &[&child, &script::usual_reply(&task)]);
    Ok(())
}

fn a_queued_message_outlives_the_engine_and_t3(scene: &Scene) -> Outcome {
    let (thread, _, _gate) = scene.running_thread("");
    let prompt = scene.prompt("");
    let sent = scene.user.run(&scene.send(&thread, &prompt, &["--enqueue"]));
    scene.user.kill_engine();
    scene.installation.restart_t3();
    scene.heard_once(&prompt);
    let status =
        || scene.user.run(&["queued", "--id", text(&sent["queueId"])])["messages"][0]["status"].take();
    eventually("it counts as accepted", || status() == "accepted");
    Ok(())
}

/// Nothing else shows that a T3 reached by URL has restarted, and so has dropped a message.
fn t3_tells_a_later_client_when_it_started(scene: &Scene) -> Outcome {
    let before = jiff::Timestamp::now();
    scene.installation.restart_t3();
    let after = jiff::Timestamp::now();
    // A stream's first answer is no result.
    let chunk =
        scene.installation.client.call("subscribeServerLifecycle", serde_json::json!({})).unwrap_err();
    let ready = chunk["values"].as_array().unwrap().iter().find(|event| event["type"] == "ready");
    let started: jiff::Timestamp = text(&ready.expect("a ready event")["payload"]["at"]).parse().unwrap();
    assert!(
        (before.as_millisecond()..=after.as_millisecond()).contains(&started.as_millisecond()),
        "{chunk}"
    );
    Ok(())
}
