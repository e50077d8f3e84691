//! The one meaning of a thread's status, for every surface. Pure: the time is passed in.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use t3threads_api::{
    Time,
    commands::TurnStatus,
    model::{Attention, Status, Turn},
};
use t3threads_t3::{Correction, Thread, Truth};

/// How long T3 expects an accepted message to start within.
pub const START_WINDOW: Duration = Duration::from_secs(2 * 60);
/// How long T3 may take to show that a turn was interrupted, or that another follows it.
pub const AFTERMATH: Duration = Duration::from_secs(2);
/// How long T3 may take over the checkpoint of a large repository.
const CHECKPOINT_PATIENCE: Duration = Duration::from_secs(30);
/// How long a running thread may show no sign of life before a person should look.
pub const SILENT_AFTER: Duration = Duration::from_secs(15 * 60);
/// T3's default for treating a quiet thread as settled.
const SETTLED_AFTER: Duration = Duration::from_secs(3 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    pub attention: Option<Attention>,
    /// The user does not want to see this attention. Whoever waits for the thread still does.
    #[serde(default)]
    pub dismissed: bool,
    /// The attention is for a question that the agent does not wait on.
    #[serde(default)]
    pub question_blocks_nothing: bool,
}

impl State {
    /// Whether the thread will get no further until a person acts.
    pub fn waits_for_person(self) -> bool {
        self.attention.is_some_and(Attention::needs_person) && !self.question_blocks_nothing
    }

    /// The attention to show in lists and in the inbox.
    pub fn shown(self) -> Option<Attention> {
        self.attention.filter(|_| !self.dismissed)
    }
}

/// What we have learnt about a thread that its current row no longer shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// T3 can rewrite an interrupted turn as completed.
    pub interrupted_turn: Option<String>,
    /// The id and state of the last turn that was seen to end, which the row loses when the next begins.
    pub ended_turn: Option<(String, String)>,
    /// A finished turn that is no longer news.
    pub seen_turn: Option<String>,
    /// A turn of Claude's that left background work behind. Claude begins another when that ends.
    pub turn_with_background_work: Option<String>,
    pub correction: Option<Correction>,
    /// T3 flags requests that died with an earlier turn, and no others.
    pub requests_are_dead: bool,
    /// Every open request is a question that the agent does not wait on.
    pub requests_block_nothing: bool,
    /// Why the latest turn failed, by its history.
    pub failure: Option<String>,
    /// What the user dropped from the inbox, and the thread's `occasion` then.
    pub dismissed: Option<(Attention, String)>,
}

/// What a thread's state takes from outside its row: its subagents, and our own work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ties {
    pub approval: bool,
    pub input: bool,
    pub working: bool,
    /// A watcher of its own or an undelivered message will wake it.
    pub will_be_woken: bool,
    /// A message is about to start a turn, so the last one's failure is not how it ends.
    pub message_due: bool,
}

impl Memory {
    fn truth(&self, row: &Thread) -> Option<&Truth> {
        let latest = row.latest_turn.as_ref()?;
        self.correction.as_ref().filter(|known| known.turn_id == latest.turn_id).map(|known| &known.truth)
    }

    /// Whether the latest turn ended with no sign of a finish, and none of an interrupt.
    fn ended_abruptly(&self, row: &Thread) -> bool {
        self.truth(row) == Some(&Truth::Abrupt) && !is_turn(row.latest_turn.as_ref(), &self.interrupted_turn)
    }

    /// Whether the latest turn is no turn of the conversation, and hides the one before it.
    fn hides_a_turn(&self, row: &Thread) -> bool {
        matches!(self.truth(row), Some(Truth::WithdrawnBehind(_)))
    }

    /// Whether the thread's last turn is known to have come to its own end.
    pub fn has_finished(&self, row: &Thread) -> bool {
        let turn = self.turn(row);
        turn.is_some_and(|turn| turn.state == "completed")
            && !is_turn(turn, &self.interrupted_turn)
            && !self.ended_abruptly(row)
            && row.unrecognised.is_none()
    }

