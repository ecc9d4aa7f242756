//! Durable steps, sleeps and calls in Rust.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ackline::{Context, Failure, Handler, NewJob, Reason, State};
use serde_json::{Value, json};

use super::{job, with_leaves};
use crate::support::web::Web;
use crate::support::{QUEUE, Rig, STREAM, assert_has, ms_of, until};

const MONTH: Duration = Duration::from_hours(30 * 24);

#[tokio::test]
async fn a_stored_step_outlasts_retries_sleeps_and_a_death_and_a_failed_one_runs_again() {
    async fn workflow(
        calls: Arc<AtomicU32>,
        (): (),
        context: Context,
    ) -> Result<Vec<u32>, Failure> {
        let (workflow, mut results) = (context.workflow(), Vec::new());
        for _ in 0..3 {
            let step = workflow.step("count", async {
                match calls.fetch_add(1, Ordering::SeqCst) {
                    1 => Err(Failure::retry_in(Duration::ZERO, "not yet")),
                    3 => Err(Failure::permanent("given up")),
                    call => Ok(call),
                }
            });
            results.push(step.await?);
            workflow.sleep("nap", Duration::from_millis(50)).await;
        }
        Ok(results)
    }
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::with_state(Arc::default(), workflow)), |worker| worker);
    let id = rig.xadd(&[("payload", "null")]).await;
    assert_has(rig.death(&id).await, "given up");
    assert_eq!(rig.outcome(&id).await["attempts"], 2);
    rig.admin.retry(QUEUE, &id).await.unwrap();
    assert_eq!(rig.success(&id, 1).await, json!([0, 2, 4]));
    rig.audit().await;
    rig.audit_workflows().await;
}

