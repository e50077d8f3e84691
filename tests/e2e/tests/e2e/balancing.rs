//! Auto balance.

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::eventually;

use crate::{Scene, assert_mentions, column};

fn starting<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    let task = [
        "start",
        "--project",
        "shop",
        "--checkout",
        "worktree",
        "--prompt",
        "Add tests",
        "--permission",
        "auto",
    ];
    [&task, flags].concat()
}

impl Scene {
    /// Auto balance is on, and the local machine scores 100.
    fn balanced() -> Self {
        let scene = Self::new(Protocol::Two);
        scene.t3.set_load(8, 0.5);
        scene.prefer(json!({}));
        scene
    }

    fn prefer(&self, mut settings: Value) {
        settings["loadBalancingEnabled"] = true.into();
        self.user.write(&self.user.path(".t3/userdata/client-settings.json"), settings.to_string());
    }

    /// Another idle machine with the same repository. It scores 25 for each core.
    fn twin(&self, name: &str, protocol: Protocol, cores: u32) -> Sim {
        let t3 = self.user.remote(name, protocol);
        t3.add_project("store", "/src/store".as_ref(), Some("git.example/shop"));
        t3.set_load(cores, 0.0);
        t3
    }

    /// Waits until every machine has answered, so that none misses the deadline by connecting.
    fn warm(&self) {
        eventually("all machines answer", || self.user.run(&["overview"])["complete"] == true);
    }

    fn plan(&self, flags: &[&str]) -> Value {
        self.user.run(&starting(&[flags, &["--dry-run"]].concat()))
    }
}

#[test]
fn the_best_machine_gets_the_thread_unless_the_start_must_stay() {
    let scene = Scene::balanced();
    let (user, studio) = (&scene.user, scene.twin("studio", Protocol::One, 9));
    scene.warm();
    let planned = scene.plan(&[]);
    let routing = &planned["routing"];
    assert_eq!(
        (&planned["environment"], &routing["sourceEnvironment"], &routing["complete"]),
        (&json!("studio"), &json!("local"), &json!(true))
    );
    assert_eq!(
        routing["candidates"][1],
        json!({"environment": "local", "projectId": scene.project, "weight": 50, "score": 100.0, "recentStarts": 0})
    );
    assert_eq!(routing["candidates"][0]["score"], 225.0);
    assert_eq!(planned["command"]["bootstrap"]["prepareWorktree"]["projectCwd"], "/src/store");

    let started = user.run(&starting(&["--request-id", "once"]));
    assert_eq!(
        (&started["routing"], studio.thread_ids()),
        (routing, vec![started["threadId"].as_str().unwrap().to_owned()])
    );
    scene.prefer(json!({"loadBalancingWeights": {studio.environment_id(): 10}}));
    assert_eq!(scene.plan(&[])["environment"], "local");
    assert_eq!(user.run(&starting(&["--request-id", "once"]))["ref"], started["ref"]);
    assert_eq!((studio.thread_ids().len(), scene.t3.thread_ids().len()), (1, 0));

    let stays = |flags: &[&str]| {
        let planned = scene.plan(flags);
        assert!(planned["environment"] == "local" && planned["routing"].is_null(), "{flags:?}: {planned}");
    };
    scene.prefer(json!({}));
    stays(&["--pin-env"]);
    stays(&["--checkout", "current"]);
    scene.prefer(json!({"sidebarProjectGroupingOverrides": {format!("{}:/src/store", studio.environment_id()): "separate"}}));
    stays(&[]);
    scene.prefer(json!({"loadBalancingWeights": 7}));
    assert_mentions(
        &user.fail(&starting(&[]), "INVALID_CLIENT_SETTINGS"),
        &["loadBalancingWeights", "--pin-env"],
    );
    stays(&["--pin-env"]);
}

#[test]
fn a_thread_moves_only_to_a_base_that_is_known_to_have_the_same_commits() {
    let scene = Scene::balanced();
    let (local, studio) = (&scene.t3, scene.twin("studio", Protocol::One, 64));
    scene.warm();
    let moves = |flags: &[&str]| assert_eq!(scene.plan(flags)["environment"], "studio", "{flags:?}");
    let stays = |flags: &[&str], reason: &[&str]| {
        let planned = scene.plan(flags);
        assert_eq!(planned["environment"], "local", "{flags:?}");
        assert_mentions(&planned["routing"]["candidates"][1].to_string(), reason);
    };
    moves(&[]);

    local.set_commit("main", &"b".repeat(40));
    stays(&[], &["base-differs", "aaaaaaa", "bbbbbbb"]);
    // Where origin lacks the branch, T3 falls back on the machine's own.
    stays(&["--from-origin"], &["base-differs"]);
    local.set_refs(&["main", "origin/main", "unpushed"]);
    moves(&["--from-origin"]);
    stays(&["--from-origin", "--branch", "unpushed"], &["base-unknown"]);
    stays(&["--from-origin", "--branch", "0123abc"], &["base-unknown"]);
    studio.set_commit("main", &"b".repeat(40));
    moves(&[]);

    for t3 in [local, &studio] {
        t3.faults(|faults| faults.guards_files = true);
        stays(&[], &["base-unknown", "--from-origin"]);
        moves(&["--from-origin"]);
        t3.faults(|faults| faults.guards_files = false);
    }

    // A machine that cannot take the thread still decides its base.
    scene.prefer(json!({"loadBalancingWeights": {local.environment_id(): 0}}));
    moves(&[]);
    local.set_commit("main", &"c".repeat(40));
    assert_mentions(&scene.user.fail(&starting(&[]), "AUTO_BALANCE_UNAVAILABLE"), &["studio (base-differs)"]);
}

