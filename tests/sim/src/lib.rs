//! A simulated T3 Code server that speaks orchestration protocols 1 and 2 on loopback.
//!
//! One neutral state (`model`, `world`) is changed by `commands` and the scripted `agent`, rendered
//! to either protocol by `wire`, and served by `server`. [`Sim`] is the handle that tests hold.
//! [`Cloud`] stands in for the services behind T3 Connect.

mod agent;
mod auth;
pub mod cli;
mod clock;
mod cloud;
mod commands;
mod data;
mod dpop;
mod faults;
mod home;
mod model;
pub mod script;
mod server;
mod sim;
mod terminals;
mod turns;
mod wire;
mod world;

pub use auth::Session;
pub use cloud::{Cloud, CloudFaults};
pub use data::{NewThread, NewTurn};
pub use faults::{Faults, ServiceTime};
pub use sim::Sim;
pub use terminals::Terminal;
pub use world::{Arrival, Backup};

/// The orchestration protocol that a simulator speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    One,
    Two,
}

impl Protocol {
    pub const BOTH: [Protocol; 2] = [Protocol::One, Protocol::Two];

    fn server_version(self) -> &'static str {
        self.pick("0.0.42", "0.1.10")
    }

    /// Chooses the protocol 1 or the protocol 2 form of something.
    pub fn pick<T>(self, one: T, two: T) -> T {
        match self {
            Protocol::One => one,
            Protocol::Two => two,
        }
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
