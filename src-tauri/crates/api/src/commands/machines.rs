//! Commands about machines and our connection to them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::Context;
use crate::{
    Time,
    command::{Command, Effect},
    config::Power,
    error::MachineError,
    input::Text,
};

/// Each name works as `env` and before the colon in a thread reference. Waits for no other computer.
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
    /// The machines that are left out of the local copy.
    #[serde(default)]
    pub excluded: Vec<ExcludedMachine>,
    /// The machines that are no longer configured, paired or linked, and whose copy is still stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<RemovedMachine>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemovedMachine {
    /// Its name for `erase`.
    pub name: String,
    pub label: Option<String>,
    pub environment_id: String,
    pub threads: usize,
    pub last_seen_at: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExcludedMachine {
    pub name: String,
    pub label: Option<String>,
    pub connection: String,
    pub environment_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    pub name: String,
    pub label: Option<String>,
    /// local, direct, paired or connect.
    pub connection: String,
    pub state: MachineState,
    pub last_seen_at: Option<Time>,
    pub environment_id: Option<String>,
    /// Set if its pairing expires soon, or has expired.
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MachineState {
    Connecting,
    Live,
    Offline,
}

/// t3threads stops connecting to it, erases its copy of that machine's threads, and fails the messages
/// that are queued for it. The choice is saved in config.json.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exclude {
    /// The machine's name.
    pub name: Text,
}

impl Command for Exclude {
    const NAME: &str = "exclude";
    const SUMMARY: &str = "Leave a machine out of the local copy";
    const POSITIONAL: Option<&str> = Some("name");
    const EFFECT: Effect = Effect::Alters;
    const POWER: Option<Power> = Some(Power::Machines);
    type Output = Exclusions;
}

/// Its threads are copied anew.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Include {
    /// The machine's name.
    pub name: Text,
}

impl Command for Include {
    const NAME: &str = "include";
    const SUMMARY: &str = "Take back a machine that was left out";
    const POSITIONAL: Option<&str> = Some("name");
    const EFFECT: Effect = Effect::Adds;
    const POWER: Option<Power> = Some(Power::Machines);
    type Output = Exclusions;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exclusions {
    /// Every machine that is now left out.
    pub excluded: Vec<ExcludedMachine>,
}

/// Give one of `thread`, `machine` and `unreadable`. What it erases may be the last copy. Nothing
/// changes in T3.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Erase {
    /// A thread that is no longer in T3, as MACHINE:ID.
    pub thread: Option<Text>,
    /// A removed machine, to erase its whole copy. For any other, its threads that are no longer in T3.
    pub machine: Option<Text>,
    /// The damaged databases and undecodable values that `doctor` names.
    #[serde(default)]
    pub unreadable: bool,
    /// Do not ask first.
    #[serde(default)]
    pub yes: bool,
}

impl Command for Erase {
    const NAME: &str = "erase";
    const SUMMARY: &str = "Erase what only the local copy still has";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::Alters;
    const POWER: Option<Power> = Some(Power::Delete);
    type Output = Erased;
}

/// How many of each were erased.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Erased {
    pub threads: usize,
    pub damaged_files: usize,
    pub undecodable_values: usize,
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
