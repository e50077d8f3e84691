//! What the read commands answer.

use std::{fs, time::Duration};

use serde_json::json;
use t3_sim::{NewThread, NewTurn, Protocol};
use t3threads_e2e::{User, eventually};

use crate::{Scene, assert_mentions, column, each};

fn keys(object: &serde_json::Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn lists_have_the_documented_fields_and_leave_out_the_right_threads() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, project } = &scene;
        t3.settle(&scene.thread("settled"));
        t3.archive(&scene.thread("archived"));
        t3.add_thread(project, "unused");
        let open = scene.thread("open");

        let overview = user.run(&["overview"]);
        let machine = &overview["results"][0];
        assert_eq!(keys(&overview), "results errors complete offline");
        assert_eq!(
            (&machine["environmentId"], &machine["serverVersion"]),
            (&json!(t3.environment_id()), &json!(t3.version()))
        );
        let row = machine["threads"].as_array().unwrap().iter().find(|row| row["title"] == "open").unwrap();
        let expected = json!({
            "ref": format!("local:{open}"), "title": "open", "project": "shop", "branch": t3.row(&open)["branch"],
            "status": "completed", "updatedAt": t3.row(&open)["updatedAt"], "attention": null,
        });
        assert_eq!(*row, expected);

        assert_eq!(scene.titles(&["overview"]), ["open", "unused"]);
        assert_eq!(scene.titles(&["overview", "--include-settled"]), ["open", "settled", "unused"]);
        assert_eq!(scene.titles(&["list"]), ["open", "settled", "unused"]);
        let mut statuses = each(&user.run(&["list", "--archived"]), "threads", "status");
        statuses.sort();
        assert_eq!(statuses, ["archived", "completed", "completed", "idle"]);

        let detailed = user.run(&["read", &open, "--details"]);
        assert_eq!(detailed["modelSelection"], t3.row(&open)["modelSelection"]);
        assert_eq!(
            (&detailed["latestTurn"]["state"], &detailed["session"]["status"]),
            (&json!("completed"), &json!("ready"))
        );
        assert_eq!(
            keys(&detailed["messages"][0]),
            "id role text attachments turnId streaming createdAt updatedAt"
        );
        assert!(detailed["snapshotSequence"].as_u64() > Some(0) && detailed.get("status").is_none());

        let expected = json!([{"id": project, "title": "shop", "workspaceRoot": user.path("code/shop")}]);
        assert_eq!(user.run(&["projects"])["results"][0]["projects"], expected);
        let record = &user.run(&["projects", "--details"])["results"][0]["projects"][0];
        assert!(record["scripts"].is_array(), "{record}");
    }
}

#[test]
fn read_pages_through_a_long_thread() {
    for Scene { user, t3, project } in Scene::on_both_protocols() {
        let thread = t3.add_thread(&project, "long");
        (1..=45).for_each(|turn| t3.add_turn(&thread, &format!("ask {turn}"), &format!("reply {turn}")));
        let said: Vec<_> = t3.messages(&thread).into_iter().map(|(_, text)| text).collect();

        let all = user.run(&["read", &thread, "--all"]);
        assert_eq!(column(&all["messages"], "text"), said);
        assert_eq!(all["messages"][0], json!({"role": "user", "text": "ask 1"}));
        assert_eq!(all["page"], json!({"hasMore": false, "beforeCursor": null}));

        let newest = user.run(&["read", &thread]);
        assert_eq!(column(&newest["messages"], "text"), said[50..]);
        let cursor = newest["page"]["beforeCursor"].as_str().unwrap();
        let rest = user.run(&["read", &thread, "--before", cursor, "--turns", "25"]);
        assert_eq!(
            (column(&rest["messages"], "text"), &rest["page"]["hasMore"]),
            (said[..50].to_vec(), &json!(false))
        );

        user.fail(&["read", &thread, "--before", "m50-other"], "INVALID_ARGUMENT");
        user.fail(&["read", &thread, "--before", cursor, "--all"], "INVALID_ARGUMENT");
    }
}

