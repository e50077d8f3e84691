//! Prompts: reading one from a file, and the limit on their length.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use crate::{
    Code, Error, Result,
    caller::{Caller, Kind},
    paths::{self, StateDir},
};

/// The longest message that T3 runs, in UTF-16 units.
pub const LIMIT: usize = 120_000;
/// In MiB. No file that is longer than this can be within the limit.
const FILE_LIMIT: u64 = 1;
/// Files that lie only in a state directory or in T3's `userdata`.
const PRIVATE_MARKS: [&str; 3] = ["t3threads.db", "environment-id", "clerk-tokens.json"];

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

/// Turns `promptFile` into `prompt`. The calling process does this, so that a sandbox around it holds.
pub fn load(arguments: &mut Map<String, Value>, caller: &Caller, state: &StateDir) -> Result<()> {
    let name = arguments.get("promptFile").and_then(Value::as_str).map(|name| name.trim().to_owned());
    let Some(name) = name.filter(|_| arguments.get("prompt").is_none_or(Value::is_null)) else {
        return Ok(());
    };
    let mut text = read(&name, caller, state).map_err(|cause| {
        Error::new(Code::PromptUnreadable, format!("Cannot use {name} as the prompt: {cause}."))
    })?;
    // A dry run gives its prompt back. A blank one stays, for the engine to refuse.
    if is_agent(caller) && arguments.get("dryRun") == Some(&Value::Bool(true)) && !text.trim().is_empty() {
        check_length(&text)?;
        text = format!("(the text of {name})");
    }
    arguments.remove("promptFile");
    arguments.insert("prompt".into(), text.into());
    Ok(())
}

fn is_agent(caller: &Caller) -> bool {
    matches!(caller.kind, Kind::Mcp | Kind::AgentShell)
}

fn read(name: &str, caller: &Caller, state: &StateDir) -> Result<String, Box<dyn std::error::Error>> {
    // Over MCP, standard input is the protocol itself.
    let text = if matches!(name, "-" | "/dev/stdin") && caller.kind != Kind::Mcp {
        paths::read_text(io::stdin(), FILE_LIMIT)?
    } else {
        let mut path = caller.resolve(name)?;
        if is_agent(caller) {
            path = file_for_agent(&path, caller)?;
        }
        if is_private(&path, state) {
            return Err("it lies in a folder that holds credentials".into());
        }
        paths::read_text(File::open(path)?, FILE_LIMIT)?
    };
    if text.contains('\0') {
        return Err("it is not UTF-8 text".into());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The real path of a file that an agent may send. An MCP server runs outside the agent's sandbox, and so
/// does a command that the user has allowed, so only what any sandbox lets an agent read is taken.
fn file_for_agent(path: &Path, caller: &Caller) -> Result<PathBuf, &'static str> {
    // The answer is the same for a file that does not exist, or it would tell which files do.
    const ELSEWHERE: &str = "there is no such file in your checkout or a temporary folder, which is where an \
                             agent's prompt file must lie. Pass the text as `prompt`";
    let real = fs::canonicalize(path).map_err(|_| ELSEWHERE)?;
    let home = fs::canonicalize(&caller.user_home).unwrap_or(caller.user_home.clone());
    let inside = agents_folders(caller)
        // Neither an agent that starts in the home folder nor a repository of dotfiles opens up that folder.
        .filter(|folder| folder.parent().is_some() && !(home.starts_with(folder) && real.starts_with(&home)))
        .find_map(|folder| real.strip_prefix(folder).ok())
        .ok_or(ELSEWHERE)?;
    // Files such as `.env` and `.git/config` hold credentials, and are what sandboxes deny within a checkout.
    if is_hidden(inside) {
        return Err(
            "an agent cannot send a hidden file, or one in a hidden folder. Pass the text as `prompt`",
        );
    }
    match fs::metadata(&real).map_err(|_| ELSEWHERE)? {
        file if !file.is_file() => Err("it is not a plain file"),
        file if file.nlink() > 1 => Err("it is a hard link, so it may be a file from elsewhere"),
        _ => Ok(real),
    }
}

/// The real paths of the agent's checkout and of the temporary folders.
fn agents_folders(caller: &Caller) -> impl Iterator<Item = PathBuf> {
    let real = |folder: &Path| fs::canonicalize(folder).ok();
    let cwd = caller.cwd.as_deref().and_then(real);
    let repository =
        |cwd: &PathBuf| cwd.ancestors().find(|folder| folder.join(".git").exists()).and_then(real);
    let (checkout, temporary) = (cwd.as_ref().and_then(repository), real(&env::temp_dir()));
    let folders = if caller.kind == Kind::Mcp {
        [checkout, cwd, temporary]
    } else {
        // A command chooses its own folder and `TMPDIR`. A repository in a hidden folder may be a store of
        // passwords, but T3's worktrees lie in one too. macOS keeps each user's temporary folder in one place.
        let home = real(&caller.user_home).unwrap_or_default();
        let is_open = |folder: &PathBuf| {
            folder.join(".git").is_file() || !is_hidden(folder.strip_prefix(&home).unwrap_or(folder))
        };
        [
            checkout.filter(is_open),
            None,
            temporary.filter(|folder| folder.starts_with("/private/var/folders")),
        ]
    };
    folders.into_iter().chain([real(Path::new("/tmp"))]).flatten()
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// Such a folder is known by what it holds, since it can have many paths and no configuration need name it.
fn is_private(path: &Path, state: &StateDir) -> bool {
    let real = |path: &Path| fs::canonicalize(path).unwrap_or(path.into());
    let path = real(path);
    path.starts_with(real(state.path()))
        || path.ancestors().any(|folder| PRIVATE_MARKS.iter().any(|mark| folder.join(mark).is_file()))
}
