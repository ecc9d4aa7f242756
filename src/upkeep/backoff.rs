//! How a loop that never gives up reports its failures, and how long it waits after each.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::Error;
use crate::store::reconnect_delays;

/// A loop warns no more often than this, however often it fails.
const QUIET: Duration = Duration::from_secs(30);

/// An outage fails the loops of every queue. Only so many of them say so in that time.
const OUTAGE_WARNINGS: usize = 20;

static ERRORS: AtomicU64 = AtomicU64::new(0);

/// How many calls of this process's loops have failed.
#[cfg(feature = "cli")]
pub(crate) fn redis_errors() -> u64 {
    ERRORS.load(Ordering::Relaxed)
}

fn may_warn_of_outage() -> bool {
    static RECENT: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.retain(|at| at.elapsed() < QUIET);
    let may_warn = recent.len() < OUTAGE_WARNINGS;
    recent.extend(may_warn.then(Instant::now));
    may_warn
}

pub(crate) struct RetryBackoff {
    activity: String,
    delays: Option<Box<dyn Iterator<Item = Duration> + Send + Sync>>,
    warned_at: Option<Instant>,
    owes_all_clear: bool,
}

impl RetryBackoff {
    /// `activity` completes "cannot ...".
    pub fn new(activity: impl Into<String>) -> Self {
        Self { activity: activity.into(), delays: None, warned_at: None, owes_all_clear: false }
    }

    /// Repeats what a process does first, for as long as Redis is unavailable.
    pub async fn wait_for_redis<T>(
        mut start: impl AsyncFnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut backoff = Self::new("start, so waiting for Redis");
        loop {
            match start().await {
                Err(error) if error.is_transient() => {
                    tokio::time::sleep(backoff.failed(&error)).await
                }
                other => return other,
            }
        }
    }

    /// Gives how long to wait before trying again.
    pub fn failed(&mut self, error: &Error) -> Duration {
        if self.warned_at.is_none_or(|at| at.elapsed() >= QUIET)
            && (!error.is_transient() || may_warn_of_outage())
        {
            tracing::warn!("cannot {}, and will keep trying: {error}", self.activity);
            (self.warned_at, self.owes_all_clear) = (Some(Instant::now()), true);
        }
        self.delay()
    }

    /// Gives how long to wait after a round that says so itself if it went well.
    pub fn after(&mut self, round: Result<Duration, Error>) -> Duration {
        round.inspect(|_| self.succeeded()).unwrap_or_else(|error| self.failed(&error))
    }

    /// For a caller that decides for itself when to try again.
    pub fn note<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.inspect(|_| self.succeeded()).inspect_err(|error| _ = self.failed(error)).ok()
    }

    /// Counts a failure without the warning, for a loop whose failures another one reports.
    pub fn delay(&mut self) -> Duration {
        ERRORS.fetch_add(1, Ordering::Relaxed);
        self.delays.get_or_insert_with(|| Box::new(reconnect_delays())).next().unwrap_or(QUIET)
    }

    pub fn succeeded(&mut self) {
        self.delays = None;
        if std::mem::take(&mut self.owes_all_clear) {
            tracing::info!("can {} again", self.activity);
        }
    }
}
