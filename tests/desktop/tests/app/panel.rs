//! The tray window.

use serde_json::json;
use t3_sim::{NewThread, Protocol};
use t3threads_desktop::{
    Browser, Desktop,
    keys::{CONTROL, DOWN, ENTER, ESCAPE, TAB},
};
use t3threads_e2e::eventually;

use crate::Scene;

fn open(desktop: &Desktop) -> Browser {
    let page = desktop.drive();
    page.lacks("Connecting");
    desktop.tray().click();
    page.enter("panel");
    page
}

#[test]
fn everything_that_needs_the_user_is_dealt_with_from_the_keyboard() {
    for protocol in Protocol::BOTH {
        let scene = Scene::new(protocol);
        let Scene { user, t3, project } = &scene;
        let plan = t3.add_thread_with(NewThread {
            project: project.clone(),
            title: "plan".into(),
            interaction_mode: Some("plan".into()),
            ..Default::default()
        });
        let [approval, question, failed, snoozed, settled, busy] =
            ["approval", "question", "failed", "snoozed", "settled", "busy"].map(|title| scene.thread(title));
        let cues = [
            (&approval, "APPROVAL `make\u{202e} all`"),
            (&question, "QUESTION"),
            (&plan, "PLAN"),
            (&failed, "FAIL"),
            (&snoozed, "FAIL"),
            (&settled, "FAIL"),
            (&busy, "HOLD"),
        ];
        for (minutes_ahead, (thread, cue)) in (1..).zip(cues) {
            t3.faults(|faults| faults.clock_skew_seconds = 60 * minutes_ahead);
            t3.send_scripted(thread, "go", cue);
        }
        let desktop = Desktop::start(user);
        let page = open(&desktop);
        let selects = |title: &str| {
            page.until(&format!(
                "document.querySelector('.selected')?.getAttribute('aria-label') === {title:?}"
            ))
        };

        page.shows(&["Needs you 6", "shop · local", "make⟨U+202E⟩ all", "Working 1"]);
        page.audit();
        page.offers("Approve");
        page.chord(&[CONTROL, ENTER]);
        scene.says(&approval, "Decision was accept");

        selects("question");
        page.chord(&[CONTROL, "2"]);
        page.offers("Answer");
        page.chord(&[CONTROL, ENTER]);
        scene.says(&question, "[\"Postgres\"]");

        selects("plan");
        page.shows(&["Backfill it."]);
        page.offers("Approve plan");
        page.chord(&[CONTROL, ENTER]);
        scene.says(&plan, "Implement this plan");

        selects("failed");
        page.chord(&[CONTROL, "r"]);
        page.type_text(&format!("try again{ENTER}"));
        eventually("the reply, with no header", || {
            t3.messages(&failed).contains(&("user".into(), "try again".into()))
        });

        selects("snoozed");
        page.chord(&[CONTROL, "s"]);
        page.type_text(&format!("{DOWN}{ENTER}"));
        eventually("the snooze", || t3.row(&snoozed)["snoozedUntil"].is_string());

        selects("settled");
        page.chord(&[CONTROL, "e"]);
        eventually("the settling", || t3.row(&settled)["settledAt"].is_string());

        page.fill("Search", "busy");
        selects("busy");
        page.type_text(DOWN);
        page.offers("Interrupt");
        page.chord(&[CONTROL, "."]);
        eventually("the interrupt", || !t3.busy(&busy));

        page.fill("Search", TAB);
        assert_eq!(page.run("return getComputedStyle(document.activeElement).outlineStyle"), "solid");
    }
}

