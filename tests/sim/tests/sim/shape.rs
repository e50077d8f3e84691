//! Compares a recorded answer with the simulator's, and learns which ids stand for which.

use std::collections::HashMap;

use serde_json::Value;
use t3_sim::Protocol;

use crate::differences::{ADDED_IN_0_0_42, ADDED_IN_RELEASE, UNSIMULATED_KINDS, WITHHELD_IN_RELEASE};

/// Keys whose values must be equal.
const EXACT: &str = "_tag kind type role status state tone code requiredScope commandType location class \
    authenticated token_type scope hasMore resumed settledOverride runtimeMode interactionMode pinOrderKey \
    inputIntent visibility requestKind decision activeRunId latestRunId hasPendingApprovals \
    hasPendingUserInput hasActionableProposedPlan bootstrapThreadDisposition turnCount checkpointTurnCount \
    appRunOrdinal";
/// Keys that must be null in both or in neither. Any other key may be null on one side.
const NULL_MATTERS: &str = "session latestTurn activeTurnId lastError settledAt snoozedUntil snoozedAt \
    pinnedAt archivedAt deletedAt worktreePath beforeCursor latestUserMessageAt latestVisibleMessage \
    pendingRuntimeRequest latestRunCompletedAt turnId implementedAt resolvedAt";
/// Keys whose values the server makes up and a client sends back.
const LEARNED: &str = "turnId requestId threadId beforeCursor token ticket credential access_token \
    sessionId sequence snapshotSequence";

fn listed(list: &str, key: &str) -> bool {
    list.split_whitespace().any(|it| it == key)
}

/// What tells the elements of a list apart. Lists without one are compared from their ends.
fn identity(element: &Value) -> Option<&Value> {
    let element = element.get("item").unwrap_or(element);
    if element["role"] == "user" || element["type"] == "user_message" {
        return element.get("text");
    }
    if element.get("rootNodeId").is_some() {
        return element.get("runId").or(element.get("id"));
    }
    let thread = element.get("projectId").and(element.get("id"));
    thread.or_else(|| ["kind", "type", "role", "driver"].iter().find_map(|key| element.get(key)))
}

pub struct Shapes {
    pub protocol: Protocol,
    /// From recorded values to the simulator's, both as JSON without quotes.
    pub learned: HashMap<String, String>,
    pub problems: Vec<String>,
    /// The simulator may have fewer keys than the recording.
    pub abridged: bool,
}

impl Shapes {
    pub fn expect(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        self.problems.extend((!holds).then(problem));
    }

    pub fn compare(&mut self, path: &str, real: &Value, ours: &Value) {
        let key = path.rsplit('/').next().unwrap();
        let differs =
            || format!("{path}: recorded {:.200}, simulated {:.200}", real.to_string(), ours.to_string());
        if (listed(LEARNED, key) || path.ends_with("pendingRuntimeRequest/id")) && !ours.is_null() {
            let [real, ours] = [real, ours].map(|value| value.to_string().trim_matches('"').to_owned());
            // A list can show another session in the place of one already known.
            if key != "sessionId" || !self.learned.values().any(|known| *known == real) {
                self.learned.insert(real, ours);
            }
        }
        match (real, ours) {
            _ if real == "<cut>" => {}
            // The wording and depth of the chain behind an error are not simulated.
            _ if path.ends_with("error/cause") => self.expect(ours.is_object(), differs),
            (Value::Object(real), Value::Object(ours)) => {
                let released =
                    |list: &[&str], key: &str| self.protocol == Protocol::Two && list.contains(&key);
                let newer = self.protocol.pick(ADDED_IN_0_0_42, ADDED_IN_RELEASE);
                let added =
                    ours.keys().filter(|key| !real.contains_key(*key) && !newer.contains(&key.as_str()));
                let mut odd: Vec<_> =
                    added.map(|key| format!("{path}/{key} is not in the recording")).collect();
                let missing =
                    real.keys().filter(|key| !ours.contains_key(*key) && !released(WITHHELD_IN_RELEASE, key));
                odd.extend(missing.filter(|_| !self.abridged).map(|key| format!("{path}/{key} is missing")));
                self.problems.extend(odd);
                for (key, real) in real {
                    ours.get(key).inspect(|ours| self.compare(&format!("{path}/{key}"), real, ours));
                }
            }
            (Value::Array(real), Value::Array(ours)) => self.compare_lists(path, real, ours),
            _ if listed(EXACT, key) || path == "http/reason" => self.expect(real == ours, differs),
            (Value::Null, _) | (_, Value::Null) => {
                self.expect(real == ours || !listed(NULL_MATTERS, key), differs)
            }
            _ => self.expect(std::mem::discriminant(real) == std::mem::discriminant(ours), differs),
        }
    }

    fn compare_lists(&mut self, path: &str, real: &[Value], ours: &[Value]) {
        if path.ends_with("/messages") {
            let prompts = |list: &[Value]| {
                let mut texts: Vec<_> =
                    list.iter().filter(|it| it["role"] == "user").map(|it| it["text"].to_string()).collect();
                texts.sort();
                texts
            };
            let (real, ours) = (prompts(real), prompts(ours));
            self.expect(real == ours, || format!("{path}: recorded prompts {real:?}, simulated {ours:.99?}"));
        }
        for (from_end, element) in real.iter().rev().enumerate() {
            let name = identity(element);
            let twin = match name {
                Some(name) if UNSIMULATED_KINDS.iter().any(|kind| name == kind) => continue,
                Some(_) => ours.iter().rfind(|ours| identity(ours) == name),
                None => ours.iter().rev().nth(from_end),
            };
            let path = format!("{path}/[{}]", name.and_then(Value::as_str).unwrap_or_default());
            match twin {
                Some(twin) => self.compare(&path, element, twin),
                None => self.problems.push(format!("{path} is missing")),
            }
        }
    }
}
