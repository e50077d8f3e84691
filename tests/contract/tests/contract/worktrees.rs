//! An agent that was asked to work in a worktree runs there or nowhere, whatever fails or restarts.

use std::{fs, path::Path, thread};

use serde_json::Value;
use t3_sim::script::Event;
use t3threads_contract::{git, new_id};
use t3threads_e2e::{Lines, User, eventually};

use crate::scene::{Gate, Outcome, Scene, assert_mentions, text};

crate::cases! {
    shared: [
        a_mistyped_base_is_refused_and_nothing_runs,
        a_base_that_cannot_be_checked_never_runs_in_the_main_checkout,
        a_tag_or_a_commit_can_be_the_base,
        a_message_waits_for_the_worktree,
        a_message_waits_for_a_worktree_that_t3s_own_window_asked_for,
        an_interrupt_during_the_set_up_stops_the_task,
        what_a_failed_start_leaves_is_named,
        a_removed_worktree_is_made_anew,
        a_worktree_that_cannot_be_made_anew_is_named,
    ],
    alone: [
        the_engine_dies_while_git_makes_the_worktree,
        the_engine_dies_while_the_set_up_script_runs,
        t3_dies_while_git_makes_the_worktree,
        t3_dies_while_the_set_up_script_runs,
        a_thread_that_t3_left_without_its_worktree_takes_no_message,
    ],
}

/// Starts a task in a worktree without waiting for the command. Gives the command and the thread.
fn begin(scene: &Scene, prompt: &str) -> (Lines, String) {
    let starter = scene.user.stream(&scene.start("worktree", prompt, &["--format", "jsonl"]));
    (starter, scene.await_started_thread())
}

#[track_caller]
fn assert_ran_in_its_worktree(scene: &Scene, thread: &str, prompt: &str) {
    let folder = scene.heard_once(prompt);
    assert_ne!(folder, scene.root);
    assert_eq!(folder, Path::new(text(&scene.row(thread)["worktreePath"])));
}

fn await_worktree(scene: &Scene, thread: &str) {
    let is_made = || scene.row(thread)["worktreePath"].as_str().is_some_and(|path| Path::new(path).is_dir());
    eventually("the worktree is made", is_made);
}

/// Waits until a message that t3threads holds says what it waits for.
fn await_waiting(scene: &Scene, sent: &Value, reason: &str) {
    eventually(reason, || {
        scene.user.run(&["queued", "--id", text(&sent["queueId"])]).to_string().contains(reason)
    });
}

fn a_mistyped_base_is_refused_and_nothing_runs(scene: &Scene) -> Outcome {
    let prompt = scene.prompt("EDIT=oops.txt");
    for flags in [&["--branch", "mian"][..], &["--branch", "mian", "--dry-run"]] {
        assert_mentions(
            &scene.user.fail(&scene.start("worktree", &prompt, flags), "WORKTREE_FAILED"),
            &["mian"],
        );
    }
    scene.assert_never_heard(&prompt);
    assert!(scene.started_threads().is_empty());
    Ok(())
}

/// With `--from-origin`, only T3's own fetch shows whether the base exists.
fn a_base_that_cannot_be_checked_never_runs_in_the_main_checkout(scene: &Scene) -> Outcome {
    let origin = scene.root.with_extension("git");
    git(&scene.root, &["clone", "--bare", ".", origin.to_str().unwrap()]);
    git(&scene.root, &["remote", "add", "origin", origin.to_str().unwrap()]);
    let prompt = scene.prompt("EDIT=oops.txt");
    let arguments = scene.start("worktree", &prompt, &["--branch", "mian", "--from-origin"]);
    let error = User::outcome(&mut scene.user.json(&arguments)).unwrap_err();
    assert_mentions(text(&error["message"]), &["mian"]);
    scene.assert_never_heard(&prompt);
    assert!(scene.started_threads().is_empty(), "{error}");
    Ok(())
}

