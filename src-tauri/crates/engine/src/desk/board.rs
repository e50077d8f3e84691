//! Follows the engine, and says how the cards differ from those that it last gave.

use std::{collections::HashMap, time::Duration};

use t3threads_api::{
    Result,
    desk::{Ask, Card, Surroundings, Update},
    model::{Attention, Request},
    text,
};
use tokio::{sync::watch, time::Instant};

use super::{
    Desk,
    backlog::Tally,
    card::Setting,
    machines::{around, machine_card},
    marks::Marks,
};
use crate::{
    fleet::{Fleet, Member},
    lookup,
    machine::{LONGEST_WAIT, Machine, entry::Entry},
    status,
    store::messages,
};

/// How much of a reply or an error a card holds, in characters.
const EXCERPT: usize = 600;
/// The board rests this many times as long as its last look took, so a storm of changes stays cheap.
const REST: u32 = 8;
const LONGEST_REST: Duration = Duration::from_millis(50);

pub struct Board {
    desk: Desk,
    /// Quiet threads too, and not only those in a section.
    whole: bool,
    signal: watch::Receiver<()>,
    members: Vec<Member>,
    /// Unset before the first update.
    rest_until: Option<Instant>,
    work: Tally,
    marks: Marks,
    pub cards: HashMap<String, Card>,
    pub surroundings: Surroundings,
}

/// What must be read to fill in a card's ask.
struct Reading {
    key: i64,
    /// The stored threads that have a request open, with the references of those that are subagents.
    askers: Vec<(i64, Option<String>)>,
    occasion: String,
    error: Option<String>,
    /// The store has all of them as they are now, or cannot get them.
    current: bool,
}

impl Desk {
    pub fn board(&self, whole: bool) -> Board {
        let (members, rest_until, work, marks, cards, surroundings) = Default::default();
        Board {
            desk: self.clone(),
            whole,
            signal: self.engine.changes.subscribe(),
            members,
            rest_until,
            work,
            marks,
            cards,
            surroundings,
        }
    }
}

impl Board {
    /// Waits until the board is worth another look. Gives false once the engine stops.
    pub async fn wait(&mut self) -> bool {
        // Resting comes first, so that a caller who stops waiting loses no change.
        let changed = async {
            tokio::time::sleep_until(self.rest_until.unwrap_or_else(Instant::now)).await;
            let _ = tokio::time::timeout(LONGEST_WAIT, self.signal.changed()).await;
        };
        self.desk.engine.stop.run_until_cancelled(changed).await.is_some()
    }

    /// Gives the whole board the first time, and nothing if it is as it was.
    pub async fn look(&mut self) -> Option<Update> {
        self.signal.mark_unchanged();
        let began = Instant::now();
        // While the configuration is broken, the machines stay as they were.
        let mut surroundings = match Fleet::known(&self.desk.engine, &self.desk.caller).await {
            Ok(fleet) => {
                let around = around(&self.desk.engine, &fleet);
                self.members = super::distinct(fleet);
                around
            }
            Err(error) => Surroundings { problem: Some(error.message), ..self.surroundings.clone() },
        };
        self.marks.review(&self.desk.engine, &self.members).await;
        surroundings.overlaps = self.marks.summary;
        let mut before = std::mem::take(&mut self.cards);
        let (mut changed, mut machines, mut awaits_an_ask) = (Vec::new(), Vec::new(), false);
        for member in &self.members {
            let known = self.surroundings.machines.iter().find(|known| known.name == member.name);
            let mut shown = machine_card(&self.desk.engine, member, known);
            let Some(machine) = member.machine() else {
                machines.push(shown);
                continue;
            };
            let (connection, setting) = (machine.live(), Setting::of(member));
            let mut caught_up = machine.mirror().is_sorted_out(false);
            for (mut card, reading) in cards(&setting, &machine, &self.marks, self.whole) {
                let old = before.remove(&card.reference);
                if let Some(reading) = reading {
                    caught_up &= reading.current;
                    self.fill_in(&mut card, reading, old.as_ref()).await;
                    awaits_an_ask |= card.ask.is_none();
                }
                if old.as_ref() != Some(&card) {
                    changed.push(card.clone());
                }
                self.cards.insert(card.reference.clone(), card);
            }
            let opened_at = connection.filter(|_| setting.live).map(|connection| connection.opened_at);
            shown.caught_up =
                opened_at.filter(|_| caught_up || known.is_some_and(|known| known.caught_up == opened_at));
            machines.push(shown);
        }
        (surroundings.machines, surroundings.backlog) = (machines, self.work.count(&self.desk.engine.work));
        // A banner waits for the look that finds its ask.
        let rest = began.elapsed() * if awaits_an_ask { 1 } else { REST };
        let first = self.rest_until.replace(Instant::now() + rest.min(LONGEST_REST)).is_none();
        let news = (first || surroundings != self.surroundings).then(|| surroundings.clone());
        self.surroundings = surroundings;
        let differs = !changed.is_empty() || !before.is_empty() || news.is_some();
        differs.then(|| Update { cards: changed, removed: before.into_keys().collect(), surroundings: news })
    }

