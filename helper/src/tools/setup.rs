//! `setup`, and `mcp` and `skills`, which do single parts of it.

use clap::{Arg, ArgAction, ArgMatches, Command};
use console::style;
use serde::{Deserialize, Serialize};
use serde_json::json;
use t3threads_agents::{AGENTS, Agent, Plan, Wish, server_command};
use t3threads_api::{
    Code, Error, Result,
    agents::{Edit, Part, Report, SKILL, skill_description},
    caller::{Caller, Kind},
    commands::{Check, Verdict},
    paths::StateDir,
    text::inert,
};

use super::{flag, print};
use crate::{output::Printer, remote::Remote};

const NO_AGENT: &str = "Found no agent to set up. Install Codex or Claude Code, or name one with --agent.";

#[derive(Serialize, Deserialize)]
pub struct Health {
    healthy: bool,
    pub checks: Vec<Check>,
}

pub fn commands() -> [Command; 3] {
    let changing = |name: &'static str, about: &'static str, examples: &'static str| {
        let agent = Arg::new("agent").long("agent").value_name("NAME").action(ArgAction::Append);
        Command::new(name).about(about).after_help(examples).args([
            agent.help(
                "Only this one: codex, claude-code, cursor, grok or opencode. Default: those that T3 runs",
            ),
            flag("dry-run", "Show the changes, and make none").alias("dryRun"),
            flag("remove", "Take it out again"),
            flag("yes", "Do not ask first").short('y').hide(name == "add"),
        ])
    };
    let in_project = || flag("no-global", "Change the project in this folder, and not the agents' homes");
    let setup = changing(
        "setup",
        "Give your agents the MCP server, the skill and a note that points to them",
        "Examples:\n  t3threads setup\n  t3threads setup --dry-run\n  t3threads setup --remove --yes",
    )
    .arg(flag("no-permissions", "Do not let Claude Code call the reading tools without asking"));
    let command = Arg::new("command").long("command").short('c').value_name("COMMAND");
    let mcp_add = changing(
        "add",
        "Register the MCP server, without asking",
        "Examples:\n  t3threads mcp add\n  t3threads mcp add --agent cursor --no-global",
    )
    .args([command.help("The command line to register. Default: this program with --mcp"), in_project()]);
    let mcp_doctor = Command::new("doctor")
        .about("Start each registered server, and count its tools")
        .after_help("Examples:\n  t3threads mcp doctor");
    let skills_add = changing(
        "add",
        "Install the skill, without asking",
        "Examples:\n  t3threads skills add --agent codex",
    )
    .arg(in_project());
    let skills_list = Command::new("list")
        .about("Name the built-in skill")
        .after_help("Examples:\n  t3threads skills list");
    let group = |name, about, examples| {
        Command::new(name).about(about).after_help(examples).subcommand_required(true)
    };
    [
        setup,
        group("mcp", "Register or check the MCP server", "Examples:\n  t3threads mcp add")
            .subcommands([mcp_add, mcp_doctor]),
        group("skills", "Install the agent skill", "Examples:\n  t3threads skills add")
            .subcommands([skills_add, skills_list]),
    ]
}

pub async fn run(name: &str, flags: &ArgMatches, remote: &Remote, printer: &Printer) -> Result<()> {
    let (caller, state) = (remote.caller()?, StateDir::from_environment()?);
    let (parts, flags) = match flags.subcommand() {
        Some(("doctor", _)) => {
            let checks = t3threads_agents::check(&caller, &state).await;
            if checks.is_empty() {
                return Err(Error::new(Code::SetupFailed, "No agent is set up. Run `t3threads setup`."));
            }
            return print(
                printer,
                &Health { healthy: checks.iter().all(|check| check.status == Verdict::Ok), checks },
            );
        }
        Some(("list", _)) => {
            let skill =
                json!({"name": "t3threads", "description": skill_description(), "bytes": SKILL.len()});
            return print(printer, &json!({"skills": [skill]}));
        }
        Some((_, flags)) => (vec![if name == "mcp" { Part::Server } else { Part::Skill }], flags),
        None => {
            let is_wanted = |part: &Part| *part != Part::Permissions || !flags.get_flag("no-permissions");
            (Part::ALL.into_iter().filter(is_wanted).collect(), flags)
        }
    };
    let plan = Plan::make(&caller, wish(parts, flags, &caller, remote)?)?;
    if plan.report.homes.is_empty() && plan.report.problems.is_empty() && !flags.get_flag("remove") {
        let reasons = plan.report.skipped.iter().map(String::as_str);
        let message: Vec<_> = [NO_AGENT].into_iter().chain(reasons).collect();
        return Err(Error::new(Code::SetupFailed, message.join(" ")));
    }
    if flags.get_flag("dry-run") {
        return print(printer, &plan.report);
    }
    if name == "setup" && !flags.get_flag("yes") && !plan.report.changes.is_empty() {
        confirm(&plan.report, &caller)?;
    }
    let report = plan.apply(&state);
    if report.problems.is_empty() {
        return print(printer, &report);
    }
    let message = format!("{} Other files changed: {}.", report.problems.join(" "), report.changes.len());
    Err(Error::new(Code::SetupFailed, message)
        .with("changes", report.changes)
        .with("skipped", report.skipped))
}

