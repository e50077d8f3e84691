//! Reads stored JSON so that a value which does not fit its type costs nothing else, and is not lost.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

/// The field in which a stored type keeps its undecoded values when it is written back.
const FIELD: &str = "undecoded";

/// A value that did not fit its type. It may be a credential, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Undecoded {
    /// Where it was, as a JSON pointer. That is empty for the whole document.
    pub path: String,
    pub value: Value,
}

impl Undecoded {
    pub fn mentions(&self, id: &str) -> bool {
        self.path.contains(id) || self.value.to_string().contains(id)
    }

    pub fn place(&self) -> &str {
        if self.path.is_empty() { "all of it" } else { &self.path }
    }
}

/// Decodes what fits. A type with an `undecoded` field gets the rest there. Gives nothing if no part fits.
pub fn tolerantly<T: DeserializeOwned>(json: Value) -> Option<T> {
    let (mut fitting, undecoded) = separate::<T>(json);
    if let Some(fields) = fitting.as_object_mut() {
        fields.insert(FIELD.into(), json!(undecoded));
    }
    serde_json::from_value(fitting).ok()
}

/// Splits a document into what fits `T` and what does not, including what was set aside earlier.
pub fn separate<T: DeserializeOwned>(mut json: Value) -> (Value, Vec<Undecoded>) {
    let mut undecoded = Vec::new();
    if let Some(earlier) = take(&mut json, &[FIELD.into()]) {
        match Vec::deserialize(&earlier) {
            Ok(earlier) => undecoded = earlier,
            Err(_) => undecoded.push(Undecoded { path: format!("/{FIELD}"), value: earlier }),
        }
    }
    while let Some(mut path) = first_misfit::<T>(&json) {
        while !path.is_empty() && !can_do_without::<T>(&json, &path) {
            path.pop();
        }
        let Some(value) = take(&mut json, &path) else {
            undecoded.push(Undecoded { path: String::new(), value: json });
            return (json!({}), undecoded);
        };
        undecoded.push(Undecoded { path: pointer(&path), value });
    }
    (json, undecoded)
}

fn first_misfit<T: DeserializeOwned>(json: &Value) -> Option<Vec<String>> {
    let error = serde_path_to_error::deserialize::<_, T>(json).err()?;
    let steps = error.path().iter().map_while(|segment| match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Unknown => None,
    });
    Some(steps.collect())
}

/// False for a required field, whose whole object must then be set aside.
fn can_do_without<T: DeserializeOwned>(json: &Value, path: &[String]) -> bool {
    let mut trial = json.clone();
    let parent = &path[..path.len() - 1];
    take(&mut trial, path).is_some() && first_misfit::<T>(&trial).is_none_or(|next| next != parent)
}

fn take(json: &mut Value, path: &[String]) -> Option<Value> {
    let (last, parent) = path.split_last()?;
    match json.pointer_mut(&pointer(parent))? {
        Value::Object(fields) => fields.shift_remove(last),
        Value::Array(items) => {
            let index = last.parse().ok().filter(|&index| index < items.len())?;
            Some(items.remove(index))
        }
        _ => None,
    }
}

fn pointer(path: &[String]) -> String {
    path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Document {
        count: u32,
        items: Vec<Item>,
        undecoded: Vec<Undecoded>,
    }

    #[derive(Serialize, Deserialize)]
    struct Item {
        id: u32,
        note: Option<String>,
    }

    fn rewritten(json: Value) -> Value {
        json!(tolerantly::<Document>(json).unwrap())
    }

    #[test]
    fn the_smallest_part_is_set_aside_and_outlasts_being_written_back() {
        let once = rewritten(json!({"count": 2, "items": [{"id": "x", "note": "a"}, {"id": 1, "note": 7}]}));
        let undecoded = json!([
            {"path": "/items/0", "value": {"id": "x", "note": "a"}},
            {"path": "/items/0/note", "value": 7},
        ]);
        assert_eq!(once, json!({"count": 2, "items": [{"id": 1, "note": null}], "undecoded": undecoded}));
        assert_eq!(rewritten(once.clone()), once);
    }

    #[test]
    fn a_document_of_another_kind_is_set_aside_whole() {
        assert_eq!(rewritten(json!("text"))["undecoded"], json!([{"path": "", "value": "text"}]));
        assert!(tolerantly::<Item>(json!({"id": "x"})).is_none());
    }
}
