//! Reads a delivered entry, and plans either its run or what becomes of it without one.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Job, Jobs};
use crate::format::time::{MAX_DURATION, show};
use crate::handler::Attempt;
use crate::job::entry::{Entry, RawEntry};
use crate::job::name::Queue;
use crate::job::state::State;
use crate::store::fence::Fence;
use crate::store::workers::exchange::Delivered;
use crate::store::workers::settlement::Settlement;
use crate::worker::engine::{Delivery, PartitionId, Plan};
use crate::worker::observe::verdict;
use crate::worker::report;

impl Jobs {
    /// `direct` says, for an entry that no script has seen, whether the worker may keep such entries.
    pub fn examine(
        &self,
        now: Instant,
        partition: PartitionId,
        delivered: Delivered,
        direct: Option<bool>,
    ) -> Delivery<Job> {
        let Delivered { fence, group, is_new, entry } = delivered;
        let (size, is_plain) = (entry.size(), !entry.needs_admission());
        let plan = match direct.is_none_or(|may_keep| may_keep && is_plain) {
            true => self.plan(now, partition, (fence, is_new), entry, size),
            false => Plan::Settle(Settlement::unread(fence)),
        };
        Delivery { fence, group, size, is_plain, plan }
    }

    fn plan(
        &self,
        now: Instant,
        partition: PartitionId,
        (fence, is_new): (Fence, bool),
        entry: RawEntry,
        size: usize,
    ) -> Plan<Job> {
        let (source, settings) = (&self.sources[partition], &*self.settings);
        let size = size + entry.withheld.as_ref().map_or(0, |(_, size)| *size);
        let job = match entry.parse(settings.options.max_payload) {
            Ok(job) => job,
            Err(invalid) => {
                let span = report::span(&source.queue, &invalid.id, None, 0);
                let next = invalid.into_next(&settings.owner.name, self.redis_time(now));
                self.observe(partition, None, |metrics, job| {
                    metrics.decided(job, verdict(&next), None)
                });
                self.count(partition, None, &next, None);
                report::decision(|| span, &next);
                return Plan::Settle(Settlement::new(
                    fence,
                    next,
                    settings.rules.result_ttl,
                    None,
                    size,
                ));
            }
        };
        let span = report::span_if_verbose(&source.queue, &job);
        #[cfg(feature = "otel")]
        let job = crate::trace::join(&span, &source.queue, job);
        let route = settings.routes.route_of(&job);
        let declared = route.and_then(|route| route.declared());
        let rules = route.map_or(Cow::Borrowed(&settings.rules), |route| {
            route.rules_for(&job, declared.as_deref())
        });
        let case = self.case(now, &job, &rules, fence, Duration::ZERO);
        let is_paused = job
            .job_type
            .as_ref()
            .is_some_and(|name| self.paused_types[partition].contains_key(name));
        let next = match (
            case.instead_of_start().or_else(|| is_paused.then(|| case.while_paused())?),
            route,
        ) {
            (Some(next), _) => next,
            (None, None) => case.without_handler(),
            (None, Some(route))
                if let Some(until) = self.throttled[partition].get(route.name())
                    && *until > case.now =>
            {
                case.while_throttled(*until)
            }
            (None, Some(route)) => {
                let (timeout, route, clock) = (case.timeout(), route.clone(), (case.now, now));
                self.check_timeout(&source.queue, &job, timeout);
                let is_first_delivery = is_new && job.origin == fence.entry;
                let attempt = Attempt::new(job, fence, source.clone(), &rules, clock);
                let may_have_run = attempt.may_have_run || !is_new;
                let attempt =
                    Arc::new(Attempt { is_first_delivery, may_have_run, declared, ..attempt });
                let kill_after = rules.kill_after;
                let expires_in =
                    attempt.expires_at.map(|at| Duration::from_millis(at.saturating_sub(clock.0)));
                let own_rules =
                    if let Cow::Owned(rules) = rules { Some(Box::new(rules)) } else { None };
                let job = Job { partition, attempt, route, own_rules, span, size };
                return Plan::Run { job, timeout, kill_after, expires_in };
            }
        };
        self.observe(partition, job.job_type.as_deref(), |metrics, job| {
            metrics.decided(job, verdict(&next), None)
        });
        if next.state() == State::Dead {
            self.count(partition, Some(&job), &next, None);
        }
        report::decision(|| report::or_new(&span, &source.queue, &job), &next);
        let settlement = Settlement::new(fence, next, rules.result_ttl, Some(&job), size);
        Plan::Settle(settlement.expiring_at(rules.expiry_of(&job)))
    }

    /// Warns once of a job that has been given more time than a deploy would leave it.
    fn check_timeout(&self, queue: &Queue, job: &Entry, timeout: Duration) {
        let (grace, usual) = (self.settings.options.grace, self.settings.rules.timeout);
        let is_chosen = (job.timeout.is_some() || timeout != usual) && !job.is_in_final_run();
        if is_chosen
            && timeout > grace
            && timeout < MAX_DURATION
            && !self.has_warned_of_grace.replace(true)
        {
            tracing::warn!(
                %queue,
                "type" = job.job_type,
                "a job's timeout ({}) is longer than the worker's grace ({}), so a deploy can cut it off. Raise grace to let such jobs finish",
                show(timeout),
                show(grace),
            );
        }
    }
}
