//! Entries that take the place of a waiting job.

use std::time::Duration;

use ackline::{NewJob, State};

use crate::api::Api;
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has, eventually, ms_of, until, within};

const RECORD: &str = "tee -a runs; echo >> runs";

fn entry(payload: impl ToString, more: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    let more = more.iter().map(|(name, value)| (*name, value.to_string()));
    [("id", "x".to_owned()), ("payload", payload.to_string())].into_iter().chain(more).collect()
}

#[tokio::test]
async fn a_burst_runs_once_with_its_last_payload_and_everyone_gets_that_outcome() {
    let rig = Rig::start().await;
    let fields = [("ackline.debounce", "1h"), ("key", "k"), ("batch", "b")];
    rig.xadd_all([entry(0, &[&fields[..], &[("reply_to", "first")]].concat())]).await;
    rig.xadd_all((1..300).map(|number| entry(number, &fields))).await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let _workers = [(); 3].map(|()| rig.worker("", RECORD));
    rig.wait_total("superseded", 299).await;
    rig.xadd(&[("after_batch", "b"), ("id", "callback")]).await;
    rig.wait_state("callback", State::Held).await;

    let (began, last) =
        (rig.now().await, NewJob::raw("300").id(rig.accept("x")).key("k").batch("b"));
    let last = rig.client.enqueue(QUEUE, last.debounce(Duration::from_millis(300))).await.unwrap();
    let outcome = within("the outcome", rig.client.wait(QUEUE, "x")).await.unwrap();
    assert_eq!((last.duplicate, outcome.output_json()), (false, "300"));
    assert!(ms_of(&outcome.finished_at.into()) >= began + 300);
    let replies: redis::Value =
        rig.redis(("XRANGE", format!("{STREAM}:reply:first"), "-", "+")).await;
    assert_has(format!("{replies:?}").replace('\\', ""), r#""output":300"#);
    assert_eq!(rig.success("callback", 1).await["succeeded"], 1);
    rig.audit_totals().await;
    assert_eq!((rig.lines("runs").len(), rig.total("superseded").await), (2, 300));
}

#[tokio::test]
async fn an_entry_after_the_start_or_the_success_makes_a_new_run_that_overlaps_none() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", GATED);
    rig.xadd_all([entry(1, &[("Ackline.Debounce", "10ms")])]).await;
    rig.wait_lines("runs", 1).await;
    rig.xadd_all([entry(2, &[("Ackline.Debounce", "10ms")])]).await;
    until("it to be held", async || rig.counts().await.held == 1).await;
    assert_eq!(rig.lines("runs").len(), 1);
    rig.write("go", "");
    rig.wait_total("succeeded", 2).await;
    rig.run("enqueue q 3 --id x --debounce 10ms").await.ok();
    assert_eq!(rig.success(&rig.accept("x"), 1).await, 3);
    rig.audit_totals().await;
}

#[tokio::test]
async fn a_steady_stream_runs_after_its_longest_wait() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", RECORD);
    let (began, fields) =
        (rig.now().await, [("ackline.debounce", "1h"), ("ackline.max_wait", "600ms")]);
    until("a run", async || {
        rig.xadd_all([entry(1, &fields)]).await;
        !rig.lines("runs").is_empty()
    })
    .await;
    assert!(rig.now().await >= began + 600);
    rig.audit_totals().await;
    assert!(rig.total("superseded").await > 0);
}

#[tokio::test]
async fn a_delayed_jobs_payload_and_time_are_replaced_unless_the_new_entry_is_invalid() {
    let rig = Rig::start().await;
    let (api, _worker) = (Api::start(&rig, "").await, rig.worker("", RECORD));
    rig.xadd_all([
        entry(1, &[("delay", "1h")]),
        entry(2, &[("delay", "2h"), ("ackline.replace", "TRUE")]),
    ])
    .await;
    rig.wait_total("superseded", 1).await;
    rig.xadd_all([entry(3, &[("delay", "soon"), ("ackline.replace", "1")])]).await;
    rig.wait_total("dead", 1).await;
    let job = rig.wait_state("x", State::Scheduled).await;
    assert_eq!((job.field("payload"), rig.result("x").await), (Some(&b"2"[..]), None));
    assert_eq!(ms_of(&job.due_at.into()) - ms_of(&job.enqueued_at.into()), 7_200_000);

    api.expect(201, "POST jobs", r#"{"id":"x","payload":4,"ackline.replace":true}"#).await;
    assert_eq!(rig.success(&rig.accept("x"), 1).await, 4);
    let refusal = api.expect(400, "POST jobs", r#"{"ackline.debounce":"5s"}"#).await;
    assert_eq!(refusal["field"], "ackline.debounce");
    rig.audit_totals().await;
    assert_eq!(rig.lines("runs"), ["4"]);
}

#[tokio::test]
async fn a_delayed_job_is_replaced_even_while_another_worker_is_setting_it_aside() {
    let rig = Rig::start().await;
    rig.xadd_all([entry(1, &[("delay", "1h")])]).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    rig.redis::<()>(&["XREADGROUP", "GROUP", "workers", "gone", "STREAMS", STREAM, ">"]).await;
    rig.redis::<()>(("HSET", format!("{STREAM}:runtime"), "admitted", "0-0")).await;
    rig.xadd_all([entry(2, &[("delay", "1h"), ("ackline.replace", "true")])]).await;
    let _worker = rig.worker("--lease 1s", RECORD);
    rig.wait_total("superseded", 1).await;
    let job = eventually("the job", async || rig.admin.job(QUEUE, "x").await.unwrap()).await;
    assert_eq!((job.field("payload"), rig.counts().await.unfinished()), (Some(&b"2"[..]), 1));
}

#[tokio::test]
async fn an_old_payload_never_runs_after_a_new_one() {
    let (rig, debounce) = (Rig::start().await, [("ackline.debounce", "10ms")]);
    rig.xadd_all([entry(1, &debounce)]).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    rig.redis::<()>(&["XREADGROUP", "GROUP", "workers", "gone", "STREAMS", STREAM, ">"]).await;
    rig.xadd_all([entry(2, &debounce)]).await;
    let _worker = rig.worker("--lease 1s --backoff 1h", "n=$(cat); echo $n >> runs; [ $n != 3 ]");
    rig.drained().await;
    rig.xadd_all([entry(3, &debounce)]).await;
    rig.wait_state("x", State::Retrying).await;
    rig.xadd_all([entry(4, &debounce)]).await;
    rig.audit_totals().await;
    assert_eq!(rig.lines("runs"), ["2", "3", "4"]);
}

#[tokio::test]
async fn a_run_that_has_a_successor_leaves_the_outcome_to_it() {
    let rig = Rig::start().await;
    let _worker = rig.worker("", GATED);
    rig.xadd_all([entry(1, &[])]).await;
    rig.wait_lines("runs", 1).await;
    rig.xadd_all([entry(2, &[("ackline.debounce", "1h")])]).await;
    until("it to be scheduled", async || rig.counts().await.scheduled == 1).await;
    rig.write("go", "");
    rig.wait_total("succeeded", 1).await;
    assert_eq!(rig.result("x").await, None);

    rig.admin.pause(QUEUE).await.unwrap();
    rig.xadd_all([entry(3, &[("ackline.replace", "true")])]).await;
    rig.admin.cancel(QUEUE, "x").await.unwrap();
    rig.admin.resume(QUEUE).await.unwrap();
    rig.audit_totals().await;
    assert_eq!(
        (rig.lines("runs").len(), &rig.outcome("x").await["state"]),
        (1, &"cancelled".into())
    );
}
