//! One turn of the scripted agent, which does what the cues in its prompt say.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use t3_sim::script::{self, Event};
use t3threads_contract::new_id;

use crate::app_server::{Agent, emit};

const POLL: Duration = Duration::from_millis(20);

pub struct Turn {
    pub id: String,
    pub prompt: String,
    pub folder: PathBuf,
    thread: String,
    interrupted: AtomicBool,
}

fn with(mut object: Value, more: Value) -> Value {
    for (key, value) in more.as_object().expect("an object") {
        object[key] = value.clone();
    }
    object
}

impl Turn {
    pub fn new(thread: &str, prompt: String, folder: PathBuf) -> Self {
        Self { id: new_id(), prompt, folder, thread: thread.into(), interrupted: AtomicBool::new(false) }
    }

    pub fn state(&self, status: &str) -> Value {
        json!({"id": self.id, "status": status, "items": []})
    }

    pub fn interrupt(&self) {
        if self.cue("DEAF").is_none() {
            self.interrupted.store(true, Ordering::SeqCst);
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    fn cue(&self, name: &str) -> Option<&str> {
        script::cue(&self.prompt, name)
    }

    pub fn run(&self, agent: &Agent) {
        // A real agent is never so quick that T3 hears of a turn before it has stored the turn's id.
        thread::sleep(Duration::from_millis(50));
        self.notify("turn/started", json!({"turn": self.state("inProgress")}));
        let outcome = self.work(agent);
        let mut turns = agent.turns.lock().unwrap();
        turns.remove(&self.thread);
        self.notify("turn/completed", json!({"turn": outcome}));
    }

    /// Gives the turn's last state.
    fn work(&self, agent: &Agent) -> Value {
        if self.cue("ASIDE").is_some() {
            let question = json!({"title": script::ASIDE, "options": script::ASIDE_OPTIONS});
            self.say(script::ASIDE, json!({"delivery": "async", "questions": [question]}));
        }
        if let Some(file) = self.cue("UNTIL") {
            while !Path::new(file).exists() && !self.is_interrupted() {
                thread::sleep(POLL);
            }
        }
        if self.cue("CRASH").is_some() {
            process::exit(3);
        }
        if self.cue("FAIL").is_some() {
            let error = json!({"message": script::failure(&self.prompt)});
            self.notify("error", json!({"error": error, "willRetry": false}));
            return with(self.state("failed"), json!({"error": error}));
        }
        if let Some(answer) = self.make_request(agent) {
            agent.journal.note(Event::Answered, &self.prompt, &answer);
            if answer == "cancel" {
                self.interrupt();
            }
        }
        if self.is_interrupted() {
            return self.state("interrupted");
        }
        if let Some(name) = self.cue("EDIT") {
            let file = self.folder.join(name);
            fs::write(&file, format!("Written in turn {}.\n", self.id)).expect("the folder is there");
            agent.journal.note(Event::Wrote, &self.prompt, &file.to_string_lossy());
        }
        if self.cue("PLAN").is_some() {
            let item = json!({"type": "plan", "id": new_id(), "text": script::PLAN});
            self.notify(
                "item/started",
                json!({"item": with(item.clone(), json!({"text": ""})), "startedAtMs": 0}),
            );
            self.notify("item/completed", json!({"item": item, "completedAtMs": 0}));
        }
        self.say(&script::usual_reply(&self.prompt), json!({}));
        agent.journal.note(Event::Finished, &self.prompt, "");
        self.state("completed")
    }

    /// Asks what the cues say, if anything, and gives the decision or the answer.
    fn make_request(&self, agent: &Agent) -> Option<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if self.cue("APPROVAL").is_some() {
            let command = script::command(&self.prompt);
            let item = json!({
                "type": "commandExecution", "id": new_id(), "command": command, "cwd": self.folder,
                "commandActions": [], "status": "inProgress",
            });
            self.notify("item/started", json!({"item": item, "startedAtMs": 0}));
            let params =
                json!({"itemId": item["id"], "command": command, "cwd": self.folder, "startedAtMs": 0});
            let answer = self.ask(agent, "item/commandExecution/requestApproval", params);
            let item = with(item, json!({"status": "completed"}));
            self.notify("item/completed", json!({"item": item, "completedAtMs": 0}));
            return Some(text(&answer["decision"]));
        }
        if self.cue("ACCESS").is_some() {
            let params = json!({
                "serverName": script::APP, "mode": "form", "message": script::ACCESS,
                "requestedSchema": {"type": "object", "properties": {}}, "_meta": {"persist": ["always"]},
            });
            let answer = self.ask(agent, "mcpServer/elicitation/request", params);
            let is_lasting = answer["_meta"]["persist"] == "always";
            return Some(if is_lasting { "acceptAlways".into() } else { text(&answer["action"]) });
        }
        self.cue("QUESTION")?;
        let params = json!({"itemId": new_id(), "questions": [script::question()], "isBlocking": true});
        let answer = self.ask(agent, "item/tool/requestUserInput", params);
        Some(text(&answer["answers"]["database"]["answers"][0]))
    }

    fn ask(&self, agent: &Agent, method: &str, params: Value) -> Value {
        let id = new_id();
        let answer = agent.ask(&id, method, self.addressed(params));
        self.notify("serverRequest/resolved", json!({"requestId": id}));
        answer
    }

    fn say(&self, text: &str, more: Value) {
        let item =
            with(json!({"type": "agentMessage", "id": new_id(), "text": "", "phase": "final_answer"}), more);
        self.notify("item/started", json!({"item": item, "startedAtMs": 0}));
        if item["delivery"].is_null() {
            self.notify("item/agentMessage/delta", json!({"itemId": item["id"], "delta": text}));
        }
        self.notify("item/completed", json!({"item": with(item, json!({"text": text})), "completedAtMs": 0}));
    }

    fn notify(&self, method: &str, params: Value) {
        emit(json!({"method": method, "params": self.addressed(params)}));
    }

    fn addressed(&self, params: Value) -> Value {
        with(json!({"threadId": self.thread, "turnId": self.id}), params)
    }
}
