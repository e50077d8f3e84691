//! The event stream.

use serde_json::Value;
use t3_sim::Protocol;
use t3threads_e2e::eventually;

use crate::Scene;

fn brief(event: &Value) -> String {
    let parts = ["type", "title", "status", "reason", "state"].map(|key| event[key].as_str());
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn is_synchronized(event: &Value) -> bool {
    event["type"] == "synchronized"
}

#[test]
fn the_stream_opens_with_the_state_and_carries_on_through_restarts() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("work");
        let stream = user.stream(&["events", "--state"]);
        let opening: Vec<_> = stream.until(is_synchronized).iter().map(brief).collect();
        assert_eq!(opening, ["thread work completed", "machine live", "synchronized"]);
        let expect = |wanted: &str| stream.until(|event| brief(event) == wanted).pop().unwrap();

        t3.send(&thread, "HOLD");
        assert_eq!(expect("thread work running")["ref"], format!("local:{thread}"));
        user.kill_engine();
        t3.finish(&thread, "ok");
        assert_eq!(expect("thread work completed")["attention"], "done");
        t3.stop();
        assert!(expect("machine offline")["lastSeenAt"].is_string());
        t3.restart();
        expect("machine live");
        t3.archive(&thread);
        expect("thread-removed archived");
        t3.delete(&thread);
        expect("thread-removed deleted");
    }
}

#[test]
fn a_cursor_gives_exactly_what_changed_while_nobody_listened() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let [_, renamed, deleted] = ["untouched", "renamed", "deleted"].map(|title| scene.thread(title));
        let once = |arguments: &[&str]| {
            user.stream(&[&["events", "--once"], arguments].concat()).until(is_synchronized)
        };
        let opening = once(&[]);
        assert_eq!(opening.iter().map(brief).collect::<Vec<_>>(), ["machine live", "synchronized"]);

        user.run(&["service", "stop"]);
        t3.rename(&renamed, "new name");
        t3.delete(&deleted);
        let missed: Vec<_> =
            once(&["--after", &opening[1]["cursor"].to_string()]).iter().map(brief).collect();
        assert_eq!(
            missed,
            ["thread new name completed", "thread-removed deleted", "machine live", "synchronized"]
        );

        let cursor = once(&[]).pop().unwrap()["cursor"].to_string();
        user.configure("added", serde_json::json!({"home": "~/nowhere"}));
        assert_eq!(once(&["--after", &cursor])[0]["type"], "reset");
        user.configure("added", Value::Null);

        let from_elsewhere: Vec<_> = once(&["--after", "12"]).iter().map(brief).collect();
        assert_eq!((&*from_elsewhere[0], from_elsewhere.len()), ("reset", 5));
    }
}

#[test]
fn nothing_is_lost_between_the_opening_state_and_the_stream() {
    let scene = Scene::new(Protocol::Two);
    let stream = scene.user.stream(&["events", "--state"]);
    for number in 0..200 {
        scene.t3.add_thread(&scene.project, &number.to_string());
        std::thread::sleep(std::time::Duration::from_millis(3));
    }
    let mut titles = std::collections::HashSet::new();
    while titles.len() < 200 {
        titles.extend(stream.json()["title"].as_str().map(str::to_owned));
    }
    let studio = scene.user.path("studio");
    let t3 = t3_sim::Sim::start(Protocol::One, &studio);
    t3.add_thread(&t3.add_project("p", &studio, None), "there");
    scene.user.configure("studio", serde_json::json!({"home": studio}));
    stream.until(|event| event["title"] == "there");
    scene.user.configure("studio", Value::Null);
    stream.until(|event| event["type"] == "machine-removed");
    eventually("the socket closes", || t3.open_sockets() == 0);
}
