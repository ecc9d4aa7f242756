//! Carries a queue's outgoing messages to the queues that it is for.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::runner::{Pause, Service, TICK};
use crate::error::{Error, Result};
use crate::job::name::{EntryId, Queue};
use crate::store::Store;

/// A target that takes longer to answer is waited for in the background.
const PATIENCE: Duration = Duration::from_millis(250);
/// The messages that one run looks at.
const BATCH: usize = 100;
/// With one shard, there are only the messages that Redis has refused, and those have a timer.
const RARELY: Duration = Duration::from_secs(15);

pub(super) struct Relay {
    store: Store,
    queue: Queue,
    tick: Duration,
    /// How far this pass over the messages has got.
    cursor: EntryId,
    /// The targets that have failed in this pass. Their later messages stay behind the first.
    failed: BTreeMap<Queue, Error>,
    unanswered: BTreeMap<Queue, JoinHandle<Result<()>>>,
}

impl Relay {
    pub fn new(store: Store, queue: Queue, tick: Duration) -> Self {
        Self {
            store,
            queue,
            tick,
            cursor: EntryId::default(),
            failed: BTreeMap::new(),
            unanswered: BTreeMap::new(),
        }
    }
}

impl Service for Relay {
    fn activity(&self) -> String {
        format!("deliver the follow-up jobs of queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let mut page = VecDeque::new();
        for _ in 0..BATCH {
            if page.is_empty() {
                page.extend(self.store.read_outgoing(&self.queue, self.cursor).await?);
            }
            let Some(message) = page.pop_front() else {
                self.cursor = EntryId::default();
                self.unanswered.retain(|_, delivery| !delivery.is_finished());
                let failure = std::mem::take(&mut self.failed).into_values().next();
                let gap =
                    if self.store.may_be_sharded() { self.tick } else { RARELY.max(self.tick) };
                return failure.map_or(Ok(Pause::About(gap)), Err);
            };
            let target = message.target.clone();
            self.cursor = message.id();
            if self.failed.contains_key(&target) || self.unanswered.contains_key(&target) {
                continue;
            }
            let (store, queue) = (self.store.clone(), self.queue.clone());
            let mut delivery = tokio::spawn(async move { store.deliver(&queue, message).await });
            match tokio::time::timeout(PATIENCE, &mut delivery).await {
                Ok(Ok(Err(error))) => _ = self.failed.insert(target, error),
                Ok(_) => {}
                Err(_) => _ = self.unanswered.insert(target, delivery),
            }
        }
        Ok(Pause::NONE)
    }
}

/// One pass, for a worker that is leaving.
pub(crate) async fn relay_messages(store: &Store, queue: &Queue) {
    let mut relay = Relay::new(store.clone(), queue.clone(), TICK);
    while matches!(relay.run_once().await, Ok(Pause::Exactly(_))) {}
}
