//! What each command does to its thread, and when it is refused.

use serde_json::Value;

use super::{Command, Delivery, Message};
use crate::Protocol;
use crate::model::{Body, Failure, FailureKind, RequestKind, RequestState, Status, Thread};
use crate::script;
use crate::turns::Step;
use crate::wire;
use crate::world::{At, World};

impl World {
    /// Returns the sequence that the command reached, or why it was refused.
    pub fn apply(&mut self, id: &str, command: Command) -> Result<u64, String> {
        match (self.position(id), command) {
            (_, Command::Create(thread)) => self.create(*thread).map(drop)?,
            (None, _) => return Err(format!("Thread '{id}' does not exist.")),
            (Some(thread), command) => {
                if let Some(obstacle) = self.obstacle(&self.threads[thread], &command) {
                    return Err(format!("Thread '{id}' {obstacle}."));
                }
                self.carry_out(thread, command)?;
            }
        }
        Ok(self.sequence)
    }

    pub fn create(&mut self, thread: Thread) -> Result<usize, String> {
        if self.project(&thread.project).is_none() {
            return Err(format!("Project '{}' does not exist.", thread.project));
        }
        // A deleted thread keeps its id for good.
        if self.position(&thread.id).is_some() {
            return Err(format!("Thread '{}' already exists and cannot be created twice.", thread.id));
        }
        Ok(self.insert(thread))
    }

