//! Names from T3 that t3threads does not know. They show that T3 has moved on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The versions of T3 that the contract suite is run against.
pub const TESTED_WITH: &str = "0.0.42 (protocol 1) and the August 2026 pre-release of protocol 2";

const LONGEST_NAME: usize = 48;

/// The engine stores it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unrecognised {
    Status(String),
    Request(String),
    Event(String),
}

/// These names are shown in reports that must hold no thread text, so only an identifier is kept.
fn identifier(name: &str) -> String {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_identifier = (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_allowed);
    if is_identifier { name.into() } else { "(unnamed)".into() }
}

impl Unrecognised {
    pub(crate) fn status(name: &str) -> Self {
        Self::Status(identifier(name))
    }

    pub(crate) fn request(name: &str) -> Self {
        Self::Request(identifier(name))
    }

    pub(crate) fn event(name: &str) -> Self {
        Self::Event(identifier(name))
    }
}

impl fmt::Display for Unrecognised {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(name) => write!(formatter, "the status {name}"),
            Self::Request(name) => write!(formatter, "the request {name}"),
            Self::Event(name) => write!(formatter, "the event {name}"),
        }
    }
}

#[test]
fn only_an_identifier_is_kept() {
    assert_eq!(Unrecognised::event("thread.sparkled").to_string(), "the event thread.sparkled");
    for text in ["my secret plan", "", "\u{1b}[2J", &"x".repeat(LONGEST_NAME + 1)] {
        assert_eq!(Unrecognised::status(text).to_string(), "the status (unnamed)");
    }
}
