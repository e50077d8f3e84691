//! What we keep of a T3 Connect sign-in, and the rules by which it changes. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use t3threads_api::{Code, Error, config::ConnectSettings};
use t3threads_t3::{
    Session,
    connect::{ClerkSession, Linked, Listing},
};

use crate::credentials::Stored;

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub settings: ConnectSettings,
    /// Of the value in T3's file that the token and `ended` belong to.
    pub fingerprint: String,
    /// The unlocked sign-in, which lets renewal go on while the keychain is locked.
    pub client_token: Option<String>,
    /// Clerk has said that nobody is signed in with this value.
    pub ended: bool,
    /// The user has said no to the keychain's dialog.
    pub refused: bool,
    #[serde(default)]
    pub gains: Gains,
}

/// What one account has given us.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gains {
    pub account: Option<String>,
    /// Unset once it has expired.
    pub clerk_session: Option<ClerkSession>,
    /// Unset until the relay has answered once.
    pub machines: Option<Vec<Linked>>,
    /// By environment id.
    pub sessions: BTreeMap<String, Session>,
    /// Every machine that has ever been listed, and so may be in the local copy.
    pub listed: BTreeSet<String>,
    /// The machines that give no session until the user has approved this computer there.
    pub unapproved: BTreeSet<String>,
}

impl Gains {
    pub fn machine(&self, environment_id: &str) -> Option<&Linked> {
        self.machines.iter().flatten().find(|machine| machine.environment_id == environment_id)
    }

    /// A machine whose new entry cannot be used keeps its old one. A session belongs to one origin.
    pub fn relist(&mut self, Listing { mut machines, unusable }: Listing) {
        machines.extend(unusable.iter().filter_map(|id| self.machine(id).cloned()));
        machines.sort_by(|a, b| a.environment_id.cmp(&b.environment_id));
        machines.dedup_by(|a, b| a.environment_id == b.environment_id);
        let unmoved =
            |new: &&Linked| self.machine(&new.environment_id).is_some_and(|old| old.origin == new.origin);
        let unmoved: BTreeSet<_> =
            machines.iter().filter(unmoved).map(|machine| &machine.environment_id).collect();
        self.sessions.retain(|id, _| unmoved.contains(id));
        self.unapproved.retain(|id| unmoved.contains(id));
        self.listed.extend(machines.iter().map(|machine| machine.environment_id.clone()));
        self.machines = Some(machines);
    }
}

impl Stored {
    pub fn account(&self, settings: &ConnectSettings) -> Option<&Record> {
        self.accounts.iter().find(|record| record.settings == *settings)
    }

    pub fn account_mut(&mut self, settings: &ConnectSettings) -> Option<&mut Record> {
        self.accounts.iter_mut().find(|record| record.settings == *settings)
    }

    /// Notes the value that T3 has saved now. A new one may be another account's or only a rotation,
    /// so the old token goes at once, and the rest once Clerk has said whose the new one is.
    pub fn saw_sign_in(&mut self, settings: &ConnectSettings, fingerprint: &str) -> &mut Record {
        let index =
            self.accounts.iter().position(|record| record.settings == *settings).unwrap_or_else(|| {
                let (fingerprint, client_token, ended, refused, gains) = Default::default();
                self.accounts.push(Record {
                    settings: settings.clone(),
                    fingerprint,
                    client_token,
                    ended,
                    refused,
                    gains,
                });
                self.accounts.len() - 1
            });
        let record = &mut self.accounts[index];
        if record.fingerprint != fingerprint {
            (record.fingerprint, record.client_token, record.ended) = (fingerprint.into(), None, false);
        }
        record
    }

