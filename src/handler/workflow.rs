//! Durable steps, for handlers that are written in Rust.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::attempt::Attempt;
use super::context::Context;
use super::session::{IN_STEP, is_in_step};
use crate::format::encode::to_json;
use crate::job::new::NewJob;
use crate::job::replay::Step;
use crate::job::verdict::Failure;

/// The durable operations of a job. Each is stored under its name, so that it is not done again when the
/// handler runs again after a crash, a retry or a wait.
///
/// An operation that has to wait never returns. The handler's future is dropped, the job is suspended,
/// and later the handler starts again from the top. So whatever has an effect belongs in a
/// [step](Workflow::step), and the code between steps must take the same path each time.
///
/// ```
/// use std::time::Duration;
///
/// use ackline::{Context, Failure, NewJob};
///
/// async fn order(sku: String, context: Context) -> Result<String, Failure> {
///     let workflow = context.workflow();
///     let charge = workflow.step("charge", async { Ok(format!("charge for {sku}")) }).await?;
///     let week = Duration::from_hours(7 * 24);
///     if workflow.wait_for_signal_within("approved", week).await? != Some(true) {
///         return workflow.step("refund", async { Ok(format!("refunded the {charge}")) }).await;
///     }
///     workflow.call("ship", "warehouse", NewJob::raw(sku).job_type("ship")).await
/// }
/// # _ = ackline::Handler::new(order);
/// ```
#[derive(Clone, Debug)]
pub struct Workflow {
    context: Context,
}

impl Context {
    /// The job's durable steps, sleeps, children and signals.
    pub fn workflow(&self) -> Workflow {
        Workflow { context: self.clone() }
    }
}

/// The run is not suspended while an operation holds one of these.
struct Busy<'a>(&'a Attempt);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.session().verdict().busy -= 1;
        if self.0.session().is_stalled() {
            self.0.waker.wake();
        }
    }
}

fn decode<T: DeserializeOwned>(what: &str, name: &str, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| {
        Failure::permanent(format!("the {what} {name:?} is not of the expected type: {error}"))
    })
}

impl Workflow {
    /// Runs `work` and stores its result, of at most 1 MiB as JSON. Once that is stored, `work` is not run
    /// again. A step that fails, or is cut off before it is stored, does run again.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let attempt = &*self.context.attempt;
        let stored = self.perform(async {
            let field = match attempt.begin_step(name).await? {
                Step::Stored(json) => return Some(Ok(json)),
                Step::Unstored(field) => field,
            };
            let json = match IN_STEP.scope((), work).await {
                Ok(value) => attempt.or_die(to_json(&value).map_err(|error| {
                    format!("the result of the step {name:?} is not JSON: {error}")
                }))?,
                Err(failure) => return Some(Err(failure)),
            };
            let json = attempt.or_die(String::from_utf8(json))?;
            attempt.save_step(&field, &json).await.map(|()| Ok(json))
        });
        decode("result of the step", name, &stored.await?)
    }

    /// Goes on once `duration` has passed since the workflow first came here. It holds no slot meanwhile.
    pub async fn sleep(&self, name: &str, duration: Duration) {
        self.perform(self.context.attempt.sleep(name, duration)).await;
    }

    /// Adds a child job, and gives its output. If the child does not succeed, the failure is permanent.
    pub async fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        queue: &str,
        job: impl Into<NewJob>,
    ) -> Result<T, Failure> {
        self.call_all(name, queue, [job]).await.pop().expect("a call accounts for every job")
    }

    /// Adds child jobs, waits until all have ended, and gives each one's output or failure, in their order.
    pub async fn call_all<T: DeserializeOwned>(
        &self,
        name: &str,
        queue: &str,
        jobs: impl IntoIterator<Item = impl Into<NewJob>>,
    ) -> Vec<Result<T, Failure>> {
        let jobs = jobs.into_iter().map(|job| (queue.to_owned(), job.into())).collect();
        let children = self.perform(self.context.attempt.call(name, jobs)).await;
        let outputs = children.iter().map(|child| child.output(name).map_err(Failure::permanent));
        outputs.map(|json| decode("output of", name, &json?)).collect()
    }

    /// Waits for a [signal](NewJob::signal), and gives its payload. One that came earlier counts, and each
    /// signal ends one wait.
    pub async fn wait_for_signal<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        let payload = self.perform(self.context.attempt.wait_for_signal(name, None)).await;
        decode("payload of the signal", name, payload.as_deref().unwrap_or("null"))
    }

    /// Like [`Workflow::wait_for_signal`], but gives `None` once `timeout` has passed.
    pub async fn wait_for_signal_within<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<Option<T>, Failure> {
        let payload = self.perform(self.context.attempt.wait_for_signal(name, Some(timeout))).await;
        payload.map(|json| decode("payload of the signal", name, &json)).transpose()
    }

    /// If the operation cannot go on, this never returns, so no handler can mistake a wait for a failure.
    async fn perform<T>(&self, operation: impl Future<Output = Option<T>>) -> T {
        let attempt = &*self.context.attempt;
        attempt.session().verdict().busy += 1;
        let busy = Busy(attempt);
        if is_in_step() {
            attempt.halt(Failure::permanent("a step cannot sleep, call, wait or run another step"));
            attempt.session().verdict().is_stuck_in_step = true;
        } else if let Some(value) = operation.await {
            return value;
        }
        attempt.session().verdict().is_stalled = true;
        drop(busy);
        std::future::pending().await
    }
}
