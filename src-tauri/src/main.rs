//! The menu-bar app. It hosts the engine and shows what the engine decided.

mod agents;
mod app;
mod attending;
mod banners;
mod bridge;
mod glance;
mod hosting;
mod kept;
mod setup;
mod system;
mod tray;
mod windows;

use std::{fs, process::ExitCode, sync::Arc, time::Duration};

use clap::{Parser, ValueEnum};
use t3threads_api::{desk::shell::View, login, paths::StateDir};
use tauri::{Manager, RunEvent};

use crate::app::App;

/// The t3threads menu-bar app
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Start with no window, as at login
    #[arg(long)]
    background: bool,
    /// Open the desktop window
    #[arg(long, conflicts_with = "background")]
    window: bool,
    /// How many seconds a closed tray window stays ready before its memory is freed
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    linger: u64,
    /// Change or show whether the app starts at login, and exit
    #[arg(long = login::APP_FLAG)]
    login_item: Option<LoginOrder>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LoginOrder {
    On,
    Off,
    Status,
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    system::draw_without_opengl();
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
    if let Some(order) = options.login_item {
        let outcome = match order {
            LoginOrder::Status => system::login::status(),
            _ => system::login::set(order == LoginOrder::On, &std::env::current_exe()?, &state),
        };
        println!("{}", serde_json::json!(outcome));
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    tauri::async_runtime::set(runtime.handle().clone());

    let builder = tauri::Builder::default()
        .plugin(tauri_plugin_clipboard_manager::init())
        .plugin(system::shortcut::plugin())
        .invoke_handler(tauri::generate_handler![bridge::call, bridge::subscribe])
        .on_menu_event(|handle, event| tray::chosen(&App::of(handle), event.id().as_ref()))
        .on_window_event(windows::changed);
    #[cfg(target_os = "macos")]
    let builder = system::macos::prepare(builder);
    #[cfg_attr(not(target_os = "macos"), expect(unused_mut))]
    let mut tauri = builder.build(tauri::generate_context!())?;
    #[cfg(target_os = "macos")]
    tauri.set_activation_policy(tauri::ActivationPolicy::Accessory);

    if !options.background {
        // Opened by hand, so helpers may start the app again.
        let _ = fs::remove_file(state.quit_marker());
    }
    // macOS starts a login item without arguments, so there a plain start opens no window.
    let window = options.window || (!options.background && cfg!(not(target_os = "macos")));
    let opening = hosting::Opening { by_hand: !options.background, view: window.then_some(View::Threads) };
    let app = Arc::new(App::new(tauri.handle().clone(), state, Duration::from_secs(options.linger)));
    tauri.manage(app.clone());
    let code = tauri.run_return(move |_, event| match event {
        RunEvent::Ready => drop(tauri::async_runtime::spawn(hosting::run(app.clone(), opening))),
        // A menu-bar app lives on without windows.
        RunEvent::ExitRequested { code: None, api, .. } => api.prevent_exit(),
        // A notch can hide the icon, so opening the app again is the way in.
        #[cfg(target_os = "macos")]
        RunEvent::Reopen { .. } => app.go(View::Threads.into()),
        // At a logout, macOS ends the app with no other warning.
        RunEvent::Exit => app.save(),
        _ => {}
    });
    system::exit(code)
}
