//! Retrying a dead job with another payload.

use ackline::{Context, Failure, Handler, Handlers, State};
use serde_json::{Value, json};

use crate::api::Api;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, assert_has};

#[tokio::test]
async fn an_edited_job_has_nothing_left_of_its_old_payload() {
    let rig = Rig::start().await;
    let handler = Handler::new(async |payload: Value, context: Context| {
        let found = json!([
            payload,
            context.checkpoint::<Value>().await?,
            context.idempotency_key(),
            context.metadata("plan")
        ]);
        context.save_checkpoint(&payload).await?;
        if payload == "right" {
            Ok(found)
        } else {
            Err(Failure::permanent(context.idempotency_key()))
        }
    });
    let _worker = rig.embed(Handlers::new().catch_all(handler), |worker| worker);
    rig.redis::<String>((
        ("XADD", "ackline:{q}", "*", "id", "x", "plan", "pro"),
        ("Encoding", "msgpack", "payload", &b"\xa1a"[..]),
    ))
    .await;
    let first_key = rig.death("x").await;

    rig.run("job retry q x --payload {oops").await.failed(2, "starts like JSON");
    rig.run("job retry q x --payload 2").await.ok();
    let second_key = rig.death("x").await;
    rig.admin.retry(QUEUE, "x").await.unwrap();
    assert!(second_key != first_key && rig.death("x").await == second_key);

    Api::start(&rig, "")
        .await
        .expect(204, "POST jobs/x/retry-with", r#"{"payload": "right"}"#)
        .await;
    assert_eq!(
        rig.success("x", 1).await,
        json!(["right", null, format!("{first_key}-edit2"), "pro"])
    );
    rig.run("job retry q x --payload 3").await.failed(1, "is succeeded");
}

#[tokio::test]
async fn a_workflow_and_its_child_keep_their_payloads() {
    let rig = Rig::start().await;
    let config = r#"
        handlers.flaky.exec = ["sh", "-c", "exit 65"]
        handlers.flow.workflow.step = { type = "flaky", on_dead = "fail" }
    "#;
    let _worker = rig.configured_worker("", config, &[]);
    rig.xadd(&[("id", "flow"), ("type", "flow")]).await;
    rig.death("flow").await;
    let dead =
        rig.admin.jobs(QUEUE, State::Dead, &ackline::Filter::new(), None, 9).await.unwrap().items;
    for job in &dead {
        assert_has(
            rig.admin.retry_edited(QUEUE, &job.id, b"1").await.unwrap_err().to_string(),
            "workflow",
        );
    }
    assert_eq!((dead.len(), rig.counts().await.dead), (2, 2));
}

#[tokio::test]
async fn fields_that_were_the_payload_go_with_it() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", r#"[ -z "$ACKLINE_JOB_META_TO" ] && grep fixed || exit 65"#);
    rig.xadd(&[("id", "x"), ("key", "k"), ("to", "old")]).await;
    rig.death("x").await;
    Process::with_input(&mut rig.ackline("job retry q x --payload -"), br#""fixed""#)
        .exit()
        .await
        .ok();
    assert_eq!(
        (rig.success("x", 1).await, &rig.outcome("x").await["key"]),
        (json!("fixed"), &json!("k"))
    );
}
