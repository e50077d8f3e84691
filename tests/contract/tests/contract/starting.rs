//! `start`: where the agent runs, and with which model.

use std::path::Path;

use t3_sim::script::Event;
use t3threads_contract::git;

use crate::scene::{Outcome, Scene, assert_mentions, text};

crate::cases! {
    shared: [
        each_kind_of_checkout_puts_the_agent_in_its_folder,
        a_repeated_start_runs_once,
        without_a_saved_model_the_providers_default_is_used,
        a_model_that_t3_does_not_offer_is_refused,
        a_project_is_added_and_deleted,
    ],
    alone: [],
}

fn each_kind_of_checkout_puts_the_agent_in_its_folder(scene: &Scene) -> Outcome {
    let writes_in = |checkout: &str, flags: &[&str], file: &str| {
        let prompt = scene.prompt(&format!("EDIT={file}"));
        let started = scene.user.run(&scene.start(checkout, &prompt, &[flags, &["--wait"]].concat()));
        assert_eq!(started["threadStatus"], "completed", "{started}");
        let folder = scene.heard_once(&prompt);
        assert!(folder.join(file).is_file());
        (folder, started)
    };
    assert_eq!(writes_in("current", &[], "a.txt").0, scene.root);

    let (worktree, started) = writes_in("worktree", &[], "b.txt");
    assert_eq!(worktree, Path::new(text(&started["worktreePath"])));
    assert!(worktree != scene.root && !scene.root.join("b.txt").exists());
    assert_eq!(
        scene.row(text(&started["threadId"]))["branch"],
        format!("t3threads/{}", text(&started["threadId"]))
    );

    assert_eq!(writes_in("existing", &["--worktree", worktree.to_str().unwrap()], "c.txt").0, worktree);
    assert_eq!(git(&scene.root, &["status", "--porcelain"]), "?? a.txt\n");
    Ok(())
}

fn a_repeated_start_runs_once(scene: &Scene) -> Outcome {
    let prompt = scene.prompt("");
    let arguments = scene.start("worktree", &prompt, &["--request-id", &scene.project]);
    let (first, second) = (scene.user.run(&arguments), scene.user.run(&arguments));
    assert_eq!(first["threadId"], second["threadId"]);
    scene.heard_once(&prompt);
    assert_eq!(scene.started_threads().len(), 1);
    Ok(())
}

fn without_a_saved_model_the_providers_default_is_used(scene: &Scene) -> Outcome {
    for (flags, model) in [(&[][..], "gpt-5.4"), (&["--model", "GPT-5.4-mini"], "gpt-5.4-mini")] {
        let prompt = scene.prompt("");
        scene.user.run(&scene.start("current", &prompt, flags));
        assert_eq!(scene.await_note(Event::Began, &prompt), [model]);
    }
    Ok(())
}

fn a_model_that_t3_does_not_offer_is_refused(scene: &Scene) -> Outcome {
    let prompt = scene.prompt("");
    for (flags, code, offer) in [
        (&["--model", "gpt-54"][..], "INVALID_ARGUMENT", "gpt-5.4-mini"),
        (&["--model", "gpt-54", "--dry-run"], "INVALID_ARGUMENT", "gpt-5.4-mini"),
        (&["--provider", "nosuch", "--model", "gpt-5.4"], "INVALID_ARGUMENT", "codex"),
        (&["--provider", "claudeAgent", "--model", "opus"], "MODEL_DISABLED", "codex"),
    ] {
        assert_mentions(&scene.user.fail(&scene.start("current", &prompt, flags), code), &[offer]);
    }
    assert!(scene.started_threads().is_empty());
    Ok(())
}

fn a_project_is_added_and_deleted(scene: &Scene) -> Outcome {
    let folder = scene.root.with_extension("more");
    std::fs::create_dir(&folder).unwrap();
    let folder = folder.to_str().unwrap();
    let is_listed =
        || scene.t3.shell()["projects"].as_array().unwrap().iter().any(|it| it["workspaceRoot"] == folder);
    scene.user.run(&["project", "add", "--path", folder]);
    assert!(is_listed());
    scene.user.run(&["project", "delete", "--project", folder, "--yes"]);
    assert!(!is_listed());
    Ok(())
}
