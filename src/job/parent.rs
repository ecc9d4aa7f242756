//! The fields that Ackline adds to workflows and their children.

use std::fmt;

use super::name::{EntryId, Queue};

/// The field that ties a child to its parent.
pub(crate) const PARENT: &str = "ackline.parent";
/// The field of a job that has been suspended. Its value says which kind of workflow it is.
pub(crate) const RESUMED: &str = "ackline.resumed";
pub(crate) const GRAPH: &str = "graph";

/// A child's place among its parent's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub group: u32,
    pub index: usize,
}

impl Slot {
    pub fn parse(text: &str) -> Option<Self> {
        let (group, index) = text.split_once('.')?;
        Some(Self { group: group.parse().ok()?, index: index.parse().ok()? })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.group, self.index)
    }
}

/// The value of a child's field `ackline.parent`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parent {
    pub queue: Queue,
    pub origin: EntryId,
    pub slot: Slot,
    /// How many workflows the child is inside.
    pub depth: u32,
    /// The workflow acts on its death, and does not wait for a retry. So it does not block its key.
    pub is_handled: bool,
}

impl Parent {
    pub fn parse(value: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(value).ok()?.split(' ');
        Some(Self {
            queue: Queue::new(words.next()?).ok()?,
            origin: EntryId::parse(words.next()?.as_bytes())?,
            slot: Slot::parse(words.next()?)?,
            depth: words.next()?.parse().ok()?,
            is_handled: words.next().is_some(),
        })
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.is_handled { " handled" } else { "" };
        write!(f, "{} {} {} {}{mark}", self.queue, self.origin, self.slot, self.depth)
    }
}
