//! What Claude asks and does, as `inbox`, `show` and `conflicts` give it.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use t3threads_e2e::eventually;

use crate::{
    model::Conversation,
    scene::{Scene, assert_mentions, reference},
    wire::Agent,
};

const SUPERVISED: [&str; 4] = ["--checkout", "current", "--permission", "approval-required"];

/// Waits for the thread to ask, and gives the request, which `show` and `inbox` must agree on.
#[track_caller]
fn request(scene: &Scene, thread: &str, state: &str) -> Value {
    let shown = scene.reaches(thread, state);
    let item = scene.inbox_item(thread);
    assert_eq!((&item["attention"], &item["request"]), (&shown["attention"], &shown["request"]));
    shown["request"].clone()
}

fn decide(scene: &Scene, thread: &str, request: &Value, decision: &str) {
    scene.user.run(&[
        "approve",
        thread,
        "--request",
        request["id"].as_str().unwrap(),
        "--decision",
        decision,
    ]);
}

fn start_subagent(scene: &Scene, parent: &mut Conversation, in_background: bool) -> Conversation {
    let subagent = scene.model.conversation();
    let task = json!({
        "description": "Check the prices", "prompt": subagent.tag, "subagent_type": "general-purpose",
        "run_in_background": in_background,
    });
    parent.uses("Agent", task);
    subagent
}

pub fn approvals_name_their_subject_and_decide_what_runs() {
    let scene = Scene::new();
    let (thread, mut claude) = scene.start_claude(&SUPERVISED);
    for (file, decision, is_made) in [("accepted", "accept", true), ("declined", "decline", false)] {
        claude.runs(&format!("touch {file}"));
        let asked = request(&scene, &thread, "running/approval");
        assert_eq!(asked["kind"], "command");
        assert_mentions(asked["detail"].as_str().unwrap(), &[&format!("touch {file}")]);
        assert!(!scene.root.join(file).exists());
        decide(&scene, &thread, &asked, decision);
        claude.hears();
        assert_eq!(scene.root.join(file).exists(), is_made, "{decision}");
    }

    let menu = scene.root.join("menu.txt");
    claude.uses("Write", json!({"file_path": menu, "content": "tea\n"}));
    let asked = request(&scene, &thread, "running/approval");
    assert_eq!(asked["kind"], "file-change");
    assert_mentions(asked["detail"].as_str().unwrap(), &["menu.txt"]);
    decide(&scene, &thread, &asked, "accept");
    claude.says("The menu is written.");
    assert_eq!(fs::read_to_string(menu).unwrap(), "tea\n");
    assert_mentions(&scene.reaches(&thread, "completed/done").to_string(), &["The menu is written."]);
}

