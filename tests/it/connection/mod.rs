//! Reaching Redis, and what happens when that fails.

pub mod access;
mod clock;
mod cluster;
mod durability;
mod eviction;
mod failover;
mod managed;
mod outages;
