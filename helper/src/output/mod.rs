//! Printing results: tables for a terminal, TOON for a pipe, JSON on request.

mod human;
mod table;

use std::{
    borrow::Cow,
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::ProgressStyle;
use serde_json::{Value, json, value::RawValue};
use t3threads_api::{Error, Result, text, wire::Progress};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Toon,
    Json,
    Jsonl,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Toon => "toon",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
        }
    }
}

pub struct Printer {
    /// Unset for a person at a terminal.
    format: Option<Format>,
    envelope: bool,
    command: String,
    started: Instant,
}

impl Printer {
    pub fn new(format: Option<Format>, envelope: bool, command: String, started: Instant) -> Self {
        let for_programs = envelope || !io::stdout().is_terminal();
        Self { format: format.or(for_programs.then_some(Format::Toon)), envelope, command, started }
    }

    pub fn result(&self, result: &RawValue) -> Result<()> {
        let text = match self.format {
            Some(format) => self.encode(format, "data", result.get())?,
            None => match human::render(&self.command, result.get()) {
                Some(text) => text,
                None => self.encode(Format::Toon, "data", result.get())?,
            },
        };
        match print(&text) {
            // A reader such as `head` has what it wanted.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(
                t3threads_api::Code::InternalError,
                format!("Cannot write the result: {error}."),
            )),
            _ => Ok(()),
        }
    }

    pub fn failure(&self, error: &Error) {
        let format = self.format.map(|format| if self.command == "events" { Format::Jsonl } else { format });
        let encoded = format.and_then(|format| self.encode(format, "error", &json!(error).to_string()).ok());
        if encoded.is_none_or(|text| print(&text).is_err()) {
            let _ = writeln!(io::stderr(), "{}", human::error(error));
        }
    }

    /// What a command sends ahead of its result has a place only among lines of JSON.
    pub fn item(&self, item: &RawValue) {
        if self.format == Some(Format::Jsonl) {
            self.event(item);
        }
    }

    /// Says whether anyone is still reading.
    pub fn event(&self, event: &RawValue) -> bool {
        print(&escape_active(event.get())).is_ok()
    }

    fn encode(&self, format: Format, key: &str, json: &str) -> Result<String> {
        let json = if self.envelope {
            let meta = json!({"command": self.command, "duration": format!("{}ms", self.started.elapsed().as_millis())});
            Cow::Owned(format!(r#"{{"ok":{},"{key}":{json},"meta":{meta}}}"#, key == "data"))
        } else {
            Cow::Borrowed(json)
        };
        Ok(match format {
            Format::Jsonl => escape_active(&json).into_owned(),
            Format::Json => {
                let mut indented = Vec::with_capacity(json.len() * 3 / 2);
                let mut writer = serde_json::Serializer::pretty(&mut indented);
                serde_transcode::transcode(&mut serde_json::Deserializer::from_str(&json), &mut writer)
                    .map_err(Error::internal)?;
                escape_active(&String::from_utf8_lossy(&indented)).into_owned()
            }
            Format::Toon => {
                let value: Value = serde_json::from_str(&json).map_err(Error::internal)?;
                let toon = toon_format::encode_object(value, &Default::default()).map_err(Error::internal)?;
                // TOON leaves these characters bare, where an escape would change the text.
                if io::stdout().is_terminal() { text::inert(&toon) } else { toon }
            }
        })
    }
}

/// JSON escapes only the first 32 control characters. The others drive terminals too.
fn escape_active(json: &str) -> Cow<'_, str> {
    let is_bare = |character: char| character >= '\x7f' && text::is_active(character);
    if (json.is_ascii() && !json.contains('\x7f')) || !json.contains(is_bare) {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        let _ = if is_bare(character) {
            write!(escaped, "\\u{:04x}", character as u32)
        } else {
            escaped.write_char(character)
        };
    }
    escaped.into()
}

fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

/// Drawn on standard error, if that is a terminal, and cleared when dropped.
#[derive(Default)]
pub struct ProgressBar(Option<indicatif::ProgressBar>);

impl ProgressBar {
    pub fn show(&mut self, progress: &Progress) {
        let bar = self.0.get_or_insert_with(indicatif::ProgressBar::no_length);
        let template =
            if progress.total.is_some() { "{msg} {bar:30} {pos}/{len}" } else { "{spinner} {msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.update(|state| {
            state.set_len(progress.total.unwrap_or(0));
            state.set_pos(progress.done);
        });
        bar.set_message(text::one_line(&progress.message, 100));
        bar.enable_steady_tick(Duration::from_millis(100));
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.0.iter().for_each(indicatif::ProgressBar::finish_and_clear);
    }
}
