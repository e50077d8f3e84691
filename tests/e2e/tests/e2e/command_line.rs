//! Flags, formats and what reaches a terminal.

use t3_sim::Protocol;
use t3threads_e2e::{User, binary};

use crate::{Scene, assert_mentions};

fn printed(user: &User, arguments: &[&str]) -> String {
    String::from_utf8(user.command(arguments).output().unwrap().stdout).unwrap()
}

/// What a command shows on a terminal.
pub fn on_terminal(user: &User, arguments: &str) -> String {
    let line = format!("stty cols 100 rows 40; {} {arguments}", binary("t3threads").display());
    let words: &[&str] = if cfg!(target_os = "macos") {
        &["-q", "/dev/null", "sh", "-c", &line]
    } else {
        &["-qc", &line, "/dev/null"]
    };
    String::from_utf8(user.program("script").args(words).env("TERM", "xterm").output().unwrap().stdout)
        .unwrap()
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
    assert_mentions(&on_terminal(&scene.user, "read zzz"), &["Error (HTTP_ERROR):"]);
}
