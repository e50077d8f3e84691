//! Sets coding agents up for t3threads, in the homes that T3 runs them with, and checks the result.

mod agent;
mod check;
mod entry;
mod file;
mod homes;
mod note;
mod permissions;
mod plan;
mod probe;

pub use agent::{AGENTS, Agent};
pub use check::check;
pub use plan::{Plan, Wish, server_command};

/// The name of the MCP server, of the skill and of our program.
const NAME: &str = "t3threads";

/// Why a file is left alone, worded to follow its name.
type Cause = Box<dyn std::error::Error + Send + Sync>;
