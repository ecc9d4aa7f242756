//! Redis's side of the outbox: the receipts of rows, and what the relays report.

#[cfg(feature = "outbox")]
mod receipts;
mod reports;

pub use reports::OutboxInfo;
#[cfg(feature = "outbox")]
pub(crate) use {receipts::RelayedJob, reports::RelayHealth};
