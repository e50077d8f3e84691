//! What protocol 2's record of a thread says besides its messages.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use t3threads_api::{
    Time,
    model::{Plan, Request, Turn},
};

use super::requests;
use crate::{
    Checkpoint, Correction, Notes, Truth, failure,
    json::{self, Fields, Rows},
    protocol,
};

const TURN: &str = "appRunOrdinal";
const COMPACTION: &str = "idleCompaction";

/// A window has the runs and requests that are still open, but only its own items and checkpoints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Projection<'a> {
    #[serde(borrow)]
    pub thread: &'a RawValue,
    /// The transcript. `messages` lacks a fork's past and holds prompts that never ran.
    pub visible_turn_items: Vec<&'a RawValue>,
    turn_items: Rows<'a>,
    runs: Rows<'a>,
    runtime_requests: Rows<'a>,
    plans: Rows<'a>,
    checkpoints: Rows<'a>,
}

/// The rows whose text mentions a word. It spares decoding tool calls.
pub fn mentioning<'a>(rows: &'a [&RawValue], word: &'a str) -> impl DoubleEndedIterator<Item = Value> + 'a {
    rows.iter().filter(move |row| row.get().contains(word)).map(|row| json::value(row.get()))
}

/// Whether an item is the `/compact` that T3 sends to an idle thread in the user's name.
pub fn is_compaction(item: &Value) -> bool {
    item[COMPACTION].is_string()
}

/// The item in a row of the transcript.
pub fn item(row: &RawValue) -> Value {
    json::value(row.get()).get_mut("item").map(Value::take).unwrap_or_default()
}

impl Projection<'_> {
    /// The id and number of the run that the window begins in. `runs` can hold older ones too.
    pub fn first_run(&self) -> Option<(String, u64)> {
        let runs: Vec<_> = json::values(self.runs.clone()).collect();
        let run = self.visible().find_map(|item| runs.iter().find(|run| run["id"] == item["runId"]))?;
        run.text("id").zip(run["ordinal"].as_u64())
    }

    pub fn notes(&self, sequence: u64) -> (Notes, Vec<Checkpoint>) {
        let open_plan = |plan: &Value| plan["kind"] == "proposed_plan" && plan["status"] == "active";
        let plan = json::values(self.plans.clone()).rfind(open_plan);
        let error =
            mentioning(&self.visible_turn_items, "\"failure\"").rfind(|row| row["item"]["type"] == "error");
        let checkpoints: Vec<_> = json::values(self.checkpoints.clone()).collect();
        let notes = Notes {
            sequence,
            requests: self.open_requests(Vec::new()),
            dead_requests: json::values(self.runtime_requests.clone())
                .filter(is_dead)
                .filter_map(|request| request.text("id"))
                .collect(),
            plan: plan.and_then(|plan| Some(Plan { id: plan.text("id")?, text: plan.text("markdown")? })),
            failure: error.and_then(|row| row["item"]["failure"].str("message").map(failure::readable)),
            edits: self.edits(&checkpoints),
        };
        (notes, checkpoints.iter().filter_map(|row| protocol::checkpoint(row, TURN)).collect())
    }

    fn edits(&self, checkpoints: &[Value]) -> Vec<String> {
        let ready = checkpoints.iter().filter(|row| row["status"] == "ready");
        let captured = ready.filter_map(|row| row[TURN].as_u64()).max();
        let later = json::values(self.runs.clone())
            .rev()
            .take_while(|run| run["ordinal"].as_u64() > captured)
            .filter(|run| run["status"] != "rolled_back");
        let runs: HashSet<_> = later.filter_map(|run| run.text("id")).collect();
        if runs.is_empty() {
            return Vec::new();
        }
        let mut paths = Vec::new();
        for row in mentioning(&self.visible_turn_items, "\"file_change\"") {
            let item = &row["item"];
            let done = item["type"] == "file_change" && item["status"] == "completed";
            if done && item.str("runId").is_some_and(|run| runs.contains(run)) {
                paths.extend(item.text("fileName"));
                paths.extend(item.list("changes").iter().filter_map(|change| change.text("path")));
            }
        }
        paths
    }

    /// The turn that the newest run hides, if that run is no turn of the conversation.
    pub fn correction(&self) -> Option<Correction> {
        let never_began = |run: &Value| run["status"] == "cancelled" && run["startedAt"].is_null();
        let compactions: Vec<_> = mentioning(&self.visible_turn_items, COMPACTION)
            .filter(|row| is_compaction(&row["item"]))
            .collect();
        let is_upkeep = |run: &Value| {
            run["status"] != "failed" && compactions.iter().any(|row| row["item"]["runId"] == run["id"])
        };
        let is_no_turn = |run: &Value| never_began(run) || is_upkeep(run);
        let mut runs = json::values(self.runs.clone()).rev();
        let newest = runs.next().filter(is_no_turn)?;
        let run = runs.find(|run| !is_no_turn(run))?;
        let before = Turn {
            turn_id: run.text("id")?,
            state: super::states(run.str("status")?).1.into(),
            requested_at: run.time("requestedAt"),
            started_at: run.time("startedAt"),
            completed_at: run.time("completedAt"),
            assistant_message_id: None,
        };
        // Cancelled with nothing running ahead of it, the newest run is the thread's real outcome.
        let hides = is_upkeep(&newest)
            || before.completed_at.is_none()
            || before.completed_at > newest.time("completedAt");
        hides.then_some(Correction { turn_id: newest.text("id")?, truth: Truth::WithdrawnBehind(before) })
    }

    fn pending(&self) -> impl Iterator<Item = Value> {
        json::values(self.runtime_requests.clone()).filter(|request| {
            request["status"] == "pending" && request["kind"] != "auth_refresh" && !is_dead(request)
        })
    }

    fn visible(&self) -> impl Iterator<Item = Value> {
        self.visible_turn_items.iter().map(|row| item(row))
    }

    fn items(&self) -> impl Iterator<Item = Value> {
        json::values(self.turn_items.clone()).chain(self.visible())
    }

    /// When the oldest open request was made whose item lies before the window. An agent can work
    /// on past a question.
    pub fn oldest_undescribed_request(&self) -> Option<Time> {
        let begins = self.visible().find_map(|item| item.time("startedAt"));
        let undescribed = |request: &Value| self.items().all(|item| item["requestId"] != request["id"]);
        let made = self.pending().filter(undescribed).filter_map(|request| request.time("createdAt"));
        made.min().filter(|made| begins.is_none_or(|begins| *made <= begins))
    }

    /// `items` are further ones, from before the window.
    pub fn open_requests(&self, mut items: Vec<Value>) -> Vec<Request> {
        let pending: Vec<_> = self.pending().collect();
        if pending.is_empty() {
            let mut cards = mentioning(&self.visible_turn_items, "_request\"").rev();
            return Vec::from_iter(cards.find_map(|row| requests::card(&row["item"])));
        }
        items.extend(self.items());
        let mut requests: Vec<_> =
            pending.iter().filter_map(|pending| requests::request(pending, &items)).collect();
        requests.sort_by_key(|request| request.created_at);
        requests
    }
}

fn is_dead(request: &Value) -> bool {
    request["status"] == "expired"
        || (request["status"] == "pending" && request["responseCapability"]["type"] == "not_resumable")
}
