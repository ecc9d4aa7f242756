//! Durable steps, for handlers that are written in Rust.

use std::task::Poll;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use serde::Deserialize;
use tokio::sync::oneshot;

use super::first::{First, Winner, decode};
use crate::format::encode::to_json;
use crate::format::text::shortened;
use crate::handler::attempt::Attempt;
use crate::handler::context::Context;
use crate::handler::session::{IN_STEP, is_in_step};
use crate::job::new::NewJob;
use crate::job::policy::Policy;
use crate::job::record::MAX_ERROR;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::request::{
    Answer, Arrival, Ask, Cause, Event, Request, StepFailure, WaitKind,
};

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
    context: Context,
}

impl Context {
    /// The job's durable steps, sleeps, children and signals.
    pub fn workflow(&self) -> Workflow {
        Workflow { context: self.clone() }
    }
}

const IN_A_STEP: &str = "a step cannot sleep, call, wait, run another step or add a clean-up";

/// A step's own attempts, which spend none of the job's. See [`Workflow::step_with_retries`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Retries(Policy);

impl Retries {
    /// The step is tried so many times.
    pub fn new(max_attempts: u32) -> Self {
        Self(Policy::new().max_attempts(max_attempts))
    }

    /// The wait before the first retry. It doubles for each later one. Default: 1 second.
    pub fn backoff(self, first: Duration) -> Self {
        Self(self.0.backoff(first))
    }

    /// The longest wait before a retry. Default: 10 minutes.
    pub fn max_backoff(self, longest: Duration) -> Self {
        Self(self.0.max_backoff(longest))
    }
}

/// A [`Failure`] in a journal.
#[derive(Serialize, Deserialize)]
struct StoredFailure {
    kind: FailureKind,
    message: String,
}

fn to_step_failure(failure: &Failure) -> StepFailure {
    let stored =
        StoredFailure { kind: failure.kind, message: shortened(&failure.message, MAX_ERROR) };
    StepFailure::new(serde_json::json!(stored).to_string(), failure.clone())
}

pub(super) fn task_name() -> Option<String> {
    tokio::task::try_id().map(|id| format!("task {id}"))
}

/// Tells the driver if the code drops an operation, as `select!` does.
struct UnderWay<'a> {
    attempt: &'a Attempt,
    request: u64,
    is_step: bool,
    is_over: bool,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let mut state = self.attempt.session().state();
        state.steps_running -= usize::from(self.is_step);
        if !self.is_over {
            state.unanswered.remove(&self.request);
            state.events.push(Event::Drop(self.request));
        }
    }
}

