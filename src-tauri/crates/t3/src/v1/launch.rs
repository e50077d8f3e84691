//! Starting a thread in protocol 1, where that is several steps: T3 makes the thread, stores the
//! message, makes the worktree, runs its set-up script, and only then starts the turn.

use std::time::Duration;

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result};

use super::delivery::{detail, earlier_receipt, has_message};
use crate::{
    Action, Connection, Order, Server, failure,
    http::Api,
    json::{self, Fields},
    order::DISPATCH,
};

/// The folder of a thread whose worktree T3 has yet to make. No agent can start in it.
pub const NO_WORKTREE_YET: &str = "/nonexistent/t3threads-worktree-not-made";

/// A launch whose socket has closed may take its next step before T3 abandons it.
const ABANDON_DELAY: Duration = Duration::from_secs(1);
/// A thread with no folder of its own runs in the main checkout. T3 falls back on that when the base
/// is no commit, and leaves a thread so if it restarts too soon. So the thread is given a folder that
/// does not exist, which T3 replaces with the worktree.
pub fn forbid_main_checkout(server: &Server, command: &mut Value) {
    if command["bootstrap"]["prepareWorktree"].is_object() && !server.supports("requiredWorktreeBootstrap") {
        let thread = &mut command["bootstrap"]["createThread"];
        thread["worktreePath"] = NO_WORKTREE_YET.into();
        // T3 would check a named branch out in the missing folder.
        thread["branch"] = Value::Null;
    }
}

fn has_worktree(detail: &Value) -> bool {
    detail.str("worktreePath").is_some_and(|path| path != NO_WORKTREE_YET)
}

/// T3's stored record of making the worktree, or null.
fn set_up(detail: &Value) -> &Value {
    let record = detail.list("activities").iter().rfind(|row| row["kind"] == "worktree-setup");
    record.map_or(&Value::Null, |record| &record["payload"])
}

/// Whether the thread was meant to have a worktree, and has none.
pub async fn lacks_worktree(api: &Api, thread: &str) -> Result<bool> {
    let Some(body) = api.thread(thread, None, &[]).await? else { return Ok(false) };
    let detail = &json::value(&body)["thread"];
    Ok(!has_worktree(detail) && (detail["worktreePath"] == NO_WORKTREE_YET || set_up(detail).is_object()))
}

/// Says whether a set-up was under way, and so has been stopped. T3 means to delete the thread then, but
/// 0.0.42 goes on showing it as starting, and never answers the launch.
pub async fn cancel_set_up(connection: &Connection, thread: &str) -> Result<bool> {
    match connection.call("worktreeSetup.cancel", json!({"threadId": thread})).await {
        Ok(answer) => Ok(answer.flag("cancelled")),
        // This T3 does not know the method.
        Err(error) if error.code == Code::RpcError => Ok(false),
        Err(error) => Err(error),
    }
}

/// T3 goes on with a worktree after our socket has closed. This waits until it has started the turn or
/// given up, and gives its last report, which is null if it knows of no such work.
async fn await_set_up(connection: &Connection, thread: &str) -> Result<Value> {
    let mut reports = connection.rpc.subscribe("subscribeWorktreeSetup", json!({"threadId": thread}));
    loop {
        let report = match reports.next().await {
            Ok(chunk) => chunk.last().map(|report| json::value(report.get())).unwrap_or_default(),
            // This T3 does not know the method, and abandons a launch with its socket.
            Err(error) if error.code == Code::RpcError => return Ok(Value::Null),
            Err(error) => return Err(error),
        };
        // A script that does not block keeps the phase at running after the turn has started.
        let turn_started =
            report.list("stages").iter().any(|it| it["id"] == "agent" && it["status"] == "done");
        if report["phase"] != "running" || turn_started {
            return Ok(report);
        }
    }
}

/// Fails if a report of the set-up says that the turn will not start.
fn check_set_up(report: &Value) -> Result<()> {
    let cause = match report.str("phase") {
        Some("failed") => failure::readable(report.str("error").unwrap_or_default()),
        Some("cancelled") => "its set-up was cancelled.".into(),
        _ => return Ok(()),
    };
    Err(not_started(&cause))
}

fn not_started(cause: &str) -> Error {
    Error::new(Code::RpcRejected, format!("T3 did not start the task: {cause}"))
}

/// T3 remembers only a launch's last step by its id. So we look at how far the first attempt came, and
/// ask for the rest. Gives nothing if that attempt failed and used up the order's ids.
pub async fn finish(connection: &Connection, api: &Api, order: &Order) -> Result<Option<u64>> {
    let Action::Launch(message, launch) = &order.action else {
        return connection.dispatch(order).await.map(Some);
    };
    let report =
        if launch.makes_worktree() { await_set_up(connection, &order.thread_id).await? } else { Value::Null };
    match check_set_up(&report) {
        Err(error) if crate::is_lockout(&error) => return Ok(None),
        outcome => outcome?,
    }
    let mut found = detail(api, &order.thread_id, &message.id).await?;
    if found.is_none() {
        match connection.dispatch(order).await {
            // Either the first attempt has only now arrived, or the thread has been archived or deleted.
            Err(error) if error.code == Code::RpcRejected && error.message.contains("already exists") => {}
            outcome => return outcome.map(Some),
        }
    }
    if found.as_ref().is_none_or(|detail| !has_message(detail, &message.id)) {
        tokio::time::sleep(ABANDON_DELAY).await;
        found = detail(api, &order.thread_id, &message.id).await?;
        // The first attempt is still under way, so its set-up has to be waited for after all.
        if found.as_ref().is_some_and(|detail| has_message(detail, &message.id)) {
            return Box::pin(finish(connection, api, order)).await;
        }
    }
    let Some(detail) = found else { return earlier_receipt(connection, order).await };

    let mut command = order.described();
    let mut steps = command.as_object_mut().and_then(|it| it.shift_remove("bootstrap")).unwrap_or_default();
    if launch.makes_worktree() && has_message(&detail, &message.id) {
        // The stored message does not show that the turn was asked for. Asking for it now could start it
        // before the worktree is ready, so following the message has to find that out.
        let stored = set_up(&detail);
        // T3 keeps its reports in memory, so without one it has restarted since.
        if report.is_null() && detail["latestTurn"].is_null() {
            if stored["phase"] == "running" || stored["phase"] == "failed" {
                return Err(not_started("it restarted before the worktree was ready."));
            }
            check_set_up(stored)?;
        }
        return Ok(Some(0));
    }
    if launch.makes_worktree() {
        if has_worktree(&detail) {
            steps["prepareWorktree"].take();
        } else {
            // Git may have made the branch before it was stopped.
            let suffix = uuid::Uuid::new_v4().simple().to_string();
            steps["prepareWorktree"]["branch"] =
                format!("{}-{}", order.worktree_branch(), &suffix[..4]).into();
        }
        steps["createThread"].take();
        command["bootstrap"] = crate::without_nulls(steps);
    }
    Ok(Some(connection.call(DISPATCH, command).await?["sequence"].as_u64().unwrap_or(0)))
}
