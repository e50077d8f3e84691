//! Signing in and out, and switching account.

use std::fs;

use t3_sim::{Protocol, Sim};
use t3threads_e2e::eventually;

use super::{Linked, STUDIO, TOKEN};
use crate::{assert_mentions, comes_to_fail, each, furnish, sending};

#[test]
fn a_sign_in_is_noticed_as_it_comes() {
    let linked = Linked::new(Protocol::Two);
    let user = &linked.user;
    fs::remove_file(linked.file()).unwrap();
    let listed = user.run(&["environments"]);
    assert!(listed["connectAuthenticated"] == false && listed["errors"][0].is_null());
    assert!(user.run(&["overview"])["complete"] == true && linked.cloud.take_requests().is_empty());
    linked.becomes("signed-out");

    linked.save("v9:unheard-of");
    user.fail(&STUDIO, "NATIVE_AUTH_FORMAT");
    linked.save(&format!("raw:{TOKEN}"));
    user.run(&STUDIO);
    linked.becomes("ready");
}

#[test]
fn a_half_written_file_or_a_rotated_token_purges_nothing() {
    let linked = Linked::new(Protocol::Two);
    linked.hears("at first");
    linked.user.write(&linked.file(), r#"{"__clerk_cl"#);
    assert_eq!(linked.names(), ["local", "anns-studio"]);
    linked.becomes("ready");

    linked.cloud.revoke_clients();
    linked.cloud.sign_in("ann", "a.rotated.token");
    linked.save("raw:a.rotated.token");
    assert_eq!(linked.names(), ["local", "anns-studio"]);
    assert!(linked.user.has_stored("a.rotated.token") && !linked.user.has_stored(TOKEN));
    linked.hears("with the same session");
    assert_eq!(linked.exchanges(), 1);
}

#[test]
fn an_update_of_t3_that_moves_the_sign_in_is_no_sign_out() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, cloud, .. } = &linked;
    cloud.faults(|faults| faults.token_seconds = Some(10));
    let (earlier, unknown) =
        (user.path(".t3/userdata/clerk-tokens.json"), user.path(".t3/userdata/next.json"));
    fs::rename(linked.file(), &earlier).unwrap();
    linked.hears("with the file of 0.0.42");

    for (from, to) in [(&earlier, &linked.file()), (&linked.file(), &unknown)] {
        fs::rename(from, to).unwrap();
        user.run(&["service", "restart"]);
        linked.becomes("ready");
        linked.hears(&format!("after the move to {}", to.display()));
    }
    assert_eq!(linked.exchanges(), 1);

    // Clerk still tells of a real sign-out.
    cloud.end_sessions();
    eventually("the machine goes", || linked.names() == ["local"]);
    eventually("its text and the token go", || !user.has_stored("after the move") && !user.has_stored(TOKEN));
}

/// `sign_out` may start machines, which it gives so that they stay up.
fn everything_goes_after(sign_out: impl FnOnce(&Linked) -> Option<Sim>, left: &[&str]) {
    let linked = Linked::new(Protocol::One);
    let Linked { user, cloud, local, studio, thread } = &linked;
    cloud.faults(|faults| faults.token_seconds = Some(10));
    cloud.link("ann", local, "Mac");
    furnish(local, "close by");
    linked.hears("confidential words");
    studio.send(thread, "HOLD");
    let queued = user.run(&sending(&format!("anns-studio:{thread}"), "later", &["--enqueue"]));
    assert!(user.has_stored("confidential words") && user.has_stored(TOKEN));

    let _running = sign_out(&linked);
    eventually("the machine goes", || linked.names() == left);
    eventually("its text and tokens go", || {
        ["confidential words", "far away", TOKEN, "Ann’s Studio"].iter().all(|text| !user.has_stored(text))
    });
    let message = &user.run(&["queued", "--id", queued["queueId"].as_str().unwrap()])["messages"][0];
    assert!(message["status"] == "failed" && message["error"]["code"] == "T3_SIGN_IN_REQUIRED", "{message}");
    eventually("its socket closes", || studio.open_sockets() == 0);
    assert_mentions(&user.run(&["search", "close by", "--env", "all"]).to_string(), &["Finished close by"]);
    assert_eq!(user.run(&["overview"])["complete"], true);
}

#[test]
fn a_removed_sign_in_purges_what_it_gave() {
    everything_goes_after(
        |linked| {
            // Even if no engine runs at the time.
            linked.user.run(&["service", "stop"]);
            linked.user.write(&linked.file(), "{}");
            None
        },
        &["local"],
    );
}

#[test]
fn a_sign_out_that_only_clerk_knows_of_purges_too() {
    everything_goes_after(
        |linked| {
            linked.cloud.end_sessions();
            None
        },
        &["local"],
    );
}

#[test]
fn a_revoked_sign_in_purges_too() {
    everything_goes_after(
        |linked| {
            linked.cloud.revoke_clients();
            None
        },
        &["local"],
    );
}

#[test]
fn another_account_gets_nothing_of_the_first() {
    everything_goes_after(
        |linked| {
            let garage = Sim::start(Protocol::Two, &linked.user.path("garage"));
            linked.cloud.sign_in("bob", "bobs.own.token");
            linked.cloud.link("bob", &garage, "Garage");
            linked.save("raw:bobs.own.token");
            Some(garage)
        },
        &["local", "garage"],
    );
}

#[test]
fn a_sign_in_that_expires_keeps_its_machines_and_their_queues_until_a_sign_out() {
    for clerk_lists_it in [true, false] {
        let linked = Linked::new(Protocol::One);
        let Linked { user, cloud, studio, thread, .. } = &linked;
        cloud.faults(|faults| {
            faults.token_seconds = Some(10);
            // Unless Clerk lists the session as expired, only its time shows that it was not ended.
            faults.session_seconds = (!clerk_lists_it).then_some(1);
        });
        linked.hears("confidential words");
        let reference = format!("anns-studio:{thread}");
        if clerk_lists_it {
            cloud.faults(|faults| faults.lists_expired_session = Some("ann".into()));
        }
        cloud.end_sessions();
        assert_eq!(linked.names(), ["local", "anns-studio"]);
        linked.becomes("expired");
        cloud.faults(|faults| faults.lists_expired_session = None);
        studio.revoke_all_sessions();
        user.run(&["service", "restart"]);
        assert_mentions(&comes_to_fail(user, &STUDIO, "T3_SIGN_IN_REQUIRED"), &["expired"]);

        user.run(&sending(&reference, "later", &["--enqueue"]));
        let shown = user.run(&["show", &reference]);
        assert!(shown["reply"] == "confidential words" && shown["stale"] == true, "{shown}");
        let found = user.run(&["search", "confidential", "--env", "all"]);
        assert_eq!(each(&found, "matches", "title"), ["far away"]);

        cloud.sign_in("ann", "a.new.token");
        linked.save("raw:a.new.token");
        eventually("it arrives", || {
            studio.messages(thread).iter().any(|(_, text)| text.ends_with("\nlater"))
        });
        user.write(&linked.file(), "{}");
        eventually("a sign-out erases", || {
            linked.names() == ["local"] && !user.has_stored("confidential words")
        });
    }
}
