//! A client that shares no code with t3threads. Tests use it to act as T3's own window would, and to
//! read T3's own state.

use std::{net::TcpStream, path::Path};

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::PATIENCE;
use tungstenite::client::IntoClientRequest;

const DISPATCH: &str = "orchestration.dispatchCommand";

#[derive(Clone)]
pub struct Client {
    pub protocol: Protocol,
    pub origin: String,
    pub token: String,
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// The default model of the scripted agent.
pub fn codex() -> Value {
    json!({"instanceId": "codex", "model": "gpt-5.4"})
}

fn merged(mut object: Value, more: Value) -> Value {
    let more = more.as_object().expect("an object").clone();
    object.as_object_mut().expect("an object").extend(more);
    object
}

impl Client {
    /// Gives nothing if T3 answers with a failure.
    pub fn get(&self, path: &str) -> Option<Value> {
        let response = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap()
            .get(format!("{}{path}", self.origin))
            .bearer_auth(&self.token)
            .header("x-t3-orchestration-protocol", self.protocol.pick("1", "2"))
            .send();
        serde_json::from_str(&response.ok()?.error_for_status().ok()?.text().ok()?).ok()
    }

    /// Calls one method over a socket of its own. The error is T3's refusal.
    pub fn call(&self, method: &str, payload: Value) -> Result<Value, Value> {
        let address = self.origin.trim_start_matches("http://");
        let url = format!("ws://{address}/ws?orchestrationProtocol={}", self.protocol.pick(1, 2));
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut socket, _) = tungstenite::client(request, stream).unwrap();
        let frame = json!({"_tag": "Request", "id": "1", "tag": method, "payload": payload, "headers": []});
        socket.send(frame.to_string().into()).unwrap();
        let answer = socket.read().map_err(|error| json!(error.to_string()))?;
        let mut answer: Value = serde_json::from_slice(&answer.into_data()).unwrap_or_default();
        if answer["exit"]["_tag"] == "Success" { Ok(answer["exit"]["value"].take()) } else { Err(answer) }
    }

    pub fn try_dispatch(&self, kind: &str, fields: Value) -> Result<Value, Value> {
        let is_about_project = kind.starts_with("project.");
        let method =
            if is_about_project { self.protocol.pick(DISPATCH, "projects.mutate") } else { DISPATCH };
        let now = format!("{:.3}", jiff::Timestamp::now());
        self.call(method, merged(json!({"type": kind, "commandId": new_id(), "createdAt": now}), fields))
    }

    #[track_caller]
    pub fn dispatch(&self, kind: &str, fields: Value) {
        self.try_dispatch(kind, fields).unwrap_or_else(|refusal| panic!("T3 refused {kind}: {refusal}"));
    }

    pub fn supports(&self, capability: &str) -> bool {
        self.get("/.well-known/t3/environment").unwrap()["capabilities"][capability] == true
    }

    /// Gives the project's id.
    pub fn add_project(&self, title: &str, root: &Path) -> String {
        let id = new_id();
        self.dispatch("project.create", json!({"projectId": id, "title": title, "workspaceRoot": root}));
        id
    }

    /// An empty thread in the project's own folder, with full access. `changes` replaces fields such as
    /// `modelSelection`, `runtimeMode` and `interactionMode`. Gives the thread's id.
    pub fn add_thread(&self, project: &str, title: &str, changes: Value) -> String {
        let id = new_id();
        let thread = merged(Self::new_thread(&id, project, title), changes);
        match self.protocol {
            Protocol::One => self.dispatch("thread.create", thread),
            Protocol::Two => {
                let launch = json!({"commandId": new_id(), "workspaceStrategy": {"type": "root"}});
                self.call("orchestration.launchThread", merged(thread, launch)).unwrap();
            }
        }
        id
    }

    fn new_thread(id: &str, project: &str, title: &str) -> Value {
        json!({
            "threadId": id, "projectId": project, "title": title, "modelSelection": codex(),
            "runtimeMode": "full-access", "interactionMode": "default", "branch": null, "worktreePath": null,
        })
    }

