//! Protocol 2's thread reads: the projection, its newest window, and older pages.

use serde_json::{Value, json};

use super::paging::{self, Row};
use super::two::{self, provider_thread_id, run_id, status_name};
use super::{access_options, aside, changed_files, junk, merge, request_id};
use crate::clock::iso;
use crate::model::{Body, FailureKind, Item, RequestKind, RequestState, Status, Thread};
use crate::world::World;
use crate::{Protocol, script};

const MOST_FILES: usize = 200;

const WINDOW_TURNS: usize = 10;
const PAGE_TURNS: usize = 20;

/// One run of a thread, for naming the records that belong to it.
#[derive(Clone, Copy)]
struct Run<'a> {
    thread: &'a Thread,
    turn: usize,
}

impl<'a> Run<'a> {
    fn it(self) -> &'a crate::model::Turn {
        &self.thread.turns[self.turn]
    }

    fn id(self) -> String {
        run_id(self.thread, self.turn)
    }

    fn part(self, kind: &str, name: &str) -> String {
        format!("{kind}:run:{}:{name}", self.id().replace(':', "%3A"))
    }

    fn node(self) -> String {
        self.part("node", "root")
    }

    fn provider_turn(self) -> Option<String> {
        self.it().started_at.map(|_| format!("provider-turn:provider:codex:native-turn:{}", self.it().id))
    }

    fn progress(self) -> &'static str {
        let turn = self.it();
        if turn.started_at.is_none() && turn.status.unfinished() {
            "pending"
        } else {
            status_name(turn.status)
        }
    }

    fn times(self) -> Value {
        let completed = self.it().completed_at.filter(|_| !self.it().status.unfinished());
        json!({"startedAt": self.it().started_at.map(iso), "completedAt": completed.map(iso)})
    }

    fn record(self) -> Value {
        let (thread, turn) = (self.thread, self.it());
        let place = || thread.turns[..=self.turn].iter().filter(|turn| turn.status == Status::Queued).count();
        let record = json!({
            "id": self.id(), "threadId": thread.id, "ordinal": self.turn + 1,
            "providerInstanceId": thread.model["instanceId"], "modelSelection": thread.model,
            "providerThreadId": provider_thread_id(thread), "userMessageId": turn.message_id,
            "rootNodeId": self.node(), "activeAttemptId": self.part("run-attempt", "attempt:1"),
            "status": status_name(turn.status), "queuePosition": (turn.status == Status::Queued).then(place),
            "queueHeld": turn.held, "requestedAt": iso(turn.requested_at),
            "checkpointId": turn.checkpoint().map(|_| checkpoint_id(thread, self.turn + 1)),
            "contextHandoffId": null,
        });
        merge(record, self.times())
    }

    fn attempt(self) -> Value {
        let attempt = json!({
            "id": self.part("run-attempt", "attempt:1"), "runId": self.id(), "attemptOrdinal": 1,
            "rootNodeId": self.node(), "providerInstanceId": self.thread.model["instanceId"],
            "providerThreadId": provider_thread_id(self.thread), "providerTurnId": self.provider_turn(),
            "reason": "initial", "status": self.progress(),
        });
        merge(attempt, self.times())
    }

    fn root_node(self) -> Value {
        let node = json!({
            "id": self.node(), "threadId": self.thread.id, "runId": self.id(), "parentNodeId": null,
            "rootNodeId": self.node(), "kind": "root_turn",
            "status": self.progress(),
            "countsForRun": true, "providerThreadId": provider_thread_id(self.thread),
            "providerTurnId": self.provider_turn(), "nativeItemRef": null, "runtimeRequestId": null,
            "checkpointScopeId": null,
        });
        merge(node, self.times())
    }

    fn message(self, item: &Item) -> Option<Value> {
        let (id, role, by, source, text) = match &item.body {
            Body::User { text, source, overwritten: false, .. } => {
                (item.id.clone(), "user", "user", source.as_str(), text)
            }
            Body::Assistant { text, .. } => (assistant_id(item), "assistant", "agent", "provider", text),
            _ => return None,
        };
        Some(json!({
            "createdBy": by, "creationSource": source, "id": id, "threadId": self.thread.id,
            "runId": self.id(),
            "nodeId": self.node(), "role": role, "text": text, "attachments": [], "streaming": false,
            "createdAt": iso(item.at), "updatedAt": iso(item.at),
        }))
    }

    fn request(self, item: &Item) -> Option<Value> {
        let Body::Request { kind, state } = &item.body else { return None };
        let (status, resolved) = match state {
            RequestState::Open => ("pending", None),
            RequestState::Answered { at, .. } => ("resolved", Some(*at)),
            RequestState::Cancelled => ("cancelled", self.it().completed_at),
        };
        let capability = match kind {
            RequestKind::Aside => json!({"type": "message"}),
            _ => json!({"type": "live", "providerSessionId": "provider-session:codex:shared"}),
        };
        Some(json!({
            "id": request_id(Protocol::Two, self.it(), item), "nodeId": self.node(),
            "providerTurnId": self.provider_turn(), "nativeRequestRef": native(item),
            "kind": two::request_kind(*kind), "status": status,
            "responseCapability": capability,
            "createdAt": iso(item.at), "resolvedAt": resolved.map(iso),
        }))
    }

    fn plan(self, item: &Item) -> Option<Value> {
        let Body::Plan { implemented_at } = item.body else { return None };
        Some(json!({
            "id": format!("plan:{}", item.id), "threadId": self.thread.id, "runId": self.id(),
            "nodeId": self.node(), "status": implemented_at.map_or("active", |_| "completed"),
            "kind": "proposed_plan", "markdown": script::PLAN,
        }))
    }

    fn checkpoint(self) -> Option<Value> {
        let (thread, ordinal) = (self.thread, self.turn + 1);
        let taken = self.it().checkpoint()?.at;
        let mut checkpoint = json!({
            "id": checkpoint_id(thread, ordinal), "threadId": thread.id, "scopeId": scope_id(thread),
            "runId": self.id(), "nodeId": self.node(), "parentCheckpointId": checkpoint_id(thread, self.turn),
            "ordinalWithinScope": ordinal, "appRunOrdinal": ordinal,
            "ref": format!("refs/t3/orchestration-v2/checkpoints/{}/ordinal/{ordinal}", thread.id),
            "status": if self.it().status == Status::RolledBack { "stale" } else { "ready" },
            "files": changed_files(self.it()), "capturedAt": iso(taken),
        });
        let count = self.it().files().count();
        if count > MOST_FILES {
            checkpoint["files"].as_array_mut()?.truncate(MOST_FILES);
            checkpoint["filesTotal"] = json!({"count": count});
        }
        Some(checkpoint)
    }

    /// The fields of a turn item that depend on its type.
    fn item_fields(self, world: &World, item: &Item) -> Value {
        match &item.body {
            Body::User { text, .. } if two::is_compaction(self.it()) => json!({
                "type": "user_message", "messageId": item.id, "inputIntent": "turn_start", "text": text,
                "createdBy": "agent", "creationSource": "server", "idleCompaction": "beforeCacheExpires",
            }),
            Body::User { text, intent, source, .. } => json!({
                "id": format!("turn-item:message:{}", item.id), "nativeItemRef": null, "createdBy": "user",
                "creationSource": source, "type": "user_message", "messageId": item.id, "inputIntent": intent,
                "text": text, "attachments": [],
            }),
            Body::Assistant { text, last } => json!({
                "type": "assistant_message", "messageId": assistant_id(item), "text": text,
                "streaming": false,
                "phase": if *last { "final_answer" } else { "commentary" },
            }),
            Body::Command if self.it().awaits_approval() => {
                json!({"type": "command_execution", "input": script::command(&self.it().prompt), "status": "running"})
            }
            Body::Command => {
                json!({
                    "type": "command_execution", "input": script::command(&self.it().prompt), "exitCode": 0,
                    "outputOmitted": true,
                })
            }
            Body::Tool { name, input } => {
                let own = match name.as_str() {
                    "Bash" => json!({"type": "command_execution", "input": input["command"]}),
                    "Agent" => json!({"type": "subagent"}),
                    _ => json!({"type": "dynamic_tool", "toolName": name, "input": input}),
                };
                merge(own, json!({"status": if self.it().holding { "running" } else { "completed" }}))
            }
            Body::Edit(path) => json!({
                "type": "file_change", "fileName": format!("{}/{path}", world.folder(self.thread)),
                "additions": 1, "deletions": 0,
            }),
            Body::Request { kind, state } => {
                let own = match kind {
                    RequestKind::Approval => {
                        json!({
                            "type": "approval_request", "requestKind": "command",
                            "prompt": "Run the test suite?",
                            "nativeItemRef": self.it().items.iter().find(|it| matches!(it.body, Body::Command)).map(native),
                        })
                    }
                    RequestKind::Access => json!({
                        "type": "approval_request", "requestKind": "mcp-elicitation", "prompt": script::ACCESS,
                        "appName": script::APP, "options": access_options(),
                    }),
                    RequestKind::Aside => json!({"type": "user_input_request", "questions": [aside()]}),
                    RequestKind::Question => {
                        json!({"type": "user_input_request", "questions": [script::question()]})
                    }
                };
                let state = match state {
                    RequestState::Open => json!({"status": "waiting", "completedAt": null}),
                    RequestState::Answered { .. } => json!({}),
                    RequestState::Cancelled => json!({"status": "cancelled"}),
                };
                merge(merge(own, state), json!({"requestId": request_id(Protocol::Two, self.it(), item)}))
            }
            Body::Plan { .. } => json!({
                "type": "proposed_plan", "planId": format!("plan:{}", item.id), "markdown": script::PLAN,
                "streaming": false,
            }),
            Body::SecretCard => {
                let status = if self.it().status.in_progress() { "waiting" } else { "cancelled" };
                json!({"type": "secret_request", "label": "Deploy key", "status": status})
            }
            Body::Workspace => {
                let failed = self.it().failure().is_some_and(|it| it.kind == FailureKind::Workspace);
                let state = match self.it().status {
                    Status::Preparing => json!({"status": "running", "completedAt": null}),
                    _ if failed => json!({"status": "failed", "exitCode": 1, "outputOmitted": true}),
                    status @ (Status::Interrupted | Status::Cancelled) if self.it().started_at.is_none() => {
                        json!({"status": status_name(status)})
                    }
                    _ => json!({"exitCode": 0, "outputOmitted": true}),
                };
                merge(
                    json!({
                        "type": "command_execution", "title": "Workspace", "input": "Preparing workspace",
                    }),
                    state,
                )
            }
            Body::StopRequested => {
                json!({"type": "run_interrupt_request", "title": "Interrupt requested", "message": "Stop"})
            }
            Body::Stopped => json!({
                "type": "run_interrupt_result", "status": "interrupted", "title": "Interrupted",
                "message": "Stopped",
            }),
            Body::Failure(failure) => {
                json!({
                    "type": "error", "status": "failed", "title": "Error", "failure": two::failure(failure),
                })
            }
            Body::Checkpoint => json!({
                "type": "checkpoint", "checkpointId": checkpoint_id(self.thread, self.turn + 1),
                "scopeId": scope_id(self.thread), "files": changed_files(self.it()),
            }),
        }
    }
}

