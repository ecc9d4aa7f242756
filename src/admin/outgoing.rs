//! Passing on at once what an operator's action means for workflows on other queues.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Admin;
use crate::error::Result;
use crate::job::name::{EntryId, Queue};

const PATIENCE: Duration = Duration::from_secs(2);

impl Admin {
    /// A relay does whatever this does not, but there may be no worker to run one now.
    pub(super) async fn deliver_messages(&self, queue: &Queue) {
        _ = tokio::time::timeout(PATIENCE, self.deliver_all_from(queue.clone())).await;
    }

    /// A child that is cancelled has children to cancel in turn.
    pub(super) async fn deliver_all_from(&self, queue: Queue) -> Result<()> {
        let mut senders = BTreeSet::from([queue]);
        while let Some(queue) = senders.pop_first() {
            let mut page = self.store.read_outgoing(&queue, EntryId::default()).await?;
            while let Some(last) = page.last().map(|entry| entry.id()) {
                for message in page.into_iter().filter(|message| !message.is_job()) {
                    senders.insert(message.target.clone());
                    self.store.deliver(&queue, message).await?;
                }
                page = self.store.read_outgoing(&queue, last).await?;
            }
        }
        Ok(())
    }
}
