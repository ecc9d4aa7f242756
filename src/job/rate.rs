//! How fast a queue's jobs may start.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limits::NOT_ZERO;
use super::text::quoted;
use super::time::{millis, parse_duration, show};
use crate::error::{Error, Result};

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
        let (count, period) = text.split_once('/').ok_or_else(refuse)?;
        let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
        let period = parse_duration(&format!("{one}{}", period.trim())).map_err(|_| refuse())?;
        Ok(Self::new(count.trim().parse().map_err(|_| refuse())?, period))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, show(Duration::from_millis(self.period_ms)))?;
        self.burst.map_or(Ok(()), |burst| write!(f, ", burst {burst}"))
    }
}
