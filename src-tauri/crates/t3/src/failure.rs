//! Turns the reasons that T3 gives for a failure into one line that a person can read.

use t3threads_api::text;

const LONGEST: usize = 600;

/// Where a line of a JavaScript stack trace says that it is, as in `at run (file:///a.js:1:2)`.
fn is_stack_frame(line: &str) -> bool {
    let place = line.trim_end_matches([')', ' ', '{']);
    let has_position = place.rsplit_once(':').is_some_and(|(_, column)| column.parse::<u32>().is_ok());
    line.starts_with("at ") && (has_position || line.contains("<anonymous>") || line.contains("(native)"))
}

/// Keeps the message and those of its causes, and drops stack traces and the names of error classes.
pub fn readable(reason: &str) -> String {
    let mut messages: Vec<&str> = Vec::new();
    let mut is_in_trace = false;
    for line in reason.lines().map(str::trim) {
        let cause = line.strip_prefix("[cause]: ");
        is_in_trace = cause.is_none() && (is_in_trace || is_stack_frame(line));
        let message = without_class(cause.unwrap_or(line));
        if !is_in_trace && !messages.iter().any(|earlier| earlier.contains(message)) {
            messages.push(message);
        }
    }
    let line = text::one_line(&messages.join(" "), LONGEST);
    if line.is_empty() { "T3 gives no reason.".into() } else { line }
}

fn without_class(line: &str) -> &str {
    match line.split_once(": ") {
        Some((class, message)) if class.ends_with("Error") && !class.contains(' ') => message,
        _ => line,
    }
}

#[test]
fn a_failure_keeps_its_causes_and_loses_its_stack_traces() {
    let thrown = "ProviderAdapterProcessError: Failed to spawn Codex.
    at file:///opt/t3/bin.mjs:10:5
    at startSession (definition) (file:///opt/t3/bin.mjs:20:1) {
  code: 7,
  [cause]: Error: spawn codex ENOENT
      at ChildProcess._handle.onexit (node:internal/child_process:285:19)
}";
    assert_eq!(readable(thrown), "Failed to spawn Codex. spawn codex ENOENT");
    assert_eq!(readable("Try again\nat noon."), "Try again at noon.");
    assert_eq!(readable(" \n"), "T3 gives no reason.");
}
