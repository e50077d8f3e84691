//! Commands about a thread's terminals. In a shell, `terminal-list` is `terminal list`.

use data_encoding::{BASE64_NOPAD, HEXLOWER_PERMISSIVE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Context, is_false};
use crate::{
    Error, Result, Time,
    command::{Command, Effect},
    config::Power,
    input::{Count, Text},
};

/// T3 keeps them running while nobody is attached.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalList {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalList {
    const NAME: &str = "terminal-list";
    const SUMMARY: &str = "List a thread's terminals";
    const POSITIONAL: Option<&str> = Some("thread");
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = Terminals;
}

/// It runs a shell in the thread's worktree, or else in its project's folder.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalCreate {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The new terminal's id. Default: the first free one of term-1, term-2 and so on.
    pub id: Option<Text>,
    /// A command to type into it, followed by Enter.
    pub command: Option<String>,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalCreate {
    const NAME: &str = "terminal-create";
    const SUMMARY: &str = "Open a terminal for a thread";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::RunsCode;
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalState;
}

/// With `follow`, it prints one JSON event a line until the shell ends.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalRead {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The terminal's id. Default: the thread's only terminal.
    pub id: Option<Text>,
    /// Include the output that T3 has kept.
    #[serde(default)]
    pub history: bool,
    /// Go on with live events. Not over MCP.
    #[serde(default)]
    pub follow: bool,
    /// After the snapshot, leave out the events before this one.
    pub from_sequence: Option<Count<0>>,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalRead {
    const NAME: &str = "terminal-read";
    const SUMMARY: &str = "Show a terminal's state and output";
    const POSITIONAL: Option<&str> = Some("thread");
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalState;
}

/// `exited` is the end of its shell, `closed` its removal, and `ended` either.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalWait {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The terminal's id. Default: the thread's only terminal.
    pub id: Option<Text>,
    /// What to wait for.
    #[serde(default, rename = "for")]
    pub ending: TerminalEnding,
    /// The longest to wait.
    pub timeout_seconds: Option<Count<0>>,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalWait {
    const NAME: &str = "terminal-wait";
    const SUMMARY: &str = "Wait for a terminal to end";
    const POSITIONAL: Option<&str> = Some("thread");
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalState;
}

/// Give one of `text`, `hex` and `base64`: at most 512 KiB, which T3 takes only as UTF-8.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalWrite {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The terminal's id. Default: the thread's only terminal.
    pub id: Option<Text>,
    /// The text, exactly as it is.
    pub text: Option<String>,
    /// Bytes in hexadecimal, such as 03 for Ctrl-C.
    pub hex: Option<String>,
    /// Bytes in Base64.
    pub base64: Option<String>,
    /// Press Enter afterwards.
    #[serde(default)]
    pub enter: bool,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalWrite {
    const NAME: &str = "terminal-write";
    const SUMMARY: &str = "Type into a terminal";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::RunsCode;
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalReceipt;
}

/// T3 allows 1000 columns and 500 rows.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalResize {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The terminal's id. Default: the thread's only terminal.
    pub id: Option<Text>,
    /// Its width.
    pub cols: Count,
    /// Its height.
    pub rows: Count,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalResize {
    const NAME: &str = "terminal-resize";
    const SUMMARY: &str = "Set a terminal's size";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::Adds;
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalReceipt;
}

/// Whatever runs in it is stopped.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TerminalDestroy {
    /// MACHINE:ID, or an id on `env`.
    pub thread: Text,
    /// The terminal's id. Default: the thread's only terminal.
    pub id: Option<Text>,
    /// Do not ask first.
    #[serde(default)]
    pub yes: bool,
    /// The machine of a bare id. Default: local.
    pub env: Option<Text>,
}

impl Command for TerminalDestroy {
    const NAME: &str = "terminal-destroy";
    const SUMMARY: &str = "Close a terminal and delete its history";
    const POSITIONAL: Option<&str> = Some("thread");
    const EFFECT: Effect = Effect::Alters;
    const POWER: Option<Power> = Some(Power::Terminal);
    type Output = TerminalReceipt;
}

impl TerminalResize {
    pub const COLS: u64 = 1000;
    pub const ROWS: u64 = 500;
}

impl TerminalWrite {
    /// In bytes.
    pub const LIMIT: usize = 512 << 10;

    /// What is to be typed.
    pub fn data(&self) -> Result<String> {
        let packed = |text: &str| text.split_whitespace().collect::<String>();
        let malformed = |key: &str, error| Error::invalid(format!("`{key}` cannot be decoded: {error}."));
        let bytes = match (&self.text, &self.hex, &self.base64) {
            (Some(text), None, None) => text.clone().into_bytes(),
            (None, Some(hex), None) => HEXLOWER_PERMISSIVE
                .decode(packed(hex).trim_start_matches("0x").as_bytes())
                .map_err(|error| malformed("hex", error))?,
            (None, None, Some(base64)) => BASE64_NOPAD
                .decode(packed(base64).trim_end_matches('=').as_bytes())
                .map_err(|error| malformed("base64", error))?,
            (None, None, None) if self.enter => Vec::new(),
            _ => {
                return Err(Error::invalid(
                    "Give exactly one of `text`, `hex`, `base64` and, in a shell, --stdin.",
                ));
            }
        };
        let mut data = Self::typeable(bytes)?;
        data.extend(self.enter.then_some('\r'));
        if data.is_empty() { Err(Error::invalid("There is nothing to write.")) } else { Ok(data) }
    }

