//! Compares what producers were told, what handlers recorded and what Redis holds. It reads Redis
//! with plain commands, and uses nothing of Ackline's.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::conduct::Conduct;
use crate::fleet::{Fault, Fleet, Kind};
use crate::jobs::{QUEUES, Sent};
use crate::local::Local;
use crate::servers::Servers;
use crate::{runs, workflows};

/// The drain is over when nothing has ended for this long.
const PATIENCE: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Report {
    faults: usize,
    redis_faults: usize,
    accepted: u64,
    /// Jobs whose enqueue failed. They may have run or not.
    unanswered: u64,
    lost: u64,
    lost_at_failover: u64,
    confirmed: u64,
    confirmed_lost: u64,
    two_outcomes: u64,
    stuck: u64,
    workers_died: usize,
    conduct: Conduct,
    workflows: workflows::Findings,
}

pub async fn audit(fleet: &mut Fleet, sent: &[Sent]) -> Report {
    let stuck = drain(&fleet.servers).await;
    let workers_died = fleet.stop_workers();
    let redis_faults = fleet.faults.iter().filter(|fault| fault.process.is_none()).count();
    let mut report = Report {
        faults: fleet.faults.len(),
        redis_faults,
        stuck,
        workers_died,
        workflows: workflows::audit(fleet).await,
        ..Report::default()
    };
    report.account(
        sent,
        &outcomes(&fleet.servers).await,
        endings(&fleet.servers).await,
        &fleet.faults,
    );
    let runs = runs::read(fleet.folder.path(), fleet.processes);
    report.conduct = Conduct::of(&runs, &fleet.faults, sent);
    report
}

