//! Descriptions of the commands, made from the command line: the reference, the man page and schemas.

use std::fmt::Write as _;

use clap::{Arg, ArgAction, Command};
use roff::{Roff, bold, italic, roman};
use serde_json::{Map, Value, json};
use t3threads_api::{VERSION, commands};

use crate::{args, examples};

const REGENERATE: &str = "cargo run -q --bin t3threads -- --llms-full > docs/reference.md";

const VARIABLES: [(&str, &str); 9] = [
    ("T3CODE_HOME", "The T3 home of the machine `local`."),
    ("T3CODE_THREAD_ID", "The calling thread. T3 0.1 sets it for some agents. It is ignored at a terminal."),
    (
        "T3CODE_PROJECT_ROOT, T3CODE_PROJECT_ID",
        "The caller's project. Without them, it is that of the working directory.",
    ),
    ("T3CODE_WORKTREE_PATH", "The folder for `start --checkout existing`."),
    ("T3CODE_CLI_PATH", "A `t3` program to sign in with."),
    (
        "T3THREADS_STATE_DIR, XDG_STATE_HOME",
        "Where the engine keeps its data. Default: `~/.local/state/t3threads`.",
    ),
    ("XDG_CONFIG_HOME", "Where `t3threads/config.json` is. Default: `~/.config`."),
    ("TYPESAFE_API_KEY, T3THREADS_JEV_MODEL", "The key and the model for `classify` and `jev` watchers."),
    ("NO_COLOR", "Turns colour off."),
];

/// One command that can be run.
pub struct Page {
    pub name: String,
    about: String,
    usage: String,
    options: Vec<(String, String)>,
    pub examples: Vec<String>,
}

/// The commands whose names begin with the words of `scope`.
pub fn pages(program: &Command, scope: &[String]) -> Vec<Page> {
    fn collect(parent: &Command, path: &[String], pages: &mut Vec<(Vec<String>, Page)>) {
        for command in parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help") {
            let path = [path, &[command.get_name().into()]].concat();
            if command.has_subcommands() {
                collect(command, &path, pages);
                continue;
            }
            let usage = command.clone().render_usage().to_string();
            let about = command.get_long_about().or(command.get_about()).map(ToString::to_string);
            let page = Page {
                name: path.join(" "),
                about: sentence(&about.unwrap_or_default()),
                usage: usage.trim_start_matches("Usage: ").into(),
                options: options(command, false),
                examples: examples::of(command),
            };
            pages.push((path, page));
        }
    }
    let (mut program, mut pages) = (program.clone(), Vec::new());
    program.build();
    collect(&program, &[], &mut pages);
    pages.into_iter().filter(|(path, _)| path.starts_with(scope)).map(|(_, page)| page).collect()
}

/// On one line, with a full stop.
fn sentence(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.is_empty() || line.ends_with('.') { line } else { line + "." }
}

/// Each as it is typed, with its help.
fn options(command: &Command, with_globals: bool) -> Vec<(String, String)> {
    let is_shown =
        |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help" && (with_globals || !arg.is_global_set());
    let describe = |arg: &Arg| {
        let is_switch = !arg.get_action().takes_values() || arg.is_require_equals_set();
        let value =
            arg.get_value_names().map_or(arg.get_id().as_str().to_uppercase(), |names| names[0].to_string());
        let value = (!is_switch).then_some(value);
        let typed = arg.get_long().map(|long| format!("--{long}")).into_iter().chain(value);
        let choices =
            arg.get_possible_values().into_iter().filter(|choice| !choice.is_hide_set() && !is_switch);
        let choices: Vec<_> = choices.map(|choice| format!("`{}`", choice.get_name())).collect();
        let help = [
            Some(sentence(&arg.get_help().map(ToString::to_string).unwrap_or_default())),
            (!choices.is_empty()).then(|| format!("One of {}.", choices.join(", "))),
            matches!(arg.get_action(), ArgAction::Append).then(|| "Repeatable.".into()),
            arg.is_required_set().then(|| "Required.".into()),
        ];
        (
            typed.collect::<Vec<_>>().join(" "),
            sentence(&help.into_iter().flatten().collect::<Vec<_>>().join(" ")),
        )
    };
    command.get_arguments().filter(is_shown).map(describe).collect()
}

fn table(heading: &str, rows: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let row = |(name, help): (_, _)| {
        format!(
            "| `{}` | {} |\n",
            AsRef::<str>::as_ref(&name),
            AsRef::<str>::as_ref(&help).replace('|', "\\|")
        )
    };
    format!("| {heading} | Meaning |\n| --- | --- |\n{}", rows.into_iter().map(row).collect::<String>())
}

/// A table of the commands, in Markdown.
pub fn index(scope: &[String]) -> String {
    let pages = pages(&args::whole(), scope);
    let rows = pages.iter().map(|page| {
        let summary = page.about.split_inclusive(". ").next().unwrap_or_default().trim_end();
        (format!("t3threads {}", page.name), summary)
    });
    format!(
        "# t3threads\n\n{}\nAdd `--llms-full` to a command for its options and examples.",
        table("Command", rows)
    )
}

