//! The `--wait` of `start` and `send`: the reply to one message.

use std::{collections::HashSet, ops::ControlFlow};

use serde_json::json;
use t3threads_api::{
    Result,
    commands::{Dispatched, MessageStatus, TurnStatus},
    model::{Attention, Message, Status, Turn},
};

use tokio::time::{Instant, timeout_at};

use super::{
    Call, post,
    wait::{LAST_LOOK, has_stopped, sight, turn_status},
};
use crate::{
    store::messages::{self, END},
    work::conditions::Sight,
};

impl Call {
    /// Waits for the turn that a parcel starts or joins, and sends on what the agent says meanwhile.
    pub(super) async fn reply_to(&self, position: i64, deadline: Instant) -> Result<Dispatched> {
        let mut signal = self.engine.changes.subscribe();
        let (mut sent, mut confirmed, mut read_at) = (HashSet::new(), false, None);
        let (mut said, mut superseded, mut is_whole) = (Vec::new(), false, false);
        loop {
            signal.mark_unchanged();
            let parcel = self.engine.parcel(position).await?;
            if matches!(parcel.status, MessageStatus::Failed | MessageStatus::Cancelled) {
                return Err(post::failure(&parcel));
            }
            self.report("Waiting for the reply", 0, None);
            let mut answer = self.describe(&parcel);
            let machine = parcel.to.environment_id.as_ref().and_then(|id| self.engine.loaded(id));
            let (mut over, thread) = (false, &parcel.to.thread);
            if let Some(machine) = machine.as_ref().filter(|_| parcel.status == MessageStatus::Accepted) {
                let seen = sight(machine, thread);
                let asking = matches!(&seen, Sight::Thread(view) if view.state.waits_for_person() && view.state.attention <= Some(Attention::Input));
                over = (parcel.started || asking) && has_stopped(&seen, &[Status::Running]);
                if over && !confirmed {
                    confirmed = machine.confirm().await.is_ok();
                    let limit = deadline.max(Instant::now()) + LAST_LOOK;
                    is_whole =
                        confirmed && timeout_at(limit, machine.has_whole(thread)).await.unwrap_or(false);
                    if confirmed || Instant::now() < deadline {
                        continue;
                    }
                }
                let entry = machine
                    .mirror()
                    .threads
                    .get(thread)
                    .map(|entry| (entry.key, entry.row.clone(), entry.state, entry.fetch.have));
                answer.thread_status = Some(entry.as_ref().map_or(Status::Deleted, |entry| entry.2.status));
                if let Some((key, row, state, have)) = entry {
                    answer.attention = state.attention;
                    answer.non_blocking = state.question_blocks_nothing;
                    if read_at.replace(have) != Some(have) {
                        let (id, latest) = (parcel.message_id.clone(), row.latest_turn.clone());
                        (said, superseded) = self
                            .engine
                            .store
                            .read(move |db| answer_to(db, key, &id, latest.as_ref()))
                            .await?;
                    }
                }
                let hides_turn = matches!(answer.thread_status, Some(Status::Waiting | Status::Archived));
                if parcel.started && (superseded || hides_turn) {
                    answer.turn_status = Some(match said.last().and_then(|reply| reply.turn_id.as_deref()) {
                        None if superseded => TurnStatus::Unknown,
                        own => turn_status(machine, thread, own),
                    });
                }
                for message in said
                    .iter()
                    .filter(|message| !message.streaming && sent.insert(message.id.clone()))
                    .collect::<Vec<_>>()
                {
                    self.emit(json!({"type": "message", "id": message.id, "role": message.role, "text": message.text})).await;
                }
            }
            let finished = over || (parcel.started && superseded);
            if finished || Instant::now() >= deadline {
                // The last words that were read may be from the middle of the turn.
                let reply_missing = over && !is_whole && !superseded;
                return Ok(Dispatched {
                    reply: said.pop().filter(|_| !reply_missing).map(|message| message.text),
                    reply_missing,
                    timed_out: Some(!finished),
                    stale: (over && !confirmed) || machine.is_none_or(|machine| machine.live().is_none()),
                    ..answer
                });
            }
            confirmed = false;
            self.pause(&mut signal, deadline).await;
        }
    }
}

/// What the agent said after a message in the turn that took it up, and whether a later turn has begun.
fn answer_to(
    db: &rusqlite::Connection,
    thread: i64,
    message_id: &str,
    latest: Option<&Turn>,
) -> rusqlite::Result<(Vec<Message>, bool)> {
    let (mut after, mut ours) = (Vec::new(), None);
    messages::walk_back(db, thread, END, |_, message| {
        if message.id == message_id {
            ours = Some(message);
            return ControlFlow::Break(());
        }
        after.push(message);
        ControlFlow::Continue(())
    })?;
    after.reverse();
    Ok(ours.map_or((Vec::new(), false), |ours| its_turn(&ours, after, latest)))
}

fn its_turn(ours: &Message, after: Vec<Message>, latest: Option<&Turn>) -> (Vec<Message>, bool) {
    let next_user = after.iter().position(|message| message.role == "user");
    // The latest turn is another's if it was asked for by a later message, and has begun.
    let later = latest.filter(|turn| match &ours.turn_id {
        Some(own) => {
            turn.turn_id != *own
                && after.iter().any(|message| message.turn_id.as_ref() == Some(&turn.turn_id))
        }
        None => next_user.is_some() && turn.requested_at > Some(ours.created_at),
    });
    let is_reply = |message: &&Message| {
        message.role == "assistant"
            && !message.text.is_empty()
            && later.is_none_or(|turn| message.turn_id.as_ref() != Some(&turn.turn_id))
    };
    // Where messages do not name their turn, it is that of the last reply before the next message.
    let (before_next, rest) = after.split_at(next_user.unwrap_or(after.len()));
    let turn = ours
        .turn_id
        .clone()
        .or_else(|| before_next.iter().rfind(is_reply).or(rest.iter().find(is_reply))?.turn_id.clone());
    (
        after.iter().filter(is_reply).filter(|message| message.turn_id == turn).cloned().collect(),
        later.is_some(),
    )
}
