//! When a schedule ticks.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use super::cron::{self, Meaning};
use crate::format::text::quoted;
use crate::format::time::{millis, rfc3339, show};

const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// The host's own files are never read, since those of two hosts may differ.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timing {
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every_ms: u64,
}

impl Timing {
    /// Checks a user's timing, and gives it in the form that is stored.
    pub(super) fn checked(mut self) -> Result<Self, (&'static str, String)> {
        self.timezone = self.timezone.map(|name| name.trim().to_owned());
        if let Some(text) = self.cron.take() {
            let (meaning, zone) = cron::read(&text).map_err(|why| ("cron", why))?;
            if let Some(zone) = zone
                && !self.timezone.get_or_insert(zone.to_owned()).eq_ignore_ascii_case(zone)
            {
                return Err((
                    "timezone",
                    "the pattern names another time zone; keep one of the two".to_owned(),
                ));
            }
            match meaning {
                Meaning::Pattern(pattern) => self.cron = Some(pattern),
                Meaning::Interval(interval) => self.every_ms = millis(interval),
            }
        }
        self.check().map(|()| self)
    }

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
            ZONES.get(name).map_err(|_| {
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
        let next = cron::parse(pattern).ok()?.find_next_occurrence(&from, false).ok()?;
        next.timestamp().as_millisecond().try_into().ok()
    }

    /// The first tick after `now`, for a process that fires `tick`. That was worked out for a zone at `offset`, maybe by
    /// a version with other rules. By this one's, the same time of day can be still to come, and must not count again.
    pub fn next_after_firing(&self, tick: u64, offset: Option<i32>, now: u64) -> Option<u64> {
        let offset = offset.filter(|_| self.cron.as_deref().is_some_and(cron::has_fixed_times));
        let shift = offset.zip(self.offset_at(tick)).map_or(0, |(theirs, own)| theirs - own);
        self.next_after(now.max(tick.saturating_add_signed(i64::from(shift) * 1000)))
    }

    /// How many seconds its time zone is ahead of UTC at `time`, if it has one.
    pub fn offset_at(&self, time: u64) -> Option<i32> {
        let time = Timestamp::from_millisecond(time.try_into().ok()?).ok()?;
        Some(self.timezone.as_ref().and(self.zone().ok())?.to_offset(time).seconds())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(pattern: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let timing =
            Timing { cron: Some(pattern.into()), timezone: Some(zone.into()), every_ms: 0 };
        let timing = timing.checked().unwrap();
        let from = from.parse::<Timestamp>().unwrap().as_millisecond().unsigned_abs();
        let all = std::iter::successors(timing.next_after(from), |tick| timing.next_after(*tick));
        all.take(count)
            .map(|tick| timing.show_tick(tick)[5..].replace(":00-0", "-0").replace(":00+00:00", ""))
            .collect()
    }

    #[test]
    fn daily_jobs_fire_once_a_day_across_both_clock_changes() {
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
    fn a_frequent_job_has_no_gap_across_either_clock_change() {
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

    fn read(pattern: &str) -> Result<String, String> {
        let timing = Timing { cron: Some(pattern.into()), ..Timing::default() };
        timing.checked().map(|timing| timing.to_string()).map_err(|(_, why)| why)
    }

    #[test]
    fn other_schedulers_spellings_are_read() {
        for (pattern, meaning) in [
            ("0/15 * * * *", "0-59/15 * * * * (UTC)"),
            ("0 5/20,7 1/6 2/10 FEB/3 MON/2", "0 5-59/20,7 1-23/6 2-31/10 FEB-12/3 MON-6/2 (UTC)"),
            ("@every 1h 30m", "every 1h 30m"),
            ("CRON_TZ=Asia/Tokyo 0 6 * * ?", "0 6 * * ? (Asia/Tokyo)"),
            ("TZ=Asia/Tokyo @midnight", "@midnight (Asia/Tokyo)"),
            ("*/60 */24 * * *", "*/60 */24 * * * (UTC)"),
        ] {
            assert_eq!(read(pattern).as_deref(), Ok(meaning));
        }
    }

    #[test]
    fn a_pattern_that_cannot_mean_what_it_says_is_refused_with_the_fix() {
        for (pattern, why) in [
            ("*/90 * * * *", "use every"),
            ("*/90 * * * * *", "every 90 seconds"),
            ("0 0/36 * * *", "every 36 hours"),
            ("0 0 1-31/45 * *", "every 45 days"),
            ("0 0 1 */18 *", "every 18 months"),
            ("0 0 * * */14", "use every"),
            ("0 0 12 * * ? *", "no year"),
            ("@every 5", "without a unit"),
            ("CRON_TZ=Nowhere * * * * *", "not a time zone"),
        ] {
            assert!(read(pattern).unwrap_err().contains(why), "{pattern}");
        }
    }

    #[test]
    fn a_stored_step_that_is_now_refused_still_ticks() {
        let stored = Timing { cron: Some("*/90 * * * *".into()), ..Timing::default() };
        assert_eq!(stored.next_after(0), Some(3_600_000));
    }

    #[test]
    fn a_day_field_that_takes_every_day_leaves_the_choice_to_the_other() {
        let from_friday = |pattern| ticks(pattern, "UTC", "2027-01-01T00:00:00Z", 2);
        for monthly in ["0 0 1 * */1", "0 0 0 1 * */1", "0 0 1 * *,3", "0 0 1 * ?"] {
            assert_eq!(from_friday(monthly), ["02-01T00:00", "03-01T00:00"], "{monthly}");
        }
        assert_eq!(from_friday("0 0 */1 * MON"), ["01-04T00:00", "01-11T00:00"]);
        assert_eq!(from_friday("0 0 1 * 0-6"), ["01-02T00:00", "01-03T00:00"]);
    }

    #[test]
    fn a_tick_from_other_time_zone_rules_does_not_come_again_on_its_day() {
        const HOUR: u64 = 3_600_000;
        let next = |pattern: &str, offset| {
            let timing = Timing {
                cron: Some(pattern.into()),
                timezone: Some("Africa/Accra".into()),
                every_ms: 0,
            };
            let start = "2027-01-04T00:00:00Z"
                .parse::<Timestamp>()
                .unwrap()
                .as_millisecond()
                .unsigned_abs();
            (timing.next_after_firing(start + 8 * HOUR, Some(offset), start + 8 * HOUR).unwrap()
                - start)
                / HOUR
        };
        assert_eq!([next("0 9 * * *", 3600), next("0 9,10 * * *", 3600)], [24 + 9, 10]);
        assert_eq!(
            [next("0 7 * * *", -3600), next("0 8,9 * * *", 0), next("0 * * * *", 3600)],
            [24 + 7, 9, 9]
        );
    }

    #[test]
    fn weekdays_mean_what_they_do_in_crontab() {
        let from_friday = |pattern| ticks(pattern, "UTC", "2027-01-01T00:00:00Z", 2);
        assert_eq!(from_friday("0 9 * * 1-5"), ["01-01T09:00", "01-04T09:00"]);
        for sunday in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "@weekly"] {
            assert_eq!(from_friday(sunday), ["01-03T00:00", "01-10T00:00"], "{sunday}");
        }
    }
}
