//! Waiting for the stored copies of the threads that a command needs.

use t3threads_api::{Code, Error, Result, commands::Staleness};
use tokio::time::Instant;

use super::{Call, deleted};
use crate::{
    fleet::{DATA_DEADLINE, Reached},
    lookup::reference,
    machine::{Machine, entry::Entry},
};

impl Call {
    /// Waits until the store has these threads as they stand now, or cannot get them. Gives false
    /// if it gave up waiting.
    pub(super) async fn copied(&self, wanted: Vec<(&Reached, Vec<String>)>) -> bool {
        let mut waiting = Vec::new();
        for (reached, ids) in
            wanted.into_iter().filter(|(reached, ids)| reached.connection.is_ok() && !ids.is_empty())
        {
            let Some(machine) = &reached.machine else { continue };
            machine.update(|mirror| {
                for id in ids {
                    if let Some(entry) = mirror.threads.get_mut(&id).filter(|entry| entry.is_behind()) {
                        entry.fetch.urgent = true;
                        waiting.push((reached, machine, id, entry.fetch.wanted));
                    }
                }
            });
        }
        let total = waiting.len();
        while !waiting.is_empty() {
            let before = waiting.len();
            self.report("Copying threads from T3", total - before, Some(total));
            let advanced = || {
                waiting.retain(|(reached, machine, id, target)| {
                    !reached.is_down() && machine.mirror().is_coming(id, *target)
                });
                (waiting.len() < before).then_some(())
            };
            let deadline = self.deadline(None).min(Instant::now() + DATA_DEADLINE);
            if self.engine.changes.until(deadline, advanced).await.is_none() {
                return false;
            }
        }
        true
    }

    /// Brings one thread's stored copy up to date, and says how far that worked.
    pub(super) async fn freshen(
        &self,
        reached: &mut Reached,
        machine: &Machine,
        id: &str,
    ) -> Result<Staleness> {
        // A failure from before this command earns the thread one more try.
        let target = machine.mirror().threads.get_mut(id).map_or(0, |entry| {
            entry.fetch.failure = None;
            entry.fetch.wanted
        });
        self.copied(vec![(reached, vec![id.into()])]).await;
        reached.recheck();
        let mirror = machine.mirror();
        let Some(entry) = mirror.threads.get(id) else { return Err(deleted(&reached.name, id)) };
        if let Some(loss) = entry.loss(&reference(&reached.name, id)) {
            return Ok(Staleness { stale: true, stale_reason: Some(loss.message), last_seen_at: None });
        }
        let obstacle = if entry.fetch.have < target {
            let failure = entry.fetch.failure.as_ref().map(|failure| failure.0.clone());
            Some(
                failure.or(mirror.archive.failure.clone().filter(|_| entry.missing)).unwrap_or_else(too_slow),
            )
        } else {
            (!entry.is_behind() && !entry.has_conversation()).then(|| archived_unread(entry))
        };
        let has_copy = entry.copied.conversation.is_some();
        drop(mirror);
        match (reached.failure(), obstacle) {
            (Some(error), Some(_)) | (None, Some(error)) if !has_copy => Err(error),
            (None, Some(error)) => {
                Ok(Staleness { stale: true, stale_reason: Some(error.message), last_seen_at: None })
            }
            _ => Ok(reached.staleness()),
        }
    }
}

pub fn too_slow() -> Error {
    let message = "T3 did not send the threads in time. Try again; copying goes on meanwhile.";
    Error::new(Code::HistoryIncomplete, message)
}

fn archived_unread(entry: &Entry) -> Error {
    let what = if entry.copied.conversation.is_some() { "its last messages" } else { "it" };
    let message = format!(
        "This thread was archived before t3threads copied {what}, and this T3 does not serve archived threads. Unarchive it to read it."
    );
    Error::new(Code::ThreadInactive, message)
}
