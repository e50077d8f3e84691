//! Sessions, pairing codes and tickets.
//!
//! Each is one file named by its secret, so that the server and the `t3` command share them without
//! a lock, and the command works while the server is down.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};
use crate::{Protocol, new_id};

pub const READ: &str = "orchestration:read";
pub const OPERATE: &str = "orchestration:operate";
pub const OPERATE_TERMINALS: &str = "terminal:operate";
pub const READ_TERMINALS: &str = "terminal:read";
pub const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
pub const DPOP_SESSION_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a pairing code or a ticket lasts.
pub const SHORT_LIFETIME: Duration = Duration::from_secs(300);

const SCOPES: [&str; 11] = [
    READ,
    OPERATE,
    OPERATE_TERMINALS,
    "review:write",
    "relay:read",
    "access:read",
    "access:write",
    "relay:write",
    READ_TERMINALS,
    "filesystem:read",
    "settings:write",
];

pub fn all_scopes(protocol: Protocol) -> Vec<String> {
    protocol.pick(&SCOPES[..8], &SCOPES).iter().map(|&scope| scope.into()).collect()
}

pub fn pairing_scopes(protocol: Protocol) -> Vec<String> {
    SCOPES[..5].iter().chain(protocol.pick(None, Some(&READ_TERMINALS))).map(|&scope| scope.into()).collect()
}

/// An active session. The label is empty if none was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub id: String,
    pub label: String,
    pub scopes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Session,
    Pairing,
    Ticket,
}

/// Times are real ones; clock skew is added only when they are shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub id: String,
    pub secret: String,
    pub label: Option<String>,
    pub scopes: Vec<String>,
    pub issued_at: Millis,
    pub expires_at: Millis,
    /// The thumbprint of the key that it is tied to.
    pub key: Option<String>,
    /// Its token can be traded for the next, even after it has expired.
    pub renews: bool,
}

/// What the `t3` command has to know of a test's wishes.
#[derive(Default, Serialize, Deserialize)]
pub struct Overrides {
    pub session_lifetime: Option<Duration>,
    pub skew: Millis,
    /// A device that comes through T3 Connect needs the user's approval.
    pub requires_approval: bool,
}

pub struct Store(PathBuf);

impl Store {
    pub fn new(home: &Path) -> Store {
        Store(home.join("userdata/sim"))
    }

    fn folder(&self, kind: Kind) -> PathBuf {
        self.0.join(match kind {
            Kind::Session => "sessions",
            Kind::Pairing => "pairings",
            Kind::Ticket => "tickets",
        })
    }

    fn save(&self, path: &Path, value: &impl Serialize) {
        crate::home::write(path, &serde_json::to_string(value).expect("plain data"));
    }

    pub fn overrides(&self) -> Overrides {
        load(&self.0.join("overrides")).unwrap_or_default()
    }

    pub fn set_overrides(&self, change: impl FnOnce(&mut Overrides)) {
        let mut overrides = self.overrides();
        change(&mut overrides);
        self.save(&self.0.join("overrides"), &overrides);
    }

    pub fn issue(&self, kind: Kind, label: Option<String>, scopes: Vec<String>, ttl: Duration) -> Grant {
        let ttl = self.overrides().session_lifetime.filter(|_| kind == Kind::Session).unwrap_or(ttl);
        let (secret, issued_at) = (new_id().replace('-', ""), clock::real_now());
        let expires_at = issued_at + clock::millis(ttl);
        let grant =
            Grant { id: new_id(), secret, label, scopes, issued_at, expires_at, key: None, renews: false };
        self.save(&self.folder(kind).join(&grant.secret), &grant);
        grant
    }

    pub fn tie(&self, kind: Kind, grant: Grant, key: Option<String>) -> Grant {
        let grant = Grant { key, ..grant };
        self.save(&self.folder(kind).join(&grant.secret), &grant);
        grant
    }

    /// The next token of a session. The one before stays good until it expires.
    pub fn renew(&self, session: Grant) -> Grant {
        let next = self.issue(Kind::Session, session.label, session.scopes, DPOP_SESSION_LIFETIME);
        self.tie(Kind::Session, Grant { id: session.id, renews: true, ..next }, session.key)
    }

    pub fn find(&self, kind: Kind, secret: &str) -> Option<Grant> {
        self.find_even_if_expired(kind, secret).filter(|grant| grant.expires_at > clock::real_now())
    }

    pub fn find_even_if_expired(&self, kind: Kind, secret: &str) -> Option<Grant> {
        let is_file_name = secret.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_file_name.then(|| load(&self.folder(kind).join(secret)))?
    }

    /// Whether the device with this verification code is approved. One that is not begins to wait.
    pub fn admit_device(&self, code: &str) -> bool {
        let file = self.0.join("devices").join(code);
        if !file.exists() {
            self.save(&file, &false);
        }
        load(&file) == Some(true)
    }

    pub fn approve_device(&self, code: &str) {
        self.save(&self.0.join("devices").join(code), &true);
    }

    /// The verification codes of the devices that wait.
    pub fn waiting_devices(&self) -> Vec<String> {
        let files = fs::read_dir(self.0.join("devices")).into_iter().flatten().flatten();
        let waiting =
            files.filter(|file| file.path().extension().is_none() && load(&file.path()) == Some(false));
        waiting.map(|file| file.file_name().to_string_lossy().into()).collect()
    }

    pub fn remove(&self, kind: Kind, grant: &Grant) {
        fs::remove_file(self.folder(kind).join(&grant.secret)).ok();
    }

    /// The active sessions, oldest first.
    pub fn sessions(&self) -> Vec<Grant> {
        let files = fs::read_dir(self.folder(Kind::Session)).into_iter().flatten().flatten();
        let mut sessions: Vec<_> =
            files.filter_map(|file| self.find(Kind::Session, file.file_name().to_str()?)).collect();
        sessions.sort_by_key(|session| session.issued_at);
        sessions
    }

    /// One byte is appended for each call, which is safe between processes.
    pub fn count_cli_call(&self) {
        fs::create_dir_all(&self.0).ok();
        let file = fs::OpenOptions::new().create(true).append(true).open(self.0.join("cli-calls"));
        file.and_then(|mut file| file.write_all(b".")).expect("the home is writable");
    }

    pub fn cli_calls(&self) -> usize {
        fs::read(self.0.join("cli-calls")).map_or(0, |calls| calls.len())
    }
}

fn load<T: for<'a> Deserialize<'a>>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
