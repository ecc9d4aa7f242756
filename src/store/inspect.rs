//! Looking at jobs and queues without changing them.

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
    ["entry", "place", "results", "reply", "outcome", "ids", "dead"]
);
script!(BATCH, "no-writes", "batch", []);
script!(COUNTS, "no-writes", "counts", ["load"]);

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
    /// Dead jobs that are still kept.
    pub dead: u64,
    /// What has ever happened on the queue: `succeeded`, `retried`, `duplicates` and so on.
    pub totals: std::collections::BTreeMap<String, u64>,
}

/// A batch, as far as workers have read its jobs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BatchInfo {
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
        let (unfinished, batch): (u64, std::collections::HashMap<String, String>) =
            BATCH.call(self.keys.stream(queue), &json!({ "name": name })).run(self).await?;
        let ended =
            |state: &str| batch.get(state).and_then(|count| count.parse().ok()).unwrap_or(0);
        let complete = batch.contains_key("closed");
        Ok((unfinished > 0 || !batch.is_empty()).then(|| BatchInfo {
            unfinished,
            totals: BatchTotals {
                succeeded: ended("succeeded"),
                dead: ended("dead"),
                cancelled: ended("cancelled"),
                expired: ended("expired"),
            },
            sealed: complete || batch.contains_key("callback"),
            complete,
        }))
    }

    pub async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let (waiting, running, held, scheduled, due, dead, totals): (_, _, _, _, _, _, Totals) =
            COUNTS.call(self.keys.stream(queue), &json!({})).run(self).await?;
        Ok(Counts { waiting, running, held, scheduled, due, dead, totals })
    }
}
