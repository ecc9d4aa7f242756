//! What the log says about jobs. Text from producers and handlers goes in fields, which are escaped.

use tracing::{Span, debug, error, info, warn};

use tracing::level_filters::LevelFilter;

use crate::format::time::{rfc3339, show};
use crate::job::entry::Entry;
use crate::job::name::Queue;
use crate::job::next::{Due, Next};
use crate::job::state::State;

/// The span is at the highest level so that a failure names its job under any log filter.
pub(super) fn span(queue: &Queue, id: &str, job_type: Option<&str>, attempt: u32) -> Span {
    tracing::error_span!(
        "job",
        queue = queue.as_str(),
        id,
        "type" = job_type,
        attempt,
        otel.kind = tracing::field::Empty
    )
}

/// A span costs as much as the rest of a quick job. So while nothing is logged below `warn`, a job
/// gets one only for the lines about it that are written here.
pub(super) fn span_if_verbose(queue: &Queue, job: &Entry) -> Span {
    if is_verbose() { or_new(&Span::none(), queue, job) } else { Span::none() }
}

pub(super) fn or_new(known: &Span, queue: &Queue, job: &Entry) -> Span {
    match known.is_none() {
        true => {
            span(queue, &job.id, job.job_type.as_deref(), job.record.attempts.saturating_add(1))
        }
        false => known.clone(),
    }
}

fn is_verbose() -> bool {
    LevelFilter::current() >= LevelFilter::INFO
}

/// For a failure on a queue with a breaker.
pub(super) fn failure(span: &Span, next: &Next, is_excused: bool) {
    match next {
        Next::Finish { record, .. } | Next::Park { record, .. } if is_excused => {
            let error = record.last_error();
            warn!(parent: span, error, "job failed while the breaker is open, and spent no attempt");
        }
        _ => decision(|| span.clone(), next),
    }
}

pub(super) fn decision(span: impl FnOnce() -> Span, next: &Next) {
    if !is_verbose()
        && matches!(next, Next::Finish { outcome, .. } if outcome.state == State::Succeeded && outcome.output_error.is_none())
    {
        return;
    }
    let span = &span();
    #[cfg(feature = "otel")]
    match next {
        Next::Finish { outcome, .. } if outcome.state == State::Dead => {
            crate::trace::mark_failed(span, "dead", outcome.error.as_deref())
        }
        Next::Park { due: Due::Retry(_), record } => {
            crate::trace::mark_failed(span, "retrying", record.last_error().as_deref())
        }
        _ => {}
    }
    match next {
        Next::Finish { outcome, .. } => {
            let (error, duration_ms) = (outcome.error.as_deref(), outcome.duration_ms);
            match outcome.state {
                State::Succeeded if let Some(reason) = &outcome.output_error => {
                    warn!(parent: span, duration_ms, reason, "job succeeded, but its output is not stored")
                }
                State::Succeeded => info!(parent: span, duration_ms, "job succeeded"),
                State::Dead => error!(parent: span, error, "job is dead"),
                state => warn!(parent: span, error, "job is {state}"),
            }
        }
        Next::Park { due, record } => {
            let error = record.last_error();
            match *due {
                Due::Disable => {
                    warn!(parent: span, reason = error, "job has disabled its key, and is held")
                }
                Due::At(time) | Due::Replace { at: time, .. } => {
                    debug!(parent: span, "job is scheduled for {}", rfc3339(time))
                }
                Due::Retry(delay) => {
                    warn!(parent: span, error, "job failed, and retries in {}", show(delay))
                }
                Due::Throttle(delay, _) => {
                    warn!(parent: span, reason = error, "job is snoozed for {}, because the upstream is busy", show(delay))
                }
                Due::Pause => debug!(parent: span, "job waits, because its type is paused"),
                Due::Defer(_) => {
                    debug!(parent: span, "job waits, because its handler is throttled")
                }
                Due::Snooze(delay) => {
                    warn!(parent: span, reason = error, "job is snoozed for {}", show(delay))
                }
            }
        }
        Next::Seal => debug!(parent: span, "job waits for its batch"),
        Next::Suspend { .. } => info!(parent: span, "job is suspended"),
        Next::HandBack => info!(parent: span, "job is requeued"),
        Next::Hold(_) => debug!(parent: span, "job is put back by its program"),
    }
}
