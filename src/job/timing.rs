//! When a schedule ticks.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::text::quoted;
use super::time::{millis, rfc3339, show};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PATTERN: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timing {
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every_ms: u64,
}

impl Timing {
    pub(super) fn check(&self) -> Result<(), (&'static str, String)> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(pattern: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let timing =
            Timing { cron: Some(pattern.into()), timezone: Some(zone.into()), every_ms: 0 };
        timing.check().unwrap();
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
}
