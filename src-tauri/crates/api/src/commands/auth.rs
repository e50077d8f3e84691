//! Commands about pairings and the T3 Connect sign-in. In a shell, `auth-pair` is `auth pair`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Time,
    command::{Command, Effect},
    config::Power,
    error::MachineError,
    input::Text,
};

/// A link comes from T3's connection settings or `t3 auth pairing create`. It works once, for five
/// minutes. Pairing a machine again renews its session.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthPair {
    /// The whole pairing link.
    pub url: Text,
    /// The machine's name. Default: made from its label in T3.
    pub name: Option<Text>,
    /// Take every scope that the link offers, so that its terminals can be used too.
    #[serde(default)]
    pub terminal: bool,
}

impl Command for AuthPair {
    const NAME: &str = "auth-pair";
    const SUMMARY: &str = "Add a machine with a pairing link";
    const EFFECT: Effect = Effect::AddsMachine;
    const POWER: Option<Power> = Some(Power::Machines);
    type Output = PairedMachine;
}

#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairedMachine {
    pub name: String,
    pub label: Option<String>,
    pub environment_id: String,
    pub origin: String,
    /// Bearer or DPoP.
    pub token_type: String,
    /// Unset if the pairing is renewed for as long as it is used.
    pub expires_at: Option<Time>,
    /// Set once it expires soon or has expired, or if its session outlasts its removal. It says what to do.
    pub warning: Option<String>,
}

/// Also gives the code to compare when a machine asks you to approve this computer. It never shows
/// a Keychain dialog.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct AuthStatus {}

impl Command for AuthStatus {
    const NAME: &str = "auth-status";
    const SUMMARY: &str = "Show the T3 Connect sign-in and the paired machines";
    type Output = Access;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub connect: ConnectStatus,
    pub paired: Vec<PairedMachine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectStatus {
    pub state: ConnectState,
    /// How things stand, and what to do about it.
    pub message: String,
    pub checked_at: Option<Time>,
    pub error: Option<MachineError>,
    /// Set while a machine waits for you to approve this computer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<DeviceApproval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceApproval {
    /// T3 shows the same code beside its question.
    pub verification_code: String,
    /// The labels of the machines that wait.
    pub machines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConnectState {
    // Turned off in the configuration.
    Off,
    Checking,
    SignedOut,
    // The sign-in ran out by itself, so its machines are kept.
    Expired,
    // `auth-unlock` can mend these three.
    NeedsPermission,
    Denied,
    Locked,
    // Only the app reads the macOS Keychain, and the engine is headless.
    NeedsApp,
    // The saved sign-in is in a form, or under a key, that we cannot use.
    Unreadable,
    // The sign-in is unlocked, but the list of machines cannot be had just now.
    Unavailable,
    Ready,
}

/// The machine's threads leave the local copy, unless it is also reached another way. Its session is
/// ended too if that T3 is on this computer; T3 offers no way to do that from another.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthRemove {
    /// The machine's name in `auth status`.
    pub name: Text,
}

impl Command for AuthRemove {
    const NAME: &str = "auth-remove";
    const SUMMARY: &str = "Forget a paired machine";
    const POSITIONAL: Option<&str> = Some("name");
    const EFFECT: Effect = Effect::Alters;
    const POWER: Option<Power> = Some(Power::Machines);
    type Output = RemovedPairing;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemovedPairing {
    #[serde(flatten)]
    pub machine: PairedMachine,
    /// T3 now refuses the session. If false, `warning` says why it may not, and how to end it.
    pub session_ended: bool,
}

/// The system may ask for permission or a password. Once is enough for each sign-in.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub struct AuthUnlock {}

impl Command for AuthUnlock {
    const NAME: &str = "auth-unlock";
    const SUMMARY: &str = "Unlock T3's saved sign-in for T3 Connect";
    const EFFECT: Effect = Effect::Adds;
    const POWER: Option<Power> = Some(Power::Machines);
    type Output = ConnectStatus;
}
