//! Sends a request and reads a bounded reply.

use std::error::Error as _;
use std::io::{self, Read};
use std::os::unix::net::UnixDatagram;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION,
};
use reqwest::{Client, Request, Response};
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;

use super::guard::Refused;
use super::reply::{Flaw, Reply};
use super::retry_after;
use crate::format::text::with_causes;
use crate::job::output::without_json_bom;
use crate::job::verdict::{Failure, is_exhaustion};
use crate::redact::redact_text;

/// Compression can make a body slightly larger.
const SLACK: usize = 4096;

pub(super) fn stopped() -> Failure {
    Failure::retry("the API had not given its answer")
}

/// Reads up to `limit` bytes of the body, once it is decompressed. After the status has come, the API has had its
/// say. So trouble with the body is then a flaw of the reply, and so is being told to `stop`.
pub(super) async fn send(
    client: &Client,
    mut request: Request,
    limit: usize,
    stop: &CancellationToken,
) -> Result<Reply, Failure> {
    let explain = |error: reqwest::Error| {
        // A name lookup hides why it failed, so this finds out for itself.
        let lack =
            error.is_connect().then(UnixDatagram::pair).and_then(Result::err).filter(is_exhaustion);
        let error = error.without_url();
        let reason = redact_text(&format!("the request failed: {}", with_causes(&error)));
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        if causes.clone().any(|cause| cause.is::<Refused>()) {
            return Failure::permanent(Refused);
        }
        let mut causes =
            causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).chain(&lack);
        match causes.find(|cause| error.is_connect() && is_exhaustion(cause)) {
            Some(cause) => Failure::cannot_start(Some(cause), reason),
            None => Failure::retry(reason),
        }
    };
    request
        .headers_mut()
        .entry(ACCEPT_ENCODING)
        .or_insert(HeaderValue::from_static("gzip,deflate"));
    let response = stop.run_until_cancelled(client.execute(request)).await.ok_or_else(stopped)?;
    let mut response = response.map_err(explain)?;
    let (headers, mut body) = (std::mem::take(response.headers_mut()), Vec::new());
    let read = stop.run_until_cancelled(read(&mut response, &mut body, limit + SLACK)).await;
    let read = read.unwrap_or(Err(Flaw::Unfinished));
    let decoded = decode(&mut body, &headers, limit);
    let body = without_json_bom(body);
    let flaw = read.and(decoded).and_then(|()| check_end(&body, &headers)).err();
    Ok(Reply {
        url: response.url().clone(),
        status: response.status(),
        location: headers
            .get(LOCATION)
            .and_then(|value| value.to_str().ok())
            .map(|text| text.trim().to_owned()),
        retry_after: retry_after::read(&headers),
        headers,
        body,
        flaw,
        secrets: Vec::new(),
        credentials: Vec::new(),
    })
}

async fn read(response: &mut Response, body: &mut Vec<u8>, limit: usize) -> Result<(), Flaw> {
    let broken =
        |error: reqwest::Error| Flaw::Broken(redact_text(&with_causes(&error.without_url())));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(Flaw::TooLarge);
        }
    }
    Ok(())
}

/// A body without a length ends when its connection closes, so only its content can show that it was cut.
fn check_end(body: &[u8], headers: &HeaderMap) -> Result<(), Flaw> {
    let is_json = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let is_json = is_json.is_some_and(|name| name.to_ascii_lowercase().contains("json"));
    let is_cut = is_json
        && !body.trim_ascii().is_empty()
        && serde_json::from_slice::<IgnoredAny>(body).is_err_and(|error| error.is_eof());
    if is_cut { Err(Flaw::Broken("its JSON ends too early".to_owned())) } else { Ok(()) }
}

/// reqwest would do this, but it stops after the first member of a gzip file.
fn decode(body: &mut Vec<u8>, headers: &HeaderMap, limit: usize) -> Result<(), Flaw> {
    let names =
        headers.get_all(CONTENT_ENCODING).iter().map(|value| value.to_str().unwrap_or_default());
    for name in names.flat_map(|list| list.split(',')).rev() {
        let name = name.trim().to_ascii_lowercase();
        let mut decoder: Box<dyn Read> = match name.as_str() {
            _ if body.is_empty() => continue,
            "gzip" | "x-gzip" => {
                Box::new(MultiGzDecoder::new(io::Cursor::new(std::mem::take(body))))
            }
            "deflate" => Box::new(ZlibDecoder::new(io::Cursor::new(std::mem::take(body)))),
            "br" | "zstd" | "compress" => {
                return Err(Flaw::Broken(format!(
                    "it is encoded as {name}, and only gzip and deflate are read"
                )));
            }
            // Some servers put a charset here.
            _ => continue,
        };
        let decoded = decoder.by_ref().take(limit as u64 + 1).read_to_end(body);
        if decoded.map_err(|error| Flaw::Broken(format!("{name}: {error}")))? > limit {
            break;
        }
    }
    if body.len() > limit { Err(Flaw::TooLarge) } else { Ok(()) }
}
