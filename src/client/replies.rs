//! A client's own reply stream on one queue, and those who wait on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::store::jobs::wait::Waited;
use crate::store::{Store, reconnect_delays};

/// Redis forgets a waiter for an unknown job after a minute, and a failover can lose any of them.
const RENEW: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(100);

type Slot = watch::Sender<Option<Outcome>>;

pub(super) struct Replies {
    pub name: String,
    store: Store,
    queue: Queue,
    expected: Mutex<HashMap<String, Slot>>,
    delivery: RwLock<()>,
}

impl Replies {
    pub fn listen(store: &Store, queue: &Queue, blocking_reads: Arc<Semaphore>) -> Arc<Self> {
        let replies = Arc::new(Self {
            name: format!("client-{:032x}", fastrand::u128(..)),
            store: store.clone(),
            queue: queue.clone(),
            expected: Mutex::default(),
            delivery: RwLock::new(()),
        });
        tokio::spawn(deliver(Arc::downgrade(&replies), store.clone(), blocking_reads));
        replies
    }

    /// Holds replies back. A fast job can end before its enqueue has even learnt its id.
    pub async fn pause(&self) -> RwLockReadGuard<'_, ()> {
        self.delivery.read().await
    }

    pub fn expect(self: &Arc<Self>, id: String) -> Expected {
        let outcome = self.expected().entry(id.clone()).or_default().subscribe();
        Expected { replies: self.clone(), id, outcome }
    }

    fn expected(&self) -> MutexGuard<'_, HashMap<String, Slot>> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It ends, and closes its connection, once nobody waits and a read has found nothing.
async fn deliver(replies: Weak<Replies>, store: Store, blocking_reads: Arc<Semaphore>) {
    let (mut after, mut delays) = (EntryId::default(), reconnect_delays());
    let (mut in_use, mut permit) = (None, None);
    let (own, shared) = (store.dedicated(), store.unchecked());
    while let Some(replies) = replies.upgrade() {
        in_use.take();
        permit = permit.or_else(|| blocking_reads.try_acquire().ok());
        let (link, blocks) = if permit.is_some() { (&own, true) } else { (&shared, false) };
        let Ok(outcomes) =
            link.read_replies(&replies.queue, &replies.name, &mut after, blocks).await
        else {
            sleep(delays.next().unwrap_or(RETRY)).await;
            continue;
        };
        delays = reconnect_delays();
        if outcomes.is_empty() {
            if !blocks {
                sleep(POLL).await;
            }
            continue;
        }
        in_use = Some(replies.clone());
        let _no_enqueue_in_flight = replies.delivery.write().await;
        let mut expected = replies.expected();
        for outcome in outcomes {
            if let Some(slot) = expected.remove(&outcome.id) {
                slot.send_replace(Some(outcome));
            }
        }
    }
}

/// One wait for one job.
pub(super) struct Expected {
    replies: Arc<Replies>,
    id: String,
    outcome: watch::Receiver<Option<Outcome>>,
}

impl Expected {
    /// `registered` says that Redis already knows where to send the outcome.
    pub async fn wait(mut self, registered: bool) -> Result<Outcome> {
        let mut unread_to = EntryId::default().to_string();
        let mut patience = if registered { RENEW } else { Duration::ZERO };
        loop {
            if let Some(outcome) = self.arrival(patience).await {
                return Ok(outcome);
            }
            let Replies { store, queue, name, .. } = &*self.replies;
            patience = match store
                .diagnose(queue, store.await_outcome(queue, &self.id, name, &unread_to).await)
                .await
            {
                Ok(Waited::Ended(outcome)) => return Ok(*outcome),
                Ok(Waited::Registered(mark)) => {
                    unread_to = mark;
                    RENEW
                }
                Err(error) if error.is_transient() => RETRY,
                // A job that stores no result may have ended just now, with its reply on the way.
                Err(error) => return self.arrival(patience.min(RETRY)).await.ok_or(error),
            };
        }
    }

    async fn arrival(&mut self, patience: Duration) -> Option<Outcome> {
        if patience.is_zero() {
            return None;
        }
        timeout(patience, self.outcome.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        let mut expected = self.replies.expected();
        // Letting go under the lock makes sure that the last of several waiters sees that it is.
        self.outcome = watch::channel(None).1;
        if expected.get(&self.id).is_some_and(Slot::is_closed) {
            expected.remove(&self.id);
        }
    }
}
