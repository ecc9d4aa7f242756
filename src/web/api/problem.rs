//! Errors, as `application/problem+json` (RFC 9457).

use std::fmt::Display;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, ErrorKind};
use crate::format::text::shortened;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";
/// How long a request waits for Redis.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER_SECONDS: &str = "2";
/// An error may quote its input.
const MAX_DETAIL: usize = 1024;

pub(super) type Reply<T = Response> = Result<T, Problem>;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// The HTTP status.
    status: u16,
    /// The status in words.
    title: &'static str,
    /// The cause. Its wording may change.
    detail: String,
    /// The member or parameter that is wrong, such as `jobs[3].delay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// If a request with many jobs failed midway, how many of them were surely added.
    #[serde(skip_serializing_if = "Option::is_none")]
    added: Option<usize>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        let (title, detail) = (
            status.canonical_reason().unwrap_or_default(),
            shortened(&detail.to_string(), MAX_DETAIL),
        );
        Self { status: status.as_u16(), title, detail, field: None, added: None }
    }

    pub fn invalid(field: &str, why: impl Display) -> Self {
        let field = shortened(field, MAX_DETAIL / 4);
        let problem = Self::new(StatusCode::BAD_REQUEST, format_args!("{field}: {why}"));
        Self { field: Some(field), ..problem }
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn is_unavailable(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// The same, for a field that is inside the member `parent`.
    pub fn within(self, parent: impl Display) -> Self {
        let field = self.field.map(|field| format!("{parent}.{field}"));
        Self { detail: format!("{parent}.{}", self.detail), field, ..self }
    }

    /// Names the field, if the input was at fault.
    pub fn about(self, field: &str) -> Self {
        if self.status == StatusCode::BAD_REQUEST {
            Self::invalid(field, self.detail)
        } else {
            self
        }
    }

    pub fn after_adding(self, jobs: usize) -> Self {
        Self { added: Some(jobs), ..self }
    }
}

/// Callers are not told where Redis is, or what it said.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::new(StatusCode::BAD_REQUEST, error),
            ErrorKind::NotFound => Self::not_found(error),
            ErrorKind::Conflict | ErrorKind::Incompatible | ErrorKind::JobFailed => {
                Self::new(StatusCode::CONFLICT, error)
            }
            ErrorKind::Full if error.to_string().contains("max_backlog") => {
                Self::unavailable(error)
            }
            ErrorKind::Full => Self::unavailable("Redis has reached maxmemory"),
            ErrorKind::Unavailable => silence(),
            ErrorKind::Denied | ErrorKind::Other => {
                tracing::warn!("an API request failed: {error}");
                Self::unavailable("Redis refused the request. The server's log says why")
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was made from a status");
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some([(RETRY_AFTER, RETRY_AFTER_SECONDS)])
            }
            _ => None,
        };
        let body = serde_json::to_vec(&self).expect("a problem holds only strings and numbers");
        (status, [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-store")], advice, body)
            .into_response()
    }
}

/// Gives up on a call that Redis does not answer in time.
pub(super) async fn patiently<T, E: Into<Problem>>(
    call: impl Future<Output = Result<T, E>>,
) -> Reply<T> {
    tokio::time::timeout(PATIENCE, call).await.map_err(|_| silence())?.map_err(Into::into)
}

/// For work in many steps, which is finished even if its caller goes away.
pub(super) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = crate::Result<T>> + Send + 'static,
) -> Reply<T> {
    Ok(tokio::spawn(work).await.map_err(|error| Error::other(error.to_string()))??)
}

fn silence() -> Problem {
    Problem::unavailable(
        "Redis is not answering, so whether it took the request is unknown. A job with an id is safe to send again",
    )
}
