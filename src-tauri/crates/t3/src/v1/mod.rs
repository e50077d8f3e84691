//! Protocol 1. Its rows already have the shape of our model.

pub mod delivery;
mod edited;
mod history;
pub mod launch;
pub mod orders;
mod requests;
mod subagents;

use std::borrow::Cow;

pub use history::history;
use serde_json::{Value, json};
use t3threads_api::model::{Session, Turn};

use crate::{Thread, Unrecognised, failure, json::Fields};

pub use launch::NO_WORKTREE_YET;

const SESSION_STATUSES: [&str; 7] =
    ["idle", "starting", "running", "ready", "interrupted", "stopped", "error"];
const TURN_STATES: [&str; 4] = ["running", "completed", "interrupted", "error"];
const REQUEST_FLAGS: [&str; 2] = ["hasPendingApprovals", "hasPendingUserInput"];
const AGENT_EXITED: &str = "The agent's process ended in the middle of its turn.";

/// A checkpoint that comes after the next turn has begun makes T3 name its own turn as the latest
/// again. The session still names the one that is running.
fn latest_turn<'a>(named: &'a Value, session: &Value) -> Cow<'a, Value> {
    match (named.str("turnId"), session.str("activeTurnId")) {
        (Some(earlier), Some(active)) if earlier != active && session["status"] == "running" => {
            let since = &session["updatedAt"];
            Cow::Owned(
                json!({"turnId": active, "state": "running", "requestedAt": since, "startedAt": since}),
            )
        }
        _ => Cow::Borrowed(named),
    }
}

/// T3 calls a turn interrupted when its agent dies. But then the session's end is what ends the turn,
/// while an interrupt ends the turn first.
fn agent_exited(turn: &Value, session: &Value) -> bool {
    turn["state"] == "interrupted"
        && session["status"] == "stopped"
        && turn["completedAt"] == session["updatedAt"]
}

fn unrecognised(row: &Value) -> Option<Unrecognised> {
    let status = row["session"].str("status").filter(|status| !SESSION_STATUSES.contains(status));
    let state = row["latestTurn"].str("state").filter(|state| !TURN_STATES.contains(state));
    let is_unknown_request =
        |key: &&str| key.starts_with("hasPending") && !REQUEST_FLAGS.contains(key) && row.flag(key);
    let request = row.as_object()?.keys().map(String::as_str).find(is_unknown_request);
    status.or(state).map(Unrecognised::status).or(request.map(Unrecognised::request))
}

pub fn thread(row: &Value, shared: Thread) -> Thread {
    let session = &row["session"];
    let turn = latest_turn(&row["latestTurn"], session);
    let turn_times = ["requestedAt", "startedAt", "completedAt"].map(|key| turn.time(key));
    let exited = agent_exited(&turn, session);
    // While T3 makes a worktree, it shows a session that is starting and has no provider.
    let has_no_agent =
        session.is_null() || (session["status"] == "starting" && session["providerName"].is_null());
    Thread {
        is_being_prepared: turn.is_null() && shared.latest_user_message_at.is_some() && has_no_agent,
        unrecognised: unrecognised(row),
        message_may_follow: turn["state"] == "completed"
            && turn.time("requestedAt") < shared.latest_user_message_at,
        outcome_in_doubt: turn["state"] == "completed",
        message_not_started: turn_times.iter().all(|time| *time < shared.latest_user_message_at),
        settles_by_age: row["settledOverride"].is_null() && shared.pinned_at.is_none(),
        latest_turn: turn.text("turnId").map(|turn_id| Turn {
            turn_id,
            state: if exited { "error".into() } else { turn.text("state").unwrap_or_default() },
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
            last_error: session.str("lastError").or(exited.then_some(AGENT_EXITED)).map(failure::readable),
            updated_at: session.time("updatedAt"),
        }),
        has_pending_approvals: row.flag("hasPendingApprovals"),
        has_pending_user_input: row.flag("hasPendingUserInput"),
        background_liveness: row.text("backgroundLiveness"),
        ..shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_checkpoint_does_not_hide_the_running_turn() {
        let row = |session: Value| {
            let turn =
                json!({"turnId": "old", "state": "completed", "completedAt": "2027-01-02T10:00:00.000Z"});
            let row = json!({
                "id": "a", "latestUserMessageAt": "2027-01-02T10:00:01.000Z", "latestTurn": turn, "session": session,
            });
            let row = crate::Protocol::One.thread(&row).unwrap();
            let turn = row.latest_turn.unwrap();
            (turn.turn_id, turn.state, row.message_not_started)
        };
        let running =
            json!({"status": "running", "activeTurnId": "new", "updatedAt": "2027-01-02T10:00:02.000Z"});
        assert_eq!(row(running), ("new".into(), "running".into(), false));
        assert_eq!(row(json!({"status": "starting"})), ("old".into(), "completed".into(), true));
    }
}
