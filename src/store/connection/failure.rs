//! Turns Redis's errors into ones that name the cause and the fix.

use redis::{ErrorKind as RedisKind, RedisError};

use crate::error::{Error, ErrorKind};

pub(super) fn dragonfly(address: &str) -> Error {
    let message = format!(
        "the server at {address} is Dragonfly, which refuses keys that a script has not declared. Ackline needs Redis or Valkey"
    );
    Error::new(ErrorKind::Incompatible, message)
}

/// `key` is the key that the failed call was about.
pub(super) fn explain(error: &RedisError, address: &str, key: &str) -> Error {
    let detail = error.detail().unwrap_or_default();
    // An error that passed through a script names the script's hash, which helps nobody.
    let is_hash = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == 40;
    let detail = detail
        .rsplit_once(" script: ")
        .filter(|(_, rest)| is_hash(rest))
        .map_or(detail, |(start, _)| start);
    let (kind, message) = match (error.code(), error.kind()) {
        (Some("NOAUTH"), _) => (
            ErrorKind::Denied,
            format!(
                "Redis at {address} needs a password. Give it in the Redis URL, or in ACKLINE_REDIS_PASSWORD"
            ),
        ),
        (_, RedisKind::AuthenticationFailed) => (
            ErrorKind::Denied,
            format!("Redis at {address} refused the user name or password. {detail}"),
        ),
        (None, _) | (Some("ERR"), _) if detail.contains("permissions") => (
            ErrorKind::Denied,
            format!("the Redis user lacks a permission that Ackline needs: {detail}"),
        ),
        (code, _)
            if code == Some("NOPERM")
                || detail.contains("user executing the script")
                || detail.contains("ACL failure") =>
        {
            (
                ErrorKind::Denied,
                format!("the Redis user lacks a permission that Ackline needs: {detail}"),
            )
        }
        (Some("OOM"), _) => (
            ErrorKind::Full,
            format!(
                "Redis at {address} has reached maxmemory. Let workers drain it, or raise the limit"
            ),
        ),
        (Some("WRONGTYPE"), _) => (
            ErrorKind::Incompatible,
            format!("{key}, or a key that starts with it, holds the wrong type of value"),
        ),
        (
            Some(
                code @ ("LOADING" | "MOVED" | "ASK" | "READONLY" | "MASTERDOWN" | "BUSY"
                | "UNBLOCKED" | "TRYAGAIN" | "CLUSTERDOWN" | "NOREPLICAS" | "MISCONF"),
            ),
            _,
        ) => (
            ErrorKind::Unavailable,
            format!("Redis at {address} is temporarily unavailable: {code} {detail}"),
        ),
        (None, RedisKind::InvalidClientConfig) => {
            (ErrorKind::Invalid, error.detail().map_or(error.to_string(), str::to_owned))
        }
        (None, RedisKind::Io) => {
            (ErrorKind::Unavailable, format!("cannot reach Redis at {address}: {error}"))
        }
        (None, RedisKind::Parse) => (
            ErrorKind::Other,
            format!("{address} does not answer like Redis. Check the port in the Redis URL"),
        ),
        _ if detail.contains("accessing undeclared key") => return dragonfly(address),
        _ if detail.contains("DB index") || detail.contains("SELECT is not allowed") => (
            ErrorKind::Invalid,
            format!(
                "Redis at {address} has no such database. Check the number at the end of the Redis URL"
            ),
        ),
        _ if detail.contains("max number of clients") => (
            ErrorKind::Unavailable,
            format!("Redis at {address} has too many clients. Raise its maxclients, or close some"),
        ),
        _ => (ErrorKind::Other, format!("Redis at {address} answered with an error: {error}")),
    };
    Error::new(kind, message)
}

pub(super) fn misconfigured(why: String) -> RedisError {
    (redis::ErrorKind::InvalidClientConfig, "settings", why).into()
}

pub(super) fn unreachable(why: String) -> RedisError {
    std::io::Error::other(why).into()
}
