//! One WebSocket: its frames, and the requests in flight on it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::rpc::Call;
use super::{Shared, lock};
use crate::new_id;
use crate::wire::errors::{self, Cause};

pub enum Outgoing {
    Frame(Value),
    /// Drops the connection without a close frame.
    Cut,
}

/// A socket's place among the open ones.
pub struct Listing {
    shared: Arc<Shared>,
    id: String,
    closed: oneshot::Receiver<()>,
}

impl Listing {
    pub fn new(shared: Arc<Shared>) -> Listing {
        let (id, (close, closed)) = (new_id(), oneshot::channel());
        lock(&shared.traffic).sockets.insert(id.clone(), close);
        Listing { shared, id, closed }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&self.shared.traffic).sockets.remove(&self.id);
    }
}

struct Connection {
    shared: Arc<Shared>,
    scopes: Vec<String>,
    network: u64,
    out: mpsc::UnboundedSender<Outgoing>,
    /// Dropped with the socket, which abandons whatever is under way, but for the making of a worktree.
    tasks: JoinSet<()>,
    calls: HashMap<String, (AbortHandle, Arc<Notify>)>,
}

pub async fn serve(mut listing: Listing, mut socket: WebSocket, scopes: Vec<String>) {
    let (out, outgoing) = mpsc::unbounded_channel();
    let shared = listing.shared.clone();
    let network = shared.read(|world| world.network);
    let connection =
        Connection { shared, scopes, network, out, tasks: JoinSet::new(), calls: HashMap::new() };
    let politely = tokio::select! {
        biased;
        closed = &mut listing.closed => closed.is_ok(),
        politely = connection.run(&mut socket, outgoing) => politely,
    };
    if politely {
        socket.send(Message::Close(None)).await.ok();
    }
}

impl Connection {
    /// Returns whether to end with a close frame.
    async fn run(mut self, socket: &mut WebSocket, mut outgoing: mpsc::UnboundedReceiver<Outgoing>) -> bool {
        loop {
            tokio::select! {
                biased;
                Some(next) = outgoing.recv() => {
                    self.flowing().await;
                    let Outgoing::Frame(frame) = next else { return false };
                    if socket.send(Message::text(frame.to_string())).await.is_err() {
                        return false;
                    }
                }
                message = socket.recv() => {
                    self.flowing().await;
                    match message {
                        Some(Ok(Message::Text(text))) if !self.receive(&text) => return true,
                        Some(Ok(_)) => {}
                        _ => return false,
                    }
                }
            }
        }
    }

    async fn flowing(&self) {
        self.shared.until(|world| !world.faults.silent && world.network == self.network).await;
    }

    fn send(&self, frame: Value) {
        self.out.send(Outgoing::Frame(frame)).ok();
    }

    /// Returns false if the socket must close.
    fn receive(&mut self, text: &str) -> bool {
        match serde_json::from_str(text) {
            Ok(Value::Array(frames)) => frames.into_iter().all(|frame| self.handle(frame)),
            Ok(frame) => self.handle(frame),
            Err(error) => {
                self.send(json!({
                    "_tag": "Defect", "defect": {"name": "SyntaxError", "message": error.to_string()},
                }));
                true
            }
        }
    }

    fn handle(&mut self, frame: Value) -> bool {
        while self.tasks.try_join_next().is_some() {}
        self.calls.retain(|_, (task, _)| !task.is_finished());
        let about = frame["requestId"].to_string();
        match frame["_tag"].as_str() {
            Some("Ping") => self.send(json!({"_tag": "Pong"})),
            Some("Ack") => self.calls.get(&about).iter().for_each(|(_, acked)| acked.notify_waiters()),
            Some("Interrupt") => {
                if let Some((task, _)) = self.calls.remove(&about) {
                    task.abort();
                    self.send(errors::exit(&frame["requestId"], Err(Cause::Interrupt)));
                }
            }
            Some("Request") if !frame["headers"].is_array() => return false,
            Some("Request") => {
                let (id, acked) = (frame["id"].clone(), Arc::new(Notify::new()));
                let (shared, out) = (self.shared.clone(), self.out.clone());
                let call = Call { shared, id: id.clone(), out, acked: acked.clone() };
                let task = self.tasks.spawn(call.run(frame, self.scopes.clone()));
                self.calls.insert(id.to_string(), (task, acked));
            }
            _ => self.send(json!({"_tag": "Defect", "defect": "Unknown frame"})),
        }
        true
    }
}