    /// T3 takes a string, so other bytes would arrive changed.
    pub fn typeable(bytes: Vec<u8>) -> Result<String> {
        if bytes.len() > Self::LIMIT {
            return Err(Error::invalid("One write takes at most 512 KiB. Send it in parts."));
        }
        String::from_utf8(bytes).map_err(|error| {
            let offset = error.utf8_error().valid_up_to();
            Error::invalid(format!("T3's terminals take only UTF-8, and the byte at offset {offset} is not."))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TerminalEnding {
    Exited,
    Closed,
    #[default]
    Ended,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Terminals {
    #[serde(flatten)]
    pub context: Context,
    #[serde(rename = "ref")]
    pub reference: String,
    pub terminals: Vec<Terminal>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminal {
    pub terminal_id: String,
    /// starting, running, exited, error or closed.
    pub status: String,
    pub label: String,
    pub cwd: String,
    pub pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub exit_signal: Option<i32>,
    pub has_running_subprocess: Option<bool>,
    pub updated_at: Option<Time>,
    /// That of the last event.
    pub sequence: Option<u64>,
    pub history: Option<String>,
}

impl Terminal {
    /// Its shell is gone, or never began.
    pub fn has_exited(&self) -> bool {
        matches!(&*self.status, "exited" | "error")
    }

    pub fn is_closed(&self) -> bool {
        self.status == "closed"
    }

    /// Takes in everything but output.
    pub fn apply(&mut self, event: &TerminalEvent) {
        match &event.change {
            TerminalChange::Snapshot { snapshot } | TerminalChange::Restarted { snapshot } => {
                *self = Self { history: None, ..snapshot.clone() };
            }
            TerminalChange::Exited { exit_code, exit_signal } => {
                (self.status, self.exit_code, self.exit_signal) = ("exited".into(), *exit_code, *exit_signal);
            }
            TerminalChange::Closed => self.status = "closed".into(),
            TerminalChange::Error { .. } => self.status = "error".into(),
            TerminalChange::Activity { has_running_subprocess, label } => {
                (self.has_running_subprocess, self.label) = (Some(*has_running_subprocess), label.clone());
            }
            TerminalChange::Output { .. } | TerminalChange::Cleared => {}
        }
        self.sequence = event.sequence.or(self.sequence);
        if self.has_exited() || self.is_closed() {
            (self.pid, self.has_running_subprocess) = (None, None);
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TerminalState {
    #[serde(flatten)]
    pub context: Context,
    #[serde(rename = "ref")]
    pub reference: String,
    #[serde(flatten)]
    pub terminal: Terminal,
    #[serde(default, skip_serializing_if = "is_false")]
    pub timed_out: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TerminalReceipt {
    #[serde(flatten)]
    pub context: Context,
    #[serde(rename = "ref")]
    pub reference: String,
    pub terminal_id: String,
    /// written, resized or destroyed.
    pub status: String,
}

/// One line of a terminal that is followed.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TerminalEvent {
    #[serde(flatten)]
    pub change: TerminalChange,
    pub sequence: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum TerminalChange {
    Snapshot { snapshot: Terminal },
    Output { data: String },
    Activity { has_running_subprocess: bool, label: String },
    Cleared,
    Restarted { snapshot: Terminal },
    Exited { exit_code: Option<i32>, exit_signal: Option<i32> },
    Error { message: String },
    Closed,
}

#[cfg(test)]
mod tests {
    use data_encoding::{BASE64_MIME, HEXUPPER};
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn data(mut arguments: Value) -> Result<String> {
        arguments["thread"] = "t".into();
        serde_json::from_value::<TerminalWrite>(arguments).unwrap().data()
    }

    #[test]
    fn what_cannot_be_typed_is_refused() {
        for (arguments, expected) in [
            (json!({}), "exactly one"),
            (json!({"text": "a", "hex": "61"}), "exactly one"),
            (json!({"text": ""}), "nothing"),
            (json!({"hex": "6"}), "`hex` cannot"),
            (json!({"base64": "!!"}), "`base64` cannot"),
            (json!({"hex": "61ff"}), "offset 1"),
            (json!({"text": "a".repeat(TerminalWrite::LIMIT + 1)}), "512 KiB"),
        ] {
            assert!(data(arguments).unwrap_err().message.contains(expected), "{expected}");
        }
        assert_eq!(data(json!({"hex": "0x1b 5B 41", "enter": true})).unwrap(), "\x1b[A\r");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_encoding_gives_the_same_text(text in "(?s).{1,80}") {
            let (hex, base64) = (HEXUPPER.encode(text.as_bytes()), BASE64_MIME.encode(text.as_bytes()));
            for arguments in [json!({"text": text}), json!({"hex": hex}), json!({"base64": base64})] {
                prop_assert_eq!(&data(arguments).unwrap(), &text);
            }
        }
    }
}
