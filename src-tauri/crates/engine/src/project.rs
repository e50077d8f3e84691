//! From what a user typed to one project on each machine.

use std::{
    fs,
    path::{Path, PathBuf},
};

use t3threads_api::{Code, Error, Result, caller::Caller, config::Place, text};
use t3threads_t3::Project;

use crate::{fleet::Fleet, git, machine::mirror::Mirror};

pub struct Selector {
    typed: String,
    /// For a path: how it may be spelt, here and in the checkout that its worktree belongs to.
    paths: Vec<Spelling>,
    /// For a path: its project's repository, which finds the same project on other machines.
    repository: Option<(String, String)>,
}

struct Spelling {
    path: PathBuf,
    /// Only projects inside this folder count. A worktree's own project beats one around it.
    within: Option<PathBuf>,
}

impl Selector {
    pub fn is_path(typed: &str) -> bool {
        typed.starts_with(['/', '.', '~'])
    }

    pub fn new(typed: &str, caller: &Caller, fleet: &Fleet) -> Result<Self> {
        let mut selector = Self { typed: typed.into(), paths: Vec::new(), repository: None };
        if !Self::is_path(typed) {
            return Ok(selector);
        }
        let path = caller.resolve(typed)?;
        let real = fs::canonicalize(&path).unwrap_or(path.clone());
        if let Some((worktree, checkout)) = git::linked_worktree(&real) {
            let twin = checkout.join(real.strip_prefix(&worktree).unwrap_or(Path::new("")));
            selector.paths.push(Spelling { path: real.clone(), within: Some(worktree) });
            selector.paths.push(Spelling { path: twin, within: Some(checkout) });
        }
        selector.paths.extend([real, path].map(|path| Spelling { path, within: None }));
        let here = fleet.members.iter().filter(|member| member.link.place.is_on_this_computer());
        selector.repository = here.filter_map(|member| member.machine()).find_map(|machine| {
            let mirror = machine.mirror();
            let (key, folder) = selector.containing(&mirror, true)?.repository()?;
            Some((key.to_owned(), folder.to_owned()))
        });
        Ok(selector)
    }

    /// The id of the machine's project, if it has one that fits.
    pub fn find(&self, mirror: &Mirror, place: &Place) -> Result<Option<String>> {
        let projects = &mirror.facts.projects;
        let all = |fits: &dyn Fn(&Project) -> bool| {
            projects.iter().filter(|project| fits(project)).collect::<Vec<_>>()
        };
        let folded = text::fold(&self.typed);
        let repository = self.repository.as_ref().map(|(key, folder)| (&**key, &**folder));
        let same_repository = || all(&|project| repository.is_some() && project.repository() == repository);
        let here = place.is_on_this_computer();
        // On another computer the same path can be anything, so the repository is asked first.
        let steps: [&dyn Fn() -> _; 6] = [
            &|| all(&|project| project.id == self.typed),
            &|| all(&|project| project.title == self.typed || project.workspace_root == self.typed),
            &|| if here { Vec::new() } else { same_repository() },
            &|| Vec::from_iter(self.containing(mirror, here).filter(|_| here || repository.is_none())),
            &same_repository,
            &|| {
                all(&|project| {
                    text::fold(project.title.trim()) == folded || project.id.eq_ignore_ascii_case(&folded)
                })
            },
        ];
        match &steps.iter().map(|step| step()).find(|found| !found.is_empty()).unwrap_or_default()[..] {
            [] => Ok(None),
            [only] => Ok(Some(only.id.clone())),
            several => {
                let shown: Vec<_> = several
                    .iter()
                    .map(|project| format!("{} ({})", project.id, project.workspace_root))
                    .collect();
                let message =
                    format!("{:?} fits several projects: {}. Give one's id.", self.typed, shown.join(", "));
                Err(Error::new(Code::AmbiguousProject, message))
            }
        }
    }

    /// The deepest project that holds the path, or whose thread works in it.
    fn containing<'a>(&self, mirror: &'a Mirror, here: bool) -> Option<&'a Project> {
        let projects = &mirror.facts.projects;
        let mut roots: Vec<(PathBuf, &Project)> = Vec::new();
        for project in projects
            .iter()
            .filter(|project| !self.paths.is_empty() && project.workspace_root.starts_with('/'))
        {
            roots.extend(
                here.then(|| fs::canonicalize(&project.workspace_root).ok())
                    .flatten()
                    .map(|root| (root, project)),
            );
            roots.push((project.workspace_root.clone().into(), project));
        }
        self.paths.iter().find_map(|Spelling { path, within }| {
            let worktrees = mirror.threads.values().filter(|_| within.is_none()).filter_map(|entry| {
                let worktree = Path::new(
                    entry.row.worktree_path.as_ref().filter(|worktree| path.starts_with(worktree))?,
                );
                Some((worktree, projects.iter().find(|project| project.id == entry.row.project_id)?))
            });
            let holders = worktrees.chain(roots.iter().map(|(root, project)| (root.as_path(), *project)));
            let holders = holders.filter(|(root, _)| {
                path.starts_with(root) && within.as_ref().is_none_or(|within| root.starts_with(within))
            });
            holders.max_by_key(|(root, _)| root.components().count()).map(|(_, project)| project)
        })
    }

    pub fn not_found(&self) -> Error {
        let what = self.paths.last().map_or(format!("is called {:?}", self.typed), |spelling| {
            format!("holds {}", spelling.path.display())
        });
        Error::new(
            Code::ProjectNotFound,
            format!("No project {what}. `t3threads projects --env all` lists them."),
        )
    }
}
