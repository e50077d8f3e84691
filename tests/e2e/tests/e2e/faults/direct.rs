//! Messages that are sent at once, under random faults: none lost, doubled or reordered.

use std::{thread, time::Duration};

use fastrand::Rng;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use super::{
    chaos::{Chaos, Fault::*},
    insist, prompt_of, seeds, size,
};
use crate::{Scene, sending};

fn survive(protocol: Protocol, seed: u64) {
    println!("seed {seed}");
    let scene = Scene::new(protocol);
    let Scene { user, t3, .. } = &scene;
    let (thread, mut rng) = (scene.thread("direct"), Rng::with_seed(seed));
    let names: Vec<_> = (0..size(30, 200)).map(|number| format!("number {number}")).collect();
    let faults = [Kill, LostReceipt, LostCommand, CutSocket, Restart];
    Chaos::new(user, vec![t3], rng.fork()).during(&faults, Duration::from_millis(250), || {
        for name in &names {
            insist(|| {
                match User::outcome(&mut user.json(&sending(&thread, name, &["--request-id", name]))) {
                    // A repeat does not send anew what T3 holds in its queue.
                    Err(error) if error["code"] == "MESSAGE_NOT_RUN" => Ok(error),
                    outcome => outcome.inspect_err(|error| println!("{name}: {}", error["code"])),
                }
            });
            thread::sleep(Duration::from_millis(rng.u64(..40)));
        }
    });

    // T3 itself drops a message that it has accepted if it restarts before the turn begins.
    let reported = || user.run(&["queued", "--details"])["messages"].as_array().unwrap().clone();
    let arrived = || Vec::from_iter(scene.received(&thread).iter().map(|text| prompt_of(text).to_owned()));
    eventually("each has run or is reported", || {
        let (reported, arrived) = (reported(), arrived());
        let was_reported =
            |name: &String| reported.iter().any(|message| message["request"]["prompt"] == **name);
        names.iter().all(|name| arrived.contains(name) || was_reported(name))
    });
    assert!(
        reported().iter().all(|message| message["error"]["code"] == "MESSAGE_NOT_RUN"),
        "{:?}",
        reported()
    );
    let arrived = arrived();
    assert_eq!(arrived, Vec::from_iter(names.into_iter().filter(|name| arrived.contains(name))));
    assert!(!t3.wedged());
}

#[test]
fn direct_messages_survive_random_faults_on_protocol_1() {
    seeds().for_each(|seed| survive(Protocol::One, seed));
}

#[test]
fn direct_messages_survive_random_faults_on_protocol_2() {
    seeds().for_each(|seed| survive(Protocol::Two, seed));
}
