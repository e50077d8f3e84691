//! Running an engine in a state directory, and beginning anew when its files are deleted or damaged.

mod claim;
mod log;

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use t3threads_api::{
    Code, Error, Result, Time, VERSION,
    paths::StateDir,
    wire::{EngineStatus, Host},
};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
pub use tokio_util::sync::CancellationToken;

use self::claim::{claim, released};
pub use self::claim::{is_newer, lock};
use crate::{
    Engine,
    engine::panics,
    server,
    store::{self, repair},
    work::rescue,
};

const REVIEW_INTERVAL: Duration = Duration::from_secs(2);
/// A fault that only looks like damage must not keep the engine restarting.
const REPAIR_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// Each client that waits holds a descriptor, and macOS allows 256 unless asked for more.
const DESCRIPTORS: u64 = 10_240;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Stopped,
    /// Another host has the engine.
    Displaced,
    /// Its files were deleted, and a host that nobody started on purpose had no work left.
    Orphaned,
    /// Its files were deleted or damaged, and the host begins anew. [`run`] never gives this.
    Renewing,
}

/// Hosts the engine until a signal, a `service stop` or `quit`. A supervised host that is displaced
/// waits for its turn; the others return. `started` runs for each engine that comes up.
pub async fn run(
    state: &StateDir,
    host: Host,
    quit: CancellationToken,
    mut started: impl FnMut(Arc<Engine>),
) -> Result<Ending> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, quit) = (signal(kind).map_err(Error::internal)?, quit.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| quit.cancel()) });
    }
    stretch_limits()?;
    let mut repair_from = Instant::now();
    loop {
        state.create()?;
        let Some(claimed) = quit.run_until_cancelled(claim(state, host)).await else {
            return Ok(Ending::Stopped);
        };
        let ending = match claimed? {
            Some(lock) => serve(state, host, lock, &quit, &mut repair_from, &mut started).await?,
            None => Ending::Displaced,
        };
        match (ending, host) {
            (Ending::Displaced, Host::Supervised) => {
                quit.run_until_cancelled(released(state)).await.transpose()?;
            }
            (Ending::Renewing, _) => {}
            _ => return Ok(ending),
        }
    }
}

fn stretch_limits() -> Result<()> {
    // Past a limit on file size, a write then fails as on a full disk, and does not end the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map_err(Error::internal)?);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    Ok(())
}

async fn serve(
    state: &StateDir,
    host: Host,
    lock: File,
    quit: &CancellationToken,
    repair_from: &mut Instant,
    started: impl FnOnce(Arc<Engine>),
) -> Result<Ending> {
    log::start(state)?;
    let socket = state.socket();
    let status = EngineStatus {
        pid: std::process::id(),
        socket: socket.clone(),
        version: VERSION.into(),
        host,
        path: std::env::current_exe().unwrap_or_default(),
        started_at: Time::now(),
        connection: None,
    };
    let engine = Engine::open(state.clone(), status).await?;
    // We hold the lock, so a socket that is there was left by an engine that died.
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).map_err(|error| unbindable(&socket, &error))?;
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600))
        .map_err(|error| Error::state(&socket, error))?;
    let inode = |path: &Path| fs::metadata(path).map(|file| file.ino()).ok();
    let database = state.database();
    let log = store::beside(&database, "-wal");
    let files = || [&socket, &database, &log, &state.path().join("engine.lock")].map(|path| inode(path));
    let ours @ [our_socket, our_database, ..] = files();
    tracing::info!("engine {VERSION} started ({host:?})");
    started(engine.clone());

    let (endings, mut ended) = mpsc::channel(1);
    let stop = engine.stop.clone();
    let server = axum::serve(listener, server::router(engine.clone(), endings));
    let server = tokio::spawn(server.with_graceful_shutdown(stop.cancelled_owned()).into_future());
    let review = async {
        // An engine that ran here before the folder was deleted may leave its work after we have begun.
        while files() == ours && !rescue::is_waiting(state) {
            let _ = panics::catch("reviewing the configuration", || engine.review());
            sleep(REVIEW_INTERVAL).await;
        }
    };
    let damage = async {
        engine.store.damage.cancelled().await;
        sleep_until(*repair_from).await;
    };
    let mut ending = tokio::select! {
        Some(ending) = ended.recv() => ending,
        () = quit.cancelled() => Ending::Stopped,
        () = review => Ending::Orphaned,
        () = damage => Ending::Renewing,
    };
    if inode(&socket) == our_socket {
        let _ = fs::remove_file(&socket);
    }
    let deleted = inode(&database) != our_database;
    engine.stop.cancel();
    // Lets short answers go out; a client that does not read holds nobody up.
    let _ = tokio::time::timeout(Duration::from_secs(1), server).await;
    engine.close().await;
    let has_work = !engine.work.ledger.lock().is_empty();
    let mended = if deleted && has_work {
        rescue::leave(state, &engine.work)
    } else if !deleted && engine.store.damage.is_cancelled() {
        *repair_from = Instant::now() + REPAIR_INTERVAL;
        rescue::leave(state, &engine.work).and_then(|()| repair::rebuild(&database, true))
    } else {
        Ok(())
    };
    if let Err(error) = mended {
        tracing::error!("cannot repair: {error}");
    }
    if ending == Ending::Orphaned && (host != Host::Detached || has_work || rescue::is_waiting(state)) {
        ending = Ending::Renewing;
    }
    tracing::info!("engine stopped ({ending:?})");
    drop(lock);
    Ok(ending)
}

fn unbindable(socket: &Path, error: &std::io::Error) -> Error {
    if error.kind() != std::io::ErrorKind::PermissionDenied {
        return Error::state(socket, error);
    }
    let message = format!(
        "This process may not create {}: {error}. Start t3threads outside the sandbox.",
        socket.display()
    );
    Error::new(Code::SocketForbidden, message)
}