fn a_tag_or_a_commit_can_be_the_base(scene: &Scene) -> Outcome {
    if scene.is_simulated() {
        return Err("the simulator runs no git".into());
    }
    git(&scene.root, &["tag", "v1"]);
    let first = git(&scene.root, &["rev-parse", "HEAD"]);
    git(&scene.root, &["commit", "--allow-empty", "--message=Later"]);
    for base in ["v1", first.trim()] {
        let prompt = scene.prompt("");
        scene.user.run(&scene.start("worktree", &prompt, &["--branch", base]));
        assert_eq!(git(&scene.heard_once(&prompt), &["rev-parse", "HEAD"]), first);
    }
    Ok(())
}

fn send_while_held(scene: &Scene, thread: &str, task: &str, gate: &Gate) {
    let (direct, queued) = (scene.prompt(""), scene.prompt(""));
    let sender = scene.user.stream(&scene.send(thread, &direct, &["--format", "jsonl"]));
    await_waiting(scene, &scene.user.run(&scene.send(thread, &queued, &["--enqueue"])), "to end");
    scene.assert_never_heard(&direct);
    gate.open();
    assert_eq!(sender.json()["status"], "accepted");
    for prompt in [task, &direct, &queued] {
        assert_ran_in_its_worktree(scene, thread, prompt);
    }
}

fn a_message_waits_for_the_worktree(scene: &Scene) -> Outcome {
    let (task, gate) = (scene.prompt(""), scene.hold_checkout());
    let (_starter, thread) = begin(scene, &task);
    send_while_held(scene, &thread, &task, &gate);
    Ok(())
}

fn a_message_waits_for_a_worktree_that_t3s_own_window_asked_for(scene: &Scene) -> Outcome {
    let (task, id) = (scene.prompt(""), new_id());
    thread::scope(|scope| {
        let gate = scene.hold_checkout();
        scope.spawn(|| scene.t3.start_in_worktree(&id, &scene.project, &scene.root, &task).unwrap());
        send_while_held(scene, &scene.await_started_thread(), &task, &gate);
    });
    Ok(())
}

fn an_interrupt_during_the_set_up_stops_the_task(scene: &Scene) -> Outcome {
    let (task, gate) = (scene.prompt(""), scene.hold_checkout());
    let (starter, thread) = begin(scene, &task);
    assert_eq!(scene.manage(&thread, &["interrupt"])["confirmed"], true);
    gate.open();
    assert!(starter.json()["code"].is_string());
    scene.assert_never_heard(&task);
    Ok(())
}

fn what_a_failed_start_leaves_is_named(scene: &Scene) -> Outcome {
    fs::write(scene.root.join(".git/config.lock"), "").unwrap();
    let prompt = scene.prompt("");
    let error = User::outcome(&mut scene.user.json(&scene.start("worktree", &prompt, &[]))).unwrap_err();
    let worktrees = scene.user.path(".t3/worktrees").join(scene.root.file_name().unwrap());
    let left = fs::read_dir(worktrees).unwrap().next().expect("git has made the worktree").unwrap().path();
    assert_mentions(text(&error["message"]), &[left.to_str().unwrap(), "were left"]);
    scene.assert_never_heard(&prompt);
    Ok(())
}

/// Gives a thread that has had a turn in a worktree, and that folder, which has since been removed.
fn thread_without_folder(scene: &Scene, checkout: &str, flags: &[&str]) -> (String, String) {
    let started = scene.user.run(&scene.start(checkout, &scene.prompt(""), &[flags, &["--wait"]].concat()));
    let (thread, folder) = (text(&started["threadId"]), text(&started["worktreePath"]));
    // Settling ends the agent's process, as T3 does with one that has been idle.
    scene.manage(thread, &["settle"]);
    if !scene.is_on_protocol_2() {
        eventually("the agent has ended", || scene.row(thread)["session"]["status"] == "stopped");
    }
    fs::remove_dir_all(folder).unwrap();
    (thread.into(), folder.into())
}

