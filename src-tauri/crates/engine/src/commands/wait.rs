//! `wait`, and the `--wait` of `start` and `send`.

use std::{collections::HashSet, ops::ControlFlow, time::Duration};

use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use t3threads_api::{
    Result,
    caller::Kind,
    command::Handle,
    commands::{Dispatched, MessageStatus, Outcome, Wait, Waited},
    input::Count,
    model::{Attention, Message, Status, Turn},
};

use tokio::time::{Instant, timeout_at};

use super::{Call, send};
use crate::{
    lookup::{self, Found},
    machine::{LONGEST_WAIT, Machine},
    store::messages::{self, END},
    work::{address::Address, conditions::Sight},
};

/// MCP clients give up on a call after a minute.
const MCP_LIMIT: Duration = Duration::from_secs(50);
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// After the deadline, the last replies are not waited for longer than this.
const LAST_LOOK: Duration = Duration::from_secs(3);

fn sight(machine: &Machine, thread: &str) -> Sight {
    machine.live().map_or(Sight::Unknown, |connection| {
        Sight::of(&machine.mirror(), thread, connection.server.now(), false)
    })
}

fn has_stopped(sight: &Sight, going: &[Status]) -> bool {
    match sight {
        Sight::Thread(view) => {
            view.archived
                || !going.contains(&view.state.status)
                || view.state.attention.is_some_and(Attention::needs_person)
        }
        Sight::Deleted => true,
        Sight::Unknown | Sight::MachineLost => false,
    }
}

impl Handle<Wait> for Call {
    async fn handle(&self, input: Wait) -> Result<Waited> {
        let deadline = self.deadline(input.timeout_seconds);
        let threads = self.threads(&self.fleet().await?, &input.threads, input.env.as_deref(), true).await?;
        self.refuse_circle(&threads)?;
        let stopped = || {
            threads
                .iter()
                .filter(|found| {
                    has_stopped(&sight(&found.machine, &found.id), &[Status::Running, Status::Waiting])
                })
                .count()
        };
        // `threads` has just confirmed them.
        let mut confirmed = true;
        let mut signal = self.engine.changes.subscribe();
        let timed_out = loop {
            signal.mark_unchanged();
            let count = stopped();
            if count == threads.len() {
                if confirmed {
                    break false;
                }
                confirmed = try_join_all(threads.iter().map(|found| found.machine.confirm())).await.is_ok();
                continue;
            }
            self.report("Waiting for threads", count, Some(threads.len()));
            // Finding out how a turn ended is not waiting for it, so even a timeout of 0 allows that.
            let unclear = threads.iter().any(|found| {
                found.machine.live().is_some() && matches!(sight(&found.machine, &found.id), Sight::Unknown)
            });
            if Instant::now() >= deadline + if unclear { LAST_LOOK } else { Duration::ZERO } {
                break true;
            }
            confirmed = false;
            self.pause(&mut signal, if unclear { deadline + LAST_LOOK } else { deadline }).await;
        };
        let outcomes = join_all(threads.iter().map(|found| self.outcome(found))).await;
        Ok(Waited { threads: outcomes.into_iter().collect::<Result<_>>()?, timed_out })
    }
}

impl Call {
    /// Counted from when the request was first sent, whichever engine has it now.
    pub(super) fn deadline(&self, timeout: Option<Count<0>>) -> Instant {
        let limit = if self.caller.kind == Kind::Mcp { MCP_LIMIT } else { FOREVER };
        self.began + timeout.map_or(limit, |seconds| Duration::from_secs(seconds.0).min(limit))
    }

    /// A thread that waited for itself, or for one that watches it, would never go on.
    fn refuse_circle(&self, threads: &[Found]) -> Result<()> {
        let Some(own) = &self.caller.thread_id else { return Ok(()) };
        let Some(machine) =
            self.engine.machines().into_iter().find(|machine| machine.mirror().threads.contains_key(own))
        else {
            return Ok(());
        };
        let caller =
            Address { environment_id: Some(machine.id.clone()), thread: own.clone(), ..Address::default() };
        let targets: Vec<_> = threads.iter().map(Found::address).collect();
        self.engine.work.ledger.lock().refuse_cycle(&caller, targets.iter())
    }

    /// Until anything changes. Asking for the fleet keeps a patient caller's machines connected.
    async fn pause(&self, signal: &mut tokio::sync::watch::Receiver<()>, deadline: Instant) {
        if timeout_at(deadline.min(Instant::now() + LONGEST_WAIT), signal.changed()).await.is_err() {
            let _ = self.engine.links(&self.caller);
        }
    }

    async fn outcome(&self, found: &Found) -> Result<Outcome> {
        let Found { reached, machine, id } = found;
        let reference = lookup::reference(&reached.name, id);
        let entry = machine.mirror().threads.get(id).map(|entry| (entry.key, entry.row.clone(), entry.state));
        let Some((key, row, state)) = entry else {
            return Ok(Outcome {
                reference,
                status: Status::Deleted,
                attention: None,
                error: None,
                reply: None,
                stale: false,
            });
        };
        let _ = tokio::time::timeout(LAST_LOOK, machine.copied(id)).await;
        let (reply, notes) = self
            .engine
            .store
            .read(move |db| Ok((messages::reply(db, key)?, messages::notes(db, key)?)))
            .await?;
        let error = row.session.as_ref().and_then(|session| session.last_error.clone()).or(notes.failure);
        let error = error.filter(|_| state.status == Status::Error);
        Ok(Outcome {
            reference,
            status: state.status,
            attention: state.attention,
            error,
            reply,
            stale: machine.live().is_none(),
        })
    }

