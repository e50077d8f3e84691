//! One thread in the mirror: its row, what we make of it, and how current its stored messages are.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use t3threads_api::{
    Code, Error, Time,
    model::{Attention, Status},
};
use t3threads_t3::Thread;
use tokio::time::Instant;

use crate::{
    decode::Undecoded,
    desk::timeline::Diary,
    overlap::footprint::Traces,
    status::{self, Clock, Memory, State},
    store::mirror::Copied,
};

/// Stored as JSON, so fields may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub row: Arc<Thread>,
    /// It left T3's list, and we do not know yet whether it was archived or deleted.
    pub missing: bool,
    /// T3 itself announced that it left the list, so it was not lost in a restore.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub removal_announced: bool,
    /// When we found that T3 no longer has it, with no sign of a deletion. It then counts as archived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<Time>,
    pub memory: Memory,
    pub state: State,
    /// The number of the last change that subscribers should hear of.
    pub changed: u64,
    pub diary: Diary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecoded: Vec<Undecoded>,
    #[serde(skip)]
    pub key: i64,
    #[serde(skip)]
    pub copied: Copied,
    #[serde(skip)]
    pub fetch: Fetch,
    #[serde(skip)]
    pub traces: Traces,
}

#[derive(Default)]
pub struct Fetch {
    /// Counts the thread's changes. The stored messages are current when `have` has reached it.
    pub wanted: u64,
    pub have: u64,
    /// A command waits for this thread.
    pub urgent: bool,
    pub not_before: Option<Instant>,
    /// Why the last attempt failed, and how many have in a row.
    pub failure: Option<Box<(Error, u32)>>,
}

impl Entry {
    pub fn is_archived(&self) -> bool {
        self.row.archived_at.is_some()
    }

    /// Why nothing can be done to it, if T3 no longer has it.
    pub fn loss(&self, reference: &str) -> Option<Error> {
        self.lost_at?;
        let message = format!(
            "{reference} is no longer in T3, which may have been restored from a backup. Only this copy is \
             left; `t3threads erase {reference}` erases it."
        );
        Some(Error::new(Code::ThreadInactive, message))
    }

    /// Whether it has a row of its own in lists of threads.
    pub fn is_listed(&self, with_archived: bool) -> bool {
        self.row.parent.is_none() && self.is_present(with_archived)
    }

    pub fn is_present(&self, with_archived: bool) -> bool {
        !self.missing && (with_archived || !self.is_archived())
    }

    /// T3 reopens a settled thread that works again, but may not have said so yet.
    pub fn is_settled(&self) -> bool {
        self.row.settled_at.is_some() && self.state.status != Status::Running && self.state.shown().is_none()
    }

    /// Whether T3's own sidebar has it among the settled threads, which it also does by age.
    pub fn is_shelved(&self, now: Time) -> bool {
        self.state.shown().is_none()
            && status::is_settled(&self.row, &self.memory, self.state.status, &mut Clock::at(now))
    }

    /// When it came to be as it is: when its turn began or ended, or it last showed life.
    pub fn since(&self) -> Time {
        let (row, turn) = (&self.row, self.memory.turn(&self.row));
        let sent = row.latest_user_message_at;
        let time = match (self.state.attention, self.state.status) {
            (Some(Attention::Approval | Attention::Input | Attention::Silent), _) => None,
            (_, Status::Running) => {
                turn.filter(|turn| turn.state == "running").and_then(|turn| turn.requested_at).or(sent)
            }
            _ => turn.and_then(|turn| turn.completed_at).filter(|ended| Some(*ended) >= sent),
        };
        time.unwrap_or(row.updated_at)
    }

    /// Differs whenever anything that we read from the thread may have.
    pub fn revision(&self) -> String {
        let row = &self.row;
        let turn = row.latest_turn.as_ref().map(|turn| (&turn.state, turn.completed_at));
        let flags = (row.has_pending_approvals, row.has_pending_user_input, row.has_actionable_proposed_plan);
        serde_json::json!([row.updated_at.0, row.archived_at.is_some(), turn, flags, self.conversation()])
            .to_string()
    }

