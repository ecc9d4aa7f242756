//! Takes back the jobs of workers that have stopped renewing their leases.

use std::time::Duration;

use super::runner::{Pause, Service, TICK};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::queues::signs::Sign;
use crate::store::workers::reclaim::{Reclaimed, Urgency};

pub(super) struct Reclaimer {
    pub store: Store,
    pub queue: Queue,
    pub lease: Duration,
    /// The least wait while no lease is in doubt. It may be long only where heartbeats keep the queue's pulse.
    pub rest: Duration,
    /// A dead worker's jobs fill a shared limit, and their own queue may have no worker left.
    pub covers_siblings: bool,
}

impl Reclaimer {
    async fn reclaim(&self, queue: &Queue) -> Result<Reclaimed> {
        let reclaimed = self.store.reclaim(queue, self.lease).await?;
        for (entry, worker) in &reclaimed.jobs {
            tracing::warn!(%queue, %entry, worker, "reclaimed a job whose worker stopped renewing its lease");
        }
        if let Some(duplicates) = &reclaimed.duplicates {
            duplicates.log(queue);
        }
        Ok(reclaimed)
    }
}

impl Service for Reclaimer {
    fn activity(&self) -> String {
        format!("reclaim jobs on queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let Reclaimed { mut urgency, siblings, .. } = self.reclaim(&self.queue).await?;
        for sibling in siblings.iter().filter(|_| self.covers_siblings) {
            match self.reclaim(sibling).await {
                Ok(theirs) => urgency = urgency.max(theirs.urgency),
                Err(error) => tracing::debug!(queue = %sibling, "cannot reclaim jobs: {error}"),
            }
        }
        let tick = (self.lease / 8).min(TICK);
        Ok(match urgency {
            Urgency::Now => Pause::NONE,
            Urgency::Soon => Pause::About(tick),
            Urgency::Idle if siblings.is_empty() => {
                Pause::Idle((3 * tick).max(self.rest), Some(Sign::Entries))
            }
            // Under half a lease, which would be a gap in the queue's pulse.
            Urgency::Idle | Urgency::Calm => Pause::About((3 * tick).max(self.rest)),
        })
    }
}
