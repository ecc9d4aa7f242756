//! Adds to a journal, within its limits.

use super::children::{Group, NewChild, Tally};
use super::journal::{Journal, OPERATIONS};
use super::sync::{NewChildren, Writes};
use super::{MAX_BYTES, MAX_CHILDREN, MAX_DEPTH, MAX_OPERATIONS, Result};
use crate::format::text::thousands;
use crate::job::entry::Entry;
use crate::job::name::{EntryId, Queue};
use crate::job::parent::PARENT;
use crate::job::parent::{Parent, Slot};

#[derive(Debug)]
pub(crate) struct Writer {
    pub journal: Journal,
    /// What Redis does not have yet.
    pub pending: Writes,
    pub next_number: u32,
    pub operations: usize,
    children: usize,
    queue: Queue,
    origin: EntryId,
    /// How many workflows its children are inside.
    depth: u32,
}

pub(crate) fn over_the_size() -> String {
    format!(
        "the workflow's steps, signals and children's outcomes are over the limit of {} MiB",
        MAX_BYTES >> 20
    )
}

impl Writer {
    pub fn new(journal: Journal, queue: &Queue, job: &Entry) -> Self {
        let (mut next_number, mut operations, mut children) = (job.record.first_number, 0, 0);
        for (kind, _, record) in journal.records() {
            next_number = next_number.max(record.number + 1);
            operations += usize::from(OPERATIONS.contains(&kind));
            children += if kind == "call" { record.text.parse().unwrap_or(0) } else { 0 };
        }
        let (queue, origin, depth) = (queue.clone(), job.origin, job.depth().saturating_add(1));
        let pending = Writes::default();
        Self { journal, pending, next_number, operations, children, queue, origin, depth }
    }

    pub fn take_number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number - 1
    }

    pub fn count_operation(&mut self) -> Result<()> {
        self.operations += 1;
        match self.operations > MAX_OPERATIONS {
            true => Err(format!(
                "the workflow is over the limit of {} steps. A long loop can continue as new",
                thousands(MAX_OPERATIONS as u64)
            )),
            false => Ok(()),
        }
    }

    /// A record's number, and its value. `more` is the rest of its head.
    pub fn new_record(&mut self, now: u64, more: &str, text: &str) -> (u32, String) {
        let number = self.take_number();
        (number, format!("{number},{}{more} {text}", now.saturating_sub(self.origin.ms)))
    }

    pub fn set(&mut self, field: String, value: String) -> Result<()> {
        let earlier = self.journal.fields.get(&field).map_or(0, |it| field.len() + it.len());
        let bytes = (self.journal.bytes + field.len() + value.len()).saturating_sub(earlier);
        if bytes > MAX_BYTES {
            return Err(over_the_size());
        }
        self.journal.bytes = bytes;
        self.journal.fields.insert(field.clone(), value.clone());
        self.pending.fields.push((field, value));
        Ok(())
    }

    /// Makes a record, unless it is there already. Gives its number.
    pub fn record(&mut self, field: &str, text: &str, now: u64) -> Result<u32> {
        if let Some(record) = self.journal.record(field) {
            return Ok(record.number);
        }
        let (number, value) = self.new_record(now, "", text);
        self.set(field.to_owned(), value).map(|()| number)
    }

    pub fn count_children(&mut self, size: usize) -> Result<()> {
        self.children += size;
        if self.depth > MAX_DEPTH && size > 0 {
            return Err(format!("workflows are nested more than the limit of {MAX_DEPTH} deep"));
        } else if self.children > MAX_CHILDREN {
            return Err(format!(
                "the workflow would have {} children, and the limit is {}",
                thousands(self.children as u64),
                thousands(MAX_CHILDREN as u64)
            ));
        }
        Ok(())
    }

    /// The group of the call with this name, which is made if it is new.
    #[cfg(feature = "cli")]
    pub fn open_call(&mut self, name: &str, size: usize, now: u64) -> Result<Group> {
        match self.journal.call(name) {
            Some(Group { tally, .. }) if tally.size != size => Err(format!(
                "the call {:?} has {size} jobs, but had {} in an earlier run",
                super::journal::shown_name(name),
                tally.size
            )),
            Some(group) => Ok(group),
            None => {
                self.count_children(size)?;
                let number = self.record(&format!("call:{name}"), &size.to_string(), now)?;
                Ok(self.journal.group(number, size))
            }
        }
    }

    /// `jobs` are all of the group's. Redis skips those that an earlier run has added. See [`Parent`] for `is_handled`.
    pub fn add_children(
        &mut self,
        group: Group,
        mut jobs: Vec<NewChild>,
        is_handled: bool,
    ) -> Group {
        let size = group.tally.size;
        if group.tally.added < size {
            for (slot, (_, fields)) in group.slots().zip(&mut jobs) {
                let (queue, origin, depth) = (self.queue.clone(), self.origin, self.depth);
                let parent = Parent { queue, origin, slot, depth, is_handled };
                fields.push((PARENT.into(), parent.to_string().into()));
            }
            let first = Slot { group: group.number, index: 0 };
            self.pending.children.push(NewChildren { first, group_size: size, jobs });
        }
        let group = Group { tally: Tally { added: size, ..group.tally }, ..group };
        self.journal.set_tally(group.number, group.tally);
        group
    }
}
