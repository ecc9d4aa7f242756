//! The dashboard: pages that are rendered here, and work without their one script.
//!
//! All pages lie side by side and link to each other relatively, so they work under any prefix. Names
//! and ids go in the query, since a queue may be called `..`.

mod actions;
mod bulk;
mod chart;
mod frame;
mod guard;
mod job_forms;
mod news;
mod pages;
mod params;
mod questions;
mod schedule_edit;
mod widgets;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Extension, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri, Version};
use axum::response::{IntoResponse, Redirect, Response};
use tokio::sync::watch;

use self::frame::Page;
use self::params::Params;
use super::server::Peer;
use crate::admin::Admin;
use crate::error::{Error, Result};
use crate::handler::http::secret::Outside;
use crate::upkeep::Survey;

const PAGE_PATIENCE: Duration = Duration::from_secs(5);
const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css", include_str!("assets/style.css")),
    ("live.js", "text/javascript", include_str!("assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub password: Option<Outside>,
    /// The names that it is reached under, beside `localhost` and IP addresses.
    pub hosts: Vec<String>,
    pub read_only: bool,
    pub hide_payloads: bool,
    /// The API is on the same port, so a proxy may be letting the world in.
    pub is_beside_api: bool,
    /// Empty, or with a slash at its start and none at its end.
    pub prefix: String,
}

impl Options {
    /// Whether the pages are at `path`, or below it.
    pub fn overlaps(&self, path: &str) -> bool {
        format!("{}/", self.prefix).starts_with(&format!("{path}/"))
    }
}

struct Dashboard {
    admin: Admin,
    options: Options,
    survey: watch::Receiver<Survey>,
    is_on: bool,
}

/// What a page is made from.
struct View<'a> {
    admin: &'a Admin,
    options: &'a Options,
    params: &'a Params,
    /// Redis's time, in Unix milliseconds.
    now: u64,
}

/// Answers whatever path no other route does.
pub(super) fn routes(
    address: SocketAddr,
    admin: Admin,
    options: Options,
    survey: watch::Receiver<Survey>,
) -> Router {
    let is_on = address.ip().to_canonical().is_loopback() || options.password.is_some();
    match is_on {
        true => tracing::info!("the dashboard is at http://{address}{}/", options.prefix),
        false => tracing::info!("{}", guard::OFF),
    }
    if is_on && options.is_beside_api && options.password.is_none() {
        tracing::warn!(
            "the dashboard has no password, so a proxy in front of this port must pass on only /api/v1"
        );
    }
    Router::new().fallback(answer).with_state(Arc::new(Dashboard { admin, options, survey, is_on }))
}

async fn answer(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(peer): Extension<Arc<Peer>>,
    (method, uri, version, headers): (Method, Uri, Version, HeaderMap),
    body: Bytes,
) -> Response {
    let prefix = &dashboard.options.prefix;
    let name = match uri.path().strip_prefix(prefix) {
        Some("") => return Redirect::temporary(&format!("{prefix}/")).into_response(),
        rest => rest.and_then(|rest| rest.strip_prefix('/')).filter(|name| !name.contains('/')),
    };
    let Some(name) = name else {
        return (StatusCode::NOT_FOUND, "There is no such page.\n").into_response();
    };
    let mut response = match (guard::admit(&dashboard, (&method, version), &headers), method, name)
    {
        (Err(refusal), ..) => refusal.into_response(),
        (Ok(user), Method::POST, "act") => {
            actions::answer(dashboard, Params::parse(&body), (peer.address, user)).await
        }
        (Ok(_), Method::GET | Method::HEAD, _) => match ASSETS.iter().find(|asset| asset.0 == name)
        {
            Some((_, kind, content)) => ([(CONTENT_TYPE, *kind)], *content).into_response(),
            None => {
                dashboard
                    .show(name, &Params::parse(uri.query().unwrap_or_default().as_bytes()))
                    .await
            }
        },
        _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    };
    guard::harden(response.headers_mut());
    response
}

impl Dashboard {
    async fn show(&self, name: &str, params: &Params) -> Response {
        let page = tokio::time::timeout(PAGE_PATIENCE, self.page(name, params)).await;
        let silent = |_| Err(Error::new(crate::ErrorKind::Unavailable, "Redis is not answering"));
        frame::render(
            page.unwrap_or_else(silent).unwrap_or_else(|error| Page::failure(&error)),
            params,
            &self.options,
        )
    }

    async fn page(&self, name: &str, params: &Params) -> Result<Page> {
        let mut view = View { admin: &self.admin, options: &self.options, params, now: 0 };
        if name == "redis" {
            let near_misses = self.survey.borrow().near_misses.clone();
            return Ok(pages::redis(&view, &near_misses).await);
        }
        view.now =
            self.admin.now().await?.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
                as u64;
        match name {
            "" => pages::overview(&view).await,
            "queue" => pages::queue(&view).await,
            "jobs" => pages::jobs(&view).await,
            "job" => pages::job(&view).await,
            "find" => pages::find(&view).await,
            "dead" => pages::dead(&view).await,
            "failures" => pages::failures(&view).await,
            "stats" => pages::stats(&view).await,
            "add" => Ok(job_forms::form(&self.options, "add_job", params, None)),
            "edit" => job_forms::edit_page(&view).await,
            "keys" => pages::keys(&view).await,
            "key" => pages::key(&view).await,
            "batches" => pages::batches(&view).await,
            "workers" => pages::workers(&view).await,
            "schedule" => pages::schedule(&view).await,
            "schedules" => pages::schedules(&view).await,
            _ => Ok(Page::missing(
                "There is no such page",
                "The links above lead to all that there are.",
            )),
        }
    }
}
