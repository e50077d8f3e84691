//! `doctor`.

use std::time::Duration;

use futures_util::future::join_all;
use t3threads_api::{
    Code, Error, Result, Time, VERSION,
    command::Handle,
    commands::{Check, Diagnosis, Doctor, Verdict},
    config::{Config, LOCAL, Place},
    time,
    wire::Host,
};
use t3threads_t3::{Cli, Connection, Server, TESTED_WITH, clock};

use super::{Call, unreadable::Unreadable};
use crate::{
    fleet::{Fleet, Member, Reached},
    link::network,
    machine::Machine,
};

const DEADLINE: Duration = Duration::from_secs(10);
/// How many unreadable values one check names.
const MOST_NAMED: usize = 10;

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: impl Into<String>, status: Verdict, detail: impl Into<String>) {
        self.0.push(Check { name: name.into(), status, detail: detail.into() });
    }

    fn add_outcome(&mut self, name: impl Into<String>, outcome: Result<String>, if_failed: Verdict) {
        match outcome {
            Ok(detail) => self.add(name, Verdict::Ok, detail),
            Err(error) => self.add(name, if_failed, error.message),
        }
    }
}

impl Handle<Doctor> for Call {
    async fn handle(&self, input: Doctor) -> Result<Diagnosis> {
        let mut checks = Checks::default();
        match self.diagnose(input.env.as_deref().unwrap_or(LOCAL), &mut checks).await {
            Ok(diagnosis) => {
                let healthy = checks.0.iter().all(|check| check.status == Verdict::Ok);
                Ok(Diagnosis { healthy, checks: checks.0, ..diagnosis })
            }
            Err(error) => Err(error.with("checks", checks.0)),
        }
    }
}

impl Call {
    async fn diagnose(&self, env: &str, checks: &mut Checks) -> Result<Diagnosis> {
        let status = &self.engine.status;
        let host = if status.host == Host::App { "the app" } else { "headless" };
        checks.add(
            "engine",
            Verdict::Ok,
            format!("{VERSION}, {host}, process {}, on {}", status.pid, status.socket.display()),
        );
        if let Some(error) = &*self.engine.work.import_failure.lock() {
            checks.add("import", Verdict::Failed, &error.message);
        }
        self.check_storage(checks).await;
        let config = self.check_config(checks)?;
        let fleet = self.fleet().await?;
        self.check_access(&fleet, &config, checks).await;
        checks.0.extend(t3threads_agents::check(&self.caller, &self.engine.state).await);
        let chosen = fleet.named(env)?;
        self.report("Checking each machine", 0, None);
        let visit = async |member: &Member| {
            // A socket outlives its token, so a live connection proves nothing about the session.
            if let Some(connection) = member.link.machine().and_then(|machine| machine.live())
                && let Ok(None) = connection.server.check(&connection.credential()).await
            {
                connection.close(Error::new(Code::AuthFailed, "T3 has ended the session."));
            }
            member.link.retry_now();
            self.reach_one(member).await
        };
        let (ours, others): (Vec<_>, Vec<_>) = join_all(fleet.members.iter().map(visit))
            .await
            .into_iter()
            .partition(|one| one.name == chosen.name);
        let reached = &ours[0];
        self.check_links(reached, checks).await;
        let (cut_off, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|other| {
            other.connection.as_ref().is_err_and(|error| error.code == Code::NetworkOffline)
        });
        let mut offline: Vec<_> =
            cut_off.iter().filter_map(|other| Some(other.failure()?.on(&other.name))).collect();
        network::say_once(&mut offline);
        offline.into_iter().for_each(|error| checks.add(error.environment, Verdict::Failed, error.message));
        for other in &others {
            let outcome = other.live().map(|live| describe(&live.server));
            checks.add_outcome(format!("machine {}", other.name), outcome, Verdict::Failed);
            if let Ok(connection) = &other.connection {
                check_clock(&other.name, &connection.server, checks);
            }
        }
        for one in ours.iter().chain(&others) {
            if let Some(machine) = &one.machine {
                checks.add_outcome(format!("index {}", one.name), index(machine), Verdict::Warning);
                check_understanding(&one.name, machine, checks);
                check_lost_threads(&one.name, machine, checks);
            }
        }

        checks.add("tested with", Verdict::Ok, format!("T3 {TESTED_WITH}"));

        let connection = reached.live()?;
        let machine = reached.stored()?;
        let model = tokio::time::timeout(DEADLINE, connection.settings()).await;
        let model = model.unwrap_or_else(|_| {
            Err(Error::new(Code::RequestFailed, "T3 did not give its settings. Restart T3."))
        });
        if let Err(error) = &model {
            checks.add("settings", Verdict::Warning, &error.message);
        }
        let jev_configured =
            self.caller.jev_key.is_some() || crate::models::key::is_stored(&self.engine).await;
        let context = reached.context(machine);
        let mirror = machine.mirror();
        Ok(Diagnosis {
            context,
            origin: connection.server.origin().into(),
            authenticated: true,
            projects: mirror.facts.projects.len(),
            threads: mirror.threads.values().filter(|entry| entry.is_listed(false)).count(),
            text_generation_model: model.map(|settings| settings.text_generation_model()).unwrap_or_default(),
            jev_configured,
            watcher_state_directory: self.engine.state.path().into(),
            healthy: false,
            checks: Vec::new(),
        })
    }

