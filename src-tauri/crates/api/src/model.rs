//! Facts about threads that reach users in the same shape on both of T3's protocols.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    // The turn is over, but the thread will wake again.
    Waiting,
    Error,
    Interrupted,
    Archived,
    Completed,
    #[default]
    Idle,
    Deleted,
    // No turn is known to be running, and T3 does not show how the last one ended in a way that we know.
    Unknown,
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Attention {
    Approval,
    Input,
    Plan,
    Failed,
    // T3 shows something that t3threads cannot judge, so a person has to look there.
    Unknown,
    Silent,
    Done,
}

impl Attention {
    /// A finish is news, but it asks nothing of anyone.
    pub fn needs_person(self) -> bool {
        self != Self::Done
    }
}

crate::display_as_serialized!(Status, Attention, Decision, Permission);

// Narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    ApprovalRequired,
    AutoAcceptEdits,
    Auto,
    FullAccess,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Default,
    Plan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    #[default]
    Accept,
    AcceptForSession,
    AcceptAlways,
    Decline,
    Cancel,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub turn_id: String,
    /// running, completed, interrupted or error.
    pub state: String,
    pub requested_at: Option<Time>,
    pub started_at: Option<Time>,
    pub completed_at: Option<Time>,
    pub assistant_message_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub thread_id: String,
    /// idle, starting, running, ready, interrupted, stopped or error.
    pub status: String,
    pub provider_name: Option<String>,
    pub provider_instance_id: Option<String>,
    pub runtime_mode: Option<String>,
    pub active_turn_id: Option<String>,
    pub last_error: Option<String>,
    pub updated_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub id: String,
    pub role: String,
    pub text: String,
    pub attachments: Vec<Value>,
    pub turn_id: Option<String>,
    pub streaming: bool,
    pub created_at: Time,
    pub updated_at: Time,
}

/// An approval or a set of questions that waits for a person.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: String,
    /// user_input for questions; otherwise what is to be approved, such as command or file-change.
    pub kind: String,
    /// The exact command or path.
    pub detail: Option<String>,
    /// T3 has left the end of `detail` out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detail_cut_short: bool,
    /// The app that the agent wants to use.
    pub app_name: Option<String>,
    /// The agent's own words.
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Question>,
    /// The decisions on offer, where T3 limits them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<String>,
    /// The agent works on without the answer, which reaches it as a message. It outlasts its turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub non_blocking: bool,
    /// It can be answered only in T3: it asks for a secret or to link a machine, or t3threads does not know its kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_in_t3: bool,
    pub created_at: Time,
    /// The subagent thread that asks, if it is not the thread itself.
    pub subagent: Option<String>,
}

impl Request {
    pub const QUESTIONS: &str = "user_input";

    pub fn is_questions(&self) -> bool {
        self.kind == Self::QUESTIONS
    }

    /// The decisions that may be sent. Most providers take an `acceptAlways` that they did not offer as
    /// a refusal.
    pub fn offered_decisions(&self) -> Vec<Decision> {
        use Decision::*;
        if self.only_in_t3 {
            return Vec::new();
        }
        if self.decisions.is_empty() {
            return vec![Accept, AcceptForSession, Decline, Cancel];
        }
        let all = [Accept, AcceptForSession, AcceptAlways, Decline, Cancel];
        all.into_iter().filter(|decision| self.decisions.contains(&decision.to_string())).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    pub question: String,
    pub options: Vec<Choice>,
    pub multi_select: bool,
    /// It may be left unanswered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The answer must be one of the options.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub options_only: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub label: String,
    pub description: Option<String>,
    pub value: Option<String>,
}

/// A proposed plan that nobody has acted on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub id: String,
    pub text: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub url: String,
    pub number: Option<u64>,
    pub title: Option<String>,
    pub state: Option<String>,
    pub checks: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub additions: u64,
    pub deletions: u64,
}
