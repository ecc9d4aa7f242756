//! Jobs that are added again and again, by the clock.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use serde::{Deserialize, Serialize};

use super::entry::{DEFAULT_MAX_PAYLOAD, Field};
use super::name::{Queue, check_name};
use super::new::NewJob;
use super::timing::Timing;
use crate::error::{Error, Result};
use crate::format::text::quoted;
use crate::format::time::millis;

/// Every process that declares a schedule sends it again every few seconds.
const MAX_PAYLOAD: usize = DEFAULT_MAX_PAYLOAD / 128;

/// A job that is added at each tick of a clock, once, however many processes run.
///
/// ```
/// use ackline::{NewJob, Schedule};
///
/// let job = NewJob::raw("{}").job_type("report");
/// let nightly = Schedule::cron("nightly", "30 2 * * *", "default", job).timezone("Europe/Berlin");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Schedule {
    name: String,
    queue: String,
    timing: Timing,
    job: NewJob,
    no_overlap: bool,
}

/// A schedule that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub name: String,
    pub queue: Queue,
    pub timing: Timing,
    pub fields: Vec<Field>,
    pub no_overlap: bool,
}

/// The second line of a definition. The first is the timing.
#[derive(Serialize, Deserialize)]
struct Stored {
    fields: Vec<(String, String)>,
    no_overlap: bool,
}

impl Schedule {
    /// Ticks by a crontab pattern of five fields, or six with seconds first.
    pub fn cron(
        name: impl Into<String>,
        pattern: impl Into<String>,
        queue: impl Into<String>,
        job: impl Into<NewJob>,
    ) -> Self {
        Self::new(
            name.into(),
            Timing { cron: Some(pattern.into()), ..Timing::default() },
            queue.into(),
            job.into(),
        )
    }

    /// Ticks at every multiple of `interval` since 1970, so that a restart shifts nothing.
    pub fn every(
        name: impl Into<String>,
        interval: Duration,
        queue: impl Into<String>,
        job: impl Into<NewJob>,
    ) -> Self {
        Self::new(
            name.into(),
            Timing { every_ms: millis(interval), ..Timing::default() },
            queue.into(),
            job.into(),
        )
    }

    /// For input that may hold a pattern, an interval, both or neither.
    #[cfg(feature = "cli")]
    pub(crate) fn by_one_of(
        name: &str,
        timing: (Option<String>, Option<Duration>),
        queue: &str,
        job: NewJob,
    ) -> Result<Self> {
        match timing {
            (Some(pattern), None) => Ok(Self::cron(name, pattern, queue, job)),
            (None, Some(interval)) => Ok(Self::every(name, interval, queue, job)),
            _ => Err(Error::invalid("give exactly one of cron and every")),
        }
    }

    fn new(name: String, timing: Timing, queue: String, job: NewJob) -> Self {
        Self { name, queue, timing, job, no_overlap: false }
    }

    /// Reads the pattern in this IANA time zone. Default: UTC.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.timing.timezone = Some(zone.into());
        self
    }

    /// Skips a tick while the job of an earlier one is unfinished.
    pub fn no_overlap(self, no_overlap: bool) -> Self {
        Self { no_overlap, ..self }
    }

    /// An error comes with the setting that it is about.
    pub(crate) fn check(self) -> Result<Plan, (&'static str, Error)> {
        check_name("name for a schedule", &self.name).map_err(|error| ("name", error))?;
        let queue = Queue::new(&self.queue).map_err(|error| ("queue", error))?;
        let timing = self.timing.checked().map_err(|(key, why)| (key, Error::invalid(why)))?;
        if let Some(field) = ["id", "run_at", "schedule", "scheduled_at"]
            .into_iter()
            .find(|field| self.job.field(field).is_some())
        {
            return Err((
                field,
                Error::invalid(format!("a schedule's job cannot have the field {field}")),
            ));
        }
        // Without a payload, the fields that each tick adds would become one.
        let job = if self.job.field("payload").is_some_and(|payload| !payload.is_empty()) {
            self.job
        } else {
            self.job.with("payload", "{}")
        };
        let fields = job.into_fields(MAX_PAYLOAD).map_err(|error| ("payload", error))?;
        Ok(Plan { name: self.name, queue, timing, fields, no_overlap: self.no_overlap })
    }

    pub(crate) fn into_plan(self) -> Result<Plan> {
        let name = quoted(self.name.as_bytes());
        self.check().map_err(|(_, error)| Error::invalid(format!("schedule {name}: {error}")))
    }
}

impl Plan {
    pub fn definition(&self) -> String {
        let field = |(name, value): &Field| {
            (String::from_utf8_lossy(name).into_owned(), BASE64_STANDARD.encode(value))
        };
        let stored =
            Stored { fields: self.fields.iter().map(field).collect(), no_overlap: self.no_overlap };
        format!("{}\n{}", serde_json::json!(self.timing), serde_json::json!(stored))
    }

    pub fn from_definition(name: String, queue: Queue, definition: &str) -> Option<Self> {
        let (timing, rest) = definition.split_once('\n')?;
        let Stored { fields, no_overlap } = serde_json::from_str(rest).ok()?;
        let field = |(name, value): (String, String)| {
            Some((name.into(), BASE64_STANDARD.decode(value).ok()?))
        };
        let fields = fields.into_iter().map(field).collect::<Option<_>>()?;
        Some(Self { name, queue, timing: serde_json::from_str(timing).ok()?, fields, no_overlap })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_that_makes_no_sense_is_refused_with_the_reason() {
        let cron = |pattern: &str| Schedule::cron("s", pattern, "q", NewJob::default());
        for (schedule, why) in [
            (cron("0 0 30 2 *"), "never happens"),
            (cron("61 * * * *"), "not a cron pattern"),
            (cron("* * *"), "not a cron pattern"),
            (cron("* * * * *").timezone("Mars/Olympus"), "not a time zone"),
            (Schedule::every("s", Duration::ZERO, "q", NewJob::default()), "1s or more"),
            (
                Schedule::every("s", Duration::from_secs(1), "q", NewJob::default().id("a")),
                "cannot have the field id",
            ),
        ] {
            let error = schedule.into_plan().unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
