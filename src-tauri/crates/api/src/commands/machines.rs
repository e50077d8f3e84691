//! Commands about machines and our connection to them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::Context;
use crate::{Time, command::Command, error::MachineError, input::Text};

/// Each name works as `env` and before the colon in a thread reference. Contacts no machine.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct Environments {}

impl Command for Environments {
    const NAME: &str = "environments";
    const SUMMARY: &str = "List your machines";
    type Output = EnvironmentList;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentList {
    pub environments: Vec<Environment>,
    pub errors: Vec<MachineError>,
    pub connect_authenticated: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    pub name: String,
    pub label: Option<String>,
    /// local or direct.
    pub connection: String,
    pub state: MachineState,
    pub last_seen_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MachineState {
    Connecting,
    Live,
    Offline,
}

/// Checks the engine, T3, its CLI, the session, each machine and the index, and says how to mend
/// what is broken. Fails if the chosen machine cannot be reached.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Doctor {
    /// The machine to check in depth. Default: local.
    pub env: Option<Text>,
}

impl Command for Doctor {
    const NAME: &str = "doctor";
    const SUMMARY: &str = "Check the set-up";
    type Output = Diagnosis;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    #[serde(flatten)]
    pub context: Context,
    pub origin: String,
    pub authenticated: bool,
    pub projects: usize,
    pub threads: usize,
    pub text_generation_model: Value,
    pub jev_configured: bool,
    pub watcher_state_directory: PathBuf,
    /// True if every check is ok.
    pub healthy: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub status: Verdict,
    /// What was found and, unless it is ok, how to mend it.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Failed,
}
