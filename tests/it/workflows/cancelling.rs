//! Cancelling a workflow, and its clean-up.

use std::time::Duration;

use ackline::testing::Kit;
use ackline::{Cancellation, Context, Failure, Handler, Running, State};
use serde_json::{Value, json};

use super::script::{World, script};
use super::with_leaves;
use crate::support::{QUEUE, Rig, assert_has, until};

fn step(name: &str) -> Value {
    json!({ "step": name, "value": name })
}

#[tokio::test]
async fn no_step_and_no_child_starts_after_a_cancel() {
    let rig = Rig::start().await;
    let call = json!({ "call": "ship", "type": "script", "payload": [step("ship")] });
    let world = World::default();
    rig.embed(world.handlers(), |worker| worker);
    for (round, next) in [step("ship"), call].into_iter().enumerate() {
        world.deploy(Value::Null);
        let ops = json!([{ "step": "charge", "value": "charge", "until_deploy": true }, next]);
        let id = rig.xadd(&[("payload", &ops.to_string())]).await;
        until("the step", async || world.notes().len() > round).await;
        assert_eq!(rig.admin.cancel(QUEUE, &id).await.unwrap(), Cancellation::Stopping);
        world.deploy(json!([]));
        assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    }
    rig.audit().await;
    assert_eq!(world.notes(), ["charge", "charge"]);
}

#[tokio::test]
async fn a_cancel_during_a_step_cleans_up_what_that_step_has_done() {
    let (rig, world) = (Rig::start().await, World::default());
    let charge = json!({ "step": "charge", "value": "charge", "until_deploy": true });
    let id = rig
        .start_script(&world, json!([charge, { "on_cancel": [step("refund")] }, step("ship")]))
        .await;
    until("the step", async || !world.notes().is_empty()).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    world.deploy(json!([]));
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_eq!(world.notes(), ["charge", "refund"]);
}

#[tokio::test]
async fn clean_ups_run_last_first_after_the_children_have_ended_and_outlast_a_second_cancel_and_expiry()
 {
    let (rig, world) = (Rig::start().await, World::default());
    let child = json!([{ "on_cancel": [step("unpack")] }, { "signal": "never" }]);
    let ops = json!([
        { "on_cancel": [{ "signal": "go" }, { "call": "refund", "type": "script", "payload": [step("refund")] }] },
        { "on_cancel": [{ "step": "release", "value": "release", "fails": 1 }] },
        { "call": "pack", "type": "script", "payload": child },
        { "on_cancel": [step("never registered")] },
    ]);
    rig.embed(world.handlers(), |worker| worker);
    let id = rig.xadd(&[("payload", &ops.to_string()), ("expires_in", "1h")]).await;
    until("both to wait", async || rig.counts().await.suspended == 2).await;
    assert_eq!(rig.admin.cancel(QUEUE, &id).await.unwrap(), Cancellation::Stopping);
    until("the wait", async || {
        rig.admin.explain(QUEUE, &id).await.unwrap().text.contains("\"go\"")
    })
    .await;
    assert_eq!(rig.admin.cancel(QUEUE, &id).await.unwrap(), Cancellation::Stopping);
    let deadline = ("ZSCORE", "ackline:{q}:timers", format!("deadline:{id}"));
    assert_eq!(rig.redis::<Option<u64>>(deadline).await, None);
    rig.signal(&id, "go").await;
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_eq!(world.notes(), ["unpack", "release", "release", "refund"]);
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_clean_up_that_fails_is_dead_and_goes_on_when_it_is_retried() {
    let (rig, world) = (Rig::start().await, World::default());
    let refund = json!({ "step": "refund", "value": "refund", "fails": 1, "max_attempts": 1 });
    let id = rig
        .start_script(&world, json!([{ "on_cancel": [refund] }, { "signal": "go" }, step("ship")]))
        .await;
    rig.wait_state(&id, State::Suspended).await;
    rig.admin.clear_queue(QUEUE, Running::Leave, drop).await.unwrap();
    assert_has(rig.death(&id).await, "declined refund");
    rig.signal(&id, "go").await;
    rig.admin.retry(QUEUE, &id).await.unwrap();
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_eq!(world.notes(), ["refund", "refund"]);
}

#[tokio::test]
async fn a_queue_is_not_deleted_under_a_workflow_that_has_to_clean_up() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.xadd(&[("payload", &json!([{ "on_cancel": [] }, { "signal": "go" }]).to_string())]).await;
    let worker = ackline::Worker::new(rig.server.url(), world.handlers()).queue(QUEUE);
    worker.stop_when_empty(true).run().await.unwrap();
    let refusal = rig.admin.delete_queue(QUEUE, Running::Leave, drop).await.unwrap_err();
    assert_has(refusal.to_string(), "1 job must first clean up");
    rig.admin.delete_queue(QUEUE, Running::Cancel, drop).await.unwrap();
}

