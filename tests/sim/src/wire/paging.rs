//! Which part of a thread a page holds, and the cursors that lead to the next one.

use std::fmt::Write;

use crate::model::{Body, Item, Status, Thread};

const MOST_ROWS: usize = 500;
const MOST_BYTES: usize = 1 << 20;

/// Opaque to clients, and good for one thread only.
pub fn cursor(thread: &Thread, serial: u64) -> String {
    format!("{serial:016x}")
        + &thread.id.bytes().fold(String::new(), |mut hex, byte| {
            write!(hex, "{byte:02x}").ok();
            hex
        })
}

pub fn read_cursor(thread: &Thread, text: &str) -> Option<u64> {
    u64::from_str_radix(text.get(..16)?, 16).ok().filter(|&serial| cursor(thread, serial) == text)
}

/// Protocol 1: the serials that a page covers, and whether older pages exist.
///
/// A page begins at a turn that started, or at the newest message if that began no turn. So a steer
/// can be a page by itself, and messages from before the first such point are on no page.
pub fn turn_window(thread: &Thread, limit: usize, before: u64) -> (std::ops::Range<u64>, bool) {
    let started = thread.turns.iter().filter(|it| it.started_at.is_some() && it.status != Status::RolledBack);
    let mut anchors: Vec<u64> = started.map(|turn| turn.items[0].serial).collect();
    anchors.extend(thread.latest_user_message().map(|item| item.serial));
    anchors.retain(|&serial| serial < before);
    anchors.dedup();
    let first = anchors.len().saturating_sub(limit);
    (anchors.get(first).copied().unwrap_or(before)..before, first > 0)
}

/// An item of the protocol 2 transcript, with its place.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub turn: usize,
    pub index: usize,
    pub item: &'a Item,
}

impl Row<'_> {
    pub fn ordinal(&self) -> u64 {
        (self.turn as u64 + 1) * 1_000_000 + self.index as u64 + 1
    }

    pub fn visible(&self, thread: &Thread) -> bool {
        thread.turns[self.turn].status != Status::RolledBack
    }
}

/// Protocol 2: every item, oldest first. A prompt that never left the queue has none.
pub fn rows(thread: &Thread) -> impl Iterator<Item = Row<'_>> {
    let turns = thread.turns.iter().enumerate().filter(|(_, turn)| turn.dequeued);
    turns
        .flat_map(|(turn, it)| {
            it.items.iter().enumerate().map(move |(index, item)| Row { turn, index, item })
        })
        .filter(|row| !matches!(row.item.body, Body::User { overwritten: true, .. }))
}

/// Protocol 2: where the newest page of these rows starts. Its size limits can cut a turn in two.
pub fn page_start(rows: &[Row], turns: usize) -> usize {
    let (mut prompts, mut bytes) = (0, 0);
    for (position, row) in rows.iter().enumerate().rev() {
        if let Body::User { text, .. } | Body::Assistant { text, .. } = &row.item.body {
            bytes += text.len();
        }
        prompts += usize::from(row.index == 0);
        if prompts == turns || rows.len() - position == MOST_ROWS || bytes >= MOST_BYTES {
            return position;
        }
    }
    0
}
