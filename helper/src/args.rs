//! The command line. Each command's flags are made from its schema, so they match its MCP tool.

use std::{ffi::OsString, time::Instant};

use clap::{Arg, ArgAction, ArgMatches, Command, builder::PossibleValue, error::ErrorKind};
use heck::ToKebabCase;
use serde_json::{Map, Value};
use t3threads_api::{
    Code, Error, Result, VERSION,
    command::{Command as _, Definition},
    commands::{self, COMMANDS, Events, TerminalCreate, TerminalRead, TerminalWrite},
    input,
    wire::Host,
};
use tracing::level_filters::LevelFilter;

use crate::{
    completion, examples,
    output::{Filter, Format, Printer, Window, Wishes},
    service::Order,
    tools,
};

const GLOBAL: &str = "Global options";
/// The command `auth-pair` is typed as `auth pair`.
const GROUPS: [(&str, &str); 3] = [
    ("project", "Add and delete projects"),
    ("terminal", "Use a thread's terminals"),
    ("auth", "Pair machines, and unlock the T3 Connect sign-in"),
];
/// Forms of `terminal read` that only a shell has: each with its summary and the arguments it takes.
const VIEWS: [(&str, &str, &[&str]); 2] = [
    ("attach", "Work in a terminal. Ctrl-] detaches, and leaves it running", &["thread", "id", "env"]),
    (
        "stream",
        "Print a terminal's history and then its events, as lines of JSON, until its shell ends",
        &["thread", "id", "fromSequence", "env"],
    ),
];
const DESCRIPTIONS: [(&str, &str, Description); 3] = [
    ("schema", "Print the command's JSON Schemas, and run nothing", Description::Schema),
    ("llms", "List the commands for a model, and run nothing", Description::Index),
    ("llms-full", "The same, with options and examples", Description::Reference),
];

pub struct Invocation {
    pub action: Action,
    pub home: Option<String>,
    pub config: Option<String>,
    pub log_level: Option<LevelFilter>,
}

pub enum Action {
    Call {
        name: &'static str,
        arguments: Map<String, Value>,
    },
    /// `terminal write` with its text still to be read.
    WriteInput(Map<String, Value>),
    Follow {
        arguments: Map<String, Value>,
        once: bool,
    },
    FollowTerminal(Map<String, Value>),
    Attach {
        arguments: Map<String, Value>,
        create: bool,
    },
    Tool(String, Box<ArgMatches>),
    Mcp,
    Host(Host),
    Service(Order),
    Print(&'static str),
    ManPage,
    /// Of the commands that begin with these words.
    Describe(Description, Vec<String>),
}

#[derive(Clone, Copy)]
pub enum Description {
    Schema,
    Index,
    Reference,
}

/// The printer is made even for a command line that is wrong, so that the error has the right format.
pub fn parse(words: &[OsString], started: Instant) -> (Printer, Result<Invocation>) {
    let given = |word: &str| words.iter().any(|given| given == word);
    // A command that is only described needs no arguments.
    let mut flags =
        words.iter().take_while(|word| *word != "--").filter_map(|word| word.to_str()?.strip_prefix("--"));
    let described = flags.any(|flag| DESCRIPTIONS.iter().any(|(name, ..)| flag == *name));
    let parsed = parse_quickly(words).map_or_else(
        || if described { lenient(program(&given)) } else { program(&given) }.try_get_matches_from(words),
        Ok,
    );
    let printer = match &parsed {
        Ok(matches) => printer(matches, started),
        Err(error) => {
            if error.kind() == ErrorKind::DisplayHelp {
                examples::add(program(&given)).get_matches_from(words);
            }
            let named = words.iter().enumerate().rev().find_map(|(position, word)| {
                match word.to_str()?.strip_prefix("--format")? {
                    "" => Format::named(words.get(position + 1)?.to_str()?),
                    rest => Format::named(rest.strip_prefix('=')?),
                }
            });
            let format = named.or(given("--json").then_some(Format::Json));
            Printer::new(
                Wishes { format, envelope: given("--full-output"), ..Wishes::default() },
                String::new(),
                started,
            )
        }
    };
    (printer, parsed.map_err(usage_error).and_then(|matches| invocation(&matches, words)))
}

/// Most calls are one of the engine's commands, rightly typed. They need no other command built,
/// and no global flag but those that they use.
fn parse_quickly(words: &[OsString]) -> Option<ArgMatches> {
    let named = words.iter().skip(1).find_map(|word| commands::find(word.to_str()?));
    let definition = named.filter(|definition| is_single(definition))?;
    let flags = || words.iter().filter_map(|word| word.to_str()?.strip_prefix("--"));
    let used = globals().filter(|global| flags().any(|flag| flag.starts_with(global.get_id().as_str())));
    let command = with_arguments(definition.name, definition, |_| true);
    root().args(used).subcommand(command).try_get_matches_from(words).ok()
}

/// The command's name in this group.
fn within(group: &str, definition: &Definition) -> Option<&'static str> {
    definition.name.strip_prefix(group)?.strip_prefix('-')
}

