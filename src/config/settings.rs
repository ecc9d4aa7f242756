//! The worker's settings. One declaration gives each its flag, its variable and its key in the file.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use schemars::JsonSchema;
use serde::Deserialize;

use super::flow::FollowUp;
use super::values::{Address, Delays, QueueChoice, Size, Span};
use crate::format::number::parse_whole;
use crate::format::time::Timeout;
use crate::handler::graph;
use crate::handler::http::{HttpSpec, PollSpec};
use crate::handler::pool::{PoolSettings, Pools};
use crate::worker::{DEFAULT_CONCURRENCY, DEFAULT_GRACE};
use crate::{Policy, Worker};

/// Declares `WorkerSettings` and `HandlerSettings`, which share the keys of a [`Policy`]. Serde's
/// `flatten` would share them too, but it loses the line numbers and lets unknown keys through.
macro_rules! settings {
    (
        worker { $($(#[$meta:meta])* $name:ident: $kind:ty,)* }
        policy { $($(#[doc = $policy_doc:literal])* #[arg $policy_arg:tt] $key:ident: $key_kind:ty => $convert:expr,)* }
    ) => {
        #[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct WorkerSettings {
            /// A queue to process. Repeat it for strict priority order, or give weights as NAME:WEIGHT
            #[arg(long = "queue", value_name = "NAME", env = "ACKLINE_QUEUE", value_delimiter = ',', num_args = 1..)]
            #[serde(default)]
            pub queues: Vec<QueueChoice>,
            $($(#[$meta])* pub $name: Option<$kind>,)*
            $($(#[doc = $policy_doc])* #[arg $policy_arg] #[arg(help_heading = "Defaults for handlers")] pub $key: Option<$key_kind>,)*
        }

        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct HandlerSettings {
            /// A program and its arguments, started for each job.
            pub exec: Option<Vec<String>>,
            /// A program and its arguments, which stays running and takes one job after another.
            pub pool: Option<Vec<String>>,
            /// An API that answers in one request.
            pub http: Option<HttpSpec>,
            /// An API that takes a task, and is asked until the answer is ready.
            pub poll: Option<PollSpec>,
            /// The steps of a workflow, by their names.
            #[schemars(with = "Option<std::collections::BTreeMap<String, graph::Step>>")]
            pub workflow: Option<graph::Table>,
            /// Jobs that get this handler's output as their payload.
            #[serde(default)]
            pub(super) follow_up: Vec<FollowUp>,
            $($(#[doc = $policy_doc])* $key: Option<$key_kind>,)*
        }

        impl WorkerSettings {
            /// These settings, with the gaps filled from `other`.
            pub fn or(self, other: Self) -> Self {
                Self {
                    queues: if self.queues.is_empty() { other.queues } else { self.queues },
                    $($name: self.$name.or(other.$name),)*
                    $($key: self.$key.or(other.$key),)*
                }
            }

            pub fn policy(&self) -> Policy {
                Policy { $($key: self.$key.clone().map($convert),)* ..Policy::new() }
            }
        }

        impl HandlerSettings {
            /// These settings, with the gaps filled from the policy that a handler has in code.
            pub fn policy(&self, own: &Policy) -> Policy {
                Policy { $($key: self.$key.clone().map($convert).or(own.$key.clone()),)* ..Policy::new() }
            }
        }
    };
}

settings! {
    worker {
        /// How many jobs run at once [default: 16]
        #[arg(long, value_name = "N", env = "ACKLINE_CONCURRENCY", value_parser = parse_whole::<usize>)]
        concurrency: usize,
        /// How long a dead worker's jobs wait before they are reclaimed. Running jobs renew it [default: 8s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_LEASE")]
        lease: Span,
        /// How often to poll for delayed jobs, schedules and stalled jobs. A longer time sends fewer commands [default: 1s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_POLL_INTERVAL")]
        poll_interval: Span,
        /// The shutdown timeout. The worker exits this long after SIGTERM at the latest, and asks running jobs to stop a little earlier [default: 25s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_GRACE")]
        grace: Span,
        /// Serve /healthz, /readyz and /metrics on this address, such as :8080. Without it no port is opened
        #[arg(long, value_name = "ADDR", env = "ACKLINE_LISTEN")]
        listen: Address,
        /// The version of your code, such as a commit. Charts mark where a new one began [default: Ackline's version]
        #[arg(long, value_name = "NAME", env = "ACKLINE_RELEASE")]
        release: String,
        /// Stop taking jobs after this long, and exit
        #[arg(long, value_name = "DURATION", env = "ACKLINE_MAX_TIME")]
        max_time: Span,
        /// Exit after this many runs
        #[arg(long, value_name = "N", env = "ACKLINE_MAX_JOBS", value_parser = parse_whole::<u64>)]
        max_jobs: u64,
        /// Exit when no job is waiting, running or due. For Kubernetes Jobs, not Deployments
        #[arg(long, env = "ACKLINE_STOP_WHEN_EMPTY", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        stop_when_empty: bool,
        /// Take jobs only while this URL answers 2xx
        #[arg(long, value_name = "URL", env = "ACKLINE_READY_URL", hide_env_values = true)]
        ready_url: String,
        /// In Kubernetes, annotate this pod with how busy it is, so that scaling in removes idle pods first
        #[arg(long, env = "ACKLINE_POD_DELETION_COST", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        pod_deletion_cost: bool,
        /// Start even if Redis is set to evict any key when it is full, which deletes jobs
        #[arg(long, env = "ACKLINE_ALLOW_EVICTION", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        allow_eviction: bool,
        /// How long after a job succeeds another with its id is dropped as a duplicate [default: 1h]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_DEDUP_TTL")]
        dedup_ttl: Span,
        /// How long dead jobs are kept [default: 30d]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_DEAD_TTL")]
        dead_ttl: Span,
        /// How many results each queue keeps [default: 1000000]
        #[arg(long, value_name = "N", env = "ACKLINE_MAX_RESULTS", value_parser = parse_whole::<u64>)]
        max_results: u64,
        /// Keep the payloads of finished jobs, so that they can be shown and run again
        #[arg(long, env = "ACKLINE_KEEP_PAYLOADS", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        keep_payloads: bool,
        /// How much each queue keeps of its finished jobs' logs, errors and payloads [default: 32MiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_HISTORY")]
        max_history: Size,
        /// How much each queue keeps of its results' large outputs. The oldest go first [default: 1GiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_OUTPUT_MEMORY")]
        output_memory: Size,
        /// A job with a larger payload is dead [default: 8MiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_PAYLOAD")]
        max_payload: Size,
        /// Take no more jobs while the payloads of running jobs add up to this size [default: 64MiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_PAYLOAD_MEMORY")]
        payload_memory: Size,
        /// Restart a pool process after it has run this many jobs
        #[arg(long, value_name = "N", env = "ACKLINE_POOL_MAX_JOBS", value_parser = parse_whole::<NonZeroU64>)]
        pool_max_jobs: NonZeroU64,
        /// Restart a pool process when its resident memory exceeds this size
        #[arg(long, value_name = "SIZE", env = "ACKLINE_POOL_MAX_MEMORY")]
        pool_max_memory: Size,
        /// How long a pool's process may take to start [default: 60s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_POOL_START_TIMEOUT")]
        pool_start_timeout: Span,
        /// Restart the pool when a source file under the current folder changes
        #[arg(long, env = "ACKLINE_RELOAD", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        reload: bool,
    }
    policy {
        /// The soft time limit: the handler is then asked to stop. With none, there is no limit [default: 5m]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_TIMEOUT")]
        timeout: Timeout => |limit| limit.0,
        /// How long after the soft time limit the handler is killed [default: 10s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_KILL_AFTER")]
        kill_after: Span => |span| span.0,
        /// How many times a job is tried before it is dead [default: 15]
        #[arg(long, value_name = "N", env = "ACKLINE_MAX_ATTEMPTS", value_parser = parse_whole::<NonZeroU32>)]
        max_attempts: NonZeroU32 => Into::into,
        /// The wait before the first retry, doubled for each later one [default: 1s]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_BACKOFF")]
        backoff: Span => |span| span.0,
        /// The longest wait before a retry [default: 10m]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_MAX_BACKOFF")]
        max_backoff: Span => |span| span.0,
        /// The wait before each retry, in place of the backoff, such as 5s,5m,2h
        #[arg(long, value_name = "DURATIONS", env = "ACKLINE_RETRY_DELAYS")]
        retry_delays: Delays => |delays| delays.0.iter().map(|span| span.0).collect(),
        /// Start no attempt later than this long after the job was added
        #[arg(long, value_name = "DURATION", env = "ACKLINE_EXPIRES_IN")]
        expires_in: Span => |span| span.0,
        /// How long a job may be snoozed in total [default: 24h]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_MAX_SNOOZE")]
        max_snooze: Span => |span| span.0,
        /// How many times a job may crash its worker before it is dead [default: 3]
        #[arg(long, value_name = "N", env = "ACKLINE_MAX_CRASHES", value_parser = parse_whole::<NonZeroU32>)]
        max_crashes: NonZeroU32 => Into::into,
        /// Make a job dead if its run is cut off by a crash, a shutdown or its timeout, and do not repeat it
        #[arg(long, env = "ACKLINE_AT_MOST_ONCE", value_name = "BOOL", num_args = 0..=1, require_equals = true,
              default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        at_most_once: bool => |once| once,
        /// How long outcomes are kept; 0 stores none [default: 1h]
        #[arg(long, value_name = "DURATION", env = "ACKLINE_RESULT_TTL")]
        result_ttl: Span => |span| span.0,
        /// Whether an outcome holds the output [default: true]
        #[arg(long, value_name = "BOOL", env = "ACKLINE_STORE_OUTPUT", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        store_output: bool => |store| store,
        /// Store no output that is larger than this [default: 1MiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_OUTPUT")]
        max_output: Size => |size| size.0,
        /// How much of a job's log is stored; 0 stores none [default: 16KiB]
        #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_LOG")]
        max_log: Size => |size| size.0,
        /// Whether a 429 from an API throttles the whole queue, or only that job. Without this, it throttles the jobs that call that API
        #[arg(long, value_name = "BOOL", env = "ACKLINE_HOLD_QUEUE", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        hold_queue: bool => |hold| hold,
    }
}

impl WorkerSettings {
    /// `variables` are set for the pools' processes, or unset if they have no value.
    pub fn pools(&self, variables: Vec<(&'static str, Option<std::ffi::OsString>)>) -> Pools {
        Pools::new(PoolSettings {
            variables,
            concurrency: self.concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            max_jobs: self.pool_max_jobs.map(Into::into),
            max_memory: self.pool_max_memory.map(|size| size.0),
            grace: self.grace(),
            start_timeout: self.pool_start_timeout.map_or(Duration::from_mins(1), |span| span.0),
        })
    }

    pub fn grace(&self) -> Duration {
        self.grace.map_or(DEFAULT_GRACE, |span| span.0)
    }

    pub fn apply(&self, worker: Worker) -> Worker {
        fn set<T>(worker: Worker, value: Option<T>, setter: fn(Worker, T) -> Worker) -> Worker {
            value.into_iter().fold(worker, setter)
        }
        let time = |span: Option<Span>| span.map(|span| span.0);
        let worker = set(worker.policy(self.policy()), self.concurrency, Worker::concurrency);
        let worker = set(worker, time(self.lease), Worker::lease);
        let worker = set(worker, time(self.poll_interval), Worker::poll_interval);
        let worker = set(worker, time(self.grace), Worker::grace);
        let worker = set(worker, time(self.max_time), Worker::max_time);
        let worker = set(worker, self.max_jobs, Worker::max_jobs);
        let worker = set(worker, self.stop_when_empty, Worker::stop_when_empty);
        let worker = set(worker, self.allow_eviction, Worker::allow_eviction);
        let worker = set(worker, time(self.dedup_ttl), Worker::dedup_ttl);
        let worker = set(worker, time(self.dead_ttl), Worker::dead_ttl);
        let worker = set(worker, self.max_results, Worker::max_results);
        let worker = set(worker, self.release.clone(), Worker::release);
        let worker = set(worker, self.keep_payloads, Worker::keep_payloads);
        let worker = set(worker, self.max_history.map(|size| size.0), Worker::max_history);
        let worker = set(worker, self.output_memory.map(|size| size.0), Worker::output_memory);
        let worker = set(worker, self.payload_memory.map(|size| size.0), Worker::payload_memory);
        set(worker, self.max_payload.map(|size| size.0), Worker::max_payload)
    }
}
