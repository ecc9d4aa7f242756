//! Durations and times as users write them. Times are Unix milliseconds on Redis's clock.

use std::time::Duration;

use jiff::fmt::rfc2822;
use jiff::{SpanRelativeTo, Timestamp};

use super::number::parse_decimal;
use super::text::quoted;

/// The tick of a schedule that has no more.
pub(crate) const NEVER: u64 = 99_999_999_999_999;

/// The longest duration accepted anywhere. It keeps every time within Lua's 14 printed digits.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
/// Some languages print a tiny float with hundreds of zeros.
const MAX_TEXT: usize = 400;
/// Smaller numbers are seconds. As milliseconds this is 1973, and as seconds the year 5138.
const FIRST_MILLISECOND: f64 = 1e11;
/// The start of the year 2200.
const LAST_MILLISECOND: i64 = 7_258_118_400_000;
/// What Ruby and Go, and JavaScript, make of a time that is turned into a string.
const ZONES: [&str; 12] =
    ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
const PRINTED_TIMES: [&str; 2] = ["%Y-%m-%d %H:%M:%S%.f %z", "%a %b %d %Y %H:%M:%S GMT%z"];

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.min(MAX_DURATION).as_nanos().div_ceil(1_000_000) as u64
}

pub(crate) fn show(duration: Duration) -> String {
    humantime::format_duration(Duration::from_millis(millis(duration))).to_string()
}

/// A length of time in at most two units, such as "3m 20s".
pub(crate) fn roughly(ms: u64) -> String {
    let rounded = Duration::from_millis(if ms < 1000 { ms } else { ms - ms % 1000 });
    show(rounded).split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// A measured time, with three digits at most.
#[cfg(feature = "cli")]
pub(crate) fn measured(ms: f64) -> String {
    match ms {
        ..1.0 => format!("{ms:.2}ms"),
        ..10.0 => format!("{ms:.1}ms"),
        ..1000.0 => format!("{ms:.0}ms"),
        ..60_000.0 => format!("{:.1}s", ms / 1000.0),
        _ => roughly(ms as u64),
    }
}

pub(crate) fn rfc3339(ms: u64) -> String {
    format!("{:.3}", timestamp(ms))
}

pub(crate) fn serialize_time<S: serde::Serializer>(
    ms: &u64,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:.3}", timestamp(*ms)))
}

fn timestamp(ms: u64) -> Timestamp {
    i64::try_from(ms)
        .ok()
        .and_then(|ms| Timestamp::from_millisecond(ms).ok())
        .unwrap_or(Timestamp::MAX)
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_signed(text)? {
        Some(duration) => Ok(duration),
        None => Err(format!("{} is negative", quoted(text.trim().as_bytes()))),
    }
}

/// A time limit, where `none` is the longest that there is.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    match text.trim().eq_ignore_ascii_case("none") {
        true => Ok(MAX_DURATION),
        false => parse_duration(text),
    }
}

/// A wait. Programs compute it from a moment that may just have passed, so a negative one means now.
pub(crate) fn parse_delay(text: &str) -> Result<Duration, String> {
    parse_signed(text).map(Option::unwrap_or_default)
}

/// Gives `None` for a negative duration.
fn parse_signed(text: &str) -> Result<Option<Duration>, String> {
    let text = text.trim();
    let shown = quoted(text.as_bytes());
    let unknown = || format!("{shown} is not a duration such as 500ms, 30s, 1.5h or 1h 30m");
    if text.len() > MAX_TEXT {
        return Err(unknown());
    }
    match parse_decimal(text) {
        Some(0.0) => return Ok(Some(Duration::ZERO)),
        Some(..0.0) => return Ok(None),
        Some(_) => {
            return Err(format!("{shown} is ambiguous without a unit: write {text}s or {text}ms"));
        }
        None => {}
    }
    let size = text.trim_start_matches(['-', '+']);
    // To some libraries a capital M is a month, which nobody who writes 5M for minutes would notice.
    if !size.starts_with(['P', 'p'])
        && size.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M")
    {
        return Err(format!("{shown} is ambiguous: write minutes as m, and months in days"));
    }
    let size = size.to_lowercase();
    let duration = (humantime::parse_duration(&size).ok())
        .or_else(|| float_with_unit(&size))
        .or_else(|| iso_or_clock(&size))
        .ok_or_else(unknown)?;
    match duration {
        _ if text.starts_with('-') && !duration.is_zero() => Ok(None),
        _ if duration > MAX_DURATION => Err(format!("{shown} is more than 100 years")),
        _ => Ok(Some(duration)),
    }
}

