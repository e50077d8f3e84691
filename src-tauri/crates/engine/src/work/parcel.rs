//! A message in the outbox, from before it is sent until T3 has begun to run it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use t3threads_api::{
    Error, Time,
    caller::Caller,
    commands::{MessageDetails, MessageStatus, QueuedMessage, Routing},
    model::Mode,
};
use t3threads_t3::{Action, Launch, Order, Outgoing, Thread, without_nulls};

use super::{address::Address, digest, new_id, notice::Note, sender::Sender};

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parcel {
    /// Its place in the outbox.
    pub position: i64,
    pub id: String,
    /// The key by which a repeat of the request finds it.
    pub request: Option<String>,
    /// Tells a repeat from another message under the same key, even once the prompt is erased.
    pub digest: String,
    pub to: Address,
    pub from: Sender,
    pub surroundings: Caller,
    pub delivery: Delivery,
    pub prompt: String,
    /// Set if it starts its thread.
    pub launch: Option<Launch>,
    /// The id of the plan that it approves.
    pub plan: Option<String>,
    /// What it tells, if it comes from t3threads itself.
    pub notes: Vec<Note>,
    pub command_id: String,
    pub message_id: String,
    /// The whole message, fixed before the first attempt.
    pub text: Option<String>,
    /// The server's epoch at the latest attempt.
    pub epoch: String,
    pub status: MessageStatus,
    pub created_at: Time,
    /// When it was first sent under its present ids.
    pub sent_at: Option<Time>,
    /// The thread's latest turn when it was last sent with its sender standing by.
    pub turn_when_sent: Option<String>,
    pub accepted_at: Option<Time>,
    pub sequence: u64,
    /// T3 has made the worktree that it asked for.
    pub has_worktree: bool,
    /// It has started or joined a turn.
    pub started: bool,
    /// Its sender stopped waiting before the outcome was known.
    pub left_unknown: bool,
    /// Its sender was waiting when the last engine stopped, and is only presumed to have left.
    #[serde(skip)]
    pub is_inherited: bool,
    /// Its sender has been told that T3 is slow to start it.
    pub overdue: bool,
    /// It is marked as failed, but it may have run or may yet. A repeat must not send it again.
    pub may_run: bool,
    /// How often it has been sent anew after T3 dropped it.
    pub resent: u32,
    pub error: Option<Error>,
    /// How Auto balance chose its machine.
    pub routing: Option<Routing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    /// At once, into a running turn if there is one.
    Steer,
    /// At once, or not at all if the thread is busy.
    IfIdle,
    /// In order, each once the thread is idle.
    #[default]
    Queued,
    /// In order, but without waiting for the thread. Only the Node program made these.
    QueuedSteer,
}

impl Delivery {
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Queued | Self::QueuedSteer)
    }

    pub fn steers(self) -> bool {
        matches!(self, Self::Steer | Self::QueuedSteer)
    }

    pub fn name(self) -> &'static str {
        if self.steers() { "steer" } else { "idle" }
    }
}

impl Parcel {
    pub fn new(to: Address, from: Sender, caller: &Caller, delivery: Delivery, prompt: String) -> Self {
        let (id, command_id, message_id) = (new_id(), new_id(), new_id());
        let (surroundings, created_at) = (caller.surroundings(), Time::now());
        Self {
            id,
            to,
            from,
            surroundings,
            delivery,
            prompt,
            command_id,
            message_id,
            created_at,
            ..Self::default()
        }
    }

    pub fn is_finished(&self) -> bool {
        self.started || matches!(self.status, MessageStatus::Failed | MessageStatus::Cancelled)
    }

    /// Whether T3 may have had it before a server on this computer started.
    pub fn was_sent_before(&self, server_started_at: Time) -> bool {
        self.status != MessageStatus::Pending && self.sent_at.unwrap_or(self.created_at) < server_started_at
    }

    /// Whether it is on its way with nobody standing by, so that its thread will wake for it.
    pub fn will_wake(&self) -> bool {
        !self.is_finished() && (self.delivery.is_queued() || self.left_unknown)
    }

