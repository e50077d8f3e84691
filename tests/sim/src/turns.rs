//! How the server takes a turn from accepted to finished, one timed step after another.

use std::time::{Duration, Instant};

use crate::Protocol;
use crate::commands::Worktree;
use crate::model::{Body, Failure, FailureKind, RequestKind, RequestState, Status};
use crate::script::{Event, cue};
use crate::world::{At, World};

/// The time between two steps. Longer than the stream's merge window, so that most states are seen.
pub const BEAT: Duration = Duration::from_millis(15);
const LONGEST_PROMPT: usize = 120_000;

pub enum Step {
    Prepare(Option<Worktree>),
    Start,
    Run,
    Act,
    Conclude,
    Halt,
    Checkpoint,
    SessionReady,
    Retitle,
}

pub struct Timer {
    due: Instant,
    at: At,
    step: Step,
}

impl World {
    pub fn schedule(&mut self, delay: Duration, at: At, step: Step) {
        self.timers.push(Timer { due: Instant::now() + delay, at, step });
    }

    /// Schedules a step that concerns no particular turn.
    pub fn schedule_for_thread(&mut self, thread: usize, step: Step) {
        self.schedule(BEAT, At { thread, turn: usize::MAX }, step);
    }

    pub fn unschedule(&mut self, at: At) {
        self.timers.retain(|timer| timer.at != at);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timers.iter().map(|timer| timer.due).min().filter(|_| !self.faults.paused)
    }

    /// Takes the earliest of the wanted steps, due or not. False if there is none.
    fn take_step(&mut self, wanted: impl Fn(&Timer) -> bool) -> bool {
        let timers = self.timers.iter().enumerate().filter(|(_, timer)| wanted(timer));
        let Some((earliest, _)) = timers.min_by_key(|(_, timer)| timer.due) else { return false };
        let Timer { at, step, .. } = self.timers.remove(earliest);
        match step {
            Step::Prepare(worktree) => self.prepare(at, worktree),
            Step::Start => self.start(at),
            Step::Run => self.run(at),
            Step::Act => self.act(at),
            Step::Conclude => self.conclude(at),
            Step::Halt => self.halt(at),
            Step::Checkpoint => self.checkpoint(at),
            Step::SessionReady if self.threads[at.thread].turn_in_progress().is_none() => {
                self.touch(at.thread);
                self.set_session(at.thread, "ready", None);
            }
            Step::SessionReady => {}
            Step::Retitle => {
                self.touch(at.thread);
                self.threads[at.thread].title = "Generated title".into();
            }
        }
        true
    }

    pub fn take_due_steps(&mut self) {
        let now = Instant::now();
        while !self.faults.paused && self.take_step(|timer| timer.due <= now) {}
    }

    pub fn step_thread(&mut self, thread: usize) -> bool {
        self.take_step(|timer| timer.at.thread == thread)
    }

    pub fn step_turn(&mut self, at: At) -> bool {
        self.take_step(|timer| timer.at == at)
    }

    fn start(&mut self, at: At) {
        // Protocol 1 takes messages up one at a time, in the order it accepted them.
        let is_ahead = |timer: &Timer| {
            matches!(timer.step, Step::Start) && timer.at.thread == at.thread && timer.at.turn < at.turn
        };
        if self.protocol == Protocol::One && self.timers.iter().any(is_ahead) {
            return self.schedule(BEAT, at, Step::Start);
        }
        let thread = &self.threads[at.thread];
        match thread.turn_in_progress().filter(|&turn| turn != at.turn) {
            None => {}
            // The end of that run starts the queue again.
            Some(_) if self.protocol == Protocol::Two => return,
            // Protocol 1 has no queue: a message that finds a turn running joins it.
            Some(turn) if thread.turns[turn].status == Status::Running => {
                self.note_heard(at.thread, &self[at].prompt);
                let message = std::mem::take(&mut self[at].items);
                self[at].status = Status::Cancelled;
                return self[At { turn, ..at }].items.extend(message);
            }
            Some(_) => return self.schedule(BEAT, at, Step::Start),
        }
        let model = self[at].model.as_ref().unwrap_or(&thread.model);
        if !self.knows_provider(model) {
            let message = format!("No provider instance is called {}.", model["instanceId"]);
            return self.fail(at, FailureKind::Start, &message);
        }
        self.touch(at.thread);
        self.set_session(at.thread, "starting", None);
        self[at].status = Status::Starting;
        self[at].dequeued = true;
        self.schedule(BEAT, at, Step::Run);
    }

    fn run(&mut self, at: At) {
        let prompt = &self[at].prompt;
        if prompt.trim().is_empty() || prompt.encode_utf16().count() > LONGEST_PROMPT {
            self.fail(at, FailureKind::Start, "The prompt is empty or too long.");
            // Protocol 1 leaves no trace of this in the row.
            return self.set_session(at.thread, "ready", None);
        }
        if let Some(folder) = self.missing_folder(at.thread) {
            return self.fail(at, FailureKind::Start, &format!("The workspace {folder} does not exist."));
        }
        let model = self[at].model.as_ref().unwrap_or(&self.threads[at.thread].model);
        self.note_heard(at.thread, &self[at].prompt);
        self.note(Event::Began, &self[at].prompt, model["model"].as_str().unwrap_or_default());
        let now = self.touch(at.thread);
        self.set_session(at.thread, "running", None);
        self[at].status = Status::Running;
        self[at].started_at.get_or_insert(now);
        self.schedule(BEAT, at, Step::Act);
        if let Some(planner) =
            self[at].source_plan.as_ref().and_then(|plan| self.position(plan["threadId"].as_str()?))
        {
            self.publish(planner);
            for item in self.threads[planner].turns.iter_mut().flat_map(|turn| &mut turn.items) {
                if let Body::Plan { implemented_at } = &mut item.body {
                    implemented_at.get_or_insert(now);
                }
            }
        }
    }

