//! The steps of a Rust handler.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::api::Workflow;
use super::first::decode;
use super::mailbox::UnderWay;
use crate::format::encode::to_json;
use crate::format::text::shortened;
use crate::handler::session::IN_STEP;
use crate::job::policy::Policy;
use crate::job::record::MAX_ERROR;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::request::{Answer, Ask, StepFailure};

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
            let (request, step) = match self.context.attempt.ask(ask).await {
                (request, Answer::Run(step)) => (request, step),
                (_, Answer::Stored(json)) => break json,
                (_, Answer::Failed(Some(json))) => {
                    let StoredFailure { kind, message } =
                        decode("failure of the step", name, &json)?;
                    return Err(Failure::new(kind, message));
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
}
