//! The limit per key.

use ackline::{Context, Handler, Handlers, Limits, State};

use crate::support::gauge::Gauge;
use crate::support::{GATED, QUEUE, Rig, STREAM, until};

fn keyed(key: impl ToString, number: usize) -> Vec<(&'static str, String)> {
    vec![("key", key.to_string()), ("payload", number.to_string())]
}

#[tokio::test]
async fn each_key_gets_its_share_and_no_more_and_with_one_slot_starts_in_order() {
    for per_key in [1, 3] {
        let (rig, gauge) = (Rig::start().await, Gauge::start().await);
        rig.xadd_all((0..300).map(|number| keyed(["a", "a", "b", "c"][number % 4], number))).await;
        let _workers =
            [(); 3].map(|()| gauge.worker(&rig, "", &format!("queues.q.per_key = {per_key}")));
        gauge.wait_open(3 * per_key).await;
        until("the rest to be held", async || rig.counts().await.held == 300 - 3 * per_key as u64)
            .await;
        assert_eq!(
            rig.redis::<usize>(&["XLEN", STREAM]).await,
            3 * per_key,
            "held jobs are no work for an autoscaler"
        );
        gauge.flow(true);
        rig.audit_first_attempts().await;
        for key in ["a", "b", "c"] {
            assert_eq!(gauge.peak(key), per_key);
            let order = gauge
                .api
                .seen()
                .into_iter()
                .filter(|seen| seen.param("key") == key)
                .map(|seen| seen.text().parse::<usize>().unwrap());
            assert!(per_key > 1 || order.is_sorted());
        }
    }
}

#[tokio::test]
async fn one_tenants_hundred_thousand_jobs_do_not_starve_another() {
    let rig = Rig::start().await;
    for _ in 0..20 {
        rig.xadd_all((0..5000).map(|number| keyed("big", number))).await;
    }
    let small = [rig.xadd(&[("key", "small")]).await, rig.xadd(&[("key", "tiny")]).await];
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let _worker = rig
        .worker("--concurrency 2", &format!(r#"[ "$ACKLINE_JOB_KEY" = big ] || exit 0; {GATED}"#));
    for id in small {
        rig.success(&id, 1).await;
    }
    let counts = rig.counts().await;
    assert_eq!((counts.running, counts.held, counts.waiting), (1, 99_999, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_thousand_distinct_keys_leave_nothing_behind() {
    let rig = Rig::start().await;
    for chunk in 0..20 {
        rig.xadd_all((chunk * 5000..(chunk + 1) * 5000).map(|number| keyed(number, number))).await;
    }
    rig.embed(Handlers::new().catch_all(Handler::raw(async |_: Context| Ok(vec![]))), |worker| {
        worker
            .concurrency(200)
            .limits(QUEUE, Limits::new().per_key(1))
            .policy(ackline::Policy::new().result_ttl(Default::default()))
    });
    rig.audit_totals().await;
    // Two wake streams and the line of idle workers are among those that any queue may have.
    let mut left: Vec<String> = rig.redis(&["KEYS", "*"]).await;
    // The figures are bounded, and expire.
    left.retain(|key| !key.contains(":stats:"));
    let of_others = left.iter().filter(|key| !key.contains(":wake") && !key.ends_with(":idle"));
    assert!(left.len() < 16 && of_others.count() < 13, "{left:?}");
}

#[tokio::test]
async fn a_retry_gives_up_its_keys_slot_and_its_place() {
    let rig = Rig::start().await;
    rig.xadd_all((0..3).map(|number| keyed("a", number))).await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let _worker = rig
        .worker("--backoff 1ms", r#"n=$(cat); echo $n >> runs; [ $n$ACKLINE_JOB_ATTEMPT != 01 ]"#);
    rig.audit().await;
    assert_eq!(rig.lines("runs")[..2], ["0", "1"]);
}

#[tokio::test]
async fn raising_or_lifting_the_limit_lets_held_jobs_through() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    let ids = rig.xadd_all((0..400).map(|number| keyed("a", number))).await;
    let _worker = gauge.worker(&rig, "", "queues.q.per_key = 1");
    rig.wait_state(&ids[399], State::Held).await;
    rig.run("queue set q --per-key 5").await.ok();
    gauge.wait_open(5).await;
    rig.run("queue set q --per-key none").await.ok();
    assert_eq!(rig.counts().await.held, 0);
    gauge.flow(true);
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_keys_slot_comes_back_after_a_crash_a_bad_entry_and_a_deletion_from_outside() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let (crashed, deleted) = (rig.xadd(&[("key", "a")]).await, rig.xadd(&[("key", "b")]).await);
    let bad = rig.xadd(&[("key", "a"), ("delay", "bad")]).await;
    let last = [rig.xadd(&[("key", "a")]).await, rig.xadd(&[("key", "b")]).await];
    let mut victim = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 2).await;
    victim.kill();
    rig.redis::<()>(&["XDEL", STREAM, &deleted]).await;
    let _worker = rig.worker("--lease 1s", "cat");
    rig.death(&bad).await;
    for id in last.iter().chain([&crashed]) {
        rig.success(id, 1).await;
    }
}
