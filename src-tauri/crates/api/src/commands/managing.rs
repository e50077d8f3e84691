//! The command that changes a thread's state and settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dispatched, ModelOption};
use crate::{
    command::{Command, Effect},
    config::Power,
    input::Text,
    model::{Mode, Permission},
};

/// Settling marks work as finished without archiving it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Manage {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// What to do.
    pub action: ManageAction,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// For rename.
    pub title: Option<Text>,
    /// For snooze: a length of time such as 2h or "3 days", or an ISO 8601 time with its offset.
    pub until: Option<Text>,
    /// For model: a provider instance. Needs `model`.
    pub provider: Option<Text>,
    /// For model.
    pub model: Option<Text>,
    /// For model: replaces its options.
    pub model_options: Option<Vec<ModelOption>>,
    /// For model: the same as JSON.
    pub model_options_json: Option<Text>,
    /// For model: the reasoning effort, such as high.
    pub effort: Option<Text>,
    /// For model: turn fast mode on or off.
    pub fast_mode: Option<bool>,
    /// For model: turn thinking on or off.
    pub thinking: Option<bool>,
    /// For model: ID=VALUE sets one option and keeps the rest.
    #[serde(default)]
    pub option: Vec<Text>,
    /// For mode.
    pub mode: Option<Mode>,
    /// For permission.
    pub permission: Option<Permission>,
    /// For delete: do not ask first.
    #[serde(default)]
    pub yes: bool,
    /// Show what would be sent, and send nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Command for Manage {
    const NAME: &str = "manage";
    const SUMMARY: &str = "Interrupt, settle, snooze, pin, archive or change a thread";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::Alters;
    type Output = Dispatched;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ManageAction {
    Interrupt,
    Settle,
    Unsettle,
    Snooze,
    Unsnooze,
    Pin,
    Unpin,
    Archive,
    Unarchive,
    Rename,
    Model,
    Mode,
    Permission,
    Delete,
}

crate::display_as_serialized!(ManageAction);

impl ManageAction {
    pub fn power(self) -> Option<Power> {
        match self {
            Self::Permission => Some(Power::Permission),
            Self::Delete => Some(Power::Delete),
            _ => None,
        }
    }
}
