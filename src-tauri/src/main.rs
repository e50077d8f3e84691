//! The menu-bar app. It hosts the engine and shows what the engine decided.

mod glance;
mod hosting;
mod tray;

use std::{fs, process::ExitCode, sync::Arc};

use clap::Parser;
use t3threads_api::paths::StateDir;
use tauri::RunEvent;

use crate::hosting::Hosting;

/// The t3threads menu-bar app
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Start with no window, as at login
    #[arg(long)]
    background: bool,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("t3threads-app: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<(), Box<dyn std::error::Error>> {
    let state = StateDir::from_environment()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    tauri::async_runtime::set(runtime.handle().clone());

    let builder = tauri::Builder::default();
    #[cfg(target_os = "macos")]
    let builder = builder.activate_ignoring_other_apps(false);
    #[cfg_attr(not(target_os = "macos"), expect(unused_mut))]
    let mut app = builder.build(tauri::generate_context!())?;
    #[cfg(target_os = "macos")]
    app.set_activation_policy(tauri::ActivationPolicy::Accessory);

    if !options.background {
        // Opened by hand, so helpers may start the app again.
        let _ = fs::remove_file(state.quit_marker());
    }
    let hosting = Arc::new(Hosting::new(state));
    app.run(move |app, event| match event {
        RunEvent::Ready => hosting.start(app),
        // A menu-bar app lives on without windows.
        RunEvent::ExitRequested { code: None, api, .. } => api.prevent_exit(),
        _ => {}
    });
    Ok(())
}
