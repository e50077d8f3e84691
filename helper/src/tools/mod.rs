//! Commands that the helper carries out by itself.

mod installation;
mod serve;
mod setup;
mod update;

use clap::{ArgMatches, Command};
use serde::Serialize;
pub use setup::{Health, view};
use t3threads_api::{Error, Result};

use crate::{args::flag, output::Printer, remote::Remote};

pub fn commands() -> Vec<Command> {
    setup::commands().into_iter().chain([serve::command(), update::command()]).collect()
}

pub async fn run(name: &str, flags: &ArgMatches, remote: &Remote, printer: &Printer) -> Result<()> {
    match name {
        "serve" => serve::run(flags, remote, printer).await,
        "update" => update::run(flags, remote, printer).await,
        _ => setup::run(name, flags, remote, printer).await,
    }
}

fn print(printer: &Printer, result: &impl Serialize) -> Result<()> {
    printer.result(&serde_json::value::to_raw_value(result).map_err(Error::internal)?)
}
