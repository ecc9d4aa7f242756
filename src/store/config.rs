//! Which Redis to use.

use std::fmt;
use std::time::Duration;

use redis::io::tcp::{TcpSettings, socket2::TcpKeepalive};
use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use crate::error::{Error, Result};

const DEFAULT_URL: &str = "redis://127.0.0.1:6379";
const DEFAULT_PREFIX: &str = "ackline";

/// The address of a Redis, and the prefix of Ackline's keys in it. A URL converts into one.
///
/// ```
/// let redis = ackline::Redis::new("redis://:secret@cache.internal:6379/2").prefix("staging");
/// assert!(!format!("{redis:?}").contains("secret"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Redis {
    url: String,
    pub(super) prefix: String,
}

impl Redis {
    /// The Redis at `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, or `rediss://` for TLS.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), prefix: DEFAULT_PREFIX.to_owned() }
    }

    /// The Redis that `REDIS_URL` names, or else the one on this host.
    pub fn from_env() -> Self {
        let url = std::env::var("REDIS_URL").ok().filter(|url| !url.is_empty());
        url.map_or_else(Self::default, Self::new)
    }

    /// Sets what every key starts with. Default: `ackline`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(super) fn connection_info(&self) -> Result<ConnectionInfo> {
        #[cfg(feature = "tls")]
        choose_tls_provider();
        // The URL may hold a password, so it is not quoted.
        let info = self.url.trim().into_connection_info().map_err(|error| {
            Error::invalid(format!(
                "the Redis URL cannot be used ({error}). Write it as \
                 redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with the password percent-encoded"
            ))
        })?;
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(15));
        let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(keepalive);
        // Replies are read in their RESP2 shapes.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
        Ok(info.set_tcp_settings(tcp).set_redis_settings(settings.set_skip_set_lib_name()))
    }
}

impl Default for Redis {
    fn default() -> Self {
        Self::new(DEFAULT_URL)
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.connection_info().ok().map(|info| info.addr().to_string());
        f.debug_struct("Redis").field("address", &address).field("prefix", &self.prefix).finish()
    }
}

impl From<&str> for Redis {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for Redis {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

/// rustls has to be told which cryptography to use. A choice that the program has made stands.
#[cfg(feature = "tls")]
pub(crate) fn choose_tls_provider() {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs no large C build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