    /// Differs when a message is known to have been added. A rename or an archiving leaves it.
    pub fn conversation(&self) -> String {
        let row = &self.row;
        let sent = row.latest_user_message_at.unwrap_or_default().0;
        let Some(turn) = &row.latest_turn else { return sent.to_string() };
        let reply = turn.assistant_message_id.as_deref().unwrap_or_default();
        format!("{sent} {} {reply}", turn.turn_id)
    }

    /// Its turn has ended, and the state is left as it was until its history says how.
    pub fn is_unclear(&self) -> bool {
        let awaited = self.is_behind() && self.fetch.failure.is_none() && !self.is_archived();
        let was_going = self.state.status == Status::Running
            || self.copied.conversation.as_ref().is_some_and(|_| !self.has_conversation());
        self.row.outcome_in_doubt
            && awaited
            && !self.row.message_not_started
            && !status::is_busy(&self.row)
            && was_going
    }

    /// Whether a turn is under way or about to begin, so that a message would steer it.
    pub fn is_occupied(&self) -> bool {
        self.state.status == Status::Running || self.is_unclear()
    }

    /// T3's row says that a request is open. It may be dead.
    pub fn has_request_flag(&self) -> bool {
        self.row.has_pending_approvals || self.row.has_pending_user_input
    }

    /// The agent cannot go on until a person answers.
    pub fn is_blocked(&self) -> bool {
        let row = &self.row;
        let asks = row.has_pending_user_input && !status::has_non_blocking_question(row, &self.memory);
        !self.memory.requests_are_dead && (row.has_pending_approvals || asks)
    }

    /// Its row shows a question, and its history has yet to say whether the agent waits for the answer.
    pub fn has_unread_question(&self) -> bool {
        self.row.has_pending_user_input
            && self.is_blocked()
            && self.is_behind()
            && self.fetch.failure.is_none()
    }

    /// T3 may still be making its worktree.
    pub fn is_being_prepared(&self) -> bool {
        self.row.is_being_prepared && self.is_occupied()
    }

    /// Why it failed, or why it needs a look in T3.
    pub fn problem(&self) -> Option<String> {
        if self.lost_at.is_some() {
            return Some("This thread is no longer in T3. Only this copy is left.".into());
        }
        status::problem(&self.row, &self.memory, self.state.status)
    }

    pub fn is_behind(&self) -> bool {
        self.fetch.have < self.fetch.wanted
    }

    /// Whether we hold every message that the row gives evidence of.
    pub fn has_conversation(&self) -> bool {
        let never_used = self.row.latest_user_message_at.is_none() && self.row.latest_turn.is_none();
        match &self.copied.conversation {
            Some(copied) => *copied == self.conversation(),
            None => never_used && !self.is_behind(),
        }
    }

    /// Whether a search must wait for its messages.
    pub fn lacks_messages(&self) -> bool {
        self.is_behind() && !self.is_searchable()
    }

    /// Whether the stored messages are all there is, short of text that a running turn is adding.
    pub fn is_searchable(&self) -> bool {
        self.has_conversation() && (!self.is_behind() || status::is_busy(&self.row))
    }
}

/// Whether subscribers should hear of this change to a row. Mere activity is not news.
pub fn is_news(old: &Thread, new: &Thread) -> bool {
    let turn = |row: &Thread| row.latest_turn.as_ref().map(|turn| turn.turn_id.clone());
    (&old.title, &old.branch, &old.project_id) != (&new.title, &new.branch, &new.project_id)
        || (old.settled_at, old.archived_at) != (new.settled_at, new.archived_at)
        || (old.latest_user_message_at, turn(old)) != (new.latest_user_message_at, turn(new))
}
