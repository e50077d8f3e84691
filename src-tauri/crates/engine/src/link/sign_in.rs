//! Which credential a link uses, and when it is replaced.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use t3threads_api::{
    Code, Error, Result, Time,
    config::{ConnectSettings, Place},
};
use t3threads_t3::{Cli, Connection, Credential, Purpose, Server, Session};

use super::{Link, Phase, REMOTE_BACKOFF, connect::Account, pairing::Pairing};
use crate::{Engine, machine::LONGEST_WAIT};

const RENEWAL_RETRY: Duration = Duration::from_secs(60 * 60);
/// How long a command waits to learn whether its new token is good.
const CHECK_DEADLINE: Duration = Duration::from_secs(3);

pub fn token_required(variable: &str) -> Error {
    let message = format!(
        "{variable} is empty. Set it to a T3 session token for this machine, and run the command again."
    );
    Error::new(Code::TokenRequired, message)
}

pub fn new_token() -> Error {
    Error::new(Code::ServerUnreachable, "t3threads is reconnecting with a new token.")
}

fn token_refused(place: &Place) -> Error {
    let Place::Url { origin, token_env } = place else { return Error::internal("a T3 home has no token") };
    let message = format!(
        "T3 at {origin} refused the token in {token_env}: it was revoked, has expired or is for another server. \
         Run `t3 auth session issue --token-only` on that machine, and set {token_env} to the result."
    );
    Error::new(Code::AuthFailed, message)
}

/// The credential that the user gave for a place. Only the user can get another, once T3 has ended it.
pub fn given(engine: &Engine, place: &Place) -> Option<Credential> {
    let paired =
        |id: &str| engine.credentials.read(|stored| Some(stored.pairing(id)?.session.credential.clone()));
    match place {
        Place::Url { .. } => engine.credentials.token(place).as_deref().map(Credential::bearer),
        Place::Paired { environment_id, .. } => paired(environment_id),
        Place::Home { path, .. } => paired(&t3threads_t3::environment_id(path)?),
        Place::Connect { .. } => None,
    }
}

pub async fn connect(
    engine: &Engine,
    link: &Link,
    server: Server,
    given: Option<Credential>,
) -> Result<Connection> {
    let id = &server.environment_id;
    let own = match &link.place {
        Place::Url { .. } => return connect_with_token(engine, link, server, given).await,
        Place::Paired { .. } => None,
        Place::Home { .. } => engine.credentials.session(id),
        Place::Connect { settings, .. } => account(engine, settings)?.session(engine, id),
    };
    for credential in own.map(|session| session.credential).into_iter().chain(given.clone()) {
        match Connection::open(server.clone(), credential.clone()).await {
            // Only T3's own word replaces a session; a proxy's refusal would pile them up.
            Err(error) if error.code == Code::AuthFailed && server.check(&credential).await?.is_none() => {}
            outcome => return outcome,
        }
    }
    if given.is_some()
        && server.renews_pairings()
        && let Some(pairing) = due_pairing(engine, &server)
    {
        match pairing.renew(&engine.credentials, &server).await {
            // The link begins again at once when its credential has changed.
            Ok(_) => return Err(new_token()),
            Err(error) if error.code == Code::AuthFailed => {}
            Err(error) => return Err(error),
        }
    }
    let session = match &link.place {
        Place::Connect { settings, .. } => {
            account(engine, settings)?.sign_in(engine, &server, Purpose::Threads).await?
        }
        Place::Paired { .. } => {
            let refusal = engine.credentials.read(|stored| Some(stored.pairing(id)?.refusal(server.now())));
            return Err(refusal.unwrap_or_else(new_token));
        }
        _ => new_session(engine, link, &server).await?.0,
    };
    Connection::open(server, session.credential).await
}

async fn connect_with_token(
    engine: &Engine,
    link: &Link,
    server: Server,
    given: Option<Credential>,
) -> Result<Connection> {
    let credential = given.ok_or_else(|| token_refused(&link.place))?;
    let accepted = server.check(&credential).await?.is_some();
    engine.credentials.settle_token(&link.place, &credential.token, accepted);
    if !accepted {
        link.state.lock().refused = Some(credential.token);
        return Err(token_refused(&link.place));
    }
    link.state.lock().refused.take_if(|refused| *refused == credential.token);
    Connection::open(server, credential).await
}

pub fn account(engine: &Engine, settings: &ConnectSettings) -> Result<Arc<Account>> {
    engine
        .account(settings)
        .ok_or_else(|| Error::new(Code::Cancelled, "T3 Connect has just been turned off."))
}

pub async fn cli(link: &Link, server: &Server) -> Result<Cli> {
    let Place::Home { path, command } = &link.place else { return Err(token_refused(&link.place)) };
    let programs = link.state.lock().programs.clone();
    Cli::find(path, command.as_deref(), &server.version, &programs).await
}

async fn new_session(engine: &Engine, link: &Link, server: &Server) -> Result<(Session, Cli)> {
    let cli = cli(link, server).await?;
    let session = server.sign_in(&cli, Purpose::Threads).await?;
    engine.credentials.keep_session(&server.environment_id, session.clone());
    tracing::info!(machine = server.environment_id, "signed in with {cli}");
    Ok((session, cli))
}

/// Replaces our sessions before they expire, while the connection goes on working.
pub async fn keep_fresh(engine: &Arc<Engine>, link: &Link, connection: &Connection) -> Infallible {
    let own = async {
        match &link.place {
            Place::Home { .. } => renew_with_cli(engine, link, connection).await,
            Place::Connect { settings, .. } => {
                if let Ok(account) = account(engine, settings) {
                    renew_with_relay(engine, &account, connection).await;
                }
            }
            Place::Url { .. } | Place::Paired { .. } => {}
        }
    };
    tokio::join!(own, renew_pairing(engine, connection)).1
}

