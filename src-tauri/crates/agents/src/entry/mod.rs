//! Our entry among an agent's MCP servers.

pub mod json;
mod toml;

use std::collections::BTreeMap;

use crate::Cause;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// `[mcp_servers.NAME]`.
    Toml,
    /// The same with `env_vars`: Codex gives a server only the variables that are named there.
    Codex,
    /// `mcpServers`, with `command` and `args`.
    Json,
    /// `mcp`, with the whole command in one list.
    OpenCode,
}

#[derive(Clone, Default, PartialEq)]
pub struct Entry {
    /// The program and its arguments. Empty for a server that is reached by URL.
    pub command: Vec<String>,
    /// The names of the variables that the agent passes on.
    pub forwarded: Vec<String>,
    /// Variables that the user has set for it. They may be secret, and are never written.
    pub variables: BTreeMap<String, String>,
    pub disabled: bool,
}

impl Entry {
    /// What we set, for a person to read.
    pub fn shown(&self) -> String {
        let (program, arguments) =
            self.command.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
        let mut shown = format!("command = {program:?}\nargs = {arguments:?}\n");
        if !self.forwarded.is_empty() {
            shown += &format!("env_vars = {:?}\n", self.forwarded);
        }
        shown
    }
}

impl Format {
    pub fn read(self, text: &str) -> Result<Option<Entry>, Cause> {
        match self {
            Self::Toml | Self::Codex => toml::read(text),
            Self::Json | Self::OpenCode => json::read(self, text),
        }
    }

    /// Sets the command and adds to the forwarded variables. The entry's other keys stay.
    pub fn write(self, text: &str, entry: &Entry) -> Result<String, Cause> {
        match self {
            Self::Toml | Self::Codex => toml::write(text, entry),
            Self::Json | Self::OpenCode => json::write(self, text, entry),
        }
    }

    pub fn remove(self, text: &str) -> Result<String, Cause> {
        match self {
            Self::Toml | Self::Codex => toml::remove(text),
            Self::Json | Self::OpenCode => json::remove(self, text),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    const TOML: &str = r#"(# note\n|\n|model = "kept"\n|\[(other|mcp_servers(\.(other|t3threads)(\.env)?)?)\]\n|\[\[mcp_servers(\.t3threads)?\]\]\n|(mcp_servers\.)?(t3threads\.)?(command|args|env_vars|key) = ("kept"|\["a"\]|1|\{ a = 1 \})( # note)?\n|(mcp_servers|t3threads) = (\{\}|\{ other = \{ key = "kept" \} \}|\{ t3threads = \{ command = "a" \} \}|1)\n|SECRET\n){0,5}"#;
    const JSON: &str = r#"( |// note\n)?(\{(("other": "kept"|"(mcp|mcpServers)": (null|\[\]|\{(("other": \{"key": "kept"\}|"t3threads": (null|"a"|\{("command": (1|"a"|\["a"\]),)?( /\* note \*/)?("args": \["b"\])?\})),( // note\n)?){0,2}\})),\n?){0,2}\}|\[\]|\{SECRET)?"#;

    fn files() -> impl Strategy<Value = (bool, bool, String)> {
        let [toml, json] = [TOML, JSON].map(|pattern| prop::string::string_regex(pattern).unwrap());
        prop_oneof![(Just(true), any::<bool>(), toml), (Just(false), any::<bool>(), json)]
    }

    /// The other server's settings and the file's own, as an agent would read them.
    fn others(is_toml: bool, text: &str) -> String {
        if is_toml {
            let document: toml_edit::DocumentMut = text.parse().unwrap();
            let servers = document.get("mcp_servers");
            let key = servers.and_then(|servers| servers.get("other")?.get("key"));
            format!("{:?}", [document.get("model"), key].map(|item| item.and_then(|item| item.as_str())))
        } else {
            let file: Value = jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap();
            format!("{:?}", [&file["other"], &file["mcp"]["other"], &file["mcpServers"]["other"]])
        }
    }

    #[test]
    fn opencode_has_its_arguments_only_in_its_command() {
        let text = r#"{"mcp": {"t3threads": {"command": ["a", "b"], "args": ["c"]}}}"#;
        assert_eq!(Format::OpenCode.read(text).unwrap().unwrap().command, ["a", "b"]);
    }

    #[test]
    fn a_doubled_key_is_refused() {
        for text in [r#"{"mcp": {}, "mcp": {}}"#, r#"{"mcp": {"t3threads": {}, "t3threads": {}}}"#] {
            assert!(Format::OpenCode.remove(text).unwrap_err().to_string().contains("twice"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_entry_is_written_and_removed_and_nothing_else_changes(
            (is_toml, second, text) in files(),
            command in prop::collection::vec(r#"[a "'\\#/é\t\n]{1,6}"#, 1..3),
        ) {
            let format = [[Format::Json, Format::OpenCode], [Format::Toml, Format::Codex]][usize::from(is_toml)][usize::from(second)];
            let forwarded = Vec::from_iter((format == Format::Codex).then(|| "NAME".to_owned()));
            let wanted = Entry { command, forwarded, ..Entry::default() };
            let written = match format.read(&text).and_then(|_| format.write(&text, &wanted)) {
                Ok(written) => written,
                Err(cause) => {
                    prop_assert!(!cause.to_string().contains("SECRET"));
                    return Ok(());
                }
            };
            let found = format.read(&written).unwrap().unwrap();
            prop_assert_eq!(&found.command, &wanted.command, "{}", written);
            prop_assert!(found.forwarded.ends_with(&wanted.forwarded));
            prop_assert_eq!(written.matches("note").count(), text.matches("note").count(), "{}", written);
            prop_assert_eq!(&format.write(&written, &wanted).unwrap(), &written);
            let removed = format.remove(&written).unwrap();
            prop_assert!(format.read(&removed).unwrap().is_none(), "{}", removed);
            for edited in [written, removed] {
                prop_assert_eq!(others(is_toml, &edited), others(is_toml, &text), "{}", edited);
            }
        }
    }
}
