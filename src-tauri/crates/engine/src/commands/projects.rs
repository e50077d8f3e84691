//! `project add` and `project delete`, and the project that is meant when none is named.

use std::{fs, path::Path};

use serde_json::json;
use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{CompactProject, ProjectAdd, ProjectChange, ProjectDelete, ProjectStatus},
    config::LOCAL,
    input::Text,
    text,
};
use t3threads_t3::Project;

use super::{Call, confirmation, unconfirmed};
use crate::{fleet::Reached, machine::Machine, project::Selector, work};

pub fn project(machine: &Machine, id: &str) -> Result<Project> {
    let found = machine.mirror().facts.projects.iter().find(|project| project.id == id).cloned();
    found.ok_or_else(|| Error::new(Code::ProjectNotFound, "The project has just been deleted."))
}

/// Links are followed only on this computer.
fn is_rooted_at(project: &Project, folder: &Path, here: bool) -> bool {
    let real = |path: &Path| fs::canonicalize(path).ok().filter(|_| here).unwrap_or(path.into());
    real(project.workspace_root.as_ref()) == real(folder)
}

fn change(reached: &Reached, project: Project, status: ProjectStatus) -> Result<ProjectChange> {
    let Project { id, title, workspace_root, .. } = project;
    let project = CompactProject { id, title, workspace_root };
    Ok(ProjectChange { context: reached.context(reached.stored()?), project, status })
}

impl Call {
    /// What names the project: the argument, T3's variables or the working directory.
    pub(super) fn project_name(&self, given: Option<&Text>) -> Result<Text> {
        given.map_or_else(
            || self.caller.project.as_deref().unwrap_or(".").parse().map_err(Error::invalid),
            |given| Ok(given.clone()),
        )
    }

    /// One project on one live machine.
    pub(super) async fn one_project(
        &self,
        env: &str,
        given: Option<&Text>,
        archived: bool,
    ) -> Result<(Reached, Project)> {
        let scope =
            self.scope(env, Some(&self.project_name(given)?), archived).await.map_err(|mut error| {
                if given.is_none() && error.code == Code::ProjectNotFound {
                    let source = match self.caller.project {
                        Some(_) => "T3CODE_PROJECT_ROOT or T3CODE_PROJECT_ID",
                        None => "the working directory",
                    };
                    error.message += &format!(" It was taken from {source}; name another with --project.");
                }
                error
            })?;
        let Some((reached, Some(id))) = scope.machines.into_iter().next() else {
            return Err(Error::internal("a project has no machine"));
        };
        reached.live()?;
        let project = project(reached.stored()?, &id)?;
        Ok((reached, project))
    }

    fn folder_to_add(&self, typed: Option<&str>, reached: &Reached) -> Result<String> {
        if !reached.link.place.is_on_this_computer() {
            // T3 would resolve any other path against its own working directory.
            let is_full = |path: &&str| path.starts_with('/') || path.get(1..3) == Some(":\\");
            let refusal =
                || Error::invalid(format!("On {}, give the folder's full path with --path.", reached.name));
            return typed.filter(is_full).map(str::to_owned).ok_or_else(refusal);
        }
        let path = self.caller.resolve(typed.unwrap_or("."))?;
        if !path.is_dir() {
            return Err(Error::invalid(format!("There is no folder {}. Create it first.", path.display())));
        }
        Ok(path.to_string_lossy().into())
    }
}

impl Handle<ProjectAdd> for Call {
    async fn handle(&self, input: ProjectAdd) -> Result<ProjectChange> {
        let fleet = self.fleet().await?;
        let reached = self.reach_one(fleet.named(input.env.as_deref().unwrap_or(LOCAL))?).await;
        let folder = self.folder_to_add(input.path.as_deref(), &reached)?;
        let (connection, machine) = (reached.live()?, reached.stored()?);
        let (id, here) =
            (work::digest(&format!("{} project", self.id)), reached.link.place.is_on_this_computer());
        machine.confirm().await?;
        let projects = machine.mirror().facts.projects.clone();
        if let Some(existing) =
            projects.into_iter().find(|project| is_rooted_at(project, folder.as_ref(), here))
        {
            let status = if existing.id == id { ProjectStatus::Added } else { ProjectStatus::Exists };
            return change(&reached, existing, status);
        }
        let name = folder.rsplit(['/', '\\']).find(|part| !part.trim().is_empty()).unwrap_or(&folder);
        let title = input.title.as_deref().unwrap_or(name);
        let outcome = connection.add_project(&work::digest(&self.id), &id, title, &folder).await;
        machine.wrote();
        outcome.map_err(unconfirmed)?;
        machine.confirm().await?;
        change(&reached, project(machine, &id)?, ProjectStatus::Added)
    }
}

impl Handle<ProjectDelete> for Call {
    async fn handle(&self, input: ProjectDelete) -> Result<ProjectChange> {
        let (fleet, env) = (self.fleet().await?, input.env.as_deref().unwrap_or(LOCAL));
        if let Some(machine) = self.reach_one(fleet.named(env)?).await.machine {
            // A failure is reported below, with its cause.
            let _ = machine.confirm().await;
        }
        let (reached, project) = self.one_project(env, input.project.as_ref(), true).await?;
        let (connection, machine) = (reached.live()?, reached.stored()?);
        let shown = format!("\"{}\" ({})", text::one_line(&project.title, 80), project.workspace_root);
        // A mistyped path lies inside some other project, which nobody would get to see.
        let name = self.project_name(input.project.as_ref())?;
        if input.yes
            && Selector::is_path(&name)
            && *name != project.title
            && !is_rooted_at(&project, &self.caller.resolve(&name)?, reached.link.place.is_on_this_computer())
        {
            return Err(Error::invalid(format!(
                "That is not a project's own folder. To delete {shown}, give --project {}.",
                project.id
            )));
        }
        let threads =
            machine.mirror().threads.values().filter(|entry| entry.row.project_id == project.id).count();
        let its_threads = format!("{threads} thread{}", if threads == 1 { "" } else { "s" });
        if threads > 0 && !input.force {
            return Err(Error::new(
                Code::ProjectNotEmpty,
                format!("The project {shown} has {its_threads}. Add --force to delete them too."),
            ));
        }
        if !input.yes {
            let what = format!("the project {shown} with {its_threads}");
            return Err(confirmation(&what, json!({"project": project.id})));
        }
        let outcome = connection.delete_project(&work::digest(&self.id), &project.id, input.force).await;
        machine.wrote();
        outcome.map_err(unconfirmed)?;
        change(&reached, project, ProjectStatus::Deleted)
    }
}
