//! The routes that add jobs.

use std::num::NonZeroU32;

use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::{Access, Enqueue};
use super::job_fields::{JobBody, name_the_field};
use super::json::{Body, Json};
use super::problem::{Problem, Reply, patiently};
use crate::Enqueued;
use crate::client::{Client, first_batch};
use crate::job::entry::Field;
use crate::job::name::Queue;

const MAX_JOBS: usize = 10_000;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Terms {
    /// Answer 503 if the queue would have more unfinished jobs than this.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    max_backlog: Option<NonZeroU32>,
    /// Wait up to 2 seconds until this many replicas have the job. `durability` says whether they do.
    wait_for_replicas: Option<u16>,
    /// Wait up to 2 seconds until Redis has synced the job to its AOF.
    wait_for_aof: Option<bool>,
}

impl Terms {
    fn apply(&self, client: &Client) -> Client {
        let client = self
            .max_backlog
            .map(|jobs| jobs.get().into())
            .into_iter()
            .fold(client.clone(), Client::max_backlog);
        client
            .wait_for_replicas(self.wait_for_replicas.unwrap_or(0).into())
            .wait_for_aof(self.wait_for_aof.unwrap_or(false))
    }
}

/// Jobs to add, in order.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewJobs {
    #[serde(deserialize_with = "bounded")]
    #[schema(max_items = 10_000)]
    jobs: Vec<JobBody>,
}

/// What became of each job, in the same order.
#[derive(Serialize, ToSchema)]
struct EnqueuedJobs {
    jobs: Vec<Enqueued>,
}

/// Add a job
///
/// Needs the scope `enqueue`. Sending the same `id` again is safe.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs", tag = "jobs", params(Terms), request_body = JobBody, responses(
    (status = 201, description = "The job was added.", body = Enqueued, headers(("Location" = String, description = "The job's path."))),
    (status = 200, description = "A job with this id was added before.", body = Enqueued),
))]
pub(super) async fn add_job(access: Access<Enqueue, Terms>, trace: Trace, body: Body) -> Reply {
    let Access { api, queue, query, .. } = &access;
    let job = check(&api.client, body.parse()?, &trace)?;
    let added = match *query == Terms::default() {
        true => patiently(api.combiner.add(queue, job)).await?,
        false => patiently(query.apply(&api.client).add(queue, &[job], None)).await?.only()?,
    };
    Ok(created(queue, added))
}

/// Add many jobs
///
/// Needs the scope `enqueue`. If one job is invalid, none is added. If Redis fails midway, or an `id` belongs to
/// a job with another type or key, the error's `added` says how many were.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/bulk", tag = "jobs", params(Terms), request_body = NewJobs, responses(
    (status = 200, description = "Each job was added, or is a duplicate.", body = EnqueuedJobs),
))]
pub(super) async fn add_jobs(access: Access<Enqueue, Terms>, trace: Trace, body: Body) -> Reply {
    let client = access.query.apply(&access.api.client);
    let checked = |(index, job)| {
        check(&client, job, &trace).map_err(|problem| problem.within(format_args!("jobs[{index}]")))
    };
    let jobs: Vec<_> =
        body.parse::<NewJobs>()?.jobs.into_iter().enumerate().map(checked).collect::<Reply<_>>()?;
    let mut added = Vec::with_capacity(jobs.len());
    while added.len() < jobs.len() {
        let some =
            patiently(client.add(&access.queue, first_batch(&jobs[added.len()..]), None)).await;
        let some = some.map_err(|problem| problem.after_adding(added.len()))?;
        added.extend(some.jobs);
        if let Some(conflict) = some.conflict {
            return Err(Problem::from(conflict).after_adding(added.len()));
        }
    }
    Ok(Json(EnqueuedJobs { jobs: added }).into_response())
}

pub(super) fn created(queue: &Queue, job: Enqueued) -> axum::response::Response {
    let status = if job.duplicate { StatusCode::OK } else { StatusCode::CREATED };
    let path = format!("/api/v1/queues/{queue}/jobs/{}", utf8_percent_encode(&job.id, IN_PATH));
    (status, [(LOCATION, path)], Json(job)).into_response()
}

/// The request's `traceparent` and `tracestate`, for jobs that have none.
pub(super) struct Trace(Option<(String, String)>);

impl<S: Sync> axum::extract::FromRequestParts<S> for Trace {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut axum::http::request::Parts,
        _: &S,
    ) -> Result<Self, Self::Rejection> {
        let text = |headers: &HeaderMap, name| Some(headers.get(name)?.to_str().ok()?.to_owned());
        Ok(Self(
            text(&parts.headers, "traceparent")
                .map(|parent| (parent, text(&parts.headers, "tracestate").unwrap_or_default())),
        ))
    }
}

fn check(client: &Client, job: JobBody, trace: &Trace) -> Reply<Vec<Field>> {
    // W3C lets a receiver drop a longer value, and each job of a bulk would hold a copy.
    let trace = trace.0.clone().filter(|(parent, state)| parent.len() + state.len() <= 600);
    client.check(job.into_job()?.or_trace(trace)).map_err(|error| name_the_field(&error))
}

/// Stops at the limit, since a body of empty jobs would take a hundred times its size.
fn bounded<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<JobBody>, D::Error> {
    struct Jobs;

    impl<'de> Visitor<'de> for Jobs {
        type Value = Vec<JobBody>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an array of jobs")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let jobs: Vec<_> = std::iter::from_fn(|| items.next_element().transpose())
                .take(MAX_JOBS + 1)
                .collect::<Result<_, _>>()?;
            if jobs.len() > MAX_JOBS {
                Err(A::Error::custom(format!("has more than {MAX_JOBS} jobs")))
            } else {
                Ok(jobs)
            }
        }
    }

    deserializer.deserialize_seq(Jobs)
}
