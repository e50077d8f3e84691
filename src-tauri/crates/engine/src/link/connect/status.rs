//! How the sign-in stands, in words for the user.

use t3threads_api::{
    Code, Error,
    commands::{ConnectState, ConnectStatus, DeviceApproval},
    config::Place,
    text::one_line,
};
use t3threads_t3::connect::approval;

use super::{Account, CONNECT};
use crate::{Engine, link::Health};

/// Why the list of machines cannot be had.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub state: ConnectState,
    pub error: Error,
}

impl Trouble {
    pub fn not_signed_in() -> Self {
        Self::signed_out("T3 is not signed in to T3 Connect.")
    }

    pub fn ended() -> Self {
        Self::signed_out("T3's sign-in has ended.")
    }

    pub fn expired() -> Self {
        let message = "T3's sign-in has expired. Sign in again in T3 Code's desktop app. Until then, the copies of \
                       your other machines are kept and their queued messages wait.";
        Self { state: ConnectState::Expired, error: Error::new(Code::T3SignInRequired, message) }
    }

    fn signed_out(cause: &str) -> Self {
        let message = format!("{cause} Sign in from T3 Code's desktop app to reach your other machines.");
        Self { state: ConnectState::SignedOut, error: Error::new(Code::T3SignInRequired, message) }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self { state: ConnectState::Unavailable, error }
    }
}

impl Account {
    /// Whether T3 has saved a sign-in. It may no longer be valid.
    pub fn is_saved(&self, engine: &Engine) -> bool {
        self.record(engine, |_| ()).is_some()
    }

    pub fn clock_skew(&self) -> i64 {
        self.report.lock().clock_skew
    }

    pub fn status(&self, engine: &Engine) -> ConnectStatus {
        let (outcome, checked_at) = self.report.lock().outcome.clone().unzip();
        let (state, mut message, error) = match outcome {
            None => (ConnectState::Checking, "Looking for T3's sign-in.".into(), None),
            Some(Ok(())) => {
                let count = self.record(engine, |record| record.gains.machines.iter().flatten().count());
                (ConnectState::Ready, format!("Signed in. Linked machines: {}.", count.unwrap_or(0)), None)
            }
            Some(Err(Trouble { state, error })) => {
                // Never having signed in is no fault.
                let fault = Some(error.on(CONNECT)).filter(|_| self.is_saved(engine));
                (state, error.message, fault)
            }
        };
        let approval = self.awaited_approval(engine);
        if let Some(DeviceApproval { verification_code, machines }) = &approval {
            let (machines, next_step) = (machines.join(", "), approval::instructions(verification_code));
            message += &format!(" This computer is not approved yet on {machines}. {next_step}");
        }
        ConnectStatus { state, message, checked_at, error, approval }
    }

    fn awaited_approval(&self, engine: &Engine) -> Option<DeviceApproval> {
        let unapproved = self.record(engine, |record| {
            let gains = &record.gains;
            Vec::from_iter(gains.unapproved.iter().filter_map(|id| gains.machine(id).cloned()))
        });
        // A machine that is left out, or reached in another way, needs no approval.
        let is_wanted = |id: &str| {
            engine.all_links().iter().any(|link| {
                matches!(&link.place, Place::Connect { environment_id, .. } if environment_id == id)
                    && !matches!(link.health(), Health::Live(_))
            })
        };
        let machines: Vec<_> = unapproved?
            .iter()
            .filter(|machine| is_wanted(&machine.environment_id))
            .map(|machine| {
                one_line(if machine.label.is_empty() { &machine.origin } else { &machine.label }, 80)
            })
            .collect();
        if machines.is_empty() {
            return None;
        }
        let key = engine.credentials.read(|stored| stored.device_key.clone())?;
        Some(DeviceApproval { verification_code: key.verification_code().ok()?, machines })
    }

    /// Why the user may have machines that we do not know of. An outage leaves the stored list good.
    pub fn gap(&self, engine: &Engine) -> Option<Error> {
        let (has_list, ended) =
            self.record(engine, |record| (record.gains.machines.is_some(), record.ended))?;
        match self.report.lock().outcome.clone().map(|(outcome, _)| outcome) {
            _ if ended => None,
            // Each machine that it cuts off says so itself.
            Some(Err(Trouble { state: ConnectState::Expired, .. })) => None,
            Some(Err(Trouble { state, error })) if state != ConnectState::SignedOut => {
                (!has_list || state != ConnectState::Unavailable).then_some(error)
            }
            _ => (!has_list).then(|| {
                Error::new(
                    Code::ConnectUnreachable,
                    "T3 Connect has not listed your machines yet. Try again.",
                )
            }),
        }
    }
}

pub fn turned_off() -> ConnectStatus {
    let message = "T3 Connect is turned off by `connect.enabled` in config.json.".into();
    ConnectStatus { state: ConnectState::Off, message, checked_at: None, error: None, approval: None }
}
