//! What tells two servers apart when they have one environment id.
//!
//! The id, the sessions and the signing keys are all files in `userdata`, so a copy of that folder has them too.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use serde_json::json;
use t3threads_api::{Code, Error, Result, Time};
use tokio::time::timeout;

use crate::{
    Connection,
    discovery::HANDSHAKE_TIMEOUT,
    json::{self, Fields},
};

/// Whether both homes hold data, and not the same data under two paths.
pub fn are_separate_homes(one: &Path, other: &Path) -> bool {
    let folder = |home: &Path| {
        let metadata = fs::metadata(home.join("userdata")).ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    folder(one).zip(folder(other)).is_some_and(|(one, other)| one != other)
}

impl Connection {
    /// When this server process became ready, to the millisecond. T3 records that once and tells it to
    /// every client, so it names the process. Gives nothing for a T3 that does not say.
    pub async fn ready_at(&self) -> Result<Option<Time>> {
        let mut events = self.rpc.subscribe("subscribeServerLifecycle", json!({}));
        let ready = async {
            loop {
                for event in events.next().await? {
                    let event = json::value(event.get());
                    if event["type"] == "ready" {
                        return Ok::<_, Error>(event["payload"].time("at"));
                    }
                }
            }
        };
        match timeout(HANDSHAKE_TIMEOUT, ready).await {
            // This T3 does not know the method.
            Ok(Err(error)) if error.code == Code::RpcError && !self.is_closed() => Ok(None),
            Ok(outcome) => outcome,
            Err(_) => Err(self.still_starting()),
        }
    }

    fn still_starting(&self) -> Error {
        Error::new(
            Code::ServerUnreachable,
            format!("T3 at {} has not finished starting.", self.server.origin()),
        )
    }

    /// The server's computer name and the path of a file in its home. Both outlast a restart, but a user
    /// can change them, and a cloned computer has the same. Gives nothing if T3 does not say.
    pub async fn installation(&self) -> Result<Option<String>> {
        let answer = timeout(HANDSHAKE_TIMEOUT, self.call("server.getConfig", json!({}))).await;
        let config = answer.map_err(|_| self.still_starting())??;
        let label = self.server.label.as_deref().unwrap_or_default();
        Ok(config.str("keybindingsConfigPath").map(|path| format!("{label} {path}")))
    }
}
