//! Commands that list projects and threads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{FanOut, Shape, is_false};
use crate::{
    Time,
    command::Command,
    input::Text,
    model::{Attention, Session, Status, Turn},
};

/// Newest first. `attention` says why a thread needs a person, or is `done` for an unseen finish.
/// Machines that cannot be reached are in `errors`, with their last known threads under `offline`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Overview {
    /// A machine's name. Default: all.
    pub env: Option<Text>,
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// Include settled threads.
    #[serde(default)]
    pub include_settled: bool,
}

impl Command for Overview {
    const NAME: &str = "overview";
    const SUMMARY: &str = "Show the open threads on every machine";
    type Output = Listing<OverviewRow>;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing<T> {
    #[serde(flatten)]
    pub live: FanOut<Threads<T>>,
    /// Not current: what each unreachable machine showed when it was last seen.
    pub offline: Vec<Offline<T>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Threads<T> {
    pub threads: Vec<T>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offline<T> {
    pub environment: String,
    pub last_seen_at: Time,
    pub threads: Vec<T>,
}

// Unset fields stay as null, so that TOON prints these rows as one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverviewRow {
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub status: Status,
    pub updated_at: Time,
    pub attention: Option<Attention>,
}

/// Newest first, settled threads included.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// A machine's name, or all. Default: local.
    pub env: Option<Text>,
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// Include archived threads, and those that are no longer in T3.
    #[serde(default)]
    pub archived: bool,
    /// Give ids, model, modes, latest turn and session.
    #[serde(default)]
    pub details: bool,
}

impl Command for List {
    const NAME: &str = "list";
    const SUMMARY: &str = "List threads with their branches and worktrees";
    type Output = Listing<Thread>;
}

pub type Thread = Shape<CompactThread, Box<DetailedThread>>;

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactThread {
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub project: Option<String>,
    pub status: Status,
    pub updated_at: Time,
    pub attention: Option<Attention>,
    /// What will wake a waiting thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_on: Vec<String>,
    pub branch: Option<String>,
    pub worktree_path: Option<String>,
    /// T3 has lost it, as in a restore from a backup, and only this copy is left.
    #[serde(default, skip_serializing_if = "is_false")]
    pub no_longer_in_t3: bool,
    pub archived_at: Option<Time>,
    pub settled_at: Option<Time>,
    pub snoozed_until: Option<Time>,
    pub has_pending_approvals: bool,
    pub has_pending_user_input: bool,
    pub has_actionable_proposed_plan: bool,
    pub background_liveness: Option<String>,
    /// Why it failed, or what is not known.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DetailedThread {
    #[serde(rename = "ref")]
    pub reference: String,
    pub id: String,
    pub project_id: String,
    pub title: String,
    pub updated_at: Time,
    /// T3 has lost it, as in a restore from a backup, and only this copy is left.
    #[serde(default, skip_serializing_if = "is_false")]
    pub no_longer_in_t3: bool,
    pub archived_at: Option<Time>,
    pub settled_at: Option<Time>,
    pub has_pending_approvals: bool,
    pub has_pending_user_input: bool,
    pub has_actionable_proposed_plan: bool,
    pub background_liveness: Option<String>,
    pub model_selection: Value,
    pub runtime_mode: Option<String>,
    pub interaction_mode: Option<String>,
    pub branch: Option<String>,
    pub worktree_path: Option<String>,
    pub latest_turn: Option<Turn>,
    pub session: Option<Session>,
}

/// A project's id, title or path selects it in other commands.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Projects {
    /// A machine's name, or all. Default: local.
    pub env: Option<Text>,
    /// Give T3's whole record of each project.
    #[serde(default)]
    pub details: bool,
}

impl Command for Projects {
    const NAME: &str = "projects";
    const SUMMARY: &str = "List projects";
    type Output = FanOut<ProjectList>;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectList {
    pub projects: Vec<Shape<CompactProject, Value>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactProject {
    pub id: String,
    pub title: String,
    pub workspace_root: String,
}
