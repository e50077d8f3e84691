//! The contract suite: the real helper and engine against a real T3, and against the simulator on both
//! protocols. A case is judged by its effects, which are the agent's journal, the files that it wrote
//! and T3's own state.
//!
//! `T3THREADS_T3` names a T3 program to use in place of the pinned one. With it, or with
//! `T3THREADS_REQUIRE_T3`, a real T3 that cannot be run is a failure and is not skipped.

mod installation;
mod managing;
mod outcomes;
mod requests;
mod scene;
mod sending;
mod starting;
mod worktrees;

use std::{env, path::PathBuf, process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Completion, Trial};
use t3_sim::Protocol;
use t3threads_contract::{network, pinned_t3};

use crate::{
    installation::{Installations, Target},
    scene::{Outcome, Scene},
};

pub struct Case {
    name: &'static str,
    run: fn(&Scene) -> Outcome,
    /// It restarts the engine or T3, or acts on every thread.
    runs_alone: bool,
}

/// Lists a module's cases: first those that share a server, then those that need one to themselves.
#[macro_export]
macro_rules! cases {
    (shared: [$($shared:ident),* $(,)?], alone: [$($alone:ident),* $(,)?] $(,)?) => {
        pub const CASES: &[$crate::Case] = &[
            $($crate::Case { name: stringify!($shared), run: $shared, runs_alone: false },)*
            $($crate::Case { name: stringify!($alone), run: $alone, runs_alone: true },)*
        ];
    };
}

const MODULES: [(&str, &[Case]); 6] = [
    ("starting", starting::CASES),
    ("worktrees", worktrees::CASES),
    ("sending", sending::CASES),
    ("requests", requests::CASES),
    ("managing", managing::CASES),
    ("outcomes", outcomes::CASES),
];

/// The real T3's program, or why there can be none.
fn real_t3() -> Result<PathBuf, String> {
    let program = env::var_os("T3THREADS_T3").map_or_else(pinned_t3, |named| Ok(named.into()))?;
    network::enter_private()?;
    Ok(program)
}

fn trials(label: &str, target: Result<Target, String>) -> Vec<Trial> {
    let installations = target.map(|target| Arc::new(Installations::new(target)));
    let cases = MODULES.iter().flat_map(|(module, cases)| cases.iter().map(move |case| (module, case)));
    let trial = |(module, case): (&&str, &'static Case)| {
        let installations = installations.clone();
        Trial::ignorable_test(format!("{label}::{module}::{}", case.name), move || {
            let outcome =
                installations.and_then(|all| all.with(case.runs_alone, |one| (case.run)(&Scene::new(one))));
            Ok(outcome.map_or_else(Completion::ignored_with, |()| Completion::Completed))
        })
    };
    cases.map(trial).collect()
}

fn main() -> ExitCode {
    let real = real_t3();
    if let Err(reason) = &real {
        eprintln!("The cases against a real T3 are skipped: {reason}.");
        if ["T3THREADS_T3", "T3THREADS_REQUIRE_T3"].iter().any(|name| env::var_os(name).is_some()) {
            return ExitCode::FAILURE;
        }
    }
    let mut all = trials("real", real.map(Target::Real));
    all.extend(trials("simulated_1", Ok(Target::Simulated(Protocol::One))));
    all.extend(trials("simulated_2", Ok(Target::Simulated(Protocol::Two))));
    libtest_mimic::run(&Arguments::from_args(), all).exit_code()
}
