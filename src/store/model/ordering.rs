//! Ordered keys in the model. Only the first unfinished job of each is let through.

use std::collections::{BTreeMap, VecDeque};

use super::JobNumber;

#[derive(Default)]
pub(crate) struct Ordering {
    keys: BTreeMap<JobNumber, u8>,
    lines: BTreeMap<u8, VecDeque<JobNumber>>,
}

impl Ordering {
    /// Gives whether the job is let through.
    pub fn admit(&mut self, job: JobNumber, key: u8) -> bool {
        self.keys.insert(job, key);
        let line = self.lines.entry(key).or_default();
        line.push_back(job);
        line.len() == 1
    }

    /// Gives the job that is let through next.
    pub fn release(&mut self, job: JobNumber) -> Option<JobNumber> {
        let line = self.lines.get_mut(self.keys.get(&job)?)?;
        line.pop_front();
        line.front().copied()
    }

    pub fn held(&self) -> impl Iterator<Item = JobNumber> {
        self.lines.values().flat_map(|line| line.iter().skip(1).copied())
    }

    /// The earlier jobs of a job's key.
    pub fn before(&self, job: JobNumber) -> impl Iterator<Item = JobNumber> {
        let key = self.keys.get(&job);
        self.keys.range(..job).filter(move |(_, theirs)| Some(*theirs) == key).map(|(job, _)| *job)
    }
}
