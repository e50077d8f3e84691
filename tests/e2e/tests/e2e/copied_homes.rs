//! Two servers with one environment id, as after a copy of `userdata`.

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::eventually;

use crate::{Scene, assert_mentions, code, column, comes_to_fail, sending};

const REFUSED: &str = "ENVIRONMENT_MISMATCH";
const LIST_COPY: &[&str] = &["list", "--env", "copy"];

impl Scene {
    fn copy(&self) -> Sim {
        self.t3.copy_to(&self.user.path("copy"))
    }

    fn add_by_url(&self, name: &str, t3: &Sim, url: &str) {
        let variable = format!("{}_TOKEN", name.to_uppercase());
        self.user.set(&variable, &t3.issue_token(name));
        self.user.configure(name, json!({"url": url, "tokenEnv": variable}));
    }

    fn add_copy(&self, copy: &Sim, by_url: bool) {
        if by_url {
            self.add_by_url("copy", copy, &copy.origin());
        } else {
            self.user.configure("copy", json!({"home": copy.home()}));
        }
    }
}

#[test]
fn a_copy_is_refused_gets_nothing_and_erases_nothing_until_it_has_its_own_id() {
    for (protocol, by_url) in [(Protocol::One, false), (Protocol::Two, true)] {
        let scene = Scene::new(protocol);
        let Scene { user, t3, .. } = &scene;
        let shared = scene.thread("shared");
        let copy = scene.copy();
        let newer = scene.thread("newer");
        scene.add_copy(&copy, by_url);

        let overview = user.run(&["overview"]);
        assert_eq!(column(&overview["results"], "environment"), ["local"]);
        assert_eq!(column(&overview["errors"], "code"), [REFUSED]);
        user.fail(&sending(&format!("copy:{shared}"), "for the copy", &[]), REFUSED);
        let doctor = user.run(&["doctor"]);
        assert_eq!(doctor["healthy"], false);
        let original = t3.home().to_str().unwrap();
        assert_mentions(
            &doctor["checks"].to_string(),
            &["machine copy", original, "userdata/environment-id"],
        );
        user.run(&["read", &newer]);

        // The copy does not step in for the original, not even for an engine that never saw both.
        t3.stop();
        scene.send(&shared, "for the original", &["--enqueue"]);
        user.run(&["service", "restart"]);
        user.fail(LIST_COPY, REFUSED);
        assert_mentions(&user.run(&["read", &newer]).to_string(), &["Finished newer"]);
        t3.restart();
        assert_mentions(&scene.receives(&shared, 1), &["for the original"]);
        assert!(copy.arrivals().is_empty());

        user.run(&["exclude", "copy"]);
        assert_eq!(scene.titles(&["overview"]), ["newer", "shared"]);
        user.run(&["include", "copy"]);

        copy.restart_with_new_id();
        eventually("both are used", || user.run(&["overview"])["complete"] == true);
        assert_eq!(scene.titles(LIST_COPY), ["shared"]);
        assert_eq!(scene.titles(&["list"]), ["newer", "shared"]);
    }
}

#[test]
fn a_copy_that_first_answers_while_the_original_is_off_is_refused() {
    for by_url in [false, true] {
        let scene = Scene::new(Protocol::Two);
        let copy = scene.copy();
        let newer = scene.thread("newer");
        scene.user.run(&["read", &newer]);
        scene.t3.stop();
        comes_to_fail(&scene.user, &["list"], "SERVER_NOT_RUNNING");
        scene.add_copy(&copy, by_url);
        scene.user.fail(LIST_COPY, REFUSED);
        assert_mentions(&scene.user.run(&["read", &newer]).to_string(), &["Finished newer"]);
    }
}

#[test]
fn a_copied_runtime_file_does_not_lead_to_the_original() {
    let scene = Scene::new(Protocol::One);
    let thread = scene.thread("shared");
    scene.user.run(&["list"]);
    assert!(scene.user.program("cp").args(["-R", ".t3", "copy"]).status().unwrap().success());
    scene.user.fail(&sending(&thread, "for the copy", &["--home", "copy"]), REFUSED);
    assert!(scene.t3.arrivals().is_empty());
}

#[test]
fn a_cloned_computer_gives_way_once_the_original_answers() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("shared");
    let clone = scene.copy();
    clone.report_home(t3.home());
    user.run(&["list"]);
    t3.stop();
    scene.add_copy(&clone, true);
    eventually("it passes for the original", || code(user, LIST_COPY).is_null());

    t3.restart();
    comes_to_fail(user, LIST_COPY, REFUSED);
    scene.send(&thread, "for the original", &["--enqueue"]);
    scene.receives(&thread, 1);
    t3.stop();
    user.run(&["service", "restart"]);
    user.fail(LIST_COPY, REFUSED);
    assert!(clone.arrivals().is_empty());
}

