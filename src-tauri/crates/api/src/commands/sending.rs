//! Commands that start threads and send messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Context, TurnStatus, is_false};
use crate::{
    Time,
    command::{Command, Effect},
    error::MachineError,
    input::{Count, Text},
    model::{Attention, Mode, Permission, Status},
};

/// The thread sees nothing of your conversation, so write a brief that stands alone. It inherits
/// the project's model and permission; override them only if the user asks.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Start {
    /// A project's id, title or path. Default: the caller's project.
    pub project: Option<Text>,
    /// Where it works: a new worktree, the project's current checkout, or an existing worktree.
    pub checkout: Checkout,
    /// The task.
    pub prompt: Option<String>,
    /// A file that holds the task. In a shell, - is standard input.
    pub prompt_file: Option<Text>,
    /// The project's machine. Default: local.
    pub env: Option<Text>,
    /// Default: the prompt's first line.
    pub title: Option<Text>,
    /// The base of a new worktree. Default: the branch that is checked out.
    pub branch: Option<Text>,
    /// The folder of an existing worktree. Default: T3CODE_WORKTREE_PATH.
    pub worktree: Option<Text>,
    /// Base a new worktree on origin's copy of the branch.
    #[serde(default)]
    pub from_origin: bool,
    /// Do not run the project's set-up script in a new worktree. Only older T3s can do this.
    #[serde(default)]
    pub skip_setup: bool,
    /// A provider instance. Needs `model`.
    pub provider: Option<Text>,
    /// Default: the project's setting in T3.
    pub model: Option<Text>,
    /// Replaces the model's options.
    pub model_options: Option<Vec<ModelOption>>,
    /// The same as JSON, such as [{"id":"reasoningEffort","value":"high"}].
    pub model_options_json: Option<Text>,
    /// The reasoning effort, such as high.
    pub effort: Option<Text>,
    /// Turn fast mode on or off.
    pub fast_mode: Option<bool>,
    /// Turn thinking on or off.
    pub thinking: Option<bool>,
    /// ID=VALUE sets one option and keeps the rest.
    #[serde(default)]
    pub option: Vec<Text>,
    /// Default: the project's setting in T3.
    pub permission: Option<Permission>,
    /// With plan, it proposes a plan first.
    #[serde(default)]
    pub mode: Mode,
    /// Start on `env` even if T3's Auto balance is on. Only if the user names the machine.
    #[serde(default)]
    pub pin_env: bool,
    /// Any name for this request. Repeating it gives the first result and starts nothing.
    pub request_id: Option<Text>,
    /// Wait for the turn to end, and give its `reply`.
    #[serde(default)]
    pub wait: bool,
    /// The longest to wait.
    pub timeout_seconds: Option<Count<0>>,
    /// Show what would be sent, and send nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Command for Start {
    const NAME: &str = "start";
    const SUMMARY: &str = "Start a thread with a task";
    const EFFECT: Effect = Effect::RunsCode;
    type Output = Dispatched;
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Checkout {
    Worktree,
    Current,
    Existing,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelOption {
    pub id: Text,
    #[schemars(extend("anyOf" = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]))]
    pub value: Value,
}

/// By default at once, steering a busy thread. With `enqueue`, when the thread is idle, however
/// long that takes; never resend a queued message.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Send {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The message.
    pub prompt: Option<String>,
    /// A file that holds the message. In a shell, - is standard input.
    pub prompt_file: Option<Text>,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// The thread that sends it, or user in the user's own script. Default: see whoami.
    pub caller: Option<Text>,
    /// The name of an integration outside T3 that sends it.
    pub external_caller: Option<Text>,
    /// If false, send only to an idle thread, or fail with THREAD_BUSY.
    pub steer: Option<bool>,
    /// Store it, and deliver it once the thread is idle.
    #[serde(default)]
    pub enqueue: bool,
    /// Any name for this request. Repeating it gives the first result and sends nothing.
    pub request_id: Option<Text>,
    /// Wait for the turn to end, and give its `reply`.
    #[serde(default)]
    pub wait: bool,
    /// The longest to wait.
    pub timeout_seconds: Option<Count<0>>,
    /// Show what would be sent, and send nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Command for Send {
    const NAME: &str = "send";
    const SUMMARY: &str = "Send a message to a thread";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::RunsCode;
    type Output = Dispatched;
}

