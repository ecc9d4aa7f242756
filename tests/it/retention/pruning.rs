//! Nothing that is stored stays for ever.

use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, Policy};

use crate::support::{Rig, STREAM, until};

async fn used_memory(rig: &Rig) -> u64 {
    let info: String = rig.redis(&["INFO", "memory"]).await;
    info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_thousand_jobs_leave_nothing_behind_a_stuck_one() {
    let rig = Rig::start().await;
    let at_start = used_memory(&rig).await;
    let stuck = rig.xadd(&[("payload", "stuck")]).await;
    for chunk in 0..20 {
        let job = |n: usize| {
            vec![
                ("id", format!("j{n}")),
                ("key", format!("k{n}")),
                ("payload", (n % 3).to_string()),
            ]
        };
        rig.xadd_all((chunk * 5000..(chunk + 1) * 5000).map(job)).await;
    }
    let handler = Handler::raw(async |context: Context| match context.payload() {
        b"stuck" => std::future::pending().await,
        b"0" => Err(Failure::permanent("no")),
        _ => Ok(b"yes".to_vec()),
    });
    let brief = Duration::from_secs(2);
    rig.embed(Handlers::new().catch_all(handler), |worker| {
        worker
            .concurrency(200)
            .lease(2 * brief)
            .dedup_ttl(brief)
            .dead_ttl(brief)
            .policy(Policy::new().result_ttl(brief))
    });
    rig.wait_total("succeeded", 66_666).await;
    rig.wait_total("dead_pruned", 33_334).await;
    let lasting = [
        "ackline:layout",
        "ackline:queues",
        STREAM,
        "ackline:{q}:active",
        "ackline:{q}:dead",
        "ackline:{q}:history",
        "ackline:{q}:idle",
        "ackline:{q}:tokens",
        "ackline:{q}:wake",
        "ackline:{q}:config",
        "ackline:{q}:runtime",
        "ackline:{q}:workers:about",
        "ackline:{q}:stats",
        "ackline:{q}:workers",
    ];
    until("the keys to go", async || {
        rig.redis::<usize>("DBSIZE").await <= lasting.len() + 100
            && rig.redis::<Vec<String>>(&["KEYS", "*"]).await.iter().all(|key| {
                lasting.contains(&key.as_str())
                    || key.starts_with("ackline:{q}:wake:")
                    || key.contains(":stats:")
            })
    })
    .await;
    let left: Vec<(String, Vec<String>)> = rig.redis(&["XRANGE", STREAM, "-", "+"]).await;
    assert_eq!(left.into_iter().map(|entry| entry.0).collect::<Vec<_>>(), [stuck]);
    // What stays is scripts, buffers and latency histograms. The jobs took several times as much.
    until("the memory to be returned", async || used_memory(&rig).await < at_start + (3 << 20))
        .await;
}

#[tokio::test]
async fn past_max_results_the_oldest_go_and_are_counted() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(30).await;
    let worker = rig.worker("--max-results 10 --concurrency 1 --lease 1s", "cat");
    rig.audit_totals().await;
    for (number, id) in ids.iter().enumerate() {
        assert_eq!(rig.result(id).await.is_some(), number >= 20, "job {number}");
    }
    assert_eq!(rig.total("results_evicted").await, 20);
    worker.logged("deleted early for max_results").await;
}

#[tokio::test]
async fn pruning_dead_jobs_is_logged_and_store_output_can_be_off() {
    let rig = Rig::start().await;
    let worker =
        rig.worker("--dead-ttl 1ms --lease 1s --store-output false", "echo secret").started().await;
    rig.xadd(&[("delay", "bad")]).await;
    assert!(rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await.is_null());
    worker.logged("1 dead jobs were deleted after dead_ttl").await;
    assert_eq!(rig.counts().await.dead, 0);
}

#[tokio::test]
async fn a_quick_drain_stays_just_under_max_results_and_counts_every_result_that_went() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(8000).await;
    let quick = ackline::Handlers::new().catch_all(ackline::Handler::raw(async |_| Ok(Vec::new())));
    rig.embed(quick, |worker| worker.concurrency(100).max_results(5000));
    rig.wait_total("succeeded", 8000).await;
    let kept = rig.redis::<Vec<String>>(&["KEYS", "ackline:{q}:result:*"]).await.len() as u64;
    assert!((4990..=5000).contains(&kept), "{kept}");
    assert_eq!(kept + rig.total("results_evicted").await, 8000);
    assert!(rig.result(&ids[0]).await.is_none() && rig.result(&ids[7999]).await.is_some());
}

#[tokio::test]
async fn a_worker_without_settings_keeps_as_much_as_the_queues_others_have_been_told_to() {
    const DAY: u64 = 86_400_000;
    let rig = Rig::start().await;
    let (dead, now) = (format!("{STREAM}:dead"), rig.now().await);
    let saved =
        async || rig.redis::<Option<String>>(&["HGET", &format!("{STREAM}:config"), "keep"]).await;
    let first = rig.worker("--dead-ttl 180d --result-ttl 7d --dedup-ttl 2d", "cat");
    until("its settings to be saved", async || saved().await.is_some()).await;
    first.terminate().await;
    for age in [200, 100] {
        let id = format!("{}-0", now - age * DAY);
        let fields = [
            ("_id", &*id),
            ("_origin", &id),
            ("_outcome", "{}"),
            ("_record", "{}"),
            ("_group", "g"),
        ];
        rig.redis::<()>(("XADD", &dead, &id, &fields)).await;
    }

    let plain = rig.worker("", "cat");
    rig.wait_total("dead_pruned", 1).await;
    rig.success(&rig.xadd(&[("id", "a")]).await, 1).await;
    plain.terminate().await;
    assert_eq!(rig.redis::<u64>(&["XLEN", &dead]).await, 1);
    assert!(rig.redis::<u64>(&["PTTL", &format!("{STREAM}:result:a")]).await > 6 * DAY);
    let boundary =
        "return cmsgpack.unpack(redis.call('HGET', KEYS[1], 'a')).boundary:match('^%d+')";
    assert!(rig.redis::<u64>(("EVAL", boundary, 1, format!("{STREAM}:job_ids"))).await > now + DAY);

    let _shorter = rig.worker("--dead-ttl 30d --result-ttl 1h --dedup-ttl 1h", "cat");
    rig.wait_total("dead_pruned", 2).await;
    assert_eq!(saved().await, None);
}
