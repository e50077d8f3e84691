//! The surroundings of the calling shell, which travel with every request.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Code, Error, Result, agents::FOLDER_VARIABLES, config::Config, paths};

/// Holds tokens, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Caller {
    pub cwd: Option<PathBuf>,
    pub user_home: PathBuf,
    pub config: PathBuf,
    /// The file was named with `--config`, so it must exist.
    pub config_named: bool,
    /// The T3 home given with `--home`.
    pub home: Option<PathBuf>,
    /// The T3 home to use when neither `--home` nor the configuration names one.
    pub default_home: PathBuf,
    /// The values of the `tokenEnv` variables that are set.
    pub tokens: BTreeMap<String, String>,
    pub programs: Programs,
    pub jev_model: Option<String>,
    pub jev_url: Option<String>,
    /// `TYPESAFE_API_KEY`.
    pub jev_key: Option<String>,
    /// `T3CODE_THREAD_ID`, unless the caller has it only from a terminal in T3.
    pub thread_id: Option<String>,
    /// `T3CODE_PROJECT_ROOT`, or else `T3CODE_PROJECT_ID`.
    pub project: Option<String>,
    /// `T3CODE_WORKTREE_PATH`.
    pub worktree: Option<String>,
    pub kind: Kind,
    pub signs: Signs,
    /// The values of [`FOLDER_VARIABLES`] that are set.
    pub agent_folders: BTreeMap<String, PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// It cannot be asked a question, though a person may have started it.
    #[default]
    Script,
    /// At an interactive terminal, outside any agent.
    Person,
    /// In a shell that a coding agent started, which may or may not be one of T3's.
    AgentShell,
    Mcp,
}

/// What the calling process and its request show of who is behind them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Signs {
    /// It has a controlling terminal, wherever its input and output go.
    pub has_terminal: bool,
    /// One of [`AGENT_VARIABLES`] is set.
    pub has_agent_variable: bool,
    /// The agent's own id for the tool call that led here.
    pub call_id: Option<String>,
    /// The agent's own ids for its conversation and, from a subagent, for its parent's.
    pub conversation_ids: Vec<String>,
    /// The request is an MCP tool call, and not one of the gateway's plain HTTP requests.
    #[serde(skip)]
    pub is_tool_call: bool,
    /// The engine takes this from the socket, since a sandbox can have process ids of its own.
    #[serde(skip)]
    pub pid: Option<u32>,
    /// The command that is being called. The engine fills it in.
    #[serde(skip)]
    pub command: String,
}

/// Variables that coding agents set for the programs that they start, or that T3 sets only for agents.
const AGENT_VARIABLES: [&str; 9] = [
    "AI_AGENT",
    "CLAUDECODE",
    "CODEX_THREAD_ID",
    "CODEX_SANDBOX",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "T3_ACP_MCP_ENDPOINT",
    "T3_MCP_URL",
];

/// The key under which an MCP call's metadata travels to the engine, among the arguments.
pub const MCP_META: &str = "_meta";

impl Signs {
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let conversations = ["CODEX_THREAD_ID", "CODEX_SESSION_ID", "CLAUDE_CODE_SESSION_ID"];
        Self {
            has_agent_variable: AGENT_VARIABLES.iter().any(|name| variable(name).is_some()),
            call_id: variable("CODEX_TOOL_CALL_ID"),
            conversation_ids: conversations.into_iter().filter_map(&variable).collect(),
            ..Self::default()
        }
    }

    /// Takes an MCP call's metadata out of its arguments, and keeps the ids that Codex and Claude put there.
    pub fn take_from(&mut self, arguments: &mut Map<String, Value>) {
        let Some(meta) = arguments.shift_remove(MCP_META) else { return };
        let id = |key: &str| meta[key].as_str().map(str::to_owned);
        self.is_tool_call = true;
        self.call_id = id("callId").or(id("claudecode/toolUseId"));
        self.conversation_ids.extend(["threadId", "sessionId"].into_iter().filter_map(id));
    }
}

