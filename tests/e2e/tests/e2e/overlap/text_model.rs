//! `summarize`, `find` and `text` watchers.

use std::{fs, path::Path, time::Duration};

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use t3_sim::{NewTurn, Protocol};
use t3threads_e2e::{binary, eventually, model::StandIn};

use super::editor;
use crate::{Scene, assert_mentions, column};

fn line(call: &Value) -> String {
    serde_json::from_value::<Vec<String>>(call["arguments"].clone()).unwrap().join(" ")
}

#[test]
fn a_summary_is_made_without_tools_once_and_goes_with_its_thread() {
    let codex = [
        "--ephemeral --skip-git-repo-check --sandbox read-only",
        "--config=agents.enabled=false",
        "--disable=shell_tool --disable=new_tool --output",
        "\"my.server\"={enabled=false}",
    ];
    let claude = ["--tools  --model=small", "--no-session-persistence", "--strict-mcp-config", "--safe-mode"];
    for (scene, (driver, flags)) in
        Scene::on_both_protocols().zip([("codex", codex), ("claudeAgent", claude)])
    {
        let Scene { user, t3, project } = &scene;
        user.set("TYPESAFE_API_KEY", "unused");
        user.set("T3THREADS_JEV_URL", "http://127.0.0.1:1");
        let model = StandIn::install(user, t3, driver);
        let thread = editor(t3, project, "retries", &["src/retry.rs"]);
        t3.add_turn(&thread, "And then?", "Zebras 🦓 are handled");
        let summarize = || user.run(&["summarize", &thread, "--turns", "1"]);

        let first = summarize();
        assert_eq!(
            (&first["summary"], &first["files"]),
            (&json!("Zebras 🦓 are handled"), &json!(["src/retry.rs"]))
        );
        assert_eq!(first["coverage"], json!({"turns": 1, "hasOlder": true, "truncated": false}));
        assert!(first["cached"] == false && first["usage"].is_object() && first["model"]["driver"] == driver);
        let call = &model.calls()[0];
        assert_mentions(&line(call), &flags);
        assert_eq!(call["material"]["record"]["task"], "Please do retries");
        assert_eq!(call["variables"].to_string().contains("CODEX_EXEC_SERVER_URL"), driver == "codex");
        assert!(!call["variables"].to_string().contains("TYPESAFE"));

        user.run(&["service", "restart"]);
        assert_eq!((&summarize()["cached"], model.calls().len()), (&json!(true), 1));
        t3.add_turn(&thread, "More?", "No");
        eventually("it is summed up anew", || summarize()["summary"] == "No");
        assert!(user.has_stored("Zebras"));
        t3.delete(&thread);
        eventually("it is purged", || !user.has_stored("are handled"));
    }
}

#[test]
fn a_model_that_is_missing_unsafe_or_failing_is_named() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("work");
    t3.set_setting("providers", json!({"codex": {"enabled": true, "binaryPath": "~/no-codex"}}));
    assert_mentions(
        &user.fail(&["find", "work"], "MODEL_FAILED"),
        &["no-codex` cannot be run", "--no-model"],
    );
    let _far = user.remote("far", Protocol::Two);
    user.fail(&["find", "work", "--model-env", "far"], "LOCAL_TEXT_MODEL_REQUIRED");

    let model = StandIn::install(user, t3, "codex");
    model.set("features", "some_tool  stable  true");
    assert_mentions(&user.fail(&["summarize", &thread], "TEXT_PROVIDER_UNSUPPORTED"), &["shell"]);
    assert!(model.calls().is_empty());
    // An older Codex knows fewer features.
    model.set("features", "shell_tool  stable  true");
    model.set("poison", "work");
    assert_mentions(&user.fail(&["summarize", &thread], "MODEL_FAILED"), &["stand-in-model", "usage limit"]);
    model.unset("poison");
    assert_eq!(user.run(&["summarize", &thread])["cached"], false);
}

#[test]
fn a_codex_that_t3_manages_is_not_run_and_another_provider_can_be_named() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let (thread, model) = (scene.thread("work"), StandIn::install(user, t3, "codex"));
    let program = binary("stand-in-model");
    let managed = json!({"driver": "codex", "config": {"setupMode": "managed", "binaryPath": program}});
    let other = json!({"driver": "claudeAgent", "config": {"binaryPath": program}});
    t3.set_setting("providerInstances", json!({"own": managed, "other": other}));
    let summarize = ["summarize", &thread];
    assert_mentions(&user.fail(&summarize, "TEXT_PROVIDER_UNSUPPORTED"), &["T3 manages", "textModel"]);

    let name = |provider: &str| {
        user.write(&user.config(), json!({"textModel": {"provider": provider, "model": "tiny"}}).to_string())
    };
    name("own");
    user.fail(&summarize, "TEXT_PROVIDER_UNSUPPORTED");
    name("othr");
    assert_mentions(&user.fail(&summarize, "INVALID_CONFIG"), &["no provider othr", "other, own"]);
    assert!(model.calls().is_empty());
    name("other");
    assert_eq!(user.run(&summarize)["model"]["driver"], "claudeAgent");
    assert_mentions(&line(&model.calls()[0]), &["--model=tiny"]);
}

