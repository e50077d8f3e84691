//! `conflicts`, and the checkout that `start` warns of.

use std::{collections::HashSet, path::Path};

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Conflict, ConflictKind, ConflictList, Conflicts},
    config::ALL,
};
use t3threads_t3::{Launch, Workspace};

use super::files::Spot;
use crate::{
    commands::{Call, Scope, deleted},
    fleet::Reached,
    lookup,
    machine::Machine,
    overlap::{
        self, Worker, footprint,
        site::Sites,
        survey::{self, COMPARED, Group},
    },
};

/// Diffs are fetched for this many of the conflicts that an answer gives.
const DIFFED: usize = 50;

impl Handle<Conflicts> for Call {
    async fn handle(&self, input: Conflicts) -> Result<ConflictList> {
        // The other side of a conflict can be in any project of the same repository.
        let mut scope = self.scope(ALL, None, false).await?;
        let projects = match &input.project {
            Some(project) => Some(self.scope(ALL, Some(project), false).await?),
            None => None,
        };
        let unresolved = projects.iter().flat_map(|projects| &projects.errors);
        scope.errors.extend(unresolved.filter(|error| error.code == Code::AmbiguousProject).cloned());
        let spots = Spot::all(&input.files, &self.caller, &scope, projects.as_ref())?;
        let own = self.asking_thread(&input).await?;
        self.gather(&mut scope, |mirror, entry, _| overlap::is_open(mirror, entry)).await?;

        let mut workers = Vec::new();
        for (index, (reached, _)) in scope.machines.iter().enumerate() {
            footprint::refresh(&self.engine, reached.stored()?, overlap::is_open).await?;
            workers.extend(overlap::workers(index, &reached.link, reached.stored()?));
        }
        survey::sort(&mut workers);
        let is_own = |worker: &Worker| own == Some(worker.key);
        let is_chosen = |worker: &Worker, projects: &Scope| {
            projects.machines.iter().any(|(reached, id)| {
                id.as_ref() == Some(&worker.row.project_id)
                    && reached.name == scope.machines[worker.machine].0.name
            })
        };
        let is_wanted = |worker: &Worker| match spots.is_empty() {
            true => {
                (own.is_none() || is_own(worker)) && projects.as_ref().is_none_or(|it| is_chosen(worker, it))
            }
            false => spots.iter().any(|spot| spot.repository == worker.repository),
        };
        let mut groups = match spots.is_empty() {
            true => survey::conflicts(&workers),
            false => survey::touching(&workers, |worker, file| {
                !is_own(worker)
                    && spots.iter().any(|spot| spot.repository == worker.repository && spot.holds(file))
            }),
        };
        groups.retain(|group| group.members.iter().any(|&member| is_wanted(&workers[member])));

        let repositories: HashSet<_> =
            workers.iter().filter(|it| is_wanted(it)).map(|it| it.repository).collect();
        let cut_short =
            |worker: &&Worker| worker.footprint.cut_short && repositories.contains(&worker.repository);
        if let Some(worker) = workers.iter().find(cut_short) {
            let message = format!(
                "T3 lists only some of the files that {} changed, so there may be more conflicts. See its diff in T3.",
                worker.row.id
            );
            let name = &scope.machines[worker.machine].0.name;
            scope.errors.push(Error::new(Code::HistoryIncomplete, message).on(name));
        }
        let total = groups.len();
        groups.truncate(input.limit.get());
        let diffed = groups.iter().take(DIFFED).filter(|group| is_diffed(group));
        for worker in
            diffed.flat_map(|group| group.members.iter().take(COMPARED)).map(|&member| &workers[member])
        {
            footprint::fetch_lines(&self.engine, scope.machines[worker.machine].0.stored()?, &worker.row.id);
        }
        let conflicts: Vec<_> = groups.iter().map(|group| describe(group, &workers, &scope)).collect();
        let complete = scope.errors.is_empty() && conflicts.len() == total;
        Ok(ConflictList { conflicts, total, errors: scope.errors, complete })
    }
}

