//! Signals, from each kind of sender.

use std::time::Duration;

use ackline::{Context, Failure, Handler, NewJob, Reason, State};
use serde_json::{Value, json};

use super::with_leaves;
use crate::api::Api;
use crate::support::{QUEUE, Rig, assert_has, until};

/// Times out once, and then takes as many signals as the payload says.
async fn collect(count: usize, context: Context) -> Result<Vec<Value>, Failure> {
    let workflow = context.workflow();
    let never = workflow.wait_for_signal_within("never", Duration::from_millis(20)).await?;
    let mut payloads = vec![never.unwrap_or(json!("timed out"))];
    for _ in 0..count {
        payloads.push(workflow.wait_for_signal("go").await?);
    }
    Ok(payloads)
}

#[tokio::test]
async fn each_signal_ends_one_wait_whoever_sends_it_and_however_early() {
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    let signal = [("ackline.signal", "go"), ("ackline.job", "w"), ("by", "xadd")];
    let early = rig.xadd(&signal).await;
    rig.wait_total("snoozed", 1).await;
    rig.xadd(&[("id", "w"), ("payload", "4")]).await;
    assert_eq!(rig.success(&early, 1).await, json!({ "delivered": true }));
    until("the second wait", async || {
        let why = rig.admin.explain(QUEUE, "w").await.unwrap();
        why.reason == Reason::Signal && why.text == "It waits for the signal \"go #2\"."
    })
    .await;

    let sent = rig.run("job signal q w go yes --json").await.ok().json();
    rig.success(sent["id"].as_str().unwrap(), 1).await;
    let api = Api::start(&rig, "").await;
    for status in [201, 200] {
        api.expect(status, "POST jobs/w/signals", r#"{"name":"go","id":"once","payload":1.50}"#)
            .await;
        rig.success("once", 1).await;
    }
    assert_eq!(api.expect(400, "POST jobs/w/signals", r#"{"name":""}"#).await["field"], "name");
    rig.wait_state("w", State::Suspended).await;
    rig.client.enqueue(QUEUE, NewJob::signal("w", "go", &[1])).await.unwrap();
    rig.success("w", 1).await;
    assert_has(rig.result("w").await.unwrap(), r#"["timed out",{"by":"xadd"},"yes",1.5,[1]]"#);

    assert_eq!(rig.success(&rig.xadd(&signal).await, 1).await, json!({ "delivered": false }));
    rig.run("job signal q w go").await.failed(1, "job w has already ended as succeeded");
    api.expect(409, "POST jobs/w/signals", r#"{"name":"go"}"#).await;
    assert_has(rig.death(&rig.xadd(&signal[..1]).await).await, "a signal needs both");
    rig.audit_workflows().await;
}

#[tokio::test]
async fn signals_that_race_with_the_suspension_resume_each_workflow() {
    let rig = Rig::start().await;
    for _ in 0..2 {
        rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    }
    let ids = rig.xadd_all(vec![vec![("payload", "2".to_owned())]; 100]).await;
    let signal =
        |id: &String| vec![("ackline.signal", "go".to_owned()), ("ackline.job", id.clone())];
    for _ in 0..2 {
        rig.xadd_all(ids.iter().map(signal)).await;
    }
    let outcomes = rig.audit_first_attempts().await;
    assert!(outcomes[..100].iter().all(|it| it["output"] == json!(["timed out", {}, {}])));
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_signal_that_waits_never_reaches_a_later_job_with_the_id() {
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    rig.xadd(&[("id", "w"), ("key", "acme"), ("payload", "1")]).await;
    rig.wait_state("w", State::Suspended).await;
    rig.run("queue pause q").await.ok();
    let signal = |payload| [("ackline.signal", "go"), ("ackline.job", "w"), ("payload", payload)];
    let stale = rig.xadd(&signal("for acme")).await;
    rig.run("job cancel q w").await.ok();
    rig.xadd(&[("id", "w"), ("key", "zeta"), ("payload", "1")]).await;
    rig.run("queue resume q").await.ok();
    assert_eq!(rig.success(&stale, 1).await, json!({ "delivered": false }));
    rig.xadd(&signal("for zeta")).await;
    assert_eq!(rig.success("w", 1).await, json!(["timed out", "for zeta"]));
}
