//! Protocol 2. A run is our turn, and a row's run status stands in for the session.

pub mod delivery;
mod history;
pub mod orders;
mod projection;
mod requests;

pub use history::history;
use serde_json::Value;
use t3threads_api::model::{PullRequest, Session, Turn};

use crate::{Thread, Unrecognised, failure, json::Fields};

const RUN_STATUSES: [&str; 11] = [
    "idle",
    "queued",
    "preparing",
    "starting",
    "running",
    "waiting",
    "completed",
    "failed",
    "interrupted",
    "cancelled",
    "rolled_back",
];

fn unrecognised(row: &Value) -> Option<Unrecognised> {
    let mut statuses = [row.str("activityRunStatus"), row.str("status")].into_iter().flatten();
    let request = row["pendingRuntimeRequest"].str("kind").filter(|kind| !requests::KINDS.contains(kind));
    let status = statuses.find(|status| !RUN_STATUSES.contains(status));
    status.map(Unrecognised::status).or(request.map(Unrecognised::request))
}

pub fn thread(row: &Value, shared: Thread) -> Thread {
    let request = &row["pendingRuntimeRequest"];
    // T3 compacts an idle thread in a run of its own. That is neither work nor a finish, and the
    // thread's history tells which turn it hides.
    let is_upkeep = row.flag("latestRunSilent") && row["status"] != "failed" && !request.is_object();
    let active_run = row.text("activeRunId").filter(|_| !is_upkeep);
    // `status` belongs to the newest run, which may be queued or cancelled behind the working one.
    let status = match (row.str("activityRunStatus"), row.str("status").unwrap_or("idle")) {
        _ if is_upkeep => "completed",
        (Some(status @ ("preparing" | "starting")), _) | (None, status @ ("preparing" | "starting")) => {
            status
        }
        (Some(_), _) => "running",
        _ if active_run.is_some() => "running",
        (None, "completed") if row.flag("latestRunStopRequested") => "interrupted",
        (None, status) => status,
    };
    let (session_status, turn_state) = states(status);
    let lineage = &row["lineage"];
    let folded = lineage["relationshipToParent"] == "subagent" || lineage.flag("sideChat");
    // Some releases do not mark such a run in the row, so any run that no person asked for may be one.
    let may_be_upkeep =
        status == "completed" && row["latestUserAuthoredMessageAt"] != row["latestUserMessageAt"];
    let never_began = status == "cancelled" && row["latestRunStartedAt"].is_null();
    let lacks_reason = status == "failed" && row.str("lastError").is_none();
    Thread {
        is_being_prepared: status == "preparing",
        unrecognised: unrecognised(row),
        request_is_user_only: request.flag("userOnly"),
        parent: lineage.text("parentThreadId").filter(|_| folded),
        outcome_in_doubt: is_upkeep || may_be_upkeep || never_began || lacks_reason,
        latest_user_message_at: row
            .time("latestUserAuthoredMessageAt")
            .filter(|_| is_upkeep)
            .or(shared.latest_user_message_at),
        is_side_chat: lineage.flag("sideChat"),
        latest_turn: row.text("latestRunId").map(|turn_id| Turn {
            turn_id,
            state: turn_state.into(),
            requested_at: row.time("latestRunRequestedAt"),
            started_at: row.time("latestRunStartedAt"),
            completed_at: row.time("latestRunCompletedAt"),
            assistant_message_id: None,
        }),
        session: (status != "idle").then(|| Session {
            thread_id: shared.id.clone(),
            status: session_status.into(),
            provider_name: None,
            provider_instance_id: shared.model_selection.as_ref().map(|model| model.instance_id.clone()),
            runtime_mode: shared.runtime_mode.clone(),
            active_turn_id: active_run,
            last_error: row.str("lastError").filter(|_| status == "failed").map(failure::readable),
            updated_at: Some(shared.updated_at),
        }),
        has_pending_approvals: request.is_object()
            && !matches!(request.str("kind"), Some("user_input" | "auth_refresh")),
        has_pending_user_input: request["kind"] == "user_input",
        question_is_optional: request["blocking"] == false,
        background_liveness: background_liveness(row).filter(|_| status != "failed").map(str::to_owned),
        ..shared
    }
}

/// The session's status and the turn's state for a run's status.
fn states(run_status: &str) -> (&str, &str) {
    match run_status {
        "queued" | "preparing" | "starting" => ("starting", "running"),
        // "waiting" is T3 saving a checkpoint, not the agent waiting for a person.
        "running" | "waiting" => ("running", "running"),
        "completed" => ("ready", "completed"),
        "failed" => ("error", "error"),
        "interrupted" | "cancelled" | "rolled_back" => ("interrupted", "interrupted"),
        unknown => ("idle", unknown),
    }
}

fn background_liveness(row: &Value) -> Option<&'static str> {
    // A plain command, such as a development server, never ends and wakes nobody.
    let holding =
        |task: &&Value| task.flag("awaited") || !matches!(task.str("kind"), Some("command" | "monitor"));
    let kinds =
        row.list("pendingBackgroundTasks").iter().filter(holding).map(|task| task["kind"] != "monitor");
    kinds.max().map(|working| if working { "working" } else { "monitoring" })
}

pub fn pull_requests(row: &Value) -> Vec<PullRequest> {
    let mut found: Vec<PullRequest> = Vec::new();
    let linked = row.list("pullRequests");
    let older = [&row["linkedPullRequest"], &row["branchPullRequest"]];
    let dismissed =
        |url: &str| linked.iter().any(|link| link["url"] == url && link["source"] == "stack-dismissed");
    for link in linked.iter().chain(older) {
        if let Some(url) = link.text("url")
            && !dismissed(&url)
            && found.iter().all(|known| known.url != url)
        {
            let snapshot = &link["snapshot"];
            found.push(PullRequest {
                url,
                number: link["number"].as_u64(),
                title: snapshot.text("title"),
                state: snapshot.text("state"),
                checks: snapshot.text("checksState"),
            });
        }
    }
    found
}
