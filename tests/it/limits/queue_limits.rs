//! Fleet-wide limits and rates, measured at an API that real worker processes call.

use ackline::{Limits, Override, State};
use serde_json::json;

use crate::support::gauge::Gauge;
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::{GATED, QUEUE, Rig, assert_has, ms_of};

#[tokio::test]
async fn a_limit_of_fifty_is_reached_and_never_passed_by_four_workers() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    rig.xadd_numbered(1500).await;
    let _workers = [(); 4].map(|()| gauge.worker(&rig, "--concurrency 30", "queues.q.limit = 50"));
    gauge.wait_open(50).await;
    assert!(rig.scripts_per_second().await < 40, "workers spin on the limit");
    gauge.flow(true);
    rig.audit_first_attempts().await;
    assert_eq!(gauge.peak(""), 50);
}

#[tokio::test]
async fn a_slot_that_its_worker_does_not_use_again_wakes_another_worker() {
    let rig = Rig::start().await;
    rig.xadd_numbered(2).await;
    rig.write("ackline.toml", "queues.q.limit = 1");
    let leaving = rig.worker("--max-jobs 1", GATED);
    rig.wait_lines("runs", 1).await;
    let _waiting = rig.worker("", "cat").started().await;
    crate::support::until("it to be turned away", async || {
        rig.redis(&["HEXISTS", "ackline:{q}:runtime", "starved"]).await
    })
    .await;
    let rung = async || {
        rig.redis::<Vec<(String, redis::Value)>>(&["XRANGE", "ackline:{q}:wake", "-", "+"])
            .await
            .remove(0)
            .0
    };
    let before = rung().await;
    rig.write("go", "");
    leaving.exit().await.ok();
    assert_ne!(rung().await, before);
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn an_override_applies_at_once_stops_no_job_and_outlasts_restarts_until_it_is_cleared() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    rig.xadd_numbered(300).await;
    let start = || gauge.worker(&rig, "--grace 0", "queues.q.limit = 4");
    let worker = start();
    gauge.wait_open(4).await;
    assert_has(rig.run("queue set q --limit 9").await.ok().stdout, "limit 9 (overridden)");
    gauge.wait_open(9).await;
    rig.run("queue set q --limit 2").await.ok();
    rig.wait_heartbeats(2).await;
    assert_eq!((rig.counts().await.running, gauge.api.seen().len()), (9, 9));

    worker.terminate().await;
    let _worker = start().started().await;
    gauge.api.wait_seen(11).await;
    let queue = rig.admin.queue(QUEUE).await.unwrap();
    assert_eq!(
        (queue.counts.running, queue.declared, queue.overrides),
        (2, Limits::new().limit(4), vec![Override::Limit(Some(2))])
    );
    rig.run("queue set q --clear").await.ok();
    gauge.wait_open(4).await;
    rig.run("queue set q --limit none").await.ok();
    gauge.wait_open(16).await;
    gauge.flow(true);
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn one_named_limit_spans_queues_that_different_workers_serve() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    let config = "shared_limits.api = { limit = 6, queues = ['q', 'low'] }";
    rig.xadd_numbered(200).await;
    rig.client.enqueue_all("low", (0..200).map(|_| ackline::NewJob::raw("1"))).await.unwrap();
    let _first = gauge.worker(&rig, "--concurrency 4", config);
    let _second = Process::spawn(&mut rig.ackline("worker --queue low --concurrency 4"));
    gauge.wait_open(6).await;
    rig.run("queue set low --shared-limit 7").await.ok();
    gauge.wait_open(7).await;
    assert_eq!(
        rig.run("queue list --json").await.ok().json()["items"][1]["limits"],
        json!({"shared": {"name": "api", "limit": 7, "queues": ["low", "q"]}})
    );
    gauge.flow(true);
    gauge.api.wait_seen(400).await;
    rig.audit_first_attempts().await;
    assert_eq!(gauge.peak(""), 7);
}

