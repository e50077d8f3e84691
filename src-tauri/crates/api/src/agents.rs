//! What coding agents are given, and the report of setting them up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub const SKILL: &str = include_str!("../../../../skills/t3threads/SKILL.md");

/// The variables that move an agent's home.
pub const FOLDER_VARIABLES: [&str; 4] = ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "GROK_HOME", "XDG_CONFIG_HOME"];

/// The line of the skill by which an agent decides to read it.
pub fn skill_description() -> &'static str {
    SKILL.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default()
}

/// The app's request.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetUpAgents {
    pub remove: bool,
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub homes: Vec<AgentHome>,
    pub changes: Vec<FileChange>,
    /// False while the changes are only planned.
    pub applied: bool,
    /// What was left alone, each with its cause and the next step.
    pub problems: Vec<String>,
    /// The providers that are on in T3 and get nothing, each with the reason. They are no failure.
    pub skipped: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AgentHome {
    pub agent: String,
    pub path: String,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub file: String,
    pub part: Part,
    pub action: Edit,
    /// The lines of our own part that go and come, after `-` and `+`. A whole skill is not listed.
    pub diff: Vec<String>,
    /// A copy of the file from before, if something in it was replaced.
    pub backup: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Server,
    Skill,
    Note,
    /// The rules that let the agent call the reading tools without asking.
    Permissions,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Server, Self::Skill, Self::Note, Self::Permissions];
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    Add,
    Update,
    Remove,
}

crate::display_as_serialized!(Part, Edit);
