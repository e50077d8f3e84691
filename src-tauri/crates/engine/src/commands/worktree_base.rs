//! Checking the base of a new worktree before anything is started.

use std::process::Stdio;

use t3threads_api::{Code, Error, Result};
use t3threads_t3::{Launch, Workspace, login_shell};
use tokio::process::Command;

use super::Call;
use crate::fleet::Reached;

/// T3 lists only branches, so on another machine a commit or a tag must be recognisable as one.
fn names_commit_or_tag(base: &str) -> bool {
    base.starts_with("refs/") || (base.len() >= 7 && base.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl Call {
    pub(super) async fn check_base(&self, reached: &Reached, launch: &Launch) -> Result<()> {
        let (Workspace::NewWorktree { from_origin, .. }, Some(base)) = (&launch.workspace, &launch.branch)
        else {
            return Ok(());
        };
        let root = &launch.project_root;
        if reached.live()?.has_base(root, base, *from_origin).await? {
            return Ok(());
        }
        let is_here = reached.link.place.is_on_this_computer();
        let may_exist = if is_here { self.is_commit(root, base).await } else { names_commit_or_tag(base) };
        if may_exist {
            return Ok(());
        }
        let hint = if is_here { "" } else { " Write a tag as refs/tags/NAME." };
        let message = format!(
            "{root} on {} has no branch {base} with a commit on it, so nothing was started. Check --branch, or \
             add --from-origin for a branch that has not been fetched.{hint}",
            reached.name
        );
        Err(Error::new(Code::WorktreeFailed, message))
    }

    async fn is_commit(&self, root: &str, revision: &str) -> bool {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", login_shell::path(&self.caller.programs).await)
            .env("HOME", &self.caller.user_home);
        git.args(["-C", root, "rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]);
        git.stdin(Stdio::null()).kill_on_drop(true).output().await.is_ok_and(|output| output.status.success())
    }
}
