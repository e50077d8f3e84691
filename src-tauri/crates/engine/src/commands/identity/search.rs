//! Finding the thread that an agent calls from, or saying why it cannot be told.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use t3threads_api::{Code, Error, Result, text};

use super::{evidence::Candidate, process::UnderT3};
use crate::{
    commands::Call,
    fleet::{Fleet, Member},
    git,
    machine::{Machine, entry::Entry, mirror::Mirror},
    work::{address::Address, sender::Sender},
};

/// T3 hears of a tool call at about the time that we do. These are the pauses before each look at its threads.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(300), Duration::from_millis(1500)];
const READS_AT_ONCE: usize = 4;
const MOST_LISTED: usize = 5;

/// A thread whose agent is at work.
pub struct Working {
    machine: Arc<Machine>,
    id: String,
    /// For a subagent, this is the thread that it folds into.
    sender: Sender,
    pub is_here: bool,
    has_background_agent: bool,
}

fn sender(member: &Member, mirror: &Mirror, entry: &Entry) -> Sender {
    let mut entry = entry;
    for parent in mirror.ancestors(&entry.row).map_while(|id| mirror.threads.get(id)) {
        if entry.row.is_side_chat {
            break;
        }
        entry = parent;
    }
    Sender::Agent {
        address: Address::on(&member.name, &member.link, &entry.row.id),
        title: entry.row.title.clone(),
    }
}

/// The sender that all of these threads have, if there is exactly one.
fn only<'a>(mut threads: impl Iterator<Item = &'a Working>) -> Option<Sender> {
    let first = &threads.next()?.sender;
    threads.all(|other| other.sender == *first).then(|| first.clone())
}

impl Call {
    /// The calling agent's thread, and the kind of evidence for it.
    pub(super) async fn find_thread(
        &self,
        fleet: &Fleet,
        under_t3: Option<&UnderT3<'_>>,
    ) -> Result<(Sender, &'static str)> {
        // An agent that T3 did not start can inherit the variable, as through tmux from T3's terminal.
        let may_be_inherited = self.caller.signs.has_agent_variable && under_t3.is_none();
        if let Some(id) = self.caller.thread_id.as_ref().filter(|_| !may_be_inherited) {
            return Ok((self.named_thread(fleet, id).await?, "T3CODE_THREAD_ID"));
        }
        self.confirm_here(fleet).await;
        let mut working = self.working_threads(fleet);
        let signs = &self.caller.signs;
        let has_ids = signs.call_id.is_some() || !signs.conversation_ids.is_empty();
        if let Some(UnderT3 { member, .. }) = under_t3 {
            let machine = self.reach(member, false).await;
            machine.live()?;
            let own = &machine.stored()?.id;
            working.retain(|thread| thread.machine.id == *own);
            // An agent calls a tool only while it works. A command, though, can outlive the turn that began it.
            // The agent of an archived thread can work on unseen, so an id or the folder has to agree.
            let fits = signs.is_tool_call && !has_ids && working.iter().any(|thread| thread.is_here);
            if let Some(sender) = only(working.iter()).filter(|_| fits) {
                return Ok((sender, "process"));
            }
        }
        let looks =
            if under_t3.is_some() && !working.is_empty() { PAUSES.len() } else { usize::from(has_ids) };
        for (look, pause) in PAUSES.into_iter().enumerate().take(looks) {
            tokio::time::sleep(pause).await;
            if let Some(found) = self.look(&working, under_t3, look).await? {
                return Ok(found);
            }
        }
        Err(unknown_thread(&working, under_t3.is_some()))
    }

    /// Reads what the threads are doing. The weaker the evidence, the later the look at which it counts,
    /// so that T3 has had time to show something better.
    async fn look(
        &self,
        working: &[Working],
        under_t3: Option<&UnderT3<'_>>,
        look: usize,
    ) -> Result<Option<(Sender, &'static str)>> {
        let signs = &self.caller.signs;
        let reads: Vec<_> = working.iter().map(Working::read).collect();
        let mut reads = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        let (mut shown, mut failure) = (Vec::new(), None);
        while let Some(read) = reads.next().await {
            match read {
                Ok((thread, candidate)) if candidate.has_id(signs) => {
                    return Ok(Some((thread.sender.clone(), "tool-call")));
                }
                Ok(found) => shown.push(found),
                Err(error) => failure = Some(error),
            }
        }
        let Some(UnderT3 { command_lines, .. }) = under_t3 else { return Ok(None) };
        // The thread that could not be read may be the caller.
        failure.map_or(Ok(()), Err)?;
        if look == 0 && working.len() > 1 {
            return Ok(None);
        }
        let only_one = |fits: &dyn Fn(&Candidate) -> bool| {
            only(shown.iter().filter(|(_, candidate)| fits(candidate)).map(|(thread, _)| *thread))
        };
        if !signs.is_tool_call {
            // A command can change its folder, even to another thread's, so the folder says nothing.
            return Ok(only_one(&|it| it.runs_command(command_lines)).map(|sender| (sender, "tool-call")));
        }
        let calling = only_one(&|it| it.calls_tool(signs))
            .or_else(|| only_one(&|it| it.calls_tool(signs) && it.is_here))
            .map(|sender| (sender, "tool-call"));
        let hiding = || {
            let sender = only_one(&|it| it.may_hide_call(signs) && it.is_here)?;
            (look == PAUSES.len() - 1).then_some((sender, "process"))
        };
        Ok(calling.or_else(hiding))
    }

