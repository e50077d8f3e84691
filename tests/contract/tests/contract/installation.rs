//! A T3 server and a user who runs t3threads beside it. Cases share them, since T3 takes seconds to start.

use std::{
    path::PathBuf,
    sync::{Mutex, OnceLock, PoisonError},
};

use t3_sim::{Protocol, Sim, script::Journal};
use t3threads_contract::{Client, RealT3, Setup, scripted_codex};
use t3threads_e2e::{User, eventually};

pub enum Target {
    Real(PathBuf),
    Simulated(Protocol),
}

pub enum Server {
    Real(Box<RealT3>),
    Simulated(Sim),
}

pub struct Installation {
    pub server: Server,
    pub client: Client,
    pub journal: Journal,
    /// Last, because its home holds the server's files.
    pub user: User,
}

/// Each is started when a case first needs it.
pub struct Installations {
    target: Target,
    shared: OnceLock<Installation>,
    exclusive: Mutex<Option<Installation>>,
}

impl Installations {
    pub fn new(target: Target) -> Self {
        Self { target, shared: OnceLock::new(), exclusive: Mutex::default() }
    }

    pub fn with<T>(&self, alone: bool, case: impl FnOnce(&Installation) -> T) -> T {
        let start = || Installation::start(&self.target);
        if !alone {
            return case(self.shared.get_or_init(start));
        }
        let mut exclusive = self.exclusive.lock().unwrap_or_else(PoisonError::into_inner);
        // A case that panics drops its installation, so the next does not inherit a broken one.
        let installation = exclusive.take().unwrap_or_else(start);
        let outcome = case(&installation);
        *exclusive = Some(installation);
        outcome
    }
}

impl Installation {
    fn start(target: &Target) -> Self {
        let user = User::default();
        let journal = Journal(user.path("journal.jsonl"));
        let (client, server) = match target {
            Target::Real(program) => {
                let home = user.path(".t3");
                let providers = scripted_codex(&home, &journal.0);
                let mut variables = user.variables();
                // A T3 that is a script needs to find its Node.js.
                variables.extend(std::env::var("PATH").map(|path| ("PATH".into(), path)));
                let t3 = RealT3::start(Setup { program: program.clone(), home, variables, providers });
                (t3.client.clone(), Server::Real(Box::new(t3)))
            }
            Target::Simulated(protocol) => {
                let t3 = user.local(*protocol);
                t3.keep_journal(journal.clone());
                let client =
                    Client { protocol: *protocol, origin: t3.origin(), token: t3.issue_token("tests") };
                (client, Server::Simulated(t3))
            }
        };
        let installation = Self { server, client, journal, user };
        installation.await_provider();
        installation
    }

    pub fn restart_t3(&self) {
        match &self.server {
            Server::Real(t3) => t3.crash_and_restart(),
            Server::Simulated(t3) => {
                t3.kill();
                t3.restart_on_same_port();
            }
        }
        self.await_provider();
    }

    /// Also signs t3threads in, which locks T3's database and so must not overlap a case.
    fn await_provider(&self) {
        eventually("T3 has asked the agent for its models", || {
            let models = User::outcome(&mut self.user.json(&["models"])).unwrap_or_default();
            models["results"][0]["models"].as_array().is_some_and(|models| !models.is_empty())
        });
    }
}
