//! The rules in Claude Code's settings that let it call our reading tools without asking.

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstRootNode};
use t3threads_api::{command::Effect, commands::COMMANDS, more::MORE};

use crate::{Cause, NAME, entry::json};

const SECTION: &str = "permissions";
const LIST: &str = "allow";

/// Each tool is named, so that one that writes or costs model calls is never allowed along with them.
fn ours() -> Vec<String> {
    let reading =
        COMMANDS.iter().chain([&MORE]).filter(|tool| tool.effect == Effect::Reads && tool.power.is_none());
    reading.map(|tool| format!("mcp__{NAME}__{}", tool.name)).collect()
}

fn list(root: &CstRootNode) -> Option<CstArray> {
    root.object_value()?.object_value(SECTION)?.array_value(LIST)
}

fn rule(element: &CstNode) -> Option<String> {
    element.as_string_lit()?.decoded_value().ok()
}

/// Those of our rules that the file has, one a line.
pub fn read(text: &str) -> Result<Option<String>, Cause> {
    let root = json::parse([SECTION, LIST], text)?;
    let present: Vec<_> =
        list(&root).iter().flat_map(CstArray::elements).filter_map(|it| rule(&it)).collect();
    let lines = ours().into_iter().filter(|rule| present.contains(rule)).map(|rule| rule + "\n");
    Ok(Some(lines.collect::<String>()).filter(|lines| !lines.is_empty()))
}

pub fn write(text: &str) -> Result<String, Cause> {
    let root = json::parse([SECTION, LIST], text)?;
    let allowed = root
        .object_value_or_create()
        .and_then(|top| top.object_value_or_create(SECTION)?.array_value_or_create(LIST))
        .ok_or_else(|| format!("it has no list at `{SECTION}.{LIST}`"))?;
    let present: Vec<_> = allowed.elements().iter().filter_map(rule).collect();
    if present.is_empty() {
        allowed.ensure_multiline();
    }
    for missing in ours().into_iter().filter(|rule| !present.contains(rule)) {
        allowed.append(CstInputValue::String(missing));
    }
    Ok(root.to_string())
}

pub fn remove(text: &str) -> Result<String, Cause> {
    let (root, ours) = (json::parse([SECTION, LIST], text)?, ours());
    for element in list(&root).iter().flat_map(CstArray::elements) {
        if rule(&element).is_some_and(|rule| ours.contains(&rule)) {
            element.remove();
        }
    }
    // A list or a section that is now empty goes too, unless it holds a comment.
    let top = root.object_value();
    let section = top.as_ref().and_then(|top| top.object_value(SECTION));
    for property in
        [section.and_then(|it| it.get(LIST)), top.and_then(|it| it.get(SECTION))].into_iter().flatten()
    {
        let value = property.value().map(|value| value.to_string()).unwrap_or_default();
        if matches!(&*value.split_whitespace().collect::<String>(), "[]" | "{}") {
            property.remove();
        }
    }
    Ok(root.to_string())
}
