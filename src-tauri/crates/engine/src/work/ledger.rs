//! Unfinished messages and watchers, and the rules by which they change. It does no I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use t3threads_api::{
    Error, Time,
    caller::Caller,
    commands::{MessageStatus, WatcherStatus},
    prompt, text,
};

use super::{
    address::Address,
    new_id,
    notice::{Note, Occasion},
    parcel::{Delivery, Parcel},
    sender::Sender,
    watcher::Watcher,
};

/// How often a notice that T3 dropped is sent anew. Nobody else could be told of its loss.
const RESENDS: u32 = 5;

/// The latest message to go wrong that no thread can be told of. The app tells the user.
pub struct Mishap {
    /// How many there have been since the user was last told.
    pub count: usize,
    pub thread: String,
    pub what: &'static str,
    pub cause: String,
}

/// A finished record stays until it has been saved.
#[derive(Default)]
pub struct Ledger {
    pub parcels: BTreeMap<i64, Arc<Parcel>>,
    pub watchers: BTreeMap<String, Arc<Watcher>>,
    pub last_position: i64,
    pub mishap: Option<Mishap>,
    /// What has changed since it was saved. A record is saved if the store has this very copy.
    pub unsaved_parcels: HashMap<i64, Arc<Parcel>>,
    pub unsaved_watchers: HashMap<String, Arc<Watcher>>,
    /// The parcels of which the store has no copy at all.
    pub unstored: HashSet<i64>,
    /// `wakers` may differ from when this was last cleared.
    pub wakers_changed: bool,
    /// The unfinished parcels, so that the length of a queue costs an edit nothing.
    lanes: BTreeMap<Lane, BTreeSet<i64>>,
}

/// Only the first parcel in a lane moves.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Queue(Address),
    Alone(i64),
}

fn lane(parcel: &Parcel) -> Option<Lane> {
    let queued = parcel.delivery.is_queued();
    (!parcel.is_finished())
        .then(|| if queued { Lane::Queue(parcel.to.clone()) } else { Lane::Alone(parcel.position) })
}

impl Ledger {
    pub fn new(parcels: Vec<Parcel>, watchers: Vec<Watcher>, last_position: i64) -> Self {
        let watchers = watchers.into_iter().map(|watcher| (watcher.id.clone(), Arc::new(watcher))).collect();
        let mut ledger = Self { watchers, last_position, ..Self::default() };
        parcels.into_iter().for_each(|parcel| ledger.put(parcel));
        Self { unsaved_parcels: HashMap::new(), ..ledger }
    }

    pub fn is_empty(&self) -> bool {
        self.parcels.is_empty() && self.watchers.is_empty()
    }

    pub fn add(&mut self, parcel: Parcel) -> i64 {
        self.last_position += 1;
        self.put(Parcel { position: self.last_position, ..parcel });
        self.unstored.insert(self.last_position);
        self.last_position
    }

    fn put(&mut self, parcel: Parcel) {
        let parcel = Arc::new(parcel);
        self.unsaved_parcels.insert(parcel.position, parcel.clone());
        let (position, now) = (parcel.position, lane(&parcel));
        let before = self.parcels.insert(position, parcel).and_then(|before| lane(&before));
        self.wakers_changed |= matches!(now, Some(Lane::Alone(_)));
        if before == now {
            return;
        }
        if let Some(lane) = before
            && self.lanes.get_mut(&lane).is_some_and(|others| others.remove(&position) && others.is_empty())
        {
            self.lanes.remove(&lane);
            self.wakers_changed = true;
        }
        if let Some(lane) = now {
            let others = self.lanes.entry(lane).or_default();
            self.wakers_changed |= others.is_empty();
            others.insert(position);
        }
    }

    /// The first parcel of each lane. Those behind it go to the same thread, and have not been sent.
    pub fn fronts(&self) -> impl Iterator<Item = &Arc<Parcel>> {
        self.lanes.values().filter_map(|lane| self.parcels.get(lane.first()?))
    }

    /// Takes back a parcel that could not be saved, and says whether it did. One that the store has
    /// had is a promise already, and may have been sent.
    pub fn take_back(&mut self, position: i64) -> bool {
        // Without its text, since it stays in memory for as long as the disk is full.
        let cancel = |parcel: &mut Parcel| {
            (parcel.status, parcel.request) = (MessageStatus::Cancelled, None);
            (parcel.prompt, parcel.text) = (String::new(), None);
        };
        self.unstored.contains(&position) && self.change(position, cancel).is_some()
    }

    pub fn put_watcher(&mut self, watcher: Watcher) {
        self.wakers_changed = true;
        let watcher = Arc::new(watcher);
        self.unsaved_watchers.insert(watcher.id.clone(), watcher.clone());
        self.watchers.insert(watcher.id.clone(), watcher);
    }

