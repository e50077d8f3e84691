//! Finding out what became of a message in protocol 2.

use serde_json::Value;
use t3threads_api::Result;

use crate::{
    Fate,
    failure::readable,
    http::Api,
    json::{self, Fields},
};

pub async fn fate(api: &Api, thread: &str, message: &str) -> Result<Option<Fate>> {
    for part in [Some("bounded"), None] {
        let Some(body) = api.thread(thread, part, &[]).await? else { break };
        let answer = json::value(&body);
        let projection = answer.get("projection").ok_or_else(|| json::unexpected("a thread"))?;
        match judge(projection, message) {
            // A queued run that was turned into a steer reads as cancelled without its item.
            Fate::Absent | Fate::Cancelled if part.is_some() && answer.flag("hasMoreHistory") => {}
            Fate::Absent | Fate::Pending if !projection["thread"]["deletedAt"].is_null() => break,
            fate => return Ok(Some(fate)),
        }
    }
    Ok(None)
}

/// T3 shows a launch's preparation as a command, and does not record what it was to prepare.
pub async fn lacks_worktree(api: &Api, thread: &str) -> Result<bool> {
    let Some(body) = api.thread(thread, Some("bounded"), &[]).await? else { return Ok(false) };
    let projection = &json::value(&body)["projection"];
    let is_unfinished =
        |item: &Value| item["input"] == "Preparing workspace" && item["status"] != "completed";
    Ok(projection["thread"]["worktreePath"].is_null()
        && projection.list("runs").iter().all(|run| run["startedAt"].is_null())
        && projection.list("visibleTurnItems").iter().any(|row| is_unfinished(&row["item"])))
}

fn judge(projection: &Value, message: &str) -> Fate {
    let items = || {
        projection
            .list("turnItems")
            .iter()
            .chain(projection.list("visibleTurnItems").iter().map(|row| &row["item"]))
    };
    let item = items().find(|item| item["type"] == "user_message" && item["messageId"] == message);
    let steered =
        item.and_then(|item| item.str("inputIntent")).is_some_and(|intent| intent.ends_with("steer"));
    let Some(run) = projection.list("runs").iter().find(|run| run["userMessageId"] == message && !steered)
    else {
        return if item.is_some() { Fate::Started } else { Fate::Absent };
    };
    let failure = items()
        .find(|item| item["type"] == "error" && item["runId"] == run["id"])
        .map(|item| &item["failure"]);
    let unprepared = failure.is_some_and(|failure| failure["code"] == "workspace_preparation_failed");
    match (run.str("status").unwrap_or_default(), run["startedAt"].is_null()) {
        ("queued", _) if run.flag("queueHeld") => Fate::Held,
        ("queued" | "preparing" | "starting", _) => Fate::Pending,
        ("cancelled", true) => Fate::Cancelled,
        ("failed", never_began) if never_began || unprepared => {
            Fate::Failed(readable(failure.and_then(|failure| failure.str("message")).unwrap_or_default()))
        }
        _ => Fate::Started,
    }
}
