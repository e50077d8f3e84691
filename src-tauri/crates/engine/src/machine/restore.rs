//! Tells a thread that was deleted from one that T3 lost by going back to an older database.
//!
//! Both are absent from a snapshot, and T3 answers alike for them. It does no I/O.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use t3threads_api::Time;
use t3threads_t3::Thread;

use super::{entry::Entry, mirror::Mirror};

/// Begins the id under which a thread's messages from before a restore are kept.
pub const BEFORE_RESTORE: &str = "before-restore-";

/// A time in which we did not follow T3, and in which its database may have been replaced.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Absence {
    /// The last sequence that we heard before it.
    pub sequence: u64,
    /// T3's present database has what we knew up to this time. Unset until there has been a snapshot.
    intact_until: Option<Time>,
    pub t3_was_updated: bool,
}

impl Absence {
    pub fn after(sequence: u64) -> Self {
        Self { sequence, intact_until: None, t3_was_updated: false }
    }

    /// Learns from a snapshot how far T3's database agrees with our copy.
    pub fn compare(&mut self, known: &HashMap<String, Entry>, snapshot: &[Thread]) {
        let last_agreement = |row: &Thread| {
            let ours = &known.get(&row.id).filter(|entry| entry.lost_at.is_none())?.row;
            let times = [
                Some(row.created_at),
                Some(row.updated_at).filter(|time| *time == ours.updated_at),
                row.latest_user_message_at.filter(|time| Some(*time) == ours.latest_user_message_at),
            ];
            times.into_iter().flatten().max()
        };
        let until = snapshot.iter().filter_map(last_agreement).max().unwrap_or_default();
        // A second snapshot agrees with what we learned from the first, which proves nothing more.
        self.intact_until = Some(self.intact_until.map_or(until, |earlier| earlier.min(until)));
    }

    /// Whether T3's present database once had this thread, so that only a deletion explains its absence.
    pub fn proves_deletion(&self, row: &Thread) -> bool {
        self.intact_until.is_some_and(|until| row.created_at.max(row.updated_at) < until)
    }
}

/// Whether T3 has lost a thread's newest messages. A revert also takes messages away, but it moves
/// neither the sequence nor the time of the last change back.
pub fn has_lost_messages(ours: &Thread, theirs: &Thread, sequence_went_back: bool) -> bool {
    theirs.latest_user_message_at < ours.latest_user_message_at
        && (sequence_went_back || theirs.updated_at < ours.updated_at)
}

#[test]
fn only_a_thread_from_before_what_t3_still_has_is_taken_for_deleted() {
    let row = |id: &str, created, updated| Thread {
        id: id.into(),
        created_at: Time(created),
        updated_at: Time(updated),
        ..Thread::default()
    };
    let known =
        |row: Thread| HashMap::from([(row.id.clone(), Entry { row: row.into(), ..Entry::default() })]);
    let mut absence = Absence::after(9);
    assert!(!absence.proves_deletion(&row("older", 1, 2)));
    // What T3 has done since does not count, in this snapshot or the next.
    let snapshot = [row("kept", 10, 50), row("made since", 60, 60)];
    absence.compare(&known(row("kept", 10, 20)), &snapshot);
    absence.compare(&known(row("made since", 60, 60)), &snapshot);
    assert!(absence.proves_deletion(&row("older", 1, 2)));
    assert!(!absence.proves_deletion(&row("newer", 15, 15)));
}

impl Mirror {
    /// Comes before a snapshot is applied, and keeps the messages that it would otherwise replace.
    pub(super) fn guard_against_restore(&mut self, sequence: u64, snapshot: &[Thread]) {
        let went_back = sequence < self.facts.sequence;
        if went_back {
            self.facts.absence.get_or_insert(Absence::after(self.facts.sequence));
        }
        let Some(absence) = &mut self.facts.absence else { return };
        absence.compare(&self.threads, snapshot);
        // An update can number its events anew.
        let went_back = went_back && !absence.t3_was_updated;
        for row in snapshot {
            self.keep_lost_messages(row, went_back);
        }
    }

    /// If T3 has lost a thread's newest messages, moves our copy to another id and begins a new one.
    pub fn keep_lost_messages(&mut self, row: &Thread, sequence_went_back: bool) {
        let has_more = |entry: &Entry| {
            entry.copied.conversation.is_some() && has_lost_messages(&entry.row, row, sequence_went_back)
        };
        if self.facts.absence.is_none() || !self.threads.get(&row.id).is_some_and(has_more) {
            return;
        }
        let Some(mut entry) = self.threads.remove(&row.id) else { return };
        let new_id = format!("{BEFORE_RESTORE}{}-{}", entry.key, row.id);
        Arc::make_mut(&mut entry.row).id = new_id.clone();
        self.threads.insert(new_id.clone(), entry);
        self.mark_lost(&new_id);
        self.put(row.clone(), true);
    }

    /// Keeps a thread that T3 no longer has, and that nobody is known to have deleted.
    pub fn mark_lost(&mut self, id: &str) {
        let Some(entry) = self.threads.get_mut(id) else { return };
        let now = Time::now();
        entry.missing = false;
        entry.lost_at = Some(now);
        // Nobody can answer its requests any more.
        let row = Arc::make_mut(&mut entry.row);
        row.archived_at.get_or_insert(now);
        row.has_pending_approvals = false;
        row.has_pending_user_input = false;
        row.has_actionable_proposed_plan = false;
        self.announce(id);
    }

    /// Whether there is evidence that a thread which T3 does not serve was deleted.
    pub fn was_deleted(&self, id: &str) -> bool {
        let Some(absence) = self.facts.absence else { return true };
        let Some(entry) = self.threads.get(id) else { return false };
        entry.removal_announced || absence.proves_deletion(&entry.row)
    }
}
