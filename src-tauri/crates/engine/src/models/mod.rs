//! Asking models about threads. Nothing here runs unless the user has asked for it.

pub mod cache;
pub mod card;
mod claude;
mod codex;
mod codex_home;
pub mod jev;
pub mod key;
mod program;
pub mod questions;
pub mod tasks;
pub mod text;

use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};

use crate::gates::Gates;

/// How many model programs run at once, and how many requests one command has under way.
pub const AT_ONCE: usize = 8;

pub struct Models {
    /// By question: held while it is being answered.
    asking: Gates,
    programs: Semaphore,
    /// When Jev may next be asked.
    jev_free_at: Mutex<Instant>,
}

impl Default for Models {
    fn default() -> Self {
        Self {
            asking: Gates::default(),
            programs: Semaphore::new(AT_ONCE),
            jev_free_at: Instant::now().into(),
        }
    }
}
