//! Looking at jobs and queues without changing them.

use redis::Value;
use serde_json::json;

use super::dead::DeadEntry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::time::NEVER;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::state::State;
use crate::store::connection::Store;
use crate::store::connection::read::raw_entry;
use crate::store::scripts::call::script;

script!(ADMIT, "allow-oom", "admit");
script!(INSPECT, "no-writes", "inspect");
script!(ORIGINAL, "no-writes", "original");
script!(STATUSES, "no-writes", "statuses");
script!(TRIMMED, "no-writes", "trimmed");
script!(CLOCK_STEP, "no-writes", "clock_step");
script!(COUNTS, "no-writes", "counts");

#[derive(Debug)]
pub(crate) enum Found {
    Held(RawEntry),
    /// Or retrying.
    Scheduled {
        state: State,
        entry: RawEntry,
        due: Option<u64>,
    },
    Suspended {
        entry: RawEntry,
        /// When it resumes in any case.
        due: Option<u64>,
    },
    Waiting {
        entry: RawEntry,
        crashes: u32,
    },
    Running {
        entry: RawEntry,
        crashes: u32,
        worker: String,
        progress: Option<String>,
    },
    /// With what the archive has kept of it.
    Ended(Outcome, RawEntry),
    Dead(DeadEntry),
}

impl Found {
    /// The origin of a job that may still run.
    pub fn origin(&self) -> Option<EntryId> {
        match self {
            Self::Ended(..) => None,
            Self::Dead(dead) => Some(dead.origin),
            Self::Held(entry)
            | Self::Scheduled { entry, .. }
            | Self::Suspended { entry, .. }
            | Self::Waiting { entry, .. }
            | Self::Running { entry, .. } => Some(entry.origin()),
        }
    }
}

/// How many jobs a queue has in each state. No job is in two states.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Counts {
    /// Jobs in the stream that no worker holds.
    pub waiting: u64,
    /// Jobs that a worker holds.
    pub running: u64,
    /// Jobs that wait behind their key, or for their batch.
    pub held: u64,
    /// Jobs that wait for their `delay` or `run_at`.
    pub scheduled: u64,
    /// Jobs that have failed or snoozed, and wait for their next run.
    pub retrying: u64,
    /// Workflows that wait for their children, a signal or a timer.
    pub suspended: u64,
    /// Those of the scheduled and retrying jobs whose time has come.
    pub due: u64,
    /// Dead jobs that are still kept.
    pub dead: u64,
    /// What has ever happened on the queue. A name is missing until its count is above 0.
    ///
    /// | Name | Counts |
    /// |---|---|
    /// | `succeeded`, `dead`, `cancelled`, `expired` | Outcomes |
    /// | `retried`, `snoozed`, `reclaimed` | Runs that were followed by another |
    /// | `duplicates` | Entries that were dropped for their id |
    /// | `superseded` | Jobs that a later entry with their id replaced |
    /// | `throttled`, `breaker_opened` | Holds of the queue, or of a key |
    /// | `keys_disabled` | Keys that were disabled |
    /// | `destroyed`, `trimmed` | Jobs and entries that were deleted from outside |
    /// | `dead_pruned`, `dead_purged` | Dead jobs deleted after `dead_ttl`, and by an operator |
    /// | `results_evicted`, `results_shortened` | Results that were deleted early, and that are kept for less time |
    /// | `outputs_dropped` | Outputs that were dropped for `output_memory` or `maxmemory` |
    /// | `replies_failed` | Replies whose key was not a stream |
    /// | `ticks_fired`, `ticks_skipped` | Ticks of schedules |
    /// | `children_lost` | Children of workflows that had vanished, and were added again |
    /// | `bridged` | Items that a bridge moved here |
    pub totals: std::collections::BTreeMap<String, u64>,
}

impl Counts {
    /// One of the totals, or 0 if that has never happened.
    pub fn total(&self, name: &str) -> u64 {
        self.totals.get(name).copied().unwrap_or(0)
    }

    /// The jobs that have not ended.
    pub fn unfinished(&self) -> u64 {
        self.waiting + self.running + self.held + self.scheduled + self.retrying + self.suspended
    }

    /// Attempts that have failed. `take_sample` in `history.lua` has the same sum.
    pub(crate) fn failures(&self) -> u64 {
        self.total("retried") + self.total("dead")
    }
}

type Inspected = (
    String,
    EntryId,
    Value,
    Option<Vec<u8>>,
    Option<u64>,
    Option<String>,
    u32,
    Option<String>,
    Vec<Cut>,
    Option<String>,
    Option<i8>,
);

/// The index of one of the producer's fields that a preview has cut, and its whole size.
pub(crate) type Cut = (usize, usize);

/// What is known of a job beside its place.
#[derive(Debug)]
pub(crate) struct Extras {
    pub cuts: Vec<Cut>,
    pub log: String,
    /// It has been put in the place of the job's own.
    pub priority: Option<i8>,
}

