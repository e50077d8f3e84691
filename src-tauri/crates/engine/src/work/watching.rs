//! Judges the watchers on every change, and acts once T3 has confirmed what was seen.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use serde_json::json;
use t3threads_api::{
    Code, Error, Time,
    commands::{ConditionKind, WatcherStatus},
};

use super::{
    address::{Address, Location},
    conditions::{self, Sight, Verdict},
    ledger::Ledger,
    notice::{Note, Occasion},
    watcher::{Target, Watcher},
};
use crate::{Engine, engine::panics, machine::Machine};

/// Some obstacles come with time alone.
const RECHECK: Duration = Duration::from_secs(3);
/// A round of judging that takes longer is followed by a pause of three times its length, so that it cannot fill a core.
const QUICK_ROUND: Duration = Duration::from_millis(2);
const JUDGING: &str = "judging a watcher";

/// Looks at threads for one round of judging, and locates each machine once.
struct Observer<'a> {
    engine: &'a Arc<Engine>,
    locations: HashMap<String, Location>,
    /// If set, every other machine counts as unseen.
    confirmed: Option<HashSet<String>>,
}

/// What is to be done about a watcher.
struct Finding {
    watcher: Arc<Watcher>,
    verdict: Verdict,
    /// The targets with their machines' ids filled in.
    targets: Vec<Target>,
    sights: Vec<Sight>,
    /// The machines whose threads it rests on.
    machines: Vec<Arc<Machine>>,
    caller: Option<Address>,
    caller_settled: bool,
    caller_deleted: bool,
    expired: bool,
}

impl<'a> Observer<'a> {
    fn new(engine: &'a Arc<Engine>, confirmed: Option<HashSet<String>>) -> Self {
        Self { engine, locations: HashMap::new(), confirmed }
    }

    fn locate(&mut self, address: &Address, watcher: &Watcher) -> &Location {
        // A copy of a machine has its id, and another place.
        let key = match &address.environment_id {
            Some(id) => format!("{id} {}", address.place.as_deref().unwrap_or_default()),
            None => format!("{} {}", watcher.id, address.name),
        };
        self.locations.entry(key).or_insert_with(|| address.locate(self.engine, &watcher.surroundings))
    }

    /// Also fills in the machine's id, once that is known.
    fn look(
        &mut self,
        address: &mut Address,
        watcher: &Watcher,
        fingerprint: bool,
    ) -> (Sight, Option<Arc<Machine>>) {
        let (machine, now) = match self.locate(address, watcher) {
            Location::Live(machine, connection) => (machine.clone(), connection.server.now()),
            Location::Lost(_) => return (Sight::MachineLost, None),
            Location::Connecting | Location::Down(_) => return (Sight::Unknown, None),
        };
        address.environment_id.get_or_insert_with(|| machine.id.clone());
        let trusted = self.confirmed.as_ref().is_none_or(|confirmed| confirmed.contains(&machine.id));
        let sight = if trusted {
            Sight::of(&machine.mirror(), &address.thread, now, fingerprint)
        } else {
            Sight::Unknown
        };
        (sight, Some(machine))
    }

    /// Gives nothing while the watcher can stay as it is.
    fn examine(&mut self, watcher: &Arc<Watcher>) -> Option<Finding> {
        let (kind, now) = (watcher.kind(), Time::now());
        let mut targets = watcher.targets.clone();
        let fingerprint = kind == Some(ConditionKind::Changed);
        let (sights, machines): (Vec<_>, Vec<_>) =
            targets.iter_mut().map(|target| self.look(&mut target.address, watcher, fingerprint)).unzip();
        let verdict =
            conditions::judge(kind, &targets, &sights, watcher.created_at, now.since(watcher.created_at));
        let verdict = conditions::with_opinion(verdict, &watcher.opinion);
        let grounds: Vec<usize> = match &verdict {
            Verdict::Matches(indices) => indices.clone(),
            // Giving up rests on the obstacles that were known before, too.
            Verdict::NotYet { obstacles, hopeless } => (0..targets.len())
                .filter(|&index| *hopeless || obstacles[index] != targets[index].obstacle)
                .collect(),
        };
        let mut caller = watcher.caller.clone();
        let (caller_sight, caller_machine) =
            caller.as_mut().map_or((Sight::Unknown, None), |caller| self.look(caller, watcher, false));
        let caller_deleted = matches!(caller_sight, Sight::Deleted);
        // An engine that was off at the deadline first gets to see whether the condition holds.
        let connecting = targets
            .iter()
            .any(|target| matches!(self.locate(&target.address, watcher), Location::Connecting));
        let expired = now >= watcher.expires_at && !connecting;
        if grounds.is_empty()
            && !expired
            && !caller_deleted
            && targets == watcher.targets
            && caller == watcher.caller
        {
            return None;
        }
        let caller_settled = caller_machine.as_ref().zip(caller.as_ref()).is_some_and(|(machine, caller)| {
            machine
                .mirror()
                .threads
                .get(&caller.thread)
                .is_some_and(|entry| entry.row.settled_at.is_some() || entry.is_archived())
        });
        let machines = grounds
            .into_iter()
            .filter_map(|index| machines[index].clone())
            .chain(caller_machine.filter(|_| caller_deleted))
            .collect();
        Some(Finding {
            watcher: watcher.clone(),
            verdict,
            targets,
            sights,
            machines,
            caller,
            caller_settled,
            caller_deleted,
            expired,
        })
    }
}

