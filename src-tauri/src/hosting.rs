//! Running the engine inside the app, for as long as the app lives.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use t3threads_api::{
    Result,
    caller::Caller,
    commands::Events,
    paths::{self, StateDir},
    wire::Host,
};
use t3threads_engine::{
    Engine, Feed,
    host::{self, CancellationToken},
    login_shell,
};
use tauri::AppHandle;

use crate::{glance::Glance, tray::Tray};

pub struct Hosting {
    state: StateDir,
    quit: CancellationToken,
    relaunch: AtomicBool,
    /// Our own file, and when it had been written as of our start.
    program: PathBuf,
    built: Option<SystemTime>,
}

impl Hosting {
    pub fn new(state: StateDir) -> Self {
        let program = env::current_exe().unwrap_or_default();
        Self {
            state,
            quit: CancellationToken::new(),
            relaunch: AtomicBool::new(false),
            built: modified(&program),
            program,
        }
    }

    pub fn start(self: &Arc<Self>, app: &AppHandle) {
        let (hosting, app) = (self.clone(), app.clone());
        tauri::async_runtime::spawn(async move {
            // The icon appears only once we own the engine, so a second copy of the app never shows.
            let mut tray = None;
            let started = |engine| {
                let tray = tray.get_or_insert_with(|| Arc::new(Tray::new(&app, hosting.clone()))).clone();
                tokio::spawn(hosting.clone().attend(engine, tray));
            };
            match host::run(&hosting.state, Host::App, hosting.quit.clone(), started).await {
                Ok(_) if hosting.relaunch.load(Relaxed) => app.request_restart(),
                Ok(_) => app.exit(0),
                Err(error) => {
                    eprintln!("t3threads-app: {error}");
                    // Opened from Finder, the menu is the only place where anyone can read why.
                    let tray = tray.unwrap_or_else(|| Arc::new(Tray::new(&app, hosting.clone())));
                    tray.show(Glance::failed(&error).menu());
                    hosting.quit.cancelled().await;
                    app.exit(1);
                }
            }
        });
    }

    /// From now on helpers start a headless engine, until the user opens the app again.
    pub fn quit_for_user(&self) {
        if let Err(error) = paths::open_private(&self.state.quit_marker()) {
            tracing::warn!("{error}");
        }
        self.quit.cancel();
    }

    async fn attend(self: Arc<Self>, engine: Arc<Engine>, tray: Arc<Tray>) {
        let updated = async {
            // A newer helper may just be another install. Only a new file of our own helps.
            loop {
                engine.outdated.notified().await;
                if modified(&self.program).is_some_and(|now| Some(now) != self.built) {
                    break;
                }
            }
        };
        tokio::select! {
            outcome = follow(&engine, &tray) => if let Err(error) = outcome {
                tray.show(Glance::failed(&error).menu());
            },
            () = updated => {
                self.relaunch.store(true, Relaxed);
                self.quit.cancel();
            }
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// Keeps the tray current until the engine stops.
async fn follow(engine: &Arc<Engine>, tray: &Tray) -> Result<()> {
    let login = login_shell::variables().await;
    let caller = Caller::from_variables(None, None, |name| {
        paths::variable(name).or_else(|| login.get(name).cloned())
    })?;
    engine.adopt(&caller);
    let (mut feed, mut events) = loop {
        match Feed::open(engine, &caller, Events { state: true, ..Events::default() }, false).await {
            Ok(opened) => break opened,
            Err(error) => tray.show(Glance::failed(&error).menu()),
        }
        // The configuration is broken. The engine announces when that changes.
        if !engine.changed().await {
            return Ok(());
        }
    };
    let mut glance = Glance::default();
    loop {
        events.into_iter().for_each(|event| glance.apply(event.change));
        tray.show(glance.menu());
        let Some(next) = feed.next().await else { return Ok(()) };
        events = next;
    }
}
