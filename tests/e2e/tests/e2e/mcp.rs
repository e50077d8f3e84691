//! The MCP server.

use std::time::Duration;

use serde_json::{Value, json};
use t3_sim::{NewTurn, Protocol};
use t3threads_e2e::{Mcp, User, eventually, model::StandIn};

use crate::{Scene, assert_mentions, column, each};

#[test]
fn every_tool_gives_what_the_cli_gives_and_fits_its_schema() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, scene.thread("work"));
    scene.t3.send(&thread, "QUESTION");
    scene.reaches(&thread, "running/input");
    let mut mcp = Mcp::spawn(&mut user.command(&["--mcp"]));
    let server = mcp.initialize();
    assert!(server["serverInfo"]["name"] == "t3threads" && server["instructions"].is_string());

    let calls = [
        ("overview", json!({}), Some(vec!["overview"])),
        ("list", json!({"details": true}), Some(vec!["list", "--details"])),
        ("show", json!({"thread": thread}), Some(vec!["show", &thread])),
        ("read", json!({"thread": thread, "turns": "1"}), Some(vec!["read", &thread, "--turns=1"])),
        ("read", json!({"thread": thread, "details": true}), Some(vec!["read", &thread, "--details=true"])),
        ("search", json!({"query": "work"}), Some(vec!["search", "work"])),
        ("projects", json!({"env": "all"}), Some(vec!["projects", "--env", "all"])),
        ("events", json!({"state": true}), None),
        ("environments", json!({}), None),
        ("doctor", json!({}), None),
    ];
    let tools = mcp.request("tools/list", json!({}))["result"]["tools"].clone();
    for (name, arguments, by_cli) in calls {
        let tool = tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
        assert_eq!(
            (&tool["inputSchema"]["additionalProperties"], &tool["outputSchema"]["type"]),
            (&json!(false), &json!("object"))
        );
        let result = mcp.call(name, arguments).unwrap();
        jsonschema::validate(&tool["outputSchema"], &result)
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(by_cli.is_none_or(|arguments| user.run(&arguments) == result), "{name}");
    }
}

#[test]
fn a_long_result_is_cut_to_fit_and_its_pages_add_up_to_what_the_cli_gives() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let others: Vec<_> =
        (0..100).map(|number| scene.thread(&format!("work {number} {}", "é".repeat(60)))).collect();
    let thread = scene.thread("long");
    (0..30).for_each(|turn| {
        t3.add_turn(&thread, &format!("step {turn}"), &"a \"quoted\" line\n".repeat(turn * 20))
    });
    let reply = format!("The newest reply. {}", "🦓\\\u{1} ".repeat(20_000));
    let files = (0..400).map(|number| format!("src/module_{number}.rs")).collect();
    t3.add_turn_with(
        &thread,
        NewTurn { user: "last".into(), assistant: vec![reply.clone()], files, ..NewTurn::default() },
    );

    let mut mcp = Mcp::connect(user);
    let tools = mcp.request("tools/list", json!({}))["result"]["tools"].clone();
    let validate = |name: &str, result: &Value| {
        let tool = tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
        jsonschema::validate(&tool["outputSchema"], result).unwrap_or_else(|error| panic!("{name}: {error}"));
    };
    let waiting = [vec!["wait"], others.iter().map(String::as_str).collect()].concat();
    for (arguments, by_cli) in [
        (json!({"query": "work", "limit": 500}), vec!["search", "work", "--limit=500"]),
        (json!({}), vec!["overview"]),
        (json!({"details": true}), vec!["list", "--details"]),
        (json!({"thread": thread}), vec!["show", &thread]),
        (json!({"thread": thread}), vec!["read", &thread]),
        (
            json!({"thread": thread, "all": true, "details": true}),
            vec!["read", &thread, "--all", "--details"],
        ),
        (json!({"threads": others}), waiting),
        (json!({"threads": [thread]}), vec!["wait", &thread]),
    ] {
        let (name, mut expected) = (by_cli[0], user.run(&by_cli));
        let first = mcp.call(name, arguments).unwrap();
        assert_eq!(first["complete"], false, "{name}");
        validate(name, &first);
        validate("more", &mcp.call("more", json!({"cursor": first["more"]["next"]})).unwrap());
        assert_eq!(first.to_string().contains("The newest reply."), by_cli.contains(&&*thread), "{name}");
        expected.as_object_mut().unwrap().entry("complete").or_insert(true.into());
        expected.pointer_mut("/results/0/complete").into_iter().for_each(|own| *own = false.into());
        assert!(mcp.rest(&first) == expected, "{name}");
    }

    // The pages are those of the first answer, whatever has happened since.
    let first = mcp.call("show", json!({"thread": thread})).unwrap();
    t3.add_turn(&thread, "again", "short");
    user.kill_engine();
    let missing =
        first["more"]["missing"].as_array().unwrap().iter().find(|it| it["path"] == "/reply").unwrap();
    let page = mcp.call("more", json!({"cursor": missing["cursor"]})).unwrap();
    assert_eq!(page["parts"].as_array().unwrap().last().unwrap()["path"], "/reply");
    assert!(mcp.rest(&first)["reply"] == reply);
    let unknown = Mcp::connect(user).call("more", json!({"cursor": first["more"]["next"]})).unwrap_err();
    assert_mentions(&unknown.to_string(), &["INVALID_ARGUMENT", "no longer kept"]);
}

