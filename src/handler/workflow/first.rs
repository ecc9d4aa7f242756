//! A wait for the first of several things.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::job::new::NewJob;
use crate::job::verdict::Failure;

/// The signals, sleeps and children that [`Workflow::first`](crate::Workflow::first) waits for. Each has its own name.
///
/// ```
/// use std::time::Duration;
///
/// use ackline::{Context, Failure, First};
///
/// async fn review((): (), context: Context) -> Result<String, Failure> {
///     let of = First::new().signal("approve").signal("reject").sleep("late", Duration::from_hours(48));
///     let winner = context.workflow().first("decision", of).await;
///     match winner.name() {
///         "late" => Ok("nobody has decided".to_owned()),
///         decision => Ok(format!("{decision} by {}", winner.value::<String>()?)),
///     }
/// }
/// # _ = ackline::Handler::new(review);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct First {
    pub(super) signals: Vec<String>,
    pub(super) sleeps: Vec<(String, Duration)>,
    pub(super) calls: Vec<(String, (String, NewJob))>,
}

impl First {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A signal of this name. If it does not win, it is left for a later wait.
    pub fn signal(mut self, name: &str) -> Self {
        self.signals.push(name.to_owned());
        self
    }

    /// The end of a sleep.
    pub fn sleep(mut self, name: &str, duration: Duration) -> Self {
        self.sleeps.push((name.to_owned(), duration));
        self
    }

    /// The end of a child job. If it does not win, it is cancelled.
    pub fn call(mut self, name: &str, queue: &str, job: impl Into<NewJob>) -> Self {
        self.calls.push((name.to_owned(), (queue.to_owned(), job.into())));
        self
    }
}

/// What has come first.
#[derive(Clone, Debug)]
pub struct Winner {
    pub(super) name: String,
    /// JSON, or why a child has no output.
    pub(super) value: Result<String, String>,
}

impl Winner {
    /// The name of the signal, the sleep or the child.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The signal's payload or the child's output, and `null` for a sleep. If the child has not succeeded, the failure is permanent.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        decode("value of", &self.name, self.value.as_ref().map_err(Failure::permanent)?)
    }
}

pub(super) fn decode<T: DeserializeOwned>(
    what: &str,
    name: &str,
    json: &str,
) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| {
        Failure::permanent(format!("the {what} {name:?} is not of the expected type: {error}"))
    })
}
