//! Putting away what a failed start has left in T3, and telling its caller what that was.

use std::time::Duration;

use t3threads_api::{Code, Error, Result, Time};
use t3threads_t3::{Action, Connection, Launch, Order};

use super::{new_id, parcel::Parcel};
use crate::{
    machine::{Machine, mirror::Mirror},
    status,
};

/// How long an agent that should not be running is given to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// Archives the thread, so that nobody takes it for a task that can go on, and adds to the error what
/// was left.
pub async fn clean_up(
    parcel: &Parcel,
    machine: &Machine,
    connection: &Connection,
    mut error: Error,
) -> Error {
    let reference = parcel.to.reference();
    let _gate = machine.gate(&parcel.to.thread).await;
    let is_there = || machine.mirror().threads.get(&parcel.to.thread).is_some_and(|it| it.is_present(false));
    let mut left = match machine.confirm().await {
        Err(_) => format!("The thread {reference} may have been left behind; do not message it."),
        Ok(()) if !is_there() => "No open thread was left behind.".into(),
        Ok(()) => {
            error = error.with("leftBehind", &reference);
            let outcome = put_away(&parcel.to.thread, machine, connection).await;
            format!("The thread {reference} was left behind, {outcome}.")
        }
    };
    if let Some(launch) = parcel.launch.as_ref().filter(|launch| launch.makes_worktree()) {
        let base = launch.branch.as_deref().unwrap_or_default();
        let failure =
            format!("The task could not start in a worktree of the branch {base} on {}.", parcel.to.name);
        error.message = format!("{failure} {}", error.message);
        // Scripts know a refusal by its own code.
        if error.code != Code::RpcRejected {
            error.code = Code::WorktreeFailed;
        }
        let branch = parcel.order(None, false).worktree_branch();
        match left_in_git(connection, launch, &branch).await {
            Ok(Some(leftover)) => left += &format!(" {leftover}"),
            Ok(None) => {}
            Err(_) => left += &format!(" The branch {branch} and its worktree may have been left."),
        }
    }
    error.message += &format!(" {left}");
    error
}

/// Gives the end of a sentence that says how that went.
async fn put_away(thread: &str, machine: &Machine, connection: &Connection) -> &'static str {
    let dispatch = async |action| {
        let order = Order { command_id: new_id(), thread_id: thread.into(), created_at: Time::now(), action };
        let outcome = connection.dispatch(&order).await;
        machine.wrote();
        outcome
    };
    let is_busy =
        |mirror: &Mirror| mirror.threads.get(thread).is_some_and(|entry| status::is_busy(&entry.row));
    // Archiving does not stop an agent on every server.
    if is_busy(&machine.mirror()) {
        let turn = machine
            .mirror()
            .threads
            .get(thread)
            .and_then(|it| it.row.session.as_ref()?.active_turn_id.clone());
        let stopped = async {
            dispatch(Action::Interrupt { turn }).await?;
            machine.until(|mirror| !is_busy(mirror)).await
        };
        if !tokio::time::timeout(STOP_PATIENCE, stopped).await.is_ok_and(|outcome| outcome.is_ok()) {
            return "and its agent is not known to have stopped. Stop it in T3";
        }
    }
    match dispatch(Action::Archive).await {
        Ok(_) => "and has been archived",
        Err(_) => "and could not be archived; do not message it",
    }
}

/// T3 can fail after git has made the branch or the worktree, and then leaves them.
async fn left_in_git(connection: &Connection, launch: &Launch, branch: &str) -> Result<Option<String>> {
    let root = &launch.project_root;
    let worktrees = connection.worktrees(root).await?.unwrap_or_default();
    if let Some(worktree) = worktrees.iter().find(|worktree| worktree.branch.starts_with(branch)) {
        let (path, branch) = (&worktree.path, &worktree.branch);
        return Ok(Some(format!(
            "The worktree {path} and its branch {branch} were left; `git worktree remove` drops it."
        )));
    }
    Ok(connection.has_base(root, branch, false).await?.then(|| format!("The branch {branch} was left.")))
}
