//! Projects, threads and turns, in a form that belongs to neither protocol.

use serde_json::{Value, json};

use crate::clock::Millis;

pub fn default_model() -> Value {
    json!({"instanceId": "codex", "model": "gpt-5.4"})
}

#[derive(Clone)]
pub struct Project {
    pub id: String,
    pub title: String,
    pub root: String,
    pub repository: Option<String>,
    pub created_at: Millis,
    pub sequence: u64,
    /// The branch and folder of each worktree made so far.
    pub worktrees: Vec<(String, String)>,
    /// A test made the project up. One that a client added is a repository only if its folder is.
    pub is_made_up: bool,
}

impl Project {
    pub fn is_repository(&self) -> bool {
        self.is_made_up || std::path::Path::new(&self.root).join(".git").exists()
    }
}

#[derive(Clone, Default)]
pub struct Thread {
    pub id: String,
    pub project: String,
    pub title: String,
    pub model: Value,
    pub runtime_mode: String,
    pub interaction_mode: String,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    /// A test made up the worktree, so it counts as being there.
    pub worktree_is_made_up: bool,
    /// Protocol 1's record of making the worktree.
    pub set_up: Option<SetUp>,
    /// Replaces keys of the row, to act out what other versions of T3 send.
    pub row_changes: Value,
    pub source: String,
    /// Set for a subagent.
    pub parent: Option<String>,
    pub root: Option<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub archived_at: Option<Millis>,
    pub deleted_at: Option<Millis>,
    pub settled_at: Option<Millis>,
    /// The user took the thread back from the settled shelf.
    pub reopened: bool,
    pub snoozed_at: Option<Millis>,
    pub snoozed_until: Option<Millis>,
    pub pinned_at: Option<Millis>,
    pub pin_order: Option<String>,
    pub visited_at: Option<Millis>,
    pub background_work: bool,
    /// The line of each file that its diffs show as changed.
    pub edited_line: usize,
    pub pull_requests: Vec<PullRequest>,
    pub session: Option<AgentSession>,
    pub turns: Vec<Turn>,
    /// The server's sequence at the last change.
    pub sequence: u64,
    /// The real time of the last change, which keeps quick changes a millisecond apart.
    pub clock: Millis,
}

#[derive(Clone, PartialEq)]
pub enum SetUp {
    Running,
    Done,
    Cancelled,
    Failed(String),
}

#[derive(Clone)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub linked_at: Millis,
    pub merged: bool,
}

/// The agent's process. Only protocol 1 shows it.
#[derive(Clone)]
pub struct AgentSession {
    pub status: &'static str,
    pub error: Option<String>,
    pub runtime_mode: String,
    pub updated_at: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Status {
    #[default]
    Queued,
    Preparing,
    Starting,
    Running,
    /// The agent has finished and the checkpoint is being saved.
    Waiting,
    Completed,
    Failed,
    Interrupted,
    Cancelled,
    RolledBack,
}

#[derive(Clone, Default)]
pub struct Turn {
    pub id: String,
    pub message_id: String,
    pub prompt: String,
    /// Protocol 1 lets a message name a model for its turn alone.
    pub model: Option<Value>,
    /// The `threadId` and `planId` of the plan that this turn carries out.
    pub source_plan: Option<Value>,
    pub status: Status,
    pub requested_at: Millis,
    /// None if the agent never saw the prompt.
    pub started_at: Option<Millis>,
    pub completed_at: Option<Millis>,
    pub items: Vec<Item>,
    /// It has left the queue, so its prompt is part of the protocol 2 transcript.
    pub dequeued: bool,
    pub held: bool,
    pub stop_requested: bool,
    /// Protocol 1 says `interrupted` only if the interrupt named the turn.
    pub reads_interrupted: bool,
    /// The agent is waiting on a `HOLD` cue or a request.
    pub holding: bool,
    pub wedged: bool,
    /// Protocol 1 has stored the message, and has yet to be asked for the turn.
    pub deferred: bool,
    /// Replaces the usual closing message.
    pub reply: Option<String>,
}

#[derive(Clone)]
pub struct Item {
    pub id: String,
    /// Orders items across turns, which backdated times cannot.
    pub serial: u64,
    pub at: Millis,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    User {
        text: String,
        intent: &'static str,
        source: String,
        /// A later message reused the id.
        overwritten: bool,
    },
    Assistant {
        text: String,
        last: bool,
    },
    Command,
    Edit(String),
    /// A tool call that stays in progress until its turn ends, named and shaped as Claude's are.
    Tool {
        name: String,
        input: Value,
    },
    Request {
        kind: RequestKind,
        state: RequestState,
    },
    Plan {
        implemented_at: Option<Millis>,
    },
    /// Protocol 2's card that asks for a secret. No request lies behind it.
    SecretCard,
    Workspace,
    StopRequested,
    Stopped,
    Failure(Failure),
    Checkpoint,
}

#[derive(Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    Provider,
    Crash,
    Start,
    Workspace,
    /// An answer to a request that was no longer open.
    Answer(RequestKind),
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestKind {
    Approval,
    /// An approval to use an app.
    Access,
    Question,
    /// A question that the agent does not wait on.
    Aside,
}

impl RequestKind {
    pub fn is_approval(self) -> bool {
        matches!(self, Self::Approval | Self::Access)
    }
}

#[derive(Clone, PartialEq)]
pub enum RequestState {
    Open,
    /// A decision, or answers by question id.
    Answered {
        answer: Value,
        at: Millis,
    },
    Cancelled,
}

impl Status {
    pub fn in_progress(self) -> bool {
        matches!(self, Status::Preparing | Status::Starting | Status::Running | Status::Waiting)
    }

