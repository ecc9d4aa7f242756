//! The code that runs jobs.

mod attempt;
mod context;
mod declared;
mod exec;
#[cfg(feature = "cli")]
pub(crate) mod graph;
#[cfg(feature = "cli")]
pub(crate) mod http;
mod middleware;
mod once;
#[cfg(feature = "cli")]
pub(crate) mod pool;
mod program;
mod registry;
mod session;
mod stateful;
mod stop_notice;
mod workflow;

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use attempt::{Attempt, QueueContext};
pub use context::Context;
#[cfg(feature = "cli")]
pub(crate) use declared::CATCH_ALL;
pub use middleware::Next;
pub use registry::Handlers;
pub(crate) use registry::{Route, Routes};
pub use stateful::StatefulHandlers;
pub(crate) use stop_notice::StopNotice;
pub use workflow::{First, Retries, Winner, Workflow};

use self::declared::Declared;
use crate::format::encode::to_json;
use crate::job::output::Output;
use crate::job::policy::Policy;
use crate::job::verdict::Failure;
use crate::redact::redact_text;

type Function = dyn Fn(Context) -> BoxFuture<'static, Result<Vec<u8>, Failure>> + Send + Sync;

/// A way to run a job, with its own [`Policy`].
///
/// ```
/// use std::time::Duration;
///
/// use ackline::{Handler, Handlers, Policy};
///
/// let sum = Handler::new(async |numbers: Vec<u64>, _| Ok(numbers.iter().sum::<u64>()));
/// let report = Handler::exec(["sh", "report.sh"])?.policy(Policy::new().timeout(Duration::from_secs(30)));
/// let handlers = Handlers::new().handle("sum", sum).catch_all(report);
/// # Ok::<(), ackline::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Handler {
    function: Arc<Function>,
    policy: Policy,
    kind: Kind,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
enum Kind {
    Pool(Declared),
    /// The catch-all's pool, with settings of its own for one type.
    TypeOfCatchAll(Declared),
    Graph,
    Other,
}

impl Handler {
    /// Runs an async function on the decoded payload, and stores what it returns as JSON.
    ///
    /// A payload that does not decode makes the job dead, since no retry would change it. If it has a field or
    /// a variant that the type refuses as unknown, the job is snoozed, since a newer worker may be rolling out.
    /// An output that JSON cannot hold is not stored, and the job still succeeds.
    pub fn new<J, O, F>(function: impl Fn(J, Context) -> F + Send + Sync + 'static) -> Self
    where
        J: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        Self::raw(move |context| {
            let attempt = context.attempt.clone();
            let call = attempt.job.payload.decode_for_handler().map(|job| function(job, context));
            async move {
                let output = call?.await?;
                Ok(to_json(&output).unwrap_or_else(|why| attempt.without_output(why)))
            }
        })
    }

    /// Like [`Handler::new`], for a function that also takes a clone of some shared state.
    pub fn with_state<S, J, O, F>(
        state: S,
        function: impl Fn(S, J, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        J: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        Self::new(move |job, context| function(state.clone(), job, context))
    }

    /// Runs an async function that reads [`Context::payload`] itself, and returns bytes.
    pub fn raw<F>(function: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<u8>, Failure>> + Send + 'static,
    {
        Self {
            function: Arc::new(move |context| Box::pin(function(context))),
            policy: Policy::new(),
            kind: Kind::Other,
        }
    }

    /// Gives the handler its own timeout, attempts and so on.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// After a success, enqueues each of `jobs` with the output as its payload.
    #[cfg(feature = "cli")]
    pub(crate) fn followed_by(self, jobs: Vec<(Option<String>, crate::NewJob)>) -> Self {
        use crate::job::output::REDACTED;
        if jobs.is_empty() {
            return self;
        }
        let (jobs, kind) = (Arc::new(jobs), self.kind.clone());
        let chained = Self::raw(move |context| {
            let (call, jobs) = (self.call(context.clone()), jobs.clone());
            async move {
                let bytes = call.await?;
                let output = Output { bytes, marks: context.attempt.output_marks().clone() };
                let redacted = output.marks.is_redacted.then(|| REDACTED.to_owned());
                if let Some(why) = output.form(context.attempt.max_output).err().or(redacted) {
                    let error =
                        format!("the output cannot be passed on to its follow-up jobs: {why}");
                    return Err(Failure::new(
                        crate::job::verdict::FailureKind::Unrepeatable,
                        error,
                    ));
                }
                let output = output.bytes;
                for (queue, job) in jobs.iter() {
                    let queue = queue.as_deref().unwrap_or(context.queue());
                    // So that a batch is not complete before its members' chains are.
                    let batch = context.batch().filter(|_| queue == context.queue());
                    let job = job
                        .clone()
                        .with("payload", &output[..])
                        .key(context.key().unwrap_or_default());
                    context
                        .follow_up(queue, job.batch(batch.unwrap_or_default()))
                        .map_err(Failure::permanent)?;
                }
                Ok(output)
            }
        });
        Self { kind, ..chained }
    }

    pub(crate) fn is_graph(&self) -> bool {
        matches!(self.kind, Kind::Graph)
    }

    pub(crate) fn is_pool(&self) -> bool {
        self.declared().is_some()
    }

    /// Makes a pool warn if its program does not handle this type.
    #[cfg(feature = "cli")]
    pub(crate) fn expect_type(&self, job_type: &str) {
        self.declared().inspect(|declared| declared.expect(job_type));
    }

    fn declared(&self) -> Option<&Declared> {
        match &self.kind {
            Kind::Pool(declared) | Kind::TypeOfCatchAll(declared) => Some(declared),
            Kind::Graph | Kind::Other => None,
        }
    }

    /// Runs a job until the handler returns, or is a workflow that has to wait.
    pub(crate) async fn run(&self, context: Context) -> Result<Output, Failure> {
        let attempt = &context.attempt;
        // Graphs and signals are safe to repeat.
        let is_once = attempt.is_at_most_once && !self.is_graph() && attempt.job.signal().is_none();
        // A pool notes the start once it has a process.
        if is_once && !self.is_pool() {
            Box::pin(once::note_start(attempt)).await?;
        }
        let mut call = self.call(context.clone());
        let is_workflow = || attempt.session.get().is_some_and(|session| session.state().is_in_use);
        let returned = std::future::poll_fn(|task| match call.as_mut().poll(task) {
            Poll::Ready(returned) => Poll::Ready(Some(returned)),
            Poll::Pending => {
                attempt.waker.register(task.waker());
                if is_workflow() { Poll::Ready(None) } else { Poll::Pending }
            }
        });
        let returned = match returned.await {
            Some(returned) if !is_workflow() => returned,
            returned => Box::pin(workflow::running::run(&context, call, returned)).await,
        };
        if is_once && let Err(failure) = &returned {
            Box::pin(once::note_end(attempt, failure.kind, self.is_pool())).await;
        }
        match returned {
            Ok(bytes) => Ok(Output { bytes, marks: std::mem::take(&mut attempt.output_marks()) }),
            Err(failure) => Err(Failure { message: redact_text(&failure.message), ..failure }),
        }
    }

    fn call(&self, context: Context) -> BoxFuture<'static, Result<Vec<u8>, Failure>> {
        (self.function)(context)
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler").field("policy", &self.policy).finish_non_exhaustive()
    }
}
