//! Follows an accepted message until it starts or joins a turn. T3 can still hold, cancel or drop it.

use std::{path::Path, sync::Arc, time::Duration};

use t3threads_api::{Code, Error, Result};
use t3threads_t3::{Connection, Fate};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    courier::{Courier, Next, TRIES, return_to_plan_mode},
    failed_launch,
    parcel::Parcel,
};
use crate::{
    machine::{Machine, mirror::Mirror},
    status::{self, START_WINDOW},
};

/// How often a thread that shows no change is read all the same. Its row hides some failures.
const REREAD: Duration = Duration::from_secs(5);
/// Each inquiry reads a thread, and after an outage every queue has one to make.
const INQUIRIES_AT_ONCE: usize = 4;

/// Decides when a thread is worth reading again.
#[derive(Default)]
pub struct Follower {
    last: Option<(String, Instant)>,
}

impl Follower {
    pub fn is_due(&mut self, mirror: &Mirror, parcel: &Parcel) -> bool {
        let row = mirror.threads.get(&parcel.to.thread).map(|entry| &entry.row);
        let busy = row.is_some_and(|row| status::is_busy(row));
        let shown = row.map(|row| {
            let turn = row.latest_turn.as_ref().map(|turn| (&turn.turn_id, &turn.state, turn.started_at));
            let session = row.session.as_ref().map(|session| (&session.status, &session.active_turn_id));
            (turn, session, &row.worktree_path, row.archived_at, (!busy).then_some(row.updated_at))
        });
        let shown = format!("{shown:?}");
        let due =
            self.last.as_ref().is_none_or(|(last, at)| *last != shown || (!busy && at.elapsed() > REREAD));
        if due {
            self.last = Some((shown, Instant::now()));
        }
        due
    }
}

fn not_run(what: impl std::fmt::Display) -> Error {
    Error::new(Code::MessageNotRun, format!("T3 accepted it, but {what}"))
}

/// The thread's worktree, if that was on this computer and has been removed. Some servers say only
/// that the agent could not be started.
fn missing_worktree(parcel: &Parcel, machine: &Machine) -> Option<String> {
    let folder = machine.mirror().threads.get(&parcel.to.thread)?.row.worktree_path.clone()?;
    (parcel.to.is_on_this_computer() && !Path::new(&folder).exists()).then_some(folder)
}

