//! The routes for dead jobs.

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::access::{Access, ChangeWithBody, Read};
use super::job_fields::Text;
use super::json::{Body, Json};
use super::lists::{self, Listed};
use super::problem::{Problem, Reply, patiently, to_the_end};
use crate::job::name::label;
use crate::{Affected, DeadGroup, Filter};

const MAX_IDS: usize = 1000;

/// Some dead jobs: either `ids`, or `all` with any filters.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"all": true, "type": "welcome"})))]
struct DeadSelection {
    #[schema(max_items = 1000)]
    ids: Option<Vec<Text>>,
    /// Every job that is dead now and matches.
    all: Option<bool>,
    r#type: Option<String>,
    key: Option<String>,
    /// The id of a group of errors.
    group: Option<String>,
}

enum Chosen {
    Ids(Vec<String>),
    All(Filter),
}

/// A first call shows whether Redis answers, since the work itself has no time limit.
async fn choose(access: &Access<ChangeWithBody>, body: &Body) -> Reply<Chosen> {
    let DeadSelection { ids, all, r#type, key, group } = body.parse()?;
    let filter = lists::filter([&None, &None, &r#type, &key, &None, &None, &group])?;
    let chosen = match (ids, all.unwrap_or(false)) {
        (None, true) => Chosen::All(filter),
        (Some(ids), false) if ids.len() > MAX_IDS => {
            return Err(Problem::invalid("ids", format!("has more than {MAX_IDS} ids")));
        }
        (Some(ids), false) if filter == Filter::new() => {
            let checked = |(index, Text(id))| match label(id.as_bytes()) {
                Ok(_) => Ok(id),
                Err(why) => Err(Problem::invalid(&format!("ids[{index}]"), why)),
            };
            Chosen::Ids(ids.into_iter().enumerate().map(checked).collect::<Reply<_>>()?)
        }
        _ => {
            return Err(Problem::invalid(
                "ids",
                r#"give either ids alone, or "all": true with any filters"#,
            ));
        }
    };
    patiently(access.api.admin.counts(access.queue.as_str())).await.map(|_| chosen)
}

/// List the groups of dead jobs
///
/// Needs the scope `read`. To list the jobs themselves, list jobs with `state=dead`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/dead/groups", tag = "dead jobs", responses((status = 200, description = "The 100 largest groups, by their errors.", body = Listed<DeadGroup>)))]
pub(super) async fn list_dead_groups(
    Access { api, queue, .. }: Access<Read>,
) -> Reply<Json<Listed<DeadGroup>>> {
    Ok(Json(Listed { items: patiently(api.admin.dead_groups(queue.as_str())).await?, next: None }))
}

/// Retry dead jobs
///
/// Needs the scope `admin`. Each runs again with fresh attempts.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/dead/retry", tag = "dead jobs", request_body = DeadSelection, responses((status = 200, description = "What was retried.", body = Affected)))]
pub(super) async fn retry_dead(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<Affected>> {
    let (chosen, Access { api, queue, .. }) = (choose(&access, &body).await?, access);
    let retry = async move {
        match chosen {
            Chosen::Ids(ids) => api.admin.retry_dead(queue.as_str(), &ids).await,
            Chosen::All(filter) => api.admin.retry_all_dead(queue.as_str(), &filter, drop).await,
        }
    };
    to_the_end(retry).await.map(Json)
}

/// Purge dead jobs
///
/// Needs the scope `admin`. They are deleted permanently.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/dead/purge", tag = "dead jobs", request_body = DeadSelection, responses((status = 200, description = "What was deleted.", body = Affected)))]
pub(super) async fn purge_dead(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<Affected>> {
    let (chosen, Access { api, queue, .. }) = (choose(&access, &body).await?, access);
    let purge = async move {
        match chosen {
            Chosen::Ids(ids) => api.admin.purge_dead(queue.as_str(), &ids).await,
            Chosen::All(filter) => api.admin.purge_all_dead(queue.as_str(), &filter, drop).await,
        }
    };
    to_the_end(purge).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a payload")]
pub(super) struct NewPayload {
    /// Any JSON.
    #[schema(value_type = Value)]
    payload: Box<RawValue>,
}

/// Retry a dead job with another payload
///
/// Needs the scope `admin`. The job gets a new idempotency key. It must not be a workflow, or the child of one.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/retry-with", tag = "dead jobs", request_body = NewPayload, responses((status = 204, description = "The job is waiting to run.")))]
pub(super) async fn retry_edited(
    Access { api, queue, id, .. }: Access<ChangeWithBody>,
    body: Body,
) -> Reply<StatusCode> {
    let NewPayload { payload } = body.parse()?;
    let retried =
        patiently(api.admin.retry_edited(queue.as_str(), &id, payload.get().as_bytes())).await;
    retried.map(|()| StatusCode::NO_CONTENT).map_err(|problem| problem.about("payload"))
}
