//! How long a job may run, how often it is tried, and what is kept of it.

use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entry, LARGEST_VALUE};
use crate::error::{Error, Result};
use crate::format::time::MAX_DURATION;

const FINAL_RUN_TIMEOUT: Duration = Duration::from_mins(1);

/// Settings for running jobs. A handler's policy goes before the worker's, and that before the
/// defaults. A job's own fields go before all of them.
///
/// ```
/// use std::time::Duration;
///
/// let policy = ackline::Policy::new().timeout(Duration::from_secs(30)).max_attempts(5);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Policy {
    pub(crate) timeout: Option<Duration>,
    pub(crate) kill_after: Option<Duration>,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) backoff: Option<Duration>,
    pub(crate) max_backoff: Option<Duration>,
    pub(crate) retry_delays: Option<Arc<[Duration]>>,
    pub(crate) expires_in: Option<Duration>,
    pub(crate) max_snooze: Option<Duration>,
    pub(crate) max_crashes: Option<u32>,
    pub(crate) result_ttl: Option<Duration>,
    pub(crate) store_output: Option<bool>,
    pub(crate) max_output: Option<usize>,
    pub(crate) max_log: Option<usize>,
    pub(crate) hold_queue: Option<bool>,
    pub(crate) at_most_once: Option<bool>,
    /// Only a pool's program can declare it.
    pub(crate) final_run: bool,
}

/// A policy with every gap filled.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub timeout: Duration,
    pub kill_after: Duration,
    pub max_attempts: u32,
    pub backoff: Duration,
    pub max_backoff: Duration,
    /// If there are any, they take the place of the backoff.
    pub retry_delays: Arc<[Duration]>,
    pub expires_in: Option<Duration>,
    pub max_snooze: Duration,
    pub max_crashes: u32,
    /// Unless it is set, the queue's applies.
    pub result_ttl: Option<Duration>,
    pub store_output: bool,
    pub max_output: usize,
    pub max_log: usize,
    /// Unless it is set, back-pressure holds the jobs that share the upstream.
    pub hold_queue: Option<bool>,
    pub at_most_once: bool,
    /// The handler is run once more to be told of an end that it has not reported itself.
    pub final_run: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            timeout: Duration::from_mins(5),
            kill_after: Duration::from_secs(10),
            max_attempts: 15,
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_mins(10),
            retry_delays: Arc::default(),
            max_snooze: Duration::from_hours(24),
            max_crashes: 3,
            expires_in: None,
            result_ttl: None,
            store_output: true,
            max_output: 1 << 20,
            max_log: 16 << 10,
            hold_queue: None,
            at_most_once: false,
            final_run: false,
        }
    }
}

impl Policy {
    /// A policy that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The soft time limit: the handler is then asked to stop. `Duration::MAX` sets no limit. Default: 5 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How long a handler has between being asked to stop and being forced. Default: 10 seconds.
    pub fn kill_after(self, wait: Duration) -> Self {
        Self { kill_after: Some(wait), ..self }
    }

    /// How many times a job is tried before it is dead. Default: 15.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// The wait before the first retry. It doubles for each later one. Default: 1 second.
    pub fn backoff(self, first: Duration) -> Self {
        Self { backoff: Some(first), ..self }
    }

    /// The longest wait before a retry. Default: 10 minutes.
    pub fn max_backoff(self, longest: Duration) -> Self {
        Self { max_backoff: Some(longest), ..self }
    }

    /// The wait before each retry, in place of the backoff. The job is dead after the last, unless
    /// `max_attempts` is set too, and then the last wait repeats.
    pub fn retry_delays(self, delays: impl IntoIterator<Item = Duration>) -> Self {
        Self { retry_delays: Some(delays.into_iter().collect()), ..self }
    }

    /// Starts no attempt later than this long after the job was enqueued. Default: no limit.
    pub fn expires_in(self, life: Duration) -> Self {
        Self { expires_in: Some(life), ..self }
    }

    /// How long a job may be snoozed in total before it is dead. Default: 24 hours.
    pub fn max_snooze(self, total: Duration) -> Self {
        Self { max_snooze: Some(total), ..self }
    }

    /// How many workers a job may take down once it is a suspect. Default: 3.
    pub fn max_crashes(self, crashes: u32) -> Self {
        Self { max_crashes: Some(crashes), ..self }
    }

    /// How long the outcome is kept. Zero stores none. Default: 1 hour.
    pub fn result_ttl(self, ttl: Duration) -> Self {
        Self { result_ttl: Some(ttl), ..self }
    }

    /// Whether the outcome holds the handler's output. Default: true.
    pub fn store_output(self, store: bool) -> Self {
        Self { store_output: Some(store), ..self }
    }

