//! Trouble with one job, queue, node or worker leaves the other jobs alone.

use std::sync::Arc;

use ackline::{Admin, Client, Context, Handler, Handlers, NewJob, State, Worker};

use crate::support::cluster::{begin_move, move_slot, three_nodes};
use crate::support::gauge::Gauge;
use crate::support::local::Local;
use crate::support::process::Signal;
use crate::support::wait::heartbeats;
use crate::support::{GATED, QUEUE, Rig, STREAM, assert_has, until, within};

#[tokio::test]
async fn a_queue_whose_slot_is_moving_costs_the_workers_other_queues_no_lease() {
    let (rig, nodes) = (Rig::start().await, three_nodes(&[]).await);
    let client = Client::connect(nodes[0].url()).await.unwrap();
    // The first is on the same node as q, and the second on another.
    let others = ["a", "b"];
    for queue in [QUEUE, "a", "b"] {
        client.enqueue(queue, NewJob::raw("1").id(queue)).await.unwrap();
    }
    let flags = format!("--redis {} --queue a --queue b --lease 2s", nodes[0].url());
    let _workers = [rig.worker(&flags, GATED), rig.worker(&flags, GATED)];
    rig.wait_lines("runs", 3).await;
    let slot = nodes[0].call(&["CLUSTER", "KEYSLOT", QUEUE]).await;
    begin_move(slot, &nodes[2], &nodes[1]).await;
    let workers = ("ZRANGE", "ackline:{a}:workers", 0, -1, "WITHSCORES");
    heartbeats(12, async || nodes[2].call(workers).await).await;
    rig.write("go", "");
    for queue in others {
        assert_eq!(
            within("an outcome", client.wait(queue, queue)).await.unwrap().state,
            State::Succeeded
        );
        assert_eq!(Admin::from(&client).counts(queue).await.unwrap().total("reclaimed"), 0);
    }
    move_slot(slot, &nodes[2], &nodes[1]).await;
    assert_eq!(
        within("an outcome", client.wait(QUEUE, QUEUE)).await.unwrap().state,
        State::Succeeded
    );
    assert_eq!(rig.lines("runs").len(), 3);
}

#[tokio::test]
async fn a_worker_that_gets_only_one_connection_keeps_its_leases() {
    let rig = Rig::start().await;
    rig.xadd_numbered(3).await;
    rig.counts().await;
    let allowed = rig.statistic("connected_clients:").await + 1;
    rig.redis::<()>(("CONFIG", "SET", "maxclients", allowed)).await;
    let others: String = (0..50).map(|number| format!(" --queue q{number}")).collect();
    let _worker = rig.worker(&format!("--lease 2s {others}"), GATED);
    rig.wait_lines("runs", 3).await;
    rig.wait_heartbeats(12).await;
    rig.xadd_numbered(1).await;
    rig.write("go", "");
    rig.audit_first_attempts().await;
    assert!(rig.statistic("rejected_connections:").await > 0);
    assert_eq!((rig.lines("runs").len(), rig.total("reclaimed").await), (4, 0));
}

/// Each job follows up on the queue that its payload names, once so many have started.
fn parents(together: usize) -> Handlers {
    let barrier = Arc::new(tokio::sync::Barrier::new(together));
    Handlers::new().catch_all(Handler::raw(move |context: Context| {
        let barrier = barrier.clone();
        async move {
            for queue in str::from_utf8(context.payload())?.split_whitespace() {
                context.follow_up(queue, NewJob::raw("child"))?;
            }
            barrier.wait().await;
            Ok(Vec::new())
        }
    }))
}

#[tokio::test]
async fn a_follow_up_that_cannot_be_delivered_does_not_hold_up_delayed_jobs_or_other_follow_ups() {
    let nodes = three_nodes(&["--cluster-node-timeout", "600000"]).await;
    let client = Client::connect(nodes[2].url()).await.unwrap();
    let waiting = async |queue| Admin::from(&client).counts(queue).await.unwrap().waiting;
    let run =
        async |job| within("an outcome", client.enqueue_and_wait(QUEUE, job)).await.unwrap().state;
    tokio::spawn(Worker::new(nodes[2].url(), parents(1)).queue(QUEUE).run());
    run(NewJob::raw("c")).await;
    // It has queue b.
    nodes[0].signal(Signal::STOP);
    assert_eq!(run(NewJob::raw("b")).await, State::Succeeded);
    assert_eq!(
        run(NewJob::raw("a").delay(std::time::Duration::from_millis(300))).await,
        State::Succeeded
    );
    until("the other follow-up", async || waiting("a").await == 1).await;
    nodes[0].signal(Signal::CONT);
    until("the follow-up", async || waiting("b").await == 1).await;
}