#[test]
fn a_long_reply_or_error_is_paged_without_sending_anything_again() {
    let scene = Scene::new(Protocol::Two);
    let (mut mcp, thread) = (Mcp::connect(&scene.user), scene.thread("work"));
    let arguments = json!({"thread": thread, "externalCaller": "bot", "prompt": "HOLD", "wait": true});
    let id = mcp.send("tools/call", json!({"name": "send", "arguments": arguments}));
    scene.receives(&thread, 1);
    let reply = "long ".repeat(10_000);
    scene.t3.finish(&thread, &reply);
    let first =
        mcp.lines.until(|frame| frame["id"] == id).pop().unwrap()["result"]["structuredContent"].take();
    assert!(first["complete"] == false && mcp.rest(&first)["reply"] == reply);
    scene.receives(&thread, 1);

    let name = "🦓".repeat(9_000);
    let error = mcp.call("list", json!({"project": name})).unwrap_err();
    let message = scene.user.fail(&["list", "--project", &name], "PROJECT_NOT_FOUND");
    assert!(error["more"].is_object() && mcp.rest(&error)["message"] == message, "{error}");
}

#[test]
fn a_slow_model_gives_a_partial_result_in_time_and_the_rest_on_a_repeat() {
    let scene = Scene::new(Protocol::Two);
    let model = StandIn::install(&scene.user, &scene.t3, "codex");
    let mut mcp = Mcp::connect(&scene.user);
    scene.thread("old webhooks");
    mcp.call("find", json!({"query": "webhooks"})).unwrap();
    let thread = scene.thread("new webhooks");
    scene.reaches(&thread, "completed/done");

    model.set("hold", "");
    let partial = mcp.call("find", json!({"query": "webhooks", "timeoutSeconds": 1})).unwrap();
    assert_eq!(column(&partial["matches"], "title"), ["old webhooks"]);
    assert!(partial["complete"] == false && partial["errors"][0]["code"] == "MODEL_TIMEOUT", "{partial}");
    let late = mcp.call("summarize", json!({"thread": thread, "timeoutSeconds": 1})).unwrap_err();
    assert_eq!(late["code"], "MODEL_TIMEOUT");
    eventually("both questions are with the model", || model.calls().len() == 3);

    model.unset("hold");
    let whole = mcp.call("find", json!({"query": "webhooks"})).unwrap();
    assert!(whole["complete"] == true && whole["cachedThreads"] == 2, "{whole}");
    assert_eq!(mcp.call("summarize", json!({"thread": thread})).unwrap()["cached"], true);
    assert_eq!(model.calls().len(), 3);
}

