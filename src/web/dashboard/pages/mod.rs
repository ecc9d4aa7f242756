//! One function for each page.

mod dead;
mod failures;
mod job;
mod jobs;
mod keys;
mod overview;
mod queue;
mod redis;
mod schedules;
mod stats;
mod workers;
mod workflow;

pub(super) use self::dead::dead;
pub(super) use self::failures::failures;
pub(super) use self::job::{find, job};
pub(super) use self::jobs::jobs;
pub(super) use self::keys::{key, keys};
pub(super) use self::overview::overview;
pub(super) use self::queue::{batches, queue};
pub(super) use self::redis::redis;
pub(super) use self::schedules::{schedule, schedule_form, schedules};
pub(super) use self::stats::stats;
pub(super) use self::workers::workers;
