//! Protocol 1. Its rows already have the shape of our model.

pub mod delivery;
mod history;
pub mod orders;

pub use history::history;
use serde_json::Value;
use t3threads_api::model::{Session, Turn};

use crate::{Thread, json::Fields};

pub fn thread(row: &Value, shared: Thread) -> Thread {
    let (turn, session) = (&row["latestTurn"], &row["session"]);
    let turn_times = ["requestedAt", "startedAt", "completedAt"].map(|key| turn.time(key));
    Thread {
        message_may_follow: turn["state"] == "completed"
            && turn.time("requestedAt") < shared.latest_user_message_at,
        outcome_in_doubt: turn["state"] == "completed",
        message_not_started: turn_times.iter().all(|time| *time < shared.latest_user_message_at),
        settles_by_age: row["settledOverride"].is_null() && shared.pinned_at.is_none(),
        latest_turn: turn.text("turnId").map(|turn_id| Turn {
            turn_id,
            state: turn.text("state").unwrap_or_default(),
            requested_at: turn.time("requestedAt"),
            started_at: turn.time("startedAt"),
            completed_at: turn.time("completedAt"),
            assistant_message_id: turn.text("assistantMessageId"),
        }),
        session: session.text("status").map(|status| Session {
            thread_id: shared.id.clone(),
            status,
            provider_name: session.text("providerName"),
            provider_instance_id: session.text("providerInstanceId"),
            runtime_mode: session.text("runtimeMode"),
            active_turn_id: session.text("activeTurnId"),
            last_error: session.text("lastError"),
            updated_at: session.time("updatedAt"),
        }),
        has_pending_approvals: row.flag("hasPendingApprovals"),
        has_pending_user_input: row.flag("hasPendingUserInput"),
        background_liveness: row.text("backgroundLiveness"),
        ..shared
    }
}
