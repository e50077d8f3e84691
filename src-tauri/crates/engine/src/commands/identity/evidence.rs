//! Which working thread a call comes from, judged by what T3 shows each thread's agent doing.

use t3threads_api::caller::Signs;
use t3threads_t3::{Activity, OpenCall};

const PROGRAM: &str = "t3threads";

/// A thread whose agent is at work, and so may be the caller.
pub struct Candidate {
    pub activity: Activity,
    /// The caller's working directory lies in this thread's checkout.
    pub is_here: bool,
    pub has_background_agent: bool,
}

impl Candidate {
    /// The agent's own id for this call or its conversation is in the thread.
    pub fn has_id(&self, signs: &Signs) -> bool {
        signs.call_id.iter().chain(&signs.conversation_ids).any(|id| self.activity.agent_ids.contains(id))
    }

    /// The thread is running the very command line that the caller was started by. `command_lines` are
    /// the caller's own and then its ancestors'.
    pub fn runs_command(&self, command_lines: &[Vec<String>]) -> bool {
        let Some((own, ancestors)) = command_lines.split_first() else { return false };
        // A shell replaces itself with its last command, and T3 may show that shell around the command.
        let own = words(&format!("{PROGRAM} {}", own.get(1..).unwrap_or_default().join(" ")));
        let is_ours = |command: &str| {
            let shown = words(command);
            let is_in_ancestor = || ancestors.iter().any(|line| words(&line.join(" ")).contains(&shown));
            shown.contains(&own) || (shown.contains(&words(PROGRAM)) && is_in_ancestor())
        };
        self.activity.open_calls.iter().any(|call| matches!(call, OpenCall::Command(text) if is_ours(text)))
    }

    /// The thread is calling this tool of ours. Where the caller has an id, a call with another id is not its.
    pub fn calls_tool(&self, signs: &Signs) -> bool {
        let ours = words(&format!("{PROGRAM} {}", signs.command));
        let is_ours = |call: &OpenCall| matches!(call, OpenCall::Tool(names) if words(names).contains(&ours));
        signs.call_id.is_none() && self.activity.open_calls.iter().any(is_ours)
    }

    /// The thread could be making an MCP call that T3 does not show, or shows under a name we do not know.
    pub fn may_hide_call(&self, signs: &Signs) -> bool {
        let may_hide = |call: &OpenCall| *call == OpenCall::Subagent || signs.call_id.is_none();
        self.has_background_agent || self.activity.open_calls.iter().any(may_hide)
    }
}

/// The text's letters and digits, with one space around each word. Shells and agents quote the same
/// command, and name the same tool, with different punctuation.
fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn showing(call: OpenCall) -> Candidate {
        let activity = Activity { open_calls: vec![call], ..Activity::default() };
        Candidate { activity, is_here: true, has_background_agent: false }
    }

    #[test]
    fn a_command_matches_through_quoting_and_expansion_but_not_by_its_prompt() {
        let command_lines = [
            vec!["/opt/t3threads", "send", "abc", "--prompt", "run npm test"],
            vec![
                "bash",
                "-c",
                r#"source env.sh && eval 'cd .. && t3threads send $ID --prompt '"'run npm test'""#,
            ],
        ]
        .map(|line| line.into_iter().map(String::from).collect());
        for (shown, expected) in [
            ("cd .. && t3threads send $ID --prompt 'run npm test'", true),
            (r#"/bin/bash -lc 't3threads send abc --prompt "run npm test"'"#, true),
            ("t3threads send abd --prompt 'run npm test'", false),
            ("npm test", false),
            ("", false),
        ] {
            assert_eq!(
                showing(OpenCall::Command(shown.into())).runs_command(&command_lines),
                expected,
                "{shown}"
            );
        }
    }

    #[test]
    fn a_tool_matches_under_each_agents_name_for_it() {
        let signs = Signs { command: "watch".into(), ..Signs::default() };
        for (shown, expected) in [
            ("MCP tool call mcp__t3threads__watch", true),
            ("t3threads · watch", true),
            ("t3threads_watch", true),
            ("t3threads_watchers", false),
            ("other_watch", false),
        ] {
            assert_eq!(showing(OpenCall::Tool(shown.into())).calls_tool(&signs), expected, "{shown}");
        }
    }
}
