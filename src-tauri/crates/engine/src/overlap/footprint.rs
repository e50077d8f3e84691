//! The files and lines that a thread has changed. They are read when someone asks, and kept in memory.

use std::{collections::HashMap, path::Path, sync::Arc};

use t3threads_api::{Result, paths};
use t3threads_t3::{Checkpoint, overlap::Stretch};

use super::{site::Sites, tag};
use crate::{
    Engine,
    machine::{Machine, entry::Entry, mirror::Mirror},
    store::{checkpoints, messages},
};

const GENERATED_NAMES: [&str; 8] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "packages.lock.json",
    "go.sum",
    "go.work.sum",
    "Package.resolved",
    ".terraform.lock.hcl",
];
const GENERATED_ENDINGS: [&str; 12] = [
    ".lock",
    ".lockb",
    ".lockfile",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
    ".snap",
    ".pb.go",
    "_pb2.py",
    ".g.dart",
    ".tsbuildinfo",
];
const GENERATED_FOLDERS: [&str; 6] =
    ["node_modules", "dist", "generated", "_generated", "__generated__", "__pycache__"];

#[derive(Default)]
pub struct Traces {
    /// The thread's count of changes when `footprint` was read.
    read_at: Option<u64>,
    pub footprint: Arc<Footprint>,
    /// T3 has been asked for the diff of `footprint`.
    asked: bool,
    pub lines: Option<Arc<Lines>>,
}

/// By the tag of each path.
pub type Lines = HashMap<u64, Vec<Stretch>>;

#[derive(Debug, Default, PartialEq)]
pub struct Footprint {
    /// By path, each once.
    pub files: Vec<File>,
    pub cut_short: bool,
    /// The last turn that changed a file, and the lines changed in all. They tell one diff from the next.
    extent: (u64, u64),
}

#[derive(Debug, PartialEq)]
pub struct File {
    pub path: Box<str>,
    pub tag: u64,
    pub generated: bool,
    /// The thread's own tools changed it since its last checkpoint.
    pub editing: bool,
}

impl File {
    pub fn new(path: &str, editing: bool) -> Self {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let generated = GENERATED_NAMES.contains(&name)
            || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || [".gen.", ".generated.", "_generated."].iter().any(|mark| name.contains(mark))
            || folders.split('/').any(|folder| GENERATED_FOLDERS.contains(&folder));
        Self { path: path.into(), tag: tag(path), generated, editing }
    }
}

impl Footprint {
    pub fn new(checkpoints: &[Checkpoint], edits: &[String], folder: &Path, top: &Path) -> Self {
        let changed = || checkpoints.iter().flat_map(|checkpoint| &checkpoint.files);
        let edited = edits.iter().filter_map(|path| {
            let path = paths::absolute(path, Path::new("/"), Some(folder)).ok()?;
            Some(File::new(path.strip_prefix(top).ok()?.to_str()?, true))
        });
        let mut files: Vec<_> = edited.chain(changed().map(|file| File::new(&file.path, false))).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by_key(|file| file.tag);
        files.shrink_to_fit();
        let last_turn = checkpoints.iter().map(|checkpoint| checkpoint.turn).max().unwrap_or(0);
        let lines = changed().flat_map(|file| [file.additions, file.deletions]).fold(0, u64::wrapping_add);
        let cut_short = checkpoints.iter().any(|checkpoint| checkpoint.cut_short);
        Self { files, cut_short, extent: (last_turn, lines) }
    }
}

/// Brings the footprints of the wanted threads up to date with the store.
pub async fn refresh(
    engine: &Engine,
    machine: &Machine,
    wanted: impl Fn(&Mirror, &Entry) -> bool,
) -> Result<()> {
    let outdated: Vec<_> = {
        let mirror = machine.mirror();
        let sites = Sites::of(&mirror);
        let entries = mirror.threads.values().filter(|entry| entry.traces.read_at != Some(entry.fetch.have));
        let task = |entry: &Entry| {
            let site = sites.of_thread(&entry.row)?;
            let place = [site.folder, site.top].map(str::to_owned);
            Some((entry.row.id.clone(), entry.key, entry.fetch.have, place))
        };
        entries.filter(|entry| wanted(&mirror, entry)).filter_map(task).collect()
    };
    if outdated.is_empty() {
        return Ok(());
    }
    let read = move |db: &rusqlite::Connection| {
        let mut found = Vec::new();
        for (id, key, have, [folder, top]) in outdated {
            found.push((
                id,
                key,
                have,
                Footprint::new(
                    &checkpoints::of(db, key)?,
                    &messages::notes(db, key)?.edits,
                    folder.as_ref(),
                    top.as_ref(),
                ),
            ));
        }
        Ok(found)
    };
    let found = engine.store.scan(read).await?;
    let mut mirror = machine.mirror();
    for (id, key, have, footprint) in found {
        let entry = mirror.threads.get_mut(&id).filter(|entry| entry.key == key);
        let Some(Entry { traces, .. }) = entry.filter(|entry| entry.traces.read_at < Some(have)) else {
            continue;
        };
        traces.read_at = Some(have);
        if traces.footprint.extent != footprint.extent {
            (traces.asked, traces.lines) = (false, None);
        }
        if *traces.footprint != footprint {
            traces.footprint = Arc::new(footprint);
        }
    }
    Ok(())
}

/// Has T3 give a thread's diff in the background, once for each state of its checkpoints.
pub fn fetch_lines(engine: &Engine, machine: &Arc<Machine>, id: &str) {
    let Some(connection) = machine.live() else { return };
    let extent = {
        let mut mirror = machine.mirror();
        let Some(Entry { traces, .. }) = mirror.threads.get_mut(id) else { return };
        if traces.footprint.extent.0 == 0 || std::mem::replace(&mut traces.asked, true) {
            return;
        }
        traces.footprint.extent
    };
    let (machine, id) = (machine.clone(), id.to_owned());
    engine.spawn(async move {
        // Each diff runs git on T3's machine.
        let _one_at_a_time = machine.diffing.lock().await;
        let outcome = connection.changed_lines(&id, extent.0).await;
        machine.update(|mirror| {
            let entry = mirror.threads.get_mut(&id).filter(|entry| entry.traces.footprint.extent == extent);
            let Some(Entry { traces, .. }) = entry else { return };
            match outcome {
                Ok(files) => {
                    let lines = files.into_iter().map(|(path, stretches)| (tag(&*path), stretches));
                    traces.lines = Some(Arc::new(lines.collect()));
                }
                Err(_) if connection.is_closed() => traces.asked = false,
                Err(error) => tracing::warn!(machine = machine.id, thread = id, "no diff: {error}"),
            }
        });
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_count_from_the_top_of_the_checkout_and_only_inside_it() {
        let edits = ["/repo/web/a.ts", "a.ts", "../Cargo.lock", "/repository/b.ts", "/tmp/c", "dist/x.js"];
        let files =
            Footprint::new(&[], &edits.map(String::from), "/repo/web".as_ref(), "/repo".as_ref()).files;
        let found: Vec<_> = files.iter().map(|file| (&*file.path, file.generated)).collect();
        assert_eq!(found, [("Cargo.lock", true), ("web/a.ts", false), ("web/dist/x.js", true)]);
    }
}
