//! The state rendered as the JSON of each protocol.

pub mod config;
pub mod diffs;
pub mod errors;
pub mod one;
mod paging;
pub mod projection;
pub mod shell;
pub mod two;

use serde_json::{Value, json};

use crate::model::{Item, Thread, Turn};
use crate::world::World;
use crate::{Protocol, script};

/// Adds the keys of one object to another.
pub fn merge(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

/// Adds a field that no client knows, if junk is asked for.
fn junk(world: &World, value: Value) -> Value {
    if world.faults.junk { merge(value, json!({"fromTheFuture": {"depth": [1, null, "x"]}})) } else { value }
}

pub fn row(world: &World, thread: &Thread) -> Value {
    let row = world.protocol.pick::<fn(&World, &Thread) -> Value>(one::row, two::row)(world, thread);
    junk(world, merge(row, thread.row_changes.clone()))
}

/// Protocol 2's ids are long and hold `:` and `%`, which clients must pass back untouched.
pub fn request_id(protocol: Protocol, turn: &Turn, item: &Item) -> String {
    match protocol {
        Protocol::One => item.id.clone(),
        Protocol::Two => {
            format!("runtime-request:provider:codex:provider-turn:native-turn%3A{}:{}", turn.id, item.id)
        }
    }
}

fn changed_files(turn: &Turn) -> Value {
    let file = |path| json!({"path": path, "kind": "modified", "additions": 1, "deletions": 0});
    turn.files().map(file).collect()
}

fn aside() -> Value {
    let options = script::ASIDE_OPTIONS.map(|label| json!({"label": label, "description": ""}));
    json!({"id": "0", "header": "Question", "question": script::ASIDE, "options": options})
}

fn access_options() -> Value {
    json!(["cancel", "decline", "acceptAlways", "accept"].map(|it| json!({"decision": it, "label": it})))
}
