//! Literal search over stored messages.

use memchr::memmem::Finder;
use rusqlite::{Connection, Result, Row};
use t3threads_api::text;

use super::{
    index,
    messages::{END, key},
};

/// A common text has enough matches in the newest threads, and the index would list nearly every
/// message for it. So this many bytes are read directly before the index is asked.
const DIRECT_BYTES: usize = 96 << 10;
/// Joints are quick to look up, and trigrams are asked as well only after this much was read in vain.
const WASTE_BYTES: usize = 12 << 20;
/// An excerpt's characters before and after the match.
const BEFORE: usize = 120;
const AFTER: usize = 240;

pub struct Searcher<'a> {
    db: &'a Connection,
    query: String,
    finder: Finder<'static>,
    candidates: Option<Vec<i64>>,
    direct_bytes: usize,
    /// Set while the candidates rest on joints alone.
    wasted_bytes: Option<usize>,
    folded: String,
}

#[derive(Debug, PartialEq)]
pub struct Hit {
    pub message_id: String,
    pub role: String,
    pub excerpt: String,
}

impl<'a> Searcher<'a> {
    pub fn new(db: &'a Connection, query: &str) -> Self {
        let query = text::fold(query);
        let finder = Finder::new(&query).into_owned();
        Self {
            db,
            query,
            finder,
            candidates: None,
            direct_bytes: 0,
            wasted_bytes: None,
            folded: String::new(),
        }
    }

    pub fn begin_machine(&mut self) {
        self.direct_bytes = DIRECT_BYTES;
    }

    /// For one search that goes through the threads of all machines together.
    pub fn begin_all_machines(&mut self) {
        self.direct_bytes = DIRECT_BYTES * 10;
    }

    /// Where the query begins in the folded `text`.
    pub fn find(&mut self, text: &str) -> Option<usize> {
        self.folded.clear();
        text::fold_into(text, &mut self.folded);
        self.finder.find(self.folded.as_bytes())
    }

    /// Up to `limit` of a thread's matching messages, newest first.
    pub fn thread(&mut self, thread: i64, limit: usize) -> Result<Vec<Hit>> {
        let db = self.db;
        let (first, mut before) = (key(thread, 0), key(thread, END));
        let mut hits = Vec::new();
        if self.candidates.is_none() {
            let mut query = db.prepare_cached(
                "SELECT key, id, role, text FROM messages WHERE key >= ? AND key < ? ORDER BY key DESC",
            )?;
            let mut rows = query.query([first, before])?;
            while self.direct_bytes > 0 {
                let Some(row) = rows.next()?.filter(|_| hits.len() < limit) else { return Ok(hits) };
                hits.extend(self.hit(row)?);
                self.direct_bytes = self.direct_bytes.saturating_sub(self.folded.len() + 200);
                before = row.get(0)?;
            }
        }
        let candidates = self.take_candidates()?;
        let range =
            candidates.partition_point(|&key| key < first)..candidates.partition_point(|&key| key < before);
        for key in candidates[range].iter().rev() {
            if hits.len() == limit {
                break;
            }
            let mut query = db.prepare_cached("SELECT key, id, role, text FROM messages WHERE key = ?")?;
            if let Some(row) = query.query([key])?.next()? {
                hits.extend(self.hit(row)?);
            }
        }
        self.candidates = Some(candidates);
        Ok(hits)
    }

    fn take_candidates(&mut self) -> Result<Vec<i64>> {
        let by_trigrams = || index::by_trigrams(self.db, &self.query);
        let Some(mut candidates) = self.candidates.take() else {
            let by_joints = index::by_joints(self.db, &self.query)?;
            self.wasted_bytes = by_joints.as_ref().map(|_| 0);
            return by_joints.map_or_else(by_trigrams, Ok);
        };
        if self.wasted_bytes.take_if(|wasted| *wasted > WASTE_BYTES).is_some() {
            let also = by_trigrams()?;
            candidates.retain(|key| also.binary_search(key).is_ok());
        }
        Ok(candidates)
    }

