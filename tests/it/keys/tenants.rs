//! Rates, holds, order and controls for one key.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline::{Breaker, Context, Failure, Handler, Handlers, Hold, Limits, Reason, State};

use crate::api::Api;
use crate::support::web::Web;
use crate::support::{QUEUE, Rig, STREAM, assert_has, until};

const HOUR: Duration = Duration::from_hours(1);

/// Each start's key and payload.
type Starts = Arc<Mutex<Vec<String>>>;

/// Two workers. `judge` gets the key and payload as "key/payload", and how often that has started before.
fn fleet(rig: &Rig, limits: Limits, judge: fn(&str, usize) -> Result<(), Failure>) -> Starts {
    let starts = Starts::default();
    let handler = Handler::with_state(
        starts.clone(),
        move |starts: Starts, number: u32, context: Context| {
            let (name, mut starts) =
                (format!("{}/{number}", context.key().unwrap()), starts.lock().unwrap());
            let result = judge(&name, starts.iter().filter(|earlier| **earlier == name).count());
            starts.push(name);
            async { result }
        },
    );
    for _ in 0..2 {
        rig.embed(Handlers::new().catch_all(handler.clone()), |it| {
            it.limits(QUEUE, limits.clone())
        });
    }
    starts
}

fn of_key(starts: &Starts, key: &str) -> Vec<u32> {
    let starts = starts.lock().unwrap();
    starts
        .iter()
        .filter_map(|name| name.strip_prefix(key)?.strip_prefix('/')?.parse().ok())
        .collect()
}

impl Rig {
    async fn add_keyed(&self, key: &str, numbers: std::ops::Range<u32>) -> Vec<String> {
        self.xadd_all(numbers.map(|n| vec![("key", key.to_owned()), ("payload", n.to_string())]))
            .await
    }

    async fn wait_reason(&self, id: &str, reason: Reason) -> String {
        crate::support::eventually(&format!("{id} to wait for {reason:?}"), async || {
            let why = self.admin.explain(QUEUE, id).await.unwrap();
            (why.state == State::Held && why.reason == reason).then_some(why.text)
        })
        .await
    }

    /// Every job has ended, and no key has left anything behind.
    async fn audit_keys(&self) {
        self.audit().await;
        for pattern in ["key*", "active:*", "held:*", "front:*", "controls"] {
            let left =
                async || self.redis::<Vec<String>>(("KEYS", format!("{STREAM}:{pattern}"))).await;
            until(&format!("no {pattern}"), async || left().await.is_empty()).await;
        }
    }
}

#[tokio::test]
async fn each_key_starts_at_its_own_rate_and_one_can_be_given_another() {
    let rig = Rig::start().await;
    let slow = rig.add_keyed("slow", 0..3).await;
    rig.run("key set q slow --rate 1/h").await.ok();
    let quick = [rig.add_keyed("a", 0..8).await, rig.add_keyed("b", 0..8).await];
    let began = rig.now().await;
    let starts = fleet(&rig, Limits::new().per_key_rate("10/s".parse().unwrap()), |_, _| Ok(()));
    for ids in &quick {
        for (index, id) in ids.iter().enumerate() {
            let ended = crate::support::ms_of(&rig.outcome(id).await["finished_at"]);
            assert!(ended + 5 >= began + 100 * index as u64, "job {index} started early");
        }
    }
    assert_eq!([of_key(&starts, "a"), of_key(&starts, "slow")], [Vec::from_iter(0..8), vec![0]]);
    assert_eq!(
        rig.wait_reason(&slow[1], Reason::Rate).await,
        r#"Its key "slow" starts jobs at a rate of 1/1h."#
    );
    assert_eq!(Web::serve(&rig, "").await.demand(QUEUE).await, 0);
    rig.run("key set q slow --clear").await.ok();
    rig.drained().await;
    rig.redis::<()>(("PEXPIRE", format!("{STREAM}:key:slow"), 1)).await;
    rig.audit_keys().await;
}

