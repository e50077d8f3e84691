//! Callers that are no thread, in the folder where one is running.

use std::process::Stdio;

use serde_json::json;
use t3threads_e2e::binary;

use crate::{
    model::Conversation,
    scene::{Scene, assert_mentions},
    wire::Agent,
};

/// The command line that runs an agent by itself, with one task.
fn alone(agent: Agent, conversation: &Conversation) -> String {
    let flags = match agent {
        Agent::Codex => format!("exec --model {} --sandbox danger-full-access", agent.model().1),
        Agent::Claude => "--print --permission-mode bypassPermissions".into(),
    };
    format!("{} {flags} {}", agent.program().display(), conversation.tag)
}

fn assert_is_no_thread(outsider: &mut Conversation) {
    let over_mcp = outsider.calls("whoami", json!({}));
    outsider.runs(&format!("{} --json whoami", binary("t3threads").display()));
    for refusal in [over_mcp, outsider.hears_json()] {
        assert_mentions(&refusal.to_string(), &["Cannot tell which thread", "Bystander"]);
    }
    outsider.says("I am no thread.");
}

pub fn an_agent_outside_t3_is_no_thread(agent: Agent) {
    let scene = Scene::new();
    let _bystander = scene.bystander(agent);
    let mut outsider = scene.model.conversation();
    let mut shell = scene.user.program("sh");
    shell.args(["-c", &alone(agent, &outsider)]).current_dir(&scene.root);
    let mut process = shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert_is_no_thread(&mut outsider);
    assert!(process.wait().unwrap().success());
}

pub fn an_agent_in_t3s_terminal_is_no_thread(agent: Agent) {
    let scene = Scene::new();
    let (bystander_id, _bystander) = scene.bystander(agent);
    let mut outsider = scene.model.conversation();
    scene.user.run(&["terminal", "create", &bystander_id, "--command", &alone(agent, &outsider)]);
    assert_is_no_thread(&mut outsider);
}

pub fn a_person_in_t3s_terminal_is_the_user() {
    let scene = Scene::new();
    let (bystander_id, _bystander) = scene.bystander(Agent::Claude);
    let (other_id, mut other) = scene.thread(Agent::Claude, "Other");
    other.says("Ready.");
    scene.reaches(&other_id, "completed/done");
    let line =
        format!("echo Typed by hand | {} send {other_id} --prompt-file -", binary("t3threads").display());
    scene.user.run(&["terminal", "create", &bystander_id, "--command", &line]);
    let heard = other.hears();
    assert!(heard.contains("Typed by hand") && !heard.contains("[t3threads"), "{heard}");
}
