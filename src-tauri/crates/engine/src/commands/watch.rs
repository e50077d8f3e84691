//! `watch`, `watchers` and `unwatch`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use t3threads_api::{
    Code, Error, Result, Time,
    command::Handle,
    commands::{self, ConditionKind, Unwatch, Watch, WatcherList, WatcherStatus, Watchers},
    input::Text,
};

use super::Call;
use crate::{
    fleet::Fleet,
    lookup::Found,
    store,
    work::{
        address::{Address, Location},
        conditions, described,
        watcher::{Target, Watcher},
    },
};

/// The most threads that one watcher or one `wait` takes.
const THREAD_LIMIT: usize = 200;
/// The most that may be unfinished at once.
const WATCHER_LIMIT: usize = 10_000;
const LONGEST_LIFE_HOURS: f64 = 365.0 * 24.0;

impl Handle<Watch> for Call {
    async fn handle(&self, input: Watch) -> Result<commands::Watcher> {
        if input.events_only && input.caller.is_some() {
            return Err(Error::invalid("Give either `caller` or `eventsOnly`, not both."));
        }
        if input.condition.needs_model() != input.prompt.is_some() {
            return Err(Error::invalid(
                "The conditions `text` and `jev` need a `prompt`, and the others take none.",
            ));
        }
        if input.expires_in_hours.0 > LONGEST_LIFE_HOURS {
            return Err(Error::invalid(format!("`expiresInHours` may be {LONGEST_LIFE_HOURS} at most.")));
        }
        if let Some(earlier) = self.watchers(&self.id).await?.pop() {
            return Ok(self.show_watcher(&earlier, false));
        }
        let fleet = self.fleet().await?;
        let env = input.env.as_deref();
        let caller = match &input.caller {
            _ if input.events_only => None,
            // `env` says where bare ids are. The caller may be elsewhere.
            Some(caller) => Some(self.address(&fleet, caller, env.filter(|_| caller.split_once(':').is_none_or(|(name, _)| fleet.find(name).is_none()))).await?.0),
            None => Some(self.identify(&fleet).await?.0.address().cloned().ok_or_else(|| {
                Error::invalid("A watcher wakes a thread. Name one with --caller, add --events-only, or use `t3threads wait`.")
            })?),
        };
        let mut targets = Vec::new();
        for Found { reached, machine, id } in self.threads(&fleet, &input.threads, env, false).await? {
            let address = Address::on(&reached.name, &reached.link, &id);
            if caller.as_ref().is_some_and(|caller| caller.same_thread(&address)) {
                return Err(Error::invalid(format!(
                    "{} cannot watch itself. Leave it out of `threads`.",
                    address.reference()
                )));
            }
            let baseline = machine
                .mirror()
                .threads
                .get(&id)
                .filter(|_| input.condition == ConditionKind::Changed)
                .map(conditions::fingerprint);
            targets.push(Target { address, baseline, obstacle: None });
        }
        if let Some(error) = targets
            .iter()
            .map(|target| &target.address)
            .chain(&caller)
            .find_map(|address| self.inactivity(address))
        {
            return Err(error);
        }
        let created_at = Time::now();
        let watcher = Watcher {
            id: self.id.clone(),
            targets,
            caller,
            condition: match &input.prompt {
                Some(prompt) => {
                    json!({"kind": input.condition, "prompt": prompt, "threshold": input.threshold})
                }
                None => json!({"kind": input.condition}),
            },
            model_env: input.model_env.as_ref().map(Text::to_string),
            surroundings: self.caller.surroundings(),
            created_at,
            expires_at: created_at + Duration::from_secs_f64(input.expires_in_hours.0 * 3600.0),
            interval_seconds: input.interval_seconds.0,
            ..Watcher::default()
        };
        if watcher.needs_model() {
            described::check(&self.engine, &watcher, &self.caller).await?;
        }
        self.engine.edit(|ledger| {
            if ledger.watchers.values().filter(|watcher| !watcher.is_finished()).count() >= WATCHER_LIMIT {
                let message = format!(
                    "There are {WATCHER_LIMIT} watchers already. Cancel some with `unwatch`, or let them expire."
                );
                return Err(Error::new(Code::LimitReached, message));
            }
            if let Some(caller) = watcher.caller.as_ref().filter(|_| watcher.awaits_completion()) {
                ledger.refuse_cycle(caller, watcher.targets.iter().map(|target| &target.address))?;
            }
            described::keep_key(&self.engine, &watcher, &self.caller);
            ledger.put_watcher(watcher.clone());
            Ok::<_, Error>(())
        })?;
        if let Err(error) = self.engine.commit().await {
            let _ = self.cancel(&watcher.id);
            return Err(error);
        }
        Ok(self.show_watcher(&watcher, false))
    }
}

