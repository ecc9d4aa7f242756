//! Carries a queue's outgoing messages to the queues that they are for.
//!
//! A target that refuses a message, or is slow, gets a task of its own, which goes through that target's messages in
//! their order. So those are passed over once, and cost the other targets nothing while they are stuck.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::backoff::RetryBackoff;
use super::runner::{Pause, Service, TICK};
use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::store::Store;

/// A target that takes longer to answer is slow.
const PATIENCE: Duration = Duration::from_millis(250);
/// The pages of messages that one run looks at.
const PAGES: usize = 25;
/// With one shard, there are only the messages that Redis has refused, and those have a timer.
const RARELY: Duration = Duration::from_secs(15);
/// A failover can bring back messages that were passed. While some are stuck, they are looked for this often.
const REWIND: Duration = Duration::from_mins(10);

pub(super) struct Relay {
    store: Store,
    queue: Queue,
    tick: Duration,
    /// How far this pass over the messages has got, and when it began.
    cursor: EntryId,
    rewound_at: Instant,
    /// Each gives how far it has got.
    behind: BTreeMap<Queue, AbortOnDropHandle<EntryId>>,
}

impl Relay {
    pub fn new(store: Store, queue: Queue, tick: Duration) -> Self {
        let (cursor, rewound_at, behind) = (EntryId::default(), Instant::now(), BTreeMap::new());
        Self { store, queue, tick, cursor, rewound_at, behind }
    }

    fn take_back_targets(&mut self) {
        self.behind.retain(|_, task| {
            let Some(end) = task.now_or_never() else { return true };
            self.cursor = self.cursor.min(end.unwrap_or_default());
            false
        });
    }
}

/// Delivers one target's messages after `cursor`, however long that takes. Gives where the stream then ended.
async fn catch_up(store: Store, queue: Queue, target: Queue, mut cursor: EntryId) -> EntryId {
    let mut backoff =
        RetryBackoff::new(format!("deliver the jobs of queue {queue} to queue {target}"));
    loop {
        let page = async {
            let messages = store.read_outgoing(&queue, cursor).await?;
            let is_done = messages.is_empty();
            for message in messages {
                let entry = message.id();
                if message.target == target {
                    store.deliver(&queue, message).await?;
                }
                cursor = entry;
            }
            Ok(is_done)
        };
        match page.await {
            Ok(true) => return cursor,
            Ok(false) => backoff.succeeded(),
            Err(error) => tokio::time::sleep(backoff.failed(&error)).await,
        }
    }
}

impl Service for Relay {
    fn activity(&self) -> String {
        format!("deliver the follow-up jobs of queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        self.take_back_targets();
        for _ in 0..PAGES {
            let page = self.store.read_outgoing(&self.queue, self.cursor).await?;
            if page.is_empty() {
                if self.behind.is_empty() || self.rewound_at.elapsed() > REWIND {
                    (self.cursor, self.rewound_at) = (EntryId::default(), Instant::now());
                }
                let is_needed = self.store.may_be_sharded() || !self.behind.is_empty();
                return Ok(match is_needed {
                    true => Pause::About(self.tick),
                    false => Pause::Idle(RARELY.max(self.tick), None),
                });
            }
            for message in page {
                let (target, before) =
                    (message.target.clone(), std::mem::replace(&mut self.cursor, message.id()));
                if self.behind.contains_key(&target) {
                    continue;
                }
                let delivery =
                    tokio::time::timeout(PATIENCE, self.store.deliver(&self.queue, message));
                if !matches!(delivery.await, Ok(Ok(()))) {
                    let task =
                        catch_up(self.store.clone(), self.queue.clone(), target.clone(), before);
                    self.behind.insert(target, AbortOnDropHandle::new(tokio::spawn(task)));
                }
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
