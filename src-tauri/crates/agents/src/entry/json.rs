//! The entry in a JSON file, which may have comments.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{Entry, Format};
use crate::{Cause, NAME};

fn key(format: Format) -> &'static str {
    if format == Format::OpenCode { "mcp" } else { "mcpServers" }
}

/// `path` leads to the value that will be read or edited.
pub fn parse(path: [&str; 2], text: &str) -> Result<CstRootNode, Cause> {
    let root = CstRootNode::parse(text, &Default::default())
        .map_err(|error| format!("line {} is not valid JSON", error.line_display()))?;
    // We would edit the first of two keys, and the agent would read the last.
    let mut within = root.object_value();
    for key in path {
        let names =
            within.iter().flat_map(CstObject::properties).filter_map(|it| it.name()?.decoded_value().ok());
        if names.filter(|name| name == key).count() > 1 {
            return Err(format!("it has `{key}` twice").into());
        }
        within = within.and_then(|object| object.object_value(key));
    }
    Ok(root)
}

pub fn read(format: Format, text: &str) -> Result<Option<Entry>, Cause> {
    let root = parse([key(format), NAME], text)?;
    let found = root.object_value().and_then(|top| top.object_value(key(format))?.get(NAME)?.value());
    let Some(found) = found else { return Ok(None) };
    let entry: Value = jsonc_parser::parse_to_serde_value(&found.to_string(), &Default::default())?;
    // OpenCode has no `args`, and ignores any that were copied from another agent's file.
    let arguments = if format == Format::OpenCode { &Value::Null } else { &entry["args"] };
    let words = [&entry["command"], arguments]
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let variables = [&entry["env"], &entry["environment"]].into_iter().filter_map(Value::as_object).flatten();
    Ok(Some(Entry {
        command: words.filter_map(Value::as_str).map(String::from).collect(),
        forwarded: Vec::new(),
        variables: variables
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
            .collect(),
        disabled: entry["enabled"] == false || entry["disabled"] == true,
    }))
}

pub fn write(format: Format, text: &str, wanted: &Entry) -> Result<String, Cause> {
    let root = parse([key(format), NAME], text)?;
    let entry = root
        .object_value_or_create()
        .and_then(|top| top.object_value_or_create(key(format))?.object_value_or_create(NAME))
        .ok_or_else(|| format!("it has no object at `{}.{NAME}`", key(format)))?;
    let list =
        |words: &[String]| CstInputValue::Array(words.iter().cloned().map(CstInputValue::String).collect());
    let text = |text: &str| CstInputValue::String(text.into());
    if format == Format::OpenCode {
        set(&entry, "type", text("local"));
        set(&entry, "command", list(&wanted.command));
    } else {
        set(&entry, "type", text("stdio"));
        set(&entry, "command", text(&wanted.command[0]));
        set(&entry, "args", list(&wanted.command[1..]));
    }
    Ok(root.to_string())
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}

pub fn remove(format: Format, text: &str) -> Result<String, Cause> {
    let root = parse([key(format), NAME], text)?;
    if let Some(property) = root.object_value().and_then(|top| top.get(key(format)))
        && let Some(servers) = property.object_value()
        && let Some(entry) = servers.get(NAME)
    {
        entry.remove();
        if servers.to_string().trim_matches(['{', '}']).trim().is_empty() {
            property.remove();
        }
    }
    Ok(root.to_string())
}
