//! What a server offers a new thread: its providers with their models.

use std::fmt;

use serde_json::{Value, json};
use t3threads_api::Result;

use crate::{Connection, Model, Settings, json::Fields};

#[derive(Debug, Default, PartialEq)]
pub struct Provider {
    pub instance_id: String,
    pub name: String,
    /// The kind of agent, such as `codex`.
    pub driver: String,
    /// Providers with the same key can take over each other's threads.
    pub continuation_key: Option<String>,
    pub needs_new_thread_for_other_model: bool,
    pub enabled: bool,
    /// Until T3 has asked the agent, it lists only some of its models.
    pub lists_all_models: bool,
    /// It is turned on, installed, signed in and healthy.
    pub usable: bool,
    pub models: Vec<ProviderModel>,
}

#[derive(Debug, Default, PartialEq)]
pub struct ProviderModel {
    pub slug: String,
    pub name: String,
    pub aliases: Vec<String>,
    pub is_default: bool,
    pub is_legacy: bool,
    pub options: Vec<OfferedOption>,
}

#[derive(Debug, PartialEq)]
pub struct OfferedOption {
    pub id: String,
    /// Each value with its label. A switch has none.
    pub choices: Vec<(String, String)>,
}

impl Provider {
    /// The model that a person means by its id or an alias, in any letter case.
    pub fn model(&self, typed: &str) -> Option<&ProviderModel> {
        let is_meant = |model: &&ProviderModel| {
            [&model.slug].into_iter().chain(&model.aliases).any(|name| name.eq_ignore_ascii_case(typed))
        };
        self.models.iter().find(|model| model.slug == typed).or_else(|| self.models.iter().find(is_meant))
    }
}

/// The model for a new thread when none is saved: the default of the first provider that can be used.
pub fn default_model(providers: &[Provider]) -> Option<Model> {
    let usable = providers.iter().filter(|provider| provider.usable);
    let offered = usable.flat_map(|provider| provider.models.iter().map(move |model| (provider, model)));
    let (provider, model) = offered.min_by_key(|(_, model)| (!model.is_default, model.is_legacy))?;
    Some(Model { instance_id: provider.instance_id.clone(), model: model.slug.clone(), options: None })
}

impl OfferedOption {
    /// The value that a person means by an id or a label.
    pub fn value(&self, typed: &str) -> Option<Value> {
        if self.choices.is_empty() {
            return typed.to_ascii_lowercase().parse().ok().map(Value::Bool);
        }
        let by_id = self.choices.iter().find(|(id, _)| id.eq_ignore_ascii_case(typed));
        let by_label = || self.choices.iter().find(|(_, label)| label.eq_ignore_ascii_case(typed));
        by_id.or_else(by_label).map(|(id, _)| id.as_str().into())
    }
}

impl fmt::Display for OfferedOption {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let values: Vec<_> = self.choices.iter().map(|(id, _)| &**id).collect();
        let values = if values.is_empty() { "true|false".into() } else { values.join("|") };
        write!(formatter, "{}={values}", self.id)
    }
}

impl Connection {
    pub async fn config(&self) -> Result<(Settings, Vec<Provider>)> {
        let config = self.call("server.getConfig", json!({})).await?;
        Ok((
            Settings(config["settings"].clone()),
            config.list("providers").iter().filter_map(provider).collect(),
        ))
    }
}

impl Settings {
    /// Whether T3's own composer begins with a new worktree chosen.
    pub fn prefers_worktree(&self) -> bool {
        self.0["defaultThreadEnvMode"] == "worktree"
    }
}

fn option(row: &Value) -> Option<OfferedOption> {
    let choice = |choice: &Value| Some((choice.text("id")?, choice.text("label").unwrap_or_default()));
    Some(OfferedOption {
        id: row.text("id")?,
        choices: row.list("options").iter().filter_map(choice).collect(),
    })
}

fn provider(row: &Value) -> Option<Provider> {
    let model = |row: &Value| {
        let slug = row.text("slug")?;
        Some(ProviderModel {
            name: row.text("name").unwrap_or(slug.clone()),
            slug,
            aliases: row.list("aliases").iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            is_default: row.flag("isDefault"),
            is_legacy: row.flag("isLegacy"),
            options: row["capabilities"].list("optionDescriptors").iter().filter_map(option).collect(),
        })
    };
    let instance_id = row.text("instanceId")?;
    Some(Provider {
        name: row.text("displayName").unwrap_or(instance_id.clone()),
        driver: row.text("driver").unwrap_or(instance_id.clone()),
        instance_id,
        continuation_key: row["continuation"].text("groupKey"),
        needs_new_thread_for_other_model: row.flag("requiresNewThreadForModelChange"),
        enabled: row.flag("enabled"),
        lists_all_models: row["status"] == "ready" && !row.list("models").is_empty(),
        usable: row.flag("enabled")
            && row.flag("installed")
            && row["status"] != "error"
            && row["auth"]["status"] != "unauthenticated"
            && row["availability"] != "unavailable",
        models: row.list("models").iter().filter_map(model).collect(),
    })
}
