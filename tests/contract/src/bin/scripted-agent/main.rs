//! Stands in for the `codex` program, so that a real T3 can run turns offline. Its first argument is the
//! journal in which it notes what it heard and did. [`t3_sim::script`] lists the cues that steer it.

mod app_server;
mod turn;

use std::{env, path::PathBuf, process::ExitCode};

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.get(1).map(String::as_str) {
        Some("--version") => println!("codex-cli {}", app_server::VERSION),
        Some("app-server") => app_server::serve(PathBuf::from(&arguments[0])),
        _ => {
            eprintln!("The scripted agent does not know {arguments:?}.");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
