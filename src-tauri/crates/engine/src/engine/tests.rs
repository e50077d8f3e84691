//! A panic or a failure stays where it happened.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use t3threads_api::{Code, Time, VERSION, caller::Caller, commands::MessageStatus, wire::Host};
use tempfile::TempDir;
use tokio::time::Instant;

use super::*;
use crate::work::parcel::Parcel;

async fn engine() -> (TempDir, Arc<Engine>) {
    let folder = tempfile::tempdir().unwrap();
    let state = StateDir::at(folder.path().into());
    let status = EngineStatus {
        pid: 0,
        socket: state.socket(),
        version: VERSION.into(),
        host: Host::Detached,
        path: Default::default(),
        started_at: Time::now(),
        connection: None,
    };
    (folder, Engine::open(state, status).await.unwrap())
}

#[tokio::test]
async fn a_write_that_panics_or_fails_is_undone_alone() {
    let (_folder, engine) = engine().await;
    let write = |place: &'static str, then: fn(&rusqlite::Connection) -> rusqlite::Result<()>| {
        engine.store.write(move |db| store::mirror::save_place(db, place, "m").and_then(|()| then(db)))
    };
    // The writer is held up, so that the others share one batch.
    let (release, held) = std::sync::mpsc::channel();
    let (_, panicked, failed, sound, ()) = tokio::join!(
        biased;
        engine.store.write(move |_| held.recv().or(Ok(()))),
        write("panicked", |_| panic!("on purpose")),
        write("failed", |db| db.execute_batch("no such statement")),
        write("sound", |_| Ok(())),
        async { release.send(()).unwrap() },
    );
    assert_eq!(
        (panicked.unwrap_err().code, failed.unwrap_err().code),
        (Code::InternalError, Code::StateUnusable)
    );
    sound.unwrap();
    assert!(write("alone", |_| panic!("on purpose")).await.is_err());
    assert!(engine.store.read::<()>(|_| panic!("on purpose")).await.is_err());
    let places = engine.store.read(store::mirror::places).await.unwrap();
    assert_eq!(places.into_keys().collect::<Vec<_>>(), ["sound"]);
}

#[tokio::test]
async fn a_task_that_panics_begins_anew() {
    let (_folder, engine) = engine().await;
    static RUNS: AtomicU32 = AtomicU32::new(0);
    engine.keep_running("a test", |engine| async move {
        assert!(RUNS.fetch_add(1, SeqCst) >= 2, "on purpose");
        engine.changes.announce();
    });
    let third = || (RUNS.load(SeqCst) == 3).then_some(());
    assert!(engine.changes.until(Instant::now() + Duration::from_secs(60), third).await.is_some());
}

#[tokio::test]
async fn a_delivery_that_panics_fails_its_message_and_is_not_sent_again() {
    let (_folder, engine) = engine().await;
    let sent = Parcel { text: Some("hello".into()), status: MessageStatus::Dispatching, ..Parcel::default() };
    let [first, second] = [sent, Parcel::default()].map(|parcel| engine.edit(|ledger| ledger.add(parcel)));
    work::deliver_alone(&engine, first, async { panic!("on purpose") }).await;
    let failed = engine.work.parcel(first).unwrap();
    assert!(failed.may_run && failed.error.as_ref().unwrap().code == Code::InternalError);
    assert_eq!(engine.work.ledger.lock().due(), [second]);
}

#[tokio::test]
async fn the_board_shows_a_mistake_in_the_configuration_and_its_correction_unasked() {
    let (folder, engine) = engine().await;
    let config = folder.path().join("settings/config.json");
    let caller =
        Caller { config: config.clone(), default_home: folder.path().join("t3"), ..Caller::default() };
    let mut board = crate::desk::Desk::open(engine.clone(), &caller).board(false);
    std::fs::create_dir(folder.path().join("settings")).unwrap();
    // No host runs here, so only the watcher can cause the file to be read.
    for (text, is_broken) in [("{", true), ("{}", false), ("[", true)] {
        std::fs::write(&config, text).unwrap();
        let shown = async {
            while board.surroundings.problem.is_some() != is_broken {
                board.wait().await;
                board.look().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(50), shown).await.expect(text);
    }
    engine.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_that_never_pause_do_not_let_the_write_ahead_log_grow() {
    let (_folder, engine) = engine().await;
    for _ in 0..4 {
        let store = engine.store.clone();
        let read = |db: &_| store::mirror::places(db).map(|_| std::thread::sleep(Duration::from_millis(40)));
        engine.spawn(async move { while store.read(read).await.is_ok() {} });
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let log = engine.state.path().join("t3threads.db-wal");
    for round in 0..100 {
        let megabyte = format!("{round:04}").repeat(1 << 18);
        engine.store.write(move |db| store::mirror::save_machine(db, "m", &megabyte)).await.unwrap();
        assert!(log.metadata().unwrap().len() < 40 << 20, "after {round} MB");
    }
    engine.close().await;
}
