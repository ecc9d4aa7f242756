//! One worker: its engine, its make-believe handlers, and the invariants that concern only it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::faults::LEASE;
use crate::job::name::EntryId;
use crate::job::next::{Due, Next};
use crate::job::outcome::Draft;
use crate::job::record::Record;
use crate::job::state::State;
use crate::job::verdict::Stop;
use crate::store::model::{Model, Taken};
use crate::store::workers::exchange::{Report, Request, Take};
use crate::store::workers::lease::Beat;
use crate::store::workers::settlement::Settlement;
use crate::worker::engine::events::{
    Config, Delivery, End, Event, Interest, PartitionId, Plan, RunId,
};
use crate::worker::engine::machine::Engine;

pub(super) type Job = (PartitionId, Taken);
pub(super) type Verdict = Result<(), String>;

const TIMEOUT: Duration = Duration::from_millis(2 * LEASE);
const KILL_AFTER: Duration = Duration::from_millis(LEASE / 4);

pub(super) struct SimulatedRun {
    job: Job,
    stop: Option<Stop>,
    is_given_up: bool,
}

pub(super) struct Worker {
    pub engine: Engine<Job>,
    concurrency: usize,
    pub is_gone: bool,
    pub frozen_until: u64,
    /// The partitions that its lookout watches.
    pub resting: BTreeSet<PartitionId>,
    /// When its engine is due next.
    pub alarm: Option<u64>,
    /// For each partition: what it waits for, and how many wake-ups it has seen.
    pub watches: Vec<(Interest, u64)>,
    /// For each partition, whether anything has happened that could cost it a lease.
    pub is_disturbed: Vec<bool>,
    /// The entries that the current step's event has brought, or has made room for.
    pub arrivals: Vec<(PartitionId, EntryId)>,
    runs: BTreeMap<RunId, SimulatedRun>,
    /// The jobs that it has started, as long as their leases stand.
    started: Vec<Job>,
}

impl Worker {
    pub fn new(now: Instant, partitions: usize, chance: &mut Rng) -> Self {
        let (concurrency, is_weighted) = (chance.usize(1..=12), chance.bool());
        let config = Config {
            weights: (0..partitions).map(|_| is_weighted.then(|| chance.u32(1..4))).collect(),
            concurrency,
            payload_memory: chance.usize(2..40),
            lease: Duration::from_millis(LEASE),
            rest: Duration::from_millis(chance.u64(..2) * 20 * LEASE),
            grace: Duration::from_millis(chance.u64(..2 * LEASE)),
            kill_after: KILL_AFTER,
            max_jobs: (chance.u8(..10) == 0).then(|| chance.u64(1..20)),
            end_at: None,
            stop_when_empty: false,
            seed: chance.u64(..),
        };
        Self {
            engine: Engine::new(now, config),
            concurrency,
            is_gone: false,
            frozen_until: 0,
            resting: BTreeSet::new(),
            alarm: None,
            watches: vec![(Interest::Nothing, 0); partitions],
            is_disturbed: vec![false; partitions],
            arrivals: Vec::new(),
            runs: BTreeMap::new(),
            started: Vec::new(),
        }
    }

    pub fn start(&mut self, run: RunId, job: Job, is_limited: bool) -> Verdict {
        let (partition, entry) = (job.0, job.1.fence.entry);
        let is_same = |other: &SimulatedRun| {
            !other.is_given_up && (other.job.0, other.job.1.fence.entry) == (partition, entry)
        };
        if self.runs.values().any(is_same) {
            return Err(format!("entry {entry} runs twice at once"));
        }
        if self.runs.len() >= self.concurrency {
            return Err("a job started without a free slot".to_owned());
        }
        let has_crashed = |job: &Job| job.1.fence.crashes() > 0;
        if !self.arrivals.contains(&(partition, entry)) && (has_crashed(&job) || is_limited) {
            return Err(format!("job {} was read ahead, though reclaimed or limited", job.1.job));
        }
        self.runs.insert(run, SimulatedRun { job, stop: None, is_given_up: false });
        self.started.push(job);
        Ok(())
    }

    pub fn has_started(&self, partition: PartitionId, entry: EntryId) -> bool {
        self.started.iter().any(|job| (job.0, job.1.fence.entry) == (partition, entry))
    }

    pub fn ask_to_stop(&mut self, run: RunId, why: Stop, queues: &[Model]) -> Verdict {
        let Some(SimulatedRun { job: (partition, taken), stop, .. }) = self.runs.get_mut(&run)
        else {
            return Ok(());
        };
        *stop = Some(why);
        match why == Stop::Lost && queues[*partition].stands(taken) {
            true => Err(format!("job {} was stopped as lost while its lease stood", taken.job)),
            false => Ok(()),
        }
    }

    /// Until Redis has a job's settlement, every heartbeat has to renew it.
    pub fn check_beat(&mut self, partition: PartitionId, beat: &Beat, queues: &[Model]) -> Verdict {
        self.started.retain(|(partition, taken)| queues[*partition].stands(taken));
        match self
            .started
            .iter()
            .find(|job| job.0 == partition && !beat.fences.contains(&job.1.fence))
        {
            Some((_, taken)) => {
                Err(format!("job {} was forgotten before it was settled", taken.job))
            }
            None => Ok(()),
        }
    }

    /// What the engine hears when a handler returns, unless it has returned already.
    pub fn end(&mut self, id: RunId, is_stormy: bool, chance: &mut Rng) -> Option<Event<Job>> {
        let run = self.runs.remove(&id)?;
        self.arrivals.push((run.job.0, run.job.1.fence.entry));
        Some(match run.is_given_up {
            true => Event::Unblocked(id),
            false if is_stormy && run.stop.is_none() && chance.u8(..100) == 0 => {
                Event::Ended(id, End::WorkerFault)
            }
            false => Event::Ended(id, decide(&run, chance)),
        })
    }

    pub fn give_up(&mut self, id: RunId, chance: &mut Rng) -> Option<Event<Job>> {
        let run = self.runs.get_mut(&id)?;
        run.is_given_up = true;
        self.arrivals.push((run.job.0, run.job.1.fence.entry));
        Some(Event::Ended(id, decide(run, chance)))
    }
}

fn decide(run: &SimulatedRun, chance: &mut Rng) -> End {
    let record = Record::default();
    let next = match run.stop {
        Some(Stop::Lost) => return End::Lost,
        Some(Stop::Shutdown) => Next::HandBack,
        None if chance.u8(..20) > 0 => Next::Finish {
            outcome: Draft::new((String::new(), Default::default()), State::Succeeded, "", 0),
            record,
        },
        _ => Next::Park { due: Due::Retry(Duration::from_millis(chance.u64(..LEASE / 2))), record },
    };
    End::Decided(Settlement::new(run.job.1.fence, next, None, None, 0))
}

/// What the driver makes of a job in a reply.
pub(super) fn delivery(
    partition: PartitionId,
    taken: Taken,
    request: &Request,
    report: &Report,
) -> Delivery<Job> {
    let Taken { fence, group, is_plain, .. } = taken;
    let plan = match !matches!(request.take, Take::Direct(_)) || report.may_keep && is_plain {
        true => Plan::Run {
            job: (partition, taken),
            timeout: TIMEOUT,
            kill_after: KILL_AFTER,
            expires_in: None,
        },
        false => Plan::Settle(Settlement::hand_back(fence)),
    };
    Delivery { fence, group, size: 1, is_plain, plan }
}
