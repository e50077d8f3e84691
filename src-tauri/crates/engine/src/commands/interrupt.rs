//! Stopping a thread without hanging T3, and finding out whether it stopped.

use std::time::Duration;

use t3threads_api::{
    Code, Error, Result,
    commands::Dispatched,
    model::{Decision, Request, Status},
};
use t3threads_t3::{Action, Thread};
use tokio::time::{Instant, timeout};

use super::Call;
use crate::{lookup::Found, machine::entry::Entry, status};

/// How long a turn may take to get far enough to be interrupted.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// T3 does not show when a set-up can be cancelled, so we ask again after this long.
const START_RECHECK: Duration = Duration::from_secs(1);
/// How long the thread is given to stop before the answer says that it has not yet.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// An agent whose request was cancelled may ask again at once.
const ROUNDS: usize = 4;

fn turn_of(row: &Thread) -> Option<String> {
    let active = row.session.as_ref().and_then(|session| session.active_turn_id.clone());
    active.or_else(|| Some(row.latest_turn.as_ref().filter(|turn| turn.state == "running")?.turn_id.clone()))
}

/// A message has been accepted, and the turn for it has yet to begin.
fn is_starting(entry: &Entry) -> bool {
    let row = &entry.row;
    entry.is_occupied() && turn_of(row).is_none() && (row.message_not_started || status::is_busy(row))
}

fn is_at_work(entry: &Entry) -> bool {
    let row = &entry.row;
    let will_go_on = entry.state.status == Status::Waiting && entry.memory.expects_follow_up(row);
    is_starting(entry) || status::is_busy(row) || row.background_liveness.is_some() || will_go_on
}

/// The answer that closes a request and grants nothing.
fn refusal(request: &Request) -> Action {
    let id = request.id.clone();
    if request.is_questions() {
        return Action::Answer { request: id, answers: Default::default() };
    }
    let offered = request.offered_decisions();
    let only_declines = offered.contains(&Decision::Decline) && !offered.contains(&Decision::Cancel);
    Action::Decide { request: id, decision: if only_declines { Decision::Decline } else { Decision::Cancel } }
}

impl Found {
    fn is(&self, test: fn(&Entry) -> bool) -> bool {
        self.machine.mirror().threads.get(&self.id).is_some_and(test)
    }

    /// Waits until `test` no longer holds, and says whether that came in time.
    async fn ceases(&self, test: fn(&Entry) -> bool, patience: Duration) -> bool {
        let ceased = self.machine.until(|mirror| !mirror.threads.get(&self.id).is_some_and(test));
        timeout(patience, ceased).await.is_ok_and(|outcome| outcome.is_ok())
    }
}

impl Call {
    /// Some servers let the agent of an archived thread work on, where nothing can reach it any more.
    pub(super) async fn archive(&self, found: &Found, dry_run: bool) -> Result<Dispatched> {
        // Held throughout, so that no queued message starts another turn in between.
        let _gate = found.hold().await?;
        if dry_run || !found.is(|entry| !entry.is_archived() && is_at_work(entry)) {
            return self.order(found, &found.id, Action::Archive, "archive", dry_run).await;
        }
        let stopped = self.interrupt(found, false).await?;
        if stopped.confirmed != Some(true) {
            let message = format!(
                "{} was told to stop and has not yet, so it was not archived: its agent would work on unseen. \
                 Try again once it has stopped.",
                stopped.reference
            );
            return Err(Error::new(Code::ThreadBusy, message));
        }
        // A thread whose set-up was cancelled has been put away already.
        if !found.is(|entry| entry.is_present(false)) {
            return Ok(stopped);
        }
        let archived = self.order(found, &found.id, Action::Archive, "archive", false).await?;
        Ok(Dispatched { confirmed: Some(true), ..archived })
    }