    /// An output of more bytes than this is not stored, and the outcome says so. Default: 1 MiB.
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: Some(bytes), ..self }
    }

    /// The bytes of a job's log that are stored. Older lines make room, and 0 stores none. Default: 16 KiB.
    pub fn max_log(self, bytes: usize) -> Self {
        Self { max_log: Some(bytes), ..self }
    }

    /// Whether back-pressure holds the whole queue, or only snoozes the job. Unless this is set,
    /// [`Failure::throttle`](crate::Failure::throttle) holds the queue.
    pub fn hold_queue(self, hold: bool) -> Self {
        Self { hold_queue: Some(hold), ..self }
    }

    /// With true, a run that is cut off by a crash, a shutdown or its timeout makes the job dead, and is not repeated.
    /// A failure that the handler reports is still retried. Default: false.
    pub fn at_most_once(self, at_most_once: bool) -> Self {
        Self { at_most_once: Some(at_most_once), ..self }
    }

    /// This policy, with its gaps filled from `base`.
    pub(crate) fn over(&self, base: &Rules) -> Result<Rules> {
        let duration = |own: Option<Duration>, base| own.unwrap_or(base).min(MAX_DURATION);
        let listed = self.retry_delays.as_ref().map(|delays| delays.len() as u32 + 1);
        // A handler's own backoff goes before the worker's list.
        let has_backoff = self.backoff.or(self.max_backoff).is_some();
        let inherited = if has_backoff { Arc::default() } else { base.retry_delays.clone() };
        let rules = Rules {
            retry_delays: self.retry_delays.clone().unwrap_or(inherited),
            timeout: duration(self.timeout, base.timeout),
            kill_after: duration(self.kill_after, base.kill_after),
            max_attempts: self.max_attempts.or(listed).unwrap_or(base.max_attempts),
            backoff: duration(self.backoff, base.backoff),
            max_backoff: duration(self.max_backoff, base.max_backoff),
            max_snooze: duration(self.max_snooze, base.max_snooze),
            max_crashes: self.max_crashes.unwrap_or(base.max_crashes),
            expires_in: self.expires_in.or(base.expires_in),
            result_ttl: self.result_ttl.or(base.result_ttl).map(|ttl| ttl.min(MAX_DURATION)),
            store_output: self.store_output.unwrap_or(base.store_output),
            max_output: self.max_output.unwrap_or(base.max_output),
            max_log: self.max_log.unwrap_or(base.max_log),
            hold_queue: self.hold_queue.or(base.hold_queue),
            at_most_once: self.at_most_once.unwrap_or(base.at_most_once),
            final_run: self.final_run || base.final_run,
        };
        let faults = [
            (rules.timeout.is_zero(), "timeout must be more than 0"),
            (rules.expires_in == Some(Duration::ZERO), "expires_in must be more than 0"),
            (rules.max_attempts == 0, "max_attempts must be 1 or more"),
            (listed.is_some() && has_backoff, "give either retry_delays or a backoff"),
            (rules.max_crashes == 0, "max_crashes must be 1 or more"),
            // Escaping can make JSON six times as long as the text in it.
            (rules.max_output > LARGEST_VALUE / 8, "max_output must be at most 64 MiB"),
            (
                rules.max_log != 0 && !(256..=1 << 20).contains(&rules.max_log),
                "max_log must be 0, or from 256 bytes to 1 MiB",
            ),
        ];
        match faults.into_iter().find(|(broken, _)| *broken) {
            Some((_, fault)) => Err(Error::invalid(fault)),
            None => Ok(rules),
        }
    }
}

impl Rules {
    pub fn timeout_of(&self, job: &Entry) -> Duration {
        if job.is_in_final_run() { FINAL_RUN_TIMEOUT } else { job.timeout.unwrap_or(self.timeout) }
    }

    pub fn runs_at_most_once(&self, job: &Entry) -> bool {
        job.at_most_once.unwrap_or(self.at_most_once) && !job.is_in_final_run()
    }

    pub fn expiry_of(&self, job: &Entry) -> Option<u64> {
        let end = job.expires_at.or(self.expires_in.map(|life| job.end_of(life)));
        // A clean-up is not cut short.
        end.filter(|_| !job.record.is_cancelled && !job.is_in_final_run())
    }

    pub fn max_attempts_of(&self, job: &Entry) -> u32 {
        job.max_attempts.unwrap_or(self.max_attempts)
    }

    /// [`Rules::retry_delay`], with the job's own backoff.
    pub fn retry_delay_of(&self, job: &Entry, failures: u32, chance: f64) -> Duration {
        if job.backoff.or(job.max_backoff).is_none() {
            return self.retry_delay(failures, chance);
        }
        let backoff = job.backoff.unwrap_or(self.backoff);
        let max_backoff = job.max_backoff.unwrap_or(self.max_backoff.max(backoff));
        Self { backoff, max_backoff, retry_delays: Arc::default(), ..*self }
            .retry_delay(failures, chance)
    }

    /// The wait after the `failures`-th failure. `chance`, from 0 to 1, takes up to a quarter off,
    /// so jitter never passes the cap.
    pub fn retry_delay(&self, failures: u32, chance: f64) -> Duration {
        if let Some(delay) = self.retry_delays.iter().take(failures as usize).next_back() {
            return *delay.min(&MAX_DURATION);
        }
        let doubled =
            self.backoff.as_secs_f64() * f64::from(failures.saturating_sub(1).min(64)).exp2();
        let capped = doubled.min(self.max_backoff.as_secs_f64());
        Duration::from_secs_f64(capped * (1.0 - chance / 4.0)).min(self.max_backoff)
    }
}
