//! `search`.

use std::sync::Arc;

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{FanOut, Match, Matches, OnMachine, Search},
    config::LOCAL,
};
use t3threads_t3::Thread;

use super::{Call, too_slow};
use crate::{lookup::reference, machine::entry::Entry, store::search::Searcher};

/// One machine's threads, newest first.
struct Haystack {
    machine: String,
    threads: Vec<Candidate>,
}

struct Candidate {
    key: i64,
    row: Arc<Thread>,
    /// We hold all its messages.
    held: bool,
    lost: bool,
}

impl Handle<Search> for Call {
    async fn handle(&self, input: Search) -> Result<FanOut<Matches>> {
        let mut scope =
            self.scope(input.env.as_deref().unwrap_or(LOCAL), input.project.as_ref(), input.archived).await?;
        let covers = |entry: &Entry, project: Option<&str>| {
            // Nothing else can find a thread that T3 has lost, so it is always searched.
            (entry.is_present(input.archived) || entry.lost_at.is_some())
                && project.is_none_or(|id| id == entry.row.project_id)
        };
        let behind = scope.lacking(|_, entry, project| covers(entry, project))?;
        let stalled = !self.copied(behind).await;

        let mut haystacks = Vec::new();
        for (reached, project) in &mut scope.machines {
            let was_live = reached.connection.is_ok();
            reached.recheck();
            let failure = reached.failure();
            let mirror = reached.stored()?.mirror();
            let entries = mirror.newest_first(|entry| covers(entry, project.as_deref()));
            // What changed after the search began need not be in its answer.
            let held = |entry: &Entry| match entry.is_behind() {
                _ if entry.lost_at.is_some() => true,
                true => {
                    entry.fetch.failure.is_none()
                        && (entry.is_searchable() || (failure.is_none() && !stalled))
                }
                false => !entry.is_archived() || entry.has_conversation(),
            };
            let gaps: Vec<_> = entries.iter().copied().filter(|entry| !held(entry)).collect();
            let error = match &failure {
                Some(failure) => was_live.then(|| failure.clone()),
                None => mirror.unsorted(input.archived).or_else(|| explain(&gaps)),
            };
            scope.errors.extend(error.map(|error| error.on(&reached.name)));
            let candidate = |entry: &Entry| Candidate {
                key: entry.key,
                row: entry.row.clone(),
                held: held(entry),
                lost: entry.lost_at.is_some(),
            };
            let threads = entries.into_iter().map(candidate).collect();
            haystacks.push(Haystack { machine: reached.name.clone(), threads });
        }

        let (query, limit) = (input.query.to_string(), input.limit.get());
        let search = move |db: &rusqlite::Connection| {
            let mut searcher = Searcher::new(db, &query);
            haystacks
                .iter()
                .map(|haystack| haystack.search(&mut searcher, &query, limit))
                .collect::<rusqlite::Result<Vec<_>>>()
        };
        let mut results = Vec::new();
        for ((reached, project_id), found) in
            scope.machines.into_iter().zip(self.engine.store.scan(search).await?)
        {
            let staleness = reached.staleness();
            let found =
                Matches { project_id, complete: found.complete && !staleness.stale, staleness, ..found };
            results.push(OnMachine { context: reached.context(reached.stored()?), found });
        }
        let complete = scope.errors.is_empty() && results.iter().all(|result| result.found.complete);
        Ok(FanOut { results, errors: scope.errors, complete })
    }
}

/// Why some threads' messages were not searched.
fn explain(gaps: &[&Entry]) -> Option<Error> {
    let cause = match gaps.iter().find(|entry| entry.is_behind()) {
        Some(entry) => {
            entry.fetch.failure.as_ref().map_or_else(too_slow, |failure| failure.0.clone()).message
        }
        None => "They were archived before t3threads could copy them. Unarchive them in T3 to include them."
            .into(),
    };
    let message = format!(
        "The messages of {} threads, such as {}, could not all be searched. {cause}",
        gaps.len(),
        gaps.first()?.row.id
    );
    Some(Error::new(Code::HistoryIncomplete, message))
}

impl Haystack {
    fn search(&self, searcher: &mut Searcher, query: &str, limit: usize) -> rusqlite::Result<Matches> {
        searcher.begin_machine();
        // One match past the limit shows whether the limit cut anything off.
        let wanted = limit.saturating_add(1);
        let (mut matches, mut scanned_threads) = (Vec::new(), 0);
        for Candidate { key, row, held, lost } in &self.threads {
            let found = |message_id, role, excerpt| Match {
                thread_id: row.id.clone(),
                title: row.title.clone(),
                message_id,
                role,
                excerpt,
                no_longer_in_t3: *lost,
                reference: reference(&self.machine, &row.id),
            };
            if searcher.find(&row.title).is_some() {
                matches.push(found(None, None, row.title.clone()));
            }
            let hits = searcher.thread(*key, wanted - matches.len())?;
            matches
                .extend(hits.into_iter().map(|hit| found(Some(hit.message_id), Some(hit.role), hit.excerpt)));
            scanned_threads += usize::from(*held);
            if matches.len() == wanted {
                break;
            }
        }
        let total_threads = self.threads.len();
        let complete = matches.len() <= limit && scanned_threads == total_threads;
        matches.truncate(limit);
        Ok(Matches {
            project_id: None,
            query: query.into(),
            matches,
            complete,
            scanned_threads,
            total_threads,
            staleness: Default::default(),
        })
    }
}
