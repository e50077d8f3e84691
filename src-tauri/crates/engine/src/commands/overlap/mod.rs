//! `conflicts`, `find`, `summarize` and `classify`, and what they share.

mod classify;
mod conflicts;
mod files;
mod find;
mod summarize;

pub use conflicts::working_in;
use t3threads_api::{
    Code, Error, Result,
    config::ALL,
    error::MachineError,
    input::{Count, Text},
};
use tokio::{task::JoinSet, time::timeout_at};

use super::{Call, Scope, too_slow};
use crate::{
    machine::{entry::Entry, mirror::Mirror},
    models::{AT_ONCE, card::Subject},
};

/// The most threads that one command shows to a model.
const THREAD_LIMIT: usize = 2_000;

/// The threads that a command may show to a model.
struct Field {
    /// Each machine's name, and its threads from the newest.
    machines: Vec<(String, Vec<Subject>)>,
    errors: Vec<MachineError>,
}

impl Call {
    /// Waits until the store has the covered threads, and notes in `scope` those that it cannot get.
    async fn gather(
        &self,
        scope: &mut Scope,
        covers: impl Fn(&Mirror, &Entry, Option<&str>) -> bool,
    ) -> Result<()> {
        let behind = scope.lacking(covers)?;
        let stalled = !self.copied(behind.clone()).await;
        let mut errors = Vec::new();
        for (reached, ids) in behind.into_iter().filter(|(reached, _)| reached.connection.is_ok()) {
            let mut reached = reached.clone();
            reached.recheck();
            let mirror = reached.stored()?.mirror();
            let gap = ids
                .iter()
                .filter_map(|id| mirror.threads.get(id))
                .filter(|entry| entry.lacks_messages())
                .find_map(|entry| {
                    let cause = entry
                        .fetch
                        .failure
                        .as_ref()
                        .map(|failure| failure.0.clone())
                        .or(stalled.then(too_slow))?;
                    let message = format!(
                        "Some threads, such as {}, could not be read. {}",
                        entry.row.id, cause.message
                    );
                    Some(Error::new(Code::HistoryIncomplete, message))
                });
            let gap = gap.or_else(|| mirror.unsorted(false));
            drop(mirror);
            errors.extend(reached.failure().or(gap).map(|error| error.on(&reached.name)));
        }
        scope.errors.extend(errors);
        Ok(())
    }

    async fn subjects(&self, env: Option<&str>, project: Option<&Text>, settled_too: bool) -> Result<Field> {
        let covers = |entry: &Entry, project: Option<&str>| {
            entry.is_listed(false)
                && (settled_too || !entry.is_settled())
                && project.is_none_or(|id| id == entry.row.project_id)
        };
        let mut scope = self.scope(env.unwrap_or(ALL), project, false).await?;
        self.gather(&mut scope, |_, entry, project| covers(entry, project)).await?;
        let mut machines = Vec::new();
        for (reached, project) in &scope.machines {
            let wanted = |entry: &Entry| covers(entry, project.as_deref());
            let subjects = Subject::all(&self.engine, &reached.name, reached.stored()?, wanted).await?;
            machines.push((reached.name.clone(), subjects));
        }
        Ok(Field { machines, errors: scope.errors })
    }

    /// Starts the jobs in order, several at a time. Each comes with how many threads it reads. Gives the
    /// outcomes of those that worked, and the first failure. A model that fails every time is given up on.
    ///
    /// Jobs that are under way when the time runs out go on, so that a repeat finds their answers in the
    /// cache. Otherwise a model that is slower than the limit could never answer. A caller that leaves
    /// ends them.
    async fn in_parallel<T: Send + 'static>(
        &self,
        message: &str,
        jobs: Vec<(usize, impl Future<Output = Result<T>> + Send + 'static)>,
        timeout: Option<Count>,
    ) -> (Vec<T>, Option<Error>) {
        let deadline = self.deadline(timeout.map(|seconds| Count(seconds.0)));
        let total = jobs.iter().map(|(threads, _)| threads).sum();
        let (mut waiting, mut running) = (jobs.into_iter(), JoinSet::new());
        let (mut outcomes, mut failure, mut done, mut failures_in_a_row) = (Vec::new(), None, 0, 0);
        while failures_in_a_row < AT_ONCE {
            self.report(message, done, Some(total));
            for (threads, job) in waiting.by_ref().take(AT_ONCE - running.len()) {
                running.spawn(async move { (threads, job.await) });
            }
            let (threads, outcome) = match timeout_at(deadline, running.join_next()).await {
                Ok(Some(joined)) => joined.unwrap_or_else(|error| (0, Err(Error::internal(error)))),
                Ok(None) => break,
                Err(_) => {
                    running.detach_all();
                    return (outcomes, failure.or_else(|| Some(out_of_time())));
                }
            };
            done += threads;
            failures_in_a_row = if outcome.is_ok() { 0 } else { failures_in_a_row + 1 };
            match outcome {
                Ok(outcome) => outcomes.push(outcome),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        (outcomes, failure)
    }
}

fn out_of_time() -> Error {
    let message =
        "The time ran out while the model was at work. Make the same call again: its answers are kept.";
    Error::new(Code::ModelTimeout, message)
}

fn check_count(threads: usize) -> Result<()> {
    if threads > THREAD_LIMIT {
        return Err(Error::invalid(format!(
            "A model reads at most {THREAD_LIMIT} threads at a time, and these are {threads}. Lower `maxThreads`."
        )));
    }
    Ok(())
}

/// A failure is the command's own if the model judged nothing, and otherwise a gap in its result.
fn shortfall(
    failure: Option<Error>,
    judged: usize,
    total: usize,
    source: &str,
) -> Result<Option<MachineError>> {
    let Some(mut error) = failure else { return Ok(None) };
    if judged == 0 {
        return Err(error);
    }
    error.message.insert_str(
        0,
        &format!("{} of {total} threads were not judged; a repeat asks only about those. ", total - judged),
    );
    Ok(Some(error.on(source)))
}
