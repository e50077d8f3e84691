//! Pairing with a link.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use t3_sim::{Protocol, Sim};
use t3threads_e2e::{Mcp, User, eventually};

use crate::{
    Scene, assert_mentions, code, column, comes_to_fail, command_line::on_terminal, each, furnish, sending,
};

const STUDIO: [&str; 3] = ["list", "--env", "studio"];

fn studio(user: &User, protocol: Protocol) -> Sim {
    let t3 = Sim::start(protocol, &user.path("studio"));
    t3.set_label("Studio");
    t3
}

fn pair(user: &User, t3: &Sim, flags: &[&str]) -> Value {
    user.run(&[&["auth", "pair", "--url", &t3.pairing_link()], flags].concat())
}

#[test]
fn a_pairing_is_remembered_with_either_kind_of_token_until_it_is_removed() {
    for (protocol, demands_proof, kind) in
        [(Protocol::One, false, "Bearer"), (Protocol::One, true, "DPoP"), (Protocol::Two, false, "DPoP")]
    {
        let Scene { user, t3: _local, .. } = &Scene::new(protocol);
        let t3 = studio(user, protocol);
        t3.faults(|faults| faults.demands_proof = demands_proof);
        let thread = furnish(&t3, "paired words");
        let paired = user.run(&["auth", "pair", "--url", &format!(" <{}>\r\n", t3.pairing_link())]);
        assert_eq!(
            (&paired["name"], &paired["tokenType"], &paired["warning"]),
            (&json!("studio"), &json!(kind), &Value::Null)
        );

        user.run(&["service", "restart"]);
        assert_eq!(user.run(&["show", &format!("studio:{thread}")])["reply"], "Finished paired words");
        assert_eq!(user.run(&["auth", "status"])["paired"], json!([paired]));
        assert_eq!(column(&user.run(&["environments"])["environments"], "connection"), ["local", "paired"]);
        assert_eq!(t3.sessions()[0].scopes, ["orchestration:read", "orchestration:operate"]);
        let shown = on_terminal(user, "auth status");
        assert_mentions(&shown, &["T3 Connect: T3 is not signed in", "studio"]);
        assert_eq!(shown.contains("EXPIRES"), protocol == Protocol::One, "{shown}");

        t3.send(&thread, "HOLD");
        user.run(&sending(&format!("studio:{thread}"), "later", &["--enqueue"]));
        let removed = user.run(&["auth", "remove", "Studio"]);
        assert_eq!(removed["sessionEnded"], false);
        assert_mentions(removed["warning"].as_str().unwrap(), &["another computer", "list of clients"]);
        user.fail(&STUDIO, "ENVIRONMENT_NOT_FOUND");
        assert_eq!(user.run(&["queued"])["messages"][0]["status"], "failed");
        eventually("its text and its socket go", || {
            !user.has_stored("paired words") && t3.open_sockets() == 0
        });
        user.fail(&["auth", "remove", "studio"], "ENVIRONMENT_NOT_FOUND");
    }
}

#[test]
fn a_mistake_is_named_and_does_not_use_the_code_up() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let (t3, _attic) = (studio(user, Protocol::Two), user.remote("attic", Protocol::One));
    let link = t3.pairing_link();
    let secret = link.split_once("token=").unwrap().1;
    for name in ["Attic", "LOCAL", "all", "connect-x", "a b"] {
        user.fail(&["auth", "pair", "--url", &link, "--name", name], "INVALID_ARGUMENT");
    }
    assert!(!user.fail(&["auth", "pair", &link], "INVALID_ARGUMENT").contains(secret));
    let mut mcp = Mcp::connect(user);
    assert_eq!(mcp.call("auth-pair", json!({"url": link})).unwrap_err()["code"], "USER_ONLY");
    let tools = column(&mcp.request("tools/list", json!({}))["result"]["tools"], "name");
    assert!(
        ["auth-pair", "auth-remove", "auth-unlock", "erase", "exclude", "include"]
            .iter()
            .all(|name| !tools.contains(&name.to_string()))
    );

    assert_eq!(user.run(&["auth", "pair", "--url", &link, "--name", "Desk"])["name"], "Desk");
    let message = user.fail(&["auth", "pair", "--url", &link], "PAIRING_FAILED");
    assert!(message.contains("works once") && !message.contains(secret) && !user.has_stored(secret));
    assert_eq!(pair(user, &t3, &[])["name"], "Desk");
    assert_eq!(column(&user.run(&["auth", "status"])["paired"], "name"), ["Desk"]);
}

