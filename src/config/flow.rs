//! The parts of the config file that the whole fleet obeys: limits, schedules and chains.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Span;
use crate::format::time::millis;
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::job::name::Queue;
use crate::job::priority::Priority;
use crate::{Breaker, Hold, Limits, NewJob, OnDead, Rate, Result, Schedule};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QueueSettings {
    /// How many jobs run at once, over all workers.
    limit: Option<u32>,
    /// How fast jobs start, such as 100/s.
    rate: Option<String>,
    /// How many may start together after a quiet time.
    burst: Option<u32>,
    /// How many jobs of one key run at once.
    per_key: Option<u32>,
    /// How fast one key's jobs start.
    per_key_rate: Option<String>,
    /// How many of one key's jobs may start together.
    per_key_burst: Option<u32>,
    /// A job that is retrying keeps its place at the front of its key.
    #[serde(default)]
    ordered: bool,
    /// On an ordered queue, a dead job holds back its key's later jobs.
    #[serde(default)]
    block_on_dead: bool,
    /// Sort waiting jobs by priority from the first one on, and not only once a priority has been seen.
    #[serde(default)]
    priorities: bool,
    /// What back-pressure and the breaker pause.
    #[serde(default)]
    hold: Hold,
    /// Disable a key whose jobs have only failed for this long.
    disable_after: Option<Span>,
    /// A job to add when a key is disabled.
    on_disabled: Option<OnDeadSettings>,
    /// Pause after so many failures in a row.
    breaker: Option<BreakerSettings>,
    /// A job to add when one dies.
    on_dead: Option<OnDeadSettings>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OnDeadSettings {
    queue: Option<String>,
    #[serde(rename = "type")]
    job_type: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BreakerSettings {
    failures: u32,
    cooldown: Span,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SharedSettings {
    pub limit: u32,
    pub queues: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ScheduleSettings {
    /// A crontab pattern of five fields, or six with seconds first.
    cron: Option<String>,
    /// An interval, in place of cron.
    every: Option<Span>,
    /// An IANA time zone for cron. Default: UTC.
    timezone: Option<String>,
    /// Skip a tick while the last job is unfinished.
    #[serde(default)]
    no_overlap: bool,
    queue: String,
    #[serde(rename = "type")]
    job_type: Option<String>,
    /// A string is sent as it is, and anything else as JSON.
    payload: Option<serde_json::Value>,
    key: Option<String>,
    expires_in: Option<Span>,
    /// The wait before the first retry.
    backoff: Option<Span>,
    /// The longest wait before a retry.
    max_backoff: Option<Span>,
    /// Words to find its jobs by.
    #[serde(default)]
    tags: Vec<String>,
    /// A run that is cut off makes the job dead, and is not repeated.
    at_most_once: Option<bool>,
    /// From -100 to 100. A higher one starts first.
    priority: Option<Priority>,
}

/// A job that follows a handler's success.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowUp {
    queue: Option<Queue>,
    #[serde(rename = "type")]
    job_type: String,
    delay: Option<Span>,
    /// From -100 to 100. A higher one starts first.
    priority: Option<Priority>,
}

/// What is wrong, and under which key.
type Flaw = (&'static str, String);

/// `keys` are those of the rate and of its burst.
fn rate(
    text: Option<&str>,
    burst: Option<u32>,
    keys: [&'static str; 2],
) -> Result<Option<Rate>, Flaw> {
    let rate =
        text.map(Rate::from_str).transpose().map_err(|error| (keys[0], error.to_string()))?;
    if burst.is_some() && rate.is_none() {
        return Err((keys[1], "a burst needs a rate".to_owned()));
    }
    Ok(rate.map(|rate| burst.into_iter().fold(rate, Rate::burst)))
}

impl OnDeadSettings {
    fn job(&self) -> OnDead {
        self.queue.iter().fold(OnDead::new(&self.job_type), OnDead::queue)
    }
}

impl QueueSettings {
    pub fn limits(&self) -> Result<Limits, Flaw> {
        let per_key_keys = ["per_key_rate", "per_key_burst"];
        let limits = Limits {
            limit: self.limit,
            rate: rate(self.rate.as_deref(), self.burst, ["rate", "burst"])?,
            per_key: self.per_key,
            per_key_rate: rate(self.per_key_rate.as_deref(), self.per_key_burst, per_key_keys)?,
            ordered: self.ordered,
            block_on_dead: self.block_on_dead,
            priorities: self.priorities,
            hold: self.hold,
            disable_after_ms: self.disable_after.map(|span| millis(span.0)),
            on_disabled: self.on_disabled.as_ref().map(OnDeadSettings::job),
            breaker: self
                .breaker
                .as_ref()
                .map(|breaker| Breaker::new(breaker.failures, breaker.cooldown.0)),
            shared: None,
            on_dead: self.on_dead.as_ref().map(OnDeadSettings::job),
        };
        let mut on_dead = limits.on_dead.iter();
        on_dead.try_for_each(OnDead::check).map_err(|error| ("on_dead", error.to_string()))?;
        limits.fault().map_or(Ok(limits), Err)
    }
}

impl ScheduleSettings {
    pub fn schedule(&self, name: &str) -> Result<Schedule, Flaw> {
        let payload = self
            .payload
            .as_ref()
            .map(|payload| payload.as_str().map_or_else(|| payload.to_string(), str::to_owned));
        let job =
            self.job_type.iter().fold(NewJob::raw(payload.unwrap_or_default()), NewJob::job_type);
        let job = self.key.iter().fold(job, NewJob::key);
        let job = self.expires_in.map(|span| span.0).into_iter().fold(job, NewJob::expires_in);
        let job = self.priority.map(i8::from).into_iter().fold(job, NewJob::priority);
        let job = self.backoff.iter().fold(job, |job, span| job.backoff(span.0));
        let job = self.max_backoff.iter().fold(job, |job, span| job.max_backoff(span.0));
        let job = self.tags.iter().fold(job, NewJob::tag);
        let job = self.at_most_once.into_iter().fold(job, NewJob::at_most_once);
        let timing = (self.cron.clone(), self.every.map(|span| span.0));
        let schedule = Schedule::by_one_of(name, timing, &self.queue, job)
            .map_err(|error| ("cron", error.to_string()))?;
        let schedule =
            self.timezone.iter().fold(schedule, Schedule::timezone).no_overlap(self.no_overlap);
        schedule.clone().check().map(|_| schedule).map_err(|(key, error)| (key, error.to_string()))
    }
}

impl FollowUp {
    /// The queue, unless it is the parent's, and the job without its payload.
    pub fn build(&self) -> Result<(Option<String>, NewJob)> {
        let job = NewJob::default().job_type(&self.job_type);
        let job = self.delay.map(|span| span.0).into_iter().fold(job, NewJob::delay);
        let job = self.priority.map(i8::from).into_iter().fold(job, NewJob::priority);
        job.clone().into_fields(DEFAULT_MAX_PAYLOAD)?;
        Ok((self.queue.as_ref().map(Queue::to_string), job))
    }
}
