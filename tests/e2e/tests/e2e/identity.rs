//! Who is calling: a thread's agent, an agent from elsewhere, a person or a script.

use std::{fs, process::Command};

use serde_json::{Value, json};
use t3_sim::{NewThread, Protocol};
use t3threads_e2e::{Mcp, User, binary, eventually};

use crate::{Scene, assert_mentions, command_line::terminal_command};

impl Scene {
    /// From now on, every command that the test runs is a process under the T3 server.
    pub fn run_under_t3(&self) {
        let file = self.t3.home().join("userdata/server-runtime.json");
        let mut runtime: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        runtime["pid"] = std::process::id().into();
        self.user.write(&file, runtime.to_string());
    }

    fn in_shop(&self, mut command: Command) -> Command {
        fs::create_dir_all(self.user.path("code/shop")).unwrap();
        command.current_dir(self.user.path("code/shop"));
        command
    }

    fn mcp_in_shop(&self) -> Mcp {
        let mut mcp = Mcp::spawn(&mut self.in_shop(self.user.command(&["--mcp"])));
        mcp.initialize();
        mcp
    }

    fn busy_in_worktree(&self, title: &str) -> String {
        let worktree = self.user.path("trees").join(title);
        fs::create_dir_all(&worktree).unwrap();
        let (project, worktree) = (self.project.clone(), Some(worktree));
        let new = NewThread { project, title: title.into(), worktree, ..NewThread::default() };
        let thread = self.t3.add_thread_with(new);
        self.t3.send(&thread, "HOLD");
        self.t3.say(&thread, "working");
        thread
    }

    /// The last message that a thread got from anyone.
    fn last_heard(&self, thread: &str) -> String {
        self.t3.messages(thread).into_iter().rfind(|(role, _)| role == "user").unwrap().1
    }
}

/// The title of the thread that `whoami` gives, or its refusal.
fn title_or_refusal(outcome: Result<Value, Value>) -> String {
    let (Ok(answer) | Err(answer)) = outcome;
    answer["title"].as_str().or(answer["message"].as_str()).unwrap_or_else(|| panic!("{answer}")).into()
}

