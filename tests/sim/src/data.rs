//! How a test fills a simulator and acts as its other clients and its agent.
//!
//! These methods panic where a server would refuse, since that is a mistake in the test.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::clock::millis;
use crate::commands::{Command, Delivery, Message};
use crate::model::{Body, Project, PullRequest, Status, Thread, default_model};
use crate::world::{At, World};
use crate::{Sim, new_id, wire};

#[derive(Clone, Debug, Default)]
pub struct NewThread {
    pub project: String,
    pub title: String,
    pub id: Option<String>,
    pub branch: Option<String>,
    pub worktree: Option<PathBuf>,
    /// Protocol 1 has no lineage, and shows an ordinary thread.
    pub subagent_of: Option<String>,
    pub created_ago: Duration,
    /// `full-access` if absent.
    pub runtime_mode: Option<String>,
    /// `default` if absent.
    pub interaction_mode: Option<String>,
    /// A `modelSelection`; Codex with `gpt-5.4` if absent.
    pub model: Option<Value>,
}

#[derive(Clone, Debug, Default)]
pub struct NewTurn {
    pub user: String,
    pub assistant: Vec<String>,
    /// The paths that the turn changed, relative to the thread's folder.
    pub files: Vec<String>,
    /// The thread's `updatedAt` goes back this far too.
    pub ago: Duration,
}

impl World {
    fn expect(&self, id: &str) -> usize {
        self.position(id).unwrap_or_else(|| panic!("the simulator has no thread {id}"))
    }

    fn touch_in_the_past(&mut self, thread: usize, ago: Duration) -> i64 {
        self.threads[thread].updated_at = self.touch(thread) - millis(ago);
        self.threads[thread].updated_at
    }

    /// Hurries the thread's turn on until its agent waits, so that a test need not poll after `send`.
    fn holding_turn(&mut self, id: &str) -> Option<At> {
        let thread = self.expect(id);
        loop {
            let at = At { thread, turn: self.threads[thread].current_turn()? };
            if self[at].holding && self[at].status == Status::Running {
                return Some(at);
            }
            if !self.step_turn(at) {
                return None;
            }
        }
    }

    fn speak(&mut self, id: &str, text: &str, last: bool) -> At {
        let at = self.holding_turn(id).unwrap_or_else(|| panic!("thread {id} has no turn on HOLD"));
        self.add(at, Body::Assistant { text: text.into(), last });
        at
    }
}

impl Sim {
    fn command(&self, thread: &str, command: Command) {
        if let Err(reason) = self.shared.write(|world| world.apply(thread, command)) {
            panic!("the simulator refused: {reason}");
        }
    }

    fn edit(&self, id: &str, edit: impl FnOnce(&mut Thread)) {
        self.shared.write(|world| {
            let thread = world.expect(id);
            world.touch(thread);
            edit(&mut world.threads[thread]);
        });
    }

    fn inspect<T>(&self, id: &str, inspect: impl FnOnce(&World, &Thread) -> T) -> T {
        self.shared.read(|world| inspect(world, &world.threads[world.expect(id)]))
    }

    /// The machine's name in the descriptor.
    pub fn set_label(&self, label: &str) {
        self.shared.write(|world| world.label = label.into());
    }

    /// The branches of every project, `main` at first. The first is the one checked out.
    pub fn set_refs(&self, refs: &[&str]) {
        self.shared.write(|world| world.refs = refs.iter().map(|&name| name.into()).collect());
    }

    /// Replaces one top-level key of `server.getSettings`.
    pub fn set_setting(&self, key: &str, value: Value) {
        self.shared.write(|world| world.settings.insert(key.into(), value));
    }

    /// A project without a repository key, such as `github.com/acme/app`, has no `origin` remote.
    pub fn add_project(&self, title: &str, root: &Path, repository_key: Option<&str>) -> String {
        let id = new_id();
        self.shared.write(|world| {
            world.sequence += 1;
            world.projects.push(Project {
                id: id.clone(),
                title: title.into(),
                root: root.display().to_string(),
                repository: repository_key.map(str::to_owned),
                created_at: world.now(),
                sequence: world.sequence,
                worktrees: Vec::new(),
                is_made_up: true,
            });
        });
        id
    }

    pub fn add_thread(&self, project_id: &str, title: &str) -> String {
        self.add_thread_with(NewThread {
            project: project_id.into(),
            title: title.into(),
            ..NewThread::default()
        })
    }