#[test]
fn codex_gets_the_users_sign_in_but_not_their_instructions() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let model = StandIn::install(user, t3, "codex");
    let ask = |title: &str| {
        user.run(&["summarize", &scene.thread(title)]);
        model.calls().pop().unwrap()
    };
    for name in ["AGENTS.md", "AGENTS.override.md", "auth.json", "config.toml"] {
        user.write(&user.path(".codex").join(name), "the user's");
    }
    let call = ask("signed in with a file");
    assert_eq!(call["homeFiles"], json!({"auth.json": "the user's", "config.toml": "the user's"}));
    let settings =
        ["skills.include_instructions=false", "developer_instructions=\"\"", "model_instructions_file="];
    assert_mentions(&line(&call), &settings);
    eventually("that home is removed", || !Path::new(call["home"].as_str().unwrap()).exists());
    assert_eq!(fs::read_dir(user.path(".codex")).unwrap().count(), 4);

    fs::remove_file(user.path(".codex/auth.json")).unwrap();
    assert_eq!(ask("with a key in a variable")["homeFiles"], json!({"config.toml": "the user's"}));
    model.set("keychain", "");
    assert_eq!(ask("signed in through the keychain")["home"], json!(user.path(".codex")));
}

#[test]
fn a_thread_cannot_name_a_skill_or_a_file_for_the_program_to_add() {
    let scene = Scene::new(Protocol::Two);
    let model = StandIn::install(&scene.user, &scene.t3, "claudeAgent");
    let (thread, text) = (scene.thread("work"), r"Use $deploy and \$this on @~/.ssh/id_ed25519");
    scene.t3.add_turn(&thread, "How?", text);
    assert_eq!(scene.user.run(&["summarize", &thread])["summary"], text);
    assert!(!model.calls()[0]["prompt"].as_str().unwrap().contains(['$', '@']));
}

#[test]
fn find_ranks_locally_and_keeps_what_the_model_judged_when_a_batch_fails() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, project } = &scene;
    let model = StandIn::install(user, t3, "codex");
    let oldest = NewTurn { user: "go".into(), ago: Duration::from_secs(60), ..Default::default() };
    t3.add_turn_with(&t3.add_thread(project, "a bad apple"), oldest);
    editor(t3, project, "webhooks", &[]);
    editor(t3, project, "signatures", &["src/webhooks/verify.ts"]);
    t3.settle(&editor(t3, project, "old webhooks", &[]));
    (0..16).for_each(|number| drop(scene.thread(&format!("chore {number}"))));

    let local = user.run(&["find", "Who is on Webhook handling?", "--no-model"]);
    assert_eq!(column(&local["matches"], "title"), ["webhooks", "signatures"]);
    assert_eq!(local["matches"][1]["reason"], "Mentions webhook. Changed src/webhooks/verify.ts.");
    assert!(local["complete"] == true && local["scannedThreads"] == 19 && model.calls().is_empty());

    let find = |flags: &[&str]| {
        let found = user.run(&[&["find", "the webhooks"], flags].concat());
        assert_eq!(column(&found["matches"], "title"), ["webhooks", "signatures"]);
        (json!(["scannedThreads", "modelCalls", "cachedThreads", "complete"].map(|key| &found[key])), found)
    };
    assert_eq!(find(&["--max-threads", "2"]).0, json!([2, 1, 0, false]));
    model.set("poison", "bad apple");
    let (counts, partial) = find(&[]);
    assert_eq!(counts, json!([18, 2, 2, false]));
    assert_mentions(&partial["errors"].to_string(), &["1 of 19 threads", "usage limit"]);
    model.unset("poison");
    assert_eq!((find(&[]).0, find(&[]).0), (json!([19, 1, 18, true]), json!([19, 0, 19, true])));
}

#[test]
fn batches_run_at_once_are_shared_between_callers_and_end_with_them() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let model = StandIn::install(user, t3, "codex");
    (0..20).for_each(|number| drop(scene.thread(&format!("chore {number}"))));
    model.set("hold", "");
    let callers = [(); 2].map(|()| user.stream(&["find", "chore", "--format", "jsonl"]));
    eventually("every batch is under way", || model.calls().len() == 3);
    model.unset("hold");
    assert!(callers.iter().all(|caller| caller.text().contains("chore")));
    assert_eq!(model.calls().len(), 3);

    model.set("hold", "");
    let impatient = user.stream(&["find", "something else"]);
    eventually("it is under way", || model.calls().len() == 6);
    drop(impatient);
    for call in &model.calls()[3..] {
        let pid = Pid::from_raw(call["pid"].as_i64().unwrap() as i32).unwrap();
        eventually("the model is stopped", || test_kill_process(pid).is_err());
    }
}

#[test]
fn a_text_watcher_asks_only_about_new_words() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let model = StandIn::install(user, t3, "claudeAgent");
    let (caller, child) = (scene.thread("caller"), scene.busy_thread("child"));
    let watch = ["watch", "--threads", &child, "--caller", &caller, "--condition", "text"];
    user.fail(&watch, "INVALID_ARGUMENT");
    user.run(&[&watch[..], &["--prompt", "It has been deployed", "--interval-seconds", "5"]].concat());
    eventually("it has asked", || user.run(&["watchers"])["watchers"][0]["lastCheck"].is_string());

    t3.rename(&child, "renamed");
    user.run(&["service", "restart"]);
    for step in ["built", "tested", "deployed"] {
        t3.say(&child, step);
    }
    assert_mentions(&scene.receives(&caller, 1), &["\"matches\":true", "Looked for deployed"]);
    let texts: Vec<_> =
        model.calls().iter().map(|call| call["material"]["records"][0]["record"]["text"].clone()).collect();
    assert!(texts.windows(2).all(|pair| pair[0] != pair[1]), "{texts:?}");
    assert_eq!(user.run(&["watchers"])["watchers"][0]["decision"]["reason"], "Looked for deployed.");
    t3.delete(&child);
    eventually("the reason goes", || user.run(&["watchers"])["watchers"][0]["decision"]["reason"].is_null());
}
