//! The exit status of a command that has given its result.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use t3threads_api::{
    Error, Result,
    command::Command,
    commands::{Dispatched, Manage, Send, Start, TerminalState, TerminalWait, TurnStatus, Wait, Waited},
    model::{Attention, Status},
};

/// Where several apply, the last in this list counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    TimedOut,
    NotKnown,
    NeedsPerson,
    Failed,
}

/// For the manual.
pub const MEANINGS: [(&str, &str); 6] = [
    ("0", "Success, even if the answer is incomplete. After a wait: the turn completed."),
    ("1", "The command itself failed, and printed an error."),
    ("3", "What was waited for failed, was interrupted or deleted, or never ran."),
    ("4", "What was waited for needs a person."),
    ("5", "The wait timed out."),
    ("6", "The outcome is not known, as when the machine is offline, or `--wait` could not read the reply."),
];

impl Exit {
    /// 2 is left out, because shells and many programs use it for a wrong command line.
    pub fn status(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 3,
            Self::NeedsPerson => 4,
            Self::TimedOut => 5,
            Self::NotKnown => 6,
        }
    }

    pub fn after(command: &str, result: &RawValue) -> Result<Self> {
        Ok(match command {
            Wait::NAME => after_wait(&parse(result)?),
            Start::NAME | Send::NAME => after_message(&parse(result)?),
            Manage::NAME if parse::<Dispatched>(result)?.confirmed == Some(false) => Self::NotKnown,
            TerminalWait::NAME => after_terminal(&parse(result)?),
            _ => Self::Success,
        })
    }
}

fn parse<T: DeserializeOwned>(result: &RawValue) -> Result<T> {
    serde_json::from_str(result.get()).map_err(Error::internal)
}

fn after_wait(waited: &Waited) -> Exit {
    let exits = waited.threads.iter().map(|thread| match (thread.stale, thread.turn_status) {
        (true, _) => Exit::NotKnown,
        (false, Some(turn)) => of_turn(turn),
        (false, None) => {
            let attention = thread.attention.filter(|_| !thread.non_blocking);
            of_thread(thread.status, attention, waited.timed_out)
        }
    });
    exits.chain(waited.timed_out.then_some(Exit::TimedOut)).max().unwrap_or(Exit::NotKnown)
}

fn after_message(sent: &Dispatched) -> Exit {
    // Only a wait sets `timed_out`.
    let Some(timed_out) = sent.timed_out else { return Exit::Success };
    let attention = sent.attention.filter(|_| !sent.non_blocking);
    let exit = match (sent.turn_status, sent.thread_status) {
        _ if sent.stale => Exit::NotKnown,
        // Until the message's turn has begun, the thread's status is that of the turn before.
        _ if timed_out => Exit::TimedOut,
        (Some(TurnStatus::Completed), _) if attention.is_some_and(awaits_answer) => Exit::NeedsPerson,
        (Some(turn), _) => of_turn(turn),
        (None, Some(status)) => of_thread(status, attention, false),
        (None, None) => Exit::NotKnown,
    };
    if sent.reply_missing { exit.max(Exit::NotKnown) } else { exit }
}

fn after_terminal(state: &TerminalState) -> Exit {
    let terminal = &state.terminal;
    if state.timed_out {
        Exit::TimedOut
    } else if terminal.exit_code.is_some_and(|code| code != 0)
        || terminal.exit_signal.is_some_and(|signal| signal != 0)
    {
        Exit::Failed
    } else {
        Exit::Success
    }
}

/// A failure has an exit status of its own.
fn awaits_answer(attention: Attention) -> bool {
    attention.needs_person() && attention != Attention::Failed
}

fn of_turn(turn: TurnStatus) -> Exit {
    match turn {
        TurnStatus::Completed => Exit::Success,
        TurnStatus::Error | TurnStatus::Interrupted => Exit::Failed,
        TurnStatus::Unknown => Exit::NotKnown,
    }
}

fn of_thread(status: Status, attention: Option<Attention>, timed_out: bool) -> Exit {
    match status {
        _ if attention == Some(Attention::Unknown) => Exit::NotKnown,
        _ if attention.is_some_and(awaits_answer) => Exit::NeedsPerson,
        Status::Completed => Exit::Success,
        Status::Error | Status::Interrupted | Status::Deleted | Status::Idle => Exit::Failed,
        Status::Running | Status::Waiting if timed_out => Exit::TimedOut,
        _ => Exit::NotKnown,
    }
}
