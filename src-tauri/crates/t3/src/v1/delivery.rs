//! Finding out what became of a message in protocol 1.

use std::time::Duration;

use serde_json::{Value, json};
use t3threads_api::{Code, Result, Time};

use crate::{
    Connection, Fate, Order, Server, failure,
    http::Api,
    json::{self, Fields},
    order::DISPATCH,
};

/// How long T3 may take to hand a message that it has accepted to the agent.
const UPTAKE: Duration = Duration::from_secs(1);

/// The thread's detail: only its newest turns, if those hold the message.
pub async fn detail(api: &Api, thread: &str, message: &str) -> Result<Option<Value>> {
    for query in [&[("turnLimit", "3")][..], &[]] {
        let Some(body) = api.thread(thread, None, query).await? else { break };
        let detail = json::value(&body)
            .get_mut("thread")
            .map(Value::take)
            .ok_or_else(|| json::unexpected("a thread"))?;
        if query.is_empty() || has_message(&detail, message) {
            return Ok(Some(detail));
        }
    }
    Ok(None)
}

pub fn has_message(detail: &Value, message: &str) -> bool {
    detail.list("messages").iter().any(|row| row["id"] == message)
}

/// `started_at` tells whether T3 has restarted since, which loses a turn that had not begun.
pub async fn fate(
    api: &Api,
    thread: &str,
    message: &str,
    server: &Server,
    started_at: Option<Time>,
) -> Result<Option<Fate>> {
    let asked_at = server.now();
    Ok(detail(api, thread, message).await?.map(|detail| judge(&detail, message, started_at, asked_at)))
}

/// Nothing names the message, so its time is compared with those of turns and failures.
fn judge(detail: &Value, message: &str, server_started_at: Option<Time>, now: Time) -> Fate {
    let messages = detail.list("messages");
    let Some(ours) = messages.iter().position(|row| row["id"] == message) else { return Fate::Absent };
    let (before, sent, after) = (&messages[..ours], messages[ours].time("createdAt"), &messages[ours + 1..]);
    let next_sent = after.iter().find(|row| row["role"] == "user").and_then(|row| row.time("createdAt"));
    let is_ours = |time: Option<Time>| time >= sent && (next_sent.is_none() || time < next_sent);
    let reason = |reason: Option<&str>| match reason.unwrap_or_default() {
        reason if reason.contains(super::NO_WORKTREE_YET) => Fate::Failed("it found no such base".into()),
        reason => Fate::Failed(failure::readable(reason)),
    };
    let mut activities = detail.list("activities").iter();
    let refusal =
        activities.find(|row| row["kind"] == "provider.turn.start.failed" && is_ours(row.time("createdAt")));
    let session = &detail["session"];
    let turn = super::latest_turn(&detail["latestTurn"], session);
    // A late checkpoint makes T3 name an older turn as the latest, and a restart can leave it so.
    let mut later_turns =
        after.iter().filter(|row| row["role"] != "user").filter_map(|row| row.str("turnId"));
    let answered = later_turns.any(|turn| before.iter().all(|row| row["turnId"] != turn));
    // A restart fails the turn that the message was to join, whether or not the agent had got it.
    let cut_off =
        server_started_at > sent && turn["state"] == "error" && after.iter().all(|row| row["role"] == "user");
    let joined = turn.time("completedAt") >= sent && !cut_off;
    match refusal {
        Some(refusal) => reason(refusal["payload"].str("detail")),
        None if answered || turn.time("requestedAt") >= sent => Fate::Started,
        None if joined => {
            match turn.time("completedAt").filter(|&ended| Some(ended) < sent.map(|at| at + UPTAKE)) {
                // That turn ended so soon that the message may be about to start its own.
                Some(_) if server_started_at > sent => Fate::Unsure,
                Some(ended) if now < ended + UPTAKE => Fate::Pending,
                _ => Fate::Started,
            }
        }
        None if session["status"] == "error" && is_ours(session.time("updatedAt")) => {
            reason(session.str("lastError"))
        }
        None if server_started_at > sent && session["status"] != "running" => Fate::Cancelled,
        None => Fate::Pending,
    }
}

/// For a thread that T3 no longer serves: the receipt of an earlier attempt, if one arrived. T3
/// answers a repeat with the first sequence, and never runs a new message to such a thread.
pub async fn earlier_receipt(connection: &Connection, order: &Order) -> Result<Option<u64>> {
    let archive = connection.call("orchestration.getArchivedShellSnapshot", json!({})).await?;
    let mut command = order.described();
    command.as_object_mut().and_then(|command| command.shift_remove("bootstrap"));
    match connection.call(DISPATCH, command).await {
        Ok(receipt) => Ok(receipt["sequence"]
            .as_u64()
            .filter(|&sequence| Some(sequence) <= archive["snapshotSequence"].as_u64())),
        Err(error) if error.code == Code::RpcRejected => Ok(None),
        Err(error) => Err(error),
    }
}

#[test]
fn a_message_with_a_reply_has_run_though_a_late_checkpoint_hides_its_turn() {
    let at = |second: u8| format!("2027-01-02T10:00:0{second}.000Z");
    let fate = |reply_turn: &str| {
        let detail = json!({
            "messages": [
                {"id": "earlier", "role": "assistant", "turnId": "old", "createdAt": at(1)},
                {"id": "ours", "role": "user", "createdAt": at(2)},
                {"id": "reply", "role": "assistant", "turnId": reply_turn, "createdAt": at(3)},
            ],
            "latestTurn": {"turnId": "old", "state": "completed", "requestedAt": at(0), "completedAt": at(1)},
            "session": {"status": "stopped"},
        });
        judge(&detail, "ours", at(4).parse().ok(), at(5).parse().unwrap())
    };
    assert_eq!([fate("new"), fate("old")], [Fate::Started, Fate::Cancelled]);
}

#[test]
fn a_turn_that_ends_just_after_a_message_is_not_at_once_taken_to_have_had_it() {
    let at = |millis: i64| Time(1_800_000_000_000 + millis);
    let fate = |ended, started, now| {
        let detail = json!({
            "messages": [{"id": "ours", "role": "user", "createdAt": at(0)}],
            "latestTurn": {"turnId": "t", "state": "completed", "requestedAt": at(-500), "completedAt": at(ended)},
        });
        judge(&detail, "ours", Some(at(started)), at(now))
    };
    assert_eq!([fate(10, -900, 20), fate(10, -900, 2_000)], [Fate::Pending, Fate::Started]);
    assert_eq!([fate(10, 50, 2_000), fate(5_000, 6_000, 7_000)], [Fate::Unsure, Fate::Started]);
}
