//! The agents that T3 can run, and where each keeps its files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use t3threads_api::agents::Part;

use crate::{NAME, entry::Format};

#[derive(PartialEq)]
pub struct Agent {
    /// As `--agent` takes it.
    pub name: &'static str,
    /// T3's name for it.
    pub(crate) driver: &'static str,
    /// Its program's usual name.
    pub(crate) program: &'static str,
    /// Its usual home, within the user's.
    pub(crate) folder: &'static str,
    /// The variable that moves its home, and the home's place within that variable's folder.
    pub(crate) variable: Option<(&'static str, &'static str)>,
    pub(crate) format: Format,
    /// The file that lists its MCP servers, within its home and within a project.
    servers: (&'static str, &'static str),
}

const CODEX: Agent = Agent {
    name: "codex",
    driver: "codex",
    program: "codex",
    folder: ".codex",
    variable: Some(("CODEX_HOME", "")),
    format: Format::Codex,
    servers: ("config.toml", ".codex/config.toml"),
};
const CLAUDE: Agent = Agent {
    name: "claude-code",
    driver: "claudeAgent",
    program: "claude",
    folder: ".claude",
    variable: Some(("CLAUDE_CONFIG_DIR", "")),
    format: Format::Json,
    servers: (".claude.json", ".mcp.json"),
};
const CURSOR: Agent = Agent {
    name: "cursor",
    driver: "cursor",
    program: "cursor-agent",
    folder: ".cursor",
    variable: None,
    format: Format::Json,
    servers: ("mcp.json", ".cursor/mcp.json"),
};
const GROK: Agent = Agent {
    name: "grok",
    driver: "grok",
    program: "grok",
    folder: ".grok",
    variable: Some(("GROK_HOME", "")),
    format: Format::Toml,
    servers: ("config.toml", ".grok/config.toml"),
};
const OPENCODE: Agent = Agent {
    name: "opencode",
    driver: "opencode",
    program: "opencode",
    folder: ".config/opencode",
    variable: Some(("XDG_CONFIG_HOME", "opencode")),
    format: Format::OpenCode,
    servers: ("opencode.json", "opencode.json"),
};

pub static AGENTS: [Agent; 5] = [CODEX, CLAUDE, CURSOR, GROK, OPENCODE];

/// A place from which one agent reads its configuration.
pub struct Home {
    pub agent: &'static Agent,
    pub folder: PathBuf,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// What the agent uses when nothing says otherwise.
    Usual,
    Custom,
    /// The folder is a project's.
    Project,
}

impl Home {
    /// Where a part belongs. Some agents have no file for standing instructions.
    pub fn file(&self, part: Part, user_home: &Path) -> Option<PathBuf> {
        match part {
            Part::Server => Some(self.servers()),
            Part::Skill => Some(self.skill(user_home)),
            Part::Note => self.instructions(),
            // Codex goes by the tools' hints, and T3 gives OpenCode rules of its own for each session.
            Part::Permissions => (*self.agent == CLAUDE).then(|| self.folder.join("settings.json")),
        }
    }

    pub fn servers(&self) -> PathBuf {
        let (own, in_project) = self.agent.servers;
        let file = match self.reach {
            Reach::Project => self.folder.join(in_project),
            // Claude Code keeps this one beside its usual home, but inside any other.
            Reach::Usual if *self.agent == CLAUDE => self.folder.with_file_name(own),
            _ => self.folder.join(own),
        };
        let commented = Some(file.with_extension("jsonc")).filter(|_| *self.agent == OPENCODE);
        commented.filter(|file| file.exists()).unwrap_or(file)
    }

    fn skill(&self, user_home: &Path) -> PathBuf {
        let within = |folder: &Path| folder.join("skills").join(NAME).join("SKILL.md");
        if self.reach == Reach::Project {
            return within(&self.folder.join(if *self.agent == CLAUDE { CLAUDE.folder } else { ".agents" }));
        }
        // Codex also reads the folder that `npx skills add` fills, and would list the skill twice.
        let (own, shared) = (within(&self.folder), within(&user_home.join(".agents")));
        if *self.agent == CODEX && shared.exists() && !own.exists() { shared } else { own }
    }

    fn instructions(&self) -> Option<PathBuf> {
        let (common, overriding) = (self.folder.join("AGENTS.md"), self.folder.join("AGENTS.override.md"));
        let has_text = |file: &Path| fs::read(file).is_ok_and(|text| !text.trim_ascii().is_empty());
        match *self.agent {
            CLAUDE => Some(self.folder.join("CLAUDE.md")),
            CODEX if has_text(&overriding) => Some(overriding),
            CURSOR => None,
            // A new file would hide the CLAUDE.md that OpenCode reads in its absence.
            OPENCODE => common.exists().then_some(common),
            _ => Some(common),
        }
    }
}
