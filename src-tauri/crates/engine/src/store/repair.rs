//! Makes a sound database out of what can still be read of a damaged one.

use std::{fs, io, ops::ControlFlow, path::Path};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Result, params, params_from_iter,
    types::Value,
};
use serde::de::DeserializeOwned;
use t3threads_api::{Code, Error, paths};

use super::{Failure, checkpoints, connect, index, json_column, messages, prepare, work};
use crate::{
    machine::{entry::Entry, mirror::Facts},
    work::{parcel::Parcel, watcher::Watcher},
};

/// After so many unreadable rows in a row, the rest of a table is given up.
const LONGEST_GAP: u32 = 20_000;

/// Whether the file holds what we cannot have written.
pub fn is_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
    matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..))
        || matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

/// Replaces the database in one step, or leaves it as it is. It never drops unfinished work, unless
/// that has been rescued from memory.
pub fn rebuild(path: &Path, work_is_rescued: bool) -> t3threads_api::Result<()> {
    let draft = path.with_added_extension("new");
    let outcome = (|| {
        remove(&draft, &["", "-wal", "-shm"]).map_err(|error| Error::state(&draft, error))?;
        paths::open_private(&draft)?;
        let threads = salvage(path, &draft, work_is_rescued).map_err(|failure| failure.explain(&draft))?;
        let threads = threads.ok_or_else(|| beyond_repair(path))?;
        // The old log must not be played into the new file.
        remove(path, &["-wal", "-shm"])
            .and_then(|()| fs::rename(&draft, path))
            .map_err(|error| Error::state(path, error))?;
        tracing::warn!("repaired the damaged database, and kept {threads} archived threads whole");
        Ok(())
    })();
    let _ = remove(&draft, &["", "-wal", "-shm"]);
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

fn remove(path: &Path, endings: &[&str]) -> io::Result<()> {
    endings.iter().try_for_each(|ending| {
        fs::remove_file(super::beside(path, ending))
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    })
}

/// Gives the number of archived threads that it kept whole, or nothing if work would be lost.
fn salvage(from: &Path, to: &Path, work_is_rescued: bool) -> Result<Option<usize>, Failure> {
    let mut new = prepare(to)?;
    let old = connect(from, OpenFlags::default())?;
    // This also lets SQLite read a file that has been cut short.
    readable(old.execute_batch("PRAGMA writable_schema = ON"))?;
    new.execute_batch("PRAGMA synchronous = FULL")?;
    let transaction = new.transaction()?;
    let copy = Copy { old: &old, new: &transaction };
    let whole = copy.table::<Parcel>("outbox")? & copy.table::<Watcher>("watchers")?;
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
    copy.table::<Facts>("machines")?;
    // Only a snapshot brings back the rows that were lost.
    transaction.execute("UPDATE machines SET json = json_set(json, '$.resumable', json('false'))", [])?;
    copy.table::<Entry>("threads")?;
    // Damage does not always show, so what T3 can give again is not trusted.
    let keys: Vec<i64> = transaction
        .prepare("SELECT key FROM threads WHERE json ->> '$.row.archivedAt' IS NOT NULL")?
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
    /// Copies each row whose `json` is a sound `T`, and steps over the rest.
    fn table<T: DeserializeOwned>(&self, table: &str) -> Result<bool> {
        let sql = format!("SELECT rowid, json FROM {table} WHERE rowid > ? ORDER BY rowid");
        let Some(mut next) = readable(self.old.prepare(&sql))? else { return Ok(false) };
        let (mut after, mut gap, mut whole) = (0_i64, 0, true);
        while gap < LONGEST_GAP {
            let row = next.query_row([after], |row| Ok((row.get(0)?, json_column::<T>(row, 1).is_ok())));
            match readable(row.optional())? {
                Some(None) => break,
                Some(Some((rowid, sound))) if rowid > after => {
                    whole &= sound && self.rows(table, "rowid = ?", [rowid])?;
                    (after, gap) = (rowid, 0);
                }
                _ => (after, gap, whole) = (after.saturating_add(1), gap + 1, false),
            }
        }
        Ok(whole)
    }

    /// A history with a hole is kept as far as it goes, and marked as incomplete.
    fn history(&self, thread: i64) -> Result<bool> {
        let range = [messages::key(thread, 0), messages::key(thread, messages::END)];
        let copied = self.rows("messages", "key >= ? AND key < ?", range)?;
        let mut count = 0;
        let counted = messages::walk_back(self.new, thread, messages::END, |_, _| {
            count += 1;
            ControlFlow::Continue(())
        });
        if readable(counted)?.is_none() {
            return self.new.execute("DELETE FROM messages WHERE key >= ? AND key < ?", range).map(|_| false);
        }
        let whole = copied
            && count == messages::count(self.new, thread)?
            && self.rows("histories", "thread = ?", [thread])?
            && self.rows("checkpoints", "thread = ?", [thread])?
            && readable(messages::notes(self.new, thread).and(checkpoints::of(self.new, thread)))?.is_some();
        if !whole {
            checkpoints::replace(self.new, thread, 0, &[])?;
            self.new
                .prepare_cached(
                    "INSERT OR REPLACE INTO histories (thread, revision, conversation) VALUES (?, '', ?)",
                )?
                .execute(params![thread, (count > 0).then_some("")])?;
        }
        let mut keys = self.new.prepare_cached("SELECT key FROM messages WHERE key >= ? AND key < ?")?;
        keys.query_map(range, |row| row.get(0))?.try_for_each(|key| index::add_later(self.new, key?))?;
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
