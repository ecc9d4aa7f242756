//! What a job has been through. It travels with the job, as JSON in the `_record` field.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::format::text::shortened;

/// Older setbacks are dropped, so that a job that fails for days stays small.
const MAX_HISTORY: usize = 20;
/// Room for a message and a trace with all its inner errors.
pub(super) const MAX_ERROR: usize = 20 << 10;
pub(crate) const MAX_EARLIER_ERROR: usize = 1024;

/// Whatever a later version has put in it is written back as it was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Members")]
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
    batch: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Json>,
    #[serde(flatten)]
    unknown: Members,
}

type Members = BTreeMap<String, Json>;

/// A value that is kept as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct Json(Box<RawValue>);

impl Json {
    fn of(value: &impl Serialize) -> Self {
        Self(to_raw_value(value).expect("a record holds only strings and numbers"))
    }

    fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.0.get())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

impl TryFrom<Members> for Record {
    type Error = serde_json::Error;

    fn try_from(mut members: Members) -> serde_json::Result<Self> {
        fn take<T: DeserializeOwned + Default>(
            members: &mut Members,
            name: &str,
        ) -> serde_json::Result<T> {
            members.remove(name).map_or(Ok(T::default()), |json| json.read())
        }
        Ok(Self {
            attempts: take(&mut members, "attempts")?,
            snoozed_ms: take(&mut members, "snoozed_ms")?,
            delayed: take(&mut members, "delayed")?,
            replayed_at: take(&mut members, "replayed_at")?,
            throttled: take(&mut members, "throttled")?,
            batch: take(&mut members, "batch")?,
            history: take(&mut members, "history")?,
            unknown: members,
        })
    }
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

impl Record {
    /// Whether it shows an earlier run.
    pub fn has_run(&self) -> bool {
        !self.history.is_empty() || self.replayed_at.is_some()
    }

    pub fn push(&mut self, mut setback: Setback) {
        self.shorten_last_error();
        setback.error = shortened(&setback.error, MAX_ERROR);
        // Only the latest of a run of snoozes is kept, so that they cannot push the failures out.
        let snoozed = |setback: &Setback| setback.kind == SetbackKind::Snoozed;
        if snoozed(&setback) && self.last_setback().as_ref().is_some_and(snoozed) {
            self.history.pop();
        }
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(Json::of(&setback));
    }

    /// Only the error that a job is waiting after is kept whole. A dead job has its last one in its outcome.
    pub fn shorten_last_error(&mut self) {
        if let Some(last) =
            self.history.last_mut().filter(|it| it.0.get().len() > MAX_EARLIER_ERROR)
            && let Ok(mut members) = last.read::<Members>()
            && let Some(error) = members.get_mut("error")
            && let Ok(text) = error.read::<String>()
        {
            *error = Json::of(&shortened(&text, MAX_EARLIER_ERROR));
            *last = Json::of(&members);
        }
    }

    /// Those of a kind that this version does not know are left out.
    pub fn setbacks(&self) -> Vec<Setback> {
        self.history.iter().filter_map(|json| json.read().ok()).collect()
    }

    pub fn has_setbacks(&self) -> bool {
        !self.history.is_empty()
    }

    fn last_setback(&self) -> Option<Setback> {
        self.history.last()?.read().ok()
    }

    pub fn last_error(&self) -> Option<String> {
        self.last_setback().map(|setback| setback.error)
    }

    /// For a batch's callback, how the members ended.
    pub fn batch(&self) -> Option<BatchTotals> {
        self.batch.as_ref().map(|json| json.read().unwrap_or_default())
    }

    #[cfg(feature = "testing")]
    pub fn after_batch(totals: BatchTotals) -> Self {
        Self { batch: Some(Json::of(&totals)), ..Self::default() }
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
