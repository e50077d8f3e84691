//! T3 Connect, against stand-ins for Clerk and the relay.

mod approval;
mod faults;
#[cfg(target_os = "linux")]
mod keyring;
mod sign_in;

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use t3_sim::{Cloud, Protocol, Sim};
use t3threads_e2e::{User, eventually};

use crate::{assert_mentions, code, column, each, furnish, sending};

const TOKEN: &str = "header.payload.signature";
const STUDIO: [&str; 3] = ["list", "--env", "anns-studio"];

/// Ann is signed in, and has linked one other machine, which has one thread.
struct Linked {
    user: User,
    cloud: Cloud,
    local: Sim,
    studio: Sim,
    thread: String,
}

impl Linked {
    fn new(protocol: Protocol) -> Self {
        let (user, cloud) = (User::default(), Cloud::start());
        let connect = json!({"relayUrl": cloud.origin(), "issuerUrl": cloud.origin()});
        user.write(&user.config(), json!({"connect": connect}).to_string());
        let (local, studio) = (user.local(Protocol::Two), Sim::start(protocol, &user.path("studio")));
        let thread = furnish(&studio, "far away");
        cloud.sign_in("ann", TOKEN);
        cloud.link("ann", &studio, "Ann’s Studio");
        let linked = Self { user, cloud, local, studio, thread };
        linked.save(&format!("raw:{TOKEN}"));
        linked
    }

    fn file(&self) -> PathBuf {
        self.user.path(".t3/userdata/clerk/clerk-tokens.json")
    }

    /// Saves a sign-in as T3's desktop app would.
    fn save(&self, value: &str) {
        self.user.write(&self.file(), json!({"__clerk_client_jwt": value}).to_string());
    }

    /// The machines' names, from a fresh list.
    fn names(&self) -> Vec<String> {
        column(&self.user.run(&["environments"])["environments"], "name")
    }

    fn status(&self) -> Value {
        self.user.run(&["auth", "status"])["connect"].clone()
    }

    /// Waits for a state of the sign-in, and gives its message.
    #[track_caller]
    fn becomes(&self, state: &str) -> String {
        let mut status = Value::Null;
        eventually(state, || {
            status = self.status();
            status["state"] == state
        });
        status["message"].as_str().unwrap().into()
    }

    /// Shows that the studio's session works, over the socket and over HTTP.
    #[track_caller]
    fn hears(&self, reply: &str) {
        self.studio.add_turn(&self.thread, "And now?", reply);
        let reference = format!("connect-{}:{}", self.studio.environment_id(), self.thread);
        eventually(reply, || {
            let shown = User::outcome(&mut self.user.json(&["show", &reference])).unwrap_or_default();
            shown["reply"] == reply && shown["stale"].is_null()
        });
    }

    fn exchanges(&self) -> usize {
        self.studio.requests().iter().filter(|request| *request == "POST /oauth/token").count()
    }
}

#[test]
fn a_signed_in_computer_finds_its_machines_with_no_set_up() {
    for protocol in Protocol::BOTH {
        let linked = Linked::new(protocol);
        let Linked { user, cloud, local, studio, thread } = &linked;
        cloud.link("ann", local, "Ann's Mac");
        let unusable = json!({"environmentId": "plain", "label": "Plain", "endpoint": {"httpBaseUrl": "ftp://localhost"}});
        let manual = json!({"environmentId": "phone", "endpoint": {"httpBaseUrl": local.origin(), "providerKind": "manual"}});
        cloud.faults(|faults| {
            faults.extra_entries = vec![json!(7), json!({"environmentId": "../x"}), unusable, manual]
        });
        let saved = fs::read(linked.file()).unwrap();

        let overview = user.run(&["overview"]);
        assert_eq!(column(&overview["results"], "environment"), ["local", "anns-studio"]);
        assert!(overview["complete"] == true && each(&overview, "threads", "title") == ["far away"]);
        let by_id = user.run(&["read", &format!("connect-{}:{thread}", studio.environment_id())]);
        assert_eq!(by_id["ref"], format!("anns-studio:{thread}"));
        assert_eq!(user.run(&["list", "--env", "anns-mac"])["results"][0]["environment"], "local");
        let sent = user.run(&sending(&format!("anns-studio:{thread}"), "hello", &["--wait"]));
        assert_eq!(sent["threadStatus"], "completed");

        assert_eq!(cloud.take_requests().len(), 5, "two to Clerk, and the relay's list, token and code");
        let sessions = studio.sessions();
        assert!(sessions.len() == 1 && sessions[0].scopes == ["orchestration:read", "orchestration:operate"]);
        let listed = user.run(&["environments"]);
        assert_eq!(column(&listed["environments"], "connection"), ["local", "connect"]);
        assert!(listed["connectAuthenticated"] == true && listed["errors"] == json!([]));
        assert_eq!(user.run(&["doctor"])["healthy"], true);
        let mut status = user.program("curl");
        status
            .args(["-s", "-d", "", "http://localhost/engine/status", "--unix-socket"])
            .arg(user.state().join("engine.sock"));
        assert_eq!(User::outcome(&mut status).unwrap()["done"]["connection"]["state"], "ready");
        assert_eq!(fs::read(linked.file()).unwrap(), saved);
        assert!(!fs::read_to_string(user.state().join("engine.log")).unwrap().contains(TOKEN));
    }
}

