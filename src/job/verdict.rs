//! How one run of a handler ended.

use std::fmt;
use std::time::Duration;

use super::outcome::ErrorParts;
use super::output::Output;
use crate::format::text::with_causes;

/// A handler's way of saying that it did not finish the job.
///
/// Any error converts into one that retries, so `?` works. Giving up and snoozing are explicit.
///
/// ```
/// use std::time::Duration;
///
/// use ackline::Failure;
///
/// fn judge(status: &str) -> Result<(), Failure> {
///     match status.parse()? {
///         200 => Ok(()),
///         404 => Err(Failure::permanent("there is no such user")),
///         429 => Err(Failure::throttle(Duration::from_secs(30), "the API is busy")),
///         other => Err(Failure::retry(format!("HTTP {other}"))),
///     }
/// }
///
/// assert!(judge("404").unwrap_err().is_permanent());
/// assert!(!judge("garbled").unwrap_err().is_permanent());
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) message: String,
    pub(crate) parts: Option<Box<ErrorParts>>,
}

/// A journal stores it with a step's failure, so the names have to stay.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureKind {
    Retry,
    /// A retry after this long, in place of the backoff.
    RetryIn(Duration),
    /// A retry after this long whatever attempts are left, for a program that counts its own. It keeps the checkpoint.
    Again(Duration),
    /// An earlier run of a job with `at_most_once` has started, and has not been heard of since.
    CutOff,
    /// A retry, after the handler's process has died. The handler itself has reported nothing.
    Crashed,
    Permanent,
    /// Permanent even if the run was told to stop, since another would repeat its effect.
    Unrepeatable,
    /// The run was cut short through no fault of the job, which starts again at once.
    Interrupted,
    /// The program has not begun the job, which keeps its place. Its queue starts nothing for this long.
    PutBack(Duration),
    /// This worker cannot run the job now, and another one may.
    Declined,
    /// Redis is too full for the workflow to grow.
    NoRoom,
    /// The run has to wait, and its attempt holds the suspension.
    Suspended,
    /// The workflow starts afresh, with the fields in that suspension. Its records are numbered on from there.
    Continued {
        first_number: u32,
    },
    /// The handler has found that its job is cancelled, or has cleaned up after that.
    Cancelled,
    Snooze(Duration),
    Throttle(Duration, Upstream),
    DisableKey,
    /// The handler could not be started, through no fault of the job. A general fault, such as a lack
    /// of file descriptors, keeps the worker from running any job.
    WorkerFault {
        is_general: bool,
    },
}

/// Which other jobs call the upstream that has turned a job away.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Upstream {
    /// All of its queue.
    Queue,
    /// Those of its handler.
    Handler,
    /// Those of its key, since the URL or the credentials are a customer's.
    Key,
}

impl Failure {
    /// Spends an attempt, and tries again after the backoff if any are left.
    pub fn retry(reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Retry, reason)
    }

    /// Spends an attempt, and tries again after `delay` if any are left.
    pub fn retry_in(delay: Duration, reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::RetryIn(delay), reason)
    }

    /// Gives up: the job is dead, whatever attempts it has left.
    pub fn permanent(reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Permanent, reason)
    }

    /// Runs the job again after `delay`, without spending an attempt.
    pub fn snooze(delay: Duration, reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Snooze(delay), reason)
    }

    /// Snoozes the job, and keeps every worker from starting others on its queue for `delay`, or at
    /// most five minutes. It is for an upstream that says it is busy. With [`Hold::Key`](crate::Hold::Key),
    /// only the job's key is held.
    pub fn throttle(delay: Duration, reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::Throttle(delay, Upstream::Queue), reason)
    }

    /// Disables the job's `key`, for an upstream that is gone. This job spends no attempt, and is held with
    /// the key's others until an operator resumes the key. A job without a key is dead.
    pub fn disable_key(reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::DisableKey, reason)
    }

    /// A handler could not be started. `cause` says whether the worker is out of some resource.
    pub(crate) fn cannot_start(cause: Option<&std::io::Error>, reason: impl fmt::Display) -> Self {
        Self::new(FailureKind::WorkerFault { is_general: cause.is_some_and(is_exhaustion) }, reason)
    }

    pub(crate) fn suspended() -> Self {
        Self::new(FailureKind::Suspended, "the workflow is suspended")
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "cancelled by an operator")
    }

    pub(crate) fn redis_is_full() -> Self {
        Self::new(FailureKind::NoRoom, "Redis is at maxmemory, so the workflow waits for room")
    }

    pub(crate) fn new(kind: FailureKind, reason: impl fmt::Display) -> Self {
        Self { kind, message: reason.to_string(), parts: None }
    }

    /// Whether the handler gave up.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, FailureKind::Permanent | FailureKind::Unrepeatable)
    }

    /// How long the handler asked to snooze, if it did.
    pub fn snoozed_for(&self) -> Option<Duration> {
        match self.kind {
            FailureKind::Snooze(delay) | FailureKind::Throttle(delay, _) => Some(delay),
            _ => None,
        }
    }
}

/// Whether the process or its machine has run out of descriptors, processes or memory.
pub(crate) fn is_exhaustion(error: &std::io::Error) -> bool {
    use rustix::io::Errno;
    let kinds = [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOMEM, Errno::NOBUFS];
    Errno::from_io_error(error).is_some_and(|errno| kinds.contains(&errno))
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::retry(with_causes(&*error.into()))
    }
}

/// Lets `?` give up on a job, where it would otherwise retry.
///
/// ```
/// use ackline::{Failure, OrPermanent};
///
/// fn amount(text: &str) -> Result<u64, Failure> {
///     let cents: u64 = text.parse().or_permanent()?;
///     Ok(cents / 100)
/// }
///
/// assert!(amount("lots").unwrap_err().is_permanent());
/// ```
pub trait OrPermanent<T> {
    /// Turns an error into a [permanent](Failure::permanent) failure, with the same text and causes.
    fn or_permanent(self) -> Result<T, Failure>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> OrPermanent<T> for Result<T, E> {
    fn or_permanent(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::permanent(Failure::from(error)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// How the handler's task ended.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Returned(Result<Output, Failure>),
    Panicked(String),
    /// It was dropped, or given up on, before it returned.
    Forced,
}

impl Ending {
    /// Whether it is the sort of failure that a broken upstream causes.
    pub fn may_be_outage(&self, stop: Option<Stop>) -> bool {
        match (self, stop) {
            (Self::Returned(Ok(_)), _) => false,
            (Self::Returned(Err(failure)), None) => {
                matches!(
                    failure.kind,
                    FailureKind::Retry | FailureKind::RetryIn(_) | FailureKind::Crashed
                )
            }
            (_, stop) => stop == Some(Stop::Timeout),
        }
    }

    /// Only a failure that the handler reports by itself casts doubt on the work that it has saved.
    pub fn clears_checkpoint(&self, stop: Option<Stop>) -> bool {
        use FailureKind::{Permanent, Retry, RetryIn, Unrepeatable};
        let is_reported = |kind| matches!(kind, Retry | RetryIn(_) | Permanent | Unrepeatable);
        stop.is_none() && matches!(self, Self::Returned(Err(failure)) if is_reported(failure.kind))
    }
}

/// Why a handler was asked to stop. Of several reasons, the last one here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stop {
    Shutdown,
    Timeout,
    Cancelled,
    /// Another worker may have the job now.
    Lost,
}
