//! What a workflow's code asks for, and what it is told.

use std::time::Duration;

use super::children::{Child, NewChild};
use crate::format::text::shortened;
use crate::job::Field;
use crate::job::policy::{Policy, Rules};
use crate::job::record::MAX_EARLIER_ERROR;
use crate::job::verdict::{Failure, FailureKind};
use crate::redact::redact_text;

pub(crate) enum Event {
    Request(Request),
    /// The code has done all it can with so many answers.
    Idle {
        seen: u64,
        /// Some of it waits for something outside the workflow.
        is_busy: bool,
    },
    /// Nothing waits for this request any longer.
    Drop(u64),
    /// It has code to run if it is cancelled.
    OnCancel,
}

pub(crate) struct Request {
    pub id: u64,
    /// The code may go on without the answer, and says when it is idle.
    pub is_parallel: bool,
    /// Its branch, if that has waited for something outside the workflow.
    pub branch: Option<String>,
    /// An error makes the job dead.
    pub ask: Result<Ask, String>,
}

pub(crate) enum Ask {
    /// Of the rules, only those for retries count.
    Step {
        name: String,
        retries: Option<Box<Rules>>,
    },
    Save {
        step: String,
        json: String,
    },
    Fail {
        step: String,
        failure: StepFailure,
    },
    Wait {
        kind: WaitKind,
        name: String,
        choices: Vec<(String, Cause)>,
    },
    Patched(String),
    ContinueAsNew(Vec<Field>),
    /// With the handler's error, if it has failed.
    CleanUp(Option<String>),
}

pub(crate) struct StepFailure {
    /// What the code needs to raise it again.
    pub json: String,
    /// For people.
    pub headline: String,
    pub may_pass: bool,
    pub retry_in: Option<Duration>,
    /// It only puts off the whole job, in this way.
    pub postponement: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WaitKind {
    Sleep,
    Signal,
    Call,
    First,
}

/// What can end a wait.
pub(crate) enum Cause {
    Timer(Duration),
    Signal,
    Jobs(Vec<NewChild>),
}

#[derive(Debug)]
pub(crate) enum Answer {
    /// The step's function has to run. Its result goes under this name.
    Run(String),
    /// For a step that was saved, or the start of the clean-up.
    Done,
    Stored(String),
    /// The stored failure, unless the step has failed just now.
    Failed(Option<String>),
    /// The name of the choice that has ended a wait, and its value.
    Ended(#[cfg_attr(not(feature = "cli"), expect(dead_code))] WaitKind, String, Arrival),
    Patched(bool),
    /// The run cannot go on.
    Suspended,
}

#[derive(Debug)]
pub(crate) enum Arrival {
    Timer,
    Signal(String),
    Children(Vec<Child>),
}

impl WaitKind {
    /// As the journal has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Signal => "wait",
            Self::Call => "call",
            Self::First => "first",
        }
    }
}

impl StepFailure {
    /// `failure` is what the error would mean for the job.
    pub fn new(json: String, failure: Failure) -> Self {
        use FailureKind::{DisableKey, Retry, RetryIn, Snooze, Throttle};
        Self {
            json,
            headline: shortened(&redact_text(&failure.message), MAX_EARLIER_ERROR),
            may_pass: matches!(failure.kind, Retry | RetryIn(_)),
            retry_in: if let RetryIn(delay) = failure.kind { Some(delay) } else { None },
            postponement: matches!(failure.kind, Snooze(_) | Throttle(..) | DisableKey)
                .then_some(failure),
        }
    }
}

impl Ask {
    pub fn step(name: &str, retries: Option<Policy>) -> Result<Self, String> {
        let rules = retries.map(|policy| policy.over(&Rules::default())).transpose();
        let rules = rules.map_err(|error| format!("the step {name:?}: {error}"))?;
        Ok(Self::Step { name: name.to_owned(), retries: rules.map(Box::new) })
    }

    pub fn sleep(name: &str, duration: Duration) -> Self {
        Self::wait(WaitKind::Sleep, name, [Cause::Timer(duration)])
    }

    pub fn signal(name: &str, timeout: Option<Duration>) -> Self {
        let causes = [Cause::Signal].into_iter().chain(timeout.map(Cause::Timer));
        Self::wait(WaitKind::Signal, name, causes)
    }

    pub fn call(name: &str, jobs: Vec<NewChild>) -> Self {
        Self::wait(WaitKind::Call, name, [Cause::Jobs(jobs)])
    }

    fn wait(kind: WaitKind, name: &str, causes: impl IntoIterator<Item = Cause>) -> Self {
        let choices = causes.into_iter().map(|cause| (name.to_owned(), cause)).collect();
        Self::Wait { kind, name: name.to_owned(), choices }
    }
}
