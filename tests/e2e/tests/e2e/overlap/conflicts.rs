//! `conflicts`.

use std::fs;

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use super::editor;
use crate::{Scene, assert_mentions};

/// Each conflict as its titles, its kind and its files.
fn brief(found: &Value) -> Vec<String> {
    let list = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let conflict = |conflict: &Value| {
        let mut titles = list(&conflict["titles"]);
        titles.sort();
        format!(
            "{} {}: {}",
            titles.join("+"),
            conflict["kind"].as_str().unwrap(),
            list(&conflict["files"]).join(" ")
        )
    };
    found["conflicts"].as_array().unwrap().iter().map(conflict).collect()
}

#[track_caller]
fn comes_to(user: &User, flags: &[&str], expected: &[&str]) -> Value {
    let mut found = Value::Null;
    eventually(&format!("{expected:?}"), || {
        found = user.run(&[&["conflicts"], flags].concat());
        brief(&found) == expected
    });
    found
}

#[test]
fn one_repository_conflicts_across_machines_with_the_same_lines_first_and_lock_files_last() {
    for Scene { user, t3, project } in Scene::on_both_protocols() {
        let far = user.remote("far", t3.protocol().pick(Protocol::Two, Protocol::One));
        let twin = far.add_project("store", "/srv/store".as_ref(), Some("git.example/shop"));
        let other = far.add_project("blog", "/srv/blog".as_ref(), Some("git.example/blog"));
        let a = editor(&t3, &project, "a", &["Cargo.lock", "src/one.rs", "src/two.rs", "src/pay.rs"]);
        let b = editor(&far, &twin, "b", &["src/one.rs", "src/two.rs"]);
        editor(&far, &twin, "c", &["src/pay.rs"]);
        editor(&far, &twin, "d", &["Cargo.lock"]);
        editor(&far, &other, "elsewhere", &["src/pay.rs"]);
        far.set_edited_line(&b, 40);

        let ranked = [
            "a+c same-files: src/pay.rs",
            "a+b same-files: src/one.rs src/two.rs",
            "a+d same-files: Cargo.lock",
        ];
        eventually("the diffs are read", || {
            user.run(&["conflicts"])["conflicts"][1]["sameLines"] == json!([])
        });
        let found = comes_to(&user, &[], &ranked);
        assert_eq!(found["conflicts"][0]["sameLines"], json!(["src/pay.rs"]));
        assert_eq!((&found["conflicts"][2]["generated"], &found["complete"]), (&json!(true), &json!(true)));
        assert_eq!(t3.requests().iter().filter(|request| request.contains("Diff")).count(), 1);

        assert_eq!(brief(&user.run(&["conflicts", "--project", "store"])), ranked);
        assert!(brief(&user.run(&["conflicts", "--project", "blog"])).is_empty());
        assert_eq!(brief(&user.run(&["conflicts", "--thread", &format!("far:{b}")])), ranked[1..2]);
        let first = user.run(&["conflicts", "--limit", "1"]);
        assert_eq!((brief(&first).len(), &first["total"], &first["complete"]), (1, &json!(3), &json!(false)));

        far.stop();
        eventually("it says that far is away", || user.run(&["conflicts"])["complete"] == false);
        comes_to(&user, &[], &ranked);
        t3.settle(&a);
        comes_to(&user, &[], &[]);
    }
}

#[test]
fn archived_merged_and_reverted_work_drops_out_and_a_cut_list_is_owned_up_to() {
    let Scene { user, t3, project } = &Scene::new(Protocol::Two);
    let [_, b, c, d] = ["a", "b", "c", "d"].map(|title| editor(t3, project, title, &["x"]));
    t3.link_pull_request(&c, 7, "The change");
    comes_to(user, &[], &["a+b+c+d same-files: x"]);
    t3.archive(&b);
    t3.merge_pull_requests(&c);
    comes_to(user, &[], &["a+d same-files: x"]);
    t3.revert(&d, 0);
    assert_eq!(comes_to(user, &[], &[])["complete"], true);

    let many: Vec<_> = (0..201).map(|number| number.to_string()).collect();
    let sweeping = editor(t3, project, "sweeping", &many.iter().map(String::as_str).collect::<Vec<_>>());
    eventually("it is incomplete", || user.run(&["conflicts"])["complete"] == false);
    assert_mentions(&user.run(&["conflicts"])["errors"].to_string(), &["only some of the files", &sweeping]);
}

#[test]
fn running_turns_count_and_one_checkout_is_not_the_same_files() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, project } = &scene;
        let [one, two] = ["one", "two"].map(|title| scene.thread(title));
        t3.send_scripted(&one, "go", "EDIT=src/a.rs HOLD");
        t3.send_scripted(&two, "go", "EDIT=src/a.rs HOLD");
        let found = comes_to(user, &[], &["one+two same-checkout: src/a.rs"]);
        assert_eq!(found["conflicts"][0]["folder"], json!(user.path("code/shop")));
        t3.finish(&two, "done");
        comes_to(user, &[], &[]);

        let start = [
            "start",
            "--project",
            "shop",
            "--prompt",
            "x",
            "--model",
            "gpt-5.4",
            "--provider",
            "codex",
            "--permission",
            "auto",
        ];
        let sharing = |checkout| {
            user.run(&[&start[..], &["--checkout", checkout]].concat())["checkoutSharedWith"].take()
        };
        assert_eq!((sharing("current"), sharing("worktree")), (json!([format!("local:{one}")]), Value::Null));

        let apart = editor(t3, project, "apart", &[]);
        t3.send_scripted(&apart, "go", "EDIT=src/a.rs HOLD");
        comes_to(user, &[], &["apart+one+two same-files: src/a.rs"]);
    }
}

#[test]
fn files_are_asked_about_from_any_checkout_and_leave_out_the_asker() {
    let Scene { user, t3, project } = &Scene::new(Protocol::Two);
    let own = editor(t3, project, "own", &["src/pay/card.rs"]);
    editor(t3, project, "other", &["src/pay/card.rs", "src/payroll.rs", "README.md"]);
    editor(t3, &t3.add_project("blog", &user.path("code/blog"), None), "elsewhere", &["src/pay/card.rs"]);
    let ask = |folder: &str, flags: &[&str]| {
        fs::create_dir_all(user.path(folder)).unwrap();
        let found =
            User::outcome(user.json(&[&["conflicts"], flags].concat()).current_dir(user.path(folder)));
        found.map(|found| brief(&found)).map_err(|error| error["code"].clone())
    };
    let both = Ok(vec!["other+own same-files: src/pay/card.rs".into()]);
    assert_eq!(ask("code/shop/src", &["--files", "pay", "new.rs"]), both);
    assert_eq!(ask("code/blog", &["--files", "src/pay/", "--project", "shop"]), both);
    assert_eq!(ask("code/blog", &["--files", "."]), Ok(vec!["elsewhere same-files: src/pay/card.rs".into()]));
    assert_eq!(ask("code", &["--files", "x"]), Err(json!("PROJECT_NOT_FOUND")));
    user.set("T3CODE_THREAD_ID", &own);
    let others = Ok(vec!["other same-files: README.md src/pay/card.rs".into()]);
    assert_eq!(
        ask(".t3/worktrees/own/src", &["--files", "./pay/card.rs", "--files", "../README.md"]),
        others
    );
}
