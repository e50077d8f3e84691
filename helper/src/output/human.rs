//! Results as a person at a terminal reads them. All text from T3 goes through `text` on its way.

use console::{Style, style};
use serde::de::DeserializeOwned;
use t3threads_api::{
    Error, Time,
    commands::{
        Check, CompactThread, Diagnosis, EnvironmentList, FanOut, Listing, MachineState, Matches,
        OverviewRow, ProjectList, Shape, Staleness, Standing, Transcript, Verdict,
    },
    error::MachineError,
    model::{Attention, Request, Status},
    text::{self, inert, one_line},
    time::roughly,
};

use super::table::{Cell, cell, styled, table};
use crate::service::Service;

/// Gives nothing where the result is better shown whole, as it is with `--details`.
pub fn render(command: &str, json: &str) -> Option<String> {
    fn show<T: DeserializeOwned>(
        json: &str,
        render: impl FnOnce(T) -> Option<Vec<String>>,
    ) -> Option<String> {
        Some(render(serde_json::from_str(json).ok()?)?.join("\n"))
    }
    match command {
        "overview" => show(json, |found| listing(found, "No open threads.", |row: OverviewRow| (row, None))),
        "list" => show(json, |found| listing(found, "No threads.", listed)),
        "projects" => show(json, projects),
        "environments" => show(json, environments),
        "search" => show(json, search),
        "read" => show(json, transcript),
        "show" => show(json, standing),
        "doctor" => show(json, |found: Diagnosis| Some(checks(&found.checks))),
        _ if command.starts_with("service") => show(json, service),
        _ => None,
    }
}

pub fn error(error: &Error) -> String {
    let found: Option<Vec<Check>> =
        error.details.get("checks").and_then(|checks| serde_json::from_value(checks.clone()).ok());
    let mut lines = found.map(|found| [checks(&found), vec![String::new()]].concat()).unwrap_or_default();
    lines.push(format!(
        "{} {}",
        style(format!("Error ({}):", error.code)).for_stderr().red().bold(),
        inert(&error.message)
    ));
    lines.join("\n")
}

fn line(text: &str) -> String {
    one_line(text, usize::MAX)
}

fn ago(time: Time) -> String {
    format!("{} ago", roughly(Time::now().since(time)))
}

/// A reference whose UUID is cut to a prefix that commands accept.
fn short(reference: &str) -> &str {
    match reference.split_once(':') {
        Some((_, id))
            if id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
        {
            &reference[..reference.len() - 28]
        }
        _ => reference,
    }
}

fn state(status: Status, attention: Option<Attention>) -> (String, Style) {
    let plain = Style::new();
    match (attention, status) {
        (Some(Attention::Approval), _) => ("approval".into(), plain.yellow().bold()),
        (Some(Attention::Input), _) => ("question".into(), plain.yellow().bold()),
        (Some(Attention::Plan), _) => ("plan ready".into(), plain.yellow().bold()),
        (Some(Attention::Silent), _) => ("silent".into(), plain.yellow().bold()),
        (Some(Attention::Failed), _) => ("failed".into(), plain.red().bold()),
        (Some(Attention::Done), _) => ("done".into(), plain.green()),
        (None, Status::Running | Status::Waiting) => (status.to_string(), plain.cyan()),
        (None, _) => (status.to_string(), plain.dim()),
    }
}

fn warnings(errors: &[MachineError]) -> impl Iterator<Item = String> {
    errors.iter().map(|error| {
        format!(
            "\n{} {}",
            style(format!("{}:", line(&error.environment))).yellow().bold(),
            line(&error.message)
        )
    })
}

fn stale(staleness: &Staleness) -> Option<String> {
    staleness
        .stale_reason
        .as_ref()
        .map(|reason| format!("\n{} {}", style("This may be out of date.").yellow().bold(), line(reason)))
}

fn listed(thread: CompactThread) -> (OverviewRow, Option<&'static str>) {
    let CompactThread { reference, title, project, branch, status, updated_at, attention, .. } = thread;
    let shelf =
        [(thread.archived_at, "archived"), (thread.snoozed_until, "snoozed"), (thread.settled_at, "settled")];
    let shelf = shelf.into_iter().find_map(|(since, name)| since.map(|_| name));
    (OverviewRow { reference, title, project, branch, status, updated_at, attention }, shelf)
}

