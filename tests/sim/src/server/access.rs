//! The HTTP routes that check credentials and hand them out.

use std::sync::Arc;

use axum::extract::rejection::FormRejection;
use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, body::Bytes};
use serde_json::{Value, json};

use super::Shared;
use super::http::{Error, Parameters, Reply};

use crate::auth::{self, Grant, Kind};
use crate::clock::{self, iso};
use crate::cloud::devices::verification_code;
use crate::wire::{config, merge};
use crate::world::World;
use crate::{Protocol, dpop, new_id};

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const CODE: &str = "urn:t3:params:oauth:token-type:environment-bootstrap";
const EXCHANGE: [(&str, &str); 2] = [
    ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
    ("requested_token_type", ACCESS_TOKEN),
];

impl Shared {
    pub(super) fn check(&self, kind: Kind, secret: &str) -> Result<Grant, Error> {
        self.auth.find(kind, secret).ok_or(Error::Unauthorized("invalid_credential"))
    }

    pub(super) fn bearer(&self, headers: &HeaderMap) -> Result<Grant, Error> {
        let (bearer, tied) = (dpop::token(headers, "Bearer"), dpop::token(headers, "DPoP"));
        let grant =
            self.check(Kind::Session, bearer.or(tied).ok_or(Error::Unauthorized("missing_credential"))?)?;
        let fits = match &grant.key {
            Some(_) => tied.is_some() && dpop::proven_key(headers) == grant.key,
            None => bearer.is_some(),
        };
        fits.then_some(grant).ok_or(Error::Unauthorized("invalid_credential"))
    }

    pub(super) fn require(&self, headers: &HeaderMap, scope: &'static str) -> Result<(), Error> {
        self.bearer(headers)?.scopes.iter().any(|it| it == scope).then_some(()).ok_or(Error::Scope(scope))
    }

    fn expiry(&self, grant: &Grant) -> String {
        iso(grant.expires_at + self.read(World::skew))
    }
}

/// A bad token is not an HTTP error here.
pub async fn session(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Json<Value> {
    let mut session = json!({"authenticated": false, "auth": config::auth_policy()});
    if let Ok(grant) = shared.bearer(&headers) {
        let older = auth::all_scopes(Protocol::One);
        let scopes: Vec<_> = grant.scopes.iter().filter(|scope| older.contains(scope)).collect();
        let known = json!({
            "authenticated": true, "scopes": scopes, "sessionMethod": "bearer-access-token",
            "expiresAt": shared.expiry(&grant),
        });
        session = merge(session, known);
        if shared.read(|world| world.protocol) == Protocol::Two {
            session["permissions"] = grant.scopes.into();
        }
    }
    Json(session)
}

pub async fn ticket(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Reply {
    let ticket = shared.auth.issue(Kind::Ticket, None, shared.bearer(&headers)?.scopes, auth::SHORT_LIFETIME);
    Ok(Json(json!({"ticket": ticket.secret, "expiresAt": shared.expiry(&ticket)})))
}

pub async fn pairing(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Bytes) -> Reply {
    shared.require(&headers, "access:write")?;
    let body: Value = serde_json::from_slice(&body).map_err(|_| Error::Schema)?;
    let label = body["label"].as_str().map(str::to_owned);
    let code = shared.auth.issue(
        Kind::Pairing,
        label,
        auth::pairing_scopes(shared.read(|world| world.protocol)),
        auth::SHORT_LIFETIME,
    );
    let reply = json!({"id": code.id, "credential": code.secret, "expiresAt": shared.expiry(&code)});
    Ok(Json(merge(reply, code.label.map_or(json!({}), |label| json!({"label": label})))))
}

pub async fn exchange(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    form: Result<Form<Parameters>, FormRejection>,
) -> Result<Response, Error> {
    let Form(form) = form.map_err(|_| Error::Schema)?;
    if !EXCHANGE.iter().all(|&(key, value)| form.get(key).is_some_and(|sent| sent == value)) {
        return Err(Error::Schema);
    }
    let (subject, key) = (form.get("subject_token").ok_or(Error::Schema)?, dpop::proven_key(&headers));
    let has_renewal = shared.read(|world| world.protocol) == Protocol::Two;
    let code = match form.get("subject_token_type").map(String::as_str) {
        Some(CODE) => shared.check(Kind::Pairing, subject)?,
        Some(ACCESS_TOKEN) if has_renewal && form.contains_key("scope") => {
            return Err(Error::Invalid("invalid_scope"));
        }
        Some(ACCESS_TOKEN) if has_renewal => {
            let session = shared.auth.find_even_if_expired(Kind::Session, subject);
            let session = session.filter(|session| session.renews && session.key == key);
            return Ok(issued(&shared.auth.renew(session.ok_or(Error::Unauthorized("invalid_credential"))?)));
        }
        _ => return Err(Error::Schema),
    };
    let key = key.filter(|_| !shared.read(|world| world.faults.refuses_proofs));
    if key.is_none() && (headers.contains_key("dpop") || shared.read(|world| world.faults.demands_proof)) {
        return Err(Error::NoProof);
    }
    if code.key.is_some() && code.key != key {
        return Err(Error::Unauthorized("invalid_credential"));
    }
    // Only the relay's codes are tied to a key.
    if let Some(device) = &code.key
        && shared.auth.overrides().requires_approval
        && !shared.auth.admit_device(&verification_code(device))
    {
        let refusal = json!({
            "_tag": "EnvironmentConnectApprovalPendingError", "code": "connect_approval_pending", "traceId": new_id(),
        });
        return Ok((StatusCode::FORBIDDEN, Json(refusal)).into_response());
    }
    // Even a refused exchange uses the code up.
    shared.auth.remove(Kind::Pairing, &code);
    let asked = form.get("scope").map(|scopes| scopes.split_whitespace().map(str::to_owned).collect());
    let scopes: Vec<String> = asked.unwrap_or_else(|| code.scopes.clone());
    if !scopes.iter().all(|scope| code.scopes.contains(scope)) {
        return Err(Error::Invalid("scope_not_granted"));
    }
    let label = form.get("client_label").cloned().or(code.label);
    let lifetime = if key.is_some() { auth::DPOP_SESSION_LIFETIME } else { auth::SESSION_LIFETIME };
    let renews = has_renewal && key.is_some() && code.key.is_none();
    let session = Grant { renews, ..shared.auth.issue(Kind::Session, label, scopes, lifetime) };
    Ok(issued(&shared.auth.tie(Kind::Session, session, key)))
}

fn issued(session: &Grant) -> Response {
    let kind = if session.key.is_some() { "DPoP" } else { "Bearer" };
    let answer = json!({
        "access_token": session.secret, "issued_token_type": ACCESS_TOKEN, "token_type": kind,
        "expires_in": (session.expires_at - clock::real_now()) / 1000, "scope": session.scopes.join(" "),
    });
    Json(answer).into_response()
}
