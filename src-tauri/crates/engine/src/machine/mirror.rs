//! One machine's projects and threads in memory, and how T3's stream changes them. It does no I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use t3threads_api::{Error, Time, model::Status};
use t3threads_t3::{Project, ShellChange, ShellItem, Thread, Unrecognised};

use super::{
    entry::{self, Entry},
    identity::Identity,
    restore::{Absence, BEFORE_RESTORE},
};
use crate::{
    changes::Changes,
    decode::Undecoded,
    status::{self, Clock, Ties},
};

/// How long the id of a deleted thread is kept, and so how long an event cursor lasts.
pub const DELETIONS_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Where T3's restarts cannot be seen, a stream is resumed only after a gap shorter than this.
const RESUMABLE_GAP: Duration = Duration::from_secs(60);
/// How `wakers` names an undelivered message.
pub const QUEUED: &str = "queued message";
/// Subagents nest far less deeply than this; the limit only ends a cycle.
const NESTING_LIMIT: usize = 32;

/// Raise it when t3threads comes to read T3's rows or requests differently. The stored ones are then read anew.
const DECODER_VERSION: u32 = 1;
/// How many different unknown names are counted for one machine.
const MOST_UNRECOGNISED: usize = 32;

/// Stored as JSON, so fields may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub label: Option<String>,
    pub server_version: String,
    /// Unset until the first synchronisation.
    pub last_seen_at: Option<Time>,
    pub projects: Vec<Project>,
    pub epoch: String,
    /// When the server that gave `sequence` started, if that is known.
    pub started_at: Option<Time>,
    pub sequence: u64,
    /// This epoch's server says when a resumed stream has caught up.
    pub resumable: bool,
    /// Ids of deleted threads, with the number of each change.
    pub deleted: Vec<(String, u64)>,
    /// The `DECODER_VERSION` that read the stored rows.
    pub decoder_version: u32,
    /// Set until we know what became of each thread that left T3's list meanwhile.
    pub absence: Option<Absence>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecoded: Vec<Undecoded>,
    pub identity: Identity,
}

pub struct Mirror {
    pub facts: Facts,
    pub threads: HashMap<String, Entry>,
    /// The stored threads whose id cannot be decoded. They are not shown, and are kept until they are erased.
    unidentified: Vec<Entry>,
    pub archive: Archive,
    pub confirmations: Confirmations,
    /// By thread: the watchers and messages of ours that will wake it.
    pub wakers: HashMap<String, Vec<String>>,
    /// How often T3 has sent each name that we do not know, since the engine started.
    pub unrecognised: BTreeMap<Unrecognised, u64>,
    /// The server's time at the last assessment.
    pub assessed_at: Time,
    server_started_at: Option<Time>,
    pub unsaved: Unsaved,
    /// When some thread's status may change by itself, by the server's clock.
    pub next_change: Option<Time>,
    /// The highest `changed` among the threads.
    pub changed: u64,
    changes: Arc<Changes>,
    new_key: Box<dyn Fn() -> i64 + Send>,
}

/// How current our knowledge of archived and deleted threads is.
#[derive(Default)]
pub struct Archive {
    pub wanted: u64,
    pub have: u64,
    pub failure: Option<Error>,
}

/// Requests to catch up with the server, counted so that many can share one round trip.
#[derive(Default)]
pub struct Confirmations {
    pub wanted: u64,
    pub have: u64,
    /// The request that follows our latest write. Answers wait for it.
    pub owed: u64,
    /// An event that we could not read has changed the list, so only a snapshot shows how it stands.
    pub needs_snapshot: bool,
}

#[derive(Clone, Default)]
pub struct Unsaved {
    pub facts: bool,
    pub threads: HashSet<String>,
    pub purged: Vec<i64>,
}

impl Mirror {
    pub fn new(
        mut facts: Facts,
        entries: Vec<Entry>,
        changes: Arc<Changes>,
        new_key: Box<dyn Fn() -> i64 + Send>,
    ) -> Self {
        let numbers =
            entries.iter().map(|entry| entry.changed).chain(facts.deleted.iter().map(|(_, number)| *number));
        let changed = numbers.max().unwrap_or(0);
        changes.reach(changed);
        if !facts.undecoded.is_empty() || entries.iter().any(|entry| !entry.undecoded.is_empty()) {
            // Only a snapshot gives those values again.
            facts.resumable = false;
            facts.last_seen_at =
                facts.last_seen_at.or(entries.iter().map(|entry| entry.row.updated_at).max());
        }
        let (unidentified, entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.row.id.is_empty());
        let threads = entries.into_iter().map(|entry| (entry.row.id.clone(), entry)).collect();
        let (archive, confirmations, wakers, unsaved) = Default::default();
        let assessed_at = facts.last_seen_at.unwrap_or_default();
        Self {
            facts,
            threads,
            unidentified,
            archive,
            confirmations,
            wakers,
            unrecognised: BTreeMap::new(),
            assessed_at,
            server_started_at: None,
            unsaved,
            next_change: None,
            changed,
            changes,
            new_key,
        }
    }

