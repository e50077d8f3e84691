//! The schema of each command. A payload that fails it leaves no receipt.

use serde_json::Value;

use super::{Command, Delivery, Dispatch, Message, Worktree};
use crate::Protocol::{self, One, Two};
use crate::clock::{self, Millis};
use crate::model::{RequestKind, Thread};
use crate::wire::errors::Cause;

const RUNTIME_MODES: &[&str] = &["approval-required", "auto-accept-edits", "auto", "full-access"];
const INTERACTION_MODES: &[&str] = &["default", "plan"];
const SOURCES: &[&str] = &["web", "mobile", "mcp", "provider", "server"];
const DECISIONS: &[&str] = &["accept", "acceptForSession", "decline", "cancel", "acceptAlways"];
/// The protocol 1 commands that must carry `createdAt`.
const DATED: &[&str] = &[
    "thread.create",
    "thread.turn.start",
    "thread.turn.interrupt",
    "thread.session.stop",
    "thread.approval.respond",
    "thread.user-input.respond",
    "thread.user-input.dismiss",
    "thread.runtime-mode.set",
    "thread.interaction-mode.set",
];

/// Checked access to the keys of a payload.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    pub fn get<T>(self, key: &str, what: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<T, Cause> {
        let value = self.0.get(key).ok_or_else(|| Cause::Die(format!("Missing key\n  at [\"{key}\"]")))?;
        read(value).ok_or_else(|| Cause::Die(format!("Expected {what}\n  at [\"{key}\"]")))
    }

    /// Reads a key that may be absent or null.
    pub fn optional<T>(
        self,
        key: &str,
        read: impl Fn(Self, &str) -> Result<T, Cause>,
    ) -> Result<Option<T>, Cause> {
        (!self.0[key].is_null()).then(|| read(self, key)).transpose()
    }

    pub fn text(self, key: &str) -> Result<String, Cause> {
        self.get(key, "string", |value| value.as_str().map(str::to_owned))
    }

    /// A string that is not blank, trimmed.
    pub fn name(self, key: &str) -> Result<String, Cause> {
        let read = |value: &Value| Some(value.as_str()?.trim().to_owned()).filter(|name| !name.is_empty());
        self.get(key, "a string that is not blank", read)
    }

    pub fn one_of(self, key: &str, allowed: &[&'static str]) -> Result<&'static str, Cause> {
        self.get(key, &allowed.join(" | "), |value| allowed.iter().copied().find(|word| value == word))
    }

    pub fn time(self, key: &str) -> Result<Millis, Cause> {
        self.get(key, "a date", |value| clock::parse(value.as_str()?))
    }

    pub fn object(self, key: &str) -> Result<Fields<'a>, Cause> {
        self.get(key, "object", |value| value.is_object().then_some(Fields(value)))
    }

    pub fn flag(self, key: &str) -> bool {
        self.0[key] == true
    }

    fn model(self, key: &str) -> Result<Value, Cause> {
        let model = self.object(key)?;
        model.name("instanceId")?;
        model.name("model")?;
        Ok(model.0.clone())
    }

    /// The settings that every way of making a thread has in common.
    pub(super) fn thread(self, id: &str) -> Result<Thread, Cause> {
        let source = self.optional("creationSource", |fields, key| fields.one_of(key, SOURCES))?;
        Ok(Thread {
            id: id.into(),
            project: self.name("projectId")?,
            title: self.name("title")?,
            model: self.model("modelSelection")?,
            runtime_mode: self.one_of("runtimeMode", RUNTIME_MODES)?.into(),
            interaction_mode: self.one_of("interactionMode", INTERACTION_MODES)?.into(),
            source: source.unwrap_or("web").into(),
            ..Thread::default()
        })
    }

    fn created_thread(self, id: &str) -> Result<Box<Thread>, Cause> {
        let nullable = |key| self.get(key, "string | null", Some).and(self.optional(key, Fields::name));
        let (branch, worktree) = (nullable("branch")?, nullable("worktreePath")?);
        Ok(Box::new(Thread { branch, worktree, ..self.thread(id)? }))
    }

    pub(super) fn message(self, id: String) -> Result<Message, Cause> {
        self.get("attachments", "array", Value::as_array)?;
        Ok(Message { id, ..Message::new(&self.text("text")?, Delivery::Auto) })
    }

    fn plan(self, key: &str) -> Result<Option<Value>, Cause> {
        self.optional(key, |fields, key| {
            let plan = fields.object(key)?;
            plan.name("threadId").and(plan.name("planId")).map(|_| plan.0.clone())
        })
    }
}

fn turn_start(fields: Fields) -> Result<Message, Cause> {
    // Required, and then ignored in favour of the thread's own modes.
    fields.one_of("runtimeMode", RUNTIME_MODES)?;
    fields.one_of("interactionMode", INTERACTION_MODES)?;
    let message = fields.object("message")?;
    message.one_of("role", &["user"])?;
    Ok(Message {
        title_seed: fields.optional("titleSeed", Fields::name)?,
        model: fields.optional("modelSelection", Fields::model)?,
        source_plan: fields.plan("sourceProposedPlan")?,
        ..message.message(message.name("messageId")?)?
    })
}

