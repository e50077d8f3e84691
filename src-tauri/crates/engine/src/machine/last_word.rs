//! How a thread stands and what it last said, for those who waited for it.

use std::{sync::Arc, time::Duration};

use t3threads_api::{Result, model::Status};
use t3threads_t3::Thread;
use tokio::time::timeout;

use super::{Machine, entry::Entry};
use crate::{status::State, store::messages};

/// How long the reply of a turn that has ended may take to be read.
const REPLY_PATIENCE: Duration = Duration::from_secs(8);
/// A running turn has no reply yet, so what the agent said a moment earlier will do.
const RUNNING_PATIENCE: Duration = Duration::from_secs(2);

pub struct LastWord {
    pub row: Arc<Thread>,
    pub state: State,
    /// What the agent last said in its latest turn.
    pub reply: Option<String>,
    /// The turn has ended, and its end could not be read.
    pub reply_missing: bool,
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
        let is_running = state.status == Status::Running;
        let patience = if is_running { RUNNING_PATIENCE } else { REPLY_PATIENCE };
        let is_read = timeout(patience, self.has_whole(thread)).await.unwrap_or(false);
        if !is_read && !is_running && self.live().is_some() {
            return Ok(Some(LastWord { row, state, reply: None, reply_missing: true, error }));
        }
        let reply = self.store.read(move |db| messages::reply_in(db, key, turn.as_deref())).await?;
        Ok(Some(LastWord { row, state, reply, reply_missing: false, error }))
    }

    /// Waits for the store to have the thread as it stands now, and says whether it does.
    pub async fn has_whole(&self, thread: &str) -> bool {
        let wanted = self.mirror().threads.get(thread).map_or(0, |entry| entry.fetch.wanted);
        let _ = self.copied(thread).await;
        // Some servers do not serve an archived thread, and so its copy counts as current.
        let is_whole =
            |entry: &Entry| entry.fetch.have >= wanted && (!entry.is_archived() || entry.has_conversation());
        self.mirror().threads.get(thread).is_none_or(is_whole)
    }
}
