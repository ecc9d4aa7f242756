//! What is kept of jobs, and for how long.

mod checkpoints;
mod history;
mod memory;
mod outputs;
mod pruning;
