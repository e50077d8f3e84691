//! Every intended difference between the recordings and the simulator.
//!
//! Protocol 1 was recorded from 0.0.33, and the simulator follows 0.0.42; the contract suite tests
//! that side. Protocol 2 was recorded from a pre-release, and the simulator follows the release;
//! `release` tests that side.

use serde_json::{Value, json};
use t3_sim::Protocol;

/// Keys that 0.0.42 has added.
pub const ADDED_IN_0_0_42: &[&str] = &[
    "threadAutoSettlement",
    "defaultModelSelection",
    "defaultRuntimeMode",
    "projectSettingsOverrides",
    "projectSettingsFolded",
];

/// Keys that only the release has.
pub const ADDED_IN_RELEASE: &[&str] = &[
    // The descriptor and the session.
    "orchestrationProtocolVersion",
    "databaseMigration",
    "threadPinning",
    "threadStop",
    "threadPullRequests",
    "serverResolvedCommandContext",
    "accessTokenRenewal",
    "permissions",
    // Rows.
    "pinnedAt",
    "activityRunStatus",
    "activityRunStartedAt",
    "latestRunStopRequested",
    "lastErrorClass",
    "lastErrorCode",
    "pendingBackgroundTasks",
    "pullRequests",
    "latestUserAuthoredMessageAt",
    "blocking",
    // Projections and launch replies.
    "queueHeld",
    "phase",
    "outputOmitted",
    "additions",
    "deletions",
    "sequence",
];

/// Keys that the release withholds, and one that projections have only after some changes.
pub const WITHHELD_IN_RELEASE: &[&str] = &["output", "diffStr", "titleRegeneration"];

/// Kinds of activity and item that come from parts of T3, or of the recorded agent, left out here.
pub const UNSIMULATED_KINDS: &[&str] = &["setup-script.requested", "setup-script.started"];

/// Recorded rows, by file and line, that the replay cannot meet.
pub const UNSIMULATED_ROWS: &[(Protocol, &str, usize)] = &[
    // Sent in the middle of a bootstrap, whose reply the replay waits for.
    (Protocol::One, "start-worktree", 10),
    // 0.0.42 shows the session as starting from before the worktree is made.
    (Protocol::One, "start-worktree", 4),
    // 0.0.42 no longer rewrites an interrupted turn as completed.
    (Protocol::One, "interrupt", 9),
    (Protocol::One, "interrupt", 11),
    (Protocol::One, "interrupt", 12),
    // An answered question still shows for a moment. The simulator closes it at once.
    (Protocol::One, "user-input", 9),
];

/// Methods for which the simulator gives only the keys that concern a client of threads.
pub const ABRIDGED: &[&str] = &["server.getSettings", "server.getConfig"];

/// Requests that the release answers differently: the recording, a text in the request, and the
/// outcome in the release.
pub const ANSWERED_DIFFERENTLY: &[(&str, &str, &str)] = &[
    // Pinning did not exist. It would now clear the snooze that later rows show.
    ("manage", r#""type":"thread.pin""#, "skipped"),
    // A command id used on another thread was a silent success.
    ("send-duplicate", r#""text":"Other thread.""#, "Failure"),
    // Steering a completed run starts a new one. The recording goes on to rely on the refusal, so
    // both requests with this command id are left out.
    ("send-steer", "e94e584d-8239-4288-998f-c03e826aefb6", "skipped"),
];

/// Rewrites a pre-release answer as the release gives it.
pub fn as_released(value: &mut Value) {
    // Archiving was an update, and archived threads were part of the shell.
    if value["kind"] == "thread.updated" && value["location"] == "archive" {
        let (id, sequence) = (&value["thread"]["id"], &value["sequence"]);
        *value =
            json!({"kind": "thread.removed", "sequence": sequence, "location": "active", "threadId": id});
    }
    if value["kind"] == "thread.removed" {
        value["location"] = "active".into();
    }
    if value["archivedThreads"].is_array() {
        value["archivedThreads"] = json!([]);
    }
    // A refresh repeated every thread.
    if value["resolvedRepositoryIdentityRoots"].is_array() {
        value["snapshot"]["threads"] = json!([]);
    }
    if value.get("latestVisibleMessage").is_some() {
        value["latestVisibleMessage"] = Value::Null;
        if value["status"] == "failed" {
            value["lastError"] = "was null even for a failed run".into();
        }
    }
    if value["class"] == "validation_error" {
        value["code"] = "workspace_preparation_failed".into();
    }
    match value {
        Value::Array(list) => list.iter_mut().for_each(as_released),
        Value::Object(map) => map.values_mut().for_each(as_released),
        _ => {}
    }
}

/// A resumed stream began with a full snapshot. Now it begins with the refresh alone.
pub fn as_released_catch_up(items: &mut Vec<Value>) {
    if items.iter().any(|item| item["kind"] == "thread.updated") {
        items.remove(0);
    }
}

/// The pre-release asked for no version, so its requests are replayed with this query and with the
/// version header.
pub fn with_version(path: &str) -> String {
    format!("{path}{}orchestrationProtocol=2", if path.contains('?') { '&' } else { '?' })
}
