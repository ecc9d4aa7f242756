//! Why a job has not ended.

use serde::Serialize;

/// What a job is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Nothing: it has ended.
    Ended,
    /// Its handler.
    Running,
    /// Its `delay`, its `run_at`, or the time of its retry.
    NotDue,
    /// A worker or `ackline serve`, to move it into the queue now that it is due.
    NotPromoted,
    /// Other jobs with its `key`.
    Key,
    /// The members of its batch.
    Batch,
    /// An operator, to resume the queue.
    Paused,
    /// An operator, to resume its type.
    TypePaused,
    /// A live worker that takes jobs.
    NoWorker,
    /// A worker with a handler for its type.
    NoHandler,
    /// The end of a hold that the upstream asked for.
    Throttled,
    /// The upstream, for which the breaker is open.
    Breaker,
    /// A slot under the queue's limit, or under one that it shares.
    Limit,
    /// The queue's rate.
    Rate,
    /// A free slot on a worker.
    Busy,
    /// Only its turn.
    Turn,
    /// Jobs that it has added as a workflow.
    Children,
    /// An operator, to retry a dead step.
    DeadStep,
    /// A signal.
    Signal,
    /// The end of a durable sleep.
    Sleep,
    /// An operator, to resume its key.
    KeyPaused,
    /// An operator, to enable its key.
    KeyDisabled,
    /// An operator, to retry or purge the dead job that blocks its key.
    KeyBlocked,
    /// Nothing: the entry was dropped as a duplicate. The state is that of the job which it repeated.
    Duplicate,
}