    /// Gives a turn its final status, and withdraws whatever it was waiting for.
    pub fn end(&mut self, at: At, status: Status) {
        self.unschedule(at);
        let now = self.touch(at.thread);
        let turn = &mut self[at];
        turn.status = status;
        turn.completed_at = Some(now);
        turn.held = false;
        for item in &mut turn.items {
            if let Body::Request { state: state @ RequestState::Open, kind } = &mut item.body
                && *kind != RequestKind::Aside
            {
                *state = RequestState::Cancelled;
            }
        }
    }

    pub fn complete(&mut self, at: At) {
        self.end(at, self.protocol.pick(Status::Completed, Status::Waiting));
        self.set_session(at.thread, "ready", None);
        self.schedule(BEAT, at, Step::Checkpoint);
    }

    fn checkpoint(&mut self, at: At) {
        let project = self.project(&self.threads[at.thread].project);
        if project.is_some_and(|project| project.is_repository()) {
            self.add(at, Body::Checkpoint);
        } else {
            self.touch(at.thread);
        }
        if self[at].status == Status::Waiting {
            self[at].status = Status::Completed;
            self.start_next(at.thread);
        }
    }

    pub fn fail(&mut self, at: At, kind: FailureKind, message: &str) {
        self.add(at, Body::Failure(Failure { kind, message: message.into() }));
        self.end(at, Status::Failed);
        self.set_session(at.thread, "error", Some(message));
        match self.protocol {
            Protocol::One if kind == FailureKind::Provider => self.schedule(BEAT, at, Step::Checkpoint),
            Protocol::One => {}
            Protocol::Two => self.hold_queue(at.thread),
        }
    }

    /// Asks the agent to stop. It never does while it has a request open.
    pub fn request_stop(&mut self, at: At) {
        self.add(at, Body::StopRequested);
        self[at].stop_requested = true;
        if self[at].has_open_request() {
            self.wedge(at);
            return;
        }
        if self[at].status == Status::Running {
            self.note(Event::Interrupted, &self[at].prompt, "");
        }
        let is_deaf = cue(&self[at].prompt, "DEAF").is_some();
        if !is_deaf && (self.protocol == Protocol::Two || self[at].status == Status::Running) {
            self.unschedule(at);
            self.schedule(BEAT, at, Step::Halt);
        }
    }

    pub fn wedge(&mut self, at: At) {
        self.wedged = true;
        self[at].wedged = true;
    }

    pub fn halt(&mut self, at: At) {
        if self.protocol == Protocol::One {
            return self.complete(at);
        }
        self.add(at, Body::Stopped);
        self.end(at, Status::Interrupted);
        self.start_next(at.thread);
    }

    /// Ends the agent's process, and with it the turn in progress.
    pub fn stop_session(&mut self, thread: usize) {
        if let Some(turn) = self.threads[thread].turn_in_progress() {
            self.end(At { thread, turn }, Status::Interrupted);
        }
        if self.threads[thread].session.is_some() {
            self.set_session(thread, "stopped", None);
        }
    }

    pub fn queued(&self, thread: usize) -> Vec<At> {
        let turns = (0..self.threads[thread].turns.len()).map(|turn| At { thread, turn });
        turns.filter(|&at| self[at].status == Status::Queued).collect()
    }

    pub fn hold_queue(&mut self, thread: usize) {
        for at in self.queued(thread) {
            self.unschedule(at);
            self[at].held = true;
        }
    }

    pub fn start_next(&mut self, thread: usize) {
        if let Some(turn) = self.threads[thread].current_turn() {
            let at = At { thread, turn };
            if self[at].status == Status::Queued {
                self.unschedule(at);
                self.schedule(BEAT, at, Step::Start);
            }
        }
    }

    pub fn unfinished_turns(&self) -> Vec<At> {
        let threads = self.threads.iter().enumerate();
        let turns = threads.flat_map(|(thread, it)| (0..it.turns.len()).map(move |turn| At { thread, turn }));
        turns.filter(|&at| self[at].status.unfinished()).collect()
    }

    /// What a server does, as it starts, with a turn that its last run left behind.
    pub fn abandon(&mut self, at: At) {
        match (self.protocol, self[at].status) {
            (_, Status::Waiting) => {}
            (_, status) if !status.unfinished() => {}
            (Protocol::Two, Status::Queued) => {
                self.touch(at.thread);
                self.hold_queue(at.thread);
            }
            (Protocol::Two, _) | (Protocol::One, Status::Queued) => self.end(at, Status::Cancelled),
            (Protocol::One, _) => {
                // Not `end`: a dead request goes on showing as open.
                self.unschedule(at);
                self[at].completed_at = Some(self.touch(at.thread));
                self[at].status = Status::Failed;
                self.set_session(at.thread, "error", Some("The agent was lost in a server restart."));
            }
        }
    }
}
