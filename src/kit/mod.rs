//! Runs a job and its descendants without Redis, for the test kits of every language.

mod journals;
mod tree;

pub(crate) use tree::{Report, Standing, Tree};
