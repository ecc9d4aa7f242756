//! Workflows under the test kit, with no Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ackline::testing::Kit;
use ackline::{Context, Failure, Handler, NewJob};
use serde_json::{Value, json};

use super::{job, with_leaves};

async fn order((): (), context: Context) -> Result<Value, Failure> {
    let (workflow, year) = (context.workflow(), Duration::from_hours(365 * 24));
    let charged_on = workflow.step("charge", async { Ok(context.attempt()) }).await?;
    if context.attempt() == 1 {
        return Err(Failure::retry("once"));
    }
    workflow.sleep("cool off", year).await;
    let objection: Option<String> = workflow.wait_for_signal_within("objection", year).await?;
    let parts =
        workflow.call_all::<u32>("parts", "other", [job("echo", 1), job("doomed", 2)]).await;
    let approver: String = workflow.wait_for_signal("approved").await?;
    let parts = Vec::from_iter(parts.into_iter().map(Result::ok));
    Ok(json!([charged_on, objection, parts, approver]))
}

#[tokio::test]
async fn the_kit_skips_waits_runs_children_and_goes_on_when_a_signal_comes() {
    let (kit, handlers) = (Kit::new(), with_leaves(Handler::new(order)));
    kit.client().enqueue("orders", job("order", "null").id("o")).await.unwrap();
    assert!(kit.drain(&handlers, "orders").await.unwrap().is_empty());
    kit.client().enqueue("orders", NewJob::signal("o", "approved", "ada")).await.unwrap();
    let outcomes = kit.drain(&handlers, "orders").await.unwrap();
    assert_eq!(outcomes[0].output::<Value>().unwrap(), json!([1, null, [1, null], "ada"]));
    assert_eq!((outcomes.len(), outcomes[0].attempts), (1, 2));
}

#[tokio::test]
async fn a_point_of_a_crash_is_the_same_place_however_slowly_the_code_runs() {
    for pause in [0, 20].map(Duration::from_millis) {
        let mut repeating = Vec::new();
        for point in 1..=8 {
            let (kit, charges) = (Kit::new().crash_at(point), Arc::new(AtomicU32::new(0)));
            let counted = charges.clone();
            let handlers = with_leaves(Handler::new(move |(): (), context: Context| {
                let counted = counted.clone();
                async move {
                    for name in ["reserve", "charge"] {
                        std::thread::sleep(pause);
                        let effect = async { Ok(counted.fetch_add(1, Ordering::Relaxed)) };
                        context.workflow().step(name, effect).await?;
                    }
                    Ok::<_, Failure>(())
                }
            }));
            kit.client().enqueue("orders", job("order", "null")).await.unwrap();
            assert_eq!(kit.drain(&handlers, "orders").await.unwrap().len(), 1);
            assert_eq!(kit.has_crashed(), point <= 7, "{pause:?}, {point}");
            repeating.extend((charges.load(Ordering::Relaxed) > 2).then_some(point));
        }
        assert_eq!(repeating, [3, 5], "{pause:?}");
    }
}
