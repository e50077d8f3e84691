//! How a thread stands and what it last said, for those who waited for it.

use std::{sync::Arc, time::Duration};

use t3threads_api::{Result, model::Status};
use t3threads_t3::Thread;

use super::Machine;
use crate::{status::State, store::messages};

/// Nobody is kept waiting longer than this for a fresher reply than the stored one.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct LastWord {
    pub row: Arc<Thread>,
    pub state: State,
    pub reply: Option<String>,
    pub error: Option<String>,
}

impl Machine {
    /// Gives nothing for a thread that has been deleted.
    pub async fn last_word(&self, thread: &str) -> Result<Option<LastWord>> {
        // Taken first, so that it is the state that the caller has just acted on.
        let entry =
            self.mirror().threads.get(thread).map(|entry| (entry.key, entry.row.clone(), entry.state));
        let Some((key, row, state)) = entry else { return Ok(None) };
        let _ = tokio::time::timeout(PATIENCE, self.copied(thread)).await;
        let (reply, notes) =
            self.store.read(move |db| Ok((messages::reply(db, key)?, messages::notes(db, key)?))).await?;
        let error = row.session.as_ref().and_then(|session| session.last_error.clone()).or(notes.failure);
        Ok(Some(LastWord { error: error.filter(|_| state.status == Status::Error), row, state, reply }))
    }
}
