//! Workflows under the test kit, with no Redis.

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
