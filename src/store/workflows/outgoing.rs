//! On a cluster, a script cannot add to another queue. So follow-up jobs for one, and the parcels of
//! workflows, wait in the sender's stream `outbox`, and are carried over from there under a receipt.

use std::time::Duration;

use serde_json::json;

use crate::error::{ErrorKind, Result};
use crate::format::time::millis;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::connection::read::Item;
use crate::store::jobs::enqueue::Terms;
use crate::store::scripts::call::script;

// New children wait while Redis is full. Reports and cancels help it to drain.
script!(RECEIVE_CHILDREN, "", "receive");
script!(RECEIVE, "allow-oom", "receive");
script!(DELIVERED, "allow-oom", "delivered");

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

    /// Whether it belongs to a workflow.
    pub fn is_parcel(&self) -> bool {
        self.entry.get("_to").is_some()
    }
}

impl Store {
    /// The next few follow-ups after an entry of the outbox.
    pub async fn read_outbox(&self, queue: &Queue, after: EntryId) -> Result<Vec<FollowUp>> {
        let (key, mut range) = (self.keys.of(queue, "outbox"), redis::cmd("XRANGE"));
        range.arg(&key).arg(format!("({after}")).arg("+").arg("COUNT").arg(PAGE);
        let read = |Item { entry, .. }| {
            let name = entry.get("_queue").or(entry.get("_to")).unwrap_or_default();
            let target = Queue::new(&String::from_utf8_lossy(name))?;
            Ok(FollowUp { target, entry })
        };
        self.query::<Vec<Item>>(&range, &key).await?.into_iter().map(read).collect()
    }

    pub async fn carry(&self, queue: &Queue, FollowUp { target, entry }: FollowUp) -> Result<()> {
        let (key, token) = (self.keys.of(queue, "outbox"), format!("{queue}:{}", entry.id));
        if entry.get("_to").is_some() {
            return self.carry_parcel(queue, &target, &entry, &token).await;
        }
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
        self.shorten_receipt(&target, &token).await
    }

    async fn carry_parcel(
        &self,
        queue: &Queue,
        target: &Queue,
        entry: &RawEntry,
        token: &str,
    ) -> Result<()> {
        let script =
            if entry.get("_kind") == Some(b"children") { &RECEIVE_CHILDREN } else { &RECEIVE };
        let input = json!({ "token": token, "token_ttl": millis(RECEIPT_TTL) });
        let mut call = script.call(self.keys.stream(target), &input);
        call.arg(entry.get("_parcel").unwrap_or_default());
        let receipt = loop {
            if let (false, receipt) = call.run::<(bool, Option<Vec<u8>>)>(self).await? {
                break receipt;
            }
        };
        let input = json!({ "entry": entry.id, "to": target });
        DELIVERED.call(self.keys.stream(queue), &input).arg(&receipt).run::<()>(self).await?;
        match receipt {
            Some(_) => self.shorten_receipt(target, token).await,
            None => Ok(()),
        }
    }

    /// It stays long enough for another carrier that has read the same entry.
    async fn shorten_receipt(&self, target: &Queue, token: &str) -> Result<()> {
        let receipt = self.keys.of(target, &format!("sent:{token}"));
        self.query::<()>(redis::cmd("PEXPIRE").arg(&receipt).arg(600_000), &receipt).await
    }
}
