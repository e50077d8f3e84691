//! What the simulator's agent and the scripted agent under a real T3 have in common: the cues that
//! steer them, what they say, and the journal in which they note what they heard and did.
//!
//! | Cue in the prompt | The agent |
//! | --- | --- |
//! | none | replies at once |
//! | `UNTIL=file` | works until that file exists or it is interrupted |
//! | `DEAF` | ignores interrupts |
//! | `EDIT=name` | writes that file in its folder |
//! | `APPROVAL` | asks to run a command, which may follow in backticks |
//! | `ACCESS` | asks to use an app, with decisions of its own |
//! | `QUESTION` | asks a question and waits |
//! | `ASIDE` | asks a question and works on |
//! | `PLAN` | proposes a plan |
//! | `FAIL` | fails the turn; with `TRACE` too, the reason goes on with a stack trace |
//! | `CRASH` | exits in the middle of the turn |

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PLAN: &str = "1. Add the table.\n2. Backfill it.";
pub const ASIDE: &str = "Which colour?";
pub const ASIDE_OPTIONS: [&str; 2] = ["Blue", "Green"];
pub const APP: &str = "calendar";
pub const ACCESS: &str = "Allow this tool call?";
pub const FAILURE: &str = "The model is over capacity.";

/// What the agent runs: the text in backticks after `APPROVAL`, if there is any.
pub fn command(prompt: &str) -> &str {
    prompt.split_once("APPROVAL `").and_then(|(_, rest)| rest.split('`').next()).unwrap_or("cargo test")
}

pub fn question() -> Value {
    let options = ["SQLite", "Postgres"].map(|name| json!({"label": name, "description": name}));
    json!({"id": "database", "header": "Database", "question": "Which database?", "options": options})
}

pub fn failure(prompt: &str) -> String {
    let trace = "\n    at request (file:///opt/agent/client.js:10:5)\n    at async run (file:///opt/agent/main.js:3:1)";
    format!("{FAILURE}{}", if cue(prompt, "TRACE").is_some() { trace } else { "" })
}

/// The value of `NAME=value`, or "" for a bare `NAME`. It must stand as a whole word.
pub fn cue<'a>(prompt: &'a str, name: &str) -> Option<&'a str> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    prompt.match_indices(name).find_map(|(start, _)| {
        let rest = &prompt[start + name.len()..];
        let value = rest.strip_prefix('=').and_then(|rest| rest.split(char::is_whitespace).next());
        (!prompt[..start].ends_with(in_word) && !rest.starts_with(in_word)).then(|| value.unwrap_or(""))
    })
}

/// Lower case, so that quoting a reply never passes on a cue.
pub fn usual_reply(prompt: &str) -> String {
    let start = prompt.char_indices().rev().nth(59).map_or(0, |(index, _)| index);
    format!("Done: {}", prompt[start..].to_lowercase())
}

/// Each says what the entry's `detail` is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A message started or joined a turn. The detail is the agent's folder.
    Heard,
    /// A turn began. The detail is its model.
    Began,
    /// The detail is the file's whole path.
    Wrote,
    /// The detail is the decision or the answer.
    Answered,
    /// An interrupt reached the agent. There is no detail.
    Interrupted,
    /// The agent came to the end of its work. There is no detail.
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub event: Event,
    /// The message that was heard, or else the one that began the turn.
    pub prompt: String,
    pub detail: String,
}

/// A file with one entry on each line. Many processes may append to it.
#[derive(Clone)]
pub struct Journal(pub PathBuf);

impl Journal {
    pub fn note(&self, event: Event, prompt: &str, detail: &str) {
        let line = format!("{}\n", json!(Entry { event, prompt: prompt.into(), detail: detail.into() }));
        let file = File::options().create(true).append(true).open(&self.0);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the journal can be written");
    }

    pub fn entries(&self) -> Vec<Entry> {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        // The last line may be half written.
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).expect("an entry")).collect()
    }
}
