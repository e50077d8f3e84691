//! The SQLite database: one thread writes, in batches, and a few connections read beside it.

pub mod answers;
pub mod checkpoints;
pub mod damaged;
mod index;
pub mod mentions;
pub mod messages;
pub mod mirror;
pub mod repair;
mod rest;
pub mod search;
mod sweep;
pub mod undecodable;
pub mod work;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, types::Type};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::{Serialize, de::DeserializeOwned};
use t3threads_api::{Code, Error, Result, paths};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use self::writer::{Done, Job, Writer};
use crate::decode;

const MIGRATIONS: &[M] = &[
    M::up(include_str!("migrations/001-mirror.sql")),
    M::up(include_str!("migrations/002-work.sql")),
    M::up(include_str!("migrations/003-answers.sql")),
    M::up(include_str!("migrations/004-joints.sql")),
    M::up(include_str!("migrations/005-sweep.sql")),
    M::up(include_str!("migrations/006-checkpoints.sql")),
];
const READERS: usize = 4;
/// Reads that may take long have slots of their own, so that they cannot hold up a delivery.
const SCANNERS: usize = 4;
/// How long the writer waits for readers to let go of the write-ahead log. All writes wait meanwhile.
const LOG_PATIENCE: Duration = Duration::from_millis(250);
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Store {
    path: PathBuf,
    /// Cancelled once the file is found to be damaged. Only `repair` helps then.
    pub damage: CancellationToken,
    jobs: mpsc::Sender<Job>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_slots: Arc<Semaphore>,
    scanner_slots: Arc<Semaphore>,
    last_key: AtomicI64,
    pub oldest_cursor: u64,
}

/// Why a database cannot be opened.
enum Failure {
    Sql(rusqlite::Error),
    Migration(rusqlite_migration::Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl Failure {
    fn explain(self, path: &Path) -> Error {
        use rusqlite_migration::Error::MigrationDefinition;
        match self {
            Self::Migration(MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead)) => {
                let message =
                    format!("{} was written by a newer t3threads. Update this one.", path.display());
                Error::new(Code::StateUnusable, message)
            }
            Self::Migration(error) => Error::state(path, error),
            Self::Sql(error) => Error::state(path, error),
        }
    }
}

/// Opens a database for writing, with its schema brought up to date.
fn prepare(path: &Path) -> Result<Connection, Failure> {
    let mut db = connect(path, OpenFlags::default())?;
    // Only a new file takes these, and asking for the second writes to any other.
    if db.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
        db.execute_batch("PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL")?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 1048576; PRAGMA secure_delete = ON;",
    )?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut db).map_err(|error| match error {
        rusqlite_migration::Error::RusqliteError { err, .. } => Failure::Sql(err),
        error => Failure::Migration(error),
    })?;
    Ok(db)
}

impl Store {
    /// Cancels `damage` if that is why it fails.
    pub fn open(path: &Path, damage: CancellationToken) -> Result<Self> {
        // SQLite gives its side files the mode of this one.
        paths::open_private(path)?;
        let failed = |error| failure(path, &damage, &error);
        let db = prepare(path).map_err(|failure| match failure {
            Failure::Sql(error) => failed(error),
            failure => failure.explain(path),
        })?;
        let number = |sql| db.query_row(sql, [], |row| row.get::<_, i64>(0)).map_err(failed);
        let last_key = number("SELECT coalesce(max(key), 0) FROM threads")?.into();
        let oldest_cursor = number("SELECT oldest_cursor FROM events")? as u64;
        let (jobs, queue) = mpsc::channel();
        let writer = Writer { db, path: path.into(), damage: damage.clone() };
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || writer.run(&queue))
            .map_err(Error::internal)?;
        Ok(Self {
            path: path.into(),
            damage,
            jobs,
            idle_readers: Arc::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
            scanner_slots: Arc::new(Semaphore::new(SCANNERS)),
            last_key,
            oldest_cursor,
        })
    }

    /// Reads on the calling thread, for the engine's start.
    pub fn read_now<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let db = connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        db.and_then(|db| work(&db)).map_err(|error| failure(&self.path, &self.damage, &error))
    }

    pub fn new_thread_key(&self) -> i64 {
        self.last_key.fetch_add(1, Relaxed) + 1
    }

    /// Returns once the work is committed. Each caller waits for its own, which bounds the queue.
    pub async fn write(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) -> Result<()> {
        self.submit(|done| Job::Write { work: Box::new(work), durable: false, done }).await
    }

    /// Like `write`, and the work survives a loss of power too.
    pub async fn write_durably(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) -> Result<()> {
        self.submit(|done| Job::Write { work: Box::new(work), durable: true, done }).await
    }

    pub fn scrub(&self) {
        let _ = self.jobs.send(Job::Scrub);
    }

    pub async fn close(&self) {
        self.idle_readers.lock().clear();
        let _ = self.submit(Job::Close).await;
    }

    async fn submit(&self, job: impl FnOnce(Done) -> Job) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(job(done));
        outcome.await.unwrap_or_else(|_| Err(Error::state(&self.path, "it is closed")))
    }

    /// Runs `work` on one unchanging view of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_in(&self.reader_slots, work).await
    }

    /// Like `read`, for work that goes through many threads, such as a search.
    pub async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_in(&self.scanner_slots, work).await
    }

    async fn read_in<T: Send + 'static>(
        &self,
        slots: &Arc<Semaphore>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = slots.clone().acquire_owned().await.map_err(Error::internal)?;
        let (path, idle) = (self.path.clone(), self.idle_readers.clone());
        let read = move || {
            // The work goes on if its caller gives up, so it holds the slot itself.
            let _slot = slot;
            let reused = idle.lock().pop();
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let mut db = reused.map_or_else(|| connect(&path, flags), Ok)?;
            let found = work(&*db.transaction()?)?;
            idle.lock().push(db);
            Ok(found)
        };
        let outcome: rusqlite::Result<T> =
            tokio::task::spawn_blocking(read).await.map_err(Error::internal)?;
        outcome.map_err(|error| failure(&self.path, &self.damage, &error))
    }
}