    async fn fill_in(&self, card: &mut Card, reading: Reading, old: Option<&Card>) {
        let Some(attention) = card.attention else { return };
        let asking = attention <= Attention::Input;
        let same = |old: &&Card| {
            old.attention == card.attention
                && old.ask.as_ref().is_some_and(|ask| ask.occasion == reading.occasion)
        };
        if let Some(old) = old.filter(same).filter(|old| old.revision == card.revision || !reading.current) {
            (card.ask, card.since, card.revision) = (old.ask.clone(), old.since, old.revision);
            return;
        }
        if !reading.current {
            return;
        }
        let ask = self.read(attention, reading).await.inspect_err(|error| tracing::warn!("{error}")).ok();
        // A thread that waits for an answer can go on changing, and must keep its place meanwhile.
        let oldest = |ask: &Option<Ask>| Some(ask.as_ref()?.requests.first()?.id.clone());
        if let Some(old) =
            old.filter(|old| asking && old.attention == card.attention && oldest(&old.ask) == oldest(&ask))
        {
            card.since = old.since;
        }
        card.ask = ask;
    }

    async fn read(&self, attention: Attention, reading: Reading) -> Result<Ask> {
        let Reading { key, askers, occasion, error, .. } = reading;
        let read = move |db: &rusqlite::Connection| {
            let mut ask = Ask { occasion, ..Ask::default() };
            for (key, subagent) in askers {
                let requests = messages::notes(db, key)?.requests.into_iter();
                ask.requests
                    .extend(requests.map(|request| Request { subagent: subagent.clone(), ..request }));
            }
            ask.requests.sort_by_key(|request| (request.non_blocking, request.created_at));
            let said = match attention {
                Attention::Approval | Attention::Input => None,
                Attention::Plan => {
                    ask.plan = messages::notes(db, key)?.plan;
                    None
                }
                Attention::Failed | Attention::Unknown => error,
                Attention::Silent | Attention::Done => messages::reply(db, key)?,
            };
            ask.text = said.map(|said| text::one_line(&said, EXCERPT));
            Ok(ask)
        };
        self.desk.engine.store.read(read).await
    }
}

/// A machine's cards. Threads whose ask is not stored yet are moved to the front of the copying.
fn cards(setting: &Setting, machine: &Machine, marks: &Marks, whole: bool) -> Vec<(Card, Option<Reading>)> {
    let mirror = machine.mirror();
    let mut askers: HashMap<&str, Vec<&Entry>> = HashMap::new();
    for entry in mirror.threads.values().filter(|_| setting.live) {
        if entry.has_request_flag() && entry.is_present(false) {
            askers
                .entry(mirror.ancestors(&entry.row).last().unwrap_or(&entry.row.id))
                .or_default()
                .push(entry);
        }
    }

    let (mut found, mut wanted) = (Vec::new(), Vec::new());
    for entry in mirror
        .threads
        .values()
        .filter(|entry| entry.is_listed(true) && (whole || setting.section(entry).is_some()))
    {
        let mut card = setting.card(&mirror, entry);
        marks.put_on(&mut card, &mirror, entry);
        let reading = card.attention.filter(|_| setting.live).map(|attention| {
            let asking = askers
                .get(&*entry.row.id)
                .filter(|_| attention <= Attention::Input)
                .map_or(&[][..], Vec::as_slice);
            let sources = || asking.iter().copied().chain(asking.is_empty().then_some(entry));
            let awaited: Vec<_> =
                sources().filter(|source| source.is_behind() && source.fetch.failure.is_none()).collect();
            wanted.extend(
                awaited.iter().filter(|source| !source.fetch.urgent).map(|source| source.row.id.clone()),
            );
            let subagents = || asking.iter().filter(|asker| asker.key != entry.key);
            card.revision += subagents().map(|asker| asker.fetch.have).sum::<u64>();
            let subagent = |asker: &Entry| {
                (asker.key != entry.key).then(|| lookup::reference(&setting.machine, &asker.row.id))
            };
            Reading {
                key: entry.key,
                // The stored requests of a thread that cannot be read may have been answered since.
                askers: asking
                    .iter()
                    .filter(|asker| asker.fetch.failure.is_none())
                    .map(|asker| (asker.key, subagent(asker)))
                    .collect(),
                occasion: status::occasion(&entry.row, &entry.memory, Attention::Done),
                error: entry.problem(),
                current: awaited.is_empty(),
            }
        });
        found.push((card, reading));
    }
    drop(mirror);
    if !wanted.is_empty() {
        machine.update(|mirror| {
            for id in &wanted {
                mirror
                    .threads
                    .get_mut(id)
                    .into_iter()
                    .for_each(|entry| entry.fetch.urgent |= entry.is_behind());
            }
        });
    }
    found
}