#[tokio::test]
async fn a_workflow_that_asks_for_a_final_run_still_cleans_up() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(world.handlers(), |worker| worker);
    let ops = json!([step("charge"), { "on_cancel": [step("refund")] }, { "signal": "go" }]);
    let id = rig.xadd(&[("payload", &ops.to_string()), ("ackline.final_run", "cancel")]).await;
    rig.wait_state(&id, State::Suspended).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    rig.wait_state(&id, State::Cancelled).await;
    assert_eq!(world.notes(), ["charge", "refund"]);
}

#[tokio::test]
async fn the_kit_runs_a_clean_up_too() {
    let (kit, world) = (Kit::new(), World::default());
    let ops = json!([step("charge"), { "on_cancel": [step("refund")] }, { "signal": "go" }]);
    kit.client().enqueue(QUEUE, script(ops).id("w")).await.unwrap();
    assert!(kit.drain(&world.handlers(), QUEUE).await.unwrap().is_empty());
    kit.cancel(QUEUE, "w").unwrap();
    assert_eq!(kit.drain(&world.handlers(), QUEUE).await.unwrap()[0].state, State::Cancelled);
    assert_eq!(world.notes(), ["charge", "refund"]);
}

#[tokio::test]
async fn a_cancel_during_the_last_step_cleans_up_that_run_whether_it_continues_as_new_or_dies() {
    let next = json!({ "continue_as_new": [{ "on_cancel": [step("the next refund")] }, step("the next charge")] });
    for fails in [0, 1] {
        let (rig, world) = (Rig::start().await, World::default());
        let charge = json!({ "step": "charge", "value": "charge", "until_deploy": true, "fails": fails, "max_attempts": 1 });
        let id = rig
            .start_script(&world, json!([{ "on_cancel": [step("refund")] }, charge, next]))
            .await;
        until("the step", async || !world.notes().is_empty()).await;
        rig.admin.cancel(QUEUE, &id).await.unwrap();
        world.deploy(json!([]));
        assert_eq!(rig.outcome(&id).await["state"], "cancelled");
        assert_eq!(world.notes(), ["charge", "refund"]);
    }
}

#[tokio::test]
async fn a_cancel_does_not_change_what_has_come_first() {
    let (rig, world) = (Rig::start().await, World::default());
    let first = json!({ "first": "decision", "queue": "b", "signals": ["reject"], "jobs": { "auto": { "type": "echo", "payload": 1 } } });
    let id = rig.start_script(&world, json!([{ "on_cancel": [step("refund")] }, first])).await;
    rig.wait_state(&id, State::Suspended).await;
    rig.admin.pause(QUEUE).await.unwrap();
    rig.signal(&id, "reject").await;
    rig.let_pass(2).await;
    ackline::Worker::new(rig.server.url(), world.handlers())
        .queue("b")
        .stop_when_empty(true)
        .run()
        .await
        .unwrap();
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    rig.admin.resume(QUEUE).await.unwrap();
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_eq!(world.notes(), ["refund"]);
}

#[tokio::test]
async fn a_childs_failed_clean_up_can_be_retried_after_its_parent_has_ended() {
    let (rig, world) = (Rig::start().await, World::default());
    let refund = json!({ "step": "refund", "value": "refund", "fails": 1, "max_attempts": 1 });
    let call = json!({ "call": "pay", "type": "script", "payload": [{ "on_cancel": [refund] }, { "signal": "go" }] });
    let id = rig.start_script(&world, json!([{ "on_cancel": [] }, call])).await;
    until("both to wait", async || rig.counts().await.suspended == 2).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_has(rig.run("dead retry q --all").await.stdout, "Retried 1 job");
    rig.wait_total("cancelled", 2).await;
    assert_eq!(world.notes(), ["refund", "refund"]);
}

#[tokio::test]
async fn a_passing_error_before_the_clean_up_is_known_uses_an_attempt() {
    async fn workflow(world: World, (): (), context: Context) -> Result<Vec<Value>, Failure> {
        if world.note("run") == 2 {
            return Err(Failure::retry_in(Duration::ZERO, "connection refused"));
        }
        world.run(json!([{ "on_cancel": [step("refund")] }, { "signal": "go" }]), context).await
    }
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(with_leaves(Handler::with_state(world.clone(), workflow)), |worker| worker);
    let id = rig.xadd(&[("payload", "null")]).await;
    rig.wait_state(&id, State::Suspended).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    assert_eq!(rig.outcome(&id).await["state"], "cancelled");
    assert_eq!(world.notes(), ["run", "run", "run", "refund"]);
}
