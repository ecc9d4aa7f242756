//! Failures, snoozes, panics and timeouts.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, Policy, SetbackKind, State};

use crate::support::{QUEUE, Rig, assert_has, until};

const MS: Duration = Duration::from_millis(1);

fn embed(rig: &Rig, handler: Handler, policy: Policy) -> ackline::Control {
    rig.embed(Handlers::new().catch_all(handler.policy(policy)), |worker| worker)
}

#[tokio::test]
async fn a_retry_waits_in_redis_and_holds_no_slot() {
    let rig = Rig::start().await;
    let failing = rig.xadd(&[("payload", "1")]).await;
    let next = rig.xadd(&[("payload", "0")]).await;
    let _worker = rig.worker("--concurrency 1 --backoff 5m", "echo broken >&2; exit $(cat)");
    rig.success(&next, 1).await;
    let job = rig.wait_state(&failing, State::Retrying).await;
    assert_eq!((job.attempts, job.history[0].error.as_str()), (1, "exit status 1: broken"));
    assert_eq!((rig.counts().await.running, rig.result(&failing).await), (0, None));
}

#[tokio::test]
async fn after_eleven_hundred_failures_the_delay_is_still_at_its_cap() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("max_attempts", "1100")]).await;
    let failing = Handler::raw(async |context: Context| Err(Failure::retry(context.attempt())));
    embed(&rig, failing, Policy::new().max_backoff(5 * MS));
    assert_eq!(rig.death(&id).await, "1100");
    let history = rig.wait_state(&id, State::Dead).await.history;
    assert_eq!(
        history.iter().map(|setback| setback.attempt).collect::<Vec<_>>(),
        Vec::from_iter(1081..=1100)
    );
    rig.audit().await;
}

#[tokio::test]
async fn the_id_and_the_idempotency_key_stay_the_same_across_attempts_and_differ_between_jobs() {
    let rig = Rig::start().await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let flaky = Handler::raw(move |context| {
        log.lock().unwrap().push((context.id().to_owned(), context.idempotency_key()));
        async move { if context.attempt() < 3 { Err("not yet".into()) } else { Ok(vec![]) } }
    });
    for queue in ["ackline:{q}", "ackline:{other}"] {
        rig.redis::<()>(&["XADD", queue, "1700000000000-0", "payload", "1"]).await;
    }
    rig.embed(Handlers::new().catch_all(flaky.policy(Policy::new().backoff(MS))), |worker| {
        worker.queue("other")
    });
    for queue in [QUEUE, "other"] {
        assert_eq!(rig.client.wait(queue, "1700000000000-0").await.unwrap().attempts, 3);
    }
    let mut seen = seen.lock().unwrap().clone();
    seen.sort();
    assert!(
        seen[0] == seen[2]
            && seen[3] == seen[5]
            && seen[0].0 == seen[3].0
            && seen[0].1 != seen[3].1,
        "{seen:?}"
    );
}

#[tokio::test]
async fn a_snooze_spends_no_attempt_until_max_snooze_is_used_up() {
    let rig = Rig::start().await;
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let snoozing = Handler::raw(move |context| {
        let done = context.payload() == b"patient" && counter.fetch_add(1, SeqCst) == 3;
        async move { if done { Ok(vec![]) } else { Err(Failure::snooze(20 * MS, "busy")) } }
    });
    embed(&rig, snoozing, Policy::new().max_attempts(1).max_snooze(200 * MS));
    rig.success(&rig.xadd(&[("payload", "patient")]).await, 1).await;
    assert_has(
        rig.death(&rig.xadd(&[("payload", "hopeless")]).await).await,
        "max_snooze (200ms): busy",
    );
    assert_eq!(rig.total("snoozed").await, 13);
    rig.audit().await;
}

#[tokio::test]
async fn a_panic_is_a_failed_attempt() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("max_attempts", "2")]).await;
    embed(
        &rig,
        Handler::raw(async |context: Context| panic!("boom {}", context.attempt())),
        Policy::new().backoff(MS),
    );
    assert_eq!(rig.death(&id).await, "the handler panicked: boom 2");
    rig.audit().await;
}

#[tokio::test]
async fn a_timeout_asks_first_and_then_forces() {
    let rig = Rig::start().await;
    let slow = Handler::raw(async |context: Context| match context.payload() {
        b"polite" => {
            context.cancelled().await;
            Err(Failure::permanent("stopping as asked"))
        }
        _ => std::future::pending().await,
    });
    let control = embed(&rig, slow, Policy::new().kill_after(500 * MS).max_attempts(2).backoff(MS));
    let polite = rig.xadd(&[("payload", "polite"), ("timeout", "50ms")]).await;
    let deaf = rig.xadd(&[("payload", "deaf"), ("timeout", "60ms")]).await;
    assert_eq!(rig.death(&polite).await, "timed out after 50ms: stopping as asked");
    assert_eq!(rig.death(&deaf).await, "timed out after 60ms");
    let kinds: Vec<_> =
        rig.wait_state(&polite, State::Dead).await.history.iter().map(|past| past.kind).collect();
    assert_eq!(kinds, [SetbackKind::TimedOut; 2]);
    until("the worker to be healthy", async || control.is_healthy()).await;
    rig.audit().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_its_thread_is_settled_as_timed_out_and_makes_the_worker_unhealthy() {
    let rig = Rig::start().await;
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    let blocking = Handler::raw(move |_| {
        _ = tokio::task::block_in_place(|| released.lock().unwrap().recv());
        async { Ok(vec![]) }
    });
    let control =
        embed(&rig, blocking, Policy::new().timeout(200 * MS).kill_after(MS).max_attempts(1));
    let id = rig.xadd(&[("payload", "1")]).await;
    assert_has(rig.death(&id).await, "timed out");
    assert!(!control.is_healthy());
    drop(release);
    until("the worker to be healthy", async || control.is_healthy()).await;
    assert_eq!(rig.audit().await[0]["state"], "dead");
}
