//! How many pods the triggers ask for, on a real Redis with real workers and `serve`.

use serde_json::json;

use super::autoscaler::{Autoscaler, redis_command};
use crate::support::install::Install;
use crate::support::process::Process;
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, STREAM, until};

/// One queue under both of the chart's triggers, with four slots a pod.
struct Fleet {
    rig: Rig,
    serve: Web,
    streams: Autoscaler,
    demand: Autoscaler,
}

impl Fleet {
    async fn start() -> Self {
        Self::serving(QUEUE, "busiest").await
    }

    async fn serving(queues: &str, follow: &str) -> Self {
        let [streams, demand] = ["streams", "demand"].map(|trigger| {
            Autoscaler::of_chart(&format!(
                "workers.default.queues={{{queues}}},workers.default.concurrency=4,\
                 workerDefaults.autoscaling.trigger={trigger},workerDefaults.autoscaling.follow={follow}"
            ))
        });
        let rig = Rig::start().await;
        let serve = Web::serve(&rig, &format!("--queue {queues}")).await;
        for queue in queues.split(',') {
            let stream = format!("ackline:{{{queue}}}");
            until("serve to create the group", async || rig.redis(&["EXISTS", &stream]).await)
                .await;
        }
        Self { rig, serve, streams, demand }
    }

    async fn pods(&self) -> [u64; 2] {
        let (rig, serve) = (&self.rig, &self.serve);
        [self.streams.pods(rig, serve).await, self.demand.pods(rig, serve).await]
    }

    async fn wait_pods(&self, count: u64) {
        until(&format!("both triggers to ask for {count} pods"), async || {
            self.pods().await == [count; 2]
        })
        .await;
    }

