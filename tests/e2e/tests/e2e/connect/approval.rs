//! Machines that admit only the devices that the user has approved.

use serde_json::json;
use t3_sim::Protocol;
use t3threads_e2e::{User, eventually};

use super::{Linked, STUDIO, TOKEN};
use crate::{assert_mentions, command_line::on_terminal, sending};

#[test]
fn the_code_is_shown_everywhere_and_the_machine_connects_once_approved() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, studio, thread, .. } = &linked;
    studio.require_device_approval();

    let status = linked.status();
    let code = &*studio.waiting_devices().remove(0);
    assert_eq!(status["approval"], json!({"verificationCode": code, "machines": ["Ann’s Studio"]}));
    let command = &*format!("t3 auth connect-device approve {code}");
    let error = User::outcome(&mut user.json(&STUDIO)).unwrap_err();
    assert!(error["code"] == "CONNECT_APPROVAL_PENDING" && error["verificationCode"] == code, "{error}");
    for shown in [
        error["message"].clone(),
        status["message"].clone(),
        user.run(&["auth", "unlock"])["message"].clone(),
        user.run(&["service", "status"])["connection"].clone(),
        user.run(&["overview"])["errors"].clone(),
        user.run(&["doctor"])["checks"].clone(),
    ] {
        assert_mentions(&shown.to_string(), &[command]);
    }
    assert_mentions(&on_terminal(user, "auth status"), &[code]);

    user.run(&sending(&format!("anns-studio:{thread}"), "kept", &["--enqueue"]));
    user.run(&["service", "restart"]);
    user.fail(&STUDIO, "CONNECT_APPROVAL_PENDING");
    assert_eq!(studio.waiting_devices(), [code]);

    // No command runs from here on, so nothing but the engine itself tries again.
    studio.approve_device(code);
    eventually("the message arrives", || {
        studio.messages(thread).iter().any(|(_, text)| text.ends_with("\nkept"))
    });
    assert!(!linked.status().to_string().contains(code));
}

#[test]
fn an_approval_outlasts_sessions_restarts_and_sign_ins() {
    let linked = Linked::new(Protocol::Two);
    let Linked { user, studio, .. } = &linked;
    studio.require_device_approval();
    user.fail(&STUDIO, "CONNECT_APPROVAL_PENDING");
    studio.approve_device(&studio.waiting_devices()[0]);
    linked.hears("once approved");

    user.write(&linked.file(), "{}");
    eventually("the sign-out is believed", || linked.names() == ["local"]);
    user.run(&["service", "restart"]);
    linked.save(&format!("raw:{TOKEN}"));
    linked.hears("after a new sign-in");
    assert!(studio.sessions().len() == 2 && studio.waiting_devices().is_empty());
}

#[test]
fn a_machine_that_is_left_out_asks_for_no_approval() {
    let linked = Linked::new(Protocol::Two);
    linked.studio.require_device_approval();
    assert!(linked.status()["approval"].is_object());
    linked.user.run(&["exclude", "anns-studio"]);
    assert!(linked.status()["approval"].is_null());
}
