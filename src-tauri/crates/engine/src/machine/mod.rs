//! A machine: one T3 environment's mirror, and the work that keeps it current and stored.

mod confirm;
pub mod entry;
pub mod erase;
mod fill;
pub mod identity;
pub mod last_word;
pub mod mirror;
mod removals;
mod restore;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use t3threads_api::{Error, Result, Time};
use t3threads_t3::{Connection, ShellItem};
use tokio::sync::watch;

use self::{entry::Entry, identity::Identity, mirror::Mirror};
use crate::{
    changes::Changes,
    gates::Gates,
    store::{self, Store},
};

/// Rows change many times a second while agents work, and are saved together.
const SAVE_DELAY: Duration = Duration::from_millis(500);
const SAVE_RETRY: Duration = Duration::from_secs(10);
/// Timers stop while the computer sleeps, so long waits are taken in steps.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Machine {
    /// T3's environment id.
    pub id: String,
    /// Held by the one link that connects to this machine.
    pub driver: tokio::sync::Mutex<()>,
    /// Held while T3 works out a diff for us.
    pub diffing: tokio::sync::Mutex<()>,
    mirror: Mutex<Mirror>,
    /// Set while the stream is synchronised.
    connection: Mutex<Option<Arc<Connection>>>,
    save_failure: Mutex<Option<Error>>,
    gates: Gates,
    signal: watch::Sender<()>,
    changes: Arc<Changes>,
    store: Arc<Store>,
}

impl Machine {
    pub async fn load(id: &str, store: Arc<Store>, changes: Arc<Changes>) -> Result<Self> {
        let machine = id.to_owned();
        let (facts, threads) = store
            .read(move |db| {
                Ok((store::mirror::machine(db, &machine)?, store::mirror::threads::<Entry>(db, &machine)?))
            })
            .await?;
        let entries = threads.into_iter().map(|(key, stored, copied)| {
            let mut entry = Entry { key, copied, ..stored };
            entry.fetch.wanted = (entry.revision() != entry.copied.revision).into();
            entry
        });
        let keys = store.clone();
        let new_key = Box::new(move || keys.new_thread_key());
        let mirror =
            Mutex::new(Mirror::new(facts.unwrap_or_default(), entries.collect(), changes.clone(), new_key));
        let (driver, diffing, connection, save_failure, gates, signal) = Default::default();
        Ok(Self {
            id: id.into(),
            driver,
            diffing,
            mirror,
            connection,
            save_failure,
            gates,
            signal,
            changes,
            store,
        })
    }

