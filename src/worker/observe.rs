//! What a worker tells its metrics, and what it counts for the figures in Redis.

use std::time::Duration;

use crate::job::entry::Entry;
use crate::job::next::{Due, Next};
use crate::job::state::State;
use crate::store::stats::tally::Tally;

/// A job, as far as metrics tell jobs apart.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) struct Subject<'a> {
    pub queue: &'a str,
    pub job_type: Option<&'a str>,
    /// The worker has a handler for just this type, so the type is not a producer's invention.
    pub declared: bool,
}

pub(crate) trait Observer: Send + Sync + std::fmt::Debug {
    fn started(&self, job: Subject, waited: Duration);
    /// `ran_for` is `None` for a job that did not start.
    fn decided(&self, job: Subject, verdict: &'static str, ran_for: Option<Duration>);
    fn lost(&self, queue: &str);
}

/// A word for where a job went.
pub(super) fn verdict(next: &Next) -> &'static str {
    match next {
        Next::Finish { outcome, .. } => outcome.state.as_str(),
        Next::Park { due: Due::At(_) | Due::Replace { .. } | Due::Pause, .. } => "scheduled",
        Next::Park { due: Due::Retry(_), .. } => "retrying",
        Next::Park { .. } => "snoozed",
        Next::Seal => "held",
        Next::Suspend { .. } => "suspended",
        Next::HandBack | Next::Hold(_) => "handed_back",
    }
}

/// How long a job that starts at `start` has waited. Before its first run, that includes any time behind its key's other jobs.
pub(super) fn waited(job: &Entry, queued_at: u64, start: u64) -> Duration {
    let is_first = !job.record.has_run()
        && job.workflow.is_none()
        && job.replacement.is_none()
        && job.after_batch.is_none();
    let ready_at = if is_first { job.origin.ms.max(job.start_at.unwrap_or(0)) } else { queued_at };
    Duration::from_millis(start.saturating_sub(ready_at.min(queued_at)))
}

/// `run` has how long the job has waited and run, if it has started.
pub(super) fn count(tally: &mut Tally, next: &Next, run: Option<(Duration, Duration)>) {
    match next {
        Next::Finish { outcome, .. } if outcome.state == State::Succeeded => tally.succeeded += 1,
        Next::Finish { outcome, .. } if outcome.state == State::Dead => tally.dead += 1,
        Next::Park { due: Due::Retry(_), .. } => tally.retried += 1,
        _ => {}
    }
    if let Some((waited, ran_for)) = run {
        tally.busy_micros += ran_for.as_micros() as u64;
        tally.waited.record(waited);
        tally.ran.record(ran_for);
    }
}
