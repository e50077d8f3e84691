//! Commands that wait for threads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::is_false;
use crate::{
    Time,
    command::{Command, Effect},
    error::MachineError,
    input::{Amount, Chance, Count, Text},
    model::{Attention, Status},
};

/// It fires once, as a message to the caller when that is idle, so end your turn instead of polling.
/// The caller is also told if a thread fails, is stopped or removed, or is stuck on a person.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Watch {
    /// The threads to watch, each MACHINE:ID or an id on `env`.
    pub threads: Vec<Text>,
    pub condition: ConditionKind,
    /// For text and jev: the condition in words. A model then reads the threads.
    pub prompt: Option<Text>,
    /// For jev: how likely the condition must be, from 0 to 1.
    #[serde(default = "very_likely")]
    pub threshold: Chance,
    /// For text: the T3 on this computer whose text model to use. Default: local.
    pub model_env: Option<Text>,
    /// The thread to wake. Default: see whoami.
    pub caller: Option<Text>,
    /// Record the match, and wake nobody.
    #[serde(default)]
    pub events_only: bool,
    /// The machine of bare ids. Default: local.
    pub env: Option<Text>,
    #[serde(default = "day")]
    pub expires_in_hours: Amount,
    /// For text and jev: the least time between two questions. Other conditions react at once.
    #[serde(default = "half_a_minute")]
    pub interval_seconds: Count<5>,
}

fn very_likely() -> Chance {
    Chance(0.9)
}

fn day() -> Amount {
    Amount(24.0)
}

fn half_a_minute() -> Count<5> {
    Count(30)
}

impl Command for Watch {
    const NAME: &str = "watch";
    const SUMMARY: &str = "Wake a thread when others finish, fail or change";
    const EFFECT: Effect = Effect::Adds;
    type Output = Watcher;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConditionKind {
    AllCompleted,
    AllIdle,
    AnyError,
    NeedsAttention,
    Changed,
    Text,
    Jev,
}

impl ConditionKind {
    pub fn needs_model(self) -> bool {
        matches!(self, Self::Text | Self::Jev)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WatcherStatus {
    #[default]
    Active,
    // It has fired, and its wake-up is on the way.
    Pending,
    Delivered,
    Triggered,
    Cancelled,
    Expired,
    Failed,
}

crate::display_as_serialized!(WatcherStatus);

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Watcher {
    pub id: String,
    pub refs: Vec<String>,
    pub caller: Option<String>,
    pub condition: Value,
    pub status: WatcherStatus,
    /// Milliseconds since 1970.
    pub expires_at: i64,
    pub last_check: Option<Time>,
    pub fired_at: Option<Time>,
    pub delivered_at: Option<Time>,
    pub decision: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<MachineError>,
    #[serde(flatten)]
    pub details: Option<WatcherDetails>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatcherDetails {
    pub created_at: Time,
    pub interval_seconds: u64,
    pub evidence: Option<Value>,
    pub notification_command_id: Option<String>,
}

/// In every state, by id.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watchers {
    /// Only this watcher.
    pub id: Option<Text>,
    /// Only those that wake this thread.
    pub caller: Option<Text>,
    /// Give the evidence and the wake-up's command id.
    #[serde(default)]
    pub details: bool,
}

impl Command for Watchers {
    const NAME: &str = "watchers";
    const SUMMARY: &str = "List watchers";
    type Output = WatcherList;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WatcherList {
    pub watchers: Vec<Watcher>,
}

/// A wake-up that has not been sent yet is cancelled too.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unwatch {
    /// The watcher's id, or a unique prefix.
    pub id: Text,
}

impl Command for Unwatch {
    const NAME: &str = "unwatch";
    const SUMMARY: &str = "Cancel a watcher";
    const POSITIONAL: Option<&str> = Some("id");
    const EFFECT: Effect = Effect::Alters;
    type Output = Watcher;
}

/// Gives each one's last reply. Over MCP it returns after 50 seconds at most; for longer work, use watch.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Wait {
    /// Each MACHINE:ID, or an id on `env`.
    pub threads: Vec<Text>,
    /// The machine of bare ids. Default: local.
    pub env: Option<Text>,
    /// The longest to wait.
    pub timeout_seconds: Option<Count<0>>,
}

impl Command for Wait {
    const NAME: &str = "wait";
    const SUMMARY: &str = "Wait until each thread has stopped or needs a person";
    const POSITIONAL: Option<&str> = Some("threads");
    type Output = Waited;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waited {
    pub threads: Vec<Outcome>,
    pub timed_out: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    #[serde(rename = "ref")]
    pub reference: String,
    pub status: Status,
    /// For an archived thread: how its last turn ended.
    pub turn_status: Option<TurnStatus>,
    pub attention: Option<Attention>,
    /// The attention is for a question that the agent does not wait on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub non_blocking: bool,
    /// Why it failed, or what is not known.
    pub error: Option<String>,
    /// The agent's last message.
    pub reply: Option<String>,
    /// The reply could not be read from T3.
    #[serde(default, skip_serializing_if = "is_false")]
    pub reply_missing: bool,
    /// Its machine is offline, and this is what was last known.
    #[serde(default, skip_serializing_if = "is_false")]
    pub stale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TurnStatus {
    Completed,
    Error,
    Interrupted,
    Unknown,
}