    /// Whether Claude may begin a turn by itself, about background work that the last one left.
    pub fn expects_follow_up(&self, row: &Thread) -> bool {
        is_turn(self.turn(row), &self.turn_with_background_work)
            && row.session.as_ref().is_some_and(|session| session.status == "ready")
    }

    /// The latest turn that was not withdrawn.
    pub fn turn<'a>(&'a self, row: &'a Thread) -> Option<&'a Turn> {
        match self.truth(row) {
            Some(Truth::WithdrawnBehind(turn)) => Some(turn),
            _ => row.latest_turn.as_ref(),
        }
    }

    pub fn turn_status(&self, row: &Thread, turn_id: &str) -> TurnStatus {
        let latest = self.turn(row).map(|turn| (&turn.turn_id, &turn.state));
        let ended = self.ended_turn.as_ref().map(|(id, state)| (id, state));
        let state = latest.into_iter().chain(ended).find(|(id, _)| *id == turn_id);
        match state.map(|(_, state)| state.as_str()) {
            _ if self.interrupted_turn.as_deref() == Some(turn_id) => TurnStatus::Interrupted,
            Some("completed")
                if self.ended_abruptly(row) && is_turn(row.latest_turn.as_ref(), &Some(turn_id.into())) =>
            {
                TurnStatus::Unknown
            }
            Some("completed") => TurnStatus::Completed,
            Some("error") => TurnStatus::Error,
            _ => TurnStatus::Unknown,
        }
    }

    /// `history` marks a row from before we began to follow its thread.
    pub fn observe(&mut self, row: &Thread, history: bool) {
        let Some(turn) = self.turn(row).cloned() else { return };
        if turn.state == "interrupted" || self.truth(row) == Some(&Truth::Interrupted) {
            self.interrupted_turn = Some(turn.turn_id.clone());
        }
        let has_ended = turn.state != "running" && self.truth(row) != Some(&Truth::Abrupt);
        if has_ended {
            self.ended_turn = Some((turn.turn_id.clone(), turn.state.clone()));
        } else {
            self.ended_turn.take_if(|(id, _)| *id == turn.turn_id);
        }
        let provider = row.session.as_ref().and_then(|session| session.provider_name.as_deref());
        if has_ended && row.background_liveness.is_some() && provider == Some("claudeAgent") {
            self.turn_with_background_work = Some(turn.turn_id.clone());
        }
        // What we took for seen may since have turned out to hide this turn.
        let was_seen = is_turn(row.latest_turn.as_ref(), &self.seen_turn);
        if turn.state == "completed" && (history || was_seen || row.settled_at.is_some()) {
            self.seen_turn = Some(turn.turn_id.clone());
        }
    }
}

/// The server's time, which notes the next moment at which an answer could change by itself.
pub struct Clock {
    now: Time,
    /// When the server last started, if that is known. It starts no message from before.
    pub started_at: Option<Time>,
    pub next_change: Option<Time>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self { now, started_at: None, next_change: None }
    }

    fn has_passed(&mut self, time: Time) -> bool {
        if time > self.now {
            self.next_change = Some(self.next_change.map_or(time, |next| next.min(time)));
        }
        time <= self.now
    }
}

pub fn assess(row: &Thread, memory: &Memory, ties: Ties, clock: &mut Clock) -> State {
    let status = status(row, memory, ties, clock);
    if row.archived_at.is_some() {
        return State { status, ..State::default() };
    }
    let other = attention(row, memory, ties, status, clock);
    let question_blocks_nothing =
        has_non_blocking_question(row, memory) && !other.is_some_and(Attention::needs_person);
    let attention = if question_blocks_nothing { Some(Attention::Input) } else { other };
    let dismissed = attention.is_some_and(|attention| is_dismissed(row, memory, attention));
    State { status, attention, dismissed, question_blocks_nothing }
}

fn is_dismissed(row: &Thread, memory: &Memory, attention: Attention) -> bool {
    let Some((_, then)) = memory.dismissed.as_ref().filter(|(kind, _)| *kind == attention) else {
        return false;
    };
    // The message of a turn that does not count is no new occasion.
    let hidden = memory.turn(row).filter(|_| memory.hides_a_turn(row));
    *then == occasion(row, memory, attention) || hidden.is_some_and(|turn| then.ends_with(&turn.turn_id))
}

