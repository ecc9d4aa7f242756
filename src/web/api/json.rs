//! JSON in requests and replies.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::problem::{PATIENCE, Problem, Reply};
use super::state::Api;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A body this small takes no room from the others, so a few large ones cannot hold it up.
const SMALL: u64 = 16 << 10;

/// A reply.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let body = serde_json::to_vec(&self.0).expect("replies hold only valid JSON");
        let mut response = Response::new(body.into());
        for (name, value) in
            const { [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")] }
        {
            response.headers_mut().insert(name, axum::http::HeaderValue::from_static(value));
        }
        response
    }
}

/// A request's body. It is JSON whatever its `Content-Type` says, since `curl -d` says otherwise.
pub(super) struct Body {
    bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Api>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Reply<Self> {
        let too_large = || {
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than {} bytes", api.max_body),
            )
        };
        if request.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body without a Content-Encoding",
            ));
        }
        let size = request.body().size_hint().upper().unwrap_or(api.max_body as u64);
        if size > api.max_body as u64 {
            return Err(too_large());
        }
        let mut room = None;
        if size > SMALL {
            let taken =
                timeout(PATIENCE, api.body_bytes.clone().acquire_many_owned(size as u32)).await;
            room =
                Some(taken.ok().and_then(Result::ok).ok_or_else(|| {
                    Problem::unavailable("too many large requests are in progress")
                })?);
        }
        match timeout(READ_TIMEOUT, Limited::new(request.into_body(), api.max_body).collect()).await
        {
            Ok(Ok(body)) => Ok(Self { bytes: body.to_bytes(), _room: room }),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(Problem::invalid("body", error)),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive within 30 seconds",
            )),
        }
    }
}

impl Body {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Reply<T> {
        let bytes = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let text =
            str::from_utf8(bytes).map_err(|_| Problem::invalid("body", "is not valid UTF-8"))?;
        if !text.trim_start().starts_with('{') {
            return Err(Problem::invalid("body", "must be a JSON object"));
        }
        // Keeping track of the path is slow, so only a body that has failed is read that way.
        serde_json::from_str(text).map_err(|error| {
            let traced = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_str(text),
            );
            Problem::invalid(
                &traced.err().map_or("body".to_owned(), |traced| field_of(&traced, "body")),
                error,
            )
        })
    }
}

/// The member that an error is about, or else `whole`.
pub(super) fn field_of(
    error: &serde_path_to_error::Error<impl std::fmt::Display>,
    whole: &str,
) -> String {
    let (path, message) = (error.path().to_string(), error.inner().to_string());
    let named = ["missing field `", "duplicate field `"]
        .iter()
        .find_map(|start| message.strip_prefix(start)?.split('`').next());
    match (path.trim_end_matches(['.', '?']), named) {
        ("", name) => name.unwrap_or(whole).to_owned(),
        (path, Some(name)) => format!("{path}.{name}"),
        (path, None) => path.to_owned(),
    }
}

/// Tells a member that is `null` from one that is missing.
pub(super) fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