    /// Changes a parcel that is not finished, and gives it as it then is.
    pub fn change(&mut self, position: i64, change: impl FnOnce(&mut Parcel)) -> Option<Parcel> {
        let mut parcel = Parcel::clone(self.parcels.get(&position).filter(|parcel| !parcel.is_finished())?);
        change(&mut parcel);
        // A notice quotes other threads, which may be deleted later.
        if parcel.is_finished() && parcel.from == Sender::Ourselves {
            parcel.text = None;
            parcel.notes.iter_mut().for_each(|note| note.decision = None);
        }
        // So may its sender.
        if let (true, Sender::Agent { title, .. }) = (parcel.is_finished(), &mut parcel.from) {
            title.clear();
        }
        self.put(parcel.clone());
        Some(parcel)
    }

    /// Like `change`, for a watcher.
    pub fn change_watcher(&mut self, id: &str, change: impl FnOnce(&mut Watcher)) -> Option<Watcher> {
        let mut watcher = Watcher::clone(self.watchers.get(id).filter(|watcher| !watcher.is_finished())?);
        change(&mut watcher);
        self.put_watcher(watcher.clone());
        Some(watcher)
    }

    /// Ends a watcher, and tells its caller.
    pub fn fail_watcher(&mut self, id: &str, error: &Error) {
        let failed = |watcher: &mut Watcher| {
            (watcher.status, watcher.failure) = (WatcherStatus::Failed, Some(error.on(id)))
        };
        let Some(watcher) = self.change_watcher(id, failed) else { return };
        if let Some(caller) = &watcher.caller {
            let note = Note::about(&watcher, Occasion::Ended, &format!("It has ended: {}", error.message));
            self.tell(caller, &watcher.surroundings, note);
        }
    }

    /// Changes the watchers that a parcel wakes its thread for.
    fn change_fired(&mut self, parcel: &Parcel, change: impl Fn(&mut Watcher)) {
        for id in
            parcel.notes.iter().filter(|note| note.occasion == Occasion::Fired).flat_map(|note| &note.watcher)
        {
            self.change_watcher(id, &change);
        }
    }

    pub fn accept(&mut self, position: i64, sequence: u64) {
        self.change(position, |parcel| {
            (parcel.status, parcel.accepted_at) = (MessageStatus::Accepted, Some(Time::now()));
            (parcel.sequence, parcel.error) = (sequence, None);
            // Nobody was told that its outcome is unknown, so `queued` need not show that it went well.
            if parcel.is_inherited && parcel.is_answered() {
                parcel.left_unknown = false;
            }
        });
    }

    pub fn start(&mut self, position: i64) {
        let Some(parcel) = self.change(position, |parcel| (parcel.started, parcel.error) = (true, None))
        else {
            return;
        };
        self.change_fired(&parcel, |watcher| {
            (watcher.status, watcher.delivered_at) = (WatcherStatus::Delivered, parcel.accepted_at);
            watcher.notification_command_id = Some(parcel.command_id.clone());
        });
    }

    /// For a message that T3 accepted and then dropped before the agent saw it.
    pub fn resend_or_fail(&mut self, position: i64, error: Error) {
        if !self
            .parcels
            .get(&position)
            .is_some_and(|parcel| parcel.from == Sender::Ourselves && parcel.resent < RESENDS)
        {
            return self.fail(position, error);
        }
        self.change(position, |parcel| {
            (parcel.command_id, parcel.message_id) = (new_id(), new_id());
            (parcel.status, parcel.accepted_at, parcel.resent) =
                (MessageStatus::Pending, None, parcel.resent + 1);
        });
    }

    /// Ends a parcel, and tells its sender unless a command that still waits will.
    pub fn fail(&mut self, position: i64, error: Error) {
        let Some(answered) =
            self.parcels.get(&position).map(|parcel| parcel.will_wake() || parcel.is_answered())
        else {
            return;
        };
        let failed = |parcel: &mut Parcel| {
            (parcel.status, parcel.error) = (MessageStatus::Failed, Some(error.clone()))
        };
        let Some(parcel) = self.change(position, failed) else { return };
        self.change_fired(&parcel, |watcher| {
            (watcher.status, watcher.failure) = (WatcherStatus::Failed, Some(error.on(&parcel.to.name)))
        });
        if answered {
            self.tell_sender(&parcel, "failed", &error);
        }
    }

    /// Tells the sender of a parcel that is still being followed what is wrong with it.
    pub fn warn(&mut self, position: i64, error: &Error) {
        if let Some(parcel) =
            self.change(position, |parcel| (parcel.overdue, parcel.error) = (true, Some(error.clone())))
        {
            self.tell_sender(&parcel, "is delayed", error);
        }
    }

