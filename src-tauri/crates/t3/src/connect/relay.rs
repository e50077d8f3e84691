//! T3's relay. It lists an account's machines and brokers a code for each. No thread passes through it.

use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result, config};

use super::{
    AccountToken,
    service::{Answer, Service},
};
use crate::{Credential, ProofKey, Purpose, Server, Session, clock, json::Fields};

const SCOPE: &str = "environment:connect";

#[derive(Clone)]
pub struct Relay(Service);

/// A machine that is linked to the account. The engine stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Linked {
    pub environment_id: String,
    pub label: String,
    pub origin: String,
}

#[derive(Default)]
pub struct Listing {
    pub machines: Vec<Linked>,
    /// The ids of machines that are linked, but whose entries cannot be used.
    pub unusable: Vec<String>,
}

/// Good for every machine of the account. It has no `Debug`.
#[derive(Clone)]
pub struct RelayToken {
    credential: Credential,
    good_until: Duration,
}

impl RelayToken {
    pub fn is_fresh(&self) -> bool {
        clock::uptime() < self.good_until
    }
}

fn origin(entry: &Value) -> Option<String> {
    config::origin(entry["endpoint"].str("httpBaseUrl")?).ok()
}

impl Relay {
    pub fn new(origin: &str) -> Result<Self> {
        Service::new(origin, "the T3 Connect relay", Code::ConnectUnreachable).map(Self)
    }

    /// How far the relay's clock was ahead of ours at its last answer, in milliseconds.
    pub fn clock_skew(&self) -> i64 {
        self.0.http.clock_skew
    }

    pub async fn machines(&mut self, account: &AccountToken) -> Result<Listing> {
        let request = self.0.http.request(Method::GET, &["v1", "environments"], &[]);
        let answer = self.0.call(request.bearer_auth(&account.token)).await?;
        if !answer.status.is_success() {
            return Err(self.0.fault(Code::ConnectDiscoveryFailed, &answer, "t3threads keeps trying."));
        }
        let entries =
            answer.body["environments"].as_array().ok_or_else(|| self.0.unreadable(Code::ConnectResponse))?;
        let mut listing = Listing::default();
        // A "manual" link only publishes notifications. Its address is that machine's own loopback.
        for entry in entries.iter().filter(|entry| entry["endpoint"]["providerKind"] != "manual") {
            let Some(environment_id) = entry.text("environmentId").filter(|id| config::is_name(id)) else {
                continue;
            };
            match origin(entry) {
                _ if listing.machines.iter().any(|known| known.environment_id == environment_id) => {}
                Some(origin) => listing.machines.push(Linked {
                    environment_id,
                    label: entry.text("label").unwrap_or_default(),
                    origin,
                }),
                None => listing.unusable.push(environment_id),
            }
        }
        Ok(listing)
    }

    /// Gets a token that is tied to this computer's key, as are the sessions that it leads to.
    pub async fn token(&mut self, account: &AccountToken, key: &ProofKey) -> Result<RelayToken> {
        let (asked, resource) = (clock::uptime(), self.0.http.origin().to_owned());
        let fields = [
            ("subject_token", &*account.token),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("resource", &resource),
            ("scope", SCOPE),
            ("client_id", "t3-web"),
        ];
        let answer = self
            .prove(|relay| relay.0.http.exchange(&["v1", "client", "dpop-token"], &fields, Some(key)))
            .await?;
        if !answer.status.is_success() {
            return Err(self.refusal(&answer));
        }
        match Credential::issued(&answer.body, Some(key)) {
            Some((credential, Some(lifetime)))
                if credential.key.is_some() && answer.body["scope"] == SCOPE =>
            {
                Ok(RelayToken { credential, good_until: asked.saturating_add(lifetime / 4 * 3) })
            }
            Some(_) => Err(self.0.fault(
                Code::ConnectAuthFailed,
                &answer,
                "Its token is of another kind. Update t3threads.",
            )),
            None => Err(self.0.unreadable(Code::ConnectResponse)),
        }
    }

    /// A new session on `server`, which has already shown that it is the machine that the relay lists.
    pub async fn session(
        &mut self,
        token: &RelayToken,
        server: &Server,
        purpose: Purpose,
    ) -> Result<Session> {
        match self.session_with(token, server, purpose.scopes()).await {
            Err(error)
                if error.code == Code::ConnectAuthFailed && purpose.older_scopes() != purpose.scopes() =>
            {
                self.session_with(token, server, purpose.older_scopes()).await
            }
            outcome => outcome,
        }
    }

