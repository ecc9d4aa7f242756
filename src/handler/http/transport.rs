//! Sends a request and reads a bounded reply.

use std::error::Error as _;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, HeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, Client, Request, StatusCode};

use super::Fault;
use super::guard::{Guard, Refused};
use crate::handler::redact::{margin, redact_text};
use crate::job::text::with_causes;
use crate::job::time::MAX_DURATION;
use crate::job::verdict::{Failure, is_exhaustion};

#[derive(Debug)]
pub(super) struct Reply {
    pub status: StatusCode,
    pub location: Option<String>,
    pub retry_after: Option<Duration>,
    /// It may hold secrets.
    pub body: Vec<u8>,
    /// There was more body than was read.
    pub cut: bool,
}

pub(super) fn client(
    connect_timeout: Duration,
    ca_file: Option<&Path>,
    http2: bool,
    uses_tls: bool,
    guard: Option<Guard>,
) -> Result<Client, Fault> {
    crate::store::choose_tls_provider();
    let mut builder = Client::builder()
        .user_agent(concat!("ackline/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(connect_timeout)
        .tcp_keepalive(Duration::from_secs(15))
        // Shorter than most servers keep a connection, so that few are closed as they are reused.
        .pool_idle_timeout(Duration::from_secs(30));
    if let Some(path) = ca_file {
        builder = builder
            .tls_certs_only(read_certificates(path).map_err(|why| Fault::at("ca_file", why))?);
    } else if !uses_tls {
        // Plain HTTP has to work on a system without CA certificates.
        builder = builder.tls_certs_only([]);
    }
    if let Some(guard) = guard {
        // Thousands of customers must not each keep many connections open.
        builder = builder
            .dns_resolver(guard)
            .pool_max_idle_per_host(2)
            .pool_idle_timeout(Duration::from_secs(5));
    }
    if http2 {
        builder = builder.http2_prior_knowledge();
    }
    builder
        .build()
        .map_err(|error| Fault::new(format!("cannot set up HTTPS: {}", with_causes(&error))))
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    certificates.ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

/// Reads somewhat more than `limit` bytes of the body, and no more.
pub(super) async fn send(
    client: &Client,
    request: Request,
    limit: usize,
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
    let mut response = client.execute(request).await.map_err(explain)?;
    let mut reply = Reply {
        status: response.status(),
        location: header(response.headers(), LOCATION).map(str::to_owned),
        retry_after: retry_after(response.headers()),
        body: Vec::new(),
        cut: false,
    };
    let limit = limit + margin() + 1;
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        reply.body.extend_from_slice(&chunk);
        if reply.body.len() > limit {
            reply.body.truncate(limit);
            reply.cut = true;
            break;
        }
    }
    Ok(reply)
}

fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = header(headers, RETRY_AFTER)?;
    if let Ok(seconds) = value.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok().map(|wait| wait.min(MAX_DURATION));
    }
    // A date is on the server's clock, so it is measured against the server's own Date.
    let now = header(headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let then = httpdate::parse_http_date(value).ok()?;
    Some(
        then.duration_since(now.unwrap_or_else(SystemTime::now))
            .unwrap_or_default()
            .min(MAX_DURATION),
    )
}
