//! What the engine and its front ends agree on: commands, results, errors, paths and the socket.

pub mod agents;
pub mod caller;
pub mod client;
pub mod command;
pub mod commands;
pub mod config;
pub mod desk;
pub mod error;
pub mod input;
pub mod login;
pub mod model;
pub mod more;
pub mod paths;
pub mod prompt;
pub mod request;
pub mod text;
pub mod time;
pub mod wire;

pub use error::{Code, Error, Result};
pub use time::Time;

/// The version of every t3threads binary.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Shows an enum's variants by the names that they have in JSON.
macro_rules! display_as_serialized {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}
use display_as_serialized;
