//! The pickers for a new or a running thread, and what they are set to.

use serde::de::DeserializeOwned;
use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    desk::queries::{Choices, ModelOffer, Offer, Tuned, Tuning, WorktreeOffer},
    model::Permission,
};
use t3threads_t3::{Model, Provider, default_model};

use super::Desk;

impl Handle<Choices> for Desk {
    async fn handle(&self, input: Choices) -> Result<Offer> {
        let reached = self.fleet().await?.named(&input.machine)?.reach(&self.engine).await;
        let (connection, machine) = (reached.live()?, reached.stored()?);
        let (project, newest) = {
            let mirror = machine.mirror();
            let own = mirror
                .threads
                .values()
                .filter(|entry| entry.is_listed(true) && entry.row.project_id == *input.project);
            let project = mirror.facts.projects.iter().find(|project| project.id == *input.project).cloned();
            (project, own.map(|entry| &entry.row).max_by_key(|row| row.created_at).cloned())
        };
        let project = project.ok_or_else(|| {
            Error::new(Code::ProjectNotFound, "The project has been deleted. Choose another.")
        })?;
        let root = &project.workspace_root;
        let (config, worktrees) = tokio::join!(connection.config(), connection.worktrees(root));
        let (settings, providers) = config?;
        // T3 refuses to list the branches of a folder that is gone.
        let worktrees =
            worktrees.or_else(|error| if error.code == Code::RpcRejected { Ok(None) } else { Err(error) })?;

        let presets =
            [settings.model(&project).ok(), newest.as_ref().and_then(|row| row.model_selection.clone())];
        let (models, model) = models(providers, presets.into_iter().flatten());
        let inherited = || known(&newest?.runtime_mode);
        let (own, others): (Vec<_>, Vec<_>) =
            worktrees.iter().flatten().partition(|worktree| worktree.path == *root);
        Ok(Offer {
            models,
            model,
            permission: settings
                .permission(&project)
                .ok()
                .or_else(inherited)
                .unwrap_or(Permission::ApprovalRequired),
            is_repository: worktrees.is_some(),
            prefers_worktree: worktrees.is_some() && settings.prefers_worktree(),
            branch: own.first().map(|worktree| worktree.branch.clone()),
            worktrees: others
                .into_iter()
                .map(|worktree| WorktreeOffer {
                    branch: worktree.branch.clone(),
                    path: worktree.path.clone(),
                })
                .collect(),
        })
    }
}

impl Handle<Tuning> for Desk {
    async fn handle(&self, input: Tuning) -> Result<Tuned> {
        let row = self.begin().thread(&self.fleet().await?, &input.thread, None).await?.row()?;
        let (provider, model) =
            row.model_selection.clone().map(|chosen| (chosen.instance_id, chosen.model)).unzip();
        Ok(Tuned {
            provider,
            model,
            mode: known(&row.interaction_mode).unwrap_or_default(),
            permission: known(&row.runtime_mode),
        })
    }
}

/// One of T3's words, if it is one that we know.
fn known<T: DeserializeOwned>(word: &Option<String>) -> Option<T> {
    serde_json::from_value(word.clone()?.into()).ok()
}

/// The usable models, and the index of the first preset among them, else of a provider's default.
fn models(
    mut providers: Vec<Provider>,
    mut presets: impl Iterator<Item = Model>,
) -> (Vec<ModelOffer>, Option<usize>) {
    providers.retain(|provider| provider.usable);
    let preset =
        presets.find(|preset| providers.iter().any(|provider| provider.instance_id == preset.instance_id));
    let preset = preset.or_else(|| default_model(&providers));
    let mut offers = Vec::new();
    let mut chosen = None;
    for provider in providers {
        let offer = |model: &str, name: &str| ModelOffer {
            provider: provider.instance_id.clone(),
            provider_name: provider.name.clone(),
            model: model.into(),
            name: name.into(),
            options: None,
        };
        let own = preset.as_ref().filter(|preset| preset.instance_id == provider.instance_id);
        // A preset need not be among the models that its provider lists.
        if let Some(Model { model, options, .. }) = own {
            let listed = provider.models.iter().find(|listed| listed.slug == *model);
            chosen = Some(offers.len());
            offers.push(ModelOffer {
                options: options.as_deref().cloned(),
                ..offer(model, listed.map_or(model, |listed| &listed.name))
            });
        }
        for model in provider
            .models
            .iter()
            .filter(|model| !model.is_legacy && own.is_none_or(|own| own.model != model.slug))
        {
            offers.push(offer(&model.slug, &model.name));
        }
    }
    (offers, chosen)
}
