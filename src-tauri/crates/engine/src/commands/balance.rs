//! Auto balance: choosing the machine for a new thread.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use t3threads_api::{
    Code, Error, Result,
    commands::{Candidate, MachineState, Routing},
    config::{Config, LOCAL, Place},
    error::MachineError,
};
use t3threads_t3::{Base, BaseStart, Connection, Launch, Project, Workspace, balance::Preferences};
use tokio::time::{Instant, timeout_at};

use super::{Call, start::Task};
use crate::{
    fleet::{self, Fleet, Member, Reached},
    link::{Health, connect::CONNECT, network},
};

/// Once one machine can take the thread, the others have this long from the start to answer.
const DEADLINE: Duration = Duration::from_secs(2);
/// While none can, they have this long.
const LAST_DEADLINE: Duration = Duration::from_secs(15);

/// The machines that have the project. The first is the one that was asked for.
pub struct Field {
    entrants: Vec<Entrant>,
    errors: Vec<MachineError>,
}

struct Entrant {
    member: Member,
    id: String,
    project: Project,
    weight: u8,
}

/// A machine that is fit for the task, unless it lacks the base branch.
pub struct Bid {
    pub reached: Reached,
    pub launch: Launch,
    headroom: f64,
}

struct Exclusion {
    kind: &'static str,
    reason: String,
    /// Set if we could not find out whether the machine is fit.
    error: Option<Error>,
}

struct Sample {
    bid: Result<Bid, Exclusion>,
    /// Unset if the machine has not said.
    has_base: Option<bool>,
}

fn excluded<T>(kind: &'static str, reason: impl Into<String>) -> Result<T, Exclusion> {
    Err(Exclusion { kind, reason: reason.into(), error: None })
}

impl From<Error> for Exclusion {
    fn from(error: Error) -> Self {
        let reason = error.message.clone();
        match error.code {
            Code::ModelRequired | Code::InvalidArgument => {
                Self { kind: "model-unavailable", reason, error: None }
            }
            Code::ModelDisabled => Self { kind: "provider-unavailable", reason, error: None },
            Code::PermissionRequired | Code::UserOnly => {
                Self { kind: "permission-unavailable", reason, error: None }
            }
            _ => Self { kind: "unavailable", reason, error: Some(error) },
        }
    }
}

impl Call {
    /// Gives nothing if Auto balance is off, or no other machine is known to have the project.
    pub(super) async fn field(
        &self,
        fleet: &Fleet,
        source: &Reached,
        project: &Project,
    ) -> Result<Option<Field>> {
        // The desktop's preferences are this computer's, whichever machine was asked for.
        let home = match Config::load(&self.caller)?.machines.into_iter().find(|(name, _)| name == LOCAL) {
            Some((_, Place::Home { path, .. })) => path,
            _ => self.caller.default_home.clone(),
        };
        let Some(preferences) = Preferences::read(&home)? else { return Ok(None) };
        let source_id = &source.stored()?.id;
        let Some(group) = preferences.group(source_id, project) else { return Ok(None) };
        let entrant = |member: &Member, id: &str, project: &Project| Entrant {
            member: member.clone(),
            id: id.into(),
            project: project.clone(),
            weight: preferences.weight(id),
        };
        let mut field = Field {
            entrants: vec![entrant(fleet.named(&source.name)?, source_id, project)],
            errors: Vec::new(),
        };

        // Only a machine that has never answered must be waited for, to learn what projects it has.
        let newcomers = fleet.members.iter().filter(|member| member.machine().is_none());
        let _ =
            tokio::time::timeout(DEADLINE, join_all(newcomers.map(|member| self.reach(member, false)))).await;
        let others =
            fleet.members.iter().filter(|member| member.link.environment_id().as_ref() != Some(source_id));
        let others = fleet::distinct(others.collect(), |member| {
            Some((member.link.environment_id()?, member.state() == MachineState::Live))
        });
        let mut contested = false;
        for member in others {
            let Some(machine) = member.machine() else {
                let error = if let Health::Down(error) = member.health() { error } else { too_slow() };
                field.errors.push(error.on(&member.name));
                continue;
            };
            let mut twins = machine.mirror().facts.projects.clone();
            twins.retain(|twin| preferences.group(&machine.id, twin).as_ref() == Some(&group));
            contested |= !twins.is_empty();
            match &twins[..] {
                [] => {}
                [twin] => field.entrants.push(entrant(member, &machine.id, twin)),
                several => {
                    let message = format!(
                        "{} of its projects are grouped with this one. Keep them separate in T3's sidebar.",
                        several.len()
                    );
                    field.errors.push(Error::new(Code::AmbiguousProject, message).on(&member.name));
                }
            }
        }
        field.errors.extend(fleet.gap.iter().map(|gap| gap.on(CONNECT)));
        Ok(contested.then_some(field))
    }

