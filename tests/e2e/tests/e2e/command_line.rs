//! Flags, formats and what reaches a terminal.

use std::{io::Write, process::Command};

use t3_sim::Protocol;
use t3threads_e2e::{Lines, User, binary, eventually};

use crate::{Scene, assert_mentions};

fn printed(user: &User, arguments: &[&str]) -> String {
    String::from_utf8(user.command(arguments).output().unwrap().stdout).unwrap()
}

/// Runs a shell line on a terminal of its own.
pub fn terminal_command(user: &User, line: &str) -> Command {
    let line = format!("stty cols 100 rows 40; {line}");
    let words: &[&str] = if cfg!(target_os = "macos") {
        &["-q", "/dev/null", "sh", "-c", &line]
    } else {
        &["-qc", &line, "/dev/null"]
    };
    let mut command = user.program("script");
    command.args(words).env("TERM", "xterm");
    command
}

/// What a command shows on a terminal.
pub fn on_terminal(user: &User, arguments: &str) -> String {
    let line = format!("{} {arguments}", binary("t3threads").display());
    String::from_utf8(terminal_command(user, &line).output().unwrap().stdout).unwrap()
}

/// Runs a command on a terminal until it shows `awaited`, does something else, and then types an answer.
/// Gives the command's exit status.
fn answer_on_terminal(
    user: &User,
    arguments: &str,
    awaited: &str,
    meanwhile: impl FnOnce(),
    typed: &str,
) -> String {
    let line = format!("{} {arguments}; echo exit=$?", binary("t3threads").display());
    let mut terminal = Lines::spawn(&mut terminal_command(user, &line));
    while !terminal.text().contains(awaited) {}
    meanwhile();
    writeln!(terminal.child.stdin.as_mut().unwrap(), "{typed}").unwrap();
    loop {
        if let Some((_, status)) = terminal.text().split_once("exit=") {
            return status.trim().into();
        }
    }
}

#[test]
fn a_person_is_shown_the_request_and_answers_only_that_one() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        let thread = scene.thread("work");
        let approve = format!("approve {thread}");
        t3.send(&thread, "APPROVAL `make first`");
        scene.reaches(&thread, "running/approval");
        assert_eq!(answer_on_terminal(user, &approve, "make first", || (), "n"), "1");

        let replace_request = || {
            user.run(&["approve", &thread, "--decision", "decline"]);
            user.run(&["wait", &thread]);
            t3.send(&thread, "APPROVAL `make second`");
            scene.reaches(&thread, "running/approval");
        };
        assert_eq!(answer_on_terminal(user, &approve, "make first", replace_request, "y"), "1");
        assert_eq!(user.run(&["show", &thread])["request"]["detail"], "make second");
        assert_eq!(answer_on_terminal(user, &approve, "make second", || (), "y"), "0");
        assert_eq!(scene.reaches(&thread, "completed/done")["reply"], "Decision was accept.");
        assert_mentions(&on_terminal(user, &approve), &["REQUEST_NOT_FOUND", "no open request"]);

        t3.send(&thread, "QUESTION");
        scene.reaches(&thread, "running/input");
        let respond = format!("respond {thread} --answer postgres");
        assert_eq!(answer_on_terminal(user, &respond, "Which database?", || (), "y"), "0");
        assert_mentions(scene.reaches(&thread, "completed/done")["reply"].as_str().unwrap(), &["Postgres"]);

        let planner = scene.planning_thread();
        t3.send(&planner, "PLAN");
        scene.reaches(&planner, "completed/plan");
        assert_eq!(answer_on_terminal(user, &format!("approve {planner}"), "Backfill it", || (), "y"), "0");
        eventually("the plan is carried out", || {
            t3.messages(&planner).iter().any(|(_, text)| text.starts_with("Implement this plan"))
        });
    }
}

#[test]
fn flags_and_formats_are_taken_in_every_documented_form() {
    let scene = Scene::new(Protocol::Two);
    scene.t3.settle(&scene.thread("settled"));
    for (flag, count) in [
        ("--includeSettled", 1),
        ("--include-settled=true", 1),
        ("--include-settled=false", 0),
        ("--no-include-settled", 0),
    ] {
        assert_eq!(scene.titles(&["overview", flag]).len(), count, "{flag}");
    }
    let toon = printed(&scene.user, &["overview", "--include-settled"]);
    assert_mentions(
        &toon,
        &[
            "results[1]:\n  - environment: local\n",
            "threads[1]{ref,title,project,branch,status,updatedAt,attention}:",
        ],
    );
    assert_eq!(printed(&scene.user, &["list", "--format", "jsonl"]).lines().count(), 1);

    let wrapped = scene.user.run(&["list", "--full-output"]);
    assert!(
        wrapped["ok"] == true && wrapped["data"]["complete"] == true && wrapped["meta"]["command"] == "list"
    );
    let wrapped = User::outcome(&mut scene.user.json(&["read", "x", "--full-output"])).unwrap_err();
    assert!(wrapped["ok"] == false && wrapped["error"]["retryable"] == false);
}

