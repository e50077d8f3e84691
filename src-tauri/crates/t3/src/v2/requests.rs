//! Approvals and questions in protocol 2. A request names its kind, and turn items say what it is about.

use serde_json::Value;
use t3threads_api::model::Request;

use crate::{json::Fields, protocol};

pub const KINDS: [&str; 8] = [
    "command",
    "file-read",
    "file-change",
    "mcp-elicitation",
    "permission",
    "dynamic_tool_call",
    "user_input",
    "auth_refresh",
];

pub fn request(request: &Value, items: &[Value]) -> Option<Request> {
    let item = items.iter().find(|item| item["requestId"] == request["id"]).unwrap_or(&Value::Null);
    let kind = request.text("kind")?;
    let detail = subject(item, items);
    // Without a subject, the prompt may be all that says what is asked for, so a reason must not hide it.
    let prompt = item.text("prompt").filter(|_| detail.is_none() || item["reason"].is_null());
    let mut words: Vec<_> = [prompt, item.text("reason")].into_iter().flatten().collect();
    words.retain(|words| Some(words) != detail.as_ref());
    words.dedup();
    Some(Request {
        id: request.text("id")?,
        only_in_t3: !KINDS.contains(&kind.as_str()),
        kind,
        reason: (!words.is_empty()).then(|| words.join("\n")),
        detail,
        app_name: item.text("appName"),
        questions: protocol::questions(item),
        decisions: protocol::decisions(item),
        non_blocking: request["responseCapability"]["type"] == "message",
        created_at: request.time("createdAt").unwrap_or_default(),
        ..Request::default()
    })
}

/// The exact command, path or tool call. Most providers put it on an item of its own, and let the agent
/// word the prompt, so a prompt never stands for it. Only OpenCode's prompt is the thing itself.
fn subject(item: &Value, items: &[Value]) -> Option<String> {
    let native = &item["nativeItemRef"];
    let is_same_call = |other: &&Value| {
        native["nativeId"].is_string() && other["nativeItemRef"]["nativeId"] == native["nativeId"]
    };
    let describe = |call: &Value| {
        let tool_call = || Some(format!("{}: {}", call.str("toolName")?, call.get("input")?));
        call.text("input").or(call.text("fileName")).or_else(tool_call)
    };
    let own_prompt = item.text("prompt").filter(|_| native["driver"] == "opencode");
    items.iter().filter(is_same_call).find_map(describe).or(own_prompt)
}

/// An open card that asks for a secret, or to link a machine. The row shows it as a question, but no request lies
/// behind it.
pub fn card(item: &Value) -> Option<Request> {
    let wanted = match item.str("type")? {
        "secret_request" => "a secret",
        "link_request" => "another machine to be linked",
        _ => return None,
    };
    let is_open = matches!(item.str("status"), Some("pending" | "running" | "waiting"));
    let label = item.str("label").or(item.str("reason")).map(|label| format!(": {label}"));
    is_open.then_some(Request {
        id: item.text("id")?,
        kind: Request::QUESTIONS.into(),
        reason: Some(format!("It asks for {wanted}{}", label.unwrap_or_default())),
        only_in_t3: true,
        created_at: item.time("startedAt").or(item.time("updatedAt")).unwrap_or_default(),
        ..Request::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The detail and the reason of an approval, given its own fields and those of its tool's item.
    fn described(driver: &str, own: Value, call: Value) -> [Option<String>; 2] {
        let native = json!({"nativeItemRef": {"driver": driver, "nativeId": "n"}});
        let own = crate::order::merge(own, json!({"requestId": "r"}));
        let items = [own, call].map(|item| crate::order::merge(item, native.clone()));
        let found = request(&json!({"id": "r", "kind": "command"}), &items).unwrap();
        [found.detail, found.reason]
    }

    #[test]
    fn an_approval_keeps_its_subject_with_each_provider() {
        let both =
            |detail: Option<&str>, reason: Option<&str>| [detail, reason].map(|it| it.map(String::from));
        assert_eq!(
            described("codex", json!({"prompt": "Run the tests?"}), json!({"input": "cargo test"})),
            both(Some("cargo test"), Some("Run the tests?"))
        );
        assert_eq!(described("codex", json!({"prompt": "ls"}), json!({})), both(None, Some("ls")));
        assert_eq!(
            described("opencode", json!({"prompt": "rm -r a"}), json!({})),
            both(Some("rm -r a"), None)
        );
        let tool = json!({"toolName": "mcp__mail__send", "input": {"to": "a@example.test"}});
        assert_eq!(
            described("claudeAgent", json!({}), tool),
            both(Some(r#"mcp__mail__send: {"to":"a@example.test"}"#), None)
        );
        let web = json!({"prompt": "WebFetch: https://example.test", "reason": "Not allowed yet"});
        assert_eq!(
            described("claudeAgent", web, json!({})),
            both(None, Some("WebFetch: https://example.test\nNot allowed yet"))
        );
    }
}
