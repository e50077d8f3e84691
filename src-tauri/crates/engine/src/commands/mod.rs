//! The commands' handlers, and the call that they share.

mod answer;
mod auth;
mod balance;
mod copies;
mod doctor;
mod environments;
mod erase;
mod identity;
mod inbox;
mod interrupt;
mod listing;
mod manage;
mod model_choice;
mod models;
mod order;
pub mod overlap;
mod post;
mod projects;
mod queue;
mod read;
mod reply;
pub mod rows;
mod scope;
mod search;
mod send;
mod show;
mod start;
mod terminal;
mod tuning;
mod unreadable;
mod wait;
mod watch;
mod worktree_base;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};
use t3threads_api::{
    Code, Error, Result,
    caller::Caller,
    command::Handle,
    commands::{self, EventBatch, Events},
    text,
    wire::{self, Progress},
};
use tokio::{
    sync::{OnceCell, mpsc},
    time::Instant,
};

use self::{copies::too_slow, scope::Scope};
use crate::{
    Engine, Feed,
    fleet::{Fleet, Member, Reached},
    link::Health,
    work,
};

/// One running command.
pub struct Call {
    pub engine: Arc<Engine>,
    pub caller: Caller,
    /// What the command is waiting for. The server passes it on if the wait is long.
    pub progress: Mutex<Option<Progress>>,
    /// False for the app's own windows, which read again on every change.
    pub over_socket: bool,
    /// The same if the helper sends this request again, to this engine or the next.
    id: String,
    repeat: bool,
    began: Instant,
    confirmed_here: OnceCell<()>,
    items: mpsc::Sender<Box<RawValue>>,
}

impl Call {
    /// Also gives the items that the command sends ahead of its result.
    pub fn new(engine: Arc<Engine>, request: wire::Call) -> (Self, mpsc::Receiver<Box<RawValue>>) {
        let (items, receiver) = mpsc::channel(16);
        let wire::Call { caller, id, repeat, .. } = request;
        let began =
            Instant::now().checked_sub(Duration::from_millis(request.age)).unwrap_or_else(Instant::now);
        (
            Self {
                engine,
                caller,
                progress: Mutex::default(),
                over_socket: false,
                id: id.unwrap_or_else(work::new_id),
                repeat,
                began,
                confirmed_here: OnceCell::new(),
                items,
            },
            receiver,
        )
    }

    /// Runs the named command. A handler checks only the powers that depend on its arguments or on a thread.
    pub async fn run(&self, name: &str, arguments: Map<String, Value>) -> Result<Box<RawValue>> {
        if let Some(power) = commands::find(name).and_then(|definition| definition.power) {
            self.authorise(&self.fleet().await?, power).await?;
        }
        commands::dispatch(self, name, arguments).await
    }

    async fn emit(&self, item: serde_json::Value) {
        if let Ok(item) = to_raw_value(&item) {
            let _ = self.items.send(item).await;
        }
    }

    pub async fn fleet(&self) -> Result<Fleet> {
        Fleet::of(&self.engine, &self.caller).await
    }

    pub fn report(&self, message: &str, done: usize, total: Option<usize>) {
        let progress =
            Progress { message: message.into(), done: done as u64, total: total.map(|total| total as u64) };
        *self.progress.lock() = Some(progress);
    }

    pub async fn reach_one(&self, member: &Member) -> Reached {
        self.reach(member, true).await
    }

    async fn reach(&self, member: &Member, only: bool) -> Reached {
        member.link.nudge(&self.caller.programs, only);
        if matches!(member.health(), Health::Connecting(_)) {
            self.report("Connecting to T3", 0, None);
        }
        if only { member.reach(&self.engine).await } else { member.reach_in_passing(&self.engine).await }
    }
}

fn deleted(machine: &str, id: &str) -> Error {
    Error::new(Code::ThreadNotFound, format!("The thread {id:?} on {machine} has just been deleted."))
}

/// A person's shell asks them about `what`, and then repeats the command with `arguments`, which
/// name the very thing that was shown.
fn confirmation(what: &str, arguments: serde_json::Value) -> Error {
    let what = text::one_line(what, 300);
    Error::new(Code::ConfirmationRequired, format!("Deleting {what} cannot be undone. Add --yes to do it."))
        .with("what", what)
        .with("arguments", arguments)
}

/// For a write that is not sent again: unless T3 refused it, it may have been carried out.
fn unconfirmed(error: Error) -> Error {
    match error.code {
        Code::RpcRejected | Code::RpcError | Code::AuthFailed | Code::InvalidResponse => error,
        _ => {
            let message =
                format!("{} T3 may have acted all the same, so look before you try again.", error.message);
            Error::new(Code::DispatchUnknown, message)
        }
    }
}

impl Handle<Events> for Call {
    async fn handle(&self, input: Events) -> Result<EventBatch> {
        let (feed, events) = Feed::open(&self.engine, &self.caller, input).await?;
        Ok(EventBatch { events, cursor: feed.cursor() })
    }
}