fn is_single(definition: &Definition) -> bool {
    GROUPS.iter().all(|(group, _)| within(group, definition).is_none())
}

fn root() -> Command {
    Command::new("t3threads")
        .about("See and coordinate your T3 Code threads on every machine")
        .args_override_self(true)
        .max_term_width(110)
        .arg(flag("mcp", "Serve these commands to an agent, as MCP over standard input and output"))
}

/// Gives nothing for a flag that was left out of the program, too.
fn global<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one(name).ok().flatten().cloned()
}

fn is_set(matches: &ArgMatches, name: &str) -> bool {
    global(matches, name) == Some(true)
}

/// Every command in full, which takes too long for an ordinary start.
pub fn whole() -> Command {
    examples::add(program(&|_| true))
}

fn lenient(command: Command) -> Command {
    command
        .subcommand_required(false)
        .arg_required_else_help(false)
        .mut_args(|arg| arg.required(false))
        .mut_subcommands(lenient)
}

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn globals() -> impl Iterator<Item = Arg> {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    let path =
        |name, help| option(name, "PATH", help).value_parser(clap::builder::NonEmptyStringValueParser::new());
    let tokens = |name, least, help| {
        option(name, "N", help)
            .value_parser(clap::builder::RangedU64ValueParser::<usize>::new().range(least..))
    };
    let levels = [("off", "none"), ("error", "fatal"), ("warn", "warning"), ("trace", "all")];
    let [off, error, warn, trace] = levels.map(|(name, alias)| PossibleValue::new(name).alias(alias));
    let all = [
        flag("json", "Print JSON"),
        option("format", "FORMAT", "The output's format. Default: tables on a terminal, otherwise toon")
            .value_parser(Format::NAMES.map(|(name, _)| name))
            .ignore_case(true),
        flag("full-output", "Wrap the result in {ok, data, meta}").alias("fullOutput"),
        option("filter-output", "KEYS", "Keep only these keys, such as results[0,2].threads.ref,complete")
            .value_parser(Filter::parse),
        flag("token-count", "Print an estimate of the result's tokens in its place"),
        tokens("token-limit", 1, "Print at most this many tokens of the result"),
        tokens("token-offset", 0, "Skip this many tokens of the result"),
        flag("quiet", "Print no result, only a failure"),
        path("home", "The T3 home of the machine `local`. Default: $T3CODE_HOME, or ~/.t3"),
        path("config", "The configuration file. Default: ~/.config/t3threads/config.json"),
        option("log-level", "LEVEL", "Log to standard error. With watch-run, that is the engine's log")
            .value_parser([off, error, warn, "info".into(), "debug".into(), trace])
            .ignore_case(true),
    ];
    let all = all.into_iter().chain(DESCRIPTIONS.map(|(name, help, _)| flag(name, help)));
    all.chain([flag("version", "Print the version")]).map(|global| global.global(true).help_heading(GLOBAL))
}

