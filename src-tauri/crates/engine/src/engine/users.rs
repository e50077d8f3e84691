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
    callers: HashMap<UserKey, User>,
    links: HashMap<Place, Arc<Link>>,
    accounts: HashMap<Arc<ConnectSettings>, Arc<Account>>,
    /// The machines that are left out, and have been erased for it.
    erased: HashSet<String>,
    /// The configuration files whose edits the system reports. Each review reads the others.
    watched: HashSet<PathBuf>,
}

/// The parts of a caller that decide its machines.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct UserKey {
    config: PathBuf,
    config_named: bool,
    home: Option<PathBuf>,
    default_home: PathBuf,
}

impl UserKey {
    fn of(caller: &Caller) -> Self {
        Self {
            config: caller.config.clone(),
            config_named: caller.config_named,
            home: caller.home.clone(),
            default_home: caller.default_home.clone(),
        }
    }
}

/// What a caller's files said when they were last read.
#[derive(Clone)]
struct Files {
    /// The last one that could be read, since a broken configuration counts as unchanged.
    config: Option<Arc<Config>>,
    /// What is wrong with the configuration now.
    problem: Option<Error>,
    /// When the reading of the configuration began. Two readings can end in the other order.
    read_at: Instant,
    /// The environment ids in the configured homes.
    home_ids: HashMap<Place, String>,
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
    files: Files,
    roster: Roster,
    /// Unset for the host's own surroundings, which never leave.
    last_call: Option<Instant>,
}

impl User {
    fn connect(&self) -> Option<&Arc<ConnectSettings>> {
        self.files.config.as_ref()?.connect.as_ref()
    }
}

impl Engine {
    /// Keeps the host's own machines connected for as long as the engine runs.
    pub fn adopt(self: &Arc<Self>, caller: &Caller) {
        let files = self.read_files(caller, true);
        if let Some(problem) = &files.problem {
            tracing::warn!("{problem}");
        }
        for (_, place) in files.config.iter().flat_map(|config| &config.machines) {
            // The host's variables are as old as its process, so they never replace a caller's.
            if let Place::Url { token_env, .. } = place
                && let (Some(token), None) = (caller.tokens.get(token_env), self.credentials.token(place))
            {
                self.credentials.keep_token(place, token, &caller.config);
            }
        }
        self.keep_files(caller, files);
        self.attend(caller, |_| None);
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
        let account = host.map(|host| users.accounts.get(host.connect()?).cloned());
        // An account's status takes this lock to look at the links.
        drop(users);
        let connection =
            account.map(|account| account.map_or_else(connect::turned_off, |account| account.status(self)));
        EngineStatus { connection, ..self.status.clone() }
    }

    /// The caller's machines by name. It reads the configuration, so that an edit applies to the command
    /// that follows it even if the system has yet to report the edit.
    pub(crate) fn links(self: &Arc<Self>, caller: &Caller) -> Result<Links> {
        self.keep_files(caller, self.read_files(caller, true));
        self.known_links(caller)
            .unwrap_or_else(|| Err(Error::internal("a caller was forgotten as it called")))
    }

    /// Like `links`, for what runs at every change or under a lock: it reads no file. Gives nothing for a
    /// caller whose files have not been read.
    pub(crate) fn known_links(self: &Arc<Self>, caller: &Caller) -> Option<Result<Links>> {
        self.attend(caller, |last_call| last_call.map(|_| Instant::now()))
    }

    /// Applies changes to T3's homes and to our credentials, and lets go of users who have left.
    pub(crate) fn review(self: &Arc<Self>) {
        self.users
            .lock()
            .callers
            .retain(|_, user| user.last_call.is_none_or(|at| at.elapsed() < VISITOR_STAY));
        // Stored work counts as a call from whoever asked for it.
        for caller in self.work.surroundings() {
            if self.known_links(&caller).is_none() {
                let _ = self.links(&caller);
            }
        }
        for caller in self.callers() {
            let is_watched = self.users.lock().watched.contains(&caller.config);
            self.update_user(&caller, !is_watched);
        }
        connect::tend_unused(self, |settings| self.account(settings).is_some());
    }

    pub(super) fn callers(&self) -> Vec<Caller> {
        self.users.lock().callers.values().map(|user| user.caller.clone()).collect()
    }

    pub(super) fn set_watched(&self, files: HashSet<PathBuf>) {
        self.users.lock().watched = files;
    }

    /// Brings a user's links up to date, without counting as a call.
    pub(super) fn update_user(self: &Arc<Self>, caller: &Caller, reads_config: bool) {
        self.keep_files(caller, self.read_files(caller, reads_config));
        self.attend(caller, |last_call| last_call);
    }

