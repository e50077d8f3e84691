//! Errors carry a code for programs and a message for people, on every surface.

use std::{fmt, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    InvalidArgument,
    CommandNotFound,
    PromptRequired,
    PromptUnreadable,
    BranchRequired,
    /// An agent asked for something that is the user's to do.
    UserOnly,
    ConfirmationRequired,
    /// The engine holds as many queued messages or watchers as it takes.
    LimitReached,

    ConfigNotFound,
    InvalidConfig,
    InvalidUrl,
    TokenRequired,
    EnvironmentNotFound,
    EnvironmentMismatch,

    ServerNotRunning,
    InvalidRuntime,
    ServerUnreachable,
    UnsupportedServer,
    MatchingCliRequired,
    AuthFailed,
    /// This computer has no network.
    NetworkOffline,
    ClockSkew,
    RateLimited,

    PairingFailed,
    PairingExpired,
    T3SignInRequired,
    NativeAuthLocked,
    NativeAuthDenied,
    NativeAuthFormat,
    NativeAuthUnsupported,
    NativeAuthFailed,
    ConnectUnreachable,
    ConnectResponse,
    ConnectDiscoveryFailed,
    ConnectAuthFailed,
    /// The machine waits for the user to approve this computer.
    ConnectApprovalPending,
    ConnectOffline,
    ConnectIdentityMismatch,

    RequestFailed,
    /// T3 answered with a failure.
    HttpError,
    InvalidResponse,
    Cancelled,
    RpcConnectFailed,
    DispatchUnknown,
    RpcRejected,
    RpcError,

    ProjectNotFound,
    AmbiguousProject,
    ProjectNotEmpty,
    ThreadNotFound,
    AmbiguousThread,
    ThreadInactive,
    ThreadBusy,
    ThreadIdle,
    ThreadNeedsAnswer,
    HistoryIncomplete,
    RequestNotFound,
    AmbiguousRequest,

    ModelRequired,
    ModelDisabled,
    PermissionRequired,
    WorktreeFailed,
    ClientSettingsUnreadable,
    InvalidClientSettings,
    AutoBalanceUnavailable,

    TerminalNotFound,
    AmbiguousTerminal,
    TerminalExited,
    TerminalScopeRequired,
    MessageNotFound,
    DeliveryStarted,
    /// T3 accepted a message, and then did not run it.
    MessageNotRun,
    MessageLoop,
    WatchNotFound,
    WatchCycle,
    WatchStranded,

    LocalTextModelRequired,
    TextProviderUnsupported,
    TextLaunchArgsUnsupported,
    TextMcpConfig,
    ModelResponse,
    ModelFailed,
    /// The model is still at work, and its answer will be kept.
    ModelTimeout,
    ConditionTooLarge,
    JevKeyRequired,
    JevFailed,
    JevResponse,
    MethodNotAllowed,
    Unauthorized,
    SetupFailed,
    UpdateFailed,
    SocketPathTooLong,
    SocketForbidden,
    EngineUnavailable,
    /// The helper is newer than the headless engine, and should replace it.
    EngineOutdated,
    StateUnusable,
    ServiceFailed,
    InternalError,

    /// A code from a newer engine.
    #[serde(untagged)]
    Other(String),
}

crate::display_as_serialized!(Code);

impl Code {
    /// Whether the same request may succeed later, and will not be carried out twice if it is repeated.
    fn is_retryable(&self) -> bool {
        matches!(
            self,
            Self::ServerNotRunning
                | Self::ServerUnreachable
                | Self::RpcConnectFailed
                | Self::NetworkOffline
                | Self::RateLimited
                | Self::ConnectUnreachable
                | Self::ConnectOffline
                | Self::ThreadBusy
                | Self::HistoryIncomplete
                | Self::ModelTimeout
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    /// The cause, then the next step.
    pub message: String,
    /// The request can safely be repeated as it is, and may then succeed.
    retryable: bool,
    #[serde(flatten)]
    pub details: Box<Map<String, Value>>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { retryable: code.is_retryable(), code, message: message.into(), details: Box::default() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::InternalError, format!("t3threads failed unexpectedly: {cause}. Please report this."))
    }

    /// A file in our state directory could not be used.
    pub fn state(path: &Path, cause: impl fmt::Display) -> Self {
        let message = format!(
            "Cannot use {}: {cause}. Check its permissions and the free disk space, or set \
             T3THREADS_STATE_DIR to another folder.",
            path.display()
        );
        Self::new(Code::StateUnusable, message)
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.details.insert(key.into(), serde_json::json!(value));
        self
    }

    pub fn on(&self, environment: &str) -> MachineError {
        MachineError {
            environment: environment.into(),
            code: self.code.clone(),
            message: self.message.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

/// Why a machine is missing from an answer, wholly or in part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineError {
    pub environment: String,
    #[schemars(with = "String")]
    pub code: Code,
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_may_have_been_carried_out_is_not_retryable() {
        assert!(Error::new(Code::RpcConnectFailed, "Nothing was sent.").retryable);
        for code in
            [Code::DispatchUnknown, Code::MessageNotRun, Code::EngineUnavailable, Code::InvalidArgument]
        {
            assert!(!Error::new(code, "").retryable);
        }
    }

    #[test]
    fn a_code_from_a_newer_engine_is_kept() {
        let text = r#"{"code":"BRAND_NEW","message":"m","retryable":false,"ref":"local:t"}"#;
        let error: Error = serde_json::from_str(text).unwrap();
        assert_eq!(error.to_string(), "BRAND_NEW: m");
        assert_eq!(serde_json::to_string(&error).unwrap(), text);
        assert_eq!(Code::MatchingCliRequired.to_string(), "MATCHING_CLI_REQUIRED");
    }
}
