//! Reaching one T3 server, and what happens when that fails.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::{User, eventually};

use crate::{Scene, assert_mentions, column, each};

fn script(user: &User, path: &Path, body: &str) {
    user.write(path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn check<'a>(report: &'a Value, name: &str) -> (&'a str, &'a str) {
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let found = found.unwrap_or_else(|| panic!("no check {name}: {report}"));
    (found["status"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

#[test]
fn each_way_of_having_no_t3_has_its_own_message() {
    let user = User::default();
    assert_mentions(&user.fail(&["list"], "SERVER_NOT_RUNNING"), &["no T3 data", "T3CODE_HOME"]);
    let overview = user.run(&["overview"]);
    assert_eq!((&overview["complete"], &overview["results"]), (&json!(false), &json!([])));

    let t3 = user.local(Protocol::Two);
    user.run(&["list"]);
    let failure = |code: &str, part: &str| {
        eventually(part, || {
            let error = User::outcome(&mut user.json(&["list"])).err().unwrap_or_default();
            error["code"] == code && error["message"].as_str().unwrap().contains(part)
        });
    };
    t3.stop();
    failure("SERVER_NOT_RUNNING", "Open T3 Code");
    t3.restart();
    user.run(&["list"]);
    t3.kill();
    failure("SERVER_UNREACHABLE", "is gone. Start T3. Last seen");

    let runtime = t3.home().join("userdata/server-runtime.json");
    let stranger = Sim::start(Protocol::Two, &user.path("other"));
    user.write(&runtime, json!({"origin": stranger.origin()}).to_string());
    failure("SERVER_UNREACHABLE", "another T3 now answers");
    assert!(stranger.requests().iter().all(|request| request.contains("well-known")));
    user.write(&runtime, "{");
    failure("INVALID_RUNTIME", "Restart T3");

    t3.faults(|faults| faults.announced_protocol = Some(3));
    t3.restart();
    failure("UNSUPPORTED_SERVER", "protocol 3");
    let report = User::outcome(&mut user.json(&["doctor"])).unwrap_err();
    assert_eq!((check(&report, "engine").0, check(&report, "t3").0), ("ok", "failed"));
}

#[test]
fn many_commands_and_restarts_leave_one_narrow_session_and_one_socket() {
    for Scene { user, t3, .. } in Scene::on_both_protocols() {
        user.run(&["list"]);
        let cli_calls = t3.cli_calls();
        for round in 0..10 {
            (0..10).for_each(|_| drop(user.run(&["overview"])));
            if round % 2 == 0 {
                user.kill_engine()
            } else {
                t3.restart()
            }
            eventually("it reconnects", || user.run(&["overview"])["complete"] == true);
        }
        let sessions = t3.sessions();
        assert_eq!((sessions.len(), &*sessions[0].label), (1, "t3threads"));
        assert_eq!(sessions[0].scopes, ["orchestration:read", "orchestration:operate"]);
        assert_eq!((t3.cli_calls(), t3.open_sockets()), (cli_calls, 1));
    }
}

#[test]
fn a_session_revoked_under_a_live_socket_is_replaced_once() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.user.run(&["read", &thread]);
        scene.t3.revoke_all_sessions();
        scene.t3.add_turn(&thread, "again", "still here");
        eventually("the new turn is read", || scene.user.run(&["show", &thread])["reply"] == "still here");
        assert_eq!(scene.t3.sessions().len(), 1);
    }
}

#[test]
fn a_session_is_renewed_before_it_expires() {
    for Scene { user, t3, .. } in Scene::on_both_protocols() {
        t3.set_session_lifetime(Duration::from_secs(6));
        user.run(&["list"]);
        t3.set_session_lifetime(Duration::from_secs(3600));
        let first = t3.sessions()[0].id.clone();
        eventually("only a new session is left", || matches!(&t3.sessions()[..], [only] if only.id != first));
        assert_eq!(user.run(&["doctor"])["healthy"], true);
    }
}

#[test]
fn only_a_cli_of_the_servers_version_is_used() {
    let Scene { user, t3, .. } = Scene::new(Protocol::Two);
    let matching = user.path("login/t3");
    fs::create_dir_all(user.path("login")).unwrap();
    fs::rename(t3.home().join(format!("runtime/versions/{}/t3", t3.version())), user.path("login/hidden"))
        .unwrap();
    let stale = user.path("early/t3");
    script(&user, &stale, &format!("echo \"$@\" >> {}\necho t3 v0.0.1", user.path("calls").display()));
    user.set("PATH", &format!("{}:/usr/bin:/bin", user.path("early").display()));
    // A login shell that greets its user and puts another folder on the path.
    script(
        &user,
        &user.path("shell"),
        &format!("echo Welcome\nPATH={}:$PATH exec /bin/sh -c \"$4\"", user.path("login").display()),
    );
    user.set("SHELL", user.path("shell").to_str().unwrap());

    let message = user.fail(&["list"], "MATCHING_CLI_REQUIRED");
    assert_mentions(&message, &[&t3.version(), &format!("{} is 0.0.1", stale.display())]);
    fs::rename(user.path("login/hidden"), &matching).unwrap();
    assert_eq!(check(&user.run(&["doctor"]), "cli"), ("ok", matching.to_str().unwrap()));
    assert!(fs::read_to_string(user.path("calls")).unwrap().lines().all(|call| call == "--version"));
}

#[test]
fn a_silent_machine_goes_offline_with_its_last_known_threads_and_comes_back() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    scene.thread("here");
    let studio = user.remote("studio", Protocol::One);
    let thread = studio.add_thread(&studio.add_project("p", "/p".as_ref(), None), "there");
    studio.send(&thread, "HOLD for the needle");
    let reference = format!("studio:{thread}");
    eventually("it is copied", || {
        each(&user.run(&["search", "needle", "--env", "all"]), "matches", "ref") == [&*reference]
    });

    studio.faults(|faults| faults.silent = true);
    eventually("the silence is noticed", || user.run(&["overview"])["complete"] == false);
    let overview = user.run(&["overview"]);
    assert_eq!(each(&overview, "threads", "title"), ["here"]);
    assert_eq!(column(&overview["offline"][0]["threads"], "title"), ["there"]);
    assert_eq!(overview["errors"][0]["code"], "SERVER_UNREACHABLE");
    assert_mentions(&user.fail(&["list", "--env", "studio"], "SERVER_UNREACHABLE"), &["Last seen"]);
    assert_eq!(user.run(&["read", &reference])["stale"], true);
    let found = user.run(&["search", "needle", "--env", "studio"]);
    assert_eq!((&found["results"][0]["stale"], &found["complete"]), (&json!(true), &json!(false)));
    assert_eq!(each(&found, "matches", "ref"), [&*reference]);

    studio.faults(|faults| faults.silent = false);
    eventually("it is back", || user.run(&["overview"])["complete"] == true);
}

#[test]
fn a_machine_that_is_down_is_still_readable_after_the_engine_restarts() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.user.run(&["read", &thread]);
        scene.user.run(&["service", "stop"]);
        scene.t3.stop();
        let read = scene.user.run(&["read", &thread[..6]]);
        assert_eq!((&read["stale"], &read["messages"][1]["text"]), (&json!(true), &json!("Finished work")));
        assert_eq!(column(&scene.user.run(&["overview"])["offline"], "environment"), ["local"]);
    }
}

#[test]
fn doctor_names_a_wrong_clock_and_status_allows_for_it() {
    let scene = Scene::new(Protocol::Two);
    scene.t3.faults(|faults| faults.clock_skew_seconds = -40 * 60 - 20);
    let thread = scene.thread("work");
    scene.t3.send(&thread, "HOLD");
    scene.reaches(&thread, "running");
    let report = scene.user.run(&["doctor"]);
    assert_eq!((check(&report, "clock local").0, &report["healthy"]), ("warning", &json!(false)));
    assert_mentions(check(&report, "clock local").1, &["40 min behind"]);
}
