//! Makes a sound database out of what can still be read of a damaged one.

use std::{fs, ops::Range, path::Path};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Result, Row, params, params_from_iter,
    types::Value,
};
use t3threads_api::{Code, Error, Time, paths};

use super::{Failure, connect, damaged, index, messages, prepare, work};

/// After so many unreadable rows in a row, the rest of a table is given up.
const LONGEST_GAP: u32 = 20_000;
/// The same for one thread's messages. It is more than fit on a page.
const LONGEST_GAP_IN_HISTORY: u32 = 500;

/// Whether the file holds what we cannot have written. JSON of an unexpected shape is not damage.
pub fn is_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
    match error {
        FromSqlConversionFailure(..) => !super::is_undecodable(error),
        InvalidColumnType(..) | Utf8Error(..) => true,
        _ => matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)),
    }
}

/// Replaces the database in one step, or leaves it as it is. It never drops unfinished work, unless
/// that has been rescued from memory.
pub fn rebuild(path: &Path, work_is_rescued: bool) -> t3threads_api::Result<()> {
    let draft = path.with_added_extension("new");
    let outcome = (|| {
        damaged::remove_with_side_files(&draft).map_err(|error| Error::state(&draft, error))?;
        paths::open_private(&draft)?;
        let threads = salvage(path, &draft, work_is_rescued).map_err(|failure| failure.explain(&draft))?;
        let threads = threads.ok_or_else(|| beyond_repair(path))?;
        let kept = damaged::keep(path, Time::now()).map_err(|error| Error::state(path, error))?;
        // The old log must not be played into the new file.
        damaged::remove_side_files(path)
            .and_then(|()| fs::rename(&draft, path))
            .map_err(|error| Error::state(path, error))?;
        tracing::warn!(
            "repaired the damaged database with {threads} whole histories; the old file is {}",
            kept.display()
        );
        Ok(())
    })();
    let _ = damaged::remove_with_side_files(&draft);
    outcome
}

fn beyond_repair(path: &Path) -> Error {
    let message = format!(
        "{} is damaged, and its queued messages and watchers cannot be read. Move it aside, and t3threads \
         copies your threads from T3 again. That work, and archived threads that T3 no longer serves, stay in the old file.",
        path.display()
    );
    Error::new(Code::StateUnusable, message)
}

/// Gives the number of histories that it kept whole, or nothing if work would be lost.
fn salvage(from: &Path, to: &Path, work_is_rescued: bool) -> Result<Option<usize>, Failure> {
    let mut new = prepare(to)?;
    let old = connect(from, OpenFlags::default())?;
    // This also lets SQLite read a file that has been cut short.
    readable(old.execute_batch("PRAGMA writable_schema = ON"))?;
    new.execute_batch("PRAGMA synchronous = FULL")?;
    let transaction = new.transaction()?;
    let copy = Copy { old: &old, new: &transaction };
    let whole = copy.table("outbox")? & copy.table("watchers")?;
    // A damaged page can hide rows without an error, but the index still counts them.
    let count = |db: &Connection| {
        db.query_row("SELECT count(*) FROM outbox WHERE finished_at IS NULL", [], |row| row.get::<_, i64>(0))
    };
    let hidden = readable(count(&old))? > Some(count(&transaction)?);
    if (!whole || hidden) && !work_is_rescued {
        // What is lost may all have been finished.
        let Some((parcels, watchers)) = readable(work::unfinished(&old))? else { return Ok(None) };
        parcels.iter().try_for_each(|parcel| work::save_parcel(&transaction, parcel))?;
        watchers.iter().try_for_each(|watcher| work::save_watcher(&transaction, watcher))?;
    }
    copy.rows("places", "true", [])?;
    copy.table("machines")?;
    copy.table("threads")?;
    // Without a record that says when it was last seen, an offline machine's threads could not be read.
    transaction.execute(
        "INSERT OR IGNORE INTO machines
         SELECT machine, json_object('lastSeenAt', max(json ->> '$.row.updatedAt')) FROM threads GROUP BY machine",
        [],
    )?;
    // Only a snapshot brings back the rows that were lost.
    transaction.execute("UPDATE machines SET json = json_set(json, '$.resumable', json('false'))", [])?;
    let keys: Vec<i64> = transaction
        .prepare("SELECT key FROM threads")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_>>()?;
    let mut kept = 0;
    for key in keys {
        kept += usize::from(copy.history(key)?);
    }
    transaction.commit()?;
    new.close().map_err(|(_, error)| error)?;
    Ok(Some(kept))
}

/// Its methods say whether all could be read. They fail only for another reason, such as a full disk.
struct Copy<'a> {
    old: &'a Connection,
    new: &'a Connection,
}

