//! Reading a thread in protocol 2: the newest window, then as much of the rest as is needed.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use t3threads_api::{Result, Time, model::Message};

use super::projection::{Projection, is_compaction, item, mentioning};
use crate::{
    Enough, History,
    http::Api,
    json::{self, Fields},
    protocol,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window<'a> {
    snapshot_sequence: Option<u64>,
    #[serde(borrow)]
    projection: Projection<'a>,
    history_cursor: Option<String>,
    has_more_history: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Vec<Box<RawValue>>,
    next_cursor: Option<String>,
    has_more_history: Option<bool>,
}

/// The pages before a window, newest first.
struct Pages<'a> {
    api: &'a Api,
    thread: &'a str,
    cursor: Option<String>,
    followed: HashSet<String>,
}

impl Window<'_> {
    fn pages<'a>(&self, api: &'a Api, thread: &'a str) -> Pages<'a> {
        let cursor = self.history_cursor.clone().filter(|_| self.has_more_history == Some(true));
        Pages { api, thread, cursor, followed: HashSet::new() }
    }
}

impl Pages<'_> {
    fn has_more(&self) -> bool {
        self.cursor.is_some()
    }

    /// Gives nothing if the thread has gone meanwhile.
    async fn next(&mut self, with_tools: bool) -> Result<Option<Vec<Box<RawValue>>>> {
        let cursor = self.cursor.take().filter(|cursor| self.followed.insert(cursor.clone()));
        let cursor = cursor.ok_or_else(|| json::unexpected("a thread's pages"))?;
        let mut query = vec![("cursor", &*cursor)];
        query.extend((!with_tools).then_some(("view", "conversation")));
        let Some(body) = self.api.thread(self.thread, Some("history"), &query).await? else {
            return Ok(None);
        };
        let page: Page = json::outline(&body, "a thread's pages")?;
        self.cursor = page.next_cursor.filter(|_| page.has_more_history == Some(true));
        Ok(Some(page.items))
    }
}

pub async fn history(api: &Api, thread: &str, enough: Option<Enough<'_>>) -> Result<Option<History>> {
    let Some(body) = api.thread(thread, Some("bounded"), &[]).await? else { return Ok(None) };
    let window: Window = json::outline(&body, "a thread")?;
    let projection = &window.projection;
    let mut pages = window.pages(api, thread);
    let mut seen = HashSet::new();
    let Some(mut history) = contents(&window, &mut seen) else { return Ok(None) };
    if !pages.has_more() {
        return Ok(Some(history));
    }
    // A window lists only its own turns' files, and pages list none.
    let (first_run, checkpoints_from) = projection.first_run().unwrap_or_default();
    let lacks_turns = checkpoints_from > 1;
    if lacks_turns && enough.is_none() {
        return unpaged(api, thread).await;
    }
    while pages.has_more() && !enough.is_some_and(|enough| enough(&history.messages)) {
        let Some(rows) = pages.next(false).await? else { return Ok(None) };
        history.messages.splice(..0, messages(&Vec::from_iter(rows.iter().map(|row| &**row)), &mut seen));
    }
    // If the caller had read into the window's first turn, it has the files of all before it.
    let begun = history.messages.iter().position(|message| message.turn_id.as_ref() == Some(&first_run));
    let has_files = enough.zip(begun).is_some_and(|(enough, begun)| enough(&history.messages[begun..]));
    if lacks_turns && !pages.followed.is_empty() && !has_files {
        return unpaged(api, thread).await;
    }
    history.checkpoints.retain(|checkpoint| checkpoint.turn >= checkpoints_from);
    if let Some(since) = projection.oldest_undescribed_request() {
        history.notes.requests =
            projection.open_requests(items_since(window.pages(api, thread), since).await?);
    }
    Ok(Some(History { whole: !pages.has_more(), checkpoints_from, ..history }))
}

async fn unpaged(api: &Api, thread: &str) -> Result<Option<History>> {
    let Some(body) = api.thread(thread, None, &[]).await? else { return Ok(None) };
    Ok(contents(&json::outline(&body, "a thread")?, &mut HashSet::new()))
}

/// The thread as if the window were all of it. Gives nothing for a deleted one, which T3 still serves.
fn contents(window: &Window, seen: &mut Seen) -> Option<History> {
    let projection = &window.projection;
    let row = json::value(projection.thread.get());
    let (notes, checkpoints) = projection.notes(window.snapshot_sequence.unwrap_or(0));
    row["deletedAt"].is_null().then(|| History {
        messages: messages(&projection.visible_turn_items, seen),
        whole: true,
        archived_at: row.time("archivedAt"),
        correction: projection.correction(),
        checkpoints,
        checkpoints_from: 0,
        notes,
    })
}

/// The items before a window, back to the page that reaches past a time.
async fn items_since(mut pages: Pages<'_>, since: Time) -> Result<Vec<Value>> {
    let mut items: Vec<Value> = Vec::new();
    while pages.has_more() && !items.iter().any(|item| item.time("startedAt").is_some_and(|at| at < since)) {
        let Some(rows) = pages.next(true).await? else { break };
        items.extend(rows.iter().map(|row| item(row)));
    }
    Ok(items)
}

/// The thread and the item that each message came from. Pages can overlap.
type Seen = HashSet<(Option<String>, String)>;

fn messages(rows: &[&RawValue], seen: &mut Seen) -> Vec<Message> {
    let message = |row: Value| {
        let item = &row["item"];
        let role = item
            .str("type")?
            .strip_suffix("_message")
            .filter(|role| matches!(*role, "user" | "assistant") && !is_compaction(item))?;
        let item_id = row.text("sourceItemId").or(item.text("id"))?;
        let body = protocol::message_body(item);
        seen.insert((row.text("sourceThreadId"), item_id.clone())).then(|| Message {
            id: item.text("messageId").unwrap_or(item_id),
            role: role.into(),
            turn_id: item.text("runId"),
            created_at: item.time("startedAt").unwrap_or(body.updated_at),
            ..body
        })
    };
    mentioning(rows, "_message\"").filter_map(message).collect()
}
