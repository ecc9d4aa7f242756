//! The routes that wait for a job: a long poll, and server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use utoipa::{IntoParams, ToSchema};

use super::access::{Access, ReadJob};
use super::json::Json;
use super::problem::{Problem, Reply, patiently};
use super::seats::Seat;
use crate::client::check_id;
use crate::format::time::Span;
use crate::job::name::EntryId;
use crate::store::jobs::wait::Standing;
use crate::web::server::LONGEST_REPLY;
use crate::{Outcome, State, Status};

const DEFAULT_WAIT: Duration = Duration::from_secs(25);
/// Under the minute after which many proxies give up.
const MAX_WAIT: Duration = Duration::from_secs(55);
const REOPEN_AFTER: Duration = Duration::from_secs(2);
/// The id of the last event. A browser that reconnects sends it back, and is told to stop.
const END: &str = "end";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Wait {
    /// How long to wait: up to `55s`, and `25s` by default.
    #[param(value_type = Option<String>, example = "0s")]
    wait: Option<Span>,
}

/// Where an unfinished job stands.
#[derive(Serialize, ToSchema)]
struct JobStatus {
    id: String,
    state: State,
    /// What its handler last reported.
    #[schema(value_type = Value)]
    progress: Option<Box<RawValue>>,
}

impl JobStatus {
    fn new(id: &str, status: &Status) -> Self {
        let progress =
            status.progress_json.clone().and_then(|json| RawValue::from_string(json).ok());
        Self { id: id.to_owned(), state: status.state, progress }
    }
}

/// A job that is being waited for. Its payload is never read.
enum Job {
    Ended(Box<Outcome>),
    Unfinished(EntryId, Status),
}

impl<Q> Access<ReadJob, Q> {
    /// `origin` is that of the job which an earlier look has found.
    async fn look(&self, origin: Option<EntryId>) -> Reply<Job> {
        let (id, entry) = self.job();
        check_id(id)?;
        match patiently(self.api.client.store.standing(&self.queue, (id, entry.or(origin)), None))
            .await?
        {
            Standing::Ended(outcome) => Ok(Job::Ended(outcome)),
            Standing::Unfinished(origin, status) => Ok(Job::Unfinished(origin, status)),
            Standing::Unknown | Standing::Gone => Err(self.missing().await),
        }
    }
}

/// Wait for a job's outcome
///
/// Needs the scope `read`, or a token for this job. After a 202, ask again.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/jobs/{id}/outcome", tag = "jobs", params(Wait), responses(
    (status = 200, description = "The job has ended, in any way.", body = Outcome),
    (status = 202, description = "It has not ended yet.", body = JobStatus),
))]
pub(super) async fn wait_for_outcome(access: Access<ReadJob, Wait>) -> Reply {
    let wait = access.query.wait.map_or(DEFAULT_WAIT, |span| span.0);
    if wait > MAX_WAIT {
        return Err(Problem::invalid("wait", "must be at most 55s"));
    }
    let mut job = access.look(None).await?;
    if let Job::Unfinished(origin, _) = job
        && !wait.is_zero()
    {
        let _seat = access.api.seats.take(access.caller.job_token.as_ref())?;
        let waiting = access.api.client.wait_on(&access.queue, (access.job().0, Some(origin)));
        let waited = timeout(wait, waiting).await;
        if !access.still_holds() {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "the token has expired, or been removed",
            ));
        }
        job = match waited {
            Ok(Ok(outcome)) => Job::Ended(Box::new(outcome)),
            // A job that is gone gets its 404 here.
            Ok(Err(error)) => return access.look(Some(origin)).await.and(Err(error.into())),
            Err(_) => access.look(Some(origin)).await?,
        };
    }
    Ok(match job {
        Job::Ended(outcome) => Json(access.shown(*outcome)).into_response(),
        Job::Unfinished(_, status) => {
            (StatusCode::ACCEPTED, Json(JobStatus::new(&access.id, &status))).into_response()
        }
    })
}

/// Follow a job
///
/// Needs the scope `read`, or a token for this job. An event `status` holds a JobStatus, at the start and
/// after each change. The last event, `outcome`, holds the Outcome. A stream that ends without one is to be
/// opened again, as a browser does by itself. While Redis is away or the server is at a limit, the stream is empty.
#[utoipa::path(get, path = "/api/v1/queues/{queue}/jobs/{id}/events", tag = "jobs", responses(
    (status = 200, description = "Server-sent events.", content_type = "text/event-stream"),
    (status = 204, description = "`Last-Event-ID` shows that the caller has had the outcome."),
))]
pub(super) async fn follow_job(access: Access<ReadJob>, headers: HeaderMap) -> Reply {
    if headers.get("last-event-id").is_some_and(|id| id == END) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let (first, follower) = match first_event(access).await {
        // A browser opens a stream again after it has ended, and never after a status of failure.
        Err(problem) if problem.is_unavailable() => (
            Event::default()
                .retry(REOPEN_AFTER)
                .comment(problem.detail().replace(['\r', '\n'], " ")),
            None,
        ),
        start => start?,
    };
    let rest = stream::unfold(follower, async |follower| follower?.next().await);
    let events = Sse::new(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::default());
    // Without this header, nginx holds the events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

/// Also gives a follower, unless the job has ended.
async fn first_event(access: Access<ReadJob>) -> Reply<(Event, Option<Follower>)> {
    Ok(match access.look(None).await? {
        Job::Ended(outcome) => (last_event(access.shown(*outcome)), None),
        Job::Unfinished(origin, status) => {
            let follower = Follower::new(access, origin, status)?;
            (follower.status_event(), Some(follower))
        }
    })
}

struct Follower {
    access: Access<ReadJob>,
    status: Status,
    polls: watch::Receiver<Option<Status>>,
    outcome: BoxFuture<'static, crate::Result<Outcome>>,
    started: Instant,
    _seat: Seat,
}

impl Follower {
    fn new(access: Access<ReadJob>, origin: EntryId, status: Status) -> Reply<Self> {
        let (api, queue, id) =
            (access.api.clone(), access.queue.clone(), access.job().0.to_owned());
        Ok(Self {
            _seat: api.seats.take(access.caller.job_token.as_ref())?,
            polls: api.poller.watch(&queue, &origin.to_string()),
            outcome: async move { api.client.wait_on(&queue, (&id, Some(origin))).await }.boxed(),
            status,
            started: Instant::now(),
            access,
        })
    }

    /// Gives the next event, and itself if more can follow.
    async fn next(mut self) -> Option<(Event, Option<Self>)> {
        loop {
            let outcome = tokio::select! {
                outcome = &mut self.outcome => Some(outcome.ok()?),
                polled = self.polls.changed() => polled.ok().map(|()| None)?,
            };
            if !self.access.still_holds() || self.started.elapsed() > LONGEST_REPLY {
                return None;
            }
            if let Some(outcome) = outcome {
                return Some((last_event(self.access.shown(outcome)), None));
            }
            let changed =
                self.polls.borrow_and_update().clone().filter(|status| *status != self.status);
            if let Some(status) = changed {
                self.status = status;
                return Some((self.status_event(), Some(self)));
            }
        }
    }

    fn status_event(&self) -> Event {
        event("status", &JobStatus::new(&self.access.id, &self.status))
    }
}

fn last_event(outcome: Outcome) -> Event {
    event("outcome", &outcome).id(END)
}

fn event(name: &str, data: &impl Serialize) -> Event {
    let json = serde_json::to_string(data).expect("events hold only valid JSON");
    // A line break in JSON is only ever white space, and here it would end the line.
    Event::default().event(name).data(json.replace(['\r', '\n'], " "))
}
