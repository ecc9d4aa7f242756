//! A workflow's journal, and the replay that answers its operations from that.

pub(crate) mod children;
pub(crate) mod export;
mod fingerprint;
pub(crate) mod journal;
mod lingering;
mod path;
pub(crate) mod replay;
pub(crate) mod request;
mod steps;
pub(crate) mod sync;
mod waits;
pub(crate) mod writer;

pub(crate) const MAX_DEPTH: u32 = 16;
pub(crate) const MAX_CHILDREN: usize = 200_000;
pub(crate) const MAX_OPERATIONS: usize = 50_000;
pub(crate) const MAX_VALUE: usize = 1 << 20;
/// `journal.lua` holds the same number.
pub(crate) const MAX_BYTES: usize = 64 << 20;

/// An error is the reason why the job is dead.
type Result<T> = std::result::Result<T, String>;
