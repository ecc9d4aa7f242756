//! Finds every queue and runs its maintenance, for a process that runs no jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::backoff::RetryBackoff;
use super::declare::{Declaration, Declarations};
use super::lookout::Lookout;
use super::runner::ServiceRunner;
use super::sorter::Sorter;
use super::tasks::MaintenanceTasks;
use crate::error::{ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::queues::discover::Sighting;
use crate::store::retention::prune::Retention;
use crate::store::workers::exchange::Consumer;

/// Any producer can make a queue, so the number that are maintained has a bound.
const MAX_QUEUES: usize = 1000;
const MAX_NEAR_MISSES: usize = 100;
/// A look at all keys costs Redis about a millisecond for each page, and takes a twentieth of its time.
const PAGE_GAP: Duration = Duration::from_millis(20);
/// The least and the most, whatever the poll interval.
const PASS_GAP: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(10));
/// So many of the named queues are waited on, each with a connection of its own. The others are polled.
const MAX_WATCHED: usize = 16;

pub(crate) struct MaintenanceRunner {
    pub store: Store,
    /// The queues that the configuration names.
    pub named: Vec<Queue>,
    pub declarations: Vec<Declaration>,
    pub declares_schedules: bool,
    /// What it is called in a consumer group.
    pub name: Arc<str>,
    pub lease: Duration,
    pub poll_interval: Duration,
    pub max_payload: usize,
    /// For queues that no worker has served yet.
    pub keep: Retention,
}

/// What a [`MaintenanceRunner`] has found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    /// The named ones first.
    pub queues: Vec<Queue>,
    pub near_misses: BTreeMap<String, u64>,
    pub reaches_redis: bool,
    /// When its loop last came round.
    pub turned_at: Option<Instant>,
}

impl MaintenanceRunner {
    /// Ends only on an error that waiting cannot mend.
    pub async fn run(self, survey: watch::Sender<Survey>) -> Result<std::convert::Infallible> {
        let link = self.store.dedicated();
        let declarations = Declarations {
            all: self.declarations.clone(),
            has_all_schedules: self.declares_schedules,
            served: self.named.clone().into(),
            ttl: self.lease,
        };
        let declarers =
            RetryBackoff::wait_for_redis(async || declarations.start(&link).await).await?;
        tracing::info!(redis = self.store.address(), "serve started");
        let (lease, poll_interval, keep) = (self.lease, self.poll_interval, self.keep);
        let tasks = MaintenanceTasks { lease, poll_interval, keep, for_worker: false };
        let mut common = ServiceRunner::default();
        let mut round = Round {
            tasks,
            lookout: tasks.start_lookout(&mut common, &link),
            name: self.name.clone(),
            max_payload: self.max_payload,
            services: BTreeMap::new(),
            named: self.named.clone(),
            maintenance_link: link.dedicated_or_shared(),
            scanning: false,
            seen: Sighting::default(),
            survey,
        };
        for declarer in declarers {
            declarer.keep_in_force(&mut common, &round.maintenance_link);
        }
        round.maintain(self.named.clone());
        let mut backoff = RetryBackoff::new("look for queues");
        loop {
            let result = round.step(&link).await;
            round.survey.send_modify(|survey| {
                (survey.reaches_redis, survey.turned_at) = (result.is_ok(), Some(Instant::now()))
            });
            match result {
                Err(error) if error.kind() == ErrorKind::Incompatible => return Err(error),
                other => sleep(backoff.after(other)).await,
            }
        }
    }
}

struct Round {
    tasks: MaintenanceTasks,
    lookout: Lookout,
    name: Arc<str>,
    max_payload: usize,
    services: BTreeMap<Queue, ServiceRunner>,
    named: Vec<Queue>,
    /// One connection for all the queues.
    maintenance_link: Store,
    scanning: bool,
    seen: Sighting,
    survey: watch::Sender<Survey>,
}

impl Round {
    /// Gives how long to wait before the next step.
    async fn step(&mut self, link: &Store) -> Result<Duration> {
        if !self.scanning {
            link.raise_layout().await?;
            let registered = link.queues().await?;
            self.forget_deleted(link, &registered).await;
            self.maintain(registered);
        }
        self.scanning = link.sight(&mut self.seen).await?;
        let found = std::mem::take(&mut self.seen.queues);
        self.maintain(found);
        self.seen.near_misses.truncate(MAX_NEAR_MISSES);
        if self.scanning {
            return Ok(PAGE_GAP);
        }
        let near_misses = BTreeMap::from_iter(self.seen.near_misses.drain(..));
        for (key, entries) in near_misses
            .iter()
            .filter(|(key, _)| !self.survey.borrow().near_misses.contains_key(*key))
        {
            let example = link.keys.global("{QUEUE}");
            tracing::warn!(
                key,
                entries,
                "no worker will read this stream; a queue's key is {example}, with the braces and nothing before it"
            );
        }
        self.survey.send_modify(|survey| survey.near_misses = near_misses);
        Ok(self.tasks.poll_interval.clamp(PASS_GAP.0, PASS_GAP.1))
    }

    /// `registered` is in order.
    async fn forget_deleted(&mut self, link: &Store, registered: &[Queue]) {
        let is_missing = |queue: &&Queue| {
            registered.binary_search(queue).is_err() && !self.named.contains(queue)
        };
        for queue in Vec::from_iter(self.services.keys().filter(is_missing).cloned()) {
            if link.is_deleted(&queue).await.unwrap_or(false) {
                tracing::info!(%queue, "a queue has been deleted");
                self.services.remove(&queue);
                self.lookout.remove(&queue);
                self.survey.send_modify(|survey| survey.queues.retain(|known| *known != queue));
            }
        }
    }

    fn maintain(&mut self, queues: Vec<Queue>) {
        for queue in queues {
            if self.services.len() == MAX_QUEUES || self.services.contains_key(&queue) {
                continue;
            }
            tracing::info!(%queue, "running maintenance for a queue");
            let is_watched = self.services.len() < MAX_WATCHED && self.named.contains(&queue);
            let services = self.services.entry(queue.clone()).or_default();
            let maintenance =
                self.tasks.start(services, (&self.maintenance_link, &self.lookout), &queue);
            let consumer = Consumer {
                name: self.name.clone(),
                queue: queue.clone(),
                serves: Arc::default(),
                expects_limits: false,
                max_payload: self.max_payload,
                keep: self.tasks.keep,
            };
            services.start_at(
                Some(maintenance.post),
                Sorter::new(
                    self.maintenance_link.clone(),
                    consumer,
                    is_watched,
                    self.tasks.poll_interval,
                ),
            );
            self.survey.send_modify(|survey| survey.queues.push(queue));
            if self.services.len() == MAX_QUEUES {
                tracing::warn!(
                    "{MAX_QUEUES} queues are maintained, which is the limit; any more are left to their workers"
                );
            }
        }
    }
}