/// Everything about the commands, in Markdown.
pub fn reference(scope: &[String]) -> String {
    let program = args::whole();
    let mut text = String::from("# Command reference\n");
    if scope.is_empty() {
        let (options, variables) = (table("Option", options(&program, true)), table("Variable", VARIABLES));
        let _ = write!(
            text,
            "\n<!-- Made by: {REGENERATE} -->\n\n## Global options\n\n{options}\n## Variables\n\n{variables}"
        );
    }
    for page in pages(&program, scope) {
        let _ = write!(text, "\n## {}\n\n{}\n\n`{}`\n", page.name, page.about, page.usage);
        if !page.options.is_empty() {
            let _ = write!(text, "\n{}", table("Option", page.options));
        }
        let _ = write!(text, "\n```sh\n{}\n```\n", page.examples.join("\n"));
    }
    text.trim_end().into()
}

pub fn man_page() -> String {
    fn list(roff: &mut Roff, rows: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) {
        for (name, help) in rows {
            roff.control("TP", []).text([bold(name)]);
            prose(roff, help.as_ref());
        }
    }
    /// What Markdown shows as code is bold.
    fn prose(roff: &mut Roff, text: &str) {
        let parts =
            text.split('`').enumerate().map(|(n, part)| if n % 2 == 1 { bold(part) } else { roman(part) });
        roff.text(parts.collect::<Vec<_>>());
    }
    let (program, mut roff) = (args::whole(), Roff::new());
    let about = program.get_about().map(ToString::to_string).unwrap_or_default();
    roff.control("TH", ["T3THREADS", "1", "\"\"", &format!("t3threads {VERSION}")]);
    roff.control("SH", ["NAME"]).text([roman(format!("t3threads - {about}"))]);
    roff.control("SH", ["SYNOPSIS"]).text([bold("t3threads "), italic("COMMAND"), roman(" [OPTIONS]")]);
    roff.control("SH", ["OPTIONS"]);
    list(&mut roff, options(&program, true));
    roff.control("SH", ["COMMANDS"]);
    for page in pages(&program, &[]) {
        roff.control("SS", [&*page.name]).text([roman(page.usage)]).control("PP", []);
        prose(&mut roff, &page.about);
        list(&mut roff, page.options);
        roff.control("PP", []).text([roman("Examples:")]).control("RS", []).control("nf", []);
        for example in page.examples {
            roff.text([roman(example)]);
        }
        roff.control("fi", []).control("RE", []);
    }
    roff.control("SH", ["ENVIRONMENT"]);
    list(&mut roff, VARIABLES);
    roff.control("SH", ["EXIT STATUS"]);
    list(&mut roff, crate::exit::MEANINGS);
    roff.render().trim_end().into()
}

/// The list of commands for programs, in the form that scripts know from the Node program.
pub fn manifest(scope: &[String], in_full: bool) -> Value {
    let commands = pages(&args::whole(), scope).into_iter().map(|page| {
        let mut entry = json!({"name": page.name, "description": page.about});
        if in_full {
            entry["schema"] = page.schema();
            entry["examples"] = page.examples.iter().map(|example| json!({"command": example})).collect();
        }
        entry
    });
    json!({"version": "incur.v1", "commands": commands.collect::<Value>()})
}

impl Page {
    /// JSON Schemas of the positional arguments, the options and the result.
    pub fn schema(&self) -> Value {
        let Some(definition) = commands::find(&self.name.replace(' ', "-")) else {
            let property = |(typed, help): &(String, String)| {
                let name = typed.split(' ').next().unwrap_or_default();
                let kind = if name == typed && name.starts_with('-') { "boolean" } else { "string" };
                (heck::AsLowerCamelCase(name).to_string(), json!({"type": kind, "description": help}))
            };
            let properties: Map<_, _> = self.options.iter().map(property).collect();
            return json!({"options": {"type": "object", "properties": properties}});
        };
        let (mut options, mut schema) = (Value::Object((definition.input_schema)()), json!({}));
        if let Some(key) = definition.positional {
            let property = options["properties"].as_object_mut().and_then(|all| all.shift_remove(key));
            let required = options.get_mut("required").and_then(Value::as_array_mut);
            let required: Value =
                required.into_iter().flat_map(|all| all.extract_if(.., |name| name == key)).collect();
            schema["args"] = json!({"type": "object", "properties": {key: property}, "required": required});
        }
        (schema["options"], schema["output"]) = (options, (definition.output_schema)().into());
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_in_the_docs_is_current() {
        let stored = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md"));
        assert!(
            stored.unwrap().trim_end() == reference(&[]),
            "docs/reference.md is out of date. Run: {REGENERATE}"
        );
    }
}
