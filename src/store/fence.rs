//! The proof that a worker holds a job.

use crate::job::name::EntryId;

/// With the consumer's name, the proof that a worker holds a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fence {
    pub entry: EntryId,
    pub deliveries: u32,
}

impl Fence {
    /// Only the reclaimer raises the delivery count.
    pub fn crashes(self) -> u32 {
        self.deliveries.saturating_sub(1)
    }
}
