//! What a waiting delivery wakes on, so that a change costs nothing for the messages that it does not concern.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use t3threads_api::{Error, caller::Caller};
use tokio::{sync::watch, time::timeout};

use super::{
    address::{Address, Location},
    parcel::Parcel,
};
use crate::{Engine, machine::LONGEST_WAIT};

/// Some waits end by the clock, so a delivery also looks again this often.
const RECHECK: Duration = Duration::from_secs(3);

pub enum Wake {
    /// The machine is live: a change there, or to the ledger.
    OnChange { machine: watch::Receiver<()>, ledger: watch::Receiver<()> },
    /// The machine is not: that it is no longer away for this reason. There is none while it connects.
    OnReturn(Option<Error>),
}

impl Wake {
    /// Make it before looking at the thread, so that no change is missed.
    pub fn new(engine: &Engine, location: &Location) -> Self {
        match location {
            Location::Live(machine, _) => {
                Self::OnChange { machine: machine.subscribe(), ledger: engine.work.edited.subscribe() }
            }
            Location::Connecting => Self::OnReturn(None),
            Location::Down(error) | Location::Lost(error) => Self::OnReturn(Some(error.clone())),
        }
    }

    pub async fn wait(self, engine: &Arc<Engine>, parcel: &Arc<Parcel>) {
        match self {
            Self::OnChange { mut machine, mut ledger } => tokio::select! {
                _ = machine.changed() => {}
                _ = ledger.changed() => {}
                () = tokio::time::sleep(RECHECK) => {}
            },
            Self::OnReturn(reason) => wait_for_machine(engine, parcel, reason).await,
        }
    }
}

/// Almost any change can bring a machine back or remove it, so one delivery looks after each, and all that
/// wait for the same machine for the same reason queue behind it. When it leaves, each looks in turn.
async fn wait_for_machine(engine: &Arc<Engine>, parcel: &Arc<Parcel>, reason: Option<Error>) {
    let Address { name, place, environment_id, .. } = &parcel.to;
    let Caller { config, config_named, home, default_home, .. } = &parcel.surroundings;
    let outage =
        json!([name, place, environment_id, config, config_named, home, default_home, reason]).to_string();
    // The limit ends the task of a message that was cancelled while it queued.
    let Ok(_first) = timeout(LONGEST_WAIT, engine.outages.pass(&outage)).await else { return };
    let mut changes = engine.changes.subscribe();
    while engine.work.parcel(parcel.position).is_some_and(|latest| Arc::ptr_eq(&latest, parcel)) {
        tracing::debug!(position = parcel.position, "looking at a message's machine");
        match parcel.to.locate(engine, &parcel.surroundings) {
            Location::Connecting if reason.is_none() => {}
            Location::Down(error) if reason.as_ref() == Some(&error) => {}
            _ => return,
        }
        let _ = timeout(RECHECK, changes.changed()).await;
    }
}