/// Such as `0.30000000000000004s` or `1e-05s`.
fn float_with_unit(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = humantime::parse_duration(&format!("1{unit}")).ok()?;
    let seconds = parse_decimal(number).filter(|number| *number >= 0.0)? * unit.as_secs_f64();
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// ISO 8601 as in `PT1H30M`, or a Python `timedelta` as in `1 day, 1:30:00`.
fn iso_or_clock(text: &str) -> Option<Duration> {
    // 1,500s has no one meaning.
    let span: jiff::Span = text.parse().ok().filter(|_| !text.replace(", ", "").contains(','))?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub(crate) fn parse_time(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let shown = quoted(text.as_bytes());
    if matches!(text.len(), 8 | 12) && text.starts_with("20") && text.parse::<u64>().is_ok() {
        return Err(format!(
            "{shown} is ambiguous: as Unix time it is in the 1970s. Write a date as RFC 3339 with an offset (2030-01-31T09:00:00Z)"
        ));
    }
    let ms = match parse_decimal(text) {
        Some(seconds) if seconds < FIRST_MILLISECOND => (seconds * 1e3).round() as i64,
        Some(nanoseconds @ 1e18..) => (nanoseconds / 1e6).round() as i64,
        Some(microseconds @ 1e15..) => (microseconds / 1e3).ceil() as i64,
        Some(milliseconds) => milliseconds.ceil() as i64,
        None => written_time(text).map(Timestamp::as_millisecond).ok_or_else(|| {
            format!(
                "{shown} is not a time: write RFC 3339 with an offset \
                 (2030-01-31T09:00:00Z), or Unix seconds or milliseconds"
            )
        })?,
    };
    if ms >= LAST_MILLISECOND {
        return Err(format!("{shown} is later than the year 2199"));
    }
    Ok(ms.max(0) as u64)
}

/// A date and a time that say their offset from UTC.
fn written_time(text: &str) -> Option<Timestamp> {
    // A JSON encoder leaves quotes around it.
    let text = Some(text.trim_matches('"')).filter(|text| text.len() <= MAX_TEXT)?;
    let printed = |format: &&str| {
        let text = text.replacen(" UTC", " +0000", 1);
        let (time, end) = jiff::fmt::strtime::BrokenDownTime::parse_prefix(format, &text).ok()?;
        // The zone's name may follow its offset.
        time.to_timestamp().ok().filter(|_| end == text.len() || text[end..].starts_with(' '))
    };
    // RFC 2822 would have any other name read as UTC.
    let has_known_zone = |_: &Timestamp| {
        let zone = text.split('(').next().and_then(|text| text.split_whitespace().last());
        zone.is_some_and(|zone| {
            zone.starts_with(['+', '-']) || ZONES.contains(&&*zone.to_ascii_uppercase())
        })
    };
    (text.parse().ok())
        .or_else(|| {
            rfc2822::DateTimeParser::new().parse_timestamp(text).ok().filter(has_known_zone)
        })
        .or_else(|| PRINTED_TIMES.iter().find_map(printed))
}

/// A duration in a flag or in the config file.
#[cfg(feature = "cli")]
#[derive(Clone, Copy, Debug, schemars::JsonSchema)]
#[schemars(rename = "Duration", description = "A duration such as 500ms, 30s or 1h 30m.")]
#[schemars(with = "String", extend("type" = ["string", "number"], "maximum" = 0))]
pub(crate) struct Span(pub Duration);

#[cfg(feature = "cli")]
impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_duration(text).map(Self)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer, "a duration such as \"30s\"")?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// A [`Span`], or `none`.
#[cfg(feature = "cli")]
#[derive(Clone, Copy, Debug, schemars::JsonSchema)]
#[schemars(with = "Span")]
pub(crate) struct Timeout(pub Duration);

#[cfg(feature = "cli")]
impl std::str::FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_timeout(text).map(Self)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for Timeout {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer, "a duration such as \"30s\"")?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// Reads a time, or a duration that stands for so long ago.
#[cfg(feature = "cli")]
pub(crate) fn parse_past(text: &str) -> Result<std::time::SystemTime, String> {
    use std::time::SystemTime;
    match (parse_time(text), parse_duration(text)) {
        (Ok(ms), _) => Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(ms)),
        (_, Ok(ago)) => Ok(SystemTime::now() - ago),
        (Err(why), _) => Err(format!("{why}. A duration such as 2h stands for so long ago")),
    }
}

