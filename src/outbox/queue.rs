//! Relays the rows of one queue.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};

use super::job::job_of;
use super::table::Table;
use crate::error::Result;
use crate::format::text::quoted;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::jobs::enqueue::Terms;
use crate::upkeep::RetryBackoff;

/// Where the rows go whose queue's name is not valid.
const DEAD_END: &str = "ackline.outbox";
/// A queue's task ends when it has had no rows for this long.
const IDLE: Duration = Duration::from_secs(15);
/// For how long a relay leaves a queue to another that is quicker.
const STAND_BY: Duration = Duration::from_millis(250);
/// So many queues have a batch in memory at once.
const BATCHES: usize = 16;

/// What the queues of one relay have in common.
pub(super) struct Shared {
    pub table: Table,
    pub store: Store,
    terms: Terms,
    batches: Semaphore,
    /// The last error of each queue that is stuck.
    errors: Mutex<BTreeMap<Vec<u8>, String>>,
}

impl Shared {
    pub fn new(table: Table, store: Store, terms: Terms) -> Self {
        Self { table, store, terms, batches: Semaphore::new(BATCHES), errors: Mutex::default() }
    }

    pub fn errors(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, String>> {
        self.errors.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What to do after a batch.
enum Then {
    GoOn,
    Wait,
    StandBy,
}

pub(super) struct QueueRelay {
    shared: Arc<Shared>,
    /// As the rows have it.
    name: Vec<u8>,
    queue: Queue,
    /// What is wrong with that name.
    fault: Option<String>,
    /// From Redis's last reply, which was before the rows are read (`relay.lua`).
    version: Option<String>,
}

impl QueueRelay {
    pub fn new(shared: Arc<Shared>, name: Vec<u8>) -> Self {
        let (queue, fault) = match Queue::new(&String::from_utf8_lossy(&name)) {
            Ok(queue) => (queue, None),
            Err(error) => {
                (Queue::new(DEAD_END).expect("it is a valid name"), Some(error.to_string()))
            }
        };
        Self { shared, name, queue, fault, version: None }
    }

    /// `has_rows` is notified whenever there may be more.
    pub async fn run(mut self, has_rows: Arc<Notify>) {
        let mut backoff =
            RetryBackoff::new(format!("relay the rows of queue {}", quoted(&self.name)));
        loop {
            let then = self.relay_batch().await;
            match &then {
                Ok(_) => self.shared.errors().remove(&self.name),
                Err(error) => self
                    .shared
                    .errors()
                    .insert(self.name.clone(), format!("queue {}: {error}", self.queue)),
            };
            match then.inspect(|_| backoff.succeeded()) {
                Ok(Then::GoOn) => {}
                Ok(Then::StandBy) => sleep(STAND_BY).await,
                Ok(Then::Wait) if timeout(IDLE, has_rows.notified()).await.is_ok() => {}
                Ok(Then::Wait) => return,
                Err(error) => sleep(backoff.failed(&error)).await,
            }
        }
    }

    async fn relay_batch(&mut self) -> Result<Then> {
        let Shared { table, store, terms, batches, .. } = &*self.shared;
        // A queue whose last call has failed takes no room from the others until Redis answers for it.
        let version = match self.version.take() {
            Some(version) => version,
            None => {
                store.register(&self.queue).await?;
                store.relay(&self.queue, None, &[], &[], &Terms::default()).await?.version
            }
        };
        let _room = batches.acquire().await;
        let batch = table.read(&self.name).await?;
        let then = if batch.has_more { Then::GoOn } else { Then::Wait };
        if batch.waiting.is_empty() && batch.relayed.is_empty() {
            self.version = Some(version);
            return Ok(then);
        }
        let added = Vec::from_iter(batch.waiting.iter().map(|row| row.id));
        let bad_queue = self.fault.as_deref().map(|fault| (&self.name[..], fault));
        let jobs = Vec::from_iter(batch.waiting.into_iter().map(|row| job_of(row, bad_queue)));
        let receipts = Vec::from_iter(batch.relayed.iter().map(|id| id.receipt()));
        let reply = store.relay(&self.queue, Some(&version), &jobs, &receipts, terms).await?;
        let Some(new) = reply.added else {
            self.version = Some(reply.version);
            return Ok(Then::GoOn);
        };
        for (id, error) in reply.dead {
            tracing::error!(queue = %self.queue, id, error, "job is dead");
        }
        table.settle(&self.name, &added, &batch.relayed).await?;
        self.version = Some(reply.version);
        Ok(if new == 0 && !jobs.is_empty() { Then::StandBy } else { then })
    }
}
