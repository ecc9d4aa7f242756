//! A worker takes short jobs before it has slots for them, and settles them in batches under a token.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline::{Context, Handler, Handlers};
use tokio::sync::Semaphore;

use crate::support::local::Local;
use crate::support::proxy::Proxy;
use crate::support::{QUEUE, Rig, STREAM, until};

/// The numbers of the jobs that have started. Those that `waits` picks wait for a permit.
#[derive(Clone)]
struct Starts(Arc<Mutex<Vec<usize>>>, Arc<Semaphore>);

impl Starts {
    fn new() -> Self {
        Self(Arc::default(), Arc::new(Semaphore::new(0)))
    }

    fn all(&self) -> Vec<usize> {
        self.0.lock().unwrap().clone()
    }

    fn handlers(&self, output: &'static str, waits: fn(usize) -> bool) -> Handlers {
        let starts = self.clone();
        Handlers::new().catch_all(Handler::raw(move |context: Context| {
            let (number, permits) =
                (serde_json::from_slice(context.payload()).unwrap(), starts.1.clone());
            starts.0.lock().unwrap().push(number);
            async move {
                if waits(number)
                    && let Ok(permit) = permits.acquire().await
                {
                    permit.forget();
                }
                Ok(output.into())
            }
        }))
    }
}

#[tokio::test]
async fn no_job_waits_behind_a_long_one_while_another_worker_is_free() {
    let (rig, starts) = (Rig::start().await, Starts::new());
    rig.xadd_numbered(4000).await;
    for _ in 0..3 {
        rig.embed(starts.handlers("1", |number| number % 1500 == 1499), |worker| {
            worker.concurrency(1)
        });
    }
    rig.wait_total("succeeded", 3998).await;
    assert_eq!((rig.counts().await.running, starts.all().len()), (2, 4000));
    starts.1.close();
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn one_slot_starts_jobs_in_their_order_though_they_are_handed_back_again_and_again() {
    let (rig, starts) = (Rig::start().await, Starts::new());
    rig.xadd_numbered(4000).await;
    rig.embed(starts.handlers("1", |number| number % 400 == 399), |worker| worker.concurrency(1));
    for round in 1..=10 {
        until("the long job to be the only one that the worker holds", async || {
            starts.all().len() == 400 * round && rig.counts().await.running == 1
        })
        .await;
        starts.1.add_permits(1);
    }
    rig.audit_first_attempts().await;
    assert!(starts.all() == Vec::from_iter(0..4000));
    assert_eq!(rig.total("reclaimed").await, 0);
}

#[tokio::test]
async fn a_job_that_another_worker_hands_back_does_not_make_this_one_give_up_what_it_has_read() {
    let (rig, starts) = (Rig::start().await, Starts::new());
    rig.xadd_numbered(1000).await;
    // Every job is too long to be read ahead, so any hand-back would be for the direct read.
    let slow = Handler::raw({
        let starts = starts.clone();
        move |_| {
            let permits = starts.1.clone();
            async move {
                permits.acquire().await.unwrap().forget();
                tokio::time::sleep(Duration::from_millis(110)).await;
                Ok(Vec::new())
            }
        }
    });
    rig.embed(Handlers::new().catch_all(slow), |worker| {
        worker.concurrency(50).lease(Duration::from_secs(600))
    });
    starts.1.add_permits(300);
    rig.wait_total("succeeded", 300).await;
    rig.wait_running(50).await;
    assert!(rig.redis::<bool>(("HDEL", format!("{STREAM}:runtime"), "direct")).await);
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    starts.1.add_permits(700);
    rig.audit_first_attempts().await;
    // Only heartbeats claim, each with one command.
    assert!(rig.calls("xclaim").await <= rig.calls("sadd").await);
}

#[tokio::test]
async fn a_token_does_not_vouch_for_deliveries_that_a_failover_has_forgotten() {
    let quick_sync = ["--repl-diskless-sync-delay", "0"];
    let mut old = Rig::on(Local::start(&quick_sync).await.into()).await;
    let mut new = Rig::on(Local::start(&quick_sync).await.into()).await;
    new.server.local().follow(old.server.port).await;
    let (proxy, first, second) = (Proxy::to(old.server.port).await, Starts::new(), Starts::new());
    let ids = old.xadd_numbered(400).await;
    let worker = ackline::Worker::new(proxy.url(), first.handlers("1", |_| true));
    tokio::spawn(worker.queue(QUEUE).concurrency(40).lease(Duration::from_secs(600)).run());
    first.1.add_permits(200);
    until("240 starts", async || first.all().len() == 240).await;
    new.wait_total("succeeded", 200).await;
    new.wait_running(40).await;
    assert!(old.redis::<bool>(("EXISTS", format!("{STREAM}:tokens"))).await);
    new.redis::<()>(&["REPLICAOF", "NO", "ONE"]).await;

    // Both servers now give out jobs 240 to 279, and the first worker comes back with its own runs of those.
    first.1.add_permits(40);
    until("280 starts", async || first.all().len() == 280).await;
    new.embed(second.handlers("2", |_| true), |worker| worker.concurrency(40));
    until("the second worker's starts", async || second.all().len() == 40).await;
    proxy.point_at(Some(new.server.port));
    old.server.local().kill();
    first.1.close();
    assert_eq!(new.outcome(&ids[399]).await["output"], 1);
    second.1.close();
    for id in &ids[240..280] {
        assert_eq!(new.outcome(id).await["output"], 2);
    }
}