    fn tell_sender(&mut self, parcel: &Parcel, what: &'static str, error: &Error) {
        let Some(sender) = parcel.from.address() else {
            let (count, thread) =
                (self.mishap.as_ref().map_or(0, |last| last.count) + 1, parcel.to.reference());
            self.mishap = Some(Mishap { count, thread, what, cause: error.message.clone() });
            return;
        };
        let heading = format!(
            "[t3threads message {} {what}]\nYour message to {} {} ({}): {}\nIt began: {}",
            parcel.id,
            parcel.to.as_named_for(Some(sender)).reference(),
            if parcel.may_run { "was not seen to run" } else { "has not run" },
            error.code,
            text::one_line(&error.message, 600),
            serde_json::json!(text::one_line(&parcel.prompt, 120)),
        );
        self.tell(sender, &parcel.surroundings, Note { heading, ..Note::default() });
    }

    /// Adds a note to the notice that is waiting for a thread, or queues a new one.
    pub fn tell(&mut self, to: &Address, surroundings: &Caller, note: Note) {
        let has_room = |parcel: &Parcel| {
            parcel.notes.iter().chain([&note]).map(Note::bare_length).sum::<usize>() < prompt::LIMIT - 1_000
        };
        let waiting = self.open_notices().find(|parcel| parcel.to.same_thread(to) && has_room(parcel));
        match waiting.map(|parcel| parcel.position) {
            Some(position) => drop(self.change(position, |parcel| parcel.notes.push(note))),
            None => {
                let notice =
                    Parcel::new(to.clone(), Sender::Ourselves, surroundings, Delivery::Queued, String::new());
                self.add(Parcel { notes: vec![note], ..notice });
            }
        }
    }

    /// The notices whose text has not been fixed yet.
    fn open_notices(&self) -> impl Iterator<Item = &Arc<Parcel>> {
        self.parcels.values().filter(|parcel| {
            parcel.status == MessageStatus::Pending && parcel.text.is_none() && !parcel.notes.is_empty()
        })
    }

    /// Takes back a watcher's notes that have not been sent. Says whether there were any.
    pub fn withdraw(&mut self, watcher: &str) -> bool {
        let is_its = |note: &Note| note.watcher.as_deref() == Some(watcher);
        let holding: Vec<_> = self
            .open_notices()
            .filter(|parcel| parcel.notes.iter().any(is_its))
            .map(|parcel| parcel.position)
            .collect();
        for &position in &holding {
            self.change(position, |parcel| {
                parcel.notes.retain(|note| !is_its(note));
                if parcel.notes.is_empty() {
                    parcel.status = MessageStatus::Cancelled;
                }
            });
        }
        !holding.is_empty()
    }

    /// The parcels to work on now: each that is sent at once, and the oldest queued for each thread.
    pub fn due(&self) -> Vec<i64> {
        let mut taken: HashMap<&str, Vec<&Address>> = HashMap::new();
        let mut fronts: Vec<_> = self.fronts().collect();
        fronts.sort_unstable_by_key(|parcel| parcel.position);
        let due = fronts.into_iter().filter(|parcel| {
            if !parcel.delivery.is_queued() {
                return true;
            }
            let ahead = taken.entry(&parcel.to.thread).or_default();
            let first = !ahead.iter().any(|other| other.same_machine(&parcel.to));
            ahead.extend(first.then_some(&parcel.to));
            first
        });
        due.map(|parcel| parcel.position).collect()
    }

    pub fn is_behind_another(&self, parcel: &Parcel) -> bool {
        let is_ahead = |other: &Arc<Parcel>| {
            other.position < parcel.position && other.delivery.is_queued() && other.to.same_thread(&parcel.to)
        };
        let in_own_lane = lane(parcel).and_then(|lane| self.lanes.get(&lane)?.first().copied());
        in_own_lane.is_some_and(|first| first < parcel.position)
            || (parcel.delivery.is_queued() && self.fronts().any(is_ahead))
    }

    /// Whether T3 accepted a message to this thread a moment ago, and has yet to start it.
    pub fn is_starting(&self, to: &Address, moment: Duration) -> bool {
        self.fronts().any(|parcel| {
            parcel.to.same_thread(to) && parcel.accepted_at.is_some_and(|at| Time::now().since(at) < moment)
        })
    }

    /// Whether an earlier message to this thread dates from before T3 started, and may have been sent.
    pub fn has_doubt_before(&self, parcel: &Parcel, server_started_at: Option<Time>) -> bool {
        self.fronts().any(|other| {
            other.position < parcel.position
                && other.to.same_thread(&parcel.to)
                && server_started_at.is_some_and(|at| other.was_sent_before(at))
        })
    }
}