/// One of the files that SQLite keeps beside a database.
pub fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Empties the write-ahead log. Gives false if a reader still needs it.
fn empty_log(db: &Connection) -> rusqlite::Result<bool> {
    db.busy_timeout(LOG_PATIENCE)?;
    let busy = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    db.busy_timeout(LOCK_PATIENCE)?;
    Ok(!busy?)
}

fn failure(path: &Path, damage: &CancellationToken, error: &rusqlite::Error) -> Error {
    if is_undecodable(error) {
        let message = format!("A record in {} cannot be read. `t3threads doctor` names it.", path.display());
        return Error::new(Code::StateUnusable, message);
    }
    if !repair::is_damage(error) {
        return Error::state(path, error);
    }
    damage.cancel();
    let message = format!(
        "{} is damaged: {error}. t3threads repairs it by itself; if this lasts, see engine.log beside it.",
        path.display()
    );
    Error::new(Code::StateUnusable, message)
}

/// Whether a column holds well-formed JSON that does not fit its type.
fn is_undecodable(error: &rusqlite::Error) -> bool {
    let rusqlite::Error::FromSqlConversionFailure(_, _, cause) = error else { return false };
    cause.downcast_ref().is_some_and(serde_json::Error::is_data)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, flags)?;
    db.set_prepared_statement_cache_capacity(48);
    // Temporary files would put thread text outside the state directory.
    db.execute_batch("PRAGMA temp_store = MEMORY")?;
    Ok(db)
}

pub fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// Gives as much of a column as fits its type.
fn json_column<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Option<T>> {
    match exact_json_column(row, column) {
        Err(error) if is_undecodable(&error) => {
            Ok(exact_json_column(row, column)?.and_then(decode::tolerantly))
        }
        outcome => outcome,
    }
}

fn exact_json_column<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Option<T>> {
    let parsed = row.get_ref(column)?.as_str_or_null()?.map(serde_json::from_str).transpose();
    parsed.map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

#[cfg(test)]
fn in_memory() -> Connection {
    let mut db = Connection::open_in_memory().unwrap();
    Migrations::from_slice(MIGRATIONS).to_latest(&mut db).unwrap();
    db
}

#[cfg(test)]
#[tokio::test(flavor = "multi_thread")]
async fn searches_that_do_not_end_hold_up_no_other_read_or_write() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(Store::open(&folder.path().join("db"), CancellationToken::new()).unwrap());
    let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
    // Each search lasts until its sender is dropped, at the end of the test.
    let mut senders = Vec::new();
    for _ in 0..READERS + SCANNERS {
        let (sender, ended) = mpsc::channel::<()>();
        senders.push(sender);
        let started = started.clone();
        let search = move |db: &Connection| {
            mirror::places(db)?;
            let _ = started.send(());
            let _ = ended.recv();
            Ok(())
        };
        let store = store.clone();
        tokio::spawn(async move { store.scan(search).await });
    }
    for _ in 0..SCANNERS {
        starts.recv().await;
    }
    let delivery = async {
        store.scrub();
        store.write_durably(|db| mirror::save_place(db, "here", "m")).await.unwrap();
        store.read(mirror::places).await.unwrap()
    };
    assert_eq!(tokio::time::timeout(Duration::from_secs(60), delivery).await.unwrap()["here"], "m");
}
