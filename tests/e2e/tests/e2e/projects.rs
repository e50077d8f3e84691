//! Adding and deleting projects, models, and what `start` takes from its surroundings.

use std::fs;

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::User;

use crate::{Scene, assert_mentions, each};

#[test]
fn a_project_is_added_once_and_deleted_with_care() {
    for scene in Scene::on_both_protocols() {
        let user = &scene.user;
        let titles = || each(&user.run(&["projects"]), "projects", "title");
        fs::create_dir_all(user.path("code/my site")).unwrap();
        std::os::unix::fs::symlink(user.path("code/my site"), user.path("link")).unwrap();
        let added =
            User::outcome(user.json(&["project", "add"]).current_dir(user.path("code/my site"))).unwrap();
        assert_eq!((&added["status"], titles()), (&json!("added"), vec!["shop".into(), "my site".into()]));
        let again = user.run(&["project", "add", "--path", "~/link/"]);
        assert_eq!((&again["status"], &again["id"]), (&json!("exists"), &added["id"]));
        user.fail(&["project", "add", "--path", "nowhere"], "INVALID_ARGUMENT");

        let thread = scene.thread("secret plan");
        let delete = |flags: &[&'static str]| [&["project", "delete", "--project"], flags].concat();
        assert_mentions(
            &user.fail(&delete(&["shop", "--yes"]), "PROJECT_NOT_EMPTY"),
            &["1 thread", "--force"],
        );
        user.fail(&delete(&["shop", "--force"]), "CONFIRMATION_REQUIRED");
        user.fail(&delete(&["~/code/shop/typo", "--force", "--yes"]), "INVALID_ARGUMENT");
        let mut as_agent = user.json(&delete(&["shop", "--force", "--yes"]));
        assert_eq!(
            User::outcome(as_agent.env("T3CODE_THREAD_ID", &thread)).unwrap_err()["code"],
            "USER_ONLY"
        );
        assert_eq!(user.run(&delete(&["~/code/shop", "--force", "--yes"]))["status"], "deleted");
        assert_eq!((titles(), scene.titles(&["list", "--archived"])), (vec!["my site".into()], vec![]));
    }
}

#[test]
fn a_project_on_another_computer_needs_its_full_path() {
    let user = User::default();
    let _studio = user.remote("studio", Protocol::Two);
    let add = |flags: &[&str]| {
        User::outcome(&mut user.json(&[&["project", "add", "--env", "studio"], flags].concat()))
    };
    assert_eq!(add(&[]).unwrap_err()["code"], "INVALID_ARGUMENT");
    assert_eq!(add(&["--path", user.path("nowhere").to_str().unwrap()]).unwrap_err()["code"], "RPC_REJECTED");
    assert_eq!(
        add(&["--path", user.path("machines").to_str().unwrap(), "--title", "Far"]).unwrap()["title"],
        "Far"
    );
}

#[test]
fn only_models_that_can_be_chosen_are_listed_by_default() {
    for scene in Scene::on_both_protocols() {
        let user = &scene.user;
        let listed = |flags: &[&str], field| each(&user.run(&[&["models"], flags].concat()), "models", field);
        assert_eq!(listed(&[], "model"), ["gpt-5.4", "gpt-5.4-mini"]);
        let hidden = json!({"providerModelPreferences": {"codex": {"hiddenModels": ["gpt-5.4-mini"]}}});
        user.write(&user.path(".t3/userdata/client-settings.json"), hidden.to_string());
        assert_eq!(listed(&[], "options"), ["reasoningEffort=low|medium|high"]);
        assert_eq!(listed(&["--all"], "state"), ["unavailable", "default", "hidden"]);
        assert_eq!(listed(&["--all", "--provider", "claude"], "model"), ["claude-opus-5"]);
        assert_mentions(
            &user.fail(&["models", "--provider", "x"], "INVALID_ARGUMENT"),
            &["claudeAgent, codex"],
        );
        scene.t3.kill();
        crate::comes_to_fail(user, &["models"], "SERVER_UNREACHABLE");
        assert_eq!(user.run(&["models", "--env", "all"])["complete"], false);
    }
}

/// The thread that `start` would create, run in `folder`.
fn planned(user: &User, folder: &str, variables: &[(&str, &str)], flags: &[&str]) -> Result<Value, Value> {
    let start = ["start", "--prompt", "x", "--permission", "auto", "--dry-run", "--checkout"];
    let mut command = user.json(&[&start, flags].concat());
    let shown = User::outcome(command.current_dir(user.path(folder)).envs(variables.iter().copied()))?;
    Ok(shown["command"]["bootstrap"]["createThread"].clone())
}

#[test]
fn the_project_and_the_worktree_come_from_the_surroundings() {
    let scene = Scene::new(Protocol::One);
    let (user, shop) = (&scene.user, scene.user.path("code/shop"));
    let site = scene.t3.add_project("site", &user.path("code/site"), None);
    user.write(&shop.join(".git/HEAD"), "ref: refs/heads/main\n");
    fs::create_dir_all(shop.join("src")).unwrap();
    let (root, id) = (("T3CODE_PROJECT_ROOT", shop.to_str().unwrap()), ("T3CODE_PROJECT_ID", &*site));
    for (folder, variables, flags, expected) in [
        ("code/shop/src", &[][..], &["current"][..], &scene.project),
        ("code/shop/src", &[id], &["current"], &site),
        ("", &[id, root], &["current"], &scene.project),
        ("", &[root], &["current", "--project", "site"], &site),
    ] {
        assert_eq!(planned(user, folder, variables, flags).unwrap()["projectId"], **expected);
    }
    assert_mentions(
        &planned(user, "", &[], &["current"]).unwrap_err().to_string(),
        &["PROJECT_NOT_FOUND", "--project"],
    );

    let variables = [root, ("T3CODE_WORKTREE_PATH", root.1)];
    assert_eq!(planned(user, "", &variables, &["existing"]).unwrap()["worktreePath"], root.1);
    assert_eq!(planned(user, "", &variables, &["current"]).unwrap()["worktreePath"], Value::Null);
    let elsewhere = planned(user, "", &variables, &["existing", "--project", "site"]).unwrap_err();
    assert_mentions(&elsewhere.to_string(), &["another project"]);
}

#[test]
fn shortcuts_change_one_model_option_and_keep_the_rest() {
    for scene in Scene::on_both_protocols() {
        let options = |flags: &[&str]| {
            let thread = planned(&scene.user, "", &[], &[&["current", "--project", "shop"], flags].concat());
            thread.map(|thread| thread["modelSelection"]["options"].clone())
        };
        let high = json!({"id": "reasoningEffort", "value": "high"});
        assert_eq!(options(&["--reasoning-effort", "HIGH"]), Ok(json!([high])));
        let kept = r#"[{"id":"other","value":true},{"id":"reasoningEffort","value":"low"}]"#;
        let both = options(&["--model-options-json", kept, "--option", "reasoningEffort=high"]);
        assert_eq!(both, Ok(json!([{"id": "other", "value": true}, high])));
        scene
            .t3
            .set_setting("providers", json!({"codex": {"enabled": true}, "claudeAgent": {"enabled": true}}));
        let claude = options(&["--provider", "claudeAgent", "--model", "claude-opus-5", "--effort", "low"]);
        assert_eq!(claude, Ok(json!([{"id": "effort", "value": "low"}])));
        assert_mentions(
            &options(&["--thinking"]).unwrap_err().to_string(),
            &["thinking cannot be set", "low|medium|high"],
        );

        let thread = scene.thread("tuned");
        scene.user.run(&["manage", &thread, "--action", "model", "--effort", "high"]);
        assert_eq!(
            scene.user.run(&["read", &thread, "--details"])["modelSelection"]["options"],
            json!([high])
        );
    }
}
