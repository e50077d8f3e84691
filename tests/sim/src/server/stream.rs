//! Streams. `subscribeShell` is a snapshot or a catch-up, the marker, and then merged updates.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::pause;
use super::rpc::Call;
use super::socket::Outgoing;
use crate::Protocol;
use crate::clock::iso;
use crate::commands::Fields;
use crate::wire::errors::Cause;
use crate::wire::{one, shell};
use crate::world::World;

const MERGE_WINDOW: Duration = Duration::from_millis(10);
const LONGEST_CATCH_UP: u64 = 1000;

impl Call {
    /// Sends the values, if there are any, and waits for their acknowledgement.
    async fn chunk(&self, mut values: Vec<Value>) {
        if values.is_empty() {
            return;
        }
        if self.shared.read(|world| world.faults.junk) {
            values.insert(0, json!({"kind": "weather.changed", "outlook": "fog"}));
        }
        let mut frame = json!({"_tag": "Chunk", "requestId": self.id});
        frame["values"] = values.into();
        let acked = self.acked.notified();
        self.out.send(Outgoing::Frame(frame)).ok();
        acked.await;
    }

    /// Sends what changed after `cursor`, and moves it on.
    async fn send_changes(&self, cursor: &mut u64) {
        let (mut changes, sequence) =
            self.shared.read(|world| (shell::changes(world, *cursor), world.sequence));
        *cursor = sequence;
        if self.shared.read(|world| world.faults.renames_events) {
            changes.iter_mut().for_each(|change| change["kind"] = "thread.patched".into());
        }
        self.chunk(changes).await;
    }

    /// Sends the state of a thread's set-up, and then each change of it.
    pub(super) async fn subscribe_set_up(&self, fields: Fields<'_>) -> Result<Value, Cause> {
        let id = fields.name("threadId")?;
        let report = |world: &World| world.thread(&id).map_or(Value::Null, one::set_up);
        loop {
            let sent = self.shared.read(report);
            self.chunk(vec![sent.clone()]).await;
            self.shared.until(|world| report(world) != sent).await;
        }
    }

    /// Sends the events of the server's start again.
    pub(super) async fn lifecycle(&self) -> Result<Value, Cause> {
        let at = iso(self.shared.read(|world| world.started_at));
        let welcome = json!({"version": 1, "sequence": 1, "type": "welcome", "payload": {}});
        let ready = json!({"version": 1, "sequence": 2, "type": "ready", "payload": {"at": at}});
        self.chunk(vec![welcome, ready]).await;
        std::future::pending().await
    }

    /// Sends only the snapshot.
    pub(super) async fn terminals(&self) -> Result<Value, Cause> {
        let open: Value = self
            .shared
            .read(|world| world.terminals.iter().filter(|it| !it.closed).map(|it| it.summary()).collect());
        self.chunk(vec![json!({"type": "snapshot", "terminals": open})]).await;
        std::future::pending().await
    }

    /// An unknown terminal gets no answer at all.
    pub(super) async fn attach(&self, fields: Fields<'_>) -> Result<Value, Cause> {
        let found =
            self.shared.read(|world| world.terminal(fields).map(|at| (at, world.terminals[at].clone())));
        let Ok((at, terminal)) = found else { return std::future::pending().await };
        let mut sent = terminal.events.len();
        self.chunk(vec![json!({"type": "snapshot", "snapshot": terminal.snapshot()})]).await;
        loop {
            self.shared.until(|world| world.terminals[at].events.len() > sent).await;
            let events = self.shared.read(|world| world.terminals[at].events[sent..].to_vec());
            sent += events.len();
            self.chunk(events).await;
        }
    }

    /// Returns only if the payload is invalid.
    pub(super) async fn subscribe(&self, fields: Fields<'_>) -> Result<Value, Cause> {
        let after =
            fields.optional("afterSequence", |fields, key| fields.get(key, "number", Value::as_u64))?;
        let (two, sequence) = self.shared.read(|world| (world.protocol == Protocol::Two, world.sequence));
        let refresh = two.then(|| self.shared.read(|world| shell::refresh(world, 0)));
        let mut cursor;
        if let Some(after) = after.filter(|&after| after <= sequence && sequence - after <= LONGEST_CATCH_UP)
        {
            cursor = after;
            self.chunk(Vec::from_iter(refresh)).await;
            self.send_changes(&mut cursor).await;
        } else {
            let omit = shell::Omit::read(|key| two && fields.flag(key));
            let mut item = json!({"kind": "snapshot"});
            (item["snapshot"], cursor) =
                self.shared.read(|world| (shell::snapshot(world, omit), world.sequence));
            self.shared.serve_shell(&item["snapshot"]).await;
            self.chunk([item].into_iter().chain(refresh).collect()).await;
        }
        if fields.flag("requestCompletionMarker") {
            self.chunk(vec![json!({"kind": "synchronized"})]).await;
        }
        loop {
            self.shared.until(|world| world.sequence > cursor).await;
            pause(MERGE_WINDOW).await;
            while self.shared.read(|world| world.quiet_until > Instant::now()) {
                pause(MERGE_WINDOW).await;
            }
            self.send_changes(&mut cursor).await;
        }
    }
}
