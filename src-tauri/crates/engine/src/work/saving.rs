//! Puts the ledger on disk, and takes old records off it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use t3threads_api::{Result, Time};

use crate::{Engine, store};

const SAVE_RETRY: Duration = Duration::from_secs(2);
/// How often finished records are looked over, by a clock that counts sleep.
const PRUNE_INTERVAL: Duration = Duration::from_secs(60 * 60);
const PRUNE_CHECK: Duration = Duration::from_secs(5);

impl Engine {
    /// Returns once every edit so far is on disk.
    pub(crate) async fn commit(&self) -> Result<()> {
        let written = Arc::new(Mutex::new((Vec::new(), Vec::new())));
        let (ledger, writing) = (self.work.ledger.clone(), written.clone());
        // The records are taken on the store's own thread, so they are written in the order they were true.
        let write = move |db: &rusqlite::Connection| {
            let (parcels, watchers) = &mut *writing.lock();
            let ledger = ledger.lock();
            parcels.extend(ledger.unsaved_parcels.values().cloned());
            watchers.extend(ledger.unsaved_watchers.values().cloned());
            drop(ledger);
            parcels.iter().try_for_each(|parcel| store::work::save_parcel(db, parcel))?;
            watchers.iter().try_for_each(|watcher| store::work::save_watcher(db, watcher))
        };
        self.store.write_durably(write).await?;
        let (parcels, watchers) = std::mem::take(&mut *written.lock());
        let ledger = &mut *self.work.ledger.lock();
        for parcel in parcels {
            ledger.unstored.remove(&parcel.position);
            if ledger.unsaved_parcels.get(&parcel.position).is_some_and(|latest| Arc::ptr_eq(latest, &parcel))
            {
                ledger.unsaved_parcels.remove(&parcel.position);
                parcel.is_finished().then(|| ledger.parcels.remove(&parcel.position));
            }
        }
        for watcher in watchers {
            if ledger.unsaved_watchers.get(&watcher.id).is_some_and(|latest| Arc::ptr_eq(latest, &watcher)) {
                ledger.unsaved_watchers.remove(&watcher.id);
                watcher.is_finished().then(|| ledger.watchers.remove(&watcher.id));
            }
        }
        Ok(())
    }
}

pub async fn keep_pruned(engine: &Engine) {
    loop {
        let pruned_at = Time::now();
        if let Err(error) = engine.store.write(store::work::prune).await {
            tracing::warn!("cannot prune: {error}");
        }
        while (pruned_at..pruned_at + PRUNE_INTERVAL).contains(&Time::now()) {
            tokio::time::sleep(PRUNE_CHECK).await;
        }
    }
}

pub async fn keep_saved(engine: &Engine) {
    let mut edited = engine.work.edited.subscribe();
    let is_saved = || {
        let ledger = engine.work.ledger.lock();
        ledger.unsaved_parcels.is_empty() && ledger.unsaved_watchers.is_empty()
    };
    loop {
        if is_saved() {
            let _ = edited.changed().await;
            // Whoever needs an edit on disk at once commits it, and should not queue behind us.
            tokio::time::sleep(Duration::from_millis(20)).await;
        } else if let Err(error) = engine.commit().await {
            tracing::warn!("cannot save messages and watchers: {error}");
            tokio::time::sleep(SAVE_RETRY).await;
        }
    }
}
