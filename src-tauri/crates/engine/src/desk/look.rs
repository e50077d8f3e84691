//! Search as the user types.

use std::{cmp::Reverse, sync::Arc};

use t3threads_api::{
    Result,
    command::Handle,
    desk::queries::{Look, Quote, Sighting, Sightings},
    text,
};
use t3threads_t3::Thread;

use super::{Desk, card::Setting};
use crate::store::search::{Hit, Searcher};

/// The most threads to give by name, and the most by message.
const LIMIT: usize = 25;
/// How much of a message goes before and after its match, in characters.
const BEFORE: usize = 24;
const AFTER: usize = 120;

/// A thread by the index of its machine, its key in the store and its row.
type Candidate = (usize, i64, Arc<Thread>);

impl Handle<Look> for Desk {
    async fn handle(&self, input: Look) -> Result<Sightings> {
        let members = super::distinct(self.fleet().await?);
        let machines: Vec<_> =
            members.iter().filter_map(|member| Some((Setting::of(member), member.machine()?))).collect();
        let query = text::fold(&input.query);
        let words: Vec<_> = query.split_whitespace().collect();

        let (mut named, mut others): (Vec<Candidate>, Vec<Candidate>) = Default::default();
        let (mut uncopied, mut names) = (0, String::new());
        for (index, (_, machine)) in machines.iter().enumerate() {
            let mirror = machine.mirror();
            for entry in mirror.threads.values().filter(|entry| entry.is_present(true)) {
                let row = &entry.row;
                let project = mirror.facts.projects.iter().find(|project| project.id == row.project_id);
                names.clear();
                for name in [Some(&row.title), project.map(|project| &project.title), row.branch.as_ref()]
                    .into_iter()
                    .flatten()
                {
                    text::fold_into(name, &mut names);
                    names.push('\n');
                }
                let fits = entry.is_listed(true) && words.iter().all(|word| names.contains(word));
                if fits { &mut named } else { &mut others }.push((index, entry.key, row.clone()));
                uncopied += usize::from(entry.is_behind() && entry.copied.conversation.is_none());
            }
        }
        let order = |(_, key, row): &Candidate| (row.archived_at.is_some(), Reverse(row.updated_at), *key);
        named.sort_unstable_by_key(order);
        others.sort_unstable_by_key(order);

        let typed = input.query.to_string();
        let search = move |db: &rusqlite::Connection| {
            let mut searcher = Searcher::new(db, &typed);
            searcher.begin_all_machines();
            let mut found = Vec::new();
            for thread in others {
                if found.len() > LIMIT {
                    break;
                }
                found.extend(searcher.thread(thread.1, 1)?.pop().map(|hit| (thread, Some(hit))));
            }
            Ok(found)
        };
        let said = self.engine.store.scan(search).await?;

        let cut_short = named.len() > LIMIT || said.len() > LIMIT;
        let mut threads: Vec<Sighting> = Vec::new();
        for ((index, _, row), hit) in
            named.into_iter().take(LIMIT).map(|thread| (thread, None)).chain(said.into_iter().take(LIMIT))
        {
            let (setting, machine) = &machines[index];
            let mirror = machine.mirror();
            // What a subagent said is found under the thread that it folds into.
            let Some(entry) = mirror.threads.get(mirror.ancestors(&row).last().unwrap_or(&row.id)) else {
                continue;
            };
            let card = setting.card(&mirror, entry);
            if threads.iter().all(|known| known.card.reference != card.reference) {
                threads.push(Sighting { card, message: hit.map(|hit| quote(hit, &query)) });
            }
        }
        Ok(Sightings { threads, cut_short, uncopied })
    }
}

fn quote(hit: Hit, folded_query: &str) -> Quote {
    let excerpt = &hit.excerpt;
    let start = text::fold(excerpt).find(folded_query).unwrap_or_default();
    let found = text::unfold(excerpt, start..start + folded_query.len());
    let before = &excerpt[..found.start];
    let before =
        before.char_indices().nth_back(BEFORE).map_or(before.into(), |(at, _)| format!("…{}", &before[at..]));
    Quote {
        id: hit.message_id,
        before,
        after: excerpt[found.end..].chars().take(AFTER).collect(),
        found: excerpt[found].into(),
    }
}
