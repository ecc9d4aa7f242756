//! The services that one queue needs.

use std::time::Duration;

use super::lookout::Lookout;
use super::pruner::Pruner;
use super::reclaimer::Reclaimer;
use super::relay::Relay;
use super::runner::{Nudge, Post, ServiceRunner, TICK};
use super::scheduler::Scheduler;
use super::timers::Timers;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::retention::prune::Retention;

#[derive(Clone, Copy)]
pub(crate) struct MaintenanceTasks {
    pub lease: Duration,
    pub poll_interval: Duration,
    pub keep: Retention,
    /// The process runs this queue's jobs, so its retention counts.
    pub for_worker: bool,
}

/// A way to tell a queue's services of work that this process has made for them.
pub(crate) struct QueueMaintenance {
    timers: Nudge,
    pruner: Nudge,
    relay: Nudge,
    tick: Duration,
    pub(super) post: Post,
}

impl MaintenanceTasks {
    pub fn start(
        self,
        runner: &mut ServiceRunner,
        (store, lookout): (&Store, &Lookout),
        queue: &Queue,
    ) -> QueueMaintenance {
        let Self { lease, poll_interval: tick, keep, for_worker } = self;
        let is_slowed = tick > TICK;
        let delay = Duration::from_millis(lookout.add(queue) as u64);
        let post = Post { queue: queue.clone(), lookout: lookout.clone(), delay };
        let (store, queue) = (|| store.clone(), || queue.clone());
        runner.start_at(
            Some(post.clone()),
            Reclaimer {
                store: store(),
                queue: queue(),
                lease,
                rest: if is_slowed && for_worker { tick } else { Duration::ZERO },
                covers_siblings: for_worker,
            },
        );
        let relay = runner.start_at(Some(post.clone()), Relay::new(store(), queue(), tick));
        let timers = runner.start_at(
            Some(post.clone()),
            Timers {
                store: store(),
                queue: queue(),
                tick: self.timer_tick(),
                answers: Vec::new(),
                relay: relay.clone(),
            },
        );
        runner.start_at(Some(post.clone()), Scheduler { store: store(), queue: queue(), tick });
        let pruner = Pruner {
            store: store(),
            queue: queue(),
            lease,
            keep,
            for_worker,
            totals: None,
            key_cursor: None,
        };
        QueueMaintenance {
            pruner: runner.start_at(Some(post.clone()), pruner),
            tick,
            timers,
            relay,
            post,
        }
    }

    pub fn start_lookout(self, runner: &mut ServiceRunner, store: &Store) -> Lookout {
        let lookout = Lookout::new(store, self.timer_tick());
        runner.start(lookout.clone());
        lookout
    }

    fn timer_tick(self) -> Duration {
        let Self { lease, poll_interval: tick, .. } = self;
        if tick > TICK { tick } else { (lease / 8).min(tick) }
    }
}

impl QueueMaintenance {
    pub fn run_timers_in(&self, wait: Duration) {
        if wait < self.tick {
            self.timers.within(wait);
        }
    }

    /// The queue has had a job, so its services stop resting.
    pub fn rouse(&self) {
        self.post.lookout.rouse(&self.post.queue);
    }

    pub fn relay_messages(&self) {
        self.relay.within(Duration::ZERO);
    }

    /// Large outputs may have filled Redis, and producers are refused until some are dropped.
    pub fn prune_soon(&self) {
        self.pruner.within(TICK);
    }
}
