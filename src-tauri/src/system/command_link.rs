//! A link to `t3threads` in the user's own folder, which needs no administrator.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use t3threads_api::{Code, Error, Result, desk::shell::CommandLink, paths};
use t3threads_engine::login_shell;

fn link() -> Result<PathBuf> {
    Ok(paths::user_home()?.join(".local/bin/t3threads"))
}

pub async fn status(helper: &Path) -> Result<CommandLink> {
    let link = link()?;
    let path = login_shell::variables()
        .await
        .get("PATH")
        .cloned()
        .or_else(|| paths::variable("PATH"))
        .unwrap_or_default();
    Ok(CommandLink {
        linked: link
            .canonicalize()
            .is_ok_and(|target| helper.canonicalize().is_ok_and(|helper| helper == target)),
        on_path: env::split_paths(&path).any(|folder| Some(&*folder) == link.parent()),
        path: paths::shown(&link),
    })
}

pub fn make(helper: &Path) -> Result<()> {
    let link = link()?;
    paths::check_installed(helper, Code::InvalidArgument)?;
    // Only a link that leads nowhere, or to another copy of this app, is ours to replace.
    let is_ours = link.is_symlink()
        && link.canonicalize().map_or(true, |target| target.with_file_name("t3threads-app").exists());
    if link.exists() && !is_ours {
        return Err(Error::invalid(format!(
            "{} is another program. Remove it, then try again.",
            link.display()
        )));
    }
    let _ = fs::remove_file(&link);
    fs::create_dir_all(link.with_file_name(""))
        .and_then(|()| std::os::unix::fs::symlink(helper, &link))
        .map_err(|error| Error::invalid(format!("Cannot create {}: {error}.", link.display())))
}
