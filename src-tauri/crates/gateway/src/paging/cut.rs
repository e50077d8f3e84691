//! Cuts JSON down to a number of bytes, and says what is left over.
//!
//! Only long texts and lists get shorter. Every field stays, so the value still fits its schema.

use std::{collections::VecDeque, io, mem};

use serde::Serialize;
use serde_json::{Map, Value};
use t3threads_api::more::{Content, Missing, Part};

/// Ends a text that was cut.
pub const MARK: &str = "[…cut]";
/// A text of this size is never cut, which spares ids, times and the names of states.
const SHORT_TEXT: usize = 200;
/// An entry of a list gets this much before the next gets any. One long entry cannot hide the others.
const ENTRY_SHARE: usize = 1_000;
/// An object with a longer key is not divided, since the key would be in the path of each part.
const LONG_KEY: usize = 64;
/// For a part's field names and punctuation.
const PART_FRAME: usize = 50;
/// No part is begun in less room.
const LEAST_PART: usize = 500;
/// The one list that has its newest entries at the end, in `read` and `queued`.
const NEWEST_LAST: &str = "/messages";

/// What was cut off at one place.
pub struct Rest {
    path: String,
    remainder: Remainder,
}

enum Remainder {
    Items { from: usize, items: VecDeque<Value> },
    Text { text: String, given: usize, is_json: bool },
}

impl Rest {
    fn as_json(path: String, value: &Value) -> Self {
        Self { path, remainder: Remainder::Text { text: value.to_string(), given: 0, is_json: true } }
    }

    /// Leaves the cursor empty.
    pub fn describe(&self) -> Missing {
        let (items, bytes) = match &self.remainder {
            Remainder::Items { items, .. } => (Some(items.len()), None),
            Remainder::Text { text, given, .. } => (None, Some(text.len() - given)),
        };
        Missing { path: self.path.clone(), items, bytes, cursor: String::new() }
    }
}

/// The length of a value's JSON text.
pub fn size(value: &(impl Serialize + ?Sized)) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("counting cannot fail");
    counter.0
}

/// The size that a value can always be cut to.
fn least_size(value: &Value) -> usize {
    match value {
        Value::String(text) if text.len() > SHORT_TEXT => SHORT_TEXT,
        Value::String(_) => size(value).min(SHORT_TEXT),
        Value::Array(_) => "[]".len(),
        Value::Object(fields) if fields.keys().all(|key| key.len() <= LONG_KEY) => least_fields_size(fields),
        _ => size(value),
    }
}

fn least_fields_size(fields: &Map<String, Value>) -> usize {
    keys_size(fields) + fields.values().map(least_size).sum::<usize>()
}

/// With the braces, colons and commas.
fn keys_size(fields: &Map<String, Value>) -> usize {
    2 + fields.keys().map(|key| size(key) + 2).sum::<usize>()
}

