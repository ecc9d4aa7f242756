//! The routes that read jobs and act on them.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::access::{Access, Change, ChangeWithBody, Read, ReadJob};
use super::enqueue::created;
use super::job_fields::Contents;
use super::job_token::JobToken;
use super::json::{Body, Json};
use super::problem::{Problem, Reply, patiently};
use super::tokens::MIN_SIGNING_LENGTH;
use crate::admin::unknown_job;
use crate::client::check_id;
use crate::format::time::{Span, millis, rfc3339};
use crate::job::name::EntryId;
use crate::job::priority::Priority;
use crate::store::jobs::control::Deletion;
use crate::store::jobs::wait::Standing;
use crate::{Cancellation, Enqueued, Explanation, LogLine, Outcome, Setback, State};

const TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
const MAX_TOKEN_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// A job as it stands. A job token gets none of the optional members, and no worker's name.
#[derive(Serialize, ToSchema)]
pub(super) struct Job {
    id: String,
    /// It tells apart jobs that have had the same id.
    entry_id: Option<String>,
    state: State,
    r#type: Option<String>,
    key: Option<String>,
    /// Its tags, if it has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    tags: Vec<String>,
    /// The attempts that it has spent.
    attempts: u32,
    /// A job that has ended has one only if it is dead, or with `keep_payloads`.
    priority: Option<i8>,
    enqueued_at: Option<String>,
    /// When it is next due, if it is scheduled or retrying, or suspended with a timer.
    due_at: Option<String>,
    /// What its handler last reported, while it runs.
    #[schema(value_type = Value)]
    progress: Option<Box<RawValue>>,
    /// How it ended.
    outcome: Option<Outcome>,
    /// The worker that is running it.
    worker: Option<String>,
    /// Its payload, if that is JSON. A job that has ended has one only if it is dead, or with `keep_payloads`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    payload: Option<Box<RawValue>>,
    /// Its payload, if that is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
    /// The options that it was added with, such as `delay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<BTreeMap<String, String>>,
    /// Its producer's own fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<BTreeMap<String, String>>,
    /// Its last 20 failures, timeouts, snoozes and crashes.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<Setback>>,
    /// The newest lines of its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<Vec<LogLine>>,
    /// Whether older lines were dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_truncated: Option<bool>,
}

impl<Q> Access<ReadJob, Q> {
    /// The job's id, and for a job token which of that id's jobs.
    pub fn job(&self) -> (&str, Option<EntryId>) {
        match &self.caller.job_token {
            Some(JobToken { job: (id, entry), .. }) => (id, Some(*entry)),
            None => (&self.id, None),
        }
    }

    pub async fn missing(&self) -> Problem {
        self.api.admin.missing(self.queue.as_str(), &self.id).await.into()
    }

    /// As much of an outcome as the caller may see. An error can hold anything, such as a database's URL.
    pub fn shown(&self, mut outcome: Outcome) -> Outcome {
        if self.caller.job_token.is_some() {
            (outcome.worker, outcome.tags) = (None, Vec::new());
            (outcome.error_class, outcome.error_message, outcome.error_trace) = (None, None, None);
            outcome.error = outcome.error.map(|_| "the job did not succeed".to_owned());
        }
        outcome
    }
}

