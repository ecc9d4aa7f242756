//! Reads a stream entry, which anyone may have written, into a job.

use std::time::Duration;

pub(crate) use super::Field;
use super::name::{self, EntryId};
use super::parent::Parent;
use super::payload::{Encoding, Payload};
use super::priority::{PRIORITY, read_priority};
use super::record::Record;
use super::replacement::{DEBOUNCE, MAX_WAIT, REPLACE, Replacement};
use super::tags::{TAGS, read_tags};
use super::trace_context::{read_traceparent, read_tracestate};
use super::values::{
    object_of, read_count, read_encoding, read_flag, read_metadata, read_positive_duration,
    read_timeout,
};
use super::{on_dead, parent, signal};
use crate::format::text::quoted;
use crate::format::time::{millis, parse_delay, parse_duration, parse_time};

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

    pub fn parse(self, max_payload: usize) -> Result<Entry, Invalid> {
        let mut job = Entry { id: self.job_id(), origin: self.origin(), ..Entry::default() };
        match job.fill(self, max_payload) {
            Ok(()) => Ok(job),
            Err(reason) => Err(Invalid { id: job.id, origin: job.origin, reason }),
        }
    }
}

/// What has been read of an entry and can only be judged once all of it has.
#[derive(Default)]
struct Reading {
    payload: Option<Vec<u8>>,
    id: Option<String>,
    delay: Option<Duration>,
    expires_in: Option<Duration>,
}

impl Entry {
    fn fill(&mut self, mut raw: RawEntry, max_payload: usize) -> Result<(), String> {
        let record = raw.take_record().transpose()?;
        self.record = record.unwrap_or_default();
        check_size(&raw, max_payload)?;
        let mut reading = Reading::default();
        let mut reserved_seen = [false; RESERVED.len()];
        let mut others = Vec::new();
        for (name, value) in raw.fields {
            let name = String::from_utf8(name).map_err(|error| {
                format!("the field name {} is not valid UTF-8", quoted(error.as_bytes()))
            })?;
            let Some(index) = reserved_index(&name) else {
                match has_future_prefix(&name) {
                    true if value.is_empty() => {}
                    true => _ = self.unknown_field.get_or_insert_with(|| quoted(name.as_bytes())),
                    false => others.push((name, value)),
                }
                continue;
            };
            let name = RESERVED[index];
            if std::mem::replace(&mut reserved_seen[index], true) {
                return Err(format!("{name}: appears more than once"));
            }

            if name == "payload" {
                reading.payload = Some(value);
            } else if !value.is_empty() {
                self.set(name, &value, &mut reading).map_err(|why| format!("{name}: {why}"))?;
            }
        }
        if !others.is_empty() {
            self.metadata = read_metadata(others)?;
        }
        self.complete(reading)
    }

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

    fn set(&mut self, name: &str, value: &[u8], reading: &mut Reading) -> Result<(), String> {
        let text = || str::from_utf8(value).map_err(|_| "is not valid UTF-8".to_owned());
        let label = || name::label(value).map(str::to_owned);
        match name {
            "type" => self.job_type = Some(label()?),
            "id" => reading.id = Some(name::job_id(value)?.to_owned()),
            "key" => self.key = Some(label()?),
            TAGS => self.tags = read_tags(value)?,
            "reply_to" => self.reply_to = Some(label()?),
            "batch" => self.batch = Some(label()?),
            "after_batch" => self.after_batch = Some(label()?),
            "encoding" => self.payload.encoding = Some(read_encoding(value)?),
            "delay" => reading.delay = Some(parse_delay(text()?)?),
            "run_at" => self.start_at = Some(parse_time(text()?)?),
            "expires_in" => reading.expires_in = Some(read_positive_duration(text()?)?),
            "timeout" => self.timeout = Some(read_timeout(text()?)?),
            BACKOFF => self.backoff = Some(parse_duration(text()?)?),
            MAX_BACKOFF => self.max_backoff = Some(parse_duration(text()?)?),
            AT_MOST_ONCE => self.at_most_once = Some(read_flag(value)?),
            // Only `admission.lua` acts on it.
            UNIQUE if matches!(value, b"true" | b"false") => {}
            UNIQUE => return Err(format!("{} is neither true nor false", quoted(value))),
            FINAL_RUN if matches!(value, b"cancel" | b"clear") => self.reports_cancel = true,
            FINAL_RUN => return Err(format!("{} is neither cancel nor clear", quoted(value))),
            DEDUP_TTL => self.dedup_ttl = Some(parse_duration(text()?)?),
            // Only the scripts act on it.
            PRIORITY => _ = read_priority(text()?)?,
            "max_attempts" => self.max_attempts = Some(read_count(text()?)?),
            "traceparent" => self.traceparent = read_traceparent(value),
            "tracestate" => self.tracestate = read_tracestate(value),
            on_dead::MARK => self.on_dead_of = Some(label()?),
            DEBOUNCE | MAX_WAIT => {
                let (own, time) =
                    (self.replacement.get_or_insert_default(), read_positive_duration(text()?)?);
                *if name == DEBOUNCE { &mut own.debounce } else { &mut own.max_wait } = Some(time);
            }
            REPLACE if read_flag(value)? => _ = self.replacement.get_or_insert_default(),
            parent::PARENT => {
                let parent = Parent::parse(value).ok_or("is not as Ackline writes it")?;
                self.workflow.get_or_insert_default().parent = Some(parent);
            }
            parent::RESUMED => {
                self.workflow.get_or_insert_default().is_graph = text()? == parent::GRAPH
            }
            signal::NAME => self.workflow.get_or_insert_default().signal = Some(label()?),
            signal::JOB => self.workflow.get_or_insert_default().signal_for = Some(label()?),
            _ => {}
        }
        Ok(())
    }