fn field_path(path: &str, key: &str) -> String {
    format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Cuts a whole result.
pub fn top(mut fields: Map<String, Value>, room: usize) -> (Map<String, Value>, Vec<Rest>) {
    let (mut rests, mut emptied) = (Vec::new(), Vec::new());
    // Only an object of T3's or a model's own making can have so many keys, and its schema requires none.
    while least_fields_size(&fields) > room {
        let objects =
            fields.iter_mut().filter(|(_, value)| value.as_object().is_some_and(|it| !it.is_empty()));
        let Some((key, widest)) = objects.max_by_key(|(_, value)| least_size(value)) else { break };
        emptied.push(Rest::as_json(field_path("", key), &mem::replace(widest, Map::new().into())));
    }
    cut_fields(&mut fields, room, "", &mut rests);
    rests.extend(emptied);
    (fields, rests)
}

/// `room` is at least the value's `least_size`.
fn cut(value: &mut Value, room: usize, path: String, rests: &mut Vec<Rest>) {
    if size(value) <= room {
        return;
    }
    match value {
        Value::String(text) => {
            let given = fitting_length(text, room - size(MARK));
            let text = mem::replace(text, [&text[..given], MARK].concat());
            rests.push(Rest { path, remainder: Remainder::Text { text, given, is_json: false } });
        }
        Value::Array(items) => (_, *items) = take_items(0, mem::take(items).into(), room, path, rests),
        Value::Object(fields) => cut_fields(fields, room, &path, rests),
        _ => {}
    }
}

fn cut_fields(fields: &mut Map<String, Value>, room: usize, path: &str, rests: &mut Vec<Rest>) {
    let needs: Vec<_> = fields.values().map(|value| (least_size(value), size(value))).collect();
    let shares = share_out(&needs, room.saturating_sub(keys_size(fields)));
    for ((key, value), share) in fields.iter_mut().zip(shares) {
        cut(value, share, field_path(path, key), rests);
    }
}

/// Each need is a least and a whole size. Small values stay whole, and large ones get the same share.
fn share_out(needs: &[(usize, usize)], room: usize) -> Vec<usize> {
    let shares = |level: usize| needs.iter().map(move |&(least, whole)| level.min(whole).max(least));
    let (mut fits, mut too_much) = (0, room + 1);
    while too_much - fits > 1 {
        let level = fits.midpoint(too_much);
        if shares(level).sum::<usize>() <= room { fits = level } else { too_much = level }
    }
    shares(fits).collect()
}

/// Takes the entries that matter most, and gives them in their order with the index of the first.
fn take_items(
    from: usize,
    mut items: VecDeque<Value>,
    room: usize,
    path: String,
    rests: &mut Vec<Rest>,
) -> (usize, Vec<Value>) {
    let backwards = path == NEWEST_LAST;
    let (mut taken, mut needs, mut claimed) = (Vec::new(), Vec::new(), "[]".len());
    while let Some(item) = if backwards { items.back() } else { items.front() } {
        let (least, whole) = (least_size(item), size(item));
        // A message is read as a whole, so it is cut only if it comes first.
        let wanted = if backwards { whole } else { whole.min(ENTRY_SHARE).max(least) };
        let needed = if taken.is_empty() { least } else { wanted };
        if claimed + needed + 1 > room {
            break;
        }
        claimed += wanted + 1;
        needs.push((least, whole));
        taken.extend(if backwards { items.pop_back() } else { items.pop_front() });
    }
    let mut shares = share_out(&needs, room.saturating_sub("[]".len() + taken.len()));
    let (first, rest_from) = if backwards { (from + items.len(), from) } else { (from, from + taken.len()) };
    if backwards {
        taken.reverse();
        shares.reverse();
    }
    for ((index, item), share) in (first..).zip(&mut taken).zip(shares) {
        cut(item, share, format!("{path}/{index}"), rests);
    }
    if !items.is_empty() {
        rests.push(Rest { path, remainder: Remainder::Items { from: rest_from, items } });
    }
    (first, taken)
}

/// The length of the longest beginning of a text that takes at most `room` bytes once it is escaped.
fn fitting_length(text: &str, room: usize) -> usize {
    let mut used = 0;
    for (offset, character) in text.char_indices() {
        let is_escaped = matches!(character, '"' | '\\' | ..' ');
        used += if is_escaped { size(&character) - 2 } else { character.len_utf8() };
        if used > room {
            return offset;
        }
    }
    text.len()
}

/// Fills one page from the front of the queue. What is cut off again goes back to the front.
pub fn page(queue: &mut VecDeque<Rest>, mut room: usize) -> Vec<Part> {
    let mut parts = Vec::new();
    while let Some(Rest { path, remainder }) = queue.pop_front() {
        let part_room = room.saturating_sub(size(&path) + PART_FRAME);
        if part_room < LEAST_PART && !parts.is_empty() {
            queue.push_front(Rest { path, remainder });
            break;
        }
        let (part_room, mut rests) = (part_room.max(LEAST_PART), Vec::new());
        let content = match remainder {
            Remainder::Text { text, given, is_json } => {
                let end = given + fitting_length(&text[given..], part_room - size(MARK));
                let mut piece = text[given..end].to_owned();
                if end < text.len() {
                    piece.push_str(MARK);
                    let remainder = Remainder::Text { text, given: end, is_json };
                    rests.push(Rest { path: path.clone(), remainder });
                }
                if is_json { Content::Json { json: piece } } else { Content::Text { text: piece } }
            }
            Remainder::Items { from, items } => {
                let (from, items) = take_items(from, items, part_room, path.clone(), &mut rests);
                if items.is_empty() && !parts.is_empty() {
                    rests.into_iter().for_each(|rest| queue.push_front(rest));
                    break;
                }
                if items.is_empty() {
                    set_entry_apart(&mut rests);
                }
                Content::Items { from, items }
            }
        };
        let is_full = !rests.is_empty();
        rests.into_iter().rev().for_each(|rest| queue.push_front(rest));
        let part = Part { path, content };
        room = room.saturating_sub(size(&part) + 1);
        parts.push(part);
        if is_full {
            break;
        }
    }
    parts
}

/// The next entry of this one list does not fit even an empty page, so it goes on as JSON text.
fn set_entry_apart(rests: &mut Vec<Rest>) {
    let Some(Rest { path, remainder: Remainder::Items { mut from, mut items } }) = rests.pop() else {
        return;
    };
    let (index, entry) = if path == NEWEST_LAST {
        (from + items.len() - 1, items.pop_back())
    } else {
        from += 1;
        (from - 1, items.pop_front())
    };
    rests.extend(entry.map(|entry| Rest::as_json(format!("{path}/{index}"), &entry)));
    if !items.is_empty() {
        rests.push(Rest { path, remainder: Remainder::Items { from, items } });
    }
}
