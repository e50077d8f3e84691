//! Replays each recording against a paused simulator.
//!
//! A recorded row is reached by stepping its thread forward, so the recorded states must be among
//! the simulator's and in the same order, however fast the machine is.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use t3_sim::{NewThread, Protocol};

use crate::client::{Closed, Lab, Response, Socket, VERSION_HEADER, with};
use crate::differences::{self, ABRIDGED, ANSWERED_DIFFERENTLY, UNSIMULATED_ROWS};
use crate::shape::Shapes;

struct Replay {
    name: String,
    lab: Lab,
    shapes: Shapes,
    sockets: HashMap<String, Socket>,
    /// The test's own subscription, on which recorded stream items are awaited.
    watcher: (Socket, String),
    /// The newest recorded row of each thread. Later ones hold only the keys that changed.
    rows: HashMap<String, Value>,
    /// The newest simulated stream item of each thread.
    items: HashMap<String, Value>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Where a thread is in its turn, from a row or a protocol 1 read.
fn progress(row: &Value) -> Vec<&Value> {
    let keys = "/session/status /latestTurn/state /hasPendingApprovals /hasPendingUserInput \
                /status /activeRunId /pendingRuntimeRequest/kind";
    keys.split_whitespace().map(|key| row.pointer(key).unwrap_or(&Value::Null)).collect()
}

impl Replay {
    fn new(protocol: Protocol, name: &str, setup: &Value) -> Replay {
        // The protocol 2 project was recorded without a remote.
        let lab = Lab::with_remote(protocol, protocol.pick(Some("github.com/acme/app"), None));
        lab.faults(|faults| faults.paused = true);
        for seed in setup["threads"].as_array().unwrap() {
            let field = |key: &str| seed["thread"][key].as_str().map(str::to_owned);
            let thread = lab.add_thread_with(NewThread {
                project: lab.project.clone(),
                title: field("title").unwrap_or("Thread".into()),
                id: field("id"),
                branch: field("branch"),
                runtime_mode: field("runtimeMode"),
                interaction_mode: field("interactionMode"),
                model: seed["thread"].get("modelSelection").cloned(),
                ..NewThread::default()
            });
            for prompt in seed["turns"].as_array().unwrap() {
                lab.add_turn(&thread, text(prompt), "Done.");
            }
            if let Some(prompt) = seed["hold"].as_str() {
                lab.send(&thread, prompt);
                lab.say(&thread, "Working.");
            }
            match text(&seed["thread"]["then"]) {
                "archive" => lab.archive(&thread),
                "delete" => lab.delete(&thread),
                _ => {}
            }
        }
        let mut learned = HashMap::from([
            ("<token-1>".into(), lab.token.clone()),
            ("<TOKEN>".into(), lab.token.clone()),
            ("/home/dev/.t3".into(), lab.home().display().to_string()),
            ("<120001 characters>".into(), "x".repeat(120_001)),
        ]);
        learned.extend(setup["project"].as_str().map(|id| (id.into(), lab.project.clone())));
        learned.insert(setup["sequence"].to_string(), lab.shell("")["snapshotSequence"].to_string());
        let mut socket = lab.socket();
        let stream = socket.subscribe(json!({"afterSequence": 0}));
        Replay {
            name: name.into(),
            shapes: Shapes { protocol, learned, problems: Vec::new(), abridged: false },
            lab,
            sockets: HashMap::new(),
            watcher: (socket, stream),
            rows: HashMap::new(),
            items: HashMap::new(),
        }
    }

