use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

/// Every text and number by its JSON Pointer. `first` is the index of a list's first entry.
fn flatten(path: &str, first: usize, value: &Value, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Array(items) => (first..)
            .zip(items)
            .for_each(|(index, item)| flatten(&format!("{path}/{index}"), 0, item, leaves)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            flatten(&format!("{path}/{}", key.replace('/', "~1")), 0, value, leaves)
        }),
        _ => assert!(leaves.insert(path.into(), value.clone()).is_none(), "{path} came twice"),
    }
}

/// Divides a result, checks each page, and checks that the pages hold everything once.
fn round_trip(whole: &Map<String, Value>) -> Value {
    let (first, pages) = divide("read", whole.clone(), RESULT_LIMIT);
    assert!(first.len() <= RESULT_LIMIT, "{}", first.len());
    let first: Value = serde_json::from_str(&first).unwrap();
    let (mut expected, mut found, mut json) = (BTreeMap::new(), BTreeMap::new(), String::new());
    for (key, value) in whole {
        let length = |list: &Value| list.as_array().map_or(0, Vec::len);
        let skipped = if key == "messages" { length(value) - length(&first[key]) } else { 0 };
        flatten(&format!("/{key}"), 0, value, &mut expected);
        flatten(&format!("/{key}"), skipped, &first[key], &mut found);
    }
    for index in 0..pages.count() {
        let page = pages.get(index).unwrap();
        assert!(page.len() <= RESULT_LIMIT, "{}", page.len());
        let page: Value = serde_json::from_str(page).unwrap();
        assert_eq!(page["complete"], index + 1 == pages.count());
        for part in page["parts"].as_array().unwrap() {
            let path = part["path"].as_str().unwrap();
            if let Some(text) = part["text"].as_str() {
                found.insert(
                    path.into(),
                    [found[path].as_str().unwrap().strip_suffix(MARK).unwrap(), text].concat().into(),
                );
            } else if let Some(piece) = part["json"].as_str() {
                json += piece.strip_suffix(MARK).unwrap_or(piece);
                if !piece.ends_with(MARK) {
                    flatten(path, 0, &serde_json::from_str(&std::mem::take(&mut json)).unwrap(), &mut found);
                }
            } else {
                flatten(path, part["from"].as_u64().unwrap() as usize, &part["items"], &mut found);
            }
        }
    }
    assert!(found == expected);
    for missing in first["more"]["missing"].as_array().unwrap() {
        let index = missing["cursor"].as_str().unwrap().split_once('-').unwrap().1.parse().unwrap();
        assert!(pages.get(index).unwrap().contains(&format!("\"path\":{}", missing["path"])));
    }
    first
}

fn value() -> impl Strategy<Value = Value> {
    let repeats = prop_oneof![0..3_usize, 30..300_usize, 2_000..5_000_usize];
    let text = ("[a\"\\\\\n\x01é🦓]{0,3}", repeats).prop_map(|(text, times)| Value::from(text.repeat(times)));
    let wide =
        (0..2_000_usize).prop_map(|keys| Value::from_iter((0..keys).map(|key| (key.to_string(), key))));
    let rows = (0..600_usize).prop_map(|rows| Value::from_iter((0..rows).map(|row| json!({"row": row}))));
    let leaf = prop_oneof![8 => text, 2 => any::<i32>().prop_map(Value::from), 1 => wide, 1 => rows];
    leaf.prop_recursive(4, 20, 5, |inner| {
        let fields = prop::collection::vec(("[ab/]|k{70}", inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..6).prop_map(Value::from),
            fields.prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_page_fits_and_together_they_are_the_whole(
        messages in prop::collection::vec(value(), 0..4),
        other in value(),
    ) {
        round_trip(json!({"messages": messages, "other": other}).as_object().unwrap());
    }
}

#[test]
fn one_long_entry_or_field_does_not_hide_the_others() {
    let long = "x".repeat(100_000);
    let machine = json!({"threads": vec![json!({"title": "work"}); 5_000]});
    let whole = json!({"reply": long, "results": [machine, machine], "errors": [{"message": "offline"}]});
    let first = round_trip(whole.as_object().unwrap());
    assert_eq!(first["errors"], whole["errors"]);
    assert!(first["results"][1]["threads"].as_array().unwrap().len() > 100);
    assert!(first["reply"].as_str().unwrap().len() > 4_000);
}

#[test]
fn the_thread_that_failed_is_on_the_first_page_of_a_wait() {
    let mut threads =
        vec![json!({"status": "completed", "attention": "done", "reply": "x".repeat(900)}); 199];
    threads.push(json!({"status": "error", "attention": "failed"}));
    let (first, _) = divide("wait", Map::from_iter([("threads".into(), threads.into())]), RESULT_LIMIT);
    assert!(first.contains(r#""threads":[{"status":"error""#), "{first}");
}