    pub fn add_thread_with(&self, new: NewThread) -> String {
        let id = new.id.unwrap_or_else(new_id);
        let thread = Thread {
            id: id.clone(),
            project: new.project,
            title: new.title,
            model: new.model.unwrap_or_else(default_model),
            runtime_mode: new.runtime_mode.unwrap_or("full-access".into()),
            interaction_mode: new.interaction_mode.unwrap_or("default".into()),
            branch: new.branch,
            worktree_is_made_up: true,
            worktree: new.worktree.map(|path| path.display().to_string()),
            source: if new.subagent_of.is_some() { "provider" } else { "web" }.into(),
            root: new.subagent_of.as_ref().map(|parent| self.inspect(parent, |_, it| it.root_id().into())),
            parent: new.subagent_of,
            ..Thread::default()
        };
        self.shared.write(|world| {
            let thread =
                world.create(thread).unwrap_or_else(|reason| panic!("the simulator refused: {reason}"));
            let thread = &mut world.threads[thread];
            thread.created_at -= millis(new.created_ago);
            thread.updated_at = thread.created_at;
        });
        id
    }

    /// Adds a finished turn at once. Cues are not read.
    pub fn add_turn(&self, thread: &str, user_text: &str, assistant_text: &str) {
        let assistant = vec![assistant_text.into()];
        self.add_turn_with(thread, NewTurn { user: user_text.into(), assistant, ..NewTurn::default() });
    }

    pub fn add_turn_with(&self, thread: &str, new: NewTurn) {
        self.add_slow_turn(thread, new, Duration::ZERO);
    }

    /// A finished turn that began `took` before it ended.
    pub fn add_slow_turn(&self, thread: &str, new: NewTurn, took: Duration) {
        self.shared.write(|world| {
            let thread = world.expect(thread);
            let message = Message::new(&new.user, Delivery::Auto);
            world.prepare_for(thread, &message);
            world.threads[thread].updated_at -= millis(new.ago + took);
            let at = world.open_turn(thread, message, Status::Completed);
            world[at].started_at = Some(world[at].requested_at);
            world[at].completed_at = Some(world.touch_in_the_past(thread, new.ago));
            let count = new.assistant.len();
            let replies = new
                .assistant
                .into_iter()
                .zip(1..)
                .map(|(text, n)| Body::Assistant { text, last: n == count });
            let work = [Body::Command].into_iter().chain(new.files.into_iter().map(Body::Edit));
            for body in work.chain(replies).chain([Body::Checkpoint]) {
                world.push(at, new_id(), body);
            }
            if world.threads[thread].turn_in_progress().is_none() {
                world.set_session(thread, "ready", None);
            }
        });
    }

    /// Sends a message as another client would, steering a turn that is running. Cues apply. A
    /// subagent, which refuses clients, gets it as from its parent.
    pub fn send(&self, thread: &str, text: &str) {
        let message = Message::new(text, Delivery::Auto);
        self.shared
            .write(|world| world.deliver(world.expect(thread), message))
            .expect("`auto` is never refused");
    }

    /// Starts a turn whose cues are not part of its message, and takes it as far as it goes at once.
    pub fn send_scripted(&self, thread: &str, text: &str, cues: &str) {
        self.shared.write(|world| {
            let position = world.expect(thread);
            world.deliver(position, Message::new(text, Delivery::Auto)).expect("`auto` is never refused");
            world.threads[position].turns.last_mut().expect("the new turn").prompt = cues.into();
            world.holding_turn(thread);
        });
    }

    /// Ends a `HOLD` turn, checkpoint and all. It need not have started yet.
    pub fn finish(&self, thread: &str, reply: &str) {
        self.shared.write(|world| {
            let at = world.speak(thread, reply, true);
            world.complete(at);
            while world.step_turn(at) {}
        });
    }

    /// Has a `HOLD` turn ask for an approval.
    pub fn ask_approval(&self, thread: &str) {
        self.shared.write(|world| {
            let at =
                world.holding_turn(thread).unwrap_or_else(|| panic!("thread {thread} has no turn on HOLD"));
            world[at].prompt = "APPROVAL".into();
            world.conclude(at);
        });
    }

    /// Has a `HOLD` turn show a card that asks for a secret. Only protocol 2 has those.
    pub fn ask_for_secret(&self, thread: &str) {
        self.shared.write(|world| {
            let at =
                world.holding_turn(thread).unwrap_or_else(|| panic!("thread {thread} has no turn on HOLD"));
            world.add(at, Body::SecretCard);
        });
    }

    /// From now on, the keys of `changes` replace those of the thread's row.
    pub fn change_row(&self, thread: &str, changes: Value) {
        self.edit(thread, |thread| thread.row_changes = changes);
    }

    /// Adds an assistant message to a `HOLD` turn.
    pub fn say(&self, thread: &str, text: &str) {
        self.shared.write(|world| world.speak(thread, text, false));
    }

