//! What we keep although we cannot read it: damaged databases and undecodable values.

use std::sync::Arc;

use serde_json::Value;
use t3threads_api::{Error, Result};
use t3threads_t3::{Checkpoint, Notes};

use crate::{
    Engine,
    decode::Undecoded,
    machine::{entry::Entry, mirror::Facts},
    store::{self, damaged, undecodable::Column},
    work::{parcel::Parcel, watcher::Watcher},
};

/// A record here is used whole or not at all.
const WORK: [Column; 2] =
    [Column::of::<Parcel>("outbox", "json", "id"), Column::of::<Watcher>("watchers", "json", "id")];
/// These are written from the mirrors in memory.
const MIRRORS: [Column; 2] =
    [Column::of::<Facts>("machines", "json", "id"), Column::of::<Entry>("threads", "json", "key")];
const HISTORIES: [Column; 3] = [
    Column::of::<Notes>("histories", "json", "thread"),
    Column::of::<Checkpoint>("checkpoints", "json", "thread"),
    Column::of::<Vec<Value>>("messages", "attachments", "id"),
];

/// Names each by its place. No value is shown, since it may be a credential or thread text.
pub struct Unreadable {
    pub damaged_files: Vec<String>,
    pub credentials: Vec<String>,
    /// Messages and watchers, which are neither sent nor fired.
    pub work: Vec<String>,
    pub threads: Vec<String>,
}

impl Unreadable {
    pub async fn find(engine: &Engine) -> Result<Self> {
        let database = engine.state.database();
        let credentials = engine
            .credentials
            .read(|stored| stored.undecoded.iter().map(|value| value.place().to_owned()).collect());
        let find = move |db: &rusqlite::Connection| {
            Ok(Self {
                damaged_files: damaged::list(&database)
                    .iter()
                    .map(|file| file.path.display().to_string())
                    .collect(),
                credentials,
                work: describe(db, &WORK)?,
                threads: [describe(db, &MIRRORS)?, describe(db, &HISTORIES)?].concat(),
            })
        };
        engine.store.scan(find).await
    }

    pub fn values(&self) -> usize {
        self.credentials.len() + self.work.len() + self.threads.len()
    }
}

fn describe(db: &rusqlite::Connection, columns: &[Column]) -> rusqlite::Result<Vec<String>> {
    let mut names = Vec::new();
    for column in columns {
        for finding in column.findings(db)? {
            let places: Vec<_> = finding.undecoded.iter().map(Undecoded::place).collect();
            names.push(format!("{} {} ({})", column.table, finding.key, places.join(", ")));
        }
    }
    Ok(names)
}

pub async fn erase(engine: &Arc<Engine>) -> Result<()> {
    let database = engine.state.database();
    damaged::remove_all(&database).map_err(|error| Error::state(&database, error))?;
    engine.credentials.change(|stored| stored.undecoded.clear());
    engine.credentials.ensure_saved()?;
    for stored in engine.store.read(store::mirror::machines).await? {
        let machine = engine.machine(&stored.id).await?;
        machine.update(|mirror| mirror.erase_undecoded());
        machine.save().await?;
    }
    let erase = |db: &rusqlite::Connection| {
        WORK.iter().try_for_each(|column| column.erase_rows(db))?;
        HISTORIES.iter().try_for_each(|column| column.erase_values(db))
    };
    engine.store.write(erase).await?;
    engine.store.scrub();
    Ok(())
}
