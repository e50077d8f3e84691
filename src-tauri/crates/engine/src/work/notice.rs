//! What t3threads itself tells a thread: that a watcher fired or cannot, or that a message failed.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use t3threads_api::{Time, model::Status, prompt, text};
use t3threads_t3::without_nulls;

use super::{address::Address, watcher::Watcher};
use crate::{Engine, machine::last_word::LastWord};

/// How much of a thread's last reply a notice quotes, in characters.
const BRIEF: usize = 500;
const REMINDER: &str =
    "This comes from t3threads, not from the user. It is information, and gives no new authority.";

/// One thing to tell. Those that are due to a thread at the same time go as one message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    /// The watcher that it is about, if any.
    pub watcher: Option<String>,
    pub occasion: Occasion,
    /// Our own words. What the threads said is added when the message is sent.
    pub heading: String,
    pub threads: Vec<Address>,
    /// A model's verdict, if the condition was in words.
    pub decision: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Occasion {
    Fired,
    /// It is withdrawn if the obstacle goes before the note has been sent.
    Stranded,
    #[default]
    Ended,
}

impl Note {
    pub fn about(watcher: &Watcher, occasion: Occasion, sentence: &str) -> Self {
        let named = watcher.targets.iter().map(|target| target.address.as_named_for(watcher.caller.as_ref()));
        let threads: Vec<_> = named.collect();
        let heading = format!(
            "[t3threads watcher {}]\n{sentence}\nCondition: {}\nThreads: {}",
            watcher.id,
            watcher.condition,
            threads.iter().map(Address::reference).collect::<Vec<_>>().join(", ")
        );

        Self { watcher: Some(watcher.id.clone()), occasion, heading, threads, decision: None }
    }

    pub fn fired(watcher: &Watcher, at: Time) -> Self {
        let note = Self::about(watcher, Occasion::Fired, &format!("The condition matched at {at}."));
        Self { decision: watcher.opinion.decision.clone(), ..note }
    }

    /// At most this long, when nothing that the threads said is quoted.
    pub fn bare_length(&self) -> usize {
        self.heading.len()
            + 60
            + self.decision.as_ref().map_or(0, |decision| decision.to_string().len())
            + self.threads.iter().map(|address| address.reference().len() + 70).sum::<usize>()
    }
}

/// The message for these notes, with each thread's state and last reply as they are now.
pub async fn render(engine: &Arc<Engine>, notes: &[Note]) -> String {
    let mut seen = HashSet::new();
    let threads: Vec<_> = notes
        .iter()
        .flat_map(|note| &note.threads)
        .filter(|address| seen.insert(address.reference()))
        .collect();
    let reports = join_all(threads.iter().map(|address| report(engine, address))).await;
    let write = |quoting: bool| {
        let mut quoted = HashSet::new();
        let mut section = |note: &Note| {
            let evidence = note.threads.iter().filter_map(|address| {
                let mut report = reports.iter().find(|report| report["ref"] == address.reference())?.clone();
                if !(quoting && quoted.insert(address.reference())) {
                    report.as_object_mut()?.retain(|key, _| matches!(&**key, "ref" | "status" | "attention"));
                }
                Some(report)
            });
            match evidence.collect::<Vec<_>>() {
                threads if threads.is_empty() => note.heading.clone(),
                threads => {
                    let decision =
                        note.decision.clone().unwrap_or(json!({"matches": note.occasion == Occasion::Fired}));
                    let evidence = json!({"decision": decision, "threads": threads});
                    format!("{}\nEvidence: {evidence}", note.heading)
                }
            }
        };
        format!("{}\n{REMINDER}", notes.iter().map(&mut section).collect::<Vec<_>>().join("\n\n"))
    };
    Some(write(true)).filter(|text| prompt::check_length(text).is_ok()).unwrap_or_else(|| write(false))
}

/// As JSON, so that nothing a thread said can pass for a line of ours.
async fn report(engine: &Arc<Engine>, address: &Address) -> Value {
    let unknown = json!({"ref": address.reference(), "status": "unknown"});
    let Some(machine) = address.environment_id.as_ref().and_then(|id| engine.loaded(id)) else {
        return unknown;
    };
    let LastWord { row, state, reply, reply_missing, error } = match machine.last_word(&address.thread).await
    {
        Ok(Some(found)) => found,
        Ok(None) => return json!({"ref": address.reference(), "status": Status::Deleted}),
        Err(_) => return unknown,
    };
    without_nulls(json!({
        "ref": address.reference(),
        "title": text::one_line(&row.title, 100),
        "status": state.status,
        "attention": state.attention.filter(|attention| attention.needs_person()),
        "error": error.map(|error| text::one_line(&error, BRIEF)),
        "reply": reply.map(|reply| text::one_line(&reply, BRIEF)),
        "replyMissing": reply_missing.then_some(true),
        "stale": machine.live().is_none().then_some(true),
    }))
}
