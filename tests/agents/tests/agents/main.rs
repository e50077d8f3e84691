//! The real Codex and Claude Code under a real T3, set up by `t3threads setup`. Each test plays their model.
//!
//! The tests are ignored unless `--ignored` is given, as `make test-agents` does.

mod claude;
mod leading;
mod model;
mod outsiders;
mod scene;
mod wire;

use libtest_mimic::{Arguments, Trial};
use t3threads_contract::network;

use crate::wire::Agent;

macro_rules! trials {
    ($($test:path $(: $agent:ident)?,)*) => {
        vec![$(
            Trial::test(concat!(stringify!($test) $(, "::", stringify!($agent))?), || {
                $test($(Agent::$agent)?);
                Ok(())
            })
            .with_ignored_flag(true)
        ),*]
    };
}

fn main() {
    let arguments = Arguments::from_args();
    if (arguments.ignored || arguments.include_ignored) && !arguments.list {
        network::enter_private().unwrap_or_else(|why| panic!("the real agents cannot be run: {why}"));
    }
    let trials = trials![
        leading::a_lead_starts_a_child_and_is_woken: Codex,
        leading::a_lead_starts_a_child_and_is_woken: Claude,
        leading::a_command_in_a_childs_worktree_comes_from_the_lead: Codex,
        leading::a_command_in_a_childs_worktree_comes_from_the_lead: Claude,
        leading::no_private_file_reaches_the_model: Codex,
        leading::no_private_file_reaches_the_model: Claude,
        outsiders::an_agent_outside_t3_is_no_thread: Codex,
        outsiders::an_agent_outside_t3_is_no_thread: Claude,
        outsiders::an_agent_in_t3s_terminal_is_no_thread: Codex,
        outsiders::an_agent_in_t3s_terminal_is_no_thread: Claude,
        outsiders::a_person_in_t3s_terminal_is_the_user,
        claude::approvals_name_their_subject_and_decide_what_runs,
        claude::each_part_of_a_question_gets_its_answer,
        claude::a_plan_waits_for_its_approval,
        claude::a_subagent_calls_and_asks_as_its_thread,
        claude::a_thread_is_not_completed_while_its_subagent_works,
        claude::edits_conflict_while_their_turns_still_run,
    ];
    libtest_mimic::run(&arguments, trials).exit();
}
