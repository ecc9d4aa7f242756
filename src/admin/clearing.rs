//! Clearing and deleting queues.

use std::time::Duration;

use super::Admin;
use crate::error::{Error, Result};
use crate::format::text::jobs;
use crate::job::filter::Filter;
use crate::job::name::Queue;
use crate::store::queues::clearing::Cleared;

/// What to do about the jobs that are running when their queue is cleared or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Running {
    /// They go on.
    Leave,
    /// They are cancelled too.
    Cancel,
}

impl Admin {
    /// Cancels the jobs that a queue has now, a few hundred at a time. No job starts meanwhile. Later
    /// jobs, dead jobs and schedules stay. `progress` is told from time to time how many have been cancelled.
    ///
    /// Whoever waits for one of the jobs is told, and their outcomes are kept for a minute.
    pub async fn clear_queue(
        &self,
        queue: &str,
        running: Running,
        progress: impl FnMut(u64),
    ) -> Result<Cleared> {
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        let running = if running == Running::Cancel { "cancel" } else { "leave" };
        let cleared = self.store.clear(&queue, (None, None), running, progress).await?;
        self.deliver_messages(&queue).await;
        Ok(cleared)
    }

    /// Clears a queue, and then deletes all that is left of it: dead jobs, results, schedules, limits
    /// and totals. It fails while a worker serves the queue, and with [`Running::Leave`] while a job counts
    /// as running. Its Redis user needs SCAN and UNLINK.
    pub async fn delete_queue(
        &self,
        queue: &str,
        running: Running,
        progress: impl FnMut(u64),
    ) -> Result<Cleared> {
        let (info, queue) = (self.queue(queue).await?, Queue::new(queue)?);
        if info.counts == Default::default() && !self.store.queues().await?.contains(&queue) {
            return Err(Error::not_found(format!("there is no queue {queue}")));
        }
        if info.workers > 0 {
            return Err(Error::conflict(format!(
                "queue {queue} has live workers, which would create it again. Stop them first, or clear the queue instead"
            )));
        }
        if info.counts.running > 0 && running == Running::Leave {
            return Err(Error::conflict(format!(
                "queue {queue} has {} whose workers have gone silent, and may still be running them. Cancel running jobs to delete it anyway",
                jobs(info.counts.running)
            )));
        }
        self.store.check_right_to_drop(&queue).await?;
        let running = if running == Running::Cancel { "abandoned" } else { "leave" };
        let cleared = self.store.clear(&queue, (None, None), running, progress).await?;
        if cleared.running > 0 {
            self.deliver_messages(&queue).await;
            return Err(Error::conflict(format!(
                "queue {queue} is cleared but not deleted, because {} must first clean up, which needs a worker. Cancel running jobs to delete it anyway",
                jobs(cleared.running)
            )));
        }
        // Other queues have to hear of every child that is cancelled, and of every dead step that is gone.
        self.purge_all_dead(queue.as_str(), &Filter::default(), drop).await?;
        while self.store.run_timers(&queue, &[]).await?.next_in == Some(Duration::ZERO) {}
        self.deliver_all_from(&queue).await?;
        self.store.drop_queue(&queue).await.map(|()| cleared)
    }
}
