//! What an agent cannot do.

use serde_json::{Value, json};
use t3_sim::{NewThread, Protocol};
use t3threads_e2e::{Mcp, User};

use crate::{Scene, assert_mentions, outside::http::Door};

const PERMISSIONS: [&str; 4] = ["approval-required", "auto-accept-edits", "auto", "full-access"];

/// The widest permission that `start` gives. Each narrower one is given too, and each wider one refused.
fn widest(mut start: impl FnMut(&str) -> Result<Value, Value>) -> &'static str {
    let outcomes = PERMISSIONS.map(&mut start);
    let given = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
    for refusal in &outcomes[given..] {
        assert_mentions(&refusal.as_ref().unwrap_err().to_string(), &["USER_ONLY", "agents.allow"]);
    }
    PERMISSIONS[given - 1]
}

#[test]
fn an_agent_starts_no_thread_with_more_than_its_own_or_the_default_permission() {
    // This server has no default permission, and does not tell agents their thread.
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, project } = &scene;
    t3.set_setting("defaultRuntimeMode", Value::Null);
    let shop = user.path("code/shop");
    std::fs::create_dir_all(&shop).unwrap();
    let running = |permission: &str| {
        let (project, runtime_mode) = (project.clone(), Some(permission.into()));
        let thread = t3.add_thread_with(NewThread { project, runtime_mode, ..NewThread::default() });
        t3.send(&thread, "HOLD");
        scene.reaches(&thread, "running");
        thread
    };
    let over_mcp = |command: &mut std::process::Command| {
        let mut mcp = Mcp::spawn(command);
        mcp.initialize();
        let task = json!({"project": "shop", "checkout": "current", "prompt": "x", "dryRun": true});
        widest(|permission| {
            let mut task = task.clone();
            task["permission"] = permission.into();
            mcp.call("start", task)
        })
    };
    let in_shell = |variables: &[(&str, &str)]| {
        let start = ["start", "--checkout", "current", "--prompt", "x", "--dry-run", "--permission"];
        widest(|permission| {
            User::outcome(user.json(&start).arg(permission).envs(variables.to_vec()).current_dir(&shop))
        })
    };
    let server = || user.command(&["--mcp"]);

    let wide = running("auto");
    // An agent outside T3 gets nothing from the thread that runs in its folder.
    assert_eq!(
        [over_mcp(server().current_dir(&shop)), in_shell(&[("CLAUDECODE", "1")])],
        ["approval-required"; 2]
    );
    assert_eq!(
        [over_mcp(server().env("T3CODE_THREAD_ID", &wide)), in_shell(&[("T3CODE_THREAD_ID", &wide)])],
        ["auto"; 2]
    );
    assert_eq!(
        [in_shell(&[("T3CODE_THREAD_ID", "unknown")]), in_shell(&[])],
        ["approval-required", "full-access"]
    );

    scene.run_under_t3();
    assert_eq!(over_mcp(server().current_dir(&shop)), "auto");
    running("auto-accept-edits");
    let task =
        json!({"project": "shop", "checkout": "current", "prompt": "x", "permission": "auto-accept-edits"});
    assert_eq!(Mcp::connect(user).call("start", task).unwrap_err()["code"], "USER_ONLY");

    t3.set_setting("defaultRuntimeMode", "full-access".into());
    t3.set_setting("projectSettingsOverrides", json!({project: {"defaultRuntimeMode": "auto"}}));
    assert_eq!(over_mcp(&mut server()), "auto");
    let start = "/start?project=shop&checkout=current&prompt=x&permission=full-access";
    Door::port(user).refuses(start, &["-d", ""], 403, "USER_ONLY");
    assert_eq!(t3.thread_ids().len(), 2);
    user.write(&user.config(), r#"{"agents": {"allow": ["permission"]}}"#);
    assert_eq!(over_mcp(&mut server()), "full-access");
}

#[test]
fn no_tool_that_is_hidden_can_be_called() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let (thread, other) = (scene.thread("work"), t3_sim::Sim::start(Protocol::Two, &user.path("other")));
    t3.send(&thread, "APPROVAL");
    let request = scene.reaches(&thread, "running/approval")["request"]["id"].clone();
    let mut mcp = Mcp::connect(user);
    let offered = crate::column(&mcp.request("tools/list", json!({}))["result"]["tools"], "name");
    user.write(
        &user.config(),
        r#"{"agents": {"allow": ["approve", "permission", "delete", "terminal", "machines"]}}"#,
    );
    let all = mcp.request("tools/list", json!({}))["result"]["tools"].take();
    user.write(&user.config(), "{}");
    t3.clear_requests();

    let values =
        json!({"thread": thread, "name": "local", "url": other.pairing_link(), "cols": 80, "rows": 24});
    let hidden =
        all.as_array().unwrap().iter().filter(|tool| !offered.iter().any(|name| tool["name"] == **name));
    let refused = hidden.map(|tool| {
        let required =
            tool["inputSchema"]["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut arguments: Value = required.map(|name| (name, values[name].clone())).collect();
        if tool["name"] == "terminal-write" {
            arguments["text"] = "id".into();
        }
        let error = mcp.call(tool["name"].as_str().unwrap(), arguments).unwrap_err();
        assert_eq!(error["code"], "USER_ONLY", "{}: {error}", tool["name"]);
    });
    assert!(refused.count() >= 14);
    // An answer to a question is an agent's to give, but it is no way to approve.
    mcp.call("respond", json!({"thread": thread, "request": request, "answer": ["decision=accept"]}))
        .unwrap_err();
    assert!(
        t3.requests().iter().all(|request| !request.contains("dispatch") && !request.contains("terminal"))
    );
    assert!(other.requests().is_empty());
}

