//! A job in a list, and whether it meets a filter.

use serde::Serialize;

use crate::error::Result;
use crate::format::text::{first_line, shortened};
use crate::format::time::{NEVER, parse_time, rfc3339};
use crate::job::entry::{Field, reserved_value};
use crate::job::filter::Conditions;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::record::{Record, Setback, SetbackKind};
use crate::job::search::{is_in, is_in_fields, payload_text};
use crate::job::state::State;
use crate::job::tags::{TAGS, read_tags};

const PREVIEW: usize = 200;
const MAX_LABEL: usize = 256;

/// A job in a list. Times are in RFC 3339.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct JobSummary {
    /// The job's queue.
    pub queue: String,
    /// The job's id.
    pub id: String,
    /// The entry id that its producer got.
    pub entry_id: Option<String>,
    /// Its state.
    pub state: State,
    /// Its `type` field.
    #[serde(rename = "type")]
    pub job_type: Option<String>,
    /// Its `key` field.
    pub key: Option<String>,
    /// Its tags.
    pub tags: Vec<String>,
    /// The first 200 bytes of its payload, as text, if that is kept.
    pub payload_preview: Option<String>,
    /// The attempts that it has spent.
    pub attempts: u32,
    /// When its producer added it.
    pub enqueued_at: Option<String>,
    /// When it is next due, if it is scheduled or retrying.
    pub due_at: Option<String>,
    /// When it last failed.
    pub failed_at: Option<String>,
    /// When it ended.
    pub finished_at: Option<String>,
    /// The worker that is running it, or that ended it.
    pub worker: Option<String>,
    /// Its last error.
    pub error: Option<String>,
}

/// As `list.lua` gives it.
pub(super) type Row = (
    String,
    String,
    Option<EntryId>,
    Vec<Field>,
    Bytes,
    Bytes,
    Option<u64>,
    Option<String>,
    Option<String>,
);
type Bytes = Option<Vec<u8>>;

/// A job that a list has found.
pub(crate) struct Listed {
    /// The cursor that goes on after it.
    pub cursor: String,
    pub job: JobSummary,
    pub origin: Option<EntryId>,
    /// When it was added, or when it last failed, snoozed or ended.
    pub changed_at: u64,
    /// When it last entered the stream, if it is there.
    pub queued_at: u64,
    /// The group of its error, if it is dead, or if groups were asked for.
    pub group: Option<String>,
    /// When it first failed with the first line of its last error.
    pub first_failed_at: Option<String>,
}

pub(super) enum Verdict {
    Matches(Box<Listed>),
    Differs(State),
    /// The text may have been in its payload, which is not kept.
    Unknown(State),
}

impl Verdict {
    pub fn state(&self) -> State {
        match self {
            Self::Matches(found) => found.job.state,
            Self::Differs(state) | Self::Unknown(state) => *state,
        }
    }
}

/// `state` is that of the list, and an outcome has its own.
pub(super) fn judge(
    queue: &Queue,
    state: State,
    row: Row,
    conditions: &Conditions,
) -> Result<Verdict> {
    let (cursor, id, origin, fields, record, outcome, due, worker, group) = row;
    let record: Record =
        record.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let outcome = outcome.map(|json| Outcome::from_json(&json)).transpose()?;
    let history = record.setbacks();
    let origin = origin.or_else(|| EntryId::parse(outcome.as_ref()?.entry_id.as_ref()?.as_bytes()));
    let label = |name| {
        reserved_value(&fields, name)
            .map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LABEL)]).into_owned())
    };
    let mut job = JobSummary {
        queue: queue.to_string(),
        id,
        entry_id: origin.map(|origin| origin.to_string()),
        state,
        job_type: label("type"),
        key: label("key"),
        tags: reserved_value(&fields, TAGS)
            .and_then(|tags| read_tags(tags).ok())
            .unwrap_or_default(),
        payload_preview: None,
        attempts: record.attempts,
        enqueued_at: origin.map(|origin| rfc3339(origin.ms)),
        due_at: due.filter(|due| *due < NEVER).map(rfc3339),
        failed_at: history
            .iter()
            .rfind(|past| past.kind != SetbackKind::Snoozed)
            .map(|past| past.at.clone()),
        finished_at: None,
        worker,
        error: record.last_error(),
    };
    if let Some(outcome) = outcome {
        job.end_with(outcome);
    }
    let last_change = job.finished_at.as_ref().or(history.last().map(|past| &past.at));
    let changed_at = last_change
        .and_then(|time| parse_time(time).ok())
        .max(record.replayed_at)
        .max(origin.map(|it| it.ms))
        .unwrap_or(0);
    let added_at = origin.map_or(changed_at, |origin| origin.ms);
    if !job.has(conditions)
        || conditions.group.is_some() && conditions.group != group
        || conditions.since.is_some_and(|since| changed_at < since)
        || conditions.until.is_some_and(|until| added_at > until)
    {
        return Ok(Verdict::Differs(job.state));
    }
    let is_searchable = !conditions.hides_payloads;
    if let Some(text) = &conditions.text
        && !(job.mentions(text, &history) || is_searchable && is_in_fields(text, &fields))
    {
        // A dead job has its payload in the list of dead jobs.
        let is_gone = is_searchable && fields.is_empty() && job.state != State::Dead;
        return Ok(if is_gone { Verdict::Unknown(job.state) } else { Verdict::Differs(job.state) });
    }
    job.payload_preview =
        payload_text(&fields).filter(|_| is_searchable).map(|text| shortened(&text, PREVIEW));
    let entry = cursor.rsplit('_').next().and_then(|entry| EntryId::parse(entry.as_bytes()));
    let queued_at = entry
        .filter(|_| matches!(state, State::Waiting | State::Running))
        .map_or(0, |entry| entry.ms);
    let is_alike =
        |past: &&Setback| job.error.as_deref().map(first_line) == Some(first_line(&past.error));
    let first_failed_at = history.iter().find(is_alike).map(|past| past.at.clone());
    Ok(Verdict::Matches(Box::new(Listed {
        cursor,
        job,
        origin,
        changed_at,
        queued_at,
        group,
        first_failed_at,
    })))
}

impl JobSummary {
    fn end_with(&mut self, outcome: Outcome) {
        let Outcome { state, job_type, key, tags, attempts, worker, error, finished_at, .. } =
            outcome;
        (self.job_type, self.key) = (self.job_type.take().or(job_type), self.key.take().or(key));
        if self.tags.is_empty() {
            self.tags = tags;
        }
        if state == State::Dead {
            self.failed_at = Some(finished_at.clone());
        }
        (self.state, self.attempts, self.worker, self.error, self.finished_at) =
            (state, attempts, worker, error, Some(finished_at));
    }

    fn has(&self, conditions: &Conditions) -> bool {
        let label = |name| if name == "key" { &self.key } else { &self.job_type };
        conditions.having.iter().all(|(name, value)| Some(value) == label(*name).as_ref())
            && conditions.tags.iter().all(|tag| self.tags.contains(tag))
    }

    /// Whether the text is in anything that stays once the payload has gone.
    fn mentions(&self, text: &str, history: &[Setback]) -> bool {
        let earlier = history.iter().map(|past| &past.error);
        let mut all = [&self.id]
            .into_iter()
            .chain(&self.job_type)
            .chain(&self.key)
            .chain(&self.tags)
            .chain(&self.error)
            .chain(earlier);
        all.any(|part| is_in(text, part))
    }
}
