//! Everything that knows Redis: connections, keys and scripts. The rest speaks in job verbs.

#[cfg(feature = "cli")]
pub(crate) mod bridge;
pub(crate) mod connection;
pub(crate) mod fence;
pub(crate) mod ids;
pub(crate) mod jobs;
pub(crate) mod keys;
pub(crate) mod limits;
pub(crate) mod migrations;
#[cfg(test)]
pub(crate) mod model;
pub(crate) mod outbox;
pub(crate) mod queues;
pub(crate) mod retention;
pub(crate) mod schedules;
mod scripts;
pub(crate) mod stats;
pub(crate) mod workers;
pub(crate) mod workflows;

pub use connection::Redis;
pub(crate) use connection::{Store, reconnect_delays};