#[tokio::test]
async fn a_busy_or_broken_upstream_holds_only_its_own_key() {
    let rig = Rig::start().await;
    let limits = Limits::new().per_key(1).hold(Hold::Key).breaker(Breaker::new(2, HOUR));
    let (busy, down) = (rig.add_keyed("busy", 0..3).await, rig.add_keyed("down", 0..4).await);
    let starts = fleet(&rig, limits, |name, before| match (name, before) {
        ("busy/0", 0) => Err(Failure::throttle(HOUR, "HTTP 429")),
        ("down/0" | "down/1", 0) => Err(Failure::retry_in(HOUR, "HTTP 500")),
        _ => Ok(()),
    });
    assert_has(
        rig.wait_reason(&busy[1], Reason::Throttled).await,
        r#"Its key "busy" is throttled for"#,
    );
    rig.wait_reason(&down[2], Reason::Breaker).await;
    for key in ["a", "b", "c", "d"] {
        rig.add_keyed(key, 0..10).await;
    }
    rig.wait_total("succeeded", 40).await;
    assert_eq!([of_key(&starts, "busy"), of_key(&starts, "down")], [vec![0], vec![0, 1]]);
    let listed = rig.run("key list q").await.ok().stdout;
    assert!(listed.contains("throttled") && listed.contains("breaker open"), "{listed}");

    for key in ["busy", "down"] {
        rig.admin.resume_key(QUEUE, key).await.unwrap();
    }
    for id in [&busy[0], &down[0], &down[1]] {
        rig.admin.retry(QUEUE, id).await.unwrap();
    }
    rig.success(&down[1], 1).await;
    rig.audit_keys().await;
}

#[tokio::test]
async fn a_keys_breaker_tries_one_job_in_each_cooldown_and_closes_on_a_success() {
    let rig = Rig::start().await;
    let cooldown = Duration::from_millis(300);
    let limits = Limits::new().ordered(true).hold(Hold::Key).breaker(Breaker::new(1, cooldown));
    let (began, ids) = (rig.now().await, rig.add_keyed("k", 0..3).await);
    let starts = fleet(&rig, limits, |name, before| match (name, before) {
        ("k/0", ..3) => Err(Failure::retry_in(Duration::ZERO, "HTTP 500")),
        _ => Ok(()),
    });
    rig.success(&ids[0], 1).await;
    assert!(rig.now().await >= began + 900);
    rig.audit_keys().await;
    assert_eq!(of_key(&starts, "k"), [0, 0, 0, 0, 1, 2]);
}

#[tokio::test]
async fn order_outlasts_retries_snoozes_and_pauses() {
    let rig = Rig::start().await;
    let starts = fleet(&rig, Limits::new().ordered(true), |name, before| {
        match (name.as_bytes().last(), before) {
            (Some(b'1' | b'6'), ..2) => Err(Failure::retry_in(Duration::from_millis(20), "again")),
            (Some(b'3'), 0) => Err(Failure::snooze(Duration::from_millis(20), "later")),
            _ => Ok(()),
        }
    });
    for key in ["a", "b", "c"] {
        rig.add_keyed(key, 0..30).await;
    }
    until("the key to drain between pauses", async || {
        rig.admin.pause_key(QUEUE, "a").await.unwrap();
        rig.admin.resume_key(QUEUE, "a").await.unwrap();
        rig.counts().await.unfinished() == 0
    })
    .await;
    for key in ["a", "b", "c"] {
        let order = of_key(&starts, key);
        assert!(order.is_sorted() && order.len() == 45, "{order:?}");
    }
    rig.run("key set q a --per-key 2").await.failed(1, "the queue is ordered");
    rig.audit_keys().await;
}

#[tokio::test]
async fn order_outlasts_a_killed_worker() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.ordered = true");
    rig.add_keyed("k", 0..3).await;
    let mut victim = rig.worker("--lease 1s", "echo $(cat) >> runs; sleep 100");
    rig.wait_lines("runs", 1).await;
    let _heir = rig.worker("--lease 1s", "echo $(cat) >> runs");
    victim.kill();
    assert_eq!(rig.wait_lines("runs", 4).await, ["0", "0", "1", "2"]);
}