impl Workflow {
    /// Runs `work` and stores its result, of at most 1 MiB as JSON. Once that is stored, `work` is not run
    /// again. A step that is cut off before then does run again.
    ///
    /// If the handler ends with the step's failure, the step runs again on the job's next attempt. If the
    /// workflow goes on from it, the failure is stored, and later runs get it again.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut work = Some(work);
        self.run_step(name, None, || work.take().expect("a step without retries runs once")).await
    }

    /// Like [`Workflow::step`], for a step that is tried again by itself. The job is suspended during the backoff.
    /// Once its attempts are used up, a handler that ends with its failure makes the job dead.
    pub async fn step_with_retries<T, F>(
        &self,
        name: &str,
        retries: Retries,
        work: impl FnMut() -> F,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        self.run_step(name, Some(retries.0), work).await
    }

    async fn run_step<T, F>(
        &self,
        name: &str,
        retries: Option<Policy>,
        mut work: impl FnMut() -> F,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut ask, mut result) = (Ask::step(name, retries), Ok(String::new()));
        let json = loop {
            let (request, step) = match self.ask(ask).await {
                (request, Answer::Run(step)) => (request, step),
                (_, Answer::Stored(json)) => break json,
                (_, Answer::Failed(Some(json))) => {
                    let StoredFailure { kind, message } =
                        decode("failure of the step", name, &json)?;
                    return Err(Failure { kind, message });
                }
                _ => break result?,
            };
            let attempt = &*self.context.attempt;
            attempt.session().state().steps_running += 1;
            let mut running = UnderWay { attempt, request, is_step: true, is_over: false };
            let encoded = IN_STEP.scope((), work()).await.map(|value| to_json(&value));
            running.is_over = true;
            ask = match encoded {
                Ok(Ok(bytes)) => {
                    let json = String::from_utf8_lossy(&bytes).into_owned();
                    result = Ok(json.clone());
                    Ok(Ask::Save { step, json })
                }
                Ok(Err(error)) => {
                    Err(format!("the result of the step {name:?} is not JSON: {error}"))
                }
                Err(failure) => {
                    let ask = Ask::Fail { step, failure: to_step_failure(&failure) };
                    result = Err(failure);
                    Ok(ask)
                }
            };
        };
        decode("result of the step", name, &json)
    }

    /// Goes on once `duration` has passed since the workflow first came here. It holds no slot meanwhile.
    pub async fn sleep(&self, name: &str, duration: Duration) {
        self.ask(Ok(Ask::sleep(name, duration))).await;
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
        matches!(self.ask(Ok(Ask::Patched(name.to_owned()))).await.1, Answer::Patched(true))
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
        self.ask(ask).await;
        std::future::pending().await
    }

    /// Has `clean_up` run if the workflow is cancelled from here on. It may use the workflow's operations, through
    /// a clone. Of several, the last one runs first.
    pub fn on_cancel(&self, clean_up: impl Future<Output = Result<(), Failure>> + Send + 'static) {
        let attempt = &self.context.attempt;
        if is_in_step() {
            return drop(self.send(Err(IN_A_STEP.to_owned())));
        }
        let mut state = attempt.session().state();
        state.is_in_use = true;
        state.events.push(Event::OnCancel);
        state.clean_ups.push(Box::pin(clean_up));
        drop(state);
        attempt.waker.wake();
    }

    pub(super) async fn clean_up(self, error: Option<String>) -> Result<Vec<u8>, Failure> {
        self.ask(Ok(Ask::CleanUp(error))).await;
        let next = || self.context.attempt.session().state().clean_ups.pop();
        while let Some(clean_up) = next() {
            clean_up.await?;
        }
        Ok(Vec::new())
    }

    async fn wait(&self, ask: Result<Ask, String>) -> (String, Arrival) {
        match self.ask(ask).await.1 {
            Answer::Ended(_, name, arrival) => (name, arrival),
            other => unreachable!("a wait has got {other:?}"),
        }
    }

    fn send(&self, mut ask: Result<Ask, String>) -> (u64, oneshot::Receiver<Answer>) {
        let (attempt, (sender, receiver)) = (&self.context.attempt, oneshot::channel());
        let mut state = attempt.session().state();
        if is_in_step() {
            ask = Err(IN_A_STEP.to_owned());
            state.is_stuck_in_step = true;
        }
        let id = state.requests_made;
        state.has_branches |= state.unanswered.len() + state.steps_running > 0;
        (state.is_in_use, state.requests_made) = (true, id + 1);
        state.unanswered.insert(id, sender);
        state.events.push(Event::Request(Request {
            id,
            is_parallel: true,
            branch: task_name(),
            ask,
        }));
        drop(state);
        attempt.waker.wake();
        (id, receiver)
    }

    /// If the run cannot go on, this never returns, so no handler can mistake a wait for a failure.
    async fn ask(&self, ask: Result<Ask, String>) -> (u64, Answer) {
        let waker = std::future::poll_fn(|task| Poll::Ready(task.waker().data().addr())).await;
        self.context.attempt.session().state().last_waker = waker;
        let (request, receiver) = self.send(ask);
        let mut under_way =
            UnderWay { attempt: &self.context.attempt, request, is_step: false, is_over: false };
        // Tokio's budget could otherwise put off the answer, and so change the order of branches.
        let answer = tokio::task::coop::unconstrained(receiver).await;
        under_way.is_over = true;
        match answer {
            Ok(Answer::Suspended) | Err(_) => std::future::pending().await,
            Ok(answer) => (request, answer),
        }
    }
}
