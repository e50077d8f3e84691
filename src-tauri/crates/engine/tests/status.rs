//! The status function, on rows that real T3 servers sent and on cases that they cannot be made to.

use std::time::Duration;

use serde_json::{Value, json};
use t3threads_api::Time;
use t3threads_engine::status::{Clock, Memory, SILENT_AFTER, START_WINDOW, State, Ties, assess};
use t3threads_t3::Protocol;

fn name(state: State) -> String {
    state.attention.map_or(state.status.to_string(), |attention| format!("{}/{attention}", state.status))
}

/// One line for each recorded thread: its scenario, its title and the states that it went through.
fn stories(protocol: Protocol, recording: &str) -> String {
    let mut threads: Vec<(String, _, Memory, Vec<String>, _)> = Vec::new();
    for line in recording.lines() {
        let wire: Value = serde_json::from_str(line).unwrap();
        let row = protocol.thread(&wire).unwrap();
        let scenario = wire["scenario"].as_str().unwrap();
        let key = format!("{scenario} {}", row.id);
        if threads.iter().all(|thread| thread.0 != key) {
            threads.push((
                key.clone(),
                format!("{scenario}, {}", row.title),
                Memory::default(),
                Vec::new(),
                String::new(),
            ));
        }
        let (_, _, memory, states, settled) = threads.iter_mut().find(|thread| thread.0 == key).unwrap();
        memory.observe(&row, false);
        states.push(name(assess(&row, memory, Ties::default(), &mut Clock::at(row.updated_at))));
        states.dedup();
        // Each story ends with how the thread reads once T3 has had time to say more.
        *settled = name(assess(&row, memory, Ties::default(), &mut Clock::at(row.updated_at + START_WINDOW)));
    }
    threads
        .into_iter()
        .map(|(_, heading, _, states, settled)| format!("{heading}: {}; later {settled}\n", states.join(" ")))
        .collect()
}

#[test]
fn recorded_protocol_1_threads_go_through_the_right_states() {
    let found = stories(Protocol::One, include_str!("recordings/protocol-1.jsonl"));
    assert!(found == include_str!("recordings/protocol-1.expected"), "got:\n{found}");
}

#[test]
fn recorded_protocol_2_threads_go_through_the_right_states() {
    let found = stories(Protocol::Two, include_str!("recordings/protocol-2.jsonl"));
    assert!(found == include_str!("recordings/protocol-2.expected"), "got:\n{found}");
}

const BEGAN: &str = "2027-01-02T10:00:00.000Z";
const ENDED: &str = "2027-01-02T10:01:00.000Z";
const LATER: &str = "2027-01-02T10:02:00.000Z";

/// The state of a finished thread with `changes` made to its row, some time after it finished.
fn finished(protocol: Protocol, changes: Value, after: Duration) -> (String, Option<Time>) {
    let mut wire = json!({
        "id": "t", "updatedAt": ENDED, "latestUserMessageAt": BEGAN,
        "session": {"status": "ready", "updatedAt": ENDED},
        "latestTurn": {"turnId": "1", "state": "completed", "requestedAt": BEGAN, "completedAt": ENDED},
        "status": "completed", "latestRunId": "1", "latestRunStartedAt": BEGAN, "latestRunCompletedAt": ENDED,
    });
    wire.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let mut clock = Clock::at(ENDED.parse::<Time>().unwrap() + after);
    let state = assess(&protocol.thread(&wire).unwrap(), &Memory::default(), Ties::default(), &mut clock);
    (name(state), clock.next_change)
}

