//! A process with many queues leaves the idle ones alone, and still misses nothing on them.

use std::time::Duration;

use ackline::{NewJob, Schedule};

use crate::support::local::Local;
use crate::support::process::Process;
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, STREAM, until};

/// With so many, a queue rests for longer than any test waits.
const OTHERS: usize = 999;

async fn resting_worker(rig: &Rig) -> Process {
    let queues = Vec::from_iter((0..OTHERS).map(|number| format!("q{number}"))).join(",");
    let worker = rig.worker(&format!("--lease 2s --queue {queues}"), "cat").started().await;
    // A pruner's first run ends with a sample.
    let last = format!("ackline:{{q{}}}:history", OTHERS - 1);
    until("every queue's first visit", async || rig.redis(("EXISTS", &last)).await).await;
    worker
}

#[tokio::test]
async fn idle_queues_are_not_visited_and_their_worker_is_listed_while_it_lives() {
    let rig = Rig::on(Local::start(&[]).await.into()).await;
    let mut worker = resting_worker(&rig).await;
    until("a second with fewer commands than a fifth of the queues", async || {
        rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
        rig.let_pass(1000).await;
        rig.statistic("total_commands_processed:").await - rig.calls("time").await < 200
    })
    .await;
    rig.let_pass(2500).await;
    assert_eq!(rig.admin.queue("q500").await.unwrap().workers, 1);
    worker.kill();
    rig.let_pass(2500).await;
    assert_eq!(rig.admin.queue("q500").await.unwrap().workers, 0);
    assert!(rig.admin.workers().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_resting_worker_takes_over_the_jobs_timers_and_schedules_that_a_dead_one_has_left() {
    let rig = Rig::on(Local::start(&[]).await.into()).await;
    let mut doomed = rig.worker("--lease 2s --concurrency 2", GATED).started().await;
    until("it to watch", async || rig.redis(("EXISTS", format!("{STREAM}:idle"))).await).await;
    let _resting = resting_worker(&rig).await;
    // It is first in line, and has a slot left, so the other hears of nothing.
    let running = rig.xadd(&[("payload", "1")]).await;
    rig.wait_lines("runs", 1).await;
    doomed.kill();
    assert_eq!(rig.success(&running, 1).await, 1);

    let tick = Schedule::every("tick", Duration::from_secs(1), "q7", NewJob::raw("1"));
    rig.admin.put_schedule(tick).await.unwrap();
    until("a tick", async || {
        rig.admin.counts("q7").await.unwrap().totals.contains_key("succeeded")
    })
    .await;
}

#[tokio::test]
async fn autoscalers_see_a_queue_that_has_just_run_a_job_and_one_that_is_paused() {
    let rig = Rig::start().await;
    let serve = Web::serve(&rig, "").await;
    let size = async |name| rig.redis::<u64>(("SCARD", format!("{STREAM}:{name}"))).await;
    let _worker = rig.worker("", "cat").started().await;
    rig.wait_heartbeats(1).await;
    assert_eq!((size("active").await, serve.demand(QUEUE).await), (0, 0));
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    until("the mark", async || size("active").await == 1).await;
    let left: i64 = rig.redis(("PTTL", format!("{STREAM}:active"))).await;
    assert!((1..=35_000).contains(&left) && serve.demand(QUEUE).await == 1, "{left}");

    rig.admin.pause(QUEUE).await.unwrap();
    assert_eq!(size("paused").await, 1);
    rig.admin.resume(QUEUE).await.unwrap();
    assert_eq!(size("paused").await, 0);
}

#[tokio::test]
async fn without_a_worker_serve_holds_the_new_jobs_of_a_paused_key() {
    let rig = Rig::start().await;
    let serve = Web::serve(&rig, "").await;
    rig.admin.pause_key(QUEUE, "acme").await.unwrap();
    rig.xadd_all((0..300).map(|_| vec![("key", "acme".to_owned())])).await;
    until("all to be held", async || rig.counts().await.held == 300).await;
    assert_eq!((rig.redis::<u64>(("XLEN", STREAM)).await, serve.demand(QUEUE).await), (0, 0));
    rig.admin.resume_key(QUEUE, "acme").await.unwrap();
    let _worker = rig.worker("", "cat");
    rig.audit_first_attempts().await;
}
