//! Tables of threads, projects and machines.

use console::{Style, style};
use t3threads_api::{
    Time,
    commands::{
        CompactThread, EnvironmentList, FanOut, InboxItems, Listing, MachineState, ModelList, OverviewRow,
        ProjectChange, ProjectList, ProjectStatus, Shape,
    },
    model::{Attention, Status},
    time::roughly,
};

use super::{
    access,
    parts::{ago, line, request, short, state, warnings},
};
use crate::output::table::{Cell, cell, styled, table};

pub fn listed(thread: CompactThread) -> (OverviewRow, Option<&'static str>) {
    let CompactThread { reference, title, project, branch, status, updated_at, attention, .. } = thread;
    let shelf =
        [(thread.archived_at, "archived"), (thread.snoozed_until, "snoozed"), (thread.settled_at, "settled")];
    let shelf = shelf.into_iter().find_map(|(since, name)| since.map(|_| name));
    let shelf = if thread.no_longer_in_t3 { Some("no longer in T3") } else { shelf };
    (OverviewRow { reference, title, project, branch, status, updated_at, attention }, shelf)
}

pub fn listing<T>(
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

pub fn projects(found: FanOut<ProjectList>) -> Option<Vec<String>> {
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

pub fn environments(found: EnvironmentList) -> Option<Vec<String>> {
    let expiring: Vec<_> = found
        .environments
        .iter()
        .filter_map(|machine| machine.warning.as_deref())
        .map(access::warning)
        .collect();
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
            .chain(access::left_out(&found.excluded))
            .chain(access::removed_machines(&found.removed))
            .chain(expiring)
            .chain(warnings(&found.errors))
            .collect(),
    )
}

pub fn inbox(found: InboxItems) -> Option<Vec<String>> {
    let rows = found.items.into_iter().map(|item| {
        let (state, colour) = state(Status::Idle, Some(item.attention));
        vec![
            styled(short(&item.reference), Style::new().dim()),
            styled(state, colour),
            cell(item.title),
            cell(item.project.unwrap_or_default()),
            cell(item.request.map(|asked| request(&asked).1).or(item.error).unwrap_or_default()),
            styled(roughly(Time::now().since(item.since)), Style::new().dim()),
        ]
    });
    let listed = match rows.collect::<Vec<_>>() {
        rows if rows.is_empty() => if found.complete {
            "Nothing needs you."
        } else {
            "Nothing needs you on the machines that answered."
        }
        .into(),
        rows => table(&["THREAD", "NEEDS", "TITLE", "PROJECT", "ABOUT", "FOR"], rows),
    };
    Some([listed].into_iter().chain(warnings(&found.errors)).collect())
}

pub fn project_change(done: ProjectChange) -> Option<Vec<String>> {
    let what = match done.status {
        ProjectStatus::Added => "Added",
        ProjectStatus::Exists => "Already there:",
        ProjectStatus::Deleted => "Deleted",
    };
    let (project, machine) = (done.project, done.context.environment);
    Some(vec![line(&format!("{what} \"{}\" ({}) on {machine}.", project.title, project.workspace_root))])
}

pub fn models(found: FanOut<ModelList>) -> Option<Vec<String>> {
    let several = found.results.len() > 1;
    let mut rows = Vec::new();
    for result in found.results {
        let machine = if several { &*result.context.environment } else { "" };
        rows.extend(result.found.models.into_iter().map(|it| {
            vec![
                cell(it.model),
                cell(it.provider),
                cell(machine),
                cell(it.state.to_string()),
                cell(it.options),
            ]
        }));
    }
    let listed = if rows.is_empty() {
        "No models. --all includes those that cannot be used.".into()
    } else {
        table(&["MODEL", "PROVIDER", "MACHINE", "STATE", "OPTIONS"], rows)
    };
    Some([listed].into_iter().chain(warnings(&found.errors)).collect())
}