pub fn has_non_blocking_question(row: &Thread, memory: &Memory) -> bool {
    row.has_pending_user_input && (row.question_is_optional || memory.requests_block_nothing)
}

/// Why a thread failed, or why it needs a look in T3.
pub fn problem(row: &Thread, memory: &Memory, status: Status) -> Option<String> {
    if status == Status::Error {
        return row
            .session
            .as_ref()
            .and_then(|session| session.last_error.clone())
            .or(memory.failure.clone());
    }
    if let Some(name) = &row.unrecognised {
        return Some(format!(
            "T3 shows {name}, which this t3threads does not know. Look at the thread in T3."
        ));
    }
    let unknown = "Its turn ended without a reply, and T3 does not say whether it was interrupted.";
    (status == Status::Unknown).then(|| unknown.into())
}

/// Tells one reason for attention from the next of the same kind.
pub fn occasion(row: &Thread, memory: &Memory, attention: Attention) -> String {
    match attention {
        Attention::Approval | Attention::Input | Attention::Silent => row.updated_at.to_string(),
        Attention::Plan | Attention::Failed | Attention::Unknown | Attention::Done => {
            let turn = memory.turn(row).map_or("", |turn| &turn.turn_id);
            format!("{} {turn}", row.latest_user_message_at.unwrap_or_default())
        }
    }
}

/// A turn is under way, by T3's own account.
pub fn is_busy(row: &Thread) -> bool {
    let session = row.session.as_ref();
    session.is_some_and(|session| {
        session.active_turn_id.is_some() || matches!(&*session.status, "starting" | "running")
    }) || turn_is(row, "running")
}

/// T3 can leave a plan open after it has been carried out, but the thread has then left plan mode.
pub fn awaits_plan_approval(row: &Thread) -> bool {
    row.has_actionable_proposed_plan && row.interaction_mode.as_deref() == Some("plan")
}

pub fn turn_is(row: &Thread, state: &str) -> bool {
    row.latest_turn.as_ref().is_some_and(|turn| turn.state == state)
}

fn is_turn(turn: Option<&Turn>, id: &Option<String>) -> bool {
    turn.is_some_and(|turn| Some(&turn.turn_id) == id.as_ref())
}

fn status(row: &Thread, memory: &Memory, ties: Ties, clock: &mut Clock) -> Status {
    let (session, turn) = (row.session.as_ref(), memory.turn(row));
    let state = turn.map_or("", |turn| &turn.state);
    let session_failed =
        session.is_some_and(|session| session.status == "error" || session.last_error.is_some());
    let sent = row.latest_user_message_at.filter(|_| row.message_not_started);
    let session_moved_on = sent.is_some() && session.is_some_and(|session| session.updated_at >= sent);
    // Just after a message the row still shows the previous turn, and even its failure.
    let starting = sent.is_some_and(|sent| {
        let dropped = (session_failed && session_moved_on) || clock.started_at > Some(sent);
        !dropped && !clock.has_passed(sent + START_WINDOW)
    });
    let interrupted = state == "interrupted" || is_turn(turn, &memory.interrupted_turn);
    let ended_abruptly = memory.ended_abruptly(row);
    let unsure = ended_abruptly || row.message_may_follow;
    let ended_at = turn.and_then(|turn| turn.completed_at).filter(|_| unsure && !interrupted);
    // Only in a repository, where a thread has a branch, does a checkpoint come.
    let patience = if ended_abruptly && row.branch.is_some() { CHECKPOINT_PATIENCE } else { AFTERMATH };
    // An end far in the future shows that a clock has been set, and would hold the thread until then.
    let ending =
        ended_at.is_some_and(|ended| ended < clock.now + START_WINDOW && !clock.has_passed(ended + patience));
    // A latest turn that runs and hides another is T3 compacting the thread.
    let working = (is_busy(row) && !memory.hides_a_turn(row)) || state == "running";
    if row.archived_at.is_some() && working {
        // Some servers let the agent of an archived thread work on, and none reports on it any more.
        Status::Archived
    } else if row.archived_at.is_none() && (working || starting || ending) {
        Status::Running
    } else if row.unrecognised.is_some() && row.archived_at.is_none() {
        Status::Unknown
    } else if (session_failed || state == "error") && !(ties.message_due && row.archived_at.is_none()) {
        Status::Error
    } else if row.archived_at.is_none()
        && (row.background_liveness.is_some() || ties.working || ties.will_be_woken)
    {
        Status::Waiting
    } else if interrupted {
        Status::Interrupted
    } else if row.archived_at.is_some() {
        Status::Archived
    } else if follow_up_is_due(row, memory, clock) {
        Status::Waiting
    } else if ended_abruptly {
        Status::Unknown
    } else if state == "completed" && (sent.is_none() || session_moved_on) {
        Status::Completed
    } else {
        Status::Idle
    }
}

