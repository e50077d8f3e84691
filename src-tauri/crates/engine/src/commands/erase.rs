//! `erase`, and the list of removed machines.

use serde_json::json;
use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Erase, Erased, RemovedMachine},
    config::BY_ID,
    text,
};

use super::{
    Call, confirmation,
    unreadable::{self, Unreadable},
};
use crate::{
    fleet::Fleet,
    lookup::reference,
    machine::{erase, mirror::Facts},
    store,
};

impl Handle<Erase> for Call {
    async fn handle(&self, input: Erase) -> Result<Erased> {
        let fleet = self.fleet().await?;
        match (&input.thread, &input.machine, input.unreadable) {
            (Some(thread), None, false) => self.erase_thread(&fleet, thread, input.yes).await,
            (None, Some(name), false) => {
                let removed = self.removed_machines().await?;
                match removed.iter().find(|machine| machine.name == **name) {
                    Some(machine) => self.erase_removed_machine(machine, input.yes).await,
                    None => self.erase_lost_threads(&fleet, name, input.yes).await,
                }
            }
            (None, None, true) => self.erase_unreadable(input.yes).await,
            _ => Err(Error::invalid("Give exactly one of `thread`, `machine` and `unreadable`.")),
        }
    }
}

impl Call {
    /// The stored machines that no caller's configuration, pairing or sign-in leads to.
    pub(super) async fn removed_machines(&self) -> Result<Vec<RemovedMachine>> {
        let mut machines = self.engine.store.read(store::mirror::machines).await?;
        machines.retain(|machine| !self.engine.leads_to(&machine.id));
        let describe = move |db: &rusqlite::Connection| {
            let mut removed = Vec::new();
            for machine in machines {
                let facts: Facts = store::mirror::machine(db, &machine.id)?.unwrap_or_default();
                // An erased machine leaves an empty record.
                if machine.threads > 0 || facts.last_seen_at.is_some() {
                    removed.push(RemovedMachine {
                        name: format!("{BY_ID}{}", machine.id),
                        label: facts.label,
                        environment_id: machine.id,
                        threads: machine.threads,
                        last_seen_at: facts.last_seen_at,
                    });
                }
            }
            Ok(removed)
        };
        self.engine.store.read(describe).await
    }

    async fn erase_thread(&self, fleet: &Fleet, typed: &str, confirmed: bool) -> Result<Erased> {
        let found = self.thread(fleet, typed, None).await?;
        let thread = reference(&found.reached.name, &found.id);
        found.machine.update(|mirror| {
            let Some(entry) = mirror.threads.get(&found.id).filter(|entry| entry.lost_at.is_some()) else {
                return Err(Error::invalid(format!(
                    "{thread} is still in T3. Deleting it there erases it here."
                )));
            };
            if !confirmed {
                let what = format!("the last copy of \"{}\"", text::one_line(&entry.row.title, 80));
                return Err(confirmation(&what, json!({"thread": thread})));
            }
            mirror.purge(&found.id);
            Ok(())
        })?;
        found.machine.save().await?;
        Ok(Erased { threads: 1, ..Erased::default() })
    }

    async fn erase_lost_threads(&self, fleet: &Fleet, name: &str, confirmed: bool) -> Result<Erased> {
        let reached = self.reach_one(fleet.named(name)?).await;
        reached.sorted_out(&self.engine, true).await?;
        let machine = reached.stored()?;
        let threads = machine.update(|mirror| {
            let lost = mirror.threads.values().filter(|entry| entry.lost_at.is_some());
            let ids: Vec<_> = lost.map(|entry| entry.row.id.clone()).collect();
            if ids.is_empty() {
                return Err(Error::invalid(format!(
                    "{0} is in use, and no thread of it is marked as no longer in T3. `t3threads exclude {0}` \
                     erases its whole copy.",
                    reached.name
                )));
            }
            if !confirmed {
                let what = format!("the threads of {} that are no longer in T3 ({})", reached.name, ids.len());
                return Err(confirmation(&what, json!({"machine": reached.name})));
            }
            ids.iter().for_each(|id| mirror.purge(id));
            Ok(ids.len())
        })?;
        machine.save().await?;
        Ok(Erased { threads, ..Erased::default() })
    }

    async fn erase_removed_machine(&self, machine: &RemovedMachine, confirmed: bool) -> Result<Erased> {
        if !confirmed {
            let label = machine.label.as_ref().unwrap_or(&machine.name);
            let what = format!("the copy of {label} with its threads ({})", machine.threads);
            return Err(confirmation(&what, json!({"machine": machine.name})));
        }
        let reason =
            Error::new(Code::EnvironmentNotFound, "The machine has been removed, and its copy erased.");
        erase::machine(&self.engine, &machine.environment_id, &reason).await?;
        if self.engine.leads_to(&machine.environment_id) {
            return Err(Error::invalid(format!("{} is in use again, so its copy stays.", machine.name)));
        }
        Ok(Erased { threads: machine.threads, ..Erased::default() })
    }

    async fn erase_unreadable(&self, confirmed: bool) -> Result<Erased> {
        let found = Unreadable::find(&self.engine).await?;
        let erased = Erased {
            threads: 0,
            damaged_files: found.damaged_files.len(),
            undecodable_values: found.values(),
        };
        if erased.damaged_files + erased.undecodable_values == 0 {
            return Ok(erased);
        }
        if !confirmed {
            let what = format!(
                "the damaged databases ({}) and the undecodable values ({})",
                erased.damaged_files, erased.undecodable_values
            );
            return Err(confirmation(&what, json!({"unreadable": true})));
        }
        unreadable::erase(&self.engine).await?;
        Ok(erased)
    }
}
