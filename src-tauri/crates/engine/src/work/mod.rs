//! Work that outlasts a command: messages to deliver and watchers to fire.

pub mod address;
pub mod burden;
pub mod conditions;
pub mod courier;
pub mod described;
mod failed_launch;
mod follow;
mod import;
pub mod ledger;
#[cfg(target_os = "macos")]
mod node_service;
pub mod notice;
pub mod pace;
pub mod parcel;
pub mod rescue;
mod saving;
pub mod sender;
mod waits;
mod wake;
pub mod watcher;
mod watching;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

pub use import::take_over;
use parking_lot::Mutex;
use t3threads_api::{Error, Result, caller::Caller};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use self::{burden::Burden, ledger::Ledger, pace::Pace, parcel::Parcel};
use crate::{Engine, engine::panics, store};

#[derive(Default)]
pub struct Work {
    /// Lock this before a mirror, never after.
    pub ledger: Arc<Mutex<Ledger>>,
    /// Held from looking for an earlier try of a request until the new one is in the ledger.
    pub admission: tokio::sync::Mutex<()>,
    /// By parcel: why it is not moving.
    pub waiting_for: Mutex<HashMap<i64, String>>,
    pub pace: Mutex<Pace>,
    pub burden: Mutex<Burden>,
    /// The requests that we have answered, which T3 may still show as open, and when.
    pub answered: Mutex<HashMap<String, Instant>>,
    /// Why the Node program's work could not be taken over.
    pub import_failure: Mutex<Option<Error>>,
    /// By machine: since when it has been out of the configuration, and when that was last asked.
    lost_since: Mutex<HashMap<String, (Instant, Instant)>>,
    /// By machine: the turns at asking T3 what became of a message.
    inquiries: Mutex<HashMap<String, Arc<Semaphore>>>,
    edited: watch::Sender<()>,
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// An id that is the same for the same text, and does not reveal it.
pub fn digest(text: &str) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, text.as_bytes()).to_string()
}

impl Work {
    pub fn load(store: &store::Store) -> Result<Self> {
        let (mut parcels, watchers) = store.read_now(store::work::unfinished)?;
        // Whoever waited on the last engine may never ask this one.
        for parcel in parcels.iter_mut().filter(|parcel| parcel.has_sender_waiting()) {
            parcel.left_unknown = true;
            parcel.is_inherited = true;
        }
        let ledger = Ledger::new(parcels, watchers, store.read_now(store::work::last_position)?);
        Ok(Self { ledger: Arc::new(Mutex::new(ledger)), ..Self::default() })
    }

    pub fn parcel(&self, position: i64) -> Option<Arc<Parcel>> {
        self.ledger.lock().parcels.get(&position).cloned()
    }

    /// The surroundings of everyone whose work is unfinished.
    pub fn surroundings(&self) -> Vec<Caller> {
        let ledger = self.ledger.lock();
        let all = ledger
            .parcels
            .values()
            .map(|parcel| &parcel.surroundings)
            .chain(ledger.watchers.values().map(|watcher| &watcher.surroundings));
        // There are few, and comparing costs less than hashing.
        let mut distinct: Vec<Caller> = Vec::new();
        for caller in all {
            fn key(caller: &Caller) -> impl PartialEq {
                (&caller.config, caller.config_named, &caller.home, &caller.default_home)
            }
            if distinct.iter().all(|known| key(known) != key(caller)) {
                distinct.push(caller.clone());
            }
        }
        distinct
    }
}

impl Engine {
    /// Changes the ledger. Threads' statuses follow in the same step, so none reads as completed
    /// between a watcher firing and its wake-up being queued. Saving follows in the background.
    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.work.ledger.lock();
        let outcome = change(&mut ledger);
        if std::mem::take(&mut ledger.wakers_changed) {
            let mut wakers = ledger.wakers();
            for machine in self.machines() {
                let wakers = wakers.remove(&*machine.id).unwrap_or_default();
                if machine.mirror().wakers != wakers {
                    machine.revise(|mirror| mirror.wakers = wakers);
                }
            }
        }
        self.work.edited.send_replace(());
        self.changes.announce();
        outcome
    }

    /// A parcel in any state.
    pub(crate) async fn parcel(&self, position: i64) -> Result<Arc<Parcel>> {
        if let Some(parcel) = self.work.parcel(position) {
            return Ok(parcel);
        }
        let stored = self.store.read(move |db| store::work::parcel(db, position)).await?;
        stored.map(Arc::new).ok_or_else(|| Error::internal("a message is missing from the outbox"))
    }
}

pub fn start(engine: &Arc<Engine>) {
    engine.keep_running("saving work", |engine| async move { saving::keep_saved(&engine).await });
    engine.keep_running("pruning", |engine| async move { saving::keep_pruned(&engine).await });
    engine.keep_running("delivering", |engine| async move { keep_carrying(&engine).await });
    engine.keep_running("watching", |engine| async move { watching::run(&engine).await });
    engine.keep_running("asking models", |engine| async move { described::run(&engine).await });
}

/// Each parcel that is due has a task of its own, so no thread or machine holds up another.
async fn keep_carrying(engine: &Arc<Engine>) {
    let mut edited = engine.work.edited.subscribe();
    let (mut couriers, mut carried) = (JoinSet::new(), HashSet::new());
    loop {
        let due = engine.work.ledger.lock().due();
        for position in due.into_iter().filter(|position| carried.insert(*position)) {
            let engine = engine.clone();
            couriers.spawn(async move {
                deliver_alone(&engine, position, courier::carry(&engine, position)).await;
                position
            });
        }
        tokio::select! {
            Some(position) = couriers.join_next() => {
                // A courier that could not even fail its parcel starts them all anew.
                carried.remove(&position.expect("a courier ends well"));
            }
            _ = edited.changed() => {}
        }
    }
}

/// A panic fails that one parcel, and the queue behind it goes on.
pub async fn deliver_alone(engine: &Engine, position: i64, delivery: impl Future<Output = ()>) {
    if let Err(error) = panics::contain("a delivery", delivery).await {
        engine.edit(|ledger| {
            ledger.change(position, |parcel| parcel.may_run = parcel.text.is_some());
            ledger.fail(position, error);
        });
    }
    engine.work.waiting_for.lock().remove(&position);
}
