//! What a workflow has done so far.
//!
//! A journal is a map of texts. A *record* is what a run has decided, and is written once. It starts with its number in
//! the order of all records, and the milliseconds since the job was added. A step's also has its duration and its attempts.
//! Commas are between those, and then come a space and its text. Records of layout 1 have only the number.
//! A name that a run uses again gets a tab and a count.
//!
//! | Field | Value |
//! |---|---|
//! | `step:NAME` | A record of a step's result |
//! | `failed:NAME` | A record of a failure that the workflow has gone on from: a line for people, and then JSON |
//! | `sleep:NAME`, `wait:NAME` | A record of when a sleep ends, or a wait for a signal times out |
//! | `call:NAME` | A record of how many children a group has. The record's number names the group. |
//! | `first:NAME` | A record of a list of [`Choice`]s |
//! | `done:NUMBER` | A record of the index of the choice that has ended one of those four, and a line with a signal's payload |
//! | `timeout:NAME` | Layout 1's record that a wait has timed out |
//! | `patch:NAME`, `clean_up:` | A record of whether the workflow takes a patch, and of the start of its clean-up |
//! | `skip:NAME`, `graph:*` | A graph's records |
//! | `tries:NAME` | A record of the [`Tries`] of a step that is retried. Each failure replaces it. |
//! | `jobs:GROUP` | The fingerprints of the group's children |
//! | `tally:GROUP`, `dead:GROUP.INDEX` | The group's [`Tally`], and each of its dead children |
//! | `pinned:GROUP` | The workflow has gone on without the group's dead children |
//! | `on_cancel`, `lingering`, `overflow` | It has code to clean up; see `lingering.rs`; a child's outcome had no room |

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::children::{Group, Tally};
use crate::job::parent::Slot;

/// The record of the definition that a graph started with.
pub(crate) const DEFINITION: &str = "graph:definition";
pub(crate) const CLEAN_UP: &str = "clean_up:";
pub(crate) const ON_CANCEL: &str = "on_cancel";

/// The kinds of record that stand for an operation.
pub(super) const OPERATIONS: [&str; 6] = ["step", "failed", "sleep", "wait", "call", "first"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Journal {
    pub fields: HashMap<String, String>,
    /// Of the fields, and of the children's outcomes.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub number: u32,
    pub age_ms: Option<u64>,
    pub duration_ms: Option<u64>,
    pub attempts: Option<u64>,
    pub text: &'a str,
}

/// One of the things that can end a wait. Without `due` and `group`, it is the signal of its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<u32>,
}

/// How a wait has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending<'a> {
    pub record: Record<'a>,
    pub choice: usize,
    pub payload: &'a str,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tries {
    /// When the job was last retried from the dead, which gives the step all its attempts again.
    pub since: u64,
    pub failures: u32,
    pub due: u64,
    pub error: String,
}

impl Choice {
    pub fn signal(&self) -> Option<&str> {
        (self.due.is_none() && self.group.is_none()).then_some(&self.name)
    }
}

impl<'a> Record<'a> {
    fn parse(value: &'a str) -> Option<Self> {
        let (head, text) = value.split_once(' ')?;
        let mut numbers = head.split(',').map(|number| number.parse::<u64>().ok());
        let mut next = || numbers.next().flatten();
        let (number, age_ms) = (next()?.try_into().ok()?, next());
        Some(Self { number, age_ms, duration_ms: next(), attempts: next(), text })
    }

    /// Layout 1 did not store the order of answers, and let the code change freely.
    pub fn is_checked(&self) -> bool {
        self.age_ms.is_some()
    }

    /// Its first line, and the rest.
    pub fn lines(&self) -> (&'a str, &'a str) {
        self.text.split_once('\n').unwrap_or((self.text, ""))
    }
}

/// A name without the count that makes it unique.
pub(crate) fn given_name(name: &str) -> &str {
    name.split_once('\t').map_or(name, |(given, _)| given)
}

/// A name with its count, as people see it.
pub(crate) fn shown_name(name: &str) -> String {
    name.replace('\t', " #")
}

impl Journal {
    pub fn record(&self, field: &str) -> Option<Record<'_>> {
        Record::parse(self.fields.get(field)?)
    }

    /// Every record with its kind and name, in no order.
    pub fn records(&self) -> impl Iterator<Item = (&str, &str, Record<'_>)> {
        const OTHERS: [&str; 8] =
            ["done", "timeout", "pinned", "patch", "clean_up", "skip", "graph", "tries"];
        self.fields.iter().filter_map(|(field, value)| {
            let (kind, name) = field.split_once(':')?;
            let is_record = OPERATIONS.contains(&kind) || OTHERS.contains(&kind);
            Some((kind, name, Record::parse(value).filter(|_| is_record)?))
        })
    }

    /// What can end a wait of any kind.
    pub fn choices(&self, kind: &str, name: &str, record: Record<'_>) -> Vec<Choice> {
        let own = Choice { name: given_name(name).to_owned(), ..Choice::default() };
        let timer = record.text.parse().ok().map(|due| Choice { due: Some(due), ..own.clone() });
        match kind {
            "sleep" => timer.into_iter().collect(),
            "wait" => [own].into_iter().chain(timer).collect(),
            "call" => vec![Choice { group: Some(record.number), ..own }],
            _ => serde_json::from_str(record.text).unwrap_or_default(),
        }
    }

    pub fn ending(&self, kind: &str, name: &str, number: u32) -> Option<Ending<'_>> {
        if let Some(record) = self.record(&format!("done:{number}")) {
            let (choice, payload) = record.lines();
            return Some(Ending { record, choice: choice.parse().ok()?, payload });
        }
        let record = self.record(&format!("timeout:{name}")).filter(|_| kind == "wait")?;
        Some(Ending { record, choice: 1, payload: "" })
    }

    pub fn tries(&self, name: &str) -> Option<Tries> {
        serde_json::from_str(self.record(&format!("tries:{name}"))?.text).ok()
    }

    /// The group of the call with this name.
    pub fn call(&self, name: &str) -> Option<Group> {
        let record = self.record(&format!("call:{name}"))?;
        Some(self.group(record.number, record.text.parse().ok()?))
    }

    pub fn group(&self, number: u32, size: usize) -> Group {
        let tally = self.fields.get(&format!("tally:{number}")).and_then(|text| Tally::parse(text));
        Group { number, tally: Tally { size, ..tally.unwrap_or_default() } }
    }

    /// Those that have had a child added, in no order.
    pub fn groups(&self) -> impl Iterator<Item = Group> {
        self.fields.iter().filter_map(|(field, text)| {
            let number = field.strip_prefix("tally:")?.parse().ok()?;
            Some(Group { number, tally: Tally::parse(text)? })
        })
    }

    pub fn set_tally(&mut self, group: u32, tally: Tally) {
        self.fields.insert(format!("tally:{group}"), tally.to_string());
    }

    pub fn is_pinned(&self, group: u32) -> bool {
        self.fields.contains_key(&format!("pinned:{group}"))
    }

    pub fn dead_children(&self) -> impl Iterator<Item = Slot> {
        self.fields.keys().filter_map(|field| Slot::parse(field.strip_prefix("dead:")?))
    }
}
