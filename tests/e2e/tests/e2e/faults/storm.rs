//! Queued messages and watchers on two machines, through every fault at once.

use std::{
    collections::{HashMap, HashSet},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::{Value, json};
use t3_sim::{Arrival, Protocol, Sim};
use t3threads_e2e::{Mcp, User, eventually};

use super::{
    chaos::{Chaos, Fault, GENTLE},
    insist, prompt_of, seeds, size, transcript,
};
use crate::each;

const CLIENTS: usize = 4;
const NAMES: [&str; 2] = ["local", "studio"];

#[derive(Clone)]
struct Thread<'a> {
    t3: &'a Sim,
    id: String,
    reference: String,
}

/// A watcher, and the thread that it must not fire before.
struct Watch<'a> {
    id: String,
    parent: &'a Thread<'a>,
    target: &'a Thread<'a>,
}

/// Threads that are on the two machines in turn.
fn threads<'a>(machines: &'a [(Sim, String); 2], title: &str, count: usize) -> Vec<Thread<'a>> {
    let thread = |number: usize| {
        let (t3, project) = &machines[number % 2];
        let id = t3.add_thread(project, &format!("{title} {number}"));
        Thread { t3, reference: format!("{}:{id}", NAMES[number % 2]), id }
    };
    (0..count).map(thread).collect()
}

fn enqueue(client: &mut Mcp, to: &Thread, number: usize) {
    let (prompt, request) = (format!("number {number}"), format!("{} {number}", to.id));
    let arguments = json!({"thread": to.reference, "prompt": prompt, "externalCaller": "bot", "enqueue": true, "requestId": request});
    insist(|| client.call("send", arguments.clone()));
}

/// What other clients of T3 do meanwhile. An edit, in T3, is a revert and a new message.
fn churn(threads: &mut Vec<Thread>, rng: &mut Rng) {
    let at = rng.usize(..threads.len());
    let Thread { t3, id, .. } = &threads[at];
    let archived = !t3.row(id)["archivedAt"].is_null();
    match rng.u8(..20) {
        _ if archived => t3.unarchive(id),
        0..10 => (0..rng.u8(1..6)).for_each(|_| t3.add_turn(id, "go", &format!("reply {}", rng.u32(..)))),
        10..16 => {
            t3.revert(id, (t3.messages(id).len() / 4).max(1));
            if rng.bool() {
                t3.add_turn(id, &format!("edited {}", rng.u32(..)), "again");
            }
        }
        16 => t3.rename(id, &format!("renamed {}", rng.u32(..))),
        17 if threads.len() > 4 => {
            t3.delete(id);
            threads.remove(at);
        }
        _ => t3.archive(id),
    }
}

