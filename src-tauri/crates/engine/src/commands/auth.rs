//! `auth pair`, `auth status`, `auth remove` and `auth unlock`.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use t3threads_api::{
    Code, Error, Result,
    command::Handle,
    commands::{
        Access, AuthPair, AuthRemove, AuthStatus, AuthUnlock, ConnectStatus, PairedMachine, RemovedPairing,
    },
    config::{self, BY_ID, Place},
    input::Text,
};
use t3threads_t3::{Cli, PairingLink, Server, Session};

use super::Call;
use crate::{
    decode::Undecoded,
    fleet::{
        Fleet,
        roster::{self, Listed},
    },
    link::{
        self,
        connect::{self, Account},
        pairing::Pairing,
    },
    machine::erase,
};

/// How long a command waits for the user to answer the keychain's dialog.
const DIALOG_DEADLINE: Duration = Duration::from_secs(120);

impl Handle<AuthPair> for Call {
    async fn handle(&self, input: AuthPair) -> Result<PairedMachine> {
        let fleet = self.fleet().await?;
        let link = PairingLink::parse(&input.url)?;
        self.report("Pairing", 0, None);
        let server = Server::at(&link.origin).await?;
        // The code works once, so everything that can be refused is settled first.
        let (name, for_home) = self.name_for(&fleet, &server, input.name)?;
        let session = server.pair(&link.code, input.terminal).await?;
        link::check_pairing(&self.engine, &server, &session.credential).await?;
        let renews = server.renews_pairings() && session.credential.key.is_some();
        let Server { environment_id, label, .. } = server;
        let pairing = Pairing { name, label, environment_id, origin: link.origin, for_home, session, renews };
        let replaced = self.engine.credentials.change(|stored| {
            let replaced =
                stored.pairings.extract_if(.., |old| old.environment_id == pairing.environment_id).last();
            stored.pairings.push(pairing.clone());
            stored.pairings.sort_by(|a, b| a.name.cmp(&b.name));
            replaced
        });
        self.reconnect(&pairing.environment_id, replaced.as_ref());
        self.engine.credentials.ensure_saved()?;
        if let Some(member) = self.fleet().await?.find(&pairing.name) {
            self.reach_one(member).await;
        }
        Ok(pairing.view())
    }
}

impl Handle<AuthStatus> for Call {
    async fn handle(&self, _: AuthStatus) -> Result<Access> {
        let connect = match self.fleet().await?.account {
            Some(account) => {
                account.settled(&self.engine).await;
                self.connect_status(&account).await?
            }
            None => connect::turned_off(),
        };
        Ok(Access {
            connect,
            paired: self
                .engine
                .credentials
                .read(|stored| stored.pairings.iter().map(Pairing::view).collect()),
        })
    }
}

impl Handle<AuthRemove> for Call {
    async fn handle(&self, input: AuthRemove) -> Result<RemovedPairing> {
        let fleet = self.fleet().await?;
        let removed = self.engine.credentials.change(|stored| {
            let is_named = |pairing: &Pairing| {
                pairing.name.eq_ignore_ascii_case(&input.name)
                    || input.name.strip_prefix(BY_ID) == Some(&pairing.environment_id)
            };
            let removed = stored.pairings.remove(stored.pairings.iter().position(is_named)?);
            let reason = Error::new(
                Code::EnvironmentNotFound,
                format!("The pairing with {} has been removed.", removed.name),
            );
            let is_its_pairing = |value: &Undecoded| {
                value.path.starts_with("/pairings/") && value.mentions(&removed.environment_id)
            };
            stored.undecoded.retain(|value| !is_its_pairing(value));
            stored.revoked.insert(removed.environment_id.clone(), reason);
            Some(removed)
        });
        let removed = removed.ok_or_else(|| {
            let message =
                format!("No machine is paired as {:?}. `t3threads auth status` lists them.", &*input.name);
            Error::new(Code::EnvironmentNotFound, message)
        })?;
        self.reconnect(&removed.environment_id, Some(&removed));
        erase::revoked(&self.engine).await;
        self.engine.credentials.ensure_saved()?;
        self.report("Ending the session", 0, None);
        let warning = self.end_session(&fleet, &removed).await.err().map(|error| {
            format!(
                "Its session may still be valid. {} Revoke t3threads in that T3's list of clients.",
                error.message
            )
        });
        Ok(RemovedPairing {
            session_ended: warning.is_none(),
            machine: PairedMachine { warning, ..removed.view() },
        })
    }
}

impl Handle<AuthUnlock> for Call {
    async fn handle(&self, _: AuthUnlock) -> Result<ConnectStatus> {
        let fleet = self.fleet().await?;
        let Some(account) = &fleet.account else { return Ok(connect::turned_off()) };
        self.unlock(account).await;
        self.connect_status(account).await
    }
}

