//! Getting, checking and ending a session.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use t3threads_api::{Code, Error, Result, Time};

use crate::{Cli, Server, discovery::HANDSHAKE_TIMEOUT, json::Fields};

const LABEL: &str = "t3threads";
const READ: &str = "orchestration:read";
const OPERATE: &str = "orchestration:operate";

/// Holds a token, so it has no `Debug`. The engine stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub token: String,
    /// Both by the server's clock.
    pub issued_at: Time,
    pub expires_at: Option<Time>,
}

/// What T3 says of a token that it accepts.
pub struct Grant {
    pub scopes: Vec<String>,
    pub expires_at: Option<Time>,
}

impl Session {
    /// When three quarters of its life are over.
    pub fn renew_at(&self) -> Option<Time> {
        Some(self.issued_at + self.expires_at?.since(self.issued_at) * 3 / 4)
    }
}

impl Server {
    pub fn now(&self) -> Time {
        Time(Time::now().0 + self.clock_skew)
    }

    /// Gives nothing for a token that T3 refuses. T3 says so with status 200.
    pub async fn check(&self, token: &str) -> Result<Option<Grant>> {
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(None);
        }
        let request = self.http.request(Method::GET, &["api", "auth", "session"], &[]);
        let response = self.http.send(request.bearer_auth(token).timeout(HANDSHAKE_TIMEOUT)).await?;
        let answer = match self.http.json(response).await {
            Err(error) if error.code == Code::AuthFailed => return Ok(None),
            answer => answer?,
        };
        let scopes = answer.list(if answer["permissions"].is_array() { "permissions" } else { "scopes" });
        let grant = Grant {
            scopes: scopes.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            expires_at: answer.time("expiresAt"),
        };
        let authenticated =
            answer["authenticated"].as_bool().ok_or_else(|| crate::json::unexpected("a session"))?;
        Ok(authenticated.then_some(grant))
    }

    /// Gets a session with as few scopes as this T3 can grant.
    pub async fn sign_in(&self, cli: &Cli) -> Result<Session> {
        // Older CLIs have no --scope, but their pairing codes can be exchanged for fewer scopes.
        let token = match issue(cli, &["--scope", READ, "--scope", OPERATE]).await {
            Ok(token) => token,
            Err(_) => match self.pair(cli).await {
                Ok(token) => token,
                Err(_) => issue(cli, &[]).await?,
            },
        };
        let expires_at = match self.check(&token).await {
            Ok(Some(grant)) => grant.expires_at,
            // The session exists by now. Dropping it would leave one behind on every try.
            Err(_) => None,
            Ok(None) => {
                let message = format!(
                    "T3 at {} refused the session that {cli} had just issued. Restart T3.",
                    self.origin()
                );
                return Err(Error::new(Code::AuthFailed, message));
            }
        };
        Ok(Session { token, issued_at: self.now(), expires_at })
    }

    async fn pair(&self, cli: &Cli) -> Result<String> {
        let code =
            secret(&cli.auth(&["pairing", "create", "--json", "--label", LABEL]).await?, "credential")?;
        let request = self.http.request(Method::POST, &["oauth", "token"], &[]).form(&[
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", &code),
            ("subject_token_type", "urn:t3:params:oauth:token-type:environment-bootstrap"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", &format!("{READ} {OPERATE}")),
            ("client_label", LABEL),
            ("client_device_type", "bot"),
        ]);
        let response = self.http.send(request.timeout(HANDSHAKE_TIMEOUT)).await?;
        secret(&self.http.json(response).await?, "access_token")
    }
}

impl Cli {
    /// Ends a session of ours. Pairing does not tell a session's id, so it is found by its expiry.
    pub async fn revoke(&self, session: &Session) -> Result<()> {
        let sessions = self.auth(&["session", "list", "--json"]).await?;
        let ours =
            |row: &&Value| row["client"]["label"] == LABEL && row.time("expiresAt") == session.expires_at;
        if let Some(id) =
            sessions.as_array().into_iter().flatten().find(ours).and_then(|row| row.str("sessionId"))
        {
            self.auth(&["session", "revoke", id]).await?;
        }
        Ok(())
    }
}

async fn issue(cli: &Cli, scopes: &[&str]) -> Result<String> {
    let arguments = ["session", "issue", "--json", "--ttl", "30d", "--label", LABEL, "--subject", LABEL];
    secret(&cli.auth(&[&arguments, scopes].concat()).await?, "token")
}

fn secret(answer: &Value, key: &str) -> Result<String> {
    answer
        .text(key)
        .ok_or_else(|| Error::new(Code::AuthFailed, "T3's CLI issued no session. Restart or update T3."))
}
