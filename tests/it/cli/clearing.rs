//! Clearing and deleting queues.

use ackline::{NewJob, Running, Schedule, State};
use serde_json::json;

use crate::support::every_state::id_of;
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, assert_has, within};

#[tokio::test]
async fn clearing_asks_first_tells_waiters_and_leaves_running_and_dead_jobs() {
    let rig = Rig::start().await;
    rig.fill_every_state().await;
    let before = rig.counts().await;
    rig.run("queue clear q").await.failed(2, "--yes");
    assert_eq!(rig.counts().await, before);

    let (client, scheduled) = (rig.client.clone(), id_of(State::Scheduled));
    let waiter = tokio::spawn(async move { client.wait(QUEUE, &scheduled).await });
    assert_has(rig.run("queue clear q --yes").await.ok().stdout, "Left 1 job running");
    assert_eq!(within("the waiter", waiter).await.unwrap().unwrap().state, State::Cancelled);
    let after = rig.counts().await;
    assert_eq!(
        [after.waiting, after.held, after.scheduled, after.retrying, after.running, after.dead],
        [0, 0, 0, 0, 1, before.dead]
    );
}

#[tokio::test]
async fn running_jobs_are_stopped_only_on_request() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(5).await;
    let _worker = rig.worker("--concurrency 2 --lease 2s", GATED);
    rig.wait_lines("runs", 2).await;
    rig.run("queue delete q --yes --cancel-running").await.failed(1, "has live workers");
    assert_eq!(
        rig.run("queue clear q --yes --cancel-running --json").await.json(),
        json!({"cancelled": 3, "running": 2})
    );
    for id in &ids {
        assert_eq!(rig.outcome(id).await["state"], "cancelled");
    }
    rig.write("go", "");
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    assert_eq!(rig.lines("runs").len(), 3);
}

#[tokio::test]
async fn a_large_queue_is_cleared_in_small_steps_and_later_jobs_stay() {
    let rig = Rig::start().await;
    rig.xadd_all((0..5000).map(|number| vec![("id", format!("j{number}"))])).await;
    let (mut steps, mut producer) = (vec![0], redis::Client::open(rig.server.url()).unwrap());
    let progress = |done| {
        steps.push(done);
        redis::cmd("XADD")
            .arg(&["ackline:{q}", "*", "payload", "later"])
            .exec(&mut producer)
            .unwrap();
    };
    assert_eq!(
        rig.admin.clear_queue(QUEUE, Running::Leave, progress).await.unwrap().cancelled,
        5000
    );
    assert!(steps.windows(2).all(|pair| pair[1] - pair[0] <= 500), "{steps:?}");
    assert_eq!(rig.counts().await.waiting, steps.len() as u64 - 1);
}

#[tokio::test]
async fn deleting_leaves_nothing_of_the_queue_spares_the_others_and_the_name_works_again() {
    let rig = Rig::start().await;
    let serve = Web::serve(&rig, "").await;
    rig.fill_dead(["broken".to_owned()]).await;
    rig.admin
        .put_schedule(Schedule::cron("s", "0 0 1 1 *", QUEUE, NewJob::default()))
        .await
        .unwrap();
    rig.client.enqueue("q2", NewJob::default()).await.unwrap();
    rig.xadd(&[("id", "a"), ("payload", "1")]).await;
    let mut worker = rig.worker("--lease 2s", GATED);
    rig.wait_running(1).await;
    rig.admin.pause(QUEUE).await.unwrap();
    worker.kill();
    crate::support::until("no workers", async || {
        rig.admin.queue(QUEUE).await.unwrap().workers == 0
    })
    .await;

    rig.run("queue delete q").await.failed(2, "--yes");
    assert_has(
        rig.run("queue delete q --yes --cancel-running").await.ok().stdout,
        "cancelled 1 job",
    );
    serve.process.logged("a queue has been deleted").await;
    let mut left: Vec<String> = rig.redis(&["KEYS", "ackline:{q}*"]).await;
    left.retain(|key| !key.contains(":sent:"));
    assert_eq!(left, ["ackline:{q}:deleted"]);
    assert!(rig.admin.queues().await.unwrap().iter().all(|queue| queue.name != QUEUE));
    assert_eq!(rig.admin.counts("q2").await.unwrap().waiting, 1);

    let _worker = rig.worker("", "cat");
    assert_eq!(rig.success(&rig.xadd(&[("id", "a"), ("payload", "2")]).await, 1).await, 2);
}
