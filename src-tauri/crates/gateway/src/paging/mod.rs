//! Keeps each MCP result within what a model is shown, and gives the rest through the tool `more`.
//!
//! The rest is kept as it was, so paging repeats no action and loses nothing while threads change.

mod cut;
mod kept;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::VecDeque};

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use t3threads_api::{
    Error, Result,
    command::{self, Command},
    commands::{Wait, Watchers},
    more::{Continuation, Missing, Notice},
};

pub use self::kept::page;
use self::{
    cut::{MARK, Rest, size},
    kept::Pages,
};

/// In bytes. Codex shows 12,000 with its own heading to a model that it does not know. To others it shows
/// 40,000 from a script, which may print both copies of a result, one of them escaped a second time.
pub const RESULT_LIMIT: usize = 11_900;
/// Claude Code cuts an error at 10,000 characters.
pub const ERROR_LIMIT: usize = 9_900;
const NOTICE_ROOM: usize = 1_200;
/// For a page's own fields.
const PAGE_FRAME: usize = 100;
const MISSING_LISTED: usize = 8;

/// Gives JSON of at most `limit` bytes. What fits is passed on without being read.
pub async fn fit(tool: &'static str, json: String, limit: usize) -> Result<String> {
    if json.len() <= limit {
        return Ok(json);
    }
    let work = move || serde_json::from_str(&json).map(|whole| divide(tool, whole, limit));
    let divided = tokio::task::spawn_blocking(work).await.map_err(Error::internal)?;
    let (first, pages) = divided.map_err(Error::internal)?;
    kept::keep(pages);
    Ok(first)
}

/// Adds the fields that a result gains when it is cut.
pub fn extend_schema(mut schema: Map<String, Value>) -> Map<String, Value> {
    if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
        let notice = command::schema::<Notice>(SchemaSettings::draft2020_12().for_serialize());
        properties.insert("more".into(), notice.into());
        properties.entry("complete").or_insert_with(|| json!({"type": "boolean"}));
    }
    schema
}

fn divide(tool: &str, mut whole: Map<String, Value>, limit: usize) -> (String, Pages) {
    let was_complete = whole.get("complete").is_none_or(|complete| *complete == true);
    put_urgent_first(tool, &mut whole);
    let (mut first, rests) = cut::top(whole, limit - NOTICE_ROOM);
    let mut pages = Pages::new();
    let mut missing: Vec<_> = rests.iter().map(Rest::describe).collect();
    let mut queue = VecDeque::from(rests);
    let mut begun = 0;
    while !queue.is_empty() {
        let parts = cut::page(&mut queue, RESULT_LIMIT - PAGE_FRAME);
        // The missing parts are taken up in the order in which they are listed.
        for part in &parts {
            if let Some(entry) = missing.get_mut(begun).filter(|entry| entry.path == part.path) {
                entry.cursor = pages.cursor(pages.count());
                begun += 1;
            }
        }
        let next = (!queue.is_empty()).then(|| pages.cursor(pages.count() + 1));
        let page = Continuation { parts, complete: was_complete && next.is_none(), next };
        pages.push(&serde_json::to_string(&page).expect("a page is plain JSON"));
    }
    // In `search`, each machine's matches say for themselves whether they are complete.
    let machines = first.get_mut("results").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, machine) in machines.enumerate() {
        let is_cut = missing.iter().any(|entry| entry.path.starts_with(&format!("/results/{index}/")));
        if is_cut && let Some(complete) = machine.get_mut("complete") {
            *complete = false.into();
        }
    }
    first.insert("complete".into(), false.into());
    first.shift_insert(0, "more".into(), notice(pages.cursor(0), missing));
    (Value::Object(first).to_string(), pages)
}

fn notice(next: String, mut missing: Vec<Missing>) -> Value {
    let how = format!(
        "Too long for one result: lists lack entries, and texts that end in {MARK} go on. For the rest, call \
         the tool `more` with `next` as its cursor, and then with each page's `next`. Other cursors in this \
         result lead past all of that. A narrower call may serve you better."
    );
    // A cut text shows that by itself, and a cut list does not.
    missing.sort_by_key(|entry| entry.items.is_none());
    missing.truncate(MISSING_LISTED);
    let mut notice = Notice { how, next, missing };
    // The field's name and `complete` need room too.
    while size(&notice) > NOTICE_ROOM - 100 {
        notice.missing.pop();
    }
    json!(notice)
}

/// The other tools' lists come with the newest or the most urgent at one end already.
fn put_urgent_first(tool: &str, result: &mut Map<String, Value>) {
    match (tool, result.values_mut().find_map(Value::as_array_mut)) {
        (Wait::NAME, Some(threads)) => threads.sort_by_key(|thread| {
            let needs_person = thread["attention"].as_str().is_some_and(|attention| attention != "done");
            (!needs_person, thread["status"] == "completed")
        }),
        (Watchers::NAME, Some(watchers)) => watchers.sort_by_key(|watcher| {
            let is_over = watcher["status"] != "active" && watcher["status"] != "pending";
            (is_over, Reverse(watcher["expiresAt"].as_i64()))
        }),
        _ => {}
    }
}
