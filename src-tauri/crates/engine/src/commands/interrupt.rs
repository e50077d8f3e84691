//! Interrupting a thread without hanging T3, and finding out whether it stopped.

use std::time::Duration;

use t3threads_api::{Code, Error, Result, commands::Dispatched, model::Decision};
use t3threads_t3::{Action, Thread};
use tokio::time::timeout;

use super::Call;
use crate::{lookup::Found, status};

/// How long a turn may take to get far enough to be interrupted.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// How long the thread is given to stop before the answer says that it has not yet.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// An agent whose request was cancelled may ask again at once.
const ROUNDS: usize = 4;

fn turn_of(row: &Thread) -> Option<String> {
    let active = row.session.as_ref().and_then(|session| session.active_turn_id.clone());
    active.or_else(|| Some(row.latest_turn.as_ref().filter(|turn| turn.state == "running")?.turn_id.clone()))
}

impl Call {
    pub(super) async fn interrupt(&self, found: &Found, dry_run: bool) -> Result<Dispatched> {
        let Found { reached, machine, id } = found;
        let _gate = machine.gate(id).await;
        let until = async |patience, done: fn(&Thread) -> bool| {
            timeout(
                patience,
                machine.until(|mirror| mirror.threads.get(id).is_none_or(|entry| done(&entry.row))),
            )
            .await
            .is_ok_and(|outcome| outcome.is_ok())
        };
        let running = machine.mirror().threads.get(id).is_some_and(|entry| entry.is_occupied());
        if running && !dry_run && !reached.live()?.server.can_interrupt_a_start() {
            until(START_PATIENCE, |row| {
                turn_of(row).is_some() || !(row.message_not_started || status::is_busy(row))
            })
            .await;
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
        let confirmed =
            machine.confirm().await.is_ok() && until(STOP_PATIENCE, |row| !status::is_busy(row)).await;
        Ok(Dispatched { confirmed: Some(confirmed), ..receipt })
    }

    /// An interrupt past an open request never ends, and can stall every thread on the server.
    async fn stop(&self, found: &Found, turn: Option<String>) -> Result<Dispatched> {
        let mut cancelled = None;
        for _ in 0..ROUNDS {
            let requests = self.open_requests(&found.reached, &found.machine, &found.id).await?;
            let row = found.row()?;
            let blocking =
                found.machine.mirror().threads.get(&found.id).is_some_and(|entry| entry.is_blocked());
            if let Some(receipt) = cancelled.take_if(|_| !status::is_busy(&row)) {
                return Ok(receipt);
            }
            if !status::is_busy(&row) || (requests.is_empty() && !blocking) {
                return match (
                    self.order(found, &found.id, Action::Interrupt { turn }, "", false).await,
                    cancelled,
                ) {
                    // The cancelled request ended the turn first.
                    (Err(error), Some(receipt)) if error.code == Code::RpcRejected => Ok(receipt),
                    (outcome, _) => outcome,
                };
            }
            for request in requests {
                let action = match request.is_questions() {
                    true => Action::Answer { request: request.id.clone(), answers: Default::default() },
                    false => Action::Decide { request: request.id.clone(), decision: Decision::Cancel },
                };
                cancelled = self.answer(found, &request, action, false).await.ok().or(cancelled);
            }
            found.confirm().await?;
        }
        let message = "The thread has a request open that could not be cancelled, and an interrupt now would hang T3. \
            Answer it with `approve` or `respond`, or in T3.";
        Err(Error::new(Code::ThreadNeedsAnswer, message))
    }
}
