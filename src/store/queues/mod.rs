//! Finding, clearing and deleting queues.

pub(crate) mod clearing;
pub(crate) mod discover;
mod registry;
pub(crate) mod signs;
