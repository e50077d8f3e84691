//! Copies threads' messages from T3: a few at a time, newest first, and only what changed.

use std::{cmp::Reverse, collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{StreamExt, stream::FuturesUnordered};
use t3threads_api::{Result, Time};
use t3threads_t3::{Connection, Enough, History};
use tokio::time::Instant;

use super::{LONGEST_WAIT, Machine, entry::Entry};
use crate::status;
use crate::store::{
    self,
    messages::{self, Tail},
    mirror::Copied,
};

const AT_ONCE: usize = 4;
/// A running turn changes its thread many times a second, mostly without adding text.
const RUNNING_PACE: Duration = Duration::from_secs(1);
const RETRY: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(256)).without_max_times();

/// A thread as it stood when we set out to copy it.
struct Task {
    id: String,
    key: i64,
    wanted: u64,
    copied: Copied,
}

enum Outcome {
    /// Whether the history changed what we remember of the thread.
    Copied {
        corrected: bool,
    },
    NotServed,
}

pub async fn run(machine: &Arc<Machine>, connection: &Connection) -> Infallible {
    let mut signal = machine.signal.subscribe();
    let (mut running, mut ids) = (FuturesUnordered::new(), HashSet::new());
    loop {
        signal.mark_unchanged();
        let (tasks, next_due) = choose(machine, &ids);
        for task in tasks {
            ids.insert(task.id.clone());
            running.push(async {
                let outcome = copy(machine, connection, &task).await;
                (task, outcome)
            });
        }
        tokio::select! {
            Some((task, outcome)) = running.next() => {
                ids.remove(&task.id);
                // A closed connection is not the thread's fault; the next one tries again.
                if outcome.is_ok() || !connection.is_closed() {
                    finish(machine, task, outcome, connection.server.now());
                } else {
                    std::future::pending::<()>().await;
                }
            }
            _ = tokio::time::timeout_at(next_due, signal.changed()) => {}
        }
    }
}

/// The threads to start on now, and when the next paced one is due.
fn choose(machine: &Machine, running: &HashSet<String>) -> (Vec<Task>, Instant) {
    let now = Instant::now();
    let mut next_due = now + LONGEST_WAIT;
    let free = AT_ONCE - running.len();
    if free == 0 {
        return (Vec::new(), next_due);
    }
    let mirror = machine.mirror();
    let mut ready: Vec<&Entry> = Vec::new();
    for entry in mirror.threads.values().filter(|entry| entry.is_behind() && !entry.missing) {
        let fetch = &entry.fetch;
        let paced = fetch.failure.is_some()
            || (!fetch.urgent
                && entry.is_searchable()
                && !entry.memory.requests_are_dead
                && !entry.has_unread_question());
        match fetch.not_before.filter(|due| paced && *due > now) {
            Some(due) => next_due = next_due.min(due),
            None if running.contains(&entry.row.id) => {}
            None => ready.push(entry),
        }
    }
    let priority = |entry: &&Entry| {
        (!entry.is_unclear(), !entry.fetch.urgent, entry.is_archived(), Reverse(entry.row.updated_at))
    };
    if ready.len() > free {
        ready.select_nth_unstable_by_key(free, priority);
        ready.truncate(free);
    }
    ready.sort_by_key(priority);
    let task = |entry: &Entry| Task {
        id: entry.row.id.clone(),
        key: entry.key,
        wanted: entry.fetch.wanted,
        copied: Copied { revision: entry.revision(), conversation: Some(entry.conversation()) },
    };
    (ready.into_iter().map(task).collect(), next_due)
}

async fn copy(machine: &Arc<Machine>, connection: &Connection, task: &Task) -> Result<Outcome> {
    let key = task.key;
    let tail = machine.store.read(move |db| Tail::read(db, key)).await?;
    let joins: Enough = &|newest| tail.join(newest).is_some();
    let history = connection.history(&task.id, (!tail.is_empty()).then_some(joins)).await?;
    // Set before the row is written, so that a crash cannot keep the revision and lose this.
    let correct = |history: &History| {
        let mut mirror = machine.mirror();
        let Some(entry) = mirror.threads.get_mut(&task.id) else { return false };
        let known = entry.memory.clone();
        entry.memory.correction = history.correction.clone();
        entry.memory.requests_are_dead = history.notes.requests.is_empty()
            && !history.notes.dead_requests.is_empty()
            && entry.has_request_flag();
        let requests = &history.notes.requests;
        entry.memory.requests_block_nothing =
            !requests.is_empty() && requests.iter().all(|it| it.non_blocking);
        entry.memory.failure = history.notes.failure.clone().filter(|_| status::turn_is(&entry.row, "error"));
        entry.memory.observe(&entry.row, false);
        entry.memory != known
    };
    let outcome = history
        .as_ref()
        .map_or(Outcome::NotServed, |history| Outcome::Copied { corrected: correct(history) });
    let start =
        history.as_ref().filter(|history| !history.whole).and_then(|history| tail.join(&history.messages));
    let (owner, id, copied) = (machine.clone(), task.id.clone(), task.copied.clone());
    let save = move |db: &rusqlite::Connection| {
        // The thread may have been purged meanwhile. If not, its row goes in with its messages.
        let mirror = owner.mirror();
        let Some(entry) = mirror.threads.get(&id).filter(|entry| entry.key == key) else { return Ok(()) };
        let (row, archived) = (store::to_json(entry)?, entry.is_archived());
        drop(mirror);
        store::mirror::save_thread(db, key, &owner.id, &row)?;
        match history {
            Some(history) => messages::save(db, key, start.unwrap_or(0), history, &copied),
            None if archived => messages::save_refusal(db, key, &copied.revision),
            None => Ok(()),
        }
    };
    machine.store.write(save).await.map(|()| outcome)
}

fn finish(machine: &Machine, task: Task, outcome: Result<Outcome>, now: Time) {
    machine.update(|mirror| {
        let Some(entry) = mirror.threads.get_mut(&task.id).filter(|entry| entry.key == task.key) else {
            return;
        };
        let (was_unclear, corrected) = (
            entry.is_unclear(),
            !matches!(outcome, Ok(Outcome::Copied { corrected: false } | Outcome::NotServed)),
        );
        let failures = entry.fetch.failure.take().map_or(0, |failure| failure.1);
        entry.fetch.not_before = status::is_busy(&entry.row).then(|| Instant::now() + RUNNING_PACE);
        match outcome {
            Ok(Outcome::Copied { .. }) => {
                (entry.copied, entry.fetch.have) = (task.copied, task.wanted);
            }
            Ok(Outcome::NotServed) if entry.is_archived() => {
                (entry.copied.revision, entry.fetch.have) = (task.copied.revision, task.wanted);
            }
            // It has just been archived or deleted, unless a newer row says otherwise.
            Ok(Outcome::NotServed) if entry.fetch.wanted == task.wanted => return mirror.doubt(&task.id),
            Ok(Outcome::NotServed) => {}
            Err(error) => {
                tracing::warn!(machine = machine.id, thread = task.id, "cannot copy: {error}");
                entry.fetch.not_before =
                    Some(Instant::now() + RETRY.build().nth(failures as usize).unwrap_or_default());
                entry.fetch.failure = Some(Box::new((error, failures + 1)));
            }
        }
        entry.fetch.urgent &= entry.is_behind() && entry.fetch.failure.is_none();
        if was_unclear || corrected {
            // Feeds have passed over the thread while it was unclear.
            if was_unclear {
                mirror.announce(&task.id);
            }
            mirror.reassess(now);
        }
    });
}
