//! Arguments as people type them, and at random. `PROPTEST_CASES` makes the search longer.

use std::cell::RefCell;

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::{Map, Value, json};
use t3_sim::{NewThread, Protocol};
use t3threads_e2e::{Mcp, model::StandIn};

use crate::{Scene, column, outside::http::Door};

const THREAD: &str = "ab:c-1";

fn runner() -> TestRunner {
    TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })
}

fn with_one_thread() -> Scene {
    let scene = Scene::new(Protocol::Two);
    let (project, id) = (scene.project.clone(), Some(THREAD.into()));
    scene.t3.add_thread_with(NewThread { project, id, title: "work".into(), ..NewThread::default() });
    (0..3).for_each(|turn| scene.t3.add_turn(THREAD, &format!("task {turn}"), "done"));
    scene
}

#[test]
fn names_are_found_in_any_case_and_with_stray_spaces() {
    let scene = Scene::new(Protocol::Two);
    let (user, busy, caller) = (&scene.user, scene.busy_thread("busy"), scene.thread("caller"));
    let loose = |name: &str| format!(" {} ", name.to_uppercase());
    assert_eq!(user.run(&["show", &loose(&format!("local : {busy:.8}"))])["title"], "busy");
    assert_eq!(scene.titles(&["list", "--env", " Local", "--project", "SHOP "]), ["busy", "caller"]);

    let queued = scene.send(&busy, "later", &["--enqueue"]);
    assert_eq!(user.run(&["unqueue", &loose(queued["queueId"].as_str().unwrap())])["status"], "cancelled");
    let watcher = user.run(&["watch", "--threads", &busy, "--caller", &caller, "--condition", "All-Idle"]);
    let id = watcher["id"].as_str().unwrap();
    let waking = |typed: &str| column(&user.run(&["watchers", "--caller", typed])["watchers"], "id");
    assert_eq!((waking(&loose(&format!("local:{caller:.8}"))), waking(&busy)), (vec![id.into()], vec![]));
    assert_eq!(user.run(&["unwatch", &loose(id)])["status"], "cancelled");

    let start = ["start", "--project", "shop", "--checkout", "current", "--prompt", "x", "--dry-run"];
    let model = |flags: &[&str]| user.run(&[&start, flags].concat())["command"]["modelSelection"].clone();
    assert_eq!(
        model(&["--provider", " Codex", "--model", "GPT-5.4"]),
        json!({"instanceId": "codex", "model": "gpt-5.4"})
    );
    assert_eq!(Door::socket(user).ask(&format!("/manage/{caller}?action=Pin+"), &["-d", ""]).0, 200);

    scene.t3.delete(&caller);
    t3threads_e2e::eventually("it is gone", || scene.titles(&["list"]) == ["busy"]);
    assert_eq!(user.run(&["wait", &loose(&caller)])["threads"][0]["status"], "deleted");
}

#[test]
fn a_reference_or_a_cursor_means_what_it_says_or_is_refused() {
    let scene = with_one_thread();
    let mcp = RefCell::new(Mcp::connect(&scene.user));
    let read = |thread: &str, before: Option<&str>| {
        mcp.borrow_mut().call("read", json!({"thread": thread, "before": before, "turns": 1}))
    };
    let cursor =
        |page: Result<Value, Value>| page.unwrap()["page"]["beforeCursor"].as_str().unwrap().to_owned();
    let newer = cursor(read(THREAD, None));
    let older = cursor(read(THREAD, Some(&newer)));
    let cases = (
        r"(local|LOCAL|all|connect-|ab|Ab:|c-1|:| |%2F|\.\./|\?|#|é|\x00){1,4}",
        (0..newer.len(), 0..3_usize, r"[m0-9+ é-]{0,2}|16777215|4294967295|18446744073709551616"),
    );
    let outcome = runner().run(&cases, |(typed, (at, length, damage))| {
        let plain = typed.replace(' ', "").to_lowercase();
        match read(&typed, None) {
            Ok(_) => prop_assert!(THREAD.starts_with(plain.strip_prefix("local:").unwrap_or(&plain))),
            Err(error) => {
                let expected = ["INVALID_ARGUMENT", "THREAD_NOT_FOUND", "ENVIRONMENT_NOT_FOUND"];
                prop_assert!(expected.iter().any(|code| error["code"] == *code), "{error}");
            }
        }
        let before = [&newer[..at], &damage, &newer[newer.len().min(at + length)..]].concat();
        let expected = [&newer, &older].iter().any(|cursor| *cursor == before.trim());
        let found = read(THREAD, Some(&before)).map(drop).map_err(|error| error["code"].clone());
        prop_assert_eq!(found, if expected { Ok(()) } else { Err("INVALID_ARGUMENT".into()) });
        Ok(())
    });
    outcome.unwrap();
}

