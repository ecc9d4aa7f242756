//! What the driver's tasks tell it.

use tokio::sync::mpsc;

use super::engine::{PartitionId, RunId, Ticket};
use crate::error::{Error, Result};
use crate::job::name::EntryId;
use crate::job::verdict::Ending;
use crate::store::workers::exchange::{Delivered, Report};
use crate::store::workers::lease::Renewal;
use crate::store::workers::settlement::Settlement;

pub(super) type InboxSender = mpsc::UnboundedSender<Message>;

pub(super) enum Message {
    Woken(PartitionId),
    Promoted(PartitionId, EntryId),
    Ended(RunId, Ending),
    Exchanged(Box<Exchanged>),
    Renewed(Ticket, Box<Result<Renewal>>),
    /// Whether every queue was empty.
    Surveyed(bool),
    /// A newer Ackline has migrated the data to a layout that this one cannot work with.
    Outdated(Error),
}

pub(super) struct Exchanged {
    pub ticket: Ticket,
    pub settlements: Vec<Settlement>,
    /// They may have been applied already, by a call whose reply was lost.
    pub were_resent: bool,
    pub was_direct: bool,
    pub reply: Result<(Report, Vec<Delivered>)>,
}
