//! The outbox: a table in the application's database whose rows become jobs. docs/outbox.md describes it.
//!
//! A relay reads a queue's first rows, and Redis adds a job and a receipt for each that has no receipt yet. The relay
//! then marks the rows as relayed. When it next reads them, Redis forgets their receipts, and the rows are deleted.
//! So whichever step a relay dies after, the table and the receipts tell the next one what is left to do.
//!
//! No lock is taken, in the database or in Redis, so a frozen relay holds up no other. `relay.lua` notices the rows
//! that such a relay had read before their receipts were forgotten.

mod address;
mod connection;
mod dialect;
mod job;
mod notifications;
mod queue;
mod relay;
mod table;

pub(crate) use address::Address;
pub(crate) use dialect::Dialect;
pub(crate) use relay::Relay;
pub(crate) use table::Table;
