//! Upgrades from the last release, whose binary `scripts/build-release` makes.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ackline::{Override, State};

use crate::support::gauge::Gauge;
use crate::support::process::Process;
use crate::support::{QUEUE, Rig, STREAM, until};

/// The folder with its binary and its source.
static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let commit = include_str!("../releases.txt").lines().last().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/build-release");
    let built = Command::new(script).arg(commit).stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "cannot build the release {commit}");
    String::from_utf8(built.stdout).unwrap().trim().into()
});

fn old(rig: &Rig, args: &str) -> Process {
    Process::spawn(rig.program(RELEASE.join("ackline")).args(args.split_whitespace()))
}

/// The flag for a user with the ACL line of the release's manual.
async fn old_acl_user(rig: &Rig) -> String {
    let manual = std::fs::read_to_string(RELEASE.join("source/docs/redis.md")).unwrap();
    let line = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    rig.redis::<()>(line.split(' ').collect::<Vec<_>>()).await;
    format!("--redis {}", rig.server.url().replace("//", "//ackline:PASSWORD@"))
}

const CONFIG: &str = r#"
    queues.q = { limit = 6, rate = "1000/s", per_key = 1 }
    schedules.tick = { every = "1s", queue = "ticks" }
    handlers."*".exec = ["sh", "job.sh"]
"#;

/// Every job succeeds once the file `upgraded` is there.
const JOB: &str = r#"
    [ -e upgraded ] || case $ACKLINE_JOB_TYPE in
        fail) exit 1 ;;
        die) exit 65 ;;
        hang) sleep 100 ;;
    esac
    cat
"#;

#[tokio::test]
async fn jobs_that_the_last_release_left_in_every_state_finish_under_its_acl() {
    let rig = Rig::start().await;
    let user = old_acl_user(&rig).await;
    rig.write("ackline.toml", CONFIG);
    rig.write("job.sh", JOB);
    let add = async |id: &str, fields: &[(&str, &str)], state| {
        rig.xadd(&[&[("id", id), ("payload", id)], fields].concat()).await;
        rig.wait_state(id, state).await;
    };
    let command = async |args: &str| old(&rig, args).exit().await.ok();
    let flags = "worker --queue q --lease 1s --backoff 1h --max-backoff 1h --grace 500ms";

    let stopped = old(&rig, flags);
    add("handed-back", &[("type", "hang")], State::Running).await;
    let mut killed = old(&rig, flags).started().await;
    command("queue pause q").await;
    stopped.terminate().await;
    command("queue resume q").await;
    add("succeeded", &[("batch", "b")], State::Succeeded).await;
    add("dead", &[("type", "die")], State::Dead).await;
    add("retrying", &[("type", "fail"), ("batch", "b")], State::Retrying).await;
    add("scheduled", &[("delay", "1h"), ("batch", "b")], State::Scheduled).await;
    add("cancelled", &[("delay", "1h")], State::Scheduled).await;
    command("job cancel q cancelled").await;
    add("expired", &[("delay", "1h"), ("expires_in", "1m")], State::Expired).await;
    add("running", &[("type", "hang"), ("key", "k")], State::Running).await;
    add("held", &[("key", "k"), ("reply_to", "me")], State::Held).await;
    add("callback", &[("after_batch", "b")], State::Held).await;
    command("queue set q --limit 3").await;
    command("queue pause q").await;
    rig.accept(command("enqueue q 1 --id waiting --json").await.json()["id"].as_str().unwrap());
    rig.xadd(&[("id", "unread"), ("payload", "unread")]).await;
    rig.xadd(&[("id", "succeeded"), ("payload", "a duplicate")]).await;
    killed.kill();

    rig.write("upgraded", "");
    let ticks = async || rig.admin.counts("ticks").await.unwrap().total("ticks_fired");
    let ticks_before = ticks().await;
    let worker = Process::spawn(&mut rig.ackline(&format!("{flags} {user}")));
    rig.wait_total("reclaimed", 2).await;
    let queue = rig.admin.queue(QUEUE).await.unwrap();
    assert_eq!((queue.paused, queue.overrides), (true, vec![Override::Limit(Some(3))]));
    assert_eq!((queue.counts.total("succeeded"), queue.counts.running), (1, 0));
    for args in
        ["job retry q retrying", "job retry q scheduled", "dead retry q dead", "queue resume q"]
    {
        rig.run(&format!("{args} {user}")).await.ok();
    }
    rig.audit().await;
    for id in
        ["handed-back", "succeeded", "dead", "scheduled", "running", "held", "callback", "unread"]
    {
        assert_eq!(rig.success(id, 1).await, id);
    }
    assert_eq!(rig.success("retrying", 2).await, "retrying");
    assert_eq!(rig.success("waiting", 1).await, 1);
    for id in ["cancelled", "expired"] {
        assert_eq!(rig.outcome(id).await["state"], id);
    }
    assert_eq!(rig.redis::<u64>(&["XLEN", &format!("{STREAM}:reply:me")]).await, 1);
    assert_eq!((rig.total("duplicates").await, rig.total("trimmed").await), (1, 0));
    until("the schedule to go on", async || ticks().await > ticks_before).await;
    let log = worker.terminate().await.stderr;
    assert!(!log.contains("lacks a permission") && !log.contains("cannot "), "{log}");
}

async fn lines_are_forgotten(rig: &Rig) {
    let exists = async || rig.redis::<bool>(&["EXISTS", &format!("{STREAM}:lines")]).await;
    until("the index of held jobs to empty", async || !exists().await).await;
}

#[tokio::test]
async fn old_and_new_workers_share_a_queue_under_kills_and_hold_every_limit() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    let flags = "--lease 2s --concurrency 4 --max-attempts 1 --max-crashes 100";
    let new = || gauge.worker(&rig, flags, "queues.q = { limit = 5, per_key = 2 }");
    let mut workers = vec![new().started().await];
    workers.push(old(&rig, &format!("worker --queue q {flags}")).started().await);
    let job = |number: usize| {
        // Each id is sent twice.
        let id = ("id", format!("job-{}", number / 2));
        vec![id, ("key", format!("k{}", number / 2 % 4)), ("batch", "all".to_owned())]
    };
    rig.xadd_all((0..1200).map(job)).await;
    let callback = rig.xadd(&[("after_batch", "all")]).await;
    gauge.wait_open(5).await;
    gauge.flow(true);
    for kill in 0..6 {
        rig.wait_total("succeeded", 60 * (kill as u64 + 1)).await;
        workers[kill % 2].kill();
        workers[kill % 2] =
            if kill % 2 == 0 { new() } else { old(&rig, &format!("worker --queue q {flags}")) };
    }
    rig.drained().await;
    lines_are_forgotten(&rig).await;
    rig.audit_first_attempts().await;
    assert_eq!((rig.total("duplicates").await, rig.total("succeeded").await), (600, 601));
    assert_eq!(rig.outcome(&callback).await["state"], "succeeded");
    assert_eq!(rig.admin.batch(QUEUE, "all").await.unwrap().unwrap().totals.succeeded, 600);
    assert!(rig.total("reclaimed").await > 0);
    assert_eq!(gauge.peak(""), 5);
    assert!((0..4).all(|key| gauge.peak(&format!("k{key}")) <= 2));
    for worker in &workers {
        worker.logged("worker started").await;
    }
}
