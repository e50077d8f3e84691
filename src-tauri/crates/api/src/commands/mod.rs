//! Every command's arguments and result. Doc comments here are the help and the tool descriptions.

mod attending;
mod auth;
mod events;
mod history;
mod machines;
mod managing;
mod overlap;
mod projects;
mod sending;
mod terminals;
mod threads;
mod watching;

pub use attending::*;
pub use auth::*;
pub use events::*;
pub use history::*;
pub use machines::*;
pub use managing::*;
pub use overlap::*;
pub use projects::*;
use schemars::JsonSchema;
pub use sending::*;
use serde::{Deserialize, Serialize};
pub use terminals::*;
pub use threads::*;
pub use watching::*;

use crate::{command::Definition, error::MachineError};

crate::command::register![
    Overview,
    Inbox,
    List,
    Show,
    Read,
    Search,
    Conflicts,
    Find,
    Summarize,
    Classify,
    Projects,
    ProjectAdd,
    ProjectDelete,
    Models,
    Start,
    Send,
    Wait,
    Watch,
    Approve,
    Respond,
    Dismiss,
    Manage,
    Queued,
    Unqueue,
    Watchers,
    Unwatch,
    TerminalList,
    TerminalCreate,
    TerminalRead,
    TerminalWrite,
    TerminalWait,
    TerminalResize,
    TerminalDestroy,
    Whoami,
    Events,
    Environments,
    Exclude,
    Include,
    Erase,
    AuthPair,
    AuthStatus,
    AuthRemove,
    AuthUnlock,
    Doctor
];

pub fn find(name: &str) -> Option<&'static Definition> {
    COMMANDS.iter().find(|command| command.name == name)
}

/// The machine that a result comes from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    pub environment: String,
    pub environment_id: String,
    pub server_version: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OnMachine<T> {
    #[serde(flatten)]
    pub context: Context,
    #[serde(flatten)]
    pub found: T,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FanOut<T> {
    pub results: Vec<OnMachine<T>>,
    pub errors: Vec<MachineError>,
    /// False if a machine could not be reached or a limit was hit.
    pub complete: bool,
}

/// One of two shapes, chosen by the `details` argument.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(description = "")]
pub enum Shape<Compact, Detailed> {
    Compact(Compact),
    Detailed(Detailed),
}

fn is_false(value: &bool) -> bool {
    !value
}
