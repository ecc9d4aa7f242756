//! A queue's chores: promoting, reclaiming and pruning. There is no leader, so every process that
//! serves a queue does them.

#[cfg(feature = "cli")]
mod bridge;
mod declare;
#[cfg(feature = "cli")]
mod keeper;
mod scheduler;
mod trouble;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

#[cfg(feature = "cli")]
pub(crate) use self::{
    bridge::Bridge,
    keeper::{Keeper, Survey},
    trouble::redis_errors,
};
#[cfg(feature = "cli")]
pub(crate) use crate::store::bridge::{ResultsHash, Side};
pub(crate) use declare::{Declaration, Declarer};
pub(crate) use scheduler::fire_schedules;
pub(crate) use trouble::Trouble;

use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::exchange::Retention;
use crate::store::upkeep::{Tended, Totals};

const LONGEST_TICK: Duration = Duration::from_secs(1);
const LONGEST_PRUNE_GAP: Duration = Duration::from_secs(15);

/// The totals whose growth is logged, with what to say.
const NOTABLE: [(&str, &str); 7] = [
    ("breaker_opened", "times the breaker held the queue, because its jobs keep failing"),
    (
        "destroyed",
        "jobs were deleted from outside while unfinished; does a producer use MAXLEN, XTRIM or XDEL?",
    ),
    (
        "trimmed",
        "entries were removed from the stream from outside, whether a worker had read them or not",
    ),
    ("dead_pruned", "dead jobs were deleted after dead_ttl"),
    ("results_evicted", "results were deleted early to stay within max_results"),
    ("results_shortened", "results are kept for only 60s, because Redis is over maxmemory"),
    (
        "replies_failed",
        "replies were not sent, because their reply_to names a key that is not a stream",
    ),
];

#[derive(Clone, Copy)]
pub(crate) struct Chores {
    pub lease: Duration,
    pub keep: Retention,
    /// The process runs this queue's jobs, so its retention counts and it stores results.
    pub for_worker: bool,
    pub memory_full: bool,
}

/// The chores of one queue.
pub(crate) struct Upkeep {
    store: Store,
    queue: Queue,
    lease: Duration,
    keep: Retention,
    for_worker: bool,
    totals: Option<Totals>,
    /// Where the visit of the keys has got to.
    key_cursor: Option<String>,
    memory_full: Arc<AtomicBool>,
}

/// A way to talk to a running [`Upkeep`]. It ends when this is dropped.
pub(crate) struct UpkeepHandle {
    due: mpsc::UnboundedSender<Instant>,
    memory_full: Arc<AtomicBool>,
}

impl UpkeepHandle {
    /// Has a job that this process scheduled promoted on time, rather than at the next tick.
    pub fn expect_due(&self, wait: Duration) {
        if wait < LONGEST_TICK {
            _ = self.due.send(Instant::now() + wait);
        }
    }

    pub fn is_memory_full(&self) -> bool {
        self.memory_full.load(Ordering::Relaxed)
    }
}

impl Upkeep {
    pub fn spawn(
        store: Store,
        queue: Queue,
        Chores { lease, keep, for_worker, memory_full }: Chores,
    ) -> UpkeepHandle {
        let (due, due_times) = mpsc::unbounded_channel();
        let memory_full = Arc::new(AtomicBool::new(memory_full));
        let upkeep = Self {
            store,
            queue,
            lease,
            keep,
            for_worker,
            totals: None,
            key_cursor: None,
            memory_full: memory_full.clone(),
        };
        tokio::spawn(upkeep.run(due_times));
        UpkeepHandle { due, memory_full }
    }

    async fn run(mut self, mut due_times: mpsc::UnboundedReceiver<Instant>) {
        let mut trouble = Trouble::new(format!("promote and reclaim on queue {}", self.queue));
        let (mut tend_at, mut prune_at) = (Instant::now(), Instant::now());
        loop {
            let result = tokio::select! {
                due = due_times.recv() => match due {
                    Some(due) => { tend_at = tend_at.min(due); continue }
                    None => return,
                },
                () = sleep_until(tend_at) => self.tend().await.map(|wait| tend_at = Instant::now() + wait),
                () = sleep_until(prune_at) => self.prune().await.map(|wait| prune_at = Instant::now() + wait),
            };
            match result {
                Ok(()) => trouble.succeeded(),
                Err(error) => {
                    let retry_at = Instant::now() + trouble.failed(&error);
                    (tend_at, prune_at) = (tend_at.max(retry_at), prune_at.max(retry_at));
                }
            }
        }
    }

    /// Gives how long to wait before the next time, as does `prune`.
    async fn tend(&mut self) -> Result<Duration> {
        if self.totals.is_none() {
            self.totals = Some(self.store.counts(&self.queue).await?.totals);
        }
        let tended = self.tend_queue(&self.queue).await?;
        // A dead worker's jobs fill a shared limit, and their own queue may have no worker left.
        for sibling in tended.siblings.iter().filter(|_| self.for_worker) {
            self.tend_queue(sibling).await?;
        }
        if self.for_worker {
            self.memory_full
                .store(self.store.is_memory_full(&self.queue).await?, Ordering::Relaxed);
        }
        if self.store.carry_follow_ups(&self.queue).await? {
            return Ok(Duration::ZERO);
        }
        let tick = (self.lease / 8).min(LONGEST_TICK);
        Ok(tended.again_in.map_or(tick, |wait| wait.min(tick)))
    }

    async fn tend_queue(&self, queue: &Queue) -> Result<Tended> {
        let tended = self.store.tend(queue, self.lease).await?;
        for (entry, worker) in &tended.reclaimed {
            tracing::warn!(%queue, %entry, worker, "reclaimed a job whose worker stopped renewing its lease");
        }
        if tended.promoted > 0 {
            tracing::debug!(%queue, count = tended.promoted, "scheduled jobs are due");
        }
        Ok(tended)
    }

    async fn prune(&mut self) -> Result<Duration> {
        let before = match self.totals.clone() {
            Some(totals) => totals,
            None => self.store.counts(&self.queue).await?.totals,
        };
        let (more, has_keys, totals) =
            self.store.prune(&self.queue, self.keep, self.for_worker).await?;
        if more {
            self.totals = Some(before);
            return Ok(Duration::ZERO);
        }
        self.store.register(&self.queue).await?;
        if has_keys {
            self.key_cursor = self.store.rebalance(&self.queue, self.key_cursor.take()).await?;
        }
        for (name, meaning) in NOTABLE {
            let growth =
                totals.get(name).unwrap_or(&0).saturating_sub(*before.get(name).unwrap_or(&0));
            if growth > 0 {
                tracing::warn!(queue = %self.queue, "{growth} {meaning}");
            }
        }
        self.totals = Some(totals);
        // The jitter keeps workers that started together from pruning together for ever.
        Ok((self.lease * 2).min(LONGEST_PRUNE_GAP).mul_f64(0.9 + fastrand::f64() / 5.0))
    }
}
