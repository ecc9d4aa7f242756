//! Compares what producers were told, what handlers recorded and what Redis holds.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant};

use crate::conduct::Conduct;
use crate::fleet::{Fault, Fleet, Kind};
use crate::outcomes::{Outcomes, backlog, endings};
use crate::producers::Sent;
use crate::{jobs, runs, workflows};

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
    /// Debounced jobs whose outcome is that of a later one.
    superseded: usize,
    stuck: u64,
    workers_died: usize,
    conduct: Conduct,
    workflows: workflows::Findings,
}

pub async fn audit(fleet: &mut Fleet, sent: &[Sent], mut outcomes: Outcomes) -> Report {
    let stuck = drain(fleet, 0).await;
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
    outcomes.collect(&fleet.servers).await;
    report.account(sent, &outcomes.0, endings(&fleet.servers).await, &fleet.faults);
    let runs = runs::read(fleet.folder.path(), fleet.processes);
    report.conduct = Conduct::of(&runs, &fleet.faults, sent);
    report
}

/// Waits until at most that many jobs are left, or no more end, and gives how many are left.
pub async fn drain(fleet: &mut Fleet, most: u64) -> u64 {
    let (mut least, mut moved_at) = (u64::MAX, Instant::now());
    loop {
        let left = backlog(fleet).await;
        if left < least {
            (least, moved_at) = (left, Instant::now());
        }
        if left <= most || moved_at.elapsed() > PATIENCE {
            return left;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        fleet.mend();
    }
}

impl Report {
    fn account(&mut self, sent: &[Sent], outcomes: &HashSet<u64>, endings: u64, faults: &[Fault]) {
        let counted = outcomes.iter().filter(|number| jobs::queue_of(**number) != jobs::DEBOUNCED);
        self.two_outcomes = endings.saturating_sub(counted.count() as u64);
        self.unanswered = sent
            .iter()
            .filter(|group| !group.accepted)
            .map(|group| group.numbers.end - group.numbers.start)
            .sum();
        for group in sent.iter().filter(|group| group.accepted) {
            let size = group.numbers.clone().count() as u64;
            let is_missing =
                |number: &u64| !jobs::heirs_of(*number).any(|heir| outcomes.contains(&heir));
            let missing = group.numbers.clone().filter(is_missing).count() as u64;
            let is_superseded = |number: &u64| !outcomes.contains(number) && !is_missing(number);
            self.superseded += group.numbers.clone().filter(is_superseded).count();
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
            ("answered by a later debounced job", self.superseded.to_string()),
            ("runs after the last fault", self.conduct.after_faults.to_string()),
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
        rows.iter().try_for_each(|(name, value)| writeln!(f, "{name:<35}{value}"))
    }
}
