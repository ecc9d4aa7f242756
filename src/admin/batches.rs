//! Finding and listing batches.

use super::{Admin, Page, check_limit, scan_cursor};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::workflows::batch::BatchInfo;

impl Admin {
    /// Finds a batch. It is unknown until a worker reaches its first job, and is forgotten
    /// `dedup_ttl` after it is complete.
    pub async fn batch(&self, queue: &str, name: &str) -> Result<Option<BatchInfo>> {
        self.store.batch(&Queue::new(queue)?, name).await
    }

    /// Lists about `limit` of a queue's batches. `cursor` is the `next` of the page before.
    pub async fn batches(
        &self,
        queue: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<BatchInfo>> {
        check_limit(limit)?;
        let cursor = scan_cursor(cursor, "batches")?;
        let (next, mut items) =
            self.store.batches(&Queue::new(queue)?, cursor, limit.min(500)).await?;
        items.sort_unstable_by(|a, b| (a.complete, &a.name).cmp(&(b.complete, &b.name)));
        Ok(Page::of_scan(items, next))
    }
}
