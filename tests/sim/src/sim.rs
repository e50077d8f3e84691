//! The handle on a simulator: its lifecycle, credentials, faults, and what it has observed.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::auth::{self, Kind};
use crate::script::Journal;
use crate::server::{Server, Shared, lock};
use crate::world::{At, World};
use crate::{Arrival, Backup, Faults, Protocol, Session, home};

/// A simulated T3 Code server. Every method blocks, and dropping it stops the server.
pub struct Sim {
    pub(crate) shared: Arc<Shared>,
    home: PathBuf,
    process: Mutex<Process>,
}

#[derive(Default)]
struct Process {
    server: Option<Server>,
    port: u16,
    /// The turns that were under way when the server went down.
    orphans: Vec<At>,
}

fn listen(port: u16) -> std::io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

fn port_of(listener: &TcpListener) -> u16 {
    listener.local_addr().expect("a bound listener").port()
}

impl Sim {
    /// Starts an empty server, and writes its discovery files and `t3` command into `home`.
    pub fn start(protocol: Protocol, home: &Path) -> Sim {
        let world = World::new(protocol, home, home::environment_id(home));
        home::install_cli(home, protocol);
        let sim = Sim { shared: Arc::new(Shared::new(world)), home: home.into(), process: Mutex::default() };
        sim.restart();
        sim
    }

    /// Starts a second server on a copy of this one's `userdata`, so with its id and its threads.
    pub fn copy_to(&self, home: &Path) -> Sim {
        home::write(&home.join("userdata/environment-id"), &self.environment_id());
        let copy = Sim::start(self.protocol(), home);
        copy.restore(self.back_up());
        copy.restart();
        copy
    }

    /// Makes it report another's home, as a cloned computer does.
    pub fn report_home(&self, home: &Path) {
        self.shared.write(|world| world.home = home.into());
    }

    /// Starts again as T3 does after its `environment-id` file was deleted.
    pub fn restart_with_new_id(&self) {
        self.stop();
        std::fs::remove_file(self.home.join("userdata/environment-id")).expect("the home has an id");
        self.shared.write(|world| world.environment_id = home::environment_id(&self.home));
        self.restart_on_same_port();
    }

    /// A second address of the same server, as a tunnel gives.
    pub fn second_origin(&self) -> String {
        self.origin().replace("127.0.0.1", "localhost")
    }

