//! The one model that both protocols decode into.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use t3threads_api::{
    Time,
    model::{ChangedFile, Message, Plan, PullRequest, Request, Session, Turn},
};

use crate::{Unrecognised, json::Fields};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub id: String,
    pub title: String,
    pub workspace_root: String,
    /// T3's whole record.
    pub record: Value,
}

impl Project {
    const IDENTITY: &str = "repositoryIdentity";

    /// Equal for checkouts of the same folder of the same repository, on any machine.
    pub fn repository(&self) -> Option<(&str, &str)> {
        let identity = &self.record[Self::IDENTITY];
        let key = identity["origin"].str("canonicalKey").or(identity.str("canonicalKey"))?;
        let folder = identity.str("rootPath").and_then(|root| self.workspace_root.strip_prefix(root));
        Some((key, folder.unwrap_or("").trim_matches('/')))
    }

    /// T3 resolves a project's repository late, and sends null until it has.
    pub fn learn_repository(&mut self, other: &Self) {
        if other.repository().is_some() && self.workspace_root == other.workspace_root {
            self.record[Self::IDENTITY] = other.record[Self::IDENTITY].clone();
        }
    }
}

/// A thread's row in T3's list. The engine stores it, so fields may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thread {
    pub id: String,
    pub project_id: String,
    pub title: String,
    /// Set on subagents and side chats, which T3 does not list by themselves.
    pub parent: Option<String>,
    /// A side chat works apart from its parent, and does not keep it waiting.
    pub is_side_chat: bool,
    pub model_selection: Option<Model>,
    pub runtime_mode: Option<String>,
    pub interaction_mode: Option<String>,
    pub branch: Option<String>,
    pub worktree_path: Option<String>,
    pub created_at: Time,
    /// Can go backwards, and can stay put while the thread changes.
    pub updated_at: Time,
    pub archived_at: Option<Time>,
    pub settled_at: Option<Time>,
    /// A T3 that does not settle threads itself shows this one as settled once it has been quiet for some days.
    pub settles_by_age: bool,
    pub snoozed_at: Option<Time>,
    pub snoozed_until: Option<Time>,
    pub pinned_at: Option<Time>,
    pub visited_at: Option<Time>,
    pub latest_user_message_at: Option<Time>,
    /// The latest message has been accepted, but no turn has taken it up.
    pub message_not_started: bool,
    /// T3 may still be making the thread's worktree. A message would not wait for that.
    pub is_being_prepared: bool,
    /// A message came during the latest turn. If the agent runs it as a turn of its own, the row
    /// shows nothing of that until it begins.
    pub message_may_follow: bool,
    /// How the latest turn ended may be other than it reads; the thread's history tells.
    pub outcome_in_doubt: bool,
    pub latest_turn: Option<Turn>,
    pub session: Option<Session>,
    pub has_pending_approvals: bool,
    pub has_pending_user_input: bool,
    /// The agent goes on working while its question is open.
    pub question_is_optional: bool,
    /// T3 lets only a person answer the open request.
    pub request_is_user_only: bool,
    pub has_actionable_proposed_plan: bool,
    /// `working` or `monitoring`: the thread will wake again after its turn.
    pub background_liveness: Option<String>,
    pub pull_requests: Vec<PullRequest>,
    /// A state or a kind of request in this row that we do not know.
    pub unrecognised: Option<Unrecognised>,
}

impl Thread {
    pub fn has_active_turn(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.active_turn_id.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub instance_id: String,
    pub model: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Box<Value>>,
}

#[derive(Debug, PartialEq)]
pub enum ShellItem {
    /// Everything that is not archived, unless T3 trimmed the list.
    Snapshot {
        sequence: u64,
        projects: Vec<Project>,
        threads: Vec<Thread>,
    },
    /// Projects whose repositories have been resolved. Says nothing about anything else.
    Repositories(Vec<Project>),
    Change {
        sequence: u64,
        change: ShellChange,
    },
    /// The catch-up is over.
    Synchronized,
    /// An event of a kind that we do not know. One with a sequence has changed something in the list.
    Unknown {
        event: Unrecognised,
        sequence: Option<u64>,
    },
}

impl ShellItem {
    pub(crate) fn threads_mut(&mut self) -> &mut [Thread] {
        match self {
            Self::Snapshot { threads, .. } => threads,
            Self::Change { change: ShellChange::Thread(row), .. } => std::slice::from_mut(row),
            _ => &mut [],
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum ShellChange {
    Thread(Box<Thread>),
    /// Archived or deleted; the stream does not say which.
    ThreadGone(String),
    Project(Project),
    ProjectGone(String),
}

/// Says whether the newest messages, oldest first, reach back far enough.
pub type Enough<'a> = &'a (dyn Fn(&[Message]) -> bool + Sync);

#[derive(Debug, Default)]
pub struct History {
    /// Oldest first.
    pub messages: Vec<Message>,
    /// False if these are only the newest messages.
    pub whole: bool,
    pub archived_at: Option<Time>,
    pub correction: Option<Correction>,
    pub checkpoints: Vec<Checkpoint>,
    /// The turn from which `checkpoints` are listed.
    pub checkpoints_from: u64,
    pub notes: Notes,
}

/// What a thread's history tells of its latest turn that its row does not. The engine stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Correction {
    pub turn_id: String,
    pub truth: Truth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Truth {
    /// It hides this turn's outcome: it was cancelled while queued behind it, or is T3's own upkeep.
    WithdrawnBehind(Turn),
    /// It reads as completed, but was interrupted.
    Interrupted,
    /// It reads as completed, but ended abruptly. Only a checkpoint can tell whether it was interrupted.
    Abrupt,
}

/// What a thread holds besides its messages. The engine stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// The server's sequence when this was read.
    pub sequence: u64,
    /// Oldest first.
    pub requests: Vec<Request>,
    /// The ids of requests that T3 could not pass an answer on for.
    pub dead_requests: Vec<String>,
    pub plan: Option<Plan>,
    /// Why the latest turn failed.
    pub failure: Option<String>,
    /// The paths that the agent's tools have edited since the last checkpoint, as the agent wrote them.
    pub edits: Vec<String>,
}

/// The files that one turn changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub turn: u64,
    pub files: Vec<ChangedFile>,
    pub cut_short: bool,
}
