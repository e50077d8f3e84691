//! A signed-in connection to one server, with the same methods on both protocols.

use std::time::Duration;

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result, Time};

use crate::{
    Action, Activity, Credential, Enough, Fate, History, Order, Protocol, Server, Settings, ShellItem,
    Thread, activity,
    http::Api,
    json,
    rpc::{self, Rpc},
    v1, v2,
};

pub struct Connection {
    pub server: Server,
    pub opened_at: Time,
    api: Api,
    pub(crate) rpc: Rpc,
}

/// The stream of changes to a server's projects and threads.
pub struct Shell {
    protocol: Protocol,
    server_settles_threads: bool,
    stream: rpc::Stream,
}

impl Connection {
    pub async fn open(server: Server, credential: Credential) -> Result<Self> {
        let api = Api { http: server.http.clone(), protocol: server.protocol, credential: credential.into() };
        Ok(Self { rpc: Rpc::open(&api).await?, server, opened_at: Time::now(), api })
    }

    /// Begins with a snapshot, or with what changed `after` a sequence of the same epoch.
    pub fn shell(&self, after: Option<u64>) -> Shell {
        let mut payload = json!({"requestCompletionMarker": true});
        if let Some(sequence) = after {
            payload["afterSequence"] = sequence.into();
        }
        Shell {
            protocol: self.server.protocol,
            server_settles_threads: self.server.settles_threads_itself(),
            stream: self.rpc.subscribe("orchestration.subscribeShell", payload),
        }
    }

    pub async fn archived_threads(&self) -> Result<Vec<Thread>> {
        let answer = self.rpc.call("orchestration.getArchivedShellSnapshot", json!({})).await?;
        Ok(self.server.protocol.snapshot(answer.get())?.2)
    }

    /// Reads the whole thread, or only its newest part if that is `enough`. Gives nothing for a
    /// deleted thread, and on some servers for an archived one too.
    pub async fn history(&self, thread: &str, enough: Option<Enough<'_>>) -> Result<Option<History>> {
        let history = match self.server.protocol {
            Protocol::One => v1::history(&self.api, thread, enough).await,
            Protocol::Two => v2::history(&self.api, thread, enough).await,
        };
        self.over_http(history)
    }

    pub async fn activity(&self, thread: &str) -> Result<Activity> {
        self.over_http(activity::read(&self.api, thread).await)
    }

    /// What became of a message. Gives nothing if T3 no longer shows that. `sent_at` is by our clock.
    pub async fn fate(&self, thread: &str, message: &str, sent_at: Option<Time>) -> Result<Option<Fate>> {
        self.over_http(match self.server.protocol {
            Protocol::One => {
                // T3 cannot have restarted since a message that was sent on this very connection.
                let started_at = match self.server.started_at {
                    None if sent_at < Some(self.opened_at) => self.ready_at().await?,
                    known => known,
                };
                v1::delivery::fate(&self.api, thread, message, &self.server, started_at).await
            }
            Protocol::Two => v2::delivery::fate(&self.api, thread, message).await,
        })
    }

    /// A socket outlives its token, so only HTTP shows that we must sign in again.
    fn over_http<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if error.code == Code::AuthFailed {
                self.close(error.clone());
            }
        })
    }

    /// Gives the sequence of T3's receipt. Sending an order again has no second effect.
    pub async fn dispatch(&self, order: &Order) -> Result<u64> {
        let (method, payload) = self.server.request(order)?;
        Ok(self.call(method, payload).await?["sequence"].as_u64().unwrap_or(0))
    }

    /// Like `dispatch`, for an order that may have been carried out wholly or in part. Gives
    /// nothing if that attempt failed and used up the order's ids.
    pub async fn dispatch_again(&self, order: &Order) -> Result<Option<u64>> {
        match (self.server.protocol, &order.action) {
            (Protocol::One, Action::Launch(..)) => v1::launch::finish(self, &self.api, order).await,
            _ => self.dispatch(order).await.map(Some),
        }
    }

    /// Whether a thread that has never run was meant to have a worktree, which T3 did not finish. A
    /// message to it would run in the main checkout.
    pub async fn lacks_worktree(&self, thread: &str) -> Result<bool> {
        self.over_http(match self.server.protocol {
            Protocol::One => v1::launch::lacks_worktree(&self.api, thread).await,
            Protocol::Two => v2::delivery::lacks_worktree(&self.api, thread).await,
        })
    }

    /// Stops the making of a thread's worktree, where an interrupt would not. Says whether T3 did.
    pub async fn cancel_set_up(&self, thread: &str) -> Result<bool> {
        match self.server.protocol {
            Protocol::One => v1::launch::cancel_set_up(self, thread).await,
            Protocol::Two => Ok(false),
        }
    }

    /// For a message to a thread that is no longer served: the receipt of an earlier attempt.
    pub async fn earlier_receipt(&self, order: &Order) -> Result<Option<u64>> {
        match self.server.protocol {
            Protocol::One => v1::delivery::earlier_receipt(self, order).await,
            // Here `fate` sees into deleted threads too.
            Protocol::Two => Ok(None),
        }
    }

    pub async fn settings(&self) -> Result<Settings> {
        self.call("server.getSettings", json!({})).await.map(Settings)
    }

    pub(crate) async fn call(&self, method: &str, payload: Value) -> Result<Value> {
        Ok(json::value(self.rpc.call(method, payload).await?.get()))
    }

    pub fn credential(&self) -> Credential {
        self.api.credential.lock().clone()
    }

    /// A socket outlives its token, so a renewal need not break it.
    pub fn renew(&self, credential: Credential) {
        *self.api.credential.lock() = credential;
    }

    /// Closes the connection unless the server answers a ping in time.
    pub async fn probe(&self, patience: Duration, reason: Error) {
        self.rpc.probe(patience, reason).await;
    }

    /// The socket is open and the heartbeat is on time.
    pub fn is_current(&self) -> bool {
        self.rpc.is_current()
    }

    pub fn silence(&self) -> Duration {
        self.rpc.silence()
    }

    pub fn close(&self, reason: Error) {
        self.rpc.close(reason);
    }

    pub fn is_closed(&self) -> bool {
        self.rpc.closed().is_some()
    }

    pub fn went_silent(&self) -> bool {
        self.rpc.closed().is_some_and(|closed| closed.went_silent)
    }
}

impl Shell {
    pub async fn next(&mut self) -> Result<Vec<ShellItem>> {
        let values = self.stream.next().await?;
        let items = values.iter().filter_map(|value| self.protocol.shell_item(value.get()).transpose());
        let mut items = items.collect::<Result<Vec<_>>>()?;
        if self.server_settles_threads {
            items.iter_mut().flat_map(ShellItem::threads_mut).for_each(|row| row.settles_by_age = false);
        }
        Ok(items)
    }
}