    /// Holds no lock while it reads.
    fn read_files(&self, caller: &Caller, reads_config: bool) -> Files {
        let earlier = self.users.lock().callers.get(&UserKey::of(caller)).map(|user| user.files.clone());
        let mut files = match earlier {
            Some(earlier) if !reads_config => earlier,
            _ => {
                tracing::debug!("reading the configuration");
                let read_at = Instant::now();
                let (config, problem) = match Config::load(caller) {
                    Ok(config) => (Some(Arc::new(config)), None),
                    Err(error) => (earlier.and_then(|earlier| earlier.config), Some(error)),
                };
                Files { config, problem, read_at, home_ids: HashMap::new() }
            }
        };
        let Some(config) = &files.config else { return files };
        let home_id = |(_, place): &(String, Place)| {
            let Place::Home { path, .. } = place else { return None };
            let id = t3threads_t3::environment_id(path)?;
            // A copy must not pass for its original, or leaving out the one would erase the other.
            self.original_home(path, &id).is_none().then(|| (place.clone(), id))
        };
        files.home_ids = config.machines.iter().filter_map(home_id).collect();
        if let Some(account) = config.connect.as_ref().and_then(|settings| self.account(settings)) {
            account.notice_changes();
        }
        files
    }

    fn keep_files(&self, caller: &Caller, files: Files) {
        let mut users = self.users.lock();
        let user = users.callers.entry(UserKey::of(caller)).or_insert_with(|| {
            self.config_changed.notify_one();
            self.changes.announce();
            User {
                caller: caller.surroundings(),
                files: files.clone(),
                roster: Roster::default(),
                last_call: Some(Instant::now()),
            }
        });
        if files.read_at < user.files.read_at {
            return;
        }
        // An editor can take the file away for a moment, and --home hides a machine named local.
        if let Some(config) = &files.config
            && files.problem.is_none()
            && config.exists
            && caller.home.is_none()
        {
            let places: Vec<_> = config.machines.iter().map(|(_, place)| place.clone()).collect();
            self.credentials.keep_only(&caller.config, &places);
        }
        if files.problem != user.files.problem {
            self.changes.announce();
        }
        user.files = files;
    }

    /// Starts and stops links to match a caller's machines. Gives nothing for an unknown caller.
    fn attend(
        self: &Arc<Self>,
        caller: &Caller,
        last_call: impl FnOnce(Option<Instant>) -> Option<Instant>,
    ) -> Option<Result<Links>> {
        let mut guard = self.users.lock();
        let Users { callers, links, accounts, .. } = &mut *guard;
        let user = callers.get_mut(&UserKey::of(caller))?;
        user.last_call = last_call(user.last_call);
        let problem = user.files.problem.clone();
        let Some(config) = &user.files.config else { return problem.map(Err) };
        let account = config.connect.as_ref().map(|settings| {
            accounts.entry(settings.clone()).or_insert_with(|| Account::start(self, settings.clone())).clone()
        });
        // Asked first, so that a list which arrives in between cannot make a short roster pass for whole.
        let lacks_list = account.as_ref().is_some_and(|account| account.lacks_list(self));
        let gap = account.as_ref().and_then(|account| account.gap(self));
        let roster = self.roster(config, &user.files.home_ids);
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
        Some(match problem {
            Some(problem) => Err(problem),
            None => Ok(Links { kept, left_out: roster.left_out, account, lacks_list, gap }),
        })
    }

    fn roster(&self, config: &Config, home_ids: &HashMap<Place, String>) -> Roster {
        let (pairings, linked) = self.credentials.read(|stored| {
            let record = config.connect.as_ref().and_then(|settings| stored.account(settings));
            (
                stored.pairings.clone(),
                record.and_then(|record| record.gains.machines.clone()).unwrap_or_default(),
            )
        });
        Roster::new(config, &pairings, &linked, |place| {
            home_ids.get(place).cloned().or_else(|| self.places.lock().get(&place.address()).cloned())
        })
    }

    /// Stops what nobody wants any more, and erases machines that all who know them have left out.
    fn let_go(self: &Arc<Self>, Users { callers, links, accounts, erased, .. }: &mut Users) {
        let kept = || callers.values().flat_map(|user| &user.roster.kept);
        for (_, link) in links.extract_if(|place, _| kept().all(|listed| listed.place != *place)) {
            link.stop.cancel();
        }
        let is_named = |settings: &_| callers.values().any(|user| user.connect() == Some(settings));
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
