//! What a server says about itself: descriptor, settings, providers and branches.

use serde_json::{Value, json};

use super::errors::{self, Cause};
use super::{junk, merge};
use crate::Protocol;
use crate::clock::iso;
use crate::model::default_model;
use crate::world::World;

fn flags(names: &str) -> Value {
    names.split_whitespace().map(|name| (name, true)).collect()
}

pub fn descriptor(world: &World) -> Value {
    let shared = "repositoryIdentity connectionProbe threadSettlement threadSnooze threadPinning \
                  threadTitleRegeneration";
    let own = world.protocol.pick(
        merge(flags("pullRequests threadPinReorder threadAutoSettlement"), json!({"agentActivityPublishing": false})),
        flags("threadStop threadVisitedTracking threadPullRequests serverResolvedCommandContext accessTokenRenewal"),
    );
    let mut descriptor = json!({
        "environmentId": world.environment_id, "label": world.label,
        "platform": {"os": "linux", "arch": "x64"},
        "serverVersion": world.protocol.server_version(), "capabilities": merge(flags(shared), own),
    });
    if let Some(version) = world.faults.announced_protocol.or(world.protocol.pick(None, Some(2))) {
        descriptor["orchestrationProtocolVersion"] = version.into();
    }
    if world.protocol == Protocol::Two {
        descriptor["databaseMigration"] = 80.into();
    }
    junk(world, descriptor)
}

pub fn auth_policy() -> Value {
    json!({
        "policy": "loopback-browser", "bootstrapMethods": ["one-time-token"],
        "sessionMethods": ["browser-session-cookie", "bearer-access-token", "dpop-access-token"],
        "sessionCookieName": "t3_session",
    })
}

pub fn settings(world: &World) -> Value {
    let provider = |enabled, binary| {
        json!({
            "enabled": enabled, "binaryPath": binary, "homePath": "", "launchArgs": "", "customModels": [],
        })
    };
    let shared = json!({
        "newWorktreesStartFromOrigin": true,
        "textGenerationModelSelection": {"instanceId": "codex", "model": "gpt-5.4-mini"},
        "providers": {"codex": provider(true, "codex"), "claudeAgent": provider(false, "claude")},
        "providerInstances": {},
    });
    let defaults = json!({
        "defaultModelSelection": null, "defaultRuntimeMode": "full-access", "projectSettingsOverrides": {},
        "projectSettingsFolded": false,
    });
    let own = merge(defaults, world.protocol.pick(json!({"defaultThreadEnvMode": "local"}), json!({})));
    junk(world, merge(merge(shared, own), world.settings.clone().into()))
}

/// A disabled provider is listed too, with models.
fn provider(world: &World, driver: &str, name: &str, models: &[&str], effort: &str) -> Value {
    let enabled = settings(world)["providers"][driver]["enabled"] == true;
    let options = ["low", "medium", "high"].map(|id| json!({"id": id, "label": id}));
    let effort = json!({
        "id": effort, "label": "Reasoning", "type": "select", "options": options, "currentValue": "medium",
    });
    let model = |&slug: &&str| {
        let model = json!({"slug": slug, "name": slug, "isCustom": false});
        let model = merge(model, json!({"capabilities": {"optionDescriptors": [effort]}}));
        merge(model, flags(if slug == default_model()["model"] { "isDefault" } else { "" }))
    };
    json!({
        "instanceId": driver, "driver": driver, "displayName": name, "enabled": enabled, "installed": enabled,
        "version": enabled.then_some("1.0.0"), "status": if enabled { "ready" } else { "disabled" },
        "auth": {"status": if enabled { "authenticated" } else { "unknown" }}, "checkedAt": iso(world.now()),
        "models": models.iter().map(model).collect::<Value>(),
    })
}

pub fn config(world: &World) -> Value {
    let providers = [
        provider(world, "claudeAgent", "Claude", &["claude-opus-5"], "effort"),
        provider(world, "codex", "Codex", &["gpt-5.4", "gpt-5.4-mini"], "reasoningEffort"),
    ];
    let config = json!({
        "environment": descriptor(world), "auth": auth_policy(), "cwd": world.home.display().to_string(),
        "keybindingsConfigPath": world.home.join("userdata/keybindings.json").display().to_string(),
        "keybindings": [], "issues": [], "providers": providers, "settings": settings(world),
        "shellResumeCompletionMarker": true, "threadResumeCompletionMarker": true,
    });
    merge(
        config,
        flags(world.protocol.pick("threadSnapshotPagination", "shellThreadFamilies shellOlderSettled")),
    )
}

pub fn refs(world: &World, cwd: &str) -> Value {
    let project =
        world.projects.iter().find(|it| it.root == cwd || it.worktrees.iter().any(|(_, dir)| dir == cwd));
    let project = project.filter(|project| project.is_repository());
    let refs = project.into_iter().flat_map(|project| {
        let plain = world.refs.iter().enumerate().map(|(n, name)| (name, (n == 0).then_some(&project.root)));
        plain.chain(project.worktrees.iter().map(|(branch, folder)| (branch, Some(folder))))
    });
    let describe = |(name, folder): (&String, Option<&String>)| {
        let current = folder.is_some_and(|folder| folder == cwd);
        json!({
            "name": name, "isRemote": false, "current": current, "isDefault": false, "worktreePath": folder,
        })
    };
    let refs: Vec<_> = refs.map(describe).collect();
    json!({
        "refs": refs, "isRepo": project.is_some(), "nextCursor": null, "totalCount": refs.len(),
        "hasPrimaryRemote": project.is_some_and(|project| project.repository.is_some()),
    })
}

/// The only files that projects have are git's records of their branches. As in git, a branch that has
/// moved has a file of its own, and keeps its outdated line in `packed-refs`.
pub fn git_file(world: &World, path: &str) -> Result<Value, Cause> {
    if world.faults.guards_files {
        return Err(errors::missing_scope("filesystem:read"));
    }
    let contents = if path == ".git/packed-refs" {
        Some(world.refs.iter().map(|name| format!("{} refs/heads/{name}\n", "a".repeat(40))).collect())
    } else {
        let commit = path.strip_prefix(".git/refs/heads/").and_then(|branch| world.commits.get(branch));
        commit.map(|commit| format!("{commit}\n"))
    };
    let contents: String = contents.ok_or_else(|| {
        Cause::Fail(json!({"_tag": "ProjectReadFileError", "message": format!("Cannot read {path}.")}))
    })?;
    Ok(json!({"relativePath": path, "contents": contents, "byteLength": contents.len(), "truncated": false}))
}