#[test]
fn the_end_of_a_pairing_is_announced_and_pairing_again_mends_it() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let t3 = studio(user, Protocol::One);
    let thread = furnish(&t3, "work");
    t3.set_session_lifetime(Duration::from_secs(3));
    pair(user, &t3, &[]);
    eventually("it has ended", || t3.sessions().is_empty());
    let warned = [
        user.run(&["auth", "status"])["paired"][0]["warning"].clone(),
        user.run(&["environments"])["environments"][1]["warning"].clone(),
        user.run(&["doctor"])["checks"].clone(),
    ];
    warned
        .iter()
        .for_each(|warning| assert_mentions(&warning.to_string(), &["The pairing with studio", "auth pair"]));
    t3.cut_sockets();
    comes_to_fail(user, &STUDIO, "PAIRING_EXPIRED");
    user.run(&sending(&format!("studio:{thread}"), "kept", &["--enqueue"]));

    t3.set_session_lifetime(Duration::from_secs(3600));
    pair(user, &t3, &[]);
    user.run(&STUDIO);
    eventually("the message arrives", || {
        t3.messages(&thread).iter().any(|(_, text)| text.ends_with("\nkept"))
    });
    t3.revoke_all_sessions();
    t3.cut_sockets();
    assert_mentions(&comes_to_fail(user, &STUDIO, "AUTH_FAILED"), &["revoked", "auth pair"]);
}

#[test]
fn a_pairing_is_renewed_where_t3_allows_it_until_it_is_revoked() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let t3 = studio(user, Protocol::Two);
    let thread = furnish(&t3, "work");
    let shows = |reply: &str| {
        t3.add_turn(&thread, "And now?", reply);
        let show =
            || User::outcome(&mut user.json(&["show", &format!("studio:{thread}")])).unwrap_or_default();
        eventually(reply, || show()["reply"] == reply);
    };
    let count = |start: &str| t3.requests().iter().filter(|request| request.starts_with(start)).count();
    t3.set_session_lifetime(Duration::from_secs(8));
    let link =
        format!("t3code://pair?pairingUrl={}", t3.pairing_link().replace('#', "%23").replace('=', "%3D"));
    let paired = user.run(&["auth", "pair", "--url", &link]);
    assert!(paired["expiresAt"].is_null() && paired["warning"].is_null(), "{paired}");
    let session = t3.sessions()[0].id.clone();

    eventually("there is a second token", || t3.sessions().len() == 2);
    eventually("the first token has expired", || t3.sessions().len() == 1);
    shows("with the second token");
    assert_eq!(count("GET /ws"), 1);

    user.run(&["service", "stop"]);
    eventually("every token has expired", || t3.sessions().is_empty());
    t3.set_session_lifetime(Duration::from_secs(3600));
    user.run(&STUDIO);
    shows("after a long absence");
    assert_eq!(Vec::from_iter(t3.sessions().into_iter().map(|session| session.id)), [session]);

    t3.revoke_all_sessions();
    t3.cut_sockets();
    assert_mentions(&comes_to_fail(user, &STUDIO, "AUTH_FAILED"), &["revoked", "auth pair"]);
}

#[test]
fn a_server_that_refuses_proofs_is_paired_without_renewal() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let t3 = studio(user, Protocol::Two);
    t3.faults(|faults| faults.refuses_proofs = true);
    let paired = pair(user, &t3, &[]);
    assert!(paired["tokenType"] == "Bearer" && paired["expiresAt"].is_string(), "{paired}");
    user.run(&STUDIO);
}

#[test]
fn the_token_is_kept_from_another_t3_at_the_same_address() {
    let Scene { user, t3: _local, .. } = &Scene::new(Protocol::Two);
    let t3 = studio(user, Protocol::Two);
    pair(user, &t3, &[]);
    t3.stop();
    t3.change_identity();
    t3.clear_requests();
    t3.restart_on_same_port();
    comes_to_fail(user, &STUDIO, "ENVIRONMENT_MISMATCH");
    assert!(t3.requests().iter().all(|request| request.contains("well-known")), "{:?}", t3.requests());
}

#[test]
fn a_pairing_stands_in_for_a_missing_cli() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    scene.thread("here");
    fs::remove_dir_all(t3.home().join("runtime")).unwrap();
    assert_mentions(&user.fail(&["list"], "MATCHING_CLI_REQUIRED"), &["auth pair"]);
    assert_eq!(pair(user, t3, &[])["name"], "local");
    assert_eq!(each(&user.run(&["overview"]), "threads", "title"), ["here"]);
    assert_eq!(column(&user.run(&["environments"])["environments"], "name"), ["local"]);

    t3.restart();
    eventually("it follows T3 to another port", || code(user, &["list"]).is_null() && t3.open_sockets() == 1);
    assert_eq!(
        user.run(&["doctor"])["checks"][3],
        json!({"name": "cli", "status": "ok", "detail": "None matches, and a pairing stands in for it"})
    );
    user.run(&["auth", "remove", "local"]);
    comes_to_fail(user, &["list"], "MATCHING_CLI_REQUIRED");
}

#[test]
fn removing_the_pairing_of_a_t3_on_this_computer_ends_that_session_alone() {
    for Scene { user, t3, .. } in Scene::on_both_protocols() {
        user.run(&["list"]);
        let sessions = || Vec::from_iter(t3.sessions().into_iter().map(|session| session.id));
        let before = sessions();
        pair(&user, &t3, &[]);
        assert_eq!(sessions().len(), before.len() + 1);
        let removed = user.run(&["auth", "remove", "local"]);
        assert!(removed["sessionEnded"] == true && removed["warning"].is_null(), "{removed}");
        assert_eq!(sessions(), before);
    }
}
