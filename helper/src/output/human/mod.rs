//! Results as a person at a terminal reads them.

mod access;
pub mod history;
mod lists;
mod overlap;
pub mod parts;
pub mod terminals;
mod work;

use console::style;
use serde::de::DeserializeOwned;
use t3threads_api::{
    Error,
    commands::{Check, Diagnosis, OverviewRow, Queue, Verdict, WatcherList},
    login::Login,
    text::inert,
    wire::Host,
};

use self::{
    history::{search, standing, transcript},
    lists::{environments, inbox, listed, listing, projects},
    parts::{ago, line},
};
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
        "project add" | "project delete" => show(json, lists::project_change),
        "models" => show(json, lists::models),
        "terminal list" => show(json, terminals::list),
        "terminal create" | "terminal read" | "terminal wait" => {
            show(json, |found| Some(vec![terminals::state(&found)]))
        }
        "terminal write" | "terminal resize" | "terminal destroy" => show(json, terminals::receipt),
        "environments" => show(json, environments),
        "exclude" | "include" => show(json, access::exclusions),
        "erase" => show(json, access::erased),
        "auth status" => show(json, access::status),
        "auth pair" => show(json, access::paired),
        "auth remove" => show(json, access::removed),
        "auth unlock" => show(json, |status| Some(vec![access::connect(&status)])),
        "conflicts" | "find" | "summarize" | "classify" => overlap::render(command, json),
        "search" => show(json, search),
        "read" => show(json, transcript),
        "show" => show(json, standing),
        "inbox" => show(json, inbox),
        "start" | "send" | "manage" | "approve" | "respond" => show(json, work::dispatched),
        "wait" => show(json, work::waited),
        "queued" => show(json, |queue: Queue| work::messages(queue.messages)),
        "unqueue" => show(json, |message| work::messages(vec![message])),
        "watchers" => show(json, |list: WatcherList| work::watchers(list.watchers)),
        "watch" | "unwatch" => show(json, |watcher| work::watchers(vec![watcher])),
        "doctor" => show(json, |found: Diagnosis| Some(checks(&found.checks))),
        "setup" | "mcp add" | "skills add" => show(json, |report| Some(crate::tools::view(&report))),
        "mcp doctor" => show(json, |found: crate::tools::Health| Some(checks(&found.checks))),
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
    let login = match found.login {
        Login::On => "It starts at login.",
        Login::Off => "It does not start at login. `t3threads service install` makes it.",
        Login::NeedsApproval => {
            "To start at login, it waits for your approval in System Settings, under Login Items."
        }
    };
    let Some(pid) = found.pid else {
        return Some(vec!["The engine is not running. Any command starts it.".into(), login.into()]);
    };
    let host = if found.host == Some(Host::App) { "in the app" } else { "headless" };
    let (version, started) = (line(&found.version?), ago(found.started_at?));
    let lines = [
        format!("The engine {version} is running {host}: process {pid}, started {started}."),
        login.into(),
        format!("Socket: {}", found.socket.display()),
    ];
    Some(lines.into_iter().chain(found.connection.as_ref().map(access::connect)).collect())
}
