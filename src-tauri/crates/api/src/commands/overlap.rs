//! Commands that find overlapping work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Staleness, is_false};
use crate::{
    command::{Command, Effect},
    error::MachineError,
    input::{Count, Text},
};

fn count<const NUMBER: u64>() -> Count {
    Count(NUMBER)
}

/// Worst first, on every machine, with no model. Before you edit, pass `files` to learn who else is
/// changing them.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conflicts {
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// Only this thread's conflicts. With `files`, the thread that asks.
    pub thread: Option<Text>,
    /// Files or folders, from the working directory. Gives every other thread that changed them.
    #[serde(default)]
    pub files: Vec<Text>,
    /// The most conflicts to give.
    #[serde(default = "count::<50>")]
    pub limit: Count,
}

impl Command for Conflicts {
    const NAME: &str = "conflicts";
    const SUMMARY: &str = "Show open threads that change the same files or share a checkout";
    type Output = ConflictList;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConflictList {
    pub conflicts: Vec<Conflict>,
    /// How many there are, with those past `limit`.
    pub total: usize,
    pub errors: Vec<MachineError>,
    pub complete: bool,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    pub refs: Vec<String>,
    pub titles: Vec<String>,
    pub kind: ConflictKind,
    /// From the top of the repository.
    pub files: Vec<String>,
    /// The files in which they changed the same lines. Absent while that is not known.
    pub same_lines: Option<Vec<String>>,
    /// The shared checkout.
    pub folder: Option<String>,
    /// All the files are lock files or generated.
    #[serde(default, skip_serializing_if = "is_false")]
    pub generated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConflictKind {
    SameFiles,
    SameCheckout,
}

/// Best first. It sends thread text to T3's text model, unless you pass `noModel`. Matches are leads
/// to check.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Find {
    /// The work, in a sentence or a few words.
    pub query: Text,
    /// A machine's name. Default: all.
    pub env: Option<Text>,
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// Rank by words and changed files alone, at once.
    #[serde(default)]
    pub no_model: bool,
    /// The most threads to take from each machine, likeliest first.
    #[serde(default = "count::<100>")]
    pub max_threads: Count,
    /// How many of each thread's last turns the model reads.
    #[serde(default = "count::<8>")]
    pub turns: Count,
    /// Include settled threads.
    #[serde(default)]
    pub include_settled: bool,
    /// The T3 on this computer whose text model to use. Default: local.
    pub model_env: Option<Text>,
    /// The longest to wait for the model. Over MCP, 50 at most.
    pub timeout_seconds: Option<Count>,
}

impl Command for Find {
    const NAME: &str = "find";
    const SUMMARY: &str = "Find the threads that relate to a description";
    const POSITIONAL: Option<&str> = Some("query");
    const EFFECT: Effect = Effect::AsksModel;
    type Output = Findings;
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub matches: Vec<Lead>,
    pub scanned_threads: usize,
    pub model_calls: usize,
    pub cached_threads: usize,
    pub model: Option<Value>,
    pub errors: Vec<MachineError>,
    pub complete: bool,
    pub coverage: Vec<MachineCoverage>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lead {
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineCoverage {
    pub environment: String,
    pub total_threads: usize,
    pub scanned_threads: usize,
    pub turns: u64,
}

/// How much of a thread a model was given.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub turns: u64,
    pub has_older: bool,
    pub truncated: bool,
}

/// It sends the thread's text to T3's text model. Check what matters with `read`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Summarize {
    /// MACHINE:ID, or an id on `env`. A unique prefix of the id will do.
    pub thread: Text,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
    /// How many of the last turns the model reads.
    #[serde(default = "count::<20>")]
    pub turns: Count,
    /// The T3 on this computer whose text model to use. Default: local.
    pub model_env: Option<Text>,
    /// The longest to wait for the model. Over MCP, 50 at most.
    pub timeout_seconds: Option<Count>,
}

impl Command for Summarize {
    const NAME: &str = "summarize";
    const SUMMARY: &str = "Sum a thread up in a paragraph";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::AsksModel;
    type Output = Summary;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[serde(rename = "ref")]
    pub reference: String,
    #[serde(flatten)]
    pub gist: Gist,
    pub coverage: Coverage,
    pub cached: bool,
    pub model: Value,
    pub usage: Option<Value>,
    #[serde(flatten)]
    pub staleness: Staleness,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gist {
    pub summary: String,
    pub work: Vec<String>,
    pub files: Vec<String>,
    pub pull_requests: Vec<String>,
    pub blockers: Vec<String>,
}

/// Newest first. It sends thread text to TypeSafe, and needs a key for it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Classify {
    /// By name: {type, instructions, criteria}. The type is noul (yes or no), choice or score.
    pub questions: Option<Map<String, Value>>,
    /// The same as JSON, such as {"db":{"type":"noul","instructions":"Does it change the schema?"}}.
    pub questions_json: Option<String>,
    /// A machine's name. Default: all.
    pub env: Option<Text>,
    /// A project's id, title or path. "." is the current checkout or worktree.
    pub project: Option<Text>,
    /// The most threads to take from each machine.
    #[serde(default = "count::<100>")]
    pub max_threads: Count,
    /// How many of each thread's last turns Jev reads.
    #[serde(default = "count::<8>")]
    pub turns: Count,
    /// Include settled threads.
    #[serde(default)]
    pub include_settled: bool,
    /// The longest to wait for the model. Over MCP, 50 at most.
    pub timeout_seconds: Option<Count>,
}

impl Command for Classify {
    const NAME: &str = "classify";
    const SUMMARY: &str = "Ask Jev the same questions about each thread";
    const EFFECT: Effect = Effect::AsksModel;
    type Output = Classes;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Classes {
    pub results: Vec<Classified>,
    pub errors: Vec<MachineError>,
    pub complete: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Classified {
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub coverage: Coverage,
    pub model: Value,
    pub answers: Value,
    pub usage: Value,
    pub cached: bool,
}