    /// Prepares for a new stream, and gives the sequence to resume it from.
    pub fn resume(&mut self, epoch: String, started_at: Option<Time>) -> Option<u64> {
        self.server_started_at = started_at;
        // A T3 that has restarted may have an older database, in which our sequence means something else.
        let same_run = started_at == self.facts.started_at
            && (started_at.is_some()
                || self.facts.last_seen_at.is_some_and(|seen| Time::now().since(seen) < RESUMABLE_GAP));
        self.facts.resumable &= self.facts.epoch == epoch && same_run;
        if started_at.is_none() || !same_run {
            let absence = self.facts.absence.get_or_insert(Absence::after(self.facts.sequence));
            absence.t3_was_updated |= self.facts.epoch != epoch;
        }
        if self.facts.decoder_version != DECODER_VERSION {
            self.facts.decoder_version = DECODER_VERSION;
            self.facts.resumable = false;
            let affected =
                |entry: &&mut Entry| entry.has_request_flag() || entry.state.status == Status::Error;
            self.threads.values_mut().filter(affected).for_each(|entry| entry.fetch.wanted += 1);
        }
        (self.facts.epoch, self.facts.started_at) = (epoch, started_at);
        self.archive.wanted += 1;
        self.archive.failure = None;
        // A restarting T3 forgets background work without an event, so only a snapshot shows it.
        let background = self
            .threads
            .values()
            .any(|entry| entry.row.background_liveness.is_some() && entry.is_present(false));
        (self.facts.resumable && !background).then_some(self.facts.sequence)
    }

    /// Applies what a second stream gave. The first may have gone further meanwhile.
    pub fn catch_up(&mut self, items: Vec<ShellItem>, wants_snapshot: bool) {
        for item in items {
            match item {
                // A later change has overtaken it, so it is asked for again.
                ShellItem::Snapshot { sequence, .. } if wants_snapshot && sequence < self.facts.sequence => {
                    self.confirmations.needs_snapshot = true;
                    self.confirmations.wanted += 1;
                }
                ShellItem::Snapshot { .. } if wants_snapshot => drop(self.apply(item)),
                ShellItem::Snapshot { sequence, .. } if sequence <= self.facts.sequence => {}
                ShellItem::Snapshot { .. } | ShellItem::Change { .. } => drop(self.apply(item)),
                ShellItem::Repositories(_) | ShellItem::Synchronized | ShellItem::Unknown { .. } => {}
            }
        }
    }

    /// Says whether the mirror has now caught up with the server.
    pub fn apply(&mut self, item: ShellItem) -> bool {
        self.unsaved.facts = true;
        match item {
            ShellItem::Snapshot { sequence, projects, threads } => {
                self.guard_against_restore(sequence, &threads);
                self.replace(projects, threads);
                self.facts.sequence = sequence;
                return true;
            }
            ShellItem::Synchronized => {
                self.facts.resumable = true;
                return true;
            }
            ShellItem::Repositories(resolved) => {
                for other in resolved {
                    let known = self.facts.projects.iter_mut().filter(|project| project.id == other.id);
                    known.for_each(|project| project.learn_repository(&other));
                }
            }
            ShellItem::Change { sequence, change } if sequence > self.facts.sequence => {
                self.facts.sequence = sequence;
                self.change(change);
            }
            ShellItem::Change { .. } => {}
            ShellItem::Unknown { event, sequence } => {
                self.count_unrecognised(event);
                if sequence.is_some() {
                    self.confirmations.needs_snapshot = true;
                    self.confirmations.wanted += 1;
                    self.confirmations.owed = self.confirmations.wanted;
                }
            }
        }
        false
    }

    fn count_unrecognised(&mut self, name: Unrecognised) {
        if self.unrecognised.len() < MOST_UNRECOGNISED || self.unrecognised.contains_key(&name) {
            *self.unrecognised.entry(name).or_default() += 1;
        }
    }

