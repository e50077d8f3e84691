//! `t3threads`: parses a command, calls the engine and prints the answer. Also the MCP server.

mod args;
mod attach;
mod completion;
mod confirm;
mod examples;
mod exit;
mod launch;
mod manual;
mod mcp;
mod output;
mod remote;
mod service;
mod tools;

use std::{
    io::{self, Read},
    process::ExitCode,
    time::Instant,
};

use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};
use t3threads_api::{
    Code, Error, Result,
    caller::Kind,
    command::Command,
    commands::{TerminalRead, TerminalWrite},
    text,
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    args::{Action, Description, Invocation},
    exit::Exit,
    output::{Printer, ProgressBar},
    remote::Remote,
};

fn main() -> ExitCode {
    let started = Instant::now();
    let words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == completion::COMMAND) {
        let arguments: Vec<_> = words[2..].iter().map(|word| word.to_string_lossy().into_owned()).collect();
        completion::candidates(&arguments).into_iter().flatten().for_each(|line| println!("{line}"));
        return ExitCode::SUCCESS;
    }
    let (printer, invocation) = args::parse(&words, started);
    match invocation.and_then(|invocation| run(invocation, &printer)) {
        Ok(exit) => exit.status().into(),
        Err(error) => {
            printer.failure(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(invocation: Invocation, printer: &Printer) -> Result<Exit> {
    let Invocation { action, home, config, log_level } = invocation;
    if let Some(level) = log_level {
        start_logging(level);
    }
    let remote = Remote::new(home, config);
    let mut builder = match action {
        Action::Host(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.worker_threads(2).enable_all().build().map_err(Error::internal)?;
    let mut exit = Exit::Success;
    let outcome = runtime.block_on(async {
        let result = match action {
            Action::Call { name, arguments } => {
                let result = call(&remote, printer, name, arguments).await?;
                exit = Exit::after(name, &result)?;
                result
            }
            Action::Follow { arguments, once } => {
                return remote.follow(arguments, once, |event| printer.event(event)).await;
            }
            Action::WriteInput(mut arguments) => {
                let mut bytes = Vec::new();
                let read = io::stdin().take(TerminalWrite::LIMIT as u64 + 1).read_to_end(&mut bytes);
                read.map_err(|error| Error::invalid(format!("Cannot read standard input: {error}.")))?;
                arguments.insert("text".into(), TerminalWrite::typeable(bytes)?.into());
                call(&remote, printer, TerminalWrite::NAME, arguments).await?
            }
            Action::FollowTerminal(arguments) => {
                return remote
                    .stream(TerminalRead::NAME, arguments, |event| printer.event(event))
                    .await
                    .map(drop);
            }
            Action::Attach { arguments, create } => return attach::run(&remote, arguments, create).await,
            Action::Print(text) => return printer.text(text),
            Action::ManPage => return printer.text(&manual::man_page()),
            Action::Describe(description, scope) => return describe(description, &scope, printer),
            Action::Tool(name, flags) => return tools::run(&name, &flags, &remote, printer).await,
            Action::Mcp => return mcp::serve(remote).await,
            Action::Host(host) => {
                to_raw_value(&service::host(&remote, host).await?).map_err(Error::internal)?
            }
            Action::Service(order) => {
                to_raw_value(&service::obey(&remote, order).await?).map_err(Error::internal)?
            }
        };
        printer.result(&result)
    });
    // A read of standard input cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    outcome.map(|()| exit)
}

/// Only our own crates log, since libraries would show what they send.
fn start_logging(level: LevelFilter) {
    let log =
        tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).with_max_level(level).finish();
    log.with(Targets::new().with_target("t3threads", level)).init();
}

fn describe(description: Description, scope: &[String], printer: &Printer) -> Result<()> {
    let data = match description {
        Description::Index if !printer.wants_data() => return printer.text(&manual::index(scope)),
        Description::Reference if !printer.wants_data() => return printer.text(&manual::reference(scope)),
        Description::Index => manual::manifest(scope, false),
        Description::Reference => manual::manifest(scope, true),
        Description::Schema => {
            let page =
                manual::pages(&args::whole(), scope).into_iter().find(|page| page.name == scope.join(" "));
            page.ok_or_else(|| {
                Error::invalid("--schema describes one command. Name it, as in `list --schema`.")
            })?
            .schema()
        }
    };
    printer.data(&data.to_string())
}

/// Runs a command. If the engine wants it confirmed and a person is there, asks them.
async fn call(
    remote: &Remote,
    printer: &Printer,
    name: &str,
    mut arguments: Map<String, Value>,
) -> Result<Box<RawValue>> {
    confirm::name_request(remote, name, &mut arguments).await?;
    loop {
        let mut bar = ProgressBar::default();
        let outcome = remote
            .call(name, arguments.clone(), |progress| bar.show(&progress), |item| printer.item(item))
            .await;
        drop(bar);
        match outcome {
            Err(ref error)
                if error.code == Code::ConfirmationRequired
                    && remote.caller()?.kind == Kind::Person
                    && let Some(Value::String(what)) = error.details.get("what")
                    && let Some(Value::Object(exact)) = error.details.get("arguments") =>
            {
                if !confirm::agrees(&format!("Delete {} for good?", text::one_line(what, 300))) {
                    return Err(Error::new(Code::Cancelled, "Nothing was deleted."));
                }
                // The very thing that was shown, whatever its name or prefix fits by now.
                arguments.extend(exact.clone().into_iter().chain([("yes".into(), true.into())]));
            }
            outcome => return outcome,
        }
    }
}
