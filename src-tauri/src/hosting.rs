//! Running the engine inside the app, for as long as the app lives.

use std::{
    fs,
    path::Path,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use t3threads_api::{
    caller::Caller,
    client,
    desk::shell::View,
    paths,
    wire::{self, Host},
};
use t3threads_engine::{
    Engine,
    desk::Desk,
    host::{self, CancellationToken, Ending},
    login_shell,
};
use tokio::{process::Command, time::Instant};

use crate::{app::App, attending, banners, glance, system, tray::Tray};

/// How the app was opened.
#[derive(Clone, Copy)]
pub struct Opening {
    pub by_hand: bool,
    pub view: Option<View>,
}

pub async fn run(app: Arc<App>, opening: Opening) {
    let (built, updated) = (modified(&app.program), CancellationToken::new());
    // Nothing shows until we own the engine, so a second copy of the app is never seen.
    let shown = OnceLock::new();
    let tray = || shown.get_or_init(|| appear(&app, opening)).clone();
    let started = |engine: Arc<Engine>| {
        let (app, tray, updated) = (app.clone(), tray(), updated.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = serve(&app, &engine, &tray) => {}
                () = answer_summons(&app, &engine) => {}
                () = replaced(&app.program, built, &engine) => {
                    updated.cancel();
                    app.quit.cancel();
                }
            }
        });
    };
    let ending = host::run(&app.state, Host::App, app.quit.clone(), started).await;
    app.save();
    if shown.get().is_some() {
        banners::clear().await;
    }
    match ending {
        Ok(_) if updated.is_cancelled() => app.handle.request_restart(),
        Ok(ending) => {
            if ending == Ending::Displaced && opening.by_hand {
                let _ = client::control(&app.state.socket(), wire::SHOW).await;
            } else if app.has_backlog() && app.state.quit_marker().exists() {
                hand_over(&app).await;
            }
            app.handle.exit(0);
        }
        Err(error) => {
            eprintln!("t3threads-app: {error}");
            // Every command starts the app anew while no engine answers, and one icon is enough.
            let showing = host::lock(&app.state, "failure.lock", Instant::now()).await;
            if matches!(showing, Ok(None)) && !opening.by_hand {
                return app.handle.exit(1);
            }
            // Opened from Finder, the menu and the windows are the only places where anyone can read why.
            tray().show(glance::menu([].iter(), &glance::failure(&error)));
            app.desk.send_replace(Some(Err(error)));
            app.quit.cancelled().await;
            app.handle.exit(1);
        }
    }
}

fn appear(app: &Arc<App>, opening: Opening) -> Arc<Tray> {
    let first_run = !app.preferences.get().welcomed;
    app.preferences.change(|preferences| preferences.welcomed = true);
    if let Some(view) = first_run.then_some(View::Welcome).or(opening.view) {
        app.go(view.into());
    }
    // Before the icon, so that the shortcut works as soon as the app can be seen.
    let shortcut = system::shortcut::set(&app.handle, &app.preferences.get().shortcut);
    *app.shortcut_problem.lock() = shortcut.err().map(|error| error.message);
    let owner = app.clone();
    tokio::spawn(async move {
        tokio::join!(banners::clear(), owner.preferences.keep_saved(), owner.drafts.keep_saved());
    });
    Arc::new(Tray::new(app.clone()))
}

/// Returns when the engine stops.
async fn serve(app: &Arc<App>, engine: &Arc<Engine>, tray: &Tray) {
    let login = login_shell::variables().await;
    let caller =
        Caller::from_variables(None, None, |name| paths::variable(name).or_else(|| login.get(name).cloned()));
    let desk = caller.map(|caller| Desk::open(engine.clone(), &caller));
    app.desk.send_replace(Some(desk.clone()));
    match desk {
        Ok(desk) => attending::run(app, &desk, tray).await,
        Err(error) => tray.show(glance::menu([].iter(), &glance::failure(&error))),
    }
}

async fn answer_summons(app: &Arc<App>, engine: &Engine) {
    loop {
        engine.summoned.notified().await;
        app.go(View::Threads.into());
    }
}

/// Returns once a newer helper has called and our own file has changed. The helper alone may just
/// be another install.
async fn replaced(program: &Path, built: Option<SystemTime>, engine: &Engine) {
    loop {
        engine.outdated.notified().await;
        if modified(program).is_some_and(|now| Some(now) != built) {
            return;
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// Leaves what is undelivered to a headless engine.
async fn hand_over(app: &App) {
    let mut helper = Command::new(app.helper());
    let outcome = helper.args(["service", "start"]).stdin(Stdio::null()).stdout(Stdio::null()).status().await;
    if !outcome.as_ref().is_ok_and(|status| status.success()) {
        tracing::warn!(
            "cannot start a headless engine, so pending work waits for the next command: {outcome:?}"
        );
    }
}
