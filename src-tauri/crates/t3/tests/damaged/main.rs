//! The client against recorded traffic with random damage. `PROPTEST_CASES` makes the search longer.

mod damage;
mod stage;

use std::{fmt::Debug, fs, sync::LazyLock, time::Duration};

use proptest::{prelude::*, sample::Index};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use t3threads_api::{Code, Result};
use t3threads_t3::{
    Connection, Project, Protocol, Server, ShellChange, ShellItem,
    connect::{SignIn, Unpacked, sign_in_files},
};

use crate::{
    damage::{damaged, wounds},
    stage::Stage,
};

/// What real servers sent, each with its protocol.
#[derive(Default)]
struct Recorded {
    descriptors: Vec<(Protocol, Value)>,
    items: Vec<(Protocol, Value)>,
    /// One for each shape.
    answers: Vec<(Protocol, Value)>,
    threads: Vec<(Protocol, Value)>,
}

static RECORDED: LazyLock<Recorded> = LazyLock::new(|| {
    let (mut all, mut shapes) = (Recorded::default(), std::collections::HashSet::new());
    for protocol in [Protocol::One, Protocol::Two] {
        let folder = format!("../../../tests/sim/recordings/protocol-{}", protocol as u8);
        let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        files.sort();
        let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        for line in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let (body, exit) = (&line["body"], &line["answer"]["exit"]);
            let items = line["items"].as_array().into_iter().flatten().chain(line.get("item"));
            all.items.extend(items.map(|item| (protocol, item.clone())));
            if body["serverVersion"].is_string() {
                all.descriptors.push((protocol, body.clone()));
            } else if body["thread"].is_object() || body["projection"].is_object() {
                all.threads.push((protocol, body.clone()));
            } else if line["send"]["tag"] == "orchestration.getThreadProjection" {
                all.threads.push((protocol, json!({"projection": exit["value"]})));
            } else if exit.is_object()
                && shapes
                    .insert(json!([line["send"]["tag"], exit["_tag"], exit["cause"][0]["_tag"]]).to_string())
            {
                all.answers.push((protocol, line["answer"].clone()));
            }
        }
    }
    all
});

/// Connects to a server that gives `text` for whatever is asked.
fn against<T>(protocol: Protocol, text: String, ask: impl AsyncFnOnce(Connection) -> T) -> T {
    Stage::play(protocol, text, async |origin| {
        let server = Server::at(&origin).await.unwrap();
        let credential = serde_json::from_value(json!({"token": "t"})).unwrap();
        let asking = ask(Connection::open(server, credential).await.unwrap());
        tokio::time::timeout(Duration::from_secs(60), asking).await.expect("it hangs")
    })
}

/// The engine stores these inside records of its own, and must be able to read them again.
#[track_caller]
fn assert_storable<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let record = [[[[[[[[value]]]]]]]];
    let stored = serde_json::to_string(&record).unwrap();
    assert_eq!(serde_json::from_str(&stored).map_err(|error| error.to_string()), Ok(record));
}

#[track_caller]
fn blames_t3<T>(outcome: Result<T>) -> Option<T> {
    use Code::*;
    let is_t3s = |code: &Code| {
        matches!(
            code,
            InvalidResponse | UnsupportedServer | RpcError | RpcRejected | RequestFailed | AuthFailed
        )
    };
    outcome.inspect_err(|error| assert!(is_t3s(&error.code) && error.message.len() < 2_000, "{error}")).ok()
}

fn check_item(item: ShellItem) {
    match item {
        ShellItem::Snapshot { projects, threads, .. } => assert_storable((projects, threads)),
        ShellItem::Repositories(projects) => assert_storable(projects),
        ShellItem::Change { change: ShellChange::Thread(thread), .. } => assert_storable(thread),
        ShellItem::Change { change: ShellChange::Project(project), .. } => assert_storable(project),
        ShellItem::Change { .. } | ShellItem::Synchronized | ShellItem::Unknown { .. } => {}
    }
}

#[test]
fn every_recording_is_read_when_it_is_whole() {
    for (protocol, thread) in &RECORDED.threads {
        let read = async |t3: Connection| t3.history("t", None).await.map(drop);
        assert_eq!(against(*protocol, thread.to_string(), read), Ok(()), "{thread}");
    }
    for (protocol, item) in &RECORDED.items {
        assert!(protocol.shell_item(&item.to_string()).unwrap().is_some(), "{item}");
    }
}

