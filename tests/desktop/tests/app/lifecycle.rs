//! Starting, taking over, quitting and starting at login.

use std::{fs, os::unix::fs::PermissionsExt};

use t3_sim::Protocol;
use t3threads_desktop::Desktop;
use t3threads_e2e::{Lines, User, binary, eventually};

use crate::Scene;

#[test]
fn the_app_takes_over_and_a_second_copy_only_opens_its_window() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("work");
    let supervised = user.stream(&["watch-run"]);
    eventually("watch-run hosts", || user.engine_pid() == Some(supervised.child.id() as i32));
    let events = user.stream(&["events"]);
    events.until(|event| event["type"] == "synchronized");

    let desktop = Desktop::start(user);
    let mut app = desktop.launch(&["--background"]);
    t3.send(&thread, "APPROVAL");
    events.until(|event| event["attention"] == "approval");

    assert!(desktop.window(false).is_none());
    assert!(user.program(binary("t3threads-app")).status().unwrap().success());
    eventually("the first copy opens its window", || desktop.window(false).is_some());
    assert_eq!(user.engine_pid(), Some(app.child.id() as i32));
    drop(events);
    user.run(&["service", "stop"]);
    assert!(app.child.wait().unwrap().success());
    eventually("watch-run is back", || user.engine_pid() == Some(supervised.child.id() as i32));
}

#[test]
fn a_helper_starts_the_app_until_the_user_quits_it() {
    let Scene { user, t3: _t3, .. } = &Scene::new(Protocol::One);
    let desktop = Desktop::start(user);
    assert_eq!(user.run(&["overview"])["complete"], true);
    assert_eq!(user.run(&["service", "status"])["host"], "app");
    desktop.tray().shows(&["Nothing needs you"]);
    desktop.tray().choose("Quit");
    eventually("the app quits", || user.engine_pid().is_none());
    assert_eq!(user.run(&["service", "start"])["host"], "detached");
}

#[test]
fn of_the_copies_that_cannot_start_an_engine_one_stays_to_say_why() {
    let user = User::default();
    let _desktop = Desktop::start(&user);
    fs::create_dir_all(user.state().join("engine.lock")).unwrap();
    let mut copies =
        [(); 3].map(|()| Lines::spawn(user.program(binary("t3threads-app")).arg("--background")));
    let mut ended = Vec::new();
    eventually("two give up", || {
        ended = copies.iter_mut().filter_map(|copy| copy.child.try_wait().unwrap()).collect();
        ended.len() >= 2
    });
    assert!(ended.iter().map(|status| status.code()).eq([Some(1); 2]), "{ended:?}");
}

#[test]
fn quitting_says_what_is_waiting_and_delivery_carries_on() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("busy");
    t3.send_scripted(&thread, "go", "HOLD");
    let desktop = Desktop::start(user);
    let page = desktop.drive();
    user.run(&["send", &thread, "--enqueue", "--external-caller", "bot", "--prompt", "and then this"]);
    page.shows(&["Outbox 1"]);

    desktop.tray().choose("Quit");
    page.enter("panel");
    page.shows(&["Still waiting: 1 message", "and then this"]);
    page.offers("Quit");
    desktop.xdotool(&["key", "ctrl+Return"]);
    eventually("a headless engine takes over", || user.run(&["service", "status"])["host"] == "detached");
    t3.finish(&thread, "done");
    scene.says(&thread, "and then this");
}

#[test]
fn service_install_uses_the_login_item_on_a_desktop() {
    let Scene { user, t3: _t3, .. } = &Scene::new(Protocol::Two);
    let _desktop = Desktop::start(user);
    let installed = user.run(&["service", "install"]);
    assert!(installed["installed"] == true && installed["login"] == "on" && installed["host"] == "app");
    let entry = fs::read_to_string(user.path(".config/autostart/t3threads.desktop")).unwrap();
    assert!(entry.contains("t3threads-app\" --background"), "{entry}");
    assert_eq!(user.run(&["service", "uninstall"])["installed"], false);
}

#[test]
fn service_install_uses_systemd_without_one() {
    let user = User::default();
    let (systemctl, unit) = (user.path("bin/systemctl"), user.path(".config/systemd/user/t3threads.service"));
    let stand_in = |script: &str| {
        user.write(&systemctl, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&systemctl, fs::Permissions::from_mode(0o755)).unwrap();
    };
    user.set("PATH", &user.path("bin").to_string_lossy());
    user.set("T3CODE_HOME", "100% \"t3\"");

    stand_in("echo 'Failed to connect to bus' >&2; exit 1");
    assert!(user.fail(&["service", "install"], "SERVICE_FAILED").contains("Failed to connect to bus"));
    assert_eq!(user.run(&["service", "status"])["installed"], false);

    stand_in("echo \"$*\" >> \"$HOME/calls\"");
    assert_eq!(user.run(&["service", "install"])["installed"], true);
    let text = fs::read_to_string(&unit).unwrap();
    assert!(text.contains("t3threads\" watch-run\n") && text.contains(r#"/100%% \"t3\"""#), "{text}");
    assert_eq!(user.run(&["service", "uninstall"])["installed"], false);
    let calls = fs::read_to_string(user.path("calls"))
        .unwrap()
        .replace("--user ", "")
        .replace(" t3threads.service", "");
    assert_eq!(calls, "daemon-reload\nenable\nrestart\ndisable --now\n");
}
