//! Takes one parcel to T3, once.
//!
//! The ids and the text are on disk before the first attempt, and every later attempt repeats them.
//! T3 carries out a command id once, so a lost receipt or a crash cannot double a message.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use t3threads_api::{Code, Error, Result, Time, commands::MessageStatus, prompt};
use t3threads_t3::{Connection, Fate, Thread};
use tokio::time::Instant;

use super::{
    address::{Address, Location},
    failed_launch,
    follow::Follower,
    new_id, notice,
    parcel::Parcel,
    sender::Sender,
    wake::Wake,
};
use crate::{
    Engine,
    machine::{Machine, entry::Entry, mirror::Mirror},
};

/// How long a turn that is just beginning or ending may refuse a steer, before the message is left
/// to run after it.
const STEER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a message waits to hear whether a restart of T3 dropped the one before it.
const DOUBT_PATIENCE: Duration = Duration::from_secs(15);
pub const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(40))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();
/// How often a failure that may pass is not taken as final. The tries span about ten seconds.
pub const TRIES: usize = 8;

const WORKTREE: &str = "the thread's worktree to be made";

/// What a courier does next.
pub enum Next {
    Continue,
    /// Until something changes that concerns the message, for this reason.
    Wait(&'static str),
}

pub struct Courier<'a> {
    pub engine: &'a Arc<Engine>,
    pub position: i64,
    /// Until when a steer is tried again.
    steer_until: Instant,
    /// Attempts in a row that failed for a reason that may pass.
    pub setbacks: usize,
    lockouts: usize,
    /// Since when a restart has left the message before this one in doubt.
    doubting_since: Option<Instant>,
    pub follower: Follower,
    /// Since when we have seen it accepted and not started. Unlike a stored time, this cannot jump.
    pub pending_since: Option<Instant>,
}

pub async fn carry(engine: &Arc<Engine>, position: i64) {
    let steer_until = Instant::now() + STEER_PATIENCE;
    let mut courier = Courier {
        engine,
        position,
        steer_until,
        setbacks: 0,
        lockouts: 0,
        doubting_since: None,
        follower: Follower::default(),
        pending_since: None,
    };
    while let Some(parcel) = engine.work.parcel(position).filter(|parcel| !parcel.is_finished()) {
        tracing::debug!(position, "looking at a message");
        let location = parcel.to.locate(engine, &parcel.surroundings);
        let wake = Wake::new(engine, &location);
        let next = match location {
            Location::Live(machine, connection) => courier.advance(&parcel, &machine, &connection).await,
            Location::Connecting => Ok(Next::Wait("its machine to connect")),
            Location::Down(error) if parcel.will_wake() || parcel.status != MessageStatus::Pending => {
                courier.note(&parcel, Some(error));
                Ok(Next::Wait("its machine to come back"))
            }
            Location::Down(error) | Location::Lost(error) => {
                courier.change(|parcel| parcel.may_run = parcel.status != MessageStatus::Pending);
                Ok(courier.fail(error))
            }
        };
        courier.setbacks = if next.is_ok() { 0 } else { courier.setbacks + 1 };
        match next {
            Ok(Next::Continue) => {}
            Ok(Next::Wait(reason)) => {
                engine.work.waiting_for.lock().insert(position, reason.into());
                wake.wait(engine, &parcel).await;
            }
            Err(error)
                if !parcel.will_wake()
                    && parcel.status == MessageStatus::Pending
                    && error.code == Code::StateUnusable =>
            {
                courier.fail(error);
            }
            Err(error) => {
                courier.note(&parcel, Some(error));
                tokio::time::sleep(RETRY.build().nth(courier.setbacks - 1).unwrap_or_default()).await;
            }
        }
    }
}

pub fn archived(thread: &Address) -> Error {
    Error::new(Code::ThreadInactive, format!("{} is archived. Unarchive it first.", thread.reference()))
}

pub fn gone(why: &str) -> Error {
    Error::new(
        Code::RequestNotFound,
        format!("{why} Nothing was sent; `t3threads show` gives the thread as it is now."),
    )
}

pub fn not_sent() -> Error {
    Error::new(Code::RpcConnectFailed, "T3 stopped answering, and nothing was sent. Try again.")
}

