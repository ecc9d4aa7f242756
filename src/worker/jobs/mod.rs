//! The jobs that a worker runs, from their start to what follows each run.

mod examine;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::AbortHandle;
use rustc_hash::FxHashMap;
use tracing::Span;

use super::engine::{End, PartitionId, RunId};
use super::inbox::InboxSender;
use super::launch::{EndReporter, Launch};
use super::observe::{self, Observer, Subject, verdict};
use super::report;
use super::settings::Settings;
use crate::format::time::millis;
use crate::handler::{Attempt, Context, QueueContext, Route, StopNotice};
use crate::job::entry::Entry;
use crate::job::log::Excerpt;
use crate::job::name::EntryId;
use crate::job::next::{Case, Next};
use crate::job::policy::Rules;
use crate::job::verdict::{Ending, FailureKind, Stop};
use crate::store::fence::Fence;
use crate::store::workers::exchange::Report;
use crate::store::workers::info::RunningJob;
use crate::store::workers::settlement::Settlement;

const LOG_BATCH_JOBS: usize = 500;
const LOG_BATCH_BYTES: usize = 1 << 20;

/// A job that is ready to start.
pub(super) struct Job {
    partition: PartitionId,
    attempt: Arc<Attempt>,
    route: Arc<Route>,
    /// Its rules, if they are not those of its route.
    own_rules: Option<Box<Rules>>,
    span: Span,
    size: usize,
}

impl Job {
    fn rules(&self) -> &Rules {
        self.own_rules.as_deref().unwrap_or(&self.route.rules)
    }

    fn named_span(&self) -> Span {
        report::or_new(&self.span, &self.attempt.source.queue, &self.attempt.job)
    }
}

struct StartedJob {
    job: Job,
    task: AbortHandle,
    started: Instant,
    stop: Option<Stop>,
}

pub(super) struct Jobs {
    settings: Arc<Settings>,
    sources: Vec<Arc<QueueContext>>,
    /// For each partition, the cooldown of its breaker, if it has one.
    cooldowns: Vec<Option<Duration>>,
    /// For each partition, the handlers that are throttled, and until when.
    throttled: Vec<BTreeMap<String, u64>>,
    paused_types: Vec<BTreeMap<String, u64>>,
    runs: FxHashMap<RunId, StartedJob>,
    /// Failures that are logged only once Redis has said whether the breaker excuses them.
    unreported: BTreeMap<(PartitionId, EntryId), (Span, Next)>,
    /// Redis's time in its last reply, and when that arrived. The worker's own wall clock is never used.
    clock: (u64, Instant),
    has_warned_of_grace: Cell<bool>,
}

impl Jobs {
    pub fn new(settings: Arc<Settings>, stop_notice: &StopNotice) -> Self {
        let source = |(queue, _): &(_, _)| {
            Arc::new(QueueContext {
                queue: Clone::clone(queue),
                worker: settings.owner.name.clone(),
                store: settings.store.clone(),
                max_payload: settings.options.max_payload,
                stop_notice: stop_notice.clone(),
                notes_in_memory: None,
                journals: Arc::new(settings.store.clone()),
                only_checks: false,
            })
        };
        Self {
            sources: settings.queues.iter().map(source).collect(),
            cooldowns: vec![None; settings.queues.len()],
            throttled: vec![BTreeMap::new(); settings.queues.len()],
            paused_types: vec![BTreeMap::new(); settings.queues.len()],
            runs: FxHashMap::default(),
            unreported: BTreeMap::new(),
            clock: (0, Instant::now()),
            has_warned_of_grace: Cell::new(false),
            settings,
        }
    }

    /// Takes note of what Redis did with some settlements.
    pub fn on_report(
        &mut self,
        now: Instant,
        partition: PartitionId,
        sent: &[Settlement],
        were_resent: bool,
        report: &Report,
    ) {
        let queue = &self.sources[partition].queue;
        self.clock = (report.now, now);
        self.cooldowns[partition] = report.cooldown.map(Duration::from_millis);
        self.throttled[partition].clone_from(&report.throttled_handlers);
        self.paused_types[partition].clone_from(&report.paused_types);
        for settlement in sent {
            let entry = settlement.fence.entry;
            if let Some((span, next)) = self.unreported.remove(&(partition, entry)) {
                report::failure(&span, &next, report.excused.contains(&entry));
            }
            if !were_resent && settlement.has_outcome_to_lose() && report.refused.contains(&entry) {
                self.note_discarded(partition, entry);
            }
            if let Some(details) = &settlement.details
                && let Some(receipt) = &details.receipt
            {
                let id = details.id.clone().unwrap_or(details.origin.unwrap_or(entry).to_string());
                receipt.confirm(match report.refused.contains(&entry) {
                    true => Some(if were_resent { "unknown" } else { "lost" }),
                    false if report.excused.contains(&entry) => Some("retrying"),
                    false => report.failed.iter().any(|(dead, _)| *dead == id).then_some("dead"),
                });
            }
        }
        if let Some(duplicates) = &report.duplicates {
            duplicates.log(queue);
        }
        for (id, error) in &report.failed {
            tracing::error!(%queue, id, error, "job is dead");
        }
        for (id, error) in &report.warnings {
            tracing::error!(%queue, id, error, "a job has ended, but Redis refused a part of that");
        }
    }

