//! What a worker tells its metrics.

use std::time::Duration;

use crate::job::next::{Due, Next};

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
        Next::Park { due: Due::At(_) | Due::Replace { .. }, .. } => "scheduled",
        Next::Park { due: Due::Retry(_), .. } => "retrying",
        Next::Park { .. } => "snoozed",
        Next::Seal => "held",
        Next::Suspend { .. } => "suspended",
        Next::HandBack | Next::Hold(_) => "handed_back",
    }
}
