//! An entry that takes the place of a waiting job with its id.

use std::time::Duration;

use crate::format::time::millis;

pub(crate) const DEBOUNCE: &str = "ackline.debounce";
pub(crate) const MAX_WAIT: &str = "ackline.max_wait";
pub(crate) const REPLACE: &str = "ackline.replace";

/// A debounced entry that is read late waits this long, so that those behind it in a backlog are seen first.
const CATCH_UP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Replacement {
    pub debounce: Option<Duration>,
    pub max_wait: Option<Duration>,
}

impl Replacement {
    /// When it starts, unless `max_wait` ends first.
    pub fn due(self, added_at: u64, start_at: Option<u64>, now: u64) -> u64 {
        let quiet =
            |wait: Duration| (added_at + millis(wait)).max(now + millis(wait.min(CATCH_UP)));
        start_at.unwrap_or(now).max(self.debounce.map_or(now, quiet))
    }
}
