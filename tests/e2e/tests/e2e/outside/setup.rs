//! `setup`, its parts, and what `doctor` makes of the result.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use serde_json::{Value, json};
use t3_sim::Protocol;
use t3threads_e2e::{Mcp, User, binary};

use super::script;
use crate::{assert_mentions, column};

const CODEX: &str = "\u{feff}# mine\r\nmodel = 'm1'   # aligned\r\n\r\n[mcp_servers.other]\ncommand = \"other\"\r\n\
    env = { KEY = \"secret\" }\r\n\r\n[projects.\"/a b\"]\r\ntrust_level = \"trusted\"\r\n# the end\r\n";
const CLAUDE: &str = "{\n\t// mine\n\t\"big\": 12345678901234567890.10,\n\t\"name\": \"\\u00e9\",\n\t\"apiKey\": \"secret\"\n}";

fn put(user: &User, path: &str, text: &str) {
    user.write(&user.path(path), text);
}

fn text(user: &User, path: &str) -> String {
    fs::read_to_string(user.path(path)).unwrap()
}

fn program() -> String {
    binary("t3threads").canonicalize().unwrap().display().to_string()
}

#[test]
fn it_asks_first_keeps_the_rest_repeats_nothing_and_can_be_undone() {
    let user = &User::default();
    let originals =
        [("dots/codex.toml", CODEX), (".claude.json", CLAUDE), (".codex/AGENTS.md", "# Mine\n\nBe brief.\n")];
    originals.iter().for_each(|(path, text)| put(user, path, text));
    fs::set_permissions(user.path("dots/codex.toml"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("../dots/codex.toml", user.path(".codex/config.toml")).unwrap();
    fs::create_dir(user.path(".claude")).unwrap();
    symlink("../.codex/AGENTS.md", user.path(".claude/CLAUDE.md")).unwrap();
    user.configure("studio", json!({"url": "http://127.0.0.1:1", "tokenEnv": "STUDIO_TOKEN"}));
    let is_as_it_was =
        || originals.iter().for_each(|(path, original)| assert_eq!(text(user, path), *original));

    let planned = user.run(&["setup", "--dry-run"]);
    assert_eq!(
        column(&planned["changes"], "part"),
        ["server", "skill", "note", "server", "skill", "permissions"]
    );
    assert!(planned["applied"] == false && !planned.to_string().contains("secret"));
    user.fail(&["setup"], "CONFIRMATION_REQUIRED");
    is_as_it_was();

    assert_eq!(user.run(&["setup", "--yes"])["changes"], planned["changes"]);
    let command = format!("[mcp_servers.t3threads]\r\ncommand = {:?}\r\nargs = [\"--mcp\"]\r\n", program());
    assert_mentions(
        &text(user, ".codex/config.toml"),
        &[&command, "\"T3CODE_THREAD_ID\"", "\"STUDIO_TOKEN\""],
    );
    assert_mentions(&text(user, ".claude.json"), &[CLAUDE.trim_end_matches("\n}"), &program()]);
    assert_eq!(text(user, ".claude/CLAUDE.md").matches("## T3 threads").count(), 1);
    assert!(text(user, ".claude/skills/t3threads/SKILL.md").starts_with("---\nname: t3threads\n"));
    assert!(user.path(".codex/config.toml").is_symlink() && user.path(".claude/CLAUDE.md").is_symlink());
    let written =
        || user.path("dots/codex.toml").metadata().map(|file| (file.mode() & 0o777, file.ino())).unwrap();
    let first = written();
    assert_eq!(first.0, 0o640);

    assert_eq!(user.run(&["setup"])["changes"], json!([]));
    assert_eq!(written(), first);
    user.run(&["setup", "--remove", "--yes"]);
    is_as_it_was();
    assert!(!user.path(".codex/skills/t3threads").exists() && user.engine_pid().is_none());
}

#[test]
fn the_homes_are_those_that_t3_uses() {
    let user = &User::default();
    assert_mentions(&user.fail(&["setup"], "SETUP_FAILED"), &["Found no agent"]);
    let variable = |value: &str| json!([{"name": "CLAUDE_CONFIG_DIR", "value": value}]);
    let settings = json!({
        "providers": {"codex": {"homePath": " ~/work-codex "}, "opencode": {"enabled": true}},
        "providerInstances": {
            "second": {"driver": "codex", "config": {"shadowHomePath": "~/shadow"}},
            "off": {"driver": "codex", "enabled": false, "config": {"homePath": "~/off"}},
            "team": {"driver": "claudeAgent", "environment": variable(user.path("team").to_str().unwrap())},
            "unknown": {"driver": "new"},
        },
    });
    put(user, ".t3/userdata/settings.json", &settings.to_string());
    put(user, "other-t3/userdata/settings.json", r#"{"providers": {"grok": {"enabled": true}}}"#);
    user.configure("other", json!({"home": "~/other-t3"}));
    for file in
        [".cursor/x", ".grok/x", "shell/x", ".codex/AGENTS.override.md", ".agents/skills/t3threads/SKILL.md"]
    {
        put(user, file, "text\n");
    }
    put(user, ".config/opencode/opencode.jsonc", "{ /* mine */ }");
    user.set("CLAUDE_CONFIG_DIR", "shell");

    let report = user.run(&["setup", "--yes"]);
    let homes = ["~/.codex", "~/team", "~/work-codex", "~/shell", "~/.config/opencode", "~/.grok"];
    assert_eq!(column(&report["homes"], "path"), homes);
    for file in [
        ".codex/config.toml",
        "team/.claude.json",
        "work-codex/config.toml",
        "shell/.claude.json",
        ".grok/config.toml",
    ] {
        assert_mentions(&text(user, file), &[&program()]);
    }
    assert_mentions(&text(user, ".config/opencode/opencode.jsonc"), &["/* mine */", "\"local\""]);
    assert_mentions(&text(user, ".codex/AGENTS.override.md"), &["text\n\n<!-- t3threads"]);
    let skill =
        report["changes"].as_array().unwrap().iter().find(|change| change["action"] == "update").unwrap();
    assert_eq!(skill["file"], "~/.agents/skills/t3threads/SKILL.md");
    assert_eq!(text(user, &skill["backup"].as_str().unwrap()[2..]), "text\n");
    assert!(
        ["shadow", "off", ".claude", ".cursor/mcp.json", ".codex/skills"]
            .iter()
            .all(|path| !user.path(path).exists())
    );
}

#[test]
fn claude_code_is_allowed_exactly_the_tools_that_only_read() {
    let user = &User::default();
    let file = ".claude/settings.json";
    let mine = "{\n  \"permissions\": {\n    \"allow\": [\n      \"mcp__t3threads__send\"\n    ],\n    \"deny\": [\"Bash\"]\n  }\n}\n";
    put(user, file, mine);
    user.run(&["setup", "--yes", "--no-permissions"]);
    assert_eq!(text(user, file), mine);

    user.write(&user.config(), r#"{"agents": {"allow": ["terminal"]}}"#);
    assert_eq!(column(&user.run(&["setup", "--yes"])["changes"], "part"), ["permissions"]);
    let tools = Mcp::connect(user).request("tools/list", json!({}))["result"]["tools"].clone();
    let only_reads = |tool: &&Value| {
        tool["annotations"]["readOnlyHint"] == true && tool["annotations"]["openWorldHint"] == false
    };
    let reading =
        tools.as_array().unwrap().iter().filter(only_reads).map(|tool| tool["name"].as_str().unwrap());
    let names = ["send"].into_iter().chain(reading.filter(|name| !name.starts_with("terminal")));
    let rules: Vec<_> = names.map(|name| format!("mcp__t3threads__{name}")).collect();
    let settings: Value = serde_json::from_str(&text(user, file)).unwrap();
    assert_eq!(settings, json!({"permissions": {"allow": rules, "deny": ["Bash"]}}));
    assert_eq!(user.run(&["setup"])["changes"], json!([]));
    user.run(&["setup", "--remove", "--yes"]);
    assert_eq!(text(user, file), mine);

    let without = "{\n  \"model\": \"m1\"\n}\n";
    put(user, file, without);
    user.run(&["setup", "--yes"]);
    user.run(&["setup", "--remove", "--yes"]);
    assert_eq!(text(user, file), without);
    put(user, file, r#"{"permissions": {"allow": "all"}}"#);
    assert_mentions(&user.fail(&["setup", "--yes"], "SETUP_FAILED"), &["settings.json", "no list"]);
}

#[test]
fn every_provider_that_is_on_is_set_up_or_named() {
    let user = &User::default();
    let mut settings = json!({
        "providers": {"pi": {"enabled": true}, "muse": {"binaryPath": "muse"}, "grok": {"enabled": true}},
        "providerInstances": {"a": {"driver": "kiro"}, "b": {"driver": "fx", "enabled": false}},
    });
    put(user, ".t3/userdata/settings.json", &settings.to_string());
    assert_mentions(&user.fail(&["setup"], "SETUP_FAILED"), &["\"pi\"", "\"kiro\"", "--agent codex"]);

    // Neither has run yet, so neither has a home.
    let claude = script(user, "bin/claude", "");
    user.set("PATH", &format!("{}:/usr/bin:/bin", claude.parent().unwrap().display()));
    settings["providers"]["codex"] = json!({"setupMode": "managed"});
    put(user, ".t3/userdata/settings.json", &settings.to_string());
    let report = user.run(&["setup", "--yes"]);
    assert_eq!(column(&report["homes"], "path"), ["~/.codex", "~/.claude"]);
    assert_mentions(&text(user, ".codex/config.toml"), &[&program()]);
    assert_eq!(report["skipped"].as_array().unwrap().len(), 3, "{report}");
    assert_mentions(&report["skipped"].to_string(), &["pi", "kiro", "--agent grok"]);
    assert!(!user.path(".grok").exists());
}

#[test]
fn an_older_registration_is_updated_in_place() {
    let user = &User::default();
    let rest = "# about the next\n[other]\nkey = 1\n";
    let entry = "# above\n[mcp_servers.t3threads]\n# why\ncommand = \"t3threads\" # after\nargs = ['--mcp', '--config', 'x']\n\
        env_vars = [\"MINE\"]\n[mcp_servers.t3threads.env]\nTYPESAFE_API_KEY = \"secret\"\n";
    put(user, ".codex/config.toml", &[entry, rest].concat());
    let report = user.run(&["mcp", "add"]);
    assert!(column(&report["changes"], "action") == ["update"] && !report.to_string().contains("secret"));
    let kept = format!(
        "# why\ncommand = {:?} # after\nargs = ['--mcp', '--config', 'x']\nenv_vars = [\"MINE\", ",
        program()
    );
    assert_mentions(&text(user, ".codex/config.toml"), &[&kept, "\"secret\""]);
    assert!(!user.path(".codex/AGENTS.md").exists() && !user.path(".codex/skills").exists());
    user.run(&["mcp", "add", "--remove"]);
    assert_eq!(text(user, ".codex/config.toml"), format!("# above\n{rest}"));

    for inline in
        ["mcp_servers = { a = { command = \"a\" } }\n", "mcp_servers.a.command = \"a\"\nlater = 1\n"]
    {
        put(user, ".codex/config.toml", inline);
        user.run(&["mcp", "add"]);
        assert_eq!(user.run(&["mcp", "add"])["changes"], json!([]));
        assert_mentions(&text(user, ".codex/config.toml"), &["command = \"a\"", &program()]);
    }

    user.run(&["mcp", "add", "--agent", "Claude", "--no-global", "-c", "'/my apps/t3threads' --mcp"]);
    let project: Value = serde_json::from_str(&text(user, ".mcp.json")).unwrap();
    assert_eq!(project["mcpServers"]["t3threads"]["command"], "/my apps/t3threads");
    user.run(&["skills", "add", "--agent", "cursor"]);
    assert!(
        user.path(".cursor/skills/t3threads/SKILL.md").exists() && !user.path(".cursor/mcp.json").exists()
    );
    assert_mentions(
        &user.fail(&["mcp", "add", "--agent", "zed"], "INVALID_ARGUMENT"),
        &["codex", &program()],
    );
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone() {
    let user = &User::default();
    let broken = [
        (".codex/config.toml", "a = 1\nkey = \"secret"),
        (".claude.json", "[\"secret\"]"),
        (".claude/CLAUDE.md", "<!-- t3threads: end -->\n"),
        (".codex/AGENTS.md", "locked\n"),
    ];
    broken.iter().for_each(|(path, text)| put(user, path, text));
    fs::set_permissions(user.path(".codex/AGENTS.md"), fs::Permissions::from_mode(0o444)).unwrap();
    let message = user.fail(&["setup", "--yes"], "SETUP_FAILED");
    assert_mentions(
        &message,
        &["config.toml", "line 2", "no object", "not one pair", "read-only", "changed: 3"],
    );
    assert!(!message.contains("secret"));
    broken.iter().for_each(|(path, original)| assert_eq!(text(user, path), *original));
}

#[test]
fn doctor_starts_each_server_and_notices_the_node_program() {
    let user = &User::default();
    let _t3 = user.local(Protocol::Two);
    fs::create_dir(user.path(".codex")).unwrap();
    let check = |name: &str| {
        let checks = user.run(&["doctor"])["checks"].clone();
        checks
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == name)
            .map_or(String::new(), Value::to_string)
    };
    assert_mentions(&check("agent codex"), &["warning", "not registered", "t3threads setup"]);
    user.run(&["mcp", "add"]);
    assert_mentions(&check("agent codex"), &["warning", "the skill is missing", "the note is missing"]);
    user.run(&["setup", "--yes"]);
    let tools =
        Mcp::connect(user).request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len();
    assert_mentions(&check("agent codex"), &["\"ok\"", &format!("serves {tools} tools")]);
    assert_eq!(user.run(&["mcp", "doctor"])["healthy"], true);

    let impostor = script(user, "impostor", "touch ~/started; echo hello");
    user.run(&["mcp", "add", "--command", impostor.to_str().unwrap()]);
    Mcp::connect(user).call("doctor", json!({})).unwrap();
    assert!(!user.path("started").exists());
    assert_mentions(&check("agent codex"), &["failed", "does not speak MCP"]);
    assert!(user.path("started").exists() && check("path").is_empty());

    symlink(script(user, "lib/node_modules/t3threads/bin.js", ""), user.path("t3threads")).unwrap();
    user.set("PATH", &format!("{}:/usr/bin:/bin", user.path("").display()));
    assert_mentions(&check("path"), &["warning", "npm uninstall --global t3threads"]);
}
