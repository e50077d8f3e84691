//! What goes wrong in weeks of running. `make faults` runs these at full size.

mod chaos;
mod direct;
mod doubts;
mod fixture;
mod following;
mod load;
mod server;
mod storage;
mod storm;
#[cfg(target_os = "linux")]
mod time;
mod undecodable;

use std::env;

use serde_json::Value;
use t3threads_e2e::{User, eventually};

use crate::{Scene, column};

/// Chooses by `T3THREADS_FAULTS=full`.
fn size<T>(quick: T, full: T) -> T {
    if env::var("T3THREADS_FAULTS").is_ok_and(|size| size == "full") { full } else { quick }
}

/// `T3THREADS_FAULT_SEEDS=50` runs more of them, and `7-7` the seventh alone.
fn seeds() -> std::ops::RangeInclusive<u64> {
    let text = env::var("T3THREADS_FAULT_SEEDS").unwrap_or("1".into());
    let (first, last) = text.split_once('-').unwrap_or(("1", &text));
    first.parse().unwrap()..=last.parse().unwrap()
}

/// Repeats a request as a careful caller would, until it has its answer.
#[track_caller]
fn insist(mut request: impl FnMut() -> Result<Value, Value>) -> Value {
    let mut answer = None;
    eventually("the request succeeds", || {
        answer = request().ok();
        answer.is_some()
    });
    answer.unwrap()
}

/// A message without its header.
fn prompt_of(text: &str) -> &str {
    text.rsplit("\n\n").next().unwrap()
}

fn transcript(user: &User, thread: &str) -> Option<Vec<String>> {
    let read = User::outcome(&mut user.json(&["read", thread, "--all"])).ok()?;
    Some(column(&read["messages"], "text"))
}

/// Two queued messages and a watcher, which wait for one thread's turn to end.
struct Backlog {
    busy: String,
    parent: String,
    watcher: String,
}

impl Backlog {
    fn new(scene: &Scene) -> Self {
        let (busy, parent) = (scene.busy_thread("busy"), scene.thread("parent"));
        scene.reaches(&busy, "running");
        for prompt in ["first", "second"] {
            scene.send(&busy, prompt, &["--enqueue", "--request-id", prompt]);
        }
        let watch = ["watch", "--caller", &parent, "--condition", "all-completed", "--threads", &busy];
        let watcher = scene.user.run(&watch)["id"].as_str().unwrap().into();
        Self { busy, parent, watcher }
    }

    /// Ends the turn if it still runs, and checks that all arrives once and in order, with no command's help.
    #[track_caller]
    fn arrives(&self, scene: &Scene, later: &[&str]) {
        if scene.t3.busy(&self.busy) && scene.received(&self.busy).is_empty() {
            scene.t3.finish(&self.busy, "over");
        }
        let fired = |text: &&String| text.contains(&self.watcher) && text.contains("The condition matched");
        eventually("the watcher fires", || scene.received(&self.parent).iter().any(|text| fired(&text)));
        assert_eq!(scene.received(&self.parent).iter().filter(fired).count(), 1);
        let received = scene.received(&self.busy);
        let prompts: Vec<_> = received.iter().map(|text| prompt_of(text)).collect();
        assert_eq!(prompts, [&["first", "second"], later].concat());
    }
}
