//! A worker's settings, as given and as checked.

use std::time::{Duration, Instant};

use super::engine::Config;
use crate::error::{Error, Result};
use crate::format::time::{MAX_DURATION, millis};
use crate::handler::{Handlers, Routes};
use crate::job::entry::{DEFAULT_MAX_PAYLOAD, LARGEST_VALUE};
use crate::job::limits::{Limits, SharedLimit};
use crate::job::name::{Queue, label};
use crate::job::on_dead::OnDead;
use crate::job::policy::{Policy, Rules};
use crate::job::schedule::Schedule;
use crate::store::retention::prune::Retention;
use crate::store::workers::lease::Owner;
use crate::store::{Redis, Store};
use crate::upkeep::{Counter, Declaration, TICK};

pub(crate) const DEFAULT_GRACE: Duration = Duration::from_secs(25);
pub(crate) const DEFAULT_CONCURRENCY: usize = 16;

const MAX_CONCURRENCY: usize = 100_000;
const MAX_HISTORY: usize = 1 << 40;
const MIN_LEASE: Duration = Duration::from_millis(500);
const MAX_POLL_INTERVAL: Duration = Duration::from_mins(1);
const MAX_LEASE: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(super) struct Options {
    pub queues: Vec<(String, Option<u32>)>,
    pub concurrency: usize,
    pub lease: Duration,
    pub poll_interval: Duration,
    pub grace: Duration,
    pub policy: Policy,
    pub keep: Retention,
    pub allow_eviction: bool,
    pub max_payload: usize,
    pub payload_memory: usize,
    pub max_time: Option<Duration>,
    pub max_jobs: Option<u64>,
    pub stop_when_empty: bool,
    pub limits: Vec<(String, Limits)>,
    pub shared_limits: Vec<SharedLimit>,
    pub on_dead: Vec<(String, OnDead)>,
    pub schedules: Option<Vec<Schedule>>,
    pub release: String,
    pub observer: Option<std::sync::Arc<dyn super::observe::Observer>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            queues: Vec::new(),
            concurrency: DEFAULT_CONCURRENCY,
            lease: Duration::from_secs(8),
            poll_interval: TICK,
            grace: DEFAULT_GRACE,
            policy: Policy::new(),
            keep: Retention::default(),
            allow_eviction: false,
            max_payload: DEFAULT_MAX_PAYLOAD,
            payload_memory: 64 << 20,
            max_time: None,
            max_jobs: None,
            stop_when_empty: false,
            limits: Vec::new(),
            shared_limits: Vec::new(),
            on_dead: Vec::new(),
            schedules: None,
            release: concat!("ackline ", env!("CARGO_PKG_VERSION")).to_owned(),
            observer: None,
        }
    }
}

pub(super) struct Settings {
    pub options: Options,
    pub store: Store,
    pub owner: Owner,
    /// Each with its weight, or all without if they are served in strict order.
    pub queues: Vec<(Queue, Option<u32>)>,
    pub routes: Routes,
    /// For the jobs that reach no handler.
    pub rules: Rules,
    pub keep: Retention,
    pub declarations: Vec<Declaration>,
    pub counter: Counter,
}

impl Settings {
    pub fn engine_config(&self, end_at: Option<Instant>, rest: Duration) -> Config {
        let Options {
            concurrency, payload_memory, lease, grace, max_jobs, stop_when_empty, ..
        } = self.options;
        Config {
            weights: self.queues.iter().map(|(_, weight)| *weight).collect(),
            kill_after: self.rules.kill_after,
            seed: fastrand::u64(..),
            concurrency,
            payload_memory,
            lease,
            grace,
            max_jobs,
            end_at,
            rest,
            stop_when_empty,
        }
    }

    /// More than a script ever sends. Only a read outside one can pass it.
    pub fn max_reply(&self) -> usize {
        (16 << 20) + 3 * self.options.max_payload
    }
}