/// T3 shows neither background work nor a turn from the end of that work until Claude's first words about it.
fn follow_up_is_due(row: &Thread, memory: &Memory, clock: &mut Clock) -> bool {
    memory.expects_follow_up(row) && !clock.has_passed(row.updated_at + START_WINDOW)
}

/// Whether an approval and a blocking question are open. They die with their turn, though T3 can leave the
/// flags up; only a question can outlast a turn that ended well.
fn open_requests(row: &Thread, memory: &Memory, status: Status) -> (bool, bool) {
    if memory.requests_are_dead {
        return (false, false);
    }
    let cut_off = matches!(status, Status::Error | Status::Interrupted);
    // A subagent that works in the background can ask for an approval after the turn.
    let can_ask = status == Status::Running || row.background_liveness.as_deref() == Some("working");
    let asks = row.has_pending_user_input && !has_non_blocking_question(row, memory);
    (row.has_pending_approvals && can_ask, asks && !cut_off)
}

fn attention(
    row: &Thread,
    memory: &Memory,
    ties: Ties,
    status: Status,
    clock: &mut Clock,
) -> Option<Attention> {
    if row.unrecognised.is_some() && row.settled_at.is_none() {
        return Some(Attention::Unknown);
    }
    let (approval, input) = open_requests(row, memory, status);
    if ties.approval || approval {
        return Some(Attention::Approval);
    }
    if ties.input || input {
        return Some(Attention::Input);
    }
    let finished_at = memory.turn(row).and_then(|turn| turn.completed_at);
    let attention = match status {
        Status::Running if !ties.working && clock.has_passed(row.updated_at + SILENT_AFTER) => {
            Attention::Silent
        }
        Status::Error => Attention::Failed,
        Status::Unknown if !is_turn(memory.turn(row), &memory.seen_turn) => Attention::Unknown,
        Status::Completed if awaits_plan_approval(row) => Attention::Plan,
        Status::Completed
            if !is_turn(memory.turn(row), &memory.seen_turn) && row.visited_at < finished_at =>
        {
            Attention::Done
        }
        _ => return None,
    };
    (!is_settled(row, memory, status, clock) && !is_snoozed(row, clock)).then_some(attention)
}

/// Put away by the user, or by T3 after some quiet days.
pub fn is_settled(row: &Thread, memory: &Memory, status: Status, clock: &mut Clock) -> bool {
    let finished_at = memory.turn(row).and_then(|turn| turn.completed_at);
    let last_used = row.latest_user_message_at.max(finished_at).unwrap_or(row.updated_at);
    status != Status::Running
        && (row.settled_at.is_some() || (row.settles_by_age && clock.has_passed(last_used + SETTLED_AFTER)))
}

/// A finish or a failure since the snooze wakes a thread early.
pub fn is_snoozed(row: &Thread, clock: &mut Clock) -> bool {
    let finished_at = row.latest_turn.as_ref().and_then(|turn| turn.completed_at);
    // A snooze itself can move the session's time, so that counts only when no turn dates the failure.
    let failed = row.session.as_ref().filter(|session| session.status == "error" && !turn_is(row, "error"));
    let news = finished_at.max(failed.and_then(|session| session.updated_at));
    row.snoozed_until.is_some_and(|until| news <= row.snoozed_at && !clock.has_passed(until))
}
