//! A clock that goes on while the computer sleeps, which `Instant` does not.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub fn uptime() -> Duration {
    // Darwin's CLOCK_MONOTONIC counts sleep; Linux's does not.
    #[cfg(target_os = "macos")]
    let now = clock_gettime(ClockId::Monotonic);
    #[cfg(not(target_os = "macos"))]
    let now = clock_gettime(ClockId::Boottime);
    now.try_into().unwrap_or_default()
}
