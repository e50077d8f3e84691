//! Answers as the `codex` and `claude` programs do, by matching words. The folder `~/model` steers it:
//!
//! | File | Effect |
//! | --- | --- |
//! | `calls` | Gets a line of JSON for each question |
//! | `features` | Makes it an older Codex, with these features |
//! | `keychain` | Codex is signed in with no `auth.json` |
//! | `hold` | No answer comes while it exists |
//! | `seconds` | How long an answer takes |
//! | `poison` | A question with this text fails |

use std::{env, fs, io, io::Write, process, thread::sleep, time::Duration};

use serde_json::{Value, json};

const FEATURES: &str = "shell_tool  stable  true\nnew_tool  under development  true\nmemories  stable  false\n\
    steer  removed  true\nfast_mode  stable  true";

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let folder = env::home_dir().unwrap().join("model");
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let has = |argument: &str| arguments.iter().any(|given| given == argument);
    let after = |flag: &str| arguments.iter().skip_while(|given| *given != flag).nth(1);
    let features = read("features").unwrap_or(FEATURES.into());
    for name in arguments.iter().filter_map(|argument| argument.strip_prefix("--disable=")) {
        assert!(features.contains(name), "Unknown feature flag: {name}");
    }
    match &*arguments[0] {
        "--help" => return println!("--effort --safe-mode"),
        "login" => process::exit(i32::from(read("keychain").is_none())),
        "mcp" => return println!("{}", json!([{"name": "my.server"}])),
        "features" => {
            let is_off = |line: &str| has(&format!("--disable={}", line.split(' ').next().unwrap()));
            let line = |line: &str| if is_off(line) { line.replace("true", "false") } else { line.into() };
            return features.lines().for_each(|own| println!("{}", line(own)));
        }
        _ => {}
    }

    let prompt = io::read_to_string(io::stdin()).unwrap();
    let material: Value = serde_json::from_str(prompt.lines().last().unwrap()).unwrap();
    let variables: Vec<_> = env::vars().map(|(name, _)| name).collect();
    let home = env::var_os("CODEX_HOME").map_or(folder.with_file_name(".codex"), Into::into);
    let home_files: serde_json::Map<_, _> = (fs::read_dir(&home).into_iter().flatten().flatten())
        .map(|file| (file.file_name().to_string_lossy().into(), fs::read_to_string(file.path()).ok().into()))
        .collect();
    let call = json!({
        "arguments": arguments, "prompt": prompt, "material": material, "variables": variables, "pid": process::id(),
        "home": home, "homeFiles": home_files,
    });
    let mut calls = fs::OpenOptions::new().append(true).create(true).open(folder.join("calls")).unwrap();
    calls.write_all(format!("{call}\n").as_bytes()).unwrap();
    while read("hold").is_some() {
        sleep(Duration::from_millis(20));
    }
    sleep(Duration::from_secs(read("seconds").map_or(0, |seconds| seconds.parse().unwrap())));
    if read("poison").is_some_and(|poison| prompt.contains(&poison)) {
        eprintln!("Error: you have hit your usage limit");
        process::exit(1);
    }
    let (answer, usage) = (answer(&material), json!({"input_tokens": prompt.len() / 4}));
    match after("--output-last-message") {
        Some(file) => {
            fs::write(file, answer.to_string()).unwrap();
            println!("{}", json!({"type": "turn.completed", "usage": usage}));
        }
        None => println!(
            "{}",
            json!({"type": "result", "is_error": false, "structured_output": answer, "usage": usage})
        ),
    }
}

/// A record fits if it has the last word of the description or the condition, best in its title.
fn answer(material: &Value) -> Value {
    let asked = material["description"].as_str().or(material["condition"].as_str()).unwrap_or_default();
    let word = asked.split_whitespace().last().unwrap_or_default();
    let fits = |part: &Value| part.to_string().contains(word);
    let last_reply =
        |record: &Value| record["text"].as_str().unwrap().rsplit("assistant: ").next().map(str::to_owned);
    if let Some(record) = material.get("record") {
        let (summary, files) = (last_reply(record), &record["changedFiles"]);
        json!({"summary": summary, "work": [record["title"]], "files": files, "pullRequests": [], "blockers": []})
    } else if material["condition"].is_string() {
        json!({"matches": fits(&material["records"]), "reason": format!("Looked for {word}.")})
    } else {
        let rate = |it: &Value| {
            let closeness = if fits(&it["record"]["title"]) { 3 } else { u8::from(fits(&it["record"])) };
            json!({"id": it["id"], "closeness": closeness, "reason": format!("It says {word}")})
        };
        json!({"ratings": material["records"].as_array().unwrap().iter().rev().map(rate).collect::<Value>()})
    }
}
