//! On a cluster, a script cannot add to another queue. So follow-up jobs for one wait in the
//! parent's stream `outbox`, and are carried over from there, under a receipt.

use std::time::Duration;

use super::Store;
use super::enqueue::Terms;
use super::read::Item;
use crate::error::{ErrorKind, Result};
use crate::job::entry::RawEntry;
use crate::job::name::Queue;

const BATCH: usize = 20;
/// A carrier that dies after adding a job leaves this long for the next one to find the receipt.
const RECEIPT_TTL: Duration = Duration::from_hours(30 * 24);

impl Store {
    /// Gives whether there may be more.
    pub async fn carry_follow_ups(&self, queue: &Queue) -> Result<bool> {
        if !self.is_cluster() {
            return Ok(false);
        }
        let key = self.keys.of(queue, "outbox");
        let items: Vec<Item> = self
            .query(redis::cmd("XRANGE").arg(&key).arg("-").arg("+").arg("COUNT").arg(BATCH), &key)
            .await?;
        let more = items.len() == BATCH;
        // One target that is away must not hold up the others.
        let mut result = Ok(more);
        for Item { entry, .. } in items {
            result = self.carry(queue, &key, entry).await.and(result);
        }
        result
    }

    async fn carry(&self, queue: &Queue, key: &str, entry: RawEntry) -> Result<()> {
        let target = Queue::new(&String::from_utf8_lossy(&entry.fields[0].1))?;
        let token = format!("{queue}:{}", entry.id);
        let terms = Terms { receipt: Some((token.clone(), RECEIPT_TTL)), ..Terms::default() };
        let target = match self.enqueue(&target, &[entry.fields[1..].to_vec()], &terms).await {
            // With the field `_queue` left in, it is an invalid entry here, and is kept as a dead job.
            Err(error) if error.kind() == ErrorKind::Incompatible => {
                tracing::error!(%queue, "a follow-up job is dead, because {error}");
                self.enqueue(queue, &[entry.fields], &terms).await.map(|_| queue.clone())?
            }
            other => other.map(|_| target)?,
        };
        self.query::<()>(redis::cmd("XDEL").arg(key).arg(entry.id), key).await?;
        // Long enough for another carrier that has read the same entry.
        let receipt = self.keys.of(&target, &format!("sent:{token}"));
        self.query::<()>(redis::cmd("PEXPIRE").arg(&receipt).arg(600_000), &receipt).await
    }
}
