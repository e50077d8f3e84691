//! What the menu bar shows, as plain data made from the board.

use t3threads_api::{
    Error,
    commands::MachineState,
    config::LOCAL,
    desk::{Card, MachineCard, Section, Surroundings},
    model::Attention,
    text::one_line,
};

/// The most threads that a section lists.
const SECTION_LIMIT: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub struct Menu {
    pub mood: Mood,
    /// How many threads need a person.
    pub count: usize,
    pub summary: String,
    pub items: Vec<Item>,
}

/// Which icon to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mood {
    Quiet,
    Working,
    NeedsYou,
    Offline,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Separator,
    Note(String),
    Thread { label: String, reference: String },
}

/// What there is to show without an engine.
pub fn failure(error: &Error) -> Surroundings {
    Surroundings { problem: Some(error.message.clone()), ..Surroundings::default() }
}

pub fn menu<'a>(cards: impl Iterator<Item = &'a Card>, surroundings: &Surroundings) -> Menu {
    let mut cards: Vec<_> = cards.collect();
    cards.sort_by_key(|card| (card.since, &card.reference));
    let within = |wanted: Section| cards.iter().filter(move |card| card.section == Some(wanted));

    let mut items = Vec::new();
    let sections = [(Section::NeedsYou, "Needs you"), (Section::Working, "Working"), (Section::Done, "Done")];
    for (wanted, heading) in sections.into_iter().filter(|(wanted, _)| within(*wanted).next().is_some()) {
        items.extend([Item::Separator, Item::Note(heading.into())]);
        items.extend(within(wanted).take(SECTION_LIMIT).map(|card| item(card)));
        let more = within(wanted).skip(SECTION_LIMIT).count();
        items.extend((more > 0).then(|| Item::Note(format!("and {more} more"))));
    }
    let away = surroundings.machines.iter().filter(|machine| machine.state != MachineState::Live);
    let is_told = |machine: &&MachineCard| !surroundings.no_network || machine.connection == "local";
    let network = surroundings
        .no_network
        .then(|| "This computer is offline. Other machines return with the network.".to_owned());
    let hidden = surroundings
        .connect
        .iter()
        .filter(|connect| connect.hides_machines)
        .map(|connect| format!("T3 Connect: {}", connect.message));
    let problems = away.clone().filter(is_told).map(|machine| match &machine.problem {
        Some(problem) => format!("{} is offline. {problem}", machine.name),
        None => format!("Connecting to {}…", machine.name),
    });
    for problem in network.into_iter().chain(problems).chain(hidden).chain(surroundings.problem.clone()) {
        items.push(Item::Separator);
        items.extend(wrap(&problem).map(Item::Note));
    }

    let (count, working) = (within(Section::NeedsYou).count(), within(Section::Working).count());
    let offline = away.clone().filter(|machine| machine.problem.is_some()).count();
    let parts = [
        (count, if count == 1 { "needs you" } else { "need you" }),
        (working, "working"),
        (offline, if offline == 1 { "machine offline" } else { "machines offline" }),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    let summary = match &parts[..] {
        _ if surroundings.problem.is_some() && surroundings.machines.is_empty() => {
            "t3threads cannot show your threads".into()
        }
        [] if away.count() > 0 => "Connecting…".into(),
        [] => "Nothing needs you".into(),
        _ => parts.join(", "),
    };
    let mood = match () {
        () if count > 0 => Mood::NeedsYou,
        () if offline > 0 || surroundings.problem.is_some() => Mood::Offline,
        () if working > 0 => Mood::Working,
        () => Mood::Quiet,
    };
    Menu { mood, count, summary, items }
}

fn item(card: &Card) -> Item {
    let need = card.attention.and_then(|attention| match attention {
        Attention::Approval => Some("Approval: "),
        Attention::Input => Some("Question: "),
        Attention::Plan => Some("Plan: "),
        Attention::Failed => Some("Failed: "),
        Attention::Unknown => Some("Look in T3: "),
        Attention::Silent => Some("Silent: "),
        Attention::Done => None,
    });
    let place = [card.project.as_deref(), Some(&*card.machine).filter(|name| *name != LOCAL)];
    let place: String =
        place.into_iter().flatten().map(|part| format!("  ·  {}", one_line(part, 24))).collect();
    Item::Thread {
        label: format!("{}{}{place}", need.unwrap_or_default(), one_line(&card.title, 50)),
        reference: card.reference.clone(),
    }
}

/// Menus do not wrap their items.
fn wrap(text: &str) -> impl Iterator<Item = String> {
    let text = one_line(text, 600);
    textwrap::wrap(&text, 70).into_iter().map(String::from).collect::<Vec<_>>().into_iter()
}
