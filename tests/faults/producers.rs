//! The two producers, and what they were told.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ackline::{Client, Durability};
use sqlx::AnyConnection;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};

use crate::fleet::Fleet;
use crate::jobs::{self, GROUP};
use crate::runs::now;

pub struct Sent {
    pub numbers: Range<u64>,
    /// When it asked, and when it had the answer.
    pub between: (u64, u64),
    pub accepted: bool,
    pub confirmed: bool,
}

pub struct Producers {
    allowed: watch::Sender<u64>,
    reached: [Arc<AtomicU64>; 2],
    tasks: JoinSet<Vec<Sent>>,
}

impl Producers {
    pub async fn start(fleet: &Fleet, jobs: u64, per_fault: u64) -> Self {
        let (allowed, mut tasks) = (watch::Sender::new(0), JoinSet::new());
        let reached: [Arc<AtomicU64>; 2] = Default::default();
        for (index, reached) in reached.iter().enumerate() {
            let client = Client::connect(fleet.producer_url(index)).await.unwrap();
            // A step's jobs are spread over the whole step, so that the fault at its end meets an enqueue.
            let gap = crate::FAULT_GAP.mul_f64((2 * GROUP) as f64 / per_fault as f64);
            let mut pace = tokio::time::interval(gap);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let producer = Producer {
                client: client.wait_for_replicas(index.try_into().unwrap()),
                database: fleet.database.connect().await,
                allowed: allowed.subscribe(),
                reached: reached.clone(),
                pace,
            };
            tasks.spawn(producer.run(index as u64 * GROUP..jobs));
        }
        Self { allowed, reached, tasks }
    }

    /// Lets them add the jobs up to that number.
    pub fn allow(&self, number: u64) {
        self.allowed.send_replace(number);
    }

    /// Every job below this number has been sent.
    pub fn reached(&self) -> u64 {
        self.reached[0].load(Relaxed).min(self.reached[1].load(Relaxed))
    }

    pub async fn finish(self) -> Vec<Sent> {
        self.allow(u64::MAX);
        self.tasks.join_all().await.into_iter().flatten().collect()
    }
}

struct Producer {
    client: Client,
    database: AnyConnection,
    allowed: watch::Receiver<u64>,
    reached: Arc<AtomicU64>,
    pace: Interval,
}

impl Producer {
    /// Adds every other group.
    async fn run(mut self, numbers: Range<u64>) -> Vec<Sent> {
        let mut sent = Vec::new();
        for first in numbers.step_by(2 * GROUP as usize) {
            self.reached.store(first, Relaxed);
            self.allowed.wait_for(|allowed| first <= *allowed).await.map(drop).unwrap();
            self.pace.tick().await;
            sent.push(self.add(first..first + GROUP).await);
        }
        self.reached.store(u64::MAX, Relaxed);
        sent
    }

    async fn add(&mut self, numbers: Range<u64>) -> Sent {
        let (queue, asked) = (jobs::queue_of(numbers.start), now());
        let (accepted, confirmed) = if jobs::is_relayed(numbers.start) {
            let row = |number| {
                let priority = jobs::priority_of(number);
                format!(r#"('{queue}', '{number}', '{{"ackline.priority": {priority}}}')"#)
            };
            let rows = Vec::from_iter(numbers.clone().map(row)).join(",");
            let sql = format!("INSERT INTO ackline_outbox (queue, payload, fields) VALUES {rows}");
            crate::database::run(&mut self.database, &sql).await.unwrap();
            // The relays wait for the replica, so no failover may lose a row.
            (true, true)
        } else {
            match self.client.enqueue_all(queue, numbers.clone().map(jobs::job)).await {
                Ok(added) => (true, added[0].durability == Some(Durability::Confirmed)),
                Err(_) => (false, false),
            }
        };
        Sent { numbers, between: (asked, now()), accepted, confirmed }
    }
}
