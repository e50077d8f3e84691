//! A checkout's branches, as T3 lists them.

use serde_json::{Value, json};
use t3threads_api::Result;

use crate::{Connection, json::Fields};

const PAGE: usize = 200;
/// T3 takes no longer query.
const QUERY_LIMIT: usize = 256;

#[derive(Debug, PartialEq)]
pub struct GitCheckout {
    /// Unset for a detached HEAD.
    pub branch: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Worktree {
    pub branch: String,
    pub path: String,
}

impl Connection {
    /// Gives nothing if the folder is not a git checkout.
    pub async fn checkout(&self, folder: &str) -> Result<Option<GitCheckout>> {
        let mut branch = None;
        let find = |page: &Value| {
            let current = page.list("refs").iter().find(|row| row.flag("current") && !row.flag("isRemote"));
            branch = current.and_then(|row| row.text("name"));
            // T3 lists the current branch first.
            true
        };
        let is_repository = self.refs(json!({"cwd": folder}), find).await?;
        Ok(is_repository.then_some(GitCheckout { branch }))
    }

    /// The branches that are checked out somewhere, `root` included. Nothing if it is no repository.
    pub async fn worktrees(&self, root: &str) -> Result<Option<Vec<Worktree>>> {
        let mut found = Vec::new();
        let worktree =
            |row: &Value| Some(Worktree { branch: row.text("name")?, path: row.text("worktreePath")? });
        let collect = |page: &Value| {
            found.extend(page.list("refs").iter().filter_map(worktree));
            false
        };
        let is_repository = self
            .refs(json!({"cwd": root, "refKind": "local", "refresh": true, "limit": PAGE}), collect)
            .await?;
        Ok(is_repository.then_some(found))
    }

    /// Whether a worktree of `root` may start from `branch`. T3 lists no tags or commits. With
    /// `from_origin`, it fetches first, so any branch may turn out to exist.
    pub async fn has_base(&self, root: &str, branch: &str, from_origin: bool) -> Result<bool> {
        let mut request =
            json!({"cwd": root, "includeMatchingRemoteRefs": true, "refresh": true, "limit": PAGE});
        if branch.len() <= QUERY_LIMIT {
            request["query"] = branch.into();
        }
        let mut found = false;
        let find = |page: &Value| {
            found = (from_origin && page.flag("hasPrimaryRemote"))
                || page.list("refs").iter().any(|row| row["name"] == branch);
            found
        };
        self.refs(request, find).await?;
        Ok(found)
    }

    /// Shows `is_done` one page after another. Says whether the folder is a repository.
    async fn refs(&self, mut request: Value, mut is_done: impl FnMut(&Value) -> bool) -> Result<bool> {
        loop {
            let page = self.call("vcs.listRefs", request.clone()).await?;
            let next = page["nextCursor"].as_u64().filter(|next| Some(*next) > request["cursor"].as_u64());
            match (is_done(&page), next) {
                (false, Some(next)) => request["cursor"] = next.into(),
                _ => return Ok(page.flag("isRepo")),
            }
        }
    }
}
