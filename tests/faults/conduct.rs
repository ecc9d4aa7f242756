//! What the handlers' records say: which runs were repeated and why, and whether limits, delays and
//! batches held.

use std::collections::HashMap;

use crate::fleet::{Fault, Kind, LONG};
use crate::jobs::{self, LIMIT, PER_KEY};
use crate::producers::Sent;
use crate::runs::Run;

const SECOND: u64 = 1_000_000;
/// A job is in flight from its fetch to its settling, which is somewhat longer than its run.
const IN_FLIGHT: u64 = SECOND;
/// Workers get this long to renew after Redis is back.
const CALM: u64 = 3 * SECOND;

#[derive(Default)]
pub struct Conduct {
    /// Runs of a later attempt than the job's own failures explain.
    pub extra_attempts: usize,
    pub repeated: u64,
    pub repeated_without_fault: u64,
    /// The most by which runs passed a queue's or a key's limit: all runs, and then only those that
    /// kept their lease.
    pub overshoot: [usize; 2],
    /// Starts before the job's delay was over, or before its batch's members had run.
    pub early: usize,
    /// Starts after a later job of the same ordered key, or of the same debounced id.
    pub out_of_order: usize,
    pub after_faults: usize,
    /// From a kill to the next start of each job that it interrupted. The second leaves out those
    /// that a fault of Redis fell into.
    pub restarts: [Vec<u64>; 2],
}

impl Conduct {
    pub fn of(runs: &[Run], faults: &[Fault], sent: &[Sent]) -> Self {
        let is_extra = |run: &&Run| run.attempt > jobs::attempts_of(run.number);
        let kept_lease =
            |run: &&Run| loss(run, faults).is_none_or(|fault| fault.kind == Kind::Kill);
        let bounded = || runs.iter().filter(|run| limit_of(run).is_some());
        let last_fault = faults.iter().map(|fault| fault.to).max().unwrap_or(0);
        let mut conduct = Self {
            extra_attempts: runs.iter().filter(is_extra).count(),
            overshoot: [overshoot(bounded()), overshoot(bounded().filter(kept_lease))],
            early: early(runs, sent),
            out_of_order: out_of_order(runs, faults),
            after_faults: runs.iter().rev().take_while(|run| run.start > last_fault).count(),
            ..Self::default()
        };
        let mut last = HashMap::new();
        for run in runs {
            if let Some(earlier) = last.insert((run.number, run.attempt), run) {
                conduct.repeat(earlier, run, faults);
            }
        }
        conduct.restarts.iter_mut().for_each(|list| list.sort_unstable());
        conduct
    }

    fn repeat(&mut self, earlier: &Run, run: &Run, faults: &[Fault]) {
        self.repeated += 1;
        // A worker that is frozen between a fetch and the start has the later of the two runs.
        match (loss(earlier, faults), loss(run, faults)) {
            (None, None) => {
                self.repeated_without_fault += 1;
                let near = |fault: &&Fault| {
                    fault.from < run.start && earlier.start < fault.to + 10 * SECOND
                };
                let near: Vec<_> = faults.iter().filter(near).collect();
                eprintln!("no fault explains {earlier:?}, then {run:?}. Near them: {near:?}");
            }
            (Some(kill), _) if kill.kind == Kind::Kill && kill.from <= run.start => {
                let disturbs = |fault: &Fault| {
                    fault.process.is_none()
                        && fault.from <= run.start
                        && kill.from <= fault.to + CALM
                };
                let lists = if faults.iter().any(disturbs) { 1 } else { 2 };
                self.restarts[..lists].iter_mut().for_each(|list| list.push(run.start - kill.from));
            }
            _ => {}
        }
    }
}