    /// Waits for the turn that a parcel starts or joins, and sends on what the agent says meanwhile.
    pub(super) async fn reply_to(&self, position: i64, deadline: Instant) -> Result<Dispatched> {
        let mut signal = self.engine.changes.subscribe();
        let (mut sent, mut confirmed, mut read_at) = (HashSet::new(), false, None);
        let (mut said, mut superseded) = (Vec::new(), false);
        loop {
            signal.mark_unchanged();
            let parcel = self.engine.parcel(position).await?;
            if matches!(parcel.status, MessageStatus::Failed | MessageStatus::Cancelled) {
                return Err(send::failure(&parcel));
            }
            self.report("Waiting for the reply", 0, None);
            let mut answer = self.describe(&parcel);
            let machine = parcel.to.environment_id.as_ref().and_then(|id| self.engine.loaded(id));
            let (mut over, thread) = (false, &parcel.to.thread);
            if let Some(machine) = machine.as_ref().filter(|_| parcel.status == MessageStatus::Accepted) {
                let seen = sight(machine, thread);
                let asking = matches!(&seen, Sight::Thread(view) if view.state.attention.is_some_and(|need| need <= Attention::Input));
                over = (parcel.started || asking) && has_stopped(&seen, &[Status::Running]);
                if over && !confirmed {
                    confirmed = machine.confirm().await.is_ok()
                        && timeout_at(deadline + LAST_LOOK, machine.copied(thread))
                            .await
                            .is_ok_and(|copied| copied.is_ok());
                    if confirmed || Instant::now() < deadline {
                        continue;
                    }
                }
                let entry = machine
                    .mirror()
                    .threads
                    .get(thread)
                    .map(|entry| (entry.key, entry.row.clone(), entry.state, entry.fetch.have));
                answer.thread_status = Some(entry.as_ref().map_or(Status::Deleted, |entry| entry.2.status));
                if let Some((key, row, state, have)) = entry {
                    answer.attention = state.attention;
                    if read_at.replace(have) != Some(have) {
                        let (id, latest) = (parcel.message_id.clone(), row.latest_turn.clone());
                        (said, superseded) = self
                            .engine
                            .store
                            .read(move |db| answer_to(db, key, &id, latest.as_ref()))
                            .await?;
                    }
                }
                for message in said
                    .iter()
                    .filter(|message| !message.streaming && sent.insert(message.id.clone()))
                    .collect::<Vec<_>>()
                {
                    self.emit(json!({"type": "message", "id": message.id, "role": message.role, "text": message.text})).await;
                }
            }
            let finished = over || (parcel.started && superseded);
            if finished || Instant::now() >= deadline {
                return Ok(Dispatched {
                    reply: said.pop().map(|message| message.text),
                    timed_out: Some(!finished),
                    ..answer
                });
            }
            confirmed = false;
            self.pause(&mut signal, deadline).await;
        }
    }
}

/// What the agent said after a message in the turn that took it up, and whether a later turn has begun.
fn answer_to(
    db: &rusqlite::Connection,
    thread: i64,
    message_id: &str,
    latest: Option<&Turn>,
) -> rusqlite::Result<(Vec<Message>, bool)> {
    let (mut after, mut ours) = (Vec::new(), None);
    messages::walk_back(db, thread, END, |_, message| {
        if message.id == message_id {
            ours = Some(message);
            return ControlFlow::Break(());
        }
        after.push(message);
        ControlFlow::Continue(())
    })?;
    after.reverse();
    Ok(ours.map_or((Vec::new(), false), |ours| its_turn(&ours, after, latest)))
}

fn its_turn(ours: &Message, after: Vec<Message>, latest: Option<&Turn>) -> (Vec<Message>, bool) {
    let next_user = after.iter().position(|message| message.role == "user");
    // The latest turn is another's if it was asked for by a later message, and has begun.
    let later = latest.filter(|turn| match &ours.turn_id {
        Some(own) => {
            turn.turn_id != *own
                && after.iter().any(|message| message.turn_id.as_ref() == Some(&turn.turn_id))
        }
        None => next_user.is_some() && turn.requested_at > Some(ours.created_at),
    });
    let is_reply = |message: &&Message| {
        message.role == "assistant"
            && !message.text.is_empty()
            && later.is_none_or(|turn| message.turn_id.as_ref() != Some(&turn.turn_id))
    };
    // Where messages do not name their turn, it is that of the last reply before the next message.
    let (before_next, rest) = after.split_at(next_user.unwrap_or(after.len()));
    let turn = ours
        .turn_id
        .clone()
        .or_else(|| before_next.iter().rfind(is_reply).or(rest.iter().find(is_reply))?.turn_id.clone());
    (
        after.iter().filter(is_reply).filter(|message| message.turn_id == turn).cloned().collect(),
        later.is_some(),
    )
}