#[tokio::test]
async fn a_dead_job_blocks_its_key_only_if_that_is_chosen() {
    let die_once = |name: &str, before| match (name.ends_with("/0"), before) {
        (true, 0) => Err(Failure::permanent("bad")),
        _ => Ok(()),
    };
    let rig = Rig::start().await;
    let starts = fleet(&rig, Limits::new().ordered(true).block_on_dead(true), die_once);
    let mut firsts = Vec::new();
    for key in ["retried", "purged", "resumed"] {
        let ids = rig.add_keyed(key, 0..2).await;
        assert_has(
            rig.wait_reason(&ids[1], Reason::KeyBlocked).await,
            &format!("dead retry q {}", ids[0]),
        );
        firsts.push(ids[0].clone());
    }
    rig.admin.retry_dead(QUEUE, &firsts[..1]).await.unwrap();
    rig.admin.purge_dead(QUEUE, &firsts[1..2]).await.unwrap();
    rig.admin.resume_key(QUEUE, "resumed").await.unwrap();
    rig.audit_keys().await;
    assert_eq!(
        ["retried", "purged", "resumed"].map(|key| of_key(&starts, key)),
        [&[0, 0, 1][..], &[0, 1], &[0, 1]]
    );

    let rig = Rig::start().await;
    let starts = fleet(&rig, Limits::new().ordered(true), die_once);
    rig.success(&rig.add_keyed("k", 0..2).await[1], 1).await;
    let later = std::time::SystemTime::now() + HOUR;
    assert_eq!(rig.admin.replay_key(QUEUE, "k", later).await.unwrap().count, 0);
    rig.admin.pause_key(QUEUE, "k").await.unwrap();
    rig.wait_reason(&rig.add_keyed("k", 2..3).await[0], Reason::KeyPaused).await;
    assert_has(rig.run("key replay q k --since 1h").await.ok().stdout, "Retried 1 job");
    rig.audit_keys().await;
    assert_eq!(of_key(&starts, "k"), [0, 1, 0, 2]);
}

#[tokio::test]
async fn a_key_is_paused_and_cleared_on_a_queue_without_limits_and_others_go_on() {
    let rig = Rig::start().await;
    let api = Api::start(&rig, "").await;
    assert_eq!(api.expect(200, "POST keys/a%2Fb/pause", "").await["paused"], true);
    let starts = fleet(&rig, Limits::new(), |_, _| Ok(()));
    rig.add_keyed("a/b", 0..1500).await;
    rig.success(&rig.add_keyed("other", 0..1).await[0], 1).await;
    until("all to be held", async || rig.counts().await.held == 1500).await;
    assert_eq!(api.expect(200, "GET keys", "").await["items"][0]["held"], 1500);
    rig.let_pass(2).await;
    let (between, _later) = (rig.now().await, rig.add_keyed("a/b", 1500..1750).await);

    assert_eq!(api.expect(400, "POST keys/a%2Fb/clear?confirm=q", "").await["field"], "confirm");
    let clear = format!("POST keys/a%2Fb/clear?confirm=a%2Fb&before={between}");
    assert_eq!(api.expect(200, &clear, "").await["cancelled"], 1500);
    until("the line to shrink", async || {
        api.expect(200, "GET keys/a%2Fb", "").await["held"] == 250
    })
    .await;
    assert!(of_key(&starts, "a/b").is_empty());
    api.expect(200, "POST keys/a%2Fb/resume", "").await;
    rig.audit_keys().await;
    assert_eq!(of_key(&starts, "a/b").len(), 250);
}

