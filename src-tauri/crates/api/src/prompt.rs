//! Prompts: reading one from a file, and the limit on their length.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use serde_json::{Map, Value};

use crate::{
    Code, Error, Result,
    caller::{Caller, Kind},
    config::{Config, Place},
    paths::StateDir,
};

/// The longest message that T3 runs, in UTF-16 units.
pub const LIMIT: usize = 120_000;
/// No file that is longer than this can be within the limit.
const FILE_LIMIT: u64 = 1 << 20;

/// Refuses a message that T3 would accept and then never run.
pub fn check_length(message: &str) -> Result<()> {
    let length = message.encode_utf16().count();
    if length > LIMIT {
        return Err(Error::invalid(format!(
            "The message has {length} characters with its header, and T3 runs at most {LIMIT}. \
             Put the long part in a file and name that file."
        )));
    }
    Ok(())
}

/// Turns `promptFile` into `prompt`. The calling process does this, so that the engine never reads
/// a file that the caller's sandbox forbids.
pub fn load(arguments: &mut Map<String, Value>, caller: &Caller, state: &StateDir) -> Result<()> {
    let name = arguments.get("promptFile").and_then(Value::as_str).map(|name| name.trim().to_owned());
    let Some(name) = name.filter(|_| arguments.get("prompt").is_none_or(Value::is_null)) else {
        return Ok(());
    };
    let text = read(&name, caller, state).map_err(|cause| {
        Error::new(Code::PromptUnreadable, format!("Cannot use {name} as the prompt: {cause}."))
    })?;
    arguments.remove("promptFile");
    arguments.insert("prompt".into(), text.into());
    Ok(())
}

fn read(name: &str, caller: &Caller, state: &StateDir) -> Result<String, Box<dyn std::error::Error>> {
    let path = caller.resolve(name)?;
    // Over MCP, standard input is the protocol itself.
    if caller.kind == Kind::Mcp && !fs::metadata(&path)?.is_file() {
        return Err("it is not a plain file".into());
    }
    if is_private(&path, caller, state) {
        return Err("it lies in a folder that holds credentials".into());
    }
    let source: Box<dyn Read> = if name == "-" && caller.kind != Kind::Mcp {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    if source.take(FILE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > FILE_LIMIT {
        return Err(format!("it is far longer than the {LIMIT} characters that T3 runs").into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
        _ => Err("it is not UTF-8 text".into()),
    }
}

fn is_private(path: &Path, caller: &Caller, state: &StateDir) -> bool {
    let configured = Config::load(caller).map(|config| config.machines).unwrap_or_default().into_iter();
    let homes = configured
        .filter_map(|(_, place)| if let Place::Home { path, .. } = place { Some(path) } else { None });
    let homes = homes.chain([caller.default_home.clone(), caller.user_home.join(".t3")]);
    let mut folders = homes.map(|home| home.join("userdata")).chain([state.path().into()]);
    let real = |path: &Path| fs::canonicalize(path).unwrap_or(path.into());
    let path = real(path);
    folders.any(|folder| path.starts_with(real(&folder)))
}
