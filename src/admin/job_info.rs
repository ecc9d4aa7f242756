//! What an operator sees of one job.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::format::time::rfc3339;
use crate::job::entry::{Field, RawEntry, reserved_value};
use crate::job::log::{self, LogLine};
use crate::job::outcome::Outcome;
use crate::job::priority::{PRIORITY, read_priority};
use crate::job::record::Setback;
use crate::job::state::State;
use crate::job::tags::{TAGS, read_tags};
use crate::store::jobs::dead::DeadEntry;
use crate::store::jobs::inspect::{Cut, Extras, Found};

/// A job as it stands. Times are in RFC 3339. A job that has ended has its fields only if it is
/// dead, or its worker [keeps payloads](crate::Worker::keep_payloads).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's id.
    pub id: String,
    /// The entry id that its producer got, which tells apart jobs that have had the same id.
    pub entry_id: Option<String>,
    /// Its state.
    pub state: State,
    /// Its `type` field.
    #[serde(rename = "type")]
    pub job_type: Option<String>,
    /// The attempts that it has spent.
    pub attempts: u32,
    /// How often its lease has run out since a worker last reported on it.
    pub crashes: u32,
    /// Its priority, as it was given or has been changed. It is `None` once the job's fields are gone.
    pub priority: Option<i8>,
    /// When its producer added it.
    pub enqueued_at: Option<String>,
    /// When it is next due, if it is scheduled or retrying, or suspended with a timer.
    pub due_at: Option<String>,
    /// The worker that is running it.
    pub worker: Option<String>,
    /// The fields that its producer wrote. In JSON, bytes that are not text are `{"base64": ...}`.
    #[serde(serialize_with = "serialize_fields")]
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
    /// Its last 20 failures, timeouts, snoozes and crashes.
    pub history: Vec<Setback>,
    /// How it ended.
    pub outcome: Option<Outcome>,
    /// The newest lines of its log.
    pub log: Vec<LogLine>,
    /// Whether older lines were dropped, to stay within `max_log`.
    pub log_truncated: bool,
    progress: Option<Box<RawValue>>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    cuts: Vec<Cut>,
}

impl JobInfo {
    /// The value of a reserved field such as `key`, whatever the letter case of its name.
    pub fn field(&self, name: &str) -> Option<&[u8]> {
        reserved_value(&self.fields, name)
    }

    /// Its tags, which its outcome has too.
    pub fn tags(&self) -> Vec<String> {
        let own = self.field(TAGS).and_then(|tags| read_tags(tags).ok());
        own.or_else(|| Some(self.outcome.as_ref()?.tags.clone())).unwrap_or_default()
    }

    /// What its handler last reported, as JSON text.
    pub fn progress_json(&self) -> Option<&str> {
        self.progress.as_deref().map(RawValue::get)
    }

    pub(super) fn new((found, Extras { cuts, log, priority }): (Found, Extras)) -> Self {
        let (log, log_truncated) = log::read(&log);
        let job = Self::from(found);
        Self { cuts, log, log_truncated, priority: priority.or(job.priority), ..job }
    }

    /// Its `key` field, which its outcome has too.
    #[cfg(feature = "cli")]
    pub(crate) fn key(&self) -> Option<String> {
        let own = self.field("key").map(|key| String::from_utf8_lossy(key).into_owned());
        own.or_else(|| self.outcome.as_ref()?.key.clone())
    }

    /// The size of the payload, if a preview has only its start.
    #[cfg(feature = "cli")]
    pub(crate) fn size_of_cut_payload(&self) -> Option<usize> {
        let is_payload = |index| {
            self.fields
                .get(index)
                .is_some_and(|field: &Field| field.0.eq_ignore_ascii_case(b"payload"))
        };
        self.cuts.iter().find(|(index, _)| is_payload(*index)).map(|(_, size)| *size)
    }

    fn unfinished(mut entry: RawEntry, state: State, crashes: u32) -> Self {
        let (id, origin) = (entry.job_id(), entry.origin());
        let record = entry.take_record().and_then(Result::ok).unwrap_or_default();
        let priority =
            entry.get(PRIORITY).and_then(|text| read_priority(&String::from_utf8_lossy(text)).ok());
        let is_kept = !state.is_final() || !entry.fields.is_empty();
        Self {
            id,
            entry_id: (origin.ms > 0).then(|| origin.to_string()),
            state,
            job_type: entry.get("type").map(|name| String::from_utf8_lossy(name).into_owned()),
            attempts: record.attempts,
            crashes,
            priority: is_kept.then(|| priority.unwrap_or(0)),
            enqueued_at: (origin.ms > 0).then(|| rfc3339(origin.ms)),
            due_at: None,
            worker: None,
            fields: entry.fields,
            history: record.setbacks(),
            outcome: None,
            log: Vec::new(),
            log_truncated: false,
            progress: None,
            cuts: Vec::new(),
        }
    }

    fn ended(outcome: Outcome, entry: RawEntry) -> Self {
        let base = Self::unfinished(entry, outcome.state, 0);
        Self {
            id: outcome.id.clone(),
            entry_id: base.entry_id.clone().or_else(|| outcome.entry_id.clone()),
            job_type: base.job_type.clone().or_else(|| outcome.job_type.clone()),
            attempts: outcome.attempts,
            outcome: Some(outcome),
            ..base
        }
    }
}

impl From<DeadEntry> for JobInfo {
    fn from(dead: DeadEntry) -> Self {
        let entry = RawEntry { id: dead.origin, fields: dead.fields.clone(), withheld: None };
        // An invalid entry may look as if it began with Ackline's own fields, and those are part of it.
        Self {
            history: dead.record.setbacks(),
            fields: dead.fields,
            ..Self::ended(dead.outcome, entry)
        }
    }
}

impl From<Found> for JobInfo {
    fn from(found: Found) -> Self {
        match found {
            Found::Scheduled { state, entry, due } => {
                Self { due_at: due.map(rfc3339), ..Self::unfinished(entry, state, 0) }
            }
            Found::Suspended { entry, due } => {
                Self { due_at: due.map(rfc3339), ..Self::unfinished(entry, State::Suspended, 0) }
            }
            Found::Held(entry) => Self::unfinished(entry, State::Held, 0),
            Found::Waiting { entry, crashes } => Self::unfinished(entry, State::Waiting, crashes),
            Found::Running { entry, crashes, worker, progress } => Self {
                worker: Some(worker),
                progress: progress.and_then(|json| RawValue::from_string(json).ok()),
                ..Self::unfinished(entry, State::Running, crashes)
            },
            Found::Ended(outcome, entry) => Self::ended(outcome, entry),
            Found::Dead(dead) => dead.into(),
        }
    }
}

fn serialize_fields<S: Serializer>(fields: &[Field], serializer: S) -> Result<S::Ok, S::Error> {
    let shown = |bytes: &[u8]| {
        str::from_utf8(bytes)
            .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
    };
    serializer.collect_seq(fields.iter().map(|(name, value)| [shown(name), shown(value)]))
}
