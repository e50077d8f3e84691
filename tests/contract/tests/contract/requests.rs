//! Each kind of request: how it is shown, and what the agent gets as the answer.

use serde_json::json;
use t3_sim::script::{self, Event};
use t3threads_e2e::{User, eventually};

use crate::scene::{Outcome, Scene, assert_mentions, text};

crate::cases! {
    shared: [
        each_decision_reaches_the_agent,
        a_decision_that_was_not_offered_is_not_sent,
        an_apps_request_names_the_app_and_its_decisions,
        an_answer_reaches_the_agent,
        an_interrupt_first_closes_what_is_open,
        a_question_that_blocks_nothing_outlasts_its_turn,
        a_question_that_blocks_nothing_holds_up_neither_a_wait_nor_an_interrupt,
        an_approved_plan_is_carried_out,
    ],
    alone: [],
}

/// A thread whose agent asks, and the prompt that made it.
fn asking(scene: &Scene, cue: &str) -> (String, String) {
    let prompt = scene.prompt(cue);
    (scene.thread_with(&prompt, json!({"runtimeMode": "approval-required"})), prompt)
}

fn each_decision_reaches_the_agent(scene: &Scene) -> Outcome {
    for decision in ["accept", "acceptForSession", "decline", "cancel"] {
        let (thread, prompt) = asking(scene, "APPROVAL `make deploy`");
        assert_eq!(scene.await_attention(&thread, "approval")["request"]["detail"], "make deploy");
        assert_eq!(scene.wait(&thread).0, 4);
        let receipt = scene.user.run(&["approve", &thread, "--decision", decision]);
        assert_eq!(receipt["answered"]["detail"], "make deploy");
        assert_eq!(scene.await_note(Event::Answered, &prompt), [decision]);
    }
    Ok(())
}

fn a_decision_that_was_not_offered_is_not_sent(scene: &Scene) -> Outcome {
    let (thread, prompt) = asking(scene, "APPROVAL");
    scene.await_attention(&thread, "approval");
    scene.user.fail(&["approve", &thread, "--decision", "acceptAlways"], "INVALID_ARGUMENT");
    scene.user.run(&["approve", &thread, "--decision", "decline"]);
    assert_eq!(scene.await_note(Event::Answered, &prompt), ["decline"]);
    Ok(())
}

fn an_apps_request_names_the_app_and_its_decisions(scene: &Scene) -> Outcome {
    scene.needs_release("requests to use an app")?;
    let (thread, prompt) = asking(scene, "ACCESS");
    let request = scene.await_attention(&thread, "approval")["request"].take();
    assert_eq!((&request["appName"], &request["reason"]), (&json!(script::APP), &json!(script::ACCESS)));
    assert_eq!(request["decisions"], json!(["cancel", "decline", "acceptAlways", "accept"]));
    let refusal =
        scene.user.fail(&["approve", &thread, "--decision", "acceptForSession"], "INVALID_ARGUMENT");
    assert_mentions(&refusal, &["acceptAlways"]);
    scene.user.run(&["approve", &thread, "--decision", "acceptAlways"]);
    assert_eq!(scene.await_note(Event::Answered, &prompt), ["acceptAlways"]);
    Ok(())
}

fn an_answer_reaches_the_agent(scene: &Scene) -> Outcome {
    let (thread, prompt) = asking(scene, "QUESTION");
    assert_eq!(
        scene.await_attention(&thread, "input")["request"]["questions"][0]["question"],
        "Which database?"
    );
    assert_eq!(scene.wait(&thread).0, 4);
    scene.user.run(&["respond", &thread, "--answer", "database=postgres"]);
    assert_eq!(scene.await_note(Event::Answered, &prompt), ["Postgres"]);
    assert_eq!(scene.wait(&thread).0, 0);
    Ok(())
}

fn an_interrupt_first_closes_what_is_open(scene: &Scene) -> Outcome {
    let (thread, prompt) = asking(scene, "EDIT=oops.txt APPROVAL");
    scene.await_attention(&thread, "approval");
    assert_eq!(scene.manage(&thread, &["interrupt"])["confirmed"], true);
    assert_eq!(scene.noted(Event::Answered, &prompt), ["cancel"]);
    // An interrupt past the open request would have stalled every thread.
    scene.let_t3_catch_up();
    assert!(!scene.root.join("oops.txt").exists());
    assert_eq!(scene.wait(&thread).1["status"], "interrupted");
    Ok(())
}

fn a_question_that_blocks_nothing_outlasts_its_turn(scene: &Scene) -> Outcome {
    scene.needs_release("questions that block nothing")?;
    let [answered, dismissed] = [(); 2].map(|()| {
        let (thread, prompt) = asking(scene, "ASIDE");
        scene.await_finish(&thread, &prompt);
        assert_eq!(scene.wait(&thread).0, 0);
        assert_eq!(
            scene.await_attention(&thread, "input")["request"]["questions"][0]["question"],
            script::ASIDE
        );
        thread
    });
    let own_words = scene.prompt("");
    scene.user.run(&["respond", &answered, "--answer", &own_words]);
    scene.heard_once(&own_words);

    assert_eq!(scene.user.run(&["dismiss", &dismissed])["dismissed"], "input");
    let row = scene.row(&dismissed);
    assert!(row["hasPendingUserInput"] != true && row["pendingRuntimeRequest"].is_null(), "{row}");
    Ok(())
}

fn a_question_that_blocks_nothing_holds_up_neither_a_wait_nor_an_interrupt(scene: &Scene) -> Outcome {
    scene.needs_release("questions that block nothing")?;
    let (thread, prompt, _gate) = scene.running_thread("ASIDE");
    scene.await_attention(&thread, "input");
    let (status, waited) = User::exit(&mut scene.user.json(&["wait", &thread, "--timeout-seconds", "1"]));
    assert_eq!((status, &waited["timedOut"]), (5, &json!(true)));
    assert_eq!(scene.manage(&thread, &["interrupt"])["confirmed"], true);
    assert_eq!(scene.noted(Event::Interrupted, &prompt).len(), 1);
    assert_eq!(scene.await_attention(&thread, "input")["request"]["nonBlocking"], true);
    Ok(())
}

fn an_approved_plan_is_carried_out(scene: &Scene) -> Outcome {
    scene.needs_release("way to say that a plan waits")?;
    let thread = scene.thread_with(&scene.prompt("PLAN"), json!({"interactionMode": "plan"}));
    scene.await_attention(&thread, "plan");
    assert_eq!(text(&scene.user.run(&["approve", &thread])["plan"]["text"]), script::PLAN);
    let heard_here =
        || scene.noted(Event::Heard, script::PLAN).into_iter().filter(|it| *it == scene.root).count();
    eventually("the agent hears the plan", || heard_here() > 0);
    scene.let_t3_catch_up();
    assert_eq!((heard_here(), &scene.row(&thread)["interactionMode"]), (1, &json!("default")));
    Ok(())
}
