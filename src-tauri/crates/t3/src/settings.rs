//! A server's settings, and what a new thread inherits from them.

use serde_json::Value;
use t3threads_api::{Code, Error, Result, model::Permission};

use crate::{
    Model, Project,
    json::{self, Fields},
    protocol,
};

/// Drivers that are off unless an instance says otherwise.
const OPT_IN: [&str; 4] = ["cursor", "grok", "opencode", "antigravity"];

pub struct Settings(pub(crate) Value);

impl Settings {
    pub fn text_generation_model(&self) -> Value {
        json::kept(&self.0["textGenerationModelSelection"])
    }

    /// A key that is present and null means "none", and hides the machine's value.
    fn of_project(&self, project: &Project, key: &str) -> Option<&Value> {
        self.0["projectSettingsOverrides"][&project.id].get(key)
    }

    pub fn permission(&self, project: &Project) -> Result<Permission> {
        let chosen = self.of_project(project, "defaultRuntimeMode").unwrap_or(&self.0["defaultRuntimeMode"]);
        serde_json::from_value(chosen.clone()).map_err(|_| {
            let message = "This T3 has no default permission for new threads. Pass --permission with \
                approval-required, auto-accept-edits, auto or full-access.";
            Error::new(Code::PermissionRequired, message)
        })
    }

    pub fn model(&self, project: &Project) -> Result<Model> {
        const KEY: &str = "defaultModelSelection";
        let required = || {
            let message = "Neither the project nor the machine has a default model, and no provider is ready to offer one. Choose one in T3, or pass --provider and --model.";
            Error::new(Code::ModelRequired, message)
        };
        let older = Some(&project.record[KEY])
            .filter(|older| !older.is_null() && !self.0.flag("projectSettingsFolded"));
        if let Some(own) = self.of_project(project, KEY).or(older) {
            let own = protocol::model(own).ok_or_else(required)?;
            if self.is_enabled(&own.instance_id) {
                return Ok(own);
            }
        }
        let model = protocol::model(&self.0[KEY]).ok_or_else(required)?;
        if !self.is_enabled(&model.instance_id) {
            let message = format!(
                "The default provider, {}, is turned off. Turn it on in T3, or pass --provider and --model.",
                model.instance_id
            );
            return Err(Error::new(Code::ModelDisabled, message));
        }
        Ok(model)
    }

    pub(crate) fn is_enabled(&self, instance: &str) -> bool {
        match (self.0["providerInstances"].get(instance), self.0["providers"].get(instance)) {
            (Some(own), _) => {
                let flags = [own["enabled"].as_bool(), own["config"]["enabled"].as_bool()];
                flags
                    .into_iter()
                    .flatten()
                    .min()
                    .unwrap_or(!OPT_IN.contains(&own.str("driver").unwrap_or_default()))
            }
            (None, Some(older)) => older.flag("enabled"),
            (None, None) => matches!(instance, "codex" | "claudeAgent"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::order::merge;

    fn on(instance: &str, model: &str) -> Value {
        json!({"instanceId": instance, "model": model})
    }

    fn project() -> Project {
        let record = json!({"defaultModelSelection": on("codex", "older")});
        Project { id: "p".into(), title: String::new(), workspace_root: String::new(), record }
    }

    #[test]
    fn the_model_comes_from_the_project_and_then_the_machine() {
        let instances = json!({
            "off": {"enabled": true, "config": {"enabled": false}}, "plain": {"driver": "codex"}, "shy": {"driver": "cursor"},
        });
        let machine =
            json!({"defaultModelSelection": on("codex", "machine"), "providerInstances": instances});
        let own = |model: Value| json!({"projectSettingsOverrides": {"p": {"defaultModelSelection": model}}});
        for (changes, expected) in [
            (json!({}), Ok("older")),
            (json!({"projectSettingsFolded": true}), Ok("machine")),
            (own(on("plain", "own")), Ok("own")),
            (own(on("off", "own")), Ok("machine")),
            (own(on("shy", "own")), Ok("machine")),
            (own(on("unknown", "own")), Ok("machine")),
            (own(Value::Null), Err(Code::ModelRequired)),
            (json!({"providers": {"codex": {"enabled": false}}}), Err(Code::ModelDisabled)),
            (json!({"projectSettingsFolded": true, "defaultModelSelection": null}), Err(Code::ModelRequired)),
        ] {
            let found = Settings(merge(machine.clone(), changes.clone())).model(&project());
            assert_eq!(
                found.map(|found| found.model).map_err(|error| error.code),
                expected.map(String::from),
                "{changes}"
            );
        }
    }

    #[test]
    fn a_permission_is_never_made_up() {
        let own = |mode: Value| json!({"defaultRuntimeMode": "full-access", "projectSettingsOverrides": {"p": {"defaultRuntimeMode": mode}}});
        let found = |settings| Settings(settings).permission(&project()).ok();
        assert_eq!(found(json!({"defaultRuntimeMode": "full-access"})), Some(Permission::FullAccess));
        assert_eq!(found(own("auto".into())), Some(Permission::Auto));
        assert_eq!([found(own(Value::Null)), found(own("new".into())), found(json!({}))], [None; 3]);
    }
}