fn message_dispatch(fields: Fields) -> Result<Message, Cause> {
    fields.one_of("createdBy", &["user", "agent", "system"])?;
    let mode = fields.object("dispatchMode")?;
    let modes = ["start_immediately", "queue_after_active", "steer_active", "restart_active"];
    let by_mode = match mode.one_of("type", &modes)? {
        "steer_active" => Delivery::Steer(Some(mode.name("targetRunId")?)),
        "restart_active" => Delivery::Restart(Some(mode.name("targetRunId")?)),
        _ => Delivery::Queue,
    };
    let intent =
        fields.optional("deliveryIntent", |it, key| it.one_of(key, &["auto", "steer", "restart"]))?;
    Ok(Message {
        delivery: match intent {
            Some("auto") => Delivery::Auto,
            Some("steer") => Delivery::Steer(None),
            Some(_) => Delivery::Restart(None),
            None => by_mode,
        },
        source: fields.one_of("creationSource", SOURCES)?.into(),
        source_plan: fields.plan("sourcePlanRef")?,
        ..fields.message(fields.name("messageId")?)?
    })
}

fn answer(fields: Fields, kind: RequestKind) -> Result<Command, Cause> {
    let answer = match kind {
        RequestKind::Approval | RequestKind::Access => fields.one_of("decision", DECISIONS)?.into(),
        RequestKind::Question | RequestKind::Aside => fields.object("answers")?.0.clone(),
    };
    Ok(Command::Answer { request: fields.name("requestId")?, kind, answer })
}

fn command(protocol: Protocol, kind: &str, thread: &str, fields: Fields) -> Result<Command, Cause> {
    Ok(match (protocol, kind) {
        (One, "thread.create") => Command::Create(fields.created_thread(thread)?),
        (One, "thread.turn.start") => Command::Message(turn_start(fields)?),
        (Two, "message.dispatch") => Command::Message(message_dispatch(fields)?),
        (One, "thread.turn.interrupt") => {
            Command::Interrupt { turn: fields.optional("turnId", Fields::name)?, hold_queue: false }
        }
        (Two, "run.interrupt") => {
            Command::Interrupt { turn: Some(fields.name("runId")?), hold_queue: fields.flag("holdQueue") }
        }
        (Two, "thread.stop") => Command::Interrupt { turn: None, hold_queue: true },
        (One, "thread.session.stop") => Command::StopSession,
        (One, "thread.approval.respond") => answer(fields, RequestKind::Approval)?,
        (One, "thread.user-input.respond") => answer(fields, RequestKind::Question)?,
        (_, "thread.user-input.dismiss") => Command::Answer {
            request: fields.name("requestId")?,
            kind: RequestKind::Aside,
            answer: Value::Null,
        },
        (Two, "runtime-request.respond") => {
            let decided = fields.0.get("decision").is_some();
            answer(fields, if decided { RequestKind::Approval } else { RequestKind::Question })?
        }
        (_, "thread.runtime-mode.set") => {
            Command::SetRuntimeMode(fields.one_of("runtimeMode", RUNTIME_MODES)?.into())
        }
        (_, "thread.interaction-mode.set") => {
            Command::SetInteractionMode(fields.one_of("interactionMode", INTERACTION_MODES)?.into())
        }
        (One, "thread.meta.update") | (Two, "thread.metadata.update") => {
            fields.optional("title", Fields::name)?;
            fields.optional("modelSelection", Fields::model)?;
            let mut changes = fields.0.clone();
            if protocol == Two {
                changes["modelSelection"].take();
            }
            Command::Update(changes)
        }
        (Two, "thread.model-selection.set") => {
            Command::Update(serde_json::json!({"modelSelection": fields.model("modelSelection")?}))
        }
        (_, "thread.settle") => Command::Settle,
        (_, "thread.unsettle") => fields.one_of("reason", &["user"]).map(|_| Command::Unsettle)?,
        (_, "thread.snooze") => Command::Snooze(fields.time("snoozedUntil")?),
        (_, "thread.unsnooze") => fields.one_of("reason", &["user"]).map(|_| Command::Unsnooze)?,
        (_, "thread.pin") => Command::Pin(fields.optional("orderKey", Fields::name)?),
        (One, "thread.pin.reorder") => Command::Pin(Some(fields.name("orderKey")?)),
        (_, "thread.unpin") => Command::Unpin,
        (Two, "thread.visit") => Command::Visit(fields.time("visitedAt")?),
        (Two, "thread.mark-unread") => Command::MarkUnread,
        (_, "thread.archive") => Command::Archive,
        (_, "thread.unarchive") => Command::Unarchive,
        (_, "thread.delete") => Command::Delete,
        (Two, "queued-run.cancel") => Command::CancelQueued(fields.name("runId")?),
        (Two, "queue.resume") => Command::ResumeQueue,
        _ => return Err(Cause::Die(format!("Expected a known command type, got \"{kind}\""))),
    })
}

impl Dispatch {
    pub fn parse(protocol: Protocol, fields: Fields) -> Result<Dispatch, Cause> {
        let (kind, id, thread) = (fields.name("type")?, fields.name("commandId")?, fields.name("threadId")?);
        let command = command(protocol, &kind, &thread, fields)?;
        if protocol == One && DATED.contains(&kind.as_str()) {
            fields.text("createdAt")?;
        }
        let bootstrap =
            Fields(if kind == "thread.turn.start" { &fields.0["bootstrap"] } else { &Value::Null });
        let new_thread = bootstrap.optional("createThread", |bootstrap, key| {
            bootstrap.object(key)?.text("createdAt")?;
            bootstrap.object(key)?.created_thread(&thread)
        })?;
        let worktree = bootstrap.optional("prepareWorktree", |bootstrap, key| {
            let fields = bootstrap.object(key)?;
            fields.name("projectCwd")?;
            let branch = fields.optional("branch", Fields::name)?;
            Ok(Worktree { base: fields.name("baseBranch")?, branch, needs_origin: false })
        })?;
        Ok(Dispatch { id, kind, thread, command, new_thread, worktree })
    }
}
