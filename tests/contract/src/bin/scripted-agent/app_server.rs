//! The part of Codex's app-server protocol that T3 uses: one JSON-RPC message on each line.

use std::{
    collections::HashMap,
    env, io,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    thread,
};

use serde_json::{Value, json};
use t3_sim::script::{Event, Journal};
use t3threads_contract::new_id;

use crate::turn::Turn;

pub const VERSION: &str = "0.150.0";
/// The first is the default.
const MODELS: [&str; 2] = ["gpt-5.4", "gpt-5.4-mini"];

pub struct Agent {
    pub journal: Journal,
    /// The turn under way in each thread.
    pub turns: Mutex<HashMap<String, Arc<Turn>>>,
    folders: Mutex<HashMap<String, PathBuf>>,
    /// Our own requests that T3 has yet to answer.
    asked: Mutex<HashMap<String, mpsc::Sender<Value>>>,
}

pub fn emit(message: Value) {
    println!("{message}");
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns when T3 closes our input.
pub fn serve(journal: PathBuf) {
    let agent = Arc::new(Agent {
        journal: Journal(journal),
        turns: Mutex::default(),
        folders: Mutex::default(),
        asked: Mutex::default(),
    });
    for line in io::stdin().lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).expect("T3 sends JSON");
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => agent.handle(id, method, &message["params"]),
            (None, Some(id)) => {
                if let Some(waiter) = agent.asked.lock().unwrap().remove(text(id)) {
                    let _ = waiter.send(message["result"].clone());
                }
            }
            (_, None) => {}
        }
    }
}

impl Agent {
    /// Sends T3 a request, and waits for the result.
    pub fn ask(&self, id: &str, method: &str, params: Value) -> Value {
        let (sender, answer) = mpsc::channel();
        self.asked.lock().unwrap().insert(id.into(), sender);
        emit(json!({"id": id, "method": method, "params": params}));
        answer.recv().unwrap_or_default()
    }

    fn handle(self: &Arc<Self>, id: &Value, method: &str, params: &Value) {
        let thread_id = text(&params["threadId"]);
        let parts = params["input"].as_array().into_iter().flatten();
        let prompt = parts.map(|part| text(&part["text"])).collect::<Vec<_>>().join("\n");
        // It stays locked, so that a turn cannot end between taking a message and saying so.
        let mut turns = self.turns.lock().unwrap();
        let result = match (method, turns.get(thread_id)) {
            ("turn/start" | "turn/steer", Some(turn)) => {
                self.journal.note(Event::Heard, &prompt, &turn.folder.to_string_lossy());
                json!({"turn": turn.state("inProgress"), "turnId": turn.id})
            }
            ("turn/steer", None) => {
                return emit(json!({"id": id, "error": {"code": -32600, "message": "no active turn"}}));
            }
            ("turn/start", None) => {
                let folder = self.folders.lock().unwrap()[thread_id].clone();
                self.journal.note(Event::Heard, &prompt, &folder.to_string_lossy());
                let model = params["model"].as_str().unwrap_or(MODELS[0]);
                self.journal.note(Event::Began, &prompt, model);
                let turn = Arc::new(Turn::new(thread_id, prompt, folder));
                turns.insert(thread_id.into(), turn.clone());
                emit(json!({"id": id, "result": {"turn": turn.state("inProgress")}}));
                let agent = self.clone();
                thread::spawn(move || turn.run(&agent));
                return;
            }
            ("turn/interrupt", Some(turn)) => {
                self.journal.note(Event::Interrupted, &turn.prompt, "");
                turn.interrupt();
                json!({})
            }
            ("thread/start" | "thread/resume" | "thread/read", _) => self.open_thread(params),
            _ => describe(method),
        };
        emit(json!({"id": id, "result": result}));
    }

    fn open_thread(&self, params: &Value) -> Value {
        let id = params["threadId"].as_str().map_or_else(new_id, str::to_owned);
        let mut folders = self.folders.lock().unwrap();
        let folder = folders.entry(id.clone()).or_insert_with(|| env::current_dir().unwrap_or_default());
        if let Some(named) = params["cwd"].as_str() {
            *folder = named.into();
        }
        json!({
            "thread": {
                "id": id, "sessionId": id, "cwd": folder, "cliVersion": VERSION, "source": "appServer",
                "modelProvider": "openai", "preview": "", "ephemeral": false, "createdAt": 1, "updatedAt": 1,
                "status": {"type": "idle"}, "turns": [],
            },
            "cwd": folder, "model": params["model"].as_str().unwrap_or(MODELS[0]), "modelProvider": "openai",
            "approvalPolicy": "on-request", "approvalsReviewer": "user", "sandbox": {"type": "dangerFullAccess"},
        })
    }
}

/// Answers T3's questions about the installation.
fn describe(method: &str) -> Value {
    let model = |name: &str| {
        let efforts = ["low", "medium", "high"].map(|it| json!({"reasoningEffort": it, "description": it}));
        json!({
            "id": name, "model": name, "displayName": name, "description": name, "hidden": false,
            "isDefault": name == MODELS[0], "defaultReasoningEffort": "medium",
            "supportedReasoningEfforts": efforts,
        })
    };
    match method {
        "initialize" => json!({
            "userAgent": format!("codex/{VERSION}"), "codexHome": "/nonexistent",
            "platformFamily": "unix", "platformOs": "linux",
        }),
        "account/read" => json!({"account": {"type": "apiKey"}, "requiresOpenaiAuth": false}),
        "model/list" => json!({"data": MODELS.map(model), "nextCursor": null}),
        "skills/list" | "thread/backgroundTerminals/list" => json!({"data": [], "nextCursor": null}),
        _ => json!({}),
    }
}
