//! Views of pairings, the T3 Connect sign-in, and machines that are left out.

use console::style;
use t3threads_api::{
    Time,
    commands::{
        Access, ConnectStatus, Erased, ExcludedMachine, Exclusions, PairedMachine, RemovedMachine,
        RemovedPairing,
    },
    time::roughly,
};

use super::parts::{ago, line};
use crate::output::table::{cell, table};

pub fn connect(status: &ConnectStatus) -> String {
    format!("T3 Connect: {}", line(&status.message))
}

pub fn warning(text: &str) -> String {
    format!("\n{}", style(line(text)).yellow())
}

fn expiry(machine: &PairedMachine) -> Option<String> {
    let left = machine.expires_at?.since(Time::now());
    Some(if left.is_zero() { "expired".into() } else { format!("in {}", roughly(left)) })
}

pub fn status(found: Access) -> Option<Vec<String>> {
    let row = |machine: &PairedMachine| {
        vec![cell(&machine.name), cell(&machine.origin), cell(expiry(machine).unwrap_or_default())]
    };
    let paired = match found.paired.iter().map(row).collect::<Vec<_>>() {
        rows if rows.is_empty() => "No machine is paired.".into(),
        rows => table(&["PAIRED", "ADDRESS", "EXPIRES"], rows),
    };
    let warnings = found.paired.iter().filter_map(|machine| machine.warning.as_deref()).map(warning);
    Some([connect(&found.connect), String::new(), paired].into_iter().chain(warnings).collect())
}

pub fn paired(machine: PairedMachine) -> Option<Vec<String>> {
    let end = expiry(&machine).map(|end| format!(" The pairing expires {end}.")).unwrap_or_default();
    Some(vec![format!("Paired {} at {}.{end}", line(&machine.name), line(&machine.origin))])
}

pub fn removed(removal: RemovedPairing) -> Option<Vec<String>> {
    let ended = if removal.session_ended { ", and ended its session" } else { "" };
    let done = format!("Removed {}{ended}.", line(&removal.machine.name));
    Some([done].into_iter().chain(removal.machine.warning.as_deref().map(warning)).collect())
}

pub fn removed_machines(machines: &[RemovedMachine]) -> Option<String> {
    let row = |machine: &RemovedMachine| {
        vec![
            cell(&machine.name),
            cell(machine.label.clone().unwrap_or_default()),
            cell(machine.threads.to_string()),
            cell(machine.last_seen_at.map(ago).unwrap_or_default()),
        ]
    };
    (!machines.is_empty()).then(|| {
        let rows = table(&["REMOVED", "LABEL", "THREADS", "LAST SEEN"], machines.iter().map(row).collect());
        format!("\n{rows}\nTheir copies are still stored. `t3threads erase --machine NAME` erases one.")
    })
}

pub fn erased(erased: Erased) -> Option<Vec<String>> {
    let counts = [
        ("Threads", erased.threads),
        ("Damaged databases", erased.damaged_files),
        ("Undecodable values", erased.undecodable_values),
    ];
    let erased = counts.iter().filter(|(_, count)| *count > 0);
    let lines: Vec<_> = erased.map(|(what, count)| format!("{what} erased: {count}.")).collect();
    Some(if lines.is_empty() { vec!["Nothing is left to erase.".into()] } else { lines })
}

pub fn left_out(machines: &[ExcludedMachine]) -> Option<String> {
    let names: Vec<_> = machines.iter().map(|machine| line(&machine.name)).collect();
    (!names.is_empty()).then(|| format!("Left out: {}", names.join(", ")))
}

pub fn exclusions(found: Exclusions) -> Option<Vec<String>> {
    Some(vec![left_out(&found.excluded).unwrap_or("No machine is left out.".into())])
}
