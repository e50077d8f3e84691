//! A bare MCP client, so that tests see the frames themselves.

use std::{io::Write, process::Command};

use serde_json::{Value, json};

use crate::{Lines, User};

pub struct Mcp {
    pub lines: Lines,
    last_id: u64,
}

impl Mcp {
    pub fn spawn(command: &mut Command) -> Self {
        Self { lines: Lines::spawn(command), last_id: 0 }
    }

    pub fn connect(user: &User) -> Self {
        let mut mcp = Self::spawn(&mut user.command(&["--mcp"]));
        mcp.initialize();
        mcp
    }

    pub fn initialize(&mut self) -> Value {
        let client = json!({"name": "test", "version": "1"});
        let answer = self.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        self.notify("notifications/initialized", json!({}));
        answer["result"].clone()
    }

    fn write(&mut self, frame: Value) {
        self.lines.child.stdin.as_mut().unwrap().write_all(format!("{frame}\n").as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Sends a request and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.lines.until(|frame| frame["id"] == id).pop().unwrap()
    }

    /// A tool's structured result, or its error.
    pub fn call(&mut self, name: &str, arguments: Value) -> Result<Value, Value> {
        let answer = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}"));
        let json: Value = serde_json::from_str(text).unwrap();
        // Codex and Claude Code cut off what is longer.
        assert!(text.len() <= 11_900, "{name} gave {} bytes", text.len());
        if answer["result"]["isError"] == true {
            assert!(text.len() <= 10_000, "{name} gave an error of {} bytes", text.len());
            return Err(json);
        }
        assert_eq!(answer["result"]["structuredContent"], json);
        Ok(json)
    }

    /// Follows `more` to the end, and puts together the result of which `first` is the first page.
    pub fn rest(&mut self, first: &Value) -> Value {
        let mut whole = first.clone();
        let Some(notice) = whole.as_object_mut().unwrap().shift_remove("more") else { return whole };
        // A list can be given from its end, so its entries get their places before anything is added.
        for missing in notice["missing"].as_array().unwrap().iter().filter(|it| it["path"] == "/messages") {
            let gaps = vec![Value::Null; missing["items"].as_u64().unwrap() as usize];
            whole["messages"].as_array_mut().unwrap().splice(..0, gaps);
        }
        let mut next = notice["next"].clone();
        while !next.is_null() {
            let page = self.call("more", json!({"cursor": next})).unwrap();
            for part in page["parts"].as_array().unwrap() {
                match whole.pointer_mut(part["path"].as_str().unwrap()).unwrap() {
                    Value::String(text) => {
                        *text =
                            [text.strip_suffix("[…cut]").unwrap(), part["text"].as_str().unwrap()].concat();
                    }
                    Value::Array(list) => {
                        let (from, items) =
                            (part["from"].as_u64().unwrap() as usize, part["items"].as_array().unwrap());
                        list.resize(list.len().max(from + items.len()), Value::Null);
                        list[from..from + items.len()].clone_from_slice(items);
                    }
                    other => panic!("{part} does not go on from {other}"),
                }
            }
            whole["complete"] = page["complete"].clone();
            next = page["next"].clone();
        }
        whole
    }
}
