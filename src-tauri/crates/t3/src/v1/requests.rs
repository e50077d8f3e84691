//! A thread's approvals and questions in protocol 1, which lie among its activities.

use serde_json::Value;
use t3threads_api::model::Request;

use crate::{
    json::{self, Fields, Rows},
    protocol,
};

/// The requests that are open, and the ids of those whose agent is gone. T3 leaves those open
/// until someone tries to answer them.
pub fn read(activities: Rows, turn: &Value, session: &Value) -> (Vec<Request>, Vec<String>) {
    let running = turn["state"] == "running" || session["status"] == "running";
    let has_subagent = super::subagents::any_at_work(activities.as_deref().unwrap_or_default(), session);
    let mut outlived = Vec::new();
    let mut open: Vec<Request> = Vec::new();
    let mut dead_ids = Vec::new();
    // Most activities are tool calls with large payloads, which need not be decoded.
    for activity in activities.into_iter().flatten().filter(|row| row.get().contains("\"requestId\"")) {
        let activity = json::value(activity.get());
        let Some(id) = activity["payload"].text("requestId") else { continue };
        let kind = activity.str("kind").unwrap_or_default();
        if kind.ends_with(".resolved") {
            open.retain(|request| request.id != id);
        } else if is_stale_answer(&activity) {
            dead_ids.extend(open.extract_if(.., |request| request.id == id).map(|request| request.id));
        } else if let Some(request) = request(&activity, id) {
            let is_of_earlier_turn = activity.str("turnId").is_some_and(|own| turn["turnId"] != own);
            if !request.non_blocking && !has_subagent && (!running || is_of_earlier_turn) {
                outlived.push(request.id.clone());
            }
            open.push(request);
        }
    }
    dead_ids.extend(open.extract_if(.., |request| outlived.contains(&request.id)).map(|request| request.id));
    (open, dead_ids)
}

/// Whether T3 reports that no agent was left to take an answer.
fn is_stale_answer(activity: &Value) -> bool {
    let detail = activity["payload"].str("detail").unwrap_or_default().to_lowercase();
    activity.str("kind").is_some_and(|kind| kind.ends_with(".respond.failed"))
        && (detail.contains("stale pending") || detail.contains("unknown pending"))
}

fn request(activity: &Value, id: String) -> Option<Request> {
    let payload = &activity["payload"];
    let kind = match activity.str("kind")? {
        "approval.requested" => {
            payload.str("requestKind").or(payload.str("requestType")).unwrap_or("permission")
        }
        "user-input.requested" => Request::QUESTIONS,
        _ => return None,
    };
    // For an app, T3 puts the app's own sentence where a command would be.
    let app_name = payload.text("appName");
    let detail = payload.text("detail").filter(|_| app_name.is_none());
    Some(Request {
        id,
        kind: kind.into(),
        detail_cut_short: detail.as_deref().is_some_and(is_cut_short),
        reason: payload.text("detail").filter(|_| app_name.is_some()),
        detail,
        app_name,
        questions: protocol::questions(payload),
        decisions: protocol::decisions(payload),
        non_blocking: payload["responseMode"] == "message",
        created_at: activity.time("createdAt").unwrap_or_default(),
        ..Request::default()
    })
}

/// T3 gives Claude's requests as `Tool: ` and at most this many UTF-16 units, and does not mark the cut.
fn is_cut_short(detail: &str) -> bool {
    const LIMIT: usize = 400;
    detail
        .split_once(": ")
        .is_some_and(|(tool, rest)| !tool.contains(' ') && rest.encode_utf16().count() == LIMIT)
}

#[test]
fn a_command_that_fills_the_limit_counts_as_cut() {
    let cut = |tool: &str, length| is_cut_short(&format!("{tool}: {}", "x".repeat(length)));
    assert_eq!(
        [cut("Bash", 400), cut("Bash", 399), cut("Bash", 401), cut("echo note", 400)],
        [true, false, false, false]
    );
}
