//! All that one server knows, and the one path by which a change is recorded.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Map, Value};

use crate::clock::{self, Millis};
use crate::commands::Receipt;
use crate::model::{AgentSession, Body, Item, Project, Thread};
use crate::script::{Event, Journal};
use crate::turns::Timer;
use crate::{Faults, Protocol, Terminal, new_id};

/// A thread and one of its turns, by position. Neither list ever shrinks.
#[derive(Clone, Copy, PartialEq)]
pub struct At {
    pub thread: usize,
    pub turn: usize,
}

/// A client's message, as it first reached the server.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub thread: String,
    pub text: String,
    pub at: Instant,
    /// A turn was under way or about to start.
    pub while_busy: bool,
}

/// What a copy of T3's database holds.
pub struct Backup {
    sequence: u64,
    projects: Vec<Project>,
    threads: Vec<Thread>,
    receipts: HashMap<String, Receipt>,
}

pub struct World {
    pub protocol: Protocol,
    pub home: PathBuf,
    pub environment_id: String,
    pub label: String,
    pub started_at: Millis,
    pub sequence: u64,
    pub projects: Vec<Project>,
    /// Each with the sequence of its deletion.
    pub deleted_projects: Vec<(String, u64)>,
    pub threads: Vec<Thread>,
    pub terminals: Vec<Terminal>,
    pub receipts: HashMap<String, Receipt>,
    pub timers: Vec<Timer>,
    /// The branches that exist in every project. The first is checked out.
    pub refs: Vec<String>,
    /// The branches that have moved on from the commit that all machines share, with their commits.
    pub commits: HashMap<String, String>,
    /// Replaces keys of the default settings.
    pub settings: Map<String, Value>,
    /// The answer to `server.getHostResources`. Without one, the server is too old to know that method.
    pub load: Option<Value>,
    pub faults: Faults,
    pub wedged: bool,
    /// Where the agent notes what it hears and does, if a test has asked for that.
    pub journal: Option<Journal>,
    pub arrivals: Vec<Arrival>,
    /// Sockets that opened under a lower number pass nothing any more.
    pub network: u64,
    /// Shell streams hold their updates back until then.
    pub quiet_until: Instant,
    positions: HashMap<String, usize>,
    serial: u64,
}

impl World {
    pub fn new(protocol: Protocol, home: &Path, environment_id: String) -> World {
        World {
            protocol,
            home: home.to_owned(),
            label: format!("sim-{environment_id:.4}"),
            environment_id,
            sequence: 0,
            projects: Vec::new(),
            deleted_projects: Vec::new(),
            threads: Vec::new(),
            terminals: Vec::new(),
            receipts: HashMap::new(),
            timers: Vec::new(),
            refs: vec!["main".into()],
            commits: HashMap::new(),
            settings: Map::new(),
            load: None,
            started_at: 0,
            faults: Faults::default(),
            wedged: false,
            journal: None,
            arrivals: Vec::new(),
            network: 0,
            quiet_until: Instant::now(),
            positions: HashMap::new(),
            serial: 0,
        }
    }

    pub fn back_up(&self) -> Backup {
        let (projects, threads, receipts) =
            (self.projects.clone(), self.threads.clone(), self.receipts.clone());
        Backup { sequence: self.sequence, projects, threads, receipts }
    }

    pub fn restore(&mut self, backup: Backup) {
        Backup {
            sequence: self.sequence,
            projects: self.projects,
            threads: self.threads,
            receipts: self.receipts,
        } = backup;
        self.positions =
            self.threads.iter().enumerate().map(|(position, thread)| (thread.id.clone(), position)).collect();
        self.timers.clear();
    }

    pub fn skew(&self) -> Millis {
        self.faults.clock_skew_seconds * 1000
    }

    pub fn now(&self) -> Millis {
        clock::real_now() + self.skew()
    }

    pub fn position(&self, thread_id: &str) -> Option<usize> {
        self.positions.get(thread_id).copied()
    }

    pub fn thread(&self, id: &str) -> Option<&Thread> {
        self.position(id).map(|thread| &self.threads[thread])
    }

    pub fn project(&self, id: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.id == id)
    }

    /// The folder that a thread's agent works in.
    pub fn folder<'a>(&'a self, thread: &'a Thread) -> &'a str {
        let root = || self.project(&thread.project).map_or("", |project| &project.root);
        thread.worktree.as_deref().unwrap_or_else(root)
    }

    pub fn note(&self, event: Event, prompt: &str, detail: &str) {
        if let Some(journal) = &self.journal {
            journal.note(event, prompt, detail);
        }
    }

    pub fn note_heard(&self, thread: usize, text: &str) {
        self.note(Event::Heard, text, self.folder(&self.threads[thread]));
    }

    pub fn knows_provider(&self, model: &Value) -> bool {
        let instance = model["instanceId"].as_str().unwrap_or_default();
        let configured = self.settings.get("providerInstances").and_then(|all| all.get(instance));
        matches!(instance, "codex" | "claudeAgent") || configured.is_some()
    }

    pub fn insert(&mut self, thread: Thread) -> usize {
        let position = self.threads.len();
        self.positions.insert(thread.id.clone(), position);
        self.threads.push(thread);
        self.threads[position].created_at = self.touch(position);
        position
    }

    /// Makes subscribers receive the thread again.
    pub fn publish(&mut self, thread: usize) {
        self.sequence += 1;
        self.threads[thread].sequence = self.sequence;
    }

    /// Records a change that moves `updatedAt`, and returns its time.
    pub fn touch(&mut self, thread: usize) -> Millis {
        self.publish(thread);
        let skew = self.skew();
        let thread = &mut self.threads[thread];
        thread.clock = clock::real_now().max(thread.clock + 1);
        thread.updated_at = thread.clock + skew;
        thread.updated_at
    }

    /// Adds an item as part of the last change to its thread.
    pub fn push(&mut self, at: At, id: String, body: Body) {
        self.serial += 1;
        let thread = &mut self.threads[at.thread];
        let item = Item { id, serial: self.serial, at: thread.updated_at, body };
        thread.turns[at.turn].items.push(item);
    }

    /// Adds an item as a change of its own.
    pub fn add(&mut self, at: At, body: Body) {
        self.touch(at.thread);
        self.push(at, new_id(), body);
    }

    /// Sets the agent's session as part of the last change to its thread.
    pub fn set_session(&mut self, thread: usize, status: &'static str, error: Option<&str>) {
        let thread = &mut self.threads[thread];
        let error = error.map(str::to_owned);
        // A new runtime mode shows only once the session is up again.
        let old = thread.session.take().filter(|_| status == "starting");
        let runtime_mode = old.map_or_else(|| thread.runtime_mode.clone(), |old| old.runtime_mode);
        thread.session = Some(AgentSession { status, error, runtime_mode, updated_at: thread.updated_at });
    }
}

impl std::ops::Index<At> for World {
    type Output = crate::model::Turn;

    fn index(&self, at: At) -> &Self::Output {
        &self.threads[at.thread].turns[at.turn]
    }
}

impl std::ops::IndexMut<At> for World {
    fn index_mut(&mut self, at: At) -> &mut Self::Output {
        &mut self.threads[at.thread].turns[at.turn]
    }
}
