//! A link: one way to reach a T3 server, tried without end. Several links may lead to one machine.

mod sign_in;

use std::{
    fs,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, SystemTime},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use parking_lot::Mutex;
use t3threads_api::{Code, Error, Result, caller::Programs, config::Place};
use t3threads_t3::{Connection, Server};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{Engine, machine::Machine, store};

/// How long commands wait for a connection attempt. A first sign-in runs T3's CLI several times.
pub const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
const LOCAL_BACKOFF: Duration = Duration::from_secs(5);
const REMOTE_BACKOFF: Duration = Duration::from_secs(30);
/// Each try at signing in starts Node, so by itself it is repeated rarely.
const SIGN_IN_BACKOFF: Duration = Duration::from_secs(120);
/// Commands do not make a link try more often than this.
const RETRY_GAP: Duration = Duration::from_secs(1);
/// A heartbeat this late means that our own timers were stopped by sleep.
const SLEPT: Duration = Duration::from_secs(16);

pub struct Link {
    pub place: Place,
    pub stop: CancellationToken,
    state: Mutex<State>,
    retry: Notify,
}

struct State {
    machine: Option<Arc<Machine>>,
    phase: Phase,
    programs: Programs,
    /// The token that T3 last refused.
    refused: Option<String>,
    /// When T3's runtime file had last been written, as of the latest attempt.
    announced: Option<SystemTime>,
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
        let state = State { machine: None, phase: connecting(), programs, refused: None, announced: None };
        let link = Arc::new(Self {
            place,
            stop: engine.stop.child_token(),
            state: Mutex::new(state),
            retry: Notify::new(),
        });
        engine.tasks.spawn(link.stop.clone().run_until_cancelled_owned(link.clone().run(engine.clone())));
        link
    }

    /// The machine that last answered here.
    pub fn machine(&self) -> Option<Arc<Machine>> {
        self.state.lock().machine.clone()
    }

    pub fn health(&self) -> Health {
        let state = self.state.lock();
        match (state.machine.as_ref().and_then(|machine| machine.live()), &state.phase) {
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
            connection.close(Error::new(
                Code::ServerUnreachable,
                "This computer slept. t3threads is reconnecting.",
            ));
        }
        let Phase::Down(error, since) = &state.phase else { return };
        let (due, signing_in) = (since.elapsed() > RETRY_GAP, self.is_sign_in_failure(error));
        if self.announced() != state.announced
            || (signing_in && (only || new_programs) && (due || new_programs))
        {
            state.phase = connecting();
            self.retry.notify_one();
        } else if due && !signing_in {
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

    fn is_sign_in_failure(&self, error: &Error) -> bool {
        self.place.is_on_this_computer() && matches!(error.code, Code::MatchingCliRequired | Code::AuthFailed)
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
        let address = self.place.address();
        if let Ok(Some(id)) = engine.store.read(move |db| store::mirror::machine_at(db, &address)).await {
            let known = engine.machine(&id).await.ok();
            self.state.lock().machine = known;
        }
        let cap = if self.place.is_on_this_computer() { LOCAL_BACKOFF } else { REMOTE_BACKOFF };
        let schedule = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(25))
            .with_max_delay(cap)
            .without_max_times();
        let mut delays = schedule.build();
        let mut logged = None;
        loop {
            // A request to retry that came before this attempt is answered by it.
            self.retry.notified().now_or_never();
            let mut attempt = Attempt::default();
            let outcome = AssertUnwindSafe(self.attempt(&engine, &mut attempt)).catch_unwind().await;
            let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("a connection panicked"))) else {
                continue;
            };
            if logged.replace(error.clone()).as_ref() != Some(&error) || attempt.live_since.is_some() {
                tracing::info!(place = self.place.address(), "not connected: {error}");
            }
            if attempt.live_since.is_some_and(|since| since.elapsed() > RETRY_GAP) {
                delays = schedule.build();
            }
            let mut delay = delays.next().unwrap_or(cap);
            let blip = attempt.live_since.is_some() && !attempt.went_silent && delay < RETRY_GAP;
            if !blip && self.is_sign_in_failure(&error) {
                delay = SIGN_IN_BACKOFF;
            }
            // A token or a runtime file that came during the attempt deserves one of its own.
            let outdated = self.announced() != self.state.lock().announced
                || engine.credentials.token(&self.place) != attempt.token;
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
        self.state.lock().announced = self.announced();
        attempt.token = engine.credentials.token(&self.place);
        let server = match &self.place {
            Place::Home { path, .. } => Server::in_home(path).await?,
            Place::Url { token_env, .. } if attempt.token.is_none() => {
                return Err(sign_in::token_required(token_env));
            }
            Place::Url { origin, .. } => Server::at(origin).await?,
        };
        let machine = engine.machine(&server.environment_id).await?;
        let (previous, phase) = {
            let mut state = self.state.lock();
            (state.machine.replace(machine.clone()), state.phase.clone())
        };
        if previous.is_none_or(|previous| previous.id != machine.id) {
            let (address, id) = (self.place.address(), machine.id.clone());
            if let Err(error) =
                engine.store.write(move |db| store::mirror::save_place(db, &address, &id)).await
            {
                tracing::warn!("{error}");
            }
        }
        let Ok(_driving) = machine.driver.try_lock() else {
            self.enter(engine, Phase::Attached);
            drop(machine.driver.lock().await);
            self.enter(engine, connecting());
            return Ok(());
        };
        // A server that is back is worth waiting for. One that refused us may well do so again.
        if matches!(&phase, Phase::Down(error, _) if matches!(error.code, Code::ServerUnreachable | Code::ServerNotRunning))
        {
            self.enter(engine, connecting());
        }
        let connection = Arc::new(sign_in::connect(engine, self, server, attempt.token.clone()).await?);
        let still_wanted = || {
            (engine.credentials.token(&self.place) == attempt.token)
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
}

#[derive(Default)]
struct Attempt {
    token: Option<String>,
    live_since: Option<Instant>,
    went_silent: bool,
}

fn connecting() -> Phase {
    Phase::Connecting(Instant::now() + CONNECT_DEADLINE)
}

pub use sign_in::offer_token;
