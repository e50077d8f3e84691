//! Views of what was said and done in threads.

use console::{Style, style};
use t3threads_api::{
    commands::{CompactThread, FanOut, Matches, Shape, Standing, Transcript},
    text,
};

use super::parts::{ago, line, quoted, request, section, short, stale, state, warnings};

pub fn search(found: FanOut<Matches>) -> Option<Vec<String>> {
    let (mut lines, mut previous, mut cut) = (Vec::new(), None, false);
    for Matches { query, matches, complete, staleness, .. } in
        found.results.into_iter().map(|result| result.found)
    {
        cut |= !complete && !staleness.stale;
        for found in matches {
            if previous.replace(found.reference.clone()).as_ref() != Some(&found.reference) {
                let gap = if lines.is_empty() { "" } else { "\n" };
                let old = if staleness.stale { "  (stored copy)" } else { "" };
                let old = if found.no_longer_in_t3 { "  (no longer in T3)" } else { old };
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

pub fn heading(thread: &CompactThread) -> String {
    let (state, colour) = state(thread.status, thread.attention);
    format!(
        "{}  {}\n{}",
        style(line(&thread.title)).bold(),
        colour.apply_to(state),
        style(line(&thread.reference)).dim()
    )
}

pub fn transcript(found: Transcript) -> Option<Vec<String>> {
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

pub fn standing(found: Standing) -> Option<Vec<String>> {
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
    lines.extend(sections.map(|(title, body)| section(&title, &body)));
    Some(lines.into_iter().chain(stale(&found.staleness)).collect())
}
