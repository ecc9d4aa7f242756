//! Looking at jobs and queues without changing them.

use std::collections::HashMap;

use redis::Value;
use serde_json::json;

use super::Store;
use super::dead::DeadEntry;
use super::read::raw_entry;
use super::script::script;
use super::upkeep::Totals;
use crate::error::Result;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::record::BatchTotals;

script!(
    INSPECT,
    "no-writes",
    "inspect",
    ["tools", "role", "entry", "remove", "place", "results", "reply", "outcome", "ids", "dead"]
);
script!(BATCH, "no-writes", "batch", ["tools"]);
script!(BATCHES, "no-writes", "batches", ["tools"]);
script!(TRIMMED, "no-writes", "trimmed", ["tools", "records"]);
script!(COUNTS, "no-writes", "counts", ["tools", "load"]);

#[derive(Debug)]
pub(crate) enum Found {
    Held(RawEntry),
    Scheduled { entry: RawEntry, due: Option<u64> },
    Waiting { entry: RawEntry, crashes: u32 },
    Running { entry: RawEntry, crashes: u32, worker: String, progress: Option<String> },
    Ended(Outcome),
    Dead(DeadEntry),
}

/// How many jobs a queue has in each state.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Jobs in the stream that no worker holds.
    pub waiting: u64,
    /// Jobs that a worker holds.
    pub running: u64,
    /// Jobs that wait behind their key, or for their batch.
    pub held: u64,
    /// Jobs that wait for a time: delayed, retrying or snoozed.
    pub scheduled: u64,
    /// The scheduled jobs whose time has come.
    pub due: u64,
    /// The scheduled jobs that have run before.
    pub retrying: u64,
    /// Dead jobs that are still kept.
    pub dead: u64,
    /// What has ever happened on the queue: `succeeded`, `retried`, `duplicates` and so on.
    pub totals: std::collections::BTreeMap<String, u64>,
}

impl Counts {
    /// One of the totals, or 0 if that has never happened.
    pub fn total(&self, name: &str) -> u64 {
        self.totals.get(name).copied().unwrap_or(0)
    }

    /// Attempts that have failed. `take_sample` in `lua/lib/records.lua` has the same sum.
    pub(crate) fn failures(&self) -> u64 {
        self.total("retried") + self.total("dead")
    }
}

/// A batch, as far as workers have read its jobs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BatchInfo {
    /// Its name.
    pub name: String,
    /// Members that have not ended.
    pub unfinished: u64,
    /// How the others ended.
    #[serde(flatten)]
    pub totals: BatchTotals,
    /// Whether it has a callback.
    pub sealed: bool,
    /// Whether the callback has been let go.
    pub complete: bool,
}

type Inspected =
    (String, EntryId, Value, Option<Vec<u8>>, Option<u64>, Option<String>, u32, Option<String>);

impl Store {
    pub async fn inspect(&self, queue: &Queue, id: &str) -> Result<Option<Found>> {
        let call = INSPECT.call(self.keys.stream(queue), &json!({ "id": id }));
        let (place, entry, fields, outcome, due, worker, deliveries, progress): Inspected =
            call.run(self).await?;
        let (entry, crashes) = (raw_entry(entry, fields), deliveries.saturating_sub(1));
        Ok(Some(match place.as_str() {
            "scheduled" => Found::Scheduled { entry, due },
            "held" => Found::Held(entry),
            "waiting" => Found::Waiting { entry, crashes },
            "running" => {
                Found::Running { entry, crashes, worker: worker.unwrap_or_default(), progress }
            }
            "ended" => Found::Ended(Outcome::from_json(&outcome.unwrap_or_default())?),
            "dead" => Found::Dead(DeadEntry::read(entry)?),
            _ => return Ok(None),
        }))
    }

    pub async fn batch(&self, queue: &Queue, name: &str) -> Result<Option<BatchInfo>> {
        let (unfinished, hash): (u64, HashMap<String, String>) =
            BATCH.call(self.keys.stream(queue), &json!({ "name": name })).run(self).await?;
        Ok((unfinished > 0 || !hash.is_empty())
            .then(|| read_batch((name.to_owned(), unfinished, hash))))
    }

    /// About `most` batches, and the cursor to go on from, which is 0 at the end.
    pub async fn batches(
        &self,
        queue: &Queue,
        cursor: u64,
        most: usize,
    ) -> Result<(u64, Vec<BatchInfo>)> {
        let call = BATCHES
            .call(self.keys.stream(queue), &json!({ "cursor": cursor.to_string(), "most": most }));
        let (next, rows): (u64, Vec<_>) = call.run(self).await?;
        Ok((next, rows.into_iter().map(read_batch).collect()))
    }

    /// How many entries were removed from outside, and how many milliseconds ago that was noticed.
    pub async fn trimmed(&self, queue: &Queue) -> Result<(u64, Option<u64>)> {
        TRIMMED.call(self.keys.stream(queue), &json!({})).run(self).await
    }

    pub async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let (waiting, running, held, scheduled, due, retrying, dead, totals): (
            _,
            _,
            _,
            _,
            _,
            _,
            _,
            Totals,
        ) = COUNTS.call(self.keys.stream(queue), &json!({})).run(self).await?;
        Ok(Counts { waiting, running, held, scheduled, due, retrying, dead, totals })
    }
}

fn read_batch((name, unfinished, hash): (String, u64, HashMap<String, String>)) -> BatchInfo {
    let ended = |state: &str| hash.get(state).and_then(|count| count.parse().ok()).unwrap_or(0);
    let complete = hash.contains_key("closed");
    BatchInfo {
        name,
        unfinished,
        totals: BatchTotals {
            succeeded: ended("succeeded"),
            dead: ended("dead"),
            cancelled: ended("cancelled"),
            expired: ended("expired"),
        },
        sealed: complete || hash.contains_key("callback"),
        complete,
    }
}

impl BatchInfo {
    /// "open", "sealed" or "complete".
    #[cfg(feature = "cli")]
    pub(crate) fn stage(&self) -> &'static str {
        ["open", "sealed", "complete"][usize::from(self.sealed) + usize::from(self.complete)]
    }
}