    fn change(&mut self, change: ShellChange) {
        match change {
            ShellChange::Thread(row) => {
                let id = row.id.clone();
                self.put(*row, false);
                // A thread can change while its row stays the same.
                self.threads.entry(id).and_modify(|entry| entry.fetch.wanted += 1);
            }
            ShellChange::ThreadGone(id) => self.note_removal(&id),
            ShellChange::Project(project) => self.put_project(project),
            ShellChange::ProjectGone(id) => {
                self.facts.projects.retain(|project| project.id != id);
                let orphans = self
                    .threads
                    .values()
                    .filter(|entry| entry.row.project_id == id && entry.lost_at.is_none());
                orphans
                    .map(|entry| entry.row.id.clone())
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|id| self.note_removal(id));
            }
        }
    }

    fn note_removal(&mut self, id: &str) {
        self.doubt(id);
        if let Some(entry) = self.threads.get_mut(id) {
            entry.removal_announced = true;
        }
    }

    fn replace(&mut self, projects: Vec<Project>, mut threads: Vec<Thread>) {
        self.facts.projects.retain(|known| projects.iter().any(|project| project.id == known.id));
        projects.into_iter().for_each(|project| self.put_project(project));
        let listed: HashSet<_> = threads.iter().map(|row| &row.id).collect();
        let absent =
            self.threads.values().filter(|entry| !entry.is_archived() && !listed.contains(&entry.row.id));
        absent.map(|entry| entry.row.id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.doubt(id));
        // Keys then rise in the order of the first fill, which appends to the database.
        threads.sort_by_key(|row| Reverse(row.updated_at));
        let first_sync = self.facts.last_seen_at.is_none();
        threads.into_iter().for_each(|row| self.put(row, first_sync));
    }

    fn put_project(&mut self, mut project: Project) {
        let Some(known) = self.facts.projects.iter_mut().find(|known| known.id == project.id) else {
            return self.facts.projects.push(project);
        };
        if project.repository().is_none() {
            project.learn_repository(known);
        }
        let previous = std::mem::replace(known, project);
        if previous.title != known.title {
            let renamed = self
                .threads
                .values()
                .filter(|entry| entry.row.project_id == previous.id && entry.is_listed(false));
            renamed
                .map(|entry| entry.row.id.clone())
                .collect::<Vec<_>>()
                .iter()
                .for_each(|id| self.announce(id));
        }
    }

    /// `history` marks a row from before we began to follow its thread.
    pub fn put(&mut self, row: Thread, history: bool) {
        let id = row.id.clone();
        let known = self.threads.contains_key(&id);
        if let Some(name) = row.unrecognised.clone()
            && self
                .threads
                .get(&id)
                .is_none_or(|entry| entry.row.unrecognised != row.unrecognised || entry.missing)
        {
            self.count_unrecognised(name);
        }
        let entry = self
            .threads
            .entry(id.clone())
            .or_insert_with(|| Entry { key: (self.new_key)(), ..Entry::default() });
        if *entry.row == row && !entry.missing && entry.lost_at.is_none() {
            return;
        }
        let news = if known { entry::is_news(&entry.row, &row) } else { row.archived_at.is_none() };
        entry.memory.observe(&row, history && !known);
        entry.row = Arc::new(row);
        entry.missing = false;
        entry.removal_announced = false;
        entry.lost_at = None;
        if entry.revision() != entry.copied.revision {
            entry.fetch.wanted += 1;
        }
        self.unsaved.threads.insert(id.clone());
        if news {
            self.announce(&id);
        }
    }

    /// Hides a thread until we know what became of it.
    pub fn doubt(&mut self, id: &str) {
        self.archive.wanted += 1;
        if let Some(entry) = self.threads.get_mut(id) {
            entry.missing = true;
            entry.fetch.wanted += 1;
            self.unsaved.threads.insert(id.into());
        }
    }

    pub fn purge(&mut self, id: &str) {
        let Some(entry) = self.threads.remove(id) else { return };
        self.unsaved.purged.push(entry.key);
        self.purge_unidentified(|other| {
            other.undecoded.iter().any(|value| value.mentions(id))
                || (other.row.created_at == entry.row.created_at
                    && other.row.project_id == entry.row.project_id)
        });
        self.unsaved.facts = true;
        self.changed = self.changes.next();
        let oldest = self.changed.saturating_sub(DELETIONS_KEPT.as_micros() as u64);
        self.facts.deleted.retain(|(_, number)| *number > oldest);
        if entry.row.parent.is_none() {
            self.facts.deleted.push((id.into(), self.changed));
        }
        let is_part_of_it = |other: &&Entry| {
            let is_earlier_copy = other.row.id == format!("{BEFORE_RESTORE}{}-{id}", other.key);
            is_earlier_copy || other.row.parent.as_deref() == Some(id)
        };
        let lost = self.threads.values().filter(|other| other.lost_at.is_some());
        let parts: Vec<_> = lost.filter(is_part_of_it).map(|other| other.row.id.clone()).collect();
        parts.iter().for_each(|part| self.purge(part));
    }

    pub fn purge_unidentified(&mut self, is_chosen: impl Fn(&Entry) -> bool) {
        let keys: Vec<_> =
            self.unidentified.extract_if(.., |entry| is_chosen(entry)).map(|entry| entry.key).collect();
        self.unsaved.facts |= !keys.is_empty();
        self.unsaved.purged.extend(keys);
    }

    pub fn erase_undecoded(&mut self) {
        self.purge_unidentified(|_| true);
        self.facts.undecoded.clear();
        self.unsaved.facts = true;
        for (id, entry) in self.threads.iter_mut().filter(|(_, entry)| !entry.undecoded.is_empty()) {
            entry.undecoded.clear();
            self.unsaved.threads.insert(id.clone());
        }
    }

    pub fn announce(&mut self, id: &str) {
        if let Some(entry) = self.threads.get_mut(id) {
            self.changed = self.changes.next();
            entry.changed = self.changed;
            self.unsaved.threads.insert(id.into());
        }
    }

    /// Works out every thread's state anew. Call it after any change.
    pub fn reassess(&mut self, now: Time) {
        let mut ties: HashMap<String, Ties> = HashMap::new();
        for entry in self.threads.values().filter(|entry| entry.is_present(false)) {
            let row = &entry.row;
            if row.parent.is_some()
                && (status::is_busy(row) || row.has_pending_approvals || row.has_pending_user_input)
            {
                for ancestor in self.ancestors(row) {
                    let folded = ties.entry(ancestor.into()).or_default();
                    folded.approval |= row.has_pending_approvals;
                    folded.input |= row.has_pending_user_input;
                    folded.working |= status::is_busy(row) && !row.is_side_chat;
                }
            }
        }
        for (id, causes) in &self.wakers {
            let tied = ties.entry(id.clone()).or_default();
            (tied.will_be_woken, tied.message_due) = (true, causes.iter().any(|cause| cause == QUEUED));
        }
        self.assessed_at = now;
        let mut clock = Clock::at(now);
        clock.started_at = self.server_started_at;
        let mut news = Vec::new();
        for (id, entry) in self.threads.iter_mut().filter(|(_, entry)| !entry.is_unclear()) {
            let state = status::assess(
                &entry.row,
                &entry.memory,
                ties.get(id).copied().unwrap_or_default(),
                &mut clock,
            );
            if std::mem::replace(&mut entry.state, state) != state {
                let at = if state.attention.is_some() { entry.since() } else { entry.row.updated_at };
                entry.diary.note(state.attention, at.min(now));
                news.extend((!entry.is_archived()).then(|| id.clone()));
            }
        }
        news.iter().for_each(|id| self.announce(id));
        self.next_change = clock.next_change;
    }

    /// The threads that a subagent folds into, nearest first.
    pub fn ancestors<'a>(&'a self, row: &'a Thread) -> impl Iterator<Item = &'a str> {
        let parent = |id: &&str| self.threads.get(*id)?.row.parent.as_deref();
        std::iter::successors(row.parent.as_deref(), parent).take(NESTING_LIMIT)
    }

    /// The threads that `wanted` accepts, newest first.
    pub fn newest_first(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.threads.values().filter(|entry| wanted(entry)).collect();
        entries.sort_unstable_by_key(|entry| (Reverse(entry.row.updated_at), &entry.row.id));
        entries
    }

    pub fn project_title(&self, row: &Thread) -> Option<String> {
        self.facts
            .projects
            .iter()
            .find(|project| project.id == row.project_id)
            .map(|project| project.title.clone())
    }

    /// Whether it is settled what state a thread is in, or that there is no such thread.
    pub fn knows(&self, id: &str) -> bool {
        let archive_known = self.archive.have == self.archive.wanted || self.archive.failure.is_some();
        self.threads.get(id).map_or(archive_known, |entry| {
            if entry.missing { self.archive.failure.is_some() } else { !entry.is_unclear() }
        })
    }

    /// Whether the store is still to get this count of a thread's changes.
    pub fn is_coming(&self, id: &str, wanted: u64) -> bool {
        self.threads.get(id).is_some_and(|entry| {
            let stuck = entry.fetch.failure.is_some() || (entry.missing && self.archive.failure.is_some());
            entry.fetch.have < wanted && !stuck
        })
    }

    /// Whether lists of threads can be given. Archived ones need T3's list of them.
    pub fn is_sorted_out(&self, with_archived: bool) -> bool {
        let archive_known = self.archive.have == self.archive.wanted || self.archive.failure.is_some();
        (archive_known || !with_archived)
            && self
                .threads
                .values()
                .all(|entry| if entry.missing { archive_known } else { !entry.is_unclear() })
    }

    /// Why a list of threads may be incomplete, if it may.
    pub fn unsorted(&self, with_archived: bool) -> Option<Error> {
        let failure = self.archive.failure.as_ref()?;
        (with_archived || self.threads.values().any(|entry| entry.missing)).then(|| {
            Error::new(
                failure.code.clone(),
                format!("Cannot tell which threads are archived. {}", failure.message),
            )
        })
    }
}
