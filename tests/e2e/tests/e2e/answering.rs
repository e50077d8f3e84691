//! The inbox, approvals and questions, and what agents may not do.

use std::time::Duration;

use serde_json::json;
use t3_sim::{NewThread, Protocol};
use t3threads_e2e::{Lines, Mcp, User, eventually};

use crate::{Scene, assert_mentions, column};

fn last_reply(scene: &Scene, thread: &str) -> String {
    scene.user.run(&["wait", thread])["threads"][0]["reply"].as_str().unwrap().into()
}

#[test]
fn the_inbox_lists_the_most_urgent_first_until_each_is_handled() {
    for scene in Scene::on_both_protocols() {
        let Scene { user, t3, .. } = &scene;
        scene.thread("history");
        user.run(&["list"]);
        let [done, snoozed, failed, question, approval] =
            ["done", "snoozed", "failed", "question", "approval"].map(|title| scene.thread(title));
        let plan = scene.planning_thread();
        t3.snooze(&snoozed, Duration::from_secs(3600));
        for (thread, cue) in
            [(&failed, "FAIL"), (&plan, "PLAN"), (&question, "QUESTION"), (&approval, "APPROVAL")]
        {
            t3.send(thread, cue);
        }
        let titles = || column(&user.run(&["inbox"])["items"], "title");
        eventually("all are listed", || titles() == ["approval", "question", "plan", "failed", "done"]);
        let items = &user.run(&["inbox"])["items"];
        assert_eq!(
            (&items[0]["request"]["kind"], &items[1]["request"]["questions"][0]["id"]),
            (&json!("command"), &json!("database"))
        );

        assert_mentions(&user.fail(&["approve", &question], "INVALID_ARGUMENT"), &["respond"]);
        assert_mentions(
            &user.fail(&["respond", &approval, "--answer", "x=y"], "INVALID_ARGUMENT"),
            &["approve"],
        );
        user.fail(&["approve", &approval, "--request", "another"], "REQUEST_NOT_FOUND");
        user.run(&[
            "approve",
            &approval,
            "--decision",
            "decline",
            "--request",
            items[0]["request"]["id"].as_str().unwrap(),
        ]);
        assert_mentions(&user.fail(&["approve", &approval], "REQUEST_NOT_FOUND"), &["already been answered"]);
        user.run(&["respond", &question, "--answer", "Database=postgres"]);
        user.run(&["approve", &plan]);
        assert_mentions(&last_reply(&scene, &approval), &["decline"]);
        assert_mentions(&last_reply(&scene, &question), &["Postgres"]);
        last_reply(&scene, &plan);
        assert!(
            t3.row(&plan)["interactionMode"] == "default"
                && t3.row(&plan)["hasActionableProposedPlan"] == false
        );

        for thread in [&done, &failed, &approval, &question, &plan] {
            assert!(user.run(&["dismiss", thread])["dismissed"].is_string());
        }
        user.kill_engine();
        assert_eq!(titles(), [""; 0]);
        t3.send(&failed, "FAIL");
        eventually("a new failure is listed", || titles() == ["failed"]);
    }
}

#[test]
fn a_plan_that_is_still_open_outside_plan_mode_is_not_approved() {
    let scene = Scene::new(Protocol::One);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.planning_thread();
    user.run(&crate::sending(&thread, "PLAN", &["--wait"]));
    user.run(&["manage", &thread, "--action", "mode", "--mode", "default"]);
    assert_eq!(t3.row(&thread)["hasActionableProposedPlan"], true);
    user.fail(&["approve", &thread], "REQUEST_NOT_FOUND");
}

#[test]
fn an_approval_that_was_abandoned_before_its_receipt_can_be_given_again() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let thread = scene.thread("work");
    t3.send(&thread, "APPROVAL");
    scene.reaches(&thread, "running/approval");
    t3.faults(|faults| faults.commands_to_drop = usize::MAX);
    t3.clear_requests();
    let abandoned = Lines::spawn(&mut user.json(&["approve", &thread]));
    eventually("it is sent", || t3.requests().iter().any(|request| request.contains("dispatchCommand")));
    drop(abandoned);
    let outcome = || User::outcome(&mut user.json(&["approve", &thread, "--dry-run"]));
    eventually("the engine has let go of it", || {
        t3.clear_requests();
        std::thread::sleep(Duration::from_millis(500));
        outcome().is_ok() && t3.requests().iter().all(|request| !request.contains("dispatchCommand"))
    });
    t3.faults(|faults| faults.commands_to_drop = 0);
    user.run(&["approve", &thread]);
    assert_mentions(&last_reply(&scene, &thread), &["accept"]);
}

