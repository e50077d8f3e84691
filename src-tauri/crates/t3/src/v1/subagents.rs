//! Subagents in protocol 1, which shows them only as tasks among a thread's activities.

use std::collections::HashSet;

use serde_json::{Value, value::RawValue};

use crate::json::{self, Fields};

const AT_REST: [&str; 6] = ["idle", "completed", "failed", "stopped", "cancelled", "interrupted"];

/// Whether a subagent has begun and not ended. One that works in the background outlives the turn that
/// started it, and so do its requests.
pub fn any_at_work(activities: &[&RawValue], session: &Value) -> bool {
    let mut at_work = HashSet::new();
    for row in activities.iter().filter(|row| row.get().contains("\"agentKind\":\"agent\"")) {
        let row = json::value(row.get());
        let (task, status) = (row["payload"].text("taskId"), row["payload"].str("status"));
        // Codex never completes a task, and only changes its status.
        if row["kind"] == "task.completed" || status.is_some_and(|status| AT_REST.contains(&status)) {
            at_work.remove(&task);
        } else if row["kind"] == "task.started" || status.is_some() {
            at_work.insert(task);
        }
    }
    matches!(session.str("status"), Some("ready" | "running")) && !at_work.is_empty()
}

#[test]
fn a_subagent_works_until_it_comes_to_rest_or_its_session_stops() {
    use serde_json::{json, value::to_raw_value};

    let history = [
        ("task.started", "background", None, false),
        ("task.started", "agent", None, true),
        ("task.updated", "agent", Some("idle"), false),
        ("task.progress", "agent", None, false),
        ("task.updated", "agent", Some("running"), true),
        ("task.completed", "agent", None, false),
    ];
    let mut rows = Vec::new();
    for (kind, agent_kind, status, expected) in history {
        let payload = json!({"taskId": agent_kind, "agentKind": agent_kind, "status": status});
        rows.push(to_raw_value(&json!({"kind": kind, "payload": payload})).unwrap());
        let rows: Vec<_> = rows.iter().map(|row| &**row).collect();
        assert_eq!(any_at_work(&rows, &json!({"status": "ready"})), expected, "after {kind} {status:?}");
        assert!(!any_at_work(&rows, &json!({"status": "stopped"})));
    }
}
