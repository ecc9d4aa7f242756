//! How fast a queue's jobs may start.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::number::{parse_decimal, parse_whole};
use crate::format::text::quoted;
use crate::format::time::{millis, parse_duration, show};

pub(super) const NOT_ZERO: &str = "must be 1 or more; to start nothing, pause the queue";

const MAX_PER_MILLISECOND: u64 = 1000;

/// So many starts in a period, evenly spaced. It parses from `100/s`, `5/m` or `3/10s`.
///
/// ```
/// use std::time::Duration;
///
/// assert_eq!("3/10s".parse::<ackline::Rate>()?, ackline::Rate::new(3, Duration::from_secs(10)));
/// # Ok::<(), ackline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[must_use]
pub struct Rate {
    count: u32,
    period_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    burst: Option<u32>,
}

impl Rate {
    /// No `period` ever holds more than `count` starts.
    pub fn new(count: u32, period: Duration) -> Self {
        Self { count, period_ms: millis(period), burst: None }
    }

    /// The starts in one period.
    pub fn count(self) -> u32 {
        self.count
    }

    /// The period.
    pub fn period(self) -> Duration {
        Duration::from_millis(self.period_ms)
    }

    /// The rate as it is written, and its burst.
    #[cfg(feature = "cli")]
    pub(crate) fn parts(self) -> (String, Option<u32>) {
        (Self { burst: None, ..self }.to_string(), self.burst)
    }

    pub(super) fn fault(self) -> Option<&'static str> {
        match self {
            Self { count: 0, .. } => Some(NOT_ZERO),
            Self { period_ms: 0, .. } => Some("the period must be more than 0"),
            Self { burst: Some(0), .. } => Some("the burst must be 1 or more"),
            _ => (u64::from(self.count) > self.period_ms * MAX_PER_MILLISECOND)
                .then_some("must be at most 1000000/s"),
        }
    }

    /// At least one.
    pub(crate) fn starts_within(self, time: Duration) -> u64 {
        (u64::from(self.count) * millis(time)).div_ceil(self.period_ms.max(1))
            + u64::from(self.burst.unwrap_or(1).saturating_sub(1))
    }

    /// Lets this many start together after a quiet time. A period can then hold up to
    /// `count + burst - 1` starts, and the average stays the same.
    pub fn burst(self, burst: u32) -> Self {
        Self { burst: Some(burst), ..self }
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = || {
            Error::invalid(format!(
                "{} is not a rate such as 100/s, 5/m or 3/10s",
                quoted(text.as_bytes())
            ))
        };
        let (count, period) =
            text.split_once('/').or(text.split_once(" per ")).ok_or_else(refuse)?;
        let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
        let period = parse_duration(&format!("{one}{}", period.trim())).map_err(|_| refuse())?;
        if let Ok(count) = parse_whole(count) {
            return Ok(Self::new(count, period));
        }
        // Starts are evenly spaced, so 1.5/s is 3/2s. With three decimals, it may be a thousand times that.
        let is_grouped = count.trim().split_once('.').is_some_and(|(_, rest)| rest.len() == 3);
        let count =
            parse_decimal(count).filter(|count| *count < 1.0 || !is_grouped).ok_or_else(refuse)?;
        let in_periods = |periods: u32| {
            let starts = count * f64::from(periods);
            let is_whole = (starts - starts.round()).abs() < 1e-9
                && (1.0..=f64::from(u32::MAX)).contains(&starts);
            is_whole.then(|| Self::new(starts.round() as u32, period * periods))
        };
        (1..=1000).find_map(in_periods).ok_or_else(refuse)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, show(Duration::from_millis(self.period_ms)))?;
        self.burst.map_or(Ok(()), |burst| write!(f, ", burst {burst}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_rate_means_the_same() {
        for (text, clean) in [
            ("100/second", "100/s"),
            (" 100 / S", "100/s"),
            ("100.0 per second", "100/s"),
            ("1_000/min", "1000/m"),
            ("0.5/s", "1/2s"),
            ("1.5/s", "3/2s"),
            ("0.1/m", "1/10m"),
        ] {
            assert_eq!(text.parse::<Rate>().unwrap(), clean.parse().unwrap(), "{text}");
        }
        for text in ["100", "1.500/s", "1.000/s", "1,000/s", "-1/s", "5/M"] {
            assert!(text.parse::<Rate>().unwrap_err().to_string().contains("not a rate"), "{text}");
        }
    }
}
