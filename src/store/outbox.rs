//! On a cluster, a script cannot add to another queue. So follow-up jobs for one wait in the
//! parent's stream `outbox`, and are carried over from there exactly once.

use std::time::Duration;

use super::Store;
use super::enqueue::Terms;
use super::read::Item;
use crate::error::Result;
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
        for Item { mut entry, .. } in items {
            let target = Queue::new(&String::from_utf8_lossy(&entry.fields.remove(0).1))?;
            let token = format!("{queue}:{}", entry.id);
            let terms = Terms { receipt: Some((token.clone(), RECEIPT_TTL)), ..Terms::default() };
            self.enqueue(&target, &[entry.fields], &terms).await?;
            self.query::<()>(redis::cmd("XDEL").arg(&key).arg(entry.id), &key).await?;
            // Long enough for another carrier that has read the same entry.
            let receipt = self.keys.of(&target, &format!("sent:{token}"));
            self.query::<()>(redis::cmd("PEXPIRE").arg(&receipt).arg(600_000), &receipt).await?;
        }
        Ok(more)
    }
}
