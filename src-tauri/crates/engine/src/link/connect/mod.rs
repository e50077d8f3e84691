//! T3 Connect: follows one saved sign-in, keeps the list of its machines, and gets sessions for them.

mod chain;
mod dialog;
pub mod keychain;
mod record;
mod status;

use std::{
    fs,
    sync::Arc,
    time::{Duration, SystemTime},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use t3threads_api::{
    Code, Error, Result, Time,
    commands::ConnectState,
    config::{self, ConnectSettings, Place},
};
use t3threads_t3::{
    Purpose, Server, Session,
    connect::{SignIn, sign_in_files},
};
use tokio::{
    sync::{MappedMutexGuard, MutexGuard, Notify},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use self::{chain::Chain, status::Trouble};
pub use self::{keychain::Keychain, record::Record, status::turned_off};
use super::network;
use crate::{Engine, machine::erase};

/// The name that T3 Connect's own failures have in `errors`.
pub const CONNECT: &str = "connect";
/// How often the list is read anew. The relay announces no changes.
const LIST_INTERVAL: Duration = Duration::from_secs(120);
/// How long commands wait for the list.
const LIST_DEADLINE: Duration = Duration::from_secs(5);
/// Hints that the list is out of date are taken no more often than this.
const HINT_GAP: Duration = Duration::from_secs(5);
/// T3 may be about to save a new value in place of the one that has just stopped working.
const SIGN_OUT_GRACE: Duration = Duration::from_secs(3);

pub struct Account {
    pub settings: Arc<ConnectSettings>,
    pub stop: CancellationToken,
    /// Made on first use, as it loads the system's trust roots.
    chain: tokio::sync::Mutex<Option<Chain>>,
    /// Held while our dialog is open.
    prompting: tokio::sync::Mutex<()>,
    report: Mutex<Report>,
    wake: Notify,
}

struct Report {
    /// Unset until the first check has ended.
    outcome: Option<(Result<(), Trouble>, Time)>,
    /// Requests for a check, counted so that many can share one.
    wanted: u64,
    have: u64,
    wanted_at: Instant,
    /// Until when commands wait for the first list of a sign-in.
    first_list_due: Instant,
    stamp: Stamp,
    clock_skew: i64,
}

/// For each of T3's sign-in files that exists: when it was last written, and its size.
type Stamp = [Option<(SystemTime, u64)>; 2];

fn stamp(settings: &ConnectSettings) -> Stamp {
    sign_in_files(&settings.home).map(|file| {
        let file = fs::metadata(file).ok()?;
        Some((file.modified().ok()?, file.len()))
    })
}

/// T3 signs out by emptying its file, so a file that vanishes has more likely been moved by an update.
/// The sign-in that we hold is then used for as long as Clerk accepts it.
fn is_removed(engine: &Engine, settings: &ConnectSettings) -> bool {
    match SignIn::read(&settings.home) {
        SignIn::Absent => true,
        SignIn::NoFile => engine
            .credentials
            .read(|stored| stored.account(settings).is_none_or(|record| record.gains.machines.is_none())),
        SignIn::Unclear(_) | SignIn::Present(_) => false,
    }
}

impl Account {
    pub fn start(engine: &Arc<Engine>, settings: Arc<ConnectSettings>) -> Arc<Self> {
        let (now, stamp) = (Instant::now(), stamp(&settings));
        let report = Report {
            outcome: None,
            wanted: 1,
            have: 0,
            wanted_at: now,
            first_list_due: now + LIST_DEADLINE,
            stamp,
            clock_skew: 0,
        };
        let (chain, prompting, wake) = Default::default();
        let stop = engine.stop.child_token();
        let account = Arc::new(Self { settings, stop, chain, prompting, report: Mutex::new(report), wake });
        let (runner, owner) = (account.clone(), engine.clone());
        let run = crate::engine::panics::restarting("T3 Connect", move || runner.clone().run(owner.clone()));
        engine.tasks.spawn(account.stop.clone().run_until_cancelled_owned(run));
        account
    }

    /// Checks the sign-in and reads the list now.
    pub fn refresh(&self) {
        let mut report = self.report.lock();
        (report.wanted, report.wanted_at) = (report.wanted + 1, Instant::now());
        self.wake.notify_one();
    }

    /// For a sign that the list may be out of date, such as a name that it lacks.
    pub fn hint(&self) {
        if self.report.lock().wanted_at.elapsed() > HINT_GAP {
            self.refresh();
        }
    }

    /// Refreshes if T3 has written its file since we last looked.
    pub fn notice_changes(&self) {
        let (stamp, mut report) = (stamp(&self.settings), self.report.lock());
        if std::mem::replace(&mut report.stamp, stamp) != stamp {
            report.first_list_due = Instant::now() + LIST_DEADLINE;
            drop(report);
            self.refresh();
        }
    }

    /// Waits a short while for the checks that have been asked for.
    pub async fn checked(&self, engine: &Engine) {
        let wanted = self.report.lock().wanted;
        self.answered(engine, wanted, Instant::now() + LIST_DEADLINE).await;
    }

    /// Waits a short while for the first check.
    pub async fn settled(&self, engine: &Engine) {
        let deadline = self.report.lock().first_list_due;
        self.answered(engine, 1, deadline).await;
    }

    pub fn lacks_list(&self, engine: &Engine) -> bool {
        let has_file = self.report.lock().stamp.iter().any(Option::is_some);
        has_file && !self.has_list(engine)
    }

    /// Waits for the check of a new sign-in, but only in its first seconds.
    pub async fn first_list(&self, engine: &Engine) {
        let (wanted, deadline) = {
            let report = self.report.lock();
            (report.wanted, report.first_list_due)
        };
        self.answered(engine, wanted, deadline).await;
    }

    async fn answered(&self, engine: &Engine, wanted: u64, deadline: Instant) {
        engine.changes.until(deadline, || (self.report.lock().have >= wanted).then_some(())).await;
    }

    fn record<T>(&self, engine: &Engine, read: impl FnOnce(&Record) -> T) -> Option<T> {
        engine.credentials.read(|stored| stored.account(&self.settings).map(read))
    }

    fn has_list(&self, engine: &Engine) -> bool {
        self.record(engine, |record| record.gains.machines.is_some()) == Some(true)
    }

    async fn chain(&self) -> Result<MappedMutexGuard<'_, Chain>> {
        let mut slot = self.chain.lock().await;
        let chain = slot.take().map_or_else(|| Chain::new(&self.settings), Ok)?;
        Ok(MutexGuard::map(slot, |slot| slot.insert(chain)))
    }

    pub fn session(&self, engine: &Engine, environment_id: &str) -> Option<Session> {
        self.record(engine, |record| record.gains.sessions.get(environment_id).cloned())?
    }

    /// Gets a new session on one of the account's machines, and stores one for threads.
    pub async fn sign_in(&self, engine: &Engine, server: &Server, purpose: Purpose) -> Result<Session> {
        // Each machine tries again and again, and only the next check can find a new sign-in.
        if let Some((Err(trouble), _)) = &self.report.lock().outcome
            && trouble.state == ConnectState::Expired
        {
            return Err(trouble.error.clone());
        }
        let id = &server.environment_id;
        // The account, as long as it lists the machine at this origin.
        let owner = |record: &Record| {
            record
                .gains
                .machine(id)
                .filter(|machine| machine.origin == server.origin())
                .and(record.gains.account.clone())
        };
        let unlinked =
            || Error::new(Code::ConnectAuthFailed, "The machine is no longer linked to this T3 account.");
        let outcome = async {
            let mut chain = self.chain().await?;
            let token = chain.relay_token(engine).await.map_err(|trouble| trouble.error)?;
            let (account, mut relay) =
                (self.record(engine, owner).flatten().ok_or_else(unlinked)?, chain.relay.clone());
            // One slow machine must not keep the others from the relay.
            drop(chain);
            let session = relay.session(&token, server, purpose).await;
            engine.credentials.change(|stored| {
                let record =
                    stored.account_mut(&self.settings).filter(|record| owner(record) == Some(account));
                let record = record.ok_or_else(unlinked)?;
                if session.as_ref().is_err_and(|error| error.code == Code::ConnectApprovalPending) {
                    record.gains.unapproved.insert(id.clone());
                }
                let session = session?;
                record.gains.unapproved.remove(id);
                if purpose == Purpose::Threads {
                    record.gains.sessions.insert(id.clone(), session.clone());
                }
                Ok(session)
            })
        };
        let outcome: Result<Session> = outcome.await;
        if let Err(Error { code: Code::ConnectAuthFailed | Code::T3SignInRequired, .. }) = &outcome {
            self.chain().await?.drop_tokens();
            self.hint();
        }
        outcome
    }

    async fn run(self: Arc<Self>, engine: Arc<Engine>) {
        let schedule = ExponentialBuilder::new().with_max_delay(LIST_INTERVAL).without_max_times();
        let mut delays = schedule.build();
        loop {
            let wanted = self.report.lock().wanted;
            let outcome = self.check(&engine).await;
            engine.review();
            erase::revoked(&engine).await;
            let is_settled = outcome.as_ref().err().is_none_or(|trouble| {
                matches!(trouble.state, ConnectState::SignedOut | ConnectState::Expired)
            });
            if is_settled {
                delays = schedule.build();
            }
            self.publish(&engine, outcome, wanted);
            let delay = delays.next().filter(|_| !is_settled).unwrap_or(LIST_INTERVAL);
            // A wake-up can be left over from a request that this check has answered.
            while self.report.lock().wanted == wanted
                && tokio::time::timeout(delay, self.wake.notified()).await.is_ok()
            {}
        }
    }

    fn publish(&self, engine: &Arc<Engine>, outcome: Result<(), Trouble>, wanted: u64) {
        let (before, awaited) = {
            let mut report = self.report.lock();
            let before = report.outcome.replace((outcome.clone(), Time::now())).map(|(before, _)| before);
            (before, std::mem::replace(&mut report.have, wanted) != wanted)
        };
        let changed = before.as_ref() != Some(&outcome);
        match (&before, &outcome) {
            (Some(Err(_)), Ok(())) => {
                for link in engine.all_links() {
                    if matches!(&link.place, Place::Connect { settings, .. } if *settings == self.settings) {
                        link.start_afresh();
                    }
                }
            }
            (_, Err(trouble)) if changed && self.is_saved(engine) => {
                tracing::info!("T3 Connect: {}", trouble.error)
            }
            _ => {}
        }
        if changed || awaited {
            engine.changes.announce();
        }
    }

    /// Reads the list. A sign-out is believed only when it is seen twice.
    async fn check(&self, engine: &Engine) -> Result<(), Trouble> {
        let is_sign_out = |outcome: &Result<(), Trouble>| {
            outcome.as_ref().is_err_and(|trouble| trouble.state == ConnectState::SignedOut)
        };
        let mut outcome = self.list(engine).await;
        if is_sign_out(&outcome) && self.has_list(engine) {
            tokio::time::sleep(SIGN_OUT_GRACE).await;
            outcome = self.list(engine).await;
        }
        if is_sign_out(&outcome) {
            let removed = is_removed(engine, &self.settings);
            self.chain.lock().await.take();
            engine.credentials.change(|stored| match removed {
                true => stored.forget_account(&self.settings),
                false => drop(stored.saw_account(&self.settings, None)),
            });
        }
        outcome
    }

    async fn list(&self, engine: &Engine) -> Result<(), Trouble> {
        if is_removed(engine, &self.settings) {
            return Err(Trouble::not_signed_in());
        }
        let mut chain = self.chain().await?;
        let outcome = chain.list(engine).await;
        self.report.lock().clock_skew = chain.relay.clock_skew();
        let is_remote = config::is_remote(&self.settings.relay);
        outcome.map_err(|Trouble { state, error }| Trouble {
            state,
            error: if is_remote { network::explain(engine, error) } else { error },
        })
    }
}

/// Keeps up with the sign-ins that no caller's configuration names at the moment.
pub fn tend_unused(engine: &Arc<Engine>, is_used: impl Fn(&ConnectSettings) -> bool) {
    let all: Vec<_> = engine
        .credentials
        .read(|stored| stored.accounts.iter().map(|record| record.settings.clone()).collect());
    for settings in all.iter().filter(|settings| !is_used(settings)) {
        match SignIn::read(&settings.home) {
            SignIn::Present(saved) => engine.credentials.change(|stored| {
                stored.saw_sign_in(settings, &saved.fingerprint());
            }),
            SignIn::NoFile | SignIn::Unclear(_) => {}
            SignIn::Absent => engine.spawn(forget_if_still_absent(engine.clone(), settings.clone())),
        }
    }
}

async fn forget_if_still_absent(engine: Arc<Engine>, settings: ConnectSettings) {
    tokio::time::sleep(SIGN_OUT_GRACE).await;
    if matches!(SignIn::read(&settings.home), SignIn::Absent) {
        engine.credentials.change(|stored| stored.forget_account(&settings));
        engine.erase_revoked();
    }
}
