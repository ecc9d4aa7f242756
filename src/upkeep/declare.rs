//! Keeps what a process's configuration says about a queue in force in Redis.

use std::time::Duration;

use super::Trouble;
use crate::error::{Error, Result};
use crate::job::limits::Limits;
use crate::job::name::Queue;
use crate::job::schedule::Plan;
use crate::job::time::millis;
use crate::store::Store;
use crate::store::flow::{Declared, Presence};

/// What is `None` is left as it is in Redis.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub queue: Queue,
    pub limits: Option<Limits>,
    pub schedules: Option<Vec<Plan>>,
}

/// Repeats its declarations, which shows that it is alive and restores what Redis has lost.
pub(crate) struct Declarer {
    store: Store,
    pub declarations: Vec<Declaration>,
    served: Vec<Queue>,
    ttl: Duration,
    outranked: Vec<(Queue, &'static str)>,
}

impl Declarer {
    pub fn new(
        store: &Store,
        declarations: Vec<Declaration>,
        served: Vec<Queue>,
        ttl: Duration,
    ) -> Self {
        Self { store: store.dedicated(), declarations, served, ttl, outranked: Vec::new() }
    }

    /// What a process does first: checks the server, migrates, and declares. `declares_schedules`
    /// says that its declarations hold all of its application's schedules.
    pub async fn start(&mut self, declares_schedules: bool) -> Result<()> {
        self.store.check_server().await?;
        let mut sharing = self
            .declarations
            .iter()
            .filter_map(|declaration| declaration.limits.as_ref()?.shared.as_ref());
        if let Some(shared) =
            sharing.find(|shared| self.store.is_cluster() && shared.queues.len() > 1)
        {
            return Err(Error::invalid(format!(
                "the limit {} spans several queues, and on Redis Cluster those are in different slots. Give each queue its own limit",
                shared.name
            )));
        }
        let migration = self.store.migrate().await?;
        // Managed servers may bar INFO.
        for server in self.store.server_info().await.iter() {
            for risk in [server.eviction(), server.persistence()] {
                if let Some(fix) = risk.fix {
                    tracing::warn!("{} {fix}", risk.message);
                }
            }
        }
        if migration.from != migration.to {
            tracing::info!(
                from = migration.from,
                to = migration.to,
                "migrated the layout in Redis"
            );
        }
        if declares_schedules {
            self.disown_other_schedules().await?;
        }
        self.declare(true).await
    }

    /// Also declares that there are no schedules on the queues where an earlier configuration of
    /// these workers had some. Another application's schedules are left alone.
    async fn disown_other_schedules(&mut self) -> Result<()> {
        for queue in self.store.queues().await? {
            if self.store.owns_schedules(&queue, &self.served).await? {
                Declaration::of(&mut self.declarations, queue).schedules.get_or_insert_default();
            }
        }
        Ok(())
    }

    async fn declare(&mut self, starting: bool) -> Result<()> {
        let presence = Presence { ttl: millis(self.ttl), starting };
        for Declaration { queue, limits, schedules } in self.declarations.clone() {
            if let Some(limits) = limits {
                let declared = self.store.declare_limits(&queue, &limits, presence).await?;
                if declared == Declared::Installed {
                    self.store.rebalance_all(&queue).await?;
                }
                self.note(&queue, "limits", declared).await?;
            }
            if let Some(plans) = schedules {
                let declared =
                    self.store.declare_schedules(&queue, &plans, &self.served, presence).await?;
                self.note(&queue, "schedules", declared).await?;
            }
        }
        Ok(())
    }

    async fn note(&mut self, queue: &Queue, topic: &'static str, declared: Declared) -> Result<()> {
        let subject = (queue.clone(), topic);
        if declared == Declared::Ignored && !self.outranked.contains(&subject) {
            tracing::warn!(%queue, "a newer configuration declares other {topic}, and those apply while its workers run");
            self.outranked.push(subject);
        } else if declared == Declared::Installed {
            tracing::info!(%queue, "declared the queue's {topic}");
            self.outranked.retain(|earlier| *earlier != subject);
            self.store.register(queue).await?;
        }
        Ok(())
    }

    pub async fn run(mut self) {
        let (mut trouble, interval) = (
            Trouble::new("declare limits and schedules"),
            (self.ttl / 4).min(Duration::from_secs(2)),
        );
        let mut wait = interval;
        while !self.declarations.is_empty() {
            tokio::time::sleep(wait).await;
            wait = trouble.after(self.declare(false).await.map(|()| interval));
        }
    }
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
}
