//! A stream entry, as Redis holds it and as the job that it stands for.

mod parsing;

use std::time::Duration;

pub(crate) use super::Field;
use super::name::{self, EntryId};
use super::parent::Parent;
use super::payload::Payload;
use super::priority::PRIORITY;
use super::record::Record;
use super::replacement::{DEBOUNCE, MAX_WAIT, REPLACE, Replacement};
use super::tags::TAGS;
use super::trace_context::SENTRY;
use super::{on_dead, parent, signal};
use crate::format::time::millis;

/// Lua can pass only about 8,000 values to a command, and a job must fit in one XADD.
pub(crate) const MAX_FIELDS: usize = 1000;
pub(crate) const DEFAULT_MAX_PAYLOAD: usize = 8 << 20;
/// Redis refuses a longer string by default.
pub(crate) const LARGEST_VALUE: usize = 512 << 20;

pub(crate) const DEDUP_TTL: &str = "ackline.dedup_ttl";
pub(crate) const BACKOFF: &str = "ackline.backoff";
pub(crate) const MAX_BACKOFF: &str = "ackline.max_backoff";
pub(crate) const AT_MOST_ONCE: &str = "ackline.at_most_once";
const UNIQUE: &str = "ackline.unique";
pub(crate) const FINAL_RUN: &str = "ackline.final_run";

pub(crate) const RESERVED: [&str; 31] = [
    "type",
    "payload",
    "encoding",
    "id",
    "delay",
    "run_at",
    "expires_in",
    "max_attempts",
    "timeout",
    "key",
    "reply_to",
    "batch",
    "after_batch",
    "traceparent",
    "tracestate",
    on_dead::MARK,
    parent::PARENT,
    parent::RESUMED,
    signal::NAME,
    signal::JOB,
    DEBOUNCE,
    MAX_WAIT,
    REPLACE,
    DEDUP_TTL,
    PRIORITY,
    BACKOFF,
    MAX_BACKOFF,
    AT_MOST_ONCE,
    UNIQUE,
    FINAL_RUN,
    TAGS,
];

/// A stream entry as Redis holds it.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawEntry {
    pub id: EntryId,
    pub fields: Vec<Field>,
    /// What was too large to be worth sending to the worker, as `excess.lua` names and measures it.
    pub withheld: Option<(Vec<u8>, usize)>,
}

/// A valid job.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entry {
    pub id: String,
    /// The entry that the producer added. A retry gets a new entry and keeps its origin.
    pub origin: EntryId,
    pub job_type: Option<String>,
    pub payload: Payload,
    pub metadata: Vec<(String, String)>,
    pub key: Option<String>,
    pub tags: Vec<String>,
    pub batch: Option<String>,
    /// The batch whose callback this job is.
    pub after_batch: Option<String>,
    pub start_at: Option<u64>,
    pub expires_at: Option<u64>,
    pub max_attempts: Option<u32>,
    pub timeout: Option<Duration>,
    pub dedup_ttl: Option<Duration>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
    pub at_most_once: Option<bool>,
    /// A cancel gives it a final run (`clean_up.lua`).
    pub reports_cancel: bool,
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
    pub record: Record,
    pub reply_to: Option<String>,
    /// The queue whose `on_dead` added this job, or the one that it follows.
    pub on_dead_of: Option<String>,
    pub replacement: Option<Replacement>,
    pub workflow: Option<Box<WorkflowFields>>,
    /// The producer chose its id.
    pub has_own_id: bool,
    /// A field that starts with `ackline.`, and that only a later version knows.
    pub unknown_field: Option<String>,
}

/// What only workflows, their children and their signals have.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WorkflowFields {
    pub parent: Option<Parent>,
    /// It has been suspended as a graph.
    pub is_graph: bool,
    signal: Option<String>,
    signal_for: Option<String>,
    /// A signal's `id`, which is unique for its workflow and name, and so does not name the job.
    signal_id: Option<String>,
}

/// An entry that is not a job.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Invalid {
    /// The id that its outcome is stored under.
    pub id: String,
    pub origin: EntryId,
    pub reason: String,
}

pub(crate) fn is_reserved(name: &str) -> bool {
    reserved_index(name).is_some() || name.starts_with('_') || has_future_prefix(name)
}

pub(crate) fn reserved_index(name: &str) -> Option<usize> {
    RESERVED.iter().position(|known| known.eq_ignore_ascii_case(name))
}

