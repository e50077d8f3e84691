//! `inbox` and `dismiss`.

use futures_util::future::try_join_all;
use t3threads_api::{
    Result,
    command::Handle,
    commands::{Dismiss, Dismissed, Inbox, InboxItem, InboxItems},
    config::{ALL, Power},
    model::Attention,
};

use t3threads_t3::Action;

use super::{Call, rows};
use crate::{
    fleet::Reached,
    lookup::{self, Found},
    status,
};

impl Handle<Inbox> for Call {
    async fn handle(&self, input: Inbox) -> Result<InboxItems> {
        let scope = self.scope(input.env.as_deref().unwrap_or(ALL), input.project.as_ref(), false).await?;
        let mut found = Vec::new();
        for (reached, project) in &scope.machines {
            match reached.live() {
                Err(error) if !scope.all => return Err(error),
                Err(_) => continue,
                Ok(_) => {}
            }
            let mirror = reached.stored()?.mirror();
            let covered = mirror.threads.values().filter(|entry| {
                entry.is_listed(false) && project.as_ref().is_none_or(|id| *id == entry.row.project_id)
            });
            for (entry, attention) in covered.filter_map(|entry| Some((entry, entry.state.shown()?))) {
                let (row, thread) = (&entry.row, rows::compact(&reached.name, &mirror, entry));
                let item = InboxItem {
                    reference: thread.reference,
                    title: thread.title,
                    project: thread.project,
                    attention,
                    since: entry.since(),
                    request: None,
                    error: thread.error,
                };
                found.push((reached, row.id.clone(), item));
            }
        }
        let with_request = async |(reached, id, mut item): (&Reached, String, InboxItem)| {
            if item.attention <= Attention::Input {
                let requests = match self.open_requests(reached, reached.stored()?, &id).await {
                    Ok(requests) => requests,
                    Err(error) => return Ok((item, Some(error.on(&reached.name)))),
                };
                item.request = requests
                    .into_iter()
                    .find(|request| request.is_questions() == (item.attention == Attention::Input));
                item.since = item.request.as_ref().map_or(item.since, |request| request.created_at);
            }
            Ok::<_, t3threads_api::Error>((item, None))
        };
        let (mut items, unread): (Vec<_>, Vec<_>) =
            try_join_all(found.into_iter().map(with_request)).await?.into_iter().unzip();
        let errors: Vec<_> = scope.errors.into_iter().chain(unread.into_iter().flatten()).collect();
        items.sort_by(|a, b| (a.attention, a.since, &a.reference).cmp(&(b.attention, b.since, &b.reference)));
        Ok(InboxItems { items, complete: errors.is_empty(), errors })
    }
}

impl Handle<Dismiss> for Call {
    async fn handle(&self, input: Dismiss) -> Result<Dismissed> {
        let fleet = self.fleet().await?;
        let found = self.thread(&fleet, &input.thread, input.env.as_deref()).await?;
        if self.dismiss_questions(&found).await? {
            let reference = found.address().reference();
            return Ok(Dismissed { reference, dismissed: Some(Attention::Input) });
        }
        let Found { reached, machine, id } = found;
        let shown = machine.mirror().threads.get(&id).and_then(|entry| entry.state.shown());
        if matches!(shown, Some(Attention::Approval | Attention::Plan)) {
            self.authorise(&fleet, Power::Approve).await?;
        }
        let dismissed = machine.revise(|mirror| {
            let entry = mirror.threads.get_mut(&id)?;
            let attention = entry.state.shown()?;
            entry.memory.dismissed =
                Some((attention, status::occasion(&entry.row, &entry.memory, attention)));
            mirror.unsaved.threads.insert(id.clone());
            Some(attention)
        });
        machine.save().await?;
        Ok(Dismissed { reference: lookup::reference(&reached.name, &id), dismissed })
    }
}

impl Call {
    /// A question that blocks nothing stays open in T3 until it is answered or dropped there, and would
    /// come back with every change to its thread. Says whether such questions were what the inbox showed.
    async fn dismiss_questions(&self, found: &Found) -> Result<bool> {
        if found.reached.live().is_err() || !found.row()?.has_pending_user_input {
            return Ok(false);
        }
        let requests = self.open_requests(&found.reached, &found.machine, &found.id).await?;
        let is_shown =
            found.machine.mirror().threads.get(&found.id).is_some_and(|it| it.state.question_blocks_nothing);
        let questions: Vec<_> = requests.iter().filter(|request| is_shown && request.non_blocking).collect();
        for question in &questions {
            self.answer(found, question, Action::DismissQuestion(question.id.clone()), false).await?;
        }
        Ok(!questions.is_empty())
    }
}