fn a_removed_worktree_is_made_anew(scene: &Scene) -> Outcome {
    scene.needs_release("way to make a worktree anew")?;
    let (thread, folder) = thread_without_folder(scene, "worktree", &[]);
    let prompt = scene.prompt("EDIT=again.txt");
    scene.user.run(&scene.send(&thread, &prompt, &["--wait"]));
    assert_eq!(scene.await_note(Event::Wrote, &prompt), [format!("{folder}/again.txt")]);
    Ok(())
}

fn a_worktree_that_cannot_be_made_anew_is_named(scene: &Scene) -> Outcome {
    scene.needs_protocol_1("protocol 2 leaves a missing folder for the agent to find")?;
    let folder = scene.root.with_extension("detached");
    let folder = folder.to_str().unwrap();
    git(&scene.root, &["worktree", "add", "--detach", folder]);
    let (thread, _) = thread_without_folder(scene, "existing", &["--worktree", folder]);
    let prompt = scene.prompt("");
    assert_mentions(
        &scene.user.fail(&scene.send(&thread, &prompt, &["--wait"]), "MESSAGE_NOT_RUN"),
        &[folder, "is gone"],
    );
    scene.assert_never_heard(&prompt);
    Ok(())
}

fn survives_the_engine(scene: &Scene, gate: &Gate, await_step: fn(&Scene, &str)) {
    let task = scene.prompt("");
    let (starter, thread) = begin(scene, &task);
    await_step(scene, &thread);
    scene.user.kill_engine();
    scene.user.run(&["list"]);
    scene.assert_never_heard(&task);
    gate.open();
    assert_eq!(starter.json()["threadId"], thread);
    assert_ran_in_its_worktree(scene, &thread, &task);
    assert_eq!(scene.started_threads().len(), 1);
}

fn the_engine_dies_while_git_makes_the_worktree(scene: &Scene) -> Outcome {
    survives_the_engine(scene, &scene.hold_checkout(), |_, _| {});
    Ok(())
}

fn the_engine_dies_while_the_set_up_script_runs(scene: &Scene) -> Outcome {
    scene.needs_release("blocking set-up scripts")?;
    survives_the_engine(scene, &scene.hold_set_up_script(), await_worktree);
    Ok(())
}

fn t3_dies_while_git_makes_the_worktree(scene: &Scene) -> Outcome {
    let (task, gate) = (scene.prompt(""), scene.hold_checkout());
    let (starter, _) = begin(scene, &task);
    scene.installation.restart_t3();
    gate.open();
    assert_mentions(text(&starter.json()["message"]), &["could not start in a worktree"]);
    scene.assert_never_heard(&task);
    Ok(())
}

fn t3_dies_while_the_set_up_script_runs(scene: &Scene) -> Outcome {
    scene.needs_release("blocking set-up scripts")?;
    let (task, gate) = (scene.prompt(""), scene.hold_set_up_script());
    let (starter, thread) = begin(scene, &task);
    await_worktree(scene, &thread);
    scene.installation.restart_t3();
    gate.open();
    // Protocol 2 answers as soon as the worktree is there.
    let answer = starter.json();
    assert_eq!(answer["code"].is_string(), !scene.is_on_protocol_2(), "{answer}");
    scene.assert_never_heard(&task);
    Ok(())
}

fn a_thread_that_t3_left_without_its_worktree_takes_no_message(scene: &Scene) -> Outcome {
    let (task, id) = (scene.prompt(""), new_id());
    thread::scope(|scope| {
        let _gate = scene.hold_checkout();
        scope.spawn(|| scene.t3.start_in_worktree(&id, &scene.project, &scene.root, &task));
        scene.await_started_thread();
        eventually("T3 is making the worktree", || scene.t3.is_preparing(&id));
        scene.installation.restart_t3();
    });
    let prompt = scene.prompt("");
    assert_mentions(&scene.user.fail(&scene.send(&id, &prompt, &[]), "WORKTREE_FAILED"), &["main checkout"]);
    scene.assert_never_heard(&prompt);
    Ok(())
}