/// Where the caller's shell would find T3's CLI.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Programs {
    pub path: Option<String>,
    pub t3_cli: Option<PathBuf>,
}

impl Caller {
    /// This process's surroundings, with the values of `--home` and `--config`.
    pub fn here(home: Option<&str>, config: Option<&str>) -> Result<Self> {
        Self::new(home, config, File::open("/dev/tty").is_ok(), paths::variable)
    }

    /// The surroundings of a caller that has these variables and no terminal.
    pub fn from_variables(
        home: Option<&str>,
        config: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        Self::new(home, config, false, variable)
    }

    fn new(
        home: Option<&str>,
        config: Option<&str>,
        has_terminal: bool,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let user_home = paths::user_home()?;
        let cwd = env::current_dir().ok().filter(|cwd| cwd.to_str().is_some());
        let resolve = |path: Option<&str>| {
            path.map(|path| paths::absolute(path.trim(), &user_home, cwd.as_deref())).transpose()
        };
        let config_folder =
            resolve(variable("XDG_CONFIG_HOME").as_deref())?.unwrap_or(user_home.join(".config"));
        let signs = Signs { has_terminal, ..Signs::from_variables(&variable) };
        // T3 also sets the variable in its own terminals, from where programs such as tmux inherit it.
        let is_in_terminal = variable("TERM_PROGRAM").is_some_and(|program| program == "t3code")
            || (signs.has_terminal && !signs.has_agent_variable);
        let thread_id = variable("T3CODE_THREAD_ID").filter(|_| !is_in_terminal);
        let mut caller = Self {
            config: resolve(config)?.unwrap_or(config_folder.join("t3threads/config.json")),
            config_named: config.is_some(),
            home: resolve(home)?,
            default_home: resolve(variable("T3CODE_HOME").as_deref())?.unwrap_or(user_home.join(".t3")),
            tokens: BTreeMap::new(),
            programs: Programs {
                path: variable("PATH"),
                t3_cli: resolve(variable("T3CODE_CLI_PATH").as_deref())?,
            },
            agent_folders: FOLDER_VARIABLES
                .iter()
                .filter_map(|&name| Some((name.into(), resolve(variable(name).as_deref()).ok()??)))
                .collect(),
            jev_model: variable("T3THREADS_JEV_MODEL"),
            jev_url: variable("T3THREADS_JEV_URL"),
            jev_key: variable("TYPESAFE_API_KEY"),
            project: variable("T3CODE_PROJECT_ROOT").or_else(|| variable("T3CODE_PROJECT_ID")),
            worktree: variable("T3CODE_WORKTREE_PATH"),
            kind: match io::stdin().is_terminal() && io::stderr().is_terminal() {
                _ if signs.has_agent_variable || thread_id.is_some() => Kind::AgentShell,
                true => Kind::Person,
                false => Kind::Script,
            },
            thread_id,
            signs,
            cwd,
            user_home,
        };
        // The engine reads it again and again, which a pipe cannot bear.
        if caller.config.metadata().is_ok_and(|file| !file.is_file()) {
            let message =
                format!("{} is not a plain file. Save the configuration in one.", caller.config.display());
            return Err(Error::new(Code::InvalidConfig, message));
        }
        // The engine reads the file too, and reports what is wrong with it.
        for name in Config::load(&caller).unwrap_or_default().token_variables() {
            caller.tokens.extend(variable(&name).map(|token| (name, token)));
        }
        Ok(caller)
    }

    /// Only what decides the caller's machines and models. It holds no token or key, so it can be stored.
    pub fn surroundings(&self) -> Self {
        Self {
            cwd: None,
            tokens: BTreeMap::new(),
            jev_key: None,
            thread_id: None,
            project: None,
            worktree: None,
            kind: Kind::Script,
            signs: Signs::default(),
            ..self.clone()
        }
    }

    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        paths::absolute(path, &self.user_home, self.cwd.as_deref())
    }

    pub fn config_folder(&self) -> Option<&Path> {
        self.config.parent()
    }
}
