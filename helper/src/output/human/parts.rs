//! Pieces that the views share. All text from T3 goes through `line` or `quoted`.

use console::{Style, style};
use t3threads_api::{
    Time,
    commands::Staleness,
    error::MachineError,
    model::{Attention, Request, Status},
    text::{inert, one_line},
    time::roughly,
};

pub fn line(text: &str) -> String {
    one_line(text, usize::MAX)
}

pub fn ago(time: Time) -> String {
    format!("{} ago", roughly(Time::now().since(time)))
}

/// A reference whose UUID is cut to a prefix that commands accept.
pub fn short(reference: &str) -> &str {
    match reference.split_once(':') {
        Some((_, id))
            if id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') =>
        {
            &reference[..reference.len() - 28]
        }
        _ => reference,
    }
}

pub fn state(status: Status, attention: Option<Attention>) -> (String, Style) {
    let plain = Style::new();
    match (attention, status) {
        (Some(Attention::Approval), _) => ("approval".into(), plain.yellow().bold()),
        (Some(Attention::Input), _) => ("question".into(), plain.yellow().bold()),
        (Some(Attention::Plan), _) => ("plan ready".into(), plain.yellow().bold()),
        (Some(Attention::Unknown), _) => ("look in T3".into(), plain.yellow().bold()),
        (Some(Attention::Silent), _) => ("silent".into(), plain.yellow().bold()),
        (Some(Attention::Failed), _) => ("failed".into(), plain.red().bold()),
        (Some(Attention::Done), _) => ("done".into(), plain.green()),
        (None, Status::Running | Status::Waiting) => (status.to_string(), plain.cyan()),
        (None, _) => (status.to_string(), plain.dim()),
    }
}

pub fn warnings(errors: &[MachineError]) -> impl Iterator<Item = String> {
    errors.iter().map(|error| {
        format!(
            "\n{} {}",
            style(format!("{}:", line(&error.environment))).yellow().bold(),
            line(&error.message)
        )
    })
}

pub fn stale(staleness: &Staleness) -> Option<String> {
    staleness
        .stale_reason
        .as_ref()
        .map(|reason| format!("\n{} {}", style("This may be out of date.").yellow().bold(), line(reason)))
}

/// Indented, so that a message cannot pass for one of our own lines.
pub fn quoted(text: &str) -> String {
    inert(text).trim_end().lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

pub fn section(title: &str, body: &str) -> String {
    format!("\n{}\n{}", style(title).bold(), quoted(body))
}

pub fn request(request: &Request) -> (String, String) {
    let questions = request.questions.iter().map(|question| {
        let options: Vec<_> = question.options.iter().map(|option| &*option.label).collect();
        let only = if question.options_only { " (only these)" } else { "" };
        let optional = if question.optional { " (optional)" } else { "" };
        format!("{}: {} [{}]{only}{optional}", question.id, question.question, options.join(" | "))
    });
    let reason = request.reason.as_ref().map(|reason| format!("The agent says: {reason}"));
    let app = request.app_name.as_ref().map(|name| format!("App: {name}"));
    let decisions =
        (!request.decisions.is_empty()).then(|| format!("Decisions: {}", request.decisions.join(", ")));
    let said: Vec<_> = app
        .into_iter()
        .chain(request.detail.clone())
        .chain(reason)
        .chain(questions)
        .chain(decisions)
        .collect();
    // In the title, where the agent's text cannot imitate it.
    let caveat = if request.detail_cut_short {
        ", cut short by T3, whose own window shows the whole"
    } else if request.detail.is_none() && request.kind == "command" {
        ", which T3 does not give"
    } else {
        ""
    };
    let title = if request.only_in_t3 {
        "Needs an answer in T3".into()
    } else if request.non_blocking {
        "Asks, and does not wait".into()
    } else if request.kind == Request::QUESTIONS {
        "Asks".into()
    } else {
        format!("Wants approval ({}{caveat})", line(&request.kind))
    };
    (title, said.join("\n"))
}

#[test]
fn a_command_that_is_not_shown_whole_says_so() {
    let command = Request { kind: "command".into(), ..Request::default() };
    let cut = Request { detail: Some("ls".into()), detail_cut_short: true, ..command.clone() };
    assert!(request(&cut).0.contains("cut short"));
    assert_eq!(request(&Request { detail_cut_short: false, ..cut }).0, "Wants approval (command)");
    let (title, body) = request(&Request { reason: Some("ls".into()), ..command });
    assert_eq!([title, body], ["Wants approval (command, which T3 does not give)", "The agent says: ls"]);
}
