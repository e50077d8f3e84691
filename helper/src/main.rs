//! `t3threads`: parses a command, calls the engine and prints the answer. Also the MCP server.

mod args;
mod launch;
mod mcp;
mod output;
mod remote;
mod service;

use std::{process::ExitCode, time::Instant};

use serde_json::value::to_raw_value;
use t3threads_api::{Error, Result};

use crate::{
    args::{Action, Invocation},
    output::{Printer, ProgressBar},
    remote::Remote,
};

fn main() -> ExitCode {
    let started = Instant::now();
    let words: Vec<_> = std::env::args_os().collect();
    let (printer, invocation) = args::parse(&words, started);
    match invocation.and_then(|invocation| run(invocation, &printer)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            printer.failure(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(invocation: Invocation, printer: &Printer) -> Result<()> {
    let Invocation { action, home, config } = invocation;
    let remote = Remote::new(home, config);
    let mut builder = match action {
        Action::Host(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.worker_threads(2).enable_all().build().map_err(Error::internal)?;
    let outcome = runtime.block_on(async {
        let result = match action {
            Action::Call { name, arguments } => {
                let mut bar = ProgressBar::default();
                remote.call(name, arguments, |progress| bar.show(&progress)).await?
            }
            Action::Follow { arguments, once } => {
                return remote.follow(arguments, once, |event| printer.event(event)).await;
            }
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
    outcome
}
