//! The routes of Clerk's Frontend API and of the relay that a T3 Connect client uses.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Form, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use super::{Books, Pass, Services};
use crate::auth::{self, Kind};
use crate::server::lock;
use crate::world::World;
use crate::{clock, dpop, new_id};

const SCOPE: &str = "environment:connect";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// A machine refuses the relay's request for a code if their clocks differ by more.
const SKEW_LIMIT: clock::Millis = 60_000;

type Parameters = HashMap<String, String>;
type Refusal = (StatusCode, Json<Value>);

fn clerk_error(status: StatusCode, code: &str) -> Refusal {
    (status, Json(json!({"errors": [{"code": code, "message": code, "long_message": code}]})))
}

fn relay_error(status: StatusCode, code: &str, reason: &str) -> Refusal {
    (status, Json(json!({"code": code, "reason": reason, "traceId": new_id()})))
}

fn unauthorized(reason: &str) -> Refusal {
    relay_error(StatusCode::UNAUTHORIZED, "auth_invalid", reason)
}

pub fn router(services: Arc<Services>) -> Router {
    Router::new()
        .route("/v1/client", get(client))
        .route("/v1/client/sessions/{session}/tokens/{template}", post(template_token))
        .route("/v1/environments", get(environments))
        .route("/v1/client/dpop-token", post(relay_token))
        .route("/v1/environments/{id}/connect", post(connect))
        .layer(middleware::from_fn_with_state(services.clone(), front))
        .with_state(services)
}

async fn front(State(services): State<Arc<Services>>, mut request: Request, next: Next) -> Response {
    let (faults, now) = {
        let mut books = lock(&services.books);
        books.requests.push(format!("{} {}", request.method(), request.uri().path()));
        (books.faults.clone(), books.now())
    };
    let path = request.uri().path();
    let for_clerk = path == "/v1/client" || path.starts_with("/v1/client/sessions/");
    let mut response = match if for_clerk { faults.clerk_status } else { faults.relay_status } {
        Some(status) => {
            let pause =
                AppendHeaders(faults.retry_after_seconds.map(|seconds| (header::RETRY_AFTER, seconds)));
            (StatusCode::from_u16(status).expect("a valid status"), pause, "<html>Try later</html>")
                .into_response()
        }
        None => {
            services.proofs.inspect(&mut request, now);
            next.run(request).await
        }
    };
    response
        .headers_mut()
        .insert(header::DATE, clock::http_date(now).parse().expect("a date is a valid header"));
    response
}

impl Books {
    /// Who is signed in with the request's client token. Only a native client may send one.
    fn client(&self, headers: &HeaderMap, query: &Parameters) -> Result<Option<String>, Refusal> {
        let native = query.contains_key("_is_native") && !headers.contains_key(header::ORIGIN);
        let user =
            dpop::token(headers, "Bearer").filter(|_| native).and_then(|token| self.clients.get(token));
        user.cloned().ok_or_else(|| clerk_error(StatusCode::UNAUTHORIZED, "authentication_invalid"))
    }

    /// The user whose token this is, if it has not expired and is tied to this key or to none.
    fn holder(&self, token: Option<&str>, key: Option<&String>) -> Result<String, Refusal> {
        let pass = token.and_then(|token| self.passes.get(token));
        let pass = pass.filter(|pass| pass.expires_at > self.now() && pass.key.as_ref() == key);
        pass.map(|pass| pass.user.clone()).ok_or_else(|| unauthorized("invalid_bearer"))
    }
}

async fn client(
    State(services): State<Arc<Services>>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let books = lock(&services.books);
    let expire_at = books.now() + books.faults.session_seconds.unwrap_or(7 * 24 * 60 * 60) * 1000;
    let expired = books.faults.lists_expired_session.iter();
    let active = books.client(&headers, &query)?.map(|user| format!("sess_{user}"));
    let mut sessions = vec![json!({"id": "sess_earlier", "status": "ended"})];
    sessions.extend(active.iter().map(|id| json!({"id": id, "status": "active", "expire_at": expire_at})));
    sessions.extend(expired.map(|user| json!({"id": format!("sess_{user}"), "status": "expired"})));
    Ok(Json(json!({"response": {"sessions": sessions, "last_active_session_id": active}, "client": null})))
}