    pub(super) async fn balance(&self, field: Field, task: &Task, dry_run: bool) -> Result<(Bid, Routing)> {
        let Field { entrants, mut errors } = field;
        self.report("Comparing machines", 0, None);
        let samples = self.sample_all(&entrants, task).await;
        // A base that no machine lists may be a tag or a commit. T3 knows best on the machine that was asked for.
        let is_listed = samples.iter().any(|sample| sample.has_base == Some(true));

        // Held from counting starts to adding this one, so that starts at the same moment spread out too.
        let mut burden = self.engine.work.burden.lock();
        let mut ranking = Vec::new();
        for (index, (entrant, sample)) in entrants.iter().zip(samples).enumerate() {
            let bid = match sample.has_base {
                Some(false) if is_listed || index > 0 => excluded(
                    "branch-missing",
                    format!("It has no branch {}.", task.branch.as_deref().unwrap_or_default()),
                ),
                _ => sample.bid,
            };
            let (recent_starts, exclusion) = (burden.recent_starts(&entrant.id), bid.as_ref().err());
            errors.extend(
                exclusion.and_then(|exclusion| Some(exclusion.error.as_ref()?.on(&entrant.member.name))),
            );
            let headroom = bid.as_ref().map_or(0.0, |bid| bid.headroom);
            let candidate = Candidate {
                environment: entrant.member.name.clone(),
                project_id: entrant.project.id.clone(),
                weight: entrant.weight,
                score: f64::from(entrant.weight) * headroom / (1 + recent_starts) as f64,
                recent_starts,
                excluded: exclusion.map(|exclusion| exclusion.kind.into()),
                reason: exclusion.map(|exclusion| exclusion.reason.clone()),
            };
            ranking.push((candidate, index, bid.ok()));
        }
        ranking.sort_by(|(a, a_index, _), (b, b_index, _)| {
            b.score
                .total_cmp(&a.score)
                .then((*a_index > 0, &a.environment).cmp(&(*b_index > 0, &b.environment)))
        });
        network::say_once(&mut errors);
        let (index, best) = (ranking[0].1, ranking[0].2.take());
        let routing = Routing {
            mode: "auto".into(),
            source_environment: entrants[0].member.name.clone(),
            source_project_id: entrants[0].project.id.clone(),
            complete: errors.is_empty(),
            errors,
            candidates: ranking.into_iter().map(|(candidate, ..)| candidate).collect(),
        };
        let best = best.ok_or_else(|| nobody(&routing))?;
        if !dry_run {
            burden.add_start(&entrants[index].id);
        }
        Ok((best, routing))
    }

    /// Asks all machines at once, and gives their samples in order.
    async fn sample_all(&self, entrants: &[Entrant], task: &Task) -> Vec<Sample> {
        let (began, burden) = (Instant::now(), &self.engine.work.burden);
        let source = &entrants[0];
        let wanted = async {
            let connection = self.reach(&source.member, false).await.live()?;
            base_on(&connection, source, task).await.map(Arc::new)
        }
        .shared();
        let ask = async |(index, entrant): (usize, &Entrant)| {
            (index, self.sample(entrant, source, wanted.clone(), task).await)
        };
        let mut asking: FuturesUnordered<_> = entrants.iter().enumerate().map(ask).collect();
        let mut samples: Vec<Option<Sample>> = entrants.iter().map(|_| None).collect();
        loop {
            let any_fit =
                samples.iter().flatten().any(|sample| sample.bid.is_ok() && sample.has_base != Some(false));
            let mut awaited = entrants.iter().zip(&samples).filter(|(_, sample)| sample.is_none());
            let patience = match any_fit {
                false => LAST_DEADLINE,
                true if awaited.all(|(entrant, _)| burden.lock().is_slow(&entrant.id)) => Duration::ZERO,
                true => DEADLINE,
            };
            let Ok(Some((index, sample))) = timeout_at(began + patience, asking.next()).await else { break };
            samples[index] = Some(sample);
        }
        let or_late = |(entrant, sample): (&Entrant, Option<Sample>)| {
            sample.unwrap_or_else(|| {
                burden.lock().mark_slow(&entrant.id);
                Sample { bid: Err(Exclusion { kind: "timed-out", ..too_slow().into() }), has_base: None }
            })
        };
        entrants.iter().zip(samples).map(or_late).collect()
    }

