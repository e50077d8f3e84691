//! Protocol 2's thread rows, and the names that they share with projections.

use serde_json::{Value, json};

use super::{merge, paging, request_id};
use crate::Protocol;
use crate::clock::iso;
use crate::model::{Body, Failure, FailureKind, RequestKind, RequestState, Status, Thread, Turn};
use crate::world::World;

pub fn run_id(thread: &Thread, turn: usize) -> String {
    format!("run:thread:{}:ordinal:{}", thread.id, turn + 1)
}

pub fn provider_thread_id(thread: &Thread) -> String {
    format!(
        "provider-thread:provider:codex:native-thread:pending%3Arun%3Athread%3A{}%3Aordinal%3A1",
        thread.id
    )
}

pub fn status_name(status: Status) -> &'static str {
    match status {
        Status::Queued => "queued",
        Status::Preparing => "preparing",
        Status::Starting => "starting",
        Status::Running => "running",
        Status::Waiting => "waiting",
        Status::Completed => "completed",
        Status::Failed => "failed",
        Status::Interrupted => "interrupted",
        Status::Cancelled => "cancelled",
        Status::RolledBack => "rolled_back",
    }
}

/// The cue that makes a turn the one in which T3 compacts an idle thread.
pub fn is_compaction(turn: &Turn) -> bool {
    turn.prompt.contains("IDLE_COMPACTION")
}

pub fn request_kind(kind: RequestKind) -> &'static str {
    match kind {
        RequestKind::Approval => "command",
        RequestKind::Access => "mcp-elicitation",
        RequestKind::Question | RequestKind::Aside => "user_input",
    }
}

pub fn failure(failure: &Failure) -> Value {
    let (class, code) = match failure.kind {
        FailureKind::Workspace => ("validation_error", Some("workspace_preparation_failed")),
        FailureKind::Crash => ("transport_error", None),
        _ => ("provider_error", None),
    };
    json!({"class": class, "message": failure.message, "code": code, "retryable": code.map(|_| false)})
}

/// The settings and lifecycle fields, which are all that a projection says of its thread.
pub fn stored(thread: &Thread) -> Value {
    json!({
        "createdBy": if thread.parent.is_some() { "agent" } else { "user" }, "creationSource": thread.source,
        "id": thread.id, "projectId": thread.project, "title": thread.title,
        "providerInstanceId": thread.model["instanceId"], "modelSelection": thread.model,
        "runtimeMode": thread.runtime_mode, "interactionMode": thread.interaction_mode,
        "branch": thread.branch, "worktreePath": thread.worktree,
        "activeProviderThreadId": thread.turns.first().map(|_| provider_thread_id(thread)),
        "lineage": {
            "parentThreadId": thread.parent,
            "relationshipToParent": thread.parent.as_ref().map(|_| "subagent"),
            "rootThreadId": thread.root_id(),
        },
        "forkedFrom": null, "createdAt": iso(thread.created_at), "updatedAt": iso(thread.updated_at),
        "archivedAt": thread.archived_at.map(iso), "settledOverride": thread.settled_override(),
        "settledAt": thread.settled_at.map(iso), "snoozedUntil": thread.snoozed_until.map(iso),
        "snoozedAt": thread.snoozed_at.map(iso), "pinnedAt": thread.pinned_at.map(iso),
        "lastVisitedAt": thread.visited_at.map(iso), "deletedAt": thread.deleted_at.map(iso),
    })
}

fn pull_requests(world: &World, thread: &Thread) -> Value {
    let key = world.project(&thread.project).and_then(|project| project.repository.as_deref());
    let (host, repository) = key.and_then(|key| key.split_once('/')).unwrap_or(("example.com", "acme/app"));
    let links = thread.pull_requests.iter().map(|link| {
        json!({
            "host": host, "repository": repository, "number": link.number,
            "url": format!("https://{host}/{repository}/pull/{}", link.number),
            "source": "manual", "linkedAt": iso(link.linked_at),
            "snapshot": {
                "state": if link.merged { "merged" } else { "open" }, "title": link.title,
                "headBranch": thread.branch.as_deref().unwrap_or("topic"),
                "baseBranch": "main", "isDraft": false,
            },
        })
    });
    links.collect()
}

pub fn row(world: &World, thread: &Thread) -> Value {
    // The newest run need not be the one that is working, and held runs do not show at all.
    let newest = thread.turns.iter().rposition(|turn| !turn.held);
    let latest = newest.map(|turn| &thread.turns[turn]);
    let finished = latest.filter(|turn| !turn.status.unfinished());
    let working = thread.turn_in_progress();
    let activity = working.map(|turn| &thread.turns[turn]);
    let active = working.filter(|&turn| thread.turns[turn].status.interruptible());
    let open = thread.turns.iter().flat_map(|turn| turn.items.iter().map(move |item| (turn, item)));
    let request = open.rev().find_map(|(turn, item)| match item.body {
        Body::Request { kind, state: RequestState::Open } => Some(json!({
            "id": request_id(Protocol::Two, turn, item), "kind": request_kind(kind), "createdAt": iso(item.at),
            "blocking": kind != RequestKind::Aside,
        })),
        Body::SecretCard if turn.status.in_progress() => Some(json!({
            "id": item.id, "kind": "user_input", "createdAt": iso(item.at), "blocking": true, "userOnly": true,
        })),
        _ => None,
    });
    let error = latest.and_then(|turn| turn.failure()).map(failure).unwrap_or_default();
    let task = || json!({"taskId": "task-1", "kind": "background_task", "description": "Background work"});
    let derived = json!({
        "latestRunId": newest.map(|turn| run_id(thread, turn)),
        "latestRunRequestedAt": latest.map(|turn| iso(turn.requested_at)),
        "latestRunStartedAt": latest.and_then(|turn| turn.started_at).map(iso),
        "latestRunCompletedAt": finished.and_then(|turn| turn.completed_at).map(iso),
        "latestRunStopRequested": latest.is_some_and(|turn| turn.stop_requested),
        "activeRunId": active.map(|turn| run_id(thread, turn)),
        "activityRunStatus": activity.map(|turn| status_name(turn.status)),
        "activityRunStartedAt": activity.and_then(|turn| turn.started_at).map(iso),
        "status": latest.map_or("idle", |turn| status_name(turn.status)),
        "lastError": error["message"], "lastErrorClass": error["class"], "lastErrorCode": error["code"],
        "pendingRuntimeRequest": request, "latestVisibleMessage": null,
        "latestUserMessageAt": thread.latest_user_message().map(|item| iso(item.at)),
        "hasActionableProposedPlan": thread.has_open_plan(),
        "pendingBackgroundTasks": Vec::from_iter(thread.background_work.then(task)),
        "pullRequests": pull_requests(world, thread), "itemCount": paging::rows(thread).count(),
        "visibleItemCount": paging::rows(thread).filter(|row| row.visible(thread)).count(),
        "titleRegeneration": null,
    });
    let asked = thread.turns.iter().filter(|turn| !is_compaction(turn) && turn.status != Status::RolledBack);
    let asked = asked.flat_map(|turn| &turn.items).filter(|item| matches!(item.body, Body::User { .. }));
    let mut row = merge(stored(thread), derived);
    row["latestUserAuthoredMessageAt"] = json!(asked.max_by_key(|item| item.serial).map(|item| iso(item.at)));
    if latest.is_some_and(is_compaction) {
        row["latestRunSilent"] = true.into();
    }
    row
}
