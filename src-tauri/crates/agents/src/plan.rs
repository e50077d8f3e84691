//! What has to change in the agents' files, and changing it.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use similar::{ChangeTag, TextDiff};
use t3threads_api::{
    Code, Error, Result, Time,
    agents::{AgentHome, Edit, FileChange, Part, Report, SKILL},
    caller::Caller,
    config::Config,
    paths::{self, StateDir},
};

use crate::{
    Cause, NAME,
    agent::{AGENTS, Agent, Home, Reach},
    entry::{Entry, Format},
    file::{Lock, TextFile},
    homes::{self, Found},
    note, permissions,
};

/// What the MCP server needs of an agent's environment: who calls, where our files are, and how to
/// start the app on the user's desktop.
const VARIABLES: &[&str] = &[
    "T3CODE_THREAD_ID",
    "T3CODE_HOME",
    "T3CODE_CLI_PATH",
    "T3CODE_PROJECT_ID",
    "T3CODE_PROJECT_ROOT",
    "T3CODE_WORKTREE_PATH",
    StateDir::VARIABLE,
    "T3THREADS_JEV_MODEL",
    "T3THREADS_JEV_URL",
    "TYPESAFE_API_KEY",
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "SSH_CONNECTION",
];

#[derive(Default)]
pub struct Wish {
    pub parts: Vec<Part>,
    /// Empty for those that T3 uses.
    pub agents: Vec<&'static Agent>,
    /// The MCP server's program and arguments.
    pub command: Vec<String>,
    /// The user gave that command, so it also replaces arguments of their own.
    pub command_given: bool,
    /// A project to change, instead of the agents' homes.
    pub project: Option<PathBuf>,
    pub remove: bool,
}

/// The command that starts `program` as the caller's MCP server, from any folder and with any `PATH`.
pub fn server_command(program: &Path, caller: &Caller) -> Result<Vec<String>> {
    let failed = |message: String| Error::new(Code::SetupFailed, message);
    let program = program.canonicalize().map_err(|error| {
        failed(format!("Cannot find {}: {error}. Install t3threads again.", program.display()))
    })?;
    t3threads_api::paths::check_installed(&program, Code::SetupFailed)?;
    let mut command = vec![program.display().to_string(), "--mcp".into()];
    for (flag, path) in
        [("--home", caller.home.as_ref()), ("--config", caller.config_named.then_some(&caller.config))]
    {
        command.extend(path.into_iter().flat_map(|path| [flag.into(), path.display().to_string()]));
    }
    Ok(command)
}

pub(crate) fn forwarded(caller: &Caller) -> Result<Vec<String>> {
    let tokens = Config::load(caller)?.token_variables();
    Ok(VARIABLES.iter().map(|&name| name.into()).chain(tokens).collect())
}

pub struct Plan {
    pub report: Report,
    wish: Wish,
    forwarded: Vec<String>,
    /// One for each of the report's changes.
    targets: Vec<Target>,
}

struct Target {
    path: PathBuf,
    part: Part,
    format: Format,
}

/// One file's new text, with our part of it before and after.
struct Draft {
    text: String,
    before: Option<String>,
    after: Option<String>,
}

impl Plan {
    /// Only reads.
    pub fn make(caller: &Caller, wish: Wish) -> Result<Self> {
        let Found { homes, problems, skipped } = homes::find(caller, &wish.agents, wish.remove)?;
        let homes = match &wish.project {
            Some(folder) => AGENTS
                .iter()
                .filter(|agent| homes.iter().any(|home| home.agent == *agent))
                .map(|agent| Home { agent, folder: folder.clone(), reach: Reach::Project })
                .collect(),
            None => homes,
        };
        let shown =
            |home: &Home| AgentHome { agent: home.agent.name.into(), path: paths::shown(&home.folder) };
        let report =
            Report { homes: homes.iter().map(shown).collect(), problems, skipped, ..Report::default() };
        let mut plan = Self { report, wish, forwarded: forwarded(caller)?, targets: Vec::new() };
        // People link one instruction file or skills folder into several homes.
        let mut seen = HashSet::new();
        for home in &homes {
            for part in plan.wish.parts.clone() {
                let Some(path) = home.file(part, &caller.user_home) else { continue };
                let target = Target { path, part, format: home.agent.format };
                let draft =
                    TextFile::read(&target.path).and_then(|file| match seen.insert(file.real.clone()) {
                        true => plan.draft(&target, &file),
                        false => Ok(None),
                    });
                match draft {
                    Ok(Some(draft)) => {
                        plan.report.changes.push(describe(&target, &draft));
                        plan.targets.push(target);
                    }
                    Ok(None) => {}
                    Err(cause) => plan.report.problems.push(problem(&target, &cause)),
                }
            }
        }
        Ok(plan)
    }