/// Get a job
///
/// Needs the scope `read`, or a token for this job.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/jobs/{id}", tag = "jobs", responses((status = 200, description = "The job, in any state.", body = Job)))]
pub(super) async fn get_job(access: Access<ReadJob>) -> Reply<Json<Job>> {
    let (admin, sees_all) = (&access.api.admin, access.caller.job_token.is_none());
    let found = match sees_all {
        true => patiently(admin.job(access.queue.as_str(), &access.id)).await?,
        false => patiently(admin.preview_of(access.queue.as_str(), access.job())).await?,
    };
    let Some(job) = found else { return Err(access.missing().await) };
    let mut contents = if sees_all { Contents::new(&job.fields) } else { Contents::default() };
    contents.options.retain(|name, _| !matches!(name.as_str(), "id" | "type" | "key"));
    Ok(Json(Job {
        key: job.key(),
        tags: if sees_all { job.tags() } else { Vec::new() },
        progress: job.progress_json().and_then(|json| RawValue::from_string(json.to_owned()).ok()),
        id: job.id,
        entry_id: job.entry_id,
        state: job.state,
        r#type: job.job_type,
        attempts: job.attempts,
        priority: job.priority,
        enqueued_at: job.enqueued_at,
        due_at: job.due_at,
        outcome: job.outcome.map(|outcome| access.shown(outcome)),
        worker: job.worker.filter(|_| sees_all),
        payload: contents.payload,
        payload_base64: contents.payload_base64,
        options: sees_all.then_some(contents.options),
        meta: sees_all.then_some(contents.meta),
        history: sees_all.then_some(job.history),
        log: sees_all.then_some(job.log),
        log_truncated: sees_all.then_some(job.log_truncated),
    }))
}

/// Explain a job
///
/// Needs the scope `read`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/jobs/{id}/explain", tag = "jobs", responses((status = 200, description = "Why it has not ended yet, or how it did.", body = Explanation)))]
pub(super) async fn explain_job(
    Access { api, queue, id, .. }: Access<Read>,
) -> Reply<Json<Explanation>> {
    patiently(api.admin.explain(queue.as_str(), &id)).await.map(Json)
}

/// What a cancel did.
#[derive(Serialize, ToSchema)]
pub(super) struct Cancelled {
    /// `cancelled`, or `stopping` if it is running.
    result: &'static str,
}

/// Cancel a job
///
/// Needs the scope `admin`. A running job is stopped within a heartbeat, unless it succeeds first.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/cancel", tag = "jobs", responses(
    (status = 200, description = "The job is cancelled.", body = Cancelled),
    (status = 202, description = "A worker will cancel it.", body = Cancelled),
))]
pub(super) async fn cancel_job(Access { api, queue, id, .. }: Access<Change>) -> Reply {
    let (status, result) = match patiently(api.admin.cancel(queue.as_str(), &id)).await? {
        Cancellation::Cancelled | Cancellation::Ended(State::Cancelled) => {
            (StatusCode::OK, "cancelled")
        }
        Cancellation::Stopping => (StatusCode::ACCEPTED, "stopping"),
        Cancellation::Ended(state) => {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                format!("job {id} has already ended as {state}"),
            ));
        }
        _ => return Err(unknown_job(queue.as_str(), &id).into()),
    };
    Ok((status, Json(Cancelled { result })).into_response())
}

