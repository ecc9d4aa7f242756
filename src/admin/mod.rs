//! The operator's API. The command line is built on it.

mod job_info;
mod queues;
mod schedules;

use serde::Serialize;

pub use job_info::JobInfo;
pub use queues::QueueInfo;
pub use schedules::ScheduleInfo;

use crate::client::{Client, check_id};
use crate::error::{Error, Result};
use crate::job::name::{EntryId, Queue};
use crate::store::dead::{Action, Affected};
use crate::store::inspect::{BatchInfo, Counts};
use crate::store::migrate::Migration;
use crate::store::steer::Cancellation;
use crate::store::{Redis, Store};

/// Looks at jobs and queues, and mends them. Clones share their connections.
#[derive(Clone)]
pub struct Admin {
    store: Store,
}

/// Some of a queue's dead jobs, newest first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeadPage {
    /// The jobs.
    pub jobs: Vec<JobInfo>,
    /// The cursor for the next page, if there may be one.
    pub next: Option<String>,
}

impl From<&Client> for Admin {
    fn from(client: &Client) -> Self {
        Self { store: client.store.clone() }
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Admin").field("redis", &self.store.address()).finish()
    }
}

impl Admin {
    /// Connects, and fails at once if Redis cannot be used.
    pub async fn connect(redis: impl Into<Redis>) -> Result<Self> {
        Ok(Self::from(&Client::connect(redis).await?))
    }

    /// For a process that has to start while Redis is down.
    #[cfg(feature = "cli")]
    pub(crate) fn unchecked(redis: &Redis) -> Result<Self> {
        Ok(Self { store: Store::new(redis)? })
    }

    /// Finds a job. An id that came with a raw XADD is unknown until a worker reaches that entry.
    pub async fn job(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        check_id(id)?;
        let queue = Queue::new(queue)?;
        let found = self.store.diagnose(&queue, self.store.inspect(&queue, id).await).await?;
        if found.is_none() {
            self.store.check_queue(&queue).await?;
        }
        Ok(found.map(JobInfo::from))
    }

    /// Cancels a job in any unfinished state.
    pub async fn cancel(&self, queue: &str, id: &str) -> Result<Cancellation> {
        check_id(id)?;
        let queue = Queue::new(queue)?;
        self.store.diagnose(&queue, self.store.cancel(&queue, id).await).await
    }

    /// Makes a scheduled or retrying job due now. Gives false if the job is in neither state.
    pub async fn retry_now(&self, queue: &str, id: &str) -> Result<bool> {
        check_id(id)?;
        self.store.hasten(&Queue::new(queue)?, id).await
    }

    /// Finds a batch. It is unknown until a worker reaches its first job, and is forgotten
    /// `dedup_ttl` after it is complete.
    pub async fn batch(&self, queue: &str, name: &str) -> Result<Option<BatchInfo>> {
        self.store.batch(&Queue::new(queue)?, name).await
    }

    /// Counts a queue's jobs.
    pub async fn counts(&self, queue: &str) -> Result<Counts> {
        let queue = Queue::new(queue)?;
        self.store.diagnose(&queue, self.store.counts(&queue).await).await
    }

    /// Lists up to `limit` dead jobs. `cursor` is the `next` of the page before.
    pub async fn dead_jobs(
        &self,
        queue: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<DeadPage> {
        let queue = Queue::new(queue)?;
        let read = |cursor: &str| {
            EntryId::parse(cursor.as_bytes())
                .ok_or_else(|| Error::invalid(format!("{cursor:?} is not a cursor")))
        };
        self.store.check_queue(&queue).await?;
        let dead = self.store.list_dead(&queue, cursor.map(read).transpose()?, limit).await?;
        let next = dead.last().filter(|_| dead.len() == limit).map(|last| last.at.to_string());
        Ok(DeadPage { jobs: dead.into_iter().map(JobInfo::from).collect(), next })
    }

    /// Runs dead jobs again, with their attempts, crashes and expiry reset.
    pub async fn retry_dead(&self, queue: &str, ids: &[impl AsRef<str>]) -> Result<Affected> {
        self.revive_each(queue, Action::Replay, ids).await
    }

    /// Runs again all the jobs that are dead now.
    pub async fn retry_all_dead(&self, queue: &str) -> Result<Affected> {
        self.revive(queue, Action::Replay, None).await
    }

    /// Deletes dead jobs for good.
    pub async fn purge_dead(&self, queue: &str, ids: &[impl AsRef<str>]) -> Result<Affected> {
        self.revive_each(queue, Action::Purge, ids).await
    }

    /// Deletes for good all the jobs that are dead now.
    pub async fn purge_all_dead(&self, queue: &str) -> Result<Affected> {
        self.revive(queue, Action::Purge, None).await
    }

    /// Brings the layout of the data in Redis up to date. Workers do this when they start.
    pub async fn migrate(&self) -> Result<Migration> {
        self.store.migrate().await
    }

    async fn revive(&self, queue: &str, action: Action, id: Option<&str>) -> Result<Affected> {
        let queue = Queue::new(queue)?;
        self.store.diagnose(&queue, self.store.revive(&queue, action, id).await).await
    }

    async fn revive_each(
        &self,
        queue: &str,
        action: Action,
        ids: &[impl AsRef<str>],
    ) -> Result<Affected> {
        ids.iter().try_for_each(|id| check_id(id.as_ref()))?;
        let mut total = Affected::default();
        for id in ids.iter().map(AsRef::as_ref) {
            let affected = self.revive(queue, action, Some(id)).await?;
            if affected == Affected::default() {
                total.skipped.push((id.to_owned(), "there is no such dead job".to_owned()));
            }
            total.count += affected.count;
            total.skipped.extend(affected.skipped);
        }
        Ok(total)
    }
}
