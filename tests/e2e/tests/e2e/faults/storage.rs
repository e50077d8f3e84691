//! A disk that is full, files that are deleted or damaged, and a database from an earlier version.

use std::{fs, io::Write, os::unix::fs::MetadataExt};

use fastrand::Rng;
use rusqlite::Connection;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use super::{Backlog, seeds, size, transcript};
use crate::{Scene, assert_mentions, each};

const PAGE: usize = 8192;

/// No file of the engine's can be written beyond so many bytes, as on a full or read-only disk.
#[cfg(target_os = "linux")]
fn limit_files(user: &User, bytes: Option<u64>) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let engine = Pid::from_raw(user.engine_pid().unwrap());
    prlimit(engine, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_new_work_keeps_the_old_and_heals() {
    use crate::sending;

    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let (other, backlog) = (scene.thread("other"), Backlog::new(&scene));
        let engine = user.engine_pid();
        limit_files(user, Some(0));
        let watch = ["watch", "--events-only", "--condition", "changed", "--threads", &other];
        for arguments in
            [&sending(&backlog.busy, "refused", &["--enqueue"])[..], &sending(&other, "refused", &[]), &watch]
        {
            assert_mentions(&user.fail(arguments, "STATE_UNUSABLE"), &["free disk space"]);
        }
        // This one was promised before, so a repeat of its request must not take it back.
        scene.send(&backlog.busy, "second", &["--enqueue", "--request-id", "second"]);
        t3.finish(&backlog.busy, "over");
        t3.add_turn(&other, "more", "written later");
        assert_eq!(scene.titles(&["list"]), ["busy", "other", "parent"]);
        eventually("it says why", || {
            user.run(&["queued"])["messages"][0]["error"]["code"] == "STATE_UNUSABLE"
        });
        assert!(t3.arrivals().is_empty(), "sent before it was on disk");

        limit_files(user, None);
        backlog.arrives(&scene, &[]);
        assert_eq!((user.engine_pid(), scene.received(&other)), (engine, vec![]));
        assert_eq!(transcript(user, &other).unwrap()[3], "written later");
    }
}

#[test]
fn an_engine_that_cannot_write_as_it_starts_says_so_and_harms_nothing() {
    let scene = Scene::new(Protocol::Two);
    let (user, backlog) = (&scene.user, Backlog::new(&scene));
    user.kill_engine();
    let mut limited = user.program("sh");
    limited.args(["-c", "ulimit -f 0; exec \"$0\" list --json"]).arg(t3threads_e2e::binary("t3threads"));
    assert_mentions(
        &User::outcome(&mut limited).unwrap_err().to_string(),
        &["STATE_UNUSABLE", "free disk space"],
    );
    user.run(&["service", "start"]);
    backlog.arrives(&scene, &[]);
}

#[test]
fn work_outlives_the_deletion_of_any_of_the_engines_files() {
    std::thread::scope(|scope| {
        for name in ["engine.sock", "engine.lock", "t3threads.db", "t3threads.db-wal", ""] {
            scope.spawn(move || {
                let scene = Scene::new(Protocol::Two);
                let (backlog, state) = (Backlog::new(&scene), scene.user.state());
                let log = || fs::read_to_string(state.join("engine.log")).unwrap_or_default();
                match name {
                    "" => fs::rename(&state, scene.user.path("trash")).unwrap(),
                    _ => fs::remove_file(state.join(name)).unwrap(),
                }
                eventually(name, || {
                    log().split_once("Renewing").is_some_and(|(_, then)| then.contains("started"))
                });
                // It is on disk again, and not only in memory.
                scene.user.kill_engine();
                scene.user.run(&["service", "start"]);
                backlog.arrives(&scene, &[]);
            });
        }
    });
}

#[test]
fn an_engine_that_began_in_a_deleted_folder_takes_up_the_old_ones_work_first() {
    use rustix::process::{Pid, Signal, kill_process};

    let scene = Scene::new(Protocol::One);
    let (user, backlog) = (&scene.user, Backlog::new(&scene));
    let old = Pid::from_raw(user.engine_pid().unwrap()).unwrap();
    kill_process(old, Signal::STOP).unwrap();
    fs::remove_dir_all(user.state()).unwrap();
    let sent = User::outcome(&mut user.json(&crate::sending(&backlog.busy, "third", &["--enqueue"])));
    kill_process(old, Signal::CONT).unwrap();
    sent.unwrap();
    eventually("all three are queued", || user.run(&["queued"])["messages"].as_array().unwrap().len() == 3);
    backlog.arrives(&scene, &["third"]);
}