/// Only the commands that are `named` get their arguments, since those take a schema to make.
fn program(named: &dyn Fn(&str) -> bool) -> Command {
    let command = |name: &'static str, definition: &Definition| match named(name) {
        true => with_arguments(name, definition, |_| true),
        false => Command::new(name).about(definition.summary),
    };
    let group = |(name, about): (&'static str, &'static str)| {
        let group = Command::new(name).about(about).subcommand_required(true);
        if !named(name) {
            return group;
        }
        let members =
            COMMANDS.iter().filter_map(|definition| Some(command(within(name, definition)?, definition)));
        let read = commands::find(TerminalRead::NAME).filter(|read| within(name, read).is_some());
        let views = read.into_iter().flat_map(|read| {
            VIEWS
                .map(|(name, about, keys)| with_arguments(name, read, |key| keys.contains(&key)).about(about))
        });
        group.subcommands(members).subcommands(views)
    };
    let single = COMMANDS.iter().filter(|definition| is_single(definition));
    let orders = Order::ALL.map(|(name, help, _)| Command::new(name).about(help));
    let shell = Arg::new("shell").value_name("SHELL").help("The shell").required(true).ignore_case(true);
    root()
        .args(globals())
        .subcommands(single.map(|definition| command(definition.name, definition)))
        .subcommands(GROUPS.map(group))
        .subcommands(tools::commands())
        .subcommand(
            Command::new("service").about("Control the engine").subcommands(orders).subcommand_required(true),
        )
        .subcommand(
            Command::new("watch-run")
                .about("Run the engine without the app, until it is stopped")
                .arg(flag("detached", "").hide(true)),
        )
        .subcommand(
            Command::new("completions")
                .about("Print a script that completes commands, threads, projects and machines")
                .arg(shell.value_parser(completion::SCRIPTS.map(|(shell, _)| shell))),
        )
        .subcommand(Command::new("man").about("Print the man page"))
}

fn with_arguments(name: &'static str, definition: &Definition, takes: impl Fn(&str) -> bool) -> Command {
    let schema = (definition.input_schema)();
    let more = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let mut command = Command::new(name).about(format!("{}. {more}", definition.summary));
    let required = schema.get("required").and_then(Value::as_array);
    for (key, property) in properties(&schema).filter(|(key, _)| takes(key)) {
        let name = key.to_kebab_case();
        let mut help = property["description"].as_str().unwrap_or_default().to_owned();
        if let Some(default) =
            property.get("default").filter(|default| !default.is_boolean() && !default.is_array())
        {
            help += &format!(" Default: {}.", default.as_str().map_or(default.to_string(), str::to_owned));
        }
        let is_required = required.is_some_and(|required| required.iter().any(|name| name == key));
        let mut arg = Arg::new(key.clone()).value_name(name.to_uppercase()).help(help).required(is_required);
        if definition.positional != Some(key) {
            arg = arg.long(name.clone()).aliases((name != *key).then(|| key.clone()));
        }
        if key == "effort" {
            arg = arg.alias("reasoning-effort");
        }
        command = match property["type"].as_str() {
            Some("boolean") => {
                let negation =
                    Arg::new(format!("no-{key}")).long(format!("no-{name}")).action(ArgAction::SetTrue);
                let arg =
                    arg.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL");
                let arg = arg.value_parser(["true", "false"]).ignore_case(true).hide_possible_values(true);
                command.arg(arg).arg(negation.overrides_with(key.clone()).hide(true))
            }
            // Beside a positional, it would be unclear where the list ends.
            Some("array") if definition.positional.is_none() => {
                command.arg(arg.action(ArgAction::Append).num_args(1..))
            }
            Some("array") => command.arg(arg.action(ArgAction::Append)),
            // A prompt is often a list that begins with a dash.
            _ if key == "prompt" => command.arg(arg.allow_hyphen_values(true)),
            _ if property.get("enum").is_some() => {
                command.arg(arg.value_parser(choices(property).collect::<Vec<_>>()).ignore_case(true))
            }
            _ => command.arg(arg.allow_negative_numbers(true)),
        };
    }
    // What only a shell can do.
    command.args(match definition.name {
        Events::NAME => Some(flag("once", "Stop after the opening events")),
        TerminalCreate::NAME => Some(flag("attach", "Attach to it at once")),
        TerminalWrite::NAME => Some(
            flag("stdin", "Take the text from standard input").conflicts_with_all(["text", "hex", "base64"]),
        ),
        _ => None,
    })
}

