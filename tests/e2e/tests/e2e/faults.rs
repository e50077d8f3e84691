//! Delivery under random faults: nothing lost, doubled, reordered or early.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fastrand::Rng;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use crate::{Scene, sending};

/// `T3THREADS_FAULT_SEEDS=50` runs more of them.
fn seeds() -> std::ops::RangeInclusive<u64> {
    1..=std::env::var("T3THREADS_FAULT_SEEDS").map_or(1, |count| count.parse().unwrap())
}

fn wreak(scene: &Scene, rng: &mut Rng) {
    match rng.u8(..10) {
        0..3 => scene.user.kill_engine(),
        3..5 => scene.t3.faults(|faults| faults.receipts_to_drop = 1),
        5..7 => scene.t3.faults(|faults| faults.commands_to_drop = 1),
        7..9 => scene.t3.cut_sockets(),
        _ => scene.t3.restart(),
    }
}

/// Repeats a command as a careful caller would, until it has its answer.
fn insist(user: &User, arguments: &[&str]) -> serde_json::Value {
    let mut answer = None;
    eventually("the command succeeds", || {
        answer = User::outcome(&mut user.json(arguments)).ok();
        answer.is_some()
    });
    answer.unwrap()
}

fn survive(protocol: Protocol, seed: u64) {
    println!("seed {seed}");
    let scene = Scene::new(protocol);
    let Scene { user, t3, .. } = &scene;
    let recipients = ["a", "b", "c"].map(|title| scene.thread(title));
    let (direct, parent, gate) = (scene.thread("direct"), scene.thread("parent"), scene.thread("gate"));
    user.run(&["list"]);
    let (mut rng, over) = (Rng::with_seed(seed), AtomicBool::new(false));
    let mut queued: HashMap<&str, Vec<String>> = HashMap::new();
    let (mut watchers, mut sent_directly) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let (scene, over, mut chaos) = (&scene, &over, rng.fork());
        scope.spawn(move || {
            while !over.load(Relaxed) {
                thread::sleep(Duration::from_millis(chaos.u64(20..250)));
                wreak(scene, &mut chaos);
            }
        });
        let _stop = Stop(over);
        for number in 0..90 {
            let (name, to) = (format!("number {number}"), &recipients[rng.usize(..3)]);
            match rng.u8(..10) {
                0..7 => {
                    insist(user, &sending(to, &name, &["--enqueue", "--request-id", &name]));
                    queued.entry(to).or_default().push(name);
                }
                7..9 => {
                    insist(user, &sending(&direct, &name, &["--request-id", &name]));
                    sent_directly.push(name);
                }
                _ => {
                    let created = insist(
                        user,
                        &["watch", "--caller", &parent, "--condition", "changed", "--threads", &gate],
                    );
                    watchers.push(created["id"].as_str().unwrap().to_owned());
                }
            }
            thread::sleep(Duration::from_millis(rng.u64(..40)));
        }
        assert!(scene.received(&parent).is_empty(), "woken early");
        t3.rename(&gate, "open");
        thread::sleep(Duration::from_secs(2));
    });
    t3.faults(|faults| (faults.receipts_to_drop, faults.commands_to_drop) = (0, 0));

    let records = |list: &str, key: &str| user.run(&[list, "--details"])[key].as_array().unwrap().clone();
    eventually("the outbox is empty", || {
        records("queued", "messages").iter().all(|message| message.get("waitingFor").is_none())
    });
    eventually("every watcher is delivered", || {
        records("watchers", "watchers").iter().all(|watcher| watcher["status"] == "delivered")
    });
    // T3 itself drops a message that it has accepted if it restarts before the turn begins.
    let reported: Vec<_> =
        records("queued", "messages").into_iter().filter(|message| message["status"] == "failed").collect();
    assert!(reported.iter().all(|message| message["error"]["code"] == "MESSAGE_NOT_RUN"), "{reported:?}");
    let was_reported = |name: &String| reported.iter().any(|message| message["request"]["prompt"] == **name);
    for (thread, names) in queued.into_iter().chain([(&*direct, sent_directly)]) {
        let arrived = || {
            scene
                .received(thread)
                .iter()
                .map(|text| text.rsplit("\n\n").next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let expected = || {
            names
                .iter()
                .filter(|name| !was_reported(name) || arrived().contains(name))
                .cloned()
                .collect::<Vec<_>>()
        };
        assert_eq!(arrived(), expected());
    }
    let notices = scene.received(&parent).concat();
    assert_eq!(records("watchers", "watchers").len(), watchers.len());
    assert!(watchers.iter().all(|id| notices.matches(id.as_str()).count() == 1), "{notices}");
    assert!(!t3.wedged());
}

/// Ends the faults, also when an assertion fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn delivery_survives_random_faults_on_protocol_1() {
    seeds().for_each(|seed| survive(Protocol::One, seed));
}

#[test]
fn delivery_survives_random_faults_on_protocol_2() {
    seeds().for_each(|seed| survive(Protocol::Two, seed));
}
