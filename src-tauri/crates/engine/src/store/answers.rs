//! The cache of what models have said.

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde_json::Value;

use super::json_column;

/// The newest rows that are kept, and the longest answer, in bytes.
const ROWS: i64 = 10_000;
const LONGEST: usize = 64 << 10;

pub fn find(db: &Connection, question: &str) -> Result<Option<Value>> {
    let mut query = db.prepare_cached("SELECT json FROM answers WHERE question = ?")?;
    Ok(query.query_row([question], |row| json_column(row, 0)).optional()?.flatten())
}

/// Keeps nothing if one of the threads was deleted while the model read it.
pub fn save(db: &Connection, question: &str, threads: &[i64], json: &str) -> Result<()> {
    for thread in threads {
        if json.len() > LONGEST
            || !db.prepare_cached("SELECT 1 FROM threads WHERE key = ?")?.exists([thread])?
        {
            return Ok(());
        }
    }
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)")?;
    threads.iter().try_for_each(|thread| insert.execute(params![question, thread, json]).map(drop))?;
    db.prepare_cached(
        "DELETE FROM answers WHERE question IN
         (SELECT question FROM answers WHERE rowid <= (SELECT max(rowid) FROM answers) - ?)",
    )?
    .execute([ROWS])
    .map(drop)
}

pub fn forget(db: &Connection, thread: i64) -> Result<()> {
    db.execute(
        "DELETE FROM answers WHERE question IN (SELECT question FROM answers WHERE thread = ?)",
        [thread],
    )
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{in_memory, mirror};

    #[test]
    fn answers_are_bounded_and_go_with_any_of_their_threads() {
        let db = in_memory();
        (1..=2).for_each(|key| mirror::save_thread(&db, key, "m", "{}").unwrap());
        (0..ROWS).for_each(|number| save(&db, &number.to_string(), &[1], "1").unwrap());
        save(&db, "both", &[1, 2], "1").unwrap();
        save(&db, "late", &[1, 3], "1").unwrap();
        let kept = || ["1", "2", "both", "late"].map(|question| find(&db, question).unwrap().is_some());
        assert_eq!(kept(), [false, true, true, false]);
        mirror::purge_thread(&db, 2).unwrap();
        assert_eq!(kept(), [false, true, false, false]);
    }
}