/// A stopped engine's database with some threads, one that only we still have, and a backlog.
fn furnished() -> (Scene, Backlog, String) {
    let scene = Scene::new(Protocol::One);
    let archived = scene.thread("keepsake");
    for number in 0..8 {
        let thread = scene.thread(&format!("thread {number}"));
        (0..4).for_each(|_| scene.t3.add_turn(&thread, "go", &"many words ".repeat(300)));
    }
    scene.user.run(&["search", "words"]);
    scene.t3.archive(&archived);
    eventually("it is archived", || scene.titles(&["list"]).len() == 8);
    let backlog = Backlog::new(&scene);
    scene.user.run(&["service", "stop"]);
    (scene, backlog, archived)
}

/// Overwrites the pages that `choose` takes from those of the tables and indexes that fit a condition.
fn damage(user: &User, tables: &str, rng: &mut Rng, choose: impl Fn(&mut Rng, &[u8]) -> bool) {
    let path = user.state().join("t3threads.db");
    let sql = format!("SELECT pageno FROM dbstat JOIN sqlite_schema USING (name) WHERE {tables}");
    let db = Connection::open(&path).unwrap();
    let pages: Vec<u32> =
        db.prepare(&sql).unwrap().query_map([], |row| row.get(0)).unwrap().flatten().collect();
    drop(db);
    let mut bytes = fs::read(&path).unwrap();
    for page in pages {
        let page = &mut bytes[(page as usize - 1) * PAGE..][..PAGE];
        if choose(rng, page) {
            rng.fill(page);
        }
    }
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn is_sound(scene: &Scene) {
    let Scene { user, t3, .. } = scene;
    for thread in t3.thread_ids().iter().filter(|thread| t3.row(thread)["archivedAt"].is_null()) {
        let said = || t3.messages(thread).into_iter().map(|(_, text)| text).collect();
        eventually("the same messages", || transcript(user, thread) == Some(said()));
    }
    eventually("a search is complete", || {
        let found = User::outcome(&mut user.json(&["search", "many words", "--limit", "100"]));
        found.is_ok_and(|found| found["complete"] == true && each(&found, "matches", "title").len() == 32)
    });
}

#[test]
fn a_damaged_mirror_is_repaired_with_the_work_and_the_archived_threads() {
    let (scene, backlog, archived) = furnished();
    let holds = |page: &[u8], text: &str| String::from_utf8_lossy(page).contains(text);
    let tables = "tbl_name = 'messages' AND pagetype = 'leaf' OR tbl_name LIKE 'trigrams%'";
    damage(&scene.user, tables, &mut Rng::with_seed(1), |_, page| !holds(page, "keepsake"));
    // The command that meets the damage is answered by the next engine.
    let thread = &scene.t3.thread_ids()[1];
    assert_eq!(transcript(&scene.user, thread).unwrap().len(), 10);
    is_sound(&scene);
    assert_eq!(transcript(&scene.user, &archived).unwrap(), ["About keepsake", "Finished keepsake"]);
    backlog.arrives(&scene, &[]);
    assert_mentions(&fs::read_to_string(scene.user.state().join("engine.log")).unwrap(), &["repaired"]);
}

#[test]
fn random_damage_outside_the_outbox_is_repaired() {
    for seed in seeds().flat_map(|seed| (0..size(3, 20)).map(move |round| seed * 100 + round)) {
        println!("seed {seed}");
        let (scene, backlog, _) = furnished();
        let tables = "tbl_name NOT IN ('outbox', 'watchers')";
        let (mut rng, rarity) = (Rng::with_seed(seed), 2 + seed % 20);
        if seed % 3 == 0 {
            // The first pages hold the schema and the top of each table, and so all of a short outbox.
            let file =
                fs::OpenOptions::new().write(true).open(scene.user.state().join("t3threads.db")).unwrap();
            file.set_len(rng.u64(40 * PAGE as u64..file.metadata().unwrap().len())).unwrap();
        } else {
            damage(&scene.user, tables, &mut rng, |rng, _| rng.u64(..rarity) == 0);
        }
        is_sound(&scene);
        backlog.arrives(&scene, &[]);
    }
}

#[test]
fn an_outbox_that_cannot_be_read_is_explained_and_not_replaced() {
    let (scene, ..) = furnished();
    damage(&scene.user, "name = 'outbox'", &mut Rng::with_seed(1), |_, _| true);
    let database = scene.user.state().join("t3threads.db");
    for bytes in [fs::read(&database).unwrap(), vec![b'x'; PAGE]] {
        fs::write(&database, &bytes).unwrap();
        let inode = database.metadata().unwrap().ino();
        assert_mentions(&scene.user.fail(&["list"], "STATE_UNUSABLE"), &["cannot be read", "Move it aside"]);
        assert_eq!(database.metadata().unwrap().ino(), inode);
    }
}

#[test]
fn a_running_engine_replaces_a_database_that_is_beyond_reading() {
    let (scene, backlog, _) = furnished();
    scene.user.run(&["list"]);
    let mut file = fs::OpenOptions::new().write(true).open(scene.user.state().join("t3threads.db")).unwrap();
    file.write_all(&vec![b'x'; file.metadata().unwrap().len() as usize]).unwrap();
    is_sound(&scene);
    backlog.arrives(&scene, &[]);
}

#[test]
fn a_repair_keeps_an_offline_machines_history_and_the_old_file_until_a_deletion() {
    let (scene, _, _) = furnished();
    let Scene { user, t3, .. } = &scene;
    t3.stop();
    let tables = "tbl_name LIKE 'trigrams%' OR tbl_name LIKE 'joints%' OR tbl_name = 'machines'";
    damage(user, tables, &mut Rng::with_seed(1), |_, _| true);
    let folder = user.state().join("damaged");
    eventually("all is found in the repaired file", || {
        let found = User::outcome(&mut user.json(&["search", "many words", "--limit", "100"]));
        folder.exists() && found.is_ok_and(|found| each(&found, "matches", "title").len() == 32)
    });
    let thread = &t3.thread_ids()[1];
    assert_eq!(transcript(user, thread).unwrap().len(), 10);
    assert!(user.files_holding("Finished thread 0").iter().any(|file| file.starts_with(&folder)));
    for path in User::tree(&folder) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    }

    t3.restart();
    is_sound(&scene);
    assert_mentions(&user.run(&["doctor"])["checks"].to_string(), &[folder.to_str().unwrap()]);
    t3.delete(thread);
    eventually("no file has the deleted thread", || !user.has_stored("Finished thread 0"));
}

