//! What passes between a run and its stored journal.

use serde::{Deserialize, Serialize};

use super::children::NewChild;
use crate::job::Field;
use crate::job::parent::Slot;

/// One script takes at most so many children or records, and about so many bytes of them.
const AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 4 << 20;
/// So many bytes of children can go with a suspension, which a full Redis does not refuse.
const BYTES_WITH_SUSPENSION: usize = 64 << 10;
/// What Redis needs for a child beside its fields.
const SLOT_BYTES: usize = 64;

/// Children of one group, that follow each other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewChildren {
    pub first: Slot,
    pub group_size: usize,
    pub jobs: Vec<NewChild>,
}

/// What a run adds to its journal. It does no harm to apply the same twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Writes {
    pub fields: Vec<(String, String)>,
    /// The keys of the signals that it has taken.
    pub taken: Vec<String>,
    /// Groups whose dead children it goes on without, and how many those are. If one has been retried since, nothing is written.
    pub pins: Vec<(u32, usize)>,
    /// Children that are to be cancelled or, if they are dead, not to be retried.
    pub called_off: Vec<Slot>,
    /// Dead children that are to run again.
    pub retried: Vec<Slot>,
    pub children: Vec<NewChildren>,
}

fn size_of((_, fields): &NewChild) -> usize {
    fields.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() + SLOT_BYTES
}

fn take_first<T>(list: &mut Vec<T>, most: usize) -> Vec<T> {
    list.drain(..most.min(list.len())).collect()
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn child_count(&self) -> usize {
        self.children.iter().map(|part| part.jobs.len()).sum()
    }

    fn child_bytes(&self) -> usize {
        self.children.iter().flat_map(|part| &part.jobs).map(size_of).sum()
    }

    pub fn bytes(&self) -> usize {
        let fields = self.fields.iter().map(|(field, value)| field.len() + value.len());
        fields.sum::<usize>() + self.child_bytes()
    }

    /// Whether it is small, and nothing can refuse it.
    pub fn fits_in_suspension(&self) -> bool {
        self.pins.is_empty()
            && self.fields.len() + self.called_off.len() + self.retried.len() <= AT_ONCE
            && self.child_bytes() <= BYTES_WITH_SUSPENSION
    }

    pub fn append(&mut self, mut other: Self) {
        self.fields.append(&mut other.fields);
        self.taken.append(&mut other.taken);
        self.pins.append(&mut other.pins);
        self.called_off.append(&mut other.called_off);
        self.retried.append(&mut other.retried);
        self.children.append(&mut other.children);
    }

    /// Takes out what one script should do. The records all come first, since each may rest on those before it.
    pub fn take_portion(&mut self) -> Self {
        let mut portion = Self {
            fields: std::mem::take(&mut self.fields),
            taken: std::mem::take(&mut self.taken),
            pins: std::mem::take(&mut self.pins),
            called_off: take_first(&mut self.called_off, AT_ONCE),
            retried: take_first(&mut self.retried, AT_ONCE),
            children: Vec::new(),
        };
        let (mut count, mut bytes) = (0, 0);
        let mut fits = |job: &&NewChild| {
            let has_room = count < AT_ONCE && bytes < BYTES_AT_ONCE;
            (count, bytes) = (count + 1, bytes + size_of(job));
            has_room
        };
        for part in &mut self.children {
            let size = part.jobs.iter().take_while(&mut fits).count();
            if size == 0 {
                break;
            }
            portion.children.push(NewChildren { jobs: take_first(&mut part.jobs, size), ..*part });
            part.first.index += size;
        }
        self.children.retain(|part| !part.jobs.is_empty());
        portion
    }
}

/// What a run wants news of.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Watch {
    pub groups: Vec<u32>,
    pub signals: Vec<String>,
}

/// The oldest signal of its name that no wait has taken.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Signal {
    pub name: String,
    /// Its name, and then what sorts it among the others.
    pub key: String,
    pub added_at: u64,
    pub payload: String,
}

/// What a run learns each time it reads or writes its journal.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct News {
    pub now: u64,
    pub is_cancelled: bool,
    /// Redis is too full for the workflow to grow.
    pub is_full: bool,
    /// Its queue has a reason to keep jobs from starting, so every wait has to go through that.
    pub is_restricted: bool,
    /// A child that it was to go on without has been retried.
    pub has_conflict: bool,
    pub has_overflow: bool,
    /// Signals that were added at this time or later may still be on their way.
    pub signals_due_from: Option<u64>,
    pub tallies: Vec<(u32, String)>,
    pub signals: Vec<Signal>,
    /// The outgoing messages that call off its children.
    pub cancels: Vec<String>,
}

/// How a run ends that has to wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Suspension {
    pub writes: Writes,
    /// What it resumes for, as `suspension.lua` names it.
    pub waits: Vec<String>,
    /// When it resumes in any case.
    pub wake_at: Option<u64>,
    pub is_graph: bool,
    /// If it continues as new, the fields that take the place of the job's.
    pub new_fields: Vec<Field>,
}

impl Suspension {
    pub fn wake_by(&mut self, time: u64) {
        self.wake_at = Some(self.wake_at.map_or(time, |own| own.min(time)));
    }

    pub fn has_wait(&self) -> bool {
        self.wake_at.is_some() || !self.waits.is_empty()
    }
}
