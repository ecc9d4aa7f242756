//! Cost follows the work done. These count commands, bytes and connections, never time.

use std::sync::{Arc, Mutex};

use ackline::{Context, Handler, Handlers, NewJob, State};

use crate::support::local::Local;
use crate::support::web::Web;
use crate::support::{GATED, QUEUE, Rig, STREAM, until, within};

#[tokio::test]
async fn a_job_wakes_only_one_of_many_idle_workers() {
    let rig = Rig::start().await;
    for _ in 0..20 {
        rig.embed(Handlers::new().catch_all(Handler::raw(async |_| Ok(Vec::new()))), |worker| {
            worker
        });
    }
    until("all to wait", async || rig.statistic("blocked_clients:").await == 20).await;
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    for _ in 0..50 {
        rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
    }
    // A heartbeat that meets a waiting job adds a few.
    let fetches = rig.calls("xreadgroup").await;
    assert!(fetches <= 50 * 2, "{fetches} fetches for 50 jobs");
}

#[tokio::test]
async fn a_job_is_taken_though_the_workers_that_watch_the_stream_have_died() {
    let rig = Rig::start().await;
    let mut workers = Vec::new();
    for count in 1..=4 {
        workers.push(rig.worker("--lease 1s", "cat"));
        until("it to join the line", async || {
            rig.redis::<u64>(("ZCARD", format!("{STREAM}:idle"))).await == count
        })
        .await;
    }
    workers[..3].iter_mut().for_each(|worker| worker.kill());
    rig.success(&rig.xadd(&[("payload", "1")]).await, 1).await;
}

#[tokio::test]
async fn delayed_jobs_are_set_aside_in_bulk_and_keep_their_order() {
    let rig = Rig::start().await;
    let due = jiff::Timestamp::from_millisecond(rig.now().await as i64 + 3_600_000).unwrap();
    let job = |number: usize| vec![("payload", number.to_string()), ("run_at", due.to_string())];
    let delayed = rig.xadd_all((0..3000).map(job)).await;
    let (ready, order) =
        (rig.xadd(&[("payload", "ready")]).await, Arc::new(Mutex::new(Vec::new())));
    let seen = order.clone();
    let note = Handler::raw(move |context: Context| {
        seen.lock().unwrap().push(context.id().to_owned());
        async { Ok(Vec::new()) }
    });
    rig.embed(Handlers::new().catch_all(note), |worker| worker.concurrency(1));
    rig.success(&ready, 1).await;
    until("all to be set aside", async || rig.counts().await.scheduled == 3000).await;
    let parks = rig.calls("xack").await;
    assert!(parks < 100, "{parks} steps for 3,000 jobs");

    // The worker took `run_at` to be an hour away, and does not look at it again.
    let scores: Vec<_> = delayed.iter().map(|origin| (1, origin)).collect();
    rig.redis::<()>(("ZADD", format!("{STREAM}:in:scheduled"), scores)).await;
    rig.redis::<()>(("ZADD", format!("{STREAM}:timers"), 1, "promote:")).await;
    rig.audit_first_attempts().await;
    assert!(order.lock().unwrap()[1..] == delayed);
}

#[tokio::test]
async fn cancelling_a_held_job_does_not_go_through_the_others() {
    let rig = Rig::start().await;
    rig.write("ackline.toml", "queues.q.per_key = 1");
    let mut ids = rig.xadd_all((0..20).map(|_| vec![("key", "k".to_owned())])).await;
    let _worker = rig.worker("", GATED);
    rig.wait_state(&ids[19], State::Held).await;
    for id in [ids.remove(19), ids.remove(10), ids.remove(1)] {
        rig.admin.cancel(QUEUE, &id).await.unwrap();
    }
    assert_eq!(
        (rig.counts().await.held, rig.calls("lrem").await + rig.calls("lrange").await),
        (16, 0)
    );
    rig.write("go", "");
    rig.audit().await;
    assert_eq!(rig.lines("runs"), ids);
}

#[tokio::test]
async fn three_hundred_queues_take_a_handful_of_connections() {
    let rig = Rig::on(Local::start(&[]).await.into()).await;
    let queues: Vec<String> = (0..299).map(|number| format!("q{number}")).collect();
    let worker =
        rig.worker(&format!("--lease 1m --queue {}", queues.join(",")), "cat").started().await;
    let serve = Web::serve(&rig, "").await;
    serve.wait_metric("ackline_queues", 300.0).await;
    for queue in ["q0", "q150", "q298"] {
        assert_eq!(
            within("an outcome", rig.client.enqueue_and_wait(queue, NewJob::raw("1")))
                .await
                .unwrap()
                .state,
            State::Succeeded
        );
    }
    let connections = rig.statistic("connected_clients:").await;
    assert!(connections < 40, "{connections} connections");
    worker.terminate().await;
}

#[tokio::test]
async fn schedules_are_sent_only_when_they_change() {
    let rig = Rig::start().await;
    let payload = "x".repeat(1000);
    let schedule = |number| {
        format!(
            "schedules.s{number} = {{ cron = '0 0 1 1 *', queue = 'q', payload = '{payload}' }}\n"
        )
    };
    rig.write("ackline.toml", (0..200).map(schedule).collect::<String>());
    let _worker = rig.worker("", "cat").started().await;
    rig.wait_heartbeats(1).await;
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    rig.wait_heartbeats(3).await;
    let received = rig.statistic("total_net_input_bytes:").await;
    assert!(received < 200_000, "Redis received {received} bytes");
}

#[tokio::test]
async fn an_enqueue_is_one_round_trip() {
    let rig = Rig::start().await;
    rig.client.enqueue(QUEUE, NewJob::raw("loads the scripts").id("first")).await.unwrap();
    rig.redis::<()>(&["CONFIG", "RESETSTAT"]).await;
    for number in 0..20 {
        rig.client.enqueue(QUEUE, NewJob::raw("1").id(number.to_string())).await.unwrap();
    }
    // The other read is that of INFO.
    assert_eq!(rig.statistic("total_reads_processed:").await, 20 + 1);
}
