//! Which credential a link uses, and when it is replaced.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use t3threads_api::{Code, Error, Result, config::Place};
use t3threads_t3::{Cli, Connection, Server, Session};

use super::{Link, Phase};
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

pub async fn connect(
    engine: &Engine,
    link: &Link,
    server: Server,
    token: Option<String>,
) -> Result<Connection> {
    if let Some(token) = token {
        let accepted = server.check(&token).await?.is_some();
        engine.credentials.settle_token(&link.place, &token, accepted);
        if !accepted {
            link.state.lock().refused = Some(token);
            return Err(token_refused(&link.place));
        }
        link.state.lock().refused.take_if(|refused| *refused == token);
        return Connection::open(server, token).await;
    }
    if let Some(session) = engine.credentials.session(&server.environment_id) {
        match Connection::open(server.clone(), session.token.clone()).await {
            // Only T3's own word replaces a session; a proxy's refusal would pile them up.
            Err(error) if error.code == Code::AuthFailed && server.check(&session.token).await?.is_none() => {
            }
            outcome => return outcome,
        }
    }
    let (session, _) = new_session(engine, link, &server).await?;
    Connection::open(server, session.token).await
}

async fn new_session(engine: &Engine, link: &Link, server: &Server) -> Result<(Session, Cli)> {
    let Place::Home { path, command } = &link.place else { return Err(token_refused(&link.place)) };
    let programs = link.state.lock().programs.clone();
    let cli = Cli::find(path, command.as_deref(), &server.version, &programs).await?;
    let session = server.sign_in(&cli).await?;
    engine.credentials.keep_session(&server.environment_id, session.clone());
    tracing::info!(machine = server.environment_id, "signed in with {cli}");
    Ok((session, cli))
}

/// Replaces our session before it expires, while the connection goes on working.
pub async fn keep_fresh(engine: &Arc<Engine>, link: &Link, connection: &Connection) -> Infallible {
    let server = &connection.server;
    let ours = engine
        .credentials
        .session(&server.environment_id)
        .filter(|session| session.token == connection.token());
    if let Some((due, old)) = ours.and_then(|session| Some((session.renew_at()?, session))) {
        while server.now() < due {
            tokio::time::sleep(due.since(server.now()).min(LONGEST_WAIT)).await;
        }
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
    std::future::pending().await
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
        && let Ok(Ok(None)) = tokio::time::timeout(CHECK_DEADLINE, connection.server.check(token)).await
    {
        link.state.lock().refused = Some(token.into());
        return;
    }
    engine.credentials.keep_token(&link.place, token, config);
    match live() {
        Some(connection) if previous.as_deref() == Some(connection.token()) => connection.close(new_token()),
        _ => link.retry_now(),
    }
}

impl Link {
    /// Why a caller with this token may not use the machine, whoever else can.
    pub fn refusal(&self, token: &str) -> Option<Error> {
        let state = self.state.lock();
        // While the link is down with this very token, each attempt asks T3 anew.
        (state.refused.as_deref() == Some(token) && matches!(state.phase, Phase::Attached))
            .then(|| token_refused(&self.place))
    }
}
