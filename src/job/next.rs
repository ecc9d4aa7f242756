//! Decides what becomes of a job: before it starts, and when its handler has ended.

use std::time::Duration;

use super::entry::{Entry, Invalid};
use super::outcome::Draft;
use super::output::Output;
use super::policy::Rules;
use super::record::{Cause, Death, MAX_ERROR, Record, Setback, SetbackKind};
use super::state::State;
use super::verdict::{Ending, Failure, FailureKind, Stop, Upstream};
use crate::format::text::shortened;
use crate::format::time::{millis, rfc3339, show};

/// After this many crashes a job is a suspect. `returns.lua` holds the same number.
pub(crate) const CRASHES_TO_SUSPECT: u32 = 2;
/// Without a floor, snoozes of no length would spin and never add up to `max_snooze`.
const MIN_SNOOZE: Duration = Duration::from_millis(10);

/// Where a job goes from here.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every job takes the large one")]
pub(crate) enum Next {
    /// It ends. `record` is kept with the dead job, or in the archive.
    Finish { outcome: Draft, record: Record },
    /// It waits in Redis until `due`.
    Park { due: Due, record: Record },
    /// It goes back to the front of the queue, as if it had never started.
    HandBack,
    /// The same, and its queue starts no job for this long.
    Hold(Duration),
    /// It seals its batch, and waits for the members.
    Seal,
    /// It waits in Redis for its children, a signal or a timer.
    Suspend { record: Record },
}

impl Next {
    /// The job's state afterwards, as users see it.
    pub fn state(&self) -> State {
        match self {
            Self::Finish { outcome, .. } => outcome.state,
            Self::Park { record, .. } if record.has_setbacks() => State::Retrying,
            Self::Park { .. } => State::Scheduled,
            Self::HandBack | Self::Hold(_) => State::Waiting,
            Self::Seal => State::Held,
            Self::Suspend { .. } => State::Suspended,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    At(u64),
    Retry(Duration),
    Snooze(Duration),
    /// A snooze that may hold the other jobs of that upstream.
    Throttle(Duration, Upstream),
    /// It has not run, because its handler is throttled until then.
    Defer(u64),
    /// It has not run, because its type is paused. Redis knows until when.
    Pause,
    /// It disables its key, and is then held behind that.
    Disable,
    /// It takes the place of a waiting job with its id. `max_wait` counts from the first such entry.
    Replace {
        at: u64,
        max_wait: Option<Duration>,
    },
}

impl Due {
    pub fn time(self, now: u64) -> u64 {
        match self {
            Self::At(time) | Self::Defer(time) | Self::Replace { at: time, .. } => time,
            Self::Disable | Self::Pause => now,
            Self::Retry(delay) | Self::Snooze(delay) | Self::Throttle(delay, _) => {
                now.saturating_add(millis(delay))
            }
        }
    }
}

/// Everything that a decision depends on.
pub(crate) struct Case<'a> {
    pub job: &'a Entry,
    pub rules: &'a Rules,
    /// Leases that ran out on the job since a worker last settled it.
    pub crashes: u32,
    pub worker: &'a str,
    pub now: u64,
    pub ran_for: Duration,
    /// A random number from 0 to 1.
    pub chance: f64,
}

impl Invalid {
    pub fn into_next(self, worker: &str, now: u64) -> Next {
        let error = format!("invalid job: {}", self.reason);
        let outcome = Draft::new((self.id, self.origin), State::Dead, worker, now)
            .with_error(shortened(&error, MAX_ERROR));
        Next::Finish { outcome, record: Record::default() }
    }
}

impl Case<'_> {
    /// What to do instead of starting the job, if anything.
    pub fn instead_of_start(&self) -> Option<Next> {
        let record = || self.record();
        let keeps_crashing =
            self.crashes.saturating_sub(CRASHES_TO_SUSPECT) >= self.rules.max_crashes;
        if self.job.is_in_final_run() {
            return (keeps_crashing || !self.rules.final_run).then(|| self.end_as_settled());
        }
        if keeps_crashing {
            let error = format!(
                "the job keeps killing its worker: {} crashes while it ran apart from other jobs that had crashed",
                self.crashes - CRASHES_TO_SUSPECT
            );
            return Some(
                self.with_final_run(Cause::CutOff, self.finish(State::Dead, error, record())),
            );
        }
        if self.job.after_batch.is_some() && self.job.record.batch().is_none() {
            return Some(Next::Seal);
        }
        let start_at = self.job.start_at.filter(|at| !self.job.record.delayed && *at > self.now);
        if self.expires_before(start_at.unwrap_or(self.now)) {
            let error = self.job.record.last_error().filter(|_| self.job.record.has_failed());
            return Some(self.expire(error.as_deref(), record()));
        }
        if let Some(replacement) = self.job.replacement.filter(|_| !self.job.record.delayed) {
            let (at, max_wait) = (
                replacement.due(self.job.origin.ms, self.job.start_at, self.now),
                replacement.max_wait,
            );
            let mut record = self.job.record.clone();
            record.delayed = true;
            return Some(Next::Park { due: Due::Replace { at, max_wait }, record });
        }
        if let Some(at) = start_at {
            // It has not run yet, so the crash of a worker that had read it is no part of its history.
            let mut record = self.job.record.clone();
            record.delayed = true;
            return Some(Next::Park { due: Due::At(at), record });
        }
        let field = self.job.unknown_field.as_ref()?;
        Some(
            self.leave_to_others(format!(
                "this version of Ackline does not know the field {field}"
            )),
        )
    }

