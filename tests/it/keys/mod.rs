//! The keys of tenants.

mod per_key;
mod tenants;