#[tokio::test]
async fn a_key_can_have_its_own_concurrency() {
    let (rig, gauge) = (Rig::start().await, crate::support::gauge::Gauge::start().await);
    let api = Api::start(&rig, "").await;
    api.expect(200, "PATCH keys/large/limits", r#"{"per_key":4}"#).await;
    for key in ["large", "small"] {
        rig.add_keyed(key, 0..12).await;
    }
    let _worker = gauge.worker(&rig, "", "queues.q.per_key = 2");
    gauge.wait_open(6).await;
    gauge.flow(true);
    rig.audit_first_attempts().await;
    assert_eq!([gauge.peak("large"), gauge.peak("small")], [4, 2]);
}

#[tokio::test]
async fn a_resumed_keys_backlog_does_not_fill_the_stream() {
    let rig = Rig::start().await;
    rig.admin.pause_key(QUEUE, "large").await.unwrap();
    rig.add_keyed("large", 0..500).await;
    let _worker = rig.worker("--concurrency 1", crate::support::GATED);
    until("all to be held", async || rig.counts().await.held == 500).await;
    rig.admin.resume_key(QUEUE, "large").await.unwrap();
    rig.wait_running(1).await;
    // Lifting a limit looks at every key again.
    rig.admin.clear_overrides(QUEUE).await.unwrap();
    assert_eq!(rig.counts().await.held, 400);
}

#[tokio::test]
async fn a_delay_costs_no_start_and_resuming_an_ordered_key_ends_its_backoff() {
    let rig = Rig::start().await;
    let limits = Limits::new().ordered(true).per_key_rate("1/h".parse().unwrap());
    let id = rig.xadd(&[("key", "k"), ("payload", "0"), ("delay", "300ms")]).await;
    fleet(
        &rig,
        limits,
        |_, before| if before == 0 { Err(Failure::retry_in(HOUR, "down")) } else { Ok(()) },
    );
    rig.wait_state(&id, State::Retrying).await;
    rig.run("key set q k --rate none").await.ok();
    rig.admin.resume_key(QUEUE, "k").await.unwrap();
    rig.success(&id, 2).await;
}

#[tokio::test]
async fn clears_that_overlap_leave_the_key_open() {
    let rig = Rig::start().await;
    let job = |payload: &str| vec![("key", "k".to_owned()), ("payload", payload.to_owned())];
    rig.xadd_all((0..2000).map(|_| job("0"))).await;
    let clear = || rig.admin.clear_key(QUEUE, "k", None, ackline::Running::Leave);
    let (first, second) = tokio::join!(clear(), clear());
    assert_eq!(first.unwrap().cancelled + second.unwrap().cancelled, 2000);
    let starts = fleet(&rig, Limits::new(), |_, _| Ok(()));
    rig.success(&rig.xadd_all([job("1")]).await[0], 1).await;
    assert_eq!(of_key(&starts, "k"), [1]);
}

#[tokio::test]
async fn delayed_jobs_use_up_neither_a_probe_nor_a_rate() {
    let rig = Rig::start().await;
    let limits = Limits::new().hold(Hold::Key).breaker(Breaker::new(1, HOUR));
    let starts = fleet(&rig, limits, |name, before| match (name, before) {
        ("k/0", 0) => Err(Failure::retry("down")),
        _ => Ok(()),
    });
    rig.xadd(&[("key", "k"), ("payload", "0")]).await;
    rig.wait_total("breaker_opened", 1).await;
    for _ in 0..30 {
        rig.xadd(&[("key", "k"), ("payload", "1"), ("delay", "2h")]).await;
    }
    let last = rig.xadd(&[("key", "k"), ("payload", "2")]).await;
    rig.wait_state(&last, State::Held).await;
    // The cooldown ends, and only once.
    rig.redis::<()>(("HSET", format!("{STREAM}:key:k"), "open_until", 0)).await;
    rig.redis::<()>(("ZADD", format!("{STREAM}:timers"), 0, "refill:k")).await;
    rig.success(&last, 1).await;
    assert_eq!((of_key(&starts, "k"), rig.counts().await.scheduled), (vec![0, 2], 30));

    rig.admin.override_limits(QUEUE, &[ackline::Override::Rate("1/h".parse().ok())]).await.unwrap();
    rig.xadd(&[("key", "k"), ("payload", "3"), ("delay", "2h")]).await;
    rig.success(&rig.xadd(&[("key", "k"), ("payload", "4")]).await, 1).await;
}
