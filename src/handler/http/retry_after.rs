//! How long an API asks its client to wait.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use crate::format::number::parse_decimal;
use crate::format::time::{MAX_DURATION, parse_delay, parse_time};

/// No API means a wait of 31 years, so a larger number is a Unix time.
const FIRST_UNIX_TIME: f64 = 1e9;

pub(super) fn read(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let in_milliseconds = header("retry-after-ms").or(header("x-ms-retry-after-ms"));
    if let Some(wait) = in_milliseconds.and_then(|ms| parse_delay(&format!("{ms}ms")).ok()) {
        return Some(wait);
    }
    let value = header("retry-after")?;
    // A proxy may have joined two such headers.
    let number = value.split(',').next().and_then(parse_decimal);
    if let Some(seconds) = number.filter(|number| *number < FIRST_UNIX_TIME) {
        return Some(Duration::from_secs_f64(seconds.max(0.0)));
    }
    // A time is on the server's clock, so it is measured against the server's own Date.
    let now = header("date").and_then(time).unwrap_or_else(SystemTime::now);
    let until =
        time(value).map(|then| then.duration_since(now).unwrap_or_default().min(MAX_DURATION));
    let wait = until.or_else(|| parse_delay(value).ok());
    if wait.is_none() {
        tracing::warn!(
            "the reply's Retry-After is neither a number of seconds nor a time, and is ignored"
        );
    }
    wait
}

fn time(text: &str) -> Option<SystemTime> {
    let other = || Some(SystemTime::UNIX_EPOCH + Duration::from_millis(parse_time(text).ok()?));
    httpdate::parse_http_date(text).ok().or_else(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_wait_means_the_same() {
        let wait = |name, value: &str| {
            let all = [("date", "Tue, 01 Jan 2030 00:00:00 GMT"), (name, value)];
            read(
                &all.into_iter()
                    .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                    .collect(),
            )
        };
        for value in [
            "90",
            "90.0",
            "90, 90",
            "90s",
            "1893456090",
            "1893456090000",
            "Tue, 01 Jan 2030 00:01:30 GMT",
            "Tuesday, 01-Jan-30 00:01:30 GMT",
            "Tue, 01 Jan 2030 01:01:30 +0100",
            "2030-01-01T00:01:30Z",
        ] {
            assert_eq!(wait("retry-after", value), Some(Duration::from_secs(90)), "{value}");
        }
        assert_eq!(wait("retry-after-ms", "90000"), Some(Duration::from_secs(90)));
        for past in ["-1", "1893455000"] {
            assert_eq!(wait("retry-after", past), Some(Duration::ZERO));
        }
        assert_eq!(wait("retry-after", "soon"), None);
    }
}