#[test]
fn thread_text_cannot_drive_a_terminal() {
    let scene = Scene::new(Protocol::Two);
    let hostile = "evil\x1b]0;title\x07\u{9b}2J\u{202e}\rend";
    let thread = scene.thread(hostile);
    let (read, show) = (format!("read {thread}"), format!("show {thread}"));
    for command in [
        "overview",
        "list",
        "list --details",
        "list --json",
        "search evil",
        "events --state --once",
        &read,
        &show,
    ] {
        let shown = on_terminal(&scene.user, command);
        assert_mentions(&shown, &["evil"]);
        assert!(
            !["\x1b]", "\x07", "\u{9b}", "\u{202e}", "\rend"].iter().any(|part| shown.contains(part)),
            "{command}: {shown:?}"
        );
    }
    assert_eq!(scene.titles(&["list"]), [hostile]);
    assert_mentions(
        &on_terminal(&scene.user, "overview"),
        &["THREAD", &format!("local:{}\x1b", &thread[..8])],
    );
    assert_mentions(&on_terminal(&scene.user, "read zzz"), &["Error (THREAD_NOT_FOUND):"]);
}

#[test]
fn a_result_is_filtered_paged_and_printed_in_other_formats() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, &scene.thread("no: 1"));
    let show = |flags: &[&str]| printed(user, &[&["show", thread], flags].concat());
    assert_eq!(show(&["--filter-output", "title"]), "no: 1\n");
    assert_eq!(
        show(&["--filter-output", "title,complete", "--format", "yaml"]),
        "title: \"no: 1\"\ncomplete: true\n"
    );
    assert_mentions(&show(&["--format", "md"]), &["| title | no: 1 |"]);
    assert_mentions(&printed(user, &["list", "--format", "human"]), &["THREAD  "]);
    assert_eq!(show(&["--quiet"]), "");

    let total: usize = show(&["--token-count"]).trim().parse().unwrap();
    let [first, rest] = [["--token-limit", "9"], ["--token-offset", "9"]].map(|flags| show(&flags));
    let first = first.strip_suffix(&format!("\n[truncated: showing tokens 0–9 of {total}]\n")).unwrap();
    let rest = rest.strip_suffix(&format!("\n[truncated: showing tokens 9–{total} of {total}]\n")).unwrap();
    assert_eq!(format!("{first}{rest}\n"), show(&[]));
    assert_eq!(user.run(&["show", thread, "--full-output", "--token-limit", "9"])["meta"]["nextOffset"], 9);
    user.fail(&["show", "zzz", "--filter-output", "title", "--token-limit", "1"], "THREAD_NOT_FOUND");
}

#[test]
fn the_log_goes_to_standard_error_without_the_arguments() {
    let user = User::default();
    let studio = t3_sim::Sim::start(Protocol::Two, &user.path("studio"));
    let link = studio.pairing_link();
    let output = user.json(&["auth", "pair", "--url", &link, "--log-level", "trace"]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_mentions(&log, &["auth-pair", "starting an engine"]);
    assert!(output.status.success() && !log.contains(link.split_once('=').unwrap().1));
    assert_eq!(user.json(&["auth", "status"]).output().unwrap().stderr, b"");
}

#[test]
fn bash_completes_threads_projects_and_machines() {
    let scene = Scene::new(Protocol::Two);
    let (user, thread) = (&scene.user, &scene.thread("evil\x1b[2J\nline"));
    let studio = user.remote("studio", Protocol::One);
    let far = crate::furnish(&studio, "far");
    scene.t3.add_project("my $(touch x) app", "/app".as_ref(), None);
    user.set("PATH", &format!("{}:/usr/bin:/bin", binary("t3threads").parent().unwrap().display()));
    let complete = |line: &str, word: &str| {
        let script = r#"eval "$(t3threads completions bash)"; COMP_LINE=$1 COMP_POINT=${#1}
            _t3threads t3threads "$2"; printf '%s\n' "${COMPREPLY[@]}""#;
        let output = user.program("bash").args(["-c", script, "bash", line, word]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    };
    assert_eq!(complete("t3threads terminal at", "at"), "attach");
    assert_eq!((&*complete("t3threads show loc", "loc"), user.engine_pid()), ("", None));

    user.run(&["overview"]);
    assert_eq!(complete("t3threads show ", ""), format!("local:{thread}\nstudio:{far}"));
    assert_eq!(complete("t3threads terminal attach studio:", ""), far);
    assert_eq!(complete(&format!("t3threads read {}", &thread[..6]), &thread[..6]), *thread);
    assert_eq!(complete("t3threads list --env=", ""), "local\nstudio\nall");
    assert_eq!(complete("t3threads start --project my", "my"), r"my\ \$\(touch\ x\)\ app");
    assert_eq!(
        printed(user, &["__complete", "fish", "t3threads show lo"]),
        format!("local:{thread}\tevil\u{fffd}[2J line\n")
    );
}
