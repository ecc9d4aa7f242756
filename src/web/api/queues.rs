//! The routes for queues, their limits and their batches.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use serde::Deserialize;
use utoipa::IntoParams;

use super::access::{self, Access, Caller, Change, ChangeWithBody, NoQuery, Read};
use super::json::{Body, Json};
use super::limits::LimitChanges;
use super::lists::{self, Listed, Paging};
use super::problem::{Problem, Reply, patiently, to_the_end};
use super::state::Api;
use crate::format::time::Span;
use crate::{BatchInfo, Cleared, Override, QueueInfo, Running, Stats, StatsBy, WorkerInfo};

impl<N, Q> Access<N, Q> {
    async fn info(&self) -> Reply<Json<QueueInfo>> {
        patiently(self.api.admin.queue(self.queue.as_str())).await.map(Json)
    }

    /// A shared limit belongs to other queues too.
    fn check_sharing_queues(&self, info: &QueueInfo) -> Reply<()> {
        info.declared
            .shared
            .iter()
            .flat_map(|shared| &shared.queues)
            .try_for_each(|queue| self.caller.check_queue(queue))
    }
}

/// List queues
///
/// Needs the scope `read`. It lists those that the token is for, and that a worker or `serve` has seen.
#[utoipa::path(get, path = "/api/v1/queues", tag = "queues", responses((status = 200, description = "The queues, by name.", body = Listed<QueueInfo>)))]
pub(super) async fn list_queues(
    State(api): State<Arc<Api>>,
    caller: Caller,
    request: Parts,
) -> Reply<Json<Listed<QueueInfo>>> {
    caller.check::<Read>()?;
    let NoQuery {} = access::query(&request)?;
    let mut items = patiently(api.admin.queues()).await?;
    items.retain(|queue| caller.grant.has_queue(&queue.name));
    Ok(Json(Listed { items, next: None }))
}

/// Get a queue
///
/// Needs the scope `read`. The queue need not have been used yet.
#[utoipa::path(get, path = "/api/v1/queues/{queue}", tag = "queues", responses((status = 200, description = "Its counts and limits.", body = QueueInfo)))]
pub(super) async fn get_queue(access: Access<Read>) -> Reply<Json<QueueInfo>> {
    access.info().await
}

/// Pause a queue
///
/// Needs the scope `admin`. Running jobs go on, and jobs can still be added.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/pause", tag = "queues", responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn pause_queue(access: Access<Change>) -> Reply<Json<QueueInfo>> {
    patiently(access.api.admin.pause(access.queue.as_str())).await?;
    access.info().await
}

/// Resume a queue
///
/// Needs the scope `admin`. It also ends a hold by the upstream or the breaker.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/resume", tag = "queues", responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn resume_queue(access: Access<Change>) -> Reply<Json<QueueInfo>> {
    patiently(access.api.admin.resume(access.queue.as_str())).await?;
    access.info().await
}

/// Pause a type
///
/// Needs the scope `admin`. Workers set its jobs aside, and run the queue's others.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/types/{type}/pause", tag = "queues", responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn pause_type(access: Access<Change>) -> Reply<Json<QueueInfo>> {
    patiently(access.api.admin.pause_type(access.queue.as_str(), &access.id)).await?;
    access.info().await
}

/// Resume a type
///
/// Needs the scope `admin`. Its jobs go to the end of the queue.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/types/{type}/resume", tag = "queues", responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn resume_type(access: Access<Change>) -> Reply<Json<QueueInfo>> {
    patiently(access.api.admin.resume_type(access.queue.as_str(), &access.id)).await?;
    access.info().await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct StatsQuery {
    /// What to break the figures down by. The default is `type`.
    #[param(inline)]
    by: Option<StatsBy>,
    /// How far back to go: up to `7d`, and `1h` by default.
    #[param(value_type = Option<String>, example = "1h")]
    since: Option<Span>,
    /// Give the `steps` of only this type, key or release.
    name: Option<String>,
}

