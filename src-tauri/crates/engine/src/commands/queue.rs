//! `queued` and `unqueue`.

use std::{collections::BTreeMap, sync::Arc};

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{MessageStatus, Queue, Queued, QueuedMessage, Unqueue},
};

use super::Call;
use crate::{
    store,
    work::{parcel::Parcel, sender::Sender},
};

impl Handle<Queued> for Call {
    async fn handle(&self, input: Queued) -> Result<Queue> {
        let is_listed = |parcel: &&Arc<Parcel>| {
            let went_wrong = parcel.left_unknown
                || parcel.overdue
                || parcel.may_run
                || (parcel.status == MessageStatus::Failed && parcel.accepted_at.is_some());
            let may_be_sent = matches!(parcel.status, MessageStatus::Pending | MessageStatus::Dispatching);
            input.id.is_some()
                || went_wrong
                || ((parcel.delivery.is_queued() || may_be_sent) && parcel.from != Sender::Ourselves)
        };
        let parcels = self.parcels(input.id.as_deref().unwrap_or_default()).await?;
        let mut messages = Vec::new();
        for parcel in parcels.iter().filter(is_listed) {
            let parcel =
                if input.details { self.engine.parcel(parcel.position).await? } else { parcel.clone() };
            messages.push(self.view(&parcel, input.details));
        }
        Ok(Queue { messages })
    }
}

impl Handle<Unqueue> for Call {
    async fn handle(&self, input: Unqueue) -> Result<QueuedMessage> {
        let position = match &self.parcels(&input.id).await?[..] {
            [only] if only.from != Sender::Ourselves => only.position,
            [_, _, ..] => {
                return Err(Error::invalid(format!(
                    "Several messages begin with {:?}. Give more of the id.",
                    &*input.id
                )));
            }
            _ => {
                return Err(Error::new(
                    Code::MessageNotFound,
                    format!("There is no message {:?}. `t3threads queued` lists them.", &*input.id),
                ));
            }
        };
        self.engine.edit(|ledger| match ledger.parcels.get(&position).map(|parcel| parcel.status) {
            Some(MessageStatus::Dispatching) => Err(Error::new(
                Code::DeliveryStarted,
                "It may have reached T3 already, so it cannot be taken back.",
            )),
            Some(MessageStatus::Pending) => Ok(ledger
                .change(position, |parcel| (parcel.status, parcel.error) = (MessageStatus::Cancelled, None))),
            _ => Ok(None),
        })?;
        self.engine.commit().await?;
        Ok(self.view(&*self.engine.parcel(position).await?, false))
    }
}

impl Call {
    /// The parcels whose id or command id begins with `prefix`, oldest first. Finished ones lack their texts.
    async fn parcels(&self, prefix: &str) -> Result<Vec<Arc<Parcel>>> {
        let prefix = prefix.to_lowercase();
        // Memory is read first: a parcel leaves it only for the store.
        let fits =
            |parcel: &&Arc<Parcel>| parcel.id.starts_with(&prefix) || parcel.command_id.starts_with(&prefix);
        let current: Vec<_> = self.engine.work.ledger.lock().parcels.values().filter(fits).cloned().collect();
        let stored = self.engine.store.read(move |db| store::work::parcels(db, &prefix)).await?;
        let all: BTreeMap<_, _> =
            stored.into_iter().map(Arc::new).chain(current).map(|parcel| (parcel.position, parcel)).collect();
        Ok(all.into_values().collect())
    }

    fn view(&self, parcel: &Parcel, details: bool) -> QueuedMessage {
        let machine = parcel.to.environment_id.as_ref().and_then(|id| self.engine.loaded(id));
        let entry = machine.and_then(|machine| {
            machine
                .mirror()
                .threads
                .get(&parcel.to.thread)
                .map(|entry| (entry.row.clone(), entry.state.attention))
        });
        let waiting_for = (!parcel.is_finished()).then(|| {
            let reason = self.engine.work.waiting_for.lock().get(&parcel.position).cloned();
            let need = entry
                .as_ref()
                .and_then(|(_, attention)| attention.filter(|attention| attention.needs_person()));
            match (reason, need) {
                (Some(reason), Some(need)) => format!("{reason} (the thread needs a person: {need})"),
                (Some(reason), None) => reason,
                (None, _) if self.engine.work.ledger.lock().is_behind_another(parcel) => {
                    "an earlier message to the same thread".into()
                }
                (None, _) => "T3's answer".into(),
            }
        });
        parcel.view(waiting_for, entry.as_ref().map(|(row, _)| &**row), details)
    }
}
