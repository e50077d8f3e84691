//! Clerk, T3's sign-in service. It trades the saved sign-in for a short-lived token that the relay accepts.

use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use t3threads_api::{Code, Error, Result, Time, config::ConnectSettings};

use super::service::Service;
use crate::{auth::is_token, clock, json::Fields};

/// A token is not used this close to its end.
const MARGIN: Duration = Duration::from_secs(15);
/// A session that ends this close to its expiry is taken to have expired.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

pub struct Clerk {
    service: Service,
    template: String,
    /// The saved sign-in. Clerk can replace it with any answer.
    pub client_token: String,
    /// The session that was last active. It tells a sign-out from an expiry.
    pub session: Option<ClerkSession>,
}

/// The engine stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClerkSession {
    id: String,
    /// By Clerk's clock.
    expires_at: Option<Time>,
}

/// What Clerk says of the saved sign-in.
pub enum Standing {
    Active(AccountToken),
    /// Somebody ended it: the user signed out, or revoked it.
    SignedOut,
    /// It is over, and nothing shows that anybody ended it.
    Expired,
}

/// Says who the user is. It has no `Debug`.
#[derive(Clone)]
pub struct AccountToken {
    pub(super) token: String,
    /// Differs between accounts.
    pub account: String,
    /// By [`clock::uptime`], so that a wrong date on this computer does not matter.
    good_until: Duration,
}

impl AccountToken {
    pub fn is_fresh(&self) -> bool {
        clock::uptime() < self.good_until
    }
}

impl Clerk {
    pub fn new(settings: &ConnectSettings) -> Result<Self> {
        let service = Service::new(&settings.issuer, "T3's sign-in service", Code::NativeAuthFailed)?;
        Ok(Self { service, template: settings.template.clone(), client_token: String::new(), session: None })
    }

    /// Why none of the client's `sessions` is active. Clerk need not list one that is over.
    fn ending(&self, sessions: &[Value]) -> Standing {
        let Some(known) = &self.session else { return Standing::Expired };
        let listed = sessions.iter().find(|session| session.str("id") == Some(&known.id));
        match listed.and_then(|session| session.str("status")) {
            Some("ended" | "removed" | "revoked") => Standing::SignedOut,
            None if known.expires_at > Some(self.service.http.now() + EXPIRY_MARGIN) => Standing::SignedOut,
            _ => Standing::Expired,
        }
    }

    pub async fn standing(&mut self) -> Result<Standing> {
        let Some(answer) = self.call(Method::GET, &["v1", "client"]).await? else {
            return Ok(self.ending(&[]));
        };
        let client =
            answer.get("response").filter(|client| client.is_null() || client["sessions"].is_array());
        let client = client.ok_or_else(|| self.service.unreadable(Code::NativeAuthFormat))?;
        let with_status =
            |status| client.list("sessions").iter().filter(move |session| session["status"] == status);
        let active: Vec<_> = with_status("active").filter_map(|session| session.str("id")).collect();
        let last = client.str("last_active_session_id").filter(|last| active.contains(last));
        let session = match (last, &active[..]) {
            (Some(session), _) | (None, &[session]) => session,
            (None, []) if with_status("pending").next().is_none() => {
                return Ok(self.ending(client.list("sessions")));
            }
            _ => {
                let message =
                    "T3's sign-in is not complete. Open T3 Code, and finish it or choose an account.";
                return Err(Error::new(Code::T3SignInRequired, message));
            }
        };
        let listed = with_status("active").find(|listed| listed.str("id") == Some(session));
        let expires_at = listed.and_then(|listed| listed["expire_at"].as_i64()).map(Time);
        self.session = Some(ClerkSession { id: session.into(), expires_at });
        let (asked, template) = (clock::uptime(), self.template.clone());
        let path = ["v1", "client", "sessions", session, "tokens", &template];
        let Some(answer) = self.call(Method::POST, &path).await? else { return Ok(self.ending(&[])) };
        let read = |token: &str| {
            // It is the relay that verifies it. We only need to know whose it is, and for how long.
            let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
            let lifetime = claims["exp"]
                .as_u64()
                .zip(claims["iat"].as_u64())
                .map_or(0, |(end, start)| end.saturating_sub(start));
            Some(AccountToken {
                token: token.into(),
                account: format!("{} {}", claims.str("iss")?, claims.str("sub")?),
                good_until: asked.saturating_add(Duration::from_secs(lifetime).saturating_sub(MARGIN)),
            })
        };
        answer
            .str("jwt")
            .and_then(read)
            .map(Standing::Active)
            .ok_or_else(|| self.service.unreadable(Code::NativeAuthFormat))
    }

    /// Gives nothing if Clerk refuses the sign-in. A proxy's refusal lacks Clerk's list of errors.
    async fn call(&mut self, method: Method, path: &[&str]) -> Result<Option<Value>> {
        let mut request = self.service.http.request(method.clone(), path, &[("_is_native", "1")]);
        if method == Method::POST {
            request = request
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                .header(header::CONTENT_LENGTH, 0);
        }
        let answer = self.service.call(request.bearer_auth(&self.client_token)).await?;
        match answer.status {
            status if status.is_success() => {
                let next = answer.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
                if let Some(next) =
                    next.map(|next| next.trim_start_matches("Bearer ")).filter(|next| is_token(next))
                {
                    self.client_token = next.into();
                }
                Ok(Some(answer.body))
            }
            StatusCode::UNAUTHORIZED if answer.body["errors"].is_array() => Ok(None),
            _ => Err(self.service.fault(Code::NativeAuthFailed, &answer, "t3threads keeps trying.")),
        }
    }
}
