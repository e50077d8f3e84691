//! A stand-in model on loopback. It holds each request until the test answers it.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::header,
    response::IntoResponse,
    routing::post,
};
use serde_json::{Value, json};
use t3threads_contract::new_id;
use t3threads_e2e::eventually;
use tokio::{net::TcpListener, runtime::Runtime, sync::oneshot};

use crate::wire::{self, Agent, Reply};

/// A conversation is known by the first word in it that begins so. In lower case, it would also be found
/// in the names that Claude gives its plans.
const TAG: &str = "TASK_TAG_";

pub struct Model {
    pub origin: String,
    requests: Arc<Mutex<Requests>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Requests {
    unanswered: Vec<Request>,
    /// The body of every request so far.
    all: Vec<String>,
}

struct Request {
    agent: Agent,
    body: Value,
    tag: String,
    answer: oneshot::Sender<Reply>,
}

/// The model's side of one agent's conversation.
pub struct Conversation {
    /// The first message must contain it.
    pub tag: String,
    requests: Arc<Mutex<Requests>>,
    current: Option<Request>,
}

impl Model {
    pub fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Requests>>::default();
        let router = Router::new()
            .route("/v1/responses", post(|state, body| answer(Agent::Codex, state, body)))
            .route("/v1/messages", post(|state, body| answer(Agent::Claude, state, body)))
            .layer(DefaultBodyLimit::disable())
            .with_state(requests.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { origin, requests, _runtime: runtime }
    }

    pub fn conversation(&self) -> Conversation {
        Conversation { tag: format!("{TAG}{}", new_id()), requests: self.requests.clone(), current: None }
    }

    pub fn was_sent(&self, text: &str) -> bool {
        self.requests.lock().unwrap().all.iter().any(|body| body.contains(text))
    }
}

async fn answer(
    agent: Agent,
    State(requests): State<Arc<Mutex<Requests>>>,
    text: String,
) -> impl IntoResponse {
    let body: Value = serde_json::from_str(&text).unwrap();
    let history = json!(agent.history(&body)).to_string();
    let tag = history.find(TAG).and_then(|at| history.get(at..at + TAG.len() + new_id().len()));
    let (answer, answered) = oneshot::channel();
    requests.lock().unwrap().all.push(text);
    let reply = match tag.filter(|_| !wire::is_side_request(&body)) {
        Some(tag) => {
            let request = Request { agent, body: body.clone(), tag: tag.into(), answer };
            requests.lock().unwrap().unanswered.push(request);
            answered.await.ok()
        }
        None => None,
    };
    let reply = reply.unwrap_or_else(|| Reply::Text("Nothing to add.".into()));
    ([(header::CONTENT_TYPE, "text/event-stream")], agent.stream(&body, reply))
}

impl Conversation {
    /// Waits for the agent's next request, unless that is here already.
    #[track_caller]
    fn request(&mut self) -> &Request {
        eventually("the agent asks its model", || {
            let mut requests = self.requests.lock().unwrap();
            let own = requests.unanswered.iter().position(|request| request.tag == self.tag);
            self.current = self.current.take().or_else(|| Some(requests.unanswered.remove(own?)));
            self.current.is_some()
        });
        self.current.as_ref().unwrap()
    }

    #[track_caller]
    fn reply(&mut self, reply: Reply) {
        self.request();
        assert!(self.current.take().unwrap().answer.send(reply).is_ok(), "the agent has stopped listening");
    }

    /// What the model has been told since its last answer.
    #[track_caller]
    pub fn hears(&mut self) -> String {
        let request = self.request();
        request.agent.news(&request.body)
    }

    /// Ends the turn with these words.
    #[track_caller]
    pub fn says(&mut self, text: &str) {
        self.reply(Reply::Text(text.into()));
    }

    /// Calls one of the agent's own tools, and does not wait for its result.
    #[track_caller]
    pub fn uses(&mut self, tool: &str, input: Value) {
        self.reply(Reply::Call { server: None, tool: tool.into(), input });
    }

    /// Begins a shell command, and does not wait for its output.
    #[track_caller]
    pub fn runs(&mut self, command: &str) {
        match self.request().agent {
            Agent::Codex => self.uses("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            Agent::Claude => self.uses("Bash", json!({"command": command})),
        }
    }

    /// Calls one of t3threads' tools, and gives its result or its error.
    #[track_caller]
    pub fn calls(&mut self, tool: &str, input: Value) -> Value {
        self.reply(Reply::Call { server: Some("t3threads"), tool: tool.into(), input });
        self.hears_json()
    }

    /// The first JSON object in what the model has been told. Agents put words of their own around it.
    #[track_caller]
    pub fn hears_json(&mut self) -> Value {
        let heard = self.hears();
        let first = |at: usize| serde_json::Deserializer::from_str(&heard[at..]).into_iter().next()?.ok();
        heard.find('{').and_then(first).unwrap_or_else(|| panic!("there is no JSON in: {heard}"))
    }
}
