//! Adding, finding, listing and ending jobs.

pub(crate) mod control;
pub(crate) mod dead;
pub(crate) mod enqueue;
pub(crate) mod inspect;
pub(crate) mod list;
pub(crate) mod summary;
pub(crate) mod timers;
#[cfg(feature = "cli")]
mod unread;
pub(crate) mod wait;
