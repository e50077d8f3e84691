//! The engine as the app sees it: a board that follows every change, and the user's commands.

pub mod announcer;
mod backlog;
pub mod banner;
mod board;
mod card;
mod choices;
mod conversation;
mod look;
mod machines;
mod marks;
mod opening;
mod related;
pub(crate) mod timeline;

use std::sync::Arc;

pub use board::Board;
use serde_json::{Map, Value, value::RawValue};
use t3threads_api::{
    Result,
    caller::{Caller, Kind},
    command::Handle,
    commands::{self, MachineState},
    desk::queries::{self, Retry},
    wire,
};

use crate::{
    Engine,
    commands::Call,
    engine::panics,
    fleet::{self, Fleet, Member},
};

#[derive(Clone)]
pub struct Desk {
    engine: Arc<Engine>,
    caller: Caller,
    jobs: Arc<related::Jobs>,
}

impl Desk {
    /// Keeps the user's machines connected from now on.
    pub fn open(engine: Arc<Engine>, caller: &Caller) -> Self {
        engine.adopt(caller);
        Self { engine, caller: Caller { kind: Kind::Person, ..caller.surroundings() }, jobs: Arc::default() }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether the thread of this reference is known to have been deleted in T3.
    pub fn is_deleted(&self, reference: &str) -> bool {
        let Some((_, id)) = reference.split_once(':') else { return false };
        let machines = self.engine.machines();
        machines.iter().any(|machine| machine.mirror().facts.deleted.iter().any(|(deleted, _)| deleted == id))
    }

    /// Runs a public command or one of the windows' own queries, as the user.
    pub async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<Box<RawValue>> {
        let run = async {
            match commands::find(name) {
                Some(_) => self.begin().run(name, arguments).await,
                None => queries::dispatch(self, name, arguments).await,
            }
        };
        panics::contain("a command", run).await.flatten()
    }

    fn begin(&self) -> Call {
        Call::new(self.engine.clone(), wire::Call { caller: self.caller.clone(), ..Default::default() }).0
    }

    async fn fleet(&self) -> Result<Fleet> {
        Fleet::of(&self.engine, &self.caller).await
    }
}

/// Each machine once.
fn distinct(fleet: Fleet) -> Vec<Member> {
    fleet::distinct(fleet.members, |member| {
        Some((member.machine()?.id.clone(), member.state() == MachineState::Live))
    })
}

impl Handle<Retry> for Desk {
    async fn handle(&self, _: Retry) -> Result<()> {
        let fleet = self.fleet().await?;
        fleet
            .members
            .iter()
            .filter(|member| member.state() == MachineState::Offline)
            .for_each(|member| member.link.retry_now());
        self.engine.changes.announce();
        Ok(())
    }
}