#[test]
fn no_prompt_comes_from_a_folder_of_credentials_that_the_caller_does_not_use() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    let files =
        ["desktop/userdata/clerk-tokens.json", "second/userdata/secrets/key", "state/credentials/http-token"];
    for file in files.iter().chain(&["second/userdata/environment-id", "state/t3threads.db"]) {
        user.write(&user.path(file), "secret");
    }
    for file in files.into_iter().chain(["/proc/self/environ"]) {
        // The agent works in that folder, so the file counts as one of its own.
        let folder = user.path(file.split('/').next().unwrap());
        let mut mcp = Mcp::spawn(user.command(&["--mcp"]).current_dir(folder));
        mcp.initialize();
        let file = user.path(file).display().to_string();
        let letter = json!({"thread": thread, "externalCaller": "bot", "promptFile": file, "dryRun": true});
        assert_eq!(mcp.call("send", letter).unwrap_err()["code"], "PROMPT_UNREADABLE", "{file}");
    }
}

#[test]
fn an_agents_prompt_file_lies_in_its_checkout_or_a_temporary_folder_and_is_not_echoed() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    // The home folder is a repository of dotfiles, and itself lies in the temporary folder.
    for file in
        [".git/config", ".ssh/id_ed25519", "code/blog/notes", "code/shop/.git/config", "code/shop/.env"]
    {
        user.write(&user.path(file), "secret");
    }
    std::os::unix::fs::symlink(user.path(".ssh"), user.path("code/shop/keys")).unwrap();
    std::fs::hard_link(user.path("code/blog/notes"), user.path("code/shop/hard")).unwrap();
    user.write(&user.path("code/shop/docs/task.md"), "the task");
    let temporary = tempfile::NamedTempFile::with_prefix_in("task", "/tmp").unwrap();
    std::fs::write(&temporary, "the task").unwrap();

    let over_mcp = |folder: &str, file: &str, dry_run: bool| {
        let mut mcp = Mcp::spawn(user.command(&["--mcp"]).current_dir(user.path(folder)));
        mcp.initialize();
        mcp.call(
            "send",
            json!({"thread": thread, "externalCaller": "bot", "promptFile": file, "dryRun": dry_run}),
        )
    };
    let in_shell = |folder: &str, file: &str| {
        let mut start = user.json(&["start", "--project", "shop", "--checkout", "current", "--dry-run"]);
        User::outcome(
            start.args(["--prompt-file", file]).env("CLAUDECODE", "1").current_dir(user.path(folder)),
        )
    };
    for (folder, file) in [
        ("code/shop", "~/.ssh/id_ed25519"),
        ("code/shop", "keys/id_ed25519"),
        ("code/shop", "../blog/notes"),
        ("code/shop", "hard"),
        ("code/shop", ".env"),
        ("code/shop", ".git/config"),
        ("code/shop", "/etc/passwd"),
        ("code/blog", "~/.ssh/id_ed25519"),
        ("", ".ssh/id_ed25519"),
    ] {
        for outcome in [over_mcp(folder, file, false), in_shell(folder, file)] {
            assert_eq!(outcome.unwrap_err()["code"], "PROMPT_UNREADABLE", "{file} from {folder}");
        }
    }
    assert_eq!(in_shell(".ssh", "id_ed25519").unwrap_err()["code"], "PROMPT_UNREADABLE");
    // A command cannot make a folder its own by going there, or by calling it temporary.
    for file in [".password-store/.git/config", ".password-store/bank"] {
        user.write(&user.path(file), "secret");
    }
    assert_eq!(in_shell(".password-store", "bank").unwrap_err()["code"], "PROMPT_UNREADABLE");
    let mut send =
        user.json(&["send", &thread, "--external-caller", "bot", "--prompt-file", "~/.ssh/id_ed25519"]);
    send.env("CLAUDECODE", "1").env("TMPDIR", user.path(".ssh"));
    assert_eq!(User::outcome(&mut send).unwrap_err()["code"], "PROMPT_UNREADABLE");
    let refusal = |file: &str| over_mcp("code/shop", file, true).unwrap_err().to_string().replace(file, "");
    assert_eq!(refusal("~/.ssh/id_ed25519"), refusal("~/.ssh/absent"));
    assert!(scene.received(&thread).is_empty());

    for (sent, file) in
        ["task.md", "../docs/task.md", temporary.path().to_str().unwrap()].into_iter().enumerate()
    {
        for preview in [over_mcp("code/shop/docs", file, true), in_shell("code/shop/docs", file)] {
            assert!(!preview.unwrap().to_string().contains("the task"));
        }
        over_mcp("code/shop/docs", file, false).unwrap();
        assert!(scene.receives(&thread, sent + 1).ends_with("\n\nthe task"));
    }
}