/// Why a thread cannot take this message at all, or not now. `Ok` gives its row.
pub fn admission(mirror: &Mirror, connection: &Connection, parcel: &Parcel) -> Result<Arc<Thread>> {
    let reference = parcel.to.reference();
    if let Some(loss) = mirror.threads.get(&parcel.to.thread).and_then(|entry| entry.loss(&reference)) {
        return Err(loss);
    }
    let entry = mirror
        .threads
        .get(&parcel.to.thread)
        .filter(|entry| !entry.is_archived() && !entry.missing)
        .ok_or_else(|| {
            if mirror.threads.get(&parcel.to.thread).is_some_and(|entry| entry.is_archived()) {
                archived(&parcel.to)
            } else {
                Error::new(Code::ThreadInactive, format!("{reference} has been archived or deleted."))
            }
        })?;
    let row = &entry.row;
    if parcel.plan.is_some() && (entry.is_occupied() || !row.has_actionable_proposed_plan) {
        return Err(gone("The plan has already been acted on, or the thread is at work again."));
    }
    if entry.is_occupied() && !parcel.may_join(row) {
        let message = format!(
            "{reference} is busy. Add --enqueue to deliver once it is idle, or leave out --no-steer."
        );
        return Err(Error::new(Code::ThreadBusy, message));
    }
    if entry.is_occupied() && entry.is_blocked() && !connection.server.can_steer_past_requests() {
        let message = format!(
            "{reference} is waiting for an answer, and a message now would hang it. Answer with `approve` or `respond`, \
             stop it with `manage --action interrupt`, or add --enqueue to deliver once it is idle."
        );
        return Err(Error::new(Code::ThreadNeedsAnswer, message));
    }
    Ok(row.clone())
}

