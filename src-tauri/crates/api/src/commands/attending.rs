//! Commands about what needs a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Dispatched;
use crate::{
    Time,
    command::{Command, Effect},
    config::Power,
    error::MachineError,
    input::Text,
    model::{Attention, Decision, Request},
};

/// Most urgent first, with unseen finishes last. An item stays until it is handled or dismissed.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inbox {
    /// A machine's name. Default: all.
    pub env: Option<Text>,
    /// A project's id, title or path.
    pub project: Option<Text>,
}

impl Command for Inbox {
    const NAME: &str = "inbox";
    const SUMMARY: &str = "Show what needs a person, on every machine";
    type Output = InboxItems;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InboxItems {
    pub items: Vec<InboxItem>,
    pub errors: Vec<MachineError>,
    pub complete: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InboxItem {
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub project: Option<String>,
    pub attention: Attention,
    pub since: Time,
    pub request: Option<Request>,
    /// Why it failed, or what is not known.
    pub error: Option<String>,
}

/// It returns when the thread has something new. T3 is told only to drop a question that blocks nothing.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dismiss {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for Dismiss {
    const NAME: &str = "dismiss";
    const SUMMARY: &str = "Drop a thread from the inbox";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::Adds;
    type Output = Dismissed;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dismissed {
    #[serde(rename = "ref")]
    pub reference: String,
    /// Null if the thread was not in the inbox.
    pub dismissed: Option<Attention>,
}

/// With no request open, it approves the thread's plan.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Approve {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The request's or plan's id, or a unique part of it. Required when several are open.
    pub request: Option<Text>,
    /// The answer. It must be one that the request offers.
    #[serde(default)]
    pub decision: Decision,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// Show what would be sent, and send nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Command for Approve {
    const NAME: &str = "approve";
    const SUMMARY: &str = "Approve or decline what a thread wants to do";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::RunsCode;
    const POWER: Option<Power> = Some(Power::Approve);
    type Output = Dispatched;
}

/// `show` and `inbox` give the questions and their ids.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Respond {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// ID=VALUE for each question; VALUE is an option or your own words. Repeat an id to choose several.
    #[serde(default)]
    pub answer: Vec<Text>,
    /// The request's id, or a unique part of it. Required when several are open.
    pub request: Option<Text>,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// Show what would be sent, and send nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Command for Respond {
    const NAME: &str = "respond";
    const SUMMARY: &str = "Answer a thread's questions";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::RunsCode;
    type Output = Dispatched;
}
