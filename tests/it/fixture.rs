//! Data that an earlier release stored. A fixture is never changed: a new layout gets a new one, from
//! `cargo test --all-features --test it -- --ignored write_a_fixture` on the oldest supported Redis.

use ackline::{Context, Filter, Handler, Handlers, NewJob, Schedule, State};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::support::every_state::{ESCAPES, STATES, id_of};
use crate::support::{QUEUE, Rig, until};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Each key, and its value as DUMP gives it, in base64.
type Keys = Vec<(String, String)>;

#[tokio::test]
#[ignore = "writes a file"]
async fn write_a_fixture() {
    let rig = Rig::start().await;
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
}
