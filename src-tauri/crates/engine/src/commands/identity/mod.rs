//! Who is calling, and what they may do. `whoami`.

mod evidence;
mod process;
mod search;

use t3threads_api::{
    Code, Error, Result,
    caller::Kind,
    command::Handle,
    commands::{Identity, Whoami},
    config::{Config, Power},
    input::Text,
    model::Permission,
};

use self::process::UnderT3;
use super::Call;
use crate::{
    fleet::Fleet,
    lookup,
    work::{address::Address, sender::Sender},
};

/// The value of `caller` by which a script of the user's sends in their name.
const USER: &str = "user";

enum Origin<'a> {
    Person,
    /// It has no terminal, and no sign of an agent.
    Script,
    Agent(Option<UnderT3<'a>>),
}

impl Handle<Whoami> for Call {
    async fn handle(&self, _: Whoami) -> Result<Identity> {
        let (sender, source) = self.identify(&self.fleet().await?).await?;
        let (kind, reference, title) = match sender {
            Sender::Agent { address, title } => ("thread", Some(address.reference()), Some(title)),
            _ => ("user", None, None),
        };
        Ok(Identity { kind: kind.into(), reference, title, source: source.into() })
    }
}

impl Call {
    fn origin<'a>(&self, fleet: &'a Fleet) -> Origin<'a> {
        // Not every agent sets a variable, so whatever T3 itself started counts as one.
        match (process::under_t3(&self.caller, fleet), self.caller.kind) {
            (under_t3 @ Some(_), _) | (under_t3, Kind::Mcp | Kind::AgentShell) => Origin::Agent(under_t3),
            (None, Kind::Script) if !self.caller.signs.has_terminal => Origin::Script,
            (None, Kind::Script | Kind::Person) => Origin::Person,
        }
    }

    /// The caller that was left out, and how it was found.
    pub(super) async fn identify(&self, fleet: &Fleet) -> Result<(Sender, &'static str)> {
        match self.origin(fleet) {
            Origin::Person => Ok((Sender::User, "terminal")),
            Origin::Script => Err(Error::invalid(
                "Cannot tell who is calling: there is no terminal, and no sign of an agent. Send as yourself with \
                 --caller user, or as an integration with --external-caller NAME. Name a thread with --caller \
                 MACHINE:ID.",
            )),
            Origin::Agent(under_t3) => self.find_thread(fleet, under_t3.as_ref()).await,
        }
    }

    /// Whose words these are, for a command that goes ahead even if the agent's thread is not known.
    pub(super) async fn author(&self, fleet: &Fleet) -> Sender {
        match self.origin(fleet) {
            Origin::Person | Origin::Script => Sender::User,
            Origin::Agent(under_t3) => {
                let found = self.find_thread(fleet, under_t3.as_ref()).await;
                found.map_or(Sender::UnknownAgent, |(sender, _)| sender)
            }
        }
    }

    /// A thread that stored work can name even while its machine is away. Gives its title if known.
    pub(super) async fn address(
        &self,
        fleet: &Fleet,
        typed: &str,
        env: Option<&str>,
    ) -> Result<(Address, Option<String>)> {
        let (member, id) = lookup::split(fleet, typed, env)?;
        match self.thread(fleet, typed, env).await {
            Ok(found) => {
                let title =
                    found.machine.mirror().threads.get(&found.id).map(|entry| entry.row.title.clone());
                Ok((Address::on(&member.name, &member.link, &found.id), title))
            }
            Err(error)
                if matches!(
                    error.code,
                    Code::ThreadNotFound
                        | Code::EnvironmentMismatch
                        | Code::EnvironmentNotFound
                        | Code::AmbiguousThread
                ) =>
            {
                Err(error)
            }
            // The fault is that of a machine which we do not know, and not of this one.
            Err(error)
                if typed
                    .split_once(':')
                    .is_some_and(|(name, _)| fleet.named(name).err().as_ref() == Some(&error)) =>
            {
                Err(error)
            }
            // By the time that the machine is back, a prefix may name another thread or none.
            Err(mut error) if id.len() < lookup::SHORTEST_ID => {
                error.message +=
                    &format!(" No thread that begins with {id:?} is known there. Give its whole id.");
                Err(error)
            }
            Err(_) => Ok((Address::on(&member.name, &member.link, id), None)),
        }
    }

    pub(super) async fn sender(
        &self,
        fleet: &Fleet,
        caller: Option<&Text>,
        external: Option<&Text>,
    ) -> Result<Sender> {
        match (caller, external) {
            (Some(_), Some(_)) => Err(Error::invalid("Give either `caller` or `externalCaller`, not both.")),
            (None, Some(name)) => Ok(Sender::External(name.to_string())),
            (None, None) => Ok(self.identify(fleet).await?.0),
            (Some(caller), None) if caller.eq_ignore_ascii_case(USER) => match self.origin(fleet) {
                Origin::Person | Origin::Script => Ok(Sender::User),
                Origin::Agent(_) => Err(Error::new(
                    Code::UserOnly,
                    "An agent cannot send in the user's name. Leave out `caller`.",
                )),
            },
            (Some(caller), None) => {
                let (address, title) = self.address(fleet, caller, None).await?;
                Ok(Sender::Agent { address, title: title.unwrap_or_default() })
            }
        }
    }

    /// Less evidence is needed to refuse the user's powers than to name a thread. So an agent's shell in a
    /// working thread's checkout counts, even if it is not known to be that thread's.
    pub(super) async fn is_t3_agent(&self, fleet: &Fleet) -> bool {
        match self.origin(fleet) {
            Origin::Person | Origin::Script => false,
            Origin::Agent(None)
                if self.caller.kind == Kind::AgentShell && self.caller.thread_id.is_none() =>
            {
                self.confirm_here(fleet).await;
                self.working_threads(fleet).iter().any(|thread| thread.is_here)
            }
            Origin::Agent(_) => true,
        }
    }

    pub(super) async fn authorise(&self, fleet: &Fleet, power: Power) -> Result<()> {
        if Config::load(&self.caller)?.agents_may.contains(&power) || !self.is_t3_agent(fleet).await {
            return Ok(());
        }
        Err(user_only("This is for the user to do, not an agent.", power))
    }

    /// The widest permission that the caller may give a new thread, whatever the project's default is.
    pub(super) async fn permission_to_give(&self, fleet: &Fleet, author: &Sender) -> Permission {
        if self.authorise(fleet, Power::Permission).await.is_ok() {
            return Permission::FullAccess;
        }
        // The user may just have narrowed it.
        self.confirm_here(fleet).await;
        let own = || {
            let address = author.address()?;
            let machine = self.engine.loaded(address.environment_id.as_ref()?)?;
            let mode = machine.mirror().threads.get(&address.thread)?.row.runtime_mode.clone()?;
            serde_json::from_value(mode.into()).ok()
        };
        own().unwrap_or(Permission::ApprovalRequired)
    }
}

pub fn user_only(cause: &str, power: Power) -> Error {
    let message =
        format!("{cause} Ask them; they can also add \"{power}\" to `agents.allow` in config.json.");
    Error::new(Code::UserOnly, message)
}
