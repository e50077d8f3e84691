//! What the menu bar shows, as plain data made from the engine's events.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use t3threads_api::{
    Error,
    commands::{Change, MachineState, OverviewRow},
    config::LOCAL,
    model::{Attention, Status},
    text::one_line,
};
use url::Url;

/// The most threads that a section lists.
const SECTION_LIMIT: usize = 12;

#[derive(Default)]
pub struct Glance {
    machines: BTreeMap<String, Machine>,
    failure: Option<String>,
}

#[derive(Default)]
struct Machine {
    id: Option<String>,
    live: bool,
    /// Set while the machine is offline, and through its attempts to reconnect.
    problem: Option<String>,
    threads: HashMap<String, OverviewRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Menu {
    /// How many threads need a person.
    pub count: usize,
    pub summary: String,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Separator,
    Note(String),
    Thread { label: String, link: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    NeedsYou,
    Working,
    Done,
    Recent,
}

fn section(row: &OverviewRow) -> Section {
    match (row.attention, row.status) {
        (Some(attention), _) if attention.needs_person() => Section::NeedsYou,
        (_, Status::Running | Status::Waiting) => Section::Working,
        (Some(_), _) => Section::Done,
        (None, _) => Section::Recent,
    }
}

impl Glance {
    pub fn failed(error: &Error) -> Self {
        Self { failure: Some(error.message.clone()), ..Self::default() }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Thread { environment, row: OverviewRow { reference, .. }, settled: true, .. }
            | Change::ThreadRemoved { environment, reference, .. } => {
                self.machines.entry(environment).or_default().threads.remove(&reference);
            }
            Change::Thread { environment, row, .. } => {
                self.machines.entry(environment).or_default().threads.insert(row.reference.clone(), row);
            }
            Change::Machine { environment, environment_id, state, error, .. } => {
                let machine = self.machines.entry(environment).or_default();
                (machine.id, machine.live) = (environment_id, state == MachineState::Live);
                if state != MachineState::Connecting {
                    machine.problem = error.map(|error| error.message);
                }
            }
            Change::MachineRemoved { environment } => drop(self.machines.remove(&environment)),
            Change::Reset => self.machines.clear(),
            Change::Synchronized => {}
        }
    }

    pub fn menu(&self) -> Menu {
        let live = self.machines.iter().filter(|(_, machine)| machine.live);
        let mut rows: Vec<_> = live
            .flat_map(|(name, machine)| machine.threads.values().map(move |row| (name, machine, row)))
            .collect();
        rows.sort_by_key(|(_, _, row)| (row.attention, Reverse(row.updated_at), &row.reference));
        let within = |wanted: Section| rows.iter().filter(move |(_, _, row)| section(row) == wanted);

        let mut items = Vec::new();
        let sections = [
            (Section::NeedsYou, "Needs you"),
            (Section::Working, "Working"),
            (Section::Done, "Done"),
            (Section::Recent, "Recent"),
        ];
        for (wanted, heading) in sections.into_iter().filter(|(wanted, _)| within(*wanted).next().is_some()) {
            items.extend([Item::Separator, Item::Note(heading.into())]);
            items.extend(
                within(wanted).take(SECTION_LIMIT).map(|(name, machine, row)| item(name, machine, row)),
            );
            let more = within(wanted).skip(SECTION_LIMIT).count();
            items.extend((more > 0).then(|| Item::Note(format!("and {more} more"))));
        }
        let away = self.machines.iter().filter(|(_, machine)| !machine.live);
        let problems = away.clone().map(|(name, machine)| match &machine.problem {
            Some(problem) => format!("{name} is offline. {problem}"),
            None => format!("Connecting to {name}…"),
        });
        for problem in problems.chain(self.failure.clone()) {
            items.push(Item::Separator);
            items.extend(wrap(&problem).map(Item::Note));
        }

        let count = within(Section::NeedsYou).count();
        let offline = away.clone().filter(|(_, machine)| machine.problem.is_some()).count();
        let parts = [
            (count, if count == 1 { "needs you" } else { "need you" }),
            (within(Section::Working).count(), "working"),
            (offline, if offline == 1 { "machine offline" } else { "machines offline" }),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect();
        let summary = match &parts[..] {
            _ if self.failure.is_some() => "t3threads cannot show your threads".into(),
            [] if away.count() > 0 => "Connecting…".into(),
            [] => "Nothing needs you".into(),
            _ => parts.join(", "),
        };
        Menu { count, summary, items }
    }
}

fn item(name: &str, machine: &Machine, row: &OverviewRow) -> Item {
    let need = row.attention.and_then(|attention| match attention {
        Attention::Approval => Some("Approval: "),
        Attention::Input => Some("Question: "),
        Attention::Plan => Some("Plan: "),
        Attention::Failed => Some("Failed: "),
        Attention::Silent => Some("Silent: "),
        Attention::Done => None,
    });
    let place = [row.project.as_deref(), Some(name).filter(|name| *name != LOCAL)];
    let place: String =
        place.into_iter().flatten().map(|part| format!("  ·  {}", one_line(part, 24))).collect();
    let thread = row.reference.split_once(':').map_or("", |(_, id)| id);
    let mut link = Url::parse("t3code://threads/").expect("the link is valid");
    if let Ok(mut path) = link.path_segments_mut() {
        path.clear().extend([machine.id.as_deref().unwrap_or_default(), thread]);
    }
    Item::Thread {
        label: format!("{}{}{place}", need.unwrap_or_default(), one_line(&row.title, 50)),
        link: link.into(),
    }
}

/// Menus do not wrap their items.
fn wrap(text: &str) -> impl Iterator<Item = String> {
    let text = one_line(text, 600);
    textwrap::wrap(&text, 70).into_iter().map(String::from).collect::<Vec<_>>().into_iter()
}
