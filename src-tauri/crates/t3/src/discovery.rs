//! Finding a T3 server and learning what it is.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::Method;
use rustix::process::{Pid, test_kill_process};
use serde_json::Value;
use t3threads_api::{Code, Error, Result, Time};
use url::Url;

use crate::{
    Protocol,
    http::Http,
    json::{self, Fields},
};

/// How long the small requests before a connection may take.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A T3 server that has answered.
#[derive(Clone)]
pub struct Server {
    pub environment_id: String,
    pub label: Option<String>,
    pub version: String,
    pub protocol: Protocol,
    /// Known only for a server on this computer.
    pub started_at: Option<Time>,
    descriptor: Value,
    pub(crate) http: Http,
}

pub fn runtime_file(home: &Path) -> PathBuf {
    home.join("userdata/server-runtime.json")
}

/// The process that the runtime file names. It may have ended, and its id may be another's by now.
pub fn server_process(home: &Path) -> Option<Pid> {
    process_in(&json::value(&json::file(&runtime_file(home)).ok()?))
}

fn process_in(runtime: &Value) -> Option<Pid> {
    Pid::from_raw(runtime["pid"].as_u64()?.try_into().ok()?)
}

/// The id of the T3 that keeps its data in this home, whether or not it runs.
pub fn environment_id(home: &Path) -> Option<String> {
    Some(json::file(&home.join("userdata/environment-id")).ok()?.trim().into())
}

impl Server {
    pub async fn at(origin: &str) -> Result<Self> {
        let url = Url::parse(origin).map_err(|error| Error::new(Code::InvalidUrl, error.to_string()))?;
        Self::describe(Http::new(url, false)?).await.map_err(|error| {
            unreachable(error, "Check that T3 runs there, and the network or tunnel that leads to it.")
        })
    }

    pub async fn in_home(home: &Path) -> Result<Self> {
        let file = runtime_file(home);
        let runtime = json::value(&json::file(&file).map_err(|error| not_running(home, error))?);
        let origin = runtime.str("origin").and_then(|origin| Url::parse(origin).ok());
        let origin =
            origin.filter(|origin| matches!(origin.scheme(), "http" | "https")).ok_or_else(|| {
                Error::new(
                    Code::InvalidRuntime,
                    format!("{} names no server address. Restart T3.", file.display()),
                )
            })?;
        let left_behind = |what: String| {
            let message =
                format!("T3 is not running: it left {} behind, but {what}. Start T3.", file.display());
            Error::new(Code::ServerUnreachable, message)
        };
        let server = Self::describe(Http::new(origin, true)?).await.map_err(|error| {
            match process_in(&runtime).filter(|&pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH)) {
                Some(pid) if !is_from_t3(&error) => left_behind(format!("process {pid} is gone")),
                _ => unreachable(error, "Restart T3."),
            }
        })?;
        // After a crash, a T3 with another home can take the same port.
        match environment_id(home) {
            Some(id) if id != server.environment_id => {
                Err(left_behind(format!("another T3 now answers at {}", server.origin())))
            }
            _ => Ok(Self { started_at: runtime.time("startedAt"), ..server }),
        }
    }

    async fn describe(mut http: Http) -> Result<Self> {
        let request = http.request(Method::GET, &[".well-known", "t3", "environment"], &[]);
        let response = http.send_timed(request.timeout(HANDSHAKE_TIMEOUT)).await?;
        let (status, origin) = (response.status(), http.origin());
        let descriptor = json::value(&http.body(response).await?);
        // First, as a later protocol need not keep the other fields.
        let protocol = Protocol::announced(&descriptor)?;
        if descriptor["startup"].is_object() {
            let message = format!("T3 at {origin} is starting, and updating its database. Let it finish.");
            return Err(Error::new(Code::ServerUnreachable, message));
        }
        let Some((environment_id, version)) =
            descriptor.text("environmentId").zip(descriptor.text("serverVersion"))
        else {
            return Err(Error::new(
                Code::InvalidResponse,
                format!("{origin} answered {status}, but not as T3 does."),
            ));
        };
        let label = descriptor.text("label");
        Ok(Self { environment_id, label, version, protocol, started_at: None, descriptor, http })
    }

    pub fn origin(&self) -> &str {
        self.http.origin()
    }

    /// How far the server's clock is ahead of ours, in milliseconds. Zero if too small to measure.
    pub fn clock_skew(&self) -> i64 {
        self.http.clock_skew
    }

    pub fn supports(&self, capability: &str) -> bool {
        self.descriptor["capabilities"].flag(capability)
    }

    /// Whether the desktop app of this T3 follows a link to a thread. No capability says so, but
    /// links came after protocol 2 was released.
    pub fn opens_thread_links(&self) -> bool {
        self.protocol == Protocol::Two && !self.steers_by_naming_the_turn()
    }

    /// A stream's sequence means the same only while this stays the same.
    pub fn epoch(&self) -> String {
        format!("{} {} {}", self.protocol as u8, self.version, self.descriptor["databaseMigration"])
    }
}

/// Whether a T3 answered [`Server::describe`], so that the error has its next step already.
fn is_from_t3(error: &Error) -> bool {
    matches!(error.code, Code::UnsupportedServer | Code::ServerUnreachable)
}

fn unreachable(error: Error, next_step: &str) -> Error {
    match is_from_t3(&error) {
        true => error,
        false => Error::new(Code::ServerUnreachable, format!("{} {next_step}", error.message)),
    }
}

fn not_running(home: &Path, error: io::Error) -> Error {
    let message = match error.kind() {
        io::ErrorKind::NotFound if home.join("userdata").is_dir() => {
            format!("T3 is not running in {}. Open T3 Code, or run `t3 serve`.", home.display())
        }
        io::ErrorKind::NotFound => format!(
            "There is no T3 data in {}. Open T3 Code once, or name its folder with --home or T3CODE_HOME.",
            home.display()
        ),
        _ => format!(
            "Cannot read {}: {error}. Allow t3threads to read T3's folder.",
            runtime_file(home).display()
        ),
    };
    Error::new(Code::ServerNotRunning, message)
}
