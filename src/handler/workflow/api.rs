//! Workflows, for handlers that are written in Rust.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::first::{First, Winner, decode};
use super::mailbox::IN_A_STEP;
use crate::handler::context::Context;
use crate::handler::session::is_in_step;
use crate::job::new::NewJob;
use crate::job::verdict::Failure;
use crate::job::workflow::request::{Answer, Arrival, Ask, Cause, Event, WaitKind};

/// The durable operations of a job. Each is stored under its name, so that it is not done again when the
/// handler runs again after a crash, a retry or a wait.
///
/// An operation that has to wait never returns. The handler's future is dropped, the job is suspended,
/// and later the handler starts again from the top. So whatever has an effect belongs in a
/// [step](Workflow::step), and the code between steps must take the same path each time. If it does not, the job is dead.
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
    pub(super) context: Context,
}

impl Context {
    /// The job's durable steps, sleeps, children and signals.
    pub fn workflow(&self) -> Workflow {
        Workflow { context: self.clone() }
    }
}

impl Workflow {
    /// Goes on once `duration` has passed since the workflow first came here. It holds no slot meanwhile.
    pub async fn sleep(&self, name: &str, duration: Duration) {
        self.context.attempt.ask(Ok(Ask::sleep(name, duration))).await;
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
        let jobs = jobs.into_iter().map(|job| (queue.to_owned(), job.into()));
        let ask = self.context.attempt.check_children(name, jobs).map(|jobs| Ask::call(name, jobs));
        let (_, Arrival::Children(children)) = self.wait(ask).await else { return Vec::new() };
        let outputs = children.iter().map(|child| child.output(name).map_err(Failure::permanent));
        outputs.map(|json| decode("output of", name, &json?)).collect()
    }

    /// Waits for a [signal](NewJob::signal), and gives its payload. One that came earlier counts, and each
    /// signal ends one wait.
    pub async fn wait_for_signal<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        let payload = self.signal(name, None).await;
        decode("payload of the signal", name, payload.as_deref().unwrap_or("null"))
    }

    /// Like [`Workflow::wait_for_signal`], but gives `None` once `timeout` has passed.
    pub async fn wait_for_signal_within<T: DeserializeOwned>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<Option<T>, Failure> {
        let payload = self.signal(name, Some(timeout)).await;
        payload.map(|json| decode("payload of the signal", name, &json)).transpose()
    }

    async fn signal(&self, name: &str, timeout: Option<Duration>) -> Option<String> {
        match self.wait(Ok(Ask::signal(name, timeout))).await {
            (_, Arrival::Signal(json)) => Some(json),
            _ => None,
        }
    }

    /// Waits for the first of several signals, sleeps and children.
    pub async fn first(&self, name: &str, of: First) -> Winner {
        let (names, jobs): (Vec<_>, Vec<_>) = of.calls.into_iter().unzip();
        let ask = self.context.attempt.check_children(name, jobs).map(|jobs| {
            let choices = (of.signals.into_iter().map(|name| (name, Cause::Signal)))
                .chain(of.sleeps.into_iter().map(|(name, duration)| (name, Cause::Timer(duration))))
                .chain(names.into_iter().zip(jobs.into_iter().map(|job| Cause::Jobs(vec![job]))));
            Ask::Wait { kind: WaitKind::First, name: name.to_owned(), choices: choices.collect() }
        });
        let (name, arrival) = self.wait(ask).await;
        let value = match arrival {
            Arrival::Timer => Ok("null".to_owned()),
            Arrival::Signal(json) => Ok(json),
            Arrival::Children(children) => children[0].output(&name),
        };
        Winner { name, value }
    }

    /// Tells old workflows from new ones, so that the code can change under them. It is false for a workflow
    /// that had gone past this point before the code had it, and it stays the same for the workflow's life.
    pub async fn patched(&self, name: &str) -> bool {
        matches!(
            self.context.attempt.ask(Ok(Ask::Patched(name.to_owned()))).await.1,
            Answer::Patched(true)
        )
    }

    /// Starts the workflow afresh with the payload and the metadata of `job`, an empty journal and a new
    /// idempotency key. It keeps its id, and the signals that it has not taken. This never returns.
    pub async fn continue_as_new<T>(&self, job: impl Into<NewJob>) -> T {
        let attempt = &self.context.attempt;
        let ask = match attempt.take_follow_ups().is_empty() {
            true => attempt.check_new_fields(job.into()).map(Ask::ContinueAsNew),
            false => {
                Err("a workflow that continues as new would lose its follow-up jobs".to_owned())
            }
        };
        self.context.attempt.ask(ask).await;
        std::future::pending().await
    }

    /// Has `clean_up` run if the workflow is cancelled from here on. It may use the workflow's operations, through
    /// a clone. Of several, the last one runs first.
    pub fn on_cancel(&self, clean_up: impl Future<Output = Result<(), Failure>> + Send + 'static) {
        let attempt = &self.context.attempt;
        if is_in_step() {
            return drop(attempt.send(Err(IN_A_STEP.to_owned())));
        }
        let mut state = attempt.session().state();
        state.is_in_use = true;
        state.events.push(Event::OnCancel);
        state.clean_ups.push(Box::pin(clean_up));
        drop(state);
        attempt.waker.wake();
    }

    pub(super) async fn clean_up(self, error: Option<String>) -> Result<Vec<u8>, Failure> {
        self.context.attempt.ask(Ok(Ask::CleanUp(error))).await;
        let next = || self.context.attempt.session().state().clean_ups.pop();
        while let Some(clean_up) = next() {
            clean_up.await?;
        }
        Ok(Vec::new())
    }

    async fn wait(&self, ask: Result<Ask, String>) -> (String, Arrival) {
        match self.context.attempt.ask(ask).await.1 {
            Answer::Ended(_, name, arrival) => (name, arrival),
            other => unreachable!("a wait has got {other:?}"),
        }
    }
}
