//! The substring index. It names the messages that may hold a text; `search` makes sure.

use rusqlite::{Connection, Result, params};
use t3threads_api::text;

/// The most text to index in one transaction, in bytes.
const BATCH_BYTES: usize = 2 << 20;
/// A batch gives way to other writes only after this much, so that indexing cannot starve.
const LEAST_BYTES: usize = 64 << 10;
/// More trigrams than this narrow a search little, and each one costs.
const QUERY_TRIGRAMS: usize = 12;

pub fn add_later(db: &Connection, key: i64) -> Result<()> {
    db.prepare_cached("INSERT INTO unindexed VALUES (?)")?.execute([key]).map(drop)
}

pub fn remove(db: &Connection, key: i64) -> Result<()> {
    if db.prepare_cached("DELETE FROM unindexed WHERE key = ?")?.execute([key])? == 0 {
        db.prepare_cached("DELETE FROM trigrams WHERE rowid = ?")?.execute([key])?;
    }
    Ok(())
}

/// Indexes one batch, and says whether more may be left.
pub fn catch_up(db: &mut Connection, mut interrupted: impl FnMut() -> bool) -> Result<bool> {
    let transaction = db.transaction()?;
    let (mut last, mut bytes) = (None, 0);
    {
        let mut insert = transaction.prepare_cached("INSERT INTO trigrams (rowid, text) VALUES (?, ?)")?;
        let mut query = transaction.prepare_cached(
            "SELECT key, text FROM unindexed CROSS JOIN messages USING (key) ORDER BY unindexed.key",
        )?;
        let mut rows = query.query([])?;
        while bytes < BATCH_BYTES
            && (bytes < LEAST_BYTES || !interrupted())
            && let Some(row) = rows.next()?
        {
            let key: i64 = row.get(0)?;
            // With the padding, every character begins a trigram, so shorter queries work too.
            let text = indexable(&text::fold(row.get_ref(1)?.as_str()?)) + "\n\n";
            insert.execute(params![key, text])?;
            (last, bytes) = (Some(key), bytes + text.len());
        }
    }
    let Some(last) = last else { return Ok(false) };
    transaction.execute("DELETE FROM unindexed WHERE key <= ?", [last])?;
    transaction.commit().map(|()| true)
}

/// SQLite ends a text at NUL, and reads the two non-characters as U+FFFD.
fn indexable(folded: &str) -> String {
    folded.replace(['\0', '\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The sorted keys of all messages that may contain `folded`.
pub fn candidates(db: &Connection, folded: &str) -> Result<Vec<i64>> {
    let keys = |sql, arguments: &[&str]| -> Result<Vec<i64>> {
        db.prepare_cached(sql)?.query_map(rusqlite::params_from_iter(arguments), |row| row.get(0))?.collect()
    };
    let query = indexable(folded);
    let characters: Vec<char> = query.chars().collect();
    let mut found = if characters.len() < 3 {
        let last = format!("{query}{0}{0}", char::MAX);
        keys("SELECT doc FROM trigram_uses WHERE term >= ? AND term <= ?", &[&query, &last])?
    } else {
        let trigrams = characters.windows(3).step_by((characters.len() - 2).div_ceil(QUERY_TRIGRAMS));
        let quoted =
            trigrams.map(|trigram| format!("\"{}\"", String::from_iter(trigram).replace('"', "\"\"")));
        keys("SELECT rowid FROM trigrams WHERE trigrams MATCH ?", &[&quoted.collect::<Vec<_>>().join(" ")])?
    };
    found.extend(keys("SELECT key FROM unindexed", &[])?);
    found.sort_unstable();
    found.dedup();
    Ok(found)
}
