//! Choosing a model for `start` and `manage`. T3 accepts any name and fails the turn later, so names
//! are checked here against what it offers.

use std::collections::HashSet;

use t3threads_api::{Code, Error, Result, commands::ModelOption, input::Text};
use t3threads_t3::{Connection, Model, Provider, Server, Thread, default_model};

use super::tuning::Tuning;

/// What a command says about the model, on top of the one that is inherited or current.
pub struct ModelChoice {
    provider: Option<Text>,
    model: Option<Text>,
    options: Option<Vec<ModelOption>>,
    tuning: Tuning,
}

impl ModelChoice {
    pub fn new(
        provider: Option<Text>,
        model: Option<Text>,
        options: Option<Vec<ModelOption>>,
        json: Option<Text>,
        tuning: Tuning,
    ) -> Result<Self> {
        if provider.is_some() && model.is_none() {
            return Err(Error::new(Code::ModelRequired, "`provider` needs `model` too."));
        }
        let malformed =
            |error| Error::invalid(format!("`modelOptionsJson` must be a list of {{id, value}}: {error}."));
        let options = match (options, json) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("Give either `modelOptions` or `modelOptionsJson`, not both."));
            }
            (None, Some(json)) => Some(serde_json::from_str::<Vec<ModelOption>>(&json).map_err(malformed)?),
            (options, None) => options,
        };
        let mut ids = HashSet::new();
        let is_plain = |option: &ModelOption| {
            option.value.is_string() || option.value.is_number() || option.value.is_boolean()
        };
        if let Some(bad) =
            options.iter().flatten().find(|option| !ids.insert(&*option.id) || !is_plain(option))
        {
            return Err(Error::invalid(format!(
                "The model option {:?} must come once, with a string, number or boolean.",
                &*bad.id
            )));
        }
        Ok(Self { provider, model, options, tuning })
    }

    pub fn is_empty(&self) -> bool {
        self.model.is_none() && self.options.is_none() && self.tuning.is_empty()
    }

    /// T3 is asked only if there are names or shortcuts to look up.
    pub async fn providers(&self, connection: &Connection) -> Result<Vec<Provider>> {
        if self.model.is_none() && self.tuning.is_empty() {
            Ok(Vec::new())
        } else {
            Ok(connection.config().await?.1)
        }
    }

    pub fn names_provider(&self) -> bool {
        self.provider.is_some()
    }

    /// `base` gives the inherited or current model, and fails with `MODEL_REQUIRED` if there is none.
    /// Options belong to their model, so another model starts without any.
    pub fn apply(&self, providers: &[Provider], base: impl FnOnce() -> Result<Model>) -> Result<Model> {
        let mut chosen = match &self.provider {
            Some(typed) => {
                let instance_id = enabled_provider(providers, typed)?.instance_id.clone();
                Model { instance_id, model: String::new(), options: None }
            }
            None => match base() {
                Err(error) if error.code == Code::ModelRequired => self.fallback(providers).ok_or(error)?,
                base => base?,
            },
        };
        if let Some(typed) = self.model.as_ref().filter(|typed| ***typed != chosen.model) {
            let model = offered_model(providers, &chosen.instance_id, typed)?;
            if model != chosen.model {
                chosen = Model { model, options: None, ..chosen };
            }
        }
        if let Some(options) = &self.options {
            chosen.options = Some(Box::new(serde_json::json!(options)));
        }
        self.tuning.apply(&mut chosen, providers)?;
        Ok(chosen)
    }

    /// With nothing to inherit: the named model at the first provider that has it, or else T3's default.
    fn fallback(&self, providers: &[Provider]) -> Option<Model> {
        let named = providers.iter().filter(|provider| provider.usable).find_map(|provider| {
            let model = provider.model(self.model.as_ref()?)?.slug.clone();
            Some(Model { instance_id: provider.instance_id.clone(), model, options: None })
        });
        named.or_else(|| default_model(providers))
    }
}

fn find<'a>(providers: &'a [Provider], instance_id: &str) -> Option<&'a Provider> {
    let exact = providers.iter().find(|provider| provider.instance_id == instance_id);
    exact.or_else(|| providers.iter().find(|provider| provider.instance_id.eq_ignore_ascii_case(instance_id)))
}

fn enabled_provider<'a>(providers: &'a [Provider], typed: &str) -> Result<&'a Provider> {
    let enabled: Vec<_> = providers.iter().filter(|it| it.enabled).map(|it| &*it.instance_id).collect();
    let offer =
        if enabled.is_empty() { "None is on.".into() } else { format!("Use one of {}.", enabled.join(", ")) };
    match find(providers, typed) {
        Some(provider) if provider.enabled => Ok(provider),
        Some(provider) => {
            let message = format!("The provider {} is turned off in T3. {offer}", provider.instance_id);
            Err(Error::new(Code::ModelDisabled, message))
        }
        None => Err(Error::invalid(format!("T3 has no provider {typed:?}. {offer}"))),
    }
}

/// The id of the model that a person means.
fn offered_model(providers: &[Provider], instance_id: &str, typed: &str) -> Result<String> {
    let Some(provider) = find(providers, instance_id) else { return Ok(typed.into()) };
    if let Some(model) = provider.model(typed) {
        return Ok(model.slug.clone());
    }
    if !provider.lists_all_models {
        return Ok(typed.into());
    }
    let offered: Vec<_> = provider.models.iter().map(|model| &*model.slug).collect();
    let next_step = match providers.iter().find(|other| other.enabled && other.model(typed).is_some()) {
        Some(other) => format!("The provider {} has that model.", other.instance_id),
        None => "Any other must first be added to the provider's custom models in T3.".into(),
    };
    Err(Error::invalid(format!(
        "The provider {instance_id} has no model {typed:?}. It offers {}. {next_step}",
        offered.join(", ")
    )))
}

/// Refuses a change that T3 would store, and then fail the thread's next turn over.
pub fn check_switch(server: &Server, providers: &[Provider], thread: &Thread, to: &Model) -> Result<()> {
    let Some(from) = thread.model_selection.as_ref().filter(|_| thread.session.is_some()) else {
        return Ok(());
    };
    let (Some(old), Some(new)) = (find(providers, &from.instance_id), find(providers, &to.instance_id))
    else {
        return Ok(());
    };
    if server.can_hand_a_thread_over() || (from.instance_id == to.instance_id && from.model == to.model) {
        return Ok(());
    }
    if old.needs_new_thread_for_other_model || new.needs_new_thread_for_other_model {
        let message = format!("T3 cannot change the model of this {} thread. Start a new thread.", old.name);
        return Err(Error::invalid(message));
    }
    if old.driver != new.driver || old.continuation_key != new.continuation_key {
        let offered: Vec<_> = old.models.iter().map(|model| &*model.slug).collect();
        return Err(Error::invalid(format!(
            "This thread began with {}, and T3 cannot move it to {}. Choose one of {}, or start a new thread.",
            old.instance_id,
            new.instance_id,
            offered.join(", ")
        )));
    }
    Ok(())
}