#[test]
fn errors_keep_their_code_and_unknown_keys_are_refused() {
    let Scene { user, t3: _t3, .. } = Scene::new(Protocol::One);
    let mut mcp = Mcp::connect(&user);
    assert_eq!(mcp.call("list", json!({"project": "none"})).unwrap_err()["code"], "PROJECT_NOT_FOUND");
    for key in ["config", "home", "include_settled"] {
        assert_mentions(
            &mcp.call("overview", json!({key: "x"})).unwrap_err().to_string(),
            &["INVALID_ARGUMENT", key],
        );
    }
    assert_eq!(mcp.request("tools/call", json!({"name": "service"}))["error"]["code"], -32602);
}

#[test]
fn a_session_outlives_engines_and_ends_with_its_input() {
    let scene = Scene::new(Protocol::Two);
    scene.thread("work");
    let mut mcp = Mcp::connect(&scene.user);
    for _ in 0..2 {
        assert_eq!(each(&mcp.call("overview", json!({})).unwrap(), "threads", "title"), ["work"]);
        scene.user.kill_engine();
    }
    scene.t3.faults(|faults| faults.silent = true);
    mcp.send("tools/call", json!({"name": "overview"}));
    drop(mcp.lines.child.stdin.take());
    eventually("it exits", || mcp.lines.child.try_wait().unwrap().is_some_and(|status| status.success()));
}

#[test]
fn a_slow_call_reports_progress_and_can_be_cancelled() {
    let scene = Scene::new(Protocol::Two);
    (0..30).for_each(|number| drop(scene.thread(&number.to_string())));
    scene.t3.faults(|faults| faults.latency = Duration::from_millis(300));
    let mut mcp = Mcp::connect(&scene.user);
    let search = |token: &str| json!({"name": "search", "arguments": {"query": "x"}, "_meta": {"progressToken": token}});

    let cancelled = mcp.send("tools/call", search("first"));
    mcp.lines.until(|frame| frame["params"]["total"].is_number());
    mcp.notify("notifications/cancelled", json!({"requestId": cancelled}));
    let finished = mcp.send("tools/call", search("second"));
    let frames = mcp.lines.until(|frame| frame["id"] == finished);
    assert!(frames.iter().all(|frame| frame["id"] != cancelled));
    let reports = frames.iter().filter(|frame| frame["params"]["progressToken"] == "second");
    let steps: Vec<_> = reports.map(|frame| frame["params"]["progress"].as_f64().unwrap()).collect();
    assert!(!steps.is_empty() && steps.is_sorted_by(|a, b| a < b), "{steps:?}");
}

#[test]
fn a_client_without_a_handshake_is_served() {
    let Scene { user, t3: _t3, .. } = Scene::new(Protocol::Two);
    let mut mcp = Mcp::spawn(&mut user.command(&["--mcp"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let answer = mcp.request("tools/call", json!({"name": "overview", "_meta": meta}));
    assert_eq!(answer["result"]["structuredContent"]["complete"], true, "{answer}");
}

#[test]
fn what_a_model_reads_stays_small() {
    let user = User::default();
    let mut mcp = Mcp::spawn(&mut user.command(&["--mcp"]));
    // Claude Code cuts instructions off at this length.
    assert!(mcp.initialize()["instructions"].as_str().unwrap().len() <= 2048);
    let tools = mcp.request("tools/list", json!({}))["result"]["tools"].clone();
    let size =
        |tool: &Value| json!([tool["name"], tool["description"], tool["inputSchema"]]).to_string().len();
    let sizes: Vec<_> = tools.as_array().unwrap().iter().map(size).collect();
    let total: usize = sizes.iter().sum();
    println!("{} tools, {total} bytes: {sizes:?}", sizes.len());
    assert!(total <= 24_000 && sizes.iter().all(|&size| size <= 4_000));
}

#[test]
fn the_hints_tell_reading_from_adding_altering_and_running_code() {
    let tools = Mcp::connect(&User::default()).request("tools/list", json!({}))["result"]["tools"].clone();
    let hinted = |hint: &str, value: bool| {
        let tools = tools.as_array().unwrap().iter().filter(|tool| tool["annotations"][hint] == value);
        tools.map(|tool| tool["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        hinted("readOnlyHint", false),
        "project-add start send watch respond dismiss manage unqueue unwatch"
    );
    assert_eq!(hinted("destructiveHint", true), "start send respond manage unqueue unwatch");
    assert_eq!(hinted("openWorldHint", true), "find summarize classify start send respond");
}
