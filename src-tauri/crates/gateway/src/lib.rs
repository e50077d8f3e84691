//! The commands as other programs see them: MCP tools, HTTP routes and their OpenAPI description.
//!
//! Every client here has an agent's rights, whichever way it came in.

mod guard;
mod http;
mod mcp;
mod offer;
mod openapi;
mod paced;
mod paging;
mod reply;

pub use guard::serve_port;
pub use http::answer;
pub use mcp::serve_stdio;
pub use reply::refuse;
use serde_json::{Map, Value, value::RawValue};
use t3threads_api::{Result, caller::Caller, wire::Progress};

/// The way to the engine, for one caller.
pub trait Backend: Send + Sync + 'static {
    fn caller(&self) -> Result<Caller>;

    fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        on_progress: impl FnMut(Progress) + Send,
    ) -> impl Future<Output = Result<Box<RawValue>>> + Send;

    /// What `t3threads service status` gives.
    fn service(&self) -> impl Future<Output = Result<Box<RawValue>>> + Send;
}
