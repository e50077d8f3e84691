//! Finding the homes of the agents that this computer's T3 servers run.

use std::{
    env,
    path::{Path, PathBuf},
};

use t3threads_api::{
    Result,
    caller::Caller,
    config::{Config, Place},
    paths,
};
use t3threads_t3::instances::{self, Instance};

use crate::agent::{AGENTS, Agent, Home, Reach};

#[derive(Default)]
pub struct Found {
    pub homes: Vec<Home>,
    pub problems: Vec<String>,
    /// Why a provider that is on has no home here.
    pub skipped: Vec<String>,
}

/// With `named` agents, only theirs, whether or not they are in use yet. `disabled` includes the
/// providers that are turned off in T3.
pub fn find(caller: &Caller, named: &[&'static Agent], disabled: bool) -> Result<Found> {
    let mut found = Found::default();
    for (_, place) in Config::load(caller)?.machines {
        let Place::Home { path, .. } = place else { continue };
        let instances = instances::in_home(&path).unwrap_or_else(|error| {
            found.problems.push(error.message);
            Vec::new()
        });
        for instance in instances {
            let Some(agent) = AGENTS.iter().find(|agent| agent.driver == instance.driver) else {
                if instance.enabled && named.is_empty() && !disabled {
                    found.skipped.push(unsupported(&instance.driver));
                }
                continue;
            };
            let is_named = named.contains(&agent);
            if is_named || (named.is_empty() && (instance.enabled || disabled)) {
                let is_wanted = is_named || is_installed(agent, &instance, caller);
                let homes = match of_instance(agent, &instance, caller, is_wanted) {
                    Ok(homes) => homes,
                    Err(problem) => {
                        found.problems.push(problem);
                        continue;
                    }
                };
                if homes.is_empty() && !disabled {
                    found.skipped.push(not_installed(agent));
                }
                for home in homes {
                    if found.homes.iter().all(|known| known.servers() != home.servers()) {
                        found.homes.push(home);
                    }
                }
            }
        }
    }
    found.skipped.sort();
    found.skipped.dedup();
    Ok(found)
}

fn unsupported(driver: &str) -> String {
    format!(
        "T3 has the provider {driver:?} on, which t3threads cannot set up. Its threads can run the `t3threads` \
         command. If it takes MCP servers, add one that runs `t3threads --mcp` by its full path."
    )
}

fn not_installed(agent: &Agent) -> String {
    format!(
        "T3 has {0} on, but it does not seem to be installed. Set up again once it is, or run \
         `t3threads setup --agent {0}`.",
        agent.name
    )
}

/// T3 has Codex and Claude Code on from the start, so that alone does not show that they are used.
fn is_installed(agent: &Agent, instance: &Instance, caller: &Caller) -> bool {
    let program = instance.program.as_deref().unwrap_or(agent.program);
    let path = instance.variables.get("PATH").or(caller.programs.path.as_ref());
    instance.is_managed
        || paths::absolute(program, &caller.user_home, None).is_ok_and(|file| file.is_file())
        || path.into_iter().flat_map(env::split_paths).any(|folder| folder.join(program).is_file())
}

/// With `is_wanted`, it gives a home even if none exists yet.
fn of_instance(
    agent: &'static Agent,
    instance: &Instance,
    caller: &Caller,
    is_wanted: bool,
) -> Result<Vec<Home>, String> {
    let home = |folder: PathBuf, reach| Home { agent, folder, reach };
    let (variable, within) = agent.variable.unwrap_or_default();
    let moved = |folder: PathBuf| home(folder.join(within).components().collect(), Reach::Custom);
    let chosen = instance.home.as_ref().or(instance.variables.get(variable));
    if let Some(typed) = chosen {
        let folder = paths::absolute(typed, &caller.user_home, None).map_err(|_| {
            format!(
                "T3 gives {} the home {typed:?}, which depends on the working directory. Give it a full path in T3.",
                agent.name
            )
        })?;
        return Ok(vec![moved(folder)]);
    }
    let user_home = instance.variables.get("HOME").map_or(&*caller.user_home, Path::new);
    let usual = home(user_home.join(agent.folder), Reach::Usual);
    // T3 has this shell's variable only if it was started from a shell like it, so both homes count.
    let of_shell = caller.agent_folders.get(variable).cloned().map(moved);
    let mut homes: Vec<_> = [usual].into_iter().chain(of_shell).collect();
    let last = homes.len() - 1;
    let in_use = |home: &Home| home.folder.exists() || home.servers().exists();
    if is_wanted && !homes.iter().any(in_use) {
        return Ok(homes.split_off(last));
    }
    homes.retain(in_use);
    Ok(homes)
}
