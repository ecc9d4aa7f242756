//! Reaching Redis: addresses, sockets, logins, Sentinel and Cluster.

mod address;
mod config;
mod failure;
pub(crate) mod key_names;
mod link;
mod login;
mod parameters;
pub(crate) mod read;
pub(crate) mod router;
mod sentinel;
pub(crate) mod server;
mod slots;
mod socket;
mod store;
pub(crate) mod topology;

pub use config::Redis;
#[cfg(feature = "outbox")]
pub(crate) use login::read_password;
pub(crate) use store::{PATIENCE, Replies, Store, reconnect_delays};