#[tokio::test]
async fn a_sleeping_workflow_holds_no_slot_key_or_pod_and_can_expire() {
    async fn workflow(ms: u64, context: Context) -> Result<(), Failure> {
        context.workflow().sleep("nap", Duration::from_millis(ms)).await;
        Ok(())
    }
    let rig = Rig::start().await;
    let limits = ackline::Limits::new().per_key(1);
    rig.embed(with_leaves(Handler::new(workflow)), |it| it.concurrency(1).limits(QUEUE, limits));
    let month = MONTH.as_millis().to_string();
    let long = rig.xadd(&[("key", "k"), ("payload", &month)]).await;
    let mortal = rig.xadd(&[("key", "k"), ("payload", &month), ("expires_in", "3s")]).await;
    let began = rig.now().await;
    let short = rig.xadd(&[("key", "k"), ("payload", "1200")]).await;
    rig.success(&short, 1).await;
    assert!(ms_of(&rig.outcome(&short).await["finished_at"]) >= began + 1200);
    assert_eq!(rig.outcome(&mortal).await["state"], "expired");

    let due = rig.wait_state(&long, State::Suspended).await.due_at.unwrap();
    let why = rig.admin.explain(QUEUE, &long).await.unwrap();
    assert_eq!(
        (why.reason, why.text),
        (Reason::Sleep, format!("It sleeps in \"nap\" until {due}."))
    );
    assert_eq!(rig.redis::<u64>(("XLEN", STREAM)).await, 0);
    let web = Web::serve(&rig, "").await;
    web.wait_metric(r#"ackline_queue_jobs{queue="q",state="suspended"}"#, 1.0).await;
    until("no demand beyond the pod that a recent job keeps", async || {
        rig.redis::<()>(("DEL", format!("{STREAM}:active"))).await;
        web.demand(QUEUE).await == 0
    })
    .await;
    rig.admin.cancel(QUEUE, &long).await.unwrap();
    rig.audit().await;
}

#[tokio::test]
async fn calls_run_side_by_side_keep_their_order_and_need_no_stored_result() {
    async fn workflow(count: u32, context: Context) -> Result<Value, Failure> {
        let workflow = context.workflow();
        let (many, doomed, step) = tokio::join!(
            workflow.call_all::<u32>("many", "other", (0..count).map(|n| job("echo", n))),
            workflow.call::<()>("doomed", QUEUE, job("doomed", 0)),
            workflow.step("slow", async {
                tokio::task::yield_now().await;
                Ok(context.attempt())
            }),
        );
        let is_in_order = many.into_iter().eq((0..count).map(Ok));
        Ok(json!([is_in_order, doomed.unwrap_err().to_string(), step?]))
    }
    let rig = Rig::start().await;
    let forgetful = ackline::Policy::new().result_ttl(Duration::ZERO);
    let echo = Handler::new(async |payload: Value, _| Ok(payload)).policy(forgetful);
    rig.embed(with_leaves(Handler::new(workflow)), |worker| worker);
    let other = ackline::Worker::new(rig.server.url(), ackline::Handlers::new().catch_all(echo));
    tokio::spawn(other.queue("other").concurrency(100).run());
    let output = rig.success(&rig.xadd(&[("payload", "2500")]).await, 1).await;
    assert_eq!([&output[0], &output[2]], [&json!(true), &json!(1)]);
    assert_has(output[1].as_str().unwrap(), "of queue q) is dead: out of stock");
    assert_eq!(rig.admin.counts("other").await.unwrap().total("succeeded"), 2500);
    rig.audit_workflows().await;
}

#[tokio::test]
async fn cancelling_a_parent_cancels_its_children_and_theirs_wherever_they_are() {
    async fn workflow(depth: u32, context: Context) -> Result<(), Failure> {
        let workflow = context.workflow();
        let unserved = (0..if depth == 0 { 1200 } else { 1 }).map(|_| job("echo", 0));
        let nested = [job("hang", 0), job("echo", 0).delay(MONTH), job("workflow", 1)];
        _ = tokio::join!(
            workflow.call_all::<()>("unserved", "other", unserved),
            workflow.call_all::<()>("nested", QUEUE, nested.into_iter().take(3 - depth as usize)),
        );
        Ok(())
    }
    let rig = Rig::start().await;
    rig.embed(with_leaves(Handler::new(workflow)), |worker| worker.lease(Duration::from_secs(2)));
    let id = rig.xadd(&[("payload", "0")]).await;
    until("the family to be complete", async || {
        let counts = rig.counts().await;
        [counts.suspended, counts.running, counts.scheduled] == [2, 2, 2]
    })
    .await;
    rig.admin.cancel(QUEUE, &id).await.unwrap();
    rig.audit_workflows().await;
    assert_eq!(rig.total("cancelled").await, 6);
    assert_eq!(rig.admin.counts("other").await.unwrap().total("cancelled"), 1201);
}

#[tokio::test]
async fn a_misuse_or_a_passed_limit_kills_the_job_with_its_cause_whatever_the_handler_catches() {
    async fn workflow(case: String, context: Context) -> Result<(), Failure> {
        let workflow = context.workflow();
        let call = async |jobs: Vec<NewJob>| _ = workflow.call_all::<()>("c", QUEUE, jobs).await;
        match &*case {
            "nested" => {
                let nap = async {
                    workflow.sleep("nap", MONTH).await;
                    Ok(())
                };
                _ = workflow.step("outer", nap).await;
            }
            "large" => _ = workflow.step("large", async { Ok("x".repeat(1 << 20)) }).await,
            "id" => call(vec![job("echo", 0), job("echo", 0).id("mine")]).await,
            "many" => call(vec![NewJob::default(); 200_001]).await,
            "outputs" => call(vec![job("workflow", "\"output\""); 65]).await,
            _ => _ = workflow.step("", async { Ok(()) }).await,
        }
        Ok(())
    }
    let rig = Rig::start().await;
    let output = Handler::raw(async |_| Ok(vec![b'1'; 1 << 20]));
    rig.embed(with_leaves(Handler::new(workflow)).handle("workflow", output), |worker| worker);
    for (case, error) in [
        ("nested", "a step cannot sleep"),
        ("large", "is 1048578 bytes, and the limit is 1048576"),
        ("id", "job 2 of \"c\" is refused: a child cannot have the field id"),
        ("many", "200,001 children, and the limit is 200,000"),
        ("unnamed", "the name of a step is 0 bytes long"),
    ] {
        assert_has(
            rig.death(&rig.xadd(&[("payload", &json!(case).to_string())]).await).await,
            error,
        );
    }
    assert_eq!(rig.total("succeeded").await, 0);
    let id = rig.xadd(&[("payload", "\"outputs\"")]).await;
    assert_has(rig.death(&id).await, "over the limit of 64 MiB");
    rig.admin.delete(QUEUE, &id).await.unwrap();
    rig.audit_workflows().await;
}
