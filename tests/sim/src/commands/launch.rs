//! Making a thread and its workspace along with the first message. No git is run: a worktree is an
//! empty folder.

use std::path::Path;

use super::{Command, Fields, Message, Receipt};
use crate::model::{Body, FailureKind, SetUp, Status, Thread};
use crate::turns::{BEAT, Step};
use crate::wire::errors::{self, Cause};
use crate::world::{At, World};
use crate::{Protocol, new_id};

#[derive(Clone)]
pub struct Worktree {
    pub base: String,
    pub branch: Option<String>,
    pub needs_origin: bool,
}

impl World {
    /// Records a worktree for the thread, unless git would have refused it.
    fn add_worktree(&mut self, position: usize, worktree: Worktree) -> Result<(), &'static str> {
        let thread = &mut self.threads[position];
        let project = self.projects.iter_mut().find(|project| project.id == thread.project);
        let project = project.expect("a thread's project exists");
        if worktree.needs_origin && project.repository.is_none() {
            return Err("git fetch origin failed");
        }
        let exists = |name| self.refs.contains(name) || project.worktrees.iter().any(|(it, _)| it == name);
        let usable = worktree.branch.as_ref().filter(|branch| exists(&worktree.base) && !exists(branch));
        let branch = usable.ok_or("git worktree add failed")?.clone();
        let repository = Path::new(&project.root).file_name().unwrap_or_default();
        let folder = self.home.join("worktrees").join(repository).join(branch.replace('/', "-"));
        let folder = folder.display().to_string();
        project.worktrees.push((branch.clone(), folder.clone()));
        std::fs::create_dir_all(&folder).expect("the home is writable");
        // T3 records the base in git's configuration after it has made the worktree.
        if Path::new(&project.root).join(".git/config.lock").exists() {
            return Err("git config failed");
        }
        (thread.branch, thread.worktree) = (Some(branch), Some(folder));
        self.touch(position);
        Ok(())
    }

    /// The folder that the agent would start in, if that is not there. Both protocols make a worktree anew
    /// from its branch, and only protocol 1 refuses to go on without one.
    pub fn missing_folder(&self, thread: usize) -> Option<String> {
        let thread = &self.threads[thread];
        let folder = thread.worktree.as_ref().filter(|_| !thread.worktree_is_made_up)?;
        let own = self.project(&thread.project)?.worktrees.iter().any(|(_, made)| made == folder);
        if own {
            std::fs::create_dir_all(folder).expect("the home is writable");
        }
        (self.protocol == Protocol::One && !Path::new(folder).is_dir()).then(|| folder.clone())
    }

    /// Protocol 1. It comes before the receipt is looked up, so a repeated bootstrap fails.
    pub fn bootstrap_thread(&mut self, thread: Thread, message: &Message) -> Result<(), Cause> {
        let thread = self.create(thread).map_err(|reason| errors::bootstrap_thread(&reason))?;
        self.defer(thread, message);
        Ok(())
    }

    /// Protocol 1. Says whether a worktree is to be made. With no such base, T3 goes on without one.
    pub fn begin_set_up(&mut self, thread: usize, worktree: &Worktree) -> bool {
        let project = self.project(&self.threads[thread].project);
        let is_a_worktree =
            |name| project.is_some_and(|it| it.worktrees.iter().any(|(branch, _)| branch == name));
        let has_base = self.refs.contains(&worktree.base) || is_a_worktree(&worktree.base);
        self.touch(thread);
        self.threads[thread].set_up = Some(SetUp::Running);
        if has_base {
            self.set_session(thread, "starting", None);
        }
        has_base
    }

    /// Protocol 1. If git fails, the thread is deleted.
    pub fn continue_set_up(&mut self, thread: usize, worktree: Option<Worktree>) -> Result<(), Cause> {
        if self.threads[thread].set_up == Some(SetUp::Cancelled) {
            return Err(Cause::Interrupt);
        }
        worktree.map_or(Ok(()), |worktree| self.add_worktree(thread, worktree)).map_err(|reason| {
            self.threads[thread].set_up = Some(SetUp::Failed(reason.into()));
            let id = self.threads[thread].id.clone();
            errors::bootstrap_worktree(reason, self.apply(&id, Command::Delete).is_ok())
        })
    }

    /// Protocol 1's `worktreeSetup.cancel`. It ends the work and tidies nothing up. Says whether a set-up
    /// was under way.
    pub fn cancel_set_up(&mut self, id: &str) -> bool {
        let running = self.position(id).filter(|&it| self.threads[it].shows_set_up_as_running());
        running.inspect(|&thread| self.threads[thread].set_up = Some(SetUp::Cancelled)).is_some()
    }

    /// What a protocol 1 server does, as it starts, with the set-ups that its last run left.
    pub fn abandon_set_ups(&mut self) {
        for thread in 0..self.threads.len() {
            if self.threads[thread].shows_set_up_as_running() {
                let reason = "The server restarted before the worktree was ready.";
                self.threads[thread].set_up = Some(SetUp::Failed(reason.into()));
                self.touch(thread);
                self.set_session(thread, "error", Some(reason));
            }
        }
    }

    /// Protocol 2's `launchThread`. Returns the thread, and whether this was a repeat.
    pub fn launch(&mut self, fields: Fields) -> Result<(usize, bool), Cause> {
        let (command, project) = (fields.name("commandId")?, fields.name("projectId")?);
        let named = fields.optional("threadId", Fields::name)?;
        let seen = self.receipts.get(&command).map(|receipt| receipt.thread.clone());
        let id = named.or(seen).unwrap_or_else(|| format!("thread:project:{project}:{}", new_id()));
        let mut thread = fields.thread(&id)?;
        let worktree = workspace(fields.object("workspaceStrategy")?, &mut thread)?;
        let message = fields.optional("initialMessage", |fields, key| {
            let message = fields.object(key)?;
            message.message(message.optional("messageId", Fields::name)?.unwrap_or_else(new_id))
        })?;
        let refuse = |reason| errors::launch(&command, &project, reason);

        match (self.repeat(&command, &id), self.position(&id)) {
            (None, _) => {}
            (Some(Ok(_)), Some(position)) => return Ok((position, true)),
            _ => return Err(refuse("The command id was previously rejected or used on another thread.")),
        }
        if self.project(&project).is_none() {
            return Err(refuse("Project not found."));
        }
        let position = match self.position(&id) {
            // An id in use is not refused: that thread takes the new title and gains a run.
            Some(position) => {
                self.threads[position].title = thread.title;
                self.touch(position);
                position
            }
            None => self.insert(thread),
        };
        if message.is_some() && !self.knows_provider(&fields.0["modelSelection"]) {
            return Err(refuse("No such provider instance."));
        }
        if let Some(mut message) = message {
            message.source = self.threads[position].source.clone();
            self.prepare_for(position, &message);
            if self.threads[position].current_turn().is_some() {
                self.start_or_queue(position, message);
            } else {
                let at = self.open_turn(position, message, Status::Preparing);
                self.push(at, new_id(), Body::Workspace);
                self.schedule(self.faults.start_delay + BEAT, at, Step::Prepare(worktree));
            }
            if fields.flag("generateTitle") {
                self.schedule_for_thread(position, Step::Retitle);
            }
        } else if let Some(worktree) = worktree {
            // With no run, a failure has nowhere to show.
            self.add_worktree(position, worktree).ok();
        }
        self.receipts.insert(command, Receipt { thread: id, outcome: Ok(self.sequence) });
        Ok((position, false))
    }

    pub fn prepare(&mut self, at: At, worktree: Option<Worktree>) {
        let project = &self.threads[at.thread].project;
        let held = if worktree.is_some() { &self.faults.held_checkouts } else { &self.faults.held_set_ups };
        if held.contains(project) {
            return self.schedule(BEAT, at, Step::Prepare(worktree));
        }
        let has_script = self.faults.held_set_ups.contains(project);
        match worktree.map_or(Ok(()), |worktree| self.add_worktree(at.thread, worktree)) {
            Ok(()) => self.schedule(BEAT, at, if has_script { Step::Prepare(None) } else { Step::Start }),
            Err(reason) => {
                self.fail(at, FailureKind::Workspace, &format!("Workspace preparation failed: {reason}"));
            }
        }
    }
}

/// Applies a workspace strategy to a new thread, and returns the worktree that is still to be made.
fn workspace(strategy: Fields, thread: &mut Thread) -> Result<Option<Worktree>, Cause> {
    thread.branch = strategy.optional("branch", Fields::name)?;
    match strategy.one_of("type", &["root", "worktree", "existing_worktree"])? {
        "worktree" => {
            let branch = thread.branch.clone().or_else(|| Some(format!("t3code/{:.8}", new_id())));
            let needs_origin = strategy.flag("startFromOrigin");
            return Ok(Some(Worktree { base: strategy.name("baseRef")?, branch, needs_origin }));
        }
        "existing_worktree" => thread.worktree = Some(strategy.name("worktreePath")?),
        _ => {}
    }
    Ok(None)
}
