//! Results give way before new jobs do.

use ackline::{Context, Handler, Handlers, NewJob};

use crate::support::server::Server;
use crate::support::{QUEUE, Rig, assert_has};

fn three_kilobytes() -> Handlers {
    Handlers::new().catch_all(Handler::raw(async |_: Context| Ok(vec![b'x'; 3000])))
}

#[tokio::test]
async fn results_never_make_a_small_redis_refuse_a_job() {
    let rig = Rig::on(Server::start(&["--maxmemory", "32mb"]).await).await;
    rig.embed(three_kilobytes(), |worker| worker);
    let mut last = Vec::new();
    for _ in 0..30 {
        last = rig.client.enqueue_all(QUEUE, vec![NewJob::raw("1"); 500]).await.unwrap();
        rig.drained().await;
    }
    assert_eq!(rig.success(&last[499].id, 1).await.as_str().unwrap().len(), 3000);
    let counts = rig.counts().await;
    assert!(counts.total("outputs_dropped") > 0 && counts.total("results_shortened") == 0);
    assert!(!rig.redis::<String>(&["INFO", "errorstats"]).await.contains("OOM"));
}

#[tokio::test]
async fn the_oldest_outputs_are_dropped_beyond_output_memory_and_their_outcomes_say_so() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(100).await;
    rig.embed(three_kilobytes(), |worker| worker.concurrency(1).output_memory(33_000));
    let kept = rig.audit().await.into_iter().map(|outcome| outcome["output"].is_string());
    assert_eq!(Vec::from_iter(kept), Vec::from_iter((0..100).map(|number| number >= 90)));
    let dropped = rig.client.wait(QUEUE, &ids[0]).await.unwrap().output::<String>();
    assert_has(dropped.unwrap_err().to_string(), "dropped for output_memory");
}
