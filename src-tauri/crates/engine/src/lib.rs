//! The resident engine: a live copy of every machine's threads, and the commands that use it.

mod changes;
mod commands;
mod credentials;
mod decode;
pub mod desk;
mod engine;
mod feed;
mod fleet;
mod gates;
mod git;
mod heap;
pub mod host;
mod link;
mod lookup;
mod machine;
mod models;
mod overlap;
mod project;
mod server;
pub mod status;
mod store;
mod work;

pub use engine::Engine;
pub use feed::Feed;
pub use heap::return_free_memory;
pub use t3threads_t3::login_shell;