    async fn named_thread(&self, fleet: &Fleet, id: &str) -> Result<Sender> {
        let find = || {
            fleet.members.iter().find_map(|member| {
                let machine = member.machine()?;
                let mirror = machine.mirror();
                Some(sender(member, &mirror, mirror.threads.get(id)?))
            })
        };
        // A thread that has only just started may not have reached us yet.
        if find().is_none() {
            self.confirm_here(fleet).await;
        }
        find().ok_or_else(|| {
            Error::invalid(format!(
                "Cannot tell which thread is calling: no machine has the thread {id} in T3CODE_THREAD_ID. \
                 Name it with --caller MACHINE:ID."
            ))
        })
    }

    /// Catches up with the T3 servers on this computer, once in each call.
    pub(super) async fn confirm_here(&self, fleet: &Fleet) {
        let confirm = async |member: &Member| {
            if let Some(machine) = self.reach(member, false).await.machine {
                let _ = machine.confirm().await;
            }
        };
        let here = fleet.members.iter().filter(|member| member.link.place.is_on_this_computer());
        self.confirmed_here.get_or_init(|| join_all(here.map(confirm)).map(drop)).await;
    }

    /// The threads at work on this computer. Those in the caller's folder come first.
    pub(super) fn working_threads(&self, fleet: &Fleet) -> Vec<Working> {
        let cwd = self.caller.cwd.as_ref().and_then(|cwd| fs::canonicalize(cwd).ok()).unwrap_or_default();
        // A worktree inside a project's folder is not that project's checkout.
        let top = git::linked_worktree(&cwd).map_or("/".into(), |(worktree, _)| worktree);
        let mut found: Vec<Working> = Vec::new();
        for member in fleet.members.iter().filter(|member| member.link.place.is_on_this_computer()) {
            let is_new = |machine: &Arc<Machine>| found.iter().all(|known| known.machine.id != machine.id);
            let Some(machine) = member.machine().filter(is_new) else { continue };
            let mirror = machine.mirror();
            for entry in mirror.threads.values().filter(|entry| entry.is_present(false)) {
                let background = entry.row.background_liveness.as_deref();
                if entry.is_occupied() || background.is_some() {
                    found.push(Working {
                        machine: machine.clone(),
                        id: entry.row.id.clone(),
                        sender: sender(member, &mirror, entry),
                        is_here: checkout(&mirror, entry)
                            .is_some_and(|folder| cwd.starts_with(&folder) && folder.starts_with(&top)),
                        has_background_agent: background == Some("working"),
                    });
                }
            }
        }
        found.sort_by_key(|thread| !thread.is_here);
        found
    }
}

impl Working {
    async fn read(&self) -> Result<(&Self, Candidate)> {
        let lost = || Error::new(Code::ServerUnreachable, "The connection to T3 was lost. Try again.");
        let activity = self.machine.live().ok_or_else(lost)?.activity(&self.id).await?;
        Ok((
            self,
            Candidate { activity, is_here: self.is_here, has_background_agent: self.has_background_agent },
        ))
    }
}

fn checkout(mirror: &Mirror, entry: &Entry) -> Option<PathBuf> {
    let project = || mirror.facts.projects.iter().find(|project| project.id == entry.row.project_id);
    fs::canonicalize(entry.row.worktree_path.as_ref().or_else(|| Some(&project()?.workspace_root))?).ok()
}

fn unknown_thread(working: &[Working], is_under_t3: bool) -> Error {
    let mut listed: Vec<String> = Vec::new();
    for thread in working {
        if let Sender::Agent { address, title } = &thread.sender {
            let line = format!("{} {:?}", address.reference(), text::one_line(title, 60));
            if !listed.contains(&line) {
                listed.push(line);
            }
        }
    }
    let candidates = match listed.len() {
        0 => "No thread is working on this computer.".into(),
        1..=MOST_LISTED => format!("Working now: {}.", listed.join(", ")),
        all => format!("Working now: {}, and {} more.", listed[..MOST_LISTED].join(", "), all - MOST_LISTED),
    };
    let (cause, otherwise) = match is_under_t3 {
        true => ("T3 does not show this call in exactly one thread", ""),
        false => ("T3 did not start this process", " From outside T3, send with --external-caller NAME."),
    };
    Error::invalid(format!(
        "Cannot tell which thread is calling: {cause}. {candidates} If you are a T3 thread, name yourself with \
         --caller MACHINE:ID.{otherwise}"
    ))
}
