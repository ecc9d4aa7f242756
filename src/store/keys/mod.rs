//! The keys of tenants.

pub(crate) mod control;
