//! Where a user's message goes: into a new turn, the queue, or the turn that is running.

use std::time::Instant;

use serde_json::Value;

use crate::model::{Body, Status, Turn};
use crate::turns::{BEAT, Step};
use crate::world::{At, World};
use crate::{Protocol, new_id};

#[derive(Clone)]
pub struct Message {
    pub id: String,
    pub text: String,
    pub delivery: Delivery,
    pub source: String,
    pub title_seed: Option<String>,
    pub model: Option<Value>,
    pub source_plan: Option<Value>,
}

/// What to do if the thread is busy. Steering and restarting may name the run they mean.
#[derive(Clone)]
pub enum Delivery {
    Auto,
    Queue,
    Steer(Option<String>),
    Restart(Option<String>),
}

impl Message {
    pub fn new(text: &str, delivery: Delivery) -> Message {
        let (text, source) = (text.into(), "web".into());
        Message { id: new_id(), text, delivery, source, title_seed: None, model: None, source_plan: None }
    }
}

impl World {
    pub fn deliver(&mut self, thread: usize, message: Message) -> Result<(), String> {
        let is_deferred = |turn: &Turn| turn.deferred && turn.message_id == message.id;
        if let Some(turn) = self.threads[thread].turns.iter().position(is_deferred) {
            let at = At { thread, turn };
            self[at].deferred = false;
            self[at].status = Status::Queued;
            self.publish(thread);
            self.schedule_start(at);
            return Ok(());
        }
        let joins = self.turn_to_join(thread, &message.delivery)?;
        self.prepare_for(thread, &message);
        match joins {
            Some(at) => self.steer(at, message),
            None if self.protocol == Protocol::One => self.accept(thread, message),
            None => self.start_or_queue(thread, message),
        }
        if self.protocol == Protocol::Two {
            self.quiet_until = Instant::now() + self.faults.start_delay;
        }
        Ok(())
    }

    fn turn_to_join(&self, thread: usize, delivery: &Delivery) -> Result<Option<At>, String> {
        let in_progress = self.threads[thread].turn_in_progress().map(|turn| At { thread, turn });
        let target = match delivery {
            Delivery::Queue => return Ok(None),
            // It cannot overtake a message that has been accepted and not yet taken up.
            _ if self.protocol == Protocol::One && !self.queued(thread).is_empty() => return Ok(None),
            Delivery::Auto => return Ok(in_progress.filter(|&at| self[at].status == Status::Running)),
            Delivery::Steer(None) | Delivery::Restart(None) => {
                in_progress.filter(|&at| self[at].status.interruptible())
            }
            Delivery::Steer(Some(run)) | Delivery::Restart(Some(run)) => Some(self.find_run(thread, run)?),
        };
        match target.map(|at| self[at].status) {
            None | Some(Status::Running) => Ok(target),
            Some(Status::Completed) if in_progress.is_none() && matches!(delivery, Delivery::Steer(_)) => {
                Ok(None)
            }
            Some(status) => Err(format!("The run is {status:?} and cannot be steered.").to_lowercase()),
        }
    }

    /// What any message does to its thread, wherever it then goes.
    pub fn prepare_for(&mut self, position: usize, message: &Message) {
        self.touch(position);
        let thread = &mut self.threads[position];
        (thread.settled_at, thread.reopened) = (None, false);
        (thread.snoozed_at, thread.snoozed_until) = (None, None);
        for item in thread.turns.iter_mut().flat_map(|turn| &mut turn.items) {
            if let Body::User { overwritten, .. } = &mut item.body {
                *overwritten |= item.id == message.id;
            }
        }
        let untitled = message.title_seed.as_ref() == Some(&thread.title)
            || self.protocol == Protocol::One && thread.title == "New thread";
        if untitled && thread.turns.is_empty() {
            self.schedule_for_thread(position, Step::Retitle);
        }
    }

    fn push_message(&mut self, at: At, message: Message, intent: &'static str) {
        let Message { id, text, source, .. } = message;
        self.push(at, id, Body::User { text, intent, source, overwritten: false });
    }

    /// Adds a turn as part of the last change to its thread.
    pub fn open_turn(&mut self, position: usize, message: Message, status: Status) -> At {
        let thread = &mut self.threads[position];
        let dequeued = status != Status::Queued;
        thread.turns.push(Turn {
            id: new_id(),
            message_id: message.id.clone(),
            prompt: message.text.clone(),
            model: message.model.clone(),
            source_plan: message.source_plan.clone(),
            status,
            dequeued,
            requested_at: thread.updated_at,
            ..Turn::default()
        });
        let at = At { thread: position, turn: thread.turns.len() - 1 };
        self.push_message(at, message, if dequeued { "turn_start" } else { "queued_turn" });
        at
    }

    /// Protocol 1 only stores the message. Until the start, the thread looks as it did before.
    fn accept(&mut self, thread: usize, message: Message) {
        let at = self.open_turn(thread, message, Status::Queued);
        self.schedule_start(at);
    }

    /// Protocol 1 stores a new thread's first message before it makes the worktree.
    pub(super) fn defer(&mut self, thread: usize, message: &Message) {
        self.prepare_for(thread, message);
        let at = self.open_turn(thread, message.clone(), Status::Cancelled);
        self[at].deferred = true;
    }

    fn schedule_start(&mut self, at: At) {
        if self.threads[at.thread].listed() {
            self.schedule(self.faults.start_delay + BEAT, at, Step::Start);
        } else {
            self[at].status = Status::Cancelled;
        }
    }

    pub(super) fn start_or_queue(&mut self, thread: usize, message: Message) {
        if self.threads[thread].current_turn().is_some() {
            let held = self.threads[thread].turns.iter().any(|turn| turn.held);
            let at = self.open_turn(thread, message, Status::Queued);
            self[at].held = held;
        } else {
            let at = self.open_turn(thread, message, Status::Starting);
            self.schedule(self.faults.start_delay + BEAT, at, Step::Run);
        }
    }

    fn steer(&mut self, at: At, message: Message) {
        if self.protocol == Protocol::Two && self[at].has_open_request() {
            self.wedge(at);
        } else if matches!(message.delivery, Delivery::Restart(_)) {
            self.unschedule(at);
            let turn = &mut self[at];
            (turn.status, turn.prompt, turn.holding) = (Status::Starting, message.text.clone(), false);
            self.schedule(BEAT, at, Step::Run);
        }
        if !self[at].wedged {
            self.note_heard(at.thread, &message.text);
        }
        self.push_message(at, message, "steer");
    }
}