    /// Whether a command sent it at once, and still waits for its receipt.
    pub fn has_sender_waiting(&self) -> bool {
        !self.is_finished() && !self.is_answered() && !self.will_wake()
    }

    /// Whether it may join the turn that a thread is in. Once its sender has left, that is only the turn
    /// that it was written for.
    pub fn may_join(&self, row: &Thread) -> bool {
        let turn = row.latest_turn.as_ref().map(|turn| &turn.turn_id);
        let is_same_turn = turn == self.turn_when_sent.as_ref() && !row.message_not_started;
        self.delivery.steers() && (!self.left_unknown || is_same_turn)
    }

    /// Whether the command that sends it at once has all that it waits for.
    pub fn is_answered(&self) -> bool {
        let wants_worktree = self.launch.as_ref().is_some_and(Launch::makes_worktree);
        self.status == MessageStatus::Accepted && (self.has_worktree || !wants_worktree)
    }

    /// The prompt, under a header that says who it is from.
    pub fn compose(&self) -> String {
        if self.launch.is_some() {
            self.from.compose_task(&self.to, &self.prompt)
        } else {
            self.from.compose(&self.to, &self.prompt)
        }
    }

    /// `thread` is the recipient as it is now; a launch has none.
    pub fn order(&self, thread: Option<&Thread>, steer: bool) -> Order {
        let message = Outgoing {
            id: self.message_id.clone(),
            text: self.text.clone().unwrap_or_else(|| self.compose()),
        };
        let action = match &self.launch {
            Some(launch) => Action::Launch(message, Box::new(launch.clone())),
            None => {
                let mut to = Box::new(thread.cloned().unwrap_or_default());
                if self.plan.is_some() {
                    to.interaction_mode = Some("default".into());
                }
                Action::Message { message, to, steer, plan: self.plan.clone() }
            }
        };
        Order {
            command_id: self.command_id.clone(),
            thread_id: self.to.thread.clone(),
            created_at: self.created_at,
            action,
        }
    }

    /// Goes before the approval of a plan, since a turn runs in the thread's stored mode.
    pub fn leaving_plan_mode(&self) -> Option<Order> {
        self.change_of_mode("mode", Mode::Default)
    }

    /// Follows an approval that failed, so that the plan can be approved again.
    pub fn returning_to_plan_mode(&self) -> Option<Order> {
        self.change_of_mode("plan mode", Mode::Plan)
    }

    fn change_of_mode(&self, step: &str, mode: Mode) -> Option<Order> {
        self.plan.as_ref().map(|_| Order {
            command_id: digest(&format!("{} {step}", self.command_id)),
            thread_id: self.to.thread.clone(),
            created_at: self.created_at,
            action: Action::SetMode(mode),
        })
    }

    pub fn view(&self, waiting_for: Option<String>, thread: Option<&Thread>, details: bool) -> QueuedMessage {
        let (caller, external_caller) = match &self.from {
            Sender::Agent { address, .. } => (Some(address.reference()), None),
            Sender::External(name) => (None, Some(name.clone())),
            Sender::UnknownAgent | Sender::User | Sender::Ourselves => (None, None),
        };
        let details = details.then(|| {
            let request = without_nulls(json!({
                "prompt": self.prompt,
                "caller": caller,
                "externalCaller": external_caller,
                "steer": self.delivery.steers(),
            }));
            MessageDetails {
                order: self.position,
                environment_id: self.to.environment_id.clone(),
                thread_id: self.to.thread.clone(),
                command_id: self.command_id.clone(),
                message_id: self.message_id.clone(),
                request,
                command: self.text.as_ref().map(|_| self.order(thread, false).described()),
            }
        });
        QueuedMessage {
            id: self.id.clone(),
            reference: self.to.reference(),
            status: if self.status == MessageStatus::Failed && self.may_run {
                MessageStatus::Unknown
            } else {
                self.status
            },
            created_at: self.created_at,
            accepted_at: self.accepted_at,
            caller,
            external_caller,
            delivery: self.delivery.name().into(),
            waiting_for,
            error: self.error.as_ref().map(|error| error.on(&self.to.name)),
            details,
        }
    }
}
