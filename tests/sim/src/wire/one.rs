//! Protocol 1's thread rows and thread reads.

use serde_json::{Value, json};

use super::{access_options, aside, changed_files, junk, merge, paging};
use crate::clock::iso;
use crate::model::{Body, FailureKind, Item, RequestKind, RequestState, SetUp, Status, Thread, Turn};
use crate::script;
use crate::world::World;

const MOST_ACTIVITIES: usize = 500;

/// The turns that protocol 1 knows of: a message that never started one has no turn here.
fn started(thread: &Thread) -> impl DoubleEndedIterator<Item = &Turn> {
    thread.turns.iter().filter(|turn| turn.started_at.is_some() && turn.status != Status::RolledBack)
}

fn assistant_id(item: &Item) -> String {
    format!("assistant:msg_{}", item.id)
}

/// Once there is a checkpoint this names a message even if the turn has none.
fn last_assistant_id(turn: &Turn) -> Option<String> {
    let last = turn.items.iter().rfind(|item| matches!(item.body, Body::Assistant { .. }));
    last.or(turn.checkpoint()).map(assistant_id)
}

fn latest_turn(turn: &Turn) -> Value {
    let state = match turn.status {
        _ if turn.reads_interrupted => "interrupted",
        Status::Completed => "completed",
        Status::Failed => "error",
        Status::Interrupted => "interrupted",
        _ => "running",
    };
    let stopped = || turn.items.iter().find(|item| matches!(item.body, Body::StopRequested));
    let completed = turn.completed_at.or_else(|| Some(stopped().filter(|_| turn.reads_interrupted)?.at));
    let latest = json!({
        "turnId": turn.id, "state": state, "requestedAt": iso(turn.requested_at),
        "startedAt": iso(turn.requested_at), "completedAt": completed.map(iso),
        "assistantMessageId": last_assistant_id(turn),
    });
    merge(latest, turn.source_plan.as_ref().map_or(json!({}), |plan| json!({"sourceProposedPlan": plan})))
}

fn checkpoint_status(turn: &Turn) -> &'static str {
    if turn.status == Status::Failed { "error" } else { "ready" }
}

/// The fields that a row and a read share.
fn stored(thread: &Thread) -> Value {
    let running = started(thread).rfind(|turn| turn.status == Status::Running);
    let session = thread.session.as_ref().map(|session| {
        let provider = (!thread.shows_set_up_as_running()).then_some(&thread.model["instanceId"]);
        json!({
            "threadId": thread.id, "status": session.status, "providerName": provider,
            "providerInstanceId": thread.model["instanceId"], "runtimeMode": session.runtime_mode,
            "activeTurnId": running.map(|turn| &turn.id), "lastError": session.error,
            "updatedAt": iso(session.updated_at),
        })
    });
    json!({
        "id": thread.id, "projectId": thread.project, "title": thread.title, "modelSelection": thread.model,
        "runtimeMode": thread.runtime_mode, "interactionMode": thread.interaction_mode,
        "branch": thread.branch, "worktreePath": thread.worktree,
        "latestTurn": started(thread).next_back().map(latest_turn),
        "createdAt": iso(thread.created_at), "updatedAt": iso(thread.updated_at),
        "archivedAt": thread.archived_at.map(iso), "settledOverride": thread.settled_override(),
        "settledAt": thread.settled_at.map(iso), "snoozedUntil": thread.snoozed_until.map(iso),
        "snoozedAt": thread.snoozed_at.map(iso), "pinnedAt": thread.pinned_at.map(iso),
        "pinOrderKey": thread.pin_order, "titleRegeneration": null, "session": session,
    })
}

pub fn row(_: &World, thread: &Thread) -> Value {
    let asks = |approval| thread.open_requests().any(|(_, kind)| kind.is_approval() == approval);
    let derived = json!({
        "latestUserMessageAt": thread.latest_user_message().map(|item| iso(item.at)),
        "hasPendingApprovals": asks(true),
        "hasPendingUserInput": asks(false),
        "hasActionableProposedPlan": thread.has_open_plan(),
        "backgroundLiveness": thread.background_work.then_some("working"), "planProgress": null,
    });
    merge(stored(thread), derived)
}

