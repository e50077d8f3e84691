//! The event stream.
//!
//! There is no queue of events. Each thread carries the number of its last change, and a feed
//! gives the threads whose number is past its cursor. So there is no gap between the opening state
//! and what follows, a slow reader costs nothing, and a cursor outlives the engine.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use t3threads_api::{
    Result,
    caller::Caller,
    commands::{Change, Event, Events, MachineState},
    config::ALL,
};
use tokio::sync::watch;

use crate::{
    Engine, changes,
    commands::rows,
    fleet::{self, Fleet, Member},
    link::Health,
    lookup,
    machine::{LONGEST_WAIT, Machine, mirror::DELETIONS_KEPT},
    store,
};

pub struct Feed {
    engine: Arc<Engine>,
    caller: Caller,
    env: String,
    members: Vec<Member>,
    signal: watch::Receiver<()>,
    cursor: u64,
    /// By name: the machine that the reader has been told of, and its last `Machine` event.
    told: HashMap<String, (Option<String>, Change)>,
}

impl Feed {
    /// Gives the feed and its opening events. It first waits for machines that are
    /// connecting, so that a cold engine opens like a warm one.
    pub async fn open(engine: &Arc<Engine>, caller: &Caller, input: Events) -> Result<(Self, Vec<Event>)> {
        let env = input.env.map_or(ALL.into(), |env| env.to_string());
        let members: Vec<_> = Fleet::of(engine, caller).await?.select(&env)?.into_iter().cloned().collect();
        members.iter().for_each(|member| member.link.nudge(&caller.programs, false));
        let settle = async |member: &Member| {
            member.reach_in_passing(engine).await.sorted_out(engine, false).await.is_ok()
        };
        join_all(members.iter().map(settle)).await;
        let caller = caller.surroundings();
        let signal = engine.changes.subscribe();
        let mut feed =
            Self { engine: engine.clone(), caller, env, members, signal, cursor: 0, told: HashMap::new() };
        let kept_since = changes::clock_number().saturating_sub(DELETIONS_KEPT.as_micros() as u64);
        let oldest = engine.store.oldest_cursor.max(kept_since).max(feed.same_machines_since().await);
        let (after, head) = (input.after.map(|after| after.0), engine.changes.next());
        let lost = after.is_some_and(|after| after != 0 && !(oldest..=head).contains(&after));
        let cursor = if input.state || lost { 0 } else { after.unwrap_or(head) };
        feed.cursor = cursor;
        let mut events = Vec::from_iter(lost.then_some(Event { change: Change::Reset, cursor }));
        events.extend(feed.collect(true));
        events.push(Event { change: Change::Synchronized, cursor: feed.cursor });
        Ok((feed, events))
    }

    /// The cursor from which the reader's names have meant the machines that they mean now. A
    /// reader with an older one would not know of a machine that was added, renamed or removed.
    async fn same_machines_since(&self) -> u64 {
        let Caller { config, home, default_home, .. } = &self.caller;
        let reader = serde_json::json!([config, home, default_home, self.env]).to_string();
        let machines = self
            .members
            .iter()
            .map(|member| (&member.name, member.machine().map(|machine| machine.id.clone())));
        let (machines, key) = (serde_json::json!(machines.collect::<Vec<_>>()).to_string(), reader.clone());
        match self.engine.store.read(move |db| store::mirror::event_view(db, &key)).await {
            Ok(Some((known, since))) if known == machines => since as u64,
            _ => {
                let since = self.engine.changes.next();
                let _ = self
                    .engine
                    .store
                    .write(move |db| store::mirror::save_event_view(db, &reader, &machines, since as i64))
                    .await;
                since
            }
        }
    }

    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Waits for more events. Gives nothing once the engine stops.
    pub async fn next(&mut self) -> Option<Vec<Event>> {
        loop {
            // Asking for the fleet now and then also keeps a quiet reader's machines connected.
            let woken = tokio::time::timeout(LONGEST_WAIT, self.signal.changed());
            let _ = self.engine.stop.run_until_cancelled(woken).await?;
            // While the configuration is broken, the machines stay as they were.
            if let Ok(fleet) = Fleet::known(&self.engine, &self.caller).await {
                self.members = fleet.select(&self.env).unwrap_or_default().into_iter().cloned().collect();
            }
            let events = self.collect(false);
            if events
                .iter()
                .any(|event| matches!(event.change, Change::Machine { .. } | Change::MachineRemoved { .. }))
            {
                self.same_machines_since().await;
            }
            if !events.is_empty() {
                return Some(events);
            }
        }
    }

