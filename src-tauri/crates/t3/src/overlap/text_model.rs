//! The model that the user has chosen in T3 for titles and other small texts.

use std::collections::BTreeSet;

use serde_json::Value;
use t3threads_api::{Code, Error, Result, config::TextModelChoice, text::one_line};

use crate::{Model, Settings, json::Fields, protocol};

/// Variables with these beginnings can choose the account or the service that a CLI uses.
const ROUTING: [&str; 4] = ["ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENAI_"];

const CHOOSE_ANOTHER: &str = "Change the text generation model in T3's settings, or name one for t3threads alone in \
    config.json, such as \"textModel\": {\"provider\": \"claudeAgent\", \"model\": \"haiku\"}.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Codex,
    Claude,
}

/// Its variables can be private, so it has no `Debug`.
pub struct TextModel {
    pub selection: Model,
    pub driver: Driver,
    /// The provider's settings, which decide where the text goes.
    pub config: Value,
    pub variables: Vec<(String, String)>,
}

impl Driver {
    /// T3's name for it.
    pub fn id(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claudeAgent",
        }
    }
}

impl TextModel {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.config.str(key).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn option(&self, id: &str) -> &Value {
        let options = self.selection.options.as_deref().and_then(Value::as_array);
        options
            .into_iter()
            .flatten()
            .find(|option| option["id"] == id)
            .map_or(&Value::Null, |it| &it["value"])
    }
}

impl Settings {
    pub fn text_model(&self, project: Option<&str>) -> Result<TextModel> {
        const KEY: &str = "textGenerationModelSelection";
        let own = project.and_then(|id| protocol::model(&self.0["projectSettingsOverrides"][id][KEY]));
        let selection = own.or_else(|| protocol::model(&self.0[KEY])).ok_or_else(|| {
            Error::new(Code::InvalidResponse, format!("T3 names no text model. {CHOOSE_ANOTHER}"))
        })?;
        self.runnable(selection, CHOOSE_ANOTHER)
    }

    /// A model that the user has named for t3threads. The provider's settings are still T3's.
    pub fn named_text_model(
        &self,
        TextModelChoice { provider, model }: &TextModelChoice,
    ) -> Result<TextModel> {
        const NEXT_STEP: &str = "Correct `textModel` in config.json.";
        let lists = ["providerInstances", "providers"].iter().filter_map(|key| self.0[key].as_object());
        let known: BTreeSet<_> = lists.flat_map(|list| list.keys().map(String::as_str)).collect();
        if !known.contains(&**provider) {
            let (name, known) = (one_line(provider, 60), one_line(&Vec::from_iter(known).join(", "), 400));
            let message = format!("T3 has no provider {name}, only {known}. {NEXT_STEP}");
            return Err(Error::new(Code::InvalidConfig, message));
        }
        let selection = Model { instance_id: provider.to_string(), model: model.to_string(), options: None };
        self.runnable(selection, NEXT_STEP)
    }

    fn runnable(&self, selection: Model, next_step: &str) -> Result<TextModel> {
        let refuse = |code, cause: String| Error::new(code, format!("{cause} {next_step}"));
        let (id, name) = (&*selection.instance_id, one_line(&selection.instance_id, 60));
        // T3 makes an instance that the user has never edited from the older `providers`.
        let (driver, config, variables) = match self.0["providerInstances"].get(id) {
            Some(own) => (own.str("driver").unwrap_or_default(), &own["config"], own.list("environment")),
            None => (id, &self.0["providers"][id], &[][..]),
        };
        let driver = [Driver::Codex, Driver::Claude].into_iter().find(|known| known.id() == driver);
        let driver = driver.ok_or_else(|| {
            let cause = format!("t3threads can run Codex and Claude without tools, but not {name}.");
            refuse(Code::TextProviderUnsupported, cause)
        })?;
        if !self.is_enabled(id) {
            return Err(refuse(Code::ModelDisabled, format!("The provider {name} is turned off.")));
        }
        // The user's own CLI may be missing, or signed in to another account.
        if config["setupMode"] == "managed" || config.flag("privateLogin") {
            let cause =
                format!("T3 manages the provider {name} itself, with a sign-in that it does not give out.");
            return Err(refuse(Code::TextProviderUnsupported, cause));
        }
        let (hidden, shown): (Vec<_>, Vec<_>) = variables.iter().partition(|it| it.flag("valueRedacted"));
        // Without it, the text or the user's usual login could go to the wrong service.
        let routes = |name: &&str| ROUTING.iter().any(|start| name.starts_with(start));
        if let Some(secret) = hidden.iter().filter_map(|it| it.str("name")).find(routes) {
            let cause = format!("The provider {name} needs {}, which T3 keeps secret.", one_line(secret, 60));
            return Err(refuse(Code::TextProviderUnsupported, cause));
        }
        let variables = shown.iter().filter_map(|it| it.text("name").zip(it.text("value"))).collect();
        let model = TextModel { selection, driver, config: config.clone(), variables };
        if model.setting("launchArgs").is_some() {
            let cause = format!("The provider {name} has launch arguments, which could turn tools on.");
            return Err(refuse(Code::TextLaunchArgsUnsupported, cause));
        }
        Ok(model)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_provider_that_can_run_safely_is_chosen() {
        let secret = |name| json!([{"name": name, "value": "", "valueRedacted": true}]);
        for (instance, expected) in [
            (json!({"driver": "claudeAgent"}), Ok(Driver::Claude)),
            (json!({"driver": "codex", "environment": secret("NPM_TOKEN")}), Ok(Driver::Codex)),
            (
                json!({"driver": "codex", "environment": secret("OPENAI_API_KEY")}),
                Err(Code::TextProviderUnsupported),
            ),
            (json!({"driver": "codex", "enabled": false}), Err(Code::ModelDisabled)),
            (
                json!({"driver": "codex", "config": {"launchArgs": "--yolo"}}),
                Err(Code::TextLaunchArgsUnsupported),
            ),
            (json!({"driver": "codex", "config": {"setupMode": "existing"}}), Ok(Driver::Codex)),
            (
                json!({"driver": "codex", "config": {"setupMode": "managed"}}),
                Err(Code::TextProviderUnsupported),
            ),
            (
                json!({"driver": "codex", "config": {"privateLogin": true}}),
                Err(Code::TextProviderUnsupported),
            ),
            (json!({"driver": "cursor"}), Err(Code::TextProviderUnsupported)),
        ] {
            let on = |id| json!({"textGenerationModelSelection": {"instanceId": id, "model": "m"}});
            let mut settings = Settings(on("codex"));
            settings.0["providerInstances"] = json!({"own": instance});
            settings.0["projectSettingsOverrides"] = json!({"p": on("own")});
            let driver =
                |project| settings.text_model(project).map(|it| it.driver).map_err(|error| error.code);
            assert_eq!((driver(Some("p")), driver(None)), (expected, Ok(Driver::Codex)), "{instance}");
        }
    }
}