fn message(turn: &Turn, item: &Item) -> Option<Value> {
    let own = match &item.body {
        Body::User { text, overwritten: false, .. } => {
            json!({"id": item.id, "role": "user", "text": text, "attachments": [], "turnId": null})
        }
        Body::Assistant { text, .. } => {
            json!({"id": assistant_id(item), "role": "assistant", "text": text, "turnId": turn.id})
        }
        _ => return None,
    };
    Some(merge(own, json!({"streaming": false, "createdAt": iso(item.at), "updatedAt": iso(item.at)})))
}

/// The tone, kind and payload of each activity that an item gives rise to.
fn activities(turn: &Turn, item: &Item, turn_count: usize) -> Vec<(&'static str, &'static str, Value)> {
    let tool = |kind: &str, detail: &str, data: Value| {
        let payload = |status| {
            let call = format!("call_{}", item.id);
            json!({
                "itemType": kind, "toolCallId": call, "status": status, "detail": detail,
                "data": data,
            })
        };
        vec![
            ("tool", "tool.started", payload("inProgress")),
            ("tool", "tool.completed", payload("completed")),
        ]
    };
    match &item.body {
        Body::Command => {
            let mut steps = tool(
                "command_execution",
                script::command(&turn.prompt),
                json!({"item": {"command": script::command(&turn.prompt)}}),
            );
            steps.truncate(if turn.awaits_approval() { 1 } else { 2 });
            steps
        }
        Body::Tool { name, input } => {
            let kind = match name.as_str() {
                "Bash" => "command_execution",
                "Agent" => "collab_agent_tool_call",
                _ => "mcp_tool_call",
            };
            let mut steps = tool(kind, name, merge(json!({"toolName": name}), input.clone()));
            steps.truncate(if turn.holding { 1 } else { 2 });
            steps
        }
        Body::Edit(path) => tool("file_change", path, json!({"files": [{"path": path}]})),
        Body::Request { kind, state } => {
            let about = match kind {
                RequestKind::Approval => {
                    json!({"requestKind": "command", "requestType": "command_execution_approval"})
                }
                RequestKind::Access => {
                    json!({"requestKind": "mcp-elicitation", "requestType": "mcp_elicitation_approval"})
                }
                RequestKind::Question => json!({}),
                RequestKind::Aside => json!({"responseMode": "message"}),
            };
            let about = merge(json!({"requestId": item.id}), about);
            let questions = |question| json!({"questions": [merge(question, json!({"multiSelect": false}))]});
            let asked = match kind {
                RequestKind::Approval => json!({"detail": script::command(&turn.prompt)}),
                RequestKind::Access => {
                    json!({"detail": script::ACCESS, "appName": script::APP, "options": access_options()})
                }
                RequestKind::Question => questions(script::question()),
                RequestKind::Aside => questions(aside()),
            };
            let (tone, requested, resolved, key, withdrawn) = if kind.is_approval() {
                ("approval", "approval.requested", "approval.resolved", "decision", json!("cancel"))
            } else {
                ("info", "user-input.requested", "user-input.resolved", "answers", json!({}))
            };
            let answer = match state {
                RequestState::Open => None,
                RequestState::Answered { answer, .. } => Some(answer.clone()),
                RequestState::Cancelled => Some(withdrawn),
            };
            let answered = answer.map(|answer| (tone, resolved, merge(about.clone(), json!({key: answer}))));
            [(tone, requested, merge(about, asked))].into_iter().chain(answered).collect()
        }
        Body::Failure(failure) => {
            let detail = json!({"detail": failure.message});
            let request = merge(detail.clone(), json!({"requestId": item.id}));
            let (kind, payload) = match failure.kind {
                FailureKind::Start => ("provider.turn.start.failed", detail),
                FailureKind::Answer(kind) if kind.is_approval() => {
                    ("provider.approval.respond.failed", request)
                }
                FailureKind::Answer(_) => ("provider.user-input.respond.failed", request),
                _ => ("runtime.error", json!({"message": failure.message})),
            };
            vec![("error", kind, payload)]
        }
        Body::Checkpoint => {
            vec![(
                "info",
                "checkpoint.captured",
                // T3 captures an interrupted turn as missing and then again as ready. The activity stays.
                json!({"turnCount": turn_count, "status": if turn.stop_requested { "missing" } else { checkpoint_status(turn) }}),
            )]
        }
        _ => Vec::new(),
    }
}

