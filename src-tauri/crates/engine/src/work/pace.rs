//! Stops two agents that answer each other without end.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use t3threads_api::{Code, Error, Result, Time};

/// How often a pair of threads may take turns within the window. One-way messages do not count.
const EXCHANGES: usize = 40;
const WINDOW: Duration = Duration::from_secs(60 * 60);

/// By pair of threads: each change of direction, with whether the pair's first was the sender.
#[derive(Default)]
pub struct Pace(HashMap<(String, String), VecDeque<(Time, bool)>>);

impl Pace {
    pub fn admit(&mut self, from: &str, to: &str, now: Time) -> Result<()> {
        self.0.retain(|_, turns| {
            turns.retain(|(at, _)| now.since(*at) < WINDOW);
            !turns.is_empty()
        });
        let forward = from < to;
        let turns = self.0.entry((from.min(to).into(), from.max(to).into())).or_default();
        // A thread that messages itself is a loop of one.
        if from != to && turns.back().is_some_and(|(_, last)| *last == forward) {
            return Ok(());
        }
        if turns.len() >= EXCHANGES {
            let message = format!(
                "These threads have answered each other {EXCHANGES} times within an hour, which is the limit. \
                 Stop replying, and ask the user how to go on."
            );
            return Err(Error::new(Code::MessageLoop, message));
        }
        turns.push_back((now, forward));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_taking_turns_counts_and_only_for_an_hour() {
        let mut pace = Pace::default();
        for _ in 0..EXCHANGES / 2 {
            for (from, to) in [("a", "b"), ("a", "b"), ("b", "a")] {
                pace.admit(from, to, Time(0)).unwrap();
            }
        }
        assert_eq!(pace.admit("a", "b", Time(1)).unwrap_err().code, Code::MessageLoop);
        assert!(pace.admit("a", "c", Time(1)).is_ok() && pace.admit("a", "b", Time(0) + WINDOW).is_ok());
    }
}