    /// What follows from a handler's ending. `stop` is why it was asked to stop, if it was.
    pub fn after(&self, ending: Ending, stop: Option<Stop>) -> Next {
        if self.job.is_in_final_run() {
            return self.after_final_run(ending, stop);
        }
        let mut failure = match ending {
            // Finished work counts even if it came late: running it again could repeat its effects.
            Ending::Returned(Ok(output)) => return self.succeed(&output),
            Ending::Returned(Err(failure)) => Some(failure),
            Ending::Panicked(message) => {
                Some(Failure::retry(format!("the handler panicked: {message}")))
            }
            Ending::Forced => None,
        };
        let parts = failure.as_mut().and_then(|failure| failure.parts.take());
        match self.after_failure(failure, stop) {
            Next::Finish { outcome, record } if outcome.state == State::Dead => {
                Next::Finish { outcome: Draft { error_parts: parts, ..outcome }, record }
            }
            next => next,
        }
    }

    /// `failure` is `None` if the handler was forced to stop.
    fn after_failure(&self, failure: Option<Failure>, stop: Option<Stop>) -> Next {
        let backoff = || Some(self.rules.retry_delay_of(self.job, self.attempt(), self.chance));
        let may_repeat = !self.rules.runs_at_most_once(self.job);
        // A program that has final runs acts on its failures, so a shutdown must not undo one.
        let has_acted = |failure: &Failure| {
            self.rules.final_run
                && matches!(
                    failure.kind,
                    FailureKind::Permanent | FailureKind::Again(_) | FailureKind::Cancelled
                )
        };
        let stop =
            stop.filter(|why| *why != Stop::Shutdown || !failure.as_ref().is_some_and(has_acted));
        match (stop, failure) {
            // Its work is done for now. Redis acts on a cancel once it has stored that.
            (_, Some(Failure { kind: FailureKind::Suspended, .. })) => {
                let mut record = self.record();
                (record.delayed, record.throttled) = (true, false);
                Next::Suspend { record }
            }
            (_, Some(Failure { kind: FailureKind::Continued { first_number }, .. })) => {
                Next::Suspend { record: self.job.record.next_generation(first_number) }
            }
            (_, Some(Failure { kind: FailureKind::Cancelled, message, .. })) => {
                self.cancel(message)
            }
            (_, Some(Failure { kind: FailureKind::Unrepeatable, message, .. })) => {
                self.fail(SetbackKind::Failed, message, None)
            }
            (Some(Stop::Timeout), failure) => {
                let detail = failure.map(|failure| format!(": {failure}")).unwrap_or_default();
                let error = format!("timed out after {}{detail}", show(self.timeout()));
                let next =
                    self.fail(SetbackKind::TimedOut, error, backoff().filter(|_| may_repeat));
                self.with_final_run(Cause::Timeout, next)
            }
            (Some(Stop::Cancelled), _) => self.cancel(Failure::cancelled().message),
            (Some(Stop::Shutdown | Stop::Lost), _) | (None, None) => Next::HandBack,
            (None, Some(Failure { kind, message, .. })) => match kind {
                FailureKind::Retry => self.fail(SetbackKind::Failed, message, backoff()),
                FailureKind::Crashed if may_repeat => self.with_final_run(
                    Cause::Crash,
                    self.fail(SetbackKind::Failed, message, backoff()),
                ),
                FailureKind::Crashed => {
                    let error = format!("at_most_once forbids another run: {message}");
                    self.with_final_run(Cause::CutOff, self.fail(SetbackKind::Failed, error, None))
                }
                FailureKind::CutOff => self
                    .with_final_run(Cause::CutOff, self.fail(SetbackKind::Failed, message, None)),
                FailureKind::Again(delay) => self.park(
                    Due::Retry(delay),
                    &message,
                    self.failed(SetbackKind::Failed, &message),
                ),
                FailureKind::RetryIn(delay) => self.fail(SetbackKind::Failed, message, Some(delay)),
                FailureKind::Interrupted
                | FailureKind::Suspended
                | FailureKind::Continued { .. }
                | FailureKind::Cancelled => Next::HandBack,
                FailureKind::PutBack(hold) => Next::Hold(hold),
                FailureKind::WorkerFault { .. } | FailureKind::Declined => {
                    self.leave_to_others(message)
                }
                // They come back spread out, so that each finds the room that another has freed.
                FailureKind::NoRoom => {
                    let delay = Duration::from_millis(
                        (self.job.record.snoozed_ms / 20).clamp(1000, 60_000),
                    );
                    self.snooze(delay.mul_f64(1.0 - self.chance * 0.9), message, None)
                }
                FailureKind::DisableKey if self.job.key.is_some() => self.park(
                    Due::Disable,
                    &message,
                    self.record_with(SetbackKind::Snoozed, &message),
                ),
                FailureKind::Permanent | FailureKind::Unrepeatable | FailureKind::DisableKey => {
                    self.fail(SetbackKind::Failed, message, None)
                }
                FailureKind::Snooze(delay) => self.snooze(delay, message, None),
                FailureKind::Throttle(delay, upstream) => {
                    self.snooze(delay, message, Some(upstream))
                }
            },
        }
    }