/// Retry a job
///
/// Needs the scope `admin`. It runs a dead job again with fresh attempts, or a scheduled or retrying one now.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/retry", tag = "jobs", responses((status = 204, description = "The job is waiting to run.")))]
pub(super) async fn retry_job(Access { api, queue, id, .. }: Access<Change>) -> Reply<StatusCode> {
    patiently(api.admin.retry(queue.as_str(), &id)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Schedule a delayed job
///
/// Needs the scope `admin`. A job from a plain XADD with a `delay` or a `run_at` counts as waiting until a worker has
/// set it aside. This does that at once, and leaves any other job alone.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/schedule", tag = "jobs", responses((status = 204, description = "The job is scheduled, or has been left alone.")))]
pub(super) async fn schedule_job(
    Access { api, queue, id, .. }: Access<Change>,
) -> Reply<StatusCode> {
    patiently(api.admin.schedule_delayed(queue.as_str(), &id))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Run a job now
///
/// Needs the scope `admin`. The job must be scheduled or retrying.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/run-now", tag = "jobs", responses((status = 204, description = "The job is waiting to run.")))]
pub(super) async fn run_job_now(
    Access { api, queue, id, .. }: Access<Change>,
) -> Reply<StatusCode> {
    patiently(api.admin.run_now(queue.as_str(), &id)).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a priority")]
pub(super) struct NewPriority {
    /// A higher one starts first.
    #[schema(value_type = i8, minimum = -100, maximum = 100)]
    priority: Priority,
}

/// Change a job's priority
///
/// Needs the scope `admin`. The job must be unfinished.
#[utoipa::path(put, path = "/api/v1/queues/{queue}/jobs/{id}/priority", tag = "jobs", request_body = NewPriority, responses((status = 204, description = "The priority has been changed.")))]
pub(super) async fn set_priority(
    Access { api, queue, id, .. }: Access<ChangeWithBody>,
    body: Body,
) -> Reply<StatusCode> {
    let NewPriority { priority } = body.parse()?;
    let change = api.admin.set_priority(queue.as_str(), &id, priority.into());
    patiently(change).await.map(|()| StatusCode::NO_CONTENT)
}

/// Run a copy of a finished job
///
/// Needs the scope `admin`. The job must be dead, or its worker must have `keep_payloads`.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/rerun", tag = "jobs", responses((status = 201, description = "The copy was added.", body = Enqueued)))]
pub(super) async fn rerun_job(Access { api, queue, id, .. }: Access<Change>) -> Reply {
    patiently(api.admin.rerun(queue.as_str(), &id)).await.map(|copy| created(&queue, copy))
}

/// Delete a job
///
/// Needs the scope `admin`. The job must not be running. If it succeeded with an id of its own, that fact stays
/// for `dedup_ttl`, and the id still makes duplicates, unless you give `free_id`.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}/jobs/{id}", tag = "jobs", params(Deletion), responses((status = 204, description = "The job and its outcome are gone.")))]
pub(super) async fn delete_job(
    Access { api, queue, id, query, .. }: Access<Change, Deletion>,
) -> Reply<StatusCode> {
    patiently(api.admin.delete_if(queue.as_str(), &id, query))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TokenLife {
    /// How long the token lasts: up to `24h`, and `15m` by default.
    #[param(value_type = Option<String>, example = "15m")]
    expires_in: Option<Span>,
    /// The entry id that its producer got. Without that, the token is for the newest job with this id.
    #[param(value_type = Option<String>, pattern = "^[0-9]+-[0-9]+$")]
    entry_id: Option<EntryId>,
}

/// A token that can only get, wait for and follow one job.
#[derive(Serialize, ToSchema)]
pub(super) struct IssuedToken {
    token: String,
    expires_at: String,
}

/// Make a token for one job
///
/// Needs the scope `read`. The token belongs to one job, and never reads a later job with the same id.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/token", tag = "jobs", params(TokenLife), responses((status = 200, description = "A token to give to a browser.", body = IssuedToken)))]
pub(super) async fn create_job_token(
    Access { api, caller, queue, id, query, .. }: Access<Read, TokenLife>,
) -> Reply<Json<IssuedToken>> {
    let life = query.expires_in.map_or(TOKEN_LIFE, |span| span.0);
    if life.is_zero() || life > MAX_TOKEN_LIFE {
        return Err(Problem::invalid("expires_in", "must be more than 0, and at most 24h"));
    }
    if !caller.grant.can_sign {
        return Err(Problem::forbidden(format!(
            "only a token of {MIN_SIGNING_LENGTH} characters or more can make job tokens, since a shorter one could be guessed from them"
        )));
    }
    check_id(&id)?;
    let (own_id, entry) =
        match patiently(api.client.store.standing(&queue, (&id, query.entry_id), None)).await? {
            Standing::Unfinished(origin, _) => (id.clone(), Some(origin)),
            Standing::Ended(outcome) => {
                (outcome.id, outcome.entry_id.and_then(|text| EntryId::parse(text.as_bytes())))
            }
            Standing::Unknown | Standing::Gone => {
                return Err(api.admin.missing(queue.as_str(), &id).await.into());
            }
        };
    let job = (own_id, query.entry_id.or(entry).unwrap_or_default());
    let token = JobToken::new(&caller.grant, queue.as_str(), &id, job, millis(life));
    Ok(Json(IssuedToken {
        token: token.sign(&caller.grant),
        expires_at: rfc3339(token.expires_at),
    }))
}
