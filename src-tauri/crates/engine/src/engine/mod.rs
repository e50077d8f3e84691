//! The engine's parts.

mod config_watch;
pub mod panics;
mod places;
#[cfg(test)]
mod tests;
mod users;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use parking_lot::Mutex;
use t3threads_api::{Result, paths::StateDir, wire::EngineStatus};
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) use self::users::Links;
use self::users::Users;
use crate::{
    changes::Changes,
    credentials::Credentials,
    gates::Gates,
    link::{connect::Keychain, network},
    machine::{Machine, erase},
    models::Models,
    store::{self, Store, repair},
    work::{self, Work, rescue},
};

pub struct Engine {
    pub status: EngineStatus,
    /// Signalled when a helper newer than this engine calls.
    pub outdated: Notify,
    /// Signalled when the user opens the app a second time.
    pub summoned: Notify,
    pub(crate) state: StateDir,
    pub(crate) store: Arc<Store>,
    pub(crate) credentials: Credentials,
    pub(crate) changes: Arc<Changes>,
    pub(crate) stop: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) work: Work,
    pub(crate) models: Models,
    pub(crate) keychain: Keychain,
    /// This computer has no network.
    pub(crate) offline: AtomicBool,
    pub(crate) clock: network::Clock,
    /// By home or URL: the machine that last answered there.
    pub(crate) places: Mutex<HashMap<String, String>>,
    /// Of the deliveries that wait for one machine, only the one that holds its gate follows changes.
    pub(crate) outages: Gates,
    /// Signalled when a configuration file may have changed, or a caller brings another.
    config_changed: Arc<Notify>,
    machines: Mutex<HashMap<String, Arc<Machine>>>,
    loading: tokio::sync::Mutex<()>,
    users: Mutex<Users>,
}

impl Engine {
    pub(crate) async fn open(state: StateDir, status: EngineStatus) -> Result<Arc<Self>> {
        let changes = Arc::new(Changes::default());
        let damage = CancellationToken::new();
        let (store, work, places) = match load(&state, damage.clone()).await {
            Err(_) if damage.is_cancelled() => {
                repair::rebuild(&state.database(), rescue::is_waiting(&state))?;
                load(&state, CancellationToken::new()).await?
            }
            loaded => loaded?,
        };
        let store = Arc::new(store);
        changes.reach(store.oldest_cursor);
        changes.next();
        let credentials = Credentials::open(&state)?;
        let (keychain, places) = (Keychain::new(status.host), Mutex::new(places));
        let (outdated, summoned, stop, tasks, offline, machines, loading, users) = Default::default();
        let engine = Arc::new(Self {
            status,
            outdated,
            summoned,
            state,
            store,
            credentials,
            changes,
            stop,
            tasks,
            work,
            models: Models::default(),
            keychain,
            offline,
            clock: network::Clock::default(),
            places,
            outages: Gates::default(),
            config_changed: Arc::default(),
            machines,
            loading,
            users,
        });
        work::take_over(&engine).await;
        work::start(&engine);
        engine.keep_running("resting", |engine| engine.store.clone().rest_after_work());
        engine.keep_running("watching the network", network::run);
        engine.keep_running("watching the configuration", config_watch::run);
        engine.erase_revoked();
        Ok(engine)
    }

    /// Runs a task until it ends or the engine stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Like `spawn`, and begins the task anew after a panic.
    pub(crate) fn keep_running<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        what: &'static str,
        task: impl Fn(Arc<Self>) -> F + Send + 'static,
    ) {
        let engine = self.clone();
        self.spawn(panics::restarting(what, move || task(engine.clone())));
    }

    pub(crate) fn erase_revoked(self: &Arc<Self>) {
        let engine = self.clone();
        self.spawn(async move { erase::revoked(&engine).await });
    }

    /// The machine with this environment id, read from the database on first use.
    pub(crate) async fn machine(self: &Arc<Self>, id: &str) -> Result<Arc<Machine>> {
        let _loading = self.loading.lock().await;
        if let Some(machine) = self.loaded(id) {
            return Ok(machine);
        }
        let machine = Arc::new(Machine::load(id, self.store.clone(), self.changes.clone()).await?);
        let saved = machine.clone();
        self.keep_running("saving a machine", move |_| saved.clone().keep_saved());
        self.machines.lock().insert(id.into(), machine.clone());
        // Tells the new machine which of its threads our work will wake.
        self.edit(|ledger| ledger.wakers_changed = true);
        Ok(machine)
    }

    pub(crate) fn loaded(&self, id: &str) -> Option<Arc<Machine>> {
        self.machines.lock().get(id).cloned()
    }

    pub(crate) fn machines(&self) -> Vec<Arc<Machine>> {
        self.machines.lock().values().cloned().collect()
    }

    /// Ends all work and saves what is unsaved, so that another engine can take over.
    pub(crate) async fn close(&self) {
        self.stop.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(Duration::from_secs(5), self.tasks.wait()).await;
        if let Err(error) = self.commit().await {
            tracing::error!("stopping with unsaved changes to messages and watchers: {error}");
        }
        for machine in self.machines() {
            let _ = machine.save().await;
        }
        self.store.close().await;
    }
}

/// The store, with what the engine needs of it from the start.
async fn load(state: &StateDir, damage: CancellationToken) -> Result<(Store, Work, HashMap<String, String>)> {
    let store = Store::open(&state.database(), damage)?;
    let read = async {
        rescue::take_up(state, &store).await?;
        Ok((Work::load(&store)?, store.read_now(store::mirror::places)?))
    };
    match read.await {
        Ok((work, places)) => Ok((store, work, places)),
        Err(error) => {
            store.close().await;
            Err(error)
        }
    }
}