    fn complete(&mut self, reading: Reading) -> Result<(), String> {
        let after = |start: u64, duration| start.saturating_add(millis(duration));
        self.start_at = self.start_at.max(reading.delay.map(|delay| after(self.origin.ms, delay)));
        self.tracestate.take_if(|_| self.traceparent.is_none());
        if self.batch.is_some() && self.batch == self.after_batch {
            return Err("after_batch: a job cannot wait for the batch that it is in".to_owned());
        }
        if self
            .workflow
            .as_ref()
            .is_some_and(|has| has.signal.is_some() != has.signal_for.is_some())
        {
            return Err(format!("{}: a signal needs both this and {}", signal::NAME, signal::JOB));
        }
        match self.workflow.as_mut().filter(|has| has.signal.is_some()) {
            Some(_) if self.replacement.is_some() || self.dedup_ttl.is_some() => {
                return Err(format!("a signal cannot have {DEBOUNCE}, {REPLACE} or {DEDUP_TTL}"));
            }
            Some(fields) => fields.signal_id = reading.id,
            None => self.has_own_id = reading.id.is_some(),
        }
        if let Some(Replacement { debounce, max_wait }) = self.replacement {
            let name = if debounce.is_some() { DEBOUNCE } else { REPLACE };
            if max_wait.is_some() && debounce.is_none() {
                return Err(format!("{MAX_WAIT}: needs {DEBOUNCE}"));
            } else if !self.has_own_id || self.after_batch.is_some() {
                return Err(format!("{name}: needs an id, and cannot go with after_batch"));
            }
        }
        if self.dedup_ttl.is_some() && !self.has_own_id {
            return Err(format!("{DEDUP_TTL}: needs an id"));
        }
        self.expires_at = reading.expires_in.map(|life| self.end_of(life));
        self.payload.bytes = match reading.payload {
            Some(bytes) if !bytes.is_empty() => bytes,
            _ if self.payload.encoding == Some(Encoding::Msgpack) => {
                return Err("encoding: is msgpack, but there is no payload field".to_owned());
            }
            _ if self.metadata.is_empty()
                && let Some(report) = self.batch_report() =>
            {
                report.into()
            }
            _ => object_of(&std::mem::take(&mut self.metadata)),
        };
        Ok(())
    }
}

fn check_size(raw: &RawEntry, max_payload: usize) -> Result<(), String> {
    let too_large =
        |what: String, size| format!("{what}: {size} bytes is over max_payload ({max_payload})");
    let (count, withheld_rest) = match &raw.withheld {
        Some((name, count)) if name == b"_fields" => (*count, 0),
        Some((name, size)) if name == b"_others" => (0, *size),
        Some((name, size)) => return Err(too_large(quoted(name), *size)),
        None => (raw.fields.len(), 0),
    };
    if count > MAX_FIELDS {
        return Err(format!("the entry has {count} fields, and the limit is {MAX_FIELDS}"));
    }
    let payload = raw.get("payload").map_or(0, <[u8]>::len);
    let rest = withheld_rest.max(raw.size() - payload);
    if payload > max_payload {
        return Err(too_large(quoted(b"payload"), payload));
    }
    if rest > max_payload {
        return Err(too_large("the fields other than payload".to_owned(), rest));
    }
    Ok(())
}
