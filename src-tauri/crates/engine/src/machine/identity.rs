//! Which server a machine's mirror belongs to, when a copy of T3's data has given several its id. Pure.

use serde::{Deserialize, Serialize};
use t3threads_api::Time;

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// The server process that was last followed.
    pub process: Process,
    /// The homes and URLs that are known to lead to the machine, in the order in which they first did.
    pub addresses: Vec<String>,
    /// The homes and URLs that were found to lead to another server with the same id.
    pub copies: Vec<String>,
}

/// What a server says of itself. See `Connection::ready_at` and `Connection::installation`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Process {
    pub ready_at: Option<Time>,
    pub installation: Option<String>,
}

impl Identity {
    pub fn is_known(&self, address: &str) -> bool {
        self.addresses.iter().any(|known| known == address)
    }

    pub fn is_copy(&self, address: &str) -> bool {
        self.copies.iter().any(|copy| copy == address)
    }

    /// Whether both addresses are known, and `address` led to the machine first.
    pub fn precedes(&self, address: &str, other: &str) -> bool {
        let rank = |address: &str| self.addresses.iter().position(|known| known == address);
        rank(address).zip(rank(other)).is_some_and(|(ours, theirs)| ours < theirs)
    }

    /// For a server that answers while no other is connected: the address of the machine that it must not
    /// replace, if any. `in_use` has the addresses that callers name. Once none of them is known to lead
    /// to the machine, the user has moved it.
    pub fn rival(&self, address: &str, process: &Process, in_use: &[String]) -> Option<String> {
        let is_same_process = process.ready_at.is_some() && process.ready_at == self.process.ready_at;
        let has_restarted = !self.is_copy(address) && process.installation == self.process.installation;
        if self.is_known(address) || is_same_process || has_restarted {
            return None;
        }
        self.addresses.iter().find(|known| in_use.contains(known)).cloned()
    }

    pub fn accept(&mut self, address: &str) {
        self.copies.retain(|copy| copy != address);
        if !self.is_known(address) {
            self.addresses.push(address.into());
        }
    }

    pub fn refuse(&mut self, address: &str) {
        self.addresses.retain(|known| known != address);
        if !self.is_copy(address) {
            self.copies.push(address.into());
        }
    }
}
