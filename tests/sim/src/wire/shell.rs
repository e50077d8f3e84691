//! The shell of projects and thread rows: snapshots, trimmed snapshots, and stream items.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{junk, merge, row};
use crate::Protocol;
use crate::clock::{Millis, iso};
use crate::model::{Project, Thread, default_model};
use crate::world::World;

const SETTLED_KEPT: usize = 25;

/// What a protocol 2 client asked to have left out.
#[derive(Clone, Copy)]
pub struct Omit {
    idle_subagents: bool,
    older_settled: bool,
}

impl Omit {
    pub fn read(asked: impl Fn(&'static str) -> bool) -> Omit {
        Omit { idle_subagents: asked("omitIdleSubagents"), older_settled: asked("omitOlderSettled") }
    }
}

fn identity(project: &Project) -> Option<Value> {
    let key = project.repository.as_ref()?;
    let (host, path) = key.split_once('/').unwrap_or((key, key));
    let (owner, name) = path.rsplit_once('/').unwrap_or((path, path));
    let remote = format!("git@{host}:{path}.git");
    Some(json!({
        "canonicalKey": key,
        "locator": {"source": "git-remote", "remoteName": "origin", "remoteUrl": remote},
        "rootPath": project.root, "displayName": path, "provider": host.split('.').next(), "owner": owner,
        "name": name,
    }))
}

fn project(world: &World, project: &Project) -> Value {
    let common = json!({
        "id": project.id, "title": project.title, "workspaceRoot": project.root,
        "repositoryIdentity": identity(project), "defaultModelSelection": project.is_made_up.then(default_model), "scripts": [],
        "createdAt": iso(project.created_at), "updatedAt": iso(project.created_at),
    });
    let own = world.protocol.pick(json!({"defaultThreadEnvMode": null, "faviconPath": null}), json!({}));
    junk(world, merge(common, own))
}

fn rows<'a>(world: &World, threads: impl Iterator<Item = &'a Thread>) -> Vec<Value> {
    threads.map(|thread| row(world, thread)).collect()
}

fn envelope(world: &World, mut threads: Vec<Value>, malformed_row: bool) -> Value {
    if malformed_row {
        threads.insert(threads.len() / 2, json!({"id": 42, "title": null, "projectId": ["?"]}));
    }
    let mut shell = match world.protocol {
        Protocol::One => json!({"snapshotSequence": world.sequence, "updatedAt": iso(world.now())}),
        Protocol::Two => json!({"schemaVersion": 2, "snapshotSequence": world.sequence}),
    };
    shell["projects"] = world.projects.iter().map(|it| project(world, it)).collect();
    shell["threads"] = threads.into();
    junk(world, shell)
}

fn is_live(thread: &Thread) -> bool {
    thread.current_turn().is_some() || thread.background_work
}

/// The settled threads that may be left out of a snapshot, newest first.
fn settled(world: &World) -> Vec<&Thread> {
    let snoozed = |thread: &Thread| thread.snoozed_until.is_some_and(|until| until > world.now());
    let mut threads: Vec<_> =
        world.threads.iter().filter(|it| it.listed() && it.settled_at.is_some()).collect();
    threads.retain(|thread| thread.pinned_at.is_none() && !snoozed(thread) && !is_live(thread));
    threads.sort_by_key(|thread| Reverse((thread.settled_at, &thread.id)));
    threads
}

pub fn snapshot(world: &World, omit: Omit) -> Value {
    let settled = if omit.older_settled { settled(world) } else { Vec::new() };
    let older = settled.get(SETTLED_KEPT..).unwrap_or_default();
    let left_out: HashSet<_> =
        older.iter().map(|thread| &thread.id).chain(&world.faults.omitted_threads).collect();
    let idle_subagent = |thread: &Thread| omit.idle_subagents && thread.parent.is_some() && !is_live(thread);
    let threads =
        world.threads.iter().filter(|it| it.listed() && !left_out.contains(&it.id) && !idle_subagent(it));
    let mut shell = envelope(world, rows(world, threads), world.faults.junk);
    if world.protocol == Protocol::Two {
        shell["archivedThreads"] = json!([]);
    }
    if !older.is_empty() {
        let mut counts = BTreeMap::<&str, usize>::new();
        older.iter().for_each(|thread| *counts.entry(&thread.project).or_default() += 1);
        let counts: Value =
            counts.iter().map(|(id, count)| json!({"projectId": id, "count": count})).collect();
        let last = settled[SETTLED_KEPT - 1];
        let before = json!({"settledAt": last.settled_at.map(iso), "threadId": last.id});
        shell["olderSettled"] = json!({"before": before, "asOfSequence": world.sequence, "counts": counts});
    }
    shell
}

