//! The way from a parcel to its receipt, which `send` and `start` share.

use std::{sync::Arc, time::Duration};

use t3threads_api::{
    Code, Error, Result, Time,
    caller::Kind,
    commands::{Context, Dispatched, MessageStatus},
    input::{Count, Text},
    prompt,
};
use t3threads_t3::Connection;
use tokio::time::Instant;

use super::Call;
use crate::{
    store,
    work::{
        self,
        address::{Address, Location},
        courier,
        parcel::Parcel,
        sender::Sender,
    },
};

/// How long a machine may stay away before a direct message is reported as unknown.
const AWAY_LIMIT: Duration = Duration::from_secs(30);
/// How long a live machine may take to give its receipt, or to make a worktree.
const RECEIPT_LIMIT: Duration = Duration::from_secs(150);
/// The most that unfinished messages may hold, in bytes. Each counts for its prompt and its record.
const QUEUE_LIMIT: usize = 64 << 20;
const RECORD_SIZE: usize = 1 << 10;

/// The prompt, which the calling process has by now read from any file.
pub fn prompt_of(prompt: Option<String>, file: Option<&Text>) -> Result<String> {
    let required = |what: &str| {
        Error::new(Code::PromptRequired, format!("{what} Give the text as either `prompt` or `promptFile`."))
    };
    match (prompt, file) {
        (Some(_), Some(_)) => Err(required("There are two prompts.")),
        (None, _) => Err(required("There is no prompt.")),
        (Some(prompt), None)
            if prompt.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').is_empty() =>
        {
            Err(required("The prompt is empty."))
        }
        (Some(prompt), None) => prompt::check_length(&prompt).map(|()| prompt),
    }
}

/// Tells a repeat from another request. `destination` is the thread, or the project that was asked for.
pub fn digest(destination: &str, prompt: &str) -> String {
    work::digest(&format!("{destination} {prompt}"))
}

pub fn dry_run(
    context: Context,
    connection: &Connection,
    to: &Address,
    order: &t3threads_t3::Order,
) -> Result<Dispatched> {
    let (command, request) = (Some(order.described()), connection.server.preview(order)?);
    Ok(Dispatched {
        context: Some(context),
        reference: to.reference(),
        dry_run: true,
        command,
        request,
        ..Dispatched::default()
    })
}

impl Call {
    /// Gives the deadline of a wait for the reply, if one was asked for.
    pub(super) fn waiting(
        &self,
        wait: bool,
        timeout: Option<Count<0>>,
        dry_run: bool,
    ) -> Result<Option<Instant>> {
        if !wait && timeout.is_some() {
            return Err(Error::invalid("`timeoutSeconds` goes with `wait`."));
        }
        Ok((wait && !dry_run).then(|| self.deadline(timeout)))
    }

    /// Why a thread takes no messages, if it is archived or no longer in T3.
    pub(super) fn inactivity(&self, address: &Address) -> Option<Error> {
        let machine = self.engine.loaded(address.environment_id.as_ref()?)?;
        let mirror = machine.mirror();
        let entry = mirror.threads.get(&address.thread).filter(|entry| entry.is_archived())?;
        Some(entry.loss(&address.reference()).unwrap_or_else(|| courier::archived(address)))
    }

    /// Two senders may choose the same id.
    pub(super) fn request_key(&self, from: &Sender, request_id: Option<&Text>) -> String {
        match (request_id, from) {
            (None, _) => self.id.clone(),
            (Some(id), Sender::Agent { address, .. }) => format!("thread {} {id}", address.thread),
            (Some(id), Sender::External(name)) => format!("external {name} {id}"),
            (Some(id), _) => format!("user {id}"),
        }
    }

    /// The parcel that an earlier try of this request made. One that failed leaves room for another.
    pub(super) async fn earlier_try(&self, request: &str) -> Result<Option<Arc<Parcel>>> {
        let in_memory = || {
            self.engine
                .work
                .ledger
                .lock()
                .unsaved_parcels
                .values()
                .filter(|parcel| parcel.request.as_deref() == Some(request))
                .cloned()
                .collect()
        };
        let mut tries: Vec<Arc<Parcel>> = in_memory();
        let key = request.to_owned();
        let stored = self.engine.store.read(move |db| store::work::parcels_for_request(db, &key)).await?;
        let unknown: Vec<_> = stored
            .into_iter()
            .filter(|stored| tries.iter().all(|known| known.position != stored.position))
            .collect();
        tries.extend(unknown.into_iter().map(Arc::new));
        Ok(tries
            .into_iter()
            .find(|parcel| parcel.status != MessageStatus::Failed || parcel.may_run || request == self.id))
    }

