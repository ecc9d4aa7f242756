//! Workers: taking jobs, crashes, shutdowns and costs.

mod bounds;
mod cost;
mod crashes;
mod direct_reads;
mod draining;
mod idle_queues;
mod isolation;
mod read_ahead;
mod several_queues;
mod shutdown;
mod signals;
mod stats;
mod worker_faults;
