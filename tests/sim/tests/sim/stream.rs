//! The shell stream: acknowledgements, merging and resuming.

use serde_json::json;

use crate::client::{Lab, column};

#[test]
fn nothing_follows_a_chunk_until_it_is_acknowledged_and_then_changes_are_merged() {
    for lab in Lab::both() {
        let (thread, mut socket) = (lab.thread(), lab.socket());
        let stalled = socket.subscribe(json!({}));
        socket.take(|frame| frame["requestId"] == stalled).unwrap();
        // A second stream shows when the first would have spoken.
        let (witness, _) = socket.catch_up(json!({}));
        for title in ["One", "Two"] {
            lab.rename(&thread, title);
            assert_eq!(socket.chunk(&witness)[0]["thread"]["title"], title);
        }
        assert!(socket.skipped.is_empty());
        socket.send(json!({"_tag": "Ack", "requestId": stalled}));
        assert_eq!(column(&socket.chunk(&stalled).into(), "/thread/title"), ["Two"]);
    }
}

#[test]
fn resuming_replays_changes_unless_the_gap_is_too_big_or_ahead() {
    for lab in Lab::both() {
        let (thread, _untouched) = (lab.thread(), lab.thread());
        let sequence = lab.shell("")["snapshotSequence"].as_u64().unwrap();
        let resume = |after: u64| {
            let (_, items) = lab.socket().catch_up(json!({"afterSequence": after}));
            let full = items[0]["snapshot"]["threads"].as_array().is_some_and(|rows| rows.len() == 2);
            (full, column(&items, "/thread/title").join(" "))
        };
        assert_eq!(resume(sequence), (false, String::new()));
        assert_eq!(resume(sequence + 1), (true, String::new()));
        (1..=1000).for_each(|n| lab.rename(&thread, &n.to_string()));
        assert_eq!(resume(sequence), (false, "1000".into()));
        lab.rename(&thread, "One too many");
        assert_eq!(resume(sequence), (true, String::new()));
    }
}

#[test]
fn archiving_and_deleting_both_remove_the_row() {
    for lab in Lab::both() {
        let (archived, deleted, mut socket) = (lab.thread(), lab.thread(), lab.socket());
        let (stream, _) = socket.catch_up(json!({}));
        let removal = lab.protocol().pick("thread-removed", "thread.removed");
        for (thread, remove) in
            [(&archived, t3_sim::Sim::archive as fn(_, _)), (&deleted, t3_sim::Sim::delete)]
        {
            remove(&lab, thread);
            let item = socket.chunk(&stream).remove(0);
            assert_eq!([&item["kind"], &item["threadId"]], [removal, thread]);
        }
        assert_eq!(lab.shell("")["threads"], json!([]));
        let shelf = socket.call("orchestration.getArchivedShellSnapshot", json!({})).unwrap();
        assert_eq!(column(&shelf["threads"], "/id"), [&archived]);
        assert_eq!(lab.read(&archived, "").status, lab.protocol().pick(404, 200));
        assert_eq!(lab.read(&deleted, "").status, lab.protocol().pick(404, 200));
    }
}
