//! Times as the simulator stores them and as T3 writes them.

use std::time::Duration;

use jiff::Timestamp;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn real_now() -> Millis {
    Timestamp::now().as_millisecond()
}

pub fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}

fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
}

pub fn iso(time: Millis) -> String {
    format!("{:.3}", timestamp(time))
}

pub fn http_date(time: Millis) -> String {
    timestamp(time).strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

pub fn parse(text: &str) -> Option<Millis> {
    text.parse().ok().map(Timestamp::as_millisecond)
}
