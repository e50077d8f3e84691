//! What one case has to itself: a project, and prompts that no other case uses.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use t3_sim::{Protocol, script::Event};
use t3threads_contract::{Client, git, new_id, write_script};
pub use t3threads_e2e::assert_mentions;
use t3threads_e2e::{User, eventually};

use crate::installation::{Installation, Server};

/// The error says what this T3 lacks for the case, which is then skipped.
pub type Outcome = Result<(), String>;

pub struct Scene<'a> {
    pub installation: &'a Installation,
    pub user: &'a User,
    pub t3: &'a Client,
    pub project: String,
    pub root: PathBuf,
}

/// Something that waits until the case lets it go on.
pub struct Gate<'a>(Box<dyn Fn() + 'a>);

impl Gate<'_> {
    pub fn open(&self) {
        self.0();
    }
}

impl Drop for Gate<'_> {
    fn drop(&mut self) {
        self.open();
    }
}

fn wait_for_file(file: &Path) -> String {
    format!("while [ ! -e '{}' ]; do sleep 0.05; done", file.display())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

impl<'a> Scene<'a> {
    /// The project is a git repository with one commit on `main`.
    pub fn new(installation: &'a Installation) -> Self {
        Self::prepared(installation, |root| {
            git(root, &["init", "--initial-branch=main"]);
            git(root, &["commit", "--allow-empty", "--message=Start"]);
        })
    }

    pub fn outside_git(&self) -> Self {
        Self::prepared(self.installation, |_| {})
    }

    fn prepared(installation: &'a Installation, prepare: impl FnOnce(&Path)) -> Self {
        let Installation { user, client, .. } = installation;
        let name = format!("shop-{:.8}", new_id());
        let root = user.path(&format!("code/{name}"));
        fs::create_dir_all(&root).unwrap();
        prepare(&root);
        let project = client.add_project(&name, &root);
        eventually("t3threads knows the project", || user.run(&["projects"]).to_string().contains(&project));
        Self { installation, user, t3: client, project, root }
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.installation.server, Server::Simulated(_))
    }

    pub fn is_prerelease(&self) -> bool {
        matches!(&self.installation.server, Server::Real(t3) if t3.is_prerelease)
    }

    pub fn needs_release(&self, feature: &str) -> Outcome {
        if self.is_prerelease() { Err(format!("the pre-release has no {feature}")) } else { Ok(()) }
    }

    pub fn needs_protocol_1(&self, why: &str) -> Outcome {
        self.t3.protocol.pick(Ok(()), Err(why.into()))
    }

    /// A prompt with these cues that the journal can tell from every other.
    pub fn prompt(&self, cues: &str) -> String {
        format!("{cues} task {}", new_id()).trim().into()
    }

    /// A prompt whose agent works until the gate opens.
    pub fn long_prompt(&self, cues: &str) -> (String, Gate<'a>) {
        let (file, gate) = self.file_gate();
        (self.prompt(&format!("{cues} UNTIL={}", file.display())), gate)
    }

    fn file_gate(&self) -> (PathBuf, Gate<'a>) {
        let file = self.user.path(&format!("gate-{}", new_id()));
        (file.clone(), Gate(Box::new(move || fs::write(&file, "").unwrap())))
    }

    /// Git does not finish making a worktree until the gate opens.
    pub fn hold_checkout(&self) -> Gate<'a> {
        if let Server::Simulated(t3) = &self.installation.server {
            let project = self.project.clone();
            t3.faults(|faults| faults.held_checkouts.insert(project.clone()));
            return Gate(Box::new(move || _ = t3.faults(|faults| faults.held_checkouts.remove(&project))));
        }
        let (file, gate) = self.file_gate();
        write_script(&self.root.join(".git/hooks/post-checkout"), &wait_for_file(&file));
        gate
    }

    /// The project has a set-up script that the agent must wait for, and that ends when the gate opens.
    pub fn hold_set_up_script(&self) -> Gate<'a> {
        if let Server::Simulated(t3) = &self.installation.server {
            let project = self.project.clone();
            t3.faults(|faults| faults.held_set_ups.insert(project.clone()));
            return Gate(Box::new(move || _ = t3.faults(|faults| faults.held_set_ups.remove(&project))));
        }
        let (file, gate) = self.file_gate();
        let script = json!({
            "id": "setup", "name": "Set up", "icon": "configure", "command": wait_for_file(&file),
            "runOnWorktreeCreate": true, "async": false,
        });
        let overrides = json!({&self.project: {"defaultProjectScripts": [script]}});
        self.t3
            .call("server.updateSettings", json!({"patch": {"projectSettingsOverrides": overrides}}))
            .unwrap();
        gate
    }

    /// Claude is on in T3's settings until the gate opens. Its program is missing.
    pub fn turn_on_claude(&self) -> Gate<'a> {
        let installation = self.installation;
        let set = move |enabled: bool| match &installation.server {
            Server::Simulated(t3) => {
                t3.set_setting(
                    "providers",
                    json!({"codex": {"enabled": true}, "claudeAgent": {"enabled": enabled}}),
                );
            }
            Server::Real(_) => {
                let claude = json!({"enabled": enabled, "binaryPath": "/nonexistent/claude"});
                let patch = json!({"patch": {"providers": {"claudeAgent": claude}}});
                installation.client.call("server.updateSettings", patch).unwrap();
            }
        };
        set(true);
        Gate(Box::new(move || set(false)))
    }

    /// The details of what the agent noted about a prompt, in order.
    pub fn noted(&self, event: Event, prompt: &str) -> Vec<String> {
        let entries = self.installation.journal.entries().into_iter();
        entries
            .filter(|entry| entry.event == event && entry.prompt.contains(prompt))
            .map(|it| it.detail)
            .collect()
    }

    /// Waits until the agent has noted something about a prompt, and gives the details.
    #[track_caller]
    pub fn await_note(&self, event: Event, prompt: &str) -> Vec<String> {
        eventually(&format!("{event:?}: {prompt}"), || !self.noted(event, prompt).is_empty());
        self.noted(event, prompt)
    }

    /// Runs a turn in another thread. T3 starts turns in order, so whatever it was about to start has
    /// then reached the agent.
    pub fn let_t3_catch_up(&self) {
        self.finished_thread();
    }

    #[track_caller]
    pub fn assert_never_heard(&self, prompt: &str) {
        self.let_t3_catch_up();
        assert_eq!(self.noted(Event::Heard, prompt), [""; 0], "the agent heard {prompt}");
    }

    /// Asserts that the agent heard a prompt just once, and gives the folder that it was in.
    #[track_caller]
    pub fn heard_once(&self, prompt: &str) -> PathBuf {
        self.await_note(Event::Heard, prompt);
        self.let_t3_catch_up();
        let mut folders = self.noted(Event::Heard, prompt);
        assert_eq!(folders.len(), 1, "{prompt} was heard in {folders:?}");
        folders.remove(0).into()
    }

    /// A thread that another client has made and given a prompt. It has yet to finish.
    pub fn thread_with(&self, prompt: &str, settings: Value) -> String {
        let thread = self.t3.add_thread(&self.project, "Made in T3", settings);
        self.t3.send(&thread, prompt);
        self.await_note(Event::Heard, prompt);
        eventually("t3threads knows the thread", || {
            User::outcome(&mut self.user.json(&["show", &thread])).is_ok()
        });
        thread
    }

    pub fn finished_thread(&self) -> String {
        let prompt = self.prompt("");
        let thread = self.thread_with(&prompt, json!({}));
        self.await_finish(&thread, &prompt);
        thread
    }

    /// A thread in the middle of a turn. Gives it with the turn's prompt and gate.
    pub fn running_thread(&self, cues: &str) -> (String, String, Gate<'a>) {
        let (prompt, gate) = self.long_prompt(cues);
        let thread = self.thread_with(&prompt, json!({}));
        eventually("the turn runs", || self.t3.is_running(&thread));
        (thread, prompt, gate)
    }

    #[track_caller]
    pub fn await_finish(&self, thread: &str, prompt: &str) {
        self.await_note(Event::Finished, prompt);
        eventually("T3 has seen the turn end", || self.t3.is_resting(thread));
    }

    /// T3's row of a thread.
    #[track_caller]
    pub fn row(&self, thread: &str) -> Value {
        self.t3.row(thread).unwrap_or_else(|| panic!("T3 does not list {thread}"))
    }

    /// T3's rows of the project's threads, but for those that a case has made as another client.
    pub fn started_threads(&self) -> Vec<Value> {
        let mut threads = self.t3.shell()["threads"].as_array().unwrap().clone();
        threads.retain(|row| row["projectId"] == self.project && row["title"] != "Made in T3");
        threads
    }

    /// Waits until T3 lists a thread that has been given its task, and gives its id.
    pub fn await_started_thread(&self) -> String {
        let found = || self.started_threads().into_iter().find(|row| row["latestUserMessageAt"].is_string());
        eventually("T3 has stored the task", || found().is_some());
        text(&found().unwrap()["id"]).into()
    }

    /// The arguments of a `start` in this project.
    pub fn start<'s>(&'s self, checkout: &'s str, prompt: &'s str, flags: &[&'s str]) -> Vec<&'s str> {
        let task = ["start", "--project", &self.project, "--checkout", checkout, "--prompt", prompt];
        [&task[..], &["--permission", "full-access"], flags].concat()
    }

    /// The arguments of a `send` from an integration.
    pub fn send<'s>(&self, thread: &'s str, prompt: &'s str, flags: &[&'s str]) -> Vec<&'s str> {
        [&["send", thread, "--external-caller", "bot", "--prompt", prompt], flags].concat()
    }

    #[track_caller]
    pub fn manage(&self, thread: &str, action: &[&str]) -> Value {
        self.user.run(&[&["manage", thread, "--action"], action].concat())
    }

    /// The inbox's item for a thread.
    pub fn inbox_item(&self, thread: &str) -> Option<Value> {
        let inbox = self.user.run(&["inbox", "--project", &self.project]);
        inbox["items"].as_array().unwrap().iter().find(|item| text(&item["ref"]).ends_with(thread)).cloned()
    }

    #[track_caller]
    pub fn await_attention(&self, thread: &str, attention: &str) -> Value {
        let mut item = None;
        eventually(&format!("the inbox shows {attention}"), || {
            item = self.inbox_item(thread);
            item.as_ref().is_some_and(|item| item["attention"] == attention)
        });
        item.unwrap()
    }

    /// Waits with t3threads until the thread stops, and gives the exit status and the thread's outcome.
    pub fn wait(&self, thread: &str) -> (i32, Value) {
        let (status, waited) = User::exit(&mut self.user.json(&["wait", thread, "--timeout-seconds", "60"]));
        (status, waited["threads"][0].clone())
    }

    pub fn is_on_protocol_2(&self) -> bool {
        self.t3.protocol == Protocol::Two
    }
}
