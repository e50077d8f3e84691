//! What a model is shown of a thread. It names no machine and no status, so neither makes it new.

use std::{ops::ControlFlow, sync::Arc};

use serde::Serialize;
use t3threads_api::{Result, commands::Coverage, model::Status, text::one_line};
use t3threads_t3::Thread;

use crate::{
    Engine, lookup,
    machine::{Machine, entry::Entry, mirror::Mirror},
    overlap::footprint::{self, Footprint},
    store::messages::{self, END},
};

/// The usual size of a card. Bytes follow a model's tokens more closely than characters do.
pub const ROOM: usize = 16_000;
const GAP: &str = "\n[…]\n";

/// A thread that a model may be asked about.
#[derive(Clone)]
pub struct Subject {
    pub machine: String,
    pub key: i64,
    pub row: Arc<Thread>,
    pub status: Status,
    pub footprint: Arc<Footprint>,
    project: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    title: String,
    project: Option<String>,
    branch: Option<String>,
    /// The first message, however long ago that was.
    pub task: String,
    pub changed_files: Vec<String>,
    unlisted_files: usize,
    pub text: String,
    pub coverage: Coverage,
}

impl Subject {
    /// A machine's wanted threads, newest first.
    pub async fn all(
        engine: &Engine,
        name: &str,
        machine: &Machine,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Self>> {
        footprint::refresh(engine, machine, |_: &Mirror, entry: &Entry| wanted(entry)).await?;
        let mirror = machine.mirror();
        let subject = |entry: &Entry| Self {
            machine: name.into(),
            key: entry.key,
            row: entry.row.clone(),
            status: entry.state.status,
            footprint: entry.traces.footprint.clone(),
            project: mirror.project_title(&entry.row),
        };
        Ok(mirror.newest_first(wanted).into_iter().map(subject).collect())
    }

    pub async fn one(engine: &Engine, name: &str, machine: &Machine, id: &str) -> Result<Option<Self>> {
        Ok(Self::all(engine, name, machine, |entry| entry.row.id == id).await?.pop())
    }

    pub fn reference(&self) -> String {
        lookup::reference(&self.machine, &self.row.id)
    }

    /// The task and the files get an eighth of the room each, and the last turns the rest.
    fn card(&self, db: &rusqlite::Connection, turns: u64, room: usize) -> rusqlite::Result<Card> {
        let (share, text_room) = (room / 8, room * 3 / 4);
        let (mut said, mut length) = (Vec::new(), 0);
        let mut coverage = Coverage { turns: 0, has_older: false, truncated: false };
        messages::walk_back(db, self.key, END, |position, message| {
            coverage.has_older = position > 0;
            // Half a sentence can mean the opposite of the whole.
            if matches!(&*message.role, "user" | "assistant")
                && !message.streaming
                && !message.text.is_empty()
            {
                coverage.turns += u64::from(message.role == "user");
                length += message.text.len();
                said.push(format!("{}: {}", message.role, message.text));
            }
            let enough = coverage.turns >= turns || length > text_room;
            if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        said.reverse();
        let text = said.join("\n\n");
        coverage.truncated = text.len() > text_room;
        let (files, mut used) = (&self.footprint.files, 0);
        let listed = files.iter().filter(|file| !file.generated).take_while(|file| {
            used += file.path.len() + 3;
            used <= share
        });
        let changed_files: Vec<_> = listed.map(|file| file.path.to_string()).collect();
        let name = |name: &String| one_line(name, 120);
        Ok(Card {
            title: name(&self.row.title),
            project: self.project.as_ref().map(name),
            branch: self.row.branch.as_ref().map(name),
            task: shorten(&messages::task(db, self.key)?, share, share * 3 / 4),
            unlisted_files: files.len() - changed_files.len(),
            changed_files,
            text: shorten(&text, text_room, text_room / 8),
            coverage,
        })
    }
}

pub async fn cards(engine: &Engine, subjects: &[Subject], turns: u64, room: usize) -> Result<Vec<Card>> {
    let subjects = subjects.to_vec();
    engine.store.scan(move |db| subjects.iter().map(|subject| subject.card(db, turns, room)).collect()).await
}

/// Takes out the middle, after the first `head` bytes.
fn shorten(text: &str, room: usize, head: usize) -> String {
    if text.len() <= room {
        return text.into();
    }
    let tail = text.ceil_char_boundary(text.len() - room.saturating_sub(head + GAP.len()));
    [&text[..text.floor_char_boundary(head)], GAP, &text[tail..]].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_shortened_text_fits_and_keeps_both_ends(text in "[aé字😀]{0,60}", room in 40..120_usize) {
            let short = shorten(&text, room, room / 4);
            let (head, tail) = short.split_once(GAP).unwrap_or((&short, &short));
            prop_assert!(short.len() <= room && text.starts_with(head) && text.ends_with(tail));
            prop_assert_eq!(tail.is_empty() || head.is_empty(), text.is_empty());
        }
    }
}
