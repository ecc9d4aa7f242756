//! Journals, batches, and what one queue sends to another.

pub(crate) mod batch;
pub(crate) mod journal;
pub(crate) mod outgoing;
pub(crate) mod packing;
pub(crate) mod signals;