fn assistant_id(item: &Item) -> String {
    format!("message:provider:codex:native-item:{}", item.id)
}

fn native(item: &Item) -> Value {
    json!({"driver": "codex", "nativeId": item.id, "strength": "strong"})
}

fn scope_id(thread: &Thread) -> String {
    format!("checkpoint-scope:thread:{}:name:root", thread.id)
}

fn checkpoint_id(thread: &Thread, ordinal: usize) -> String {
    format!("checkpoint:scope:{}:name:{ordinal}", scope_id(thread).replace(':', "%3A"))
}

fn turn_item(world: &World, thread: &Thread, row: &Row) -> Value {
    let (run, time) = (Run { thread, turn: row.turn }, iso(row.item.at));
    let common = json!({
        "id": format!("turn-item:provider:codex:native-item:{}", row.item.id), "threadId": thread.id,
        "runId": run.id(), "nodeId": run.node(), "providerThreadId": provider_thread_id(thread),
        "providerTurnId": run.provider_turn(), "nativeItemRef": native(row.item), "parentItemId": null,
        "ordinal": row.ordinal(), "status": "completed", "title": null, "startedAt": time,
        "completedAt": time, "updatedAt": time,
    });
    junk(world, merge(common, run.item_fields(world, row.item)))
}

/// Positions start at zero on every page.
fn visible_items(world: &World, thread: &Thread, rows: &[Row]) -> Value {
    let mut items: Vec<_> = rows.iter().map(|row| turn_item(world, thread, row)).collect();
    if let Some(last) = items.last().filter(|_| world.faults.junk) {
        let id = format!("junk:{}", last["ordinal"]);
        items.push(merge(last.clone(), json!({"id": id, "type": "hologram", "title": {"a": 1}, "text": 7})));
    }
    let wrap = |(position, item): (usize, Value)| {
        let mut row = json!({
            "position": position, "visibility": "local", "sourceThreadId": thread.id,
            "sourceItemId": item["id"],
        });
        row["item"] = item;
        row
    };
    items.into_iter().enumerate().map(wrap).collect()
}