/// Gives how many jobs are left when no more end.
async fn drain(servers: &Servers) -> u64 {
    let (mut least, mut moved_at) = (u64::MAX, Instant::now());
    loop {
        let mut left = 0;
        for queue in QUEUES.into_iter().chain([workflows::CHILDREN]) {
            let redis = &servers.primaries[servers.place_of(queue).await];
            let script =
                "return redis.call('XLEN', KEYS[1]) + redis.call('HLEN', KEYS[1] .. ':bodies')";
            left += redis.call::<u64>(("EVAL", script, 1, format!("ackline:{{{queue}}}"))).await;
        }
        if left < least {
            (least, moved_at) = (left, Instant::now());
        }
        if left == 0 || moved_at.elapsed() > PATIENCE {
            return left;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// For each job's number, the result keys that hold it.
async fn outcomes(servers: &Servers) -> HashMap<u64, Vec<String>> {
    let mut found = HashMap::new();
    for queue in QUEUES {
        read_outcomes(&servers.primaries[servers.place_of(queue).await], queue, &mut found).await;
    }
    found
}

async fn read_outcomes(redis: &Local, queue: &str, found: &mut HashMap<u64, Vec<String>>) {
    let (pattern, mut cursor) = (format!("ackline:{{{queue}}}:result:*"), 0);
    loop {
        let (next, keys): (u64, Vec<String>) =
            redis.call(("SCAN", cursor, "MATCH", &pattern, "COUNT", 10_000)).await;
        let results: Vec<String> =
            if keys.is_empty() { Vec::new() } else { redis.call(("MGET", &keys)).await };
        for (key, result) in keys.into_iter().zip(results) {
            let outcome: Value = serde_json::from_str(&result).unwrap();
            // A job that ended in any other way has no number, and so counts as lost.
            if let Some(number) = outcome["output"]
                .as_u64()
                .or(outcome["error"].as_str().and_then(|error| error.parse().ok()))
            {
                let keys = found.entry(number).or_default();
                keys.extend((!keys.contains(&key)).then_some(key));
            }
        }
        cursor = next;
        if cursor == 0 {
            return;
        }
    }
}

/// How often an ending was recorded. A second one overwrites the result key, but shows here.
async fn endings(servers: &Servers) -> u64 {
    let mut total = 0;
    for queue in QUEUES {
        let redis = &servers.primaries[servers.place_of(queue).await];
        let counts: Vec<Option<u64>> =
            redis.call(("HMGET", format!("ackline:{{{queue}}}:stats"), "succeeded", "dead")).await;
        total += counts.into_iter().flatten().sum::<u64>();
    }
    total
}

impl Report {
    fn account(
        &mut self,
        sent: &[Sent],
        outcomes: &HashMap<u64, Vec<String>>,
        endings: u64,
        faults: &[Fault],
    ) {
        self.two_outcomes = endings.saturating_sub(outcomes.len() as u64);
        self.unanswered = sent
            .iter()
            .filter(|group| !group.accepted)
            .map(|group| group.numbers.end - group.numbers.start)
            .sum();
        for group in sent.iter().filter(|group| group.accepted) {
            let (size, missing) = (
                group.numbers.clone().count() as u64,
                group.numbers.clone().filter(|number| !outcomes.contains_key(number)).count()
                    as u64,
            );
            let at_failover = faults.iter().any(|fault| {
                fault.kind == Kind::Failover
                    && group.between.0 <= fault.to
                    && fault.from <= group.between.1
            });
            self.accepted += size;
            self.confirmed += if group.confirmed { size } else { 0 };
            *match (group.confirmed, at_failover) {
                (true, _) => &mut self.confirmed_lost,
                (false, true) => &mut self.lost_at_failover,
                (false, false) => &mut self.lost,
            } += missing;
        }
    }

    pub fn is_sound(&self) -> bool {
        let damage = self.lost
            + self.confirmed_lost
            + self.two_outcomes
            + self.stuck
            + self.conduct.repeated_without_fault;
        damage == 0
            && self.conduct.overshoot[1]
                + self.conduct.extra_attempts
                + self.conduct.early
                + self.conduct.out_of_order
                + self.workers_died
                == 0
            && self.workflows.is_sound()
            && self.confirmed > 0
            && self.unanswered * 100 < self.accepted
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |times: &[u64]| {
            let at = |percent: usize| {
                times
                    .get((times.len() * percent).div_ceil(100).saturating_sub(1))
                    .map_or(f64::NAN, |time| *time as f64 / 1e6)
            };
            format!(
                "median {:.1} s, 99% {:.1} s, longest {:.1} s, of {}",
                at(50),
                at(99),
                at(100),
                times.len()
            )
        };
        let rows = [
            ("faults", format!("{}, {} of them of Redis", self.faults, self.redis_faults)),
            (
                "jobs accepted",
                format!("{}, {} of them confirmed by a replica", self.accepted, self.confirmed),
            ),
            ("enqueues that failed", self.unanswered.to_string()),
            ("lost", self.lost.to_string()),
            ("lost by a failover, unconfirmed", self.lost_at_failover.to_string()),
            ("lost although confirmed", self.confirmed_lost.to_string()),
            ("with two outcomes", self.two_outcomes.to_string()),
            ("stuck", self.stuck.to_string()),
            (
                "run more than once",
                format!(
                    "{}, {} of them with no fault to explain it",
                    self.conduct.repeated, self.conduct.repeated_without_fault
                ),
            ),
            ("attempts spent on faults", self.conduct.extra_attempts.to_string()),
            ("started too early", self.conduct.early.to_string()),
            ("started out of order", self.conduct.out_of_order.to_string()),
            ("workers that died unaided", self.workers_died.to_string()),
            (
                "limit overshoot",
                format!(
                    "{}, and {} apart from partitions",
                    self.conduct.overshoot[0], self.conduct.overshoot[1]
                ),
            ),
            ("workflows", self.workflows.workflows.to_string()),
            ("  children added twice", self.workflows.children_added_twice.to_string()),
            ("  stored steps run again", self.workflows.stored_steps_run_again.to_string()),
            ("  of either, by a failover", self.workflows.repeated_by_failover.to_string()),
            ("  keys left", self.workflows.keys_left.to_string()),
            ("restart after a kill", seconds(&self.conduct.restarts[0])),
            ("  with Redis well", seconds(&self.conduct.restarts[1])),
        ];
        rows.iter().try_for_each(|(name, value)| writeln!(f, "{name:<33}{value}"))
    }
}
