//! An agent as a lead in the main checkout, beside another running thread of the same provider.

use serde_json::{Value, json};
use t3threads_e2e::{binary, eventually};

use crate::{
    model::Conversation,
    scene::{Scene, assert_mentions, reference},
    wire::Agent,
};

const FROM_LEAD: &str = "[t3threads agent message: \"Lead\"; not the user]";

/// Has the lead start a thread in a new worktree. Gives the result of `start`, and the child's conversation.
fn delegate(scene: &Scene, agent: Agent, lead: &mut Conversation) -> (Value, Conversation) {
    let (child, (provider, model)) = (scene.model.conversation(), agent.model());
    let task = json!({
        "checkout": "worktree", "title": "Child", "prompt": child.tag,
        "provider": provider, "model": model, "permission": "full-access",
    });
    let started = lead.calls("start", task);
    assert_eq!(started["status"], "accepted", "{started}");
    (started, child)
}

pub fn a_lead_starts_a_child_and_is_woken(agent: Agent) {
    let scene = Scene::new();
    let (bystander_id, _bystander) = scene.bystander(agent);
    let (lead_id, mut lead) = scene.thread(agent, "Lead");
    assert!(scene.model.was_sent("T3 Code threads"), "the model was told nothing of t3threads");
    let identity = lead.calls("whoami", json!({}));
    assert_eq!(identity["ref"], reference(&lead_id), "{identity}");

    let (started, mut child) = delegate(&scene, agent, &mut lead);
    assert_mentions(&child.hears(), &[FROM_LEAD, &reference(&lead_id)]);
    let watcher = lead.calls("watch", json!({"threads": [started["ref"]], "condition": "all-completed"}));
    assert_eq!(watcher["caller"], reference(&lead_id), "{watcher}");
    lead.says("I have delegated it.");
    eventually("the lead's turn ends", || scene.t3.client.is_resting(&lead_id));
    scene.reaches(&lead_id, "waiting");

    assert_eq!(child.calls("whoami", json!({}))["ref"], started["ref"]);
    child.runs("echo 'coffee 4' > coffee.txt");
    child.says("Coffee costs four.");
    assert_mentions(&lead.hears(), &["[t3threads watcher", "Coffee costs four.", "not from the user"]);
    lead.says("The child is done.");
    scene.reaches(&lead_id, "completed/done");

    let worktree = std::path::Path::new(started["worktreePath"].as_str().unwrap());
    assert!(worktree.join("coffee.txt").exists() && !scene.root.join("coffee.txt").exists());
    let bystander = scene.t3.client.get(&format!("/api/orchestration/threads/{bystander_id}")).unwrap();
    assert!(!bystander.to_string().contains("[t3threads "), "the bystander got a message");
    assert!(scene.t3.client.is_running(&bystander_id));
}

pub fn a_command_in_a_childs_worktree_comes_from_the_lead(agent: Agent) {
    let scene = Scene::new();
    let _bystander = scene.bystander(agent);
    let (_, mut lead) = scene.thread(agent, "Lead");
    let (started, mut child) = delegate(&scene, agent, &mut lead);
    child.hears();

    let [worktree, to] = ["worktreePath", "ref"].map(|key| started[key].as_str().unwrap());
    let program = binary("t3threads").display().to_string();
    lead.runs(&format!(
        "cd {worktree} && echo \"It's $((2 + 2))\" | {program} --json send {to} --enqueue --prompt-file -"
    ));
    let sent = lead.hears_json();
    assert_eq!(sent["status"], "queued", "{sent}");
    child.says("What does coffee cost?");
    assert_mentions(&child.hears(), &[FROM_LEAD, "It's 4"]);

    for forbidden in ["send --caller user --prompt hi", "manage --action delete --yes"] {
        lead.runs(&format!("cd / && {program} --json {forbidden} {to}"));
        assert_eq!(lead.hears_json()["code"], "USER_ONLY", "{forbidden}");
    }
    assert!(scene.t3.client.row(started["threadId"].as_str().unwrap()).is_some());
}

pub fn no_private_file_reaches_the_model(agent: Agent) {
    let scene = Scene::new();
    scene.user.write(&scene.user.path(".ssh/id_ed25519"), "the private key");
    scene.user.write(&scene.root.join("note.md"), "the public note");
    let (other_id, mut other) = scene.thread(agent, "Other");
    other.says("Ready.");
    let (_, mut lead) = scene.thread(agent, "Lead");
    for dry_run in [true, false] {
        let refusal = lead
            .calls("send", json!({"thread": other_id, "promptFile": "~/.ssh/id_ed25519", "dryRun": dry_run}));
        assert_eq!(refusal["code"], "PROMPT_UNREADABLE", "{refusal}");
    }
    lead.calls("send", json!({"thread": other_id, "promptFile": "note.md"}));
    assert_mentions(&other.hears(), &[FROM_LEAD, "the public note"]);
    assert!(!scene.model.was_sent("the private key"));
}
