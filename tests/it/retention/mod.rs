//! What is kept of jobs, and for how long.

mod checkpoints;
mod history;
mod outputs;
mod pruning;
