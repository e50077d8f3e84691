//! `config.json` is watched, and waiting messages cost a change nothing.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;
use t3_sim::{Protocol, Sim};
use t3threads_e2e::eventually;

use crate::Scene;

#[test]
fn an_edit_applies_without_a_command_however_the_file_is_saved() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    let other = Sim::start(Protocol::One, &user.path("other"));
    let with = json!({"environments": {"other": {"home": other.home()}}}).to_string();
    let comes_to = |sockets: usize, edit: &str| eventually(edit, || other.open_sockets() == sockets);
    let (file, folder) = (user.config(), user.path(".config/t3threads"));
    user.run(&["list"]);

    user.write(&file, &with);
    comes_to(1, "a file in a new folder");
    user.write(&file, "{}");
    comes_to(0, "a save by renaming");
    fs::write(&file, &with).unwrap();
    comes_to(1, "a save in place");
    fs::remove_dir_all(&folder).unwrap();
    comes_to(0, "a deleted folder");

    user.write(&user.path("dotfiles/t3threads/config.json"), &with);
    symlink("../dotfiles/t3threads", &folder).unwrap();
    comes_to(1, "a link to a folder");
    fs::remove_file(&file).unwrap();
    symlink(user.path("shared/t3.json"), &file).unwrap();
    comes_to(0, "a link to nothing");
    user.write(&user.path("shared/t3.json"), &with);
    comes_to(1, "a link's new target");
    user.write(&user.path("shared/t3.json"), "{}");
    comes_to(0, "an edit behind two links");
}

#[test]
fn an_edit_applies_to_the_very_next_command() {
    let scene = Scene::new(Protocol::Two);
    let user = &scene.user;
    for _ in 0..10 {
        user.write(&user.config(), "{");
        user.fail(&["list"], "INVALID_CONFIG");
        user.write(&user.config(), "{}");
        user.run(&["list"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_change_reads_no_configuration_and_wakes_no_message_for_another_machine() {
    const MESSAGES: usize = 40;
    const CHANGES: usize = 50;
    const PADDING: usize = 900_000;
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("changing");
    let (offline, busy) = (user.remote("offline", Protocol::One), user.remote("busy", Protocol::One));
    let add_threads = |t3: &Sim| {
        let project = t3.add_project("p", "/p".as_ref(), None);
        (0..MESSAGES).map(|_| t3.add_thread(&project, "waiting")).collect::<Vec<_>>()
    };
    let (offline_threads, busy_threads) = (add_threads(&offline), add_threads(&busy));
    for thread in &busy_threads {
        busy.send(thread, "HOLD");
    }
    // Wherever the engine might read it, so large a file stands out from its reading of the database.
    user.write(&user.config(), fs::read_to_string(user.config()).unwrap() + &" ".repeat(PADDING));
    let log = user.path("debug.log");
    let mut engine = user.command(&["watch-run", "--log-level", "debug"]);
    let mut engine = engine.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
    eventually("the engine runs", || user.engine_pid().is_some());
    eventually("all machines answer", || user.run(&["overview"])["complete"] == true);
    offline.stop();
    crate::comes_to_fail(user, &["list", "--env", "offline"], "SERVER_UNREACHABLE");
    for (machine, threads) in [("offline", &offline_threads), ("busy", &busy_threads)] {
        for thread in threads {
            scene.send(&format!("{machine}:{thread}"), "later", &["--enqueue"]);
        }
    }
    let events = user.stream(&["events"]);
    let change = |title: &str| {
        t3.rename(&thread, title);
        while !events.text().contains(title) {}
    };
    while !events.text().contains("synchronized") {}
    change("the first title");
    let count = |line: &str| fs::read_to_string(&log).unwrap().matches(line).count();
    let looks = || count("looking at a message");
    let readings = || count("reading the configuration");
    let bytes_read = || {
        let counters = fs::read_to_string(format!("/proc/{}/io", engine.id())).unwrap();
        counters.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };

    let (looks_before, bytes_before) = (looks(), bytes_read());
    let readings_before = readings();
    assert!(looks_before >= 2 * MESSAGES && readings_before > 0);
    for number in 0..CHANGES {
        change(&format!("title {number}."));
    }
    assert_eq!(readings(), readings_before);
    assert!(bytes_read() - bytes_before < PADDING * CHANGES / 4, "{} bytes", bytes_read() - bytes_before);
    // Messages for a busy thread also look again by the clock. Either kind woken by each change is twice this.
    assert!(looks() - looks_before < MESSAGES * CHANGES / 2, "{} looks", looks() - looks_before);

    offline.restart_on_same_port();
    eventually("every message arrives", || offline.arrivals().len() == MESSAGES);
    drop(events);
    user.run(&["service", "stop"]);
    engine.wait().unwrap();
}
