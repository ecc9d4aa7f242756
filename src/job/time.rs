//! Durations and times as users write them. Times are Unix milliseconds on Redis's clock.

use std::time::Duration;

use jiff::Timestamp;

use super::text::quoted;

/// The longest duration accepted anywhere. It keeps every time within Lua's 14 printed digits.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
const MAX_TEXT: usize = 64;
/// Smaller numbers are seconds. As milliseconds this is 1973, and as seconds the year 5138.
const FIRST_MILLISECOND: f64 = 1e11;
/// The start of the year 2200.
const LAST_MILLISECOND: i64 = 7_258_118_400_000;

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
    let text = text.trim();
    let shown = quoted(text.as_bytes());
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.starts_with('-') {
        return Err(format!("{shown} is negative"));
    }
    if text.len() <= MAX_TEXT && is_decimal(text) {
        return Err(format!("{shown} is ambiguous without a unit: write {text}s or {text}ms"));
    }
    // To humantime a capital M is a month, which nobody who writes 5M for minutes would notice.
    if text.contains('M') {
        return Err(format!("{shown} is ambiguous: write minutes as m, and months in days"));
    }
    match (text.len() <= MAX_TEXT).then(|| humantime::parse_duration(text)) {
        Some(Ok(duration)) if duration <= MAX_DURATION => Ok(duration),
        Some(Ok(_)) => Err(format!("{shown} is more than 100 years")),
        _ => Err(format!("{shown} is not a duration such as 500ms, 30s, 1.5h or 1h 30m")),
    }
}

pub(crate) fn parse_time(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let shown = quoted(text.as_bytes());
    let ms = match text.parse::<f64>() {
        Ok(number) if is_decimal(text) && number < FIRST_MILLISECOND => {
            (number * 1e3).round() as i64
        }
        Ok(number) if is_decimal(text) => number.ceil() as i64,
        _ => text.parse::<Timestamp>().map(|time| time.as_millisecond()).map_err(|_| {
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

/// A duration in a flag or in the config file.
#[cfg(feature = "cli")]
#[derive(Clone, Copy, Debug)]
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

fn is_decimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && text.parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_fractions_and_sums() {
        for (text, ms) in
            [("0", 0), ("500ms", 500), (" 30s", 30_000), ("1.5h", 5_400_000), ("1h 30m", 5_400_000)]
        {
            assert_eq!(parse_duration(text).map(millis), Ok(ms), "{text}");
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
            ("18446744073709551616s", "not a duration"),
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
        ] {
            assert_eq!(parse_time(text), Ok(1_893_456_000_250), "{text}");
        }
        assert!(parse_time("2030-01-01T00:00:00").unwrap_err().contains("offset"));
        assert!(parse_time("1893456000250000").unwrap_err().contains("2199"));
    }
}