#[test]
fn search_is_literal_and_ignores_case() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, project } = &scene;
        let thread = t3.add_thread(project, "Größe of the cache");
        let texts =
            ["100% of snake_case", "say \"hi\" to std::io", "设置文件 😀", "ОШИБКА --force", "x NEAR y*"];
        texts.iter().for_each(|text| t3.add_turn(&thread, "go", text));
        let found = |query: &str| each(&user.run(&["search", "--", query]), "matches", "excerpt");
        let queries = [
            ("%", 0),
            ("e_c", 0),
            ("\"HI\"", 1),
            ("::", 1),
            ("置文", 2),
            ("😀", 2),
            ("ошибка --", 3),
            ("near Y*", 4),
        ];
        for (query, text) in queries {
            assert_eq!(found(query), [texts[text]], "{query}");
        }
        assert_eq!(found("GRÖSSE"), ["Größe of the cache"]);
        assert!(found("1%e").is_empty() && found("sn_ke").is_empty());

        let cut = user.run(&["search", "go", "--limit", "4"]);
        assert_eq!((each(&cut, "matches", "role").len(), &cut["complete"]), (4, &json!(false)));
        let whole = user.run(&["search", "go", "--limit", "5"]);
        assert_eq!(whole["complete"], true);
        assert_eq!(keys(&whole["results"][0]["matches"][0]), "threadId title messageId role excerpt ref");
    }
}

#[test]
fn a_first_search_waits_for_every_thread_and_asks_for_few_at_a_time() {
    for scene in Scene::on_both_protocols() {
        (0..40).for_each(|number| drop(scene.thread(&format!("job {number}"))));
        scene.t3.faults(|faults| faults.latency = Duration::from_millis(20));
        let found = scene.user.run(&["search", "finished job", "--limit", "100"]);
        assert_eq!((each(&found, "matches", "ref").len(), &found["complete"]), (40, &json!(true)));
        assert!(scene.t3.most_concurrent_reads() <= 4);
    }
}

#[test]
fn show_gives_requests_files_and_the_last_reply() {
    for scene in Scene::on_both_protocols() {
        let Scene { t3, project, .. } = &scene;
        let thread = t3.add_thread(project, "busy");
        for turn in 0..25 {
            let files = vec![if turn == 0 { "first.rs" } else { "often.rs" }.into()];
            t3.add_turn_with(
                &thread,
                NewTurn {
                    user: "go".into(),
                    assistant: vec![format!("reply {turn}")],
                    files,
                    ..Default::default()
                },
            );
        }
        scene.reaches(&thread, "completed");
        t3.send(&thread, "APPROVAL");
        let shown = scene.reaches(&thread, "running/approval");
        assert_eq!((&shown["request"]["kind"], &shown["reply"]), (&json!("command"), &json!("reply 24")));
        assert_mentions(
            &shown["request"].to_string(),
            &[t3.protocol().pick("cargo test", "Run the test suite?")],
        );
        assert_eq!(column(&shown["changedFiles"], "path"), ["first.rs", "often.rs"]);
        assert_eq!(shown["changedFiles"][1]["additions"], 24);

        let asking = scene.thread("asking");
        t3.send(&asking, "QUESTION");
        let question = &scene.reaches(&asking, "running/input")["request"]["questions"][0];
        assert_eq!(
            (&question["id"], column(&question["options"], "label")),
            (&json!("database"), vec!["SQLite".into(), "Postgres".into()])
        );

        let failing = scene.thread("failing");
        t3.send(&failing, "FAIL");
        assert_mentions(
            scene.reaches(&failing, "error/failed")["error"].as_str().unwrap(),
            &["over capacity"],
        );
    }
}

#[test]
fn subagents_fold_into_their_parent() {
    let scene = Scene::new(Protocol::Two);
    let Scene { t3, project, .. } = &scene;
    let parent = scene.thread("parent");
    t3.link_pull_request(&parent, 7, "Add retries");
    let child = |of: &str| {
        t3.add_thread_with(NewThread {
            project: project.clone(),
            title: "child".into(),
            subagent_of: Some(of.into()),
            ..Default::default()
        })
    };
    let grandchild = child(&child(&parent));
    t3.send(&grandchild, "APPROVAL");
    let shown = scene.reaches(&parent, "waiting/approval");
    assert_eq!(shown["request"]["subagent"], format!("local:{grandchild}"));
    assert_eq!(
        (&shown["pullRequests"][0]["number"], &shown["pullRequests"][0]["title"]),
        (&json!(7), &json!("Add retries"))
    );
    assert_eq!(scene.titles(&["list"]), ["parent"]);
}

