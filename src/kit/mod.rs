//! Runs a job and its descendants without Redis, for the test kits of every language.

mod journals;
pub(crate) mod report;
mod tree;

pub(crate) use tree::Tree;
