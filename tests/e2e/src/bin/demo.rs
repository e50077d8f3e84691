//! Opens a shell in which `t3threads` sees three simulated machines, for people with no T3.

use std::{
    env,
    process::Stdio,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use t3_sim::{NewThread, NewTurn, Protocol, Sim};
use t3threads_e2e::{User, binary, corpus::Corpus};

/// Machine, project, title, branch, the task, the answer, changed files, and what is asked next.
type Story = (
    usize,
    usize,
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static str,
);

#[rustfmt::skip]
const STORIES: [Story; 11] = [
    (0, 1, "Retry failed Stripe webhooks", "webhook-retries", "Webhooks that time out are lost. Retry them with backoff.", "Failed webhooks now go to a retry queue, with five attempts over an hour. The handler is idempotent by event id.", &["src/webhooks/handler.ts", "src/webhooks/retry.ts"], "Run the whole test suite. APPROVAL"),
    (0, 0, "Checkout page loads slowly", "faster-checkout", "The checkout page takes four seconds to load. Find out why.", "The address form pulls in every locale, 1.9 MB in all. Loading only the current one brings the page to 1.1 s.", &["src/checkout/AddressForm.tsx"], "Do the same for the basket page. HOLD"),
    (0, 0, "Dark mode for the order history", "dark-orders", "Add dark mode to the order history.", "The order history follows the system theme now. Contrast meets WCAG AA in both themes.", &["src/orders/History.tsx", "src/theme.css"], ""),
    (0, 2, "Crash when scanning a gift card", "fix-scanner", "The app crashes on some Android phones when a gift card is scanned.", "The camera was released twice after a rotation. I guarded the second release and added a test.", &["app/scanner/Camera.kt"], ""),
    (1, 1, "Store the invoice audit log", "audit-log", "We need an audit log of every change to an invoice.", "I have the event types ready. The storage is still open.", &["src/invoices/events.ts"], "Go on with the storage. QUESTION"),
    (1, 1, "Verify webhook signatures", "webhook-signatures", "Reject webhooks whose signature is wrong or too old.", "Signatures are checked in constant time, and events older than five minutes are refused.", &["src/webhooks/handler.ts", "src/webhooks/verify.ts"], "Now rotate the signing secret without downtime. HOLD"),
    (1, 3, "Upgrade Postgres to 17", "postgres-17", "Plan the upgrade of the main database.", "Logical replication keeps the downtime under a minute. Two extensions need new versions first.", &["terraform/database.tf"], "Rehearse it on staging. FAIL"),
    (1, 0, "Translate the returns policy", "returns-i18n", "Translate the returns page into German and Japanese.", "Both are in: „Rückgabe innerhalb von 30 Tagen“ and 「30日以内の返品」.", &["locales/de.json", "locales/ja.json"], ""),
    (2, 3, "Cut CI time in half", "faster-ci", "CI takes 28 minutes. Make it faster.", "Caching the dependency layer and splitting the browser tests brings it to 12 minutes.", &[".github/workflows/test.yml"], "Find the flaky tests too. HOLD"),
    (2, 2, "Offline basket", "offline-basket", "Let people add to the basket while offline.", "Changes are queued on the phone and merged when it reconnects. Prices are checked again at checkout.", &["app/basket/Queue.kt", "app/basket/Merge.kt"], ""),
    (2, 1, "Round VAT per line", "vat-rounding", "Invoices are off by a cent in Denmark.", "VAT was rounded on the total. It is now rounded for each line, as the tax authority requires.", &["src/invoices/vat.ts"], ""),
];

fn main() {
    let user = User::default();
    let machines = [
        user.local(Protocol::Two),
        user.remote("studio", Protocol::Two),
        user.remote("buildbox", Protocol::One),
    ];
    let projects = machines.each_ref().map(|t3| Corpus::projects(t3, &user.path("code")));
    let mut quiet: Vec<(&Sim, String)> = Vec::new();
    for (age, (machine, project, title, branch, task, answer, files, next)) in (1..).zip(STORIES) {
        let (t3, ago) = (&machines[machine], Duration::from_secs(age * 17 * 60));
        let project = projects[machine][project].clone();
        let thread = t3.add_thread_with(NewThread {
            project,
            title: title.into(),
            branch: Some(branch.into()),
            created_ago: ago,
            ..Default::default()
        });
        let files = files.iter().map(|file| file.to_string()).collect();
        t3.add_turn_with(&thread, NewTurn { user: task.into(), assistant: vec![answer.into()], files, ago });
        if next.is_empty() { quiet.push((t3, thread)) } else { t3.send(&thread, next) }
    }

    // The shell keeps the user's own home and settings; only t3threads is pointed elsewhere.
    let folder = binary("t3threads").with_file_name("");
    user.set("PATH", &format!("{}:{}", folder.display(), env::var("PATH").unwrap_or_default()));
    user.set("T3CODE_HOME", &user.path(".t3").to_string_lossy());
    user.set("XDG_CONFIG_HOME", &user.path(".config").to_string_lossy());
    user.set("T3THREADS_STATE_DIR", &user.state().to_string_lossy());
    let variables =
        || user.variables().into_iter().filter(|(name, _)| !matches!(&**name, "HOME" | "SSH_CONNECTION"));
    let desktop = cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let mut app = std::process::Command::new(folder.join("t3threads-app"));
    let app = desktop
        .then(|| app.envs(variables()).stdin(Stdio::null()).stderr(Stdio::null()).spawn().ok())
        .flatten();

    println!("Three simulated machines are running. Try these, and leave with `exit`:\n");
    println!(
        "  t3threads overview\n  t3threads search webhook --env all\n  t3threads show THREAD\n  t3threads events\n"
    );
    let _ = std::process::Command::new(binary("t3threads")).arg("overview").envs(variables()).status();
    let (stop, stopped) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let pause = || stopped.recv_timeout(Duration::from_secs(20)) == Err(RecvTimeoutError::Timeout);
            for (t3, thread) in quiet.iter().cycle().take_while(|_| pause()) {
                t3.send(thread, "Add a test for that. HOLD=12");
            }
        });
        let shell = env::var("SHELL").unwrap_or("/bin/sh".into());
        let _ = std::process::Command::new(shell).envs(variables()).status();
        drop(stop);
    });
    drop(user);
    app.map(|mut app| app.wait());
}
