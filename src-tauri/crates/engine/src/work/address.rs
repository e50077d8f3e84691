//! How stored work names a thread, and finds its machine again later.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use t3threads_api::{
    Code, Error,
    caller::Caller,
    config::{BY_ID, LOCAL},
};
use t3threads_t3::Connection;

use crate::{
    Engine,
    fleet::roster::Listed,
    link::{Health, Link},
    lookup,
    machine::Machine,
};

/// An editor can take the configuration away for a moment, so a machine must stay out of it this long.
const REMOVAL_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    /// The machine's name when the work was stored. It counts only while nothing else is known.
    pub name: String,
    /// The home or URL that the name stood for.
    pub place: Option<String>,
    /// Unset until the machine has answered once.
    pub environment_id: Option<String>,
    pub thread: String,
}

pub enum Location {
    Live(Arc<Machine>, Arc<Connection>),
    Connecting,
    Down(Error),
    /// It will not be reached unless the user does something.
    Lost(Error),
}

impl Address {
    pub fn on(name: &str, link: &Link, thread: &str) -> Self {
        let environment_id = link.id_for_work();
        Self { name: name.into(), place: Some(link.place.address()), environment_id, thread: thread.into() }
    }

    pub fn reference(&self) -> String {
        lookup::reference(&self.name, &self.thread)
    }

    pub fn same_machine(&self, other: &Self) -> bool {
        match (&self.environment_id, &other.environment_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ if self.place.is_some() && other.place.is_some() => self.place == other.place,
            _ => self.name == other.name,
        }
    }

    pub fn same_thread(&self, other: &Self) -> bool {
        self.thread == other.thread && self.same_machine(other)
    }

    /// The machine's name in every t3threads, if its id is known.
    pub fn universal_name(&self) -> String {
        self.environment_id.as_ref().map_or(self.name.clone(), |id| format!("{BY_ID}{id}"))
    }

    /// The same thread, by a name that means its machine on the one that `reader` is on.
    pub fn portable(&self, reader: &Self) -> Self {
        Self {
            name: if self.same_machine(reader) { LOCAL.into() } else { self.universal_name() },
            ..self.clone()
        }
    }

    pub fn is_on_this_computer(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.starts_with('/'))
    }

    /// Our own names for machines hold only on this computer.
    pub fn as_named_for(&self, reader: Option<&Self>) -> Self {
        let is_elsewhere = |reader: &&Self| reader.place.is_some() && !reader.is_on_this_computer();
        reader.filter(is_elsewhere).map_or_else(|| self.clone(), |reader| self.portable(reader))
    }

    /// `surroundings` are those of the caller who asked for the work. It reads no file, so it may run under the
    /// ledger's lock.
    pub fn locate(&self, engine: &Arc<Engine>, surroundings: &Caller) -> Location {
        if engine.clock.was_set() {
            return Location::Connecting;
        }
        let known = self.environment_id.as_ref().and_then(|id| engine.loaded(id));
        // Work that was meant for a copy of the machine must not go to the original, which has the same id.
        let is_for_copy = known
            .as_ref()
            .zip(self.place.as_ref())
            .is_some_and(|(machine, place)| machine.mirror().facts.identity.is_copy(place));
        if let Some(machine) = known.filter(|_| !is_for_copy)
            && let Some(connection) = machine.live()
        {
            return Location::Live(machine, connection);
        }
        let links = match engine.known_links(surroundings) {
            Some(Ok(links)) => links,
            Some(Err(error)) if error.code == Code::ConfigNotFound => return self.lost(engine, error),
            Some(Err(error)) => return Location::Down(error),
            // The engine has just started, and is about to read this caller's configuration.
            None => return Location::Connecting,
        };
        let find = |fits: &dyn Fn(&Listed, &Link) -> bool| {
            links.kept.iter().find(|(listed, link)| fits(listed, link))
        };
        let is_ours = |id: Option<String>| !is_for_copy && id.is_some() && id == self.environment_id;
        // A place that can only lead to another machine is not worth waiting for.
        let may_be_ours =
            |link: &Link| self.environment_id.is_none() || link.place.environment_id().is_none();
        let link = find(&|_, link| is_ours(link.environment_id()))
            .or_else(|| {
                find(&|_, link| {
                    (is_for_copy || may_be_ours(link)) && Some(link.place.address()) == self.place
                })
            })
            .or_else(|| find(&|listed, link| may_be_ours(link) && listed.answers_to(&self.name)));
        let found = link.map(|(_, link)| (link.health(), link.machine()));
        let error = match found {
            Some((Health::Live(connection), Some(machine))) if self.environment_id.is_none() => {
                return Location::Live(machine, connection);
            }
            Some((Health::Live(_), machine))
                if machine
                    .as_ref()
                    .is_some_and(|machine| Some(&machine.id) != self.environment_id.as_ref()) =>
            {
                Error::new(
                    Code::EnvironmentMismatch,
                    format!("{} is now another T3 than the one that has this thread.", self.name),
                )
            }
            Some((health, _)) => {
                return if let Health::Down(error) = health {
                    Location::Down(error)
                } else {
                    Location::Connecting
                };
            }
            None => {
                let is_this =
                    |listed: &&Listed| is_ours(listed.environment_id.clone()) || listed.name == self.name;
                match (links.left_out.iter().find(is_this), links.gap) {
                    (Some(listed), _) => listed.exclusion(),
                    // Work from the Node program can name a machine that T3 Connect has yet to list.
                    (None, Some(gap)) if self.place.is_none() => return Location::Down(gap),
                    (None, _) => {
                        let message = format!(
                            "The machine {} is no longer in config.json, paired or linked.",
                            self.name
                        );
                        Error::new(Code::EnvironmentNotFound, message)
                    }
                }
            }
        };
        if let Some(error) =
            self.environment_id.as_ref().and_then(|id| engine.credentials.undecoded_access(id))
        {
            return Location::Down(error);
        }
        // It may have a new name and a new address, and not have answered there yet.
        if links.kept.iter().any(|(_, link)| matches!(link.health(), Health::Connecting(_))) {
            return Location::Connecting;
        }
        self.lost(engine, error)
    }

    fn lost(&self, engine: &Engine, error: Error) -> Location {
        let mut lost = engine.work.lost_since.lock();
        let (since, last_asked) =
            lost.entry(self.universal_name()).or_insert((Instant::now(), Instant::now()));
        // Work asks every few seconds. After a longer gap, the machine was back in between.
        if std::mem::replace(last_asked, Instant::now()).elapsed() > REMOVAL_GRACE * 2 {
            *since = Instant::now();
        }
        if since.elapsed() < REMOVAL_GRACE { Location::Down(error) } else { Location::Lost(error) }
    }
}