    /// Puts the simulator's ids and the present in place of the recorded ones.
    fn translate(&self, key: &str, value: &mut Value) {
        let learned = &self.shapes.learned;
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, value)| self.translate(key, value)),
            Value::Array(list) => list.iter_mut().for_each(|value| self.translate(key, value)),
            Value::Number(number) if key == "afterSequence" => {
                learned.get(&number.to_string()).inspect(|ours| *value = ours.parse().unwrap());
            }
            Value::String(time) if key == "snoozedUntil" && time.starts_with("2027") => {
                time.replace_range(..4, "2999");
            }
            Value::String(string) => {
                // The shortest are sequences. A long id can hold a shorter one, which goes first.
                let mut ids: Vec<_> = learned.iter().filter(|(real, _)| real.len() > 6).collect();
                ids.sort_by_key(|(real, _)| real.len());
                for (real, ours) in ids {
                    *string = string.replace(real, ours);
                }
            }
            _ => {}
        }
    }

    fn play(&mut self, mut line: Value, number: usize) {
        if let Some(row) = line.pointer_mut("/item/thread") {
            self.complete_row(row);
        }
        if UNSIMULATED_ROWS.contains(&(self.lab.protocol(), &self.name, number)) {
            return;
        }
        if self.lab.protocol() == Protocol::Two {
            differences::as_released(&mut line);
        }
        self.translate("", &mut line);
        let kind = ["file", "cli", "http", "upgrade", "send", "idle", "item"]
            .into_iter()
            .find(|key| line.get(key).is_some());
        match kind.unwrap() {
            "file" => {
                let ours = std::fs::read_to_string(self.lab.home().join(text(&line["file"]))).unwrap();
                self.shapes.compare("file", &parse(text(&line["text"])), &parse(&ours));
            }
            "cli" => {
                let output =
                    self.lab.cli(&line["cli"].as_array().unwrap().iter().map(text).collect::<Vec<_>>());
                self.shapes.compare("cli/code", &line["exitCode"], &output.status.code().into());
                self.shapes.compare(
                    "cli",
                    &line["stdout"],
                    &parse(&String::from_utf8(output.stdout).unwrap()),
                );
            }
            "http" => self.http(&line),
            "upgrade" => self.upgrade(&line),
            "send" => self.send(&line),
            "idle" => while self.lab.step(text(&line["idle"])) {},
            _ => self.item(&line["item"]),
        }
    }

    fn complete_row(&mut self, row: &mut Value) {
        let known = self.rows.entry(text(&row["id"]).into()).or_insert(json!({}));
        *known = with(known.take(), row.take());
        *row = known.clone();
    }

    fn compare_response(&mut self, line: &Value, response: &Response) {
        self.shapes.compare("http/status", &line["status"], &response.status.into());
        self.shapes.compare("http", &line["body"], &response.body);
    }

    fn http(&mut self, line: &Value) {
        let request = &line["http"];
        let headers =
            request["headers"].as_object().unwrap().iter().map(|(name, value)| (&**name, text(value)));
        let headers: Vec<_> = headers.chain([VERSION_HEADER]).collect();
        let body = match request["form"].as_object() {
            Some(form) => form.iter().map(|(key, value)| format!("{key}={}&", text(value))).collect(),
            None => request.get("body").map(Value::to_string).unwrap_or_default(),
        };
        // A protocol 1 read may be the only sign of how far a turn had got.
        let position = |read: &Value| {
            json!([
                progress(read),
                read["checkpoints"].as_array().and_then(|it| it.last()).map(|it| &it["checkpointTurnCount"])
            ])
        };
        let thread = &line["body"]["thread"];
        loop {
            let response = self.lab.http(text(&request["method"]), text(&request["path"]), &headers, &body);
            if position(thread) == position(&response.body["thread"]) || !self.lab.step(text(&thread["id"])) {
                return self.compare_response(line, &response);
            }
        }
    }

    fn upgrade(&mut self, line: &Value) {
        let path = text(&line["upgrade"]);
        let path = self.lab.protocol().pick(path.into(), differences::with_version(path));
        match self.lab.upgrade(&path, line["headers"]["authorization"].as_str()) {
            Ok(socket) => {
                self.shapes.compare("upgrade/status", &line["status"], &101.into());
                self.sockets.insert(text(&line["socket"]).into(), socket);
            }
            Err(response) => self.compare_response(line, &response),
        }
    }

    fn send(&mut self, line: &Value) {
        let (frame, answer) = (&line["send"], &line["answer"]);
        let sent = frame.as_str().map_or_else(|| frame.to_string(), str::to_owned);
        let released =
            ANSWERED_DIFFERENTLY.iter().find(|(name, part, _)| *name == self.name && sent.contains(part));
        if matches!(released, Some((.., "skipped"))) {
            return;
        }
        let socket = self.sockets.entry(text(&line["socket"]).into()).or_insert_with(|| self.lab.socket());
        socket.send(sent);
        if let Some(real) = line["items"].as_array() {
            let (mut real, mut ours) = (real.clone(), Vec::new());
            while ours.last() != real.last() {
                ours.extend(socket.chunk(text(&frame["id"])));
            }
            differences::as_released_catch_up(&mut real);
            self.shapes.expect(real.len() == ours.len(), || format!("the catch-up has {} items", ours.len()));
            return real
                .iter()
                .zip(&ours)
                .for_each(|(real, ours)| self.shapes.compare("catch-up", real, ours));
        }
        let ours = socket.take(|ours| {
            ours["_tag"] != "Chunk"
                && ours["requestId"] == answer["requestId"]
                && (answer["_tag"] == "Pong") == (ours["_tag"] == "Pong")
        });
        let ours = ours.unwrap_or_else(|how| if how == Closed::Politely { "closed" } else { "cut" }.into());
        self.shapes.abridged = ABRIDGED.contains(&text(&frame["tag"]));
        match released {
            Some((.., outcome)) => {
                self.shapes.compare("release/_tag", &json!(outcome), &ours["exit"]["_tag"])
            }
            None if answer == "closed" => self.shapes.compare("socket/state", answer, &ours),
            None => self.shapes.compare("answer", answer, &ours),
        }
        self.shapes.abridged = false;
    }

    fn item(&mut self, real: &Value) {
        let thread = real["threadId"].as_str().unwrap_or(text(&real["thread"]["id"]));
        let removed = real.get("thread").is_none();
        while !removed && progress(&self.lab.row(thread)) != progress(&real["thread"]) {
            if !self.lab.step(thread) {
                return self.shapes.problems.push(format!("never reached {:?}", progress(&real["thread"])));
            }
        }
        let row = self.lab.row(thread);
        let hidden = !self.lab.shell("")["threads"].as_array().unwrap().contains(&row);
        let current = |item: &Value| if hidden { item["threadId"] == thread } else { item["thread"] == row };
        while !self.items.get(thread).is_some_and(current) {
            for item in self.watcher.0.chunk(&self.watcher.1) {
                let id = item["threadId"].as_str().unwrap_or(text(&item["thread"]["id"]));
                self.items.insert(id.into(), item.clone());
            }
        }
        self.shapes.compare("item", real, &self.items[thread]);
    }
}

/// JSON, or else the text itself.
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn replay_all(protocol: Protocol) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("recordings")
        .join(protocol.pick("protocol-1", "protocol-2"));
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut problems = Vec::new();
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let recording = std::fs::read_to_string(&file).unwrap();
        let mut lines = recording.lines().map(parse);
        let mut replay = Replay::new(protocol, name, &lines.next().unwrap());
        for (line, number) in lines.zip(2..) {
            replay.play(line, number);
            problems.extend(
                replay.shapes.problems.drain(..).map(|problem| format!("{name}:{number}: {problem}")),
            );
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn protocol_1_matches_its_recordings() {
    replay_all(Protocol::One);
}

#[test]
fn protocol_2_matches_its_recordings() {
    replay_all(Protocol::Two);
}
