//! Keeps what a process's configuration says about a queue in force in Redis.

use std::sync::Arc;
use std::time::Duration;

use super::runner::{Pause, Service, ServiceRunner, TICK};
use super::scheduler::Scheduler;
use crate::error::{Error, Result};
use crate::format::time::millis;
use crate::job::limits::Limits;
use crate::job::name::Queue;
use crate::job::schedule::Plan;
use crate::store::Store;
use crate::store::connection::router::Topology;
use crate::store::limits::flow::{Declared, Presence};
use crate::store::schedules::schedule::Plans;

/// What is `None` is left as it is in Redis.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub queue: Queue,
    pub limits: Option<Limits>,
    pub schedules: Option<Vec<Plan>>,
}

impl Declaration {
    /// The declaration about `queue` in a list, which is added if there is none.
    pub fn of(all: &mut Vec<Self>, queue: Queue) -> &mut Self {
        let index =
            all.iter().position(|declaration| declaration.queue == queue).unwrap_or_else(|| {
                all.push(Self { queue, limits: None, schedules: None });
                all.len() - 1
            });
        &mut all[index]
    }

    pub fn sets_limits_of(&self, queue: &Queue) -> bool {
        self.queue == *queue
            && self.limits.as_ref().is_some_and(|limits| *limits != Limits::default())
    }
}

/// All that one process declares.
pub(crate) struct Declarations {
    pub all: Vec<Declaration>,
    /// They hold all of its application's schedules.
    pub has_all_schedules: bool,
    /// The queues that it runs maintenance for.
    pub served: Arc<[Queue]>,
    /// For how long it counts as alive.
    pub ttl: Duration,
}

impl Declarations {
    /// What a process does first: checks the server, migrates, and declares.
    pub async fn start(&self, store: &Store) -> Result<Vec<Declarer>> {
        self.check_server(store).await?;
        let migration = store.raise_layout().await?;
        if migration.from != migration.to {
            tracing::info!(
                from = migration.from,
                to = migration.to,
                "set up or migrated Ackline's data in Redis"
            );
        }
        let mut all = self.all.clone();
        // It also declares that there are no schedules on the queues where an earlier configuration of
        // these workers had some. Another application's schedules are left alone.
        for queue in if self.has_all_schedules { store.queues().await? } else { Vec::new() } {
            if store.owns_schedules(&queue, &self.served).await? {
                Declaration::of(&mut all, queue).schedules.get_or_insert_default();
            }
        }
        let mut declarers = Vec::new();
        for Declaration { queue, limits, schedules } in all {
            let mut declarer = Declarer {
                store: store.clone(),
                schedules: schedules.map(Plans::new),
                served: self.served.clone(),
                ttl: self.ttl,
                outranked: Vec::new(),
                queue,
                limits,
            };
            declarer.declare(true).await?;
            declarers.push(declarer);
        }
        Ok(declarers)
    }

    async fn check_server(&self, store: &Store) -> Result<()> {
        store.check_server().await?;
        store.check_commands().await?;
        let topology = store.topology().await?;
        let mut sharing =
            self.all.iter().filter_map(|declaration| declaration.limits.as_ref()?.shared.as_ref());
        match (sharing.find(|shared| shared.queues.len() > 1), topology) {
            (Some(shared), Topology::Sharded) => {
                return Err(Error::invalid(format!(
                    "the limit {} spans several queues, and on Redis Cluster, or shards behind a proxy, those are in different slots. Give each queue its own limit",
                    shared.name
                )));
            }
            (Some(shared), Topology::Unknown) => tracing::warn!(
                "the limit {} spans several queues, so it holds only while this Redis is one shard, which Ackline cannot confirm",
                shared.name
            ),
            _ => {}
        }
        // Managed servers may bar INFO.
        for server in store.server_info().await.iter() {
            for risk in [server.eviction(), server.persistence()] {
                if let Some(fix) = risk.fix {
                    tracing::warn!("{} {fix}", risk.message);
                }
            }
        }
        Ok(())
    }
}

/// Repeats one queue's declaration, which shows that the process is alive and restores what Redis has lost.
pub(crate) struct Declarer {
    store: Store,
    queue: Queue,
    limits: Option<Limits>,
    schedules: Option<Plans>,
    served: Arc<[Queue]>,
    ttl: Duration,
    /// The topics on which a newer configuration is in force.
    outranked: Vec<&'static str>,
}

impl Declarer {
    /// It also fires the schedules of a queue that the process does not serve.
    pub fn keep_in_force(self, runner: &mut ServiceRunner, store: &Store) {
        if self.schedules.is_some() && !self.served.contains(&self.queue) {
            runner.start(Scheduler { store: store.clone(), queue: self.queue.clone(), tick: TICK });
        }
        runner.start(Self { store: store.clone(), ..self });
    }

    async fn declare(&mut self, starting: bool) -> Result<()> {
        let presence = Presence { ttl: millis(self.ttl), starting };
        if let Some(limits) = &self.limits {
            let declared = self.store.declare_limits(&self.queue, limits, presence).await?;
            if declared == Declared::Installed {
                self.store.rebalance_all(&self.queue).await?;
            }
            self.note("limits", declared).await?;
        }
        if let Some(plans) = &self.schedules {
            let declared =
                self.store.declare_schedules(&self.queue, plans, &self.served, presence).await?;
            self.note("schedules", declared).await?;
        }
        Ok(())
    }

    async fn note(&mut self, topic: &'static str, declared: Declared) -> Result<()> {
        let queue = &self.queue;
        if declared == Declared::Ignored && !self.outranked.contains(&topic) {
            tracing::warn!(%queue, "a newer configuration declares other {topic}, and those apply while its workers run");
            self.outranked.push(topic);
        } else if declared == Declared::Installed {
            tracing::info!(%queue, "declared the queue's {topic}");
            self.outranked.retain(|earlier| *earlier != topic);
            self.store.register(queue).await?;
        }
        Ok(())
    }
}

impl Service for Declarer {
    fn activity(&self) -> String {
        format!("declare the limits and schedules of queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        self.declare(false).await?;
        Ok(Pause::About((self.ttl / 4).min(Duration::from_secs(2))))
    }
}
