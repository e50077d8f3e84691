//! Printing results: tables for a terminal, TOON for a pipe, other formats on request.

mod filter;
mod human;
mod markdown;
mod table;
mod tokens;

use std::{
    borrow::Cow,
    collections::HashSet,
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::ProgressStyle;
use serde_json::{Value, json, value::RawValue};
use t3threads_api::{Error, Result, text, wire::Progress};

pub use self::{
    filter::Filter,
    human::{
        history::heading,
        parts::{request, section},
        terminals::state as terminal_state,
    },
    tokens::Window,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Human,
    Toon,
    Json,
    Jsonl,
    Yaml,
    Markdown,
}

impl Format {
    pub const NAMES: [(&str, Option<Self>); 8] = [
        ("auto", None),
        ("human", Some(Self::Human)),
        ("toon", Some(Self::Toon)),
        ("json", Some(Self::Json)),
        ("jsonl", Some(Self::Jsonl)),
        ("ndjson", Some(Self::Jsonl)),
        ("yaml", Some(Self::Yaml)),
        ("md", Some(Self::Markdown)),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1
    }

    /// A result with no table of its own is TOON for a person too.
    fn encode(self, json: &str) -> Result<String> {
        let value = || serde_json::from_str::<Value>(json).map_err(Error::internal);
        // YAML and a lone string leave such characters bare, where an escape would change the text.
        let inert = |text: String| if io::stdout().is_terminal() { text::inert(&text) } else { text };
        Ok(match self {
            Self::Jsonl => escape_active(json).into_owned(),
            Self::Json => {
                let mut indented = Vec::with_capacity(json.len() * 3 / 2);
                let mut writer = serde_json::Serializer::pretty(&mut indented);
                serde_transcode::transcode(&mut serde_json::Deserializer::from_str(json), &mut writer)
                    .map_err(Error::internal)?;
                escape_active(&String::from_utf8_lossy(&indented)).into_owned()
            }
            Self::Yaml => {
                let yaml = serde_saphyr::to_string(&value()?).map_err(Error::internal)?;
                inert(yaml.strip_suffix('\n').unwrap_or(&yaml).into())
            }
            Self::Markdown => markdown::render(&value()?),
            Self::Toon | Self::Human if json == "null" => String::new(),
            Self::Toon | Self::Human if json.starts_with('"') => {
                inert(serde_json::from_str(json).map_err(Error::internal)?)
            }
            Self::Toon | Self::Human => toon(json)?,
        })
    }
}

/// TOON leaves the same characters bare as JSON, and has escapes only within quotes. So a control
/// character goes before each, which brings on the quotes, and is then taken out again.
fn toon(json: &str) -> Result<String> {
    const MARK: &str = r"\u0001";
    let encode = |json: &str| _etoon::toon::encode(json.as_bytes()).map_err(Error::internal);
    if let Cow::Borrowed(_) = escape_active(json) {
        return encode(json);
    }
    let bare: HashSet<_> = json.matches(is_bare).collect();
    let marked = bare.iter().fold(json.to_owned(), |text, it| text.replace(it, &[MARK, it].concat()));
    Ok(bare.iter().fold(encode(&marked)?, |text, it| text.replace(&[MARK, it].concat(), &escape_active(it))))
}

/// What the global flags ask of the output.
#[derive(Default)]
pub struct Wishes {
    pub format: Option<Format>,
    pub envelope: bool,
    pub filter: Option<Filter>,
    pub window: Window,
    pub count_tokens: bool,
    pub quiet: bool,
    /// The command prints lines of JSON, so a failure is one more.
    pub streams: bool,
}

pub struct Printer {
    format: Format,
    wishes: Wishes,
    command: String,
    started: Instant,
}

impl Printer {
    pub fn new(wishes: Wishes, command: String, started: Instant) -> Self {
        let reshaped =
            wishes.envelope || wishes.filter.is_some() || wishes.count_tokens || wishes.window.is_set();
        let format = match wishes.format {
            None if !reshaped && io::stdout().is_terminal() => Format::Human,
            Some(format) if !reshaped || format != Format::Human => format,
            _ => Format::Toon,
        };
        Self { format, wishes, command, started }
    }

    pub fn result(&self, result: &RawValue) -> Result<()> {
        if self.wishes.quiet {
            return Ok(());
        }
        let table = (self.format == Format::Human).then(|| human::render(&self.command, result.get()));
        table.flatten().map_or_else(|| self.data(result.get()), |text| self.text(&text))
    }

    /// JSON that has no table of its own.
    pub fn data(&self, json: &str) -> Result<()> {
        let json = self.filtered(json)?;
        let Wishes { envelope, count_tokens, window, .. } = self.wishes;
        if envelope && !count_tokens && !window.is_set() {
            return self.text(&self.format.encode(&self.wrapped("data", &json, None))?);
        }
        let text = self.format.encode(&json)?;
        self.text(&match (window.cut(&text), envelope) {
            _ if count_tokens => tokens::count(&text).to_string(),
            (None, false) => text,
            (Some(page), false) => page.text,
            (None, true) => self.format.encode(&self.wrapped("data", &json, None))?,
            (Some(page), true) => {
                self.format.encode(&self.wrapped("data", &json!(page.text).to_string(), page.next_offset))?
            }
        })
    }

    /// Our own text, which has no other format.
    pub fn text(&self, text: &str) -> Result<()> {
        match print(text) {
            // A reader such as `head` has what it wanted.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(
                t3threads_api::Code::InternalError,
                format!("Cannot write the result: {error}."),
            )),
            _ => Ok(()),
        }
    }

    /// Whether a format for programs was asked for by name.
    pub fn wants_data(&self) -> bool {
        self.wishes.format.is_some_and(|format| !matches!(format, Format::Human | Format::Markdown))
    }

    /// A failure is never filtered or cut.
    pub fn failure(&self, error: &Error) {
        let json = json!(error).to_string();
        let json = if self.wishes.envelope { self.wrapped("error", &json, None) } else { json };
        let encoded = match self.format {
            Format::Human => None,
            _ if self.wishes.streams => Format::Jsonl.encode(&json).ok(),
            format => format.encode(&json).ok(),
        };
        if encoded.is_none_or(|text| print(&text).is_err()) {
            let _ = writeln!(io::stderr(), "{}", human::error(error));
        }
    }

    /// What a command sends ahead of its result has a place only among lines of JSON.
    pub fn item(&self, item: &RawValue) {
        if self.format == Format::Jsonl && !self.wishes.quiet {
            let _ = print(&escape_active(item.get()));
        }
    }

    /// Says whether anyone is still reading.
    pub fn event(&self, event: &RawValue) -> bool {
        self.filtered(event.get()).is_ok_and(|json| print(&escape_active(&json)).is_ok())
    }

    fn filtered<'a>(&self, json: &'a str) -> Result<Cow<'a, str>> {
        let Some(filter) = &self.wishes.filter else { return Ok(json.into()) };
        Ok(filter.apply(serde_json::from_str(json).map_err(Error::internal)?).to_string().into())
    }

    fn wrapped(&self, key: &str, json: &str, next_offset: Option<usize>) -> String {
        let mut meta =
            json!({"command": self.command, "duration": format!("{}ms", self.started.elapsed().as_millis())});
        if let Some(offset) = next_offset {
            meta["nextOffset"] = offset.into();
        }
        format!(r#"{{"ok":{},"{key}":{json},"meta":{meta}}}"#, key == "data")
    }
}

/// JSON escapes only the first 32 control characters. The others drive terminals too.
fn is_bare(character: char) -> bool {
    character >= '\x7f' && text::is_active(character)
}

fn escape_active(json: &str) -> Cow<'_, str> {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn data() -> impl Strategy<Value = Value> {
        let text = "[-a1 .,:#\"\\\\\\[\\]{}\n\t\x1b\x01\u{9b}\u{202e}é]{0,5}|true|null|1e3|007";
        let leaf =
            prop_oneof![Just(Value::Null), any::<i32>().prop_map(Value::from), text.prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 3, |inner| {
            let fields = prop::collection::vec(("[ab]|a b|1", inner.clone()), 0..3);
            prop_oneof![
                prop::collection::vec(inner, 0..3).prop_map(Value::from),
                fields.prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        /// Our encoder is a quicker one than that of TOON's own makers.
        #[test]
        fn the_official_library_reads_our_toon(data in data()) {
            let result = json!({"result": data});
            let toon = Format::Toon.encode(&result.to_string()).unwrap();
            prop_assert!(!toon.contains(is_bare));
            prop_assert_eq!(toon_format::decode_default::<Value>(&toon).unwrap(), result, "{}", toon);
        }
    }
}
