//! The one thread that writes to the database.

use std::{
    path::PathBuf,
    sync::mpsc,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use t3threads_api::Result;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{beside, empty_log, failure, index};
use crate::engine::panics;

/// Indexing waits this long for more messages, because large batches cost far less.
const INDEX_DELAY: Duration = Duration::from_secs(1);
/// The size of write-ahead log that is left alone once all is written and indexed.
const RESTING_LOG: u64 = 2 << 20;
/// Readers that overlap without a pause keep SQLite from reusing the log. At this size, we wait for them.
const LONGEST_LOG: u64 = 32 << 20;

type Work = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;
pub type Done = oneshot::Sender<Result<()>>;

pub enum Job {
    Write {
        work: Work,
        durable: bool,
        done: Done,
    },
    /// Empties the write-ahead log, which would otherwise keep deleted text.
    Scrub,
    Close(Done),
}

pub struct Writer {
    pub db: Connection,
    pub path: PathBuf,
    pub damage: CancellationToken,
}

impl Writer {
    /// It indexes only when nothing else is waiting.
    pub fn run(mut self, queue: &mpsc::Receiver<Job>) {
        // An engine that refuses the file must leave it as it is. One that starts prunes at once.
        let mut index_at: Option<Instant> = None;
        let mut waiting: Vec<Job> = Vec::new();
        loop {
            if waiting.is_empty() {
                let patience =
                    index_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
                match queue.recv_timeout(patience) {
                    Ok(job) => waiting.push(job),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        let more = self.index(|| {
                            waiting.extend(queue.try_iter());
                            !waiting.is_empty()
                        });
                        // Large batches leave a log that no later write may come to shrink.
                        self.limit_log(if more { LONGEST_LOG } else { RESTING_LOG });
                        index_at =
                            more.then(|| Instant::now() + INDEX_DELAY * u32::from(!waiting.is_empty()));
                        continue;
                    }
                }
            }
            let (mut batch, mut replies, mut scrub, mut close) = (Vec::new(), Vec::new(), false, None);
            let mut sync = false;
            for job in waiting.drain(..).chain(queue.try_iter()) {
                match job {
                    Job::Write { work, durable, done } => {
                        sync |= durable;
                        batch.push(work);
                        replies.push(done);
                    }
                    Job::Scrub => scrub = true,
                    Job::Close(done) => close = Some(done),
                }
            }
            let outcomes = self
                .commit(batch, sync)
                .unwrap_or_else(|error| vec![Err(failure(&self.path, &self.damage, &error)); replies.len()]);
            // SQLite does not empty the log of a file that has been moved, and another may take its place.
            if scrub || close.is_some() {
                self.limit_log(0);
            }
            for (done, outcome) in replies.into_iter().zip(outcomes) {
                let _ = done.send(outcome);
            }
            if let Some(done) = close {
                drop(self);
                let _ = done.send(Ok(()));
                return;
            }
            self.limit_log(LONGEST_LOG);
            index_at.get_or_insert_with(|| Instant::now() + INDEX_DELAY);
        }
    }

    /// Says whether more is left.
    fn index(&mut self, interrupted: impl FnMut() -> bool) -> bool {
        let more = panics::catch("indexing", || index::catch_up(&mut self.db, interrupted))
            .and_then(|more| more.map_err(|error| failure(&self.path, &self.damage, &error)));
        more.inspect_err(|error| tracing::warn!("cannot index: {error}")).unwrap_or(false)
    }

    /// Empties the write-ahead log if it is longer than this, or is no longer in its place.
    fn limit_log(&self, bytes: u64) {
        if std::fs::metadata(beside(&self.path, "-wal")).map_or(true, |log| log.len() > bytes)
            && let Err(error) = empty_log(&self.db)
        {
            tracing::warn!("cannot empty the write-ahead log: {error}");
        }
    }

    /// A write that fails or panics is undone alone, so trouble in the mirror cannot stop the outbox.
    fn commit(&mut self, batch: Vec<Work>, sync: bool) -> rusqlite::Result<Vec<Result<()>>> {
        self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
        let (transaction, alone) = (self.db.transaction()?, batch.len() == 1);
        let run = |sql| if alone { Ok(0) } else { transaction.prepare_cached(sql)?.execute([]) };
        let mut outcomes = Vec::new();
        for work in batch {
            run("SAVEPOINT work")?;
            let outcome = match panics::catch("a write", || work(&transaction)) {
                // SQLite has undone the whole batch, as it may on a full disk.
                Ok(Err(error)) if transaction.is_autocommit() => return Err(error),
                Ok(outcome) => outcome.map_err(|error| failure(&self.path, &self.damage, &error)),
                Err(panic) => Err(panic),
            };
            if outcome.is_err() {
                if alone {
                    return Ok(vec![outcome]);
                }
                run("ROLLBACK TO work")?;
            }
            run("RELEASE work")?;
            outcomes.push(outcome);
        }
        transaction.commit().map(|()| outcomes)
    }
}
