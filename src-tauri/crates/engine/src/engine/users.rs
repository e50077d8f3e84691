//! The bookkeeping of which links and sign-ins the engine's callers want.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use t3threads_api::{
    Error, Result,
    caller::Caller,
    config::{Config, ConnectSettings, Place},
    wire::EngineStatus,
};

use super::Engine;
use crate::{
    fleet::roster::{Listed, Roster},
    link::{
        Link,
        connect::{self, Account},
        network::Upset,
    },
    machine::erase,
};

/// How long the machines of another shell's surroundings stay connected after its last command.
const VISITOR_STAY: Duration = Duration::from_secs(60 * 60);

/// The callers that we keep links for, by the surroundings that decide their machines.
#[derive(Default)]
pub struct Users {
    callers: HashMap<(PathBuf, Option<PathBuf>, PathBuf), User>,
    links: HashMap<Place, Arc<Link>>,
    accounts: HashMap<Arc<ConnectSettings>, Arc<Account>>,
    /// The machines that are left out, and have been erased for it.
    erased: HashSet<String>,
}

/// One caller's machines.
pub(crate) struct Links {
    pub kept: Vec<(Listed, Arc<Link>)>,
    pub left_out: Vec<Listed>,
    pub account: Option<Arc<Account>>,
    /// T3 has a sign-in whose machines are not among these.
    pub lacks_list: bool,
    /// Why T3 Connect may have machines that are not among these.
    pub gap: Option<Error>,
}

struct User {
    caller: Caller,
    /// The last one that could be read.
    config: Config,
    roster: Roster,
    /// Unset for the host's own surroundings, which never leave.
    last_call: Option<Instant>,
}

impl Engine {
    /// Keeps the host's own machines connected for as long as the engine runs.
    pub fn adopt(self: &Arc<Self>, caller: &Caller) {
        let config = Config::load(caller).inspect_err(|error| tracing::warn!("{error}")).ok();
        for (_, place) in config.iter().flat_map(|config| &config.machines) {
            // The host's variables are as old as its process, so they never replace a caller's.
            if let Place::Url { token_env, .. } = place
                && let (Some(token), None) = (caller.tokens.get(token_env), self.credentials.token(place))
            {
                self.credentials.keep_token(place, token, &caller.config);
            }
        }
        self.attend(caller, config, |_| None);
    }

    /// The host's own surroundings, once it has adopted them.
    pub(crate) fn own_caller(&self) -> Option<Caller> {
        let users = self.users.lock();
        users.callers.values().find(|user| user.last_call.is_none()).map(|host| host.caller.clone())
    }

    /// The status with the state of the host's own T3 Connect sign-in.
    pub fn current_status(&self) -> EngineStatus {
        let users = self.users.lock();
        let host = users.callers.values().find(|user| user.last_call.is_none());
        let account = host.map(|host| users.accounts.get(host.config.connect.as_ref()?).cloned());
        // An account's status takes this lock to look at the links.
        drop(users);
        let connection =
            account.map(|account| account.map_or_else(connect::turned_off, |account| account.status(self)));
        EngineStatus { connection, ..self.status.clone() }
    }

    /// The caller's machines by name, as its configuration stands now.
    pub(crate) fn links(self: &Arc<Self>, caller: &Caller) -> Result<Links> {
        Ok(self.attend(caller, Some(Config::load(caller)?), |last_call| last_call.map(|_| Instant::now())))
    }

    /// Applies edits to each user's configuration, and lets go of users who have left.
    pub(crate) fn review(self: &Arc<Self>) {
        let callers: Vec<_> = {
            let mut users = self.users.lock();
            users.callers.retain(|_, user| user.last_call.is_none_or(|at| at.elapsed() < VISITOR_STAY));
            users.callers.values().map(|user| user.caller.clone()).collect()
        };
        // Stored work counts as a call from whoever asked for it.
        for caller in self.work.surroundings() {
            let _ = self.links(&caller);
        }
        for caller in callers {
            self.attend(&caller, Config::load(&caller).ok(), |last_call| last_call);
        }
        connect::tend_unused(self, |settings| self.account(settings).is_some());
    }