    pub fn interruptible(self) -> bool {
        self.in_progress() && self != Status::Waiting
    }

    pub fn unfinished(self) -> bool {
        self.in_progress() || self == Status::Queued
    }
}

impl Item {
    pub fn is_open_request(&self) -> bool {
        matches!(self.body, Body::Request { state: RequestState::Open, .. })
    }
}

impl Turn {
    /// Whether the agent waits for an answer.
    pub fn has_open_request(&self) -> bool {
        let is_aside = |item: &Item| matches!(item.body, Body::Request { kind: RequestKind::Aside, .. });
        self.items.iter().any(|item| item.is_open_request() && !is_aside(item))
    }

    pub fn awaits_approval(&self) -> bool {
        let mut open = self.items.iter().filter(|item| item.is_open_request());
        open.any(|item| matches!(item.body, Body::Request { kind: RequestKind::Approval, .. }))
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.items.iter().find_map(|item| match &item.body {
            Body::Failure(failure) => Some(failure),
            _ => None,
        })
    }

    pub fn checkpoint(&self) -> Option<&Item> {
        self.items.iter().rfind(|item| matches!(item.body, Body::Checkpoint))
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter_map(|item| match &item.body {
            Body::Edit(path) => Some(path.as_str()),
            _ => None,
        })
    }
}

impl Thread {
    /// Whether the thread belongs in the shell.
    pub fn listed(&self) -> bool {
        self.archived_at.is_none() && self.deleted_at.is_none()
    }

    /// Protocol 1 never records that a set-up was cancelled.
    pub fn shows_set_up_as_running(&self) -> bool {
        matches!(self.set_up, Some(SetUp::Running | SetUp::Cancelled))
    }

    pub fn root_id(&self) -> &str {
        self.root.as_ref().unwrap_or(&self.id)
    }

    pub fn turn_in_progress(&self) -> Option<usize> {
        self.turns.iter().rposition(|turn| turn.status.in_progress())
    }

    /// The turn in progress, or else the one that will start next.
    pub fn current_turn(&self) -> Option<usize> {
        let next = || self.turns.iter().position(|turn| turn.status == Status::Queued && !turn.held);
        self.turn_in_progress().or_else(next)
    }

    /// Every item that has not been rolled back.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.turns.iter().filter(|turn| turn.status != Status::RolledBack).flat_map(|turn| &turn.items)
    }

    pub fn open_requests(&self) -> impl Iterator<Item = (&Item, RequestKind)> {
        self.items().filter_map(|item| match item.body {
            Body::Request { kind, state: RequestState::Open } => Some((item, kind)),
            _ => None,
        })
    }

    pub fn latest_user_message(&self) -> Option<&Item> {
        self.items().filter(|item| matches!(item.body, Body::User { .. })).max_by_key(|item| item.serial)
    }

    pub fn has_open_plan(&self) -> bool {
        let newest = self.items().rfind(|item| matches!(item.body, Body::Plan { .. }));
        newest.is_some_and(|item| matches!(item.body, Body::Plan { implemented_at: None }))
    }

    pub fn settled_override(&self) -> Option<&'static str> {
        self.settled_at.map(|_| "settled").or(self.reopened.then_some("active"))
    }
}
