//! Commands in protocol 1.

use serde_json::{Value, json};

use crate::{
    Action, Launch, Order, Outgoing, Workspace,
    order::{merge, without_nulls},
};

pub fn command(order: &Order) -> Value {
    let dated = |fields| merge(fields, json!({"createdAt": order.created_at}));
    let (kind, fields) = match &order.action {
        Action::Launch(message, launch) => {
            let bootstrap = json!({"bootstrap": bootstrap(order, launch)});
            ("thread.turn.start", merge(dated(first_turn(message, launch)), bootstrap))
        }
        // T3 requires the modes, and then runs the turn with the thread's own.
        Action::Message { message, to, plan, .. } => {
            let fields = json!({
                "message": user_message(message),
                "modelSelection": to.model_selection,
                "runtimeMode": to.runtime_mode.as_deref().unwrap_or("approval-required"),
                "interactionMode": to.interaction_mode.as_deref().unwrap_or("default"),
                "sourceProposedPlan": plan.as_ref().map(|plan| json!({"threadId": order.thread_id, "planId": plan})),
            });
            ("thread.turn.start", dated(without_nulls(fields)))
        }
        Action::Interrupt { turn } => {
            ("thread.turn.interrupt", dated(without_nulls(json!({"turnId": turn}))))
        }
        Action::Decide { request, decision } => {
            ("thread.approval.respond", dated(json!({"requestId": request, "decision": decision})))
        }
        Action::Answer { request, answers } => {
            ("thread.user-input.respond", dated(json!({"requestId": request, "answers": answers})))
        }
        Action::Rename(title) => ("thread.meta.update", json!({"title": title})),
        Action::SetModel(model) => ("thread.meta.update", json!({"modelSelection": model})),
        action => {
            let (kind, fields) = order.shared().expect("every other action is shared");
            (
                kind,
                if matches!(
                    action,
                    Action::SetMode(_) | Action::SetPermission(_) | Action::DismissQuestion(_)
                ) {
                    dated(fields)
                } else {
                    fields
                },
            )
        }
    };
    order.command(kind, fields)
}

fn user_message(message: &Outgoing) -> Value {
    json!({"messageId": message.id, "role": "user", "text": message.text, "attachments": []})
}

fn first_turn(message: &Outgoing, launch: &Launch) -> Value {
    merge(json!({"message": user_message(message)}), launch.settings())
}

fn bootstrap(order: &Order, launch: &Launch) -> Value {
    let existing = if let Workspace::Existing(path) = &launch.workspace { Some(path) } else { None };
    let place = json!({"branch": launch.branch, "worktreePath": existing, "createdAt": order.created_at});
    let thread = merge(
        merge(json!({"projectId": launch.project_id, "title": launch.title}), launch.settings()),
        place,
    );
    let Workspace::NewWorktree { from_origin, skip_setup } = launch.workspace else {
        return json!({"createThread": thread});
    };
    let worktree = json!({
        "projectCwd": launch.project_root,
        "baseBranch": launch.branch,
        "branch": order.worktree_branch(),
        "startFromOrigin": from_origin,
        "requireWorktree": true,
    });
    json!({"createThread": thread, "prepareWorktree": worktree, "runSetupScript": !skip_setup})
}
