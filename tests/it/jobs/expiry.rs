//! `expires_in` ends a job on time, wherever it waits.

use ackline::State;

use crate::support::{GATED, QUEUE, Rig, assert_has, within};

#[tokio::test]
async fn a_job_that_waits_for_its_key_or_its_batch_expires_while_it_waits() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let first = rig.xadd(&[("key", "k"), ("batch", "b")]).await;
    let held = rig.xadd(&[("key", "k"), ("expires_in", "2s")]).await;
    let callback = rig.xadd(&[("after_batch", "b"), ("expires_in", "2s")]).await;
    let patient = rig.xadd(&[("key", "k"), ("expires_in", "1h")]).await;
    let _worker = rig.worker("", GATED);
    for id in [held, callback] {
        assert_eq!(
            within("it to expire", rig.client.wait(QUEUE, &id)).await.unwrap().state,
            State::Expired
        );
    }
    rig.write("go", "");
    rig.audit().await;
    assert_eq!(rig.lines("runs"), [first, patient]);
}

#[tokio::test]
async fn a_job_that_has_been_read_expires_in_a_paused_queue() {
    let rig = Rig::start().await;
    let handed_back = rig.xadd(&[("expires_in", "8s")]).await;
    let delayed = rig.xadd(&[("delay", "5s"), ("expires_in", "8s")]).await;
    let first = rig.worker("--grace 0s", GATED);
    rig.wait_lines("runs", 1).await;
    rig.admin.pause(QUEUE).await.unwrap();
    first.terminate().await;
    let _worker = rig.worker("", GATED);
    for id in [handed_back, delayed] {
        assert_eq!(rig.outcome(&id).await["state"], "expired");
    }
    rig.audit().await;
}

#[tokio::test]
async fn a_duplicate_that_expires_before_it_is_read_leaves_its_original_to_run() {
    let rig = Rig::start().await;
    rig.admin.pause(QUEUE).await.unwrap();
    let id = rig.xadd(&[("id", "a"), ("payload", "1")]).await;
    rig.run("enqueue q 2 --id a --expires-in 100ms").await.ok();
    let without_id = rig.run("enqueue q 3 --expires-in 200ms").await.ok().stdout;
    let _worker = rig.worker("", "cat");
    assert_eq!(rig.outcome(without_id.trim()).await["state"], "expired");
    rig.admin.resume(QUEUE).await.unwrap();
    assert_eq!(rig.success(&id, 1).await, 1);
}

#[tokio::test]
async fn a_job_that_has_failed_and_then_expires_while_it_waits_is_dead_and_reported() {
    let rig = Rig::start().await;
    let config = "queues.q.on_dead = { type = 'mourn', queue = 'b' }
        handlers.failing = { exec = ['sh', '-c', 'until [ -e go ]; do sleep 0.05; done; exit 1'] }";
    let _worker = rig.configured_worker("--backoff 1ms", config, &[]);
    let fields = [("type", "failing"), ("key", "k"), ("expires_in", "5s"), ("payload", "[7]")];
    let id = rig.xadd(&fields).await;
    rig.wait_running(1).await;
    rig.admin.pause_key(QUEUE, "k").await.unwrap();
    rig.write("go", "");
    assert_has(rig.death(&id).await, "expires_in ends before the next attempt");
    let job = rig.admin.job(QUEUE, &id).await.unwrap().unwrap();
    assert_eq!((job.attempts, job.field("payload")), (1, Some(&b"[7]"[..])));
    let report: redis::Value = rig.redis(&["XRANGE", "ackline:{b}", "-", "+"]).await;
    assert_has(format!("{report:?}").replace('\\', ""), r#""payload":[7]"#);
}
