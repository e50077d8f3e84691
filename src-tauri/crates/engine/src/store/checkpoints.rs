//! The files that each turn of a thread changed.

use rusqlite::{Connection, Result, params};
use t3threads_t3::Checkpoint;

use super::{json_column, to_json};

fn number(turn: u64) -> i64 {
    turn.try_into().unwrap_or(i64::MAX)
}

/// Puts these in place of all that are stored from a turn on.
pub fn replace(db: &Connection, thread: i64, from_turn: u64, checkpoints: &[Checkpoint]) -> Result<()> {
    db.prepare_cached("DELETE FROM checkpoints WHERE thread = ? AND turn >= ?")?
        .execute([thread, number(from_turn)])?;
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)")?;
    for (position, checkpoint) in (0_i64..).zip(checkpoints) {
        insert.execute(params![thread, number(checkpoint.turn), position, to_json(checkpoint)?])?;
    }
    Ok(())
}

/// Oldest first.
pub fn of(db: &Connection, thread: i64) -> Result<Vec<Checkpoint>> {
    db.prepare_cached("SELECT json FROM checkpoints WHERE thread = ? ORDER BY turn, position")?
        .query_map([thread], |row| json_column(row, 0))?
        .filter_map(Result::transpose)
        .collect()
}

#[test]
fn those_stored_with_a_threads_notes_are_migrated() {
    let (mut db, migrations) = (
        Connection::open_in_memory().unwrap(),
        rusqlite_migration::Migrations::from_slice(super::MIGRATIONS),
    );
    migrations.to_version(&mut db, 5).unwrap();
    let turn = |turn: u64, path: &str| serde_json::json!({"turn": turn, "files": [{"path": path, "additions": 1, "deletions": 2}], "cutShort": turn == 2});
    let listed = serde_json::json!([turn(1, "é.rs"), turn(2, "b"), turn(2, "a")]);
    let notes = serde_json::json!({"sequence": 7, "checkpoints": listed}).to_string();
    let rows = "INSERT INTO histories VALUES (1, '', '', ?), (2, '', '', NULL), (3, '', '', '{damaged')";
    db.execute(rows, [notes]).unwrap();
    migrations.to_latest(&mut db).unwrap();
    assert_eq!(of(&db, 1).unwrap(), serde_json::from_value::<Vec<Checkpoint>>(listed).unwrap());
    assert_eq!(super::messages::notes(&db, 1).unwrap().sequence, 7);
}
