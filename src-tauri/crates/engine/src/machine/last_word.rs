//! How a thread stands and what it last said, for those who waited for it.

use std::{sync::Arc, time::Duration};

use t3threads_api::Result;
use t3threads_t3::Thread;

use super::{Machine, entry::Entry};
use crate::{status::State, store::messages};

/// Nobody is kept waiting longer than this for a fresher reply than the stored one.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct LastWord {
    pub row: Arc<Thread>,
    pub state: State,
    /// What the agent last said in its latest turn.
    pub reply: Option<String>,
    pub error: Option<String>,
}

impl Machine {
    /// Gives nothing for a thread that has been deleted.
    pub async fn last_word(&self, thread: &str) -> Result<Option<LastWord>> {
        // Taken first, so that it is the state that the caller has just acted on.
        let taken = |entry: &Entry| {
            let turn = entry.memory.turn(&entry.row).map(|turn| turn.turn_id.clone());
            (entry.key, entry.row.clone(), entry.state, entry.problem(), turn)
        };
        let entry = self.mirror().threads.get(thread).map(taken);
        let Some((key, row, state, error, turn)) = entry else { return Ok(None) };
        let _ = tokio::time::timeout(PATIENCE, self.copied(thread)).await;
        let reply = self.store.read(move |db| messages::reply_in(db, key, turn.as_deref())).await?;
        Ok(Some(LastWord { row, state, reply, error }))
    }
}