#[test]
fn fields_of_released_protocol_2_decide_as_in_t3() {
    let task = |task: Value| json!({"pendingBackgroundTasks": [task]});
    let question = json!({"kind": "user_input", "blocking": false});
    for (changes, expected) in [
        (json!({}), "completed/done"),
        (json!({"status": "idle", "latestRunId": null}), "idle"),
        (json!({"status": "paused"}), "unknown/unknown"),
        (json!({"status": "cancelled", "activityRunStatus": "waiting"}), "running"),
        (json!({"latestRunStopRequested": true}), "interrupted"),
        (json!({"lastError": "from an earlier run"}), "completed/done"),
        (json!({"lastVisitedAt": LATER}), "completed"),
        (json!({"lastVisitedAt": BEGAN}), "completed/done"),
        (json!({"settledOverride": "settled", "status": "failed"}), "error"),
        (json!({"interactionMode": "plan", "hasActionableProposedPlan": true}), "completed/plan"),
        (json!({"archivedAt": LATER}), "archived"),
        (task(json!({"kind": "subagent"})), "waiting"),
        (task(json!({"kind": "something_new"})), "waiting"),
        (task(json!({"kind": "command"})), "completed/done"),
        (task(json!({"kind": "monitor"})), "completed/done"),
        (task(json!({"kind": "monitor", "awaited": true})), "waiting"),
        (json!({"status": "running", "pendingRuntimeRequest": {"kind": "auth_refresh"}}), "running"),
        (json!({"status": "running", "pendingRuntimeRequest": {"kind": "something_new"}}), "running/unknown"),
        (json!({"status": "running", "pendingRuntimeRequest": question}), "running/input"),
        (json!({"pendingRuntimeRequest": question}), "completed/input"),
    ] {
        assert_eq!(finished(Protocol::Two, changes.clone(), Duration::ZERO).0, expected, "{changes}");
    }
}

#[test]
fn states_that_change_with_time_say_when() {
    let (minute, day) = (Duration::from_secs(60), Duration::from_secs(24 * 60 * 60));
    let snooze = json!({"snoozedAt": LATER, "snoozedUntil": "2027-01-03T10:01:00.000Z"});
    for (protocol, changes, due, before, after) in [
        (Protocol::Two, json!({"status": "running"}), SILENT_AFTER, "running", "running/silent"),
        (Protocol::Two, snooze, day, "completed", "completed/done"),
        (Protocol::One, json!({"latestUserMessageAt": LATER}), minute + START_WINDOW, "running", "idle"),
        (Protocol::One, json!({}), 3 * day, "completed/done", "completed"),
    ] {
        let next_change = Some(ENDED.parse::<Time>().unwrap() + due);
        assert_eq!(
            finished(protocol, changes.clone(), due - minute),
            (before.into(), next_change),
            "{changes}"
        );
        assert_eq!(finished(protocol, changes.clone(), due).0, after, "{changes}");
    }
}

#[test]
fn a_finish_after_the_snooze_wakes_the_thread() {
    let snooze = json!({"snoozedAt": BEGAN, "snoozedUntil": "2027-01-03T10:00:00.000Z"});
    assert_eq!(finished(Protocol::Two, snooze, Duration::ZERO).0, "completed/done");
}

#[test]
fn claudes_background_work_can_ask_and_leads_to_another_turn() {
    let ended = ENDED.parse::<Time>().unwrap();
    for (provider, meanwhile) in [("claudeAgent", "waiting"), ("codex", "completed/done")] {
        let mut memory = Memory::default();
        let mut state = |background: Option<&str>, asks: bool, now: Time| {
            let wire = json!({
                "id": "t", "updatedAt": ENDED, "backgroundLiveness": background, "hasPendingApprovals": asks,
                "session": {"status": "ready", "providerName": provider},
                "latestTurn": {"turnId": "1", "state": "completed", "completedAt": ENDED},
            });
            let row = Protocol::One.thread(&wire).unwrap();
            memory.observe(&row, false);
            name(assess(&row, &memory, Ties::default(), &mut Clock::at(now)))
        };
        assert_eq!(state(Some("working"), true, ended + START_WINDOW), "waiting/approval");
        assert_eq!(state(None, false, ended + START_WINDOW / 2), meanwhile);
        assert_eq!(state(None, false, ended + START_WINDOW), "completed/done");
    }
}