    fn obstacle(&self, thread: &Thread, command: &Command) -> Option<&'static str> {
        use Command::{Archive, Pin, Settle, Snooze, Unarchive, Unpin, Unsettle, Unsnooze};
        let archived = thread.archived_at.is_some();
        let asking = thread.open_requests().any(|(_, kind)| kind != RequestKind::Aside);
        let any_turn = |test: fn(Status) -> bool| thread.turns.iter().any(|turn| test(turn.status));
        Some(match command {
            Archive if archived => "is already archived",
            Unarchive if !archived => "is not archived",
            Settle | Unsettle | Snooze(_) | Unsnooze | Pin(_) | Unpin if archived => "is archived",
            Settle if any_turn(Status::unfinished) => "is still working and cannot be settled",
            Settle | Snooze(_) if asking => "is waiting for an answer",
            Snooze(_) if any_turn(|status| status == Status::Queued) => "has a message queued",
            Snooze(until) if *until <= self.now() => "cannot be snoozed to a time that is not in the future",
            Command::Message(_) if self.protocol == Protocol::Two && thread.parent.is_some() => {
                "is a subagent and takes no messages"
            }
            _ => return None,
        })
    }

    fn carry_out(&mut self, thread: usize, command: Command) -> Result<(), String> {
        match command {
            Command::Message(message) => return self.deliver(thread, message),
            Command::Interrupt { turn, hold_queue } => return self.interrupt(thread, turn, hold_queue),
            Command::Answer { request, kind, answer } => return self.answer(thread, &request, kind, answer),
            Command::CancelQueued(run) => {
                let at = self.find_run(thread, &run)?;
                if self[at].status != Status::Queued {
                    return Err(format!("Run {run} is not queued."));
                }
                self.end(at, Status::Cancelled);
                self.start_next(thread);
            }
            // These leave `updatedAt` alone.
            Command::Visit(time) => {
                self.publish(thread);
                self.threads[thread].visited_at = Some(time);
            }
            Command::MarkUnread => {
                self.publish(thread);
                let thread = &mut self.threads[thread];
                thread.visited_at = thread.turns.iter().rev().find_map(|turn| Some(turn.completed_at? - 1));
            }
            Command::Settle if self.threads[thread].settled_at.is_some() => self.publish(thread),
            command => self.change(thread, command),
        }
        Ok(())
    }

    /// The commands that cannot fail once nothing stands in their way.
    fn change(&mut self, position: usize, command: Command) {
        let now = self.touch(position);
        let thread = &mut self.threads[position];
        match command {
            // No agent is there to stop yet, so T3 leaves the session as it is.
            Command::StopSession if thread.shows_set_up_as_running() => {}
            Command::StopSession => self.stop_session(position),
            Command::SetInteractionMode(mode) => thread.interaction_mode = mode,
            Command::SetRuntimeMode(mode) => {
                let live = thread.session.as_ref().is_some_and(|session| session.status == "ready");
                let changed = std::mem::replace(&mut thread.runtime_mode, mode) != thread.runtime_mode;
                if live && changed && self.protocol == Protocol::One {
                    self.set_session(position, "starting", None);
                    self.schedule_for_thread(position, Step::SessionReady);
                }
            }
            Command::Update(fields) => self.update(position, &fields),
            Command::Settle => {
                (thread.settled_at, thread.pinned_at, thread.pin_order) = (Some(now), None, None);
                if self.protocol == Protocol::One {
                    (thread.snoozed_at, thread.snoozed_until) = (None, None);
                }
                self.stop_session(position);
            }
            Command::Unsettle => (thread.settled_at, thread.reopened) = (None, true),
            Command::Snooze(until) => (thread.snoozed_at, thread.snoozed_until) = (Some(now), Some(until)),
            Command::Unsnooze => (thread.snoozed_at, thread.snoozed_until) = (None, None),
            Command::Pin(order) => {
                thread.pinned_at.get_or_insert(now);
                thread.pin_order = order.or(thread.pin_order.take());
                thread.reopened |= thread.settled_at.take().is_some();
                (thread.snoozed_at, thread.snoozed_until) = (None, None);
            }
            Command::Unpin => (thread.pinned_at, thread.pin_order) = (None, None),
            Command::Unarchive => thread.archived_at = None,
            Command::Archive => {
                thread.archived_at = Some(now);
                // Protocol 1 means to stop the agent, but by then no longer finds the thread.
                if self.protocol == Protocol::Two || thread.turn_in_progress().is_none() {
                    self.drop_work(position);
                }
            }
            Command::Delete => {
                thread.deleted_at.get_or_insert(now);
                self.drop_work(position);
            }
            Command::ResumeQueue => {
                thread.turns.iter_mut().for_each(|turn| turn.held = false);
                self.start_next(position);
            }
            _ => unreachable!("handled by `apply` or `carry_out`"),
        }
    }

    fn update(&mut self, position: usize, fields: &Value) {
        let thread = &mut self.threads[position];
        if let Some(title) = fields["title"].as_str() {
            thread.title = title.trim().into();
        }
        if fields["modelSelection"].is_object() {
            thread.model = fields["modelSelection"].clone();
        }
        for (key, field) in [("branch", &mut thread.branch), ("worktreePath", &mut thread.worktree)] {
            if let Some(value) = fields.get(key) {
                *field = value.as_str().map(str::to_owned);
            }
        }
        if fields["regenerateTitle"] == true {
            self.schedule_for_thread(position, Step::Retitle);
        }
    }

    fn drop_work(&mut self, thread: usize) {
        for at in self.queued(thread) {
            self.end(at, Status::Cancelled);
        }
        if self.threads[thread].turn_in_progress().is_some() {
            self.stop_session(thread);
        }
    }

    pub(super) fn find_run(&self, thread: usize, run: &str) -> Result<At, String> {
        let it = &self.threads[thread];
        let turn = (0..it.turns.len()).find(|&turn| wire::two::run_id(it, turn) == run);
        turn.map(|turn| At { thread, turn }).ok_or_else(|| format!("Run {run} was not found."))
    }

    fn interrupt(&mut self, thread: usize, named: Option<String>, hold_queue: bool) -> Result<(), String> {
        if let (Protocol::Two, Some(run)) = (self.protocol, &named)
            && !self[self.find_run(thread, run)?].status.interruptible()
        {
            return Err(format!("Run {run} is not interruptible."));
        }
        self.touch(thread);
        if hold_queue {
            self.hold_queue(thread);
        }
        let current = self.threads[thread].current_turn().map(|turn| At { thread, turn });
        if let Some(at) = current.filter(|&at| self[at].status != Status::Waiting) {
            self[at].reads_interrupted = named.as_ref() == Some(&self[at].id);
            self.request_stop(at);
        }
        Ok(())
    }

    fn answer(&mut self, thread: usize, id: &str, sent: RequestKind, answer: Value) -> Result<(), String> {
        let it = &self.threads[thread];
        let found = it.turns.iter().enumerate().find_map(|(position, turn)| {
            let wire_id = |item| wire::request_id(self.protocol, turn, item);
            let item = turn.items.iter().position(|item| item.is_open_request() && wire_id(item) == id)?;
            Some((At { thread, turn: position }, item))
        });
        let mut heard = false;
        if let Some((at, item)) = found {
            let now = self.touch(thread);
            let Body::Request { kind, state } = &mut self[at].items[item].body else { unreachable!() };
            let kind = *kind;
            *state = RequestState::Answered { answer: answer.clone(), at: now };
            if kind == RequestKind::Aside {
                let Some(choice) = answer["0"].as_str() else { return Ok(()) };
                let text = format!("{}\n{choice}", script::ASIDE);
                return self.deliver(thread, Message::new(&text, Delivery::Auto));
            }
            // After a restart the request is open but its turn is gone.
            heard = self[at].status == Status::Running;
            if heard {
                self.hear_answer(at, kind, &answer);
            }
        }
        if heard {
            return Ok(());
        }
        let message = format!("Request {id} is unknown or already resolved.");
        if self.protocol == Protocol::Two {
            return Err(message);
        }
        // Protocol 1 accepts it, and reports the failure only among the activities.
        self.touch(thread);
        if let Some(turn) = self.threads[thread].turns.len().checked_sub(1) {
            let failure = Failure { kind: FailureKind::Answer(sent), message };
            self.push(At { thread, turn }, id.into(), Body::Failure(failure));
        }
        Ok(())
    }
}
