//! A worker's calls: taking jobs, holding them and settling them.

mod columns;
pub(crate) mod exchange;
pub(crate) mod info;
pub(crate) mod lease;
pub(crate) mod reclaim;
pub(crate) mod settlement;
pub(crate) mod watch;
