//! Failures as each protocol reports them over RPC.

use serde_json::{Value, json};

use super::merge;
use crate::commands::Refusal;

pub enum Cause {
    /// The method refused, with this tagged error.
    Fail(Value),
    /// The payload failed the schema, or the method is unknown.
    Die(String),
    Interrupt,
}

pub fn exit(request: &Value, outcome: Result<Value, Cause>) -> Value {
    let failure = |cause: Value| json!({"_tag": "Failure", "cause": [cause]});
    let exit = match outcome {
        Ok(value) => {
            let mut exit = json!({"_tag": "Success"});
            exit["value"] = value;
            exit
        }
        Err(Cause::Fail(error)) => failure(json!({"_tag": "Fail", "error": error})),
        Err(Cause::Die(defect)) => failure(json!({"_tag": "Die", "defect": defect})),
        Err(Cause::Interrupt) => failure(json!({"_tag": "Interrupt", "fiberId": 1})),
    };
    let mut frame = json!({"_tag": "Exit", "requestId": request});
    frame["exit"] = exit;
    frame
}

pub fn missing_scope(scope: &str) -> Cause {
    let message = format!("The token is missing required scope: {scope}.");
    Cause::Fail(json!({"_tag": "EnvironmentAuthorizationError", "message": message, "requiredScope": scope}))
}

fn dispatch_one(message: &str, cause: Value) -> Value {
    json!({"_tag": "OrchestrationDispatchCommandError", "message": message, "cause": cause})
}

pub fn refusal_one(id: &str, kind: &str, refusal: Refusal) -> Cause {
    let (name, message) = match refusal {
        Refusal::Rule(reason) => {
            ("OrchestrationCommandInvariantError", format!("Command invariant failed ({kind}): {reason}"))
        }
        Refusal::Repeated(reason) => (
            "OrchestrationCommandPreviouslyRejectedError",
            format!("Command previously rejected ({id}): {reason}"),
        ),
        Refusal::Conflict(other) => (
            "OrchestrationCommandIdConflictError",
            format!("Command id '{id}' already used for thread '{other}'."),
        ),
    };
    Cause::Fail(dispatch_one(&message, json!({"name": name, "message": message})))
}

pub fn refusal_two(id: &str, kind: &str, refusal: Refusal) -> Cause {
    let (name, message) = match refusal {
        Refusal::Rule(reason) => ("OrchestratorDispatchError", reason),
        // The first reason is lost.
        Refusal::Repeated(_) => {
            ("OrchestratorCommandPreviouslyRejectedError", format!("Command {id} was previously rejected."))
        }
        Refusal::Conflict(other) => (
            "OrchestratorCommandIdConflictError",
            format!("Command id {id} already used for thread {other}."),
        ),
    };
    Cause::Fail(json!({
        "_tag": "OrchestrationV2DispatchCommandError", "commandId": id, "commandType": kind,
        "message": message, "detail": message, "cause": {"name": name, "message": message},
    }))
}

fn bootstrap(message: &str, error: Value) -> Value {
    dispatch_one(message, json!({"_id": "Cause", "failures": [{"_tag": "Fail", "error": error}]}))
}

pub fn bootstrap_thread(reason: &str) -> Cause {
    let error = json!({
        "_tag": "OrchestrationCommandInvariantError", "commandType": "thread.create", "detail": reason,
    });
    Cause::Fail(bootstrap(&format!("Command invariant failed (thread.create): {reason}"), error))
}

pub fn bootstrap_worktree(reason: &str, deleted: bool) -> Cause {
    let error = json!({"_tag": "GitCommandError", "command": "git", "exitCode": 128, "detail": reason});
    let disposition = if deleted { json!({"bootstrapThreadDisposition": "deleted"}) } else { json!({}) };
    Cause::Fail(merge(bootstrap(&format!("Git command failed: {reason}"), error), disposition))
}

/// The reason is only at the bottom of the nested causes.
pub fn launch(command: &str, project: &str, reason: &str) -> Cause {
    let message = format!("Launch {command} failed.");
    Cause::Fail(json!({
        "_tag": "OrchestrationV2ThreadLaunchError", "commandId": command, "projectId": project,
        "message": "Failed to launch thread",
        "cause": {"name": "ThreadLaunchError", "message": message, "cause": reason},
    }))
}

pub fn unreadable_thread(thread: &str) -> Cause {
    let message = format!("Could not load thread {thread}.");
    Cause::Fail(json!({
        "_tag": "OrchestrationV2GetThreadProjectionError", "threadId": thread, "message": message,
        "cause": {"name": "OrchestratorProjectionError", "message": message},
    }))
}
