//! Queues: their counts, limits and holds.

use futures_util::future::join_all;

use super::Admin;
use crate::error::{Error, ErrorKind, Result};
use crate::job::limits::Override;
use crate::job::name::{Queue, label};
use crate::store::jobs::inspect::Counts;
use crate::store::limits::flow::QueueInfo;

const QUEUES_AT_ONCE: usize = 8;
const AUTOSCALER_POLL: std::time::Duration = std::time::Duration::from_secs(5);

impl Counts {
    /// The unfinished jobs that are not running.
    #[cfg(feature = "cli")]
    pub(crate) fn not_started(&self) -> u64 {
        self.waiting + self.held + self.scheduled + self.retrying + self.suspended
    }
}

impl QueueInfo {
    /// What keeps its jobs from starting, in a word or two each.
    #[cfg(feature = "cli")]
    pub(crate) fn flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.paused, "paused"),
            (!self.paused_types.is_empty(), "types paused"),
            (self.throttled_ms > 0, "throttled"),
            (self.breaker_open, "breaker open"),
            (self.workers == 0, "no workers"),
        ];
        flags.into_iter().filter_map(|(applies, flag)| applies.then_some(flag)).collect()
    }

    /// The jobs that could run now, for an autoscaler: those waiting, due and running, within the
    /// queue's limits. While nothing may start, only those that are running. It is at least 1 for 35 seconds
    /// after a job has run, so that a sample between two jobs does not take the last worker away.
    pub fn demand(&self) -> u64 {
        let Counts { waiting, due, running, .. } = self.counts;
        let holding = self.paused || self.throttled_ms > 0 || self.cooldown_ms > 0;
        let allowed = match (holding, self.breaker_open) {
            (true, _) => running,
            // Some worker has to send the probe.
            (false, true) => running.max(1),
            (false, false) => self
                .limits
                .rate
                .map_or(u64::MAX, |rate| running + rate.starts_within(AUTOSCALER_POLL)),
        };
        (waiting + due + running)
            .min(allowed)
            .min(self.limits.most_running().map_or(u64::MAX, u64::from))
            .max(self.is_active.into())
    }
}

fn checked_type(name: &str) -> Result<&str> {
    label(name.as_bytes()).map_err(|why| Error::invalid(format!("the type {why}")))
}

impl Admin {
    /// The queues that a worker, `ackline serve` or an operator has touched, by name. One whose key
    /// holds something other than a stream is left out; [`Admin::doctor`] names it.
    pub async fn queues(&self) -> Result<Vec<QueueInfo>> {
        let read = self.each_queue(|queue| async move { self.queue(queue.as_str()).await }).await?;
        let is_broken = |info: &Result<_>| {
            info.as_ref().is_err_and(|error| error.kind() == ErrorKind::Incompatible)
        };
        read.into_iter().map(|(_, info)| info).filter(|info| !is_broken(info)).collect()
    }

    /// Reads all queues, several at a time.
    pub(super) async fn each_queue<T, F: Future<Output = T>>(
        &self,
        read: impl Fn(Queue) -> F,
    ) -> Result<Vec<(Queue, T)>> {
        let (queues, mut all) = (self.store.queues().await?, Vec::new());
        for some in queues.chunks(QUEUES_AT_ONCE) {
            all.extend(join_all(some.iter().cloned().map(&read)).await);
        }
        Ok(queues.into_iter().zip(all).collect())
    }

    /// Counts a queue's jobs.
    pub async fn counts(&self, queue: &str) -> Result<Counts> {
        let queue = Queue::new(queue)?;
        self.store.diagnose(&queue, self.store.counts(&queue).await).await
    }

    /// One queue. It need not have been used yet.
    pub async fn queue(&self, queue: &str) -> Result<QueueInfo> {
        self.store.queue_info(&Queue::new(queue)?).await
    }

    /// Lets no more of the queue's jobs start. Running ones go on, and producers can still add.
    pub async fn pause(&self, queue: &str) -> Result<()> {
        self.store.set_paused(&Queue::new(queue)?, true).await
    }

    /// Ends a pause, and also a hold by the upstream or the breaker.
    pub async fn resume(&self, queue: &str) -> Result<()> {
        self.store.set_paused(&Queue::new(queue)?, false).await
    }

    /// Lets no more jobs of one type start. Workers set them aside as scheduled or retrying, without a due time.
    pub async fn pause_type(&self, queue: &str, job_type: &str) -> Result<()> {
        self.store.set_type_paused(&Queue::new(queue)?, checked_type(job_type)?, true).await
    }

    /// Puts the jobs of a paused type back, at the end of the queue.
    pub async fn resume_type(&self, queue: &str, job_type: &str) -> Result<()> {
        self.store.set_type_paused(&Queue::new(queue)?, checked_type(job_type)?, false).await
    }

    /// Replaces some of the queue's limits until the overrides are cleared. No running job is stopped.
    pub async fn override_limits(&self, queue: &str, changes: &[Override]) -> Result<()> {
        let queue = Queue::new(queue)?;
        self.check_overrides(&queue, changes).await?;
        let shared: Vec<Override> = changes
            .iter()
            .copied()
            .filter(|change| matches!(change, Override::SharedLimit(_)))
            .collect();
        if !shared.is_empty() {
            let members = self.sharing_with(&queue).await?;
            if members.is_empty() {
                return Err(Error::invalid(format!(
                    "queue {queue} shares no limit; declare one under [shared_limits] first"
                )));
            }
            for member in &members {
                self.store.override_limits(member, &shared).await?;
            }
        }
        self.store.override_limits(&queue, changes).await?;
        self.store.rebalance_all(&queue).await
    }

    pub(super) async fn check_overrides(&self, queue: &Queue, changes: &[Override]) -> Result<()> {
        if let Some((change, why)) = changes.iter().find_map(|it| Some((it, it.fault()?))) {
            return Err(Error::invalid(format!("{}: {why}", change.name())));
        }
        let is_parallel =
            |change: &Override| matches!(change, Override::PerKey(most) if *most != Some(1));
        if changes.iter().any(is_parallel) && self.store.queue_info(queue).await?.declared.ordered {
            return Err(Error::conflict(format!(
                "per_key: {}",
                crate::job::limits::ORDERED_IS_SERIAL
            )));
        }
        Ok(())
    }

    /// Goes back to the declared limits.
    pub async fn clear_overrides(&self, queue: &str) -> Result<()> {
        let queue = Queue::new(queue)?;
        for member in self.sharing_with(&queue).await? {
            self.store.clear_overrides(&member, &[Override::SharedLimit(None)]).await?;
        }
        self.store.clear_overrides(&queue, &Override::ALL).await?;
        self.store.rebalance_all(&queue).await
    }

    async fn sharing_with(&self, queue: &Queue) -> Result<Vec<Queue>> {
        self.store
            .queue_info(queue)
            .await?
            .declared
            .shared
            .map_or(Ok(Vec::new()), |shared| shared.check())
    }
}
