//! Data that a release has stored.

mod fixtures;
mod versions;