    /// If `next` is a death, and the handler wants to hear of those: a run that tells it first.
    fn with_final_run(&self, cause: Cause, next: Next) -> Next {
        match next {
            Next::Finish { outcome, mut record }
                if self.rules.final_run
                    && outcome.state == State::Dead
                    && !self.job.is_in_final_run() =>
            {
                let error = outcome.error.unwrap_or_default();
                (record.delayed, record.death) = (true, Some(Box::new(Death { cause, error })));
                Next::Park { due: Due::Defer(self.now), record }
            }
            next => next,
        }
    }

    fn after_final_run(&self, ending: Ending, stop: Option<Stop>) -> Next {
        let failure = match (ending, stop) {
            (Ending::Returned(Err(failure)), None | Some(Stop::Shutdown)) => failure,
            (Ending::Forced, None | Some(Stop::Shutdown | Stop::Lost)) => return Next::HandBack,
            _ => return self.end_as_settled(),
        };
        let has_crashed = self.job.record.death.as_ref().is_some_and(|it| it.cause == Cause::Crash);
        match failure.kind {
            FailureKind::Interrupted => Next::HandBack,
            FailureKind::PutBack(hold) => Next::Hold(hold),
            FailureKind::WorkerFault { .. } | FailureKind::Declined => {
                self.leave_to_others(failure.message)
            }
            FailureKind::Snooze(delay) => self.snooze(delay, failure.message, None),
            FailureKind::Again(delay) if has_crashed => {
                let mut record = self.record();
                record.death = None;
                Next::Park { due: Due::Retry(delay), record }
            }
            _ => self.end_as_settled(),
        }
    }