impl Handle<Watchers> for Call {
    async fn handle(&self, input: Watchers) -> Result<WatcherList> {
        let wakes = |watcher: &&Arc<Watcher>| {
            let is_named = |typed| watcher.caller.as_ref().is_some_and(|caller| names(typed, caller));
            input.caller.as_deref().is_none_or(is_named)
        };
        let watchers = self.watchers(input.id.as_deref().unwrap_or_default()).await?;
        Ok(WatcherList {
            watchers: watchers
                .iter()
                .filter(wakes)
                .map(|watcher| self.show_watcher(watcher, input.details))
                .collect(),
        })
    }
}

/// Whether `typed` is the thread's reference or id, or how one of them begins.
fn names(typed: &str, thread: &Address) -> bool {
    let typed = typed.replace(char::is_whitespace, "").to_lowercase();
    [thread.reference(), thread.thread.clone()].iter().any(|name| name.to_lowercase().starts_with(&typed))
}

impl Handle<Unwatch> for Call {
    async fn handle(&self, input: Unwatch) -> Result<commands::Watcher> {
        let found = match &self.watchers(&input.id).await?[..] {
            [only] => only.clone(),
            [] => {
                return Err(Error::new(
                    Code::WatchNotFound,
                    format!("There is no watcher {:?}. `t3threads watchers` lists them.", &*input.id),
                ));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "Several watchers begin with {:?}. Give more of the id.",
                    &*input.id
                )));
            }
        };
        self.cancel(&found.id)?;
        self.engine.commit().await?;
        let now = self.watchers(&found.id).await?.into_iter().next().unwrap_or(found);
        Ok(self.show_watcher(&now, false))
    }
}

impl Call {
    /// Each thread once, as T3 has it now.
    pub(super) async fn threads(
        &self,
        fleet: &Fleet,
        typed: &[Text],
        env: Option<&str>,
        deleted_too: bool,
    ) -> Result<Vec<Found>> {
        if !(1..=THREAD_LIMIT).contains(&typed.len()) {
            return Err(Error::invalid(format!("`threads` takes 1 to {THREAD_LIMIT} threads.")));
        }
        let mut distinct: Vec<Found> = Vec::new();
        let find = async |typed: &Text| match self.thread(fleet, typed, env).await {
            Err(error) if deleted_too && error.code == Code::ThreadNotFound => {
                self.deleted_thread(fleet, typed, env).await.ok_or(error)
            }
            found => found,
        };
        for found in try_join_all(typed.iter().map(find)).await? {
            if distinct.iter().all(|known| (&known.machine.id, &known.id) != (&found.machine.id, &found.id)) {
                distinct.push(found);
            }
        }
        join_all(distinct.iter().map(Found::confirm)).await;
        Ok(distinct)
    }

    fn cancel(&self, id: &str) -> Result<()> {
        self.engine.edit(|ledger| {
            let fired =
                ledger.watchers.get(id).is_some_and(|watcher| watcher.status == WatcherStatus::Pending);
            if !ledger.withdraw(id) && fired {
                return Err(Error::new(
                    Code::DeliveryStarted,
                    "Its wake-up may have reached T3 already, so it cannot be taken back.",
                ));
            }
            ledger.change_watcher(id, |watcher| watcher.status = WatcherStatus::Cancelled);
            Ok(())
        })
    }

    /// The watchers whose id begins with `prefix`, by id.
    async fn watchers(&self, prefix: &str) -> Result<Vec<Arc<Watcher>>> {
        let prefix = prefix.to_lowercase();
        // Memory is read first: a watcher leaves it only for the store.
        let current: Vec<_> = self
            .engine
            .work
            .ledger
            .lock()
            .watchers
            .values()
            .filter(|watcher| watcher.id.starts_with(&prefix))
            .cloned()
            .collect();
        let stored = self.engine.store.read(move |db| store::work::watchers(db, &prefix)).await?;
        let all: BTreeMap<_, _> = stored
            .into_iter()
            .map(Arc::new)
            .chain(current)
            .map(|watcher| (watcher.id.clone(), watcher))
            .collect();
        Ok(all.into_values().collect())
    }

    fn show_watcher(&self, watcher: &Watcher, details: bool) -> commands::Watcher {
        let needed: Vec<&Address> = match watcher.status {
            WatcherStatus::Active => watcher.targets.iter().map(|target| &target.address).collect(),
            WatcherStatus::Pending => watcher.caller.iter().collect(),
            _ => Vec::new(),
        };
        let unreachable = needed.into_iter().filter_map(|address| {
            match address.locate(&self.engine, &watcher.surroundings) {
                Location::Down(error) => Some(error.on(&address.reference())),
                _ => None,
            }
        });
        watcher.view(unreachable.collect(), details)
    }
}