    /// Starts and stops links to match a caller's machines. A broken configuration counts as unchanged.
    fn attend(
        self: &Arc<Self>,
        caller: &Caller,
        config: Option<Config>,
        last_call: impl FnOnce(Option<Instant>) -> Option<Instant>,
    ) -> Links {
        let mut guard = self.users.lock();
        let Users { callers, links, accounts, .. } = &mut *guard;
        let user = callers
            .entry((caller.config.clone(), caller.home.clone(), caller.default_home.clone()))
            .or_insert_with(|| User {
                caller: caller.surroundings(),
                config: Config::default(),
                roster: Roster::default(),
                last_call: Some(Instant::now()),
            });
        user.last_call = last_call(user.last_call);
        if let Some(config) = config {
            // An editor can take the file away for a moment, and --home hides a machine named local.
            if config.exists && caller.home.is_none() {
                let places: Vec<_> = config.machines.iter().map(|(_, place)| place.clone()).collect();
                self.credentials.keep_only(&caller.config, &places);
            }
            user.config = config;
        }
        let account = user.config.connect.as_ref().map(|settings| {
            accounts.entry(settings.clone()).or_insert_with(|| Account::start(self, settings.clone())).clone()
        });
        account.iter().for_each(|account| account.notice_changes());
        // Asked first, so that a list which arrives in between cannot make a short roster pass for whole.
        let lacks_list = account.as_ref().is_some_and(|account| account.lacks_list(self));
        let gap = account.as_ref().and_then(|account| account.gap(self));
        let roster = self.roster(&user.config);
        if roster != user.roster {
            user.roster = roster.clone();
            self.changes.announce();
        }
        let start = |listed: Listed| {
            let link = links.entry(listed.place.clone());
            let link =
                link.or_insert_with(|| Link::start(self, listed.place.clone(), caller.programs.clone()));
            (listed, link.clone())
        };
        let kept = roster.kept.into_iter().map(start).collect();
        self.let_go(&mut guard);
        Links { kept, left_out: roster.left_out, account, lacks_list, gap }
    }

    fn roster(&self, config: &Config) -> Roster {
        let (pairings, linked) = self.credentials.read(|stored| {
            let record = config.connect.as_ref().and_then(|settings| stored.account(settings));
            (
                stored.pairings.clone(),
                record.and_then(|record| record.gains.machines.clone()).unwrap_or_default(),
            )
        });
        Roster::new(config, &pairings, &linked, |place| {
            // A copy must not pass for its original, or leaving out the one would erase the other.
            let on_disk = match place {
                Place::Home { path, .. } => {
                    t3threads_t3::environment_id(path).filter(|id| self.original_home(path, id).is_none())
                }
                _ => None,
            };
            on_disk.or_else(|| self.places.lock().get(&place.address()).cloned())
        })
    }

    /// Stops what nobody wants any more, and erases machines that all who know them have left out.
    fn let_go(self: &Arc<Self>, Users { callers, links, accounts, erased }: &mut Users) {
        let kept = || callers.values().flat_map(|user| &user.roster.kept);
        for (_, link) in links.extract_if(|place, _| kept().all(|listed| listed.place != *place)) {
            link.stop.cancel();
        }
        let is_named =
            |settings: &_| callers.values().any(|user| user.config.connect.as_ref() == Some(settings));
        for (_, account) in accounts.extract_if(|settings, _| !is_named(settings)) {
            account.stop.cancel();
        }
        let left_out = callers.values().flat_map(|user| &user.roster.left_out);
        let unwanted = left_out.filter(|listed| kept().all(|other| !other.is_same_machine(listed)));
        let unwanted: HashMap<_, _> =
            unwanted.filter_map(|listed| Some((listed.environment_id.as_ref()?, listed))).collect();
        erased.retain(|id| unwanted.contains_key(id));
        for (id, listed) in unwanted.into_iter().filter(|(id, _)| erased.insert(id.to_string())) {
            let (engine, id, reason) = (self.clone(), id.clone(), listed.exclusion());
            self.spawn(async move {
                if let Err(error) = erase::machine(&engine, &id, &reason).await {
                    tracing::warn!(machine = id, "cannot erase: {error}");
                }
            });
        }
    }

    pub(crate) fn account(&self, settings: &ConnectSettings) -> Option<Arc<Account>> {
        self.users.lock().accounts.get(settings).cloned()
    }

    /// Whether any caller wants this machine.
    pub(crate) fn leads_to(&self, id: &str) -> bool {
        let users = self.users.lock();
        let mut kept = users.callers.values().flat_map(|user| &user.roster.kept);
        kept.any(|listed| listed.environment_id.as_deref() == Some(id))
    }

    /// The first link that is expected to lead to this machine. The host's own come before other callers'.
    pub(crate) fn first_link_to(&self, id: &str) -> Option<Arc<Link>> {
        let users = self.users.lock();
        let mut callers: Vec<_> = users.callers.iter().collect();
        callers.sort_by_key(|(key, user)| (user.last_call.is_some(), *key));
        let mut kept = callers.into_iter().flat_map(|(_, user)| &user.roster.kept);
        let first = kept.find(|listed| listed.environment_id.as_deref() == Some(id))?;
        users.links.get(&first.place).cloned()
    }

    pub(crate) fn all_links(&self) -> Vec<Arc<Link>> {
        self.users.lock().links.values().cloned().collect()
    }

    /// Finds out at once what still works.
    pub(crate) fn recover(&self, upset: Upset) {
        self.all_links().iter().for_each(|link| link.recover(self, upset));
        self.users.lock().accounts.values().for_each(|account| account.refresh());
    }
}
