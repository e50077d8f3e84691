//! Subagents in protocol 1, which shows them only as tasks among a thread's activities.

use std::collections::HashSet;

use serde_json::{Value, value::RawValue};

use crate::json::{self, Fields};

/// Whether a subagent has begun and not ended. One that works in the background outlives the turn that
/// started it, and so do its requests.
pub fn any_at_work(activities: &[&RawValue], session: &Value) -> bool {
    let (mut begun, mut ended) = (HashSet::new(), HashSet::new());
    for row in activities.iter().filter(|row| row.get().contains("\"agentKind\":\"agent\"")) {
        let row = json::value(row.get());
        let tasks = if row["kind"] == "task.completed" { &mut ended } else { &mut begun };
        tasks.extend(row["payload"].text("taskId"));
    }
    matches!(session.str("status"), Some("ready" | "running")) && !begun.is_subset(&ended)
}

#[test]
fn a_subagent_works_until_it_completes_or_its_session_stops() {
    use serde_json::{json, value::to_raw_value};

    let row = |kind: &str, task: &str, agent_kind: &str| {
        to_raw_value(&json!({"kind": kind, "payload": {"taskId": task, "agentKind": agent_kind}})).unwrap()
    };
    let rows = [
        row("task.started", "a server", "background"),
        row("task.started", "a", "agent"),
        row("task.completed", "a", "agent"),
    ];
    let rows: Vec<_> = rows.iter().map(|row| &**row).collect();
    let at_work = |count: usize, status: &str| any_at_work(&rows[..count], &json!({"status": status}));
    assert!(at_work(2, "ready"));
    assert!(!at_work(1, "ready") && !at_work(3, "ready") && !at_work(2, "stopped"));
}
