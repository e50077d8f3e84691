//! A checkout's branches, as T3 lists them.

use serde_json::{Value, json};
use t3threads_api::{Code, Result};

use crate::{Connection, Project, json::Fields};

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

/// What a new worktree would start from on one machine.
#[derive(Debug, PartialEq)]
pub struct Base {
    /// T3 would fetch from `origin` first, so the branch may turn out to be there.
    pub fetches: bool,
    pub start: BaseStart,
}

#[derive(Debug, PartialEq)]
pub enum BaseStart {
    /// The branch as `origin` has it after the fetch.
    Origin,
    Commit(String),
    /// The machine has the branch, and does not show which commit it is at.
    UnknownCommit,
    /// T3 lists no such branch. It may be a tag or a commit.
    Unlisted,
}

impl Base {
    pub fn may_exist(&self) -> bool {
        self.fetches || self.start != BaseStart::Unlisted
    }
}

fn search(root: &str, branch: &str) -> Value {
    let mut request = json!({"cwd": root, "includeMatchingRemoteRefs": true, "refresh": true, "limit": PAGE});
    if branch.len() <= QUERY_LIMIT {
        request["query"] = branch.into();
    }
    request
}

fn commit_id(text: &str) -> Option<String> {
    let is_id = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.into())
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
        let mut found = false;
        let find = |page: &Value| {
            found = (from_origin && page.flag("hasPrimaryRemote"))
                || page.list("refs").iter().any(|row| row["name"] == branch);
            found
        };
        self.refs(search(root, branch), find).await?;
        Ok(found)
    }

    /// Like `has_base`, and finds out which commit that is.
    pub async fn base(&self, project: &Project, branch: &str, from_origin: bool) -> Result<Base> {
        let on_origin = format!("origin/{branch}");
        let mut fetches = false;
        let mut is_on_origin = false;
        let mut full_name = None;
        let find = |page: &Value| {
            fetches = from_origin && page.flag("hasPrimaryRemote");
            for row in page.list("refs") {
                is_on_origin |= row["name"] == on_origin;
                if row["name"] == branch {
                    let kind = if row.flag("isRemote") { "remotes" } else { "heads" };
                    full_name = Some(format!("refs/{kind}/{branch}"));
                }
            }
            if fetches { is_on_origin } else { full_name.is_some() }
        };
        self.refs(search(&project.workspace_root, branch), find).await?;
        let start = match full_name {
            _ if fetches && is_on_origin => BaseStart::Origin,
            Some(name) => {
                self.commit_of(project, &name).await.map_or(BaseStart::UnknownCommit, BaseStart::Commit)
            }
            None => BaseStart::Unlisted,
        };
        Ok(Base { fetches, start })
    }

    /// Reads the commit from git's own files, since no `vcs` method gives one. T3's counts of commits ahead
    /// and behind are no substitute: they cover only a checked-out branch, and hide a fetch that failed.
    async fn commit_of(&self, project: &Project, full_name: &str) -> Option<String> {
        let top = project.record["repositoryIdentity"].str("rootPath").unwrap_or(&project.workspace_root);
        let read = async |file: &str| {
            let request = json!({"cwd": top, "relativePath": format!(".git/{file}")});
            self.call("projects.readFile", request).await
        };
        match read(full_name).await {
            Ok(own_file) => commit_id(own_file.str("contents")?.trim()),
            Err(error) if error.code == Code::RpcRejected => {
                let packed = read("packed-refs").await.ok()?;
                let mut lines = packed.str("contents")?.split_inclusive('\n');
                // T3 cuts a long file short, so only a whole line counts.
                commit_id(lines.find_map(|line| line.strip_suffix(&format!(" {full_name}\n")))?)
            }
            Err(_) => None,
        }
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
