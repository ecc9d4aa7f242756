//! How urgent a job is.

use crate::format::text::quoted;

pub(crate) const PRIORITY: &str = "ackline.priority";

/// From -100 to 100. A spreadsheet may have added `.0`. `entry.lua` must read the same number.
pub(crate) fn read_priority(text: &str) -> Result<i8, String> {
    let digits = text.trim_ascii();
    let is_zeros = |(_, fraction): &(&str, &str)| fraction.bytes().all(|digit| digit == b'0');
    let whole = digits.split_once('.').filter(is_zeros).map_or(digits, |(whole, _)| whole);
    let priority = whole.parse().ok().filter(|it| (-100..=100).contains(it) && text.len() < 32);
    priority.ok_or_else(|| {
        format!("{} is not a whole number from -100 to 100", quoted(text.as_bytes()))
    })
}

/// A priority in a config file or a request.
#[cfg(feature = "cli")]
#[derive(Clone, Copy, Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(inline, extend("minimum" = -100, "maximum" = 100))]
pub(crate) struct Priority(i8);

#[cfg(feature = "cli")]
impl TryFrom<i64> for Priority {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        read_priority(&number.to_string()).map(Self)
    }
}

#[cfg(feature = "cli")]
impl From<Priority> for i8 {
    fn from(priority: Priority) -> Self {
        priority.0
    }
}