    async fn check_storage(&self, checks: &mut Checks) {
        let found = match Unreadable::find(&self.engine).await {
            Ok(found) => found,
            Err(error) => return checks.add("stored data", Verdict::Failed, error.message),
        };
        let kinds = [
            (
                "damaged database",
                Verdict::Warning,
                found.damaged_files,
                "The database was repaired. What could not be read may still be in",
            ),
            (
                "credentials",
                Verdict::Failed,
                found.credentials,
                "Pair or sign in again where a machine is missing. These parts of credentials.json cannot be decoded:",
            ),
            (
                "stored work",
                Verdict::Failed,
                found.work,
                "These messages and watchers cannot be decoded, so they are not sent and do not fire:",
            ),
            (
                "stored threads",
                Verdict::Warning,
                found.threads,
                "These values in the copy cannot be decoded:",
            ),
        ];
        for (name, verdict, places, problem) in kinds {
            if places.is_empty() {
                continue;
            }
            let mut named = places[..places.len().min(MOST_NAMED)].join(", ");
            if places.len() > MOST_NAMED {
                named += &format!(" and {} more", places.len() - MOST_NAMED);
            }
            let detail =
                format!("{problem} {named}. That is kept until you run `t3threads erase --unreadable`.");
            checks.add(name, verdict, detail);
        }
    }

    fn check_config(&self, checks: &mut Checks) -> Result<Config> {
        let file = self.caller.config.display();
        let config = Config::load(&self.caller)
            .inspect_err(|error| checks.add("config", Verdict::Failed, &error.message))?;
        match (config.exists, config.ignored_keys.join(", ")) {
            (false, _) => {
                checks.add("config", Verdict::Ok, format!("None at {file}, so only this machine is used"))
            }
            (true, keys) if keys.is_empty() => checks.add("config", Verdict::Ok, file.to_string()),
            (true, keys) => {
                let detail = format!(
                    "{file} has keys that mean nothing to t3threads: {keys}. Machines go under `environments`."
                );
                checks.add("config", Verdict::Warning, detail);
            }
        }
        Ok(config)
    }

    /// The ways in that need no configuration. Those that are not in use are passed over.
    async fn check_access(&self, fleet: &Fleet, config: &Config, checks: &mut Checks) {
        if let Some(account) = fleet.account.as_ref().filter(|account| account.is_saved(&self.engine)) {
            account.refresh();
            account.checked(&self.engine).await;
            let status = account.status(&self.engine);
            checks.add(
                "connect",
                if status.error.is_some() { Verdict::Warning } else { Verdict::Ok },
                status.message,
            );
            if let Some(difference) = clock::difference(-account.clock_skew()) {
                let detail =
                    format!("This computer's clock is {difference} T3 Connect's. Turn on network time here.");
                checks.add("clock", Verdict::Warning, detail);
            }
        }
        for pairing in self.engine.credentials.read(|stored| stored.pairings.clone()) {
            if let Some(warning) = pairing.warning(Time::now()) {
                checks.add(format!("pairing {}", pairing.name), Verdict::Warning, warning);
            }
        }
        for name in
            config.exclude.iter().filter(|name| fleet.left_out.iter().all(|listed| !listed.answers_to(name)))
        {
            checks.add(
                "exclude",
                Verdict::Warning,
                format!("No machine is called {name:?}, so it leaves nothing out. Correct config.json."),
            );
        }
    }

