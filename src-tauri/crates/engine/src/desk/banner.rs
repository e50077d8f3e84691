//! What a notification says, and which buttons it may have. Pure.

use t3threads_api::{
    Time,
    config::LOCAL,
    desk::{Ask, Card, Overlap},
    model::{Attention, Decision, Request},
    text::one_line,
    time,
};

/// The longest command that a banner is sure to show whole, in characters. macOS gives two lines.
const WHOLE: usize = 64;
const BODY: usize = 200;
/// How many threads a digest names.
const NAMED: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Banner {
    pub id: String,
    pub title: String,
    pub subtitle: String,
    pub body: String,
    /// The thread that a click opens. A digest has none.
    pub thread: Option<String>,
    pub buttons: Vec<Button>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Button {
    Approve {
        request: String,
    },
    Deny {
        request: String,
        decision: Decision,
    },
    /// Takes text, as the answer to a request's only question.
    Answer {
        request: String,
        question: String,
    },
    /// Takes text, as a message.
    Reply,
    Interrupt,
}

/// One thing that a person should know of.
#[derive(Clone, Debug, PartialEq)]
pub struct Matter {
    /// Unset for an overlap with another thread.
    pub kind: Option<Attention>,
    pub banner: Banner,
}

impl Matter {
    pub fn needs_person(&self) -> bool {
        self.kind.is_none_or(Attention::needs_person)
    }
}

fn subtitle(card: &Card, what: &str) -> String {
    let machine = Some(&*card.machine).filter(|name| *name != LOCAL);
    let parts = [Some(what), card.project.as_deref(), machine].into_iter().flatten();
    parts.map(|part| one_line(part, 40)).collect::<Vec<_>>().join(" · ")
}

pub fn matters(card: &Card, now: Time) -> Vec<Matter> {
    let clash = |other: &Overlap| {
        let more = if other.more > 0 { format!(" and {} more", other.more) } else { String::new() };
        let banner = Banner {
            id: format!("{} overlap {}", card.reference, other.reference),
            title: one_line(&card.title, 80),
            subtitle: subtitle(card, "Overlaps"),
            body: format!(
                "“{}” is also changing {}{more}",
                one_line(&other.title, 60),
                one_line(&other.file, 100)
            ),
            thread: Some(card.reference.clone()),
            buttons: vec![Button::Interrupt],
        };
        Matter { kind: None, banner }
    };
    asks(card, now).into_iter().chain(card.clashes.iter().map(clash)).collect()
}

/// Each open request is a matter of its own. Anything else is one matter for its turn.
fn asks(card: &Card, now: Time) -> Vec<Matter> {
    let Some((attention, ask)) = card.attention.zip(card.ask.as_ref()) else { return Vec::new() };
    let matter = |kind: Attention, occasion: &str, what: &str, body: &str, buttons| {
        let banner = Banner {
            id: format!("{} {kind} {occasion}", card.reference),
            title: one_line(&card.title, 80),
            subtitle: subtitle(card, what),
            body: one_line(body, BODY),
            thread: Some(card.reference.clone()),
            buttons,
        };
        Matter { kind: Some(kind), banner }
    };
    let Ask { occasion, requests, plan, text } = ask;
    let request = |request: &Request| match &request.questions[..] {
        _ if request.only_in_t3 => {
            let body = request.reason.as_deref().unwrap_or_default();
            matter(Attention::Input, &request.id, "Needs an answer in T3", body, Vec::new())
        }
        _ if !request.is_questions() => {
            let (what, body, buttons) = approval(request);
            matter(Attention::Approval, &request.id, &what, body, buttons)
        }
        [only] => {
            let options: Vec<_> = only.options.iter().map(|option| &*option.label).collect();
            let options =
                if options.is_empty() { String::new() } else { format!(" ({})", options.join(", ")) };
            let answer = Button::Answer { request: request.id.clone(), question: only.id.clone() };
            let buttons = Vec::from_iter((!only.multi_select).then_some(answer));
            matter(Attention::Input, &request.id, "Asks", &format!("{}{options}", only.question), buttons)
        }
        several => {
            let body: Vec<_> = several.iter().map(|question| &*question.question).collect();
            matter(
                Attention::Input,
                &request.id,
                &format!("Asks {} questions", several.len()),
                &body.join(" "),
                Vec::new(),
            )
        }
    };
    if !requests.is_empty() {
        return requests.iter().map(request).collect();
    }
    let (what, button) = match attention {
        Attention::Approval | Attention::Input => ("Needs an answer in T3".into(), None),
        Attention::Plan => ("Proposes a plan".into(), Some(Button::Reply)),
        Attention::Failed => ("Failed".into(), Some(Button::Reply)),
        Attention::Unknown => ("Needs a look in T3".into(), None),
        Attention::Silent => {
            (format!("Silent for {}", time::roughly(now.since(card.since))), Some(Button::Interrupt))
        }
        Attention::Done => ("Finished".into(), Some(Button::Reply)),
    };
    let body = plan.as_ref().map(|plan| plan.text.trim_start_matches(['#', ' '])).or(text.as_deref());
    vec![matter(attention, occasion, &what, body.unwrap_or_default(), Vec::from_iter(button))]
}

fn approval(request: &Request) -> (String, &str, Vec<Button>) {
    let offers = |decision: &Decision| request.offered_decisions().contains(decision);
    let detail = request.detail.as_deref().unwrap_or_default();
    // A banner folds white space, and other scripts can hide or imitate characters.
    let is_plain = detail.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    let shows_whole =
        request.kind == "command" && !detail.is_empty() && is_plain && one_line(detail, WHOLE) == detail;
    let approve =
        (shows_whole && offers(&Decision::Accept)).then(|| Button::Approve { request: request.id.clone() });
    let deny = [Decision::Decline, Decision::Cancel].into_iter().find(offers);
    let deny = deny.map(|decision| Button::Deny { request: request.id.clone(), decision });
    let what = match &*request.kind {
        "command" if !detail.is_empty() => "Wants to run",
        "file-change" => "Wants to change files",
        "file-read" => "Wants to read files",
        _ => "Needs approval",
    };
    let what = request.app_name.as_ref().map_or(what.into(), |app| format!("Wants to use {app}"));
    let body = request.detail.as_deref().or(request.reason.as_deref()).unwrap_or_default();
    (what, body, approve.into_iter().chain(deny).collect())
}

pub fn digest(id: String, matters: &[&Matter]) -> Banner {
    let mut threads: Vec<&Matter> = matters.to_vec();
    threads.sort_by_key(|matter| (&matter.banner.thread, matter.kind));
    threads.dedup_by_key(|matter| &matter.banner.thread);
    threads.sort_by_key(|matter| matter.kind);
    let needy = threads.iter().filter(|matter| matter.needs_person()).count();
    let count = |count: usize| if count == 1 { "1 thread".into() } else { format!("{count} threads") };
    let need = if needy == 1 { "needs" } else { "need" };
    let title = match (needy, threads.len() - needy) {
        (0, done) => format!("{} finished", count(done)),
        (_, 0) => format!("{} {need} you", count(needy)),
        (_, done) => format!("{} {need} you, {done} finished", count(needy)),
    };
    let mut names: Vec<_> =
        threads.iter().take(NAMED).map(|matter| one_line(&matter.banner.title, 40)).collect();
    names.extend((threads.len() > NAMED).then(|| format!("and {} more", threads.len() - NAMED)));
    Banner { id, title, body: names.join(", "), ..Banner::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approve_is_offered_only_for_a_command_that_the_banner_shows_whole() {
        let offered = |kind: &str, detail: &str, decisions: &[&str]| {
            let decisions = decisions.iter().map(|decision| decision.to_string()).collect();
            let request =
                Request { kind: kind.into(), detail: Some(detail.into()), decisions, ..Request::default() };
            let name = |button: &Button| match button {
                Button::Deny { decision, .. } => decision.to_string(),
                _ => "approve".into(),
            };
            approval(&request).2.iter().map(name).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(offered("command", "cargo test --workspace", &[]), "approve decline");
        assert_eq!(offered("command", &"x".repeat(WHOLE), &["accept", "cancel"]), "approve cancel");
        assert_eq!(offered("command", "ls", &["acceptForSession", "decline"]), "decline");
        assert_eq!(offered("file-change", "src/main.rs", &[]), "decline");
        for hiding in
            [&*"x".repeat(WHOLE + 1), "ls\nrm -r ~", "ls \u{202e}x", "ls\u{200b}", "a  b", "сat x", ""]
        {
            assert_eq!(offered("command", hiding, &[]), "decline", "{hiding:?}");
        }
    }
}
