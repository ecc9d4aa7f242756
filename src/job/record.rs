//! What a job has been through. It travels with the job, as JSON in the `_record` field.

use serde::{Deserialize, Serialize};

use crate::format::text::shortened;

/// Older setbacks are dropped, so that a job that fails for days stays small.
const MAX_HISTORY: usize = 20;
/// Room for a message and a trace with all its inner errors.
pub(crate) const MAX_ERROR: usize = 20 << 10;
pub(crate) const MAX_EARLIER_ERROR: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// Attempts spent.
    pub attempts: u32,
    pub snoozed_ms: u64,
    /// The job has had its `delay` or `run_at`, so neither applies again.
    pub delayed: bool,
    /// When the job was last replayed. `expires_in` counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_at: Option<u64>,
    /// Its last run was throttled.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub throttled: bool,
    /// It has failed while a breaker was open, which spent no attempt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    /// How often it has continued as new, and the number that its journal's records start at.
    #[serde(skip_serializing_if = "is_zero")]
    pub generation: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub first_number: u32,
    /// How often an operator has changed its payload.
    #[serde(skip_serializing_if = "is_zero")]
    pub edits: u32,
    /// It is a workflow that has been cancelled, and is left only to clean up (`clean_up.lua`).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cancelled: bool,
    /// It is as good as dead, and is left only to have its final run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death: Option<Box<Death>>,
    /// For a batch's callback, how the members ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<BatchTotals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Setback>,
}

/// A death that the handler has not reported itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Death {
    pub cause: Cause,
    pub error: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Timeout,
    /// Its process died in its last attempt.
    Crash,
    /// It must not run again, for `at_most_once`, `max_crashes` or `max_snooze`.
    CutOff,
}

/// How many of a batch's jobs ended in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct BatchTotals {
    /// Jobs that succeeded.
    pub succeeded: u64,
    /// Jobs that died.
    pub dead: u64,
    /// Jobs that were cancelled.
    pub cancelled: u64,
    /// Jobs that expired.
    pub expired: u64,
}

/// One run of a job that did not finish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Setback {
    /// The attempt it happened in, counting from 1.
    pub attempt: u32,
    /// What happened.
    pub kind: SetbackKind,
    /// The error. It is cut to 1 KiB once the job has run again or ended.
    pub error: String,
    /// The worker that recorded it.
    pub worker: String,
    /// When it was recorded, in RFC 3339.
    pub at: String,
    /// How long the handler ran.
    pub duration_ms: u64,
}

/// The sort of a [`Setback`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SetbackKind {
    /// The handler returned an error or panicked.
    Failed,
    /// The handler ran past its timeout.
    TimedOut,
    /// The handler asked to be run later.
    Snoozed,
    /// The worker that ran the job stopped renewing its lease.
    Crashed,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Record {
    /// For a job that gets all its attempts again. `record.lua` has the same rule.
    pub fn anew(&self, replayed_at: Option<u64>) -> Self {
        let Self { batch, generation, first_number, edits, is_cancelled, .. } = *self;
        Self {
            delayed: true,
            replayed_at,
            batch,
            generation,
            first_number,
            edits,
            is_cancelled,
            ..Self::default()
        }
    }

    /// For a workflow that continues as new.
    pub fn next_generation(&self, first_number: u32) -> Self {
        let generation = self.generation.wrapping_add(1);
        Self { generation, first_number, ..self.anew(self.replayed_at) }
    }

    /// Whether it shows an earlier run.
    pub fn has_run(&self) -> bool {
        !self.history.is_empty() || self.replayed_at.is_some()
    }

    pub fn push(&mut self, mut setback: Setback) {
        self.shorten_last_error();
        setback.error = shortened(&setback.error, MAX_ERROR);
        // Only the latest of a run of snoozes is kept, so that they cannot push the failures out.
        let snoozed = |setback: &Setback| setback.kind == SetbackKind::Snoozed;
        if snoozed(&setback) && self.history.last().is_some_and(snoozed) {
            self.history.pop();
        }
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(setback);
    }

    /// Only the error that a job is waiting after is kept whole. A dead job has its last one in its outcome.
    pub fn shorten_last_error(&mut self) {
        if let Some(last) = self.history.last_mut() {
            last.error = shortened(&last.error, MAX_EARLIER_ERROR);
        }
    }

    pub fn setbacks(&self) -> Vec<Setback> {
        self.history.clone()
    }

    /// `record.lua` has the same rule.
    pub fn has_failed(&self) -> bool {
        self.attempts > 0 || self.excused
    }

    pub fn has_setbacks(&self) -> bool {
        !self.history.is_empty()
    }

    #[cfg(feature = "cli")]
    pub fn was_snoozed(&self) -> bool {
        self.history.last().is_some_and(|last| last.kind == SetbackKind::Snoozed)
    }

    pub fn last_error(&self) -> Option<String> {
        self.history.last().map(|setback| setback.error.clone())
    }

    /// For a batch's callback, how the members ended.
    pub fn batch(&self) -> Option<BatchTotals> {
        self.batch
    }

    #[cfg(feature = "testing")]
    pub fn after_batch(totals: BatchTotals) -> Self {
        Self { batch: Some(totals), ..Self::default() }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record holds only strings and numbers")
    }
}

impl std::fmt::Display for SetbackKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Snoozed => "snoozed",
            Self::Crashed => "crashed",
        })
    }
}
