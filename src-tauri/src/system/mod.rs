//! The app's few dealings with the operating system.

pub mod awake;
pub mod command_link;
pub mod login;
#[cfg(target_os = "macos")]
pub mod macos;
pub mod shortcut;

use t3threads_api::{Error, Result};

/// Hands an address to the program that the user has chosen for its kind.
pub fn open(url: &str) -> Result<()> {
    tauri_plugin_opener::open_url(url, None::<&str>)
        .map_err(|error| Error::invalid(format!("No program opened the link: {error}.")))
}

/// Text and boxes gain nothing from OpenGL. Without it a window opens sooner, and where it is
/// emulated, lists scroll three times as fast. WebKit's setting for this comes too late.
///
/// Call it before any thread is started.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "WebKit reads this from the environment alone")]
pub fn draw_without_opengl() {
    const NAME: &str = "WEBKIT_DISABLE_DMABUF_RENDERER";
    if std::env::var_os(NAME).is_none() {
        // SAFETY: no other thread exists yet to read the environment.
        unsafe { std::env::set_var(NAME, "1") };
    }
}

/// Xlib frees its lock as a process exits, which crashes a thread of the toolkit that is still starting.
/// So no library gets to tidy up.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the standard library always runs the exit handlers")]
pub fn exit(code: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code) }
}

#[cfg(not(target_os = "linux"))]
pub use std::process::exit;
