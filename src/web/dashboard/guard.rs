//! Who may see the dashboard, and who may act through it.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::{Dashboard, Options};

pub(super) const OFF: &str = "the dashboard is off, because it would be open to the network. Set \
    ACKLINE_DASHBOARD_PASSWORD or --dashboard-password-file to turn it on";
/// A header with any of these in its name comes from a proxy or a tunnel.
const PROXY_WORDS: [&str; 6] =
    ["forwarded", "real-ip", "client-ip", "connecting-ip", "envoy", "original-"];
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) struct Refusal(StatusCode, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED)
            .then_some([(WWW_AUTHENTICATE, r#"Basic realm="Ackline", charset="UTF-8""#)]);
        (self.0, challenge, format!("{}\n", self.1)).into_response()
    }
}

/// Gives the name that the user signed in with, which is any that they like.
pub(super) fn admit(
    Dashboard { options, is_on, .. }: &Dashboard,
    (method, version): (&Method, Version),
    headers: &HeaderMap,
) -> Result<String, Refusal> {
    let require = |holds: bool, why| holds.then_some(()).ok_or(Refusal(StatusCode::FORBIDDEN, why));
    require(*is_on, OFF)?;
    let host = header(headers, HOST.as_str()).unwrap_or_default();
    require(
        is_own_host(host, options),
        "the dashboard does not answer to this host name. Name it with --dashboard-host",
    )?;
    require(
        options.password.is_some() || !is_forwarded(version, headers, host),
        "the dashboard needs a password to be reached through a proxy. Set ACKLINE_DASHBOARD_PASSWORD or --dashboard-password-file",
    )?;
    let user = signed_in(headers, options).ok_or(Refusal(
        StatusCode::UNAUTHORIZED,
        "sign in with any name, and the dashboard's password",
    ))?;
    if !method.is_safe() {
        require(
            is_same_origin(headers, host, options),
            "this request came from another site. If it came through a proxy, have that pass on the browser's Host header with its port, \
             as Host or as X-Forwarded-Host. For nginx, add: proxy_set_header X-Forwarded-Host $http_host;",
        )?;
        require(!options.read_only, "this dashboard is read-only")?;
    }
    Ok(user)
}

pub(super) fn harden(headers: &mut HeaderMap) {
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn host_of(authority: &str) -> Option<String> {
    let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().trim_matches(['[', ']']).to_ascii_lowercase())
}

/// Without a password the dashboard listens only on a loopback address, so a request for any other was passed on.
/// nginx adds no header unless it is told to, and has long spoken HTTP/1.0 to its backends, which no browser does.
fn is_forwarded(version: Version, headers: &HeaderMap, authority: &str) -> bool {
    let is_loopback = |host: String| {
        host == "localhost"
            || host.ends_with(".localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    };
    let is_of_proxy =
        |name: &str| name == "via" || PROXY_WORDS.iter().any(|word| name.contains(word));
    version < Version::HTTP_11
        || headers.keys().any(|name| is_of_proxy(name.as_str()))
        || !host_of(authority).is_some_and(is_loopback)
}

/// Another site can point its own name at this address, and its pages would then be of one origin
/// with these. It cannot do that with an IP address or with `localhost`.
fn is_own_host(authority: &str, options: &Options) -> bool {
    host_of(authority).is_some_and(|host| {
        host == "localhost" || host.parse::<IpAddr>().is_ok() || options.hosts.contains(&host)
    })
}

fn signed_in(headers: &HeaderMap, options: &Options) -> Option<String> {
    let Some(password) = &options.password else { return Some(String::new()) };
    let (scheme, encoded) = header(headers, AUTHORIZATION.as_str())?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, given) = decoded.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    // Digests are compared, so the time that it takes says nothing of the password.
    let password = password.value().ok()?;
    (Sha256::digest(given) == Sha256::digest(&*password))
        .then(|| user.replace(&*password, "[redacted]"))
}

/// Browsers send one of these headers with every POST. Without either, it is not from a web page.
fn is_same_origin(headers: &HeaderMap, host: &str, options: &Options) -> bool {
    match (header(headers, "sec-fetch-site"), header(headers, ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, authority)| {
            // A proxy may have replaced the Host header. A page of another site cannot set the other one.
            let forwarded =
                header(headers, "x-forwarded-host").and_then(|list| list.split(',').next());
            [Some(host), forwarded]
                .into_iter()
                .flatten()
                .any(|own| own.trim().eq_ignore_ascii_case(authority))
                || options.hosts.contains(&authority.to_ascii_lowercase())
        }),
        (None, None) => true,
    }
}
