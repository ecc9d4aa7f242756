//! A Redis that is late, gone, empty, full, or loses replies.

use ackline::{Client, ErrorKind, NewJob};

use crate::support::proxy::Proxy;
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has};

#[tokio::test]
async fn a_worker_started_before_redis_waits_and_says_so() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    proxy.point_at(None);
    let flags = format!("--redis {}", proxy.url());
    let (worker, impatient) = (rig.worker(&flags, "cat"), rig.worker(&flags, "cat"));
    worker.logged("waiting for Redis").await;
    impatient.logged("waiting for Redis").await;
    impatient.terminate().await;
    rig.xadd(&[("payload", "1")]).await;
    proxy.point_at(Some(rig.server.port));
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn work_goes_on_after_the_stream_is_deleted_or_redis_comes_back_empty() {
    let (before, after) = (Rig::start().await, Rig::start().await);
    let proxy = Proxy::to(before.server.port).await;
    let worker = before.worker(&format!("--redis {}", proxy.url()), "cat").started().await;
    for _ in 0..3 {
        before.redis::<()>(&["DEL", STREAM]).await;
        before.success(&before.xadd(&[("payload", "1")]).await, 1).await;
    }
    proxy.point_at(None);
    worker.logged("will keep trying").await;
    before.let_pass(3000).await;
    after.xadd(&[("payload", "2")]).await;
    proxy.point_at(Some(after.server.port));
    after.audit_first_attempts().await;

    after.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    let from = after.now().await;
    after.wait_heartbeats(3).await;
    let stats: String = after.redis(&["INFO", "commandstats"]).await;
    let seconds = (after.now().await - from).div_ceil(1000);
    let calls = stats
        .lines()
        .filter(|line| {
            !(line.starts_with("cmdstat_time") || line.starts_with("cmdstat_zrangebyscore"))
        })
        .filter_map(|line| line.split(['=', ',']).nth(1));
    // The figures of the jobs above are stored within 5 seconds, by one or two reports of 25 commands.
    assert!(
        calls.map(|calls| calls.parse::<u64>().unwrap()).sum::<u64>() < 20 * seconds + 50,
        "it spins: {stats}"
    );
    let log = worker.log();
    let mut warnings: Vec<&str> =
        log.lines().filter_map(|line| line.split_once("WARN")?.1.split(',').next()).collect();
    warnings.sort_unstable();
    assert!(warnings.is_sorted_by(|a, b| a < b), "a loop warned more than once:\n{log}");
}

#[tokio::test]
async fn a_group_that_is_destroyed_does_not_make_a_worker_run_a_job_twice_at_once() {
    let rig = Rig::start().await;
    rig.xadd(&[("payload", "1")]).await;
    let script = format!("mkdir lock || echo >> overlaps; trap 'rmdir lock; exit 1' TERM; {GATED}");
    let _worker = rig.worker("--lease 2s", &script);
    rig.wait_lines("runs", 1).await;
    rig.redis::<()>(&["XGROUP", "DESTROY", STREAM, "workers"]).await;
    rig.wait_heartbeats(4).await;
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert_eq!(rig.lines("overlaps").len(), 0);
}

#[tokio::test]
async fn no_live_job_is_reclaimed_after_a_freeze_longer_than_the_lease() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    rig.xadd_numbered(4).await;
    let flags = format!("--redis {} --lease 3s --concurrency 2", proxy.url());
    let _workers = [rig.worker(&flags, GATED), rig.worker(&flags, GATED)];
    rig.wait_lines("runs", 4).await;
    proxy.freeze(true);
    // This one has free slots, and never sees the leases in good standing.
    let _newcomer = rig.worker(&flags, GATED);
    rig.let_pass(7000).await;
    proxy.freeze(false);
    rig.wait_heartbeats(5).await;
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert_eq!((rig.lines("runs").len(), rig.total("reclaimed").await), (4, 0));
}

#[tokio::test]
async fn a_lost_reply_to_an_enqueue_adds_one_job() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    let client = Client::connect(proxy.url()).await.unwrap();
    for job in [NewJob::raw("marker"), NewJob::raw("marker").id("own")] {
        proxy.drop_reply_to("marker");
        assert!(!client.enqueue(QUEUE, job).await.unwrap().duplicate);
        proxy.dropped().await;
    }
    assert_eq!(rig.counts().await.waiting, 2);
}