impl Courier<'_> {
    pub fn fail(&self, error: Error) -> Next {
        self.engine.edit(|ledger| ledger.fail(self.position, error));
        Next::Continue
    }

    pub fn finish(&self) -> Next {
        self.engine.edit(|ledger| ledger.start(self.position));
        Next::Continue
    }

    pub fn change(&self, change: impl FnOnce(&mut Parcel)) -> Next {
        self.engine.edit(|ledger| ledger.change(self.position, change));
        Next::Continue
    }

    /// Shows a passing error on the parcel, or clears it.
    fn note(&self, parcel: &Parcel, error: Option<Error>) {
        if parcel.error != error && parcel.status != MessageStatus::Accepted {
            self.change(|parcel| parcel.error = error);
        }
    }

    async fn advance(
        &mut self,
        parcel: &Parcel,
        machine: &Arc<Machine>,
        connection: &Connection,
    ) -> Result<Next> {
        if parcel.to.environment_id.is_none() {
            return Ok(self.change(|parcel| parcel.to.environment_id = Some(machine.id.clone())));
        }
        if let Some(sender) = self.completed_sender(parcel) {
            return Ok(self.change(|parcel| parcel.from = sender));
        }
        if parcel.status == MessageStatus::Accepted {
            return self.follow(parcel, machine, connection).await;
        }
        // An upgraded T3 keeps its messages, but may not know their command ids and would run one again.
        if parcel.status == MessageStatus::Dispatching && parcel.epoch != connection.server.epoch() {
            let fate = self.fate(parcel, machine, connection).await?;
            if fate.is_some_and(|fate| fate != Fate::Absent) {
                self.engine.edit(|ledger| ledger.accept(self.position, 0));
                return Ok(Next::Continue);
            }
            return Ok(self.change(|parcel| parcel.epoch = connection.server.epoch()));
        }
        if parcel.launch.is_some() {
            return self.dispatch(parcel, machine, connection, None).await;
        }
        let _gate = machine.gate(&parcel.to.thread).await;
        if parcel.status == MessageStatus::Dispatching
            && self.follower.is_due(&machine.mirror(), parcel)
            && let Some(next) = self
                .recover(parcel, machine, connection)
                .await
                .inspect_err(|_| self.follower = Follower::default())?
        {
            return Ok(next);
        }
        let check = || admission(&machine.mirror(), connection, parcel);
        if let Some(reason) = check().err().and_then(|error| waits_out(parcel, &error)) {
            self.note(parcel, None);
            return Ok(Next::Wait(reason));
        }
        let is_being_prepared =
            || machine.mirror().threads.get(&parcel.to.thread).is_some_and(Entry::is_being_prepared);
        if is_being_prepared() {
            return Ok(Next::Wait(WORKTREE));
        }
        if parcel.delivery.steers()
            && connection.server.queues_an_early_steer()
            && self.engine.work.ledger.lock().is_starting(&parcel.to, STEER_PATIENCE)
        {
            return Ok(Next::Wait("the message before it to start"));
        }
        // Once this one has started a turn, a message that the restart dropped would look as if it had run.
        let in_doubt = connection.server.tells_fates_by_time()
            && self.engine.work.ledger.lock().has_doubt_before(parcel, connection.server.started_at);
        self.doubting_since = in_doubt.then(|| self.doubting_since.unwrap_or_else(Instant::now));
        if self.doubting_since.is_some_and(|since| since.elapsed() < DOUBT_PATIENCE) {
            return Ok(Next::Wait("T3 to say what became of the message before it"));
        }
        let text = async {
            if parcel.notes.is_empty() {
                parcel.compose()
            } else {
                notice::render(self.engine, &parcel.notes).await
            }
        };
        // Another client may have written a moment ago.
        let (text, confirmed) = tokio::join!(text, machine.confirm_thread(&parcel.to.thread));
        confirmed?;
        // A question that the agent waits on may have joined one that it does not, and only the history shows it.
        if machine.mirror().threads.get(&parcel.to.thread).is_some_and(|it| it.row.has_pending_user_input) {
            machine.copied(&parcel.to.thread).await?;
        }
        match prompt::check_length(parcel.text.as_ref().unwrap_or(&text)).and_then(|()| check()) {
            Ok(_) if is_being_prepared() => Ok(Next::Wait(WORKTREE)),
            Ok(row) if may_lack_worktree(&row) && connection.lacks_worktree(&row.id).await? => {
                let message = format!(
                    "T3 never finished preparing the folder of {}, so a message could run in the main checkout. \
                     Start a new thread.",
                    parcel.to.reference()
                );
                Ok(self.fail(Error::new(Code::WorktreeFailed, message)))
            }
            Ok(row) => {
                self.dispatch(
                    &Parcel { text: parcel.text.clone().or(Some(text)), ..parcel.clone() },
                    machine,
                    connection,
                    Some(row),
                )
                .await
            }
            Err(error) => match waits_out(parcel, &error) {
                Some(reason) => Ok(Next::Wait(reason)),
                None => {
                    self.change(|parcel| parcel.may_run = parcel.status == MessageStatus::Dispatching);
                    Ok(self.fail(error))
                }
            },
        }
    }

    /// The sender with what was not known of it when the parcel was stored. It is not waited for.
    fn completed_sender(&self, parcel: &Parcel) -> Option<Sender> {
        let Sender::Agent { address, title } = &parcel.from else { return None };
        if !title.is_empty() || parcel.text.is_some() || parcel.launch.is_some() {
            return None;
        }
        let Location::Live(machine, _) = address.locate(self.engine, &parcel.surroundings) else {
            return None;
        };
        let title = machine.mirror().threads.get(&address.thread)?.row.title.clone();
        (!title.is_empty()).then(|| Sender::Agent {
            address: Address { environment_id: Some(machine.id.clone()), ..address.clone() },
            title,
        })
    }

    /// Gets the receipt of an earlier attempt, if one arrived. The thread may well be busy with this
    /// very message, or have been put away since.
    async fn recover(
        &mut self,
        parcel: &Parcel,
        machine: &Arc<Machine>,
        connection: &Connection,
    ) -> Result<Option<Next>> {
        let row = machine.mirror().threads.get(&parcel.to.thread).map(|entry| entry.row.clone());
        match self.fate(parcel, machine, connection).await? {
            Some(Fate::Absent) => Ok(None),
            Some(_) => self.dispatch(parcel, machine, connection, row).await.map(Some),
            None => {
                Ok(connection.earlier_receipt(&parcel.order(row.as_deref(), false)).await?.map(|sequence| {
                    self.engine.edit(|ledger| ledger.accept(self.position, sequence));
                    Next::Continue
                }))
            }
        }
    }

    async fn dispatch(
        &mut self,
        parcel: &Parcel,
        machine: &Arc<Machine>,
        connection: &Connection,
        row: Option<Arc<Thread>>,
    ) -> Result<Next> {
        let steer = parcel.delivery.steers()
            && (Instant::now() < self.steer_until || !connection.server.steers_by_naming_the_turn());
        let order = parcel.order(row.as_deref(), steer);
        let again = parcel.status == MessageStatus::Dispatching;
        // Meanwhile it may have been cancelled, or a notice may have gained or lost a note.
        let claimed = self.engine.edit(|ledger| {
            ledger.parcels.get(&self.position).filter(|now| now.notes == parcel.notes)?;
            ledger.change(self.position, |now| {
                now.epoch = connection.server.epoch();
                if !now.left_unknown {
                    now.turn_when_sent =
                        row.as_ref().and_then(|row| Some(row.latest_turn.as_ref()?.turn_id.clone()));
                }
                now.sent_at = now.sent_at.filter(|_| again).or(Some(Time::now()));
                (now.status, now.text) =
                    (MessageStatus::Dispatching, parcel.text.clone().or_else(|| Some(parcel.compose())))
            })
        });
        if claimed.is_none() {
            return Ok(Next::Continue);
        }
        self.engine.commit().await?;
        // Its own command may have failed to save it meanwhile, and told its sender so.
        if self.engine.work.parcel(self.position).is_none_or(|now| now.is_finished()) {
            return Ok(Next::Continue);
        }
        (self.follower, self.pending_since) = (Follower::default(), None);
        let outcome = async {
            if let Some(first) = parcel.leaving_plan_mode() {
                connection.dispatch(&first).await?;
            }
            if again {
                connection.dispatch_again(&order).await
            } else {
                connection.dispatch(&order).await.map(Some)
            }
        };
        let was_put_away = |mirror: &Mirror| {
            mirror
                .threads
                .get(&parcel.to.thread)
                .is_some_and(|entry| entry.is_archived() && entry.row.is_being_prepared)
        };
        let outcome = tokio::select! {
            outcome = outcome => outcome,
            // T3 never answers a launch whose set-up has been cancelled.
            Ok(()) = machine.until(was_put_away), if parcel.launch.is_some() => {
                Err(Error::new(Code::RpcRejected, "It was stopped or archived before its task began."))
            }
        };
        machine.wrote();
        let error = match outcome {
            Ok(Some(sequence)) => {
                self.engine.edit(|ledger| ledger.accept(self.position, sequence));
                return Ok(Next::Continue);
            }
            Ok(None) => {
                return Ok(self.change(|parcel| {
                    (parcel.to.thread, parcel.command_id, parcel.message_id) = (new_id(), new_id(), new_id());
                    parcel.status = MessageStatus::Pending;
                }));
            }
            Err(error) if !is_refusal(&error, connection, again) => return Err(error),
            Err(error) if t3threads_t3::is_lockout(&error) && self.lockouts < TRIES => {
                self.lockouts += 1;
                return Err(error);
            }
            Err(error) => error,
        };
        let aimed = steer
            && connection.server.steers_by_naming_the_turn()
            && (again || row.as_deref().is_some_and(Thread::has_active_turn));
        if error.code == Code::RpcRejected && aimed {
            // A refused id stays refused.
            self.change(|parcel| (parcel.command_id, parcel.status) = (new_id(), MessageStatus::Pending));
            tokio::time::sleep(Duration::from_millis(150)).await;
            return Ok(Next::Continue);
        }
        return_to_plan_mode(parcel, machine, connection).await;
        Ok(self.fail(if parcel.launch.is_some() {
            failed_launch::clean_up(parcel, machine, connection, error).await
        } else {
            error
        }))
    }
}

