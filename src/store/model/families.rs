//! Workflows in the model. Each adds children once, and is suspended until all have ended.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::JobNumber;

#[derive(Default)]
pub(crate) struct Families {
    parents: BTreeMap<JobNumber, JobNumber>,
    /// For each job that has had children, those that have not ended.
    open: BTreeMap<JobNumber, BTreeSet<JobNumber>>,
    /// A job whose children were added a second time. Redis would skip them, but only the fence keeps it
    /// from being asked to.
    pub added_twice: Option<JobNumber>,
}

impl Families {
    pub fn suspend(&mut self, parent: JobNumber, children: Range<JobNumber>) {
        self.parents.extend(children.clone().map(|child| (child, parent)));
        if self.open.insert(parent, children.collect()).is_some() {
            self.added_twice = Some(parent);
        }
    }

    /// Gives the parent, if it resumes now.
    pub fn report(&mut self, child: JobNumber) -> Option<JobNumber> {
        let parent = *self.parents.get(&child)?;
        let open = self.open.get_mut(&parent)?;
        (open.remove(&child) && open.is_empty()).then_some(parent)
    }

    pub fn open_children(&self, job: JobNumber) -> Option<usize> {
        self.open.get(&job).map(BTreeSet::len)
    }

    pub fn suspended(&self) -> impl Iterator<Item = JobNumber> {
        self.open.iter().filter(|(_, open)| !open.is_empty()).map(|(job, _)| *job)
    }
}
