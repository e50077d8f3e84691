//! `show`.

use std::collections::BTreeMap;

use t3threads_api::{
    Error, Result,
    command::Handle,
    commands::{Show, Staleness, Standing},
    model::{ChangedFile, Request},
};
use t3threads_t3::Checkpoint;

use super::{Call, copies::too_slow, deleted, rows};
use crate::{
    fleet::Reached,
    lookup::{self, Found},
    machine::Machine,
    store::{checkpoints, messages},
};

impl Handle<Show> for Call {
    async fn handle(&self, input: Show) -> Result<Standing> {
        let Found { mut reached, machine, id } =
            self.thread(&self.fleet().await?, &input.thread, input.env.as_deref()).await?;
        let (freshened, key, row, thread) = loop {
            let state_before = machine.mirror().threads.get(&id).map(|entry| entry.state);
            let freshened = self.freshen(&mut reached, &machine, &id).await;
            let mirror = machine.mirror();
            let entry = mirror.threads.get(&id).ok_or_else(|| deleted(&reached.name, &id))?;
            // A turn that ended during the reading would be shown with the reply of the turn before.
            if state_before == Some(entry.state) || !entry.is_behind() {
                break (
                    freshened,
                    entry.key,
                    entry.row.clone(),
                    rows::compact(&reached.name, &mirror, entry),
                );
            }
        };
        // The row is worth showing even when the messages cannot be had.
        let stale_by = |error: Error| Staleness {
            stale: true,
            stale_reason: Some(error.message),
            ..reached.staleness()
        };
        let mut staleness = freshened.unwrap_or_else(stale_by);
        let (notes, checkpoints, reply) = self
            .engine
            .store
            .read(move |db| {
                Ok((messages::notes(db, key)?, checkpoints::of(db, key)?, messages::reply(db, key)?))
            })
            .await?;
        let requests = self.open_requests(&reached, &machine, &id).await.unwrap_or_else(|error| {
            staleness = stale_by(error);
            Vec::new()
        });
        let mut requests = requests.into_iter();
        Ok(Standing {
            context: reached.context(&machine),
            thread,
            model: row.model_selection.as_ref().map(|selection| selection.model.clone()),
            request: requests.next(),
            other_requests: requests.collect(),
            plan: notes.plan.filter(|_| row.has_actionable_proposed_plan),
            pull_requests: row.pull_requests.clone(),
            reply,
            complete: !staleness.stale && checkpoints.iter().all(|checkpoint| !checkpoint.cut_short),
            changed_files: changed_files(checkpoints),
            staleness,
        })
    }
}

impl Call {
    /// The requests of a thread and its subagents that can still be answered. Those that block come
    /// first, and then the oldest. Fails if a live machine does not give them, since the stored ones may
    /// have been answered.
    pub(super) async fn open_requests(
        &self,
        reached: &Reached,
        machine: &Machine,
        id: &str,
    ) -> Result<Vec<Request>> {
        let askers: Vec<_> = {
            let mirror = machine.mirror();
            let asking = mirror.threads.values().filter(|entry| {
                let row = &entry.row;
                entry.has_request_flag()
                    && entry.is_present(false)
                    && (row.id == id || mirror.ancestors(row).any(|ancestor| ancestor == id))
            });
            asking.map(|entry| (entry.key, entry.row.clone(), entry.fetch.wanted)).collect()
        };
        self.copied(vec![(reached, askers.iter().map(|(_, row, _)| row.id.clone()).collect())]).await;
        let is_live = machine.live().is_some();
        let mut requests = Vec::new();
        for (key, row, wanted) in askers {
            if let Some(entry) = machine.mirror().threads.get(&row.id)
                && entry.fetch.have < wanted
                && is_live
            {
                return Err(entry.fetch.failure.as_ref().map_or_else(too_slow, |failure| failure.0.clone()));
            }
            let subagent = (row.id != id).then(|| lookup::reference(&reached.name, &row.id));
            let notes = self.engine.store.read(move |db| messages::notes(db, key)).await?;
            requests.extend(
                notes.requests.into_iter().map(|request| Request { subagent: subagent.clone(), ..request }),
            );
        }
        requests.sort_by_key(|request| (request.non_blocking, request.created_at));
        Ok(requests)
    }
}

fn changed_files(checkpoints: Vec<Checkpoint>) -> Vec<ChangedFile> {
    let mut totals: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for file in checkpoints.into_iter().flat_map(|checkpoint| checkpoint.files) {
        let total = totals.entry(file.path).or_default();
        *total = (total.0.saturating_add(file.additions), total.1.saturating_add(file.deletions));
    }
    totals
        .into_iter()
        .map(|(path, (additions, deletions))| ChangedFile { path, additions, deletions })
        .collect()
}
