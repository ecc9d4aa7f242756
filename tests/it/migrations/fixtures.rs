//! Data that an earlier release stored. A fixture is never changed: a new layout gets a new one, from
//! `cargo test --all-features --test it -- --ignored write_a_fixture` on the oldest supported Redis.

use ackline::{Context, Filter, Handler, Handlers, NewJob, Override, Schedule, State, Worker};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::support::every_state::{ESCAPES, STATES, id_of};
use crate::support::{QUEUE, Rig, until};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

const PLAIN: &str = "plain";

/// Each key, and its value as DUMP gives it, in base64.
type Keys = Vec<(String, String)>;

/// A queue of jobs without ids: one has succeeded, and two were handed back with a checkpoint.
async fn fill_plain(rig: &Rig) {
    let save = Handler::raw(async |context: Context| {
        if context.payload() == b"quick" {
            return Ok(b"done".to_vec());
        }
        context.save_checkpoint(str::from_utf8(context.payload())?).await?;
        std::future::pending().await
    });
    let worker = Worker::new(rig.server.url(), Handlers::new().catch_all(save)).queue(PLAIN);
    let (control, working) = (worker.control(), tokio::spawn(worker.run()));
    rig.client.enqueue(PLAIN, NewJob::raw("quick")).await.unwrap();
    until("a success", async || rig.admin.counts(PLAIN).await.unwrap().total("succeeded") == 1)
        .await;
    let delayed = NewJob::raw("delayed").delay(std::time::Duration::from_millis(500));
    rig.client.enqueue_all(PLAIN, [NewJob::raw("fresh"), delayed]).await.unwrap();
    until("two checkpoints", async || {
        rig.redis::<u8>(&["HLEN", "ackline:{plain}:notes"]).await == 2
    })
    .await;
    control.stop();
    working.await.unwrap().unwrap();
    rig.admin.override_limits(PLAIN, &[Override::Rate("100/s".parse().ok())]).await.unwrap();
}

async fn finish_plain(rig: &Rig) {
    let queue = rig.admin.queue(PLAIN).await.unwrap();
    assert_eq!((queue.counts.waiting, queue.limits.rate), (2, "100/s".parse().ok()));
    let resume = Handler::raw(async |context: Context| {
        Ok(context.checkpoint::<String>().await?.unwrap_or_default().into())
    });
    let worker = Worker::new(rig.server.url(), Handlers::new().catch_all(resume));
    worker.queue(PLAIN).stop_when_empty(true).run().await.unwrap();
    let mut outputs = Vec::new();
    for key in
        rig.redis::<std::collections::BTreeSet<String>>(&["KEYS", "ackline:{plain}:result:*"]).await
    {
        let job = rig.admin.job(PLAIN, key.rsplit(':').next().unwrap()).await.unwrap().unwrap();
        outputs.push(job.outcome.unwrap().output::<String>().unwrap());
    }
    assert_eq!(outputs, ["done", "fresh", "delayed"]);
}

#[tokio::test]
#[ignore = "writes a file"]
async fn write_a_fixture() {
    let rig = Rig::start().await;
    fill_plain(&rig).await;
    rig.fill_every_state().await;
    rig.admin.resume(QUEUE).await.unwrap();
    rig.xadd(&[("id", "member"), ("batch", "open"), ("delay", "1h")]).await;
    rig.wait_state(&rig.xadd(&[("id", "callback"), ("after_batch", "open")]).await, State::Held)
        .await;
    rig.admin.pause(QUEUE).await.unwrap();
    rig.xadd(&[("id", "unread"), ("to", "ada@example.com")]).await;
    rig.admin
        .put_schedule(Schedule::cron("yearly", "0 0 1 1 *", "ticks", NewJob::raw("1")))
        .await
        .unwrap();
    let mut keys = Keys::new();
    for key in rig.redis::<std::collections::BTreeSet<String>>(&["KEYS", "*"]).await {
        let value: Vec<u8> = rig.redis(&["DUMP", &key]).await;
        keys.push((key, BASE64_STANDARD.encode(value)));
    }
    let path = format!("{FOLDER}/layout-{}.json", rig.admin.migrate().await.unwrap().to);
    serde_json::to_writer_pretty(std::fs::File::create_new(path).unwrap(), &keys).unwrap();
}

#[tokio::test]
async fn every_job_of_layout_1_opens_whole_and_finishes() {
    let rig = Rig::start().await;
    let keys: Keys =
        serde_json::from_slice(&std::fs::read(format!("{FOLDER}/layout-1.json")).unwrap()).unwrap();
    for (key, value) in keys {
        rig.redis::<()>(("RESTORE", key, 0, BASE64_STANDARD.decode(value).unwrap())).await;
    }
    assert_eq!(rig.admin.migrate().await.unwrap().from, 1);
    for state in STATES {
        let job = rig.admin.job(QUEUE, &id_of(state)).await.unwrap().unwrap();
        // That one was let through to wait behind its key.
        assert_eq!(job.state, if state == State::Waiting { State::Held } else { state });
        if !state.is_final() || state == State::Dead {
            assert_eq!(job.field("payload"), Some(ESCAPES.as_bytes()), "{state}");
        }
        if matches!(state, State::Dead | State::Retrying) {
            assert_eq!(job.history[0].error, ESCAPES);
        }
    }
    assert_eq!(rig.admin.schedules().await.unwrap()[0].name, "yearly");
    assert_eq!(rig.admin.dead_groups(QUEUE).await.unwrap()[0].count, 1);
    assert_eq!(
        rig.admin.jobs(QUEUE, State::Waiting, &Filter::new(), None, 9).await.unwrap().items[0].id,
        "unread"
    );
    assert!(rig.admin.queue(QUEUE).await.unwrap().paused);

    for id in
        [id_of(State::Dead), id_of(State::Retrying), id_of(State::Scheduled), "member".to_owned()]
    {
        rig.admin.retry(QUEUE, &id).await.unwrap();
    }
    rig.admin.resume(QUEUE).await.unwrap();
    let echo = Handler::raw(async |context: Context| Ok(context.payload().to_vec()));

    rig.embed(Handlers::new().catch_all(echo), |worker| worker);
    until("the queue to drain", async || rig.total("succeeded").await == 10).await;
    rig.drained().await;
    for state in
        STATES.into_iter().filter(|state| !matches!(state, State::Cancelled | State::Expired))
    {
        assert_eq!(rig.outcome(&id_of(state)).await["output"], ESCAPES, "{state}");
    }
    assert_eq!(rig.success("unread", 1).await["to"], "ada@example.com");
    assert_eq!(rig.success("callback", 1).await["succeeded"], 1);
    assert_eq!(rig.total("trimmed").await + rig.total("destroyed").await, 0);
    finish_plain(&rig).await;
}
