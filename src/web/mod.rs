//! Probes, metrics, `/scale`, the API and the dashboard, over HTTP.

pub(crate) mod api;
pub(crate) mod dashboard;
mod filters;
mod job_metrics;
mod metrics;
mod role;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

pub(crate) use self::job_metrics::JobMetrics;
pub(crate) use self::metrics::DROPPED_LOG_LINES;
use self::role::REDIS_PATIENCE;
pub(crate) use self::role::Role;
use crate::admin::Admin;
use crate::error::{Error, ErrorKind, Result};

/// Longer than any chain of calls to a frozen Redis that one round of maintenance can make.
const MAINTENANCE_STALL: Duration = Duration::from_secs(60);

const BACKLOG: i32 = 4096;

struct App {
    admin: Admin,
    role: Role,
}

/// Answers on a thread of its own, so that probes work while handlers block all the others.
pub(crate) fn listen(
    address: SocketAddr,
    admin: Admin,
    role: Role,
    api: Option<api::Options>,
) -> Result<()> {
    let failed =
        move |error: std::io::Error| Error::invalid(format!("cannot listen on {address}: {error}"));
    let listener = server::bind(address).map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    tracing::info!("listening on http://{address}");

    let mut routes = Router::new()
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics));
    let connections = if api.is_some() { server::room_for_many() } else { server::FEW_CONNECTIONS };
    let mut api = api.map(|options| api::routes(options, connections));
    api.as_ref()
        .inspect(|_| tracing::info!(connections, "the API is at http://{address}{}", api::ROOT));
    if let Role::Serve(survey, options) = &role {
        api = api.or_else(|| (!options.overlaps(api::ROOT)).then(api::routes_when_off));
        let dashboard = dashboard::routes(address, admin.clone(), options.clone(), survey.clone());
        routes = routes.route("/scale/{queue}", get(scale)).fallback_service(dashboard);
    }
    let routes = routes.with_state(Arc::new(App { admin, role })).merge(api.unwrap_or_default());
    std::thread::spawn(move || {
        let serve = server::serve(listener, routes, connections);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve));
        tracing::error!("{}", failed(error));
    });
    Ok(())
}

fn probe(fault: Option<&str>) -> Response {
    match fault {
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")).into_response(),
        None => "ok\n".into_response(),
    }
}

async fn healthz(State(app): State<Arc<App>>) -> Response {
    probe(match &app.role {
        Role::Worker { control, .. } => {
            (!control.is_healthy()).then_some("a handler or the worker's own loop is stuck")
        }
        Role::Serve(survey, _) => survey
            .borrow()
            .turned_at
            .filter(|at| at.elapsed() > MAINTENANCE_STALL)
            .map(|_| "the loop is stuck"),
        #[cfg(feature = "outbox")]
        Role::Relay(_) => None,
    })
}

async fn readyz(State(app): State<Arc<App>>) -> Response {
    probe(match &app.role {
        Role::Worker { control, .. } => control.unready_because(),
        Role::Serve(survey, _) => {
            (!survey.borrow().reaches_redis).then_some("Redis is not answering")
        }
        #[cfg(feature = "outbox")]
        Role::Relay(health) => match &*health.borrow() {
            health if !health.reaches_database => Some("the database is not answering"),
            health => (!health.reaches_redis).then_some("Redis is not answering"),
        },
    })
}

async fn metrics(State(app): State<Arc<App>>) -> Response {
    match metrics::render(&app.admin, &app.role).await {
        Ok(text) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn scale(State(app): State<Arc<App>>, Path(queue): Path<String>) -> Response {
    let json = |status, body: serde_json::Value| {
        (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
    };
    // An error, and never a zero: KEDA would take that for an empty queue.
    match tokio::time::timeout(REDIS_PATIENCE, app.admin.queue(&queue)).await {
        Ok(Ok(info)) => json(StatusCode::OK, serde_json::json!({ "demand": info.demand() })),
        Ok(Err(error)) if error.kind() == ErrorKind::Invalid => {
            json(StatusCode::BAD_REQUEST, serde_json::json!({ "error": error.to_string() }))
        }
        Ok(Err(error)) if error.kind() == ErrorKind::Incompatible => {
            json(StatusCode::CONFLICT, serde_json::json!({ "error": error.to_string() }))
        }
        _ => json(
            StatusCode::SERVICE_UNAVAILABLE,
            serde_json::json!({ "error": "the queue cannot be read from Redis" }),
        ),
    }
}