/// How far the making of a thread's worktree has come, or null.
pub fn set_up(thread: &Thread) -> Value {
    let (phase, agent, error) = match &thread.set_up {
        None => return Value::Null,
        Some(SetUp::Running | SetUp::Cancelled) => ("running", "pending", None),
        Some(SetUp::Done) => ("done", "done", None),
        Some(SetUp::Failed(reason)) => ("failed", "pending", Some(reason)),
    };
    json!({"threadId": thread.id, "phase": phase, "error": error, "stages": [{"id": "agent", "status": agent}]})
}

fn plan(thread: &Thread, turn: &Turn, item: &Item) -> Option<Value> {
    let Body::Plan { implemented_at } = item.body else { return None };
    Some(json!({
        "id": format!("plan:{}:turn:{}", thread.id, turn.id), "turnId": turn.id, "planMarkdown": script::PLAN,
        "implementedAt": implemented_at.map(iso),
        "implementationThreadId": implemented_at.map(|_| &thread.id),
        "createdAt": iso(item.at), "updatedAt": iso(item.at),
    }))
}

fn checkpoint(thread: &Thread, turn: &Turn, item: &Item, count: usize) -> Value {
    json!({
        "turnId": turn.id, "checkpointTurnCount": count,
        "checkpointRef": format!("refs/t3/checkpoints/{}/turn/{count}", thread.id),
        "status": checkpoint_status(turn),
        "files": changed_files(turn), "assistantMessageId": last_assistant_id(turn),
        "completedAt": iso(item.at),
    })
}

/// A whole thread, or `limit` turns of it. Plans and checkpoints are always complete.
pub fn read(world: &World, thread: &Thread, limit: Option<usize>, cursor: Option<&str>) -> Value {
    // A cursor that makes no sense gives the newest page.
    let before = cursor.and_then(|cursor| paging::read_cursor(thread, cursor)).unwrap_or(u64::MAX);
    let window = limit.map(|limit| paging::turn_window(thread, limit, before));
    let (mut messages, mut log, mut plans, mut checkpoints) = (vec![], vec![], vec![], vec![]);
    for turn in thread.turns.iter().filter(|turn| turn.status != Status::RolledBack) {
        for item in &turn.items {
            plans.extend(plan(thread, turn, item));
            if matches!(item.body, Body::Checkpoint) {
                checkpoints.push(checkpoint(thread, turn, item, checkpoints.len() + 1));
            }
            // What the agent did stays with its turn, even when it came after a steer.
            let own = turn.started_at.is_some() && !matches!(item.body, Body::User { .. });
            let place = if own { turn.items[0].serial } else { item.serial };
            if window.as_ref().is_some_and(|(serials, _)| !serials.contains(&place)) {
                continue;
            }
            messages.extend(message(turn, item).map(|message| junk(world, message)));
            for (n, (tone, kind, payload)) in
                activities(turn, item, checkpoints.len()).into_iter().enumerate()
            {
                log.push(json!({
                    "id": format!("{}-{}-{n}", item.id, item.serial), "tone": tone, "kind": kind,
                    "summary": kind.replace(['.', '-'], " "), "payload": payload,
                    "turnId": (own && !kind.starts_with("provider.")).then_some(&turn.id),
                    "createdAt": iso(item.at),
                }));
            }
        }
    }
    if thread.set_up.is_some() {
        let record = json!({
            "id": format!("worktree-setup:{}", thread.id), "tone": "info", "kind": "worktree-setup",
            "summary": "Worktree", "payload": set_up(thread), "turnId": null, "createdAt": iso(thread.created_at),
        });
        log.insert(0, record);
    }
    log.drain(..log.len().saturating_sub(MOST_ACTIVITIES));
    if world.faults.junk {
        log.push(json!({
            "id": "junk", "tone": "loud", "kind": "hologram.shown", "summary": "Hologram", "payload": [7],
            "turnId": null, "createdAt": iso(thread.updated_at),
        }));
    }
    let mut body = junk(world, merge(stored(thread), json!({"deletedAt": null})));
    let lists =
        [("messages", messages), ("proposedPlans", plans), ("activities", log), ("checkpoints", checkpoints)];
    for (key, list) in lists {
        body[key] = list.into();
    }
    let mut reply = junk(world, json!({"snapshotSequence": world.sequence}));
    reply["thread"] = body;
    if let Some((serials, more)) = window {
        reply["page"] = json!({
            "beforeCursor": more.then(|| paging::cursor(thread, serials.start)), "hasMore": more,
            "snapshotSequence": world.sequence, "threadSequence": thread.sequence,
        });
    }
    reply
}
