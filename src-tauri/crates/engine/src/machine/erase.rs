//! Takes a machine out of the local copy, after a sign-out, an unpairing or the user's leaving it out.

use std::{sync::Arc, time::Duration};

use t3threads_api::{Error, Result, commands::MessageStatus};

use super::mirror::Facts;
use crate::{Engine, store::damaged};

/// Erases the machines that a sign-in or a pairing no longer leads to. Their list is stored, so a
/// crash only puts this off.
pub async fn revoked(engine: &Arc<Engine>) {
    for (id, reason) in engine.credentials.read(|stored| stored.revoked.clone()) {
        let still_granted = engine.credentials.read(|stored| {
            stored.pairing(&id).is_some()
                || stored.accounts.iter().any(|record| record.gains.machine(&id).is_some())
        });
        // What also came through a home or a URL was not theirs alone to give.
        let configured = engine.places.lock().values().any(|known| *known == id);
        if still_granted || configured || machine(engine, &id, &reason).await.is_ok() {
            engine.credentials.change(|stored| stored.revoked.remove(&id));
        }
    }
}

/// Does nothing while some link leads to the machine. Its queued messages fail with `reason`.
pub async fn machine(engine: &Arc<Engine>, id: &str, reason: &Error) -> Result<()> {
    engine.review();
    let machine = engine.machine(id).await?;
    // A link that has just been stopped may take a moment to let go.
    let _driving = loop {
        if engine.leads_to(id) {
            return Ok(());
        }
        if let Ok(driving) = tokio::time::timeout(Duration::from_millis(100), machine.driver.lock()).await {
            break driving;
        }
    };
    // The courier deals with those that T3 may already have.
    engine.edit(|ledger| {
        let unsent = ledger.parcels.values().filter(|parcel| {
            parcel.status == MessageStatus::Pending && parcel.to.environment_id.as_deref() == Some(id)
        });
        for position in unsent.map(|parcel| parcel.position).collect::<Vec<_>>() {
            ledger.fail(position, reason.clone());
        }
    });

    let held = machine.update(|mirror| {
        mirror.purge_unidentified(|_| true);
        let held = !mirror.threads.is_empty() || !mirror.facts.epoch.is_empty() || mirror.unsaved.facts;
        for thread in mirror.threads.keys().cloned().collect::<Vec<_>>() {
            mirror.purge(&thread);
        }
        (mirror.facts, mirror.unsaved.facts) = (Facts::default(), held);
        held
    });
    if held {
        // They may hold threads of this machine that the repair could not read.
        let database = engine.state.database();
        damaged::remove_all(&database).map_err(|error| Error::state(&database, error))?;
        machine.save().await?;
        engine.store.scrub();
        tracing::info!(machine = id, "erased: {reason}");
    }
    Ok(())
}