    fn hit(&mut self, row: &Row) -> Result<Option<Hit>> {
        let text = row.get_ref(3)?.as_str()?;
        let Some(start) = self.find(text) else {
            self.wasted_bytes = self.wasted_bytes.map(|wasted| wasted + text.len());
            return Ok(None);
        };
        let excerpt = excerpt(text, start, start + self.query.len()).into();
        Ok(Some(Hit { message_id: row.get(1)?, role: row.get(2)?, excerpt }))
    }
}

/// The text around a match, whose bounds are offsets in the folded text.
fn excerpt(text: &str, start: usize, end: usize) -> &str {
    let std::ops::Range { start: from, end: to } = text::unfold(text, start..end);
    let from = text[..from].char_indices().rev().take(BEFORE).last().map_or(from, |(offset, _)| offset);
    let to = text[to..].char_indices().nth(AFTER).map_or(text.len(), |(offset, _)| to + offset);
    &text[from..to]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use t3threads_api::model::Message;
    use t3threads_t3::History;

    use super::*;
    use crate::store::{MIGRATIONS, in_memory, messages, mirror::Copied};

    const AWKWARD: &str = "[aAbsSß%_\"':*() \n\0İıiΣςσ漢字😀\u{301}\u{ffff}]";

    #[test]
    fn an_excerpt_is_cut_by_characters_of_the_original_text() {
        let text = format!("{}ẞİ-Needle{}", "É".repeat(200), "字".repeat(300));
        let start = text::fold(&text).find("needle").unwrap();
        let expected = format!("{}ẞİ-Needle{}", "É".repeat(BEFORE - 3), "字".repeat(AFTER));
        assert_eq!(excerpt(&text, start, start + 6), expected);
    }

    #[test]
    fn messages_indexed_before_there_were_joints_are_found_during_and_after_the_migration() {
        let (mut db, migrations) =
            (Connection::open_in_memory().unwrap(), rusqlite_migration::Migrations::from_slice(MIGRATIONS));
        migrations.to_version(&mut db, 2).unwrap();
        db.execute_batch(
            "INSERT INTO messages VALUES (7 << 24, 'old', 'user', NULL, 0, 0, 0, NULL, 'Retry the webhook');
             INSERT INTO trigrams (rowid, text) VALUES (7 << 24, 'retry the webhook');",
        )
        .unwrap();
        migrations.to_latest(&mut db).unwrap();
        for _ in 0..2 {
            for query in ["the webhook", "webhook"] {
                assert_eq!(Searcher::new(&db, query).thread(7, 9).unwrap().len(), 1, "{query}");
            }
            index::catch_up(&mut db, || false).unwrap();
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// Each step rewrites the thread, and may or may not let the index catch up.
        #[test]
        fn search_agrees_with_reading_everything(
            steps in prop::collection::vec((prop::collection::vec(&*format!("{AWKWARD}{{0,30}}").leak(), 0..6), any::<bool>()), 1..4),
            queries in prop::collection::vec(&*format!("{AWKWARD}{{1,3}}").leak(), 8),
            cut in (0..30_usize, 1..30_usize),
            direct_bytes in 0..600_usize,
        ) {
            let mut db = in_memory();
            for (texts, indexed) in steps {
                let message = |(id, text): (usize, &String)| Message { id: id.to_string(), text: text.clone(), ..Message::default() };
                let history = History { messages: texts.iter().enumerate().map(message).collect(), ..History::default() };
                messages::save(&db, 7, 0, history, &Copied::default()).unwrap();
                while indexed && index::catch_up(&mut db, || false).unwrap() {}
                let parts = texts.iter().map(|text| text.chars().skip(cut.0).take(cut.1).collect::<String>().to_uppercase());
                for query in parts.chain(queries.clone()).filter(|query| !query.is_empty()) {
                    let expected = (0..texts.len()).rev().filter(|&id| text::fold(&texts[id]).contains(&text::fold(&query)));
                    let mut searcher = Searcher { direct_bytes, ..Searcher::new(&db, &query) };
                    let found = searcher.thread(7, 10).unwrap().into_iter().map(|hit| hit.message_id.parse::<usize>().unwrap());
                    prop_assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{:?}", query);
                }
            }
        }
    }
}
