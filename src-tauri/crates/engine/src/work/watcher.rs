//! A watcher's record.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use t3threads_api::{
    Time,
    caller::Caller,
    commands::{self, ConditionKind, WatcherDetails, WatcherStatus},
    error::MachineError,
};

use super::address::Address;

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watcher {
    pub id: String,
    pub targets: Vec<Target>,
    /// The thread to wake. Unset if the match is only recorded.
    pub caller: Option<Address>,
    /// `{kind}`, with `prompt` and `threshold` if a model judges it.
    pub condition: Value,
    pub model_env: Option<String>,
    pub opinion: Opinion,
    pub surroundings: Caller,
    pub status: WatcherStatus,
    pub created_at: Time,
    pub expires_at: Time,
    pub interval_seconds: u64,
    pub fired_at: Option<Time>,
    pub delivered_at: Option<Time>,
    /// Each thread's state when it fired.
    pub evidence: Vec<Value>,
    pub notification_command_id: Option<String>,
    /// Why it failed.
    pub failure: Option<MachineError>,
}

/// What came of last asking a model.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Opinion {
    pub asked_at: Option<Time>,
    /// A digest of the text that `decision` rests on.
    pub about: String,
    /// `{matches, reason, cached}`, and Jev's `probability`.
    pub decision: Option<Value>,
    /// How many tries in a row have failed, and why the last did.
    pub failures: u32,
    pub trouble: Option<MachineError>,
}

impl Opinion {
    pub fn affirms(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision["matches"] == true)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub address: Address,
    /// The thread as it was at the start, for the condition `changed`.
    pub baseline: Option<String>,
    /// What stands in the watcher's way here. The caller has been told.
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacle {
    pub reason: Reason,
    /// Tells this failure or stop from the next.
    pub occasion: String,
    /// False if the condition can still come true without anyone's help.
    pub blocks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Failed,
    Stopped,
    OutcomeUnknown,
    Archived,
    Deleted,
    NeedsPerson,
    Silent,
    NeverRan,
    MachineLost,
    ModelFails,
    Unsupported,
}

impl Reason {
    /// Goes after the thread's reference.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Stopped => "was stopped (interrupted)",
            Self::OutcomeUnknown => "is not known to have finished, and needs a look in T3",
            Self::Archived => "was archived",
            Self::Deleted => "was deleted",
            Self::NeedsPerson => "has long been waiting for a person",
            Self::Silent => "is running, but has shown no sign of life for a long time",
            Self::NeverRan => "has no turn running and none that finished",
            Self::MachineLost => "is on a machine that has been removed, signed out of or left out",
            Self::ModelFails => "cannot be judged, as the model keeps failing (`watchers` says why)",
            Self::Unsupported => "is watched for a condition that this version of t3threads does not know",
        }
    }
}

impl Watcher {
    /// Unset for a condition from another version.
    pub fn kind(&self) -> Option<ConditionKind> {
        ConditionKind::deserialize(&self.condition["kind"]).ok()
    }

    pub fn needs_model(&self) -> bool {
        self.kind().is_some_and(ConditionKind::needs_model)
    }

    pub fn is_finished(&self) -> bool {
        !matches!(self.status, WatcherStatus::Active | WatcherStatus::Pending)
    }

    /// Whether its caller is waiting for the watched threads to get their work done.
    pub fn awaits_completion(&self) -> bool {
        self.status == WatcherStatus::Active
            && matches!(self.kind(), Some(ConditionKind::AllCompleted | ConditionKind::AllIdle))
    }

    pub fn is_stranded(&self) -> bool {
        self.targets.iter().any(|target| target.obstacle.as_ref().is_some_and(|obstacle| obstacle.blocks))
    }

    pub fn refs(&self) -> Vec<String> {
        self.targets.iter().map(|target| target.address.reference()).collect()
    }

    /// `errors` are those of machines that it cannot see at the moment.
    pub fn view(&self, mut errors: Vec<MachineError>, details: bool) -> commands::Watcher {
        let active = self.status == WatcherStatus::Active;
        let obstacles = self.targets.iter().filter(|_| active).filter_map(|target| {
            let (reference, reason) = (target.address.reference(), target.obstacle.as_ref()?.reason);
            let message = format!("{reference} {}.", reason.phrase());
            Some(MachineError { environment: reference, code: t3threads_api::Code::WatchStranded, message })
        });
        errors.extend(
            obstacles.chain(self.failure.clone()).chain(self.opinion.trouble.clone().filter(|_| active)),
        );
        let decision =
            self.fired_at.map(|_| self.opinion.decision.clone().unwrap_or(json!({"matches": true})));
        commands::Watcher {
            id: self.id.clone(),
            refs: self.refs(),
            caller: self.caller.as_ref().map(Address::reference),
            condition: self.condition.clone(),
            status: self.status,
            expires_at: self.expires_at.0,
            // Without a model, an active watcher is checked on every change.
            last_check: if self.needs_model() {
                self.opinion.asked_at
            } else if active {
                Some(Time::now())
            } else {
                self.fired_at
            },
            fired_at: self.fired_at,
            delivered_at: self.delivered_at,
            errors,
            details: details.then(|| WatcherDetails {
                created_at: self.created_at,
                interval_seconds: self.interval_seconds,
                evidence: decision
                    .as_ref()
                    .map(|decision| json!({"decision": decision, "threads": self.evidence})),
                notification_command_id: self.notification_command_id.clone(),
            }),
            decision,
        }
    }
}
