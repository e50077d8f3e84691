//! The little that we need to know of a git checkout on this computer, read without starting git.

use std::{
    fs,
    path::{Path, PathBuf},
};

use t3threads_t3::GitCheckout;

/// The top folder of the checkout or worktree that `path` lies in.
pub fn top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

fn git_dir(top: &Path) -> PathBuf {
    let link = fs::read_to_string(top.join(".git")).unwrap_or_default();
    top.join(link.strip_prefix("gitdir:").map_or(".git", str::trim))
}

/// The linked worktree that `path` lies in, and its main checkout.
pub fn linked_worktree(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let worktree = top(path)?;
    let git_dir = git_dir(worktree);
    let common =
        fs::canonicalize(git_dir.join(fs::read_to_string(git_dir.join("commondir")).ok()?.trim())).ok()?;
    Some((worktree.into(), common.parent()?.into()))
}

/// Gives nothing where the files do not tell, as in a repository that keeps its references in a table.
pub fn checkout(path: &Path) -> Option<GitCheckout> {
    let head = fs::read_to_string(git_dir(top(path)?).join("HEAD")).ok()?;
    let branch = head.trim().strip_prefix("ref: refs/heads/").map(str::to_owned);
    (branch.as_deref() != Some(".invalid")).then_some(GitCheckout { branch })
}