fn visible_rows(thread: &Thread) -> Vec<Row<'_>> {
    paging::rows(thread).filter(|row| row.visible(thread)).collect()
}

/// The projection from the item with ordinal `from` on. Open runs and requests are always
/// included, but not their items.
fn projection(world: &World, thread: &Thread, from: u64) -> Value {
    let all = || (0..thread.turns.len()).map(|turn| Run { thread, turn });
    let ordinal = |run: Run, index, item| Row { turn: run.turn, index, item }.ordinal();
    let shown = |run: &Run| run.turn as u64 + 1 >= from / 1_000_000 || run.it().status.unfinished();
    let runs = || all().filter(shown);
    let records = |record: fn(Run<'_>, &Item) -> Option<Value>| -> Value {
        let items =
            runs().flat_map(|run| run.it().items.iter().enumerate().map(move |(n, item)| (run, n, item)));
        let kept = items.filter(|&(run, n, item)| {
            ordinal(run, n, item) >= from || item.is_open_request() || run.it().held
        });
        kept.filter_map(|(run, _, item)| record(run, item)).collect()
    };
    let items = paging::rows(thread).filter(|row| row.ordinal() >= from);
    let mut visible = visible_rows(thread);
    visible.retain(|row| row.ordinal() >= from);
    let mut checkpoints: Vec<_> = runs().filter_map(Run::checkpoint).collect();
    if let Some(first) = checkpoints.first().filter(|first| first["appRunOrdinal"] == 1) {
        // The state before the first run, which belongs to no run.
        let baseline = json!({
            "id": checkpoint_id(thread, 0), "runId": null, "parentCheckpointId": null,
            "ordinalWithinScope": 0,
            "appRunOrdinal": null, "status": "ready", "files": [],
        });
        checkpoints.insert(0, merge(first.clone(), baseline));
    }

    let mut projection =
        junk(world, json!({"thread": two::stored(thread), "updatedAt": iso(thread.updated_at)}));
    projection["runs"] = runs().map(Run::record).collect();
    projection["attempts"] = runs().map(Run::attempt).collect();
    projection["nodes"] = runs().map(Run::root_node).collect();
    projection["runtimeRequests"] = records(|run, item| run.request(item));
    projection["messages"] = records(|run, item| run.message(item));
    projection["plans"] = records(|run, item| run.plan(item));
    projection["turnItems"] = items.map(|row| turn_item(world, thread, &row)).collect();
    projection["checkpoints"] = checkpoints.into();
    projection["visibleTurnItems"] = visible_items(world, thread, &visible);
    let unused = "subagents providerSessions providerThreads providerTurns checkpointScopes contextHandoffs \
                  contextTransfers";
    for key in unused.split(' ') {
        projection[key] = json!([]);
    }
    projection
}