/// The fault that can have cost a run its lease or its outcome. A SIGTERM, a dropped reply and a stall
/// that is shorter than the lease cannot, though a stall keeps the job in flight for longer.
fn loss<'a>(run: &Run, faults: &'a [Fault]) -> Option<&'a Fault> {
    let mut settled_by = run.end.unwrap_or(run.start) + IN_FLIGHT;
    let mut found = None;
    for fault in
        faults.iter().filter(|fault| fault.process.is_none_or(|process| process == run.process))
    {
        if fault.to + IN_FLIGHT < run.start || settled_by < fault.from {
            continue;
        }
        settled_by = settled_by.max(fault.to + IN_FLIGHT);
        match fault.kind {
            Kind::Kill | Kind::Failover | Kind::Freeze(LONG) | Kind::CutLink(LONG) => {
                return Some(fault);
            }
            // A worker that is stalled as Redis comes back misses its time to renew.
            Kind::Restart => found = Some(fault),
            _ => {}
        }
    }
    found
}

/// How many may run at once, and of what.
fn limit_of(run: &Run) -> Option<(usize, (&'static str, u64))> {
    match run.queue {
        "keyed" => Some((PER_KEY, (run.queue, jobs::tenant_of(run.number)))),
        "limited" => Some((LIMIT, (run.queue, 0))),
        _ => Some((1, jobs::series_of(run.number)?)),
    }
}

fn overshoot<'a>(runs: impl Iterator<Item = &'a Run>) -> usize {
    let mut steps = Vec::new();
    for run in runs {
        let key = limit_of(run).unwrap();
        steps.extend([(run.start, 1, key), (run.end.unwrap_or(run.start + 1), -1, key)]);
    }
    steps.sort_unstable();
    let mut levels = HashMap::new();
    let excess = steps.into_iter().map(|(_, step, key)| {
        let level: &mut isize = levels.entry(key).or_default();
        *level += step;
        level.unsigned_abs().saturating_sub(key.0)
    });
    excess.max().unwrap_or(0)
}

/// A run that has lost its lease can start late, and a failover can bring back jobs that had finished. So
/// this leaves out a start that either may explain.
fn out_of_order(runs: &[Run], faults: &[Fault]) -> usize {
    let (mut latest, mut seen) = (HashMap::new(), HashMap::new());
    let is_overtaken = |run: &&Run| {
        let Some(series) = jobs::series_of(run.number) else { return false };
        let latest = latest.entry(series).or_insert(**run);
        if latest.number < run.number {
            *latest = **run;
        }
        let earlier = seen.insert(run.number, **run);
        let is_excused =
            |run: &Run| loss(run, faults).is_some_and(|fault| fault.kind != Kind::Kill);
        // If a failover loses a debounced job, the one that it had superseded comes back.
        let is_undone = |run: &Run| {
            run.queue == jobs::DEBOUNCED
                && loss(run, faults).is_some_and(|fault| fault.kind == Kind::Failover)
        };
        run.number < latest.number
            && !(is_excused(run) || earlier.as_ref().is_some_and(is_excused) || is_undone(latest))
    };
    let overtaken = runs.iter().filter(is_overtaken);
    overtaken.inspect(|run| eprintln!("out of order: {run:?}")).count()
}

fn early(runs: &[Run], sent: &[Sent]) -> usize {
    let (mut first_start, mut first_end) = (HashMap::new(), HashMap::new());
    for run in runs {
        first_start.entry(run.number).or_insert(run.start);
        if let Some(end) = run.end {
            let first = first_end.entry(run.number).or_insert(end);
            *first = end.min(*first);
        }
    }
    let is_early = |group: &Sent, number: u64| {
        let Some(start) = first_start.get(&number) else { return false };
        // Redis counts from the whole millisecond of the XADD.
        let due = group.between.0 - 1000 + jobs::delay_of(number).as_micros() as u64;
        let unfinished = |member| first_end.get(&member).is_none_or(|end| end > start);
        *start < due || jobs::is_callback(number) && (group.numbers.start..number).any(unfinished)
    };
    sent.iter()
        .map(|group| group.numbers.clone().filter(|number| is_early(group, *number)).count())
        .sum()
}
