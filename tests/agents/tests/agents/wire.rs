//! The two model APIs: OpenAI's Responses for Codex, and Anthropic's Messages for Claude Code.

use serde_json::{Value, json};
use t3threads_contract::new_id;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Codex,
    Claude,
}

/// What the model answers to one request.
pub enum Reply {
    /// It ends the turn.
    Text(String),
    Call {
        /// The MCP server that has the tool, unless it is one of the agent's own.
        server: Option<&'static str>,
        tool: String,
        input: Value,
    },
}

impl Agent {
    /// The conversation so far, oldest first.
    pub fn history(self, request: &Value) -> &[Value] {
        let key = if self == Self::Codex { "input" } else { "messages" };
        request[key].as_array().map_or(&[], Vec::as_slice)
    }

    /// All the text that has come since the model's last answer: tools' results, or new messages.
    pub fn news(self, request: &Value) -> String {
        let is_own = |item: &Value| item["role"] == "assistant" || item["type"] == "function_call";
        let newest = self.history(request).rsplit(is_own).next().unwrap_or_default();
        newest.iter().flat_map(texts).collect::<Vec<_>>().join("\n")
    }

    /// The answer as server-sent events.
    pub fn stream(self, request: &Value, reply: Reply) -> String {
        let events = if self == Self::Codex { response(reply) } else { message(&request["model"], reply) };
        let lines = events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
        lines.collect::<Vec<_>>().concat()
    }
}

/// Whether the request is for a thread's title or the like, and no part of a conversation.
pub fn is_side_request(request: &Value) -> bool {
    let tools = request["tools"].as_array().map_or(&[][..], Vec::as_slice);
    tools.is_empty()
        || tools.iter().any(|tool| tool["name"] == "StructuredOutput")
        || request["text"]["format"]["type"] == "json_schema"
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(parts) => parts.iter().flat_map(texts).collect(),
        Value::Object(_) => {
            ["text", "content", "output"].into_iter().flat_map(|key| texts(&value[key])).collect()
        }
        _ => Vec::new(),
    }
}

fn response(reply: Reply) -> Vec<Value> {
    let id = new_id();
    let item = match reply {
        Reply::Text(text) => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Reply::Call { server, tool, input } => json!({
            "type": "function_call", "call_id": format!("call_{id}"), "name": tool,
            "namespace": server.map(|server| format!("mcp__{server}")), "arguments": input.to_string(),
        }),
    };
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id}}),
    ]
}

fn message(model: &Value, reply: Reply) -> Vec<Value> {
    let id = new_id().replace('-', "");
    let (block, delta, stop_reason) = match reply {
        Reply::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Reply::Call { server, tool, input } => {
            let name = server.map_or(tool.clone(), |server| format!("mcp__{server}__{tool}"));
            let block = json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}});
            (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
        }
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let opening = json!({
        "type": "message", "id": format!("msg_{id}"), "role": "assistant", "model": model, "content": [],
        "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": opening}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}
