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
        let body = r#"{"name":"go","id":"once","payload":1.50}"#;
        api.expect(status, "POST jobs/w/signals", body).await;
    }
    assert_eq!(api.expect(400, "POST jobs/w/signals", r#"{"name":""}"#).await["field"], "name");
    rig.wait_state("w", State::Suspended).await;
    rig.client.enqueue(QUEUE, NewJob::signal("w", "go", &[1])).await.unwrap();
    rig.success("w", 1).await;
    assert_has(rig.result("w").await.unwrap(), r#"["timed out",{"by":"xadd"},"yes",1.5,[1]]"#);

    assert_has(rig.death(&rig.xadd(&signal).await).await, "has reached nobody");
    let again = rig.xadd(&[signal[0], signal[1], ("id", "once")]).await;
    assert_eq!(rig.success(&again, 1).await, json!({ "delivered": true, "duplicate": true }));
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
    assert_has(rig.death(&stale).await, "has reached nobody");
    rig.xadd(&signal("for zeta")).await;
    assert_eq!(rig.success("w", 1).await, json!(["timed out", "for zeta"]));
}

#[tokio::test]
async fn a_signals_id_is_unique_for_its_workflow_and_name() {
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    let signal = |job, name, payload| {
        [("ackline.job", job), ("ackline.signal", name), ("id", "event-1"), ("payload", payload)]
    };
    for id in ["a", "b"] {
        rig.xadd(&[("id", id), ("payload", "2")]).await;
        rig.xadd(&signal(id, "other", "0")).await;
        rig.success(&rig.xadd(&signal(id, "go", "1")).await, 1).await;
        rig.success(&rig.xadd(&signal(id, "go", "2")).await, 1).await;
        rig.xadd(&[("ackline.job", id), ("ackline.signal", "go"), ("payload", "3")]).await;
        assert_eq!(rig.success(id, 1).await, json!(["timed out", 1, 3]));
    }
}

#[tokio::test]
async fn a_signal_is_early_for_the_next_job_once_a_cancel_has_freed_the_id() {
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    rig.xadd(&[("id", "w"), ("payload", "1"), ("delay", "1h")]).await;
    rig.admin.cancel(QUEUE, "w").await.unwrap();
    let early = rig.xadd(&[("ackline.signal", "go"), ("ackline.job", "w"), ("payload", "7")]).await;
    rig.wait_state(&early, State::Retrying).await;
    rig.client.enqueue(QUEUE, NewJob::raw("1").id("w")).await.unwrap();
    assert_eq!(rig.success("w", 1).await, json!(["timed out", 7]));
}

#[tokio::test]
async fn the_time_at_which_a_signal_was_added_decides_and_signals_keep_their_order() {
    async fn workflow((): (), context: Context) -> Result<Vec<Option<u32>>, Failure> {
        let (workflow, mut got) = (context.workflow(), Vec::new());
        for timeout in [3000, 0, 0, 0, 0, 0] {
            got.push(workflow.wait_for_signal_within("go", Duration::from_millis(timeout)).await?);
        }
        Ok(got)
    }
    let rig = Rig::start().await;
    for _ in 0..2 {
        rig.embed(with_leaves(Handler::new(workflow)), |worker| worker);
    }
    let ids = rig.xadd_all(vec![vec![("payload", "null".to_owned())]; 41]).await;
    until("the waits", async || rig.counts().await.suspended + rig.total("succeeded").await == 41)
        .await;
    rig.admin.pause(QUEUE).await.unwrap();
    let signal = |id: &String, number: u32| {
        vec![
            ("ackline.signal", "go".to_owned()),
            ("ackline.job", id.clone()),
            ("payload", number.to_string()),
        ]
    };
    let sent =
        rig.xadd_all(ids[1..].iter().flat_map(|id| (0..5).map(|number| signal(id, number)))).await;
    until("the deadlines", async || rig.counts().await.suspended == 0).await;
    rig.let_pass(2).await;
    rig.xadd_all([signal(&ids[0], 9)]).await;
    rig.admin.resume(QUEUE).await.unwrap();
    assert_eq!(rig.success(&ids[0], 1).await, json!([null, 9, null, null, null, null]));
    let ms = |entry: &String| entry.split('-').next().unwrap().parse::<u64>().unwrap();
    for (id, own) in ids[1..].iter().zip(sent.chunks(5)) {
        // A machine that stalls may have sent them too late.
        if ms(&own[0]) < ms(id) + 3000 {
            assert_eq!(rig.success(id, 1).await, json!([0, 1, 2, 3, 4, null]));
        }
    }
}

#[tokio::test]
async fn a_signal_that_is_sent_again_keeps_the_place_of_its_early_original() {
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(collect)), |worker| worker);
    let signal = |id, payload| {
        [("ackline.job", "w"), ("ackline.signal", "go"), ("id", id), ("payload", payload)]
    };
    for fields in [signal("first", "1"), signal("second", "2")] {
        rig.wait_state(&rig.xadd(&fields).await, State::Retrying).await;
    }
    let own = |fields: &[(&'static str, &str)]| {
        Vec::from_iter(fields.iter().map(|it| (it.0, it.1.to_owned())))
    };
    rig.xadd_all([own(&[("id", "w"), ("payload", "2")]), own(&signal("first", "9"))]).await;
    assert_eq!(rig.success("w", 1).await, json!(["timed out", 1, 2]));
}
