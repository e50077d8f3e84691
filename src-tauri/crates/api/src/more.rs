//! `more`, the tool that only MCP has: it gives the rest of a result that was too long for a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    command::{Command, Definition},
    input::Text,
};

pub static MORE: Definition = Definition::of::<More>();

/// It runs nothing again. A cursor lasts for 15 minutes after its last use.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct More {
    /// A cursor from a result's `more`, or the `next` of the page before.
    pub cursor: Text,
}

impl Command for More {
    const NAME: &str = "more";
    const SUMMARY: &str = "Get the next page of a result that was cut short";
    type Output = Continuation;
}

/// What a result that was cut short has in its field `more`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Notice {
    pub how: String,
    /// The cursor of the first page of the rest.
    pub next: String,
    /// The first few places where something is missing.
    pub missing: Vec<Missing>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, JsonSchema)]
pub struct Missing {
    pub path: String,
    /// How many entries of a list are missing.
    pub items: Option<usize>,
    /// How much of a text is missing.
    pub bytes: Option<usize>,
    /// Goes straight to this part.
    pub cursor: String,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, JsonSchema)]
pub struct Continuation {
    pub parts: Vec<Part>,
    /// The cursor of the next page. The last page has none.
    pub next: Option<String>,
    /// True on the last page, unless the whole result was itself incomplete.
    pub complete: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Part {
    /// Its place in the whole result, as a JSON Pointer.
    pub path: String,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Content {
    /// Entries of a list, the first of which has the index `from`.
    Items { from: usize, items: Vec<Value> },
    /// Goes on where the text was cut.
    Text { text: String },
    /// The next piece of the JSON text of a value that could not be divided in any other way.
    Json { json: String },
}