pub fn each_part_of_a_question_gets_its_answer() {
    let scene = Scene::new();
    let (thread, mut claude) = scene.thread(Agent::Claude, "Asking");
    let question = |text: &str, labels: [&str; 3], several: bool| {
        let options = labels.map(|label| json!({"label": label, "description": format!("Use {label}")}));
        json!({"question": text, "header": "Choice", "options": options, "multiSelect": several})
    };
    let questions = [
        question("Which database?", ["SQLite", "Postgres", "MySQL"], false),
        question("Which drinks, if price=3?", ["Tea", "Coffee", "Juice"], true),
        question("Which name?", ["Shop", "Store", "Stall"], false),
    ];
    claude.uses("AskUserQuestion", json!({"questions": questions}));
    let asked = request(&scene, &thread, "running/input");
    let parts = asked["questions"].as_array().unwrap();
    assert_eq!(parts.len(), questions.len());
    for (shown, question) in parts.iter().zip(&questions) {
        assert_eq!(shown["question"], question["question"]);
        assert_eq!(shown["multiSelect"] == true, question["multiSelect"] == true);
        assert_eq!(shown["options"][2]["label"], question["options"][2]["label"]);
    }

    let answers = [(0, "postgres"), (1, "Tea"), (1, "Juice"), (2, "The Kettle")]
        .map(|(part, answer)| format!("--answer={}={answer}", parts[part]["id"].as_str().unwrap()));
    scene.user.run(&[&["respond", &thread][..], &answers.each_ref().map(String::as_str)].concat());
    let heard = claude.hears();
    assert_mentions(
        &heard,
        &[r#""Which database?"="Postgres""#, r#"price=3?"="Tea"#, "Juice", r#""Which name?"="The Kettle""#],
    );
    assert!(!heard.contains("Coffee"), "{heard}");
}

pub fn a_plan_waits_for_its_approval() {
    let scene = Scene::new();
    let (thread, mut claude) =
        scene.start_claude(&["--checkout", "current", "--permission", "full-access", "--mode", "plan"]);
    let plan = "1. Add coffee.\n2. Price it.";
    claude.uses("ExitPlanMode", json!({"plan": plan}));
    claude.says("That is my plan.");
    assert_eq!(scene.reaches(&thread, "completed/plan")["plan"]["text"], plan);
    assert_eq!(scene.inbox_item(&thread)["attention"], "plan");

    scene.user.run(&["approve", &thread]);
    assert_mentions(&claude.hears(), &["Implement this plan", plan]);
    let coffee = scene.root.join("coffee.txt");
    claude.uses("Write", json!({"file_path": coffee, "content": "coffee 4\n"}));
    claude.says("Coffee is added.");
    assert!(coffee.exists(), "Claude is still in plan mode");
    scene.reaches(&thread, "completed/done");
}

pub fn a_subagent_calls_and_asks_as_its_thread() {
    let scene = Scene::new();
    let _bystander = scene.bystander(Agent::Claude);
    let (thread, mut claude) = scene.thread(Agent::Claude, "Parent");
    let mut subagent = start_subagent(&scene, &mut claude, false);
    let identity = subagent.calls("whoami", json!({}));
    assert_eq!(identity["ref"], reference(&thread), "{identity}");
    subagent.says("The subagent's own words.");
    claude.says("The prices are right.");
    let shown = scene.reaches(&thread, "completed/done").to_string();
    assert!(shown.contains("The prices are right.") && !shown.contains("own words"), "{shown}");

    let (thread, mut claude) = scene.start_claude(&SUPERVISED);
    let mut subagent = start_subagent(&scene, &mut claude, false);
    subagent.runs("touch by-subagent");
    let asked = request(&scene, &thread, "running/approval");
    assert_mentions(asked["detail"].as_str().unwrap(), &["touch by-subagent"]);
    decide(&scene, &thread, &asked, "accept");
    subagent.hears();
    assert!(scene.root.join("by-subagent").exists());
}

pub fn a_thread_is_not_completed_while_its_subagent_works() {
    let scene = Scene::new();
    let (thread, mut claude) = scene.start_claude(&SUPERVISED);
    let mut subagent = start_subagent(&scene, &mut claude, true);
    subagent.hears();
    claude.says("It works in the background.");
    scene.reaches(&thread, "waiting");

    // The turn is over, and the request is alive all the same.
    subagent.runs("touch by-subagent");
    let asked = request(&scene, &thread, "waiting/approval");
    assert_mentions(asked["detail"].as_str().unwrap(), &["touch by-subagent"]);
    decide(&scene, &thread, &asked, "accept");
    subagent.says("Tea costs three.");
    assert!(scene.root.join("by-subagent").exists());

    assert_mentions(&claude.hears(), &["Tea costs three."]);
    // T3 shows no turn until the model begins to answer.
    let waited = scene.user.run(&["wait", &thread, "--timeout-seconds", "2"]);
    assert_eq!(waited["timedOut"], true, "{waited}");
    claude.says("The prices are right.");
    assert_mentions(&scene.reaches(&thread, "completed/done").to_string(), &["The prices are right."]);
}

pub fn edits_conflict_while_their_turns_still_run() {
    let scene = Scene::new();
    let editors = ["first", "second"].map(|title| {
        let (thread, mut claude) =
            scene.start_claude(&["--checkout", "worktree", "--permission", "full-access", "--title", title]);
        let worktree = PathBuf::from(scene.t3.client.row(&thread).unwrap()["worktreePath"].as_str().unwrap());
        let prices = worktree.join("prices.txt");
        claude.uses("Read", json!({"file_path": prices}));
        claude.uses("Edit", json!({"file_path": prices, "old_string": "3", "new_string": title}));
        claude.uses("Write", json!({"file_path": worktree.join("menu.txt"), "content": "tea\n".repeat(500)}));
        claude.uses(
            "Edit",
            json!({"file_path": worktree.join("absent.txt"), "old_string": "a", "new_string": "b"}),
        );
        claude.hears();
        assert_eq!(fs::read_to_string(prices).unwrap(), format!("tea {title}\n"));
        (thread, claude)
    });
    let mut found = Value::Null;
    eventually("both edits conflict", || {
        found = scene.user.run(&["conflicts"])["conflicts"].take();
        found[0]["files"].as_array().is_some_and(|files| files.len() >= 2)
    });
    let found = found.to_string();
    assert_mentions(&found, &["prices.txt", "menu.txt", &editors[0].0, &editors[1].0]);
    assert!(!found.contains("absent.txt"), "an edit that failed is listed: {found}");
    assert!(editors.iter().all(|(thread, _)| scene.t3.client.is_running(thread)));
}
