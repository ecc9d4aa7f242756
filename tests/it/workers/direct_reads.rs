//! A backlog of plain jobs is read outside the scripts. Ids, batches, limits and pauses hold all the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ackline::{Context, Handler, Handlers, Override};
use tokio::sync::Semaphore;

use crate::support::{QUEUE, Rig, STREAM, until};

async fn has_read_directly(rig: &Rig) -> bool {
    rig.redis(("HEXISTS", format!("{STREAM}:runtime"), "direct")).await
}

#[tokio::test]
async fn among_plain_jobs_the_first_of_an_id_runs_and_a_callback_waits_for_its_batch() {
    let rig = Rig::start().await;
    let answer = async |context: Context| {
        Ok(context
            .finished_batch()
            .map_or(context.payload().to_vec(), |batch| batch.1.succeeded.to_string().into()))
    };
    let start = || {
        rig.embed(Handlers::new().catch_all(Handler::raw(answer)), |worker| worker.concurrency(20))
    };
    // Any hand-back ends the leave to read directly, so it is checked while there is only one worker.
    rig.xadd_numbered(1000).await;
    start();
    rig.drained().await;
    assert!(has_read_directly(&rig).await);
    rig.admin.pause(QUEUE).await.unwrap();
    let mut callbacks = Vec::new();
    for round in 0..4 {
        rig.xadd_numbered(3000).await;
        let (id, batch) = (format!("id{round}"), format!("b{round}"));
        for copy in 0..30 {
            rig.xadd(&[("id", &id), ("payload", &copy.to_string())]).await;
            rig.xadd(&[("batch", &batch)]).await;
        }
        callbacks.push(rig.xadd(&[("after_batch", &batch)]).await);
    }
    rig.xadd_numbered(3000).await;
    start();
    start();
    rig.admin.resume(QUEUE).await.unwrap();
    rig.audit_first_attempts().await;
    for (round, callback) in callbacks.iter().enumerate() {
        assert_eq!(rig.success(&format!("id{round}"), 1).await, 0);
        assert_eq!(rig.success(callback, 1).await, 30);
    }
    assert_eq!((rig.total("duplicates").await, rig.total("reclaimed").await), (4 * 29, 0));
}

#[tokio::test]
async fn a_pause_or_a_limit_that_is_set_in_the_middle_of_a_backlog_holds_at_once() {
    for limit in [None, Some(3)] {
        let rig = Rig::start().await;
        rig.xadd_numbered(2000).await;
        let (permits, started) = (Arc::new(Semaphore::new(1000)), Arc::new(AtomicUsize::new(0)));
        let shared = (permits.clone(), started.clone());
        let handler = Handler::raw(move |_| {
            let (permits, started) = shared.clone();
            started.fetch_add(1, SeqCst);
            async move {
                // Too long to be read ahead, since handing such jobs back ends the direct reads.
                tokio::time::sleep(Duration::from_millis(110)).await;
                Ok(permits
                    .acquire()
                    .await
                    .map(|permit| permit.forget())
                    .map_or(Vec::new(), |()| vec![b'1']))
            }
        });
        rig.embed(Handlers::new().catch_all(handler), |worker| worker.concurrency(20));
        until("every slot to be busy", async || started.load(SeqCst) == 1020).await;
        assert!(has_read_directly(&rig).await);
        match limit {
            Some(_) => rig.admin.override_limits(QUEUE, &[Override::Limit(limit)]).await.unwrap(),
            None => rig.admin.pause(QUEUE).await.unwrap(),
        }
        permits.add_permits(20);
        rig.wait_total("succeeded", 1020).await;
        let running = limit.unwrap_or(0) as usize;
        rig.wait_running(running as u64).await;
        until("those under the limit", async || started.load(SeqCst) == 1020 + running).await;
        rig.admin.resume(QUEUE).await.unwrap();
        permits.close();
        rig.audit_first_attempts().await;
        assert_eq!(started.load(SeqCst), 2000);
    }
}
