//! Deciding who owns a state directory.
//!
//! `engine.lock` is held by the one engine. `claim.lock` is held by whoever is about to take it, so
//! that an engine that has just been asked to make way cannot slip back in.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::Duration,
};

use t3threads_api::{
    Code, Error, Result, VERSION, client,
    paths::{self, StateDir},
    wire::{self, EngineStatus, Host},
};
use tokio::time::{Instant, sleep};

const HAND_OVER_DEADLINE: Duration = Duration::from_secs(15);

pub fn is_newer(version: &str, than: &str) -> bool {
    semver::Version::parse(version).ok() > semver::Version::parse(than).ok()
}

fn may_evict(host: Host, owner: &EngineStatus) -> bool {
    owner.host != Host::App
        && (host == Host::App
            || is_newer(VERSION, &owner.version)
            || (owner.version == VERSION && host > owner.host))
}

fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = paths::open_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Error::state(path, error)),
    }
}

/// Waits for a lock in the state directory. Gives nothing if it is still taken at the deadline.
pub async fn lock(state: &StateDir, name: &str, deadline: Instant) -> Result<Option<File>> {
    loop {
        let lock = try_lock(&state.path().join(name))?;
        if lock.is_some() || Instant::now() > deadline {
            return Ok(lock);
        }
        sleep(Duration::from_millis(5)).await;
    }
}

/// Gives the engine's lock, or nothing if its owner has as good a right to it.
pub async fn claim(state: &StateDir, host: Host) -> Result<Option<File>> {
    let deadline = Instant::now() + HAND_OVER_DEADLINE;
    let path = state.path().join("engine.lock");
    let _claim = lock(state, "claim.lock", deadline).await?;
    while Instant::now() < deadline {
        if let Some(lock) = try_lock(&path)? {
            return Ok(Some(lock));
        }
        // An owner that does not answer is starting or stopping.
        match client::status(&state.socket()).await? {
            Some(owner) if may_evict(host, &owner) => {
                drop(client::control(&state.socket(), wire::YIELD).await?)
            }
            Some(_) => return Ok(None),
            None => {}
        }
        sleep(Duration::from_millis(5)).await;
    }
    let message =
        format!("Another t3threads holds {} and does not answer. End that process.", path.display());
    Err(Error::new(Code::EngineUnavailable, message))
}

/// Waits until no engine runs, or until a helper has started one in place of the app.
pub async fn released(state: &StateDir) -> Result<()> {
    loop {
        sleep(Duration::from_millis(500)).await;
        if client::status(&state.socket()).await?.is_none_or(|owner| may_evict(Host::Supervised, &owner)) {
            return Ok(());
        }
    }
}