    /// T3, its CLI and the session, as far as the first that makes the rest moot.
    async fn check_links(&self, reached: &Reached, checks: &mut Checks) {
        let place = &reached.link.place;
        let server = match (&reached.connection, place) {
            (Ok(connection), _) => Ok(connection.server.clone()),
            (Err(error), _)
                if matches!(
                    error.code,
                    Code::ServerUnreachable | Code::UnsupportedServer | Code::NetworkOffline
                ) =>
            {
                Err(error.clone())
            }
            (Err(_), Place::Home { path, .. }) => Server::in_home(path).await,
            (Err(_), _) => Server::at(&place.address()).await,
        };
        checks.add_outcome("t3", server.as_ref().map(describe).map_err(Clone::clone), Verdict::Failed);
        let Ok(server) = server else { return };
        check_clock(&reached.name, &server, checks);
        if let Place::Home { path, command } = place {
            let cli = Cli::find(path, command.as_deref(), &server.version, &self.caller.programs).await;
            // With a session in hand, the CLI is needed only to renew it.
            let if_missing = if reached.connection.is_ok() { Verdict::Warning } else { Verdict::Failed };
            let paired =
                self.engine.credentials.read(|stored| stored.pairing(&server.environment_id).is_some());
            let found = match cli {
                Err(_) if paired && reached.connection.is_ok() => {
                    Ok("None matches, and a pairing stands in for it".into())
                }
                cli => cli.map(|cli| cli.to_string()),
            };
            checks.add_outcome("cli", found, if_missing);
        }
        match &reached.connection {
            Ok(connection) => checks.add_outcome("session", session(connection).await, Verdict::Warning),
            Err(error) if error.code == Code::MatchingCliRequired => {}
            Err(error) => checks.add("session", Verdict::Failed, &error.message),
        }
    }
}

fn describe(server: &Server) -> String {
    format!("T3 {} at {}, protocol {}", server.version, server.origin(), server.protocol as u8)
}

fn check_clock(name: &str, server: &Server, checks: &mut Checks) {
    if let Some(difference) = clock::difference(server.clock_skew()) {
        let detail = format!("Its clock is {difference} this computer's. Turn on network time on both.");
        checks.add(format!("clock {name}"), Verdict::Warning, detail);
    }
}

/// Names what a machine's T3 has sent that we do not know. No thread text is among it.
fn check_understanding(name: &str, machine: &Machine, checks: &mut Checks) {
    let mirror = machine.mirror();
    let mut met = mirror.unrecognised.clone();
    // Stored rows can be from before the engine started.
    for stored in mirror.threads.values().filter_map(|entry| entry.row.unrecognised.clone()) {
        met.entry(stored).or_insert(1);
    }
    if !met.is_empty() {
        let names: Vec<_> = met.iter().map(|(name, count)| format!("{name} ({count}×)")).collect();
        let detail = format!(
            "T3 {} has sent what this t3threads does not know: {}. Update t3threads, or report this line.",
            mirror.facts.server_version,
            names.join(", ")
        );
        checks.add(format!("unknown {name}"), Verdict::Warning, detail);
    }
}

fn check_lost_threads(name: &str, machine: &Machine, checks: &mut Checks) {
    let lost = machine.mirror().threads.values().filter(|entry| entry.lost_at.is_some()).count();
    if lost > 0 {
        let detail = format!(
            "Threads that are no longer in T3, and kept here: {lost}. `t3threads list --archived --env {name}` \
             marks them, and `t3threads erase --machine {name}` erases them."
        );
        checks.add(format!("kept {name}"), Verdict::Ok, detail);
    }
}

async fn session(connection: &Connection) -> Result<String> {
    let grant = connection.server.check(&connection.credential()).await?;
    let grant = grant
        .ok_or_else(|| Error::new(Code::AuthFailed, "T3 has just ended the session. Run doctor again."))?;
    let left = grant
        .expires_at
        .map(|end| format!(", for another {}", time::roughly(end.since(connection.server.now()))));
    Ok(format!("{}{}", grant.scopes.join(" "), left.unwrap_or_default()))
}

fn index(machine: &Machine) -> Result<String> {
    machine.save_failure().map_or(Ok(()), Err)?;
    let mirror = machine.mirror();
    let entries = || mirror.threads.values().filter(|entry| entry.lost_at.is_none());
    if let Some((entry, failure)) = entries().find_map(|entry| Some((entry, entry.fetch.failure.as_ref()?))) {
        return Err(Error::new(
            failure.0.code.clone(),
            format!("Cannot copy thread {}. {}", entry.row.id, failure.0.message),
        ));
    }
    let held = entries().filter(|entry| entry.has_conversation()).count();
    let lost = entries().filter(|entry| !entry.is_behind() && !entry.has_conversation()).count();
    let lost = if lost > 0 { format!("; {lost} were archived before they could be") } else { String::new() };
    Ok(format!("{held} of {} threads copied{lost}", entries().count()))
}
