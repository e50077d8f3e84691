//! `read`.

use std::ops::ControlFlow;

use t3threads_api::{
    Error, Result,
    command::Handle,
    commands::{CompactMessage, Page, Read, Shape, Transcript},
    model::Message,
};

use super::{Call, deleted, rows};
use crate::{
    lookup::Found,
    store::messages::{self, END},
};

impl Handle<Read> for Call {
    async fn handle(&self, input: Read) -> Result<Transcript> {
        if input.all && input.before.is_some() {
            return Err(Error::invalid("`all` gives the whole conversation, so `before` cannot go with it."));
        }
        let Found { mut reached, machine, id } =
            self.thread(&self.fleet().await?, &input.thread, input.env.as_deref()).await?;
        let staleness = self.freshen(&mut reached, &machine, &id).await?;
        let (key, mut thread) = {
            let mirror = machine.mirror();
            let entry = mirror.threads.get(&id).ok_or_else(|| deleted(&reached.name, &id))?;
            (entry.key, rows::thread(&reached.name, &mirror, entry, input.details))
        };
        if let Shape::Compact(thread) = &mut thread {
            thread.project = None;
        }
        let (turns, before, details) =
            (if input.all { usize::MAX } else { input.turns.get() }, input.before, input.details);
        let read = move |db: &rusqlite::Connection| {
            let sequence = details.then(|| messages::notes(db, key)).transpose()?.map(|notes| notes.sequence);
            Ok((page(db, key, before.as_deref(), turns)?, sequence))
        };
        let (found, snapshot_sequence) = self.engine.store.read(read).await?;
        let (messages, before_cursor) = found.ok_or_else(|| {
            Error::invalid("`before` is not a cursor of this thread as it is now. Read it again without one.")
        })?;
        let shape = |message: Message| match details {
            true => Shape::Detailed(message),
            false => Shape::Compact(CompactMessage {
                attachment_count: Some(message.attachments.len()).filter(|&count| count > 0),
                role: message.role,
                text: message.text,
                streaming: message.streaming,
            }),
        };
        Ok(Transcript {
            context: reached.context(&machine),
            thread,
            staleness,
            messages: messages.into_iter().rev().map(shape).collect(),
            page: Page { has_more: before_cursor.is_some(), before_cursor },
            snapshot_sequence,
        })
    }
}

/// A message's position, and enough of its id to notice if another has taken its place.
fn cursor(position: usize, message: &Message) -> String {
    let ending: String = message.id.chars().rev().filter(char::is_ascii_alphanumeric).take(8).collect();
    format!("m{position}-{ending}")
}

/// The turns before a cursor, newest message first, and the next cursor. Nothing for a bad cursor.
fn page(
    db: &rusqlite::Connection,
    thread: i64,
    before: Option<&str>,
    mut turns: usize,
) -> rusqlite::Result<Option<(Vec<Message>, Option<String>)>> {
    let mut end = END;
    if let Some(before) = before {
        let position = before.strip_prefix('m').and_then(|rest| rest.split('-').next()?.parse::<u32>().ok());
        end = position.map_or(0, |position| position as usize);
        if messages::newest(db, thread, end + 1, |_| true)?
            .is_none_or(|message| cursor(end, &message) != before)
        {
            return Ok(None);
        }
    }
    let (mut found, mut next) = (Vec::new(), None);
    messages::walk_back(db, thread, end, |position, message| {
        turns -= usize::from(message.role == "user");
        next = (turns == 0 && position > 0).then(|| cursor(position, &message));
        found.push(message);
        if turns == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(Some((found, next)))
}
