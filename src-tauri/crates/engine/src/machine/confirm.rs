//! Catching up with T3 on demand. The stream can lag, and another client may have just written.

use std::time::Duration;

use t3threads_api::{Code, Error, Result};
use t3threads_t3::{Connection, ShellItem};

use super::{Machine, mirror::Mirror};

const DEADLINE: Duration = Duration::from_secs(60);
/// A snapshot costs T3 much, so the next catch-up waits this long after one that we asked for.
const SNAPSHOT_PAUSE: Duration = Duration::from_secs(1);

impl Machine {
    /// Returns once the mirror shows everything that T3 had recorded before this call.
    pub async fn confirm(&self) -> Result<()> {
        let target = self.update(|mirror| {
            mirror.confirmations.wanted += 1;
            mirror.confirmations.wanted
        });
        self.until(|mirror| mirror.confirmations.have >= target).await
    }

    /// Confirms, and then waits until it is known what became of one thread.
    pub async fn confirm_thread(&self, thread: &str) -> Result<()> {
        self.confirm().await?;
        self.until(|mirror| mirror.knows(thread)).await
    }

    /// Call this after a write. Later answers then wait until they reflect it.
    pub fn wrote(&self) {
        self.update(|mirror| {
            mirror.confirmations.wanted += 1;
            mirror.confirmations.owed = mirror.confirmations.wanted;
        });
    }

    /// Returns once the store has the thread as it stands now, or T3 has failed to give it.
    pub async fn copied(&self, thread: &str) -> Result<()> {
        let target = self.update(|mirror| {
            let entry = mirror.threads.get_mut(thread)?;
            entry.fetch.urgent |= entry.is_behind();
            Some(entry.fetch.wanted)
        });
        self.until(|mirror| !mirror.is_coming(thread, target.unwrap_or(0))).await
    }

    /// Waits for a state of the mirror. Fails if the connection is lost first.
    pub async fn until(&self, ready: impl Fn(&Mirror) -> bool) -> Result<()> {
        let mut signal = self.signal.subscribe();
        while !ready(&self.mirror()) {
            if self.connection().is_none() {
                return Err(Error::new(Code::ServerUnreachable, "The connection to T3 was lost. Try again."));
            }
            let _ = signal.changed().await;
        }
        Ok(())
    }
}

/// A second, short subscription from our own sequence gives what we have yet to hear.
pub async fn run(machine: &Machine, connection: &Connection) -> Error {
    let mut signal = machine.signal.subscribe();
    loop {
        let (have, wanted, wants_snapshot, after) = {
            let mut mirror = machine.mirror();
            let wants_snapshot = std::mem::take(&mut mirror.confirmations.needs_snapshot);
            // Cleared first, so that the next connection begins with the snapshot if this one is lost.
            mirror.facts.resumable &= !wants_snapshot;
            let after = mirror.facts.resumable.then_some(mirror.facts.sequence);
            (mirror.confirmations.have, mirror.confirmations.wanted, wants_snapshot, after)
        };
        if have == wanted {
            let _ = signal.changed().await;
            continue;
        }
        let items = match tokio::time::timeout(DEADLINE, missed(connection, after)).await {
            Ok(Ok(items)) => items,
            Ok(Err(error)) => return error,
            Err(_) => {
                return Error::new(
                    Code::ServerUnreachable,
                    "T3 stopped giving its list of threads. Restart T3.",
                );
            }
        };
        let is_unreadable = |item: &ShellItem| matches!(item, ShellItem::Unknown { sequence: Some(_), .. });
        if !wants_snapshot && items.iter().any(is_unreadable) {
            machine.update(|mirror| mirror.confirmations.needs_snapshot = true);
            continue;
        }
        machine.revise(|mirror| {
            mirror.catch_up(items, wants_snapshot);
            mirror.facts.resumable |= wants_snapshot;
            mirror.confirmations.have = wanted;
        });
        if wants_snapshot {
            tokio::time::sleep(SNAPSHOT_PAUSE).await;
        }
    }
}

async fn missed(connection: &Connection, after: Option<u64>) -> Result<Vec<ShellItem>> {
    let mut shell = connection.shell(after);
    let mut items = Vec::new();
    while !items.iter().any(|item| matches!(item, ShellItem::Synchronized | ShellItem::Snapshot { .. })) {
        items.extend(shell.next().await?);
    }
    Ok(items)
}
