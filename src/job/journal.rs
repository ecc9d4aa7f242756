//! What a workflow has done so far, and what a run adds to that.
//!
//! A journal is a map of texts. A *record* is what a run has decided. It is written once, as its number
//! in the order of all records, a space, and JSON. A name that a run uses again gets a tab and a count.
//!
//! | Field | Value |
//! |---|---|
//! | `step:NAME` | A record of a step's result |
//! | `sleep:NAME`, `wait:NAME` | A record of when a sleep ends, or a wait for a signal times out |
//! | `timeout:NAME` | A record that such a wait has timed out |
//! | `call:NAME` | A record of how many children a group has. The record's number names the group. |
//! | `pinned:GROUP` | A record that the workflow has gone on without one of the group's children |
//! | `skip:NAME`, `graph:*` | A graph's records |
//! | `tally:GROUP`, `dead:GROUP.INDEX` | The group's [`Tally`], and each of its dead children |
//! | `signal:NAME<tab>COUNT`, `signals:NAME`, `from:ORIGIN` | A signal's payload; how many have come; each one's entry |
//! | `waits`, `overflow`, `inquired` | What it was last suspended for; that a child's outcome had no room; a cursor over its children |

use std::collections::HashMap;
use std::fmt;

use super::Field;
use super::name::{EntryId, Queue};
use super::outcome::Outcome;
use super::state::State;

/// The field that ties a child to its parent.
pub(crate) const PARENT: &str = "ackline.parent";
/// The field of a job that has been suspended. Its value says which kind of workflow it is.
pub(crate) const RESUMED: &str = "ackline.resumed";
pub(crate) const GRAPH: &str = "graph";
/// The record of the definition that a graph started with.
pub(crate) const DEFINITION: &str = "graph:definition";

pub(crate) const MAX_DEPTH: u32 = 16;
pub(crate) const MAX_CHILDREN: usize = 200_000;
pub(crate) const MAX_RECORDS: u32 = 10_000;
pub(crate) const MAX_VALUE: usize = 1 << 20;
/// `journal.lua` holds the same number.
pub(crate) const MAX_BYTES: usize = 64 << 20;

/// One script adds at most so many children, and about so many bytes of them.
const CHILDREN_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 4 << 20;

/// A child's place among its parent's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot {
    pub group: u32,
    pub index: usize,
}

impl Slot {
    fn parse(text: &str) -> Option<Self> {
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
}

impl Parent {
    pub fn parse(value: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(value).ok()?.split(' ');
        Some(Self {
            queue: Queue::new(words.next()?).ok()?,
            origin: EntryId::parse(words.next()?.as_bytes())?,
            slot: Slot::parse(words.next()?)?,
            depth: words.next()?.parse().ok()?,
        })
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.queue, self.origin, self.slot, self.depth)
    }
}

/// How far the children of one group have got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub size: usize,
    pub added: usize,
    pub ended: usize,
    /// Those that are dead, and may yet be retried.
    pub dead: usize,
    /// Those that have ended without success, the dead included.
    pub failed: usize,
}

impl Tally {
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(' ').map(|number| number.parse().ok());
        let mut next = || numbers.next()?;
        Some(Self { size: next()?, added: next()?, ended: next()?, dead: next()?, failed: next()? })
    }

    pub fn has_ended(self) -> bool {
        self.ended == self.size
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {} {}", self.size, self.added, self.ended, self.dead, self.failed)
    }
}

/// The children that one call has added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Group {
    pub number: u32,
    pub tally: Tally,
}

impl Group {
    pub fn slots(self) -> impl Iterator<Item = Slot> {
        (0..self.tally.size).map(move |index| Slot { group: self.number, index })
    }
}

/// A child as its parent knows it (`children.lua`).
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Child {
    pub queue: String,
    /// Empty while it is on its way to its queue.
    pub id: String,
    pub state: Option<State>,
    /// JSON, once it has ended.
    pub outcome: String,
}

impl Child {
    pub fn parse(value: &str) -> Self {
        let (head, outcome) = value.split_once('\n').unwrap_or((value, ""));
        let mut words = head.split(' ').map(str::to_owned);
        let (queue, id) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        // The one word that is no state is for a dead job that has been deleted.
        let state = words.next().map(|word| word.parse().unwrap_or(State::Dead));
        Self { queue, id, state, outcome: outcome.to_owned() }
    }

    /// Its output as JSON, or why the step of this name has none. Binary output is a string of Base64.
    pub fn output(&self, step: &str) -> Result<String, String> {
        let Self { queue, id, .. } = self;
        let fault = |why: &str| format!("step {step:?} (job {id} of queue {queue}) {why}");
        let outcome = Outcome::from_json(self.outcome.as_bytes());
        let outcome = outcome.map_err(|error| fault(&format!("has ended, but {error}")))?;
        match outcome.state {
            State::Succeeded if let Some(why) = outcome.why_not_passed_on() => {
                Err(fault(&format!("has an output that cannot be passed on: {why}")))
            }
            State::Succeeded => Ok(outcome.into_output_or_base64()),
            state => Err(fault(&format!("is {state}: {}", outcome.error.unwrap_or_default()))),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Journal {
    pub fields: HashMap<String, String>,
    /// Of the fields, and of the children's outcomes.
    pub bytes: usize,
}

impl Journal {
    /// A record's number and JSON.
    pub fn record(&self, field: &str) -> Option<(u32, &str)> {
        let (number, json) = self.fields.get(field)?.split_once(' ')?;
        Some((number.parse().ok()?, json))
    }

    /// Every record's number, kind and name, in no order.
    pub fn records(&self) -> impl Iterator<Item = (u32, &str, &str)> {
        const KINDS: [&str; 8] =
            ["step", "sleep", "wait", "timeout", "call", "pinned", "skip", "graph"];
        self.fields.keys().filter_map(|field| {
            let (kind, name) = field.split_once(':').filter(|(kind, _)| KINDS.contains(kind))?;
            Some((self.record(field)?.0, kind, name))
        })
    }

    pub fn group(&self, name: &str) -> Option<Group> {
        let (number, size) = self.record(&format!("call:{name}"))?;
        let tally = self.fields.get(&format!("tally:{number}")).and_then(|text| Tally::parse(text));
        Some(Group {
            number,
            tally: Tally { size: size.parse().ok()?, ..tally.unwrap_or_default() },
        })
    }

    pub fn set_tally(&mut self, group: u32, tally: Tally) {
        self.fields.insert(format!("tally:{group}"), tally.to_string());
    }

    pub fn dead_children(&self) -> impl Iterator<Item = Slot> {
        self.fields.keys().filter_map(|field| Slot::parse(field.strip_prefix("dead:")?))
    }

    /// The field of the signal that came as the `count`th of its name.
    pub fn signal_field(name: &str, count: u32) -> String {
        format!("signal:{name}\t{count}")
    }
}

/// Children of one group, that follow each other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewChildren {
    pub first: Slot,
    pub group_size: usize,
    pub jobs: Vec<(Queue, Vec<Field>)>,
}

/// What a run adds to its journal in one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Writes {
    pub records: Vec<(String, String)>,
    pub children: Vec<NewChildren>,
    pub bytes: usize,
    /// What the children take in Redis.
    pub child_bytes: usize,
}

impl Writes {
    /// Whether it has more children than a full Redis should have to take.
    pub fn is_bulky(&self) -> bool {
        self.child_bytes > 64 << 10
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BYTES_AT_ONCE
            || self.children.iter().map(|part| part.jobs.len()).sum::<usize>() >= CHILDREN_AT_ONCE
    }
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
}
