//! Long loops, and those that never end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ackline::{Context, Failure, Handler, NewJob, State};
use serde_json::json;

use super::script::World;
use super::{job, with_leaves};
use crate::support::{QUEUE, Rig};

#[tokio::test]
async fn a_workflow_continues_as_new_with_its_id_its_signals_and_a_new_idempotency_key() {
    async fn workflow(
        mut seen: Vec<(u32, String)>,
        context: Context,
    ) -> Result<Vec<(u32, String)>, Failure> {
        let workflow = context.workflow();
        let key = workflow.step("key", async { Ok(context.idempotency_key()) }).await?;
        let number = workflow.wait_for_signal("go").await?;
        seen.push((workflow.call("echo", QUEUE, job("echo", json!(number))).await?, key));
        match number {
            0_u32 => Ok(seen),
            _ => workflow.continue_as_new(NewJob::raw(json!(seen).to_string())).await,
        }
    }
    let rig = Rig::start().await;
    rig.xadd(&[("id", "w"), ("payload", "[]")]).await;
    for number in ["2", "1", "0"] {
        rig.xadd(&[("ackline.signal", "go"), ("ackline.job", "w"), ("payload", number)]).await;
    }
    rig.embed(with_leaves(Handler::new(workflow)), |worker| worker);
    let output = rig.success("w", 1).await;
    let key = output[0][1].as_str().unwrap();
    assert_eq!(output, json!([[2, key], [1, format!("{key}-1")], [0, format!("{key}-2")]]));
    assert_eq!(rig.admin.workflow(QUEUE, "w").await.unwrap().unwrap().steps.len(), 3);
    rig.audit_workflows().await;
}

#[tokio::test]
async fn continuing_as_new_cancels_the_children_that_are_left() {
    let (rig, world) = (Rig::start().await, World::default());
    let race = json!([[{ "call": "left", "type": "hang", "payload": 0 }], [{ "sleep": "nap", "seconds": 0.05 }]]);
    let id = rig
        .start_script(
            &world,
            json!([{ "race": race }, { "continue_as_new": [{ "signal": "go" }] }]),
        )
        .await;
    rig.wait_total("cancelled", 1).await;
    rig.wait_state(&id, State::Suspended).await;
    rig.signal(&id, "go").await;
    assert_eq!(rig.success(&id, 1).await, json!([{ "payload": "go" }]));
}

#[tokio::test]
async fn a_long_loop_of_calls_is_rarely_replayed_and_still_ends_with_one_slot() {
    async fn workflow(runs: Arc<AtomicU32>, count: u32, context: Context) -> Result<u32, Failure> {
        runs.fetch_add(1, Ordering::SeqCst);
        let mut sum = 0;
        for number in 0..count {
            sum += context.workflow().call::<u32>("echo", QUEUE, job("echo", number)).await?;
        }
        Ok(sum)
    }
    for (slots, count, most_runs) in [(4, 400, 200), (1, 60, 61)] {
        let (rig, runs) = (Rig::start().await, Arc::new(AtomicU32::new(0)));
        rig.embed(with_leaves(Handler::with_state(runs.clone(), workflow)), |it| {
            it.concurrency(slots)
        });
        let id = rig.xadd(&[("payload", &count.to_string())]).await;
        assert_eq!(rig.success(&id, 1).await, (0..count).sum::<u32>());
        assert!(runs.load(Ordering::SeqCst) <= most_runs, "{runs:?}");
    }
}
