//! What a job has been through. It travels with the job, as JSON in the `_record` field.

use serde::{Deserialize, Serialize};

use super::text::shortened;

/// Older setbacks are dropped, so that a job that fails for days stays small.
const MAX_HISTORY: usize = 20;
const MAX_HISTORY_ERROR: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// Attempts spent. Lua reads this by pattern, so it stays the first member.
    pub attempts: u32,
    pub snoozed_ms: u64,
    /// The job has had its `delay` or `run_at`, so neither applies again.
    pub delayed: bool,
    /// When the job was last replayed. `expires_in` counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_at: Option<u64>,
    /// Its last run was throttled. Lua reads this by pattern.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub throttled: bool,
    /// For a batch's callback, how the members ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<BatchTotals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Setback>,
}

/// How many of a batch's jobs ended in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[non_exhaustive]
pub struct Setback {
    /// The attempt it happened in, counting from 1.
    pub attempt: u32,
    /// What happened.
    pub kind: SetbackKind,
    /// The error, cut to 1 KiB.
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

impl Record {
    pub fn push(&mut self, mut setback: Setback) {
        setback.error = shortened(&setback.error, MAX_HISTORY_ERROR);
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

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record holds only strings and numbers")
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
