//! Schedules.

pub(crate) mod schedule;