#[test]
fn a_request_that_died_with_its_server_says_so() {
    for scene in Scene::on_both_protocols() {
        let thread = scene.thread("work");
        scene.t3.send(&thread, "APPROVAL");
        scene.reaches(&thread, "running/approval");
        scene.t3.restart();
        eventually("the turn has ended", || scene.user.run(&["show", &thread])["status"] != "running");
        assert_mentions(
            &scene.user.fail(&["approve", &thread], "REQUEST_NOT_FOUND"),
            &["turn has ended", "Nothing was sent"],
        );
        // Protocol 1 keeps its flag up through the next turn.
        let answered = scene.send(&thread, "HOLD=0.5", &["--wait"]);
        assert_eq!(
            (&answered["threadStatus"], &answered["attention"]),
            (&json!("completed"), &json!("done"))
        );
    }
}

#[test]
fn with_several_requests_open_the_id_is_required_and_the_answer_goes_to_the_subagent() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, project } = &scene;
    let parent = scene.thread("parent");
    let children = [(); 2].map(|()| {
        t3.add_thread_with(NewThread {
            project: project.clone(),
            title: "child".into(),
            subagent_of: Some(parent.clone()),
            ..Default::default()
        })
    });
    children.iter().for_each(|child| t3.send(child, "APPROVAL"));
    eventually("both ask", || user.run(&["show", &parent])["otherRequests"].is_array());
    user.fail(&["approve", &parent], "AMBIGUOUS_REQUEST");
    let second = &user.run(&["show", &parent])["otherRequests"][0];
    assert_eq!(
        user.run(&["approve", &parent, "--request", second["id"].as_str().unwrap()])["ref"],
        second["subagent"]
    );
}

#[test]
fn what_is_the_users_is_refused_to_agents_unless_the_configuration_allows_it() {
    let scene = Scene::new(Protocol::Two);
    let Scene { user, t3, .. } = &scene;
    let (agent, thread) = (scene.busy_thread("agent"), scene.thread("work"));
    t3.send(&thread, "APPROVAL");
    scene.reaches(&thread, "running/approval");
    std::fs::create_dir_all(user.path("code/shop")).unwrap();
    let plan = scene.planning_thread();
    t3.send(&plan, "PLAN");
    scene.reaches(&plan, "completed/plan");
    let reserved: [&[&str]; 5] = [
        &["dismiss", &thread],
        &["manage", &plan, "--action", "mode", "--mode", "default"],
        &["approve", &thread],
        &["manage", &thread, "--action", "delete", "--yes"],
        &["manage", &thread, "--action", "permission", "--permission", "full-access"],
    ];
    for arguments in reserved {
        let named = User::outcome(user.json(arguments).env("T3CODE_THREAD_ID", &agent));
        let unnamed =
            User::outcome(user.json(arguments).env("CLAUDECODE", "1").current_dir(user.path("code/shop")));
        assert_eq!([&named.unwrap_err()["code"], &unnamed.unwrap_err()["code"]], ["USER_ONLY"; 2]);
    }
    let mut mcp = Mcp::connect(user);
    let offered = |mcp: &mut Mcp| {
        let tools = mcp.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
        let manage = tools.iter().find(|tool| tool["name"] == "manage").unwrap();
        assert_eq!(
            manage["annotations"],
            json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": false})
        );
        (
            tools.iter().any(|tool| tool["name"] == "approve"),
            manage["inputSchema"]["properties"]["action"].to_string().contains("delete"),
        )
    };
    assert_eq!(offered(&mut mcp), (false, false));
    assert_eq!(mcp.call("approve", json!({"thread": thread})).unwrap_err()["code"], "USER_ONLY");
    let misspelt = json!({"thread": agent, "externalCaller": "bot", "prompt": "x", "dry_run": true});
    assert_eq!(mcp.call("send", misspelt).unwrap_err()["code"], "INVALID_ARGUMENT");
    assert!(t3.requests().iter().all(|request| !request.contains("dispatchCommand")));

    user.run(&["dismiss", &thread]);
    assert_eq!(
        mcp.call("wait", json!({"threads": [thread]})).unwrap()["threads"][0]["attention"],
        "approval"
    );

    user.write(&user.config(), r#"{"agents": {"allow": ["approve"]}}"#);
    assert_eq!(offered(&mut mcp), (true, false));
    assert_eq!(mcp.call("approve", json!({"thread": thread})).unwrap()["status"], "accepted");
}
