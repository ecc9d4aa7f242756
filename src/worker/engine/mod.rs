//! A worker's decisions, as a state machine: events go in, and actions come out.
//!
//! It does no I/O, reads no clock and knows nothing of what a job is, so that tests can drive it
//! event by event. `J` is whatever the caller needs to start a job.

mod dispatch;
mod events;
mod exchanges;
mod health;
mod leases;
mod machine;
mod pace;
mod partition;
mod read_ahead;
mod replies;
mod selection;
mod shutdown;
mod slots;
mod starts;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub(super) use events::{
    Action, Config, Delivery, End, Event, Interest, Orders, PartitionId, Plan, RunId, Status,
    Ticket,
};
pub(super) use machine::Engine;