pub async fn run(engine: &Arc<Engine>) {
    let mut signal = engine.changes.subscribe();
    let (mut confirming, mut busy) = (FuturesUnordered::new(), HashSet::new());
    loop {
        signal.mark_unchanged();
        let began = Instant::now();
        let active: Vec<_> = engine
            .work
            .ledger
            .lock()
            .watchers
            .values()
            .filter(|watcher| watcher.status == WatcherStatus::Active)
            .cloned()
            .collect();
        // A caller's watchers are confirmed together, so that their notes share one message.
        let mut by_caller: HashMap<String, Vec<Finding>> = HashMap::new();
        let mut observer = Observer::new(engine, None);
        for watcher in active.iter().filter(|watcher| !busy.contains(&watcher.id)) {
            let examined = panics::catch(JUDGING, || observer.examine(watcher));
            let failed = |error: &Error| engine.edit(|ledger| ledger.fail_watcher(&watcher.id, error));
            let Ok(Some(finding)) = examined.inspect_err(failed) else { continue };
            let caller = finding.caller.as_ref().map_or(&finding.watcher.id, |caller| &caller.thread);
            by_caller.entry(caller.clone()).or_default().push(finding);
        }
        drop(observer);
        for findings in by_caller.into_values() {
            busy.extend(findings.iter().map(|finding| finding.watcher.id.clone()));
            confirming.push(confirm_and_act(engine, findings));
        }
        let next_expiry = active
            .iter()
            .map(|watcher| watcher.expires_at.since(Time::now()))
            .filter(|left| !left.is_zero())
            .min();
        let took = began.elapsed();
        let changed = async {
            if took > QUICK_ROUND {
                tokio::time::sleep(took * 3).await;
            }
            signal.changed().await
        };
        tokio::select! {
            Some(ids) = confirming.next() => {
                let also_done = std::iter::from_fn(|| confirming.next().now_or_never().flatten());
                also_done.flatten().chain(ids).for_each(|id| _ = busy.remove(&id));
            }
            _ = changed => {}
            () = tokio::time::sleep(next_expiry.map_or(RECHECK, |left| left.min(RECHECK))), if !active.is_empty() => {}
        }
    }
}

/// Gives the ids of the watchers that it dealt with.
async fn confirm_and_act(engine: &Arc<Engine>, findings: Vec<Finding>) -> HashSet<String> {
    let machines: HashMap<_, _> =
        findings.iter().flat_map(|finding| &finding.machines).map(|machine| (&machine.id, machine)).collect();
    let confirm = async |machine: &Arc<Machine>| machine.confirm().await.ok().map(|()| machine.id.clone());
    let confirmed = join_all(machines.into_values().map(confirm)).await.into_iter().flatten().collect();
    // Judged under the ledger's lock, so that nothing is queued for a watched thread in between.
    engine.edit(|ledger| {
        let mut observer = Observer::new(engine, Some(confirmed));
        for first in &findings {
            let current = ledger
                .watchers
                .get(&first.watcher.id)
                .filter(|watcher| watcher.status == WatcherStatus::Active)
                .cloned();
            let Some(watcher) = current else { continue };
            alone(ledger, &watcher.id, |ledger| {
                observer.examine(&watcher).into_iter().for_each(|finding| act(ledger, finding))
            });
        }
    });
    findings.into_iter().map(|finding| finding.watcher.id.clone()).collect()
}

