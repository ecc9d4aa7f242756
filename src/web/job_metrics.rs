//! What this worker has done, counted as it happens.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

use crate::worker::{Observer, Subject};

/// Producers choose types, so only this many that have no handler of their own get a label.
const MAX_OTHER_TYPES: usize = 20;
const OTHER: &str = "_other";
const SECONDS: [f64; 14] =
    [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 7200.0];

#[derive(Debug)]
pub(crate) struct JobMetrics {
    pub(super) registry: Registry,
    decisions: IntCounterVec,
    lost: IntCounterVec,
    waited: HistogramVec,
    ran: HistogramVec,
    other_types: Mutex<HashSet<String>>,
}

impl JobMetrics {
    pub fn new(queues: &[String]) -> Self {
        let metrics = Self::build().expect("the names and buckets are fixed");
        // A counter that first appears at 1 shows no increase.
        queues.iter().for_each(|queue| metrics.lost.with_label_values(&[queue]).reset());
        metrics
    }

    fn build() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let histogram = |name: &str, help: &str| {
            let histogram = HistogramVec::new(
                HistogramOpts::new(name, help).buckets(SECONDS.into()),
                &["queue", "type"],
            )?;
            registry.register(Box::new(histogram.clone())).map(|()| histogram)
        };
        Ok(Self {
            decisions: counter(
                "ackline_worker_decisions_total",
                "What this worker decided about jobs.",
                &["queue", "type", "decision"],
            )?,
            lost: counter(
                "ackline_worker_lost_leases_total",
                "Jobs that this worker lost while it ran them.",
                &["queue"],
            )?,
            waited: histogram(
                "ackline_job_wait_seconds",
                "From when a job could start until it did.",
            )?,
            ran: histogram("ackline_job_run_seconds", "How long handlers ran.")?,
            other_types: Mutex::default(),
            registry,
        })
    }

    fn type_label<'a>(&self, job: Subject<'a>) -> &'a str {
        let Some(job_type) = job.job_type.filter(|_| !job.declared) else {
            return job.job_type.unwrap_or_default();
        };
        let mut known = self.other_types.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() < MAX_OTHER_TYPES && !known.contains(job_type) {
            known.insert(job_type.to_owned());
        }
        if known.contains(job_type) { job_type } else { OTHER }
    }
}

impl Observer for JobMetrics {
    fn started(&self, job: Subject, waited: Duration) {
        self.waited
            .with_label_values(&[job.queue, self.type_label(job)])
            .observe(waited.as_secs_f64());
    }

    fn decided(&self, job: Subject, verdict: &'static str, ran_for: Option<Duration>) {
        let job_type = self.type_label(job);
        self.decisions.with_label_values(&[job.queue, job_type, verdict]).inc();
        if let Some(ran_for) = ran_for {
            self.ran.with_label_values(&[job.queue, job_type]).observe(ran_for.as_secs_f64());
        }
    }

    fn lost(&self, queue: &str) {
        self.lost.with_label_values(&[queue]).inc();
    }
}
