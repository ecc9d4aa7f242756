//! The background services. There is no leader, so every process that serves a queue runs them. Each
//! is independent of the others, and of the same service on any other queue.

mod backoff;
#[cfg(feature = "cli")]
mod bridge;
mod declare;
mod layout;
mod lookout;
mod presence;
mod pruner;
mod reclaimer;
mod recorder;
mod relay;
mod runner;
mod scheduler;
#[cfg(feature = "cli")]
mod serve;
#[cfg(feature = "cli")]
mod sorter;
mod tasks;
mod timers;

#[cfg(feature = "cli")]
pub(crate) use self::{
    backoff::redis_errors,
    bridge::Bridge,
    serve::{MaintenanceRunner, Survey},
};
#[cfg(feature = "cli")]
pub(crate) use crate::store::bridge::lists::{ResultsHash, Side};
pub(crate) use backoff::RetryBackoff;
pub(crate) use declare::{Declaration, Declarations};
pub(crate) use layout::LayoutCheck;
pub(crate) use lookout::Lookout;
pub(crate) use presence::Presence;
pub(crate) use recorder::{Counter, Recorder};
pub(crate) use relay::relay_messages;
pub(crate) use runner::{ServiceRunner, TICK};
pub(crate) use tasks::{MaintenanceTasks, QueueMaintenance};
