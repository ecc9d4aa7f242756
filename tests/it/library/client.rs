//! Typed handlers and the client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ackline::{Context, ErrorKind, Failure, Handler, Handlers, Job, NewJob, Policy, State, Worker};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use crate::support::{QUEUE, Rig, assert_has, eventually, within};

#[derive(Serialize, Deserialize)]
struct Add {
    amount: u64,
}

impl Job for Add {
    const TYPE: &str = "add";
}

async fn add(
    sum: Arc<AtomicU64>,
    job: Add,
    context: Context,
) -> Result<(u64, Option<String>), Failure> {
    sum.fetch_add(job.amount, SeqCst);
    Ok((job.amount, context.metadata("tenant").map(str::to_owned)))
}

#[tokio::test]
async fn a_typed_handler_gets_its_state_its_metadata_and_either_encoding() {
    let (rig, sum) = (Rig::start().await, Arc::new(AtomicU64::new(0)));
    rig.embed(Handlers::new().on_with_state(sum.clone(), add), |worker| worker);
    for job in [NewJob::new(&Add { amount: 2 }), NewJob::msgpack(&Add { amount: 2 })] {
        let outcome =
            rig.client.enqueue_and_wait(QUEUE, job.metadata("tenant", "acme")).await.unwrap();
        assert_eq!(outcome.output::<(u64, String)>().unwrap(), (2, "acme".to_owned()));
    }
    let wrong = rig.xadd(&[("type", "add"), ("payload", r#"{"amonut":1}"#)]).await;
    assert_has(rig.death(&wrong).await, "missing field `amount`");
    assert_eq!((sum.load(SeqCst), &rig.outcome(&wrong).await["attempts"]), (4, &json!(1)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn none_of_ten_thousand_waiters_misses_an_instant_job() {
    let rig = Rig::start().await;
    rig.embed(Handlers::new().on_with_state(Arc::default(), add), |worker| worker.concurrency(100));
    let (mut waiters, next) = (JoinSet::new(), Arc::new(AtomicU64::new(0)));
    for _ in 0..200 {
        let (client, next) = (rig.client.clone(), next.clone());
        waiters.spawn(async move {
            while let amount @ 0..10_000 = next.fetch_add(1, SeqCst) {
                let outcome = match amount % 2 {
                    0 => client.enqueue_and_wait(QUEUE, &Add { amount }).await,
                    _ => {
                        client
                            .wait(QUEUE, &client.enqueue(QUEUE, &Add { amount }).await.unwrap().id)
                            .await
                    }
                };
                assert_eq!(outcome.unwrap().output::<(u64, ())>().unwrap().0, amount);
            }
        });
    }
    within("every waiter", waiters.join_all()).await;
    assert_eq!(rig.total("succeeded").await, 10_000);
}

#[tokio::test]
async fn many_jobs_go_in_in_order_and_one_bad_job_keeps_all_out() {
    let rig = Rig::start().await;
    let jobs = || (0..1200).map(|number| NewJob::raw(number.to_string()));
    let refusal = rig
        .client
        .enqueue_all(QUEUE, jobs().chain([NewJob::raw("x").max_attempts(0)]))
        .await
        .unwrap_err();
    assert_has(refusal.to_string(), "job at index 1200: the job is not valid: max_attempts");
    assert_eq!((refusal.kind(), rig.counts().await.waiting), (ErrorKind::Invalid, 0));
    let enqueued = rig.client.enqueue_all(QUEUE, jobs()).await.unwrap();
    let stream: Vec<(String, (String, usize))> =
        rig.redis(&["XRANGE", "ackline:{q}", "-", "+"]).await;
    let expected = enqueued
        .into_iter()
        .enumerate()
        .map(|(number, job)| (job.id, ("payload".to_owned(), number)));
    assert_eq!(stream, expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn waiting_for_an_entry_that_is_gone_fails_instead_of_hanging() {
    let rig = Rig::start().await;
    assert_has(
        rig.client.wait(QUEUE, "1700000000000-0").await.unwrap_err().to_string(),
        "has no job",
    );
}

#[tokio::test]
async fn a_worker_refuses_settings_that_cannot_work() {
    let one = || Handlers::new().on_with_state(Arc::default(), add);
    let mut sharing = ackline::Limits::new();
    sharing.shared = Some(ackline::SharedLimit::new("api", 1, ["q"]));
    // No test may reach a real Redis by mistake.
    let worker = |handlers| Worker::new("unix:///dev/null/none", handlers);
    for (worker, message) in [
        (worker(one()), "no queue"),
        (worker(Handlers::new()).queue("q"), "no handler"),
        (worker(one().on_with_state(Arc::default(), add)).queue("q"), "declared twice"),
        (worker(one()).queue("a b"), "not a valid queue name"),
        (worker(one()).queue("q").concurrency(0), "concurrency must be"),
        (worker(one()).queue("q").limits("q", sharing), "with Worker::shared_limit"),
        (worker(one()).queue("q").policy(Policy::new().max_attempts(0)), "max_attempts must be"),
    ] {
        assert_has(worker.run().await.unwrap_err().to_string(), message);
    }
}

#[tokio::test]
async fn job_show_displays_progress() {
    let rig = Rig::start().await;
    let reporting = Handler::raw(async |context: Context| {
        context.report_progress(&json!({"page": 3})).await?;
        std::future::pending().await
    });
    rig.embed(Handlers::new().catch_all(reporting), |worker| worker);
    let id = rig.xadd(&[("payload", "1")]).await;
    eventually("progress", async || {
        rig.wait_state(&id, State::Running).await.progress_json().map(drop)
    })
    .await;
    assert_has(rig.run(&format!("job show q {id}")).await.ok().stdout, r#"progress  {"page":3}"#);
}

#[tokio::test]
async fn a_checkpoint_survives_a_deploy_and_a_snooze_but_not_a_failure() {
    let rig = Rig::start().await;
    let id = rig.xadd(&[("payload", "1")]).await;
    let (saved, mut saves) = tokio::sync::mpsc::unbounded_channel();
    let stepping = Handler::raw(move |context| {
        let saved = saved.clone();
        async move {
            let step: Option<u32> = context.checkpoint().await?;
            context.save_checkpoint(&(step.unwrap_or(0) + 1)).await?;
            saved.send((step, context.clone()))?;
            match (context.attempt(), step) {
                (1, None) => std::future::pending().await,
                (1, Some(1)) => Err(Failure::snooze(std::time::Duration::ZERO, "later")),
                (1, _) => Err("failed".into()),
                _ => Ok(vec![]),
            }
        }
    });
    let handlers = Handlers::new().catch_all(stepping);
    let old = rig.embed(handlers.clone(), |worker| worker);
    let (_, stale) = within("the first run", saves.recv()).await.unwrap();
    old.stop();
    rig.embed(handlers, |worker| worker);
    rig.success(&id, 2).await;
    assert_eq!([(); 3].map(|()| saves.try_recv().unwrap().0), [Some(1), Some(2), None]);
    assert_has(stale.save_checkpoint(&9).await.unwrap_err().to_string(), "no longer holds");
    rig.audit().await;
}

#[tokio::test]
async fn calls_with_borrowed_jobs_can_be_spawned() {
    let rig = Rig::start().await;
    let (client, admin) = (rig.client.clone(), rig.admin.clone());
    let calls = tokio::spawn(async move {
        let jobs = [Add { amount: 1 }, Add { amount: 2 }];
        client.enqueue_all(QUEUE, &jobs).await?;
        let callback = client.enqueue_batch(QUEUE, &jobs, &jobs[0]).await?;
        admin.explain(QUEUE, &callback.id).await?;
        admin.retry_dead(QUEUE, &[&callback.id]).await?;
        admin.purge_all_dead(QUEUE, &ackline::Filter::new(), drop).await?;
        admin.history(None, ackline::Period::Hour).await?;
        admin.doctor().await;
        admin.queue(QUEUE).await
    });
    assert_eq!(calls.await.unwrap().unwrap().counts.waiting, 5);
}

#[test]
fn a_program_can_wrap_the_command_line_and_the_worker_in_many_futures_of_its_own() {
    async fn wrap<T>(inner: impl Future<Output = T>) -> T {
        inner.await
    }
    let both = async {
        _ = Worker::new("unix:///dev/null/none", Handlers::new()).run().await;
        ackline::cli::run(Handlers::new()).await
    };
    let wrapped = wrap(wrap(wrap(wrap(wrap(wrap(wrap(wrap(both))))))));
    // That it compiles is most of the test.
    let boxed: Box<dyn Future<Output = _>> = Box::new(wrapped);
    assert!(size_of_val(&*boxed) < 1 << 20);
}
