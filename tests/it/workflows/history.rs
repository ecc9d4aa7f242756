//! What is kept of a finished workflow.

use ackline::{State, StepState};
use serde_json::json;

use super::script::World;
use crate::support::{QUEUE, Rig, assert_has, until};

fn order() -> String {
    let child = json!([{ "step": "label", "value": "a private result" }]);
    let ship = json!({ "step": "ship", "value": "ship", "fails": 1, "catch": [] });
    let pack = json!({ "call": "pack", "type": "script", "payload": child });
    json!([ship, pack, { "first": "decision", "signals": ["go"], "sleeps": { "late": 0.03 } }])
        .to_string()
}

#[tokio::test]
async fn a_finished_workflow_keeps_its_tree_and_timeline_without_results_as_long_as_its_outcome() {
    let rig = Rig::start().await;
    rig.embed(World::default().handlers(), |worker| worker);
    rig.xadd(&[("id", "w"), ("payload", &order())]).await;
    rig.success("w", 1).await;
    let steps = rig.admin.workflow(QUEUE, "w").await.unwrap().unwrap().steps;
    let states = [
        ("ship", StepState::Failed),
        ("pack", StepState::Succeeded),
        ("decision", StepState::Succeeded),
    ];
    assert!(steps.iter().map(|it| (&*it.name, it.state)).eq(states), "{steps:?}");
    assert!(steps.iter().map(|it| it.started_at.as_ref().unwrap()).is_sorted());
    assert!(steps[2].duration_ms >= Some(30) && steps[2].winner.as_deref() == Some("late"));
    assert_eq!(steps[1].children[0].workflow.as_ref().unwrap().steps[0].name, "label");
    assert_has(rig.run("job show q w").await.ok().stdout, "declined ship");

    let child = steps[1].children[0].id.as_ref().unwrap();
    let kept: Vec<String> = rig.redis(("HVALS", format!("ackline:{{q}}:journal:{child}"))).await;
    assert!(!kept.concat().contains("private"), "{kept:?}");
    let journal =
        format!("ackline:{{q}}:journal:{}", rig.outcome("w").await["entry_id"].as_str().unwrap());
    assert!((3_000_000..=3_600_000).contains(&rig.redis::<i64>(("PTTL", &journal)).await));
    rig.run("job export q w").await.failed(1, "does not have keep_payloads");
    rig.admin.delete(QUEUE, "w").await.unwrap();
    assert!(!rig.redis::<bool>(("EXISTS", journal)).await);
}

#[tokio::test]
async fn finished_workflows_stay_within_max_history_and_can_be_exported_with_their_payloads() {
    let (rig, world) = (Rig::start().await, World::default());
    rig.embed(world.handlers(), |worker| worker.max_history(20_000).keep_payloads(true));
    let mut ids = Vec::new();
    for _ in 0..20 {
        ids.push(rig.xadd(&[("payload", &order())]).await);
        rig.success(&ids[ids.len() - 1], 1).await;
    }
    assert!(rig.admin.workflow(QUEUE, &ids[0]).await.unwrap().is_none());
    let export = rig.admin.export_workflow(QUEUE, &ids[19]).await.unwrap();
    ackline::testing::Kit::new().replay(&world.handlers(), &export).await.unwrap();
}

#[tokio::test]
async fn a_cancelled_workflow_shows_where_it_was() {
    let rig = Rig::start().await;
    let jobs = vec![json!({ "type": "echo", "payload": 0 }); 2500];
    let id = rig
        .start_script(&World::default(), json!([{ "call_all": "all", "queue": "b", "jobs": jobs }]))
        .await;
    rig.wait_state(&id, State::Suspended).await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    until("the children", async || rig.admin.counts("b").await.unwrap().total("cancelled") == 2500)
        .await;
    rig.audit_workflows().await;
    let step = rig.admin.workflow(QUEUE, &id).await.unwrap().unwrap().steps.remove(0);
    assert_eq!(
        (step.state, step.size, step.children[4].state),
        (StepState::Cancelled, 2500, Some(State::Cancelled))
    );
}
