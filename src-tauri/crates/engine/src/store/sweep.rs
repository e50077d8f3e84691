//! Takes the last traces of deleted threads off the disk.
//!
//! The index only marks a message as deleted. Its trigrams stay, and a key can be pieced together from
//! them, until the index is written anew. That is done in small steps, and goes on after a crash.

use rusqlite::{Connection, OptionalExtension, Result};

/// How many of the index's pages one step writes.
const PAGES: i64 = 200;

/// Belongs in the transaction that deletes.
pub fn order(db: &Connection) -> Result<()> {
    db.execute_batch("DELETE FROM sweep; INSERT INTO sweep VALUES (FALSE)")
}

/// Says whether more is left.
pub fn step(db: &mut Connection) -> Result<bool> {
    let owed =
        db.prepare_cached("SELECT rewriting FROM sweep")?.query_row([], |row| row.get(0)).optional()?;
    let Some(rewriting): Option<bool> = owed else { return Ok(false) };
    // A merge that was under way at the deletion may have copied the thread, so it must end before ours begins.
    if merge(db, PAGES)? {
        return Ok(true);
    }
    if !rewriting {
        let transaction = db.transaction()?;
        merge(&transaction, -PAGES)?;
        transaction.execute("UPDATE sweep SET rewriting = TRUE", [])?;
        return transaction.commit().map(|()| true);
    }
    // A reader can keep the log from being emptied. Then this step is repeated.
    if !super::empty_log(db)? {
        return Ok(true);
    }
    db.execute("DELETE FROM sweep", []).map(|_| false)
}

/// Says whether there was work to do. A negative number begins a merge of the whole index.
fn merge(db: &Connection, pages: i64) -> Result<bool> {
    let before = db.total_changes();
    db.execute("INSERT INTO trigrams (trigrams, rank) VALUES ('merge', ?)", [pages])?;
    db.execute("INSERT INTO joints (joints, rank) VALUES ('merge', ?)", [pages])?;
    Ok(db.total_changes() > before + 2)
}

#[cfg(test)]
mod tests {
    use t3threads_api::model::Message;
    use t3threads_t3::History;

    use super::*;
    use crate::store::{in_memory, index, messages, mirror};

    fn say(db: &Connection, thread: i64, text: String) {
        let history =
            History { messages: vec![Message { text, ..Message::default() }], ..History::default() };
        messages::save(db, thread, 0, history, &mirror::Copied::default()).unwrap();
    }

    #[test]
    fn a_sweep_takes_the_joints_too() {
        let mut db = in_memory();
        // So many others stay that SQLite does not tidy up by itself.
        for thread in 1..50 {
            let text = if thread == 1 { "the cat" } else { "a dog ran" }.into();
            say(&db, thread, text);
        }
        while index::catch_up(&mut db, || false).unwrap() {}
        let stored = |db: &Connection| {
            let sql = "SELECT 1 FROM joints_data WHERE instr(block, CAST('ip4' AS BLOB))";
            db.prepare(sql).unwrap().exists([]).unwrap()
        };
        mirror::purge_thread(&db, 1).unwrap();
        assert!(stored(&db));
        while step(&mut db).unwrap() {}
        assert!(!stored(&db));
    }

    #[test]
    fn a_deletion_in_the_middle_of_a_sweep_leaves_no_trigram_either() {
        let mut db = in_memory();
        // Its terms sort after those of the secrets, and fill the pages of several steps.
        let letter = |n: u32| char::from_u32(0x4e00 + n.wrapping_mul(n) % 20_011).unwrap();
        let filler = (0..300_000).map(|n| letter(n % 20_000 + n / 20_000 * (n % 97))).collect();
        for (thread, text) in [(1, "aжз".to_owned()), (2, "bюя".into()), (3, "cфы".into()), (4, filler)]
        {
            say(&db, thread, text);
            while index::catch_up(&mut db, || false).unwrap() {}
        }
        let stored = |db: &Connection| {
            let sql = "SELECT 1 FROM trigrams_data WHERE instr(block, CAST(? AS BLOB))";
            ["жз", "юя", "фы"].map(|part| db.prepare(sql).unwrap().exists([part]).unwrap())
        };
        mirror::purge_thread(&db, 1).unwrap();
        while !db.query_row("SELECT rewriting FROM sweep", [], |row| row.get::<_, bool>(0)).unwrap() {
            step(&mut db).unwrap();
        }
        mirror::purge_thread(&db, 2).unwrap();
        assert!(stored(&db)[1] && merge(&db, 1).unwrap(), "the first sweep is still under way");
        while step(&mut db).unwrap() {}
        assert_eq!(stored(&db), [false, false, true]);
    }
}
