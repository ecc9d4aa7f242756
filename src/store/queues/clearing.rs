//! Emptying a queue, and deleting it.

use serde::Serialize;
use serde_json::json;

use crate::error::{Error, Result};
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(HOLD_DEPENDENTS, "allow-oom", "hold_dependents");
script!(CLEAR, "allow-oom", "clear");
script!(DROP, "allow-oom", "drop");

/// What clearing a queue did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Cleared {
    /// How many jobs were cancelled before they could start.
    pub cancelled: u64,
    /// How many were running, and were left alone or told to stop, as was asked. Cancelled jobs that have yet to
    /// clean up count here too.
    pub running: u64,
}

#[derive(Serialize)]
struct Input<'a> {
    running: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    up_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
}

impl Store {
    pub async fn hold_dependents(&self, queue: &Queue, ms: u64) -> Result<()> {
        HOLD_DEPENDENTS
            .call(self.keys.stream(queue), &serde_json::json!({ "ms": ms }))
            .run(self)
            .await
    }

    /// `key`, `up_to` and `running` are as `clear.lua` takes them. `progress` is told how many have been cancelled.
    pub async fn clear(
        &self,
        queue: &Queue,
        (key, up_to): (Option<&str>, Option<EntryId>),
        running: &str,
        mut progress: impl FnMut(u64),
    ) -> Result<Cleared> {
        let up_to = up_to.map(|origin| origin.to_string());
        let mut input = Input { running, key, up_to, place: None };
        let mut total = Cleared::default();
        loop {
            let (cancelled, running, up_to, place): (u64, u64, String, Option<String>) =
                CLEAR.call(self.keys.stream(queue), &input).run(self).await?;
            total = Cleared {
                cancelled: total.cancelled + cancelled,
                running: total.running + running,
            };
            progress(total.cancelled);
            (input.up_to, input.place) = (Some(up_to), place);
            if input.place.is_none() {
                return Ok(total);
            }
        }
    }

    /// Deletes a queue that has no unfinished job. It stops as soon as the queue is in use again.
    pub async fn drop_queue(&self, queue: &Queue) -> Result<()> {
        // Replies and receipts expire by themselves, and their clients may still be waiting for them.
        let is_kept = |key: &String| {
            let name = &key[self.keys.of(queue, "").len()..];
            name == "deleted" || name.starts_with("reply:") || name.starts_with("sent:")
        };
        self.drop_keys(queue, None).await?;
        let (mut cursor, mut keys) = self.scan_queue(queue, 0).await?;
        loop {
            keys.retain(|key| !is_kept(key));
            for some in keys.chunks(500) {
                self.drop_keys(queue, Some(some)).await?;
            }
            if cursor == 0 {
                return self.unregister(queue).await;
            }
            (cursor, keys) = self.scan_queue(queue, cursor).await?;
        }
    }

    /// Fails if the Redis user could clear a queue, but not delete it.
    pub async fn check_right_to_drop(&self, queue: &Queue) -> Result<()> {
        let key = self.keys.of(queue, "absent");
        self.query::<()>(redis::cmd("UNLINK").arg(&key), &key).await?;
        self.scan_queue(queue, 0).await.map(drop)
    }

    /// Whether the queue was deleted in the last hour, and has had no job since.
    #[cfg(feature = "cli")]
    pub async fn is_deleted(&self, queue: &Queue) -> Result<bool> {
        let exists =
            async |key: String| self.query::<bool>(redis::cmd("EXISTS").arg(&key), &key).await;
        Ok(exists(self.keys.of(queue, "deleted")).await?
            && !exists(self.keys.stream(queue)).await?)
    }

    async fn scan_queue(&self, queue: &Queue, cursor: u64) -> Result<(u64, Vec<String>)> {
        // It leads to the node that has the queue, which a SCAN would not.
        self.check_queue(queue).await?;
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(self.keys.of(queue, "*")).arg("COUNT").arg(1000);
        self.query(&scan, &self.keys.stream(queue)).await
    }

    async fn drop_keys(&self, queue: &Queue, keys: Option<&[String]>) -> Result<()> {
        let mut call = DROP.call(self.keys.stream(queue), &json!({ "is_first": keys.is_none() }));
        let obstacle: Option<String> = call.arg(keys).run(self).await?;
        Err(Error::conflict(match obstacle.as_deref() {
            None => return Ok(()),
            Some("workers") => {
                format!("a worker has started on queue {queue}, so it is not deleted")
            }
            Some("outgoing") => format!(
                "queue {queue} is not deleted, because it still has jobs for other queues. `ackline serve` delivers them"
            ),
            Some(_) => format!("a job has just been added to queue {queue}, so it is not deleted"),
        }))
    }
}