    pub fn mirror(&self) -> MutexGuard<'_, Mirror> {
        self.mirror.lock()
    }

    /// Changes the mirror, and wakes whatever waits on it.
    pub fn update<T>(&self, change: impl FnOnce(&mut Mirror) -> T) -> T {
        let outcome = change(&mut self.mirror());
        self.signal.send_replace(());
        self.changes.announce();
        outcome
    }

    /// Signalled at each change of this machine's mirror, and when it stops being live.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.signal.subscribe()
    }

    pub fn identity(&self) -> Identity {
        self.mirror().facts.identity.clone()
    }

    /// Saves and announces nothing if the identity stays as it was, as it does at each retry of a copy.
    pub fn change_identity(&self, change: impl FnOnce(&mut Identity)) {
        let mut mirror = self.mirror();
        let before = mirror.facts.identity.clone();
        change(&mut mirror.facts.identity);
        let has_changed = mirror.facts.identity != before;
        drop(mirror);
        if has_changed {
            self.update(|mirror| mirror.unsaved.facts = true);
        }
    }

    /// The synchronised connection. Its heartbeat may be late; see [`Self::live`].
    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.connection.lock().clone()
    }

    pub fn live(&self) -> Option<Arc<Connection>> {
        self.connection().filter(|connection| connection.is_current())
    }

    pub fn last_seen_at(&self) -> Option<Time> {
        self.connection().map(|connection| heard_at(&connection)).or(self.mirror().facts.last_seen_at)
    }

    /// Changes what the threads' states depend on, and works them out anew.
    pub fn revise<T>(&self, change: impl FnOnce(&mut Mirror) -> T) -> T {
        // Offline, time stands still: a last known row must not turn silent.
        let now = self.connection().map(|connection| connection.server.now());
        self.update(|mirror| {
            let outcome = change(mirror);
            mirror.reassess(now.unwrap_or(mirror.assessed_at));
            outcome
        })
    }

    /// Held from checking a thread to writing to it, so that our own writes do not cross.
    pub async fn gate(&self, thread: &str) -> tokio::sync::OwnedMutexGuard<()> {
        self.gates.pass(thread).await
    }

    pub fn save_failure(&self) -> Option<Error> {
        self.save_failure.lock().clone()
    }

    /// Mirrors the server until the connection fails. `synchronized` runs once it has caught up.
    pub async fn follow(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        still_wanted: impl FnOnce() -> Result<()>,
        synchronized: impl FnOnce(),
    ) -> Error {
        let _detach = Detach(self);
        let server = &connection.server;
        let mut shell = connection.shell(self.mirror().resume(server.epoch(), server.started_at));
        let mut next = async || {
            let items = shell.next().await?;
            Ok::<_, Error>(self.update(|mirror| {
                // A snapshot says nothing of what became of archived threads.
                mirror.archive.wanted +=
                    u64::from(items.iter().any(|item| matches!(item, ShellItem::Snapshot { .. })));
                let caught_up =
                    items.into_iter().fold(false, |caught_up, item| mirror.apply(item) | caught_up);
                mirror.reassess(server.now());
                if caught_up {
                    mirror.facts.label = server.label.clone();
                    mirror.facts.server_version = server.version.clone();
                }
                if caught_up || mirror.facts.last_seen_at.is_some() {
                    mirror.facts.last_seen_at = Some(Time::now());
                }
                caught_up
            }))
        };
        loop {
            match next().await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => return error,
            }
        }
        {
            // Under the lock, so that whoever makes it unwanted afterwards finds it here to close.
            let mut published = self.connection.lock();
            if let Err(error) = still_wanted() {
                return error;
            }
            *published = Some(connection.clone());
        }
        synchronized();
        let stream = async {
            loop {
                if let Err(error) = next().await {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            error = stream => error,
            error = confirm::run(self, connection) => error,
            never = fill::run(self, connection) => match never {},
            never = removals::run(self, connection) => match never {},
            never = self.keep_time(connection) => match never {},
        }
    }

    /// Reassesses when a status is due to change with no word from T3, as when a snooze ends.
    async fn keep_time(&self, connection: &Connection) -> std::convert::Infallible {
        let mut signal = self.signal.subscribe();
        loop {
            let now = connection.server.now();
            let next_change = self.mirror().next_change;
            match next_change {
                Some(due) if due <= now => self.update(|mirror| mirror.reassess(now)),
                due => {
                    let wait = due.map_or(LONGEST_WAIT, |due| due.since(now).min(LONGEST_WAIT));
                    let _ = tokio::time::timeout(wait, signal.changed()).await;
                }
            }
        }
    }

    pub async fn keep_saved(self: Arc<Self>) {
        let mut signal = self.signal.subscribe();
        loop {
            let (unsaved, purging) = {
                let unsaved = &self.mirror().unsaved;
                (unsaved.facts || !unsaved.threads.is_empty(), !unsaved.purged.is_empty())
            };
            if !unsaved {
                let _ = signal.changed().await;
                continue;
            }
            if !purging {
                tokio::time::sleep(SAVE_DELAY).await;
            }
            if self.save().await.is_err() {
                tokio::time::sleep(SAVE_RETRY).await;
            }
        }
    }

    /// The rows are taken on the store's own thread, so they are written in the order they were true.
    pub async fn save(self: &Arc<Self>) -> Result<()> {
        let taken = Arc::new(Mutex::new(mirror::Unsaved::default()));
        let (machine, taking) = (self.clone(), taken.clone());
        let work = move |db: &rusqlite::Connection| {
            let mut mirror = machine.mirror();
            let unsaved = std::mem::take(&mut mirror.unsaved);
            taking.lock().clone_from(&unsaved);
            let entries = unsaved.threads.iter().filter_map(|id| mirror.threads.get(id));
            let rows: Vec<_> = entries.map(|entry| (entry.key, store::to_json(entry))).collect();
            let facts = store::to_json(&mirror.facts)?;
            drop(mirror);
            for (key, json) in rows {
                store::mirror::save_thread(db, key, &machine.id, &json?)?;
            }
            unsaved.purged.iter().try_for_each(|&key| store::mirror::purge_thread(db, key))?;
            store::mirror::save_machine(db, &machine.id, &facts)
        };
        let outcome = self.store.write(work).await;
        let taken = std::mem::take(&mut *taken.lock());
        match &outcome {
            Ok(()) if taken.purged.is_empty() => {}
            Ok(()) => self.store.scrub(),
            Err(error) => {
                tracing::warn!(machine = self.id, "cannot save: {error}");
                let unsaved = &mut self.mirror().unsaved;
                unsaved.facts = true;
                unsaved.threads.extend(taken.threads);
                unsaved.purged.extend(taken.purged);
            }
        }
        *self.save_failure.lock() = outcome.clone().err();
        outcome
    }
}

fn heard_at(connection: &Connection) -> Time {
    Time(Time::now().0 - connection.silence().as_millis() as i64)
}

/// Marks the machine as not live, however `follow` ends.
struct Detach<'a>(&'a Machine);

impl Drop for Detach<'_> {
    fn drop(&mut self) {
        let connection = self.0.connection.lock().take();
        if let Some(connection) = connection {
            self.0.update(|mirror| {
                mirror.facts.last_seen_at = Some(heard_at(&connection));
                mirror.unsaved.facts = true;
            });
        }
    }
}
