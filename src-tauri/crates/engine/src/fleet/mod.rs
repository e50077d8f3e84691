//! The machines as one caller sees them: by that caller's names, with that caller's tokens.

pub mod roster;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use t3threads_api::{
    Code, Error, Result, Time,
    caller::Caller,
    commands::{Context, MachineState, Staleness},
    config::{ALL, Place},
    time,
};
use t3threads_t3::Connection;
use tokio::time::Instant;

use self::roster::Listed;
use crate::{
    Engine,
    engine::Links,
    link::{self, CONNECT_DEADLINE, Health, Link, connect::Account},
    machine::Machine,
};

/// How long a command waits for data from a live machine without any of it arriving.
pub const DATA_DEADLINE: Duration = Duration::from_secs(60);

const SORTING_DEADLINE: Duration = Duration::from_secs(10);

pub struct Fleet {
    pub members: Vec<Member>,
    pub left_out: Vec<Listed>,
    /// Unset if T3 Connect is turned off.
    pub account: Option<Arc<Account>>,
    /// Why T3 Connect may have machines that are not among the members.
    pub gap: Option<Error>,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub link: Arc<Link>,
    pub listed: Arc<Listed>,
    /// The caller's own value of the machine's `tokenEnv`.
    token: Option<String>,
}

/// A machine as a command found it, once any connection attempt had ended.
#[derive(Clone)]
pub struct Reached {
    pub name: String,
    pub link: Arc<Link>,
    /// Unset if we have never had its threads.
    pub machine: Option<Arc<Machine>>,
    pub connection: Result<Arc<Connection>>,
}

impl Fleet {
    pub async fn of(engine: &Arc<Engine>, caller: &Caller) -> Result<Self> {
        Self::with_links(engine, caller, || engine.links(caller)).await
    }

    /// Like `of`, for what asks at every change: it takes the configuration as it was last read.
    pub async fn known(engine: &Arc<Engine>, caller: &Caller) -> Result<Self> {
        Self::with_links(engine, caller, || {
            engine.known_links(caller).unwrap_or_else(|| engine.links(caller))
        })
        .await
    }

    async fn with_links(
        engine: &Arc<Engine>,
        caller: &Caller,
        get_links: impl Fn() -> Result<Links>,
    ) -> Result<Self> {
        let mut links = get_links()?;
        if let Some(account) = links.account.as_ref().filter(|_| links.lacks_list) {
            account.first_list(engine).await;
            links = get_links()?;
        }
        let member = async |(listed, link): (Listed, Arc<Link>)| {
            let token = if let Place::Url { token_env, .. } = &link.place {
                caller.tokens.get(token_env).cloned()
            } else {
                None
            };
            if let Some(token) = &token {
                link::offer_token(engine, &link, token, &caller.config).await;
            }
            Member { name: listed.name.clone(), link, listed: Arc::new(listed), token }
        };
        let members = join_all(links.kept.into_iter().map(member)).await;

        Ok(Self { members, left_out: links.left_out, account: links.account, gap: links.gap })
    }

    /// Whether it is this computer that is offline, and not the others. It waits for nothing.
    pub fn is_offline(&self) -> bool {
        let mut elsewhere = self.members.iter().filter(|member| member.link.place.needs_network());
        elsewhere.clone().all(|member| member.state() != MachineState::Live)
            && elsewhere.any(
                |member| matches!(member.health(), Health::Down(error) if error.code == Code::NetworkOffline),
            )
    }

    pub fn find(&self, name: &str) -> Option<&Member> {
        let mut alike = self.members.iter().filter(|member| member.name.eq_ignore_ascii_case(name));
        let only_alike = alike.next().filter(|_| alike.next().is_none());
        let otherwise = || {
            self.members
                .iter()
                .find(|member| member.listed.answers_to(name) && !member.name.eq_ignore_ascii_case(name))
        };
        self.members.iter().find(|member| member.name == name).or(only_alike).or_else(otherwise)
    }

    pub fn named(&self, name: &str) -> Result<&Member> {
        if is_all(name) {
            return Err(Error::invalid(
                "This command works on one machine, so `all` cannot be used. Name one.",
            ));
        }
        self.find(name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        if let Some(listed) = self.left_out.iter().find(|listed| listed.answers_to(name)) {
            return listed.exclusion();
        }
        // It may have been linked or renamed a moment ago.
        self.account.iter().for_each(|account| account.hint());
        let names = self.members.iter().map(|member| &*member.name).collect::<Vec<_>>().join(", ");
        match &self.gap {
            Some(gap) => Error::new(
                gap.code.clone(),
                format!(
                    "There is no machine {name:?} among {names}, but T3 Connect may have it. {}",
                    gap.message
                ),
            ),
            None => Error::new(
                Code::EnvironmentNotFound,
                format!(
                    "There is no machine {name:?}. Use one of {names}, or add it with `t3threads auth pair`."
                ),
            ),
        }
    }

    /// The machines that `env` names.
    pub fn select(&self, env: &str) -> Result<Vec<&Member>> {
        if is_all(env) { Ok(self.members.iter().collect()) } else { Ok(vec![self.named(env)?]) }
    }
}

pub fn is_all(env: &str) -> bool {
    env.eq_ignore_ascii_case(ALL)
}

impl Member {
    pub fn health(&self) -> Health {
        let health = self.link.health();
        self.token.as_ref().and_then(|token| self.link.refusal(token)).map_or(health, Health::Down)
    }

