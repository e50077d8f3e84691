//! Getting, checking and ending a session.

use std::time::Duration;

use reqwest::{Method, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use t3threads_api::{Code, Error, Result, Time};

use crate::{
    Cli, ProofKey, Server,
    connect::approval,
    discovery::HANDSHAKE_TIMEOUT,
    json::{self, Fields},
};

const LABEL: &str = "t3threads";
const OPERATE_TERMINALS: &str = "terminal:operate";

/// What a session is for, which decides its scopes.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Threads,
    Terminals,
}

impl Purpose {
    pub fn scopes(self) -> &'static [&'static str] {
        match self {
            Self::Threads => &["orchestration:read", "orchestration:operate"],
            Self::Terminals => &[OPERATE_TERMINALS, "terminal:read"],
        }
    }

    /// For a T3 from before reading terminals had a scope of its own.
    pub(crate) fn older_scopes(self) -> &'static [&'static str] {
        match self {
            Self::Threads => self.scopes(),
            Self::Terminals => &[OPERATE_TERMINALS],
        }
    }
}

/// A token, and the key that it is tied to if it is a DPoP token. It has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub token: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<ProofKey>,
}

impl Credential {
    pub fn bearer(token: &str) -> Self {
        Self { token: token.into(), key: None }
    }

    /// Reads the answer to a token exchange that offered `key`, and gives the token's lifetime too.
    pub(crate) fn issued(answer: &Value, key: Option<&ProofKey>) -> Option<(Self, Option<Duration>)> {
        let key = match &*answer.str("token_type")?.to_ascii_lowercase() {
            "bearer" => None,
            "dpop" => Some(key?.clone()),
            _ => return None,
        };
        let token = answer.text("access_token").filter(|token| is_token(token))?;
        let lifetime =
            answer["expires_in"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Some((Self { token, key }, lifetime))
    }
}

/// Whether it can go in a header.
pub(crate) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The engine stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(flatten)]
    pub credential: Credential,
    /// Both by the server's clock.
    pub issued_at: Time,
    pub expires_at: Option<Time>,
}

/// What T3 says of a token that it accepts.
pub struct Grant {
    pub scopes: Vec<String>,
    pub expires_at: Option<Time>,
}

impl Grant {
    pub fn allows_terminals(&self) -> bool {
        self.scopes.iter().any(|scope| scope == OPERATE_TERMINALS)
    }
}

impl Session {
    /// When three quarters of its life are over.
    pub fn renew_at(&self) -> Option<Time> {
        Some(self.issued_at + self.expires_at?.since(self.issued_at) * 3 / 4)
    }
}

impl Server {
    pub fn now(&self) -> Time {
        self.http.now()
    }

    /// Gives nothing for a token that T3 refuses. T3 says so with status 200.
    pub async fn check(&self, credential: &Credential) -> Result<Option<Grant>> {
        if !is_token(&credential.token) {
            return Ok(None);
        }
        let request = self.http.authorised(Method::GET, &["api", "auth", "session"], &[], credential)?;
        let response = self.http.send(request.timeout(HANDSHAKE_TIMEOUT)).await?;
        let answer = match self.http.json(response).await {
            Err(error) if error.code == Code::AuthFailed => return Ok(None),
            answer => answer?,
        };
        let scopes = answer.list(if answer["permissions"].is_array() { "permissions" } else { "scopes" });
        let grant = Grant {
            scopes: scopes.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            expires_at: answer.time("expiresAt"),
        };
        let authenticated = answer["authenticated"].as_bool().ok_or_else(|| json::unexpected("a session"))?;
        Ok(authenticated.then_some(grant))
    }

    /// Gets a session with as few scopes as this T3 can grant.
    pub async fn sign_in(&self, cli: &Cli, purpose: Purpose) -> Result<Session> {
        // Older CLIs have no --scope, but their pairing codes can be exchanged for fewer scopes.
        let token = match issue(cli, purpose.scopes()).await {
            Ok(token) => token,
            Err(_) => match self.pair_through(cli, purpose.older_scopes()).await {
                Ok(session) => session.credential.token,
                Err(_) => issue(cli, &[]).await?,
            },
        };
        let credential = Credential::bearer(&token);
        let expires_at = match self.check(&credential).await {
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
        Ok(Session { credential, issued_at: self.now(), expires_at })
    }

    async fn pair_through(&self, cli: &Cli, scopes: &[&str]) -> Result<Session> {
        let pairing = cli.auth(&["pairing", "create", "--json", "--label", LABEL]).await?;
        self.exchange(&secret(&pairing, "credential")?, scopes).await
    }

    /// Offers a single-use code in exchange for a session. No `scopes` means all of the code's own.
    pub(crate) async fn redeem(
        &self,
        code: &str,
        key: Option<&ProofKey>,
        scopes: &[&str],
    ) -> Result<Response> {
        let scopes = scopes.join(" ");
        let mut fields = vec![
            ("subject_token", code),
            ("subject_token_type", "urn:t3:params:oauth:token-type:environment-bootstrap"),
            ("scope", &scopes),
            ("client_label", LABEL),
            ("client_device_type", "bot"),
        ];
        fields.retain(|(_, value)| !value.is_empty());
        self.http
            .send(self.http.exchange(&["oauth", "token"], &fields, key)?.timeout(HANDSHAKE_TIMEOUT))
            .await
    }

    /// The session in the answer to a token exchange.
    pub(crate) async fn redeemed(&self, response: Response, key: Option<&ProofKey>) -> Result<Session> {
        let status = response.status();
        let answer = json::value(&self.http.body(response).await?);
        if let Some(key) = key.filter(|_| answer["code"] == approval::PENDING) {
            return Err(approval::pending(self.origin(), key)?);
        }
        if !status.is_success() {
            return Err(self.http.refusal(status, &answer));
        }
        let (credential, lifetime) =
            Credential::issued(&answer, key).ok_or_else(|| json::unexpected("a session"))?;
        let issued_at = self.now();
        Ok(Session { credential, issued_at, expires_at: lifetime.map(|lifetime| issued_at + lifetime) })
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
    let scopes = scopes.iter().flat_map(|&scope| ["--scope", scope]);
    secret(&cli.auth(&Vec::from_iter(arguments.into_iter().chain(scopes))).await?, "token")
}

fn secret(answer: &Value, key: &str) -> Result<String> {
    answer
        .text(key)
        .ok_or_else(|| Error::new(Code::AuthFailed, "T3's CLI issued no session. Restart or update T3."))
}