impl Copy<'_> {
    /// Copies each readable row of a table that has a `json` column.
    fn table(&self, table: &str) -> Result<bool> {
        let is_text = |row: &Row| row.get::<_, String>("json").is_ok();
        let whole = self.readable_rows(table, 1..i64::MAX, LONGEST_GAP, is_text)?;
        self.quote_malformed(table, "json", "true")?;
        Ok(whole)
    }

    /// Keeps text that is no longer JSON as a JSON string, so that queries can pass over it.
    fn quote_malformed(&self, table: &str, column: &str, condition: &str) -> Result<()> {
        let sql = format!(
            "UPDATE {table} SET {column} = json_quote({column}) WHERE {condition} AND NOT json_valid({column})"
        );
        self.new.execute(&sql, []).map(drop)
    }

    /// Copies the rows in a range of row ids that `is_sound` accepts, and steps over the rest.
    fn readable_rows(
        &self,
        table: &str,
        range: Range<i64>,
        longest_gap: u32,
        is_sound: impl Fn(&Row) -> bool,
    ) -> Result<bool> {
        let sql =
            format!("SELECT *, rowid AS number FROM {table} WHERE rowid >= ? AND rowid < ? ORDER BY rowid");
        let Some(mut query) = readable(self.old.prepare_cached(&sql))? else { return Ok(false) };
        let mut next = range.start;
        let mut gap = 0;
        let mut whole = true;
        while gap < longest_gap {
            let row = query.query_row([next, range.end], |row| Ok((row.get("number")?, is_sound(row))));
            match readable(row.optional())? {
                Some(None) => break,
                Some(Some((rowid, sound))) if (next..range.end).contains(&rowid) => {
                    whole &= sound && self.rows(table, "rowid = ?", [rowid])?;
                    next = rowid + 1;
                    gap = 0;
                }
                _ => {
                    whole = false;
                    next = next.saturating_add(1);
                    gap += 1;
                }
            }
        }
        Ok(whole)
    }

    /// Copies each readable message. A history with a hole is marked as incomplete.
    fn history(&self, thread: i64) -> Result<bool> {
        let range = messages::key(thread, 0)..messages::key(thread, messages::END);
        let is_message = |row: &Row| messages::message(row).is_ok();
        let copied = self.readable_rows("messages", range.clone(), LONGEST_GAP_IN_HISTORY, is_message)?;
        let keys: Vec<i64> = self
            .new
            .prepare_cached("SELECT key FROM messages WHERE key >= ? AND key < ?")?
            .query_map([range.start, range.end], |row| row.get(0))?
            .collect::<Result<_>>()?;
        keys.iter().try_for_each(|&key| index::add_later(self.new, key))?;

        let has_notes = self.rows("histories", "thread = ?", [thread])?;
        let has_files = self.rows("checkpoints", "thread = ?", [thread])?;
        for table in ["histories", "checkpoints"] {
            self.quote_malformed(table, "json", &format!("thread = {thread}"))?;
        }
        let whole = copied && has_notes && has_files && keys.len() == messages::count(self.new, thread)?;
        // Damage does not always show, so the empty revision has the thread read again if T3 still has it.
        if whole {
            self.new.execute("UPDATE histories SET revision = '' WHERE thread = ?", [thread])?;
        } else {
            self.new.execute(
                "INSERT INTO histories (thread, revision, conversation) VALUES (?1, '', ?2)
                 ON CONFLICT DO UPDATE SET revision = '', conversation = ?2",
                params![thread, (!keys.is_empty()).then_some("")],
            )?;
        }
        Ok(whole)
    }

    /// Copies rows up to the first that cannot be read.
    fn rows(&self, table: &str, condition: &str, arguments: impl Params) -> Result<bool> {
        let copy = || {
            let mut select = self.old.prepare_cached(&format!("SELECT * FROM {table} WHERE {condition}"))?;
            let (names, count) = (Vec::from_iter(select.column_names()).join(", "), select.column_count());
            let marks = vec!["?"; count].join(", ");
            let mut insert =
                self.new.prepare_cached(&format!("INSERT INTO {table} ({names}) VALUES ({marks})"))?;
            let mut rows = select.query(arguments)?;
            while let Some(row) = rows.next()? {
                let values: Vec<Value> = (0..count).map(|column| row.get(column)).collect::<Result<_>>()?;
                insert.execute(params_from_iter(values))?;
            }
            Ok(())
        };
        Ok(readable(copy())?.is_some())
    }
}

/// Damage can also show as a table that is missing, or a row that breaks a constraint.
fn readable<T>(outcome: Result<T>) -> Result<Option<T>> {
    let is_unsound = |error: &rusqlite::Error| {
        is_damage(error)
            || matches!(error.sqlite_error_code(), Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation))
    };
    outcome.map(Some).or_else(|error| if is_unsound(&error) { Ok(None) } else { Err(error) })
}