/// A receipt, a place in the queue or a dry run.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dispatched {
    #[serde(flatten)]
    pub context: Option<Context>,
    #[serde(rename = "ref")]
    pub reference: String,
    pub thread_id: Option<String>,
    pub queue_id: Option<String>,
    pub command_id: Option<String>,
    /// accepted or queued. Accepted means that T3 has it, not that the work is done.
    pub status: Option<String>,
    pub sequence: Option<u64>,
    pub branch: Option<String>,
    pub worktree_path: Option<String>,
    /// For a start: the threads that are already working in its checkout.
    pub checkout_shared_with: Option<Vec<String>>,
    /// For an interrupt, or archiving a thread at work: whether the thread has been seen to stop.
    pub confirmed: Option<bool>,
    /// For `approve` and `respond`: the request that was answered.
    pub answered: Option<crate::model::Request>,
    /// For `approve`: the plan that was approved.
    pub plan: Option<crate::model::Plan>,
    /// After a wait: the thread's status.
    pub thread_status: Option<Status>,
    pub attention: Option<Attention>,
    /// The attention is for a question that the agent does not wait on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub non_blocking: bool,
    pub reply: Option<String>,
    /// The reply could not be read from T3.
    #[serde(default, skip_serializing_if = "is_false")]
    pub reply_missing: bool,
    pub timed_out: Option<bool>,
    /// How the message's own turn ended, if the thread has moved on since.
    pub turn_status: Option<TurnStatus>,
    /// The machine is offline, and this is what was last known.
    #[serde(default, skip_serializing_if = "is_false")]
    pub stale: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub dry_run: bool,
    /// steer or idle.
    pub delivery: Option<String>,
    /// The command in the terms of T3's protocol 1.
    pub command: Option<Value>,
    /// The request itself, where it differs from `command`.
    pub request: Option<Value>,
    /// How Auto balance chose the machine.
    pub routing: Option<Routing>,
}

// The engine stores it, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Routing {
    pub mode: String,
    pub source_environment: String,
    pub source_project_id: String,
    pub complete: bool,
    pub errors: Vec<MachineError>,
    /// Best first.
    pub candidates: Vec<Candidate>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub environment: String,
    pub project_id: String,
    pub weight: u8,
    pub score: f64,
    pub recent_starts: usize,
    pub excluded: Option<String>,
    pub reason: Option<String>,
}

/// Oldest first. One that waits says what for. Direct messages are listed only if they went wrong.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Queued {
    /// Only the message with this queue id or command id.
    pub id: Option<Text>,
    /// Give the prompt and the ids sent to T3.
    #[serde(default)]
    pub details: bool,
}

impl Command for Queued {
    const NAME: &str = "queued";
    const SUMMARY: &str = "List queued messages";
    type Output = Queue;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub messages: Vec<QueuedMessage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageStatus {
    #[default]
    Pending,
    Dispatching,
    Accepted,
    Failed,
    /// It may have run or may yet, and is no longer followed.
    Unknown,
    Cancelled,
}

crate::display_as_serialized!(MessageStatus);

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuedMessage {
    pub id: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub status: MessageStatus,
    pub created_at: Time,
    pub accepted_at: Option<Time>,
    pub caller: Option<String>,
    pub external_caller: Option<String>,
    pub delivery: String,
    pub waiting_for: Option<String>,
    pub error: Option<MachineError>,
    #[serde(flatten)]
    pub details: Option<MessageDetails>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageDetails {
    pub order: i64,
    pub environment_id: Option<String>,
    pub thread_id: String,
    pub command_id: String,
    pub message_id: String,
    pub request: Value,
    pub command: Option<Value>,
}

/// Possible until its delivery begins.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unqueue {
    /// The queue id, or a unique prefix.
    pub id: Text,
}

impl Command for Unqueue {
    const NAME: &str = "unqueue";
    const SUMMARY: &str = "Cancel a queued message";
    const POSITIONAL: Option<&str> = Some("id");
    const EFFECT: Effect = Effect::Alters;
    type Output = QueuedMessage;
}

/// The thread whose agent is calling, or the user at a terminal. It never guesses: without evidence it
/// fails, and lists the threads that are working.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct Whoami {}

impl Command for Whoami {
    const NAME: &str = "whoami";
    const SUMMARY: &str = "Say who your messages come from";
    type Output = Identity;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// thread or user.
    pub kind: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub title: Option<String>,
    /// terminal, T3CODE_THREAD_ID, tool-call or process.
    pub source: String,
}