fn survive(seed: u64) {
    let (recipient_count, per_recipient, watcher_count) = size((12, 15, 24), (200, 50, 1_000));
    let gap = Duration::from_millis(size(400, 5_000));
    let (user, mut rng, began) = (&User::default(), Rng::with_seed(seed), Instant::now());
    println!("seed {seed}, in {}", user.state().display());
    let machines = &[(".t3", Protocol::One), ("studio", Protocol::Two)].map(|(home, protocol)| {
        let t3 = Sim::start(protocol, &user.path(home));
        let project = t3.add_project("p", "/p".as_ref(), None);
        (t3, project)
    });
    let sims = machines.each_ref().map(|(t3, _)| t3);
    user.configure("studio", json!({"home": "~/studio"}));
    let recipients = threads(machines, "recipient", recipient_count);
    let (late, parents) = (threads(machines, "late", 2), threads(machines, "parent", size(3, 21)));
    let gates = threads(machines, "gate", size(6, 90));
    let mut churned = threads(machines, "churned", 8);
    for Thread { t3, id, .. } in &recipients {
        t3.send(id, "HOLD");
        t3.say(id, "working");
    }
    let gate_conditions = ["changed", "all-completed", "any-error"].into_iter().cycle();
    let gates: Vec<_> = gates.iter().zip(gate_conditions).collect();
    user.run(&["list", "--env", "all"]);
    let mut chaos = Chaos::new(user, sims.into(), rng.fork());

    // First everything piles up behind turns that do not end.
    let pile_up = |share: usize, mut rng: Rng| {
        let mut client = Mcp::connect(user);
        let share: Vec<_> = recipients.iter().skip(share).step_by(CLIENTS).collect();
        (0..per_recipient).for_each(|number| share.iter().for_each(|to| enqueue(&mut client, to, number)));
        let watch = |number: usize| {
            let (target, condition) = match number % 4 {
                0 => (share[rng.usize(..share.len())], "all-idle"),
                _ => gates[rng.usize(..gates.len())],
            };
            let parent = &parents[rng.usize(..parents.len())];
            let arguments = json!({
                "threads": [target.reference], "caller": parent.reference, "condition": condition,
                "expiresInHours": 1000,
            });
            let id = insist(|| client.call("watch", arguments.clone()))["id"].as_str().unwrap().into();
            Watch { id, parent, target }
        };
        (0..watcher_count / CLIENTS).map(watch).collect::<Vec<_>>()
    };
    let watches: Vec<Watch> = chaos.during(GENTLE, gap, || {
        thread::scope(|scope| {
            let forks = (0..CLIENTS).map(|share| (share, rng.fork()));
            let clients: Vec<_> =
                forks.map(|(share, rng)| scope.spawn(move || pile_up(share, rng))).collect();
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        })
    });
    let arrivals = || sims.map(Sim::arrivals).concat();
    let is_message = |arrival: &Arrival| arrival.text.starts_with("[t3threads external");
    assert!(!arrivals().iter().any(is_message), "sent into a running turn");
    println!("queued after {:.0?}", began.elapsed());

    recipients.iter().for_each(|thread| thread.t3.finish(&thread.id, "over"));
    let total = (recipients.len() + late.len()) * per_recipient;
    let mut opened: HashMap<&str, Instant> = HashMap::new();
    chaos.during(&[GENTLE, &[Fault::Restart, Fault::Crash]].concat(), gap, || {
        let (mut client, mut shut) = (Mcp::connect(user), gates.clone());
        let (mut sent_late, mut arrived) = (0, 0);
        while arrived < total || !shut.is_empty() {
            // These keep pace with the delivery.
            while sent_late < per_recipient && sent_late <= arrived / recipients.len() {
                late.iter().for_each(|to| enqueue(&mut client, to, sent_late));
                sent_late += 1;
            }
            while shut.len() * total > gates.len() * total.saturating_sub(arrived) {
                let (Thread { t3, id, .. }, condition) = shut.swap_remove(rng.usize(..shut.len()));
                opened.insert(id, Instant::now());
                match condition {
                    "changed" => t3.rename(id, "open"),
                    "all-completed" => t3.add_turn(id, "go", "done"),
                    _ => t3.send_scripted(id, "go", "FAIL"),
                }
            }
            let before = arrived;
            eventually("another message arrives", || {
                thread::sleep(Duration::from_millis(size(30, 300)));
                churn(&mut churned, &mut rng);
                arrived = arrivals().into_iter().filter(is_message).count();
                arrived > before || arrived >= total
            });
            if arrived / 1_000 > before / 1_000 {
                println!("{arrived} have arrived after {:.0?}", began.elapsed());
            }
        }
    });
    let records = |list: &str, key: &str| user.run(&[list, "--details"])[key].as_array().unwrap().clone();
    eventually("the outbox is empty", || {
        records("queued", "messages").iter().all(|message| message.get("waitingFor").is_none())
    });
    let mut shown = None;
    eventually("every watcher is delivered", || {
        let left =
            records("watchers", "watchers").into_iter().find(|watcher| watcher["status"] != "delivered");
        let summary =
            left.map(|it| format!("{} {} {} {}", it["status"], it["condition"], it["refs"], it["errors"]));
        if let Some(summary) = summary.as_ref().filter(|_| summary != shown) {
            println!("waiting for a watcher: {summary}");
        }
        shown = summary;
        shown.is_none()
    });
    println!("delivered after {:.0?}, through {:?}", began.elapsed(), chaos.counts);

    let (arrivals, messages) = (arrivals(), records("queued", "messages"));
    let early: Vec<_> = arrivals.iter().filter(|arrival| arrival.while_busy).collect();
    assert!(early.is_empty(), "{early:#?}");
    assert_eq!((messages.len(), records("watchers", "watchers").len()), (total, watcher_count));
    let dropped = check_messages(recipients.iter().chain(&late), per_recipient, &arrivals, &messages);
    for thread in &recipients {
        opened.insert(&thread.id, arrivals.iter().rfind(|arrival| arrival.thread == thread.id).unwrap().at);
    }
    check_watchers(&watches, &opened, &arrivals);
    let compared = check_mirror(user, sims, &churned);
    assert!(!sims.iter().any(|t3| t3.wedged()));
    println!(
        "{total} messages and {watcher_count} watchers arrived once and in order. T3 dropped {dropped} as it restarted, and each was reported. {compared} threads equal T3's."
    );
}