    pub fn note_discarded(&self, partition: PartitionId, entry: EntryId) {
        let queue = &self.sources[partition].queue;
        self.observe(partition, None, |metrics, job| metrics.lost(job.queue));
        tracing::warn!(%queue, %entry, "discarded an outcome, because this worker had lost the job");
    }

    pub fn start(
        &mut self,
        now: Instant,
        run: RunId,
        mut job: Job,
        inbox_sender: &InboxSender,
    ) -> Launch {
        // The time that it has waited for a slot is not taken from its timeout.
        if let Some(attempt) = Arc::get_mut(&mut job.attempt) {
            attempt.deadline += now - attempt.clock.1;
        }
        let waited =
            Duration::from_millis(self.redis_time(now).saturating_sub(job.attempt.fence.entry.ms));
        self.observe(job.partition, job.attempt.job.job_type.as_deref(), |metrics, job| {
            metrics.started(job, waited)
        });
        tracing::debug!(parent: &job.span, "job started");
        let (task, abort) = AbortHandle::new_pair();
        let launch = Launch {
            context: Context { attempt: job.attempt.clone() },
            route: job.route.clone(),
            span: job.span.clone(),
            abort,
            reporter: EndReporter::new(run, inbox_sender.clone()),
        };
        self.runs.insert(run, StartedJob { job, task, started: now, stop: None });
        launch
    }

    pub fn ask_to_stop(&mut self, run: RunId, why: Stop) {
        if let Some(run) = self.runs.get_mut(&run) {
            run.stop = Some(why);
            run.job.attempt.ask_to_stop(why);
        }
    }

    pub fn abort(&self, run: RunId) {
        self.runs.get(&run).inspect(|run| run.task.abort());
    }

    pub fn was_asked_to_stop(&self, run: RunId) -> bool {
        self.runs.get(&run).is_none_or(|run| run.stop.is_some())
    }

    /// Ends a run without its handler.
    pub fn give_up(&mut self, now: Instant, run: RunId) -> Option<End> {
        let span = self.runs.get(&run)?.job.named_span();
        tracing::error!(parent: &span, "the handler cannot be stopped, because it or another one blocks its thread");
        self.end(now, run, Ending::Forced)
    }

    /// Gives `None` for a run that was given up on.
    pub fn end(&mut self, now: Instant, run: RunId, ending: Ending) -> Option<End> {
        let StartedJob { job, started, stop, .. } = self.runs.remove(&run)?;
        if stop == Some(Stop::Lost) {
            self.observe(job.partition, None, |metrics, job| metrics.lost(job.queue));
            tracing::warn!(parent: &job.named_span(), "stopped a job that this worker had lost, and discarded its outcome");
            return Some(End::Lost);
        }
        if let (Ending::Returned(Err(failure)), None) = (&ending, stop)
            && let FailureKind::WorkerFault { is_general } = failure.kind
            && (is_general || self.settings.routes.has_only_one())
        {
            let job_type = job.attempt.job.job_type.as_deref();
            self.observe(job.partition, job_type, |metrics, job| {
                metrics.decided(job, verdict(&Next::HandBack), None)
            });
            let error = &failure.message;
            tracing::error!(parent: &job.named_span(), error, "this worker cannot start jobs, so it requeues this one and pauses");
            return Some(End::WorkerFault);
        }
        Some(End::Decided(self.decide(now, &job, now - started, ending, stop)))
    }

