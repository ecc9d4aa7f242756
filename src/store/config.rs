//! Which Redis to use, and how to prove who we are to it.

use std::fmt;
use std::path::PathBuf;

use redis::{ConnectionInfo, ProtocolVersion, RedisConnectionInfo};

use super::address::Address;
use super::socket::Endpoint;
#[cfg(feature = "tls")]
use super::tls::TlsFiles;

const DEFAULT_URL: &str = "redis://127.0.0.1:6379";
const DEFAULT_PREFIX: &str = "ackline";

/// The address of a Redis, and the prefix of Ackline's keys in it. A URL converts into one.
///
/// | URL | |
/// |---|---|
/// | `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]` | One server |
/// | `redis://HOST,HOST` | Some nodes of a cluster. One is enough while it is up. |
/// | `redis+sentinel://[[USER]:PASSWORD@]HOST,HOST/NAME[/DATABASE]` | The primary that these Sentinels name |
/// | `rediss://`, `rediss+sentinel://` | The same over TLS, with the feature `tls` |
/// | `unix:///PATH[?db=DATABASE]` | A Unix socket |
///
/// ```
/// let redis = ackline::Redis::new("redis://:secret@cache.internal:6379/2").prefix("staging");
/// assert!(!format!("{redis:?}").contains("secret"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Redis {
    pub(super) url: String,
    pub(super) prefix: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    sentinel_password: Option<String>,
    #[cfg(feature = "tls")]
    tls: TlsFiles,
}

impl Redis {
    /// The Redis at this URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            prefix: DEFAULT_PREFIX.to_owned(),
            password: None,
            password_file: None,
            sentinel_password: None,
            #[cfg(feature = "tls")]
            tls: TlsFiles::default(),
        }
    }

    /// Sets what every key starts with. Default: `ackline`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Uses this password in place of the URL's.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Takes the password from a file, which is read again whenever a connection fails.
    pub fn password_file(self, path: impl Into<PathBuf>) -> Self {
        Self { password_file: Some(path.into()), ..self }
    }

    /// The password of the Sentinels themselves.
    pub fn sentinel_password(self, password: impl Into<String>) -> Self {
        Self { sentinel_password: Some(password.into()), ..self }
    }

    /// Trusts only the CAs in this PEM file, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.authority = Some(path.into());
        self
    }

    /// Presents the certificate and the private key in these PEM files.
    #[cfg(feature = "tls")]
    pub fn client_certificate(
        mut self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.tls.identity = Some((certificate.into(), key.into()));
        self
    }

    /// One server, with what the files hold now.
    pub(super) fn server(&self, info: ConnectionInfo) -> Result<Endpoint, String> {
        let read = |path| {
            std::fs::read(path)
                .map_err(|error| format!("cannot read {}: {error}", std::path::Path::display(path)))
        };
        let from_file = self.password_file.as_deref().map(read).transpose()?;
        let from_file = from_file.map(|bytes| {
            String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\r', '\n'])
                .to_owned()
        });
        let password = from_file.or(self.password.clone());
        let settings = password
            .into_iter()
            .fold(info.redis_settings().clone(), RedisConnectionInfo::set_password);
        if settings.username().is_some_and(|user| user != "default")
            && settings.password().is_none()
        {
            return Err("the Redis URL names a user, and there is no password for it".to_owned());
        }
        self.endpoint(info, settings)
    }

    pub(super) fn sentinel(&self, info: ConnectionInfo) -> Result<Endpoint, String> {
        self.endpoint(
            info,
            self.sentinel_password
                .iter()
                .fold(RedisConnectionInfo::default(), RedisConnectionInfo::set_password),
        )
    }

    fn endpoint(
        &self,
        info: ConnectionInfo,
        settings: RedisConnectionInfo,
    ) -> Result<Endpoint, String> {
        // Replies are read in their RESP2 shapes.
        let settings = settings.set_protocol(ProtocolVersion::RESP2).set_skip_set_lib_name();
        Ok(Endpoint {
            #[cfg(feature = "tls")]
            tls: match info.addr() {
                redis::ConnectionAddr::TcpTls { insecure: true, .. } => {
                    return Err(
                        "#insecure is not supported. Name the server's CA in a file".to_owned()
                    );
                }
                redis::ConnectionAddr::TcpTls { .. } => Some(self.tls.client_config()?),
                _ if self.tls.are_given() => {
                    self.tls.client_config()?;
                    return Err(
                        "TLS files are given, so the Redis URL must start with rediss".to_owned()
                    );
                }
                _ => None,
            },
            info: info.set_redis_settings(settings),
        })
    }
}

#[cfg(feature = "cli")]
impl Redis {
    pub(crate) fn key_prefix(&self) -> &str {
        &self.prefix
    }
}

impl Default for Redis {
    fn default() -> Self {
        Self::new(DEFAULT_URL)
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = Address::parse(&self.url).ok().map(|address| address.describe());
        f.debug_struct("Redis")
            .field("address", &address)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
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