#[track_caller]
fn ran(thread: &Thread) -> Vec<String> {
    let said = thread.t3.messages(&thread.id).into_iter();
    said.filter(|(role, _)| role == "user").map(|(_, text)| text).collect()
}

/// Gives the number that T3 accepted and then dropped.
fn check_messages<'a>(
    recipients: impl Iterator<Item = &'a Thread<'a>>,
    per_recipient: usize,
    arrivals: &[Arrival],
    messages: &[Value],
) -> usize {
    let failed: Vec<_> = messages.iter().filter(|message| message["status"] != "accepted").collect();
    assert!(failed.iter().all(|message| message["error"]["code"] == "MESSAGE_NOT_RUN"), "{failed:#?}");
    let prompts: Vec<_> = (0..per_recipient).map(|number| format!("number {number}")).collect();
    for thread in recipients {
        let arrived = arrivals.iter().filter(|arrival| arrival.thread == thread.id);
        assert_eq!(Vec::from_iter(arrived.map(|arrival| prompt_of(&arrival.text))), prompts);
        let ran = ran(thread);
        for prompt in &prompts {
            let is_this = |message: &&Value| {
                message["threadId"] == thread.id && message["request"]["prompt"] == **prompt
            };
            let has_run = ran.iter().any(|text| prompt_of(text) == prompt);
            assert_ne!(has_run, failed.iter().any(is_this), "{prompt} to {}", thread.reference);
        }
    }
    failed.len()
}

/// `opened` says by thread when a watcher of it could first have fired.
fn check_watchers(watches: &[Watch], opened: &HashMap<&str, Instant>, arrivals: &[Arrival]) {
    for Watch { id, parent, target } in watches {
        let heading = format!("[t3threads watcher {id}]\nThe condition matched");
        assert_eq!(ran(parent).concat().matches(&heading).count(), 1, "{id}");
        let first =
            arrivals.iter().find(|arrival| arrival.thread == parent.id && arrival.text.contains(&heading));
        assert!(first.unwrap().at > opened[&*target.id], "{id} fired early");
    }
}

/// Compares the copy with one made afresh, and that with the simulator's own account.
fn check_mirror(user: &User, sims: [&Sim; 2], churned: &[Thread]) -> usize {
    let newcomer = User::default();
    for (name, t3) in NAMES.into_iter().zip(sims) {
        newcomer.configure(name, json!({"home": t3.home()}));
        eventually("T3 is at rest", || !t3.thread_ids().iter().any(|id| t3.busy(id)));
    }
    let rows = |user: &User, flag: &str| {
        let list = user.run(&["list", "--env", "all", "--details", flag]);
        let [references, titles, times] =
            ["ref", "title", "updatedAt"].map(|field| each(&list, "threads", field));
        HashSet::<_>::from_iter(references.into_iter().zip(titles.into_iter().zip(times)))
    };
    eventually("the same rows", || {
        let all = rows(user, "--archived");
        all.len() == sims.map(Sim::thread_ids).concat().len() && all == rows(&newcomer, "--archived")
    });
    let listed = rows(user, "--no-archived");
    assert_eq!(listed, rows(&newcomer, "--no-archived"));
    for (reference, _) in &listed {
        let read = |user: &User| {
            insist(|| User::outcome(&mut user.json(&["read", reference, "--all"])))["messages"].take()
        };
        eventually(reference, || read(user) == read(&newcomer));
        if let Some(Thread { t3, id, .. }) = churned.iter().find(|thread| thread.reference == *reference) {
            assert_eq!(
                transcript(user, reference),
                Some(t3.messages(id).into_iter().map(|(_, text)| text).collect())
            );
        }
    }
    listed.len()
}

#[test]
fn nothing_is_lost_doubled_reordered_or_early_and_the_copy_equals_t3() {
    seeds().for_each(survive);
}