/// Where an unfinished job stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its state.
    pub state: State,
    /// What its handler last reported, as JSON text.
    pub progress_json: Option<String>,
}

impl Store {
    /// `None` for a job that has ended or is unknown.
    pub async fn statuses(&self, queue: &Queue, ids: &[&str]) -> Result<Vec<Option<Status>>> {
        let call = STATUSES.call(self.keys.stream(queue), &json!({ "ids": ids }));
        let read = |row: Option<(String, Option<String>)>| {
            row.and_then(|(state, progress_json)| {
                Some(Status { state: state.parse().ok()?, progress_json })
            })
        };
        Ok(call.run::<Vec<_>>(self).await?.into_iter().map(read).collect())
    }

    /// With `preview`, only about so many bytes of the job's fields are read.
    pub async fn inspect(
        &self,
        queue: &Queue,
        (id, entry): (&str, Option<EntryId>),
        preview: Option<usize>,
    ) -> Result<Option<(Found, Extras)>> {
        // A user who may only read finds an id once a worker or `serve` has seen its entry.
        let input = json!({ "id": id, "entry": entry, "preview": preview });
        match ADMIT.call(self.keys.stream(queue), &input).run_undiagnosed::<()>(self, &[]).await {
            Err(error) if error.kind() != ErrorKind::Denied => return Err(error),
            _ => {}
        }
        let (call, wanted) = (INSPECT.call(self.keys.stream(queue), &input), entry);
        let (place, entry, fields, outcome, due, worker, deliveries, progress, cuts, log, priority): Inspected =
            call.run(self).await?;
        let (entry, crashes) = (raw_entry(entry, fields), deliveries.saturating_sub(1));
        let found = match place.as_str() {
            "scheduled" => Found::Scheduled {
                state: State::Scheduled,
                entry,
                due: due.filter(|due| *due < NEVER),
            },
            "retrying" => Found::Scheduled {
                state: State::Retrying,
                entry,
                due: due.filter(|due| *due < NEVER),
            },
            "suspended" => Found::Suspended { entry, due: due.filter(|due| *due < NEVER) },
            "held" => Found::Held(entry),
            "waiting" => Found::Waiting { entry, crashes },
            "running" => {
                Found::Running { entry, crashes, worker: worker.unwrap_or_default(), progress }
            }
            "ended" => Found::Ended(Outcome::from_json(&outcome.unwrap_or_default())?, entry),
            "dead" => Found::Dead(DeadEntry::read(entry)?),
            _ => return Ok(None),
        };
        if let (Found::Ended(outcome, _), Some(entry)) = (&found, wanted)
            && !outcome.stands_for(entry)
        {
            return Ok(None);
        }
        Ok(Some((found, Extras { cuts, log: log.unwrap_or_default(), priority })))
    }

    /// The id of the job that this entry was lately dropped as a duplicate of.
    pub async fn original_of(&self, queue: &Queue, entry: &str) -> Result<Option<String>> {
        ORIGINAL.call(self.keys.stream(queue), &json!({ "entry": entry })).run(self).await
    }

    /// Fails if something other than a stream is in the place of one of the queue's streams.
    pub async fn check_queue(&self, queue: &Queue) -> Result<()> {
        for key in [self.keys.stream(queue), self.keys.of(queue, "dead")] {
            let kind: String = self.query(redis::cmd("TYPE").arg(&key), &key).await?;
            if kind != "stream" && kind != "none" {
                let message = format!(
                    "the key {key} holds a {kind}, and Ackline needs a stream there. Jobs are added \
                     with XADD. Rename that key, or use another queue name"
                );
                return Err(Error::new(ErrorKind::Incompatible, message));
            }
        }
        Ok(())
    }

    /// Replaces a vague error about a key's type with one that names the key and its type.
    pub async fn diagnose<T>(&self, queue: &Queue, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Incompatible) {
            self.check_queue(queue).await?;
        }
        result
    }

    /// How many entries were removed from outside, and how many milliseconds ago that was noticed.
    pub async fn trimmed(&self, queue: &Queue) -> Result<(u64, Option<u64>)> {
        TRIMMED.call(self.keys.stream(queue), &json!({})).run(self).await
    }

    /// By how many milliseconds Redis's clock last stepped back, and how many ago that was noticed.
    pub async fn clock_step(&self, queue: &Queue) -> Result<Option<(u64, u64)>> {
        CLOCK_STEP.call(self.keys.stream(queue), &()).run(self).await
    }

    pub async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let (waiting, running, held, scheduled, due, retrying, suspended, dead, totals) =
            COUNTS.call(self.keys.stream(queue), &json!({})).run(self).await?;
        Ok(Counts { waiting, running, held, scheduled, due, retrying, suspended, dead, totals })
    }
}