#[test]
fn threads_are_named_by_prefix_and_may_have_colons() {
    for Scene { user, t3, project } in Scene::on_both_protocols() {
        for id in ["abc1", "abc2", "abc", "thread:task:a%3Ab/c"] {
            t3.add_thread_with(NewThread {
                project: project.clone(),
                title: id.into(),
                id: Some(id.into()),
                ..Default::default()
            });
        }
        let colons = "thread:task:a%3Ab/c";
        let names = [
            ("abc", "abc"),
            (" LOCAL:ABC2 ", "abc2"),
            ("local:thread:task:a%3Ab/c", colons),
            ("thread:t", colons),
        ];
        for (typed, id) in names {
            assert_eq!(user.run(&["read", typed])["ref"], format!("local:{id}"));
        }
        assert_mentions(&user.fail(&["read", "ab"], "AMBIGUOUS_THREAD"), &["abc1", "abc2"]);
        user.fail(&["read", "local:zzz"], "THREAD_NOT_FOUND");
        user.fail(&["read", "thread:other"], "THREAD_NOT_FOUND");
        user.fail(&["read", "attic:abc"], "ENVIRONMENT_NOT_FOUND");
        user.fail(&["read", "local:abc", "--env", "attic"], "ENVIRONMENT_MISMATCH");
        for typed in ["all:abc", ":abc", "local:", "a b"] {
            user.fail(&["read", typed], "INVALID_ARGUMENT");
        }
        let fresh = t3.add_thread(&project, "just made");
        assert_eq!(user.run(&["read", &fresh])["title"], "just made");
    }
}

#[test]
fn a_project_is_found_from_inside_a_worktree_and_on_other_machines() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    scene.thread("here");
    t3.add_thread(&t3.add_project("everything", &user.path(""), None), "in the home folder");
    let studio = user.remote("studio", Protocol::One);
    studio.add_thread(
        &studio.add_project("other name", "/srv/checkout".as_ref(), Some("git.example/shop")),
        "there",
    );
    let _attic = user.remote("attic", Protocol::Two);

    fs::create_dir_all(user.path("code/shop")).unwrap();
    let author = ["-c", "user.name=Test", "-c", "user.email=test@example.test"];
    for git in [
        &["init", "-q"][..],
        &["commit", "-q", "--allow-empty", "-m", "Start"],
        &["worktree", "add", "-q", "../../trees/fix"],
    ] {
        assert!(
            user.program("git")
                .current_dir(user.path("code/shop"))
                .args(author)
                .args(git)
                .status()
                .unwrap()
                .success()
        );
    }
    fs::create_dir_all(user.path("trees/fix/src")).unwrap();
    eventually("the worktree's project is found", || {
        let found =
            User::outcome(user.json(&["overview", "--project", "."]).current_dir(user.path("trees/fix/src")))
                .unwrap();
        each(&found, "threads", "title") == ["here", "there"] && found["complete"] == true
    });

    assert_eq!(scene.titles(&["overview", "--project", " SHOP "]), ["here"]);
    assert_eq!(scene.titles(&["list", "--project", "~/notes"]), ["in the home folder"]);
    user.fail(&["overview", "--project", "nothing"], "PROJECT_NOT_FOUND");
    user.fail(&["list", "--project", "shop", "--env", "attic"], "PROJECT_NOT_FOUND");
    t3.add_project("shop", &user.path("code/twin"), None);
    eventually("the twin is known", || each(&user.run(&["projects"]), "projects", "id").len() == 3);
    user.fail(&["list", "--project", "shop"], "AMBIGUOUS_PROJECT");
}

#[test]
fn changed_files_stay_whole_as_turns_are_added_and_reverted() {
    for scene in Scene::on_both_protocols() {
        let (thread, mut files) = (scene.t3.add_thread(&scene.project, "Long"), Vec::new());
        for (keep, added) in [(0, 9), (9, 1), (10, 2), (12, 5), (15, 1), (4, 0), (4, 1)] {
            if keep < files.len() {
                scene.t3.revert(&thread, keep);
                files.truncate(keep);
            }
            for _ in 0..added {
                let file = format!("{:02}-after-{keep}.rs", files.len());
                let turn = NewTurn {
                    user: "Go".into(),
                    assistant: vec!["Done".into()],
                    files: vec![file.clone()],
                    ..Default::default()
                };
                scene.t3.add_turn_with(&thread, turn);
                files.push(file);
                // Turns of the same millisecond could not be told apart.
                std::thread::sleep(std::time::Duration::from_millis(3));
            }
            eventually("the files are those of T3", || {
                column(&scene.user.run(&["show", &thread])["changedFiles"], "path") == files
            });
        }
    }
}
