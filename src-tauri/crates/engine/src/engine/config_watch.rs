//! Applies an edit to a configuration file when the system reports it.
//!
//! Folders are watched, and not the file: editors replace it by renaming, and it may not exist yet.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::task::spawn_blocking;

use super::Engine;

/// An editor saves in several steps, and the file is empty or missing in between.
const SAVE_TIME: Duration = Duration::from_millis(50);
/// The limit ends a cycle of symbolic links.
const MOST_LINKS: usize = 40;

pub async fn run(engine: Arc<Engine>) {
    let mut watcher = None;
    loop {
        let owner = engine.clone();
        // An edit can change which folders matter, so the watcher is made anew. The files are read
        // afterwards, so that no edit falls between two watchers.
        let renewal = spawn_blocking(move || {
            drop(watcher);
            owner.set_watched(HashSet::new());
            let watcher =
                watch(&owner).inspect_err(|error| tracing::warn!("cannot watch config.json: {error}"));
            for caller in owner.callers() {
                owner.update_user(&caller, true);
            }
            watcher.ok()
        });
        watcher = renewal.await.expect("renewing the watcher does not panic");
        engine.config_changed.notified().await;
        tokio::time::sleep(SAVE_TIME).await;
    }
}

/// Watches every caller's file that can be watched, and tells the engine which those are.
fn watch(engine: &Engine) -> notify::Result<RecommendedWatcher> {
    let callers = engine.callers();
    let entries_by_caller: Vec<_> = callers.iter().map(|caller| deciding_entries(&caller.config)).collect();
    let all_entries = entries_by_caller.concat();
    let changed = engine.config_changed.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        if event.ok().is_none_or(|event| concerns(&event, &all_entries)) {
            changed.notify_one();
        }
    })?;
    let mut watched = HashSet::new();
    for (caller, entries) in callers.into_iter().zip(entries_by_caller) {
        let mut folders = entries.iter().filter_map(|entry| entry.parent());
        // macOS reports all that happens below a folder, which for the user's home is too much.
        let is_too_wide = |folder: &Path| cfg!(target_os = "macos") && caller.user_home.starts_with(folder);
        let is_watched = !folders.clone().any(is_too_wide)
            && folders.all(|folder| watcher.watch(folder, RecursiveMode::NonRecursive).is_ok());
        if deciding_entries(&caller.config) != entries {
            // A folder or a link changed before its watch began.
            engine.config_changed.notify_one();
        } else if is_watched {
            watched.insert(caller.config);
        }
    }
    engine.set_watched(watched);
    Ok(watcher)
}

fn concerns(event: &Event, entries: &[PathBuf]) -> bool {
    let is_ours = |path: &PathBuf| entries.iter().any(|entry| entry.starts_with(path));
    // Linux also reports that the file was opened, as it is by our own reading.
    event.need_rescan() || (!event.kind.is_access() && event.paths.iter().any(is_ours))
}

/// The folder entries that decide what `file` holds: each symbolic link on the way to it, and then the
/// file itself or the first part of its path that is missing. Their folders exist, and have no links in them.
fn deciding_entries(file: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    let mut reached = PathBuf::new();
    let mut remaining = file.to_owned();
    while entries.len() < MOST_LINKS {
        let mut parts = remaining.components();
        let Some(part) = parts.next() else { break };
        let mut rest = parts.as_path().to_owned();
        if part == Component::ParentDir {
            reached.pop();
        } else {
            reached.push(part);
        }
        if let Ok(target) = fs::read_link(&reached) {
            entries.push(reached.clone());
            reached.pop();
            rest = target.join(rest);
        } else if !reached.is_dir() {
            break;
        }
        remaining = rest;
    }
    entries.push(reached);
    entries
}
