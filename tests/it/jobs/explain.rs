//! `ackline job explain`.

use ackline::State;

use crate::support::every_state::id_of;
use crate::support::{GATED, QUEUE, Rig, until};

/// Waits for the answer, since some of it comes from heartbeats.
async fn expect(rig: &Rig, id: &str, reason: &str, parts: &[&str]) {
    let mut last = String::new();
    until(&format!("{reason} and {parts:?}"), async || {
        let why = serde_json::json!(rig.admin.explain(QUEUE, id).await.unwrap());
        let text = why["text"].as_str().unwrap();
        if std::mem::replace(&mut last, text.to_owned()) != text {
            println!("{why}");
        }
        why["reason"] == reason && parts.iter().all(|part| text.contains(part))
    })
    .await;
}

#[tokio::test]
async fn a_waiting_job_is_told_what_is_in_its_way_and_how_many_are_ahead() {
    let rig = Rig::start().await;
    let ids = rig.xadd_numbered(1205).await;
    let said = rig.run(&format!("job explain q {}", ids[1204])).await.ok().stdout;
    assert_eq!(said, "No worker is alive on queue q. 1,204 jobs are ahead of it.\n");
    rig.xadd_numbered(3000).await;
    let last = rig.xadd(&[("payload", "1")]).await;
    expect(&rig, &last, "no_worker", &["4,205 jobs are ahead"]).await;

    expect(&rig, &rig.xadd(&[("delay", "2h")]).await, "not_due", &["It is scheduled, and due in"])
        .await;
    let mut worker = rig.worker("--concurrency 2 --lease 1s", GATED);
    expect(&rig, &ids[3], "busy", &["(2 in all)", "1 job is ahead"]).await;
    expect(&rig, &ids[0], "running", &["It has been running on"]).await;
    rig.run("queue set q --limit 2").await.ok();
    expect(&rig, &ids[2], "limit", &["The limit of 2 is reached. It is next in line."]).await;
    rig.run("queue pause q").await.ok();
    expect(&rig, &ids[2], "paused", &["queue resume q"]).await;
    worker.kill();
    expect(&rig, &ids[0], "running", &["has stopped renewing its lease", "once a worker is alive"])
        .await;
    rig.run("job explain q nothing").await.failed(1, "has no job");
}

#[tokio::test]
async fn a_missing_handler_a_rate_and_a_busy_upstream_are_named() {
    let (rig, api) = (
        Rig::start().await,
        crate::support::mock::Mock::start(|_| {
            crate::support::mock::answer(429, &[("retry-after", "200")], "")
        })
        .await,
    );
    let config = format!(
        "queues.q.hold = 'queue'\nhandlers.known.exec = ['cat']\nhandlers.api.http.url = '{}'",
        api.url
    );
    let _worker = rig.configured_worker("", &config, &[]);
    let unknown = rig.xadd(&[("type", "new")]).await;
    expect(&rig, &unknown, "no_handler", &["No worker handles the type \"new\"."]).await;
    rig.admin.cancel(QUEUE, &unknown).await.unwrap();

    let refused = rig.xadd(&[("type", "api")]).await;
    expect(&rig, &refused, "not_due", &["It is snoozed", "429"]).await;
    rig.xadd(&[("type", "known")]).await;
    let held = rig.xadd(&[("type", "known"), ("id", "unread")]).await;
    expect(&rig, &held, "throttled", &["throttled for another 3m"]).await;
    rig.run("queue set q --rate 1/h").await.ok();
    rig.run("queue resume q").await.ok();
    expect(&rig, &held, "rate", &["rate of 1/1h"]).await;
}

#[tokio::test]
async fn jobs_outside_the_stream_and_ended_ones_have_their_answers() {
    let rig = Rig::start().await;
    let worker = rig.fill_every_state().await;
    rig.admin.resume(QUEUE).await.unwrap();
    expect(
        &rig,
        &id_of(State::Retrying),
        "not_due",
        &["The retry is due in", "after this error: </pre>"],
    )
    .await;
    expect(&rig, &id_of(State::Scheduled), "not_due", &["It is scheduled, and due in 59m"]).await;
    expect(&rig, &id_of(State::Held), "key", &["of which 1 may run at once"]).await;
    expect(&rig, &id_of(State::Dead), "ended", &["It is dead: </pre>"]).await;
    rig.xadd(&[("batch", "b"), ("delay", "1h")]).await;
    expect(
        &rig,
        &rig.xadd(&[("after_batch", "b")]).await,
        "batch",
        &["\"b\", which has 1 job unfinished"],
    )
    .await;

    let late = rig.xadd(&[("delay", "1h")]).await;
    rig.wait_state(&late, State::Scheduled).await;
    worker.stop();
    until("the worker to leave", async || rig.admin.workers().await.unwrap().is_empty()).await;
    rig.redis::<()>(("ZADD", "ackline:{q}:in:scheduled", rig.now().await - 60_000, &late)).await;
    expect(&rig, &late, "not_promoted", &["due for 1m", "ackline serve"]).await;
}
