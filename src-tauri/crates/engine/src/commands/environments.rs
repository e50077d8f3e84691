//! `environments`, `exclude` and `include`.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use futures_util::future::join_all;
use serde_json::{Map, Value};
use t3threads_api::{
    Code, Error, Result,
    caller::Kind,
    command::Handle,
    commands::{ConnectState, Environment, EnvironmentList, Environments, Exclude, Exclusions, Include},
    config::{BY_ID, Config},
};

use super::Call;
use crate::{
    fleet::{Fleet, Member, roster::Listed},
    machine::erase,
};

impl Handle<Environments> for Call {
    async fn handle(&self, _: Environments) -> Result<EnvironmentList> {
        if let Some(account) = self.engine.links(&self.caller)?.account.filter(|_| self.over_socket) {
            self.report("Asking T3 Connect", 0, None);
            account.refresh();
            account.checked(&self.engine).await;
            let state = account.status(&self.engine).state;
            let can_unlock =
                matches!(state, ConnectState::NeedsPermission | ConnectState::Denied | ConnectState::Locked);
            if can_unlock && self.caller.kind == Kind::Person {
                self.unlock(&account).await;
            }
        }
        let fleet = self.fleet().await?;
        let environments = join_all(fleet.members.iter().map(|member| self.environment(member))).await;
        let account = fleet.account.as_ref();
        Ok(EnvironmentList {
            environments,
            errors: Vec::from_iter(account.and_then(|account| account.status(&self.engine).error)),
            connect_authenticated: account.is_some_and(|account| account.is_saved(&self.engine)),
            excluded: exclusions(&fleet).excluded,
            removed: self.removed_machines().await?,
        })
    }
}

impl Handle<Exclude> for Call {
    async fn handle(&self, input: Exclude) -> Result<Exclusions> {
        let fleet = self.fleet().await?;
        if fleet.left_out.iter().any(|listed| listed.answers_to(&input.name)) {
            return Ok(exclusions(&fleet));
        }
        let member = fleet.named(&input.name)?;
        let listed = &member.listed;
        if listed.environment_id.is_some() && member.link.may_be_copy() {
            let message = format!(
                "{} has the environment id of another machine, which would be left out and erased with it. \
                 Remove its pairing, its link in T3 or its entry in config.json instead.",
                listed.name
            );
            return Err(Error::new(Code::EnvironmentMismatch, message));
        }
        // The id outlasts a rename, which would otherwise bring the machine back.
        let entry = listed.environment_id.as_ref().map_or(listed.name.clone(), |id| format!("{BY_ID}{id}"));
        self.edit_exclusions(|names| names.push(entry))?;
        if let Some(id) = &listed.environment_id {
            erase::machine(&self.engine, id, &listed.exclusion()).await?;
        }
        Ok(exclusions(&self.fleet().await?))
    }
}

impl Handle<Include> for Call {
    async fn handle(&self, input: Include) -> Result<Exclusions> {
        let fleet = self.fleet().await?;
        let Some(named) = fleet.left_out.iter().find(|listed| listed.answers_to(&input.name)) else {
            return fleet.named(&input.name).map(|_| exclusions(&fleet));
        };
        let ways: Vec<&Listed> =
            fleet.left_out.iter().filter(|listed| listed.is_same_machine(named)).collect();
        self.edit_exclusions(|names| {
            names.retain(|name| ways.iter().all(|listed| !listed.answers_to(name)))
        })?;
        Ok(exclusions(&self.fleet().await?))
    }
}

fn exclusions(fleet: &Fleet) -> Exclusions {
    Exclusions { excluded: fleet.left_out.iter().map(Listed::as_excluded).collect() }
}

impl Call {
    async fn environment(&self, member: &Member) -> Environment {
        // Remote machines are not waited for; they show as connecting.
        if member.link.place.is_on_this_computer() {
            self.reach(member, false).await;
        }
        let (machine, listed) = (member.machine(), &member.listed);
        let own_label = machine.as_ref().and_then(|machine| machine.mirror().facts.label.clone());
        Environment {
            name: member.name.clone(),
            label: listed.label.clone().or(own_label),
            connection: member.link.place.kind().into(),
            state: member.state(),
            last_seen_at: machine.and_then(|machine| machine.last_seen_at()),
            environment_id: listed.environment_id.clone(),
            warning: member.pairing_warning(&self.engine),
        }
    }

    fn edit_exclusions(&self, edit: impl FnOnce(&mut Vec<String>)) -> Result<()> {
        // Two edits at once would lose one.
        static EDITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _editing = EDITING.lock();
        let (mut document, mut names) =
            (Config::document(&self.caller)?, Config::load(&self.caller)?.exclude);
        edit(&mut names);
        if names.is_empty() {
            document.shift_remove("exclude");
        } else {
            document.insert("exclude".into(), names.into());
        }
        replace(&self.caller.config, &document).map_err(|error| {
            let message = format!(
                "Cannot write {}: {error}. Edit its `exclude` list yourself.",
                self.caller.config.display()
            );
            Error::new(Code::InvalidConfig, message)
        })
    }
}

/// Writes through a symbolic link, keeps the file's mode, and never leaves half a file.
fn replace(path: &Path, document: &Map<String, Value>) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or(path.into());
    let folder = path.parent().unwrap_or(&path);
    t3threads_api::paths::create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    writeln!(draft, "{}", serde_json::to_string_pretty(document)?)?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map(drop).map_err(|error| error.error)
}