/// A panic ends that one watcher. It would otherwise come back in every round, and stop them all.
fn alone(ledger: &mut Ledger, id: &str, work: impl FnOnce(&mut Ledger)) {
    panics::catch(JUDGING, || work(ledger)).unwrap_or_else(|error| ledger.fail_watcher(id, &error));
}

fn act(ledger: &mut Ledger, finding: Finding) {
    let Finding {
        watcher: before,
        verdict,
        targets,
        sights,
        caller,
        caller_settled,
        caller_deleted,
        expired,
        ..
    } = finding;
    let mut watcher = Watcher { targets, caller, ..Watcher::clone(&before) };
    let failure = |message: String| Some(Error::new(Code::ThreadInactive, message).on(&before.id));
    let note = match verdict {
        _ if caller_deleted => {
            (watcher.status, watcher.failure) =
                (WatcherStatus::Failed, failure("The thread to wake was deleted.".into()));
            None
        }
        Verdict::Matches(_) => {
            let now = Time::now();
            watcher.status =
                if watcher.caller.is_some() { WatcherStatus::Pending } else { WatcherStatus::Triggered };
            watcher.fired_at = Some(now);
            let evidence = |(reference, sight): (String, &Sight)| match sight {
                Sight::Thread(view) => {
                    json!({"ref": reference, "status": view.state.status, "attention": view.state.attention})
                }
                Sight::Deleted => json!({"ref": reference, "status": "deleted"}),
                _ => json!({"ref": reference, "status": "unknown"}),
            };
            watcher.evidence = watcher.refs().into_iter().zip(&sights).map(evidence).collect();
            ledger.withdraw(&watcher.id);
            Some(Note::fired(&watcher, now))
        }
        Verdict::NotYet { hopeless: false, .. } if expired => {
            watcher.status = WatcherStatus::Expired;
            // Nobody waits for these two to fire; they are set in case.
            let expected = caller_settled
                || matches!(watcher.kind(), Some(ConditionKind::AnyError | ConditionKind::Changed));
            let sentence = format!(
                "It expired at {} without firing. Set a new one if you still need it.",
                watcher.expires_at
            );
            (!expected).then(|| Note::about(&watcher, Occasion::Ended, &sentence))
        }
        Verdict::NotYet { obstacles, hopeless } => {
            let is_news = watcher
                .targets
                .iter()
                .zip(&obstacles)
                .any(|(target, now)| now.is_some() && *now != target.obstacle);
            watcher.targets.iter_mut().zip(obstacles).for_each(|(target, now)| target.obstacle = now);
            let said = watcher.targets.iter().filter_map(|target| {
                let reference = target.address.as_named_for(watcher.caller.as_ref()).reference();
                Some(format!("{reference} {}.", target.obstacle.as_ref()?.reason.phrase()))
            });
            let said = said.collect::<Vec<_>>().join(" ");
            // A note that is still unsent is replaced by one that says how things stand now.
            let untold = ledger.withdraw(&watcher.id);
            if hopeless {
                (watcher.status, watcher.failure) = (WatcherStatus::Failed, failure(said.clone()));
                let expected = caller_settled && !before.awaits_completion();
                (!expected).then(|| {
                    Note::about(
                        &watcher,
                        Occasion::Ended,
                        &format!("It can never fire, and has ended: {said}"),
                    )
                })
            } else {
                let sentence = format!(
                    "It has not fired: {said} It stays active; cancel it with unwatch if you give up on this."
                );
                ((is_news || untold) && !said.is_empty())
                    .then(|| Note::about(&watcher, Occasion::Stranded, &sentence))
            }
        }
    };
    if let Some((caller, note)) = watcher.caller.as_ref().zip(note) {
        ledger.tell(caller, &watcher.surroundings, note);
    }
    ledger.put_watcher(watcher);
}

#[test]
fn a_watcher_that_panics_fails_and_its_caller_is_told() {
    let mut ledger = Ledger::default();
    for id in ["a", "b"] {
        ledger.put_watcher(Watcher { id: id.into(), caller: Some(Address::default()), ..Watcher::default() });
    }
    alone(&mut ledger, "a", |_| panic!("on purpose"));
    let statuses: Vec<_> = ledger.watchers.values().map(|watcher| watcher.status).collect();
    assert_eq!(statuses, [WatcherStatus::Failed, WatcherStatus::Active]);
    assert!(ledger.parcels[&1].notes[0].heading.contains("judging a watcher panicked"));
}
