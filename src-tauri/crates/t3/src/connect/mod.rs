//! T3 Connect: from the desktop app's saved sign-in, through Clerk and the relay, to a machine's session.
//!
//! These are the single steps. The engine decides when to take them, and what to keep.

pub mod approval;
mod clerk;
mod relay;
mod saved;
mod service;

pub use clerk::{AccountToken, Clerk, ClerkSession, Standing};
pub use relay::{Linked, Listing, Relay, RelayToken};
pub use saved::{Saved, Sealed, SignIn, Unpacked, sign_in_files};
