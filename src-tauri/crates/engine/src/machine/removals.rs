//! Finds out what became of threads that left T3's list: archived, deleted, lost, or only left out.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use t3threads_api::{Error, Result};
use t3threads_t3::{Connection, ShellChange, ShellItem, Thread};

use super::Machine;

const RETRY: Duration = Duration::from_secs(30);
/// Some servers do not say when they have replayed their last event.
const REPLAY_DEADLINE: Duration = Duration::from_secs(5);

pub async fn run(machine: &Machine, connection: &Connection) -> Infallible {
    let mut signal = machine.signal.subscribe();
    loop {
        let (have, wanted) = {
            let archive = &machine.mirror().archive;
            (archive.have, archive.wanted)
        };
        if have == wanted {
            let _ = signal.changed().await;
            continue;
        }
        let failure = sort_out(machine, connection).await.err();
        let failed = failure.is_some();
        if !connection.is_closed() {
            machine.update(|mirror| {
                mirror.reassess(connection.server.now());
                mirror.archive.have = if failed { have } else { wanted };
                mirror.archive.failure = failure;
                if mirror.archive.have == mirror.archive.wanted && mirror.facts.absence.take().is_some() {
                    mirror.unsaved.facts = true;
                }
            });
        }
        if connection.is_closed() {
            tokio::time::sleep(RETRY).await;
        } else if failed {
            let _ =
                tokio::time::timeout(RETRY, machine.until(|mirror| mirror.archive.wanted != wanted)).await;
        }
    }
}

async fn sort_out(machine: &Machine, connection: &Connection) -> Result<()> {
    let archived = connection.archived_threads().await?;
    let listed: HashSet<_> = archived.iter().map(|row| row.id.clone()).collect();
    // Each suspect comes with its count of changes, which shows whether T3 has spoken of it since.
    let suspects: Vec<(String, u64)> = machine.update(|mirror| {
        for row in archived {
            // The stream knows best about a thread that it still lists.
            if mirror.threads.get(&row.id).is_none_or(|entry| !entry.is_present(false)) {
                let row = Thread { archived_at: row.archived_at.or(Some(row.updated_at)), ..row };
                mirror.keep_lost_messages(&row, false);
                mirror.put(row, true);
            }
        }
        mirror.reassess(connection.server.now());
        let unexplained = mirror
            .threads
            .values()
            .filter(|entry| entry.missing || entry.lost_at.is_none())
            .filter(|entry| !entry.is_present(false) && !listed.contains(&entry.row.id));
        unexplained.map(|entry| (entry.row.id.clone(), entry.fetch.wanted)).collect()
    });

    let (mut unserved, mut outcome) = (Vec::new(), Ok(()));
    for (id, changes) in suspects {
        // One thread that cannot be read must not keep the others from being sorted out.
        let history = match connection.history(&id, Some(&|_| true)).await {
            Ok(Some(history)) => history,
            Ok(None) => {
                unserved.push((id, changes));
                continue;
            }
            Err(error) => {
                outcome = Err(Error::new(error.code, format!("Thread {id}: {}", error.message)));
                continue;
            }
        };
        machine.update(|mirror| {
            if let Some(entry) = mirror.threads.get(&id).filter(|entry| entry.fetch.wanted == changes) {
                mirror.put(Thread { archived_at: history.archived_at, ..Thread::clone(&entry.row) }, false);
            }
        });
    }
    if unserved.is_empty() {
        return outcome;
    }
    let replay_after = {
        let mirror = machine.mirror();
        let lacks_evidence = unserved.iter().any(|(id, _)| !mirror.was_deleted(id));
        mirror.facts.absence.filter(|_| lacks_evidence).map(|absence| absence.sequence)
    };
    let removed = match replay_after {
        Some(sequence) => removed_since(connection, sequence).await?,
        None => HashSet::new(),
    };
    // Some servers answer alike for archived and deleted threads, and one may have been archived
    // since the first list.
    let archived = connection.archived_threads().await?;
    machine.update(|mirror| {
        let mut deleted = Vec::new();
        for (id, changes) in unserved {
            let unchanged = mirror.threads.get(&id).filter(|entry| entry.fetch.wanted == changes);
            let Some(entry) = unchanged.filter(|_| archived.iter().all(|row| row.id != id)) else {
                mirror.archive.wanted += 1;
                continue;
            };
            if mirror.was_deleted(&id) || removed.contains(&id) || removed.contains(&entry.row.project_id) {
                deleted.push(id);
            } else {
                mirror.mark_lost(&id);
            }
        }
        // These come last, so that each takes along those of its subagents that were marked as lost.
        deleted.iter().for_each(|id| mirror.purge(id));
    });
    outcome
}

/// The ids of the threads and projects whose removal is among T3's events after a sequence.
/// A T3 that cannot replay those events gives a snapshot instead, which proves nothing.
async fn removed_since(connection: &Connection, sequence: u64) -> Result<HashSet<String>> {
    let mut removed = HashSet::new();
    let mut shell = connection.shell(Some(sequence));
    let deadline = tokio::time::Instant::now() + REPLAY_DEADLINE;
    while let Ok(items) = tokio::time::timeout_at(deadline, shell.next()).await {
        for item in items? {
            match item {
                ShellItem::Change {
                    change: ShellChange::ThreadGone(id) | ShellChange::ProjectGone(id),
                    ..
                } => {
                    removed.insert(id);
                }
                ShellItem::Synchronized | ShellItem::Snapshot { .. } => return Ok(removed),
                _ => {}
            }
        }
    }
    Ok(removed)
}
