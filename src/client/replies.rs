//! A client's own reply stream on one queue, and those who wait on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::store::jobs::wait::Standing;
use crate::store::{Store, reconnect_delays};

/// Redis forgets a waiter for an unknown job after a minute, and a failover can lose any of them.
const RENEW: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);
const FIRST_POLL: Duration = Duration::from_millis(1);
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

    /// Holds replies back. A fast job can end before its enqueue has even learnt its ticket.
    pub async fn pause(&self) -> RwLockReadGuard<'_, ()> {
        self.delivery.read().await
    }

    pub fn expect(self: &Arc<Self>, ticket: String) -> Expected {
        let outcome = self.expected().entry(ticket.clone()).or_default().subscribe();
        Expected { replies: self.clone(), ticket, outcome }
    }

    /// Waits for the id's job with this entry id, or else for its newest. With `expected`, Redis already
    /// knows where to send the outcome.
    pub async fn wait(
        self: Arc<Self>,
        (id, mut entry): (&str, Option<EntryId>),
        mut expected: Option<Expected>,
    ) -> Result<Outcome> {
        let (mut patience, queue) = (RENEW, &self.queue);
        loop {
            if let Some(outcome) = arrival(&mut expected, patience).await {
                return Ok(outcome);
            }
            let pause = self.pause().await;
            let error = match self.store.standing(queue, (id, entry), Some(&self.name)).await {
                Ok(Standing::Ended(outcome)) => {
                    // Its reply has the output even if its result does not.
                    drop(pause);
                    return Ok(arrival(&mut expected, POLL).await.unwrap_or(*outcome));
                }
                Ok(Standing::Unfinished(origin, _)) => {
                    (expected, patience) = (Some(self.expect(origin.to_string())), RENEW);
                    entry = entry.or(Some(origin));
                    continue;
                }
                Ok(Standing::Unknown) => {
                    (expected, patience) = (Some(self.expect(id.to_owned())), RENEW);
                    continue;
                }
                Ok(Standing::Gone) => Error::other(format!(
                    "queue {queue} has no job {id}. If it had one, its result has expired or was not stored, \
                     or a later job has had its id"
                )),
                Err(error) => error,
            };
            drop(pause);
            patience = Duration::ZERO;
            // A job that stores no result may have ended just now, with its reply on the way.
            match arrival(&mut expected, RETRY).await {
                Some(outcome) => return Ok(outcome),
                None if !error.is_transient() => return Err(error),
                None if expected.is_none() => sleep(RETRY).await,
                None => {}
            }
        }
    }

    fn expected(&self) -> MutexGuard<'_, HashMap<String, Slot>> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It ends, and closes its connection, once nobody waits and a read has found nothing.
async fn deliver(replies: Weak<Replies>, store: Store, blocking_reads: Arc<Semaphore>) {
    let (mut after, mut delays) = (EntryId::default(), reconnect_delays());
    let (mut in_use, mut permit, mut gap) = (None, None, FIRST_POLL);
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
                sleep(gap).await;
                gap = (gap * 2).min(POLL);
            }
            continue;
        }
        gap = FIRST_POLL;
        in_use = Some(replies.clone());
        let _no_enqueue_in_flight = replies.delivery.write().await;
        let mut expected = replies.expected();
        for (ticket, outcome) in outcomes {
            if let Some(slot) = expected.remove(&ticket) {
                slot.send_replace(Some(outcome));
            }
        }
    }
}

/// One wait for one job.
pub(super) struct Expected {
    replies: Arc<Replies>,
    ticket: String,
    outcome: watch::Receiver<Option<Outcome>>,
}

async fn arrival(expected: &mut Option<Expected>, patience: Duration) -> Option<Outcome> {
    let outcome = expected.as_mut()?.outcome.wait_for(Option::is_some);
    timeout(patience, outcome).await.ok()?.ok()?.clone()
}

impl Drop for Expected {
    fn drop(&mut self) {
        let mut expected = self.replies.expected();
        // Letting go under the lock makes sure that the last of several waiters sees that it is.
        self.outcome = watch::channel(None).1;
        if expected.get(&self.ticket).is_some_and(Slot::is_closed) {
            expected.remove(&self.ticket);
        }
    }
}