pub fn archived(world: &World) -> Value {
    let threads = world.threads.iter().filter(|it| it.archived_at.is_some() && it.deleted_at.is_none());
    envelope(world, rows(world, threads), world.faults.junk)
}

pub fn family(world: &World, id: &str) -> Value {
    let root = world.thread(id).map(Thread::root_id);
    let threads = world.threads.iter().filter(|thread| thread.listed() && Some(thread.root_id()) == root);
    json!({"snapshotSequence": world.sequence, "threads": rows(world, threads)})
}

pub fn older_settled(world: &World, before: (Millis, &str), limit: usize, projects: &Value) -> Value {
    let wanted = |thread: &&Thread| {
        (thread.settled_at, thread.id.as_str()) < (Some(before.0), before.1)
            && projects.as_array().is_none_or(|ids| ids.iter().any(|id| *id == thread.project))
    };
    let threads = rows(world, settled(world).into_iter().filter(wanted).take(limit));
    json!({"snapshotSequence": world.sequence, "threads": threads})
}

/// Protocol 2: looks like a snapshot with no threads, but only carries repository identities,
/// those of the projects added after a sequence.
pub fn refresh(world: &World, after: u64) -> Value {
    let mut shell = merge(envelope(world, Vec::new(), false), json!({"archivedThreads": []}));
    let resolved = || world.projects.iter().filter(|project| project.sequence > after);
    shell["projects"] = resolved().map(|it| project(world, it)).collect();
    let roots: Vec<_> = resolved().map(|project| &project.root).collect();
    json!({"kind": "snapshot", "snapshot": shell, "resolvedRepositoryIdentityRoots": roots})
}

fn thread_item(world: &World, thread: &Thread) -> Value {
    let mut item = json!({"kind": null, "sequence": thread.sequence});
    if world.protocol == Protocol::Two {
        item["location"] = "active".into();
    }
    if thread.listed() {
        item["kind"] = world.protocol.pick("thread-upserted", "thread.updated").into();
        item["thread"] = row(world, thread);
    } else {
        item["kind"] = world.protocol.pick("thread-removed", "thread.removed").into();
        item["threadId"] = thread.id.as_str().into();
    }
    item
}

/// One item for each project and thread that changed after a sequence, as it stands now.
pub fn changes(world: &World, after: u64) -> Vec<Value> {
    let new_projects = world.projects.iter().filter(|project| project.sequence > after).map(|it| {
        // On protocol 2 the identity follows in a refresh.
        let unresolved = world.protocol.pick(json!({}), json!({"repositoryIdentity": null}));
        let kind = world.protocol.pick("project-upserted", "project.updated");
        json!({"kind": kind, "sequence": it.sequence, "project": merge(project(world, it), unresolved)})
    });
    let mut items: Vec<_> = new_projects.collect();
    let needs_refresh = world.protocol == Protocol::Two && !items.is_empty();
    items.extend(world.threads.iter().filter(|it| it.sequence > after).map(|it| thread_item(world, it)));
    items.extend(world.deleted_projects.iter().filter(|(_, sequence)| *sequence > after).map(|(id, sequence)| {
        json!({"kind": world.protocol.pick("project-removed", "project.removed"), "sequence": sequence, "projectId": id})
    }));
    items.sort_by_key(|item| item["sequence"].as_u64());
    items.extend(needs_refresh.then(|| refresh(world, after)));
    items
}
