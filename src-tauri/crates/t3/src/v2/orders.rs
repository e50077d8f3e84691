//! Commands in protocol 2.

use serde_json::{Value, json};
use t3threads_api::{Code, Error, Result};

use crate::{
    Action, Launch, Order, Outgoing, Server, Workspace,
    order::{DISPATCH, merge, without_nulls},
};

pub fn request(server: &Server, order: &Order) -> Result<(&'static str, Value)> {
    let (kind, fields) = match &order.action {
        Action::Launch(message, launch) => {
            return Ok(("orchestration.launchThread", self::launch(order, message, launch)?));
        }
        Action::Message { message, to, steer, plan } => {
            let turn = to.session.as_ref().and_then(|session| session.active_turn_id.as_ref());
            // On a busy thread, "start_immediately" queues. It never steers.
            let mode = match turn.filter(|_| *steer && server.steers_by_naming_the_turn()) {
                Some(turn) => json!({"type": "steer_active", "targetRunId": turn}),
                None => json!({"type": "start_immediately"}),
            };
            let fields = json!({
                "createdBy": "user",
                "creationSource": "web",
                "dispatchMode": mode,
                "deliveryIntent": (*steer && !server.steers_by_naming_the_turn()).then_some("auto"),
                "sourcePlanRef": plan.as_ref().map(|plan| json!({"threadId": order.thread_id, "planId": plan})),
            });
            ("message.dispatch", merge(user_message(message), without_nulls(fields)))
        }
        Action::Interrupt { turn: None } => {
            return Err(Error::new(Code::ThreadIdle, "The thread has no turn to interrupt."));
        }
        Action::Interrupt { .. } if server.supports("threadStop") => ("thread.stop", json!({})),
        // Without the hold, the next queued message would start at once.
        Action::Interrupt { turn } => ("run.interrupt", json!({"runId": turn, "holdQueue": true})),
        Action::Decide { request, decision } => {
            ("runtime-request.respond", json!({"requestId": request, "decision": decision}))
        }
        Action::Answer { request, answers } => {
            ("runtime-request.respond", json!({"requestId": request, "answers": answers}))
        }
        Action::Rename(title) => ("thread.metadata.update", json!({"title": title})),
        Action::SetModel(model) => ("thread.model-selection.set", json!({"modelSelection": model})),
        _ => order.shared().expect("every other action is shared"),
    };
    Ok((DISPATCH, order.command(kind, fields)))
}

fn user_message(message: &Outgoing) -> Value {
    json!({"messageId": message.id, "text": message.text, "attachments": []})
}

fn launch(order: &Order, message: &Outgoing, launch: &Launch) -> Result<Value> {
    let strategy = match &launch.workspace {
        Workspace::NewWorktree { skip_setup: true, .. } => {
            let message = "This T3 always runs a project's set-up script. Leave out --skip-setup.";
            return Err(Error::new(Code::UnsupportedServer, message));
        }
        Workspace::NewWorktree { from_origin, .. } => {
            json!({"type": "worktree", "baseRef": launch.branch, "branch": order.worktree_branch(), "startFromOrigin": from_origin})
        }
        Workspace::Current => json!({"type": "root", "branch": launch.branch}),
        Workspace::Existing(path) => {
            json!({"type": "existing_worktree", "worktreePath": path, "branch": launch.branch})
        }
    };
    let thread = json!({
        "commandId": order.command_id,
        "threadId": order.thread_id,
        "projectId": launch.project_id,
        "title": launch.title,
    });
    let work = json!({"workspaceStrategy": without_nulls(strategy), "initialMessage": user_message(message)});
    Ok(merge(merge(thread, launch.settings()), work))
}
