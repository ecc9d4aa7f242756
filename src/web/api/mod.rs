//! The HTTP API. Its OpenAPI document is made from the routes and their types.

mod access;
mod combiner;
mod dead;
mod enqueue;
mod follow;
mod job_fields;
mod job_token;
mod jobs;
mod json;
mod keys;
mod limits;
mod lists;
mod openapi;
mod poller;
mod problem;
mod queues;
mod schedules;
mod search;
mod seats;
mod signals;
mod state;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::routing::any;
use tower_http::cors::CorsLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::access::Caller;
use self::problem::Problem;
use self::state::Api;
pub(crate) use self::tokens::{TOKEN_VARIABLE, Tokens};
use crate::client::Client;

pub(crate) const ROOT: &str = "/api/v1";
const ANY_PATH: &str = "/api/v1/{*rest}";

pub(crate) struct Options {
    pub client: Client,
    pub max_payload: usize,
    pub tokens: Tokens,
    /// The web pages that may call it.
    pub origins: Vec<HeaderValue>,
}

/// `connections` is how many the server holds at most.
pub(crate) fn routes(options: Options, connections: usize) -> Router {
    let (routes, document) = OpenApiRouter::new()
        .routes(routes!(enqueue::add_job, search::list_jobs))
        .routes(routes!(search::search_jobs))
        .routes(routes!(search::list_failures))
        .routes(routes!(search::act_on_jobs))
        .routes(routes!(enqueue::add_jobs))
        .routes(routes!(jobs::get_job, jobs::delete_job))
        .routes(routes!(jobs::explain_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(jobs::retry_job))
        .routes(routes!(jobs::run_job_now))
        .routes(routes!(jobs::schedule_job))
        .routes(routes!(jobs::set_priority))
        .routes(routes!(jobs::rerun_job))
        .routes(routes!(signals::send_signal))
        .routes(routes!(jobs::create_job_token))
        .routes(routes!(follow::wait_for_outcome))
        .routes(routes!(follow::follow_job))
        .routes(routes!(queues::list_queues))
        .routes(routes!(queues::get_queue, queues::delete_queue))
        .routes(routes!(queues::pause_queue))
        .routes(routes!(queues::resume_queue))
        .routes(routes!(queues::pause_type))
        .routes(routes!(queues::resume_type))
        .routes(routes!(queues::get_stats))
        .routes(routes!(queues::clear_queue))
        .routes(routes!(queues::override_limits, queues::clear_overrides))
        .routes(routes!(queues::list_workers))
        .routes(routes!(queues::list_batches))
        .routes(routes!(queues::get_batch))
        .routes(routes!(keys::list_keys))
        .routes(routes!(keys::get_key))
        .routes(routes!(keys::pause_key))
        .routes(routes!(keys::resume_key))
        .routes(routes!(keys::clear_key))
        .routes(routes!(keys::replay_key))
        .routes(routes!(keys::override_key_limits, keys::clear_key_overrides))
        .routes(routes!(keys::change_record, keys::delete_record))
        .routes(routes!(dead::list_dead_groups))
        .routes(routes!(dead::retry_dead))
        .routes(routes!(dead::retry_edited))
        .routes(routes!(dead::purge_dead))
        .routes(routes!(schedules::list_schedules))
        .routes(routes!(
            schedules::get_schedule,
            schedules::put_schedule,
            schedules::delete_schedule
        ))
        .routes(routes!(schedules::pause_schedule))
        .routes(routes!(schedules::resume_schedule))
        .routes(routes!(openapi::get_openapi))
        .split_for_parts();
    let Options { client, max_payload, tokens, origins } = options;
    let api = Api::new((client, max_payload), tokens, connections, openapi::complete(document));
    let routes = routes
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .route(ANY_PATH, any(async |_: Caller| Problem::not_found(format!(
            "there is no such route. {ROOT}/openapi.json lists them all, and a / in an id is written as %2F"
        ))))
        .with_state(Arc::new(api));
    if origins.is_empty() { routes } else { routes.layer(cors(origins)) }
}

/// Tells a caller why nothing answers.
pub(super) fn routes_when_off() -> Router {
    Router::new().route(
        ANY_PATH,
        any(async || {
            Problem::not_found(format!(
                "the HTTP API is off. Set {TOKEN_VARIABLE} or --api-token-file to turn it on"
            ))
        }),
    )
}

fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    let others = ["last-event-id", "traceparent", "tracestate"].map(HeaderName::from_static);
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE].into_iter().chain(others).collect::<Vec<_>>())
        .expose_headers([LOCATION, RETRY_AFTER])
        .max_age(Duration::from_secs(600))
}
