//! A user who has both agents, a real T3 with one project, and t3threads set up for them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use t3threads_contract::{RealT3, Setup, git, pinned_t3};
pub use t3threads_e2e::assert_mentions;
use t3threads_e2e::{User, eventually};

use crate::{
    model::{Conversation, Model},
    wire::Agent,
};

/// The fields are dropped in this order, so that nothing writes to the home folder once it is removed.
pub struct Scene {
    pub t3: RealT3,
    pub user: User,
    pub model: Model,
    /// The project's main checkout.
    pub root: PathBuf,
    project: String,
}

impl Agent {
    /// The program that `package.json` pins.
    pub fn program(self) -> PathBuf {
        let file = match self {
            Self::Codex => "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex",
            Self::Claude => "@anthropic-ai/claude-code-linux-x64/claude",
        };
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("node_modules").join(file);
        assert!(
            program.is_file(),
            "{self:?} is not installed: `make test-agents` installs it, on Linux for x64"
        );
        program
    }

    /// The names of its provider and model in T3.
    pub fn model(self) -> (&'static str, &'static str) {
        match self {
            Self::Codex => ("codex", "gpt-5.4"),
            Self::Claude => ("claudeAgent", "claude-sonnet-4-6"),
        }
    }
}

impl Scene {
    pub fn new() -> Self {
        let (user, model) = (User::default(), Model::start());
        point_agents_at(&model, &user);
        let t3 = RealT3::start(Setup {
            program: env::var_os("T3THREADS_T3").map_or_else(|| pinned_t3().unwrap(), PathBuf::from),
            home: user.path(".t3"),
            variables: user.variables(),
            providers: json!({
                "codex": {"binaryPath": Agent::Codex.program(), "customModels": [Agent::Codex.model().1]},
                "claudeAgent": {"binaryPath": Agent::Claude.program()},
            }),
        });
        user.run(&["setup", "--yes"]);

        let root = user.path("shop");
        user.write(&root.join("prices.txt"), "tea 3\n");
        git(&root, &["init", "--initial-branch", "main"]);
        git(&root, &["add", "."]);
        git(&root, &["commit", "--message", "List the prices"]);
        let project = t3.client.add_project("shop", &root);
        // What finishes before the engine first connects counts as seen.
        user.run(&["overview"]);
        Self { t3, user, model, root, project }
    }

    /// A thread in the main checkout, with full access, whose agent has asked the model about its first message.
    pub fn thread(&self, agent: Agent, title: &str) -> (String, Conversation) {
        let (provider, model) = agent.model();
        let selection = json!({"modelSelection": {"instanceId": provider, "model": model}});
        let thread = self.t3.client.add_thread(&self.project, title, selection);
        let mut conversation = self.model.conversation();
        self.t3.client.send(&thread, &conversation.tag);
        conversation.hears();
        (thread, conversation)
    }

    /// A thread in the main checkout whose agent is in the middle of a command that does not end.
    pub fn bystander(&self, agent: Agent) -> (String, Conversation) {
        let (thread, mut conversation) = self.thread(agent, "Bystander");
        let begun = self.user.path(&conversation.tag);
        conversation.runs(&format!("touch {} && tail -f /dev/null", begun.display()));
        eventually("the bystander's command runs", || begun.exists());
        (thread, conversation)
    }

    /// A Claude thread that the user starts through t3threads, with these flags.
    pub fn start_claude(&self, flags: &[&str]) -> (String, Conversation) {
        let (mut conversation, (provider, model)) = (self.model.conversation(), Agent::Claude.model());
        let start = ["start", "--project", "shop", "--provider", provider, "--model", model];
        let started = self.user.run(&[&start, flags, &["--prompt", &conversation.tag]].concat());
        conversation.hears();
        (started["threadId"].as_str().unwrap().into(), conversation)
    }

    #[track_caller]
    pub fn reaches(&self, thread: &str, state: &str) -> Value {
        self.user.await_state(thread, state)
    }

    /// The thread's one item in the inbox.
    #[track_caller]
    pub fn inbox_item(&self, thread: &str) -> Value {
        let inbox = self.user.run(&["inbox"]);
        let items = inbox["items"].as_array().unwrap().iter();
        match items.filter(|item| item["ref"] == reference(thread)).collect::<Vec<_>>()[..] {
            [item] => item.clone(),
            _ => panic!("{thread} is not in the inbox once: {inbox}"),
        }
    }
}

/// The home folder is about to be removed, and with it all that says why a test failed.
impl Drop for Scene {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let shell = self.t3.client.get("/api/orchestration/shell").unwrap_or_default();
            for row in shell["threads"].as_array().into_iter().flatten() {
                eprintln!("T3 has: {row}");
            }
        }
    }
}

fn point_agents_at(model: &Model, user: &User) {
    let codex = format!(
        r#"model_provider = "stand-in"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.stand-in]
name = "Stand-in"
base_url = "{}/v1"
wire_api = "responses"
"#,
        model.origin
    );
    user.write(&user.path(".codex/config.toml"), codex);
    fs::create_dir(user.path(".claude")).unwrap();
    user.set("ANTHROPIC_BASE_URL", &model.origin);
    user.set("ANTHROPIC_API_KEY", "stand-in");
    user.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    // The private network makes the user root, whom Claude gives full access only in a sandbox.
    user.set("IS_SANDBOX", "1");
    user.set("SHELL", "/bin/bash");
}

pub fn reference(thread: &str) -> String {
    format!("local:{thread}")
}