#[test]
fn a_row_can_be_stored_however_deep_its_unknown_parts_are() {
    for depth in 100..130 {
        let deep = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let row =
            format!(r#"{{"id":"a","modelSelection":{{"instanceId":"i","model":"m","options":{deep}}}}}"#);
        let snapshot = format!(r#"{{"snapshotSequence":1,"projects":[{row}],"threads":[{row}]}}"#);
        let item = Protocol::One.shell_item(&format!(r#"{{"kind":"snapshot","snapshot":{snapshot}}}"#));
        check_item(item.unwrap().unwrap());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_item_is_skipped_or_can_be_stored(which: Index, wounds in wounds()) {
        let (protocol, item) = which.get(&RECORDED.items);
        blames_t3(protocol.shell_item(&damaged(item, &wounds))).flatten().into_iter().for_each(check_item);
    }

    #[test]
    fn a_damaged_row_does_not_lose_its_neighbours(which: Index, wounds in wounds()) {
        let (protocol, item) = which.get(&RECORDED.items);
        let row = damaged(&item["thread"], &wounds);
        if serde_json::from_str::<serde::de::IgnoredAny>(&row).is_ok() {
            let snapshot = format!(r#"{{"snapshotSequence":1,"threads":[{{"id":"before"}},{row},{{"id":"after"}}]}}"#);
            let found = protocol.shell_item(&format!(r#"{{"kind":"snapshot","snapshot":{snapshot}}}"#));
            let Ok(Some(ShellItem::Snapshot { threads, .. })) = found else { panic!("{found:?}") };
            prop_assert_eq!([&threads[0].id, &threads[threads.len() - 1].id], ["before", "after"]);
        }
    }

    #[test]
    fn a_damaged_frame_does_not_stop_the_socket(which: Index, wounds in wounds()) {
        let (protocol, item) = which.get(&RECORDED.items);
        let frame = json!({"_tag": "Chunk", "requestId": stage::ID, "values": [item]});
        against(*protocol, damaged(&frame, &wounds), async |t3| {
            let mut shell = t3.shell(None);
            while let Some(items) = blames_t3(shell.next().await) {
                items.into_iter().for_each(check_item);
            }
            assert!(t3.is_current());
        });
    }

    #[test]
    fn a_damaged_answer_fails_only_its_call(which: Index, wounds in wounds()) {
        let (protocol, mut answer) = which.get(&RECORDED.answers).clone();
        answer["requestId"] = stage::ID.into();
        against(protocol, damaged(&answer, &wounds), async |t3| {
            assert_storable(blames_t3(t3.archived_threads().await));
            blames_t3(t3.checkout("/p").await);
            let configured = blames_t3(t3.config().await).map(|(settings, _)| settings);
            for settings in configured.into_iter().chain(blames_t3(t3.settings().await)) {
                let project = Project { id: "p".into(), title: "p".into(), workspace_root: "/p".into(), record: json!({}) };
                assert_storable((settings.model(&project), settings.permission(&project), settings.text_generation_model()));
                assert_storable(settings.text_model(Some("p")).map(|model| model.selection));
            }
            assert!(t3.is_current());
        });
    }

    #[test]
    fn a_damaged_thread_is_refused_or_can_be_stored(which: Index, wounds in wounds()) {
        let (protocol, thread) = which.get(&RECORDED.threads);
        let messages = &thread.get("projection").unwrap_or(&thread["thread"])["messages"];
        against(*protocol, damaged(thread, &wounds), async |t3| {
            if let Some(history) = blames_t3(t3.history("t", None).await).flatten() {
                assert_storable((history.messages, history.notes, history.checkpoints, history.correction));
            }
            blames_t3(t3.fate("t", messages[0]["id"].as_str().unwrap_or_default(), Some(t3.opened_at)).await);
        });
    }

    #[test]
    fn a_damaged_descriptor_is_explained(which: Index, wounds in wounds()) {
        let text = damaged(&which.get(&RECORDED.descriptors).1, &wounds);
        if let Err(error) = Stage::describe(text, async |origin| Server::at(&origin).await.map(drop)) {
            prop_assert!(matches!(error.code, Code::ServerUnreachable | Code::UnsupportedServer), "{error}");
            prop_assert!(error.message.len() < 2_000);
        }
    }

    #[test]
    fn a_damaged_sign_in_gives_no_token_but_its_own(
        value in "(enc:(djEw|djEx)?[A-Za-z0-9+/]{0,44}={0,2}|raw:[ -~\n]{0,12}|\\PC{0,8})",
        wounds in prop_oneof![Just(Vec::new()), wounds()],
    ) {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("userdata")).unwrap();
        fs::write(&sign_in_files(home.path())[0], damaged(&json!({"__clerk_client_jwt": value}), &wounds)).unwrap();
        if let SignIn::Present(saved) = SignIn::read(home.path()) {
            match saved.unpack() {
                Ok(Unpacked::Token(token)) => prop_assert!(value.contains(&token) && token.bytes().all(|byte| byte.is_ascii_graphic())),
                Ok(Unpacked::Sealed(sealed)) => prop_assert_eq!(sealed.open(b"password"), None),
                Err(error) => prop_assert!(matches!(error.code, Code::NativeAuthFormat | Code::NativeAuthUnsupported)),
            }
        }
    }
}