    pub fn pairing_warning(&self, engine: &Engine) -> Option<String> {
        engine
            .credentials
            .read(|stored| stored.pairing(self.listed.environment_id.as_ref()?)?.warning(Time::now()))
    }

    pub fn state(&self) -> MachineState {
        match self.health() {
            Health::Live(_) => MachineState::Live,
            Health::Connecting(_) => MachineState::Connecting,
            Health::Down(_) => MachineState::Offline,
        }
    }

    /// The machine, if we have ever had its threads.
    pub fn machine(&self) -> Option<Arc<Machine>> {
        self.link.machine().filter(|machine| machine.last_seen_at().is_some())
    }

    /// Waits for a connection attempt that is under way, but never for a machine known to be down.
    pub async fn reach(&self, engine: &Engine) -> Reached {
        let settled = || match self.health() {
            Health::Live(connection) => Ok(Ok(connection)),
            Health::Down(error) => Ok(Err(error)),
            Health::Connecting(deadline) => Err(deadline),
        };
        let connection = match settled() {
            Ok(outcome) => outcome,
            Err(deadline) => engine.changes.until(deadline, || settled().ok()).await.unwrap_or_else(|| {
                let seconds = CONNECT_DEADLINE.as_secs();
                let message =
                    format!("Still connecting after {seconds} s. Try again, or run `t3threads doctor`.");
                Err(Error::new(Code::ServerUnreachable, message))
            }),
        };
        self.reached(connection)
    }

    /// Like `reach`, for a command about several machines: a silent one is soon given up on.
    pub async fn reach_in_passing(&self, engine: &Engine) -> Reached {
        let silent_until = || self.link.answer_due().filter(|_| self.state() == MachineState::Connecting);
        if let Some(due) = silent_until() {
            engine.changes.until(due, || silent_until().is_none().then_some(())).await;
        }
        match silent_until().filter(|due| *due <= Instant::now()) {
            Some(_) => {
                let message =
                    format!("No answer from {} yet. t3threads keeps trying.", self.link.place.address());
                self.reached(Err(Error::new(Code::ServerUnreachable, message)))
            }
            None => self.reach(engine).await,
        }
    }

    fn reached(&self, connection: Result<Arc<Connection>>) -> Reached {
        Reached { name: self.name.clone(), link: self.link.clone(), machine: self.machine(), connection }
    }
}

/// Keeps one of each machine that has several names: the first that is live, else the first.
pub fn distinct<T>(items: Vec<T>, identify: impl Fn(&T) -> Option<(String, bool)>) -> Vec<T> {
    let identities: Vec<_> = items.iter().map(identify).collect();
    let live: HashSet<_> = identities.iter().flatten().filter(|(_, live)| *live).map(|(id, _)| id).collect();
    let mut seen = HashSet::new();
    let kept = items.into_iter().zip(&identities).filter(|(_, identity)| {
        identity.as_ref().is_none_or(|(id, is_live)| (*is_live || !live.contains(id)) && seen.insert(id))
    });
    kept.map(|(item, _)| item).collect()
}

impl Reached {
    /// The machine, live or not. Fails only if we have no copy of it at all.
    pub fn stored(&self) -> Result<&Arc<Machine>> {
        let failure = || {
            self.connection
                .as_ref()
                .err()
                .cloned()
                .unwrap_or_else(|| Error::internal("a live machine has no mirror"))
        };
        self.machine.as_ref().ok_or_else(failure)
    }

    /// Why the machine is not live, and when it last was.
    pub fn failure(&self) -> Option<Error> {
        let mut error = self.connection.as_ref().err()?.clone();
        if let Some(seen) = self.machine.as_ref().and_then(|machine| machine.last_seen_at()) {
            error.message +=
                &format!(" Last seen {} ago, at {seen}.", time::roughly(Time::now().since(seen)));
            error = error.with("lastSeenAt", seen);
        }
        Some(error)
    }

    pub fn live(&self) -> Result<Arc<Connection>> {
        self.failure().map_or_else(|| self.connection.clone(), Err)
    }

    pub fn is_down(&self) -> bool {
        matches!(self.link.health(), Health::Down(_))
    }

    /// Waits until the mirror shows our own writes, and what became of threads that left its list.
    pub async fn sorted_out(&self, engine: &Engine, with_archived: bool) -> Result<()> {
        let (Some(machine), Ok(_)) = (&self.machine, &self.connection) else { return Ok(()) };
        let owed = machine.mirror().confirmations.owed;
        let ready = || {
            let down = self.is_down();
            let mirror = machine.mirror();
            (down || (mirror.confirmations.have >= owed && mirror.is_sorted_out(with_archived))).then_some(())
        };
        engine.changes.until(Instant::now() + SORTING_DEADLINE, ready).await.ok_or_else(|| {
            Error::new(Code::RequestFailed, "T3 is slow to say what became of some threads, so they may be missing or out of date. Try again.")
        })
    }

    /// Notes a connection that was lost while a command waited for something else.
    pub fn recheck(&mut self) {
        if let (Ok(_), Health::Down(error)) = (&self.connection, self.link.health()) {
            self.connection = Err(error);
        }
    }

    pub fn staleness(&self) -> Staleness {
        let Err(error) = &self.connection else { return Staleness::default() };
        let last_seen_at = self.machine.as_ref().and_then(|machine| machine.last_seen_at());
        Staleness { stale: true, stale_reason: Some(error.message.clone()), last_seen_at }
    }

    pub fn context(&self, machine: &Machine) -> Context {
        let server_version = machine.mirror().facts.server_version.clone();
        Context { environment: self.name.clone(), environment_id: machine.id.clone(), server_version }
    }
}
