//! Views of receipts, queued messages, watchers and waits.

use console::{Style, style};
use t3threads_api::{
    commands::{Dispatched, QueuedMessage, Waited, Watcher},
    model::{Attention, Status},
};

use super::parts::{ago, line, quoted, short, state};
use crate::output::{
    request, section,
    table::{cell, styled, table},
};

const REPLY_MISSING: &str = "Its reply could not be read from T3. Try `t3threads show` later.";

/// Commands take a prefix of these ids.
fn prefix(id: &str) -> String {
    id.chars().take(8).collect()
}

pub fn dispatched(sent: Dispatched) -> Option<Vec<String>> {
    let thread = line(&sent.reference);
    let mut lines = vec![match (sent.status.as_deref()?, &sent.queue_id, sent.confirmed) {
        ("queued", Some(id), _) => format!("Queued for {thread} as {}.", line(id)),
        ("accepted", _, Some(true)) => format!("{thread} has stopped."),
        ("accepted", _, Some(false)) => {
            format!("T3 accepted the interrupt, but {thread} has not stopped yet.")
        }
        ("accepted", ..) => format!("Accepted: {thread}"),
        _ => return None,
    }];
    if let Some(routing) = &sent.routing {
        let shown = routing.candidates.iter().map(|candidate| {
            let verdict = candidate.excluded.clone().unwrap_or(format!("{:.0}", candidate.score));
            line(&format!("{} {verdict}", candidate.environment))
        });
        lines.push(format!("Auto balance: {}", shown.collect::<Vec<_>>().join(", ")));
    }
    if let Some((title, body)) = sent.answered.as_ref().map(request) {
        lines.push(section(&format!("Answered: {title}"), &body));
    }
    lines.extend(sent.plan.map(|plan| section("Approved plan", &plan.text)));
    lines.extend(sent.worktree_path.map(|path| format!("Worktree: {}", line(&path))));
    lines.extend(
        sent.checkout_shared_with
            .map(|others| format!("Also working in its checkout: {}", line(&others.join(", ")))),
    );
    lines.extend(sent.thread_status.map(|status| outcome("", status, sent.attention, sent.reply.as_deref())));
    lines.extend(sent.reply_missing.then(|| REPLY_MISSING.into()));
    lines.extend((sent.timed_out == Some(true)).then(|| "\nThe time ran out before the turn ended.".into()));
    Some(lines)
}

fn outcome(name: &str, status: Status, attention: Option<Attention>, said: Option<&str>) -> String {
    let (state, colour) = state(status, attention);
    format!(
        "{name}{}{}",
        colour.apply_to(state),
        said.map(|said| format!("\n{}", quoted(said))).unwrap_or_default()
    )
}

pub fn waited(found: Waited) -> Option<Vec<String>> {
    let threads = found.threads.iter().flat_map(|thread| {
        let name = format!(
            "{}{}  ",
            style(line(short(&thread.reference))).bold(),
            if thread.stale { " (offline)" } else { "" }
        );
        let said = thread.error.as_deref().or(thread.reply.as_deref());
        let missing = thread.reply_missing.then(|| REPLY_MISSING.into());
        [outcome(&name, thread.status, thread.attention, said)].into_iter().chain(missing)
    });
    Some(threads.chain(found.timed_out.then(|| "\nThe time ran out.".into())).collect())
}

pub fn messages(messages: Vec<QueuedMessage>) -> Option<Vec<String>> {
    if messages.is_empty() {
        return Some(vec!["No queued messages.".into()]);
    }
    let mut errors = Vec::new();
    let mut rows = Vec::new();
    for message in messages {
        message.details.is_none().then_some(())?;
        errors.extend(message.error.map(|error| {
            format!("\n{} {}", style(prefix(&message.id)).yellow().bold(), line(&error.message))
        }));
        rows.push(vec![
            styled(prefix(&message.id), Style::new().dim()),
            cell(message.status.to_string()),
            cell(short(&message.reference)),
            cell(
                message.caller.as_deref().map(short).or(message.external_caller.as_deref()).unwrap_or("you"),
            ),
            cell(message.waiting_for.unwrap_or_default()),
            styled(ago(message.created_at), Style::new().dim()),
        ]);
    }
    Some([vec![table(&["MESSAGE", "STATUS", "TO", "FROM", "WAITING FOR", "QUEUED"], rows)], errors].concat())
}

pub fn watchers(watchers: Vec<Watcher>) -> Option<Vec<String>> {
    if watchers.is_empty() {
        return Some(vec!["No watchers.".into()]);
    }
    let mut errors = Vec::new();
    let mut rows = Vec::new();
    for watcher in watchers {
        watcher.details.is_none().then_some(())?;
        errors.extend(watcher.errors.iter().map(|error| {
            format!("\n{} {}", style(prefix(&watcher.id)).yellow().bold(), line(&error.message))
        }));
        rows.push(vec![
            styled(prefix(&watcher.id), Style::new().dim()),
            cell(watcher.status.to_string()),
            cell(watcher.condition["kind"].as_str().unwrap_or_default()),
            cell(watcher.caller.as_deref().map(short).unwrap_or_default()),
            cell(watcher.refs.iter().map(|reference| short(reference)).collect::<Vec<_>>().join(" ")),
        ]);
    }
    Some([vec![table(&["WATCHER", "STATUS", "CONDITION", "WAKES", "THREADS"], rows)], errors].concat())
}
