//! The library inside another program: shared state, middleware, errors, typed outputs and shutdown.

use std::sync::{Arc, Mutex};

use ackline::testing::Kit;
use ackline::{
    Context, ErrorKind, Failure, Handler, Handlers, Job, JobWithOutput, NewJob, Next, OrPermanent,
    Policy, State, Worker,
};
use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

use crate::support::{QUEUE, Rig, assert_has, until, within};

#[derive(Serialize, Deserialize)]
struct Repeat(String);

impl Job for Repeat {
    const TYPE: &str = "repeat";
}

impl JobWithOutput for Repeat {
    type Output = String;
}

async fn repeat(text: &'static str, job: Repeat, _: Context) -> Result<String, Failure> {
    Ok(text.repeat(job.0.parse().context("no count")?))
}

#[tokio::test]
async fn a_call_gives_the_typed_output_or_says_why_there_is_none() {
    let rig = Rig::start().await;
    let policy = Policy::new().max_attempts(1).max_output(100);
    rig.embed(Handlers::with_state("ab").on_with_policy(policy, repeat).build(), |worker| worker);
    let call = async |count: &str| rig.client.call(QUEUE, &Repeat(count.to_owned())).await;

    assert_eq!(call("2").await.unwrap(), "abab");
    let dead = call("two").await.unwrap_err();
    assert_eq!(dead.kind(), ErrorKind::JobFailed);
    assert_has(dead.to_string(), "is dead: no count: invalid digit");
    // The start of a long output is a string too, and would be a wrong answer.
    assert_has(call("100").await.unwrap_err().to_string(), "larger than max_output");
}

#[test]
fn any_error_retries_with_its_causes_unless_it_is_made_permanent() {
    let io = || std::io::Error::other("disk");
    let boxed: Box<dyn std::error::Error + Send + Sync> = io().into();
    let chained = || anyhow::Error::new(io()).context("saving");
    let failures: [Failure; 4] = [io().into(), boxed.into(), "disk".into(), chained().into()];
    let expected = ["disk", "disk", "disk", "saving: disk"].map(Failure::retry);
    assert_eq!(failures, expected);
    assert_eq!(Err::<(), _>(chained()).or_permanent(), Err(Failure::permanent("saving: disk")));
}

#[tokio::test]
async fn middleware_wraps_its_own_handlers_in_order_and_a_workflow_still_suspends() {
    let trail = Arc::new(Mutex::new(Vec::new()));
    let noting = |name: &'static str| {
        let trail = trail.clone();
        move |context: Context, next: Next| {
            let trail = trail.clone();
            async move {
                trail.lock().unwrap().push(format!("{name} in"));
                let result = next.run(context).await;
                trail.lock().unwrap().push(format!("{name} out"));
                result
            }
        }
    };
    let napping = Handler::raw(async |context: Context| {
        context.workflow().sleep("nap", std::time::Duration::from_hours(1)).await;
        Ok(b"1".to_vec())
    });
    let inner = Handlers::with_state("a").on(repeat).build().middleware(noting("c"));
    let handlers = Handlers::new().middleware(noting("a")).merge(inner).middleware(noting("b"));
    let (kit, handlers) = (Kit::new(), handlers.handle("nap", napping));
    let seen = || std::mem::take(&mut *trail.lock().unwrap()).join(", ");

    let run = kit.run(&handlers, &Repeat("2".to_owned())).await.unwrap();
    assert_eq!(run.result.unwrap(), br#""aa""#);
    assert_eq!(seen(), "a in, b in, c in, c out, b out, a out");

    kit.client().enqueue(QUEUE, NewJob::default().job_type("nap")).await.unwrap();
    let outcomes = kit.drain(&handlers, QUEUE).await.unwrap();
    assert_eq!((outcomes[0].state, outcomes[0].attempts), (State::Succeeded, 1));
    assert_eq!(seen(), "a in, b in, a in, b in, b out, a out");
}

#[tokio::test]
async fn a_programs_own_shutdown_lets_the_running_job_finish_and_takes_no_other() {
    let (rig, gate) = (Rig::start().await, Arc::new(Notify::new()));
    let gated = Handler::with_state(gate.clone(), async |gate: Arc<Notify>, _: u8, _| {
        gate.notified().await;
        Ok("finished")
    });
    let worker = Worker::new(rig.server.url(), Handlers::new().catch_all(gated));
    let (stop, stopped) = oneshot::channel::<()>();
    let control = worker.control();
    let ids = rig.xadd_numbered(2).await;
    let running = tokio::spawn(worker.queue(QUEUE).concurrency(1).run_until(stopped));
    rig.wait_running(1).await;
    until("the worker to be ready", async || control.is_ready()).await;

    stop.send(()).unwrap();
    until("the drain", async || !control.is_ready()).await;
    gate.notify_one();
    within("the worker to end", running).await.unwrap().unwrap();
    assert_eq!(rig.success(&ids[0], 1).await, "finished");
    assert_eq!(rig.counts().await.waiting, 1);
}
