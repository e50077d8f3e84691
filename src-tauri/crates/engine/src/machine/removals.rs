//! Finds out what became of threads that left T3's list: archived, deleted, or only left out.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use t3threads_api::{Error, Result};
use t3threads_t3::{Connection, Thread};

use super::Machine;

const RETRY: Duration = Duration::from_secs(30);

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
                mirror.put(Thread { archived_at: row.archived_at.or(Some(row.updated_at)), ..row }, true);
            }
        }
        mirror.reassess(connection.server.now());
        let unexplained = mirror
            .threads
            .values()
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
    // Some servers answer alike for archived and deleted threads, and one may have been archived
    // since the first list.
    let archived = connection.archived_threads().await?;
    machine.update(|mirror| {
        for (id, changes) in unserved {
            let unchanged = mirror.threads.get(&id).is_some_and(|entry| entry.fetch.wanted == changes);
            if unchanged && archived.iter().all(|row| row.id != id) {
                mirror.purge(&id);
            } else {
                mirror.archive.wanted += 1;
            }
        }
    });
    outcome
}