impl Courier<'_> {
    /// What became of the message. Nothing if T3 no longer shows that.
    pub async fn fate(
        &self,
        parcel: &Parcel,
        machine: &Machine,
        connection: &Connection,
    ) -> Result<Option<Fate>> {
        let new = || Arc::new(Semaphore::new(INQUIRIES_AT_ONCE));
        let turns = self.engine.work.inquiries.lock().entry(machine.id.clone()).or_insert_with(new).clone();
        let inquiry = async {
            let _turn = turns.acquire().await;
            connection.fate(&parcel.to.thread, &parcel.message_id, parcel.sent_at).await
        };
        tokio::select! {
            fate = inquiry => fate,
            // A request can hang for a minute on a network that is gone.
            Err(lost) = machine.until(|_| false) => Err(lost),
        }
    }

    pub async fn follow(
        &mut self,
        parcel: &Parcel,
        machine: &Arc<Machine>,
        connection: &Connection,
    ) -> Result<Next> {
        const WAITING: Next = Next::Wait("T3 to start it");
        let thread = &parcel.to.thread;
        let owed = machine.mirror().confirmations.owed;
        machine.until(|mirror| mirror.confirmations.have >= owed).await?;
        let has_worktree =
            || machine.mirror().threads.get(thread).is_some_and(|entry| entry.row.worktree_path.is_some());
        if !parcel.is_answered() && has_worktree() {
            return Ok(self.change(|parcel| parcel.has_worktree = true));
        }
        if !self.follower.is_due(&machine.mirror(), parcel) {
            return Ok(WAITING);
        }
        let fate = match self.fate(parcel, machine, connection).await {
            // A thread that T3 cannot serve must not hold its queue for ever, so its row has to do.
            Err(_) if self.setbacks >= TRIES && !connection.is_closed() => {
                machine.confirm_thread(thread).await?;
                Some(if self.row_shows_a_start(parcel, machine) { Fate::Started } else { Fate::Pending })
            }
            fate => fate.inspect_err(|_| self.follower = Follower::default())?,
        };
        if fate != Some(Fate::Pending) {
            // The thread must read as running before this parcel stops holding it.
            machine.confirm_thread(thread).await.inspect_err(|_| self.follower = Follower::default())?;
            if !parcel.is_answered() && has_worktree() {
                self.change(|parcel| parcel.has_worktree = true);
            }
        }
        // T3 is back at a time before it accepted the message.
        let forgotten = fate == Some(Fate::Absent) && parcel.sequence > machine.mirror().facts.sequence;
        // A restart can also leave a turn that was about to begin as failed.
        let restarted = connection
            .server
            .started_at
            .map_or(Some(connection.opened_at) > parcel.accepted_at, |at| parcel.was_sent_before(at));
        let dropped = forgotten
            || fate == Some(Fate::Cancelled)
            || (restarted && matches!(fate, Some(Fate::Failed(_))));
        let may_run = matches!(fate, Some(Fate::Held | Fate::Unsure) | None);
        let error = match fate {
            Some(Fate::Started) if !parcel.is_answered() && !has_worktree() => {
                Error::new(Code::WorktreeFailed, "T3 began the task without a worktree.")
            }
            Some(Fate::Absent) if forgotten => {
                not_run("has since gone back to an older database. Send it again if it still matters.")
            }
            // A message that is gone from a thread that T3 still serves was run and then reverted.
            Some(Fate::Started | Fate::Absent) => return Ok(self.finish()),
            Some(Fate::Pending) => {
                let busy =
                    machine.mirror().threads.get(thread).is_some_and(|entry| status::is_busy(&entry.row));
                self.pending_since = (!busy).then(|| self.pending_since.unwrap_or_else(Instant::now));
                // T3 starts turns one at a time, so a message can be stuck behind another thread.
                if !parcel.overdue && self.pending_since.is_some_and(|since| since.elapsed() >= START_WINDOW)
                {
                    let error = not_run(
                        "has not started it in two minutes, and seems stuck. Do not send it again; it runs when T3 recovers.",
                    );
                    self.engine.edit(|ledger| ledger.warn(self.position, &error));
                }
                return Ok(WAITING);
            }
            Some(Fate::Held) => {
                not_run("holds it in the thread's queue. It runs only if someone resumes that queue in T3.")
            }
            Some(Fate::Unsure) => not_run(
                "restarted just as the thread's turn ended. Read the thread before you send it again.",
            ),
            Some(Fate::Cancelled) => {
                not_run("cancelled it before it ran. Send it again if it still matters.")
            }
            Some(Fate::Failed(reason)) => {
                let reason = match missing_worktree(parcel, machine) {
                    Some(folder) => {
                        format!("its worktree, {folder}, is gone. Restore it, or start a new thread")
                    }
                    None => reason.trim_end_matches('.').into(),
                };
                not_run(format_args!("could not start it: {reason}."))
            }
            None if self.row_shows_a_start(parcel, machine) => return Ok(self.finish()),
            None => Error::new(
                Code::ThreadInactive,
                "T3 accepted it, but the thread was archived or deleted before it was seen to run.",
            ),
        };
        if parcel.launch.is_some() && !parcel.is_answered() && !has_worktree() {
            return Ok(self.fail(failed_launch::clean_up(parcel, machine, connection, error).await));
        }
        if !may_run {
            return_to_plan_mode(parcel, machine, connection).await;
        }
        self.engine.edit(|ledger| {
            ledger.change(self.position, |parcel| parcel.may_run = may_run);
            if dropped {
                ledger.resend_or_fail(self.position, error)
            } else {
                ledger.fail(self.position, error)
            }
        });
        Ok(Next::Continue)
    }

    /// For a thread that T3 does not serve: whether its last row shows a turn that took the message up.
    fn row_shows_a_start(&self, parcel: &Parcel, machine: &Machine) -> bool {
        let mirror = machine.mirror();
        let row = mirror.threads.get(&parcel.to.thread).map(|entry| &entry.row);
        row.is_some_and(|row| {
            row.has_active_turn() || (row.latest_turn.is_some() && !row.message_not_started)
        })
    }
}
