//! Everything that knows Redis: connections, keys and scripts. The rest speaks in job verbs.

mod address;
pub(crate) mod batch;
#[cfg(feature = "cli")]
pub(crate) mod bridge;
mod config;
mod connection;
pub(crate) mod dead;
pub(crate) mod discover;
pub(crate) mod enqueue;
pub(crate) mod exchange;
mod failure;
pub(crate) mod flow;
pub(crate) mod history;
pub(crate) mod inspect;
mod keys;
pub(crate) mod lease;
pub(crate) mod list;
pub(crate) mod migrate;
mod outbox;
mod read;
mod registry;
mod rights;
mod router;
pub(crate) mod schedule;
mod script;
mod sentinel;
pub(crate) mod server;
pub(crate) mod settlement;
pub(crate) mod steer;
pub(crate) mod upkeep;
pub(crate) mod wait;
pub(crate) mod workers;

pub use config::Redis;
#[cfg(feature = "cli")]
pub(crate) use config::choose_tls_provider;
pub(crate) use connection::{Store, reconnect_delays};
