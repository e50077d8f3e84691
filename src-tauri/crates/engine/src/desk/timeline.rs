//! When each thread worked, waited for a person, or failed.
//!
//! Work is read from the messages, so it is known for any day. T3 keeps no record of waiting, so
//! each thread has a diary of what the engine saw.

use std::{ops::ControlFlow, time::Duration};

use serde::{Deserialize, Serialize};
use t3threads_api::{
    Result, Time,
    command::Handle,
    desk::queries::{Lane, Phase, Span, Timeline},
    model::{Attention, Status},
};

use super::{Desk, card::Setting};
use crate::store::messages::{self, END};

const KEPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MOST_STOPS: usize = 500;

/// Oldest first. Stored as JSON, so fields may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diary(Vec<Stop>);

#[derive(Clone, Serialize, Deserialize)]
struct Stop {
    phase: Phase,
    from: Time,
    /// Unset while it lasts.
    to: Option<Time>,
}

impl Diary {
    /// Notes what a thread needs as of `at`.
    pub fn note(&mut self, attention: Option<Attention>, at: Time) {
        let phase = match attention {
            Some(Attention::Approval | Attention::Input | Attention::Plan) => Some(Phase::Waited),
            Some(Attention::Failed) => Some(Phase::Failed),
            _ => None,
        };
        match self.0.last_mut().filter(|stop| stop.to.is_none()) {
            Some(open) if Some(open.phase) == phase => return,
            Some(open) => open.to = Some(at.max(open.from)),
            None => {}
        }
        self.0.retain(|stop| stop.to.is_some_and(|to| at.since(to) < KEPT));
        self.0.drain(..self.0.len().saturating_sub(MOST_STOPS - 1));
        self.0.extend(phase.map(|phase| Stop { phase, from: at, to: None }));
    }

    fn spans(&self, now: Time) -> impl Iterator<Item = Span> {
        // A failure is a moment, however long it then lies in the inbox.
        let end =
            move |stop: &Stop| if stop.phase == Phase::Failed { stop.from } else { stop.to.unwrap_or(now) };
        self.0.iter().map(move |stop| Span { phase: stop.phase, from: stop.from, to: end(stop) })
    }
}

impl Handle<Timeline> for Desk {
    async fn handle(&self, input: Timeline) -> Result<Vec<Lane>> {
        let mut lanes = Vec::new();
        for member in super::distinct(self.fleet().await?) {
            let Some(machine) = member.machine() else { continue };
            let setting = Setting::of(&member);
            let (from, to) = (setting.their_time(input.from), setting.their_time(input.to));
            // What a machine has done since it was last seen is not known.
            let now = setting
                .their_time(machine.last_seen_at().filter(|_| !setting.live).unwrap_or_else(Time::now));
            let mut threads = Vec::new();
            {
                let mirror = machine.mirror();
                for entry in mirror.threads.values().filter(|entry| entry.is_listed(true)) {
                    let stops: Vec<_> = entry.diary.spans(now).filter(|span| span.to >= from).collect();
                    let running = entry.state.status == Status::Running;
                    let ended = entry.memory.turn(&entry.row).and_then(|turn| turn.completed_at);
                    if running || entry.row.updated_at >= from || !stops.is_empty() {
                        threads.push((
                            entry.key,
                            setting.card(&mirror, entry),
                            stops,
                            if running { Some(now) } else { ended },
                        ));
                    }
                }
            }
            let read = move |db: &rusqlite::Connection| {
                let mut found = Vec::new();
                for (key, card, stops, last_end) in threads {
                    let mut spans = work(db, key, from, last_end)?;
                    spans.extend(stops);
                    spans.retain(|span| span.to >= from && span.from < to);
                    spans.sort_by_key(|span| span.from);
                    for span in &mut spans {
                        (span.from, span.to) =
                            (setting.our_time(span.from.max(from)), setting.our_time(span.to.min(to)));
                    }
                    found.extend((!spans.is_empty()).then_some(Lane { card, spans }));
                }
                found.sort_by(|a, b| {
                    (a.spans[0].from, &a.card.reference).cmp(&(b.spans[0].from, &b.card.reference))
                });
                Ok(found)
            };
            lanes.extend(self.engine.store.scan(read).await?);
        }
        Ok(lanes)
    }
}

/// From each of the user's messages to the last words before the next, back to `from`.
fn work(
    db: &rusqlite::Connection,
    thread: i64,
    from: Time,
    last_end: Option<Time>,
) -> rusqlite::Result<Vec<Span>> {
    let (mut spans, mut end) = (Vec::new(), last_end);
    messages::walk_back(db, thread, END, |_, message| {
        let to = *end.insert(end.unwrap_or_default().max(message.updated_at).max(message.created_at));
        if message.role == "user" {
            spans.push(Span { phase: Phase::Worked, from: message.created_at, to });
            end = None;
        }
        if to < from { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_diary_joins_one_wait_to_the_next_and_forgets_old_ones() {
        let mut diary = Diary::default();
        let steps = [
            Some(Attention::Approval),
            Some(Attention::Input),
            None,
            Some(Attention::Failed),
            Some(Attention::Done),
            Some(Attention::Plan),
        ];
        (0..).zip(steps).for_each(|(at, attention)| diary.note(attention, Time(at)));
        let spans = |diary: &Diary| {
            diary.spans(Time(9)).map(|span| (span.phase, span.from.0, span.to.0)).collect::<Vec<_>>()
        };
        assert_eq!(spans(&diary), [(Phase::Waited, 0, 2), (Phase::Failed, 3, 3), (Phase::Waited, 5, 9)]);
        diary.note(None, Time(4) + KEPT);
        assert_eq!(spans(&diary), [(Phase::Waited, 5, (Time(4) + KEPT).0)]);
    }
}