    pub fn protocol(&self) -> Protocol {
        self.shared.read(|world| world.protocol)
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Where the server listens, or last listened.
    pub fn origin(&self) -> String {
        home::origin(lock(&self.process).port)
    }

    pub fn environment_id(&self) -> String {
        self.shared.read(|world| world.environment_id.clone())
    }

    /// Makes it pass for another T3, as after its home was wiped.
    pub fn change_identity(&self) {
        self.shared.write(|world| world.environment_id = crate::new_id());
    }

    pub fn version(&self) -> String {
        self.protocol().server_version().into()
    }

    /// Exits cleanly, which removes the runtime file.
    pub fn stop(&self) {
        self.shut_down(true);
        std::fs::remove_file(home::runtime_file(&self.home)).ok();
    }

    /// Dies, leaving a runtime file whose process is not alive.
    pub fn kill(&self) {
        self.shut_down(false);
        let process = lock(&self.process);
        home::write_runtime_file(
            &self.home,
            home::DEAD_PID,
            process.port,
            self.shared.read(|world| world.started_at),
        );
    }

    /// Starts again on another port with the same data, stopping first if need be.
    pub fn restart(&self) {
        let old = lock(&self.process).port;
        let mut listeners = std::iter::repeat_with(|| listen(0).expect("a free port"));
        let listener = listeners.find(|listener| port_of(listener) != old).expect("an endless supply");
        self.stop();
        self.boot(listener);
    }

    pub fn restart_on_same_port(&self) {
        self.stop();
        let port = lock(&self.process).port;
        // A child that another test has forked, but not yet started, still holds the old listener.
        let deadline = Instant::now() + Duration::from_secs(5);
        loop {
            match listen(port) {
                Ok(listener) => return self.boot(listener),
                Err(error) => assert!(Instant::now() < deadline, "cannot listen on {port} again: {error}"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Starts again as a release that speaks protocol 2. It has the threads, but not their command ids.
    pub fn upgrade(&self) {
        self.stop();
        self.shared.write(|world| {
            world.protocol = Protocol::Two;
            world.receipts.clear();
        });
        home::install_cli(&self.home, Protocol::Two);
        self.restart();
    }

    pub fn back_up(&self) -> Backup {
        self.shared.read(World::back_up)
    }

    /// Stops, and goes back to an earlier database.
    pub fn restore(&self, backup: Backup) {
        self.stop();
        lock(&self.process).orphans = self.shared.write(|world| {
            world.restore(backup);
            world.unfinished_turns()
        });
    }

    fn shut_down(&self, clean: bool) {
        let mut process = lock(&self.process);
        if let Some(server) = process.server.take() {
            server.stop(clean);
            process.orphans = self.shared.read(World::unfinished_turns);
        }
    }

    fn boot(&self, listener: TcpListener) {
        let mut process = lock(&self.process);
        self.shared.write(|world| {
            process.orphans.drain(..).for_each(|turn| world.abandon(turn));
            world.abandon_set_ups();
            world.started_at = world.now();
        });
        process.port = port_of(&listener);
        process.server = Some(Server::start(self.shared.clone(), listener));
        home::write_runtime_file(
            &self.home,
            home::live_pid(),
            process.port,
            self.shared.read(|world| world.started_at),
        );
    }

    /// A bearer token with every scope.
    pub fn issue_token(&self, label: &str) -> String {
        let scopes = auth::all_scopes(self.protocol());
        self.shared.auth.issue(Kind::Session, Some(label.into()), scopes, auth::SESSION_LIFETIME).secret
    }

    /// A link whose code works once.
    pub fn pairing_link(&self) -> String {
        let code = self.shared.auth.issue(
            Kind::Pairing,
            None,
            auth::pairing_scopes(self.protocol()),
            auth::SHORT_LIFETIME,
        );
        format!("{}/pair#token={}", self.origin(), code.secret)
    }

    /// Makes the server report its load, with half its memory free. `busy` runs from 0 to 1.
    pub fn set_load(&self, cores: u32, busy: f64) {
        self.shared.write(|world| {
            world.load = Some(serde_json::json!({
                "sampledAt": world.now(), "cpuUtilization": busy, "cpuCount": cores,
                "availableMemoryBytes": 16_u64 << 30, "totalMemoryBytes": 32_u64 << 30,
            }));
        });
    }

    /// Moves a branch to another commit, in every project.
    pub fn set_commit(&self, branch: &str, commit: &str) {
        self.shared.write(|world| world.commits.insert(branch.into(), commit.into()));
    }

    /// The sessions that are neither revoked nor expired, oldest first.
    pub fn sessions(&self) -> Vec<Session> {
        let sessions = self.shared.auth.sessions().into_iter();
        sessions
            .map(|it| Session { id: it.id, label: it.label.unwrap_or_default(), scopes: it.scopes })
            .collect()
    }

    pub fn revoke_all_sessions(&self) {
        for session in self.shared.auth.sessions() {
            self.shared.auth.remove(Kind::Session, &session);
        }
    }

    /// Overrides the lifetime of later sessions, whatever their clients ask for.
    pub fn set_session_lifetime(&self, lifetime: Duration) {
        self.shared.auth.set_overrides(|overrides| overrides.session_lifetime = Some(lifetime));
    }

    /// How often the `t3` command has run, `--version` included.
    pub fn cli_calls(&self) -> usize {
        self.shared.auth.cli_calls()
    }

    /// `GET /path?query`, `POST /path` and `RPC tag`, in order. Pings and acks are left out.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.shared.traffic).requests.clone()
    }

    pub fn clear_requests(&self) {
        lock(&self.shared.traffic).requests.clear();
    }

    pub fn open_sockets(&self) -> usize {
        lock(&self.shared.traffic).sockets.len()
    }

    /// The most HTTP thread reads ever in flight at once. They overlap only if a fault slows them.
    pub fn most_concurrent_reads(&self) -> usize {
        lock(&self.shared.traffic).most_reads
    }

    /// Drops every WebSocket without a close frame.
    pub fn cut_sockets(&self) {
        lock(&self.shared.traffic).sockets.clear();
    }

    /// Leaves every WebSocket open and silent for good, as a lost network does. New ones work.
    pub fn strand_sockets(&self) {
        self.shared.write(|world| world.network += 1);
    }

    /// Every message that clients have sent, in order. A repeat of a known command id is left out.
    pub fn arrivals(&self) -> Vec<Arrival> {
        self.shared.read(|world| world.arrivals.clone())
    }

    /// Has the agent note what it hears and does, and write the files that `EDIT` names.
    pub fn keep_journal(&self, journal: Journal) {
        self.shared.write(|world| world.journal = Some(journal));
    }

    pub fn faults<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let (result, skew) = self.shared.write(|world| {
            let result = change(&mut world.faults);
            world.quiet_until = world.quiet_until.min(Instant::now() + world.faults.start_delay);
            (result, world.skew())
        });
        self.shared.auth.set_overrides(|overrides| overrides.skew = skew);
        result
    }
}

// Tests share a simulator between threads.
const _: fn(&Sim) -> &(dyn Send + Sync) = |sim| sim;

impl Drop for Sim {
    fn drop(&mut self) {
        self.stop();
    }
}