    /// Has a `HOLD` turn begin a tool call, such as `Bash` with a `command`. Gives the agent's id for the call.
    pub fn begin_tool(&self, thread: &str, name: &str, input: Value) -> String {
        self.shared.write(|world| {
            let at =
                world.holding_turn(thread).unwrap_or_else(|| panic!("thread {thread} has no turn on HOLD"));
            world.add(at, Body::Tool { name: name.into(), input });
            let id = &world[at].items.last().expect("it has just been added").id;
            world.protocol.pick(format!("call_{id}"), id.clone())
        })
    }

    /// Stops a `HOLD` turn or one with an open request, without wedging it, and holds the queue.
    pub fn interrupt(&self, thread: &str) {
        self.shared.write(|world| {
            let Some(at) = world.holding_turn(thread) else { return };
            world.add(at, Body::StopRequested);
            world[at].stop_requested = true;
            if world.protocol == crate::Protocol::Two {
                world.hold_queue(at.thread);
            }
            world.halt(at);
            while world.step_turn(at) {}
        });
    }

    /// Takes the thread's next step now, such as from starting to running. False if it has none.
    pub fn step(&self, thread: &str) -> bool {
        self.shared.write(|world| world.step_thread(world.expect(thread)))
    }

    /// Rolls an idle thread back to its first `keep_turns` turns.
    pub fn revert(&self, thread: &str, keep_turns: usize) {
        assert!(!self.busy(thread), "thread {thread} is busy");
        self.edit(thread, |thread| {
            let turns = thread.turns.iter_mut().filter(|turn| turn.status != Status::RolledBack);
            turns.skip(keep_turns).for_each(|turn| turn.status = Status::RolledBack);
        });
    }

    pub fn rename(&self, thread: &str, title: &str) {
        self.command(thread, Command::Update(json!({"title": title})));
    }

    pub fn settle(&self, thread: &str) {
        self.command(thread, Command::Settle);
    }

    pub fn snooze(&self, thread: &str, time: Duration) {
        self.command(thread, Command::Snooze(self.shared.read(World::now) + millis(time)));
    }

    /// Marks the thread as read. Only protocol 2 shows it.
    pub fn visit(&self, thread: &str) {
        let time = self.inspect(thread, |world, thread| world.now().max(thread.updated_at));
        self.command(thread, Command::Visit(time));
    }

    pub fn archive(&self, thread: &str) {
        self.command(thread, Command::Archive);
    }

    pub fn unarchive(&self, thread: &str) {
        self.command(thread, Command::Unarchive);
    }

    pub fn delete(&self, thread: &str) {
        self.command(thread, Command::Delete);
    }

    pub fn set_background_work(&self, thread: &str, working: bool) {
        self.edit(thread, |thread| thread.background_work = working);
    }

    /// Only protocol 2 shows it.
    pub fn link_pull_request(&self, thread: &str, number: u64, title: &str) {
        self.edit(thread, |thread| {
            thread.pull_requests.push(PullRequest {
                number,
                title: title.into(),
                linked_at: thread.updated_at,
                merged: false,
            });
        });
    }

    pub fn merge_pull_requests(&self, thread: &str) {
        self.edit(thread, |thread| thread.pull_requests.iter_mut().for_each(|link| link.merged = true));
    }

    /// The line of each file that the thread's diffs show as changed. It is the first by default.
    pub fn set_edited_line(&self, thread: &str, line: usize) {
        self.edit(thread, |thread| thread.edited_line = line);
    }

    /// The role and text of what the agent really saw and said, leaving out turns rolled back.
    pub fn messages(&self, thread: &str) -> Vec<(String, String)> {
        self.inspect(thread, |_, thread| {
            let mut turns: Vec<_> =
                thread.turns.iter().filter(|it| it.status != Status::RolledBack).collect();
            turns.retain(|turn| turn.started_at.is_some());
            let said = turns.into_iter().flat_map(|turn| &turn.items).filter_map(|item| match &item.body {
                Body::User { text, .. } => Some(("user".into(), text.clone())),
                Body::Assistant { text, .. } => Some(("assistant".into(), text.clone())),
                _ => None,
            });
            said.collect()
        })
    }

    /// Every thread that is not deleted, oldest first.
    pub fn thread_ids(&self) -> Vec<String> {
        self.shared.read(|world| {
            world.threads.iter().filter(|it| it.deleted_at.is_none()).map(|it| it.id.clone()).collect()
        })
    }

    /// The thread's row as a client would receive it.
    pub fn row(&self, thread: &str) -> Value {
        self.inspect(thread, wire::row)
    }

    /// Whether a turn is under way or about to start, whatever the row says. Held runs do not count.
    pub fn busy(&self, thread: &str) -> bool {
        self.inspect(thread, |_, thread| thread.current_turn().is_some())
    }

    /// Whether a client has ever done something that hangs a real server.
    pub fn wedged(&self) -> bool {
        self.shared.read(|world| world.wedged)
    }
}
