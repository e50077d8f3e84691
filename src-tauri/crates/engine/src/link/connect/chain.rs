//! The chain of tokens from T3's saved sign-in to the relay. Each is reused for as long as it is good.

use std::sync::Arc;

use t3threads_api::{Code, Error, Result, commands::ConnectState, config::ConnectSettings};
use t3threads_t3::connect::{AccountToken, Clerk, Relay, RelayToken, SignIn, Standing, Unpacked};

use super::{Trouble, keychain::Obstacle};
use crate::Engine;

pub struct Chain {
    settings: Arc<ConnectSettings>,
    clerk: Clerk,
    pub relay: Relay,
    /// Of the saved value that the two tokens come from.
    fingerprint: String,
    account_token: Option<AccountToken>,
    relay_token: Option<RelayToken>,
}

impl Chain {
    pub fn new(settings: &Arc<ConnectSettings>) -> Result<Self> {
        let (clerk, relay) = (Clerk::new(settings)?, Relay::new(&settings.relay)?);
        let (fingerprint, account_token, relay_token) = Default::default();
        Ok(Self { settings: settings.clone(), clerk, relay, fingerprint, account_token, relay_token })
    }

    pub fn drop_tokens(&mut self) {
        (self.account_token, self.relay_token) = (None, None);
    }

    /// Asks the relay for the account's machines, and stores them.
    pub async fn list(&mut self, engine: &Engine) -> Result<(), Trouble> {
        let client_token = self.client_token(engine).await?;
        let account = self.account_token(engine, client_token).await?;
        let listing = self.relay.machines(&account).await.inspect_err(|_| self.account_token = None)?;
        engine
            .credentials
            .change(|stored| stored.account_mut(&self.settings).map(|record| record.gains.relist(listing)));
        Ok(())
    }

    pub async fn relay_token(&mut self, engine: &Engine) -> Result<RelayToken, Trouble> {
        let client_token = self.client_token(engine).await?;
        if let Some(token) = self.relay_token.clone().filter(RelayToken::is_fresh) {
            return Ok(token);
        }
        let account = self.account_token(engine, client_token).await?;
        let key = engine.credentials.device_key()?;
        let token = self.relay.token(&account, &key).await.inspect_err(|_| self.account_token = None)?;
        Ok(self.relay_token.insert(token).clone())
    }

    async fn account_token(
        &mut self,
        engine: &Engine,
        client_token: String,
    ) -> Result<AccountToken, Trouble> {
        if let Some(token) = self.account_token.clone().filter(AccountToken::is_fresh) {
            return Ok(token);
        }
        self.clerk.client_token = client_token;
        self.clerk.session =
            engine.credentials.read(|stored| stored.account(&self.settings)?.gains.clerk_session.clone());
        let outcome = self.clerk.standing().await;
        engine.credentials.change(|stored| {
            if let Ok(Standing::Active(token)) = &outcome
                && stored.saw_account(&self.settings, Some(&token.account))
            {
                self.relay_token = None;
            }
            // Clerk may have replaced the token, even if a later step failed.
            let record = stored.account_mut(&self.settings);
            if let Some(record) =
                record.filter(|record| record.fingerprint == self.fingerprint && !record.ended)
            {
                record.client_token = Some(self.clerk.client_token.clone());
                match &outcome {
                    Ok(Standing::Active(_)) => record.gains.clerk_session = self.clerk.session.clone(),
                    // Clerk may stop listing the session later, which must not pass for a sign-out.
                    Ok(Standing::Expired) => record.gains.clerk_session = None,
                    Ok(Standing::SignedOut) | Err(_) => {}
                }
            }
        });
        let has_machines = engine.credentials.read(|stored| {
            stored.account(&self.settings).is_some_and(|record| !record.gains.listed.is_empty())
        });
        let trouble = match outcome? {
            Standing::Active(token) => return Ok(self.account_token.insert(token).clone()),
            Standing::Expired if has_machines => Trouble::expired(),
            Standing::Expired | Standing::SignedOut => Trouble::ended(),
        };
        self.drop_tokens();
        Err(trouble)
    }

    /// The sign-in that T3 has saved now, unlocked. It shows no dialog.
    async fn client_token(&mut self, engine: &Engine) -> Result<String, Trouble> {
        let (record, saved) = match SignIn::read(&self.settings.home) {
            SignIn::Present(saved) => {
                let seen = engine
                    .credentials
                    .change(|stored| stored.saw_sign_in(&self.settings, &saved.fingerprint()).clone());
                (seen, saved)
            }
            SignIn::Absent => return Err(Trouble::not_signed_in()),
            SignIn::Unclear(cause) => return self.stored_client_token(engine, &cause),
            SignIn::NoFile => {
                let cause = format!("T3's saved sign-in is no longer in {}.", self.settings.home.display());
                return self.stored_client_token(engine, &cause);
            }
        };
        if std::mem::replace(&mut self.fingerprint, record.fingerprint) != self.fingerprint {
            self.drop_tokens();
        }
        if let Some(token) = record.client_token {
            return Ok(token);
        }
        let token = match saved
            .unpack()
            .map_err(|error| Trouble { state: ConnectState::Unreadable, error })?
        {
            Unpacked::Token(token) => token,
            Unpacked::Sealed(sealed) => {
                engine.keychain.open_quietly(sealed).await.map_err(|obstacle| match obstacle {
                    _ if record.ended => Trouble::ended(),
                    Obstacle::NeedsPermission | Obstacle::Locked if record.refused => Obstacle::Denied.into(),
                    obstacle => obstacle.into(),
                })?
            }
        };
        engine.credentials.change(|stored| {
            let record = stored.saw_sign_in(&self.settings, &self.fingerprint);
            (record.client_token, record.refused) = ((!record.ended).then(|| token.clone()), false);
        });
        Ok(token)
    }

    /// The sign-in that was last unlocked, for when T3's own cannot be read.
    fn stored_client_token(&mut self, engine: &Engine, cause: &str) -> Result<String, Trouble> {
        let record = engine.credentials.read(|stored| stored.account(&self.settings).cloned());
        let known = record.and_then(|record| Some((record.client_token?, record.fingerprint)));
        let message = format!("{cause} Sign in to T3 again, or update t3threads.");
        let error = Error::new(Code::NativeAuthFormat, message);
        let (token, fingerprint) = known.ok_or(Trouble { state: ConnectState::Unreadable, error })?;
        self.fingerprint = fingerprint;
        Ok(token)
    }
}
