//! The envelope around a result, and the status that goes with an error.

use std::time::Instant;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{json, value::RawValue};
use t3threads_api::{Code, Error, Result};

pub fn envelope(command: &str, began: Instant, outcome: Result<Box<RawValue>>) -> Response {
    let meta = json!({"command": command, "duration": format!("{}ms", began.elapsed().as_millis())});
    let (status, body) = match outcome {
        Ok(data) => (StatusCode::OK, format!(r#"{{"ok":true,"data":{data},"meta":{meta}}}"#)),
        Err(error) => (status(&error), json!({"ok": false, "error": error, "meta": meta}).to_string()),
    };
    (status, document("application/json", body)).into_response()
}

/// The answer to a request that reaches no command.
pub fn refuse(error: Error) -> Response {
    envelope("", Instant::now(), Err(error))
}

pub fn document(kind: &'static str, body: impl Into<axum::body::Body>) -> Response {
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-store")], body.into()).into_response()
}

pub fn with_header(mut response: Response, name: header::HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

fn status(error: &Error) -> StatusCode {
    use Code::*;
    match error.code {
        InvalidArgument | PromptRequired | PromptUnreadable | BranchRequired | ConfirmationRequired
        | EnvironmentMismatch | AmbiguousProject | AmbiguousThread | AmbiguousRequest | ModelRequired
        | ModelDisabled | PermissionRequired | ConditionTooLarge | AmbiguousTerminal => {
            StatusCode::BAD_REQUEST
        }
        Unauthorized => StatusCode::UNAUTHORIZED,
        UserOnly => StatusCode::FORBIDDEN,
        CommandNotFound | EnvironmentNotFound | ProjectNotFound | RequestNotFound | MessageNotFound
        | WatchNotFound | ThreadNotFound | TerminalNotFound => StatusCode::NOT_FOUND,
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        ThreadInactive | ThreadBusy | ThreadIdle | ThreadNeedsAnswer | DeliveryStarted | MessageLoop
        | WatchCycle | WatchStranded | RpcRejected | TerminalExited | ProjectNotEmpty => StatusCode::CONFLICT,
        RateLimited | LimitReached => StatusCode::TOO_MANY_REQUESTS,
        HttpError
        | RequestFailed
        | InvalidResponse
        | RpcError
        | DispatchUnknown
        | UnsupportedServer
        | AuthFailed
        | WorktreeFailed
        | MessageNotRun
        | PairingFailed
        | PairingExpired
        | ClockSkew
        | TerminalScopeRequired
        | ConnectResponse
        | ConnectDiscoveryFailed
        | ConnectAuthFailed
        | ConnectIdentityMismatch
        | ModelResponse
        | ModelFailed
        | JevFailed
        | JevResponse => StatusCode::BAD_GATEWAY,
        ServerNotRunning
        | ServerUnreachable
        | RpcConnectFailed
        | NetworkOffline
        | ConnectUnreachable
        | ConnectOffline
        | ConnectApprovalPending
        | HistoryIncomplete
        | AutoBalanceUnavailable
        | EngineUnavailable
        | EngineOutdated => StatusCode::SERVICE_UNAVAILABLE,
        ModelTimeout => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