/// Get a queue's figures
///
/// Needs the scope `read`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/stats", tag = "queues", params(StatsQuery), responses((status = 200, description = "Counts, failure rates, run times and waits.", body = Stats)))]
pub(super) async fn get_stats(
    Access { api, queue, query, .. }: Access<Read, StatsQuery>,
) -> Reply<Json<Stats>> {
    let period = query.since.map_or(Duration::from_hours(1), |span| span.0);
    let stats = api.admin.stats(
        queue.as_str(),
        query.by.unwrap_or_default(),
        period,
        query.name.as_deref(),
    );
    patiently(stats).await.map(Json).map_err(|problem| problem.about("since"))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Confirmation {
    /// The queue's name again, since this cannot be undone.
    confirm: String,
    /// Cancel the running jobs too.
    cancel_running: Option<bool>,
}

impl Access<Change, Confirmation> {
    /// A first call shows whether Redis answers, since the work itself has no time limit.
    async fn confirmed(&self) -> Reply<Running> {
        if self.query.confirm != self.queue.as_str() {
            return Err(Problem::invalid("confirm", "must be the queue's name"));
        }
        self.info().await?;
        Ok(if self.query.cancel_running == Some(true) { Running::Cancel } else { Running::Leave })
    }
}

/// Clear a queue
///
/// Needs the scope `admin`. It cancels the unfinished jobs. Dead jobs and schedules stay.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/clear", tag = "queues", params(Confirmation), responses((status = 200, description = "What was cancelled.", body = Cleared)))]
pub(super) async fn clear_queue(access: Access<Change, Confirmation>) -> Reply<Json<Cleared>> {
    let (running, Access { api, queue, .. }) = (access.confirmed().await?, access);
    to_the_end(async move { api.admin.clear_queue(queue.as_str(), running, drop).await })
        .await
        .map(Json)
}

/// Delete a queue
///
/// Needs the scope `admin`. It deletes jobs, results, schedules and limits. The queue must have no live worker.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}", tag = "queues", params(Confirmation), responses((status = 200, description = "What was cancelled.", body = Cleared)))]
pub(super) async fn delete_queue(access: Access<Change, Confirmation>) -> Reply<Json<Cleared>> {
    let (running, Access { api, queue, .. }) = (access.confirmed().await?, access);
    to_the_end(async move { api.admin.delete_queue(queue.as_str(), running, drop).await })
        .await
        .map(Json)
}

fn is_shared(change: &Override) -> bool {
    matches!(change, Override::SharedLimit(_))
}

/// Override a queue's limits
///
/// Needs the scope `admin`. They apply at once to all workers, until the overrides are cleared.
#[utoipa::path(patch, path = "/api/v1/queues/{queue}/limits", tag = "queues", request_body = LimitChanges, responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn override_limits(
    access: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<QueueInfo>> {
    let changes = body.parse::<LimitChanges>()?.overrides()?;
    if changes.iter().any(is_shared) {
        access.check_sharing_queues(&access.info().await?.0)?;
    }
    if !changes.is_empty() {
        let changed =
            patiently(access.api.admin.override_limits(access.queue.as_str(), &changes)).await;
        changed.map_err(|problem| problem.about("shared_limit"))?;
    }
    access.info().await
}

/// Go back to the declared limits
///
/// Needs the scope `admin`.
#[utoipa::path(delete, path = "/api/v1/queues/{queue}/limits", tag = "queues", responses((status = 200, description = "The queue.", body = QueueInfo)))]
pub(super) async fn clear_overrides(access: Access<Change>) -> Reply<Json<QueueInfo>> {
    let Json(info) = access.info().await?;
    if info.overrides.iter().any(is_shared) {
        access.check_sharing_queues(&info)?;
    }
    patiently(access.api.admin.clear_overrides(access.queue.as_str())).await?;
    access.info().await
}

/// List a queue's workers
///
/// Needs the scope `read`. Each shows only this queue, and only its jobs of this queue.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/workers", tag = "queues", responses((status = 200, description = "The live workers.", body = Listed<WorkerInfo>)))]
pub(super) async fn list_workers(
    Access { api, queue, .. }: Access<Read>,
) -> Reply<Json<Listed<WorkerInfo>>> {
    let mut items = patiently(api.client.store.workers(&queue)).await?;
    items.iter_mut().for_each(|worker| worker.queues = vec![queue.to_string()]);
    Ok(Json(Listed { items, next: None }))
}

/// List batches
///
/// Needs the scope `read`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/batches", tag = "batches", params(Paging), responses((status = 200, description = "A page of batches.", body = Listed<BatchInfo>)))]
pub(super) async fn list_batches(
    Access { api, queue, query, .. }: Access<Read, Paging>,
) -> Reply<Json<Listed<BatchInfo>>> {
    lists::page(api.admin.batches(
        queue.as_str(),
        query.cursor.as_deref(),
        lists::limit(query.limit)?,
    ))
    .await
}

/// Get a batch
///
/// Needs the scope `read`. A batch is unknown until a worker reaches its first job.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/batches/{name}", tag = "batches", responses((status = 200, description = "How far its jobs are.", body = BatchInfo)))]
pub(super) async fn get_batch(
    Access { api, queue, id, .. }: Access<Read>,
) -> Reply<Json<BatchInfo>> {
    let batch = patiently(api.admin.batch(queue.as_str(), &id)).await?;
    batch.map(Json).ok_or_else(|| {
        Problem::not_found(format!("no worker has seen a batch {id} on queue {queue}"))
    })
}
