//! Looking at batches.

use std::collections::HashMap;

use serde_json::json;

use crate::error::Result;
use crate::job::name::Queue;
use crate::job::record::BatchTotals;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(BATCH, "no-writes", "batch");
script!(BATCHES, "no-writes", "batches");

/// A batch, as far as workers have read its jobs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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

impl Store {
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
