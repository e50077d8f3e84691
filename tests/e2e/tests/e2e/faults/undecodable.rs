//! Stored values that do not fit their types.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::{User, eventually};

use super::{Backlog, transcript};
use crate::{Scene, assert_mentions, column, furnish, sending};

fn checks(user: &User) -> String {
    user.run(&["doctor"])["checks"].to_string()
}

#[test]
fn a_bad_pairing_is_kept_and_named_while_the_others_work_and_its_messages_wait() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let [attic, studio] = ["attic", "studio"].map(|name| Sim::start(Protocol::One, &user.path(name)));
    let thread = furnish(&attic, "work");
    let pair = |t3: &Sim, name| user.run(&["auth", "pair", "--url", &t3.pairing_link(), "--name", name]);
    pair(&attic, "attic");
    pair(&studio, "studio");
    attic.send(&thread, "HOLD");
    user.run(&sending(&format!("attic:{thread}"), "later", &["--enqueue"]));
    user.run(&["service", "stop"]);
    let file = user.state().join("credentials/credentials.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    stored["pairings"][0]["forHome"] = json!("no");
    user.write(&file, stored.to_string());
    let token = stored["pairings"][0]["session"]["token"].as_str().unwrap();

    user.run(&["list", "--env", "studio"]);
    let found = checks(user);
    assert!(found.contains("/pairings/0") && !found.contains(token), "{found}");
    eventually("the message says why it waits", || {
        let message = &user.run(&["queued"])["messages"][0];
        message["status"] == "pending" && message["error"].to_string().contains("cannot be read")
    });
    pair(&attic, "attic");
    assert!(user.has_stored(token), "writing the file must not drop the value");
    attic.finish(&thread, "over");
    eventually("it arrives", || attic.messages(&thread).iter().any(|(_, text)| text.ends_with("\nlater")));

    user.run(&["erase", "--unreadable", "--yes"]);
    assert!(!user.has_stored(token) && !checks(user).contains("/pairings"));
}

#[test]
fn credentials_that_are_not_json_outlast_the_next_sign_in() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    user.write(&user.state().join("credentials/credentials.json"), r#"{"pairings": [{"half a token"#);
    user.run(&["list"]);
    assert!(user.has_stored("half a token"));
    assert_mentions(&checks(user), &["credentials.json", "all of it"]);
}

#[test]
fn bad_values_in_rows_are_kept_and_named_and_cost_nothing_else() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let (odd, nameless) = (scene.thread("odd"), scene.thread("nameless"));
    let backlog = Backlog::new(&scene);
    let third = sending(&backlog.busy, "third", &["--enqueue", "--request-id", "third"]);
    let sent = user.run(&third);
    user.run(&["search", "x"]);
    user.run(&["service", "stop"]);
    t3.stop();
    let db = Connection::open(user.state().join("t3threads.db")).unwrap();
    db.execute_batch(
        "UPDATE outbox SET json = json_set(json, '$.status', 'odd status') WHERE json ->> 'prompt' = 'third';
         UPDATE machines SET json = json_set(json, '$.lastSeenAt', 'odd time');
         UPDATE histories SET json = json_set(json, '$.sequence', 'odd sequence');
         UPDATE threads SET json = json_set(json, '$.changed', 'odd number') WHERE json ->> '$.row.title' = 'odd';
         UPDATE threads SET json = json_quote(json) WHERE json ->> '$.row.title' = 'nameless';",
    )
    .unwrap();
    drop(db);

    assert_eq!(transcript(user, &odd).unwrap(), ["About odd", "Finished odd"]);
    assert_eq!(user.run(&["show", &odd])["reply"], "Finished odd");
    assert_eq!(column(&user.run(&["queued"])["messages"], "status"), ["pending", "pending"]);
    t3.restart();
    backlog.arrives(&scene, &[]);
    assert_mentions(&user.fail(&third, "STATE_UNUSABLE"), &["doctor"]);
    t3.rename(&odd, "renamed");
    eventually("its row is written again", || user.has_stored("renamed"));
    user.run(&["service", "restart"]);
    let places =
        [sent["queueId"].as_str().unwrap(), "/status", "/lastSeenAt", "/changed", "/sequence", "all of it"];
    assert_mentions(&checks(user), &places);
    assert!(!user.state().join("damaged").exists());

    assert_eq!(transcript(user, &nameless).unwrap().len(), 2);
    t3.delete(&nameless);
    eventually("both its copies go", || !user.has_stored("Finished nameless"));
    user.run(&["erase", "--unreadable", "--yes"]);
    assert!(!checks(user).contains("cannot be decoded"));
    eventually("the values go", || {
        ["odd status", "odd time", "odd sequence", "odd number"].iter().all(|value| !user.has_stored(value))
    });
    assert_eq!(transcript(user, &odd).unwrap(), ["About odd", "Finished odd"]);
}
