//! The routes that find jobs by a filter, and act on all that match.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::{self, Access, Caller, ChangeWithBody, Read};
use super::json::{Body, Json};
use super::lists;
use super::problem::{Problem, Reply, patiently};
use super::state::Api;
use crate::job::name::Queue;
use crate::{BulkAction, BulkProgress, Failures, Filter, JobSummary, States};

const SEARCH_TIME: Duration = Duration::from_millis(250);
const GROUPING_TIME: Duration = Duration::from_secs(3);

/// Declares a struct that starts with the members of a filter. Serde's `flatten` would let unknown ones through.
macro_rules! with_filter {
    ($(#[$meta:meta])* struct $name:ident { $($rest:tt)* }) => {
        $(#[$meta])*
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            /// Only jobs with this text in their payload, id, tags or errors, in any letter case.
            search: Option<String>,
            /// Only jobs with this tag, or with all of these if there are commas between them.
            tag: Option<String>,
            /// Only jobs of this type.
            r#type: Option<String>,
            /// Only jobs with this key.
            key: Option<String>,
            /// Only jobs that were added, failed or ended since this time, or since this long ago, such as `2h`.
            since: Option<String>,
            /// Only jobs that were added by this time, or at least this long ago.
            until: Option<String>,
            /// Only retrying and dead jobs in this group of errors.
            group: Option<String>,
            $($rest)*
        }

        impl $name {
            fn filter(&self) -> Reply<Filter> {
                lists::filter([&self.search, &self.tag, &self.r#type, &self.key, &self.since, &self.until, &self.group])
            }
        }
    };
}

with_filter! {
    #[derive(Deserialize, IntoParams)]
    #[into_params(parameter_in = Query)]
    struct Search {
        /// A state, `all`, or `finished` for all that have ended. The default is `waiting`, and `all` with `search`, `tag`,
        /// `since`, `until` or `group`.
        #[param(pattern = "^(all|waiting|running|scheduled|retrying|held|suspended|dead|succeeded|cancelled|expired|finished)$")]
        state: Option<String>,
        /// The `next` of the page before.
        cursor: Option<String>,
        /// The maximum number to list. The default is 50.
        #[param(minimum = 1, maximum = 1000)]
        limit: Option<usize>,
    }
}

with_filter! {
    #[derive(Deserialize, IntoParams)]
    #[into_params(parameter_in = Query)]
    struct FailureSearch {}
}

with_filter! {
    /// An action, and the jobs that it is for.
    #[derive(Deserialize, ToSchema)]
    #[schema(examples(json!({"action": "cancel", "state": "retrying", "type": "digest", "dry_run": true})))]
    struct Bulk {
        action: BulkAction,
        /// A state, or `finished`. The default is every state that the action is for.
        state: Option<String>,
        /// Only count the jobs, and give the first of them.
        dry_run: Option<bool>,
        /// The `next` of the part before, or the `start` of a dry run.
        cursor: Option<String>,
    }
}

/// A part of a list of jobs.
#[derive(Serialize, ToSchema)]
pub(super) struct Found {
    items: Vec<JobSummary>,
    /// How many jobs were looked at for this page.
    searched: u64,
    /// How many of those were finished jobs whose payloads are not kept, and so could not be searched.
    without_payload: u64,
    /// The cursor for the next page, or `null` at the end.
    next: Option<String>,
}

fn states(given: Option<&str>, default: &str) -> Reply<States> {
    given.unwrap_or(default).parse().map_err(|why| Problem::invalid("state", why))
}

async fn find(api: &Api, queues: &[Queue], query: Search) -> Reply<Json<Found>> {
    let filter = query.filter()?;
    let is_search = filter.0.needs_contents() || query.group.is_some();
    let states = states(query.state.as_deref(), if is_search { "all" } else { "waiting" })?;
    if query.group.is_some()
        && !matches!(
            states,
            States::All | States::Only(crate::State::Dead | crate::State::Retrying)
        )
    {
        return Err(Problem::invalid("group", "only dead and retrying jobs are in groups"));
    }
    let search = api.admin.search_for(
        SEARCH_TIME,
        (queues, states, &filter),
        query.cursor.as_deref(),
        lists::limit(query.limit)?,
    );
    let page = patiently(search).await.map_err(|problem| problem.about("cursor"))?;
    Ok(Json(Found {
        items: page.items,
        searched: page.searched,
        without_payload: page.without_payload,
        next: page.next,
    }))
}

/// List and search jobs
///
/// Needs the scope `read`. A search stops after a short time, so a page can be empty and still have a `next`.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/jobs", tag = "jobs", params(Search), responses((status = 200, description = "A page of jobs.", body = Found)))]
pub(super) async fn list_jobs(
    Access { api, queue, query, .. }: Access<Read, Search>,
) -> Reply<Json<Found>> {
    let queues = patiently(api.admin.queues_named(Some(queue.as_str()))).await?;
    find(&api, &queues, query).await
}

/// Search all queues
///
/// Needs the scope `read`. It goes through the queues that the token is for, one after another.
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", params(Search), responses((status = 200, description = "A page of jobs.", body = Found)))]
pub(super) async fn search_jobs(
    State(api): State<Arc<Api>>,
    caller: Caller,
    request: Parts,
) -> Reply<Json<Found>> {
    caller.check::<Read>()?;
    let query = access::query(&request)?;
    let mut queues = patiently(api.admin.queues_named(None)).await?;
    queues.retain(|queue| caller.grant.has_queue(queue.as_str()));
    find(&api, &queues, query).await
}

/// Group the failures
///
/// Needs the scope `read`. It reads the retrying and dead jobs for up to 3 seconds.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/failures", tag = "jobs", params(FailureSearch), responses((status = 200, description = "The jobs that match, by their errors.", body = Failures)))]
pub(super) async fn list_failures(
    Access { api, queue, query, .. }: Access<Read, FailureSearch>,
) -> Reply<Json<Failures>> {
    patiently(api.admin.failures(queue.as_str(), &query.filter()?, GROUPING_TIME, drop))
        .await
        .map(Json)
}

/// Act on all jobs that match
///
/// Needs the scope `admin`. It works for about half a second, so send it again with `cursor` until `next` is `null`.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/actions", tag = "jobs", request_body = Bulk, responses((status = 200, description = "What this part has done.", body = BulkProgress)))]
pub(super) async fn act_on_jobs(
    Access { api, queue, .. }: Access<ChangeWithBody>,
    body: Body,
) -> Reply<Json<BulkProgress>> {
    let bulk: Bulk = body.parse()?;
    let (filter, states) = (bulk.filter()?, states(bulk.state.as_deref(), "all")?);
    bulk.action.lists(states, &filter.0).map_err(|why| Problem::invalid("state", why))?;
    let part = api.admin.sweep(
        queue.as_str(),
        (bulk.action, bulk.dry_run != Some(true)),
        (states, &filter),
        bulk.cursor.as_deref(),
    );
    patiently(part).await.map(Json).map_err(|problem| problem.about("cursor"))
}
