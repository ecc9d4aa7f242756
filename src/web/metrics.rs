//! The text of `/metrics`. What it says about queues is read from Redis at each scrape.

use std::sync::OnceLock;

use futures_util::future::join_all;
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use tracing_appender::non_blocking::ErrorCounter;

use super::role::{REDIS_PATIENCE, Role};
use crate::admin::{Admin, QueueInfo};
use crate::store::connection::server::ServerInfo;
use crate::store::outbox::OutboxInfo;
use crate::upkeep::redis_errors;

pub(crate) static DROPPED_LOG_LINES: OnceLock<ErrorCounter> = OnceLock::new();

/// Producers can make queues, so only this many get labels. The named ones come first.
const MAX_QUEUES: usize = 100;

/// Totals that Redis keeps for each queue: the name there, the metric, and its meaning.
const TOTALS: [(&str, &str, &str); 11] = [
    ("retried", "retries", "Failed attempts that were followed by a retry."),
    ("snoozed", "snoozes", "Runs that were put off without spending an attempt."),
    ("reclaimed", "reclaims", "Jobs whose lease ran out."),
    ("duplicates", "duplicates", "Entries that were dropped for their id."),
    ("throttled", "throttles", "Times that an API's back-pressure throttled the queue."),
    ("breaker_opened", "breaker_openings", "Times that the circuit breaker opened."),
    ("destroyed", "destroyed_jobs", "Unfinished jobs that were deleted from outside."),
    ("trimmed", "trimmed_entries", "Entries that were removed from outside, read or not."),
    ("dead_pruned", "pruned_dead_jobs", "Dead jobs that were deleted after dead_ttl."),
    ("results_evicted", "evicted_results", "Results that were deleted early for max_results."),
    ("outputs_dropped", "dropped_outputs", "Outputs that were dropped at maxmemory."),
];

struct Page(Registry);

impl Page {
    fn gauge<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) -> Result<()> {
        let gauge = GaugeVec::new(Opts::new(format!("ackline_{name}"), help), &labels)?;
        samples.into_iter().for_each(|(values, value)| gauge.with_label_values(&values).set(value));
        self.0.register(Box::new(gauge))
    }

    fn counter<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([&'a str; N], u64)>,
    ) -> Result<()> {
        let counter =
            IntCounterVec::new(Opts::new(format!("ackline_{name}_total"), help), &labels)?;
        samples
            .into_iter()
            .for_each(|(values, value)| counter.with_label_values(&values).inc_by(value));
        self.0.register(Box::new(counter))
    }

    fn outboxes(&self, outboxes: &[OutboxInfo]) -> Result<()> {
        let each = |name, help, value: fn(&OutboxInfo) -> f64| {
            self.gauge(name, help, ["outbox"], outboxes.iter().map(|it| ([&*it.name], value(it))))
        };
        each("outbox_backlog", "Rows that wait to become jobs.", |it| it.backlog as f64)?;
        each("outbox_lag_seconds", "How long the oldest of them has waited.", |it| {
            it.lag_ms as f64 / 1e3
        })?;
        each("outbox_failing", "Whether an error keeps rows from being relayed.", |it| {
            it.error.is_some().into()
        })?;
        each("outbox_silent_seconds", "How long ago a relay last reported.", |it| {
            it.silent_ms as f64 / 1e3
        })
    }

    fn queues(&self, queues: &[QueueInfo]) -> Result<()> {
        let each = |name, help, value: fn(&QueueInfo) -> Option<f64>| {
            self.gauge(
                name,
                help,
                ["queue"],
                queues.iter().filter_map(|queue| Some(([&*queue.name], value(queue)?))),
            )
        };
        let by_state = queues.iter().flat_map(|QueueInfo { name, counts, .. }| {
            let states = [
                ("waiting", counts.waiting),
                ("running", counts.running),
                ("held", counts.held),
                ("scheduled", counts.scheduled),
                ("retrying", counts.retrying),
                ("suspended", counts.suspended),
                ("dead", counts.dead),
            ];
            states.map(|(state, jobs)| ([name.as_str(), state], jobs as f64))
        });
        self.gauge("queue_jobs", "Jobs by state.", ["queue", "state"], by_state)?;
        each("queue_demand", "The jobs that could run now, as /scale gives it.", |queue| {
            Some(queue.demand() as f64)
        })?;
        each(
            "queue_oldest_waiting_seconds",
            "How long the first waiting job has waited.",
            |queue| Some(queue.oldest_waiting_ms as f64 / 1e3),
        )?;
        each("queue_limit", "The most jobs that may run at once.", |queue| {
            queue.limits.most_running().map(f64::from)
        })?;
        each("queue_paused", "Whether the queue is paused.", |queue| Some(queue.paused.into()))?;
        each(
            "queue_throttled",
            "Whether an API's back-pressure is throttling the queue.",
            |queue| Some((queue.throttled_ms > 0).into()),
        )?;
        each("queue_breaker_open", "Whether the breaker is open.", |queue| {
            Some(queue.breaker_open.into())
        })?;

        let endings = queues.iter().flat_map(|queue| {
            ["succeeded", "dead", "cancelled", "expired"]
                .map(|state| ([&*queue.name, state], queue.counts.total(state)))
        });
        self.counter("queue_outcomes", "Jobs that have ended.", ["queue", "state"], endings)?;
        TOTALS.into_iter().try_for_each(|(stored, name, help)| {
            self.counter(
                &format!("queue_{name}"),
                help,
                ["queue"],
                queues.iter().map(|queue| ([&*queue.name], queue.counts.total(stored))),
            )
        })
    }
}