    /// Has the last job's mark run out, and returns the milliseconds that it had left.
    async fn expire_activity(&self) -> i64 {
        let key = format!("{STREAM}:active");
        let left = self.rig.redis(&["PTTL", &key]).await;
        self.rig.redis::<()>(&["DEL", &key]).await;
        left
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn a_job_that_ends_between_two_polls_keeps_a_pod_and_an_idle_worker_does_not() {
    let fleet = Fleet::start().await;
    let rig = &fleet.rig;
    let worker = rig.worker("--lease 1s", "cat").started().await;
    rig.wait_heartbeats(2).await;
    assert_eq!(fleet.pods().await, [0, 0]);

    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    assert_eq!(rig.redis::<u64>(&["XLEN", STREAM]).await, 0);
    fleet.wait_pods(1).await;

    worker.terminate().await;
    let left = fleet.expire_activity().await;
    assert!((1..60_000).contains(&left), "the mark had {left} ms left");
    assert_eq!(fleet.pods().await, [0, 0]);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn a_paused_queue_keeps_a_pod_only_while_a_job_runs() {
    let fleet = Fleet::start().await;
    let rig = &fleet.rig;
    let first = rig.xadd_numbered(2001).await.remove(0);
    let worker = rig.worker("--concurrency 1", GATED);
    rig.wait_lines("runs", 1).await;
    assert_eq!(fleet.pods().await, [501, 501]);

    rig.run("queue pause q").await.ok();
    fleet.wait_pods(1).await;
    rig.write("go", "");
    rig.success(&first, 1).await;
    worker.terminate().await;
    fleet.expire_activity().await;
    assert_eq!(fleet.pods().await, [0, 0]);

    rig.run("queue resume q").await.ok();
    assert_eq!(fleet.pods().await, [500, 500]);
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn jobs_of_a_paused_key_get_no_pod_until_it_is_resumed() {
    let fleet = Fleet::start().await;
    fleet.rig.run("key pause q acme").await.ok();
    for _ in 0..3 {
        fleet.rig.run("enqueue q --key acme").await.ok();
    }
    fleet.wait_pods(0).await;
    fleet.rig.run("key resume q acme").await.ok();
    fleet.wait_pods(1).await;
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn pods_follow_the_busiest_queue_or_the_sum_of_those_that_are_not_paused() {
    for (follow, all, without_last) in [("busiest", 3, 2), ("sum", 6, 3)] {
        let fleet = Fleet::serving("a,b,c", follow).await;
        for (queue, jobs) in [("a", 4), ("b", 8), ("c", 12)] {
            let stream = format!("ackline:{{{queue}}}");
            for _ in 0..jobs {
                fleet.rig.redis::<()>(&["XADD", &stream, "*", "payload", "1"]).await;
            }
        }
        assert_eq!(fleet.pods().await, [all; 2], "{follow}");
        fleet.rig.run("queue pause c").await.ok();
        assert_eq!(fleet.pods().await, [without_last; 2], "{follow}");
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[tokio::test]
async fn with_no_worker_left_each_kind_of_work_wakes_a_pod_and_next_weeks_job_does_not() {
    let fleet = Fleet::start().await;
    let rig = &fleet.rig;
    let add = async |args: &str| rig.run(&format!("enqueue q {args}")).await.ok();
    let pod = |script: &str| -> Process {
        rig.worker("--lease 1s --backoff 3s --stop-when-empty", script)
    };
    rig.redis::<()>(&["XADD", STREAM, "*", "delay", "7d"]).await;
    until("serve to set the job aside", async || rig.counts().await.scheduled == 1).await;
    assert_eq!(fleet.pods().await, [0, 0]);

    let wakes_and_then_rests = async |script: &str| {
        fleet.wait_pods(1).await;
        pod(script).exit().await.ok();
        fleet.expire_activity().await;
        assert_eq!(fleet.pods().await, [0, 0]);
    };
    // A delayed job when it is due, and when its retry is due.
    add("--delay 3s").await;
    fleet.wait_pods(0).await;
    wakes_and_then_rests("false").await;
    wakes_and_then_rests("true").await;

    add("").await;
    let mut dead = pod(GATED);
    rig.wait_lines("runs", 1).await;
    dead.kill();
    fleet.expire_activity().await;
    assert_eq!(fleet.pods().await, [1, 1]);
    wakes_and_then_rests("true").await;

    let soon = jiff::Timestamp::from_millisecond(rig.now().await as i64 + 2000)
        .unwrap()
        .strftime("%S %M %H * * *")
        .to_string();
    rig.admin
        .put_schedule(ackline::Schedule::cron("once", soon, QUEUE, ackline::NewJob::default()))
        .await
        .unwrap();
    wakes_and_then_rests("true").await;
    let counts = rig.counts().await;
    assert_eq!((counts.totals["succeeded"], counts.scheduled), (3, 1));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn the_manuals_redis_user_may_run_what_keda_runs() {
    let manual = include_str!("../../../docs/redis.md");
    let is_granted = |line: &&str| line.starts_with("ACL SETUSER") || line.contains("| KEDA");
    let rules = String::from_iter(manual.lines().filter(is_granted));
    let autoscaler = Autoscaler::of(&Install::render("keda"));
    let reads = autoscaler.triggers().map(|(_, trigger)| redis_command(trigger).unwrap()[0]);
    // KEDA pings when it connects, and reads a set in a script, which takes a missing key for a list.
    for command in reads.chain(["PING", "EVAL", "TYPE", "LLEN"]) {
        let rule = format!("+{}", command.to_lowercase());
        assert!(rules.split([' ', '`']).any(|each| each == rule), "the user lacks {rule}");
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_queue_with_a_limit_or_a_rate_scales_on_demand_unless_the_values_say_otherwise() {
    let cases = [
        ("config=queues.default.limit=5", "demand"),
        ("config=queues.default.rate='5/s'", "demand"),
        ("config=shared_limits.api.queues=['default']", "demand"),
        ("config=shared_limits.api.queues=['other']", "running"),
        ("config=queues.other.limit=5", "running"),
        ("config=queues.default.per_key=5", "running"),
        ("config=queues.default.limit=5,workers.default.autoscaling.trigger=streams", "running"),
    ];
    for (values, first) in cases {
        assert_eq!(Autoscaler::of_chart(values).0["triggers"][0]["name"], first, "{values}");
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn a_poll_that_lacks_any_one_value_is_not_idle() {
    for (trigger, count) in [("streams", 8), ("demand", 2)] {
        let autoscaler = Autoscaler::of_chart(&format!(
            "workers.default.queues={{a,b}},workers.default.autoscaling.trigger={trigger}"
        ));
        let pods = autoscaler.triggers().map(|(name, _)| autoscaler.pods_without(name));
        assert_eq!(Vec::from_iter(pods), vec![1; count]);
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn it_polls_every_second_and_falls_back_only_after_15() {
    let timing = |values: &str| {
        let spec = Autoscaler::of_chart(&format!("config=queues.default.limit=5{values}")).0;
        json!([spec["pollingInterval"], spec["fallback"]["failureThreshold"]])
    };
    assert_eq!(timing(""), json!([1, 15]));
    assert_eq!(timing(",workers.default.autoscaling.pollingSeconds=5"), json!([5, 3]));
}

#[test_with::no_env(ACKLINE_TEST_LACKS_KUBERNETES_TOOLS)]
#[test]
fn the_sharded_example_has_a_shard_on_each_node_and_adds_them_up() {
    let values = "--values=charts/ackline/ci/sharded-values.yaml";
    let autoscaler = Autoscaler::of(&Install::chart(["jobs", values]).unwrap());
    let mut nodes = Vec::new();
    for (name, trigger) in autoscaler.triggers() {
        assert!(trigger["type"].as_str().unwrap().starts_with("redis-cluster"));
        if name.starts_with("backlog") {
            nodes.push(slot(redis_command(trigger).unwrap()[1]) / 5462);
        }
    }
    nodes.sort_unstable();
    assert_eq!(nodes, [0, 1, 2]);
    assert_eq!(autoscaler.pods_at(&[("backlog", 40), ("backlog_1", 40), ("backlog_2", 40)]), 3);
    assert_eq!(autoscaler.pods_at(&[("active", 1), ("active_1", 1), ("active_2", 1)]), 1);
}

/// The cluster slot of a key that has a hash tag.
fn slot(key: &str) -> u16 {
    let mut crc = 0_u16;
    for byte in key.split(['{', '}']).nth(1).unwrap().bytes() {
        crc ^= u16::from(byte) << 8;
        for _ in 0..8 {
            crc = if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
        }
    }
    crc % 16384
}