fn whoami(mcp: &mut Mcp, meta: Value) -> String {
    let answer = mcp.request("tools/call", json!({"name": "whoami", "arguments": {}, "_meta": meta}));
    title_or_refusal(Ok(
        serde_json::from_str(answer["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    ))
}

#[test]
fn the_id_of_a_tool_call_tells_apart_threads_that_run_in_one_folder() {
    for scene in Scene::on_both_protocols() {
        let threads = ["lead", "bystander"].map(|title| scene.busy_thread(title));
        let [lead, bystander] =
            threads.each_ref().map(|thread| scene.t3.begin_tool(thread, "mcp__t3threads__whoami", json!({})));
        let mut mcp = scene.mcp_in_shop();
        assert_eq!(whoami(&mut mcp, json!({"callId": lead, "threadId": "codex's own"})), "lead");
        assert_eq!(whoami(&mut mcp, json!({"claudecode/toolUseId": bystander})), "bystander");
        let mut shell = scene.user.json(&["whoami"]);
        shell.env("CODEX_THREAD_ID", "codex's own").env("CODEX_TOOL_CALL_ID", &lead);
        assert_eq!(title_or_refusal(User::outcome(&mut shell)), "lead");

        scene.run_under_t3();
        for meta in [json!({"callId": "of no thread"}), json!({})] {
            assert_mentions(
                &whoami(&mut mcp, meta),
                &[&threads[0], "\"lead\"", &threads[1], "\"bystander\""],
            );
        }
    }
}

#[test]
fn an_agent_that_gives_no_id_is_found_by_what_t3_shows() {
    for scene in Scene::on_both_protocols() {
        scene.run_under_t3();
        scene.thread("finished");
        let lead = scene.busy_thread("lead");
        let mut mcp = scene.mcp_in_shop();
        assert_eq!(whoami(&mut mcp, json!({})), "lead");

        let (bystander, apart) = (scene.busy_thread("bystander"), scene.busy_in_worktree("apart"));
        scene.t3.begin_tool(&bystander, "Bash", json!({"command": "npm test"}));
        scene.t3.begin_tool(&apart, "t3threads_whoami", json!({}));
        scene.t3.begin_tool(&lead, "t3threads_whoami", json!({}));
        assert_eq!(whoami(&mut mcp, json!({})), "lead");

        // T3 does not show a subagent's calls, so their ids are in no thread.
        scene.t3.begin_tool(&bystander, "Agent", json!({}));
        assert_eq!(whoami(&mut mcp, json!({"claudecode/toolUseId": "a subagent's"})), "bystander");
    }
}

#[test]
fn an_agent_whose_thread_t3_no_longer_shows_is_not_taken_for_the_only_one_at_work() {
    let scene = Scene::new(Protocol::One);
    scene.run_under_t3();
    scene.busy_in_worktree("bystander");
    let mut mcp = scene.mcp_in_shop();
    for meta in [json!({"callId": "of an archived thread"}), json!({})] {
        assert_mentions(&whoami(&mut mcp, meta), &["Cannot tell"]);
    }
}

#[test]
fn a_shell_is_known_by_its_command_and_never_by_its_folder() {
    for scene in Scene::on_both_protocols() {
        scene.run_under_t3();
        let (lead, child) = (scene.busy_thread("lead"), scene.busy_in_worktree("child"));
        scene.t3.begin_tool(&child, "Bash", json!({"command": "npm test"}));
        let program = binary("t3threads");
        let line = format!(
            "cd trees/child && {} --json send $TO --prompt 'run npm test'; exit $?",
            program.display()
        );
        let send = || User::outcome(scene.user.program("sh").args(["-c", &line]).env("TO", &child));
        assert_mentions(&title_or_refusal(send()), &["Cannot tell", "\"lead\"", "\"child\""]);

        scene.t3.begin_tool(&lead, "Bash", json!({"command": line}));
        send().unwrap();
        assert_mentions(&scene.receives(&child, 1), &["agent message: \"lead\""]);
        // This agent has set no variable, and is still not the user.
        scene.user.fail(&["manage", &child, "--action", "delete", "--yes"], "USER_ONLY");
        scene.user.fail(&["send", &child, "--caller", "user", "--prompt", "hi"], "USER_ONLY");
        scene.t3.begin_tool(&lead, "Bash", json!({"command": format!("t3threads --json wait {lead}")}));
        scene.user.fail(&["wait", &lead], "WATCH_CYCLE");
    }
}

#[test]
fn nobody_from_outside_t3_is_taken_for_the_thread_that_runs_in_their_folder() {
    let scene = Scene::new(Protocol::One);
    let (bystander, to) = (scene.busy_thread("bystander"), scene.thread("recipient"));
    scene.t3.begin_tool(&bystander, "mcp__t3threads__whoami", json!({}));
    let mut mcp = scene.mcp_in_shop();
    for meta in [json!({"claudecode/toolUseId": "of no thread"}), json!({})] {
        assert_mentions(&whoami(&mut mcp, meta), &["T3 did not start", "\"bystander\"", "--external-caller"]);
    }
    let send = |flags: &[&str], variables: &[(&str, &str)]| {
        let command = scene.user.json(&[&["send", &to, "--prompt", "hello", "--wait"], flags].concat());
        User::outcome(scene.in_shop(command).envs(variables.to_vec()))
    };
    let from_t3_terminal = [("T3CODE_THREAD_ID", &*bystander), ("TERM_PROGRAM", "t3code")];
    let through_tmux = [("T3CODE_THREAD_ID", &*bystander), ("CLAUDECODE", "1")];
    for variables in [&[][..], &[("CLAUDECODE", "1")], &from_t3_terminal, &through_tmux] {
        assert_mentions(&title_or_refusal(send(&[], variables)), &["Cannot tell"]);
    }
    assert_eq!(scene.last_heard(&to), "About recipient");

    assert_eq!(send(&["--caller", "user"], &[("CLAUDECODE", "1")]).unwrap_err()["code"], "USER_ONLY");
    let as_user = json!({"thread": to, "caller": "user", "prompt": "hello"});
    assert_eq!(mcp.call("send", as_user).unwrap_err()["code"], "USER_ONLY");
    send(&["--caller", "user"], &[]).unwrap();
    assert_eq!(scene.last_heard(&to), "hello");
}

#[test]
fn a_person_is_the_user_through_a_pipe_and_in_t3s_own_terminal() {
    let scene = Scene::new(Protocol::Two);
    let (bystander, to) = (scene.busy_thread("bystander"), scene.thread("recipient"));
    let program = binary("t3threads");
    let types = |line: &str, variables: &[(&str, &str)]| {
        let command = terminal_command(&scene.user, &line.replace("t3threads", program.to_str().unwrap()));
        String::from_utf8(scene.in_shop(command).envs(variables.to_vec()).output().unwrap().stdout).unwrap()
    };
    types(&format!("echo {to} | xargs t3threads send --wait --prompt one 2>/dev/null"), &[]);
    assert_eq!(scene.last_heard(&to), "one");

    scene.run_under_t3();
    for (terminal, text) in [("t3code", "two"), ("tmux", "three")] {
        let variables = [("T3CODE_THREAD_ID", &*bystander), ("TERM_PROGRAM", terminal)];
        types(&format!("printf {text} | t3threads send {to} --wait --prompt-file -"), &variables);
        assert_eq!(scene.last_heard(&to), text);
        let doomed = scene.thread("doomed");
        types(&format!("t3threads manage {doomed} --action delete --yes"), &variables);
        assert!(!scene.t3.thread_ids().contains(&doomed));
    }

    // Codex can give its commands a terminal.
    let codex = [("T3CODE_THREAD_ID", &*bystander), ("CODEX_THREAD_ID", "codex's own")];
    types(&format!("t3threads send {to} --wait --prompt four"), &codex);
    assert_mentions(&scene.last_heard(&to), &["agent message: \"bystander\"", "four"]);
}

#[test]
fn a_task_from_an_agent_is_marked_even_if_its_thread_is_unknown() {
    for scene in Scene::on_both_protocols() {
        let lead = scene.busy_thread("lead");
        let start = |task: &str, variables: &[(&str, &str)]| {
            let flags = ["--checkout", "current", "--permission", "approval-required", "--prompt", task];
            let command = scene.user.json(&[&["start"], &flags[..]].concat());
            let started = User::outcome(scene.in_shop(command).envs(variables.to_vec()))?;
            let thread = started["threadId"].as_str().unwrap();
            eventually("the task arrives", || !scene.t3.messages(thread).is_empty());
            assert_eq!(scene.t3.row(thread)["title"], "Fix it");
            Ok::<_, Value>(scene.last_heard(thread))
        };
        assert_eq!(start("Fix it", &[]).unwrap(), "Fix it");
        assert_eq!(
            start("Fix it", &[("CLAUDECODE", "1")]).unwrap(),
            "[t3threads agent message: sender unknown; not the user]\n\nFix it"
        );
        let from_lead = [("T3CODE_THREAD_ID", &*lead)];
        let task = start("Fix it", &from_lead).unwrap();
        assert!(task.starts_with("[t3threads agent message: \"lead\"; not the user]\n"), "{task}");
        assert_mentions(&task, &[&format!("send 'local:{lead}'"), "\n\nFix it"]);
        let too_long = start(&"x".repeat(119_990), &from_lead).unwrap_err();
        assert_mentions(&too_long.to_string(), &["with its header"]);
    }
}
