//! Whether a watcher's condition holds, and what stands in its way. Pure.

use std::time::Duration;

use serde_json::json;
use t3threads_api::{
    Time,
    commands::ConditionKind::{self, AllCompleted, AllIdle, AnyError, Changed, NeedsAttention},
    model::{Attention, Status},
};

use super::watcher::{Obstacle, Opinion, Reason, Target};
use crate::{
    machine::{entry::Entry, mirror::Mirror},
    status::{self, State},
};

/// How long a thread may wait for a person, or lie unused, before its watchers' callers are told.
pub const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// How often in a row a model may fail before a watcher's caller is told.
const MODEL_FAILURES: u32 = 3;

/// What we can see of a watched thread.
#[derive(Clone, Debug)]
pub enum Sight {
    /// Its machine is away, or we are still finding out.
    Unknown,
    MachineLost,
    Deleted,
    Thread(View),
}

#[derive(Clone, Debug, Default)]
pub struct View {
    pub state: State,
    pub archived: bool,
    /// Its last turn succeeded, and nothing more is coming.
    pub completed: bool,
    /// T3 shows a state that we do not know, so it may or may not be at work.
    pub is_unrecognised: bool,
    pub updated_at: Time,
    pub quiet_for: Duration,
    pub occasion: String,
    /// Only made for the condition `changed`.
    pub fingerprint: Option<String>,
}

impl Sight {
    pub fn of(mirror: &Mirror, thread: &str, now: Time, with_fingerprint: bool) -> Self {
        let Some(entry) = mirror.threads.get(thread) else {
            // It may be among the archived threads, which come after the others.
            return if mirror.archive.have == mirror.archive.wanted { Self::Deleted } else { Self::Unknown };
        };
        if entry.lost_at.is_some() {
            return Self::Deleted;
        }
        let awaited = entry.row.outcome_in_doubt && entry.is_behind() && entry.fetch.failure.is_none();
        if entry.missing || entry.has_unread_question() || (awaited && entry.state.status != Status::Running)
        {
            return Self::Unknown;
        }
        let (row, status) = (&entry.row, entry.state.status);
        let finished = !row.message_not_started && entry.memory.has_finished(row);
        Self::Thread(View {
            state: entry.state,
            archived: entry.is_archived(),
            completed: status == Status::Completed || (status == Status::Archived && finished),
            is_unrecognised: row.unrecognised.is_some(),
            updated_at: row.updated_at,
            quiet_for: now.since(row.updated_at),
            occasion: if status == Status::Running {
                String::new()
            } else {
                status::occasion(row, &entry.memory, Attention::Failed)
            },
            fingerprint: with_fingerprint.then(|| fingerprint(entry)),
        })
    }
}

/// `updatedAt` also moves when T3 restarts or lets an idle session go, so it counts only mid-turn.
pub fn fingerprint(entry: &Entry) -> String {
    let row = &entry.row;
    let turn = row.latest_turn.as_ref().map(|turn| &turn.state);
    let shelves = (row.archived_at, row.settled_at, row.snoozed_until, row.pinned_at);
    let activity = status::is_busy(row).then_some(row.updated_at);
    let settings = (&row.title, &row.branch, &row.model_selection, &row.runtime_mode, &row.interaction_mode);
    let text =
        json!([entry.conversation(), turn, shelves, activity, settings, row.background_liveness]).to_string();
    // A digest, so that no title outlives its thread in a watcher.
    super::digest(&text)
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The indices of the threads that the match rests on.
    Matches(Vec<usize>),
    /// Each thread's obstacle, and whether the condition can never hold.
    NotYet { obstacles: Vec<Option<Obstacle>>, hopeless: bool },
}

/// `age` is the watcher's own.
pub fn judge(
    kind: Option<ConditionKind>,
    targets: &[Target],
    sights: &[Sight],
    created_at: Time,
    age: Duration,
) -> Verdict {
    let Some(kind) = kind else {
        let obstacle = Obstacle { reason: Reason::Unsupported, occasion: String::new(), blocks: true };
        return Verdict::NotYet { obstacles: vec![Some(obstacle); targets.len()], hopeless: false };
    };
    let holds = |index: &usize| match (&sights[*index], kind) {
        (Sight::Thread(view), AllCompleted) => view.completed,
        (Sight::Thread(view), AllIdle) => {
            !view.archived
                && !view.is_unrecognised
                && !matches!(view.state.status, Status::Running | Status::Waiting)
        }
        (Sight::Thread(view), AnyError) => view.state.status == Status::Error,
        (Sight::Thread(view), NeedsAttention) => view.state.attention.is_some_and(Attention::needs_person),
        (Sight::Thread(view), Changed) => match &targets[*index].baseline {
            Some(baseline) => view.fingerprint.as_ref() != Some(baseline),
            None => view.updated_at > created_at,
        },
        (Sight::Deleted, Changed) => true,
        _ => false,
    };
    let holding: Vec<_> = (0..targets.len()).filter(holds).collect();
    let needs_all = matches!(kind, AllCompleted | AllIdle);
    if holding.len() >= if needs_all { targets.len() } else { 1 } {
        return Verdict::Matches(holding);
    }
    let obstacles =
        targets.iter().zip(sights).map(|(target, sight)| obstacle(kind, target, sight, age)).collect();
    let deleted = sights.iter().filter(|sight| matches!(sight, Sight::Deleted)).count();
    Verdict::NotYet { obstacles, hopeless: deleted >= if needs_all { 1 } else { targets.len() } }
}

