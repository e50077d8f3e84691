//! The system's store of secrets, which has the password for T3's saved sign-in. We never keep that password.

#[cfg(target_os = "macos")]
pub mod macos;
#[cfg(target_os = "linux")]
mod secret_service;

use std::{sync::Arc, time::Duration};

use t3threads_api::{Code, Error, commands::ConnectState, wire::Host};
use t3threads_t3::connect::Sealed;
use tokio::sync::{Mutex, oneshot};

use super::Trouble;

/// The names that T3's builds file their password under, likeliest first.
const APPS: [&str; 5] = ["t3code", "T3 Code (Beta)", "T3 Code (Nightly)", "T3 Code", "T3 Code (Alpha)"];
const STORE: &str = if cfg!(target_os = "macos") { "Keychain" } else { "keyring" };
/// How long a read that shows no dialog may take.
const QUIET_LIMIT: Duration = Duration::from_secs(5);

trait Secrets: Send {
    /// The passwords that are filed for one app. It blocks, for as long as a dialog is open.
    fn passwords(&self, app: &str, may_prompt: bool) -> Result<Vec<Vec<u8>>, Obstacle>;
}

#[derive(Debug, PartialEq)]
pub enum Obstacle {
    NeedsPermission,
    Denied,
    Locked,
    #[cfg_attr(target_os = "linux", expect(dead_code, reason = "any host may read the Secret Service"))]
    NeedsApp,
    NoPassword,
    Failed(String),
}

/// One read at a time, each on a thread of its own, so that a dialog holds up nothing else.
pub struct Keychain(Arc<Mutex<Box<dyn Secrets>>>);

impl Keychain {
    pub fn new(#[cfg_attr(target_os = "linux", expect(unused_variables))] host: Host) -> Self {
        #[cfg(target_os = "macos")]
        let secrets = macos::LoginKeychain { host };
        #[cfg(target_os = "linux")]
        let secrets = secret_service::SecretService;
        Self(Arc::new(Mutex::new(Box::new(secrets))))
    }

    pub async fn open_quietly(&self, sealed: Sealed) -> Result<String, Obstacle> {
        // It does not answer while a dialog is open.
        tokio::time::timeout(QUIET_LIMIT, self.open(sealed, false))
            .await
            .unwrap_or(Err(Obstacle::NeedsPermission))
    }

    pub async fn open(&self, sealed: Sealed, may_prompt: bool) -> Result<String, Obstacle> {
        let (secrets, (sender, outcome)) = (self.0.clone().lock_owned().await, oneshot::channel());
        std::thread::spawn(move || {
            sender.send(search(&**secrets, may_prompt, |password| sealed.open(password)))
        });
        outcome.await.unwrap_or_else(|_| Err(Obstacle::Failed("the read broke off".into())))
    }
}

/// Stops at the first password that fits, since each may cost a dialog, and at a refusal.
fn search(
    secrets: &dyn Secrets,
    may_prompt: bool,
    open: impl Fn(&[u8]) -> Option<String>,
) -> Result<String, Obstacle> {
    let mut first_obstacle = None;
    for app in APPS {
        match secrets.passwords(app, may_prompt) {
            Ok(passwords) => {
                if let Some(token) = passwords.iter().find_map(|password| open(password)) {
                    return Ok(token);
                }
            }
            // An item that an older build left behind must not hide one that we may read.
            Err(Obstacle::NeedsPermission) => first_obstacle = Some(Obstacle::NeedsPermission),
            Err(obstacle) => return Err(obstacle),
        }
    }
    Err(first_obstacle.unwrap_or(Obstacle::NoPassword))
}

impl From<Obstacle> for Trouble {
    fn from(obstacle: Obstacle) -> Self {
        const UNLOCK: &str = "Unlock it in the app's settings, or run `t3threads auth unlock`.";
        const PAIR: &str = "or add your machines with `t3threads auth pair`.";
        let (state, message) = match obstacle {
            Obstacle::NeedsPermission => (
                ConnectState::NeedsPermission,
                format!(
                    "t3threads needs your permission to read T3's sign-in with its key in the {STORE}. \
                     {UNLOCK}"
                ),
            ),
            Obstacle::Denied => (
                ConnectState::Denied,
                format!(
                    "Access to the {STORE} was denied, so T3's sign-in stays locked, and t3threads will \
                     not ask by itself. {UNLOCK}"
                ),
            ),
            Obstacle::Locked => (
                ConnectState::Locked,
                format!("The {STORE}, which has the key to T3's sign-in, is locked. {UNLOCK}"),
            ),
            Obstacle::NeedsApp => (
                ConnectState::NeedsApp,
                format!(
                    "Only the t3threads app may read T3's sign-in with its key in the {STORE}. Open the \
                     app once, {PAIR}"
                ),
            ),
            Obstacle::NoPassword => (
                ConnectState::Unreadable,
                format!("The {STORE} has no key that opens T3's sign-in. Sign in to T3 again, {PAIR}"),
            ),
            Obstacle::Failed(cause) => (
                ConnectState::Unreadable,
                format!("Cannot read the {STORE}: {cause}. Start t3threads on your desktop, {PAIR}"),
            ),
        };
        let code =
            if state == ConnectState::Denied { Code::NativeAuthDenied } else { Code::NativeAuthLocked };
        Self { state, error: Error::new(code, message) }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// Gives these answers in turn.
    struct Script(Mutex<Vec<Result<&'static str, Obstacle>>>);

    impl Secrets for Script {
        fn passwords(&self, _: &str, _: bool) -> Result<Vec<Vec<u8>>, Obstacle> {
            self.0.lock().remove(0).map(|password| vec![password.into()])
        }
    }

    #[test]
    fn the_search_ends_at_the_right_password_or_a_refusal() {
        use Obstacle::*;
        for (answers, expected) in [
            (vec![Ok("old"), Err(NeedsPermission), Ok("right")], Ok("token".into())),
            (vec![Ok("old"), Err(Denied)], Err(Denied)),
            (vec![Err(NeedsPermission), Ok("old"), Ok("old"), Ok("old"), Ok("old")], Err(NeedsPermission)),
            (vec![Ok("old"), Ok("old"), Ok("old"), Ok("old"), Ok("old")], Err(NoPassword)),
        ] {
            let open = |password: &[u8]| (password == b"right").then(|| "token".into());
            assert_eq!(search(&Script(Mutex::new(answers)), true, open), expected);
        }
    }
}