pub fn whole(world: &World, thread: &Thread) -> Value {
    let mut reply = json!({"snapshotSequence": world.sequence});
    reply["projection"] = projection(world, thread, 0);
    reply
}

pub fn bounded(world: &World, thread: &Thread) -> Value {
    let rows = visible_rows(thread);
    let start = paging::page_start(&rows, WINDOW_TURNS);
    let from = (start > 0).then(|| rows[start].ordinal());
    let mut reply = json!({
        "snapshotSequence": world.sequence, "historyCursor": from.map(|from| paging::cursor(thread, from)),
        "hasMoreHistory": from.is_some(),
    });
    reply["projection"] = projection(world, thread, from.unwrap_or(0));
    reply
}

/// The page before a cursor, or None if the cursor is not one of this thread's.
pub fn history(world: &World, thread: &Thread, cursor: &str, conversation_only: bool) -> Option<Value> {
    let before = paging::read_cursor(thread, cursor)?;
    let is_work = |row: &Row| matches!(row.item.body, Body::Command | Body::Edit(_) | Body::Workspace);
    let mut rows = visible_rows(thread);
    rows.retain(|row| row.ordinal() < before && !(conversation_only && is_work(row)));
    let start = paging::page_start(&rows, PAGE_TURNS);
    let next = (start > 0).then(|| paging::cursor(thread, rows[start].ordinal()));
    let mut page =
        json!({"snapshotSequence": world.sequence, "nextCursor": next, "hasMoreHistory": start > 0});
    page["items"] = visible_items(world, thread, &rows[start..]);
    Some(page)
}
