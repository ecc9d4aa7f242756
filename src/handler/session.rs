//! The state of one run that acts as a workflow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::job::journal::{Child, Journal, NewChildren, Slot, Suspension, Writes};
use crate::job::name::EntryId;
use crate::job::replay::Replay;
use crate::job::verdict::Failure;

tokio::task_local! {
    /// Set while the function of a durable step is being polled.
    pub(super) static IN_STEP: ();
}

pub(super) fn is_in_step() -> bool {
    IN_STEP.try_with(|()| ()).is_ok()
}

#[derive(Default)]
pub(crate) struct Session {
    /// `None` until the journal has been read.
    pub replay: tokio::sync::Mutex<Option<Replay>>,
    verdict: Mutex<Verdict>,
}

/// What decides how the run ends.
#[derive(Default)]
pub(crate) struct Verdict {
    /// The operations of a Rust handler that are under way.
    pub busy: usize,
    /// One of them will never return.
    pub is_stalled: bool,
    /// That one is inside a step, which will therefore stay under way.
    pub is_stuck_in_step: bool,
    /// The run ends with this, whatever the handler says.
    pub fault: Option<Failure>,
    pub suspension: Option<Suspension>,
}

impl Session {
    pub fn verdict(&self) -> MutexGuard<'_, Verdict> {
        self.verdict.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a Rust handler can get no further in this run.
    pub fn is_stalled(&self) -> bool {
        let verdict = self.verdict();
        verdict.is_stalled && (verdict.busy == 0 || verdict.is_stuck_in_step)
    }
}

/// Stands in for Redis under the test kit.
#[derive(Clone, Default)]
pub(crate) struct MemoryJournals(Arc<Mutex<HashMap<EntryId, MemoryJournal>>>);

#[derive(Default)]
pub(crate) struct MemoryJournal {
    pub journal: Journal,
    /// Children that have not run yet.
    pub added: Vec<NewChildren>,
    pub ended: HashMap<Slot, Child>,
}

impl MemoryJournals {
    pub fn with<T>(&self, origin: EntryId, act: impl FnOnce(&mut MemoryJournal) -> T) -> T {
        act(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(origin).or_default())
    }
}

impl MemoryJournal {
    pub fn write(&mut self, writes: &Writes) {
        self.journal.fields.extend(writes.records.iter().cloned());
        for part in &writes.children {
            if self.added.iter().all(|earlier| earlier.first != part.first) {
                self.added.push(part.clone());
            }
        }
    }
}
