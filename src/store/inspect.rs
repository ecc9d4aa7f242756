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

script!(
    INSPECT,
    "no-writes",
    "inspect",
    ["entry", "place", "results", "reply", "outcome", "ids", "dead"]
);
script!(COUNTS, "no-writes", "counts", ["load"]);

#[derive(Debug)]
pub(crate) enum Found {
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
    /// Jobs that wait for a time: delayed, retrying or snoozed.
    pub scheduled: u64,
    /// The scheduled jobs whose time has come.
    pub due: u64,
    /// Dead jobs that are still kept.
    pub dead: u64,
    /// What has ever happened on the queue: `succeeded`, `retried`, `duplicates` and so on.
    pub totals: std::collections::BTreeMap<String, u64>,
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
            "waiting" => Found::Waiting { entry, crashes },
            "running" => {
                Found::Running { entry, crashes, worker: worker.unwrap_or_default(), progress }
            }
            "ended" => Found::Ended(Outcome::from_json(&outcome.unwrap_or_default())?),
            "dead" => Found::Dead(DeadEntry::read(entry)?),
            _ => return Ok(None),
        }))
    }

    pub async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let (waiting, running, scheduled, due, dead, totals): (_, _, _, _, _, Totals) =
            COUNTS.call(self.keys.stream(queue), &json!({})).run(self).await?;
        Ok(Counts { waiting, running, scheduled, due, dead, totals })
    }
}