#[test]
fn machines_that_are_linked_renamed_or_unlinked_show_without_a_restart() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, cloud, studio, thread, .. } = &linked;
    studio.send(thread, "HOLD");
    let queued = user.run(&sending(&format!("anns-studio:{thread}"), "later", &["--enqueue"]));

    let attic = Sim::start(Protocol::One, &user.path("attic"));
    cloud.link("ann", &attic, "Attic");
    cloud.link("ann", studio, "Loft");
    eventually("an unknown name brings a new list", || code(user, &["list", "--env", "attic"]).is_null());
    assert_eq!(linked.names(), ["local", "attic", "loft"]);
    user.fail(&STUDIO, "ENVIRONMENT_NOT_FOUND");
    studio.finish(thread, "done");
    let status = || {
        user.run(&["queued", "--id", queued["queueId"].as_str().unwrap()])["messages"][0]["status"].clone()
    };
    eventually("the message follows the rename", || status() == "accepted");
    assert_eq!(linked.exchanges(), 1);

    cloud.unlink(&attic);
    assert_eq!(linked.names(), ["local", "loft"]);
    eventually("its socket closes", || attic.open_sockets() == 0);
}

#[test]
fn a_session_is_renewed_early_on_the_same_socket_and_replaced_when_revoked() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, cloud, studio, .. } = &linked;
    studio.set_session_lifetime(Duration::from_secs(5));
    // Every step of the chain has to be taken anew, each time with a rotated sign-in.
    cloud.faults(|faults| (faults.token_seconds, faults.rotates) = (Some(4), true));
    user.run(&STUDIO);
    let first = studio.sessions()[0].id.clone();
    studio.set_session_lifetime(Duration::from_secs(3600));
    eventually("the first session ends", || studio.sessions().iter().all(|session| session.id != first));
    linked.hears("after the first session");
    assert_eq!(studio.requests().iter().filter(|request| request.starts_with("GET /ws")).count(), 1);

    user.run(&["service", "restart"]);
    studio.revoke_all_sessions();
    linked.hears("after the revocation");
    assert_eq!(studio.sessions().len(), 1);
}

#[test]
fn remote_machines_work_while_the_local_t3_is_stopped() {
    let linked = Linked::new(Protocol::One);
    linked.local.stop();
    let overview = linked.user.run(&["overview"]);
    assert_eq!(each(&overview, "threads", "title"), ["far away"]);
    assert_eq!(column(&overview["errors"], "environment"), ["local"]);
}

#[test]
fn t3_connect_can_be_turned_off() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, cloud, .. } = &linked;
    let connect = json!({"relayUrl": cloud.origin(), "issuerUrl": cloud.origin(), "enabled": false});
    user.write(&user.config(), json!({"connect": connect}).to_string());
    assert_eq!(linked.names(), ["local"]);
    assert_mentions(&linked.becomes("off"), &["connect.enabled"]);
    assert!(cloud.take_requests().is_empty() && !user.has_stored(TOKEN));
}