    /// Machines that stop being live come first and those that become live come last, so a reader
    /// never takes an outdated thread for a current one.
    fn collect(&mut self, opening: bool) -> Vec<Event> {
        let members = fleet::distinct(self.members.iter().collect(), |member| {
            Some((member.machine()?.id.clone(), member.state() == MachineState::Live))
        });
        let states: Vec<_> = members.iter().map(|member| (member.machine(), machine_state(member))).collect();
        let head = self.engine.changes.latest();
        let (mut first, mut threads, mut last) = (Vec::new(), Vec::new(), Vec::new());
        let mut previous = std::mem::take(&mut self.told);
        for (member, (machine, state)) in members.iter().zip(states) {
            let id = machine.as_ref().map(|machine| machine.id.clone());
            let (told_id, told_state) =
                previous.remove(&member.name).map_or((None, None), |(id, state)| (id, Some(state)));
            let replaced = told_id.is_some() && told_id != id;
            if replaced {
                first.push(Change::MachineRemoved { environment: member.name.clone() });
            }
            if replaced || told_state.as_ref() != Some(&state) {
                let live = matches!(state, Change::Machine { state: MachineState::Live, .. });
                if live { &mut last } else { &mut first }.push(state.clone());
            }
            if let Some(machine) = machine {
                let after = if opening || told_id == id { self.cursor } else { 0 };
                changed_threads(&member.name, &machine, after, head, &mut threads);
            }
            self.told.insert(member.name.clone(), (id, state));
        }
        first.extend(previous.into_keys().map(|environment| Change::MachineRemoved { environment }));
        threads.sort_by_key(|event| event.cursor);
        let before = std::mem::replace(&mut self.cursor, head);
        // The opening state has threads that last changed long ago. Until it is over, the only
        // safe place to resume from is its start.
        let resumable =
            |event: Event| Event { cursor: if before == 0 { 0 } else { event.cursor.max(before) }, ..event };
        let at = |cursor| move |change| Event { change, cursor };
        let threads = threads.into_iter().map(resumable);
        first.into_iter().map(at(before)).chain(threads).chain(last.into_iter().map(at(head))).collect()
    }
}

fn machine_state(member: &Member) -> Change {
    let (state, error) = match member.health() {
        Health::Live(_) => (MachineState::Live, None),
        Health::Connecting(_) => (MachineState::Connecting, None),
        Health::Down(error) => (MachineState::Offline, Some(error.on(&member.name))),
    };
    let last_seen_at =
        member.machine().filter(|_| error.is_some()).and_then(|machine| machine.mirror().facts.last_seen_at);
    let environment_id = member.machine().map(|machine| machine.id.clone());
    Change::Machine { environment: member.name.clone(), environment_id, state, last_seen_at, error }
}

/// A reader that has nothing yet (`after` is 0) need not hear of what is gone.
fn changed_threads(name: &str, machine: &Machine, after: u64, head: u64, events: &mut Vec<Event>) {
    let mirror = machine.mirror();
    if mirror.changed <= after {
        return;
    }
    let is_new = |number: u64| after < number && number <= head;
    let removal = |id: &str, reason: &str| Change::ThreadRemoved {
        environment: name.into(),
        reference: lookup::reference(name, id),
        reason: reason.into(),
    };
    for entry in mirror
        .threads
        .values()
        .filter(|entry| is_new(entry.changed) && entry.row.parent.is_none() && !entry.is_unclear())
    {
        let change = match entry.is_archived() {
            true if after == 0 => continue,
            true => removal(&entry.row.id, "archived"),
            false => Change::Thread {
                environment: name.into(),
                row: rows::overview(name, &mirror, entry),
                turn_id: entry.row.latest_turn.as_ref().map(|turn| turn.turn_id.clone()),
                settled: entry.is_settled(),
            },
        };
        events.push(Event { change, cursor: entry.changed });
    }
    let deleted = mirror.facts.deleted.iter().filter(|(_, number)| after > 0 && is_new(*number));
    events.extend(deleted.map(|(id, number)| Event { change: removal(id, "deleted"), cursor: *number }));
}
