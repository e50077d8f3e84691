//! The scripted agent, which does what the cues in its prompt say. Besides those of [`script`], it
//! knows `HOLD`, which lasts until a test ends it or for the seconds given, and `BULK`, a long reply.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::Protocol;
use crate::model::{Body, FailureKind, RequestKind, RequestState};
use crate::script::{self, Event, cue, usual_reply};
use crate::turns::{BEAT, Step};
use crate::world::{At, World};

fn prose(length: usize) -> String {
    let words = "the retry handler reads a cached invoice and the worker commits it to the queue ";
    words.chars().cycle().take(length).collect()
}

/// Answers as a Codex agent receives them: a list for each question.
fn describe_answers(answers: &Value) -> String {
    let answers = answers.as_object().into_iter().flatten().map(|(id, answer)| {
        let list = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        let list: Vec<_> = list.iter().map(Value::to_string).collect();
        format!("{}: {{\"answers\": [{}]}}", json!(id), list.join(", "))
    });
    format!("{{{}}}", answers.collect::<Vec<_>>().join(", "))
}

impl World {
    /// The first part of a turn, up to any `HOLD`.
    pub fn act(&mut self, at: At) {
        if self[at].stop_requested && cue(&self[at].prompt, "DEAF").is_none() {
            return self.halt(at);
        }
        let prompt = self[at].prompt.clone();
        if cue(&prompt, "BULK").is_some() {
            self.add(at, Body::Assistant { text: prose(300), last: false });
            self[at].reply = Some(prose(2400));
        }
        if let Some(path) = cue(&prompt, "EDIT").filter(|path| !path.is_empty()) {
            self.add(at, Body::Edit(path.into()));
        }
        if cue(&prompt, "ASIDE").is_some() {
            self.add(at, Body::Request { kind: RequestKind::Aside, state: RequestState::Open });
        }
        let Some(seconds) = cue(&prompt, "HOLD") else { return self.conclude(at) };
        self[at].holding = true;
        if let Some(time) = seconds.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok()) {
            self.schedule(time, at, Step::Conclude);
        }
    }

    /// The rest of a turn. It is entered again after each answer.
    pub fn conclude(&mut self, at: At) {
        let prompt = self[at].prompt.clone();
        let cued = |name| cue(&prompt, name).is_some();
        if cue(&prompt, "UNTIL").is_some_and(|file| !Path::new(file).exists()) {
            return self.schedule(BEAT, at, Step::Conclude);
        }
        if cued("CRASH") {
            return match self.protocol {
                Protocol::One => self.stop_session(at.thread),
                Protocol::Two => self.fail(at, FailureKind::Crash, "The agent exited with code 3."),
            };
        }
        if cued("FAIL") {
            return self.fail(at, FailureKind::Provider, &script::failure(&prompt));
        }
        for (name, kind) in [
            ("APPROVAL", RequestKind::Approval),
            ("ACCESS", RequestKind::Access),
            ("QUESTION", RequestKind::Question),
        ] {
            let asked = |body: &Body| matches!(body, Body::Request { kind: other, .. } if *other == kind);
            if cued(name) && !self[at].items.iter().any(|item| asked(&item.body)) {
                self[at].holding = true;
                if kind == RequestKind::Approval {
                    self.add(at, Body::Command);
                }
                return self.add(at, Body::Request { kind, state: RequestState::Open });
            }
        }
        if let Some(name) = cue(&prompt, "EDIT").filter(|_| self.journal.is_some()) {
            let file = Path::new(self.folder(&self.threads[at.thread])).join(name);
            std::fs::write(&file, "Written by the simulator.\n").expect("the folder is there");
            self.note(Event::Wrote, &prompt, &file.to_string_lossy());
        }
        if cued("PLAN") {
            self.add(at, Body::Plan { implemented_at: None });
        }
        let mut text = self[at].reply.take().unwrap_or_else(|| usual_reply(&prompt));
        let messages = self[at].items.iter().filter(|item| matches!(item.body, Body::User { .. }));
        let steers = messages.count() - 1;
        if steers > 0 {
            text += &format!(" Steered {steers} time(s).");
        }
        self.add(at, Body::Assistant { text, last: true });
        self.note(Event::Finished, &prompt, "");
        self.complete(at);
    }

    pub fn hear_answer(&mut self, at: At, kind: RequestKind, answer: &Value) {
        if self[at].wedged {
            return;
        }
        let decision = answer.as_str().unwrap_or("None");
        self.note(Event::Answered, &self[at].prompt, answer["database"].as_str().unwrap_or(decision));
        self[at].reply = Some(if kind.is_approval() {
            format!("Decision was {decision}.")
        } else {
            format!("You answered {}", describe_answers(answer))
        });

        self.schedule(BEAT, at, if decision == "cancel" { Step::Halt } else { Step::Conclude });
    }
}
