//! The stream of changes to threads and machines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{MachineState, OverviewRow};
use crate::{
    Time,
    command::Command,
    error::MachineError,
    input::{Count, Text},
};

/// Each event holds a thread's or a machine's whole current state. Pass the last `cursor` as
/// `after` to get what changed since.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Events {
    /// A machine's name. Default: all.
    pub env: Option<Text>,
    /// Go on from this cursor.
    pub after: Option<Count<0>>,
    /// Begin with every thread as it is now.
    #[serde(default)]
    pub state: bool,
}

impl Command for Events {
    const NAME: &str = "events";
    const SUMMARY: &str = "Follow changes to threads and machines";
    type Output = EventBatch;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventBatch {
    pub events: Vec<Event>,
    pub cursor: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    #[serde(flatten)]
    pub change: Change,
    pub cursor: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Change {
    Thread {
        environment: String,
        #[serde(flatten)]
        row: OverviewRow,
        turn_id: Option<String>,
        settled: bool,
    },
    ThreadRemoved {
        environment: String,
        #[serde(rename = "ref")]
        reference: String,
        /// archived or deleted.
        reason: String,
    },
    /// A machine's threads are current only while it is live.
    Machine {
        environment: String,
        environment_id: Option<String>,
        state: MachineState,
        last_seen_at: Option<Time>,
        error: Option<MachineError>,
    },
    /// Forget this machine's threads. If its name now means another server, that one's follow.
    MachineRemoved { environment: String },
    /// The cursor was too old, or the machines have changed. Forget everything; the whole state follows.
    Reset,
    /// The opening events are over.
    Synchronized,
}
