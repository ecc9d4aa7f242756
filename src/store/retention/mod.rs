//! What is kept of finished jobs, and for how long.

pub(crate) mod history;
pub(crate) mod prune;
