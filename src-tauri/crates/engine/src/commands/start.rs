//! `start`.

use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{Checkout, Dispatched, MessageStatus, Start},
    config::{LOCAL, Power},
    input::Text,
    model::{Mode, Permission},
    prompt, text,
};
use t3threads_t3::{Connection, GitCheckout, Launch, Project, Provider, Settings, Workspace};

use super::{Call, identity::user_only, model_choice::ModelChoice, post, tuning::Tuning};
use crate::{
    fleet::Reached,
    git,
    work::{
        self,
        address::Address,
        parcel::{Delivery, Parcel},
    },
};

/// What is asked of whichever machine gets the thread.
pub struct Task {
    title: String,
    choice: ModelChoice,
    permission: Option<Permission>,
    /// An agent asks for more than it has itself, so the project's default must cover it.
    beyond_caller: bool,
    mode: Mode,
    pub workspace: Workspace,
    pub branch: Option<String>,
}

impl Task {
    /// The task with what it inherits on one machine. `settings` may be left out if that is nothing.
    pub fn launch(
        &self,
        project: &Project,
        settings: Option<&Settings>,
        providers: &[Provider],
    ) -> Result<Launch> {
        let settings = || settings.ok_or_else(|| Error::internal("settings were not read"));
        if let Some(asked) = self.permission.filter(|_| self.beyond_caller)
            && settings()?.permission(project).ok() < Some(asked)
        {
            let cause = format!(
                "The permission {asked} is wider than your own thread's and the project's default, so it is \
                 for the user to give."
            );
            return Err(user_only(&cause, Power::Permission));
        }
        Ok(Launch {
            title: self.title.clone(),
            permission: self.permission.map_or_else(|| settings()?.permission(project), Ok)?,
            model: self.choice.apply(providers, || settings()?.model(project))?,
            mode: self.mode,
            project_id: project.id.clone(),
            project_root: project.workspace_root.clone(),
            branch: self.branch.clone(),
            workspace: self.workspace.clone(),
        })
    }
}

fn first_line(prompt: &str) -> String {
    let line = text::one_line(prompt.trim().lines().next().unwrap_or_default(), usize::MAX);
    line.chars().take(100).collect::<String>().trim_end().into()
}

impl Handle<Start> for Call {
    async fn handle(&self, mut input: Start) -> Result<Dispatched> {
        let prompt = post::prompt_of(input.prompt.take(), input.prompt_file.as_ref())?;
        let choice = ModelChoice::new(
            input.provider.take(),
            input.model.take(),
            input.model_options.take(),
            input.model_options_json.take(),
            Tuning {
                effort: input.effort.take(),
                fast_mode: input.fast_mode,
                thinking: input.thinking,
                options: std::mem::take(&mut input.option),
            },
        )?;
        if (input.from_origin || input.skip_setup) && input.checkout != Checkout::Worktree {
            return Err(Error::invalid("`fromOrigin` and `skipSetup` go with checkout `worktree`."));
        }
        let inherits_worktree = input.checkout == Checkout::Existing && input.worktree.is_none();
        if inherits_worktree {
            input.worktree = self.caller.worktree.as_ref().and_then(|folder| folder.parse().ok());
        }
        if input.worktree.is_some() != (input.checkout == Checkout::Existing) {
            return Err(Error::invalid("Checkout `existing` and `worktree`, the folder, go together."));
        }
        let wait = self.waiting(input.wait, input.timeout_seconds, input.dry_run)?;
        let fleet = self.fleet().await?;
        let env = input.env.as_deref().unwrap_or(LOCAL);
        if !fleet.named(env)?.link.place.is_on_this_computer() && inherits_worktree {
            return Err(Error::invalid(format!(
                "T3CODE_WORKTREE_PATH is a folder on this computer. For {env}, give `worktree`."
            )));
        }
        let author = self.author(&fleet).await;
        let request = input
            .request_id
            .as_ref()
            .map_or(self.id.clone(), |id| format!("start {:?} {id}", self.caller.thread_id));
        let earlier = self.earlier_try(&request).await?.filter(|_| !input.dry_run);
        // A repeat needs no machine: it follows the first try, wherever that has got to.
        if let Some(earlier) = earlier
            .as_ref()
            .filter(|earlier| earlier.prompt == prompt && earlier.status != MessageStatus::Accepted)
        {
            return self.see_through(earlier.position, wait).await;
        }

        let (reached, project) = self.one_project(env, input.project.as_ref(), false).await?;
        let (reached, connection, machine) = (&reached, reached.live()?, reached.stored()?);
        if let Some(earlier) = earlier.filter(|earlier| earlier.digest == post::digest(&project.id, &prompt))
        {
            return self.see_through(earlier.position, wait).await;
        }

        // Another machine's checkout would lack this one's edits, so only new worktrees are balanced.
        let may_move = !input.pin_env && input.checkout == Checkout::Worktree;
        let field = if may_move { self.field(&fleet, reached, &project).await? } else { None };
        let beyond_caller = match input.permission {
            Some(asked) => asked > self.permission_to_give(&fleet, &author).await,
            None => false,
        };
        let inherits =
            field.is_none() && (!choice.names_provider() || input.permission.is_none() || beyond_caller);
        let settings = async { if inherits { connection.settings().await.map(Some) } else { Ok(None) } };
        let (settings, mut providers, (workspace, branch)) = tokio::try_join!(
            settings,
            choice.providers(&connection),
            self.workspace(&input, reached, &connection, &project)
        )?;
        let lacks_default = settings.as_ref().is_some_and(|settings| settings.model(&project).is_err());
        if lacks_default && providers.is_empty() {
            providers = connection.config().await?.1;
        }
        // The variable stays the same when another project is named.
        if let Workspace::Existing(folder) = &workspace
            && inherits_worktree
            && input.project.is_some()
            && self
                .one_project(env, input.worktree.as_ref(), false)
                .await
                .is_ok_and(|(_, own)| own.id != project.id)
        {
            return Err(Error::invalid(format!(
                "T3CODE_WORKTREE_PATH, {folder}, belongs to another project. Give `worktree`."
            )));
        }
        let title = input.title.as_ref().map_or_else(|| first_line(&prompt), Text::to_string);
        let Start { permission, mode, .. } = input;
        let task = Task { title, choice, permission, beyond_caller, mode, workspace, branch };
        let (reached, launch, routing) = match field {
            Some(field) => {
                let (winner, routing) = self.balance(field, &task, input.dry_run).await?;
                (winner.reached, winner.launch, Some(routing))
            }
            None => (reached.clone(), task.launch(&project, settings.as_ref(), &providers)?, None),
        };
        self.check_base(&reached, &launch).await?;
        if routing.is_none() && !input.dry_run {
            self.engine.work.burden.lock().add_start(&machine.id);
        }
        let checkout_shared_with = super::overlap::working_in(&reached, &launch);
        let to = Address::on(&reached.name, &reached.link, &work::new_id());
        let parcel = Parcel {
            launch: Some(launch),
            routing: routing.clone(),
            ..Parcel::new(to, author, &self.caller, Delivery::IfIdle, prompt)
        };
        prompt::check_length(&parcel.compose())?;
        // This also refuses what the server cannot do.
        let preview = post::dry_run(
            reached.context(reached.stored()?),
            &*reached.live()?,
            &parcel.to,
            &parcel.order(None, false),
        )?;
        if input.dry_run {
            Ok(Dispatched { routing, checkout_shared_with, ..preview })
        } else {
            Ok(Dispatched { checkout_shared_with, ..self.post(parcel, request, wait).await? })
        }
    }
}

