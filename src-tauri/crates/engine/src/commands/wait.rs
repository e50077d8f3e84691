//! `wait`.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use t3threads_api::{
    Result,
    caller::Kind,
    command::Handle,
    commands::{Outcome, TurnStatus, Wait, Waited},
    input::Count,
    model::Status,
};

use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::{
    lookup::{self, Found},
    machine::{LONGEST_WAIT, Machine, last_word::LastWord},
    work::conditions::Sight,
};

/// MCP clients give up on a call after a minute.
const MCP_LIMIT: Duration = Duration::from_secs(50);
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// After the deadline, the last replies are not waited for longer than this.
pub const LAST_LOOK: Duration = Duration::from_secs(3);

pub fn sight(machine: &Machine, thread: &str) -> Sight {
    machine.live().map_or(Sight::Unknown, |connection| {
        Sight::of(&machine.mirror(), thread, connection.server.now(), false)
    })
}

pub fn has_stopped(sight: &Sight, going: &[Status]) -> bool {
    match sight {
        Sight::Thread(view) => {
            view.archived || !going.contains(&view.state.status) || view.state.waits_for_person()
        }
        Sight::Deleted => true,
        Sight::Unknown | Sight::MachineLost => false,
    }
}

/// How a turn ended. Without `turn_id`, it is the turn of the thread's last message.
pub fn turn_status(machine: &Machine, thread: &str, turn_id: Option<&str>) -> TurnStatus {
    let mirror = machine.mirror();
    let Some(entry) = mirror.threads.get(thread) else { return TurnStatus::Unknown };
    let last = entry.memory.turn(&entry.row).filter(|_| !entry.row.message_not_started);
    let turn_id = turn_id.or(last.map(|turn| turn.turn_id.as_str()));
    turn_id.map_or(TurnStatus::Unknown, |id| entry.memory.turn_status(&entry.row, id))
}

impl Handle<Wait> for Call {
    async fn handle(&self, input: Wait) -> Result<Waited> {
        let deadline = self.deadline(input.timeout_seconds);
        let threads = self.threads(&self.fleet().await?, &input.threads, input.env.as_deref(), true).await?;
        self.refuse_circle(&threads).await?;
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
        let outcomes = join_all(threads.iter().map(outcome)).await;
        Ok(Waited { threads: outcomes.into_iter().collect::<Result<_>>()?, timed_out })
    }
}

async fn outcome(Found { reached, machine, id }: &Found) -> Result<Outcome> {
    let (reference, stale) = (lookup::reference(&reached.name, id), machine.live().is_none());
    Ok(match machine.last_word(id).await? {
        Some(LastWord { state, reply, reply_missing, error, .. }) => {
            let (status, attention) = (state.status, state.attention);
            let turn_status = (status == Status::Archived).then(|| turn_status(machine, id, None));
            Outcome {
                reference,
                status,
                turn_status,
                attention,
                non_blocking: state.question_blocks_nothing,
                error,
                reply,
                reply_missing,
                stale,
            }
        }
        None => Outcome {
            reference,
            status: Status::Deleted,
            turn_status: None,
            attention: None,
            non_blocking: false,
            error: None,
            reply: None,
            reply_missing: false,
            stale: false,
        },
    })
}

impl Call {
    /// Counted from when the request was first sent, whichever engine has it now.
    pub(super) fn deadline(&self, timeout: Option<Count<0>>) -> Instant {
        let limit = if self.caller.kind == Kind::Mcp { MCP_LIMIT } else { FOREVER };
        self.began + timeout.map_or(limit, |seconds| Duration::from_secs(seconds.0).min(limit))
    }

    /// A thread that waited for itself, or for one that watches it, would never go on.
    async fn refuse_circle(&self, threads: &[Found]) -> Result<()> {
        let author = self.author(&self.fleet().await?).await;
        let Some(caller) = author.address() else { return Ok(()) };
        let targets: Vec<_> = threads.iter().map(Found::address).collect();
        self.engine.work.ledger.lock().refuse_cycle(caller, targets.iter())
    }

    /// Until anything changes. Asking for the fleet keeps a patient caller's machines connected.
    pub(super) async fn pause(&self, signal: &mut tokio::sync::watch::Receiver<()>, deadline: Instant) {
        if timeout_at(deadline.min(Instant::now() + LONGEST_WAIT), signal.changed()).await.is_err() {
            let _ = self.engine.links(&self.caller);
        }
    }
}
