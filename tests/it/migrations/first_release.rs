//! The data of 0f3b1f7, which is an earlier form of layout 1.

use ackline::{Context, Filter, Handler, Handlers, State, Worker};

use super::restore;
use crate::support::every_state::{ESCAPES, STATES, id_of};
use crate::support::local::Local;
use crate::support::{QUEUE, Rig, until};

/// A queue of jobs without ids: one has succeeded, and two were handed back with a checkpoint.
const PLAIN: &str = "plain";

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
async fn every_job_opens_whole_and_finishes() {
    let nodes = [Local::start(&[]).await];
    restore("layout-1", &nodes).await;
    let [server] = nodes;
    let rig = Rig::on(server.into()).await;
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
    let keys = rig.run("key list q --json").await.ok().stdout;
    assert_eq!((keys.matches(r#""held":2"#).count(), rig.counts().await.held), (1, 3), "{keys}");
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
