//! Where the calling process stands in relation to the T3 servers on this computer.

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use t3threads_api::{
    caller::{Caller, Kind},
    config::Place,
};

use crate::fleet::{Fleet, Member};

/// Process ids are reused, so a chain that is read step by step could loop.
const DEPTH_LIMIT: usize = 64;

/// A caller that runs under a T3 server, and not in a terminal of a person's.
pub struct UnderT3<'a> {
    pub member: &'a Member,
    /// The arguments of the caller and of each process between it and the server, nearest first.
    pub command_lines: Vec<Vec<String>>,
}

pub fn under_t3<'a>(caller: &Caller, fleet: &'a Fleet) -> Option<UnderT3<'a>> {
    let own = Pid::from_u32(caller.signs.pid?);
    let server_of = |member: &'a Member| match &member.link.place {
        Place::Home { path, .. } => {
            Some((Pid::from_u32(t3threads_t3::server_process(path)?.as_raw_pid().try_into().ok()?), member))
        }
        _ => None,
    };
    // Every process that has lost its parent is a child of process 1.
    let servers: Vec<_> =
        fleet.members.iter().filter_map(server_of).filter(|(pid, _)| pid.as_u32() != 1).collect();
    let (mut system, mut command_lines) = (System::new().ok()?, Vec::new());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let mut pid = own;
    while !servers.is_empty() && command_lines.len() < DEPTH_LIMIT {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid)?;
        if let Some((_, member)) = servers.iter().find(|(server, _)| *server == pid) {
            // Agents inherit the terminal that T3 was started from. T3's own terminals are sessions apart.
            let has_own_terminal =
                caller.signs.has_terminal && system.process(own)?.session_id() != process.session_id();
            // An agent can open a terminal for one of its commands, but does not for an MCP server.
            let is_agents_command = caller.kind == Kind::AgentShell;
            return (!has_own_terminal || is_agents_command).then_some(UnderT3 { member, command_lines });
        }
        command_lines.push(process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect());
        pid = process.parent()?;
    }
    None
}