#[test]
fn a_burst_of_ten_spreads_out() {
    let scene = Scene::balanced();
    let (attic, studio) = (scene.twin("attic", Protocol::One, 4), scene.twin("studio", Protocol::Two, 6));
    scene.warm();
    std::thread::scope(|scope| (0..10).for_each(|_| drop(scope.spawn(|| scene.user.run(&starting(&[]))))));
    assert_eq!([&scene.t3, &attic, &studio].map(|t3| t3.thread_ids().len()), [3, 3, 4]);
}

#[test]
fn each_exclusion_gives_its_real_reason() {
    let scene = Scene::balanced();
    let user = &scene.user;
    let [busy, bare, idle, off, shy, twice] =
        ["busy", "bare", "idle", "off", "shy", "twice"].map(|name| scene.twin(name, Protocol::One, 64));
    let old = user.remote("old", Protocol::One);
    old.add_project("store", "/src/store".as_ref(), Some("git.example/shop"));
    busy.set_load(64, 0.97);
    bare.set_refs(&["trunk"]);
    shy.set_setting("providers", json!({"codex": {"enabled": false}}));
    twice.add_project("copy", "/src/copy".as_ref(), Some("git.example/shop"));
    scene.prefer(json!({"loadBalancingWeights": {idle.environment_id(): 0}}));
    scene.warm();
    off.stop();
    eventually("it is offline", || user.run(&["overview"])["complete"] == false);
    idle.clear_requests();

    let routing = &scene.plan(&[])["routing"];
    let said = |name: &str| {
        let found = routing["candidates"]
            .as_array()
            .unwrap()
            .iter()
            .find(|candidate| candidate["environment"] == name)
            .unwrap();
        format!("{} {}", found["excluded"], found["reason"])
    };
    assert_mentions(&said("busy"), &["resources-unavailable-or-busy", "97% busy"]);
    assert_mentions(&said("old"), &["resources-unavailable-or-busy", "too old"]);
    assert_mentions(&said("bare"), &["branch-missing", "main"]);
    assert_mentions(&said("idle"), &["zero-weight"]);
    assert_mentions(&said("off"), &["\"unavailable", "Last seen"]);
    assert_mentions(&said("shy"), &["model-unavailable"]);
    assert_eq!(routing["candidates"][0]["environment"], "local");
    assert_eq!(column(&routing["errors"], "code"), ["AMBIGUOUS_PROJECT", "SERVER_UNREACHABLE"]);
    assert!(routing["complete"] == false && !idle.requests().contains(&"RPC server.getConfig".into()));

    // No machine lists a tag, so only the one that was asked for can be trusted to have it.
    let git = "git init -q -b main && git -c user.name=a -c user.email=a@example.test commit -q --allow-empty -m a && git tag v1.0";
    std::fs::create_dir_all(user.path("code/shop")).unwrap();
    assert!(
        user.program("sh").args(["-c", git]).current_dir(user.path("code/shop")).status().unwrap().success()
    );
    assert_eq!(scene.plan(&["--branch", "v1.0"])["environment"], "local");
    assert_eq!(scene.plan(&["--branch", "trunk"])["environment"], "bare");
    let message = user.fail(
        &starting(&["--skip-setup", "--provider", "codex", "--model", "gpt-5.4"]),
        "AUTO_BALANCE_UNAVAILABLE",
    );
    assert_mentions(&message, &["local (worktree-unsupported)", "shy (provider-unavailable)", "--pin-env"]);
    assert!(scene.t3.thread_ids().is_empty());
}

#[test]
fn a_silent_machine_is_left_behind_and_an_unrelated_one_changes_nothing() {
    let scene = Scene::balanced();
    let unrelated = scene.user.remote("unrelated", Protocol::Two);
    unrelated.stop();
    scene.t3.set_load(8, 0.99);
    assert!(scene.plan(&[])["routing"].is_null());

    let (_attic, studio) = (scene.twin("attic", Protocol::One, 4), scene.twin("studio", Protocol::Two, 64));
    scene.user.run(&["overview"]);
    studio.faults(|faults| faults.silent = true);
    let planned = scene.plan(&[]);
    assert_eq!(planned["environment"], "attic");
    assert_eq!(
        column(&planned["routing"]["candidates"], "excluded"),
        ["-", "resources-unavailable-or-busy", "timed-out"]
    );
    assert_eq!(column(&planned["routing"]["errors"], "environment"), ["unrelated", "studio"]);
}
