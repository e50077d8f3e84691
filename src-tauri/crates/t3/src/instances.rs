//! The provider instances in a T3 home's settings file, which can be read while T3 is closed.

use std::{collections::BTreeMap, io, path::Path};

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result};

use crate::{json::Fields, settings::Settings};

/// Each has an instance of its own name, unless the settings define one.
const BUILT_IN: [&str; 5] = ["codex", "claudeAgent", "cursor", "grok", "opencode"];

pub struct Instance {
    pub driver: String,
    pub enabled: bool,
    /// The provider's program, if the user named one.
    pub program: Option<String>,
    /// T3 installs the program by itself.
    pub is_managed: bool,
    /// The home that T3 gives the provider, as the user typed it.
    pub home: Option<String>,
    /// What T3 adds to the provider's environment. Sensitive values are not in the file.
    pub variables: BTreeMap<String, String>,
}

pub fn in_home(home: &Path) -> Result<Vec<Instance>> {
    let file = home.join("userdata/settings.json");
    let unreadable = |cause: &str| {
        let message =
            format!("Cannot read T3's settings in {}: {cause}. Save them again in T3.", file.display());
        Error::new(Code::SetupFailed, message)
    };
    let stored: Value = match crate::json::file(&file) {
        Ok(text) => jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .map_err(|_| unreadable("they are not JSON"))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Value::Null,
        Err(error) => return Err(unreadable(&error.to_string())),
    };
    let mut all = stored["providerInstances"].as_object().cloned().unwrap_or_default();
    // T3's other providers are off until the user turns them on.
    let listed = stored["providers"].as_object().into_iter().flatten();
    let turned_on = listed.filter(|(_, config)| config.flag("enabled")).map(|(driver, _)| driver.as_str());
    for driver in BUILT_IN.into_iter().chain(turned_on) {
        all.entry(driver).or_insert_with(|| json!({"driver": driver, "config": stored["providers"][driver]}));
    }
    let settings = Settings(json!({"providerInstances": all}));
    Ok(all.iter().map(|(id, instance)| read(instance, settings.is_enabled(id))).collect())
}

fn read(instance: &Value, enabled: bool) -> Instance {
    let text = |of: &Value, key| of.str(key).map(str::trim).filter(|text| !text.is_empty()).map(String::from);
    let config = &instance["config"];
    // A shadow home holds only Codex's sign-in. T3 links the rest to the shared home.
    let shared = text(config, "shadowHomePath").map(|_| "~/.codex".into());
    let variables = instance["environment"].as_array().into_iter().flatten();
    Instance {
        driver: text(instance, "driver").unwrap_or_default(),
        enabled,
        program: text(config, "binaryPath"),
        is_managed: config["setupMode"] == "managed",
        home: text(config, "homePath").or(shared),
        variables: variables.filter_map(|entry| text(entry, "name").zip(text(entry, "value"))).collect(),
    }
}