    /// Puts a parcel in the outbox, unless this request already has one there, and sees it through.
    pub(super) async fn post(
        &self,
        parcel: Parcel,
        request: String,
        wait: Option<Instant>,
    ) -> Result<Dispatched> {
        let asked_project = parcel.routing.as_ref().map(|routing| &routing.source_project_id);
        let project = asked_project.or(parcel.launch.as_ref().map(|launch| &launch.project_id));
        let digest = digest(project.unwrap_or(&parcel.to.thread), &parcel.prompt);
        let admission = self.engine.work.admission.lock().await;
        let position = match self.earlier_try(&request).await? {
            Some(earlier) => {
                if earlier.digest != digest {
                    return Err(Error::invalid(
                        "That `requestId` was used for another message. Choose a new one.",
                    ));
                }
                earlier.position
            }
            None => {
                self.check_room(&parcel)?;
                if let Some(sender) = parcel.from.address().filter(|_| parcel.launch.is_none()) {
                    self.engine.work.pace.lock().admit(&sender.thread, &parcel.to.thread, Time::now())?;
                }
                self.engine.edit(|ledger| ledger.add(Parcel { request: Some(request), digest, ..parcel }))
            }
        };
        drop(admission);
        self.see_through(position, wait).await
    }

    /// A message that is sent at once always has room, since its sender waits for it.
    fn check_room(&self, parcel: &Parcel) -> Result<()> {
        let size = |parcel: &Parcel| parcel.prompt.len() + RECORD_SIZE;
        let held = || self.engine.work.ledger.lock().parcels.values().map(|held| size(held)).sum::<usize>();
        if parcel.delivery.is_queued() && held() + size(parcel) > QUEUE_LIMIT {
            let message = format!(
                "The queue is full, with {} MiB of messages, so this one was not taken. `t3threads queued` says \
                 what they wait for, and `unqueue` cancels one.",
                QUEUE_LIMIT >> 20
            );
            return Err(Error::new(Code::LimitReached, message));
        }
        Ok(())
    }

    pub(super) async fn see_through(&self, position: i64, wait: Option<Instant>) -> Result<Dispatched> {
        let mut parcel = self.engine.parcel(position).await?;
        if parcel.status == MessageStatus::Failed {
            return Err(failure(&parcel));
        } else if parcel.delivery.is_queued() {
            if let Err(error) = self.engine.commit().await
                && self.engine.edit(|ledger| ledger.take_back(position))
            {
                return Err(error);
            }
        } else {
            parcel = self.receipt(position).await?;
        }
        let mut answer = self.describe(&parcel);
        if let Some(deadline) = wait {
            self.emit(serde_json::json!(answer)).await;
            answer = self.reply_to(position, deadline).await?;
        }
        Ok(answer)
    }