async fn template_token(
    State(services): State<Arc<Services>>,
    Path((session, template)): Path<(String, String)>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let mut books = lock(&services.books);
    let user =
        books.client(&headers, &query)?.ok_or_else(|| clerk_error(StatusCode::UNAUTHORIZED, "signed_out"))?;
    if session != format!("sess_{user}") || template != "t3-relay" {
        return Err(clerk_error(StatusCode::NOT_FOUND, "resource_not_found"));
    }
    let (now, lifetime) = (books.now() / 1000, books.faults.token_seconds.unwrap_or(60));
    let claims = json!({
        "iss": services.origin, "sub": user, "aud": "t3-code-relay", "iat": now, "exp": now + lifetime,
    });
    let token =
        [r#"{"alg":"RS256"}"#.into(), claims.to_string(), new_id()].map(|part| BASE64.encode(part)).join(".");
    let expires_at = books.now() + lifetime * 1000;
    books.passes.insert(token.clone(), Pass { user: user.clone(), key: None, expires_at });
    let rotated = books.faults.rotates.then(|| {
        let next = format!("rotated.{}.signature", new_id());
        books.clients.remove(dpop::token(&headers, "Bearer").unwrap_or_default());
        books.clients.insert(next.clone(), Some(user));
        (header::AUTHORIZATION, format!("Bearer {next}"))
    });
    Ok((AppendHeaders(rotated), Json(json!({"jwt": token}))).into_response())
}

fn endpoint(origin: &str) -> Value {
    let socket = format!("{}/ws", origin.replace("http", "ws"));
    json!({"httpBaseUrl": format!("{origin}/"), "wsBaseUrl": socket, "providerKind": "cloudflare_tunnel"})
}

async fn environments(
    State(services): State<Arc<Services>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let books = lock(&services.books);
    let user = books.holder(dpop::token(&headers, "Bearer"), None)?;
    let entries = books.links.iter().filter(|link| link.user == user).map(|link| {
        json!({
            "environmentId": link.environment_id, "label": link.label, "endpoint": endpoint(&link.origin),
            "linkedAt": clock::iso(0),
        })
    });
    Ok(Json(
        json!({"environments": books.faults.extra_entries.iter().cloned().chain(entries).collect::<Value>()}),
    ))
}

async fn relay_token(
    State(services): State<Arc<Services>>,
    headers: HeaderMap,
    Form(form): Form<Parameters>,
) -> Result<Json<Value>, Refusal> {
    let expected = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
        ("requested_token_type", ACCESS_TOKEN),
        ("resource", &services.origin),
        ("scope", SCOPE),
        ("client_id", "t3-web"),
    ];
    if !expected.iter().all(|&(key, value)| form.get(key).is_some_and(|sent| sent == value)) {
        return Err(unauthorized("invalid_dpop"));
    }
    let mut books = lock(&services.books);
    let user = books.holder(form.get("subject_token").map(String::as_str), None)?;
    let key = dpop::proven_key(&headers).ok_or_else(|| unauthorized("invalid_dpop"))?;
    let (token, lifetime) = (new_id(), books.faults.token_seconds.unwrap_or(1800));
    let expires_at = books.now() + lifetime * 1000;
    books.passes.insert(token.clone(), Pass { user, key: Some(key), expires_at });
    Ok(Json(json!({
        "access_token": token, "issued_token_type": ACCESS_TOKEN, "token_type": "DPoP",
        "expires_in": lifetime, "scope": SCOPE,
    })))
}

async fn connect(
    State(services): State<Arc<Services>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Result<Json<Value>, Refusal> {
    let books = lock(&services.books);
    let key = dpop::proven_key(&headers).filter(|key| body["clientProofKeyThumbprint"] == *key);
    let key = key.ok_or_else(|| unauthorized("invalid_dpop"))?;
    let user = books.holder(dpop::token(&headers, "DPoP"), Some(&key))?;
    let link =
        books.links.iter().find(|link| link.user == user && link.environment_id == id).ok_or_else(|| {
            relay_error(
                StatusCode::FORBIDDEN,
                "environment_connect_not_authorized",
                "environment_link_not_found",
            )
        })?;
    if (link.machine.read(World::now) - books.now()).abs() > SKEW_LIMIT {
        return Err(relay_error(
            StatusCode::BAD_GATEWAY,
            "environment_endpoint_unavailable",
            "endpoint_request_failed",
        ));
    }
    let code = link.machine.auth.issue(
        Kind::Pairing,
        None,
        auth::pairing_scopes(link.machine.read(|world| world.protocol)),
        Duration::from_secs(120),
    );
    let code = link.machine.auth.tie(Kind::Pairing, code, Some(key));
    let origin = books.faults.code_origin.as_ref().unwrap_or(&link.origin);
    Ok(Json(json!({
        "environmentId": id, "endpoint": endpoint(origin), "credential": code.secret,
        "expiresAt": clock::iso(code.expires_at),
    })))
}