#[test]
fn a_repair_keeps_the_messages_on_both_sides_of_a_damaged_page_and_then_fills_the_hole() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("long");
    for number in 0..40 {
        t3.add_turn(&thread, &format!("step {number}."), &"many words ".repeat(200));
    }
    let whole = transcript(user, &thread).unwrap();
    user.run(&["service", "stop"]);
    t3.stop();
    let tables = "name = 'messages' AND pagetype = 'leaf'";
    damage(user, tables, &mut Rng::with_seed(1), |_, page| String::from_utf8_lossy(page).contains("step 5."));
    let kept = transcript(user, &thread).unwrap();
    assert!((whole.len() - 10..whole.len()).contains(&kept.len()), "{}", kept.len());
    assert_eq!((kept.first(), kept.last()), (whole.first(), whole.last()));
    t3.restart();
    eventually("the hole is filled", || transcript(user, &thread).as_ref() == Some(&whole));
}

#[cfg(target_os = "linux")]
#[test]
fn a_last_commit_that_fails_is_logged() {
    let scene = Scene::new(Protocol::Two);
    let (user, backlog) = (&scene.user, Backlog::new(&scene));
    // The log has room, and no page of the database fits.
    limit_files(user, Some(PAGE as u64));
    scene.t3.finish(&backlog.busy, "over");
    eventually("an edit is unsaved", || {
        user.run(&["queued"])["messages"][0]["error"]["code"] == "STATE_UNUSABLE"
    });
    user.run(&["service", "stop"]);
    let log = fs::read_to_string(user.state().join("engine.log")).unwrap();
    assert_mentions(&log, &["stopping with unsaved changes"]);
}
