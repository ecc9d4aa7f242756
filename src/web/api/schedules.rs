//! The routes for schedules.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::{Access, Change, ChangeWithBody, Read};
use super::job_fields::{Contents, JobBody, name_the_field};
use super::json::{Body, Json};
use super::lists::{self, Listed, Paging};
use super::problem::{Problem, Reply, patiently};
use crate::admin::unknown_schedule;
use crate::format::time::Span;
use crate::{NewJob, Schedule, ScheduleInfo};

/// A schedule to store. It has either `cron` or `every`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"cron": "30 2 * * *", "timezone": "Europe/Berlin", "job": {"type": "report", "key": "acme"}})))]
struct NewSchedule {
    /// A crontab pattern of five fields, or six with seconds first.
    cron: Option<String>,
    /// An interval, such as `15m`.
    #[schema(value_type = Option<String>)]
    every: Option<Span>,
    /// The pattern's IANA time zone. The default is UTC.
    timezone: Option<String>,
    /// Skip a tick while the job of an earlier one is unfinished.
    no_overlap: Option<bool>,
    /// The job that each tick adds. It has no `id` or `run_at`, and a payload of up to 64 KiB.
    job: Option<JobBody>,
}

/// A schedule, and the job that it adds.
#[derive(Serialize, ToSchema)]
pub(super) struct StoredSchedule {
    #[serde(flatten)]
    schedule: ScheduleInfo,
    #[schema(value_type = JobBody)]
    job: Contents,
}

impl From<ScheduleInfo> for StoredSchedule {
    fn from(schedule: ScheduleInfo) -> Self {
        Self { job: Contents::new(&schedule.fields), schedule }
    }
}

impl NewSchedule {
    fn check(self, queue: &str, name: &str) -> Reply<Schedule> {
        let job = self
            .job
            .map_or(Ok(NewJob::default()), JobBody::into_job)
            .map_err(|problem| problem.within("job"))?;
        let schedule =
            Schedule::by_one_of(name, (self.cron, self.every.map(|span| span.0)), queue, job);
        let schedule = schedule.map_err(|why| Problem::invalid("cron", why))?;
        let schedule = self
            .timezone
            .into_iter()
            .fold(schedule, Schedule::timezone)
            .no_overlap(self.no_overlap.unwrap_or(false));
        match schedule.clone().check() {
            Ok(_) => Ok(schedule),
            Err(("payload", error)) => Err(name_the_field(&error).within("job")),
            Err((field @ ("id" | "run_at"), error)) => {
                Err(Problem::invalid(field, error).within("job"))
            }
            Err(("schedule" | "scheduled_at", error)) => Err(Problem::invalid("job.meta", error)),
            Err((field, error)) => Err(Problem::invalid(field, error)),
        }
    }
}

async fn stored<N>(Access { api, queue, id, .. }: &Access<N>) -> Reply<Json<StoredSchedule>> {
    let found = patiently(api.admin.schedule(queue.as_str(), id)).await?;
    Ok(Json(found.ok_or_else(|| unknown_schedule(queue.as_str(), id))?.into()))
}

/// List schedules
///
/// Needs the scope `read`. They come in no order, and without their jobs.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/schedules", tag = "schedules", params(Paging), responses((status = 200, description = "A page of schedules.", body = Listed<ScheduleInfo>)))]
pub(super) async fn list_schedules(
    Access { api, queue, query, .. }: Access<Read, Paging>,
) -> Reply<Json<Listed<ScheduleInfo>>> {
    lists::page(api.admin.schedules_of(
        queue.as_str(),
        query.cursor.as_deref(),
        lists::limit(query.limit)?,
    ))
    .await
}

/// Get a schedule
///
/// Needs the scope `read`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/schedules/{name}", tag = "schedules", responses((status = 200, description = "The schedule.", body = StoredSchedule)))]
pub(super) async fn get_schedule(access: Access<Read>) -> Reply<Json<StoredSchedule>> {
    stored(&access).await
}

/// Create or replace a schedule
///
/// Needs the scope `admin`. A paused schedule stays paused. One that a running process declares cannot be replaced.
#[utoipa::path(put, path = "/api/v1/queues/{queue}/schedules/{name}", tag = "schedules", request_body = NewSchedule, responses(
    (status = 201, description = "It was created.", body = StoredSchedule),
    (status = 200, description = "It was replaced.", body = StoredSchedule),
))]
pub(super) async fn put_schedule(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<(StatusCode, Json<StoredSchedule>)> {
    let schedule = body.parse::<NewSchedule>()?.check(access.queue.as_str(), &access.id)?;
    let is_new = patiently(access.api.admin.edit_schedule(schedule)).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, stored(&access).await?))
}

/// Delete a schedule
///
/// Needs the scope `admin`. The jobs that it has added stay.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}/schedules/{name}", tag = "schedules", responses((status = 204, description = "It is gone.")))]
pub(super) async fn delete_schedule(
    Access { api, queue, id, .. }: Access<Change>,
) -> Reply<StatusCode> {
    match patiently(api.admin.remove_schedule(queue.as_str(), &id)).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(unknown_schedule(queue.as_str(), &id).into()),
    }
}

/// Pause a schedule
///
/// Needs the scope `admin`.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/schedules/{name}/pause", tag = "schedules", responses((status = 200, description = "The schedule.", body = StoredSchedule)))]
pub(super) async fn pause_schedule(access: Access<Change>) -> Reply<Json<StoredSchedule>> {
    patiently(access.api.admin.pause_schedule(access.queue.as_str(), &access.id)).await?;
    stored(&access).await
}

/// Resume a schedule
///
/// Needs the scope `admin`. It does not make up for the ticks that it missed.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/schedules/{name}/resume", tag = "schedules", responses((status = 200, description = "The schedule.", body = StoredSchedule)))]
pub(super) async fn resume_schedule(access: Access<Change>) -> Reply<Json<StoredSchedule>> {
    patiently(access.api.admin.resume_schedule(access.queue.as_str(), &access.id)).await?;
    stored(&access).await
}