    /// Starts a thread in a new worktree from `main`. On protocol 1 it returns only once that is made.
    pub fn start_in_worktree(
        &self,
        id: &str,
        project: &str,
        root: &Path,
        text: &str,
    ) -> Result<Value, Value> {
        let thread = Self::new_thread(id, project, "Started in T3");
        let branch = format!("by-hand/{id}");
        let message = json!({"messageId": new_id(), "role": "user", "text": text, "attachments": []});
        if self.protocol == Protocol::Two {
            let strategy = json!({"type": "worktree", "baseRef": "main", "branch": branch});
            let launch =
                json!({"commandId": new_id(), "workspaceStrategy": strategy, "initialMessage": message});
            return self.call("orchestration.launchThread", merged(thread, launch));
        }
        let bootstrap = json!({
            "createThread": merged(thread.clone(), json!({"createdAt": "2027-01-01T00:00:00.000Z"})),
            "prepareWorktree": {"projectCwd": root, "baseBranch": "main", "branch": branch},
        });
        self.try_dispatch(
            "thread.turn.start",
            merged(thread, json!({"message": message, "bootstrap": bootstrap})),
        )
    }

    pub fn send(&self, thread: &str, text: &str) {
        let message = json!({"messageId": new_id(), "text": text, "attachments": []});
        match self.protocol {
            Protocol::One => {
                let fields = json!({
                    "threadId": thread, "message": merged(message, json!({"role": "user"})),
                    "runtimeMode": "full-access", "interactionMode": "default",
                });
                self.dispatch("thread.turn.start", fields);
            }
            Protocol::Two => {
                let fields = json!({
                    "threadId": thread, "createdBy": "user", "creationSource": "web",
                    "dispatchMode": {"type": "start_immediately"},
                });
                self.dispatch("message.dispatch", merged(message, fields));
            }
        }
    }

    /// On protocol 1 it does not name the turn, which leaves no trace of the interrupt in the row.
    pub fn interrupt(&self, thread: &str) {
        match self.protocol {
            Protocol::One => self.dispatch("thread.turn.interrupt", json!({"threadId": thread})),
            Protocol::Two => {
                let run = self.row(thread).unwrap()["activeRunId"].take();
                self.dispatch("run.interrupt", json!({"threadId": thread, "runId": run}));
            }
        }
    }

    /// The projects, and the threads that are neither archived nor deleted.
    pub fn shell(&self) -> Value {
        self.get("/api/orchestration/shell").expect("T3 lists its threads")
    }

    /// Gives nothing for a thread that is archived or deleted.
    pub fn row(&self, thread: &str) -> Option<Value> {
        self.shell()["threads"].as_array().unwrap().iter().find(|row| row["id"] == thread).cloned()
    }

    pub fn is_archived(&self, thread: &str) -> bool {
        let archive = self.call("orchestration.getArchivedShellSnapshot", json!({})).unwrap();
        archive["threads"].as_array().unwrap().iter().any(|row| row["id"] == thread)
    }

    /// Whether T3 shows a turn that the agent has begun and not ended.
    pub fn is_running(&self, thread: &str) -> bool {
        self.status(thread) == "running"
    }

    /// Whether T3 shows that it is getting a turn ready.
    pub fn is_preparing(&self, thread: &str) -> bool {
        self.status(thread) == self.protocol.pick("starting", "preparing")
    }

    /// Whether T3 shows that the thread has had a turn and has none under way.
    pub fn is_resting(&self, thread: &str) -> bool {
        let busy = ["", "idle", "queued", "preparing", "starting", "running", "waiting"];
        !busy.contains(&self.status(thread).as_str())
    }

    fn status(&self, thread: &str) -> String {
        let row = self.row(thread).unwrap_or_default();
        self.protocol.pick(&row["session"]["status"], &row["status"]).as_str().unwrap_or_default().into()
    }
}
