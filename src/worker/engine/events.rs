//! What the engine is told, and what it asks for.

use std::time::{Duration, Instant};

use crate::job::name::EntryId;
use crate::job::verdict::Stop;
use crate::store::fence::Fence;
use crate::store::workers::exchange::{Report, Request};
use crate::store::workers::lease::{Beat, Renewal};
use crate::store::workers::settlement::Settlement;

/// A partition is one stream with its keys. Each queue has one, numbered in the worker's order.
pub(crate) type PartitionId = usize;
pub(crate) type RunId = u64;

/// Names one exchange, or one heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub partition: PartitionId,
    pub number: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    /// One for each partition. All are `None` if they are served in strict order.
    pub weights: Vec<Option<u32>>,
    pub concurrency: usize,
    /// No job is taken while the running ones have this many bytes.
    pub payload_memory: usize,
    pub lease: Duration,
    /// The time between heartbeats on a partition whose stream is empty, if that is longer than usual.
    pub rest: Duration,
    pub grace: Duration,
    pub kill_after: Duration,
    pub max_jobs: Option<u64>,
    pub end_at: Option<Instant>,
    pub stop_when_empty: bool,
    /// For jitter.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Orders {
    pub drain: bool,
    pub stop: bool,
    pub suspended: bool,
    /// The programs that run its jobs are not running.
    pub lacks_handlers: bool,
}

#[derive(Debug)]
pub(crate) enum Event<J> {
    Ordered(Orders),
    /// What [`Action::Watch`] waited for has happened.
    Woken(PartitionId),
    /// The worker has become the partition's watcher, and there is nothing to take up to this entry.
    Promoted(PartitionId, EntryId),
    /// `reply` is `None` if the call failed, and so may or may not have been applied.
    Exchanged {
        ticket: Ticket,
        settlements: Vec<Settlement>,
        reply: Option<Box<(Report, Vec<Delivery<J>>)>>,
    },
    Renewed {
        ticket: Ticket,
        renewal: Option<Renewal>,
    },
    Ended(RunId, End),
    /// The handler of a run that was given up on has ended after all.
    Unblocked(RunId),
    /// Whether every queue was empty.
    Surveyed(bool),
}

#[derive(Debug)]
pub(crate) struct Delivery<J> {
    pub fence: Fence,
    /// For a suspect, how many suspects may run together with it.
    pub group: u32,
    pub size: usize,
    /// It would have been free to start without passing through a script.
    pub is_plain: bool,
    pub plan: Plan<J>,
}

#[derive(Debug)]
pub(crate) enum Plan<J> {
    Run {
        job: J,
        timeout: Duration,
        kill_after: Duration,
        /// How long from now it may still start.
        expires_in: Option<Duration>,
    },
    /// It is not to start: it is delayed, expired or invalid, say.
    Settle(Settlement),
}

#[derive(Debug)]
pub(crate) enum End {
    Decided(Settlement),
    /// The worker was unable to start the handler, and will be for other jobs too.
    WorkerFault,
    /// The run was asked to stop because it was lost, so nothing was decided.
    Lost,
}

#[derive(Debug)]
pub(crate) enum Action<J> {
    /// With `resync`, Redis first hands back whatever it lists under this worker beside those entries.
    Exchange {
        ticket: Ticket,
        request: Request,
        settlements: Vec<Settlement>,
        resync: Option<Vec<EntryId>>,
    },
    Renew {
        ticket: Ticket,
        beat: Beat,
    },
    /// It holds until the next one for that partition, or until it wakes the engine.
    Watch {
        partition: PartitionId,
        interest: Interest,
    },
    /// The partition's heartbeats rest. It is to be woken if its stream has an entry.
    Rest(PartitionId),
    Start {
        run: RunId,
        job: J,
    },
    AskToStop {
        run: RunId,
        why: Stop,
    },
    Abort(RunId),
    /// The handler cannot be stopped. The run has to be ended without it.
    GiveUp(RunId),
    /// An outcome is not sent, because the same step has shown that the job was lost.
    Discard(PartitionId, EntryId),
    Survey,
    /// No more jobs are taken, for this reason.
    Announce(String),
}

/// What an idle worker waits for. Each includes the ones before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Interest {
    #[default]
    Nothing,
    /// Its turn to be the watcher.
    Turn,
    /// Work that no XADD announces.
    Wake,
    JobsAfter(EntryId),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Status {
    pub reaches_redis: bool,
    pub is_ending: bool,
    pub is_suspended: bool,
    /// It could not start a handler, and has not started one since.
    pub is_impaired: bool,
    pub busy: usize,
    /// Runs that were settled while their handler still blocks a thread.
    pub stuck: usize,
}
