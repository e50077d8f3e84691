//! The damaged databases that repair has replaced. They may hold the last copy of a thread.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use t3threads_api::{Time, paths};

use super::beside;

const MOST_FILES: usize = 3;
/// A thread is dated by another computer's clock, which may be ahead of ours.
const CLOCK_MARGIN: Duration = Duration::from_secs(24 * 60 * 60);

pub struct DamagedFile {
    pub path: PathBuf,
    kept_at: Time,
}

impl DamagedFile {
    fn remove(&self) -> io::Result<()> {
        remove_with_side_files(&self.path)
    }
}

fn folder(database: &Path) -> PathBuf {
    database.with_file_name("damaged")
}

/// Lists the files, oldest first.
pub fn list(database: &Path) -> Vec<DamagedFile> {
    let describe = |path: PathBuf| {
        let kept_at = Time(path.file_name()?.to_str()?.strip_suffix(".db")?.parse().ok()?);
        Some(DamagedFile { path, kept_at })
    };
    let entries = fs::read_dir(folder(database)).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(|entry| describe(entry.path())).collect();
    files.sort_by_key(|file| file.kept_at);
    files
}

/// Keeps the database and its write-ahead log under a second name, so that they can be replaced.
pub fn keep(database: &Path, now: Time) -> io::Result<PathBuf> {
    let folder = folder(database);
    paths::create_folder(&folder)?;
    let kept = folder.join(format!("{}.db", now.0));
    for ending in ["", "-wal"] {
        let from = beside(database, ending);
        let to = beside(&kept, ending);
        // A link needs no disk space, but some file systems have none.
        if from.exists() && fs::hard_link(&from, &to).is_err() {
            fs::copy(&from, &to)?;
        }
    }
    // The first file stays, because each later one has only what an earlier repair could read.
    let files = list(database);
    let surplus = files.len().saturating_sub(MOST_FILES);
    for file in files.iter().skip(1).filter(|file| file.path != kept).take(surplus) {
        file.remove()?;
    }
    Ok(kept)
}

/// Removes each file that may hold a thread from that time. A damaged file cannot be edited reliably.
pub fn remove_since(database: &Path, thread_created_at: Time) -> io::Result<()> {
    for file in list(database) {
        if thread_created_at <= file.kept_at + CLOCK_MARGIN {
            file.remove()?;
        }
    }
    Ok(())
}

pub fn remove_all(database: &Path) -> io::Result<()> {
    list(database).iter().try_for_each(DamagedFile::remove)
}

pub(super) fn remove_side_files(database: &Path) -> io::Result<()> {
    remove_if_present(&beside(database, "-wal"))?;
    remove_if_present(&beside(database, "-shm"))
}

pub(super) fn remove_with_side_files(database: &Path) -> io::Result<()> {
    remove_side_files(database)?;
    remove_if_present(database)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

#[test]
fn the_first_and_the_latest_files_stay_until_a_thread_that_they_may_hold_is_erased() {
    let state = tempfile::tempdir().unwrap();
    let database = state.path().join("t3threads.db");
    let day = |number: i64| Time(number * 24 * 60 * 60 * 1000);
    for number in [10, 20, 30, 40, 50] {
        paths::replace(&database, number.to_string().as_bytes()).unwrap();
        keep(&database, day(number)).unwrap();
    }
    let kept = || Vec::from_iter(list(&database).iter().map(|file| fs::read_to_string(&file.path).unwrap()));
    assert_eq!(kept(), ["10", "40", "50"]);
    remove_since(&database, day(45)).unwrap();
    assert_eq!(kept(), ["10", "40"]);
}
