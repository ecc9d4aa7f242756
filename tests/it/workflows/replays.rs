//! A replay takes the same path, or the job is dead.

use ackline::testing::Kit;
use ackline::{State, StepState};
use serde_json::{Value, json};

use super::script::World;
use crate::support::{QUEUE, Rig, assert_has, until};

fn step(name: &str) -> Value {
    json!({ "step": name, "value": name })
}

fn echo(payload: Value) -> Value {
    json!({ "type": "echo", "payload": payload })
}

/// Runs `before` up to a wait, and goes on with `after`.
async fn change_under_it(rig: &Rig, world: &World, before: Value, after: Value) -> String {
    world.deploy(before);
    let id = rig.xadd(&[("payload", r#"[{"load":1},{"signal":"go"}]"#)]).await;
    until("the wait", async || {
        let steps = rig.admin.workflow(QUEUE, &id).await.unwrap().map(|it| it.steps);
        steps.is_some_and(|steps| steps.iter().any(|step| step.name == "go"))
    })
    .await;
    world.deploy(after);
    rig.signal(&id, "go").await;
    id
}

#[tokio::test]
async fn branches_that_share_names_keep_their_own_results() {
    let (rig, world) = (Rig::start().await, World::default());
    let branch = |customer: &str, ms: u32| json!([{ "step": "render", "value": customer, "ms": ms }, { "step": "upload", "value": format!("{customer}.pdf") }]);
    let ops = json!([{ "all": [branch("ada", 60), branch("bob", 0)] }, { "sleep": "nap", "seconds": 0.02 }]);
    let id = rig.start_script(&world, ops).await;
    assert_eq!(rig.success(&id, 1).await[0], json!([["ada", "ada.pdf"], ["bob", "bob.pdf"]]));
    assert_eq!(world.notes().len(), 4);
}

#[tokio::test]
async fn branches_that_share_names_and_wait_outside_steps_are_dead_and_a_plain_loop_is_not() {
    let (rig, world) = (Rig::start().await, World::default());
    let branch = |name: &str, ms: u32| json!([step(name), { "pause": ms }, { "step": "upload", "value": name }]);
    let id = rig
        .start_script(&world, json!([{ "all": [branch("ada", 400), branch("bob", 200)] }]))
        .await;
    assert_has(rig.death(&id).await, r#"the step "upload" is used by parallel branches"#);
    let (pause, nap) = (json!({ "pause": 5 }), json!({ "sleep": "nap", "seconds": 0.02 }));
    let ops =
        json!([{ "all": [[step("a")], [step("b")]] }, pause, step("c"), pause, step("c"), nap]);
    rig.success(&rig.xadd(&[("payload", &ops.to_string())]).await, 1).await;
}

#[tokio::test]
async fn a_failure_that_the_workflow_went_on_from_is_replayed_and_any_other_is_retried() {
    let (rig, world) = (Rig::start().await, World::default());
    let refund = json!([step("refund"), { "sleep": "nap", "seconds": 0.02 }]);
    let ship = json!({ "step": "ship", "value": "ship", "fails": 1, "catch": refund });
    let id = rig
        .start_script(&world, json!([ship, { "step": "mail", "value": "mail", "fails": 1 }]))
        .await;
    let output = rig.success(&id, 2).await;
    assert_eq!(output, json!([{ "caught": "declined ship", "then": ["refund", null] }, "mail"]));
    assert_eq!(world.notes(), ["ship", "refund", "mail", "mail"]);
}

#[tokio::test]
async fn a_steps_own_retries_spend_no_attempt_and_start_afresh_when_the_dead_job_is_retried() {
    let (rig, world) = (Rig::start().await, World::default());
    let flaky = |name: &str, fails: u32| json!({ "step": name, "value": name, "fails": fails, "max_attempts": 3 });
    let id = rig.start_script(&world, json!([flaky("a", 2), flaky("b", 5)])).await;
    assert_has(rig.death(&id).await, "declined b");
    assert_eq!(
        (world.notes().join(""), &rig.outcome(&id).await["attempts"]),
        ("aaabbb".to_owned(), &json!(1))
    );
    rig.admin.retry(QUEUE, &id).await.unwrap();
    assert_eq!(rig.success(&id, 1).await, json!(["a", "b"]));
    let steps = rig.admin.workflow(QUEUE, &id).await.unwrap().unwrap().steps;
    assert!(
        steps.iter().map(|it| (it.state, it.attempts)).eq([(StepState::Succeeded, Some(3)); 2])
    );
}

#[tokio::test]
async fn the_first_winner_of_a_race_stays_the_winner() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(world.handlers(), |worker| worker);
    let (ship, refund) = (json!([step("ship")]), json!([step("refund")]));
    let race = json!({ "race": [[{ "signal": "approve" }], [{ "signal": "reject" }]], "then": [ship, refund] });
    let first = json!({ "first": "decision", "signals": ["approve", "reject"], "then": { "approve": ship, "reject": refund } });
    for (round, op) in [race, first].into_iter().enumerate() {
        let id = rig
            .xadd(&[(
                "payload",
                &json!([op, { "signal": "go" }, { "signal": "approve" }]).to_string(),
            )])
            .await;
        rig.signal(&id, "reject").await;
        until("the refund", async || world.notes().len() > round).await;
        for name in ["approve", "go"] {
            rig.signal(&id, name).await;
        }
        let output = rig.success(&id, 1).await;
        assert_eq!(
            (&output[0]["then"], &output[2]),
            (&json!(["refund"]), &json!({ "payload": "approve" }))
        );
    }
    assert_eq!(world.notes(), ["refund", "refund"]);
}

#[tokio::test]
async fn the_children_that_lose_a_wait_for_the_first_are_cancelled() {
    let (rig, world) = (Rig::start().await, World::default());
    let hang = json!({ "type": "hang", "payload": 0 });
    let ops = json!([
        { "first": "quote", "jobs": { "slow": hang, "quick": echo(json!(7)) }, "sleeps": { "late": 3600 } },
        { "first": "quote", "jobs": { "slow": hang }, "sleeps": { "late": 0.05 } },
        { "signal": "go" },
    ]);
    let id = rig.start_script(&world, ops).await;
    rig.wait_total("cancelled", 2).await;
    rig.signal(&id, "go").await;
    let output = rig.success(&id, 1).await;
    assert_eq!(
        [&output[0]["name"], &output[0]["value"], &output[1]["name"]],
        [&json!("quick"), &json!(7), &json!("late")]
    );
}

#[tokio::test]
async fn children_that_were_reordered_or_hold_a_timestamp_keep_their_outputs() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(world.handlers(), |worker| worker);
    let now = rig.now().await;
    let bill = |names: [&str; 3], at: u64| json!([{ "call_all": "bill", "jobs": names.map(|it| echo(json!([it, at]))) }]);
    let id =
        change_under_it(&rig, &world, bill(["a", "b", "c"], now), bill(["c", "a", "b"], now + 9))
            .await;
    assert_eq!(rig.success(&id, 1).await[0][0], json!([["c", now], ["a", now], ["b", now]]));
    let id =
        change_under_it(&rig, &world, bill(["a", "b", "c"], now), bill(["a", "x", "c"], now)).await;
    assert_has(rig.death(&id).await, r#"the call "bill" has another job at place 2"#);
}

#[tokio::test]
async fn changed_code_makes_the_workflow_dead_and_a_rollback_lets_it_finish() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(world.handlers(), |worker| worker);
    let call = json!({ "call": "ship", "type": "echo", "payload": 1 });
    for after in [json!([call]), json!([step("refund")]), json!([])] {
        let id = change_under_it(&rig, &world, json!([step("ship")]), after).await;
        assert_has(
            rig.death(&id).await,
            r#"left its path: an earlier run came to the step "ship""#,
        );
        world.deploy(json!([step("ship")]));
        rig.admin.retry(QUEUE, &id).await.unwrap();
        rig.success(&id, 1).await;
    }
    assert_eq!(world.notes(), ["ship"; 3]);
}

#[tokio::test]
async fn a_patch_tells_old_workflows_from_new_ones_and_an_export_shows_whether_code_is_safe() {
    let (rig, world) = (Rig::start().await, World::default());
    let call = json!({ "call": "pack", "type": "echo", "payload": 1 });
    let old = json!([step("ship"), call, { "signal": "go" }]);
    let patched = json!([{ "patched": "insure", "new": [step("insure")], "old": [] }, old[0], old[1], old[2]]);
    world.deploy(old.clone());
    let id = rig.start_script(&world, json!([{ "load": 1 }])).await;
    until("the wait", async || {
        rig.admin.explain(QUEUE, &id).await.unwrap().text.contains("signal")
    })
    .await;
    let export = rig.run(&format!("job export q {id}")).await.ok().stdout;
    let replay = async |code: &Value| {
        let offline = World::default();
        offline.deploy(code.clone());
        let result = Kit::new().replay(&offline.handlers(), &export).await;
        assert!(offline.notes().is_empty());
        result
    };
    replay(&old).await.unwrap();
    replay(&patched).await.unwrap();
    let error = replay(&json!([step("insure"), old[0], old[1], old[2]])).await.unwrap_err();
    assert_has(error.to_string(), r#"comes to the step "insure" instead"#);
    assert_has(
        replay(&json!([old[0]])).await.unwrap_err().to_string(),
        r#"came to the call "pack""#,
    );

    world.deploy(patched);
    let new = rig.xadd(&[("payload", r#"[{"load":1}]"#)]).await;
    for (id, taken) in [(&id, json!([])), (&new, json!(["insure"]))] {
        rig.signal(id, "go").await;
        assert_eq!(rig.success(id, 1).await[0][0], taken);
    }
    assert_eq!(world.notes(), ["ship", "insure", "ship"]);
}

#[tokio::test]
async fn a_dead_child_can_be_retried_until_its_workflow_goes_on_without_it() {
    let (rig, world) = (Rig::start().await, World::default());
    let caught =
        json!([{ "call": "ship", "type": "doomed", "payload": 0, "catch": [{ "signal": "go" }] }]);
    let id = rig.start_script(&world, caught).await;
    until("the wait", async || {
        rig.admin.explain(QUEUE, &id).await.unwrap().text.contains("signal")
    })
    .await;
    let child = rig.wait_child(&id, "ship", State::Dead).await.id.unwrap();
    assert_has(rig.admin.retry(QUEUE, &child).await.unwrap_err().to_string(), "given up on it");

    let flaky = json!([{ "step": "ship", "value": "ship", "fails": 1, "max_attempts": 1 }]);
    let id = rig
        .xadd(&[(
            "payload",
            &json!([{ "call": "ship", "type": "script", "payload": flaky }]).to_string(),
        )])
        .await;
    rig.death(&id).await;
    let child = rig.wait_child(&id, "ship", State::Dead).await.id.unwrap();
    rig.admin.retry_dead(QUEUE, &[&child, &id]).await.unwrap();
    assert_eq!(rig.success(&id, 1).await, json!([["ship"]]));
}

#[tokio::test]
async fn a_snooze_from_a_step_is_not_stored_as_its_failure() {
    let (rig, world) = (Rig::start().await, World::default());
    let charge =
        json!({ "step": "charge", "value": "charge", "snoozes": true, "catch": [step("audit")] });
    assert_eq!(
        rig.success(&rig.start_script(&world, json!([charge])).await, 1).await,
        json!(["charge"])
    );
    assert_eq!(
        (world.notes().join(" "), rig.total("snoozed").await),
        ("charge charge".to_owned(), 1)
    );
}

#[tokio::test]
async fn a_patch_is_taken_by_new_branches_and_not_by_a_step_that_is_between_its_retries() {
    let (rig, world) = (Rig::start().await, World::default());
    let patched = |new: Value, old: Value| json!({ "patched": "vat", "new": [new], "old": [old] });
    let branch = json!([step("render"), patched(step("new"), step("old"))]);
    let id = rig.start_script(&world, json!([{ "all": [branch, branch] }])).await;
    assert_eq!(rig.success(&id, 1).await, json!([[["render", ["new"]], ["render", ["new"]]]]));

    let charge = json!({ "step": "charge", "value": "charge", "fails": 2, "max_attempts": 2 });
    world.deploy(json!([charge]));
    let id = rig.xadd(&[("payload", r#"[{"load":1}]"#)]).await;
    rig.death(&id).await;
    world.deploy(json!([patched(step("new charge"), charge)]));
    rig.admin.retry(QUEUE, &id).await.unwrap();
    assert_eq!(rig.success(&id, 1).await, json!([[["charge"]]]));
}