    /// A file that cannot be changed becomes a problem, and does not hold up the others.
    pub fn apply(mut self, state: &StateDir) -> Report {
        let mut report = std::mem::take(&mut self.report);
        for (target, change) in self.targets.iter().zip(std::mem::take(&mut report.changes)) {
            match self.change(target, state) {
                Ok(backup) => report.changes.push(FileChange { backup: backup.map(paths::shown), ..change }),
                Err(cause) => report.problems.push(problem(target, &cause)),
            }
        }
        Report { applied: true, ..report }
    }

    /// Reads the file anew, since an agent may have written to it while the user was being asked.
    fn change(&self, target: &Target, state: &StateDir) -> Result<Option<PathBuf>, Cause> {
        let _lock = Lock::take(&target.path)?;
        let file = TextFile::read(&target.path)?;
        let Some(draft) = self.draft(target, &file)? else { return Ok(None) };
        let is_ours = |before: &String| before == SKILL || *before == note::ours();
        let backup =
            draft.before.filter(|before| !is_ours(before)).map(|_| back_up(&file, state)).transpose()?;
        if draft.text.is_empty() && !target.path.is_symlink() {
            fs::remove_file(&file.real)?;
            if target.part == Part::Skill {
                // Fails if the user keeps more there.
                let _ = fs::remove_dir(target.path.with_file_name(""));
            }
        } else {
            file.write(&draft.text)?;
        }
        Ok(backup)
    }

    /// Gives nothing if the file is as it should be.
    fn draft(&self, target: &Target, file: &TextFile) -> Result<Option<Draft>, Cause> {
        let (old, remove) = (&file.text, self.wish.remove);
        let (text, before, after) = match target.part {
            Part::Skill => {
                let after = (!remove).then(|| SKILL.to_owned());
                (after.clone().unwrap_or_default(), Some(old.clone()).filter(|old| !old.is_empty()), after)
            }
            Part::Note if remove => (note::remove(old)?, note::read(old)?, None),
            Part::Note => (note::write(old)?, note::read(old)?, Some(note::ours())),
            Part::Permissions => {
                let text = if remove { permissions::remove(old)? } else { permissions::write(old)? };
                let after = permissions::read(&text)?;
                (text, permissions::read(old)?, after)
            }
            Part::Server => {
                let entry = target.format.read(old)?;
                let before = entry.as_ref().map(Entry::shown);
                if remove {
                    (target.format.remove(old)?, before, None)
                } else {
                    let wanted = self.entry(target.format, entry)?;
                    (target.format.write(old, &wanted)?, before, Some(wanted.shown()))
                }
            }
        };
        if before == after {
            return Ok(None);
        }
        file.check_writable()?;
        Ok(Some(Draft { text, before, after }))
    }

    fn entry(&self, format: Format, old: Option<Entry>) -> Result<Entry, Cause> {
        if old.as_ref().is_some_and(|old| old.command.is_empty()) {
            return Err("its `t3threads` server has no command; delete that entry to get ours".into());
        }
        let (mut entry, ours) = (old.unwrap_or_default(), &self.wish.command);
        // Options that the user gave to some t3threads, such as --config, are meant for this one too.
        let keeps_arguments = !self.wish.command_given
            && ours.len() == 2
            && entry.command.first().is_some_and(|program| Path::new(program).ends_with(NAME))
            && entry.command.contains(&ours[1]);
        if keeps_arguments {
            entry.command[0].clone_from(&ours[0]);
        } else {
            entry.command.clone_from(ours);
        }
        for name in self.forwarded.iter().filter(|_| format == Format::Codex) {
            if !entry.forwarded.contains(name) {
                entry.forwarded.push(name.clone());
            }
        }
        Ok(entry)
    }
}

/// Shows our part alone: the lines around it may hold other servers' keys.
fn describe(target: &Target, Draft { before, after, .. }: &Draft) -> FileChange {
    let action = match (before, after) {
        (None, _) => Edit::Add,
        (_, None) => Edit::Remove,
        _ => Edit::Update,
    };
    let [before, after] = [before, after].map(|text| text.as_deref().unwrap_or_default());
    let diff = TextDiff::from_lines(before, after);
    let lines =
        diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal && target.part != Part::Skill);
    FileChange {
        file: paths::shown(&target.path),
        part: target.part,
        action,
        diff: lines.map(|line| format!("{} {}", line.tag(), line.value().trim_end())).collect(),
        backup: None,
    }
}

fn back_up(file: &TextFile, state: &StateDir) -> Result<PathBuf, Cause> {
    state.create()?;
    paths::create_folder(&state.replaced())?;
    let name = file.real.file_name().unwrap_or_default().display();
    let (prefix, suffix) = (format!("{:.10}-", Time::now().to_string()), format!("-{name}"));
    let copy = tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(state.replaced())?;
    fs::write(&copy, &file.stored)?;
    copy.as_file().sync_all()?;
    Ok(copy.keep()?.1)
}

fn problem(target: &Target, cause: &Cause) -> String {
    format!("{} is left as it is: {cause}. Mend that, then set up again.", paths::shown(&target.path))
}
