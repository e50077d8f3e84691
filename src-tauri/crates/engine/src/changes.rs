//! The engine's one signal that something changed, and the numbers that order those changes.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::{SystemTime, UNIX_EPOCH},
};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

#[derive(Default)]
pub struct Changes {
    latest: AtomicU64,
    signal: watch::Sender<()>,
}

/// Microseconds since 1970. Numbers taken from the clock are not reused after a crash.
pub fn clock_number() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

impl Changes {
    /// A number above all earlier ones. Take it under the lock of the thing that it will mark.
    pub fn next(&self) -> u64 {
        self.reach(clock_number());
        self.latest.fetch_add(1, SeqCst) + 1
    }

    /// Keeps later numbers above a stored one, even if the clock has been set back.
    pub fn reach(&self, number: u64) {
        self.latest.fetch_max(number, SeqCst);
    }

    pub fn latest(&self) -> u64 {
        self.latest.load(SeqCst)
    }

    pub fn announce(&self) {
        self.signal.send_replace(());
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.signal.subscribe()
    }

    /// Runs `check` now and after each change, until it gives something or the deadline passes.
    pub async fn until<T>(&self, deadline: Instant, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        let mut changes = self.subscribe();
        loop {
            if let Some(found) = check() {
                return Some(found);
            }
            timeout_at(deadline, changes.changed()).await.ok()?.ok()?;
        }
    }
}