impl Call {
    /// T3's server refuses to revoke the session that asks, so only the CLI of its home can do this.
    async fn end_session(&self, fleet: &Fleet, pairing: &Pairing) -> Result<()> {
        let failure = |message| Error::new(Code::AuthFailed, message);
        let known = fleet.members.iter().map(|member| &*member.listed).chain(&fleet.left_out);
        let home = known
            .filter(|listed| listed.environment_id.as_ref() == Some(&pairing.environment_id))
            .map(|listed| &listed.place)
            .find(|place| place.is_on_this_computer());
        let Some(Place::Home { path, command }) = home else {
            return Err(failure("T3 lets no client end its own session from another computer."));
        };
        let server = Server::in_home(path).await?;
        if server.environment_id != pairing.environment_id {
            return Err(failure("Another T3 now answers in its home."));
        }
        let credential = &pairing.session.credential;
        let Some(grant) = server.check(credential).await? else {
            // T3 refuses an expired token too, although it would still renew it.
            let may_be_renewed = pairing.renews && pairing.session.expires_at <= Some(server.now());
            return if may_be_renewed { Err(failure("Its token is too old to look it up.")) } else { Ok(()) };
        };
        let cli = Cli::find(path, command.as_deref(), &server.version, &self.caller.programs).await;
        let cli = cli.map_err(|_| failure("Only T3's CLI can end it, and none matches this T3."))?;
        cli.revoke(&Session { expires_at: grant.expires_at, ..pairing.session.clone() }).await?;
        match server.check(credential).await? {
            Some(_) => Err(failure("T3's CLI did not end it.")),
            None => Ok(()),
        }
    }

    /// Waits for machines that have never given a session, as each may ask for approval.
    async fn connect_status(&self, account: &Account) -> Result<ConnectStatus> {
        let fleet = self.fleet().await?;
        let new = fleet.members.iter().filter(|member| match &member.link.place {
            Place::Connect { environment_id, .. } => account.session(&self.engine, environment_id).is_none(),
            _ => false,
        });
        join_all(new.map(|member| member.reach_in_passing(&self.engine))).await;
        Ok(account.status(&self.engine))
    }

    pub(super) async fn unlock(&self, account: &Arc<Account>) {
        self.report("Waiting for your answer to the system's dialog", 0, None);
        let _ = tokio::time::timeout(DIALOG_DEADLINE, account.unlock(&self.engine)).await;
    }

    /// The name for a pairing, and whether it is that of a T3 home on this computer.
    fn name_for(&self, fleet: &Fleet, server: &Server, asked: Option<Text>) -> Result<(String, bool)> {
        let id = &server.environment_id;
        if !config::is_name(id) {
            return Err(Error::new(
                Code::InvalidResponse,
                format!("{} reports an id that no T3 has.", server.origin()),
            ));
        }
        let known = || fleet.members.iter().map(|member| &*member.listed).chain(&fleet.left_out);
        let is_this = |listed: &Listed| listed.environment_id.as_ref() == Some(id);
        if let Some(home) = known().find(|listed| is_this(listed) && listed.place.is_on_this_computer()) {
            return match asked.filter(|asked| !asked.eq_ignore_ascii_case(&home.name)) {
                Some(_) => {
                    Err(Error::invalid(format!("This T3 is the machine {}. Leave out the name.", home.name)))
                }
                None => Ok((home.name.clone(), true)),
            };
        }
        let pairings = self.engine.credentials.read(|stored| stored.pairings.clone());
        let is_taken = |name: &str| {
            // The machine may keep the name that it has through T3 Connect or an earlier pairing.
            let may_share = |listed: &Listed| is_this(listed) && !matches!(listed.place, Place::Url { .. });
            known().any(|listed| listed.answers_to(name) && !may_share(listed))
                || pairings
                    .iter()
                    .any(|other| other.environment_id != *id && other.name.eq_ignore_ascii_case(name))
        };
        let name = match asked {
            Some(name) if !config::is_name(&name) || roster::is_reserved(&name) => {
                return Err(Error::invalid(format!(
                    "A name has only letters, digits, _ and -, is neither local nor all, and does not \
                     begin with {BY_ID}."
                )));
            }
            Some(name) if is_taken(&name) => {
                return Err(Error::invalid(format!(
                    "The name {name} is taken. Choose another, or remove that machine first."
                )));
            }
            Some(name) => name.to_string(),
            None => {
                let earlier =
                    pairings.iter().find(|pairing| pairing.environment_id == *id && !pairing.for_home);
                let wish = earlier
                    .map(|pairing| pairing.name.clone())
                    .or_else(|| roster::name_for(server.label.as_ref()?));
                wish.filter(|wish| !is_taken(wish)).unwrap_or(format!("{BY_ID}{id}"))
            }
        };
        Ok((name, false))
    }

    /// Makes a machine's links take up the pairing that it has now, and drop the `old` one.
    fn reconnect(&self, environment_id: &str, old: Option<&Pairing>) {
        self.engine.review();
        let live = self.engine.loaded(environment_id).and_then(|machine| machine.connection());
        if let Some(connection) =
            live.filter(|live| old.is_some_and(|old| old.session.credential == live.credential()))
        {
            connection.close(link::new_token());
        }
        let links = self.engine.all_links().into_iter();
        links
            .filter(|link| link.environment_id().as_deref() == Some(environment_id))
            .for_each(|link| link.retry_now());
        self.engine.changes.announce();
    }
}
