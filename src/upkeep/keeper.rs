//! The chores of every queue, for a process that runs no jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::{Chores, Declaration, Declarer, Trouble, Upkeep, UpkeepHandle, fire_schedules};
use crate::error::{ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::discover::Sighting;
use crate::store::exchange::Retention;

/// Any producer can make a queue, so the number that are tended has a bound.
const MAX_QUEUES: usize = 1000;
const MAX_NEAR_MISSES: usize = 100;
/// A look at all keys costs Redis about a millisecond for each page, and takes a twentieth of its time.
const PAGE_GAP: Duration = Duration::from_millis(20);
const PASS_GAP: Duration = Duration::from_secs(2);

pub(crate) struct Keeper {
    pub store: Store,
    /// The queues that the configuration names.
    pub named: Vec<Queue>,
    pub declarations: Vec<Declaration>,
    pub declares_schedules: bool,
    pub lease: Duration,
    /// For queues that no worker has served yet.
    pub keep: Retention,
}

/// What a keeper has found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    /// The named ones first.
    pub queues: Vec<Queue>,
    pub near_misses: BTreeMap<String, u64>,
    pub reaches_redis: bool,
    /// When its loop last came round.
    pub turned_at: Option<Instant>,
}

impl Keeper {
    /// Ends only on an error that waiting cannot mend.
    pub async fn run(self, survey: watch::Sender<Survey>) -> Result<std::convert::Infallible> {
        let link = self.store.dedicated();
        let mut declarer =
            Declarer::new(&self.store, self.declarations.clone(), self.named.clone(), self.lease);
        Trouble::wait_for_redis(async || declarer.start(self.declares_schedules).await).await?;
        tracing::info!(redis = self.store.address(), "serve started");
        tokio::spawn(declarer.run());
        let (queues, watched) = watch::channel(Vec::new());
        tokio::spawn(fire_schedules(self.store.dedicated(), watched));

        let mut round = Round {
            keeper: &self,
            upkeep_link: self.store.dedicated(),
            tended: Vec::new(),
            scanning: false,
            seen: Sighting::default(),
            survey,
        };
        round.tend(self.named.clone());
        let mut trouble = Trouble::new("look for queues");
        loop {
            queues.send_replace(round.survey.borrow().queues.clone());
            let result = round.step(&link).await;
            round.survey.send_modify(|survey| {
                (survey.reaches_redis, survey.turned_at) = (result.is_ok(), Some(Instant::now()))
            });
            match result {
                Err(error) if error.kind() == ErrorKind::Incompatible => return Err(error),
                other => sleep(trouble.after(other)).await,
            }
        }
    }
}

struct Round<'a> {
    keeper: &'a Keeper,
    /// One connection for all the queues.
    upkeep_link: Store,
    tended: Vec<UpkeepHandle>,
    scanning: bool,
    seen: Sighting,
    survey: watch::Sender<Survey>,
}

impl Round<'_> {
    /// Gives how long to wait before the next step.
    async fn step(&mut self, link: &Store) -> Result<Duration> {
        if !self.scanning {
            link.migrate().await?;
            self.tend(link.queues().await?);
        }
        self.scanning = link.sight(&mut self.seen).await?;
        let found = std::mem::take(&mut self.seen.queues);
        self.tend(found);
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
        Ok(PASS_GAP)
    }

    fn tend(&mut self, queues: Vec<Queue>) {
        let mut known: BTreeSet<Queue> = self.survey.borrow().queues.iter().cloned().collect();
        for queue in queues
            .into_iter()
            .filter(|queue| known.insert(queue.clone()))
            .take(MAX_QUEUES - self.tended.len())
        {
            tracing::info!(%queue, "tending a queue");
            let chores = Chores {
                lease: self.keeper.lease,
                keep: self.keeper.keep,
                for_worker: false,
                memory_full: false,
            };
            self.tended.push(Upkeep::spawn(self.upkeep_link.clone(), queue.clone(), chores));
            self.survey.send_modify(|survey| survey.queues.push(queue));
            if self.tended.len() == MAX_QUEUES {
                tracing::warn!(
                    "{MAX_QUEUES} queues are tended, which is the limit; any more are left to their workers"
                );
            }
        }
    }
}
