//! Workflows at run time: the driver between the code and its journal, and the API for Rust handlers.

mod api;
pub(super) mod asking;
pub(super) mod driver;
mod first;
pub(super) mod journal_link;
mod mailbox;
pub(super) mod running;
pub(super) mod signal;
mod step;

pub use api::Workflow;
pub use first::{First, Winner};
pub use step::Retries;