#[tokio::test]
async fn a_settlement_that_redis_refuses_kills_its_job_and_its_neighbours_settle_once() {
    let rig = Rig::on(Local::start(&[]).await.into()).await;
    let user = "ACL SETUSER u on >p +@all ~ackline:{q}* ~ackline:{allowed}* ~ackline:layout ~ackline:queues ~ackline:*:absent";
    rig.redis::<()>(user.split(' ').collect::<Vec<_>>()).await;
    let ids = rig
        .xadd_all(
            ["allowed", "allowed forbidden", "allowed"]
                .map(|queues| vec![("payload", queues.to_owned())]),
        )
        .await;
    tokio::spawn(
        Worker::new(rig.server.url().replace("//", "//u:p@"), parents(3)).queue(QUEUE).run(),
    );
    rig.audit().await;
    assert_has(rig.death(&ids[1]).await, "cannot be added to queue forbidden");
    rig.success(&ids[0], 1).await;
    rig.success(&ids[2], 1).await;
    assert_eq!(rig.admin.counts("allowed").await.unwrap().waiting, 2);
}

#[tokio::test]
async fn a_key_whose_data_is_of_the_wrong_type_kills_only_its_own_job() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    for name in ["line:bad", "members:bad"] {
        rig.redis::<()>(("SET", format!("ackline:{{q}}:{name}"), "not a set")).await;
    }
    let jobs = [("key", "good"), ("key", "bad"), ("batch", "bad"), ("batch", "good")];
    let ids = rig.xadd_all(jobs.map(|(name, value)| vec![(name, value.to_owned())])).await;
    let _worker = rig.worker("", "true");
    assert_has(rig.death(&ids[1]).await, "its key cannot be used");
    assert_has(rig.death(&ids[2]).await, "cannot join its batch");
    rig.success(&ids[0], 1).await;
    rig.success(&ids[3], 1).await;
}

#[tokio::test]
async fn healthy_jobs_that_were_in_two_crashes_still_run_side_by_side() {
    let (rig, gauge) = (Rig::start().await, Gauge::start().await);
    rig.xadd_numbered(200).await;
    let start = || gauge.worker(&rig, "--concurrency 200 --lease 2s", "");
    for _ in 0..2 {
        let mut worker = start();
        gauge.wait_open(200).await;
        worker.kill();
        gauge.wait_open(0).await;
    }
    let _worker = start();
    gauge.wait_open(100).await;
    gauge.flow(true);
    rig.audit_first_attempts().await;
}

#[tokio::test]
async fn a_dead_workers_suspects_get_one_group_even_if_their_leases_run_out_apart() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(20).await;
    rig.redis::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    rig.redis::<()>(&["XREADGROUP", "GROUP", "workers", "gone", "STREAMS", STREAM, ">"]).await;
    let age = async |ids: &[String], ms: u64| {
        let claim = ["XCLAIM", STREAM, "workers", "gone", "0"];
        rig.redis::<()>((&claim, ids, "IDLE", ms, "RETRYCOUNT", 2, "JUSTID")).await;
    };
    // Its lease of an hour runs out only when the test says so.
    let about = rmp_serde::to_vec(&3_600_000).unwrap();
    rig.redis::<()>(("HSET", format!("{STREAM}:workers:about"), "gone", about)).await;
    age(&ids, 0).await;
    rig.admin.pause(QUEUE).await.unwrap();
    let _worker = rig.worker("--lease 1s", "true");
    for end in [6, 20] {
        age(&ids[rig.total("reclaimed").await as usize..end], 3_600_000).await;
        rig.wait_total("reclaimed", end as u64).await;
    }
    let stored: Vec<Vec<u8>> = rig.redis(("HVALS", format!("{STREAM}:jobs"))).await;
    let read = |packed: &Vec<u8>| {
        rmp_serde::from_slice::<serde_json::Value>(packed).unwrap()["crash_group"].clone()
    };
    assert_eq!(Vec::from_iter(stored.iter().map(read)), [10; 20]);
}