#[tokio::test]
async fn a_lost_reply_to_a_fetch_or_a_settlement_repeats_and_strands_nothing() {
    let script = r#"echo >> runs; [ "$ACKLINE_JOB_ATTEMPT" = 2 ] || exit "$(cat)""#;
    for (pattern, exit, state, runs) in [
        ("max_bytes", "0", "succeeded", 1),
        ("succeeded", "0", "succeeded", 1),
        ("retry", "1", "succeeded", 2),
        ("\"dead\"", "65", "dead", 1),
    ] {
        let rig = Rig::start().await;
        let proxy = Proxy::to(rig.server.port).await;
        proxy.drop_reply_to(pattern);
        rig.xadd(&[("payload", exit)]).await;
        let _worker =
            rig.worker(&format!("--redis {} --lease 1h --backoff 10ms", proxy.url()), script);
        proxy.dropped().await;
        let outcome = rig.audit().await.remove(0);
        assert!(outcome["state"] == state && outcome["attempts"] == runs, "{pattern}: {outcome}");
        assert_eq!(
            (rig.lines("runs").len(), rig.counts().await.dead),
            (runs, u64::from(state == "dead"))
        );
    }
}

#[tokio::test]
async fn a_full_redis_refuses_producers_and_still_drains() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(50).await;
    rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    let refusal = rig.client.enqueue(QUEUE, NewJob::raw("1")).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert_has(refusal.to_string(), "maxmemory");
    let worker = rig.worker("--lease 1s", "cat");
    rig.audit_first_attempts().await;
    assert!(
        (1..=60)
            .contains(&rig.redis::<i64>(&["TTL", &format!("{STREAM}:result:{}", ids[0])]).await)
    );
    worker.logged("kept for only 60s").await;
}

#[tokio::test]
async fn jobs_that_a_producer_trimmed_away_are_counted_and_their_ids_come_free() {
    let rig = Rig::start().await;
    rig.xadd(&[("id", "a")]).await;
    rig.xadd(&[("id", "b")]).await;
    let mut dead = rig.worker("--lease 1s", GATED);
    rig.wait_lines("runs", 2).await;
    dead.kill();
    rig.redis::<()>(&["XTRIM", STREAM, "MAXLEN", "0"]).await;
    let again = rig.xadd(&[("id", "a")]).await;
    let worker = rig.worker("--lease 1s", "cat");
    rig.success(&again, 1).await;
    worker.logged("jobs were deleted from outside").await;
    rig.wait_total("destroyed", 2).await;
    assert_eq!(rig.counts().await.running, 0);
}

#[tokio::test]
async fn an_enqueue_whose_reply_is_lost_is_reported_as_added_though_redis_is_full_by_then() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    let client = Client::connect(proxy.url()).await.unwrap();
    client.enqueue(QUEUE, NewJob::raw("loads the script")).await.unwrap();
    proxy.drop_reply_to("marker");
    // The open connection carries the first try, and the repeats wait until Redis is full.
    proxy.redirect(0);
    let fill = async {
        proxy.dropped().await;
        rig.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
        proxy.redirect(rig.server.port);
    };
    let (enqueued, ()) = tokio::join!(client.enqueue(QUEUE, NewJob::raw("marker")), fill);
    assert!(!enqueued.unwrap().duplicate);
    assert_eq!(rig.counts().await.waiting, 2);
}

#[tokio::test]
async fn a_job_that_arrives_after_its_lease_has_run_out_is_not_started() {
    let rig = Rig::start().await;
    let proxy = Proxy::to(rig.server.port).await;
    proxy.delay_replies(Some("slowly"));
    rig.xadd(&[("payload", "slowly")]).await;
    let script = "echo >> runs; cat";
    let late = rig.worker(&format!("--lease 1s --redis {}", proxy.url()), script);
    rig.wait_total("reclaimed", 1).await;
    let other = rig.worker("--lease 1s", script);
    rig.audit_first_attempts().await;
    other.terminate().await;
    proxy.delay_replies(None);
    rig.success(&rig.xadd(&[("payload", "2")]).await, 1).await;
    late.terminate().await;
    assert_eq!(rig.lines("runs").len(), 2);
}