/// Takes a bare number too, so that it gets the same answer in a file as in a flag.
#[cfg(feature = "cli")]
pub(crate) fn text_or_number<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
    expected: &str,
) -> Result<String, D::Error> {
    match serde::Deserialize::deserialize(deserializer)? {
        serde_json::Value::String(text) => Ok(text),
        serde_json::Value::Number(number) => Ok(number.to_string()),
        _ => Err(serde::de::Error::custom(format!("expected {expected}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_fractions_and_sums() {
        let spellings: [(u64, &[&str]); 6] = [
            (0, &["0", "0.0", "-0", "0s", "-0.0s", "PT0S"]),
            (1, &["1e-05s", "1.0E-5s", "1.5µs"]),
            (300, &["300ms", "0.30000000000000004s", ".3s", "+0.3 s", "300MS", "0:00:00.300000"]),
            (
                30_000,
                &[" 30s", "30S", "30.s", "30 Seconds", "3e4ms", "30_000ms", "PT30S", "00:00:30"],
            ),
            (5_400_000, &["1.5h", "1h 30m", "1h30m0s", "90 Minutes", "PT1H30M", "1:30:00"]),
            (90_000_000, &["25h", "1 day, 1:00:00", "P1DT1H", "1d 1h"]),
        ];
        for (ms, texts) in spellings {
            for text in texts {
                assert_eq!(parse_duration(text).map(millis), Ok(ms), "{text}");
            }
        }
    }

    #[test]
    fn any_float_that_a_language_prints_is_a_delay() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let seconds = (random.f64() - 0.3) * 10f64.powi(random.i32(-30..9));
            for text in [format!("{seconds}s"), format!("{seconds:e}s"), format!("{seconds:+E} s")]
            {
                let read = parse_delay(&text).unwrap().as_secs_f64();
                assert!((read - seconds.max(0.0)).abs() < 1e-6, "{text}: {read}");
            }
        }
        for text in ["-3", "-3ms", "-PT1S", "-1 day, 23:59:57"] {
            assert_eq!(parse_delay(text), Ok(Duration::ZERO), "{text}");
        }
    }

    #[test]
    fn a_refused_duration_says_why() {
        for (text, why) in [
            ("30", "write 30s or 30ms"),
            ("-1", "negative"),
            ("NaN", "not a duration"),
            ("5M", "ambiguous"),
            ("101y", "100 years"),
            ("18446744073709551616s", "100 years"),
            ("-3s", "negative"),
            ("1,500s", "not a duration"),
            ("1:30", "not a duration"),
            ("P1M", "not a duration"),
            ("Infinitys", "not a duration"),
        ] {
            let error = parse_duration(text).unwrap_err();
            assert!(error.contains(why), "{text}: {error}");
        }
    }

    #[test]
    fn every_form_of_a_time_means_the_same_instant() {
        for text in [
            "2030-01-01T00:00:00.25Z",
            "2030-01-01T01:00:00.250+01:00",
            "1893456000.25",
            "1893456000250",
            "1893456000250000",
            "1893456000250000000",
            "1.89345600025E9",
            "\"2030-01-01T00:00:00.250Z\"",
            "2030-01-01 00:00:00.250000+00:00",
            "2030-01-01T01:00:00.25+0100",
            "2030-01-01T01:00:00.25+01:00[Europe/Paris]",
            "2030-01-01 00:00:00.25 UTC",
            "2030-01-01 00:00:00.25 +0000 UTC",
            "2030-01-01 01:00:00.25 +0100 CET m=+0.000012",
        ] {
            assert_eq!(parse_time(text), Ok(1_893_456_000_250), "{text}");
        }
        for text in [
            "Tue, 01 Jan 2030 00:00:00 GMT",
            "Tue Jan 01 2030 01:00:00 GMT+0100 (Central European Standard Time)",
            "2030-01-01 01:00:00 +0100",
        ] {
            assert_eq!(parse_time(text), Ok(1_893_456_000_000), "{text}");
        }
        for text in
            ["2030-01-01T00:00:00", "2030-01-01", "01/02/2030 09:00", "2030-01-01 00:00:00 CST"]
        {
            assert!(parse_time(text).unwrap_err().contains("offset"), "{text}");
        }
        for text in
            ["Fri, 01 Jan 2027 12:00:00 JST", "1 Jan 2027 12:00 CET", "20270101", "202701011200"]
        {
            assert!(parse_time(text).unwrap_err().contains("offset"), "{text}");
        }
        assert_eq!(parse_time("Tue, 01 Jan 2030 09:00:00 +0900 (JST)"), Ok(1_893_456_000_000));
        assert!(parse_time("18934560002500").unwrap_err().contains("2199"));
    }
}
