//! A workflow's children, as its journal has them.

use std::fmt;

use crate::job::Field;
use crate::job::name::Queue;
use crate::job::outcome::Outcome;
use crate::job::parent::Slot;
use crate::job::state::State;

/// A child that has yet to be added.
pub(crate) type NewChild = (Queue, Vec<Field>);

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
    /// When the last one ended.
    pub ended_at: u64,
}

impl Tally {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(' ').map(|number| number.parse().ok());
        let mut next = || numbers.next()?;
        let (size, added, ended, dead, failed) = (next()?, next()?, next()?, next()?, next()?);
        Some(Self { size, added, ended, dead, failed, ended_at: next().unwrap_or(0) as u64 })
    }

    pub fn has_ended(self) -> bool {
        self.ended == self.size
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, added, ended, dead, failed, ended_at } = self;
        write!(f, "{size} {added} {ended} {dead} {failed} {ended_at}")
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

    /// Its outcome for a program, which must not take a redacted output for the real one.
    #[cfg(feature = "cli")]
    pub fn outcome_to_pass_on(&self) -> std::borrow::Cow<'_, str> {
        match Outcome::from_json(self.outcome.as_bytes()) {
            Ok(outcome) if outcome.output_redacted => outcome.without_redacted_output().into(),
            _ => self.outcome.as_str().into(),
        }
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

impl fmt::Display for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.queue, self.id)?;
        self.state.map_or(Ok(()), |state| write!(f, " {state}\n{}", self.outcome))
    }
}
