//! Passing on at once what an operator's action means for workflows on other queues.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Admin;
use crate::error::Result;
use crate::job::name::{EntryId, Queue};

const PATIENCE: Duration = Duration::from_secs(5);

impl Admin {
    /// A relay does whatever this does not, but there may be no worker to run one now.
    pub(super) async fn deliver_messages(&self, queue: &Queue) {
        // A large workflow may take long, as long as it gets on.
        loop {
            let portion = async {
                let has_more = self.store.retire_some(queue).await?;
                self.deliver_all_from(queue).await.map(|()| has_more)
            };
            if !matches!(tokio::time::timeout(PATIENCE, portion).await, Ok(Ok(true))) {
                return;
            }
        }
    }

    /// A child that is cancelled has children to cancel in turn.
    pub(super) async fn deliver_all_from(&self, first: &Queue) -> Result<()> {
        let mut senders = BTreeSet::from([first.clone()]);
        while let Some(queue) = senders.pop_first() {
            while queue != *first && self.store.retire_some(&queue).await? {}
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
