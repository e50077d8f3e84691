//! The Codex CLI with its tools turned off.

use std::{fs, path::Path};

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result};
use t3threads_t3::overlap::TextModel;

use super::{
    program::{Program, words},
    text::Reply,
};

/// Without this feature Codex has no shell of any kind.
const SHELL: &str = "shell_tool";
/// These decide only how Codex signs in and reaches its service.
const HARMLESS: [&str; 7] = [
    "enable_request_compression",
    "fast_mode",
    "respect_system_proxy",
    "secret_auth_storage",
    "system_proxy_fallback",
    "ultrafast_mode",
    "use_agent_identity",
];
const SETTINGS: [&str; 6] = [
    "web_search=\"disabled\"",
    "approval_policy=\"never\"",
    "project_doc_max_bytes=0",
    "notify=[]",
    "skills.include_instructions=false",
    "developer_instructions=\"\"",
];
/// Takes the place of Codex's instructions for coding, and of any that the user has put in their place.
const INSTRUCTIONS: &str = "You read the material in the user's message, and answer its question as JSON.";

/// Some models get subagents and questions for the user whatever the features say.
const TOOL_SETTINGS: [&str; 2] =
    ["agents.enabled=false", "tools.experimental_request_user_input.enabled=false"];
/// Leaves Codex with no machine to read, write or run anything on.
pub const NO_ENVIRONMENT: (&str, &str) = ("CODEX_EXEC_SERVER_URL", "none");

/// Each line has a name, a stage and whether the feature is on.
fn features(listing: &str) -> impl Iterator<Item = (&str, bool)> {
    listing.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "removed", _] => None,
        [name, .., state] => Some((name, state.parse().ok()?)),
        _ => None,
    })
}

/// Codex refuses a feature that it does not know, and each version adds tools. So it is asked what it
/// has, and all that is on is turned off.
pub async fn arguments(program: &Program, model: &TextModel, folder: &Path) -> Result<Vec<String>> {
    let list = async |more: &[String]| program.tell(folder, &[&words("features list"), more].concat()).await;
    let mut off = Vec::from(TOOL_SETTINGS.map(|setting| format!("--config={setting}")));
    let listing = list(&off).await?;
    let on = features(&listing).filter(|(name, on)| *on && !HARMLESS.contains(name));
    off.extend(on.map(|(name, _)| format!("--disable={name}")));
    let servers = [words("mcp list --json"), off.clone()].concat();
    let (listing, servers) = tokio::join!(list(&off), program.tell(folder, &servers));
    if !features(&listing?).any(|feature| feature == (SHELL, false)) {
        let name = program.path.display();
        let message = format!("`{name}` cannot turn its shell off, so it is shown no thread. Update Codex.");
        return Err(Error::new(Code::TextProviderUnsupported, message));
    }
    let servers: Vec<Value> = serde_json::from_str(&servers?).map_err(|_| {
        program.failed(Code::TextMcpConfig, "did not list its MCP servers, so they cannot be turned off")
    })?;
    // A JSON string is a TOML string too, so any name will do.
    let servers: Vec<_> =
        servers.iter().map(|server| format!("{}={{enabled=false}}", server["name"])).collect();
    let effort = model.option("reasoningEffort").as_str().unwrap_or("low");
    let tier = model.option("serviceTier").as_str().or((*model.option("fastMode") == true).then_some("fast"));
    let settings = SETTINGS
        .map(String::from)
        .into_iter()
        .chain([
            format!("model_reasoning_effort={}", json!(effort)),
            format!("mcp_servers={{{}}}", servers.join(",")),
        ])
        .chain(tier.filter(|tier| *tier != "default").map(|tier| format!("service_tier={}", json!(tier))));
    let mut arguments = words("exec --ephemeral --skip-git-repo-check --sandbox read-only --json");
    arguments.push(format!("--model={}", model.selection.model));
    arguments.extend(settings.map(|setting| format!("--config={setting}")).chain(off));
    Ok(arguments)
}

pub async fn ask(
    program: &Program,
    arguments: &[String],
    folder: &Path,
    prompt: &str,
    schema: &Value,
) -> Result<Reply> {
    let [schema_file, answer_file, instructions_file] =
        ["schema.json", "answer.json", "instructions.md"].map(|name| folder.join(name));
    fs::write(&instructions_file, INSTRUCTIONS).map_err(|error| Error::state(folder, error))?;
    let instructions =
        format!("--config=model_instructions_file={}", json!(instructions_file.to_string_lossy()));
    fs::write(&schema_file, schema.to_string()).map_err(|error| Error::state(folder, error))?;
    let (schema_file, answer) = (schema_file.to_string_lossy(), answer_file.to_string_lossy());
    let own = ["--output-schema", &schema_file, "--output-last-message", &answer, &instructions, "-"]
        .map(String::from);
    let output = program.run(folder, &[arguments, &own].concat(), prompt).await?;
    let events: Vec<Value> = output.text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let last = |kind: &str| events.iter().rfind(|event| event["type"] == kind);
    let said = last("turn.failed").and_then(|event| event["error"]["message"].as_str());
    if let Some(cause) = said.map(|said| format!("failed: {said}")).or(output.failure) {
        return Err(program.failed(Code::ModelFailed, &cause));
    }
    let answer = fs::read(&answer_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok(Reply {
        answer: answer.unwrap_or_default(),
        usage: last("turn.completed").map(|event| event["usage"].clone()),
    })
}
