//! Keeps a link from taking a copy of a T3 for the original. Both report one environment id.

use std::sync::Arc;

use t3threads_api::{Code, Error, Result, config::Place};
use t3threads_t3::{Connection, Credential, Server};
use tokio::time::Instant;

use super::{ANSWER_DEADLINE, CONNECT_DEADLINE, Health, Link, Phase, connecting, sign_in};
use crate::{
    Engine,
    machine::{Machine, identity::Process},
};

impl Link {
    /// The checks that need no session. Signing in to a copied home would replace the original's session.
    pub(super) async fn check_before_sign_in(
        &self,
        engine: &Arc<Engine>,
        machine: &Arc<Machine>,
    ) -> Result<()> {
        // The first server that is followed keeps the id, so that must not be left to a race.
        if machine.identity().addresses.is_empty()
            && let Some(first) = engine.first_link_to(&machine.id).filter(|first| first.place != self.place)
        {
            let has_settled = || (!matches!(first.health(), Health::Connecting(_))).then_some(());
            let deadline = first.answer_due().unwrap_or(Instant::now() + CONNECT_DEADLINE / 2);
            engine.changes.until(deadline, has_settled).await;
        }
        if let Place::Home { path, .. } = &self.place
            && let Some(original) = engine.original_home(path, &machine.id)
        {
            return Err(self.refuse(engine, machine, &original).await);
        }
        self.attach(machine);
        if !self.may_be_copy() {
            engine.set_machine_at(&self.place, Some(&machine.id)).await;
        }
        Ok(())
    }

    /// For the link that is about to drive the machine.
    pub(super) async fn check_driver(
        &self,
        engine: &Arc<Engine>,
        machine: &Arc<Machine>,
        connection: &Connection,
    ) -> Result<()> {
        let ready_at = connection.ready_at().await?;
        let identity = machine.identity();
        let is_described = ready_at == identity.process.ready_at && identity.process.installation.is_some();
        let process = if is_described && ready_at.is_some() {
            identity.process.clone()
        } else {
            match connection.installation().await {
                // Only an address in doubt is judged by the answer.
                Err(error) if self.may_be_copy() => return Err(error),
                answer => Process { ready_at, installation: answer.unwrap_or_default() },
            }
        };
        let links = engine.all_links().into_iter().filter(|link| link.may_lead_to(&machine.id));
        let in_use: Vec<_> = links.map(|link| link.place.address()).collect();
        if let Some(original) = identity.rival(&self.place.address(), &process, &in_use) {
            return Err(self.refuse(engine, machine, &original).await);
        }
        machine.change_identity(|identity| identity.process = process);
        self.accept(engine, machine).await;
        Ok(())
    }

    /// Waits while another link drives the machine. Fails if the two lead to different servers.
    pub(super) async fn stand_by(
        &self,
        engine: &Arc<Engine>,
        machine: &Arc<Machine>,
        server: Server,
    ) -> Result<()> {
        let is_known = machine.identity().is_known(&self.place.address());
        if is_known {
            self.enter(engine, Phase::Attached);
        }
        let driven = tokio::select! {
            driven = engine.changes.until(Instant::now() + CONNECT_DEADLINE, || machine.live()) => driven,
            _ = machine.driver.lock() => None,
        };
        if let Some(driven) = driven {
            match self.is_same_server(engine, server, &driven).await {
                Ok(true) => self.accept(engine, machine).await,
                Ok(false) => self.choose_original(engine, machine, &driven).await?,
                // A link that has led to the machine before needs no session of its own until it drives.
                Err(_) if is_known => {}
                Err(_) if driven.is_closed() => return Ok(()),
                Err(error) => return Err(error),
            }
            self.enter(engine, Phase::Attached);
            drop(machine.driver.lock().await);
        }
        if is_known || self.state.lock().is_verified {
            self.enter(engine, connecting());
        }
        Ok(())
    }

    async fn is_same_server(&self, engine: &Engine, server: Server, driven: &Connection) -> Result<bool> {
        if server.origin() == driven.server.origin() {
            return Ok(true);
        }
        let ours = sign_in::connect(engine, self, server, sign_in::given(engine, &self.place)).await?;
        is_same_process(&ours, driven).await
    }

