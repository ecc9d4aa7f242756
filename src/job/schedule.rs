//! Jobs that are added again and again, by the clock.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::entry::{DEFAULT_MAX_PAYLOAD, Field};
use super::name::{Queue, check_name};
use super::new::NewJob;
use super::text::quoted;
use super::time::{millis, rfc3339, show};
use crate::error::{Error, Result};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PATTERN: usize = 256;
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timing {
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every_ms: u64,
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
        self.timing.check().map_err(|(key, why)| (key, Error::invalid(why)))?;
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
        Ok(Plan {
            name: self.name,
            queue,
            timing: self.timing,
            fields,
            no_overlap: self.no_overlap,
        })
    }

    pub(crate) fn into_plan(self) -> Result<Plan> {
        let name = quoted(self.name.as_bytes());
        self.check().map_err(|(_, error)| Error::invalid(format!("schedule {name}: {error}")))
    }
}

impl Timing {
    fn check(&self) -> Result<(), (&'static str, String)> {
        let Some(pattern) = &self.cron else {
            return match &self.timezone {
                Some(_) => Err(("timezone", "an interval has no time zone; use cron".to_owned())),
                None if self.every_ms < millis(MIN_INTERVAL) => {
                    Err(("every", "the interval must be 1s or more".to_owned()))
                }
                None => Ok(()),
            };
        };
        self.zone().map_err(|why| ("timezone", why))?;
        parse_pattern(pattern).map_err(|why| ("cron", why))?;
        // The calendar repeats, so the start of the search makes no difference.
        let never = || {
            (
                "cron",
                format!("{} never happens: no month has such a day", quoted(pattern.as_bytes())),
            )
        };
        self.next_after(0).map(drop).ok_or_else(never)
    }

    fn zone(&self) -> Result<TimeZone, String> {
        let named = |name: &String| {
            TimeZone::get(name).map_err(|_| {
                format!("{} is not a time zone such as Europe/Berlin", quoted(name.as_bytes()))
            })
        };
        self.timezone.as_ref().map_or(Ok(TimeZone::UTC), named)
    }

    /// The first tick after `time`.
    pub fn next_after(&self, time: u64) -> Option<u64> {
        let Some(pattern) = &self.cron else {
            return Some((time.checked_div(self.every_ms)? + 1) * self.every_ms);
        };
        let from = Timestamp::from_second((time / 1000).try_into().ok()?)
            .ok()?
            .to_zoned_datetime(self.zone().ok()?);
        let next = parse_pattern(pattern).ok()?.find_next_occurrence(&from, false).ok()?;
        next.timestamp().as_millisecond().try_into().ok()
    }

    /// A tick in RFC 3339, with the offset of the schedule's time zone.
    pub fn show_tick(&self, tick: u64) -> String {
        let time = i64::try_from(tick).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
        match (time, self.zone()) {
            (Some(time), Ok(zone)) => time.display_with_offset(zone.to_offset(time)).to_string(),
            _ => rfc3339(tick),
        }
    }
}

impl std::fmt::Display for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cron {
            Some(pattern) => write!(f, "{pattern} ({})", self.timezone.as_deref().unwrap_or("UTC")),
            None => write!(f, "every {}", show(Duration::from_millis(self.every_ms))),
        }
    }
}

fn parse_pattern(pattern: &str) -> Result<Cron, String> {
    let refuse = |why: &dyn std::fmt::Display| {
        format!("{} is not a cron pattern: {why}", quoted(pattern.as_bytes()))
    };
    if pattern.len() > MAX_PATTERN {
        return Err(refuse(&"it is too long"));
    }
    // As in crontab, a time without * or / happens once on the days when clocks change.
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(pattern).map_err(|error| refuse(&error))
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

    fn ticks(pattern: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let timing = Schedule::cron("s", pattern, "q", NewJob::default())
            .timezone(zone)
            .into_plan()
            .unwrap()
            .timing;
        let from = from.parse::<Timestamp>().unwrap().as_millisecond().unsigned_abs();
        let all = std::iter::successors(timing.next_after(from), |tick| timing.next_after(*tick));
        all.take(count)
            .map(|tick| timing.show_tick(tick)[5..].replace(":00-0", "-0").replace(":00+00:00", ""))
            .collect()
    }

    #[test]
    fn l5_daily_jobs_fire_once_a_day_across_both_clock_changes() {
        let new_york = |pattern, from| ticks(pattern, "America/New_York", from, 3);
        let (spring, autumn) = ("2027-03-13T00:00:00-05:00", "2027-11-06T00:00:00-04:00");
        assert_eq!(
            new_york("30 2 * * *", spring),
            ["03-13T02:30-05:00", "03-14T03:00-04:00", "03-15T02:30-04:00"]
        );
        assert_eq!(
            new_york("30 1 * * *", spring),
            ["03-13T01:30-05:00", "03-14T01:30-05:00", "03-15T01:30-04:00"]
        );
        assert_eq!(
            new_york("30 2 * * *", autumn),
            ["11-06T02:30-04:00", "11-07T02:30-05:00", "11-08T02:30-05:00"]
        );
        assert_eq!(
            new_york("30 1 * * *", autumn),
            ["11-06T01:30-04:00", "11-07T01:30-04:00", "11-08T01:30-05:00"]
        );
        // A process that asks during the repeated hour must not find the day's tick again.
        assert_eq!(new_york("30 1 * * *", "2027-11-07T01:10:00-05:00")[0], "11-08T01:30-05:00");
    }

    #[test]
    fn l5_a_frequent_job_has_no_gap_across_either_clock_change() {
        let timing = Timing {
            cron: Some("*/15 * * * *".into()),
            timezone: Some("America/New_York".into()),
            every_ms: 0,
        };
        for from in ["2027-03-14T00:00:00-05:00", "2027-11-07T00:00:00-04:00"] {
            let from = from.parse::<Timestamp>().unwrap().as_millisecond().unsigned_abs();
            for tick in (0..24).map(|step| from + step * 900_000) {
                assert_eq!(timing.next_after(tick + 1), Some(tick + 900_000));
            }
        }
    }

    #[test]
    fn l6_weekdays_mean_what_they_do_in_crontab() {
        let from_friday = |pattern| ticks(pattern, "UTC", "2027-01-01T00:00:00Z", 2);
        assert_eq!(from_friday("0 9 * * 1-5"), ["01-01T09:00", "01-04T09:00"]);
        for sunday in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "@weekly"] {
            assert_eq!(from_friday(sunday), ["01-03T00:00", "01-10T00:00"], "{sunday}");
        }
    }

    #[test]
    fn l6_a_schedule_that_makes_no_sense_is_refused_with_the_reason() {
        let cron = |pattern: &str| Schedule::cron("s", pattern, "q", NewJob::default());
        for (schedule, why) in [
            (cron("0 0 30 2 *"), "never happens"),
            (cron("61 * * * *"), "not a cron pattern"),
            (cron("* * *"), "not a cron pattern"),
            (cron("* * * * *").timezone("Mars/Olympus"), "not a time zone"),
            (Schedule::every("s", Duration::ZERO, "q", NewJob::default()), "1s or more"),
            (
                Schedule::every("s", MIN_INTERVAL, "q", NewJob::default().id("a")),
                "cannot have the field id",
            ),
        ] {
            let error = schedule.into_plan().unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