    async fn receipt(&self, position: i64) -> Result<Arc<Parcel>> {
        let mut signal = self.engine.changes.subscribe();
        let limit =
            if self.caller.kind == Kind::Mcp { self.deadline(None) } else { self.began + RECEIPT_LIMIT };
        let mut last_live = Instant::now();
        if self
            .engine
            .work
            .parcel(position)
            .is_some_and(|parcel| parcel.left_unknown && !parcel.is_answered())
        {
            self.engine.edit(|ledger| ledger.change(position, |parcel| parcel.left_unknown = false));
        }
        // A sender that leaves gives up too. When the engine stops instead, the sender asks the next one.
        let _leaving = scopeguard::guard((), |()| {
            if !self.engine.stop.is_cancelled() {
                self.leave(position, Error::new(Code::Cancelled, "Its sender left before it was sent."));
            }
        });
        loop {
            signal.mark_unchanged();
            let parcel = self.engine.parcel(position).await?;
            match parcel.status {
                MessageStatus::Failed | MessageStatus::Cancelled => return Err(failure(&parcel)),
                _ if parcel.started || parcel.is_answered() => return Ok(parcel),
                MessageStatus::Accepted => self.report("Making the worktree", 0, None),
                _ => self.report("Waiting for T3's receipt", 0, None),
            }
            if matches!(parcel.to.locate(&self.engine, &parcel.surroundings), Location::Live(..)) {
                last_live = Instant::now();
            }
            if Instant::now() >= limit.min(last_live + AWAY_LIMIT) {
                let is_live = last_live.elapsed() < Duration::from_secs(1);
                return self.give_up(position, is_live).await;
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), signal.changed()).await;
        }
    }

    /// What has not been sent is dropped; what may have been is seen through later.
    fn leave(&self, position: i64, not_sent: Error) {
        if !self.engine.work.parcel(position).is_some_and(|parcel| parcel.has_sender_waiting()) {
            return;
        }
        self.engine.edit(|ledger| {
            if ledger.parcels.get(&position).is_some_and(|parcel| parcel.status == MessageStatus::Pending) {
                ledger.fail(position, not_sent);
            } else {
                ledger.change(position, |parcel| parcel.left_unknown = true);
            }
        });
    }

    /// Stops waiting for the receipt, and says what is known.
    async fn give_up(&self, position: i64, is_live: bool) -> Result<Arc<Parcel>> {
        let waiting_for = self.engine.work.waiting_for.lock().get(&position).cloned().filter(|_| is_live);
        let not_sent = waiting_for.map_or_else(courier::not_sent, |what| {
            let message = format!(
                "Nothing was sent: it is still waiting for {what}. Add --enqueue to have it wait on."
            );
            Error::new(Code::ThreadBusy, message)
        });
        self.leave(position, not_sent);
        let _ = self.engine.commit().await;
        let parcel = self.engine.parcel(position).await?;
        match parcel.status {
            MessageStatus::Accepted => Ok(parcel),
            MessageStatus::Failed | MessageStatus::Unknown | MessageStatus::Cancelled => {
                Err(failure(&parcel))
            }
            MessageStatus::Pending | MessageStatus::Dispatching => {
                let cause = match (is_live, &parcel.launch) {
                    (false, _) => "The machine went away before its receipt came",
                    (true, Some(_)) => "T3 is still preparing the thread",
                    (true, None) => "T3 has not given its receipt yet",
                };
                let message = format!(
                    "{cause}. Do not send this again: t3threads sees that it is delivered once, and \
                     `t3threads queued --id {}` shows how that went.",
                    parcel.id
                );
                Err(with_ids(
                    Error::new(Code::DispatchUnknown, message).with("queueId", &parcel.id),
                    &parcel.to,
                    &parcel.command_id,
                ))
            }
        }
    }

    pub(super) fn describe(&self, parcel: &Parcel) -> Dispatched {
        let named = Dispatched {
            reference: parcel.to.reference(),
            thread_id: Some(parcel.to.thread.clone()),
            queue_id: parcel.delivery.is_queued().then(|| parcel.id.clone()),
            command_id: Some(parcel.command_id.clone()),
            status: Some(match parcel.status {
                MessageStatus::Pending | MessageStatus::Dispatching => "queued".into(),
                status => status.to_string(),
            }),
            routing: parcel.routing.clone(),
            ..Dispatched::default()
        };
        let machine = parcel.to.environment_id.as_ref().and_then(|id| self.engine.loaded(id));
        let Some(machine) = machine.filter(|_| !parcel.delivery.is_queued()) else { return named };
        let mirror = machine.mirror();
        let row = mirror
            .threads
            .get(&parcel.to.thread)
            .map(|entry| &entry.row)
            .filter(|row| parcel.launch.is_some() && row.worktree_path.is_some());
        Dispatched {
            context: Some(Context {
                environment: parcel.to.name.clone(),
                environment_id: machine.id.clone(),
                server_version: mirror.facts.server_version.clone(),
            }),
            sequence: Some(parcel.sequence),
            branch: row.and_then(|row| row.branch.clone()),
            worktree_path: row.and_then(|row| row.worktree_path.clone()),
            ..named
        }
    }
}

pub fn failure(parcel: &Parcel) -> Error {
    let mut error =
        parcel.error.clone().unwrap_or_else(|| Error::new(Code::Cancelled, "The message was cancelled."));
    if parcel.may_run {
        error.message += " The message may have run, or may yet.";
    }
    if parcel.text.is_some() && error.code != Code::StateUnusable {
        with_ids(error, &parcel.to, &parcel.command_id)
    } else {
        error
    }
}

/// Names what was sent, so that the thread can be inspected.
pub fn with_ids(mut error: Error, to: &Address, command_id: &str) -> Error {
    error.message +=
        &format!(" Thread: {}. Command: {command_id}. Reference: {}.", to.thread, to.reference());
    error.with("ref", to.reference()).with("commandId", command_id)
}