/// Adds what a model makes of a condition in words, which `judge` alone never finds true.
pub fn with_opinion(verdict: Verdict, opinion: &Opinion) -> Verdict {
    match verdict {
        Verdict::NotYet { obstacles, .. } if opinion.affirms() => {
            Verdict::Matches((0..obstacles.len()).collect())
        }
        Verdict::NotYet { mut obstacles, hopeless } if opinion.failures >= MODEL_FAILURES => {
            obstacles.fill(Some(Obstacle {
                reason: Reason::ModelFails,
                occasion: String::new(),
                blocks: true,
            }));
            Verdict::NotYet { obstacles, hopeless }
        }
        verdict => verdict,
    }
}

fn obstacle(kind: ConditionKind, target: &Target, sight: &Sight, age: Duration) -> Option<Obstacle> {
    let lasting = |reason| Some(Obstacle { reason, occasion: String::new(), blocks: true });
    let view = match sight {
        Sight::Unknown => return target.obstacle.clone(),
        Sight::MachineLost => return lasting(Reason::MachineLost),
        Sight::Deleted => return lasting(Reason::Deleted),
        Sight::Thread(view) => view,
    };
    let needs_person = view.state.waits_for_person() && view.state.attention != Some(Attention::Failed);
    let reason = match (view.state.status, kind) {
        (_, Changed) => return None,
        // Putting finished work away is no news to someone who only listens for trouble.
        (_, AnyError | NeedsAttention) if view.completed => return None,
        _ if view.archived => Reason::Archived,
        _ if view.state.attention == Some(Attention::Silent) => Reason::Silent,
        (Status::Error, AllCompleted) => Reason::Failed,
        (Status::Interrupted, AllCompleted | AnyError | NeedsAttention) => Reason::Stopped,
        (Status::Unknown, _) => Reason::OutcomeUnknown,
        (Status::Running | Status::Waiting, _) if needs_person && view.quiet_for >= PATIENCE => {
            Reason::NeedsPerson
        }
        (Status::Idle, AllCompleted) if view.quiet_for.min(age) >= PATIENCE => Reason::NeverRan,
        _ => return None,
    };
    let occasion = if reason == Reason::Archived { String::new() } else { view.occasion.clone() };
    Some(Obstacle {
        reason,
        occasion,
        blocks: reason != Reason::Silent && !(view.completed && kind == AllCompleted),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(status: Status, attention: Option<Attention>) -> View {
        let (archived, completed) =
            (status == Status::Archived, matches!(status, Status::Completed | Status::Archived));
        View {
            state: State { status, attention, ..State::default() },
            archived,
            completed,
            ..View::default()
        }
    }

    /// "fires", "hopeless" or the obstacles' reasons.
    fn outcome(kind: ConditionKind, sights: &[Sight]) -> String {
        match judge(Some(kind), &vec![Target::default(); sights.len()], sights, Time(0), PATIENCE) {
            Verdict::Matches(_) => "fires".into(),
            Verdict::NotYet { hopeless: true, .. } => "hopeless".into(),
            Verdict::NotYet { obstacles, .. } => {
                obstacles.iter().flatten().map(|found| format!("{:?}", found.reason)).collect()
            }
        }
    }

    #[test]
    fn each_condition_fires_waits_or_says_why_not() {
        let thread = |status| Sight::Thread(seen(status, None));
        let long = |view| Sight::Thread(View { quiet_for: PATIENCE, ..view });
        let asking = seen(Status::Running, Some(Attention::Approval));
        let done = thread(Status::Completed);
        // Beside a finished thread: all-completed, all-idle, any-error, needs-attention.
        for (other, expected) in [
            (done.clone(), ["fires", "fires", "", ""]),
            (thread(Status::Running), ["", "", "", ""]),
            (thread(Status::Waiting), ["", "", "", ""]),
            (thread(Status::Idle), ["", "fires", "", ""]),
            (long(seen(Status::Idle, None)), ["NeverRan", "fires", "", ""]),
            (
                Sight::Thread(seen(Status::Error, Some(Attention::Failed))),
                ["Failed", "fires", "fires", "fires"],
            ),
            (thread(Status::Interrupted), ["Stopped", "fires", "Stopped", "Stopped"]),
            (
                Sight::Thread(View {
                    is_unrecognised: true,
                    ..seen(Status::Unknown, Some(Attention::Unknown))
                }),
                ["OutcomeUnknown", "OutcomeUnknown", "OutcomeUnknown", "fires"],
            ),
            (Sight::Thread(asking.clone()), ["", "", "", "fires"]),
            (long(asking), ["NeedsPerson", "NeedsPerson", "NeedsPerson", "fires"]),
            (thread(Status::Archived), ["fires", "Archived", "", ""]),
            (Sight::Thread(View { archived: true, ..seen(Status::Interrupted, None) }), ["Archived"; 4]),
            (Sight::Deleted, ["hopeless", "hopeless", "Deleted", "Deleted"]),
            (Sight::Unknown, ["", "", "", ""]),
        ] {
            let found = [AllCompleted, AllIdle, AnyError, NeedsAttention]
                .map(|kind| outcome(kind, &[done.clone(), other.clone()]));
            assert_eq!(found, expected, "{other:?}");
        }
        assert_eq!(outcome(AnyError, &[Sight::Unknown, thread(Status::Error)]), "fires");
        assert_eq!(outcome(AnyError, &[Sight::Deleted]), "hopeless");
    }
}