    /// Ends a job that has had its final run, or cannot have one.
    fn end_as_settled(&self) -> Next {
        let mut record = self.record();
        match record.death.take() {
            Some(death) => self.finish(State::Dead, death.error, record),
            None => self.finish(State::Cancelled, Failure::cancelled().message, record),
        }
    }

    /// Sets aside a job whose handler is throttled until `time`. It has not run, so nothing counts against it.
    pub fn while_throttled(&self, time: u64) -> Next {
        self.park(Due::Defer(time), "its handler is throttled", self.record())
    }

    /// For a job whose type is paused. One that is only to hear of its end, or to clean up, still runs.
    pub fn while_paused(&self) -> Option<Next> {
        let is_ending = self.job.is_in_final_run() || self.job.record.is_cancelled;
        (!is_ending).then(|| self.park(Due::Pause, "its type is paused", self.record()))
    }

    pub fn without_handler(&self) -> Next {
        self.leave_to_others(match &self.job.job_type {
            Some(name) => format!("no handler for the type {name:?}"),
            None => "the job has no type, and the worker has no catch-all handler".to_owned(),
        })
    }

    /// Snoozes a job that this worker cannot run, since a newer worker may be rolling out.
    fn leave_to_others(&self, reason: String) -> Next {
        let so_far = Duration::from_millis(self.job.record.snoozed_ms);
        let delay = (so_far / 4).clamp(Duration::from_secs(1), Duration::from_mins(1));
        self.snooze(delay, reason, None)
    }

