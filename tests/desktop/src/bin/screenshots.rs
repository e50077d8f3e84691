//! Photographs every view of the real app in both themes, with the demo's threads.

use std::{fs, path::PathBuf, time::Duration};

use clap::Parser;
use t3_sim::NewThread;
use t3threads_desktop::{Desktop, keys};
use t3threads_e2e::{User, corpus::Corpus, eventually, model::StandIn, showcase::Showcase};

#[derive(Parser)]
struct Options {
    folder: PathBuf,
    /// Add hundreds of threads and very long names, and take a machine offline
    #[arg(long)]
    crowded: bool,
    /// Pixels to a point
    #[arg(long, default_value_t = 2)]
    scale: u32,
}

fn main() {
    let options = Options::parse();
    fs::create_dir_all(&options.folder).unwrap();
    for theme in ["light", "dark"] {
        tour(&options, theme);
    }
}

fn crowd(showcase: &Showcase, user: &User) {
    let (t3, mut corpus) = (&showcase.machines[0], Corpus::new(1));
    for number in 0..300 {
        corpus.thread(t3, &showcase.projects[0][number % 4], 2, Duration::from_secs(number as u64 * 1500));
    }
    let project =
        t3.add_project("a-project-whose-name-goes-on-for-far-too-long", &user.path("code/long"), None);
    let long = "Work out why the nightly reconciliation job disagrees with the ledger about refunds in other currencies";
    let command = "APPROVAL `docker compose run --rm -e DATABASE_URL=postgres://localhost/reconciliation_test worker \\\n  ./bin/reconcile --from 2026-12-01 --to 2026-12-31 --currency all`";
    for (cue, mode) in [(command, "default"), ("PLAN", "plan"), ("HOLD", "default"), ("Finish.", "default")] {
        let branch = Some("feature/reconciliation-of-refunds-in-other-currencies".into());
        let thread = NewThread {
            project: project.clone(),
            title: format!("{mode}: {long}"),
            branch,
            interaction_mode: Some(mode.into()),
            ..Default::default()
        };
        t3.send(&t3.add_thread_with(thread), cue);
    }
    for (title, cue) in [("Book the review", "ACCESS"), ("Restyle the banner", "ASIDE HOLD")] {
        t3.send(&t3.add_thread(&project, title), cue);
    }
    let newer = t3.add_thread(&project, "Try a newer T3");
    t3.add_turn(&newer, "Begin.", "I have begun.");
    t3.change_row(&newer, serde_json::json!({"status": "paused"}));
}

