//! Listing the jobs in one state.

use serde::Serialize;
use serde_json::json;

use crate::error::{Error, ErrorKind, Result};
use crate::format::time::rfc3339;
use crate::job::filter::Conditions;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::record::Record;
use crate::job::state::State;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(LIST, "no-writes", "list");
script!(SORT, "allow-oom", "sort");
script!(AHEAD, "no-writes", "ahead");

/// A job in a list. Times are in RFC 3339.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct JobSummary {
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
    /// The attempts that it has spent.
    pub attempts: u32,
    /// When its producer added it.
    pub enqueued_at: Option<String>,
    /// When it is next due, if it is scheduled or retrying.
    pub due_at: Option<String>,
    /// When it ended.
    pub finished_at: Option<String>,
    /// The worker that is running it, or that ended it.
    pub worker: Option<String>,
    /// Its last error.
    pub error: Option<String>,
}

impl JobSummary {
    fn has(&self, conditions: &Conditions) -> bool {
        conditions.having.iter().all(|(name, value)| {
            Some(value) == if *name == "key" { &self.key } else { &self.job_type }.as_ref()
        })
    }
}

/// What one call found.
pub(crate) struct Portion {
    /// Each with the cursor that goes on after it.
    pub jobs: Vec<(String, JobSummary)>,
    pub looked_at: u64,
    pub next: Option<String>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    most: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<&'a str>,
    #[serde(flatten)]
    conditions: &'a Conditions,
}

type Bytes = Option<Vec<u8>>;
type Row =
    (String, String, Option<EntryId>, Bytes, Bytes, Bytes, Bytes, Option<u64>, Option<String>);

impl Store {
    /// Without a state, it lists the jobs that have a result.
    pub async fn list(
        &self,
        queue: &Queue,
        (state, conditions): (Option<State>, &Conditions),
        after: Option<&str>,
        most: usize,
    ) -> Result<Portion> {
        let (kind, like) =
            (state.map_or("finished", State::as_str), state.unwrap_or(State::Succeeded));
        if let Some(cursor) = after.filter(|cursor| !is_cursor(like, cursor)) {
            return Err(Error::invalid(format!(
                "{} is not a cursor of {kind} jobs",
                crate::format::text::quoted(cursor.as_bytes())
            )));
        }
        if like == State::Waiting {
            self.sort(queue).await?;
        }
        let call = LIST.call(self.keys.stream(queue), &Input { state, most, after, conditions });
        let (rows, looked_at, next): (Vec<Row>, _, _) = call.run(self).await?;
        let mut jobs: Vec<_> =
            rows.into_iter().map(|row| summary(like, row)).collect::<Result<_>>()?;
        // Scripts do not look into outcomes.
        if like.is_final() && like != State::Dead {
            jobs.retain(|(_, job)| state.is_none_or(|it| it == job.state) && job.has(conditions));
        }
        Ok(Portion { jobs, looked_at, next })
    }

    /// On a queue with priorities, puts the newest jobs in their places. For a user who may only read, that is
    /// left to the workers.
    pub async fn sort(&self, queue: &Queue) -> Result<()> {
        let call = SORT.call(self.keys.stream(queue), &serde_json::Map::new());
        match call.run_undiagnosed::<()>(self, &[]).await {
            Err(error) if error.kind() != ErrorKind::Denied => Err(error),
            _ => Ok(()),
        }
    }

    /// Counts some of the waiting jobs before an entry, or behind it. Gives where to go on, if there
    /// may be more.
    pub async fn count_around(
        &self,
        queue: &Queue,
        entry: EntryId,
        behind: bool,
        after: Option<String>,
    ) -> Result<(u64, Option<String>)> {
        let mut input = json!({ "entry": entry.to_string(), "backwards": behind });
        if let Some(after) = after {
            input["after"] = after.into();
        }
        AHEAD.call(self.keys.stream(queue), &input).run(self).await
    }
}

fn is_cursor(state: State, text: &str) -> bool {
    let is_entry = |text: &str| {
        EntryId::parse(text.as_bytes()).is_some_and(|entry| (1..1 << 53).contains(&entry.ms))
    };
    let is_number =
        |text: &str| text.len() < 19 && !text.starts_with('+') && text.parse::<u64>().is_ok();
    match (state, &text.split('_').collect::<Vec<_>>()[..]) {
        (State::Waiting | State::Running | State::Dead, [entry]) => is_entry(entry),
        (State::Waiting, [rank, entry]) => is_number(rank) && is_entry(entry),
        (State::Scheduled | State::Retrying | State::Held | State::Suspended, [place, origin]) => {
            is_number(place) && EntryId::parse(origin.as_bytes()).is_some()
        }
        (State::Succeeded | State::Cancelled | State::Expired, [expiry, _, done]) => {
            is_number(expiry) && is_number(done)
        }
        _ => false,
    }
}

fn summary(
    state: State,
    (cursor, id, origin, job_type, key, record, outcome, due, worker): Row,
) -> Result<(String, JobSummary)> {
    let text = |bytes: Bytes| Some(String::from_utf8_lossy(&bytes?).into_owned());
    let record: Record =
        record.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let mut job = JobSummary {
        id,
        entry_id: origin.map(|origin| origin.to_string()),
        state,
        job_type: text(job_type),
        key: text(key),
        attempts: record.attempts,
        enqueued_at: origin.map(|origin| rfc3339(origin.ms)),
        due_at: due.filter(|due| *due < crate::format::time::NEVER).map(rfc3339),
        finished_at: None,
        worker,
        error: record.last_error(),
    };
    if let Some(json) = outcome {
        let Outcome {
            state, job_type, key, attempts, worker, error, finished_at, entry_id, ..
        } = Outcome::from_json(&json)?;
        let (job_type, key) = (job.job_type.take().or(job_type), job.key.take().or(key));
        let (finished_at, entry_id) = (Some(finished_at), job.entry_id.take().or(entry_id));
        job = JobSummary {
            state,
            job_type,
            key,
            attempts,
            worker,
            error,
            finished_at,
            entry_id,
            ..job
        };
    }
    Ok((cursor, job))
}