    async fn session_with(
        &mut self,
        token: &RelayToken,
        server: &Server,
        scopes: &[&str],
    ) -> Result<Session> {
        let key = token.credential.key.as_ref().ok_or_else(|| Error::internal("a relay token has no key"))?;
        let body = json!({"clientProofKeyThumbprint": key.thumbprint()?}).to_string();
        let path = ["v1", "environments", &server.environment_id, "connect"];
        let request = |relay: &Self| {
            let request = relay.0.http.authorised(Method::POST, &path, &[], &token.credential)?;
            Ok(request.header(header::CONTENT_TYPE, "application/json").body(body.clone()))
        };
        let answer = self.prove(request).await?;
        let code = match answer.body.str("code") {
            _ if answer.status.is_success() => answer.body.str("credential"),
            Some("environment_endpoint_unavailable" | "environment_endpoint_timed_out") => {
                let next_step =
                    "The machine did not answer it. Check that T3 runs there, with T3 Connect on.";
                return Err(self.or_clock(server, self.0.fault(Code::ConnectOffline, &answer, next_step)));
            }
            Some("environment_connect_not_authorized") => {
                let next_step = "Link the machine again in T3, or add it with `t3threads auth pair`.";
                return Err(self.0.fault(Code::ConnectAuthFailed, &answer, next_step));
            }
            _ => return Err(self.refusal(&answer)),
        };
        let same = answer.body["environmentId"] == *server.environment_id
            && origin(&answer.body).as_deref() == Some(server.origin());
        let code = code.filter(|_| same).ok_or_else(|| {
            let message = format!(
                "The relay gave a code that is not for the machine at {}, so it was not used. Link that \
                 machine again in T3.",
                server.origin()
            );
            Error::new(Code::ConnectIdentityMismatch, message)
        })?;
        let refused =
            |cause: &str| Error::new(Code::ConnectAuthFailed, format!("T3 at {} {cause}", server.origin()));
        let response = server.redeem(code, Some(key), scopes).await;
        let response = response.map_err(|error| Error::new(Code::ConnectUnreachable, error.message))?;
        match server.redeemed(response, Some(key)).await {
            Ok(session) if session.credential.key.is_some() => Ok(session),
            Ok(_) => Err(refused("gave a token that is not tied to our key. Update T3 there.")),
            Err(error) if error.code == Code::AuthFailed => {
                Err(self.or_clock(server, refused("refused the relay's code. Check that machine's clock.")))
            }
            Err(error) if error.code == Code::ConnectApprovalPending => Err(error),
            Err(error) => Err(Error::new(Code::ConnectAuthFailed, error.message)),
        }
    }

    /// Sends a request with a proof, and once more if its refusal shows that our clock was to blame.
    async fn prove(&mut self, request: impl Fn(&Self) -> Result<reqwest::RequestBuilder>) -> Result<Answer> {
        let assumed = self.clock_skew();
        let answer = self.0.call(request(self)?).await?;
        if answer.status == StatusCode::UNAUTHORIZED
            && clock::difference(self.clock_skew() - assumed).is_some()
        {
            return self.0.call(request(self)?).await;
        }
        Ok(answer)
    }

    fn refusal(&self, answer: &Answer) -> Error {
        match answer.status {
            StatusCode::UNAUTHORIZED if answer.body["reason"] == "invalid_dpop" => {
                // An older relay does not say what was wrong with the proof.
                let next_step = match answer.body.str("dpopFailureReason") {
                    None | Some("time_window") => "Check this computer's clock.",
                    Some(_) => "If this goes on, check for a proxy or update t3threads.",
                };
                self.0.fault(Code::ConnectAuthFailed, answer, next_step)
            }
            StatusCode::UNAUTHORIZED => {
                self.0.fault(Code::ConnectAuthFailed, answer, "If this goes on, sign in to T3 again.")
            }
            _ => self.0.fault(Code::ConnectUnreachable, answer, "t3threads keeps trying."),
        }
    }

    /// A machine with a wrong clock turns the relay away, which looks as if it were offline.
    fn or_clock(&self, server: &Server, error: Error) -> Error {
        clock::difference(server.clock_skew() - self.clock_skew()).map_or(error, |difference| {
            let message = format!(
                "The clock of the machine at {} is {difference} the relay's, so it refuses T3 Connect. \
                 Turn on network time there.",
                server.origin()
            );
            Error::new(Code::ClockSkew, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_blamed_only_for_a_proof_that_may_be_mistimed() {
        let relay = Relay::new("http://localhost").unwrap();
        for (cause, named, blamed) in [
            (None, "invalid_dpop", true),
            (Some("time_window"), "time_window", true),
            (Some("replay"), "replay", false),
        ] {
            let body = json!({"code": "auth_invalid", "reason": "invalid_dpop", "dpopFailureReason": cause});
            let answer = Answer { status: StatusCode::UNAUTHORIZED, headers: Default::default(), body };
            let message = relay.refusal(&answer).message;
            assert!(message.contains(named) && message.contains("clock") == blamed, "{message}");
        }
    }
}
