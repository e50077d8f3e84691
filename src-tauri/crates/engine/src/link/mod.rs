//! A link: one way to reach a T3 server, tried without end. Several links may lead to one machine.

pub mod connect;
mod copies;
pub mod network;
pub mod pairing;
mod sign_in;
mod terminals;

use std::{
    fs,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use parking_lot::Mutex;
use t3threads_api::{Code, Error, Result, caller::Programs, config::Place};
use t3threads_t3::{Connection, Credential, Server};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use self::network::Upset;
use crate::{Engine, engine::panics, machine::Machine};

/// How long commands wait for a connection attempt. A first sign-in runs T3's CLI several times.
pub const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
const LOCAL_BACKOFF: Duration = Duration::from_secs(5);
const REMOTE_BACKOFF: Duration = Duration::from_secs(30);
/// Signing in starts Node or costs several requests, so by itself it is repeated rarely.
const SIGN_IN_BACKOFF: Duration = Duration::from_secs(120);
/// T3's CLI can fail while the server is starting, so the first few failures are soon tried again.
const QUICK_SIGN_INS: u32 = 3;
/// Each try through T3 Connect makes requests to services that limit their rate.
const RELAY_BACKOFF: Duration = Duration::from_secs(2);
/// How long a machine may take over a first answer or a ping, before it is taken to be silent.
const ANSWER_DEADLINE: Duration = Duration::from_secs(3);
/// Commands do not make a link try more often than this.
const RETRY_GAP: Duration = Duration::from_secs(1);
/// A heartbeat this late means that our own timers were stopped by sleep.
const SLEPT: Duration = Duration::from_secs(16);

pub struct Link {
    pub place: Place,
    pub stop: CancellationToken,
    state: Mutex<State>,
    retry: Notify,
    terminals: tokio::sync::Mutex<terminals::Access>,
    /// Held from choosing a free terminal id until that terminal exists.
    pub naming_a_terminal: tokio::sync::Mutex<()>,
}

struct State {
    machine: Option<Arc<Machine>>,
    /// This place is known to lead to the machine's own server, and not only to one with its id.
    is_verified: bool,
    /// Another place is known to lead to the machine, and this one has not been shown to.
    may_be_copy: bool,
    /// The connection with which this link last drove the machine.
    connection: Weak<Connection>,
    phase: Phase,
    programs: Programs,
    /// The token that T3 last refused.
    refused: Option<String>,
    /// When T3's runtime file had last been written, as of the latest attempt.
    announced: Option<SystemTime>,
    /// Set while an attempt has heard nothing from another computer.
    answer_due: Option<Instant>,
    /// The failures so far say nothing about the next attempt.
    fresh_start: bool,
}

#[derive(Clone)]
enum Phase {
    /// Worth waiting for, until the given time.
    Connecting(Instant),
    /// This link or another drives the machine.
    Attached,
    Down(Error, Instant),
}

pub enum Health {
    Live(Arc<Connection>),
    Connecting(Instant),
    Down(Error),
}

impl Link {
    pub fn start(engine: &Arc<Engine>, place: Place, programs: Programs) -> Arc<Self> {
        let state = State {
            machine: None,
            is_verified: false,
            may_be_copy: false,
            connection: Weak::new(),
            phase: connecting(),
            programs,
            refused: None,
            announced: None,
            answer_due: answer_due(&place),
            fresh_start: false,
        };
        let link = Arc::new(Self {
            place,
            stop: engine.stop.child_token(),
            state: Mutex::new(state),
            retry: Notify::new(),
            terminals: Default::default(),
            naming_a_terminal: Default::default(),
        });
        let (runner, owner) = (link.clone(), engine.clone());
        let run = panics::restarting("a link", move || runner.clone().run(owner.clone()));
        engine.tasks.spawn(link.stop.clone().run_until_cancelled_owned(run));
        link
    }

    /// The machine that last answered here.
    pub fn machine(&self) -> Option<Arc<Machine>> {
        self.state.lock().machine.clone()
    }

    /// Known from the start where only one machine may answer.
    pub fn environment_id(&self) -> Option<String> {
        self.place.environment_id().map(str::to_owned).or_else(|| Some(self.machine()?.id.clone()))
    }

    pub fn answer_due(&self) -> Option<Instant> {
        self.state.lock().answer_due
    }

    pub fn health(&self) -> Health {
        let state = self.state.lock();
        let verified = state.machine.as_ref().filter(|_| state.is_verified);
        match (verified.and_then(|machine| machine.live()), &state.phase) {
            (Some(connection), _) => Health::Live(connection),
            (None, Phase::Down(error, _)) => Health::Down(error.clone()),
            (None, Phase::Connecting(deadline)) => Health::Connecting(*deadline),
            (None, Phase::Attached) => Health::Connecting(Instant::now() + CONNECT_DEADLINE),
        }
    }

    /// Lets a command speed up reconnection. It waits for the attempt only if there is reason to
    /// expect another outcome, or if this is the `only` machine that it asks and T3 itself is up.
    pub fn nudge(&self, programs: &Programs, only: bool) {
        let mut state = self.state.lock();
        let new_programs = std::mem::replace(&mut state.programs, programs.clone()) != *programs;
        if let Some(connection) = state.machine.as_ref().and_then(|machine| machine.connection())
            && connection.silence() > SLEPT
        {
            connection.close(slept());
        }
        let Phase::Down(error, since) = &state.phase else { return };
        let (due, signing_in) = (since.elapsed() > RETRY_GAP, self.is_sign_in_failure(error));
        // T3 Connect can take many seconds to fail again, so it is never waited for.
        let hopeful = signing_in && self.place.is_on_this_computer();
        if self.announced() != state.announced || (hopeful && (only || new_programs) && (due || new_programs))
        {
            state.phase = connecting();
            self.retry.notify_one();
        } else if due && (only || !signing_in) {
            self.retry.notify_one();
        }
    }

    /// Tries again now if the link is down, and has commands wait for the outcome.
    pub fn retry_now(&self) {
        let mut state = self.state.lock();
        if matches!(state.phase, Phase::Down(..)) {
            state.phase = connecting();
        }
        self.retry.notify_one();
    }

    /// Tries again now and then quickly for a while. No command waits for that.
    pub fn start_afresh(&self) {
        self.state.lock().fresh_start = true;
        self.retry.notify_one();
    }

    pub fn recover(&self, engine: &Engine, upset: Upset) {
        if matches!(upset, Upset::AddressLost | Upset::AddressGained) && self.place.is_on_this_computer() {
            return;
        }
        match self.machine().and_then(|machine| machine.connection()) {
            None => self.start_afresh(),
            Some(_) if upset == Upset::AddressGained => {}
            // A new connection measures the server's clock against ours again.
            Some(connection) if upset == Upset::ClockSet => connection.close(clock_set()),
            Some(connection) if !connection.is_current() => connection.close(slept()),
            Some(connection) => {
                let changed =
                    Error::new(Code::ServerUnreachable, "The network changed. t3threads is reconnecting.");
                let reason = if upset == Upset::Woke { slept() } else { changed };
                engine.spawn(async move { connection.probe(ANSWER_DEADLINE, reason).await });
            }
        }
    }

    /// The server answers, but we have no session, and getting one costs.
    fn is_sign_in_failure(&self, error: &Error) -> bool {
        match self.place {
            Place::Home { .. } => matches!(error.code, Code::MatchingCliRequired | Code::AuthFailed),
            Place::Connect { .. } => !matches!(error.code, Code::ServerUnreachable | Code::NetworkOffline),
            Place::Url { .. } | Place::Paired { .. } => false,
        }
    }

    fn announced(&self) -> Option<SystemTime> {
        let Place::Home { path, .. } = &self.place else { return None };
        fs::metadata(t3threads_t3::runtime_file(path)).and_then(|file| file.modified()).ok()
    }

    fn enter(&self, engine: &Engine, phase: Phase) {
        self.state.lock().phase = phase;
        engine.changes.announce();
    }

    async fn run(self: Arc<Self>, engine: Arc<Engine>) {
        let last_here = || engine.places.lock().get(&self.place.address()).cloned();
        if let Some(id) = self.place.environment_id().map(str::to_owned).or_else(last_here)
            && let Ok(machine) = engine.machine(&id).await
        {
            self.attach(&machine);
        }
        let cap = if self.place.is_on_this_computer() { LOCAL_BACKOFF } else { REMOTE_BACKOFF };
        let schedule = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(25))
            .with_max_delay(cap)
            .without_max_times();
        let mut delays = schedule.build();
        let (mut logged, mut failed_sign_ins) = (None, 0);
        loop {
            // A request to retry that came before this attempt is answered by it.
            self.retry.notified().now_or_never();
            let mut attempt = Attempt::default();
            let outcome = panics::contain("a connection", self.attempt(&engine, &mut attempt)).await;
            if let (Err(_), Some(machine)) = (&outcome, self.machine()) {
                // A change may have been applied by half.
                machine.mirror().facts.resumable = false;
            }
            let Err(error) = outcome.flatten() else { continue };
            let error = if self.place.needs_network() { network::explain(&engine, error) } else { error };
            if logged.replace(error.clone()).as_ref() != Some(&error) || attempt.live_since.is_some() {
                tracing::info!(place = self.place.address(), "not connected: {error}");
            }
            let fresh_start = std::mem::take(&mut self.state.lock().fresh_start);
            if fresh_start || attempt.live_since.is_some_and(|since| since.elapsed() > RETRY_GAP) {
                delays = schedule.build();
            }
            let mut delay = delays.next().unwrap_or(cap);
            let blip = attempt.live_since.is_some() && !attempt.went_silent && delay < RETRY_GAP;
            failed_sign_ins = if !blip && self.is_sign_in_failure(&error) { failed_sign_ins + 1 } else { 0 };
            if failed_sign_ins > 0 {
                // Unlike an outage, a refusal that has lasted will not pass by itself.
                let lasting = error.code == Code::ConnectAuthFailed && delay >= cap;
                let rarely =
                    (self.place.is_on_this_computer() && failed_sign_ins >= QUICK_SIGN_INS) || lasting;
                delay = if rarely { SIGN_IN_BACKOFF } else { delay.max(RELAY_BACKOFF) };
            }
            // A token or a runtime file that came during the attempt deserves one of its own.
            let outdated = self.announced() != self.state.lock().announced
                || sign_in::given(&engine, &self.place) != attempt.given;
            self.enter(
                &engine,
                if blip || outdated { connecting() } else { Phase::Down(error, Instant::now()) },
            );
            if !outdated {
                self.rest(delay).await;
            }
        }
    }

    /// Waits before the next attempt. A local T3 that starts or restarts ends the wait.
    async fn rest(&self, delay: Duration) {
        let restarted = async {
            while self.announced() == self.state.lock().announced {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            () = tokio::time::sleep(delay) => {}
            () = self.retry.notified() => {}
            () = restarted => {}
        }
    }

    /// Connects and stays connected. `Ok` means that it is worth beginning again at once.
    async fn attempt(&self, engine: &Arc<Engine>, attempt: &mut Attempt) -> Result<()> {
        {
            let (announced, mut state) = (self.announced(), self.state.lock());
            // From here on, a command cannot tell for itself that T3 has just started.
            if std::mem::replace(&mut state.announced, announced) != announced {
                state.phase = connecting();
            }
            state.answer_due = answer_due(&self.place);
        }
        let clock = network::Clock::default();
        attempt.given = sign_in::given(engine, &self.place);
        let server = self.find_server(attempt.given.is_some()).await;
        self.state.lock().answer_due = None;
        let server = server?;
        let machine = engine.machine(&server.environment_id).await?;
        let phase = self.state.lock().phase.clone();
        // A server that is back is worth waiting for. One that refused us may well do so again.
        let was_away = [Code::ServerUnreachable, Code::ServerNotRunning, Code::NetworkOffline];
        if matches!(&phase, Phase::Down(error, _) if was_away.contains(&error.code)) {
            self.enter(engine, connecting());
        }
        self.check_before_sign_in(engine, &machine).await?;
        let Ok(_driving) = machine.driver.try_lock() else {
            return self.stand_by(engine, &machine, server).await;
        };
        let connection = Arc::new(sign_in::connect(engine, self, server, attempt.given.clone()).await?);
        self.check_driver(engine, &machine, &connection).await?;
        self.state.lock().connection = Arc::downgrade(&connection);
        let still_wanted = || {
            if clock.was_set() {
                return Err(clock_set());
            }
            (sign_in::given(engine, &self.place) == attempt.given)
                .then_some(())
                .ok_or_else(sign_in::new_token)
        };
        let synchronized = || {
            tracing::info!(place = self.place.address(), machine = machine.id, "connected");
            attempt.live_since = Some(Instant::now());
            self.enter(engine, Phase::Attached);
        };
        let error = tokio::select! {
            error = machine.follow(&connection, still_wanted, synchronized) => error,
            never = sign_in::keep_fresh(engine, self, &connection) => match never {},
        };
        attempt.went_silent = connection.went_silent();
        connection.close(error.clone());
        Err(error)
    }

    /// Sends no credential. Where one machine is expected, no other is accepted.
    async fn find_server(&self, has_token: bool) -> Result<Server> {
        let (origin, expected, code, next_step) = match &self.place {
            Place::Home { path, .. } => return Server::in_home(path).await,
            Place::Url { token_env, .. } if !has_token => {
                return Err(sign_in::token_required(token_env));
            }
            Place::Url { origin, .. } => return Server::at(origin).await,
            Place::Paired { origin, environment_id } => (
                origin,
                environment_id,
                Code::EnvironmentMismatch,
                "Pair the machine again at its own address.",
            ),
            Place::Connect { origin, environment_id, .. } => {
                (origin, environment_id, Code::ConnectIdentityMismatch, "Link the machine again in T3.")
            }
        };
        let server = Server::at(origin).await?;
        if server.environment_id != *expected {
            let message = format!(
                "Another T3 than the expected one answers at {origin}, so it got no credential. {next_step}"
            );
            return Err(Error::new(code, message));
        }
        Ok(server)
    }
}

#[derive(Default)]
struct Attempt {
    given: Option<Credential>,
    live_since: Option<Instant>,
    went_silent: bool,
}

fn answer_due(place: &Place) -> Option<Instant> {
    (!place.is_on_this_computer()).then(|| Instant::now() + ANSWER_DEADLINE)
}

fn slept() -> Error {
    Error::new(Code::ServerUnreachable, "This computer slept. t3threads is reconnecting.")
}

fn clock_set() -> Error {
    Error::new(Code::ServerUnreachable, "This computer's clock was changed. t3threads is reconnecting.")
}

fn connecting() -> Phase {
    Phase::Connecting(Instant::now() + CONNECT_DEADLINE)
}

pub use copies::check_pairing;
pub use sign_in::{new_token, offer_token};