    /// `wanted` gives the base on `source`, the machine that was asked for.
    async fn sample(
        &self,
        entrant: &Entrant,
        source: &Entrant,
        wanted: impl Future<Output = Result<Arc<Base>>> + Clone,
        task: &Task,
    ) -> Sample {
        let is_source = entrant.id == source.id;
        let mut has_base = None;
        let bid = async {
            if entrant.weight == 0 {
                return excluded("zero-weight", "Its weight in T3's Auto balance settings is 0.");
            }
            let (reached, project) = (self.reach(&entrant.member, false).await, &entrant.project);
            let connection = reached.live()?;
            let base = async {
                if is_source {
                    wanted.clone().await
                } else {
                    base_on(&connection, entrant, task).await.map(Arc::new)
                }
            };
            let ((settings, providers), load, base) =
                tokio::try_join!(connection.config(), connection.load(), base)?;
            has_base = Some(base.may_exist());
            let launch = task.launch(project, Some(&settings), &providers)?;
            if let Err(error) = connection.server.can_launch(&launch) {
                return excluded("worktree-unsupported", error.message);
            }
            let instance = &launch.model.instance_id;
            if !providers.iter().any(|provider| provider.instance_id == *instance && provider.usable) {
                return excluded(
                    "provider-unavailable",
                    format!("Its provider {instance} is missing, turned off, signed out or failing."),
                );
            }
            if !is_source {
                let branch = task.branch.as_deref().unwrap_or_default();
                compare_bases(wanted.await.ok().as_deref(), &base, branch, &source.member.name)?;
            }
            match load.map_or(Err("Its T3 is too old to report its load.".into()), |load| load.headroom()) {
                Ok(headroom) => Ok(Bid { reached, launch, headroom }),
                Err(reason) => excluded("resources-unavailable-or-busy", reason),
            }
        };
        Sample { bid: bid.await, has_base }
    }
}

async fn base_on(connection: &Connection, entrant: &Entrant, task: &Task) -> Result<Base> {
    let from_origin = matches!(task.workspace, Workspace::NewWorktree { from_origin: true, .. });
    connection.base(&entrant.project, task.branch.as_deref().unwrap_or_default(), from_origin).await
}

/// Excludes a machine unless its base is known to have every commit that `wanted` has on `source`.
fn compare_bases(wanted: Option<&Base>, offered: &Base, branch: &str, source: &str) -> Result<(), Exclusion> {
    match (wanted.map(|wanted| &wanted.start), &offered.start) {
        (Some(BaseStart::Origin), _) if offered.fetches => Ok(()),
        // Only other machines have the branch, so there are no commits to leave behind.
        (Some(BaseStart::Unlisted), start) if *start != BaseStart::Unlisted => Ok(()),
        (Some(BaseStart::Commit(wanted)), BaseStart::Commit(offered)) if wanted == offered => Ok(()),
        (Some(BaseStart::Commit(wanted)), BaseStart::Commit(offered)) => excluded(
            "base-differs",
            format!(
                "Its {branch} is at {offered:.7} and that of {source} at {wanted:.7}, so it may lack commits. \
                 Push and pull the branch."
            ),
        ),
        _ => excluded(
            "base-unknown",
            format!(
                "T3 does not show whether its {branch} has the commits that {source} has. With --from-origin, \
                 any machine can start from a pushed branch."
            ),
        ),
    }
}

fn too_slow() -> Error {
    Error::new(Code::ServerUnreachable, "It did not answer in time.")
}

fn nobody(routing: &Routing) -> Error {
    let reason = |candidate: &Candidate| {
        let [kind, reason] =
            [&candidate.excluded, &candidate.reason].map(|text| text.as_deref().unwrap_or_default());
        format!("{} ({kind}): {reason}", candidate.environment)
    };
    let message = format!(
        "Auto balance has no machine for this thread, so nothing was started. {} Add --pin-env to start \
         on {} all the same.",
        routing.candidates.iter().map(reason).collect::<Vec<_>>().join(" "),
        routing.source_environment
    );
    Error::new(Code::AutoBalanceUnavailable, message).with("routing", routing)
}