#[test]
fn nothing_moves_under_the_pointer_and_no_request_takes_the_place_of_another() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let [first, second, late] = ["first", "second", "late"].map(|title| scene.thread(title));
    t3.send_scripted(&first, "go", "APPROVAL `echo one`");
    t3.faults(|faults| faults.clock_skew_seconds = 1);
    t3.send_scripted(&second, "go", "APPROVAL `echo two`");
    let desktop = Desktop::start(user);
    let page = open(&desktop);
    page.offers("Approve");
    let places = || {
        page.run("return [...document.querySelectorAll('.row')].map((row) => [row.getAttribute('aria-label'), row.offsetTop])")
    };
    let before = places();

    let panel = desktop.window(true).unwrap();
    desktop.xdotool(&["mousemove", "--window", &panel, "80", "200", "mousemove_relative", "2", "2"]);
    page.until("document.querySelector('.detail').style.minHeight");
    t3.interrupt(&first);
    t3.send(&late, "APPROVAL");
    page.shows(&["Show 1 new"]);
    page.lacks("echo one");
    assert_eq!(places(), before);

    t3.send(&first, "APPROVAL `rm -r build`");
    page.shows(&["answered elsewhere"]);
    assert_eq!(places(), before);
    t3.clear_requests();
    page.chord(&[CONTROL, ENTER]);
    page.click("Show it");
    page.shows(&["rm -r build"]);
    assert!(t3.requests().iter().all(|request| !request.contains("dispatchCommand")));
    page.click("Deny");
    scene.says(&first, "Decision was decline");
    assert!(t3.busy(&second) && t3.busy(&late));
}

#[test]
fn the_key_that_approves_first_shows_the_end_of_a_long_command() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("long");
    scene.t3.send_scripted(&thread, "go", &format!("APPROVAL `{}rm -r build`", "true\n".repeat(80)));
    let desktop = Desktop::start(&scene.user);
    let page = open(&desktop);
    page.until("document.querySelector('.primary:not([disabled], [aria-disabled=true])')");
    page.until("document.querySelector('pre').getBoundingClientRect().top > 0");
    page.run("addEventListener('click', () => (window.clicked = true), true)");
    page.chord(&[CONTROL, ENTER]);
    page.until("document.querySelector('pre').getBoundingClientRect().bottom < innerHeight");
    assert_eq!(page.run("return !!window.clicked"), false);
    page.chord(&[CONTROL, ENTER]);
    scene.says(&thread, "Decision was accept");
}

#[test]
fn a_window_in_the_background_does_not_overwrite_a_draft() {
    let scene = Scene::new(Protocol::Two);
    let thread = scene.thread("asking");
    scene.t3.send_scripted(&thread, "go", "QUESTION");
    let desktop = Desktop::start(&scene.user);
    let page = desktop.drive();
    page.until("document.querySelector('[role=option]')");
    page.run("document.querySelector('[role=option]').click()");
    page.fill("Your own answer", "Half an answer");
    let draft = json!({"key": format!("local:{thread}"), "text": "Typed in the other window"});
    page.run(&format!(
        "dispatchEvent(new Event('blur'));
         return __TAURI_INTERNALS__.invoke('call', {{name: 'draft', input: {draft}}}).then(() => null)"
    ));
    scene.user.run(&["respond", &thread, "--answer", "Postgres"]);
    page.until("!document.querySelector('[aria-label=\"Your own answer\"]')");
    page.run("dispatchEvent(new Event('focus'))");
    eventually("both are kept", || page.value("Message") == "Typed in the other window\n\nHalf an answer");
}

#[test]
fn a_question_that_dies_keeps_the_typed_answer() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("asking");
    t3.send_scripted(&thread, "go", "QUESTION");
    let desktop = Desktop::start(user);
    let page = open(&desktop);
    page.fill("Your own answer", "Neither, use files");
    t3.stop();
    page.shows(&["No machine is connected", "T3 is not running", "offline since"]);
    t3.restart();
    page.lacks("offline since");
    page.fill("Search", "asking");
    page.until("document.querySelector('[data-query=asking] .row')");
    page.type_text(DOWN);
    eventually("the answer is the thread's draft", || page.value("Message") == "Neither, use files");
}

