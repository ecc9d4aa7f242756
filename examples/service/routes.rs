//! The shop's HTTP routes.

use std::time::Duration;

use ackline::NewJob;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::jobs::{Fulfil, Quote};
use crate::{App, QUEUE};

type Reply<T> = Result<T, (StatusCode, String)>;

pub fn router(app: App) -> Router {
    Router::new()
        .route("/quote/{items}", get(quote))
        .route("/orders/{id}", get(show).put(place))
        .route("/orders/{id}/approve", post(approve))
        .with_state(app)
}

fn failed(error: impl std::error::Error) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

async fn quote(State(app): State<App>, Path(items): Path<u32>) -> Reply<Json<u32>> {
    let job = Quote { items };
    let answer = tokio::time::timeout(Duration::from_secs(10), app.jobs.call(QUEUE, &job)).await;
    answer.map_err(failed)?.map(Json).map_err(failed)
}

/// The order's id is the job's, so a request that is sent again starts nothing new.
async fn place(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(order): Json<Fulfil>,
) -> Reply<StatusCode> {
    app.jobs.enqueue(QUEUE, NewJob::new(&order).id(id)).await.map_err(failed)?;
    Ok(StatusCode::ACCEPTED)
}

/// One transaction notes the approval and tells the workflow, so neither happens without the other.
async fn approve(State(app): State<App>, Path(id): Path<String>) -> Reply<StatusCode> {
    let mut transaction = deadpool_redis::redis::pipe();
    transaction.atomic().sadd("shop:approved", &id);
    let signal = NewJob::signal(&id, "approved", &true);
    app.jobs.add_to_pipeline(&mut transaction, QUEUE, signal).map_err(failed)?;
    transaction.exec_async(&mut app.redis.get().await.map_err(failed)?).await.map_err(failed)?;
    Ok(StatusCode::ACCEPTED)
}

async fn show(State(app): State<App>, Path(id): Path<String>) -> Reply<String> {
    let query = sqlx::query_scalar("SELECT state FROM orders WHERE id = ?").bind(id);
    let state = query.fetch_optional(&app.database).await.map_err(failed)?;
    state.ok_or((StatusCode::NOT_FOUND, "there is no such order".to_owned()))
}
