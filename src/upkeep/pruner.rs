//! Deletes what has outlived its retention, and logs what has happened to a queue from outside.

use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::retention::prune::Retention;
use crate::store::retention::prune::{Pruned, Totals};

const LONGEST_GAP: Duration = Duration::from_secs(16);

/// The totals whose growth is logged, with what to say.
const NOTABLE: [(&str, &str); 8] = [
    ("breaker_opened", "times the circuit breaker paused the queue, because its jobs keep failing"),
    (
        "destroyed",
        "jobs were deleted from outside while unfinished; does a producer use MAXLEN, XTRIM or XDEL?",
    ),
    (
        "trimmed",
        "entries were removed from the stream from outside, whether a worker had read them or not",
    ),
    ("dead_pruned", "dead jobs were deleted after dead_ttl"),
    ("results_evicted", "results were deleted early for max_results or maxmemory"),
    ("results_shortened", "results are kept for only 60s, because Redis is over maxmemory"),
    ("outputs_dropped", "outcomes have lost their output, for output_memory or maxmemory"),
    (
        "replies_failed",
        "replies were not sent, because their reply_to names a key that is not a stream",
    ),
];

pub(super) struct Pruner {
    pub store: Store,
    pub queue: Queue,
    pub lease: Duration,
    pub keep: Retention,
    pub for_worker: bool,
    /// As they were last logged.
    pub totals: Option<Totals>,
    /// Where the visit of the keys has got to.
    pub key_cursor: Option<String>,
}

impl Service for Pruner {
    fn activity(&self) -> String {
        format!("prune queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let Self { store, queue, .. } = self;
        let before = match &mut self.totals {
            Some(totals) => totals,
            None => self.totals.insert(store.counts(queue).await?.totals),
        };
        let gap = (self.lease * 2).min(LONGEST_GAP);
        let Some(Pruned { has_more, has_keys, totals }) =
            store.prune(queue, self.keep, self.for_worker).await?
        else {
            return Ok(Pause::About(gap));
        };
        if has_more {
            return Ok(Pause::NONE);
        }
        for (name, meaning) in NOTABLE {
            let growth =
                totals.get(name).unwrap_or(&0).saturating_sub(*before.get(name).unwrap_or(&0));
            if growth > 0 {
                tracing::warn!(%queue, "{growth} {meaning}");
            }
        }
        let is_idle = *before == totals && !has_keys;
        *before = totals;
        if has_keys {
            self.key_cursor = store.rebalance(queue, self.key_cursor.take()).await?;
        }
        store.register(queue).await?;
        Ok(if is_idle { Pause::Idle(gap, None) } else { Pause::About(gap) })
    }
}
