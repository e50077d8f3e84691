//! Adding and deleting projects.

use std::path::Path;

use serde_json::{Value, json};

use super::{Command, Fields};
use crate::Protocol;
use crate::model::Project;
use crate::wire::errors::Cause;
use crate::world::World;

impl World {
    pub fn change_project(&mut self, fields: Fields) -> Result<Value, Cause> {
        let (_, id) = (fields.name("commandId")?, fields.name("projectId")?);
        let outcome = match fields.one_of("type", &["project.create", "project.delete"])? {
            "project.delete" => self.delete_project(&id, fields.flag("force")),
            _ => {
                if self.protocol == Protocol::One {
                    fields.time("createdAt")?;
                }
                self.create_project(&id, fields.name("title")?, fields.name("workspaceRoot")?)
            }
        };
        let tag = self.protocol.pick("OrchestrationDispatchCommandError", "ProjectMutationError");
        outcome.map_err(|message| Cause::Fail(json!({"_tag": tag, "message": message})))?;
        Ok(self.protocol.pick(json!({"sequence": self.sequence}), json!({"id": id})))
    }

    fn create_project(&mut self, id: &str, title: String, root: String) -> Result<(), String> {
        if !Path::new(&root).is_dir() {
            return Err(format!("Workspace root does not exist: {root}"));
        }
        if self.projects.iter().any(|project| project.root == root) {
            return Err(format!("Workspace {root} already belongs to a project."));
        }
        self.sequence += 1;
        let (created_at, sequence) = (self.now(), self.sequence);
        self.projects.push(Project {
            id: id.into(),
            title,
            root,
            repository: None,
            created_at,
            sequence,
            worktrees: Vec::new(),
            is_made_up: false,
        });
        Ok(())
    }

    fn delete_project(&mut self, id: &str, force: bool) -> Result<(), String> {
        self.project(id).ok_or(format!("Project '{id}' does not exist."))?;
        let own = self.threads.iter().filter(|thread| thread.project == id && thread.deleted_at.is_none());
        for thread in own.map(|thread| thread.id.clone()).collect::<Vec<_>>() {
            if !force {
                return Err(format!("Project '{id}' is not empty and cannot be deleted without force=true."));
            }
            self.apply(&thread, Command::Delete)?;
        }
        self.sequence += 1;
        self.projects.retain(|project| project.id != id);
        self.deleted_projects.push((id.into(), self.sequence));
        Ok(())
    }
}
