//! What workers say of themselves with each heartbeat.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Result;
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(WORKERS, "no-writes", "workers");

/// A live worker, as of its last heartbeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// Its host's name, and a part that is unique to each start.
    pub name: String,
    /// Its version of Ackline.
    pub version: String,
    /// The queues that it serves.
    pub queues: Vec<String>,
    /// How many jobs it can run at once.
    pub slots: usize,
    /// How many it is running.
    pub busy: usize,
    /// False while it is suspended or ending.
    pub taking_jobs: bool,
    /// The job types that it has handlers for.
    pub types: Vec<String>,
    /// Whether it also takes every other type.
    pub catch_all: bool,
    /// For how many milliseconds it has been working.
    pub uptime_ms: u64,
    /// Its jobs that have run for longest: up to 20 for each queue.
    pub jobs: Vec<RunningJob>,
}

/// A job that a worker is running.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RunningJob {
    /// The job's queue.
    pub queue: String,
    /// Its id.
    pub id: String,
    /// Its `type` field.
    #[serde(rename = "type")]
    pub job_type: Option<String>,
    /// For how many milliseconds it has been running.
    pub age_ms: u64,
}

impl WorkerInfo {
    /// The same rule as `Routes::find`.
    pub(crate) fn handles(&self, job_type: Option<&str>) -> bool {
        self.catch_all
            || job_type.map_or(self.types.len() == 1, |wanted| {
                self.types.iter().any(|known| known == wanted)
            })
    }
}

impl Store {
    /// Each lists only its jobs of this queue.
    pub async fn workers(&self, queue: &Queue) -> Result<Vec<WorkerInfo>> {
        let rows: Vec<(String, u64, String)> =
            WORKERS.call(self.keys.stream(queue), &json!({})).run(self).await?;
        let read = |(name, silent_ms, report): (String, u64, String)| {
            let worker: WorkerInfo = serde_json::from_str(&report).unwrap_or_default();

            WorkerInfo { name, uptime_ms: worker.uptime_ms + silent_ms, ..worker }
        };
        Ok(rows.into_iter().map(read).collect())
    }
}