impl Call {
    /// Where the thread works, and on or from which branch.
    async fn workspace(
        &self,
        input: &Start,
        reached: &Reached,
        connection: &Connection,
        project: &Project,
    ) -> Result<(Workspace, Option<String>)> {
        let here = reached.link.place.is_on_this_computer();
        let named = input.branch.as_ref().map(Text::to_string);
        if named.as_ref().is_some_and(|branch| branch.starts_with('-')) {
            return Err(Error::invalid("A branch's name cannot begin with a dash."));
        }
        let on_disk = |folder: &str| git::checkout(folder.as_ref()).filter(|_| here);
        let checkout = async |folder: &str| -> Result<Option<GitCheckout>> {
            match on_disk(folder) {
                Some(found) => Ok(Some(found)),
                None => connection
                    .checkout(folder)
                    .await
                    .or_else(|error| if error.code == Code::RpcRejected { Ok(None) } else { Err(error) }),
            }
        };
        let root = &project.workspace_root;
        match (input.checkout, &input.worktree) {
            (Checkout::Worktree, _) => {
                // Some servers would fall back to the main checkout in a folder that is no repository.
                let current = checkout(root).await?.ok_or_else(|| {
                    Error::new(Code::WorktreeFailed, format!("{root} is not a git repository, so it has no worktrees. Use checkout `current`. Nothing was started."))
                })?;
                let base = named.or(current.branch).ok_or_else(|| {
                    Error::new(
                        Code::BranchRequired,
                        format!("{root} has no branch checked out. Name the worktree's base with --branch."),
                    )
                })?;
                Ok((
                    Workspace::NewWorktree { from_origin: input.from_origin, skip_setup: input.skip_setup },
                    Some(base),
                ))
            }
            (_, Some(typed)) => {
                if !here && !typed.starts_with('/') {
                    return Err(Error::invalid(format!(
                        "On {}, `worktree` must be a full path.",
                        reached.name
                    )));
                }
                let path = self.caller.resolve(typed)?;
                let folder = path.to_string_lossy().into_owned();
                // T3 does not look, and would run the agent elsewhere.
                let found = if here && !path.is_dir() { None } else { checkout(&folder).await? };
                let found = found.ok_or_else(|| {
                    Error::new(
                        Code::WorktreeFailed,
                        format!(
                            "There is no git worktree at {folder} on {}. Nothing was started.",
                            reached.name
                        ),
                    )
                })?;
                Ok((Workspace::Existing(folder), found.branch.or(named)))
            }
            (_, None) => Ok((Workspace::Current, named.or_else(|| on_disk(root)?.branch))),
        }
    }
}