    fn decide(
        &mut self,
        now: Instant,
        run: &Job,
        ran_for: Duration,
        ending: Ending,
        stop: Option<Stop>,
    ) -> Settlement {
        let (Attempt { job, fence, .. }, rules) = (&*run.attempt, run.rules());
        let stop = stop.filter(|why| {
            *why != Stop::Timeout || !run.attempt.is_blameless.load(Ordering::Relaxed)
        });
        let succeeded = matches!(ending, Ending::Returned(Ok(_)));
        let calls_upstream = job.signal().is_none() && !run.route.handler.is_graph();
        let cooldown =
            self.cooldowns[run.partition].filter(|_| calls_upstream && ending.may_be_outage(stop));
        let clears_checkpoint = ending.clears_checkpoint(stop);
        let case = self.case(now, job, rules, *fence, ran_for);
        let next = case.after(ending, stop);
        let excuse = cooldown
            .and_then(|cooldown| Some((cooldown, case.excused_by_breaker(&next, cooldown)?)));
        self.observe(run.partition, job.job_type.as_deref(), |metrics, job| {
            metrics.decided(job, verdict(&next), Some(ran_for))
        });
        if job.signal().is_none() {
            let waited =
                observe::waited(job, fence.entry.ms, case.now.saturating_sub(millis(ran_for)));
            self.count(run.partition, Some(job), &next, Some((waited, ran_for)));
        }
        let copied = if succeeded && self.settings.keep.keep_payloads { run.size } else { 0 };
        let settle = |next: Next| {
            let receipt =
                run.attempt.receipt().take().inspect(|it| it.expect(next.state().as_str()));
            let settlement = Settlement::new(*fence, next, rules.result_ttl, Some(job), run.size)
                .with_receipt(receipt)
                .expiring_at(rules.expiry_of(job))
                .with_log(job.origin, run.attempt.log().excerpt())
                .copying(copied)
                .clearing_checkpoint(clears_checkpoint)
                .throttling(|| self.settings.routes.throttled_with(&run.route));
            if calls_upstream { settlement } else { settlement.refunded() }
        };
        if let Some((cooldown, record)) = excuse {
            self.unreported.insert((run.partition, fence.entry), (run.named_span(), next.clone()));
            return settle(next).unless_excused(cooldown, &record);
        }
        report::decision(|| run.named_span(), &next);
        if matches!(next, Next::Suspend { .. }) {
            return settle(next).with_suspension(run.attempt.take_suspension());
        }
        settle(next).with_follow_ups(if succeeded {
            run.attempt.take_follow_ups()
        } else {
            Vec::new()
        })
    }

    /// The logs that have grown since they were last stored, as far as one call should carry them.
    pub fn unsaved_logs(&self, partition: PartitionId) -> Vec<(Fence, (EntryId, Excerpt))> {
        let mut unsaved: Vec<&Attempt> = (self.runs.values())
            .filter(|run| run.job.partition == partition && run.job.attempt.log().is_unsaved)
            .map(|run| &*run.job.attempt)
            .collect();
        // So that every run has its turn, if there are more than that.
        fastrand::shuffle(&mut unsaved);
        let mut bytes = 0;
        let take = |attempt: &Attempt| {
            let log = (bytes < LOG_BATCH_BYTES).then(|| attempt.log().excerpt())??;
            bytes += log.size();
            Some((attempt.fence, (attempt.job.origin, log)))
        };
        unsaved.into_iter().take(LOG_BATCH_JOBS).map_while(take).collect()
    }

    /// A partition's runs that have gone on for longest.
    pub fn longest_runs(&self, partition: PartitionId, most: usize) -> Vec<RunningJob> {
        let mut runs: Vec<_> =
            self.runs.iter().filter(|(_, run)| run.job.partition == partition).collect();
        runs.sort_unstable_by_key(|(id, _)| **id);
        let describe = |(_, StartedJob { job, started, .. }): (_, &StartedJob)| RunningJob {
            queue: job.attempt.source.queue.to_string(),
            id: job.attempt.job.id.clone(),
            job_type: job.attempt.job.job_type.clone(),
            age_ms: millis(started.elapsed()),
        };
        runs.into_iter().take(most).map(describe).collect()
    }

    fn case<'a>(
        &'a self,
        now: Instant,
        job: &'a Entry,
        rules: &'a Rules,
        fence: Fence,
        ran_for: Duration,
    ) -> Case<'a> {
        let (worker, now) = (&self.settings.owner.name, self.redis_time(now));
        Case { job, rules, crashes: fence.crashes(), worker, now, ran_for, chance: fastrand::f64() }
    }

    fn redis_time(&self, now: Instant) -> u64 {
        self.clock.0 + (now - self.clock.1).as_millis() as u64
    }

    fn count(
        &self,
        partition: PartitionId,
        job: Option<&Entry>,
        next: &Next,
        run: Option<(Duration, Duration)>,
    ) {
        let names =
            job.map(|job| (job.job_type.as_deref(), job.key.as_deref())).unwrap_or_default();
        self.settings.counter.count(partition, names, |tally| observe::count(tally, next, run));
    }

    /// Tells the metrics about a job, if there are any.
    fn observe(
        &self,
        partition: PartitionId,
        job_type: Option<&str>,
        tell: impl FnOnce(&dyn Observer, Subject),
    ) {
        if let Some(observer) = &self.settings.options.observer {
            let declared = job_type.is_some_and(|job_type| self.settings.routes.declares(job_type));
            tell(
                &**observer,
                Subject { queue: self.sources[partition].queue.as_str(), job_type, declared },
            );
        }
    }
}
