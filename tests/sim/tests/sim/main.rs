//! Checks the simulator against recordings of real servers, and tests the rest of it directly.

mod access;
mod agent;
mod client;
mod differences;
mod faults;
mod reads;
mod release;
mod replay;
mod shape;
mod stream;