fn listing<T>(
    found: Listing<T>,
    if_empty: &str,
    summary: impl Fn(T) -> (OverviewRow, Option<&'static str>),
) -> Option<Vec<String>> {
    let threads = |threads: Vec<T>, current: bool| {
        let mut threads: Vec<_> = threads.into_iter().map(&summary).collect();
        threads.sort_by_key(|(row, _)| {
            let working = matches!(row.status, Status::Running | Status::Waiting);
            (!row.attention.is_some_and(Attention::needs_person), !working, std::cmp::Reverse(row.updated_at))
        });
        let cells = |(row, shelf): (OverviewRow, Option<&str>)| {
            let (state, colour) = state(row.status, row.attention);
            vec![
                styled(short(&row.reference), Style::new().dim()),
                styled(state, if current { colour } else { Style::new().dim() }),
                cell(row.title),
                cell(row.project.unwrap_or_default()),
                cell(row.branch.unwrap_or_default()),
                cell(shelf.unwrap_or_default()),
                styled(roughly(Time::now().since(row.updated_at)), Style::new().dim()),
            ]
        };
        let rows: Vec<Vec<Cell>> = threads.into_iter().map(cells).collect();
        (!rows.is_empty())
            .then(|| table(&["THREAD", "STATE", "TITLE", "PROJECT", "BRANCH", "SHELF", "AGE"], rows))
    };
    let reached = !found.live.results.is_empty();
    let live =
        threads(found.live.results.into_iter().flat_map(|result| result.found.threads).collect(), true);
    let mut lines =
        vec![live.unwrap_or(if reached { if_empty } else { "No machine could be reached." }.into())];
    lines.extend(warnings(&found.live.errors));
    for machine in found.offline {
        let heading =
            style(format!("\nLast known on {}, {}:", line(&machine.environment), ago(machine.last_seen_at)))
                .dim();
        lines.extend(threads(machine.threads, false).map(|table| format!("{heading}\n{table}")));
    }
    Some(lines)
}

fn projects(found: FanOut<ProjectList>) -> Option<Vec<String>> {
    let mut rows = Vec::new();
    for result in found.results {
        for project in result.found.projects {
            let Shape::Compact(project) = project else { return None };
            rows.push(vec![
                cell(project.title),
                cell(&result.context.environment),
                cell(project.workspace_root),
            ]);
        }
    }
    let listed =
        if rows.is_empty() { "No projects.".into() } else { table(&["PROJECT", "MACHINE", "FOLDER"], rows) };
    Some([listed].into_iter().chain(warnings(&found.errors)).collect())
}

fn environments(found: EnvironmentList) -> Option<Vec<String>> {
    let rows = found.environments.into_iter().map(|machine| {
        let state = match (machine.state, machine.last_seen_at) {
            (MachineState::Live, _) => styled("live", Style::new().green()),
            (MachineState::Connecting, _) => cell("connecting"),
            (MachineState::Offline, Some(seen)) => {
                styled(format!("offline, last seen {}", ago(seen)), Style::new().red())
            }
            (MachineState::Offline, None) => styled("offline", Style::new().red()),
        };
        vec![cell(machine.name), cell(machine.label.unwrap_or_default()), cell(machine.connection), state]
    });
    Some(
        [table(&["NAME", "LABEL", "CONNECTION", "STATE"], rows.collect())]
            .into_iter()
            .chain(warnings(&found.errors))
            .collect(),
    )
}

fn search(found: FanOut<Matches>) -> Option<Vec<String>> {
    let (mut lines, mut previous, mut cut) = (Vec::new(), None, false);
    for Matches { query, matches, complete, staleness, .. } in
        found.results.into_iter().map(|result| result.found)
    {
        cut |= !complete && !staleness.stale;
        for found in matches {
            if previous.replace(found.reference.clone()).as_ref() != Some(&found.reference) {
                let gap = if lines.is_empty() { "" } else { "\n" };
                let old = if staleness.stale { "  (stored copy)" } else { "" };
                let reference = style(format!("{}{old}", line(short(&found.reference)))).dim();
                lines.push(format!("{gap}{}  {reference}", style(line(&found.title)).bold()));
            }
            lines.extend(found.role.map(|role| {
                format!(
                    "  {} {}",
                    style(format!("{}:", line(&role))).dim(),
                    highlight(&found.excerpt, &query)
                )
            }));
        }
    }
    if lines.is_empty() {
        lines.push("No matches.".into());
    }
    if cut && found.errors.is_empty() {
        lines.push(style("\nThere are more. Raise --limit to see them.").dim().to_string());
    }
    Some(lines.into_iter().chain(warnings(&found.errors)).collect())
}

/// The part of an excerpt around its match, on one line.
fn highlight(excerpt: &str, query: &str) -> String {
    let (excerpt, query) = (line(excerpt), text::fold(&line(query)));
    let Some(found) = text::fold(&excerpt).find(&query) else { return excerpt };
    let found = text::unfold(&excerpt, found..found + query.len());
    let lead = excerpt[..found.start].char_indices().rev().nth(30).map_or(0, |(offset, _)| offset);
    let shown = format!(
        "{}{}{}{}",
        if lead > 0 { "…" } else { "" },
        &excerpt[lead..found.start],
        style(&excerpt[found.clone()]).yellow().bold(),
        &excerpt[found.end..]
    );
    let room = usize::from(console::Term::stdout().size().1).saturating_sub("  assistant: ".len());
    console::truncate_str(&shown, room.max(60), "…").into_owned()
}

fn heading(thread: &CompactThread) -> String {
    let (state, colour) = state(thread.status, thread.attention);
    format!(
        "{}  {}\n{}",
        style(line(&thread.title)).bold(),
        colour.apply_to(state),
        style(line(&thread.reference)).dim()
    )
}

/// Indented, so that a message cannot pass for one of our own lines.
fn quoted(text: &str) -> String {
    inert(text).trim_end().lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

fn transcript(found: Transcript) -> Option<Vec<String>> {
    let Shape::Compact(thread) = &found.thread else { return None };
    let mut lines = vec![heading(thread)];
    lines.extend(
        found
            .page
            .before_cursor
            .map(|cursor| style(format!("\nOlder messages: add --before {cursor}")).dim().to_string()),
    );
    for message in found.messages {
        let Shape::Compact(message) = message else { return None };
        let colour = if message.role == "user" { Style::new().cyan() } else { Style::new().magenta() };
        let attached =
            message.attachment_count.map(|count| format!(" ({count} attached)")).unwrap_or_default();
        let unfinished = if message.streaming { " (still writing)" } else { "" };
        lines.push(format!(
            "\n{}{attached}{unfinished}\n{}",
            colour.bold().apply_to(line(&message.role)),
            quoted(&message.text)
        ));
    }
    Some(lines.into_iter().chain(stale(&found.staleness)).collect())
}

fn request(request: &Request) -> (String, String) {
    let questions = request.questions.iter().map(|question| {
        let options: Vec<_> = question.options.iter().map(|option| &*option.label).collect();
        format!("{}: {} [{}]", question.id, question.question, options.join(" | "))
    });
    let said: Vec<_> =
        [&request.detail, &request.reason].into_iter().flatten().cloned().chain(questions).collect();
    let title = if request.kind == Request::QUESTIONS {
        "Asks".into()
    } else {
        format!("Wants approval ({})", line(&request.kind))
    };
    (title, said.join("\n"))
}

fn standing(found: Standing) -> Option<Vec<String>> {
    let thread = &found.thread;
    let facts = [
        ("Project", thread.project.clone()),
        ("Branch", thread.branch.clone()),
        ("Worktree", thread.worktree_path.clone()),
        ("Model", found.model),
        ("Waits for", Some(thread.waiting_on.join(", ")).filter(|causes| !causes.is_empty())),
        ("Updated", Some(ago(thread.updated_at))),
    ];
    let mut lines = vec![heading(thread), String::new()];
    lines.extend(facts.into_iter().filter_map(|(name, value)| {
        Some(format!("{} {}", style(format!("{name:<9}")).dim(), line(&value?)))
    }));
    let pull_requests = found.pull_requests.iter().map(|request| {
        let parts = [Some(&request.url), request.state.as_ref(), request.title.as_ref()];
        parts.into_iter().flatten().map(|part| line(part)).collect::<Vec<_>>().join("  ")
    });
    let files = found
        .changed_files
        .iter()
        .map(|file| format!("{}  +{} -{}", line(&file.path), file.additions, file.deletions));
    let sections = [
        ("Error", thread.error.clone().unwrap_or_default()),
        ("Plan", found.plan.map(|plan| plan.text).unwrap_or_default()),
        ("Pull requests", pull_requests.collect::<Vec<_>>().join("\n")),
        ("Changed files", files.collect::<Vec<_>>().join("\n")),
        ("Last reply", found.reply.unwrap_or_default()),
    ];
    let sections = sections
        .into_iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(title, body)| (title.to_owned(), body));
    let sections = found.request.iter().chain(&found.other_requests).map(request).chain(sections);
    lines.extend(sections.map(|(title, body)| format!("\n{}\n{}", style(title).bold(), quoted(&body))));
    Some(lines.into_iter().chain(stale(&found.staleness)).collect())
}

fn checks(checks: &[Check]) -> Vec<String> {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let shown = checks.iter().map(|check| {
        let verdict = match check.status {
            Verdict::Ok => style("ok     ").green(),
            Verdict::Warning => style("warning").yellow().bold(),
            Verdict::Failed => style("failed ").red().bold(),
        };
        format!("{verdict}  {:width$}  {}", line(&check.name), line(&check.detail))
    });
    shown.collect()
}

fn service(found: Service) -> Option<Vec<String>> {
    let Some(pid) = found.pid else {
        return Some(vec!["The engine is not running. Any command starts it.".into()]);
    };
    let host = if found.host == Some(t3threads_api::wire::Host::App) { "in the app" } else { "headless" };
    let (version, started) = (line(&found.version?), ago(found.started_at?));
    Some(vec![
        format!("The engine {version} is running {host}: process {pid}, started {started}."),
        format!("Socket: {}", found.socket.display()),
    ])
}
