//! Machines that the user has paired with a link.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use t3threads_api::{Code, Error, Result, Time, commands::PairedMachine, config::Place, time};
use t3threads_t3::{Credential, Server, Session};

use crate::credentials::{Credentials, Stored};

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub name: String,
    pub label: Option<String>,
    pub environment_id: String,
    pub origin: String,
    /// It stands in for the CLI of a T3 home on this computer, and adds no machine of its own.
    pub for_home: bool,
    pub session: Session,
    /// T3 trades its token for a new one, so it lasts for as long as it is used.
    #[serde(default)]
    pub renews: bool,
}

/// T3 ends a pairing that it renews when it has not been asked to for this long.
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const PAIR_AGAIN: &str = "Make a new pairing link on that machine, and give it to `t3threads auth pair`.";

impl Stored {
    pub fn pairing(&self, environment_id: &str) -> Option<&Pairing> {
        self.pairings.iter().find(|pairing| pairing.environment_id == environment_id)
    }
}

impl Pairing {
    pub fn place(&self) -> Place {
        Place::Paired { origin: self.origin.clone(), environment_id: self.environment_id.clone() }
    }

    fn fixed_end(&self) -> Option<Time> {
        self.session.expires_at.filter(|_| !self.renews)
    }

    /// When its token is to be traded for the next, if T3 does that.
    pub fn renew_at(&self) -> Option<Time> {
        self.session.renew_at().filter(|_| self.renews)
    }

    /// Gets and stores the next token. `server` has already shown that it is the paired machine.
    pub async fn renew(&self, credentials: &Credentials, server: &Server) -> Result<Credential> {
        let session = server.renew_pairing(&self.session.credential).await?;
        credentials.change(|stored| {
            // The user may have removed the pairing meanwhile, or paired again.
            if let Some(pairing) = stored.pairings.iter_mut().find(|pairing| *pairing == self) {
                pairing.session = session.clone();
            }
        });
        Ok(session.credential)
    }

    /// The user hears of the end of a pairing that cannot be renewed in the last quarter of its life.
    pub fn warning(&self, now: Time) -> Option<String> {
        let end = self.fixed_end().filter(|_| self.session.renew_at() <= Some(now))?;
        let when = if end > now {
            format!("expires in {}", time::roughly(end.since(now)))
        } else {
            "has expired".into()
        };
        Some(format!("The pairing with {} {when}. {PAIR_AGAIN}", self.name))
    }

    pub fn refusal(&self, now: Time) -> Error {
        if self.renews && now.since(self.session.issued_at) >= IDLE_LIMIT {
            let message =
                format!("The pairing with {} has expired after 30 days without use. {PAIR_AGAIN}", self.name);
            return Error::new(Code::PairingExpired, message);
        }
        match self.warning(now).filter(|_| self.session.expires_at <= Some(now)) {
            Some(message) => Error::new(Code::PairingExpired, message),
            None => Error::new(
                Code::AuthFailed,
                format!("T3 has revoked the pairing with {}. {PAIR_AGAIN}", self.name),
            ),
        }
    }

    pub fn view(&self) -> PairedMachine {
        PairedMachine {
            name: self.name.clone(),
            label: self.label.clone(),
            environment_id: self.environment_id.clone(),
            origin: self.origin.clone(),
            token_type: if self.session.credential.key.is_some() { "DPoP" } else { "Bearer" }.into(),
            expires_at: self.fixed_end(),
            warning: self.warning(Time::now()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_warning_comes_in_the_last_quarter_unless_t3_renews_the_pairing() {
        let session =
            json!({"token": "t", "issuedAt": "2027-01-01T00:00:00Z", "expiresAt": "2027-01-31T00:00:00Z"});
        let stored =
            json!({"name": "box", "environmentId": "e", "origin": "", "forHome": false, "session": session});
        let pairing: Pairing = serde_json::from_value(stored).unwrap();
        let on = |day: &str| format!("2027-01-{day}T00:00:00Z").parse().unwrap();
        assert_eq!(pairing.warning(on("23")), None);
        assert!(pairing.warning(on("24")).unwrap().contains("expires in 7 days"));
        assert_eq!(
            [pairing.refusal(on("30")).code, pairing.refusal(on("31")).code],
            [Code::AuthFailed, Code::PairingExpired]
        );
        assert_eq!(pairing.renew_at(), None);

        let session = Session { expires_at: Some(on("02")), ..pairing.session.clone() };
        let renewing = Pairing { renews: true, session, ..pairing };
        assert_eq!(renewing.warning(on("24")), None);
        assert_eq!(
            [renewing.refusal(on("30")).code, renewing.refusal(on("31")).code],
            [Code::AuthFailed, Code::PairingExpired]
        );
    }
}
