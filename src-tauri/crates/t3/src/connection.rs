//! A signed-in connection to one server, with the same methods on both protocols.

use std::time::Duration;

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result};

use crate::{
    Enough, History, Protocol, Server, ShellItem, Thread,
    http::Api,
    json,
    rpc::{self, Rpc},
    v1, v2,
};

pub struct Connection {
    pub server: Server,
    api: Api,
    rpc: Rpc,
}

/// The stream of changes to a server's projects and threads.
pub struct Shell {
    protocol: Protocol,
    stream: rpc::Stream,
}

impl Connection {
    pub async fn open(server: Server, token: String) -> Result<Self> {
        let api = Api { http: server.http.clone(), protocol: server.protocol, token };
        Ok(Self { rpc: Rpc::open(&api).await?, server, api })
    }

    /// Begins with a snapshot, or with what changed `after` a sequence of the same epoch.
    pub fn shell(&self, after: Option<u64>) -> Shell {
        let mut payload = json!({"requestCompletionMarker": true});
        if let Some(sequence) = after {
            payload["afterSequence"] = sequence.into();
        }
        Shell {
            protocol: self.server.protocol,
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
        // A socket outlives its token, so only HTTP shows that we must sign in again.
        history.inspect_err(|error| {
            if error.code == Code::AuthFailed {
                self.close(error.clone());
            }
        })
    }

    pub async fn text_generation_model(&self) -> Result<Value> {
        Ok(self.call("server.getSettings", json!({})).await?["textGenerationModelSelection"].clone())
    }

    async fn call(&self, method: &str, payload: Value) -> Result<Value> {
        Ok(json::value(self.rpc.call(method, payload).await?.get()))
    }

    pub fn token(&self) -> &str {
        &self.api.token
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
        values.iter().filter_map(|value| self.protocol.shell_item(value.get()).transpose()).collect()
    }
}
