//! Checks that a run asks for the operations that earlier runs have stored.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Result;
use super::journal::{CLEAN_UP, Journal, OPERATIONS, given_name, shown_name};
use crate::job::name::label;

const ADVICE: &str = "Roll the code back and retry the job, and put the change behind `patched`. If the code has not changed, move what can differ between runs into a step";

#[derive(Debug, Default)]
pub(super) struct Path {
    /// How often this run has used each name, and from which branch it last did.
    uses: HashMap<String, (u32, Option<String>)>,
    /// The fields of the stored operations that this run has yet to ask for, by their numbers.
    unasked: BTreeMap<u32, String>,
    /// Those that it may leave out, since they are not checked.
    optional: BTreeSet<u32>,
    /// The numbers of the stored answers that it has yet to get.
    unanswered: BTreeSet<u32>,
    /// The same for the results of steps that are not checked.
    unchecked_answers: BTreeSet<u32>,
    /// Records from this number on are the clean-up's.
    end: u32,
}

fn describe(field: &str) -> String {
    let (kind, name) = field.split_once(':').unwrap_or_default();
    let kind = match kind {
        "failed" => "step",
        "wait" => "wait for the signal",
        "first" => "wait for the first of",
        other => other,
    };
    format!("the {kind} {:?}", shown_name(name))
}

pub(super) fn left(how: &str) -> String {
    format!("the workflow has left its path: {how}. {ADVICE}")
}

pub(super) fn changed(field: &str, how: &str) -> String {
    left(&format!("{} {how}", describe(field)))
}

impl Path {
    pub fn new(journal: &Journal) -> Self {
        let end = journal.record(CLEAN_UP).map_or(u32::MAX, |record| record.number);
        let mut path = Self { end, ..Self::default() };
        for (kind, name, record) in journal.records() {
            match (OPERATIONS.contains(&kind), record.is_checked()) {
                (true, true) => _ = path.unasked.insert(record.number, format!("{kind}:{name}")),
                (true, false) => _ = path.optional.insert(record.number),
                _ => {}
            }
            match kind {
                "step" | "failed" | "done" if record.is_checked() => {
                    _ = path.unanswered.insert(record.number)
                }
                "step" => _ = path.unchecked_answers.insert(record.number),
                "tries" => _ = path.unasked.insert(record.number, format!("step:{name}")),
                _ => {}
            }
        }
        path
    }

    /// Makes a name unique, so that a loop can use the same one each time.
    pub fn unique(&mut self, kind: &str, name: &str, branch: Option<String>) -> Result<String> {
        label(name.as_bytes()).map_err(|why| format!("the name of a {kind} {why}"))?;
        let field = format!("{kind}:{name}");
        let (count, last) = self.uses.entry(field.clone()).or_default();
        if *count > 0 && *last != branch {
            return Err(format!(
                "{} is used by parallel branches that also wait for something outside the workflow, so a replay could not tell \
                 them apart. Give each branch its own names, or move that waiting into a step",
                describe(&field)
            ));
        }
        (*count, *last) = (*count + 1, branch);
        Ok(if *count == 1 { name.to_owned() } else { format!("{name}\t{count}") })
    }

    pub fn note_asked(&mut self, number: u32) {
        self.unasked.remove(&number);
        self.optional.remove(&number);
    }

    pub fn note_answered(&mut self, number: u32) {
        self.unanswered.remove(&number);
        self.unchecked_answers.remove(&number);
    }

    pub fn enter_clean_up(&mut self) {
        self.end = u32::MAX;
    }

    /// Whether every stored answer before this one has been given.
    pub fn is_next(&self, number: u32) -> bool {
        self.unanswered.range(..number.min(self.end)).next().is_none()
    }

    /// The first stored operation that the run has to ask for, and has not.
    pub fn missing(&self) -> Option<&str> {
        self.unasked.range(..self.end).next().map(|(_, field)| field.as_str())
    }

    /// Whether an earlier run has been further than this one is.
    pub fn is_behind(&self) -> bool {
        self.missing().is_some()
            || !self.optional.is_empty()
            || !self.unchecked_answers.is_empty()
            || !self.is_next(u32::MAX)
    }

    /// `instead` says what the run does.
    pub fn check_complete(&self, instead: impl FnOnce() -> String) -> Result<()> {
        let Some(missing) = self.missing() else { return Ok(()) };
        Err(left(&format!(
            "an earlier run came to {}, but this one {}",
            describe(missing),
            instead()
        )))
    }

    /// For an operation that has no record.
    pub fn check_new(&self, journal: &Journal, kind: &str, name: &str) -> Result<()> {
        let own = || describe(&format!("{kind}:{name}"));
        for other in OPERATIONS.iter().filter(|_| !self.optional.is_empty()) {
            let field = format!("{other}:{}", given_name(name));
            if journal.record(&field).is_some_and(|it| self.optional.contains(&it.number)) {
                return Err(changed(&field, &format!("has become {}", own())));
            }
        }
        self.check_complete(|| format!("comes to {} instead", own()))
    }
}
