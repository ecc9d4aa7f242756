//! Workers: taking jobs, crashes, shutdowns and costs.

mod bounds;
mod cost;
mod crashes;
mod direct_reads;
mod draining;
mod isolation;
mod priorities;
mod shutdown;
mod signals;
mod worker_faults;
