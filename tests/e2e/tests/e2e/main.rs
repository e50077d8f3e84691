//! End-to-end tests: the real helper and engine against simulated T3 servers.

mod answering;
mod balancing;
mod command_line;
mod config_edits;
mod connect;
mod connection;
mod copied_homes;
mod events;
mod faults;
mod fleet;
mod hosting;
mod identity;
mod input;
mod machines;
mod managing;
mod mcp;
mod mirror;
mod newer_t3;
mod outside;
mod overlap;
mod pairing;
mod projects;
mod reading;
mod security;
mod sending;
mod starting;
mod switching;
mod terminals;
mod waiting;
mod watching;

use serde_json::Value;
use t3_sim::{NewThread, Protocol, Sim};
use t3threads_e2e::{User, assert_mentions, eventually};

/// A user whose local T3 has one project.
struct Scene {
    user: User,
    t3: Sim,
    project: String,
}

impl Scene {
    fn new(protocol: Protocol) -> Self {
        println!("{protocol:?}");
        let user = User::default();
        let t3 = user.local(protocol);
        let project = t3.add_project("shop", &user.path("code/shop"), Some("git.example/shop"));
        Self { user, t3, project }
    }

    fn on_both_protocols() -> impl Iterator<Item = Self> {
        Protocol::BOTH.into_iter().map(Self::new)
    }

    /// A thread with one finished turn.
    fn thread(&self, title: &str) -> String {
        let thread = self.t3.add_thread(&self.project, title);
        self.t3.add_turn(&thread, &format!("About {title}"), &format!("Finished {title}"));
        thread
    }

    /// A thread in the middle of a turn that lasts until `finish`.
    fn busy_thread(&self, title: &str) -> String {
        let thread = self.thread(title);
        self.t3.send(&thread, "HOLD");
        self.t3.say(&thread, "working");
        thread
    }

    /// A new thread in plan mode.
    fn planning_thread(&self) -> String {
        let (project, interaction_mode) = (self.project.clone(), Some("plan".into()));
        self.t3.add_thread_with(NewThread {
            project,
            title: "plan".into(),
            interaction_mode,
            ..NewThread::default()
        })
    }

    /// A new thread whose provider T3 lacks, so that no turn can start.
    fn broken_thread(&self) -> String {
        let (project, model) =
            (self.project.clone(), Some(serde_json::json!({"instanceId": "gone", "model": "m"})));
        self.t3.add_thread_with(NewThread { project, title: "broken".into(), model, ..NewThread::default() })
    }

    /// What t3threads has sent to a thread.
    fn received(&self, thread: &str) -> Vec<String> {
        let texts =
            self.t3.messages(thread).into_iter().filter(|(role, _)| role == "user").map(|(_, text)| text);
        texts.filter(|text| text.starts_with("[t3threads ")).collect()
    }

    /// Waits until a thread has got this many messages from t3threads, and gives the last.
    #[track_caller]
    fn receives(&self, thread: &str, count: usize) -> String {
        eventually("a message arrives", || self.received(thread).len() >= count);
        let mut received = self.received(thread);
        assert_eq!(received.len(), count, "{received:#?}");
        received.pop().unwrap()
    }

    /// Sends as an integration.
    #[track_caller]
    fn send(&self, thread: &str, prompt: &str, flags: &[&str]) -> Value {
        self.user.run(&sending(thread, prompt, flags))
    }

    fn message(&self, sent: &Value) -> Value {
        self.user.run(&["queued", "--id", sent["commandId"].as_str().unwrap()])["messages"][0].clone()
    }

    fn titles(&self, arguments: &[&str]) -> Vec<String> {
        let mut titles = each(&self.user.run(arguments), "threads", "title");
        titles.sort();
        titles
    }

    #[track_caller]
    fn reaches(&self, thread: &str, state: &str) -> Value {
        self.user.await_state(thread, state)
    }
}

/// Adds a project and a thread with one finished turn, and gives the thread.
fn furnish(t3: &Sim, title: &str) -> String {
    let thread = t3.add_thread(&t3.add_project("p", "/p".as_ref(), None), title);
    t3.add_turn(&thread, &format!("About {title}"), &format!("Finished {title}"));
    thread
}

/// The code of a command's failure, or null.
fn code(user: &User, arguments: &[&str]) -> Value {
    User::outcome(&mut user.json(arguments)).err().unwrap_or_default()["code"].clone()
}

/// Waits until a command fails with this code, and gives its message.
#[track_caller]
fn comes_to_fail(user: &User, arguments: &[&str], code: &str) -> String {
    let mut error = Value::Null;
    eventually(code, || {
        error = User::outcome(&mut user.json(arguments)).err().unwrap_or_default();
        error["code"] == code
    });
    error["message"].as_str().unwrap().into()
}

fn sending<'a>(thread: &'a str, prompt: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&["send", thread, "--external-caller", "bot", "--prompt", prompt], flags].concat()
}

/// One field of every entry in a list.
fn column(list: &Value, field: &str) -> Vec<String> {
    let entries = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    entries.iter().map(|entry| entry[field].as_str().unwrap_or("-").to_owned()).collect()
}

/// One field of every entry in every machine's list.
fn each(result: &Value, list: &str, field: &str) -> Vec<String> {
    result["results"].as_array().unwrap().iter().flat_map(|machine| column(&machine[list], field)).collect()
}
