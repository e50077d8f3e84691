//! Reading a thread in protocol 1.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use t3threads_api::{
    Result, Time,
    model::{Message, Plan},
};

use crate::{
    Correction, Enough, History, Notes, Truth,
    http::Api,
    json::{self, Fields, Rows},
    protocol,
};

/// A turn that ends by itself does so this soon after its last message.
const LAST_WORDS: Duration = Duration::from_secs(1);
const TURN: &str = "checkpointTurnCount";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detail<'a> {
    snapshot_sequence: Option<u64>,
    #[serde(borrow)]
    thread: Content<'a>,
    page: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    archived_at: Option<&'a str>,
    latest_turn: Option<&'a RawValue>,
    session: Option<&'a RawValue>,
    activities: Rows<'a>,
    proposed_plans: Rows<'a>,
    checkpoints: Rows<'a>,
}

/// Pages leave out messages that were sent before the first turn that started. So we read either
/// the newest turns, when they join what the caller has, or the thread in one piece.
pub async fn history(api: &Api, thread: &str, enough: Option<Enough<'_>>) -> Result<Option<History>> {
    if let Some(enough) = enough {
        let Some(body) = api.thread(thread, None, &[("turnLimit", "3")]).await? else { return Ok(None) };
        let newest = decode(&body)?;
        if newest.whole || enough(&newest.messages) {
            return Ok(Some(newest));
        }
    }
    api.thread(thread, None, &[]).await?.map(|body| decode(&body)).transpose()
}

fn decode(body: &str) -> Result<History> {
    let Detail { snapshot_sequence, thread, page } = json::outline(body, "a thread")?;
    let plan = json::values(thread.proposed_plans).next_back().filter(|plan| plan["implementedAt"].is_null());
    let messages: Vec<_> = json::values(Some(thread.messages)).filter_map(|row| message(&row)).collect();
    let since = messages.first().filter(|_| page.is_some()).map(|first| first.created_at);
    let (checkpoints, checkpoints_from) = checkpoints_since(thread.checkpoints, since);
    let [named, session] = [thread.latest_turn, thread.session]
        .map(|raw| raw.map(|raw| json::value(raw.get())).unwrap_or_default());
    let turn = super::latest_turn(&named, &session);
    let (requests, dead_requests) = super::requests::read(thread.activities.clone(), &turn, &session);
    let correction =
        correction(&turn, thread.activities.as_deref().unwrap_or_default(), &messages, plan.as_ref());
    Ok(History {
        messages,
        whole: page.is_none(),
        archived_at: thread.archived_at.and_then(|time| time.parse().ok()),
        correction,
        checkpoints: checkpoints.iter().filter_map(|row| protocol::checkpoint(row, TURN)).collect(),
        checkpoints_from,
        notes: Notes {
            sequence: snapshot_sequence.unwrap_or(0),
            requests,
            dead_requests,
            plan: plan.and_then(|plan| Some(Plan { id: plan.text("id")?, text: plan.text("planMarkdown")? })),
            failure: None,
            edits: edits(&turn, thread.activities.as_deref().unwrap_or_default(), &checkpoints),
        },
    })
}

/// Even a page lists every turn's checkpoint, oldest first. Whoever has its first message has those from
/// before it, but for the last, which T3 may have filled in later. Also gives the turn that the list begins at.
fn checkpoints_since(rows: Rows, since: Option<Time>) -> (Vec<Value>, u64) {
    let (mut found, mut from) = (Vec::new(), 0);
    for row in json::values(rows).rev() {
        let is_older = row.time("completedAt").is_some_and(|taken| Some(taken) < since);
        from = row[TURN].as_u64().filter(|_| is_older).unwrap_or(0);
        found.push(row);
        if from > 0 {
            break;
        }
    }
    found.reverse();
    (found, from)
}

/// A turn that was interrupted without being named reads as completed. What
/// lasts is the activity of its first checkpoint, which was captured with the status `missing`.
fn correction(
    turn: &Value,
    activities: &[&RawValue],
    messages: &[Message],
    plan: Option<&Value>,
) -> Option<Correction> {
    let turn_id = turn.text("turnId").filter(|_| turn["state"] == "completed")?;
    let mentioning = activities
        .iter()
        .filter(|row| row.get().contains("\"checkpoint.captured\"") && row.get().contains(&turn_id));
    let mut captures = mentioning
        .map(|row| json::value(row.get()))
        .filter(|row| row["kind"] == "checkpoint.captured")
        .peekable();
    let truth = if captures.peek().is_some() {
        captures.any(|capture| capture["payload"]["status"] == "missing").then_some(Truth::Interrupted)?
    } else {
        let last = messages.iter().rfind(|message| message.turn_id.as_ref() == Some(&turn_id));
        let ended_with_words = last
            .is_some_and(|last| Some(last.updated_at + LAST_WORDS) >= turn.time("completedAt"))
            && !used_a_tool_after(activities, last.map(|last| last.updated_at));
        let ended_with_a_plan = plan.is_some_and(|plan| plan["turnId"] == turn["turnId"]);
        (!ended_with_words && !ended_with_a_plan).then_some(Truth::Abrupt)?
    };
    Some(Correction { turn_id, truth })
}

fn used_a_tool_after(activities: &[&RawValue], time: Option<Time>) -> bool {
    let newest = activities.iter().rfind(|row| row.get().contains("\"tool.started\""));
    newest.is_some_and(|row| json::value(row.get()).time("createdAt") > time)
}

/// T3 can also take a checkpoint in the middle of a turn.
fn edits(turn: &Value, activities: &[&RawValue], checkpoints: &[Value]) -> Vec<String> {
    let captured =
        checkpoints.iter().any(|row| row["turnId"] == turn["turnId"] && row["status"] != "missing");
    if captured && turn["state"] != "running" {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for row in activities.iter().filter(|row| row.get().contains("\"file_change\"")) {
        let row = json::value(row.get());
        let payload = &row["payload"];
        let done =
            row["kind"] == "tool.completed" && !matches!(payload.str("status"), Some("failed" | "declined"));
        if done && payload["itemType"] == "file_change" && row["turnId"] == turn["turnId"] {
            paths.extend(super::edited::paths(payload));
        }
    }
    paths
}

fn message(row: &Value) -> Option<Message> {
    Some(Message {
        id: row.text("id")?,
        role: row.text("role")?,
        turn_id: row.text("turnId"),
        created_at: row.time("createdAt").unwrap_or_default(),
        ..protocol::message_body(row)
    })
}
