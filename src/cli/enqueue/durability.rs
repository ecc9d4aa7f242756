//! Telling the user of jobs whose durability Redis did not confirm.

use crate::cli::output::{jobs, note};

/// Says so if some jobs' copies were not confirmed.
pub(super) fn is_confirmed(unknown: u64) -> bool {
    if unknown > 0 {
        note(&format!(
            "durability unknown: the primary has {}, but did not confirm the copies that were asked for. \
             They are late, or it cannot tell: an AOF needs appendonly yes, and Redis 7.2 or later",
            jobs(unknown)
        ));
    }
    unknown == 0
}
