//! The ids that producers choose. Scripts decide who has one (`ids.lua`).

use serde::Deserialize;

use crate::job::name::{EntryId, Queue};

/// How many entries have been dropped as duplicates since that was last logged, and the last few with their ids.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Duplicates(pub u64, pub Vec<(EntryId, String)>);

impl Duplicates {
    pub fn log(&self, queue: &Queue) {
        let Self(count, last) = self;
        for (entry, id) in last {
            tracing::info!(%queue, %entry, id, "dropped a duplicate of a job with the same id");
        }
        if let others @ 1.. = count.saturating_sub(last.len() as u64) {
            tracing::info!(%queue, "dropped {others} more duplicates");
        }
    }
}