/// Should this fail too, the error that is reported is still that of the approval.
pub async fn return_to_plan_mode(parcel: &Parcel, machine: &Machine, connection: &Connection) {
    if let Some(order) = parcel.returning_to_plan_mode() {
        let _ = connection.dispatch(&order).await;
        machine.wrote();
    }
}

/// Whether a thread was given a task, and has neither begun it nor got a worktree.
fn may_lack_worktree(row: &Thread) -> bool {
    let has_begun = row.latest_turn.as_ref().is_some_and(|turn| turn.started_at.is_some());
    row.worktree_path.is_none() && row.latest_user_message_at.is_some() && !has_begun
}

/// Whether T3 has said no. A fault of its own may have come after the deed, so that is asked twice.
pub fn is_refusal(error: &Error, connection: &Connection, asked_before: bool) -> bool {
    match error.code {
        Code::RpcRejected | Code::UnsupportedServer | Code::ThreadIdle => true,
        Code::RpcError => asked_before && !connection.is_closed(),
        Code::AuthFailed => !connection.is_closed(),
        _ => false,
    }
}

/// What a parcel waits for, if it waits out this objection instead of failing.
fn waits_out(parcel: &Parcel, objection: &Error) -> Option<&'static str> {
    // An earlier attempt may still arrive, so its sender cannot be told that nothing was sent.
    let patient = parcel.will_wake() || parcel.status == MessageStatus::Dispatching;
    match objection.code {
        Code::ThreadBusy if patient => Some("the thread's turn to end"),
        Code::ThreadNeedsAnswer if patient => Some("the thread's request to be answered"),
        _ => None,
    }
}
