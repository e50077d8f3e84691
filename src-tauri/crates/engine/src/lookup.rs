//! From what a user typed to one thread.

use std::{sync::Arc, time::Duration};

use t3threads_api::{Code, Error, Result, config::LOCAL, text};
use tokio::time::Instant;

use crate::{
    commands::Call,
    fleet::{self, Fleet, Member, Reached},
    machine::{Machine, mirror::Mirror},
};

/// No id that T3 makes is shorter than this.
pub const SHORTEST_ID: usize = 32;

/// How long a thread that T3 serves may take to appear on its stream.
const STREAM_LAG: Duration = Duration::from_secs(3);

pub struct Found {
    pub reached: Reached,
    pub machine: Arc<Machine>,
    pub id: String,
}

pub fn reference(machine: &str, id: &str) -> String {
    [machine, ":", id].concat()
}

/// Splits `MACHINE:ID`. Ids can have colons too, so an unknown machine is read as part of the id.
pub fn split<'a>(fleet: &'a Fleet, typed: &'a str, env: Option<&str>) -> Result<(&'a Member, &'a str)> {
    let (member, id) = match typed.split_once(':').map(|(name, id)| (name.trim(), id.trim())) {
        Some((name, _)) if name.is_empty() || fleet::is_all(name) => {
            return Err(Error::invalid(format!(
                "{typed:?} names no single machine. Write MACHINE:ID, such as local:3f9a."
            )));
        }
        Some((name, id)) if fleet.find(name).is_some() => (fleet.named(name)?, id),
        _ => (fleet.named(env.unwrap_or(LOCAL))?, typed),
    };
    if let Some(env) = env.filter(|env| fleet.find(env).is_none_or(|named| named.name != member.name)) {
        let message = format!("The thread is on {}, but env is {env}. Leave env out.", member.name);
        return Err(Error::new(Code::EnvironmentMismatch, message));
    }
    if id.is_empty() || id.contains(char::is_whitespace) {
        return Err(Error::invalid(format!(
            "{typed:?} is not a thread. Give MACHINE:ID, as `t3threads list` prints it."
        )));
    }
    Ok((member, id))
}

/// The ids that `typed` is, or else begins, ignoring case.
fn matching(mirror: &Mirror, typed: &str) -> Vec<String> {
    if mirror.threads.contains_key(typed) {
        return vec![typed.into()];
    }
    mirror
        .newest_first(|entry| begins(&entry.row.id, typed))
        .iter()
        .map(|entry| entry.row.id.clone())
        .collect()
}

fn begins(id: &str, typed: &str) -> bool {
    id.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

impl Call {
    pub async fn deleted_thread(&self, fleet: &Fleet, typed: &str, env: Option<&str>) -> Option<Found> {
        let (member, id) = split(fleet, typed, env).ok()?;
        let machine = member.machine()?;
        let id = machine.mirror().facts.deleted.iter().rfind(|(deleted, _)| begins(deleted, id))?.0.clone();
        Some(Found { reached: self.reach_one(member).await, machine, id })
    }

    pub async fn thread(&self, fleet: &Fleet, typed: &str, env: Option<&str>) -> Result<Found> {
        let (member, id) = split(fleet, typed, env)?;
        // What stands before a colon was probably meant as a machine, if no thread begins that way.
        let unknown_machine =
            || typed.split_once(':').filter(|_| id == typed).and_then(|(name, _)| fleet.named(name).err());
        let reached = self.reach_one(member).await;
        let machine = reached.stored().map_err(|error| unknown_machine().unwrap_or(error))?.clone();
        // A prefix is unique only if no archived thread shares it.
        let exact = machine.mirror().threads.contains_key(id);
        let sorted = reached.sorted_out(&self.engine, !exact).await;
        let mut ids = matching(&machine.mirror(), id);
        let mut doubt = sorted.err();
        if let (true, Ok(connection)) = (ids.is_empty(), &reached.connection) {
            // Another client may have just made it.
            let asked = tokio::time::timeout(STREAM_LAG, connection.history(id, Some(&|_| true))).await;
            let asked =
                asked.unwrap_or_else(|_| Err(Error::new(Code::RequestFailed, "It did not answer in time.")));
            if !matches!(asked, Ok(None)) {
                let arrived = || machine.mirror().threads.contains_key(id).then(|| id.to_owned());
                ids.extend(self.engine.changes.until(Instant::now() + STREAM_LAG, arrived).await);
            }
            doubt = doubt.or(asked.err().map(|error| {
                let message = format!(
                    "{} lists no thread {id:?}, and could not be asked for it. {}",
                    member.name, error.message
                );
                Error::new(error.code, message)
            }));
        }
        match &ids[..] {
            [only] => Ok(Found { id: only.clone(), machine, reached }),
            [] => {
                let like_an_id = |name: &str| {
                    machine.mirror().threads.keys().any(|id| id.starts_with(&format!("{name}:")))
                };
                let unknown_machine =
                    unknown_machine().filter(|_| !typed.split(':').next().is_some_and(like_an_id));
                Err(unknown_machine
                    .or(reached.failure())
                    .or(doubt)
                    .unwrap_or_else(|| not_found(fleet, &member.name, id)))
            }
            several => {
                let mirror = machine.mirror();
                let title =
                    |id: &String| mirror.threads.get(id).map(|entry| text::one_line(&entry.row.title, 40));
                let shown =
                    several.iter().take(5).map(|id| format!("{id} ({})", title(id).unwrap_or_default()));
                let shown = shown.collect::<Vec<_>>().join(", ");
                let message =
                    format!("{} threads begin with {id:?}: {shown}. Give more of the id.", several.len());
                Err(Error::new(Code::AmbiguousThread, message))
            }
        }
    }
}

pub fn not_found(fleet: &Fleet, name: &str, id: &str) -> Error {
    let elsewhere = fleet.members.iter().filter(|member| member.name != name).find_map(|member| {
        let found = matching(&member.machine()?.mirror(), id).pop()?;
        Some(format!("Did you mean {}?", reference(&member.name, &found)))
    });
    let hint = elsewhere
        .unwrap_or_else(|| "It may have been deleted; `t3threads list --archived` shows the rest.".into());
    Error::new(Code::ThreadNotFound, format!("There is no thread {id:?} on {name}. {hint}"))
}
