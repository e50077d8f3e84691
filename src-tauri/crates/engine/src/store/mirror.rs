//! Stored machines and thread rows.

use std::{collections::HashMap, path::Path};

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::de::DeserializeOwned;
use t3threads_api::Time;

use super::{damaged, json_column, messages};

/// Which state of a thread its stored messages show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Copied {
    pub revision: String,
    /// Nothing if T3 has never given us the messages.
    pub conversation: Option<String>,
}

/// By home or URL: the machine that last answered there.
pub fn places(db: &Connection) -> Result<HashMap<String, String>> {
    db.prepare("SELECT place, machine FROM places")?.query_map([], |row| row.try_into())?.collect()
}

pub fn save_place(db: &Connection, place: &str, machine: &str) -> Result<()> {
    db.execute("INSERT OR REPLACE INTO places VALUES (?, ?)", [place, machine]).map(drop)
}

pub fn forget_place(db: &Connection, place: &str) -> Result<()> {
    db.execute("DELETE FROM places WHERE place = ?", [place]).map(drop)
}

pub fn machine<T: DeserializeOwned>(db: &Connection, id: &str) -> Result<Option<T>> {
    let found = db.query_row("SELECT json FROM machines WHERE id = ?", [id], |row| json_column(row, 0));
    Ok(found.optional()?.flatten())
}

pub struct StoredMachine {
    pub id: String,
    pub threads: usize,
}

pub fn machines(db: &Connection) -> Result<Vec<StoredMachine>> {
    db.prepare_cached(
        "SELECT id, (SELECT count(*) FROM threads WHERE machine = id) FROM machines ORDER BY id",
    )?
    .query_map([], |row| Ok(StoredMachine { id: row.get(0)?, threads: row.get::<_, u32>(1)? as usize }))?
    .collect()
}

pub fn save_machine(db: &Connection, id: &str, json: &str) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO machines VALUES (?, ?)")?.execute([id, json]).map(drop)
}

pub fn threads<T: DeserializeOwned + Default>(
    db: &Connection,
    machine: &str,
) -> Result<Vec<(i64, T, Copied)>> {
    db.prepare(
        "SELECT key, threads.json, coalesce(revision, ''), conversation
         FROM threads LEFT JOIN histories ON thread = key WHERE machine = ?",
    )?
    .query_map([machine], |row| {
        let copied = Copied { revision: row.get(2)?, conversation: row.get(3)? };
        Ok((row.get(0)?, json_column(row, 1)?.unwrap_or_default(), copied))
    })?
    .collect()
}

pub fn save_thread(db: &Connection, key: i64, machine: &str, json: &str) -> Result<()> {
    db.prepare_cached("INSERT INTO threads VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET json = excluded.json")?
        .execute(params![key, machine, json])
        .map(drop)
}

/// Comes before the thread's rows go, so that a crash cannot leave its text in those files.
fn purge_from_damaged_files(db: &Connection, key: i64) -> Result<()> {
    let Some(database) = db.path().filter(|path| !path.is_empty()) else { return Ok(()) };
    let mut query = db.prepare_cached("SELECT json ->> '$.row.createdAt' FROM threads WHERE key = ?")?;
    let created_at = query.query_row([key], |row| row.get::<_, String>(0)).ok();
    let created_at: Time = created_at.and_then(|text| text.parse().ok()).unwrap_or_default();
    if let Err(error) = damaged::remove_since(Path::new(database), created_at) {
        tracing::warn!("cannot remove a damaged database that may hold an erased thread: {error}");
    }
    Ok(())
}

pub fn purge_thread(db: &Connection, key: i64) -> Result<()> {
    purge_from_damaged_files(db, key)?;
    super::work::forget_texts(db, key)?;
    super::answers::forget(db, key)?;
    super::sweep::order(db)?;
    messages::remove_from(db, key, 0)?;
    super::checkpoints::replace(db, key, 0, &[])?;
    db.execute("DELETE FROM histories WHERE thread = ?", [key])?;
    db.execute("DELETE FROM threads WHERE key = ?", [key]).map(drop)
}

pub fn event_view(db: &Connection, reader: &str) -> Result<Option<(String, i64)>> {
    db.prepare_cached("SELECT machines, since FROM event_views WHERE reader = ?")?
        .query_row([reader], |row| row.try_into())
        .optional()
}

pub fn save_event_view(db: &Connection, reader: &str, machines: &str, since: i64) -> Result<()> {
    db.execute("INSERT OR REPLACE INTO event_views VALUES (?, ?, ?)", params![reader, machines, since])
        .map(drop)
}
