//! Stored messages, and the notes that are read with them.

use std::ops::ControlFlow;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use t3threads_api::{Time, model::Message};
use t3threads_t3::{History, Notes};

use super::{index, json_column, mirror::Copied, to_json};

const POSITION_BITS: u32 = 24;
pub const END: usize = (1 << POSITION_BITS) - 1;
/// How many of a thread's newest messages a fresh page may join on to.
const TAIL_LENGTH: usize = 600;

pub fn key(thread: i64, position: usize) -> i64 {
    (thread << POSITION_BITS) + position.min(END) as i64
}

fn position(key: i64) -> usize {
    key as usize & END
}

/// The ids of a thread's newest stored messages.
#[derive(Default)]
pub struct Tail {
    first_position: usize,
    /// Each id, and whether that message was still being written.
    messages: Vec<(String, bool)>,
}

impl Tail {
    pub fn read(db: &Connection, thread: i64) -> Result<Self> {
        let mut tail = Self::default();
        // A repaired history may have holes, so T3 is asked for all of it.
        let repaired = "SELECT 1 FROM histories WHERE thread = ? AND (revision = '' OR conversation = '')";
        if db.prepare_cached(repaired)?.exists([thread])? {
            return Ok(tail);
        }
        let mut query = db.prepare_cached(
            "SELECT key, id, streaming FROM messages WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT ?",
        )?;
        let mut rows = query.query(params![key(thread, 0), key(thread, END), TAIL_LENGTH as i64])?;
        while let Some(row) = rows.next()? {
            tail.first_position = position(row.get(0)?);
            tail.messages.push((row.get(1)?, row.get(2)?));
        }
        tail.messages.reverse();
        Ok(tail)
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Where `newest` takes over from the stored messages, if nothing before that can have changed.
    pub fn join(&self, newest: &[Message]) -> Option<usize> {
        let first = newest.first()?;
        let (kept, replaced) =
            self.messages.split_at(self.messages.iter().position(|(id, _)| *id == first.id)?);
        // A stored message that is gone was reverted, and older ones may have been too.
        let intact = replaced.iter().all(|(id, _)| newest.iter().any(|message| message.id == *id));
        (intact && kept.iter().all(|(_, streaming)| !streaming)).then_some(self.first_position + kept.len())
    }
}

/// Stores `history`, whose first message belongs at `start`. Only what differs is written.
pub fn save(db: &Connection, thread: i64, start: usize, history: History, copied: &Copied) -> Result<()> {
    let History { messages, checkpoints, checkpoints_from, notes, .. } = history;
    let mut same = 0;
    {
        let mut query =
            db.prepare_cached("SELECT * FROM messages WHERE key >= ? AND key < ? ORDER BY key")?;
        let mut rows = query.query([key(thread, start), key(thread, END)])?;
        while let Some(row) = rows.next()?
            && messages.get(same) == Some(&message(row)?)
        {
            same += 1;
        }
    }
    remove_from(db, thread, start + same)?;
    let mut insert = db.prepare_cached("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (offset, message) in messages.iter().enumerate().skip(same) {
        let Message { id, role, text, attachments, turn_id, streaming, created_at, updated_at } = message;
        let attachments = (!attachments.is_empty()).then(|| to_json(attachments)).transpose()?;
        let key = key(thread, start + offset);
        insert.execute(params![
            key,
            id,
            role,
            turn_id,
            streaming,
            created_at.0,
            updated_at.0,
            attachments,
            text
        ])?;
        index::add_later(db, key)?;
    }
    super::checkpoints::replace(db, thread, checkpoints_from, &checkpoints)?;
    db.prepare_cached("INSERT OR REPLACE INTO histories VALUES (?, ?, ?, ?)")?
        .execute(params![thread, copied.revision, copied.conversation, to_json(&notes)?])
        .map(drop)
}

/// Records that T3 would not serve this revision, so that it is not asked for again.
pub fn save_refusal(db: &Connection, thread: i64, revision: &str) -> Result<()> {
    db.prepare_cached(
        "INSERT INTO histories (thread, revision) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET revision = ?2",
    )?
    .execute(params![thread, revision])
    .map(drop)
}

pub fn remove_from(db: &Connection, thread: i64, position: usize) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM messages WHERE key >= ? AND key < ? RETURNING key")?;
    let keys: Vec<i64> = delete
        .query_map([key(thread, position), key(thread, END)], |row| row.get(0))?
        .collect::<Result<_>>()?;
    keys.into_iter().try_for_each(|key| index::remove(db, key))
}