#[tokio::test]
async fn no_way_for_a_job_to_end_leaks_a_slot() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    let proxy = Proxy::to(rig.server.port).await;
    let start =
        || gauge.worker(&rig, &format!("--redis {} --lease 1s", proxy.url()), "queues.q.limit = 2");
    let (crashed, cancelled) = (
        rig.xadd(&[("timeout", "2s"), ("max_attempts", "1")]).await,
        rig.xadd(&[("payload", "1")]).await,
    );
    let mut victim = start();
    gauge.wait_open(2).await;
    victim.kill();
    let _workers = [start(), start()];
    gauge.api.wait_seen(4).await;
    rig.admin.cancel(QUEUE, &cancelled).await.unwrap();
    assert_has(rig.death(&crashed).await, "timed out");
    rig.wait_state(&cancelled, State::Cancelled).await;
    rig.death(&rig.xadd(&[("delay", "bad")]).await).await;

    rig.xadd_numbered(20).await;
    gauge.wait_open(2).await;
    proxy.point_at(None);
    gauge.flow(true);
    gauge.wait_open(0).await;
    gauge.flow(false);
    rig.let_pass(1500).await;
    proxy.point_at(Some(rig.server.port));
    gauge.wait_open(2).await;
    gauge.flow(true);
    rig.audit().await;
    assert_eq!(gauge.peak(""), 2);
}

#[tokio::test]
async fn a_limit_still_holds_after_redis_has_lost_it() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    let _worker = gauge.worker(&rig, "", "queues.q.limit = 3").started().await;
    rig.redis::<()>("FLUSHALL").await;
    rig.xadd_numbered(30).await;
    gauge.wait_open(3).await;
    gauge.flow(true);
    rig.audit_first_attempts().await;
    assert_eq!(gauge.peak(""), 3);
}

#[tokio::test]
async fn a_rate_spends_no_attempt_does_not_spin_and_holds_up_no_other_queue() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    gauge.flow(true);
    let began = rig.now().await;
    rig.xadd_all((0..100).map(|_| vec![("max_attempts", "1".to_owned())])).await;
    let _workers = [(); 2].map(|()| gauge.worker(&rig, "--queue other", "queues.q.rate = '20/s'"));
    rig.client.enqueue_and_wait("other", ackline::NewJob::raw("1")).await.unwrap();
    assert!(rig.counts().await.waiting > 0);
    assert!(rig.scripts_per_second().await < 150);
    for (started_before, outcome) in rig.audit_first_attempts().await.iter().enumerate() {
        assert!(
            ms_of(&outcome["finished_at"]) >= began + 50 * started_before as u64,
            "job {started_before} was early"
        );
    }
}

#[tokio::test]
async fn idling_and_delayed_jobs_spend_nothing_and_retries_count_against_the_rate() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q = { rate = '5/h', burst = 5 }");
    let workers = [(); 10].map(|()| rig.worker("--backoff 1ms --lease 2s", "echo >> runs; exit 1"));
    for worker in &workers {
        worker.logged("worker started").await;
    }
    rig.xadd_all((0..20).map(|_| vec![("delay", "7d".to_owned())])).await;
    crate::support::until("the delayed jobs to be set aside", async || {
        rig.counts().await.scheduled == 20
    })
    .await;
    rig.wait_heartbeats(1).await;
    rig.xadd_numbered(2).await;
    rig.wait_total("retried", 5).await;
    rig.wait_heartbeats(2).await;
    assert_eq!(rig.lines("runs").len(), 5);
    rig.run("queue set q --rate 100/s").await.ok();
    rig.wait_lines("runs", 10).await;
}

#[tokio::test]
async fn a_paused_queue_starts_nothing_and_reclaims_into_waiting() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let mut victim = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    let _idle = rig.worker("--lease 1s", "echo >> runs").started().await;
    assert_has(rig.run("queue pause q").await.ok().stdout, "paused");
    victim.kill();
    rig.xadd(&[("payload", "2")]).await;
    rig.wait_total("reclaimed", 1).await;
    assert!(rig.scripts_per_second().await < 40);
    assert_eq!((rig.counts().await.waiting, rig.lines("runs").len()), (2, 1));
    rig.run("queue resume q").await.ok();
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_shared_limit_is_freed_of_a_dead_workers_jobs_and_no_backlog_keeps_it_from_another_queue()
{
    let rig = Rig::start().await;
    rig.write("ackline.toml", "shared_limits.api = { limit = 2, queues = ['q', 'other'] }");
    let other = |script| {
        Process::spawn(rig.ackline("worker --queue other --lease 1s -- sh -c").arg(script))
    };
    rig.client.enqueue_all("other", (0..5000).map(|_| ackline::NewJob::raw("1"))).await.unwrap();
    let mut dead = other(GATED);
    rig.wait_lines("runs", 2).await;
    dead.kill();
    let _worker = rig.worker("--lease 1s", "cat");
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;

    let _busy = other("echo >> runs; sleep 0.1");
    rig.wait_lines("runs", 6).await;
    rig.xadd_numbered(10).await;
    rig.audit_first_attempts().await;
    assert!(rig.lines("runs").len() < 200);
}
