//! Runs a real T3 server for tests, cut off from the network, and talks to it as another client.

mod client;
pub mod network;
mod prerelease;
mod real;

pub use client::{Client, codex, new_id};
pub use real::{RealT3, Setup, git, pinned_t3, scripted_codex, write_script};