pub fn notes(db: &Connection, thread: i64) -> Result<Notes> {
    let mut query = db.prepare_cached("SELECT json FROM histories WHERE thread = ?")?;
    Ok(query.query_row([thread], |row| json_column(row, 0)).optional()?.flatten().unwrap_or_default())
}

pub fn count(db: &Connection, thread: i64) -> Result<usize> {
    let mut query = db.prepare_cached("SELECT max(key) FROM messages WHERE key >= ? AND key < ?")?;
    let last: Option<i64> = query.query_row([key(thread, 0), key(thread, END)], |row| row.get(0))?;
    Ok(last.map_or(0, |last| position(last) + 1))
}

pub fn position_of(db: &Connection, thread: i64, id: &str) -> Result<Option<usize>> {
    let mut query = db.prepare_cached("SELECT key FROM messages WHERE key >= ? AND key < ? AND id = ?")?;
    query.query_row(params![key(thread, 0), key(thread, END), id], |row| row.get(0).map(position)).optional()
}

/// Visits the messages before a position, newest first.
pub fn walk_back(
    db: &Connection,
    thread: i64,
    before: usize,
    mut visit: impl FnMut(usize, Message) -> ControlFlow<()>,
) -> Result<()> {
    let mut query =
        db.prepare_cached("SELECT * FROM messages WHERE key >= ? AND key < ? ORDER BY key DESC")?;
    let mut rows = query.query([key(thread, 0), key(thread, before)])?;
    while let Some(row) = rows.next()?
        && visit(position(row.get(0)?), message(row)?).is_continue()
    {}
    Ok(())
}

/// The newest message that `wanted` accepts.
pub fn newest(
    db: &Connection,
    thread: i64,
    before: usize,
    wanted: impl Fn(&Message) -> bool,
) -> Result<Option<Message>> {
    let mut found = None;
    walk_back(db, thread, before, |_, message| {
        found = Some(message).filter(&wanted);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found)
}

/// The first message to the agent.
pub fn task(db: &Connection, thread: i64) -> Result<String> {
    db.prepare_cached("SELECT text FROM messages WHERE key >= ? AND key < ? AND role = 'user' ORDER BY key")?
        .query_row([key(thread, 0), key(thread, END)], |row| row.get(0))
        .optional()
        .map(Option::unwrap_or_default)
}

/// The agent's last message.
pub fn reply(db: &Connection, thread: i64) -> Result<Option<String>> {
    reply_in(db, thread, None)
}

/// The last reply, unless it belongs to another turn than `turn`.
pub fn reply_in(db: &Connection, thread: i64, turn: Option<&str>) -> Result<Option<String>> {
    let last = newest(db, thread, END, |message| message.role == "assistant" && !message.text.is_empty())?;
    let is_of_turn = |message: &Message| turn.zip(message.turn_id.as_deref()).is_none_or(|(a, b)| a == b);
    Ok(last.filter(is_of_turn).map(|message| message.text))
}

pub(super) fn message(row: &Row) -> Result<Message> {
    Ok(Message {
        id: row.get(1)?,
        role: row.get(2)?,
        turn_id: row.get(3)?,
        streaming: row.get(4)?,
        created_at: Time(row.get(5)?),
        updated_at: Time(row.get(6)?),
        attachments: json_column(row, 7)?.unwrap_or_default(),
        text: row.get(8)?,
    })
}
