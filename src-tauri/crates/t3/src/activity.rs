//! What a thread's agent is doing now. It shows which thread a call to t3threads comes from.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;
use t3threads_api::Result;

use crate::{
    Protocol,
    http::Api,
    json::{self, Fields, Rows},
};

#[derive(Debug, Default, PartialEq)]
pub struct Activity {
    /// The agent's own ids for its recent tool calls and, on protocol 2, for its conversation.
    pub agent_ids: HashSet<String>,
    pub open_calls: Vec<OpenCall>,
}

/// A tool call that has begun and not ended.
#[derive(Debug, PartialEq)]
pub enum OpenCall {
    /// A shell command, with its text.
    Command(String),
    /// T3 need not show the calls that a subagent makes.
    Subagent,
    /// Any other tool, with the names that T3 gives it.
    Tool(String),
}

pub async fn read(api: &Api, thread: &str) -> Result<Activity> {
    let activity = match api.protocol {
        Protocol::One => api.thread(thread, None, &[("turnLimit", "1")]).await?.map(|body| decode_v1(&body)),
        Protocol::Two => api.thread(thread, Some("bounded"), &[]).await?.map(|body| decode_v2(&body, thread)),
    };
    activity.unwrap_or(Ok(Activity::default()))
}

fn decode_v1(body: &str) -> Result<Activity> {
    #[derive(Deserialize)]
    struct Detail<'a> {
        #[serde(borrow)]
        thread: Content<'a>,
    }
    #[derive(Deserialize)]
    struct Content<'a> {
        #[serde(borrow)]
        activities: Rows<'a>,
        #[serde(default)]
        session: Value,
    }
    let Detail { thread } = json::outline(body, "a thread")?;
    let rows: Vec<_> = json::values(thread.activities).collect();
    let call_id = |row: &Value| row["payload"].text("toolCallId");
    // A call's last update can be listed after its completion, so the order of the rows proves nothing.
    let mut seen: HashSet<_> =
        rows.iter().filter(|row| row["kind"] == "tool.completed").filter_map(call_id).collect();
    let mut open_calls = Vec::new();
    // An update has the command, which Claude has not yet written when the call starts.
    for kind in ["tool.updated", "tool.started"] {
        for row in rows.iter().rev().filter(|row| row["kind"] == kind) {
            let is_new = call_id(row).is_some_and(|id| seen.insert(id));
            if is_new && row["turnId"] == thread.session["activeTurnId"] {
                open_calls.push(open_call_v1(&row["payload"]));
            }
        }
    }
    Ok(Activity { agent_ids: seen, open_calls })
}

fn open_call_v1(payload: &Value) -> OpenCall {
    let data = &payload["data"];
    match payload.str("itemType") {
        Some("collab_agent_tool_call") => OpenCall::Subagent,
        Some("command_execution") => {
            let command = data.text("command").or(data["item"].text("command")).or(payload.text("detail"));
            OpenCall::Command(command.unwrap_or_default())
        }
        _ => names([payload.str("title"), data.str("toolName")]),
    }
}

fn decode_v2(body: &str, thread: &str) -> Result<Activity> {
    #[derive(Deserialize)]
    struct Window<'a> {
        #[serde(borrow)]
        projection: Projection<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Projection<'a> {
        #[serde(borrow)]
        provider_threads: Rows<'a>,
        visible_turn_items: Rows<'a>,
    }
    let Window { projection } = json::outline(body, "a thread")?;
    let mut activity = Activity::default();
    // A fork also lists the conversation and the items of the thread that it was made from.
    for conversation in json::values(projection.provider_threads).filter(|row| row["appThreadId"] == thread) {
        activity.agent_ids.extend(conversation["nativeThreadRef"].text("nativeId"));
    }
    for row in json::values(projection.visible_turn_items).filter(|row| row["visibility"] != "inherited") {
        let item = &row["item"];
        activity.agent_ids.extend(item["nativeItemRef"].text("nativeId"));
        if matches!(item.str("status"), Some("pending" | "running" | "waiting")) {
            activity.open_calls.extend(match item.str("type") {
                Some("subagent") => Some(OpenCall::Subagent),
                Some("command_execution") => item.text("input").map(OpenCall::Command),
                Some("dynamic_tool") => Some(names([item.str("title"), item.str("toolName")])),
                _ => None,
            });
        }
    }
    Ok(activity)
}

fn names(names: [Option<&str>; 2]) -> OpenCall {
    OpenCall::Tool(names.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_open_until_it_completes_or_its_turn_ends() {
        let row = |kind: &str, turn: &str, id: &str, command: Option<&str>| {
            let payload =
                json!({"itemType": "command_execution", "toolCallId": id, "data": {"command": command}});
            json!({"kind": kind, "turnId": turn, "payload": payload})
        };
        let activities = [
            row("tool.started", "earlier", "abandoned", Some("make")),
            row("tool.completed", "now", "done", Some("ls")),
            row("tool.updated", "now", "done", Some("ls")),
            row("tool.updated", "now", "open", Some("t3threads whoami")),
            row("tool.started", "now", "open", None),
        ];
        let body = json!({"thread": {"activities": activities, "session": {"activeTurnId": "now"}}});
        let activity = decode_v1(&body.to_string()).unwrap();
        assert_eq!(activity.open_calls, [OpenCall::Command("t3threads whoami".into())]);
        assert_eq!(activity.agent_ids, ["abandoned", "done", "open"].map(String::from).into());
    }

    #[test]
    fn a_fork_does_not_have_the_ids_of_its_source() {
        let conversation =
            |thread: &str| json!({"appThreadId": thread, "nativeThreadRef": {"nativeId": thread}});
        let item = |visibility: &str| json!({"visibility": visibility, "item": {"nativeItemRef": {"nativeId": visibility}}});
        let body = json!({"projection": {
            "providerThreads": [conversation("source"), conversation("fork")],
            "visibleTurnItems": [item("inherited"), item("local")],
        }});
        let activity = decode_v2(&body.to_string(), "fork").unwrap();
        assert_eq!(activity.agent_ids, ["fork", "local"].map(String::from).into());
    }
}
