//! A queue's limits and pauses.

pub(crate) mod flow;