/// The arguments that have a flag. An object, or a list of them, has a twin that takes JSON instead.
fn properties(schema: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let all = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    all.filter(|(_, property)| property["type"] != "object" && property["items"]["type"] != "object")
}

fn choices(property: &Value) -> impl Iterator<Item = String> {
    property["enum"].as_array().into_iter().flatten().filter_map(|choice| choice.as_str().map(str::to_owned))
}

fn arguments(
    definition: &Definition,
    matches: &ArgMatches,
    takes: impl Fn(&str) -> bool,
) -> Map<String, Value> {
    let schema = (definition.input_schema)();
    let argument = |(key, property): (&String, &Value)| {
        let value = match property["type"].as_str() {
            _ if !takes(key) => return None,
            Some("boolean") if matches.get_flag(&format!("no-{key}")) => false.into(),
            Some("boolean") => matches.get_one::<String>(key)?.eq_ignore_ascii_case("true").into(),
            Some("array") => matches.get_many::<String>(key)?.cloned().collect(),
            _ => input::choice(property, matches.get_one::<String>(key)?).into(),
        };
        Some((key.clone(), value))
    };
    properties(&schema).filter_map(argument).collect()
}

fn invocation(matches: &ArgMatches, words: &[OsString]) -> Result<Invocation> {
    if is_set(matches, "version") {
        println!("{VERSION}");
        std::process::exit(0);
    }
    let description = DESCRIPTIONS.into_iter().rfind(|(name, ..)| is_set(matches, name));
    let action = match (matches.subcommand(), matches.get_flag("mcp")) {
        _ if let Some((.., description)) = description => {
            Action::Describe(description, path(matches).map(|(name, _)| name.into()).collect())
        }
        (None, true) => Action::Mcp,
        (Some((name, _)), true) => {
            return Err(Error::invalid(format!("--mcp serves every command. Leave `{name}` out.")));
        }
        (None, false) => {
            let _ = examples::add(program(&|_| false)).print_help();
            std::process::exit(0);
        }
        (Some(("watch-run", flags)), _) => {
            Action::Host(if flags.get_flag("detached") { Host::Detached } else { Host::Supervised })
        }
        (Some(("man", _)), _) => Action::ManPage,
        (Some(("completions", flags)), _) => {
            let shell = flags.get_one::<String>("shell").map_or("", |shell| shell);
            let script = completion::SCRIPTS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(shell));
            Action::Print(
                script.ok_or_else(|| Error::invalid("Name a shell: bash, zsh or fish."))?.1.trim_end(),
            )
        }
        (Some((name, flags)), _) if commands::find(name).is_some() => call(name, flags, words)?,
        (Some((name, flags)), _) if tools::commands().iter().any(|tool| tool.get_name() == name) => {
            Action::Tool(name.into(), Box::new(flags.clone()))
        }
        (Some(("service", order)), _) => {
            let named = Order::ALL.into_iter().find(|(name, ..)| order.subcommand_name() == Some(name));
            Action::Service(named.ok_or_else(|| Error::internal("an unknown service command"))?.2)
        }
        (Some((name, flags)), _) => {
            let (name, flags) = flags
                .subcommand()
                .map_or((name.into(), flags), |(inner, flags)| (format!("{name}-{inner}"), flags));
            call(&name, flags, words)?
        }
    };
    let text = |name| global::<String>(matches, name);
    let log_level = text("log-level").map(|level| match &*level.to_lowercase() {
        "fatal" => LevelFilter::ERROR,
        "warning" => LevelFilter::WARN,
        "all" => LevelFilter::TRACE,
        level => level.parse().unwrap_or(LevelFilter::OFF),
    });
    Ok(Invocation { action, home: text("home"), config: text("config"), log_level })
}