fn wish(parts: Vec<Part>, flags: &ArgMatches, caller: &Caller, remote: &Remote) -> Result<Wish> {
    let own = || server_command(&remote.program, caller);
    let given = flags.try_get_one::<String>("command").ok().flatten();
    let command = match given {
        Some(line) => shlex::split(line).filter(|words| !words.is_empty()).ok_or_else(|| {
            Error::invalid("--command is empty, or has a quote that is not closed. Write it as in a shell.")
        })?,
        None => own()?,
    };
    let agent = |name: &String| -> Result<&'static Agent> {
        let name = name.trim().to_lowercase();
        // `claude` is what people type.
        let found =
            AGENTS.iter().find(|agent| agent.name == name || agent.name.trim_end_matches("-code") == name);
        found.ok_or_else(|| {
            let known: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
            Error::invalid(format!(
                "t3threads can set up {}, but not {name:?}. In that client's own settings, add an MCP server with the command {command:?}.",
                known.join(", ")
            ))
        })
    };
    let in_project = flags.try_get_one("no-global").is_ok_and(|flag| flag == Some(&true));
    Ok(Wish {
        parts,
        agents: flags.get_many("agent").into_iter().flatten().map(agent).collect::<Result<_>>()?,
        command_given: given.is_some(),
        command,
        project: in_project.then(|| caller.resolve(".")).transpose()?,
        remove: flags.get_flag("remove"),
    })
}

fn confirm(planned: &Report, caller: &Caller) -> Result<()> {
    if caller.kind != Kind::Person {
        let message = "Nothing was changed, as nobody is here to ask. Read the changes with --dry-run, then pass --yes.";
        return Err(Error::new(Code::ConfirmationRequired, message).with("changes", &planned.changes));
    }
    let agreed = crate::confirm::agrees(&format!("{}\n\nMake these changes?", listing(planned).join("\n")));
    agreed.then_some(()).ok_or_else(|| Error::new(Code::Cancelled, "Nothing was changed."))
}

/// The report as a person at a terminal reads it.
pub fn view(report: &Report) -> Vec<String> {
    let homes: Vec<_> = report.homes.iter().map(|home| format!("{} in {}", home.agent, home.path)).collect();
    let closing = match (report.changes.is_empty(), report.applied) {
        (true, _) if homes.is_empty() => "Nothing to change.".into(),
        (true, _) => format!("Nothing to change for {}.", inert(&homes.join(", "))),
        (false, true) => "Done. It holds for new threads, and `t3threads doctor` checks it.".into(),
        (false, false) => "Nothing has been changed.".into(),
    };
    listing(report).into_iter().chain([closing]).collect()
}

fn listing(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, change) in report.changes.iter().enumerate() {
        let what = format!("{} the {}", change.action, change.part);
        lines.push(format!("{:22}  {}", style(what).bold(), inert(&change.file)));
        if change.part == Part::Permissions && change.action != Edit::Remove && !report.applied {
            lines.push("    Claude Code may then call these reading tools without asking. --no-permissions leaves this out.".into());
        }
        // Each home gets the same note, which is shown once.
        let is_repeat = change.part == Part::Note
            && report.changes[..place].iter().any(|other| other.diff == change.diff);
        for line in change.diff.iter().filter(|_| !report.applied && !is_repeat) {
            let shown = style(inert(line));
            lines.push(format!("    {}", if line.starts_with('+') { shown.green() } else { shown.red() }));
        }
        lines.extend(change.backup.iter().map(|copy| format!("    The old file is kept as {}", inert(copy))));
    }
    lines.extend(
        report
            .problems
            .iter()
            .chain(&report.skipped)
            .map(|problem| style(inert(problem)).yellow().to_string()),
    );
    lines
}