#[test]
fn typing_searches_names_and_history_and_opens_the_hit_in_place() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, project } = &scene;
    let long = scene.thread("long one");
    for turn in 0..60 {
        t3.add_turn(
            &long,
            &format!("question {turn}."),
            if turn == 20 { "It is the Größe (50%)." } else { "Nothing." },
        );
    }
    t3.add_thread_with(NewThread {
        project: project.clone(),
        title: "other".into(),
        branch: Some("fix-login".into()),
        ..Default::default()
    });
    let desktop = Desktop::start(user);
    let page = open(&desktop);
    let titles = |query: &str| {
        page.fill("Search", query);
        page.until(&format!("document.querySelector('.list').dataset.query === {query:?}"));
        page.run("return [...document.querySelectorAll('.row')].map((row) => row.getAttribute('aria-label'))")
    };
    user.run(&["search", "copied"]);

    assert_eq!(titles("LOGIN shop"), json!(["other"]));
    assert_eq!(titles("nowhere"), json!([]));
    page.shows(&["Nothing found"]);
    page.type_text(ESCAPE);
    page.shows(&["Nothing needs you"]);
    assert_eq!(titles("sse (50%"), json!(["long one"]));
    assert_eq!(page.run("return document.querySelector('mark').textContent"), "ße (50%");
    assert_eq!(titles("e (50%"), json!(["long one"]));
    page.type_text(ENTER);

    page.enter("main");
    page.until("(({ top }) => top > 80 && top < innerHeight)(document.querySelector('.hit mark').getBoundingClientRect())");
    assert!(!page.text().contains("question 59."));
    page.until(
        "(document.querySelector('[role=log]').scrollTop = 0, document.body.innerText.includes('The task'))",
    );
    page.click("Go to the latest");
    page.shows(&["question 59."]);
}

#[test]
fn the_quick_prompt_starts_threads_with_the_presets() {
    for protocol in Protocol::BOTH {
        let scene = Scene::new(protocol);
        let Scene { user, t3, project } = &scene;
        let model = json!({"instanceId": "codex", "model": "gpt-5.4-mini", "options": [{"id": "reasoningEffort", "value": "high"}]});
        t3.set_setting("projectSettingsFolded", true.into());
        let runtime_mode = Some("auto-accept-edits".into());
        t3.add_thread_with(NewThread {
            project: project.clone(),
            model: Some(model.clone()),
            runtime_mode,
            ..Default::default()
        });
        let desktop = Desktop::start(user);
        let page = open(&desktop);
        let started = |count: usize| {
            page.until("!document.querySelector('textarea[aria-label=Task]')?.value");
            assert_eq!(t3.thread_ids().len(), count + 1);
            t3.row(&t3.thread_ids()[count])
        };

        // With no default model, the form takes the last thread's.
        page.chord(&[CONTROL, "n"]);
        page.offers("Model: gpt-5.4-mini");
        page.offers("Permission: Full access");
        page.click("Checkout");
        page.click("New worktree");
        page.fill("Task", "First task");
        page.chord(&[CONTROL, ENTER]);
        let row = started(1);
        assert!(
            row["title"] == "First task" && row["worktreePath"].is_string() && row["modelSelection"] == model,
            "{row}"
        );

        std::fs::create_dir_all(row["worktreePath"].as_str().unwrap()).unwrap();
        eventually("the new worktree is on offer", || {
            page.click("Checkout");
            page.text().contains("t3threads/") || {
                page.type_text(ESCAPE);
                false
            }
        });
        page.click(row["branch"].as_str().unwrap());
        page.click("Permission");
        page.click("Supervised");
        page.fill("Task", &format!("Second task HOLD{ENTER}"));
        let second = started(2);
        assert!(
            second["worktreePath"] == row["worktreePath"] && second["runtimeMode"] == "approval-required",
            "{second}"
        );
        page.shows(&["Working 1", "Second task"]);
    }
}