fn tour(options: &Options, theme: &str) {
    let user = User::default();
    let showcase = Showcase::start(&user);
    StandIn::install(&user, &showcase.machines[0], "codex");
    let settings = "[Settings]\ngtk-font-name=Inter 10\ngtk-xft-hintstyle=hintnone\ngtk-xft-rgba=none\ngtk-cursor-blink=false\n";
    user.write(&user.path(".config/gtk-3.0/settings.ini"), settings);
    // The nearest free fonts to a Mac's.
    let alias = |(name, font)| {
        format!(
            "<alias binding=\"strong\"><family>{name}</family><prefer><family>{font}</family></prefer></alias>"
        )
    };
    let fonts = [("system-ui", "Inter"), ("sans-serif", "Inter"), ("ui-monospace", "JetBrains Mono")]
        .map(alias)
        .concat();
    user.write(&user.path(".config/fontconfig/fonts.conf"), format!("<fontconfig>{fonts}</fontconfig>"));
    user.set("GTK_THEME", &format!("Adwaita:{theme}"));
    // A zone in which it is now late afternoon, so that the day's work lies within the day.
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 3600 % 24;
    user.set("TZ", &format!("Etc/GMT{:+}", (hour - 16 + 36) % 24 - 12));
    let desktop = Desktop::new(&user, options.scale);
    let page = desktop.drive();
    let shoot = |name: &str| {
        page.painted();
        page.audit();
        let file = std::path::absolute(options.folder.join(format!("{name}-{theme}.png"))).unwrap();
        desktop.photograph(name.starts_with("tray"), &file);
    };
    page.shows(&["Welcome", "Start at login"]);
    page.lacks("Connecting");
    shoot("welcome");
    page.click("Show my threads");
    page.shows(&["Nothing needs you"]);
    shoot("empty");

    showcase.stir();
    if options.crowded {
        crowd(&showcase, &user);
    }
    let [parent, children @ ..] = ["release-42", "webhook-retries", "webhook-signatures", "audit-log"]
        .map(|branch| showcase.reference(branch));
    let threads = children.iter().flat_map(|child| ["--threads", child]);
    user.run(
        &["watch", "--condition", "all-completed", "--caller", &parent]
            .into_iter()
            .chain(threads)
            .collect::<Vec<_>>(),
    );
    let busy = showcase.reference("faster-checkout");
    eventually("it works", || user.run(&["show", &busy])["status"] == "running");
    user.run(&[
        "send",
        &busy,
        "--enqueue",
        "--caller",
        &children[1],
        "--prompt",
        "The signature header has a new name. Rebase before you merge.",
    ]);
    let (t3, finished) = showcase.quiet()[0];
    t3.add_turn(
        finished,
        "Do the settings page too.",
        "The settings page follows the system theme now as well.",
    );
    if options.crowded {
        showcase.machines[2].stop();
    }

    if options.crowded {
        for (title, shown, name) in [
            ("Book the review", "calendar", "app-request"),
            ("Restyle the banner", "Which colour", "aside"),
            ("Try a newer T3", "does not know", "unknown"),
        ] {
            page.click(title);
            page.shows(&[shown]);
            shoot(name);
        }
    }
    page.click("Retry failed");
    page.offers("Approve");
    shoot("thread");
    page.click("More actions");
    shoot("thread-menu");
    page.click("Model, mode");
    page.offers("Model:");
    shoot("thread-settings");
    page.click("Close");
    for (action, text, name) in
        [("Summarize", "A model wrote", "summary"), ("Find related", "Mentions", "related")]
    {
        page.click("More actions");
        page.click(action);
        page.shows(&[text]);
        shoot(name);
        page.click("Close");
    }
    page.click("Changes");
    page.shows(&["retry.ts"]);
    shoot("changes");
    page.fill("Search", "idempotent");
    page.until("document.querySelector('[role=option] mark')");
    page.type_text(keys::ENTER);
    page.until("document.querySelector('.hit mark')");
    shoot("search");
    page.click("Active");
    page.click("Cut CI");
    shoot("shelf");
    for (view, text) in [
        ("Overlaps", "Same lines"),
        ("Outbox", "Who is waiting"),
        ("Timeline", "waiting for you"),
        ("Settings", "Muted projects"),
    ] {
        page.click(view);
        page.shows(&[text]);
        shoot(&view.to_lowercase());
    }
    page.click("New thread");
    page.offers("Model:");
    shoot("new-thread");

    desktop.tray().click();
    page.enter("panel");
    page.shows(&["Needs you"]);
    for number in 1.. {
        std::thread::sleep(Duration::from_millis(600));
        shoot(&format!("tray-{number}"));
        if number == if options.crowded { 6 } else { 4 } {
            break;
        }
        page.type_text(keys::DOWN);
    }
    page.type_text("webhook");
    page.until("document.querySelector('[data-query=webhook]')");
    shoot("tray-search");
    page.chord(&[keys::CONTROL, "n"]);
    page.offers("Model:");
    page.type_text("Add a retry button to the list of failed payments.");
    shoot("tray-prompt");
    page.chord(&[keys::CONTROL, "p"]);
    shoot("tray-picker");
    desktop.tray().choose("Quit");
    page.shows(&["Still waiting"]);
    shoot("tray-quit");
}