    /// Of two live servers, the one whose address led to the machine first keeps it.
    async fn choose_original(
        &self,
        engine: &Arc<Engine>,
        machine: &Arc<Machine>,
        driven: &Connection,
    ) -> Result<()> {
        let address = self.place.address();
        let is_driving =
            |link: &Arc<Link>| link.state.lock().connection.as_ptr() == std::ptr::from_ref(driven);
        let Some(driver) = engine.all_links().into_iter().find(is_driving) else {
            return Err(Error::new(Code::ServerUnreachable, "t3threads is reconnecting."));
        };
        if !machine.identity().precedes(&address, &driver.place.address()) {
            return Err(self.refuse(engine, machine, &driver.place.address()).await);
        }
        machine.change_identity(|identity| identity.process = Process::default());
        driven.close(copy_error(&driver.place.address(), &address));
        driver.refuse(engine, machine, &address).await;
        Ok(())
    }

    /// Ties the link to the machine as far as its identity allows. Not even the stored threads show under
    /// the name of a copy.
    pub(super) fn attach(&self, machine: &Arc<Machine>) {
        let (identity, address) = (machine.identity(), self.place.address());
        let mut state = self.state.lock();
        state.machine = (!identity.is_copy(&address)).then(|| machine.clone());
        state.is_verified = identity.is_known(&address);
        state.may_be_copy =
            identity.is_copy(&address) || (!state.is_verified && !identity.addresses.is_empty());
    }

    /// The id to store with work. There is none while this place may lead to a copy, since the work would
    /// then go to the original.
    pub fn id_for_work(&self) -> Option<String> {
        self.environment_id().filter(|_| !self.may_be_copy())
    }

    pub fn may_be_copy(&self) -> bool {
        self.state.lock().may_be_copy
    }

    /// False once a home has lost the machine's id, or a URL has been seen to lead to another machine.
    fn may_lead_to(&self, id: &str) -> bool {
        match &self.place {
            Place::Home { path, .. } => t3threads_t3::environment_id(path).as_deref() == Some(id),
            _ => self.environment_id().is_none_or(|own| own == id),
        }
    }

    async fn accept(&self, engine: &Arc<Engine>, machine: &Arc<Machine>) {
        machine.change_identity(|identity| identity.accept(&self.place.address()));
        self.attach(machine);
        engine.set_machine_at(&self.place, Some(&machine.id)).await;
    }

    async fn refuse(&self, engine: &Arc<Engine>, machine: &Arc<Machine>, original: &str) -> Error {
        let address = self.place.address();
        machine.change_identity(|identity| identity.refuse(&address));
        self.attach(machine);
        engine.set_machine_at(&self.place, None).await;
        copy_error(&address, original)
    }
}

/// For a new pairing, which would replace that of the machine with the same id: fails if that machine is
/// live, and another server than this one.
pub async fn check_pairing(engine: &Engine, server: &Server, credential: &Credential) -> Result<()> {
    let driven = engine.loaded(&server.environment_id).and_then(|machine| machine.live());
    let Some(driven) = driven.filter(|driven| driven.server.origin() != server.origin()) else {
        return Ok(());
    };
    let ours = Connection::open(server.clone(), credential.clone()).await?;
    match is_same_process(&ours, &driven).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(copy_error(server.origin(), driven.server.origin())),
        // The old address no longer leads anywhere, which is why a machine is paired again.
        Err(_) if driven.is_closed() => Ok(()),
        Err(error) => Err(error),
    }
}

async fn is_same_process(ours: &Connection, driven: &Connection) -> Result<bool> {
    let ready_at = ours.ready_at().await?;
    // The other is asked second. If it still answers, a restart cannot explain a difference.
    let theirs = tokio::select! {
        theirs = driven.ready_at() => theirs?,
        never = close_if_silent(driven) => match never {},
    };
    if ready_at.is_none() && theirs.is_none() {
        return Ok(ours.installation().await? == driven.installation().await?);
    }
    Ok(ready_at == theirs)
}

/// A socket can outlive its server, as when that computer lost power and has started again.
async fn close_if_silent(connection: &Connection) -> std::convert::Infallible {
    let reason = Error::new(Code::ServerUnreachable, "T3 stopped answering. t3threads is reconnecting.");
    connection.probe(ANSWER_DEADLINE, reason).await;
    std::future::pending().await
}

fn copy_error(copy: &str, original: &str) -> Error {
    let message = format!(
        "The T3 at {copy} has the environment id of the one at {original}, as after a copy of `userdata`, so \
         t3threads does not use it. To use both, stop the copy, delete its `userdata/environment-id` and start \
         it again. If it replaces the other, remove that one from t3threads and delete that one's file instead."
    );
    Error::new(Code::EnvironmentMismatch, message)
}
