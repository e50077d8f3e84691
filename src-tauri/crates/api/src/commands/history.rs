//! Commands that read what was said and done in threads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CompactThread, Context, FanOut, Shape, Thread, is_false};
use crate::{
    Time,
    command::Command,
    input::{Count, Text},
    model::{ChangedFile, Message, Plan, PullRequest, Request},
};

fn twenty() -> Count {
    Count(20)
}

/// Oldest first. Pass `page.beforeCursor` as `before` for older turns.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// MACHINE:ID, or an id on `env`. A unique prefix of the id will do.
    pub thread: Text,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// How many user messages to give, with their replies.
    #[serde(default = "twenty")]
    pub turns: Count,
    /// The cursor of an earlier read.
    pub before: Option<Text>,
    /// Give the whole conversation.
    #[serde(default)]
    pub all: bool,
    /// Give message ids, times, attachments and the thread's settings.
    #[serde(default)]
    pub details: bool,
}

impl Command for Read {
    const NAME: &str = "read";
    const SUMMARY: &str = "Read a thread's messages";
    const POSITIONAL: Option<&str> = Some("thread");
    type Output = Transcript;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    #[serde(flatten)]
    pub context: Context,
    #[serde(flatten)]
    pub thread: Thread,
    #[serde(flatten)]
    pub staleness: Staleness,
    pub messages: Vec<Shape<CompactMessage, Message>>,
    pub page: Page,
    pub snapshot_sequence: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Staleness {
    /// This is the stored copy, and T3 may have more.
    #[serde(default, skip_serializing_if = "is_false")]
    pub stale: bool,
    pub stale_reason: Option<String>,
    pub last_seen_at: Option<Time>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactMessage {
    pub role: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_false")]
    pub streaming: bool,
    pub attachment_count: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub has_more: bool,
    pub before_cursor: Option<String>,
}

/// Gives its state, pending request, plan, pull requests, changed files and last reply.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// MACHINE:ID, or an id on `env`. A unique prefix of the id will do.
    pub thread: Text,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for Show {
    const NAME: &str = "show";
    const SUMMARY: &str = "Show where one thread stands";
    const POSITIONAL: Option<&str> = Some("thread");
    type Output = Standing;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    #[serde(flatten)]
    pub context: Context,
    #[serde(flatten)]
    pub thread: CompactThread,
    #[serde(flatten)]
    pub staleness: Staleness,
    pub model: Option<String>,
    /// The oldest open approval or question.
    pub request: Option<Request>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_requests: Vec<Request>,
    pub plan: Option<Plan>,
    pub pull_requests: Vec<PullRequest>,
    /// Lines added and removed, summed over the thread's turns.
    pub changed_files: Vec<ChangedFile>,
    /// The agent's last message.
    pub reply: Option<String>,
    /// False if this is a stale copy or T3 cut the file list short.
    pub complete: bool,
}

/// Literal, ignoring case, over titles and all messages. Newest threads first.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// The text to find, one character or more.
    pub query: Text,
    /// A machine's name, or all. Default: local.
    pub env: Option<Text>,
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// The most matches to give for each machine.
    #[serde(default = "twenty")]
    pub limit: Count,
    /// Include archived threads.
    #[serde(default)]
    pub archived: bool,
}

impl Command for Search {
    const NAME: &str = "search";
    const SUMMARY: &str = "Find text in threads";
    const POSITIONAL: Option<&str> = Some("query");
    type Output = FanOut<Matches>;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matches {
    pub project_id: Option<String>,
    pub query: String,
    pub matches: Vec<Match>,
    pub complete: bool,
    pub scanned_threads: usize,
    pub total_threads: usize,
    #[serde(flatten)]
    pub staleness: Staleness,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    pub thread_id: String,
    pub title: String,
    /// Absent for a match in the title.
    pub message_id: Option<String>,
    pub role: Option<String>,
    pub excerpt: String,
    /// T3 has lost it, as in a restore from a backup, and only this copy is left.
    #[serde(default, skip_serializing_if = "is_false")]
    pub no_longer_in_t3: bool,
    #[serde(rename = "ref")]
    pub reference: String,
}
