//! `start`.

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::User;

use crate::{Scene, assert_mentions, furnish};

fn starting<'a>(checkout: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    let task = ["--prompt", "  Add tests\nto everything", "--permission", "auto"];
    [&["start", "--project", "shop", "--checkout", checkout], &task[..], flags].concat()
}

fn the_task_ran_once(scene: &Scene, started: &Value) {
    let thread = started["threadId"].as_str().unwrap();
    scene.reaches(thread, "completed/done");
    let asked: Vec<_> = scene
        .t3
        .messages(thread)
        .into_iter()
        .filter(|(role, _)| role == "user")
        .map(|(_, text)| text)
        .collect();
    assert_eq!(asked, ["  Add tests\nto everything"]);
}

#[test]
fn a_dry_run_shows_the_documented_command_and_sends_nothing() {
    for scene in Scene::on_both_protocols() {
        let options = r#"[{"id":"reasoningEffort","value":"high"}]"#;
        let flags =
            ["--provider", "codex", "--model", "gpt-5.4-mini", "--model-options-json", options, "--dry-run"];
        let shown = scene.user.run(&starting("Worktree", &flags));
        let command = &shown["command"];
        let (id, at) = (command["threadId"].as_str().unwrap(), &command["createdAt"]);
        let model = json!({"instanceId": "codex", "model": "gpt-5.4-mini", "options": [{"id": "reasoningEffort", "value": "high"}]});
        let expected = json!({
            "type": "thread.turn.start", "commandId": command["commandId"], "threadId": id,
            "message": {"messageId": command["message"]["messageId"], "role": "user", "text": "  Add tests\nto everything", "attachments": []},
            "modelSelection": model, "runtimeMode": "auto", "interactionMode": "default", "createdAt": at,
            "bootstrap": {
                "createThread": {
                    "projectId": scene.project, "title": "Add tests", "modelSelection": model, "runtimeMode": "auto",
                    "interactionMode": "default", "branch": "main", "worktreePath": null, "createdAt": at,
                },
                "prepareWorktree": {
                    "projectCwd": scene.user.path("code/shop"), "baseBranch": "main", "branch": format!("t3threads/{id}"),
                    "startFromOrigin": false, "requireWorktree": true,
                },
                "runSetupScript": true,
            },
        });
        assert_eq!((command, &shown["dryRun"], shown.get("status")), (&expected, &json!(true), None));
        assert!(scene.t3.thread_ids().is_empty());
    }
}

#[test]
fn a_thread_starts_in_each_kind_of_checkout() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        user.write(&user.path("code/shop/.git/HEAD"), "ref: refs/heads/trunk\n");
        user.write(&user.path("trees/old/.git/HEAD"), "ref: refs/heads/old\n");
        t3.set_refs(&["trunk"]);
        let place = |checkout, flags: &[&str]| {
            let started = user.run(&starting(checkout, flags));
            the_task_ran_once(&scene, &started);
            let row = t3.row(started["threadId"].as_str().unwrap());
            (row["branch"].as_str().unwrap().to_owned(), row["worktreePath"].clone(), started)
        };
        let (branch, worktree, started) = place("worktree", &[]);
        assert_eq!(branch, format!("t3threads/{}", started["threadId"].as_str().unwrap()));
        assert!(worktree.is_string() && started["worktreePath"] == worktree);
        assert!(matches!(place("current", &[]), (branch, Value::Null, _) if branch == "trunk"));
        let (branch, worktree, _) = place("existing", &["--worktree", "trees/old"]);
        assert_eq!((&*branch, worktree), ("old", json!(user.path("trees/old"))));

        user.fail(&starting("existing", &["--worktree", "trees/none"]), "WORKTREE_FAILED");
        user.fail(&starting("current", &["--from-origin"]), "INVALID_ARGUMENT");
        user.fail(&starting("current", &["--provider", "codex"]), "MODEL_REQUIRED");
        let skipping = User::outcome(&mut user.json(&starting("worktree", &["--skip-setup", "--dry-run"])));
        assert_eq!(
            skipping.err().map(|error| error["code"].clone()),
            t3.protocol().pick(None, Some(json!("UNSUPPORTED_SERVER")))
        );
        user.write(&user.path("code/shop/.git/HEAD"), "0123abc\n");
        user.fail(&starting("worktree", &[]), "BRANCH_REQUIRED");
    }
}

