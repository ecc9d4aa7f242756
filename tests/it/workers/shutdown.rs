//! Signals, the grace, and the flags that end a worker.

use crate::support::process::Signal;
use crate::support::proxy::Proxy;
use crate::support::{GATED, Rig, assert_has};

#[tokio::test]
async fn a_draining_worker_keeps_its_leases_and_takes_nothing_new() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let leaving = rig.worker("--lease 1s --grace 100s", GATED);
    rig.wait_lines("runs", 1).await;
    leaving.signal(Signal::TERM);
    leaving.logged("taking no more jobs").await;
    let later = rig.xadd(&[("payload", "2")]).await;
    let _other = rig.worker("--lease 1s", "echo other");
    assert_eq!(rig.success(&later, 1).await, "other\n");
    rig.wait_heartbeats(12).await;
    rig.write("go", "");
    leaving.exit().await.ok();
    assert_eq!(rig.audit_first_attempts().await[0]["output"], 1);
}

#[tokio::test]
async fn past_the_grace_a_job_moves_on_without_waiting_for_its_lease_or_spending_an_attempt() {
    // The first program obeys SIGTERM and exits with 0, and the second has to be killed.
    for script in [format!("trap 'exit 0' TERM; {GATED}"), format!("trap '' TERM; {GATED}")] {
        let rig = Rig::start().await;
        rig.xadd(&[("max_attempts", "1")]).await;
        let leaving = rig.worker("--lease 1h --grace 2s", &script);
        rig.wait_lines("runs", 1).await;
        let _other = rig.worker("--lease 1h", "echo other").started().await;
        assert_has(leaving.terminate().await.stderr, "requeued");
        assert_eq!(rig.audit_first_attempts().await[0]["output"], "other\n");
        assert_eq!(rig.total("reclaimed").await, 0);
    }
}

#[tokio::test]
async fn a_second_signal_hands_back_at_once_and_the_job_keeps_its_place() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(3).await;
    let leaving =
        rig.worker("--lease 1h --grace 1h --concurrency 1", &format!("trap '' TERM; {GATED}"));
    rig.wait_lines("runs", 1).await;
    leaving.signal(Signal::INT);
    leaving.logged("taking no more jobs").await;
    leaving.terminate().await;
    assert_eq!((rig.counts().await.waiting, rig.counts().await.running), (3, 0));
    rig.write("go", "");
    let _next = rig.worker("--concurrency 1", GATED);
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("runs")[1..], ids);
}

#[tokio::test]
async fn a_job_that_arrives_with_the_signal_is_never_left_pending() {
    let rig = Rig::start().await;
    for round in 0..40 {
        let worker = rig.worker("--lease 1h", "cat").started().await;
        rig.drained().await;
        if round % 2 == 0 {
            rig.xadd(&[("payload", "1")]).await;
            worker.signal(Signal::TERM);
        } else {
            worker.signal(Signal::TERM);
            rig.xadd(&[("payload", "1")]).await;
        }
        worker.exit().await.ok();
        assert_eq!(rig.counts().await.running, 0);
    }
    rig.worker("--stop-when-empty", "cat").exit().await.ok();
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_worker_exits_when_redis_is_down_or_frozen() {
    for frozen in [false, true] {
        let rig = Rig::start().await;
        let proxy = Proxy::to(rig.server.port).await;
        rig.xadd(&[("payload", "1")]).await;
        let worker = rig.worker(&format!("--redis {} --lease 1s --grace 1s", proxy.url()), GATED);
        rig.wait_lines("runs", 1).await;
        if frozen {
            proxy.freeze(true)
        } else {
            proxy.point_at(None)
        }
        assert_has(worker.terminate().await.stderr, "run again once their leases have run out");
        let _next = rig.worker("--lease 1s", "cat");
        rig.audit_first_attempts().await;
    }
}

#[tokio::test]
async fn max_jobs_starts_exactly_that_many() {
    let rig = Rig::start().await;
    rig.xadd_numbered(10).await;
    rig.worker("--max-jobs 3", "cat").exit().await.ok();
    let counts = rig.counts().await;
    assert_eq!((counts.totals["succeeded"], counts.waiting, counts.running), (3, 7, 0));
}

#[tokio::test]
async fn max_time_lets_the_running_job_finish() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(2).await;
    let worker = rig.worker("--max-time 2s --grace 0 --concurrency 1", GATED);
    worker.logged("max_time has passed").await;
    rig.write("go", "");
    worker.exit().await.ok();
    rig.success(&ids[0], 1).await;
    assert_eq!(rig.counts().await.waiting, 1);
}

#[tokio::test]
async fn stop_when_empty_waits_for_a_dead_workers_job_but_not_for_next_weeks() {
    let rig = Rig::start().await;
    let orphan = rig.xadd(&[("payload", "1")]).await;
    rig.xadd(&[("delay", "7d")]).await;
    let mut dead = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 1).await;
    dead.kill();
    rig.worker("--lease 1s --stop-when-empty", "cat").exit().await.ok();
    assert!(rig.result(&orphan).await.is_some());
    assert_eq!(rig.counts().await.scheduled, 1);
}