impl Call {
    /// The key of the thread that was named. For `files`, an agent's own thread by default.
    async fn asking_thread(&self, input: &Conflicts) -> Result<Option<i64>> {
        Ok(match &input.thread {
            Some(typed) => {
                let found = self.thread(&self.fleet().await?, typed, None).await?;
                Some(
                    top_key(&found.machine, &found.id)
                        .ok_or_else(|| deleted(&found.reached.name, &found.id))?,
                )
            }
            None if !input.files.is_empty() => {
                self.author(&self.fleet().await?).await.address().and_then(|address| {
                    top_key(&*self.engine.loaded(address.environment_id.as_ref()?)?, &address.thread)
                })
            }
            None => None,
        })
    }
}

/// A subagent's edits are in the checkpoints of the thread that it folds into.
fn top_key(machine: &Machine, id: &str) -> Option<i64> {
    let mirror = machine.mirror();
    let entry = mirror.threads.get(id)?;
    Some(mirror.ancestors(&entry.row).last().and_then(|top| mirror.threads.get(top)).unwrap_or(entry).key)
}

fn is_diffed(group: &Group) -> bool {
    group.kind == ConflictKind::SameFiles && group.members.len() > 1 && !group.is_generated()
}

fn describe(group: &Group, workers: &[Worker], scope: &Scope) -> Conflict {
    let members = || group.members.iter().map(|&member| &workers[member]);
    let reached = |worker: &Worker| &scope.machines[worker.machine].0;
    let files: Vec<_> = group.files.iter().map(|file| file.path.to_string()).collect();
    // A diff shows nothing of a binary file, and may be behind for one that is being edited.
    let is_read = |worker: &Worker| {
        let is_editing = |tag| worker.footprint.files.iter().any(|own| own.editing && own.tag == tag);
        let has_lines = |tag| worker.lines.as_ref().is_some_and(|lines| lines.contains_key(&tag));
        group.files.iter().all(|file| file.generated || (has_lines(file.tag) && !is_editing(file.tag)))
    };
    let compared = is_diffed(group) && group.members.len() <= COMPARED && members().all(is_read);
    let folder = members().next().filter(|_| group.kind == ConflictKind::SameCheckout).and_then(|first| {
        let mirror = reached(first).machine.as_ref()?.mirror();
        Some(Sites::of(&mirror).of_thread(&first.row)?.folder.to_owned())
    });
    Conflict {
        refs: members().map(|worker| lookup::reference(&reached(worker).name, &worker.row.id)).collect(),
        titles: members().map(|worker| worker.row.title.clone()).collect(),
        kind: group.kind,
        same_lines: (compared || group.same_lines > 0).then(|| files[..group.same_lines].to_vec()),
        files,
        folder,
        generated: group.is_generated(),
    }
}

/// The threads that are running where a new one is about to, if there are any.
pub fn working_in(reached: &Reached, launch: &Launch) -> Option<Vec<String>> {
    let folder = match &launch.workspace {
        Workspace::Current => &launch.project_root,
        Workspace::Existing(folder) => folder,
        Workspace::NewWorktree { .. } => return None,
    };
    let machine = reached.machine.as_ref()?;
    let mut workers = overlap::workers(0, &reached.link, machine);
    survey::sort(&mut workers);
    let mirror = machine.mirror();
    let sites = Sites::of(&mirror);
    let is_there = |worker: &&Worker| {
        worker.running
            && sites.of_thread(&worker.row).is_some_and(|site| Path::new(site.folder) == Path::new(folder))
    };
    let there =
        workers.iter().filter(is_there).map(|worker| lookup::reference(&reached.name, &worker.row.id));
    Some(there.collect::<Vec<_>>()).filter(|there| !there.is_empty())
}