impl Options {
    /// The first setting that is out of range, and what its range is.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let checks = [
            (
                (1..=MAX_CONCURRENCY).contains(&self.concurrency),
                "concurrency",
                "must be from 1 to 100000",
            ),
            ((MIN_LEASE..=MAX_LEASE).contains(&self.lease), "lease", "must be from 500ms to 1h"),
            (
                (TICK..=MAX_POLL_INTERVAL).contains(&self.poll_interval),
                "poll_interval",
                "must be from 1s to 1m",
            ),
            (
                self.keep.max_results != Some(0),
                "max_results",
                "must be 1 or more; to store none, set result_ttl to 0",
            ),
            (
                (1..=LARGEST_VALUE / 2).contains(&self.max_payload),
                "max_payload",
                "must be from 1 byte to 256 MiB",
            ),
            (self.keep.max_history <= Some(MAX_HISTORY), "max_history", "must be at most 1 TiB"),
            (
                self.keep.max_history != Some(0) || !self.keep.keep_payloads,
                "keep_payloads",
                "needs a max_history of more than 0",
            ),
            (
                self.keep.output_memory <= Some(MAX_HISTORY),
                "output_memory",
                "must be at most 1 TiB",
            ),
            (
                label(self.release.as_bytes()).is_ok(),
                "release",
                "must be 1 to 256 bytes, without control characters",
            ),
            (self.payload_memory > 0, "payload_memory", "must be 1 byte or more"),
            (self.max_jobs != Some(0), "max_jobs", "must be 1 or more"),
            (self.policy.timeout != Some(Duration::ZERO), "timeout", "must be more than 0"),
        ];
        checks.into_iter().find(|(passes, ..)| !passes).map(|(_, key, range)| (key, range))
    }

    pub fn check(mut self, redis: &Redis, handlers: Handlers) -> Result<Settings> {
        if let Some((key, range)) = self.fault() {
            return Err(Error::invalid(format!("{key} {range}")));
        }
        if self.queues.is_empty() {
            return Err(Error::invalid("the worker has no queue"));
        }
        self.grace = self.grace.min(MAX_DURATION);
        self.max_time = self.max_time.map(|time| time.min(MAX_DURATION));
        let rules = self.policy.over(&Rules::default())?;
        Ok(Settings {
            store: Store::new(redis)?,
            owner: Owner { name: unique_name().into(), lease: self.lease },
            queues: self.check_queues()?,
            declarations: self.check_declarations()?,
            routes: handlers.into_routes(&rules)?,
            keep: self.retention(&rules),
            rules,
            counter: Counter::new(self.queues.len()),
            options: self,
        })
    }

    #[cfg(feature = "cli")]
    pub fn into_maintenance(self, redis: &Redis) -> Result<crate::upkeep::MaintenanceRunner> {
        if let Some((key @ "poll_interval", range)) = self.fault() {
            return Err(Error::invalid(format!("{key} {range}")));
        }
        let declarations = self.check_declarations()?;
        let mut named =
            self.queues.iter().map(|(name, _)| Queue::new(name)).collect::<Result<Vec<_>>>()?;
        named.extend(declarations.iter().map(|declaration| declaration.queue.clone()));
        Ok(crate::upkeep::MaintenanceRunner {
            store: Store::new(redis)?,
            named,
            declarations,
            declares_schedules: self.schedules.is_some(),
            name: format!("serve-{}", unique_name()).into(),
            lease: self.lease,
            poll_interval: self.poll_interval,
            max_payload: self.max_payload,
            keep: self.retention(&self.policy.over(&Rules::default())?),
        })
    }

    fn retention(&self, rules: &Rules) -> Retention {
        Retention { result_ttl: rules.result_ttl.map(millis), ..self.keep }
    }

    fn check_declarations(&self) -> Result<Vec<Declaration>> {
        let mut all = Vec::new();
        for (queue, limits) in &self.limits {
            if let Some((key, why)) = limits.fault() {
                return Err(Error::invalid(format!("queue {queue}: {key}: {why}")));
            }
            if limits.shared.is_some() {
                return Err(Error::invalid(format!(
                    "queue {queue}: declare a shared limit with Worker::shared_limit"
                )));
            }
            Declaration::of(&mut all, Queue::new(queue)?).limits = Some(limits.clone());
        }
        for shared in &self.shared_limits {
            for queue in shared.check()? {
                let limits =
                    Declaration::of(&mut all, queue.clone()).limits.get_or_insert_default();
                if let Some(other) = limits.shared.replace(shared.clone()) {
                    return Err(Error::invalid(format!(
                        "queue {queue} is in the limits {} and {}, and can share only one",
                        other.name, shared.name
                    )));
                }
            }
        }
        for (queue, job) in &self.on_dead {
            job.check()
                .map_err(|error| Error::invalid(format!("queue {queue}: on_dead: {error}")))?;
            let limits =
                Declaration::of(&mut all, Queue::new(queue)?).limits.get_or_insert_default();
            limits.on_dead = Some(job.clone());
        }
        for schedule in self.schedules.iter().flatten() {
            let plan = schedule.clone().into_plan()?;
            let plans =
                Declaration::of(&mut all, plan.queue.clone()).schedules.get_or_insert_default();
            // Their order must not make two equal configurations differ.
            match plans.binary_search_by(|other| other.name.cmp(&plan.name)) {
                Ok(_) => {
                    return Err(Error::invalid(format!(
                        "schedule {} is declared twice",
                        plan.name
                    )));
                }
                Err(place) => plans.insert(place, plan),
            }
        }
        Ok(all)
    }

    fn check_queues(&self) -> Result<Vec<(Queue, Option<u32>)>> {
        let weighted = self.queues.iter().any(|(_, weight)| weight.is_some());
        let mut queues: Vec<(Queue, _)> = Vec::new();
        for (name, weight) in &self.queues {
            let queue = Queue::new(name)?;
            if queues.iter().any(|(earlier, _)| *earlier == queue) {
                return Err(Error::invalid(format!("queue {queue} is listed twice")));
            }
            if *weight == Some(0) {
                return Err(Error::invalid(format!(
                    "the weight of queue {queue} must be 1 or more"
                )));
            }
            queues.push((queue, weighted.then(|| weight.unwrap_or(1))));
        }
        Ok(queues)
    }
}

/// A restarted container has the same host name and pid, so the name is made unique by chance.
fn unique_name() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host: String =
        host.chars().filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).take(64).collect();
    let chance =
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
    format!("{host}-{:012x}", chance >> 16)
}