    /// The caller holds the thread's gate.
    pub(super) async fn interrupt(&self, found: &Found, dry_run: bool) -> Result<Dispatched> {
        let Found { reached, machine, id } = found;
        if !dry_run
            && !reached.live()?.server.can_interrupt_a_start()
            && let Some(cancelled) = self.cancel_or_await_start(found).await?
        {
            return Ok(cancelled);
        }
        let row = found.row()?;
        // A stop also ends background work, where T3 can do that.
        let turn = turn_of(&row).or_else(|| {
            row.background_liveness.as_ref().and(row.latest_turn.as_ref()).map(|turn| turn.turn_id.clone())
        });
        if dry_run {
            return self.order(found, id, Action::Interrupt { turn }, "", true).await;
        }
        // Remembered first, because a cancelled request can end the turn as completed.
        let remember = |turn: Option<String>| {
            machine.revise(|mirror| {
                mirror.unsaved.threads.insert(id.clone());
                Some(std::mem::replace(&mut mirror.threads.get_mut(id)?.memory.interrupted_turn, turn))
            })
        };
        let before = turn_of(&row).and_then(|turn| remember(Some(turn)));
        let outcome = self.stop(found, turn).await;
        if let (Err(error), Some(before)) = (&outcome, before)
            && error.code != Code::DispatchUnknown
        {
            remember(before);
        }
        let receipt = outcome?;
        let _ = machine.save().await;
        let confirmed = machine.confirm().await.is_ok() && found.ceases(is_at_work, STOP_PATIENCE).await;
        Ok(Dispatched { confirmed: Some(confirmed), ..receipt })
    }

    /// For a server that accepts an interrupt before the turn has begun, and then runs the turn all the
    /// same. Gives a receipt if it cancelled the thread's set-up, and nothing once an interrupt will work.
    async fn cancel_or_await_start(&self, found: &Found) -> Result<Option<Dispatched>> {
        let deadline = Instant::now() + START_PATIENCE;
        while found.is(is_starting) {
            if found.is(Entry::is_being_prepared) && found.reached.live()?.cancel_set_up(&found.id).await? {
                // The thread has no turn and never will, but T3 would show it as starting for good.
                found.confirm().await?;
                let receipt = if found.is(|entry| entry.is_present(false)) {
                    self.order(found, &found.id, Action::Archive, "archive", false).await?
                } else {
                    Dispatched {
                        context: Some(found.reached.context(&found.machine)),
                        reference: found.address().reference(),
                        status: Some("accepted".into()),
                        ..Dispatched::default()
                    }
                };
                found.confirm().await?;
                return Ok(Some(Dispatched { confirmed: Some(true), ..receipt }));
            }
            if Instant::now() >= deadline {
                let message = "T3 has not begun the thread's turn, and cannot stop it before that. Nothing was \
                    stopped; try again once it runs.";
                return Err(Error::new(Code::ThreadBusy, message));
            }
            found.reached.live()?;
            found.ceases(is_starting, START_RECHECK).await;
        }
        Ok(None)
    }

    /// An interrupt past a request that the agent waits on never ends, and can stall every thread on the server.
    async fn stop(&self, found: &Found, turn: Option<String>) -> Result<Dispatched> {
        let mut cancelled = None;
        for _ in 0..ROUNDS {
            let open =
                self.open_requests(&found.reached, &found.machine, &found.id).await.unwrap_or_default();
            let is_unread = open.is_empty() && found.is(Entry::is_blocked);
            // A card for a secret has no request behind it that could hang T3.
            let is_card = |request: &Request| request.only_in_t3 && request.is_questions();
            let blocking: Vec<_> =
                open.iter().filter(|request| !request.non_blocking && !is_card(request)).collect();
            let is_busy = status::is_busy(&*found.row()?);
            if let Some(receipt) = cancelled.take_if(|_| !is_busy) {
                return Ok(receipt);
            }
            if !is_busy || (blocking.is_empty() && !is_unread) {
                let outcome = self.order(found, &found.id, Action::Interrupt { turn }, "", false).await;
                return match (outcome, cancelled) {
                    // The cancelled request ended the turn first.
                    (Err(error), Some(receipt)) if error.code == Code::RpcRejected => Ok(receipt),
                    (outcome, _) => outcome,
                };
            }
            for request in blocking {
                cancelled = self.answer(found, request, refusal(request), false).await.ok().or(cancelled);
            }
            found.confirm().await?;
        }
        let message = "The thread has a request open that could not be cancelled, and an interrupt now would hang T3. \
            Answer it with `approve` or `respond`, or in T3.";
        Err(Error::new(Code::ThreadNeedsAnswer, message))
    }
}