#[test]
fn one_server_stays_one_machine_under_every_address_and_through_restarts() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    scene.thread("once");
    std::os::unix::fs::symlink(t3.home(), user.path("alias")).unwrap();
    user.configure("alias", json!({"home": user.path("alias")}));
    for _ in 0..2 {
        scene.add_by_url("tunnel", t3, &t3.second_origin());
        for name in ["local", "alias", "tunnel"] {
            eventually(name, || code(user, &["list", "--env", name]).is_null());
        }
        assert_eq!(scene.titles(&["overview"]), ["once"]);
        eventually("one socket is left", || t3.open_sockets() == 1);
        t3.restart();
    }
    assert!(!user.has_stored("userdata/environment-id"));
}

#[test]
fn a_machine_that_has_moved_is_the_same_machine() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let old = user.remote("studio", Protocol::One);
    let thread = crate::furnish(&old, "moving");
    user.run(&["overview"]);
    let new = old.copy_to(&user.path("new"));
    old.stop();
    scene.send(&format!("studio:{thread}"), "after the move", &["--enqueue"]);
    scene.add_by_url("renamed", &new, &new.origin());
    user.fail(&["list", "--env", "renamed"], REFUSED);
    user.configure("studio", Value::Null);
    eventually("it is used", || code(user, &["list", "--env", "renamed"]).is_null());
    eventually("the message arrives", || new.arrivals().len() == 1);
}

#[test]
fn pairing_a_copy_does_not_replace_the_pairing_of_its_live_original() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let studio = Sim::start(Protocol::Two, &user.path("studio"));
    let copy = studio.copy_to(&user.path("copy"));
    crate::furnish(&studio, "newer");
    user.run(&["auth", "pair", "--url", &studio.pairing_link(), "--name", "studio"]);
    user.fail(&["auth", "pair", "--url", &copy.pairing_link(), "--name", "copy"], REFUSED);
    assert_eq!(scene.titles(&["list", "--env", "studio"]), ["newer"]);

    let through_tunnel = studio.pairing_link().replace(&studio.origin(), &studio.second_origin());
    user.run(&["auth", "pair", "--url", &through_tunnel, "--name", "studio"]);
    assert_eq!(scene.titles(&["list", "--env", "studio"]), ["newer"]);
}

#[test]
fn a_machine_that_has_moved_away_from_the_local_home_is_used_once_that_has_lost_its_id() {
    let scene = Scene::new(Protocol::Two);
    scene.thread("moving");
    scene.user.run(&["overview"]);
    let new = scene.copy();
    scene.t3.stop();
    scene.add_copy(&new, true);
    comes_to_fail(&scene.user, LIST_COPY, REFUSED);
    std::fs::remove_file(scene.t3.home().join("userdata/environment-id")).unwrap();
    eventually("it is used", || code(&scene.user, LIST_COPY).is_null());
}

#[test]
fn an_address_that_cannot_be_compared_neither_reaches_nor_erases_the_original() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let thread = scene.thread("shared");
    user.run(&["overview"]);
    let copy = scene.copy();
    user.set("COPY_TOKEN", "mistyped");
    user.configure("copy", json!({"url": copy.origin(), "tokenEnv": "COPY_TOKEN"}));
    eventually("its token is refused", || user.run(&["doctor"]).to_string().contains("refused"));

    scene.send(&format!("copy:{thread}"), "for the copy", &["--enqueue"]);
    scene.send(&thread, "for the original", &["--enqueue"]);
    assert_mentions(&scene.receives(&thread, 1), &["for the original"]);
    user.run(&["exclude", "copy"]);
    assert_eq!(scene.titles(&["list"]), ["shared"]);
}

#[test]
fn a_paired_copy_takes_no_work_and_cannot_be_excluded_in_the_originals_name() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let studio = user.remote("studio", Protocol::Two);
    let thread = crate::furnish(&studio, "shared");
    user.run(&["overview"]);
    let copy = studio.copy_to(&user.path("copy"));
    studio.stop();
    eventually("the original is offline", || user.run(&["overview"])["complete"] == false);
    let _ = code(user, &["auth", "pair", "--url", &copy.pairing_link(), "--name", "copy"]);
    comes_to_fail(user, LIST_COPY, REFUSED);

    user.fail(&sending(&format!("copy:{thread}"), "for the copy", &["--enqueue"]), REFUSED);
    user.fail(&["exclude", "copy"], REFUSED);
    user.run(&["read", &format!("studio:{thread}")]);
}
