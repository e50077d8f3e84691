//! The files that one finished tool call has changed, in protocol 1.

use serde::Deserialize;
use serde_json::Value;

use crate::json::Fields;

/// Claude's tools that change a file, each with the argument that names it. T3 also calls others file
/// changes, by words in their names.
const CLAUDE_TOOLS: [(&str, &str); 4] = [
    ("Write", "file_path"),
    ("Edit", "file_path"),
    ("MultiEdit", "file_path"),
    ("NotebookEdit", "notebook_path"),
];

pub fn paths(payload: &Value) -> Vec<String> {
    let listed = payload["data"].list("files").iter().filter_map(|file| file.text("path"));
    listed.chain(payload.str("detail").and_then(path_in_detail)).collect()
}

/// T3 lists no files for Claude. It gives `Tool: ` and the beginning of the arguments' JSON, so a path
/// is known only if it ends before the cut.
fn path_in_detail(detail: &str) -> Option<String> {
    let (tool, arguments) = detail.split_once(": ")?;
    let (_, key) = CLAUDE_TOOLS.iter().find(|(name, _)| *name == tool)?;
    // Inside a JSON string the quotes would be escaped, so this finds no text of the edit itself.
    let (_, rest) = arguments.split_once(&format!("\"{key}\":"))?;
    String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
}

#[test]
fn a_path_counts_only_if_it_is_whole_and_an_editing_tool_names_it() {
    for (detail, path) in [
        (r#"Write: {"file_path":"/a/b \"c\".rs","content":"fn ma..."#, Some(r#"/a/b "c".rs"#)),
        (r#"Edit: {"replace_all":false,"file_path":"/a/b.rs","old_string":"x"}"#, Some("/a/b.rs")),
        (r#"NotebookEdit: {"notebook_path":"/a/b.ipynb"}"#, Some("/a/b.ipynb")),
        (r#"Edit: {"file_path":"/a/very/long/pa..."#, None),
        (r#"Write: {"content":"{\"file_path\":\"/a/b.rs\"} and mo..."#, None),
        (r#"mcp__files__read_file: {"file_path":"/a/b.rs"}"#, None),
    ] {
        assert_eq!(path_in_detail(detail).as_deref(), path, "{detail}");
    }
}
