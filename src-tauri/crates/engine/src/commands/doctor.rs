//! `doctor`.

use std::time::Duration;

use futures_util::future::join_all;
use t3threads_api::{
    Code, Error, Result, VERSION,
    command::Handle,
    commands::{Check, Diagnosis, Doctor, Verdict},
    config::{Config, LOCAL, Place},
    time,
    wire::Host,
};
use t3threads_t3::{Cli, Connection, Server};

use super::Call;
use crate::{
    fleet::{Member, Reached},
    machine::Machine,
};

/// Smaller differences between clocks break nothing.
const SKEW_LIMIT: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(10);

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
        self.check_config(checks)?;

        let fleet = self.fleet().await?;
        let chosen = fleet.named(env)?;
        self.report("Checking each machine", 0, None);
        let visit = async |member: &Member| {
            // A socket outlives its token, so a live connection proves nothing about the session.
            if let Some(connection) = member.link.machine().and_then(|machine| machine.live())
                && let Ok(None) = connection.server.check(connection.token()).await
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
            }
        }

        let connection = reached.live()?;
        let machine = reached.stored()?;
        let model = tokio::time::timeout(DEADLINE, connection.settings()).await;
        let model = model.unwrap_or_else(|_| {
            Err(Error::new(Code::RequestFailed, "T3 did not give its settings. Restart T3."))
        });
        if let Err(error) = &model {
            checks.add("settings", Verdict::Warning, &error.message);
        }
        let context = reached.context(machine);
        let mirror = machine.mirror();
        Ok(Diagnosis {
            context,
            origin: connection.server.origin().into(),
            authenticated: true,
            projects: mirror.facts.projects.len(),
            threads: mirror.threads.values().filter(|entry| entry.is_listed(false)).count(),
            text_generation_model: model.map(|settings| settings.text_generation_model()).unwrap_or_default(),
            jev_configured: self.caller.has_typesafe_key,
            watcher_state_directory: self.engine.state.path().into(),
            healthy: false,
            checks: Vec::new(),
        })
    }

    fn check_config(&self, checks: &mut Checks) -> Result<()> {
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
        Ok(())
    }

    /// T3, its CLI and the session, as far as the first that makes the rest moot.
    async fn check_links(&self, reached: &Reached, checks: &mut Checks) {
        let place = &reached.link.place;
        let server = match (&reached.connection, place) {
            (Ok(connection), _) => Ok(connection.server.clone()),
            (Err(error), _) if matches!(error.code, Code::ServerUnreachable | Code::UnsupportedServer) => {
                Err(error.clone())
            }
            (Err(_), Place::Home { path, .. }) => Server::in_home(path).await,
            (Err(_), Place::Url { origin, .. }) => Server::at(origin).await,
        };
        checks.add_outcome("t3", server.as_ref().map(describe).map_err(Clone::clone), Verdict::Failed);
        let Ok(server) = server else { return };
        check_clock(&reached.name, &server, checks);
        if let Place::Home { path, command } = place {
            let cli = Cli::find(path, command.as_deref(), &server.version, &self.caller.programs).await;
            // With a session in hand, the CLI is needed only to renew it.
            let if_missing = if reached.connection.is_ok() { Verdict::Warning } else { Verdict::Failed };
            checks.add_outcome("cli", cli.map(|cli| cli.to_string()), if_missing);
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
    let skew = Duration::from_millis(server.clock_skew.unsigned_abs() + 500);
    if skew > SKEW_LIMIT {
        let direction = if server.clock_skew > 0 { "ahead of" } else { "behind" };
        let detail = format!(
            "Its clock is {} {direction} this computer's. Turn on network time on both.",
            time::roughly(skew)
        );
        checks.add(format!("clock {name}"), Verdict::Warning, detail);
    }
}

async fn session(connection: &Connection) -> Result<String> {
    let grant = connection.server.check(connection.token()).await?;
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
    let entries = || mirror.threads.values();
    if let Some((entry, failure)) = entries().find_map(|entry| Some((entry, entry.fetch.failure.as_ref()?))) {
        return Err(Error::new(
            failure.0.code.clone(),
            format!("Cannot copy thread {}. {}", entry.row.id, failure.0.message),
        ));
    }
    let held = entries().filter(|entry| entry.has_conversation()).count();
    let lost = entries().filter(|entry| !entry.is_behind() && !entry.has_conversation()).count();
    let lost = if lost > 0 { format!("; {lost} were archived before they could be") } else { String::new() };
    Ok(format!("{held} of {} threads copied{lost}", mirror.threads.len()))
}
