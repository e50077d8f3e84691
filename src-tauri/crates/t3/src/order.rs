//! Changes that we ask of T3, and what a server can do with them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use t3threads_api::{
    Code, Error, Result, Time,
    model::{Decision, Mode, Permission},
};

use crate::{Model, Protocol, Server, Thread, v1, v2};

pub(crate) const DISPATCH: &str = "orchestration.dispatchCommand";

#[derive(Clone, Debug)]
pub struct Order {
    /// T3 carries out each id once.
    pub command_id: String,
    pub thread_id: String,
    pub created_at: Time,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Launch(Outgoing, Box<Launch>),
    /// `plan` is the id of a plan that the message approves.
    Message {
        message: Outgoing,
        to: Box<Thread>,
        steer: bool,
        plan: Option<String>,
    },
    Interrupt {
        turn: Option<String>,
    },
    Decide {
        request: String,
        decision: Decision,
    },
    Answer {
        request: String,
        answers: Map<String, Value>,
    },
    /// Drops a question that blocks nothing.
    DismissQuestion(String),
    Settle,
    Unsettle,
    Snooze(Time),
    Unsnooze,
    Pin,
    Unpin,
    Archive,
    Unarchive,
    Delete,
    Rename(String),
    SetModel(Model),
    SetMode(Mode),
    SetPermission(Permission),
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub id: String,
    pub text: String,
}

/// A new thread. The engine stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub project_id: String,
    pub project_root: String,
    pub title: String,
    pub model: Model,
    pub permission: Permission,
    pub mode: Mode,
    /// The branch that is checked out, or the base of a new worktree.
    pub branch: Option<String>,
    pub workspace: Workspace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Workspace {
    Current,
    NewWorktree { from_origin: bool, skip_setup: bool },
    Existing(String),
}

/// What became of a message.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The thread has no such message.
    Absent,
    Pending,
    /// It started or joined a turn.
    Started,
    /// It stays in T3's queue until a person resumes that.
    Held,
    Cancelled,
    /// T3 restarted just as it would have taken the message up.
    Unsure,
    Failed(String),
}

impl Order {
    /// The command in the terms of protocol 1, which is how dry runs and records show it.
    pub fn described(&self) -> Value {
        v1::orders::command(self)
    }

    /// The branch of a launch's new worktree.
    pub fn worktree_branch(&self) -> String {
        format!("t3threads/{}", self.thread_id)
    }

    /// The commands that are the same in both protocols.
    pub(crate) fn shared(&self) -> Option<(&'static str, Value)> {
        Some(match &self.action {
            Action::DismissQuestion(request) => ("thread.user-input.dismiss", json!({"requestId": request})),
            Action::Settle => ("thread.settle", json!({})),
            Action::Unsettle => ("thread.unsettle", json!({"reason": "user"})),
            Action::Snooze(until) => ("thread.snooze", json!({"snoozedUntil": until})),
            Action::Unsnooze => ("thread.unsnooze", json!({"reason": "user"})),
            Action::Pin => ("thread.pin", json!({})),
            Action::Unpin => ("thread.unpin", json!({})),
            Action::Archive => ("thread.archive", json!({})),
            Action::Unarchive => ("thread.unarchive", json!({})),
            Action::Delete => ("thread.delete", json!({})),
            Action::SetMode(mode) => ("thread.interaction-mode.set", json!({"interactionMode": mode})),
            Action::SetPermission(permission) => {
                ("thread.runtime-mode.set", json!({"runtimeMode": permission}))
            }
            _ => return None,
        })
    }

    pub(crate) fn command(&self, kind: &str, fields: Value) -> Value {
        merge(json!({"type": kind, "commandId": self.command_id, "threadId": self.thread_id}), fields)
    }
}

pub(crate) fn merge(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

/// Whether T3 refused only because its own CLI held its database, as it does to sign somebody in.
pub fn is_lockout(refusal: &Error) -> bool {
    refusal.message.contains("database is locked")
}

/// T3 refuses null for many optional keys.
pub fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

impl Server {
    /// The method and payload for an order. Fails if this server cannot carry it out.
    pub fn request(&self, order: &Order) -> Result<(&'static str, Value)> {
        let needed = match order.action {
            Action::Settle | Action::Unsettle => Some(("threadSettlement", "settle")),
            Action::Snooze(_) | Action::Unsnooze => Some(("threadSnooze", "snooze")),
            Action::Pin | Action::Unpin => Some(("threadPinning", "pin")),
            _ => None,
        };
        if let Some((_, verb)) = needed.filter(|(capability, _)| !self.supports(capability)) {
            return Err(Error::new(
                Code::UnsupportedServer,
                format!("This T3 cannot {verb} threads. Update T3."),
            ));
        }
        match self.protocol {
            Protocol::One => {
                let mut command = v1::orders::command(order);
                v1::launch::forbid_main_checkout(self, &mut command);
                Ok((DISPATCH, command))
            }
            Protocol::Two => v2::orders::request(self, order),
        }
    }

    /// Fails, with the reason, if this server cannot start such a thread.
    pub fn can_launch(&self, launch: &Launch) -> Result<()> {
        let action =
            Action::Launch(Outgoing { id: String::new(), text: String::new() }, Box::new(launch.clone()));
        self.request(&Order {
            command_id: String::new(),
            thread_id: String::new(),
            created_at: Time(0),
            action,
        })
        .map(drop)
    }

    /// The request, if it is not simply what [`Order::described`] gives.
    pub fn preview(&self, order: &Order) -> Result<Option<Value>> {
        let (method, payload) = self.request(order)?;
        Ok((payload != order.described()).then(|| json!({"method": method, "payload": payload})))
    }

    /// If not, steering a thread that has a request open hangs it, and other threads with it.
    pub fn can_steer_past_requests(&self) -> bool {
        self.protocol == Protocol::One
    }

    /// If so, a steer is refused whenever the turn that it names is not ready for it.
    pub fn steers_by_naming_the_turn(&self) -> bool {
        self.protocol == Protocol::Two && !self.supports("serverResolvedCommandContext")
    }

    /// If so, a steer that finds a turn still starting is queued, and the next one overtakes it.
    pub fn queues_an_early_steer(&self) -> bool {
        self.protocol == Protocol::Two && !self.steers_by_naming_the_turn()
    }

    /// If so, a later turn makes every earlier message look as if it had run.
    pub fn tells_fates_by_time(&self) -> bool {
        self.protocol == Protocol::One
    }

    /// If not, a thread that has begun keeps to its kind of provider, and to that provider's account.
    pub fn can_hand_a_thread_over(&self) -> bool {
        self.protocol == Protocol::Two
    }

    /// If so, T3 settles quiet threads itself, by its own settings, and says so in their rows.
    pub fn settles_threads_itself(&self) -> bool {
        self.protocol == Protocol::Two || self.supports("threadAutoSettlement")
    }

    /// If not, an interrupt that comes before the turn is running does nothing.
    pub fn can_interrupt_a_start(&self) -> bool {
        self.protocol == Protocol::Two
    }
}

impl Launch {
    pub fn makes_worktree(&self) -> bool {
        matches!(self.workspace, Workspace::NewWorktree { .. })
    }

    pub(crate) fn settings(&self) -> Value {
        json!({"modelSelection": self.model, "runtimeMode": self.permission, "interactionMode": self.mode})
    }
}