fn due_pairing(engine: &Engine, server: &Server) -> Option<Pairing> {
    let pairing = engine.credentials.read(|stored| stored.pairing(&server.environment_id).cloned())?;
    (pairing.renew_at()? <= server.now()).then_some(pairing)
}

/// A machine's pairing is renewed whichever link is connected, or it would lapse behind another.
async fn renew_pairing(engine: &Engine, connection: &Connection) -> Infallible {
    let (server, mut logged) = (&connection.server, None);
    let id = &server.environment_id;
    loop {
        let due = engine.credentials.read(|stored| stored.pairing(id)?.renew_at());
        let pause = due.map_or(LONGEST_WAIT, |due| due.since(server.now()));
        tokio::time::sleep(pause.clamp(Duration::from_secs(1), LONGEST_WAIT)).await;
        let Some(pairing) = due_pairing(engine, server) else { continue };
        let renewal = async {
            // A T3 on this computer can change its port, and any address can come to lead to another T3.
            let there = Server::at(if pairing.for_home { server.origin() } else { &pairing.origin }).await?;
            if there.environment_id != *id {
                return Err(Error::new(Code::EnvironmentMismatch, "Another T3 now answers at its address."));
            }
            pairing.renew(&engine.credentials, &there).await
        };
        let outcome = renewal.await;
        let is_in_use = connection.credential() == pairing.session.credential;
        match outcome {
            Ok(credential) if is_in_use => connection.renew(credential),
            Ok(_) => {}
            Err(error) => {
                if is_in_use && error.code == Code::AuthFailed {
                    connection.close(error.clone());
                }
                if logged.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(machine = id, "cannot renew the pairing: {error}");
                }
                tokio::time::sleep(if is_in_use { REMOTE_BACKOFF } else { RENEWAL_RETRY }).await;
            }
        }
    }
}

async fn until(server: &Server, due: Time) {
    while server.now() < due {
        tokio::time::sleep(due.since(server.now()).min(LONGEST_WAIT)).await;
    }
}

/// A failure costs nothing while the old session lasts, so an outage cuts nobody off.
async fn renew_with_relay(engine: &Engine, account: &Account, connection: &Connection) {
    let server = &connection.server;
    let session = || account.session(engine, &server.environment_id);
    let mut logged = None;
    while let Some((due, end)) = session().and_then(|session| session.renew_at().zip(session.expires_at)) {
        until(server, due).await;
        // The tunnel may lead to another T3 by now.
        let outcome = match Server::at(server.origin()).await {
            Ok(now_there) if now_there.environment_id == server.environment_id => {
                account.sign_in(engine, &now_there, Purpose::Threads).await
            }
            Ok(_) => return connection.close(new_token()),
            Err(error) => Err(error),
        };
        let left = end.since(server.now());
        match outcome {
            Ok(session) => connection.renew(session.credential),
            Err(error) if logged.replace(error.clone()).as_ref() != Some(&error) => {
                tracing::warn!(machine = server.environment_id, "cannot renew the session: {error}")
            }
            Err(_) => {}
        }
        let pause = if left.is_zero() {
            REMOTE_BACKOFF
        } else {
            (left / 4).clamp(Duration::from_secs(1), LONGEST_WAIT)
        };
        tokio::time::sleep(pause).await;
    }
}

async fn renew_with_cli(engine: &Arc<Engine>, link: &Link, connection: &Connection) {
    let server = &connection.server;
    let ours = engine
        .credentials
        .session(&server.environment_id)
        .filter(|session| session.credential == connection.credential());
    if let Some((due, old)) = ours.and_then(|session| Some((session.renew_at()?, session))) {
        until(server, due).await;
        let cli = loop {
            match new_session(engine, link, server).await {
                Ok((_, cli)) => break cli,
                Err(error) => {
                    tracing::warn!(machine = server.environment_id, "cannot renew the session: {error}")
                }
            }
            tokio::time::sleep(RENEWAL_RETRY).await;
        };
        engine.tasks.spawn(async move {
            if let Err(error) = cli.revoke(&old).await {
                tracing::warn!("cannot end the old session: {error}");
            }
        });
        connection
            .close(Error::new(Code::ServerUnreachable, "t3threads is reconnecting with a new session."));
    }
}

/// Takes a caller's `tokenEnv` value. One that T3 refuses fails that caller alone, so that an old
/// shell cannot cut off everyone else.
pub async fn offer_token(engine: &Engine, link: &Link, token: &str, config: &Path) {
    let previous = engine.credentials.token(&link.place);
    if previous.as_deref() == Some(token) || link.refusal(token).is_some() {
        return;
    }
    let live = || link.machine().and_then(|machine| machine.live());
    if let Some(connection) = live()
        && let Ok(Ok(None)) =
            tokio::time::timeout(CHECK_DEADLINE, connection.server.check(&Credential::bearer(token))).await
    {
        link.state.lock().refused = Some(token.into());
        return;
    }
    engine.credentials.keep_token(&link.place, token, config);
    match live() {
        Some(connection) if previous == Some(connection.credential().token) => connection.close(new_token()),
        _ => link.retry_now(),
    }
}

impl Link {
    /// Why a caller with this token may not use the machine, whoever else can.
    pub fn refusal(&self, token: &str) -> Option<Error> {
        let state = self.state.lock();
        // While the link is down with this very token, each attempt asks T3 anew.
        // A machine is live a moment before its link says so.
        let is_up = || {
            matches!(state.phase, Phase::Attached)
                || state.machine.as_ref().is_some_and(|machine| machine.live().is_some())
        };
        (state.refused.as_deref() == Some(token) && is_up()).then(|| token_refused(&self.place))
    }
}
