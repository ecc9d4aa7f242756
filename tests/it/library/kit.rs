//! The test kit for users. None of these tests has a Redis.

use std::time::Duration;

use ackline::testing::Kit;
use ackline::{Client, Context, Failure, Handler, Handlers, Job, NewJob, State};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Countdown(u32);

impl Job for Countdown {
    const TYPE: &str = "countdown";
}

async fn countdown(client: Client, job: Countdown, context: Context) -> Result<u32, Failure> {
    context.report_progress(&job.0).await?;
    if job.0 > 0 {
        client
            .enqueue(
                context.queue(),
                NewJob::new(&Countdown(job.0 - 1)).delay(Duration::from_hours(1)),
            )
            .await?;
    }
    Ok(job.0)
}

#[tokio::test]
async fn one_run_shows_its_result_its_progress_and_what_it_enqueued() {
    let kit = Kit::new();
    let run = kit
        .run(&Handlers::new().on_with_state(kit.client(), countdown), &Countdown(3))
        .await
        .unwrap();
    assert_eq!((run.result, run.progress.as_deref()), (Ok(b"3".to_vec()), Some("3")));
    assert_eq!(kit.enqueued::<Countdown>("test").unwrap(), [Countdown(2)]);
    assert_eq!(kit.jobs("test").unwrap()[0].field("delay"), Some(&b"3600000ms"[..]));
}

#[tokio::test]
async fn a_drain_follows_new_jobs_and_retries_without_waiting() {
    let kit = Kit::new();
    let handlers = Handlers::new()
        .on_with_state(kit.client(), countdown)
        .handle("broken", Handler::raw(async |_| Err("no".into())));
    for (job, duplicate) in [
        (NewJob::raw("").job_type("broken").id("a"), false),
        (NewJob::raw("").id("a"), true),
        (NewJob::new(&Countdown(1)), false),
    ] {
        assert_eq!(kit.client().enqueue("q", job).await.unwrap().duplicate, duplicate);
    }
    let outcomes = kit.drain(&handlers, "q").await.unwrap();
    let summary: Vec<_> = outcomes
        .iter()
        .map(|outcome| (outcome.state, outcome.attempts, outcome.output_json()))
        .collect();
    assert_eq!(
        summary,
        [(State::Dead, 15, "null"), (State::Succeeded, 1, "1"), (State::Succeeded, 1, "0")]
    );
    assert!(kit.jobs("q").unwrap().is_empty());
}

#[tokio::test]
async fn a_drain_runs_follow_ups_and_then_the_callback_of_their_batch() {
    let kit = Kit::new();
    let parent = Handler::raw(async |context: Context| {
        context.follow_up(context.queue(), NewJob::raw("child").batch(context.batch().unwrap()))?;
        Ok(vec![])
    });
    let echo = Handler::raw(async |context: Context| Ok(context.payload().to_vec()));
    kit.client()
        .enqueue_batch("q", [NewJob::default().job_type("parent")], NewJob::default())
        .await
        .unwrap();
    let outcomes =
        kit.drain(&Handlers::new().handle("parent", parent).catch_all(echo), "q").await.unwrap();
    assert_eq!(outcomes[1].output_json(), r#""child""#);
    assert_eq!(outcomes[2].output::<ackline::BatchTotals>().unwrap().succeeded, 2);
}

#[tokio::test]
async fn only_the_last_debounced_job_runs_and_one_that_disables_its_key_has_no_outcome() {
    let kit = Kit::new();
    for number in 1..=3 {
        let job = NewJob::raw(number.to_string()).id("x").debounce(Duration::from_hours(1));
        assert!(!kit.client().enqueue("q", job).await.unwrap().duplicate);
    }
    kit.client().enqueue("q", NewJob::raw("0").key("gone")).await.unwrap();
    let handler = Handler::new(async |number: u32, _| match number {
        0 => Err(Failure::disable_key("HTTP 410")),
        _ => Ok(number),
    });
    let outcomes = kit.drain(&Handlers::new().catch_all(handler), "q").await.unwrap();
    assert_eq!(Vec::from_iter(outcomes.iter().map(|it| it.output_json())), ["3"]);
}