    /// Notes who is signed in, if anyone. If that is news, whatever the last account gave us is revoked.
    pub fn saw_account(&mut self, settings: &ConnectSettings, account: Option<&str>) -> bool {
        let Some(record) = self.account_mut(settings) else { return false };
        record.ended = account.is_none();
        record.client_token.take_if(|_| account.is_none());
        match (record.gains.account.as_deref(), account) {
            (Some(known), Some(account)) if known == account => return false,
            (None, None) if record.gains.listed.is_empty() => return false,
            // The stored name may have been undecodable, which is no evidence of another account.
            (None, Some(account)) => {
                record.gains.account = Some(account.into());
                record.gains.sessions.clear();
                return true;
            }
            _ => {}
        }
        let fresh = Gains { account: account.map(str::to_owned), ..Gains::default() };
        let listed = std::mem::replace(&mut record.gains, fresh).listed;
        self.undecoded.retain(|value| !value.path.starts_with("/accounts"));
        let message =
            "The T3 account that led to this machine has been signed out. Sign in to it in T3 Code.";
        self.revoked.extend(listed.into_iter().map(|id| (id, Error::new(Code::T3SignInRequired, message))));
        true
    }

    /// For a sign-in that T3 has removed.
    pub fn forget_account(&mut self, settings: &ConnectSettings) {
        self.saw_account(settings, None);
        self.accounts.retain(|record| record.settings != *settings);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use t3threads_api::Time;
    use t3threads_t3::Credential;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        File(u8),
        Account(Option<u8>),
        List(Vec<(u8, Option<u8>)>),
        Removed,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            (0..3_u8).prop_map(Step::File),
            prop::option::weighted(0.9, 0..2_u8).prop_map(Step::Account),
            prop::collection::vec((0..4_u8, prop::option::of(0..2_u8)), 0..5).prop_map(Step::List),
            Just(Step::Removed),
        ]
    }

    /// Each token names what it was issued for, so that a survivor shows.
    fn list(gains: &mut Gains, entries: Vec<(u8, Option<u8>)>) {
        let Some(account) = gains.account.clone() else { return };
        let mut listing = Listing::default();
        for (id, origin) in entries {
            let environment_id = id.to_string();
            match origin.map(|origin| origin.to_string()) {
                Some(origin) => {
                    listing.machines.push(Linked { environment_id, label: String::new(), origin })
                }
                None => listing.unusable.push(environment_id),
            }
        }
        gains.relist(listing);
        for machine in gains.machines.clone().unwrap() {
            let credential = Credential::bearer(&format!("{account} {}", machine.origin));
            let session = Session { credential, issued_at: Time(0), expires_at: None };
            gains.sessions.entry(machine.environment_id).or_insert(session);
        }
    }

    fn run(steps: Vec<Step>) {
        let (home, relay, issuer, template) = Default::default();
        let settings = ConnectSettings { home, relay, issuer, template };
        let (mut stored, mut copied) = (Stored::default(), BTreeSet::new());
        for step in steps {
            match step {
                Step::File(value) => {
                    stored
                        .saw_sign_in(&settings, &value.to_string())
                        .client_token
                        .get_or_insert(value.to_string());
                }
                Step::Account(who) => {
                    stored.saw_account(&settings, who.map(|who| who.to_string()).as_deref());
                }
                Step::Removed => stored.forget_account(&settings),
                Step::List(entries) => {
                    if let Some(record) = stored.account_mut(&settings) {
                        list(&mut record.gains, entries);
                    }
                }
            }
            let record = stored.account(&settings);
            assert!(
                record.is_none_or(|record| record
                    .client_token
                    .iter()
                    .all(|token| *token == record.fingerprint))
            );
            let gains = record.map(|record| record.gains.clone()).unwrap_or_default();
            for (id, session) in &gains.sessions {
                let (account, origin) = (gains.account.as_ref().unwrap(), &gains.machine(id).unwrap().origin);
                assert_eq!(session.credential.token, format!("{account} {origin}"));
            }
            copied.extend(gains.sessions.into_keys());
            assert!(copied.iter().all(|id| gains.listed.contains(id) || stored.revoked.contains_key(id)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_outlives_what_it_came_from(steps in prop::collection::vec(step(), 0..40)) {
            run(steps);
        }
    }
}
