//! Several machines, `config.json`, and the caller's own surroundings.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::{User, binary, eventually};

use crate::{Scene, assert_mentions, column, each};

fn with_thread(t3: Sim, title: &str) -> Sim {
    t3.add_thread(&t3.add_project("p", "/p".as_ref(), None), title);
    t3
}

#[test]
fn one_callers_surroundings_change_nothing_for_another() {
    let scene = Scene::new(Protocol::One);
    let user = &scene.user;
    scene.thread("default");
    let _scratch = with_thread(Sim::start(Protocol::Two, &user.path("scratch")), "scratch");
    assert_eq!(scene.titles(&["overview", "--home", "scratch"]), ["scratch"]);
    assert_eq!(scene.titles(&["overview"]), ["default"]);
    let titles = |name: &str, value: &str| {
        each(&User::outcome(user.json(&["overview"]).env(name, value)).unwrap(), "threads", "title")
    };
    assert_eq!(titles("T3CODE_HOME", "~/scratch"), ["scratch"]);

    user.write(
        &user.path("xdg/t3threads/config.json"),
        "\u{feff}{\"environments\": {\"more\": {\"home\": \"~/scratch\"}}}\r\n",
    );
    assert_eq!(titles("XDG_CONFIG_HOME", "xdg"), ["default", "scratch"]);
    assert_eq!(
        scene.titles(&["list", "--env", "More", "--config", "xdg/t3threads/config.json"]),
        ["scratch"]
    );
    assert_mentions(&user.fail(&["list", "--env", "more"], "ENVIRONMENT_NOT_FOUND"), &["local"]);
}

#[test]
fn a_machine_reached_two_ways_is_one_machine() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    scene.thread("once");
    user.set("TOKEN", &t3.issue_token("tunnel"));
    user.configure("tunnel", json!({"url": t3.origin(), "tokenEnv": "TOKEN"}));
    assert_eq!(column(&user.run(&["overview"])["results"], "environment"), ["local"]);
    assert_eq!(scene.titles(&["list", "--env", "tunnel"]), ["once"]);
    assert_eq!(t3.open_sockets(), 1);
    let listed = user.run(&["environments"]);
    assert_eq!(column(&listed["environments"], "connection"), ["local", "direct"]);
}

#[test]
fn the_servers_own_program_signs_in_where_no_t3_is_installed() {
    // The runtime file's process id may be another program's by now.
    for (name, protocol, complaint) in [
        ("t3", Protocol::One, None),
        ("t3", Protocol::Two, Some("npx/t3 is 0.0.")),
        ("editor", Protocol::One, Some("none was found")),
    ] {
        let scene = Scene::new(protocol);
        let Scene { user, t3, .. } = &scene;
        scene.thread("here");
        fs::remove_dir_all(t3.home().join("runtime")).unwrap();
        let program = user.path("npx").join(name);
        fs::create_dir(user.path("npx")).unwrap();
        // Were it open here while another test forks, running it could fail as "text file busy".
        let source = if name == "t3" { binary("t3-sim") } else { "/bin/cat".into() };
        assert!(user.program("/bin/cp").args([&source, &program]).status().unwrap().success());
        let arguments = (name == "t3").then_some("serve");
        let mut server = user.program(&program).args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let file = t3.home().join("userdata/server-runtime.json");
        let mut runtime: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        runtime["pid"] = server.id().into();
        user.write(&file, runtime.to_string());

        match complaint {
            None => assert_eq!(scene.titles(&["list"]), ["here"]),
            Some(cause) => assert_mentions(&user.fail(&["list"], "MATCHING_CLI_REQUIRED"), &[cause]),
        }
        assert_eq!(t3.sessions().len(), usize::from(complaint.is_none()));
        // Waiting closes its input, which ends it.
        server.wait().unwrap();
    }
}

#[test]
fn a_token_is_remembered_replaced_and_dropped() {
    let Scene { user, t3: _local, .. } = Scene::new(Protocol::Two);
    let studio = with_thread(user.remote("studio", Protocol::Two), "there");
    let first = user.variables()["STUDIO_TOKEN"].clone();
    user.set("STUDIO_TOKEN", "");
    let list =
        |token: &str| User::outcome(user.json(&["list", "--env", "studio"]).env("STUDIO_TOKEN", token));
    let code = |token: &str| list(token).err().map(|error| error["code"].clone()).unwrap_or_default();

    assert_eq!(code(""), "TOKEN_REQUIRED");
    assert_eq!(code(&format!(" {first}\r\n")), Value::Null);
    user.run(&["service", "restart"]);
    assert_eq!(code(""), Value::Null);
    assert_eq!((code("mistyped"), code("")), (json!("AUTH_FAILED"), Value::Null));

    // The token meets a connection attempt that is at another stage each time.
    for delay in 0..20 {
        user.run(&["service", "restart"]);
        std::thread::sleep(std::time::Duration::from_micros(delay * 500));
        assert_eq!((code("from an old shell"), code("")), (json!("AUTH_FAILED"), Value::Null));
    }
    user.run(&["service", "stop"]);
    assert_eq!((code("from an old shell"), code("")), (json!("AUTH_FAILED"), Value::Null));

    studio.revoke_all_sessions();
    studio.cut_sockets();
    eventually("the revocation is noticed", || code("") == "AUTH_FAILED");
    assert_mentions(list("").unwrap_err()["message"].as_str().unwrap(), &["STUDIO_TOKEN", "revoked"]);
    let second = studio.issue_token("second");
    assert_eq!((code(&second), code(&first), code("")), (Value::Null, json!("AUTH_FAILED"), Value::Null));

    assert!(user.has_stored(&second));
    user.configure("studio", Value::Null);
    eventually("the token and the socket are dropped", || {
        !user.has_stored(&second) && studio.open_sockets() == 0
    });
}

#[test]
fn a_broken_configuration_is_named_and_loses_nothing() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let _studio = with_thread(user.remote("studio", Protocol::One), "there");
    assert_eq!(scene.titles(&["overview"]), ["there"]);
    user.set("STUDIO_TOKEN", "");
    let sound = fs::read(user.config()).unwrap();

    user.write(&user.config(), &sound[..20]);
    assert_mentions(&user.fail(&["overview"], "INVALID_CONFIG"), &["config.json", "line 1"]);
    assert_mentions(
        &user.fail(&["overview", "--config", "absent.json"], "CONFIG_NOT_FOUND"),
        &["absent.json"],
    );
    user.write(&user.config(), sound);
    assert_eq!(scene.titles(&["overview"]), ["there"]);

    user.write(&user.path("typo.json"), r#"{"enviroments": {}}"#);
    assert_mentions(
        &user.run(&["doctor", "--config", "typo.json"])["checks"][1].to_string(),
        &["warning", "enviroments"],
    );
}