/// The first value under a reserved name that is not empty.
pub(crate) fn reserved_value<'a>(fields: &'a [Field], name: &str) -> Option<&'a [u8]> {
    let named = |field: &&Field| field.0.eq_ignore_ascii_case(name.as_bytes());
    fields.iter().filter(named).map(|field| &field.1[..]).find(|value| !value.is_empty())
}

/// The names under which a job with these fields has Sentry's trace. Without a payload it has
/// none, since every field of the user's own is then the handler's input.
pub(crate) fn sentry_names(fields: &[Field]) -> &'static [&'static str] {
    if reserved_value(fields, "payload").is_some() { &SENTRY } else { &[] }
}

fn has_future_prefix(name: &str) -> bool {
    name.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("ackline."))
}

impl RawEntry {
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        reserved_value(&self.fields, name)
    }

    /// The origin and record that Ackline puts first when it adds a job to the stream again.
    fn own_fields(&self) -> Option<(EntryId, &[u8])> {
        match &self.fields[..] {
            [(first, origin), (second, record), ..]
                if first == b"_origin" && second == b"_record" =>
            {
                Some((EntryId::parse(origin)?, record))
            }
            _ => None,
        }
    }

    /// Adds a field of which only the size is known.
    pub fn withhold(&mut self, name: Vec<u8>, size: usize) {
        self.withheld = Some((name.clone(), size));
        // Not empty and not valid, like the value that it stands for.
        self.fields.push((name, vec![0]));
    }

    pub fn origin(&self) -> EntryId {
        self.own_fields().map_or(self.id, |(origin, _)| origin)
    }

    pub fn with_record(mut self, record: &Record) -> Self {
        self.fields.splice(
            ..0,
            [
                ("_origin".into(), self.id.to_string().into()),
                ("_record".into(), record.to_json().into()),
            ],
        );
        self
    }

    /// Takes Ackline's own fields off, leaving the producer's.
    pub fn take_record(&mut self) -> Option<Result<Record, String>> {
        let record = serde_json::from_slice(self.own_fields()?.1);
        self.fields.drain(..2);
        Some(record.map_err(|error| format!("_record: {error}")))
    }

    /// The job's id, even if the entry is invalid. `describe` in Lua must reach the same answer.
    pub fn job_id(&self) -> String {
        let is_signal = || self.get(signal::JOB).is_some_and(|id| name::label(id).is_ok());
        match self.get("id").map(name::job_id) {
            Some(Ok(id)) if !is_signal() => id.to_owned(),
            _ => self.origin().with_text(str::to_owned),
        }
    }

    /// Whether a script has to see it before it may start (`admission.lua`).
    pub fn needs_admission(&self) -> bool {
        const NAMES: [&[u8]; 7] = [
            b"id",
            b"key",
            b"batch",
            b"after_batch",
            b"ackline.job",
            PRIORITY.as_bytes(),
            b"_origin",
        ];
        self.fields
            .iter()
            .any(|(name, _)| NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    pub fn size(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.len()).sum()
    }
}

impl Entry {
    /// For a batch's callback, the batch's name and totals as JSON.
    pub fn batch_report(&self) -> Option<String> {
        let mut report = serde_json::json!(self.record.batch()?);
        report["batch"] = self.after_batch.clone().into();
        Some(report.to_string())
    }

    /// When the job expires, if its `expires_in` is `life`.
    pub fn end_of(&self, life: Duration) -> u64 {
        self.record.replayed_at.unwrap_or(self.origin.ms).saturating_add(millis(life))
    }

    /// Its end is settled, and it runs only so that its handler hears of that.
    pub fn is_in_final_run(&self) -> bool {
        self.record.death.is_some() || self.record.is_cancelled && self.reports_cancel
    }

    pub fn parent(&self) -> Option<&Parent> {
        self.workflow.as_ref()?.parent.as_ref()
    }

    /// How many workflows it is inside.
    pub fn depth(&self) -> u32 {
        self.parent().map_or(0, |parent| parent.depth)
    }

    /// For a signal, its name and the id of the job that it is for.
    pub fn signal(&self) -> Option<(&str, &str)> {
        let fields = self.workflow.as_ref()?;
        fields.signal.as_deref().zip(fields.signal_for.as_deref())
    }

    pub fn signal_id(&self) -> Option<&str> {
        self.workflow.as_ref()?.signal_id.as_deref()
    }

    /// For a signal, the time that decides its place among the others, and whether it is in time.
    pub fn signalled_at(&self) -> u64 {
        self.start_at.max(self.record.replayed_at).unwrap_or(0).max(self.origin.ms)
    }
}