#[test]
fn model_and_permission_are_inherited_from_the_destination() {
    let Scene { user, t3, project } = Scene::new(Protocol::One);
    let arguments = ["start", "--project", "shop", "--checkout", "current", "--prompt", "x", "--dry-run"];
    t3.set_setting("defaultRuntimeMode", Value::Null);
    user.fail(&arguments, "PERMISSION_REQUIRED");
    let model = json!({"instanceId": "codex", "model": "own", "options": [{"id": "fast", "value": true}]});
    t3.set_setting("defaultRuntimeMode", "full-access".into());
    t3.set_setting(
        "projectSettingsOverrides",
        json!({project: {"defaultRuntimeMode": "auto", "defaultModelSelection": model}}),
    );
    let command = |flags: &[&str]| user.run(&[&arguments[..], flags].concat())["command"].clone();
    assert_eq!(
        (&command(&[])["runtimeMode"], &command(&["--model", "own"])["modelSelection"]),
        (&json!("auto"), &model)
    );
    assert_eq!(
        command(&["--model", "gpt-5.4-mini"])["modelSelection"],
        json!({"instanceId": "codex", "model": "gpt-5.4-mini"})
    );
}

#[test]
fn on_another_machine_a_base_that_is_no_branch_must_look_like_a_commit_or_a_tag() {
    let user = User::default();
    let studio = user.remote("studio", Protocol::One);
    furnish(&studio, "there");
    let from = |base| {
        let start = ["start", "--env", "studio", "--project", "p", "--checkout", "worktree", "--prompt", "x"];
        User::outcome(user.json(&start).args(["--dry-run", "--branch", base]))
    };
    assert!(["main", "refs/tags/v1", "0123abc"].map(from).iter().all(Result::is_ok));
    assert_mentions(&from("v1").unwrap_err().to_string(), &["WORKTREE_FAILED", "refs/tags/NAME"]);
}

#[test]
fn a_start_is_finished_once_whatever_is_lost() {
    for scene in Scene::on_both_protocols() {
        for (receipts, commands) in [(1, 0), (0, 1), (2, 1)] {
            scene
                .t3
                .faults(|faults| (faults.receipts_to_drop, faults.commands_to_drop) = (receipts, commands));
            let id = format!("{receipts} {commands}");
            let arguments = starting("worktree", &["--request-id", &id]);
            let started = scene.user.run(&arguments);
            assert!(started["worktreePath"].is_string());
            the_task_ran_once(&scene, &started);
            assert_eq!(scene.user.run(&arguments), started);
        }
        assert_eq!(scene.t3.thread_ids().len(), 3);
    }
}

#[test]
fn a_task_that_ran_and_was_archived_before_its_receipt_came_does_not_run_again() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        user.run(&["list"]);
        // Each receipt is lost until the thread has been put away.
        t3.faults(|faults| faults.receipts_to_drop = usize::MAX);
        let starter = user.stream(&starting("current", &["--format", "jsonl"]));
        t3threads_e2e::eventually("it ran", || {
            t3.thread_ids().first().is_some_and(|thread| t3.messages(thread).len() == 2 && !t3.busy(thread))
        });
        t3.archive(&t3.thread_ids()[0]);
        t3.faults(|faults| faults.receipts_to_drop = 0);
        assert_eq!([starter.json()["threadId"].as_str().unwrap()], t3.thread_ids()[..]);
    }
}
