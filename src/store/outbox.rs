//! On a cluster, a script cannot add to another queue. So follow-up jobs for one wait in the
//! parent's stream `outbox`, and are carried over from there, under a receipt.

use std::time::Duration;

use super::Store;
use super::enqueue::Terms;
use super::read::Item;
use crate::error::{ErrorKind, Result};
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};

/// Few, since each may be as large as a job.
const PAGE: usize = 4;
/// A carrier that dies after adding a job leaves this long for the next one to find the receipt.
const RECEIPT_TTL: Duration = Duration::from_hours(30 * 24);

pub(crate) struct FollowUp {
    pub target: Queue,
    /// Its first field names the target.
    entry: RawEntry,
}

impl FollowUp {
    pub fn id(&self) -> EntryId {
        self.entry.id
    }
}

impl Store {
    /// The next few follow-ups after an entry of the outbox.
    pub async fn read_outbox(&self, queue: &Queue, after: EntryId) -> Result<Vec<FollowUp>> {
        let (key, mut range) = (self.keys.of(queue, "outbox"), redis::cmd("XRANGE"));
        range.arg(&key).arg(format!("({after}")).arg("+").arg("COUNT").arg(PAGE);
        let read = |Item { entry, .. }| {
            let target =
                Queue::new(&String::from_utf8_lossy(entry.get("_queue").unwrap_or_default()))?;
            Ok(FollowUp { target, entry })
        };
        self.query::<Vec<Item>>(&range, &key).await?.into_iter().map(read).collect()
    }

    pub async fn carry(&self, queue: &Queue, FollowUp { target, entry }: FollowUp) -> Result<()> {
        let (key, token) = (self.keys.of(queue, "outbox"), format!("{queue}:{}", entry.id));
        let terms = Terms { receipt: Some((token.clone(), RECEIPT_TTL)), ..Terms::default() };
        let target = match self.enqueue(&target, &[entry.fields[1..].to_vec()], &terms).await {
            // With the field `_queue` left in, it is an invalid entry here, and is kept as a dead job.
            Err(error) if error.kind() == ErrorKind::Incompatible => {
                tracing::error!(%queue, "a follow-up job is dead, because {error}");
                self.enqueue(queue, &[entry.fields], &terms).await.map(|_| queue.clone())?
            }
            other => other.map(|_| target)?,
        };
        self.query::<()>(redis::cmd("XDEL").arg(&key).arg(entry.id), &key).await?;
        // Long enough for another carrier that has read the same entry.
        let receipt = self.keys.of(&target, &format!("sent:{token}"));
        self.query::<()>(redis::cmd("PEXPIRE").arg(&receipt).arg(600_000), &receipt).await
    }
}