pub(super) async fn render(admin: &Admin, role: &Role) -> Result<String> {
    let page = Page(Registry::new());
    let (names, reaches_redis, mut families) = match role {
        Role::Worker { control, queues, jobs } => {
            let (busy, slots) = control.slots();
            page.gauge(
                "worker_busy_slots",
                "Jobs that this worker is running.",
                [],
                [([], busy as f64)],
            )?;
            page.gauge("worker_slots", "This worker's concurrency.", [], [([], slots as f64)])?;
            (queues.clone(), control.reaches_redis(), jobs.registry.gather())
        }
        Role::Serve(survey, _) => {
            let survey = survey.borrow().clone();
            let (streams, entries) =
                (survey.near_misses.len() as f64, survey.near_misses.values().sum::<u64>() as f64);
            page.gauge(
                "near_miss_streams",
                "Streams with nearly a queue's name that nobody reads. The log names them.",
                [],
                [([], streams)],
            )?;
            page.gauge("near_miss_entries", "The entries in those streams.", [], [([], entries)])?;
            page.gauge(
                "queues",
                "Queues that maintenance runs for.",
                [],
                [([], survey.queues.len() as f64)],
            )?;
            (
                survey.queues.iter().take(MAX_QUEUES).map(ToString::to_string).collect(),
                survey.reaches_redis,
                Vec::new(),
            )
        }
        #[cfg(feature = "outbox")]
        Role::Relay(health) => {
            let health = health.borrow().clone();
            page.outboxes(health.outbox.as_slice())?;
            let is_up = [([], health.reaches_database.into())];
            page.gauge("database_up", "Whether the database is answering this relay.", [], is_up)?;
            (Vec::new(), health.reaches_redis, Vec::new())
        }
    };
    let outboxes = async {
        matches!(role, Role::Serve(..)).then_some(())?;
        tokio::time::timeout(REDIS_PATIENCE, admin.outboxes()).await.ok()?.ok()
    };
    let reads =
        tokio::time::timeout(REDIS_PATIENCE, join_all(names.iter().map(|name| admin.queue(name))));
    let servers = async {
        matches!(role, Role::Serve(..)).then_some(())?;
        tokio::time::timeout(REDIS_PATIENCE, admin.primaries()).await.ok()
    };
    let (reads, outboxes, servers) = tokio::join!(reads, outboxes, servers);
    let share = |server: &ServerInfo| Some(server.used_memory as f64 / server.max_memory? as f64);
    let fullest = servers.iter().flatten().filter_map(share).reduce(f64::max);
    page.gauge(
        "redis_memory_ratio",
        "How much of its maxmemory the fullest primary uses.",
        [],
        fullest.map(|it| ([], it)),
    )?;
    outboxes.iter().try_for_each(|outboxes| page.outboxes(outboxes))?;
    let answered = reads.as_ref().is_ok_and(|reads| {
        !reads.iter().any(|read| read.as_ref().is_err_and(crate::Error::is_transient))
    });
    page.queues(&reads.into_iter().flatten().flatten().collect::<Vec<_>>())?;
    page.gauge(
        "redis_up",
        "Whether Redis is answering this process.",
        [],
        [([], (reaches_redis && answered).into())],
    )?;
    page.counter(
        "redis_errors",
        "Calls to Redis by this process's own loops that failed.",
        [],
        [([], redis_errors())],
    )?;
    let dropped = DROPPED_LOG_LINES.get().map(|lines| ([], lines.dropped_lines() as u64));
    page.counter(
        "log_lines_dropped",
        "Log lines that were dropped because stderr was not read.",
        [],
        dropped,
    )?;
    families.extend(page.0.gather());
    TextEncoder::new().encode_to_string(&families)
}