/// A value that fits an argument's schema, or else is at an edge of its type.
fn value(name: &str, schema: &Value, edge: Option<Index>) -> Value {
    let pick = |values: Value| edge.map_or(&values[0], |edge| edge.get(values.as_array().unwrap())).clone();
    let usual = match name {
        "thread" | "threads" => THREAD,
        "project" => "shop",
        _ => "task",
    };
    match schema["type"].as_str().unwrap_or_default() {
        _ if schema["enum"].is_array() => pick(schema["enum"].clone()),
        "boolean" => pick(json!([true, false])),
        "integer" | "number" => pick(json!([1, 0, -1, 1e-300, u32::MAX, i64::MAX, u64::MAX, 1e300, "NaN"])),
        "array" => json!(vec![value(name, &schema["items"], edge); edge.map_or(1, |edge| edge.index(7) % 3)]),
        "object" => {
            pick(json!([{"id": "a", "value": 1}, {}, {"a": 1}, {"a": {"type": "noul", "instructions": []}}]))
        }
        _ => pick(json!([
            usual,
            "all",
            "local",
            ".",
            "/",
            "~",
            "..",
            "-",
            "=",
            "a=",
            ":",
            "é",
            "\0",
            "\u{1b}[2J",
            "\u{feff}",
            "[]",
            "{}",
            "\"",
            "' OR 1 --",
            "%",
            "a* NEAR(",
            "7000000 days",
            "😀".repeat(10_000)
        ])),
    }
}

#[test]
fn no_argument_breaks_a_command() {
    let scene = with_one_thread();
    let Scene { user, t3, .. } = &scene;
    StandIn::install(user, t3, "claudeAgent");
    user.set("TYPESAFE_API_KEY", "unused");
    user.set("T3THREADS_JEV_URL", &t3.origin());
    let mcp = RefCell::new(Mcp::connect(user));
    let tools = mcp.borrow_mut().request("tools/list", json!({}))["result"]["tools"].take();
    user.run(&["list"]);
    let engine = user.engine_pid();
    let cases = (any::<Index>(), prop::collection::vec(any::<(Index, Index)>(), 1..3));
    let outcome = runner().run(&cases, |(tool, odd)| {
        let tool = tool.get(tools.as_array().unwrap());
        let properties: Vec<_> = tool["inputSchema"]["properties"].as_object().unwrap().iter().collect();
        let is_needed = |name: &str| {
            let required = tool["inputSchema"]["required"].as_array();
            required.is_some_and(|names| names.contains(&name.into()))
                || matches!(name, "project" | "externalCaller" | "eventsOnly")
                || (name == "prompt" && tool["name"] != "watch")
        };
        let usual = properties.iter().filter(|(name, _)| is_needed(name)).map(|property| (property, None));
        let odd = odd
            .iter()
            .filter(|_| !properties.is_empty())
            .map(|(at, edge)| (at.get(&properties), Some(*edge)));
        let mut arguments: Map<_, _> = usual
            .chain(odd)
            .map(|((name, schema), edge)| (name.to_string(), value(name, schema, edge)))
            .collect();
        // Each case must find the thread as it was.
        arguments.extend(
            properties
                .iter()
                .find(|(name, _)| *name == "dryRun")
                .map(|(name, _)| (name.to_string(), true.into())),
        );
        match mcp.borrow_mut().call(tool["name"].as_str().unwrap(), arguments.clone().into()) {
            Ok(result) => prop_assert!(result.is_object()),
            Err(error) => {
                let ours = ["INTERNAL_ERROR", "ENGINE_UNAVAILABLE", "STATE_UNUSABLE"];
                let asked = json!([tool["name"], arguments]).to_string();
                prop_assert!(ours.iter().all(|code| error["code"] != *code), "{asked:.300}: {error}");
            }
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(user.engine_pid() == engine && !user.has_stored("panicked"));
}
