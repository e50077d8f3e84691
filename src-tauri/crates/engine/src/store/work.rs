//! Stored messages and watchers.

use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, Params, Result, params};
use serde::de::DeserializeOwned;
use t3threads_api::Time;

use super::{exact_json_column, is_undecodable, to_json};
use crate::work::{parcel::Parcel, watcher::Watcher};

/// How long finished messages and watchers can be looked up.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Passes over the records that cannot be decoded. Acting on a part of one could send the wrong thing.
fn select<T: DeserializeOwned>(db: &Connection, sql: &str, arguments: impl Params) -> Result<Vec<T>> {
    db.prepare_cached(sql)?
        .query_map(arguments, |row| exact_json_column(row, 0))?
        .filter(|record| !record.as_ref().is_err_and(is_undecodable))
        .filter_map(Result::transpose)
        .collect()
}

pub fn unfinished(db: &Connection) -> Result<(Vec<Parcel>, Vec<Watcher>)> {
    Ok((
        select(db, "SELECT json FROM outbox WHERE finished_at IS NULL ORDER BY position", [])?,
        select(db, "SELECT json FROM watchers WHERE finished_at IS NULL", [])?,
    ))
}

pub fn last_position(db: &Connection) -> Result<i64> {
    db.query_row("SELECT coalesce(max(position), 0) FROM outbox", [], |row| row.get(0))
}

/// Stores another engine's work, ahead of what is unfinished here. What has finished here stays so.
pub fn put_first(db: &Connection, parcels: &[Arc<Parcel>], watchers: &[Arc<Watcher>]) -> Result<()> {
    let has = |table: &str, id: &str, condition: &str| {
        db.prepare_cached(&format!("SELECT 1 FROM {table} WHERE id = ? AND {condition}"))?.exists([id])
    };
    let (later, mut position) = (unfinished(db)?.0, last_position(db)?);
    for parcel in &later {
        db.execute("DELETE FROM outbox WHERE position = ?", [parcel.position])?;
    }
    for parcel in parcels.iter().map(Arc::as_ref).chain(&later) {
        if select::<Parcel>(db, "SELECT json FROM outbox WHERE id = ?", [&parcel.id])?.is_empty() {
            position += 1;
            save_parcel(db, &Parcel { position, ..parcel.clone() })?;
        }
    }
    for watcher in watchers {
        if !has("watchers", &watcher.id, "finished_at IS NOT NULL")? {
            save_watcher(db, watcher)?;
        }
    }
    Ok(())
}

pub fn parcel(db: &Connection, position: i64) -> Result<Option<Parcel>> {
    Ok(select(db, "SELECT json FROM outbox WHERE position = ?", [position])?.pop())
}

/// Fails for a record that cannot be decoded, since the request would otherwise be carried out twice.
pub fn parcels_for_request(db: &Connection, request: &str) -> Result<Vec<Parcel>> {
    db.prepare_cached("SELECT json FROM outbox WHERE request = ?")?
        .query_map([request], |row| exact_json_column(row, 0))?
        .filter_map(Result::transpose)
        .collect()
}

/// Those whose id, or command id, begins with `prefix`. Their texts are left out, being most of their size.
pub fn parcels(db: &Connection, prefix: &str) -> Result<Vec<Parcel>> {
    let without_texts = |condition: &str| {
        let sql = format!("SELECT json_remove(json, '$.prompt', '$.text') FROM outbox WHERE {condition}");
        select(db, &sql, [prefix])
    };
    let by_id = without_texts("id >= ?1 AND id < ?1 || char(1114111)")?;
    if by_id.is_empty() { without_texts("instr(json ->> 'commandId', ?) = 1") } else { Ok(by_id) }
}

pub fn watchers(db: &Connection, prefix: &str) -> Result<Vec<Watcher>> {
    select(db, "SELECT json FROM watchers WHERE id >= ?1 AND id < ?1 || char(1114111)", [prefix])
}

pub fn save_parcel(db: &Connection, parcel: &Parcel) -> Result<()> {
    let finished_at = parcel.is_finished().then(|| Time::now().0);
    db.prepare_cached("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
        parcel.position,
        parcel.id,
        parcel.request,
        parcel.to.thread,
        finished_at,
        to_json(parcel)?
    ])?;
    // Its thread may have been deleted while it was on its way. A machine's record lists those.
    let mut deleted = db
        .prepare_cached("SELECT 1 FROM machines WHERE id = ? AND instr(json, '[' || json_quote(?) || ',')")?;
    if finished_at.is_some() && deleted.exists(params![parcel.to.environment_id, parcel.to.thread])? {
        forget_sent(db, &parcel.to.thread)?;
    }
    Ok(())
}

pub fn save_watcher(db: &Connection, watcher: &Watcher) -> Result<()> {
    let finished_at = watcher.is_finished().then(|| Time::now().0);
    db.prepare_cached("INSERT OR REPLACE INTO watchers VALUES (?, ?, ?)")?
        .execute(params![watcher.id, finished_at, to_json(watcher)?])
        .map(drop)
}

/// What was delivered to a thread is part of that thread, and goes when it is deleted.
pub fn forget_texts(db: &Connection, thread: i64) -> Result<()> {
    // A model's reason can quote the thread too.
    db.execute(
        "UPDATE watchers SET json = json_remove(json, '$.opinion.decision.reason')
         WHERE instr(json, '\"reason\"')
           AND instr(json, (SELECT json -> '$.row.id' FROM threads WHERE key = ?))",
        [thread],
    )?;
    let id = "SELECT coalesce((SELECT json ->> '$.row.id' FROM threads WHERE key = ?), '')";
    forget_sent(db, &db.query_row(id, [thread], |row| row.get::<_, String>(0))?)
}

/// A queued message that was never sent stays, since its writer may have no other copy.
fn forget_sent(db: &Connection, thread_id: &str) -> Result<()> {
    // The text cannot be picked out of a record that is not an object.
    let mut forgotten = db.execute(
        "DELETE FROM outbox WHERE thread_id = ? AND finished_at IS NOT NULL AND json_type(json) != 'object'",
        [thread_id],
    )?;
    forgotten += db.execute(
        "UPDATE outbox SET json = json_remove(json, '$.prompt', '$.text', '$.launch', '$.notes')
         WHERE thread_id = ? AND finished_at IS NOT NULL AND json ->> 'prompt' IS NOT NULL
           AND (json ->> 'delivery' NOT LIKE 'queued%' OR coalesce(json ->> 'acceptedAt', json ->> 'text') IS NOT NULL)",
        [thread_id],
    )?;
    if forgotten > 0 { super::sweep::order(db) } else { Ok(()) }
}

pub fn prune(db: &Connection) -> Result<()> {
    let oldest = Time::now().0 - KEPT.as_millis() as i64;
    db.execute("DELETE FROM outbox WHERE finished_at < ?", [oldest])?;
    db.execute("DELETE FROM watchers WHERE finished_at < ?", [oldest]).map(drop)
}