    /// If `next` is a failure that an upstream's outage could explain: the record for the job to
    /// wait with instead, having spent no attempt.
    pub fn excused_by_breaker(&self, next: &Next, cooldown: Duration) -> Option<Record> {
        let (Next::Finish { record, .. } | Next::Park { record, .. }) = next else { return None };
        let reason = format!("the upstream is down: {}", record.last_error()?);
        match self.snooze(cooldown, reason, None) {
            Next::Park { mut record, .. } => {
                record.excused = true;
                Some(record)
            }
            _ => None,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.rules.timeout_of(self.job)
    }

    fn attempt(&self) -> u32 {
        self.job.record.attempts.saturating_add(1)
    }

    fn succeed(&self, output: &Output) -> Next {
        let mut outcome = self.draft(State::Succeeded, self.attempt());
        if self.rules.store_output {
            outcome = outcome.with_output(output, self.rules.max_output);
        } else if self.job.parent().is_some() && !matches!(&output.bytes[..], b"" | b"null") {
            // Its parent must not take `null` for what it has returned.
            let output_error = Some("its handler has store_output off".to_owned());
            outcome = Draft { output_truncated: true, output_error, ..outcome };
        }
        let mut record = self.record();
        record.shorten_last_error();
        Next::Finish { outcome, record }
    }

    fn cancel(&self, reason: String) -> Next {
        let mut record = self.record();
        record.attempts = self.attempt();
        self.finish(State::Cancelled, reason, record)
    }

    /// The record once this attempt has been spent.
    fn failed(&self, kind: SetbackKind, error: &str) -> Record {
        let mut record = self.record_with(kind, error);
        (record.attempts, record.throttled) = (self.attempt(), false);
        record
    }

    /// Without `retry_in`, the job is dead.
    fn fail(&self, kind: SetbackKind, error: String, retry_in: Option<Duration>) -> Next {
        let record = self.failed(kind, &error);
        let max_attempts = self.rules.max_attempts_of(self.job);
        match retry_in.filter(|_| record.attempts < max_attempts) {
            Some(delay) => self.park(Due::Retry(delay), &error, record),
            None => self.finish(State::Dead, error, record),
        }
    }

    fn snooze(&self, delay: Duration, reason: String, busy: Option<Upstream>) -> Next {
        let mut record = self.record_with(SetbackKind::Snoozed, &reason);
        let left = millis(self.rules.max_snooze).saturating_sub(record.snoozed_ms);
        if left == 0 {
            let error = format!(
                "snoozed for all of max_snooze ({}): {reason}",
                show(self.rules.max_snooze)
            );
            return self.with_final_run(Cause::CutOff, self.finish(State::Dead, error, record));
        }
        let delay = millis(delay.max(MIN_SNOOZE)).min(left);
        record.snoozed_ms += delay;
        record.throttled = busy.is_some();
        let delay = Duration::from_millis(delay);
        let due = match (busy, self.rules.hold_queue) {
            (None, _) | (_, Some(false)) => Due::Snooze(delay),
            (Some(_), Some(true)) => Due::Throttle(delay, Upstream::Queue),
            (Some(upstream), None) => Due::Throttle(delay, upstream),
        };
        self.park(due, &reason, record)
    }

    fn park(&self, due: Due, error: &str, mut record: Record) -> Next {
        if self.expires_before(due.time(self.now)) {
            return self.expire(Some(error), record);
        }
        record.delayed = true;
        Next::Park { due, record }
    }

    /// A job that has failed is kept among the dead, like any other that cannot succeed.
    fn expire(&self, last_error: Option<&str>, record: Record) -> Next {
        let error = match last_error {
            Some(error) => {
                format!("expires_in ends before the next attempt; the last one: {error}")
            }
            None => "expires_in ends before the job can start".to_owned(),
        };
        let state = if record.has_failed() { State::Dead } else { State::Expired };
        self.finish(state, error, record)
    }

    fn finish(&self, state: State, error: String, mut record: Record) -> Next {
        record.shorten_last_error();
        let outcome = self.draft(state, record.attempts).with_error(shortened(&error, MAX_ERROR));
        Next::Finish { outcome, record }
    }

    fn draft(&self, state: State, attempts: u32) -> Draft {
        let draft =
            Draft::new((self.job.id.clone(), self.job.origin), state, self.worker, self.now);
        let (job_type, key) = (self.job.job_type.clone(), self.job.key.clone());
        let (tags, duration_ms) = (self.job.tags.clone(), self.ran_for.as_millis() as u64);
        Draft { job_type, key, tags, attempts, duration_ms, ..draft }
    }

    fn expires_before(&self, time: u64) -> bool {
        self.rules.expiry_of(self.job).is_some_and(|end| end < time)
    }

    /// The job's record, with the crashes that only the pending list has known of so far.
    fn record(&self) -> Record {
        let mut record = self.job.record.clone();
        if self.crashes > 0 {
            let error = format!(
                "an earlier worker died or lost Redis while running it (times: {})",
                self.crashes
            );
            record.push(Setback { duration_ms: 0, ..self.setback(SetbackKind::Crashed, &error) });
        }
        record
    }

    fn record_with(&self, kind: SetbackKind, error: &str) -> Record {
        let mut record = self.record();
        record.push(self.setback(kind, error));
        record
    }

    fn setback(&self, kind: SetbackKind, error: &str) -> Setback {
        Setback {
            attempt: self.attempt(),
            kind,
            error: error.to_owned(),
            worker: self.worker.to_owned(),
            at: rfc3339(self.now),
            duration_ms: self.ran_for.as_millis() as u64,
        }
    }
}
