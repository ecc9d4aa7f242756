//! The short cuts that a backlog of quick, plain jobs takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ackline::{Context, Handler, Handlers, NewJob, State, Worker};

use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, STREAM, until, within};

/// Jobs of the type `stuck` never end.
fn handlers(runs: Arc<AtomicUsize>) -> Handlers {
    let quick = Handler::raw(move |context: Context| {
        runs.fetch_add(1, SeqCst);
        async move { Ok(context.payload().to_vec()) }
    });
    Handlers::new().catch_all(quick).handle("stuck", Handler::raw(|_| std::future::pending()))
}

async fn trims(rig: &Rig) -> bool {
    rig.redis::<String>(&["INFO", "commandstats"]).await.contains("cmdstat_xtrim")
}

#[tokio::test]
async fn cutting_the_head_of_the_stream_spares_a_job_that_is_still_running() {
    let rig = Rig::start().await;
    rig.xadd_numbered(2000).await;
    let stuck = rig.xadd(&[("type", "stuck")]).await;
    rig.xadd_numbered(2000).await;
    rig.embed(handlers(Arc::default()), |worker| worker.concurrency(100));
    rig.wait_total("succeeded", 4000).await;
    rig.wait_state(&stuck, State::Running).await;
    assert_eq!((rig.redis::<u64>(&["XLEN", STREAM]).await, trims(&rig).await), (1, true));
}

#[tokio::test]
async fn it_also_spares_entries_from_before_a_group_that_someone_else_made() {
    let rig = Rig::start().await;
    rig.xadd_numbered(3).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "$"]).await;
    rig.xadd_numbered(2000).await;
    rig.embed(handlers(Arc::default()), |worker| worker.concurrency(100));
    rig.wait_total("succeeded", 2000).await;
    assert_eq!((rig.redis::<u64>(&["XLEN", STREAM]).await, trims(&rig).await), (3, false));
}

#[tokio::test]
async fn overlapping_exchanges_lose_replies_and_meet_other_kinds_of_job_without_repeating_one() {
    let (rig, runs) = (Rig::start().await, Arc::new(AtomicUsize::new(0)));
    let job = |number: usize| {
        let extra = match number % 1000 {
            300 => Some(("ID", "x".repeat(number / 1000 + 1))),
            600 => Some(("delay", "1ms".to_owned())),
            _ => None,
        };
        [("payload", number.to_string())].into_iter().chain(extra).collect()
    };
    rig.xadd_all((0..30_000).map(job)).await;
    let proxy = Proxy::to(rig.server.port).await;
    tokio::spawn(
        Worker::new(proxy.url(), handlers(runs.clone())).queue(QUEUE).concurrency(100).run(),
    );
    for _ in 0..5 {
        proxy.drop_reply_to("succeeded");
        proxy.dropped().await;
    }
    rig.audit_totals().await;
    assert_eq!((runs.load(SeqCst), rig.total("reclaimed").await), (30_000, 0));
}

#[tokio::test]
async fn overlapping_exchanges_take_no_more_than_the_slots_or_max_jobs() {
    let (rig, runs) = (Rig::start().await, Arc::new(AtomicUsize::new(0)));
    rig.xadd_numbered(1500).await;
    rig.xadd_all(std::iter::repeat_n(vec![("type", "stuck".to_owned())], 500)).await;
    let worker =
        || Worker::new(rig.server.url(), handlers(runs.clone())).queue(QUEUE).concurrency(100);
    worker().max_jobs(777).run().await.unwrap();
    assert_eq!(runs.load(SeqCst), 777);
    tokio::spawn(worker().run());
    rig.wait_total("succeeded", 1500).await;
    rig.wait_running(100).await;
    rig.wait_heartbeats(1).await;
    assert_eq!(rig.counts().await.running, 100);
}

#[tokio::test]
async fn a_quiet_log_still_names_the_job_that_failed() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "unlucky")]).await;
    let log = rig.worker("--log error --stop-when-empty", "exit 65").exit().await.ok().stderr;
    crate::support::assert_has(log, "id=\"unlucky\" attempt=1}: job is dead");
}

#[tokio::test]
async fn overlapping_exchanges_take_one_suspect_between_them() {
    let rig = Rig::start().await;
    let suspects = rig.xadd_all(std::iter::repeat_n(vec![("type", "stuck".to_owned())], 5)).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    rig.redis::<()>(&["XREADGROUP", "GROUP", "workers", "other", "STREAMS", STREAM, ">"]).await;
    rig.xadd_numbered(20_000).await;
    rig.embed(handlers(Arc::default()), |worker| {
        worker.concurrency(100).lease(std::time::Duration::from_hours(1))
    });
    rig.wait_total("succeeded", 1000).await;
    rig.redis::<()>((
        "XCLAIM",
        STREAM,
        "workers",
        "ackline:suspects",
        0,
        suspects,
        "RETRYCOUNT",
        3,
    ))
    .await;
    rig.wait_total("succeeded", 20_000).await;
    until("a suspect to run", async || rig.counts().await.running > 0).await;
    assert_eq!(rig.counts().await.running, 1);
}

#[tokio::test]
async fn an_endless_backlog_holds_up_neither_the_start_nor_the_outcome_of_a_more_urgent_job() {
    let rig = Rig::start().await;
    let endless = Handler::raw(async |context: Context| {
        if context.queue() == QUEUE {
            context.follow_up(QUEUE, NewJob::raw("1"))?;
        }
        Ok(Vec::new())
    });
    rig.xadd_numbered(2000).await;
    let worker = Worker::new(rig.server.url(), Handlers::new().catch_all(endless));
    tokio::spawn(worker.queue("urgent").queue(QUEUE).concurrency(100).run());
    rig.wait_total("succeeded", 1000).await;
    for _ in 0..5 {
        let urgent = rig.client.enqueue_and_wait("urgent", NewJob::raw("1"));
        assert_eq!(within("the urgent job", urgent).await.unwrap().state, State::Succeeded);
    }
}

#[tokio::test]
async fn an_entry_that_someone_made_the_group_skip_is_kept_or_else_counted_as_trimmed() {
    let rig = Rig::start().await;
    let (open, gate) = tokio::sync::watch::channel(false);
    let gated = Handler::raw(move |_| {
        let mut gate = gate.clone();
        async move { Ok(gate.wait_for(|open| *open).await.map(|_| Vec::new())?) }
    });
    rig.embed(Handlers::new().catch_all(gated), |worker| worker.concurrency(100));
    rig.xadd_numbered(20).await;
    rig.wait_running(20).await;
    rig.admin.pause(QUEUE).await.unwrap();
    rig.xadd_numbered(1).await;
    rig.redis::<()>(&["XGROUP", "SETID", STREAM, "workers", "$"]).await;
    rig.admin.resume(QUEUE).await.unwrap();
    rig.xadd_numbered(20).await;
    rig.wait_running(40).await;
    open.send_replace(true);
    rig.wait_total("succeeded", 40).await;
    until("the entry to be accounted for", async || {
        rig.redis::<u64>(&["XLEN", STREAM]).await + rig.total("trimmed").await == 1
    })
    .await;
}
