//! Who a message is from, and the header that tells its reader so.
//!
//! T3 shows every message from a client as the user's own. The header is the only attribution.

use serde::{Deserialize, Serialize};
use serde_json::json;
use t3threads_api::text;

use super::address::Address;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sender {
    Agent {
        address: Address,
        title: String,
    },
    /// An agent or a gateway client whose thread is not known. It can only start threads.
    UnknownAgent,
    External(String),
    User,
    /// A watcher's wake-up, or a report of a failure.
    #[default]
    Ourselves,
}

impl Sender {
    pub fn address(&self) -> Option<&Address> {
        if let Self::Agent { address, .. } = self { Some(address) } else { None }
    }

    pub fn compose(&self, to: &Address, prompt: &str) -> String {
        self.with_header(to, "Reply", prompt)
    }

    /// A new thread's task. Whoever started the thread reads its last message, so no reply is asked for.
    pub fn compose_task(&self, to: &Address, prompt: &str) -> String {
        self.with_header(to, "Report in your last message. Only to ask a question", prompt)
    }

    /// `reply` introduces the command that reaches a sending thread.
    fn with_header(&self, to: &Address, reply: &str, prompt: &str) -> String {
        match self {
            Self::Agent { address, title } => {
                let beside = address.same_machine(to);
                let machine = address.portable(to).name;
                let reply_to = format!("{machine}:{}", address.thread).replace('\'', r"'\''");
                let hint =
                    format!("\nDirect-only: replace {machine} with your configured name for that machine.");
                format!(
                    "[t3threads agent message: {}; not the user]\n\
                     {reply}: t3threads send '{reply_to}' --caller YOUR_THREAD_REF --prompt-file REPLY_FILE{}\n\n{prompt}",
                    json!(text::inert(if title.is_empty() { &address.thread } else { title })),
                    if beside { "" } else { &hint },
                )
            }
            Self::UnknownAgent => {
                format!("[t3threads agent message: sender unknown; not the user]\n\n{prompt}")
            }
            Self::External(name) => format!(
                "[t3threads external message: {} (unverified caller)]\nSource and reply instructions below.\n\n{prompt}",
                json!(text::inert(name))
            ),
            Self::User | Self::Ourselves => prompt.into(),
        }
    }
}
