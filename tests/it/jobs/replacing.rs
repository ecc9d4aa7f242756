//! Debounced and replacing jobs, where they meet crashes, cancels, order and workflows.

use std::time::Duration;

use ackline::{Cancellation, Context, Handler, Handlers, NewJob, State};
use serde_json::Value;

use crate::support::{QUEUE, Rig, STREAM, until, within};

const GATED: &str =
    r#"p=$(cat); echo "$p" >> runs; until [ -e go ]; do sleep 0.05; done; echo "$p""#;

fn replacing(payload: &str) -> NewJob {
    NewJob::raw(payload).id("x").replace()
}

#[tokio::test]
async fn a_job_that_comes_back_from_a_crash_or_a_deploy_never_runs_after_its_successor() {
    for is_killed in [true, false] {
        let rig = Rig::start().await;
        let mut worker = rig.worker("--lease 1s --grace 10ms", GATED);
        let old = rig.client.enqueue(QUEUE, replacing("1")).await.unwrap();
        rig.wait_lines("runs", 1).await;
        rig.client.enqueue(QUEUE, replacing("2")).await.unwrap();
        until("it to be held", async || rig.counts().await.held == 1).await;
        match is_killed {
            true => worker.kill(),
            false => _ = worker.terminate().await,
        }
        let _worker = rig.worker("--lease 1s", "tee -a runs");
        let outcome = within("the outcome", rig.client.wait_for(QUEUE, &old)).await.unwrap();
        rig.drained().await;
        assert_eq!((outcome.output_json(), rig.lines("runs").concat()), ("2", "12".to_owned()));
        assert_eq!(outcome.first_entry_id, Some(old.entry_id));
        rig.write("go", "");
    }
}

#[tokio::test]
async fn a_replacement_that_is_said_to_be_cancelled_does_not_run() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", "echo $ACKLINE_JOB_ID >> runs");
    let mut cancelled = Vec::new();
    for id in (0..200).map(|number| number.to_string()) {
        rig.xadd(&[("id", &id), ("ackline.replace", "true")]).await;
        let answer = rig.admin.cancel(QUEUE, &id).await.unwrap();
        cancelled.extend((answer == Cancellation::Cancelled).then_some(id));
    }
    rig.audit_totals().await;
    assert!(!cancelled.is_empty());
    assert_eq!(
        Vec::from_iter(rig.lines("runs").iter().filter(|id| cancelled.contains(id))),
        [""; 0]
    );
}

#[tokio::test]
async fn a_workflow_that_has_begun_ends_before_its_successor_starts() {
    let rig = Rig::start().await;
    let wait = async |payload: u32, context: Context| {
        Ok((payload, context.workflow().wait_for_signal::<Value>("go").await?))
    };
    rig.embed(Handlers::new().catch_all(Handler::new(wait)), |worker| worker);
    let first = rig.client.enqueue(QUEUE, replacing("1")).await.unwrap();
    rig.wait_state("x", State::Suspended).await;
    let second = rig.client.enqueue(QUEUE, replacing("2")).await.unwrap();
    until("it to be held", async || rig.counts().await.held == 1).await;
    for (job, signal, output) in [(first, "a", r#"[1,"a"]"#), (second, "b", r#"[2,"b"]"#)] {
        rig.client.enqueue(QUEUE, NewJob::signal("x", "go", signal)).await.unwrap();
        let outcome = within("the outcome", rig.client.wait_for(QUEUE, &job)).await.unwrap();
        assert_eq!(outcome.output_json(), output);
    }
}

#[tokio::test]
async fn an_ordered_key_keeps_its_order_through_a_replacement_and_a_debounce() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.ordered = true");
    let debounced = NewJob::raw("rename").id("y").debounce(Duration::from_millis(200));
    let jobs = [replacing("update"), NewJob::raw("delete"), debounced, NewJob::raw("archive")];
    rig.client.enqueue_all(QUEUE, jobs.map(|job| job.key("k"))).await.unwrap();
    rig.write("go", "");
    let _workers = [(); 2].map(|()| rig.worker("", GATED));
    assert_eq!(rig.wait_lines("runs", 4).await, ["update", "delete", "rename", "archive"]);
}

#[tokio::test]
async fn more_waiters_than_one_call_can_tell_are_all_told() {
    let rig = Rig::start().await;
    let fields = [("id", "x"), ("ackline.debounce", "1h")].map(|(name, it)| (name, it.to_owned()));
    rig.xadd_all((0..5000).map(|it| [&fields[..], &[("reply_to", it.to_string())]].concat())).await;
    let _worker = rig.worker("--log warn", "cat");
    rig.wait_total("superseded", 4999).await;
    rig.admin.run_now(QUEUE, "x").await.unwrap();
    until("every reply", async || {
        rig.redis::<Vec<String>>(("KEYS", format!("{STREAM}:reply:*"))).await.len() == 5000
    })
    .await;
    assert!(!rig.redis::<bool>(("EXISTS", format!("{STREAM}:waiters"))).await);
}