/// A command of the engine's.
fn call(name: &str, flags: &ArgMatches, words: &[OsString]) -> Result<Action> {
    let view = VIEWS.into_iter().find(|(view, ..)| name.strip_prefix("terminal-") == Some(view));
    let definition = commands::find(view.map_or(name, |_| TerminalRead::NAME));
    let definition = definition.ok_or_else(|| Error::internal("an unknown command"))?;
    let mut arguments = arguments(definition, flags, |key| view.is_none_or(|(.., keys)| keys.contains(&key)));
    // A mistake should not start an engine.
    (definition.check)(arguments.clone())?;
    // Here the flag that followed would be sent as the text, and not obeyed.
    let is_flag = |text: &&str| text.starts_with("--") && !text.contains(char::is_whitespace);
    if let Some(flag) = arguments
        .get("prompt")
        .and_then(Value::as_str)
        .filter(is_flag)
        .filter(|flag| words.iter().any(|word| word == flag))
    {
        return Err(Error::invalid(format!(
            "--prompt has no text. To send {flag} itself, write --prompt={flag}."
        )));
    }
    Ok(match (definition.name, view) {
        (_, Some(("attach", ..))) => Action::Attach { arguments, create: false },
        (_, Some(_)) => {
            arguments.extend(["history", "follow"].map(|key| (key.into(), true.into())));
            Action::FollowTerminal(arguments)
        }
        (Events::NAME, _) => Action::Follow { arguments, once: flags.get_flag("once") },
        (TerminalRead::NAME, _) if arguments.get("follow") == Some(&true.into()) => {
            Action::FollowTerminal(arguments)
        }
        (TerminalCreate::NAME, _) if flags.get_flag("attach") => Action::Attach { arguments, create: true },
        (TerminalWrite::NAME, _) if flags.get_flag("stdin") => Action::WriteInput(arguments),
        (name, _) => Action::Call { name, arguments },
    })
}

/// The commands that were named, outermost first.
fn path(matches: &ArgMatches) -> impl Iterator<Item = (&str, &ArgMatches)> {
    std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand())
}

fn printer(matches: &ArgMatches, started: Instant) -> Printer {
    let named = global::<String>(matches, "format").and_then(|name| Format::named(&name));
    let command = path(matches).map(|(name, _)| name).collect::<Vec<_>>().join(" ");
    let follows = || {
        path(matches)
            .last()
            .is_some_and(|(_, flags)| flags.get_one::<String>("follow").is_some_and(|it| it == "true"))
    };
    let wishes = Wishes {
        format: named.or(is_set(matches, "json").then_some(Format::Json)),
        envelope: is_set(matches, "full-output"),
        filter: global(matches, "filter-output"),
        window: Window { offset: global(matches, "token-offset"), limit: global(matches, "token-limit") },
        count_tokens: is_set(matches, "token-count"),
        quiet: is_set(matches, "quiet"),
        streams: matches!(&*command, "events" | "terminal stream")
            || (command == "terminal read" && follows()),
    };
    Printer::new(wishes, command, started)
}

/// Clap's message and tips on one line. Requests for help end the process here.
fn usage_error(error: clap::Error) -> Error {
    let code = match error.kind() {
        ErrorKind::DisplayHelp => error.exit(),
        ErrorKind::InvalidSubcommand => Code::CommandNotFound,
        _ => Code::InvalidArgument,
    };
    let text = error.to_string();
    let said = text.trim_start_matches("error: ").split("\n\n");
    let said = said.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    // A pairing link in the wrong place is not repeated.
    let shown = |word| if str::contains(word, "token=") { "(a pairing link)" } else { word };
    let parts: Vec<_> =
        said.map(|part| part.split_whitespace().map(shown).collect::<Vec<_>>().join(" ")).collect();
    let mut message = parts.join("; ").replace("tip: ", "");
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    // It quotes the value before it gives the cause, so a long one loses its middle.
    if message.len() > 1_000 {
        let middle = message.floor_char_boundary(200)..message.floor_char_boundary(message.len() - 600);
        message.replace_range(middle, "…");
    }
    Error::new(code, format!("{message}. Add --help to see what is accepted."))
}
