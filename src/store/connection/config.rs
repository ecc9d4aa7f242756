//! Which Redis to use, and how to prove who we are to it.

use std::fmt;
use std::path::PathBuf;

use super::address::Address;
use super::login::Login;
#[cfg(feature = "tls")]
use super::socket::Tls;
use super::socket::{Endpoint, Role};
use crate::environment::{secret, variable};
use crate::error::Result;
#[cfg(feature = "tls")]
use crate::tls::TlsSettings;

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
    sentinel_user: Option<String>,
    sentinel_password: Option<String>,
    #[cfg(feature = "tls")]
    tls: TlsSettings,
    #[cfg(feature = "tls")]
    server_name: Option<String>,
}

impl Redis {
    /// The Redis at this URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            prefix: DEFAULT_PREFIX.to_owned(),
            password: None,
            password_file: None,
            sentinel_user: None,
            sentinel_password: None,
            #[cfg(feature = "tls")]
            tls: TlsSettings::default(),
            #[cfg(feature = "tls")]
            server_name: None,
        }
    }

    /// The Redis and the prefix that the variables name, as `ackline worker` reads them: `ACKLINE_REDIS` or
    /// `REDIS_URL`, `ACKLINE_PREFIX`, and those for passwords and TLS.
    pub fn from_env() -> Result<Self> {
        let url = variable("ACKLINE_REDIS").or(variable("REDIS_URL"));
        let redis = Self {
            prefix: variable("ACKLINE_PREFIX").unwrap_or(DEFAULT_PREFIX.to_owned()),
            password: secret("ACKLINE_REDIS_PASSWORD"),
            password_file: variable("ACKLINE_REDIS_PASSWORD_FILE").map(Into::into),
            sentinel_user: variable("ACKLINE_SENTINEL_USER"),
            sentinel_password: secret("ACKLINE_SENTINEL_PASSWORD"),
            ..url.map_or_else(Self::default, Self::new)
        };
        #[cfg(feature = "tls")]
        let redis = redis.with_tls_from_env()?;
        Ok(redis)
    }

    #[cfg(feature = "tls")]
    fn with_tls_from_env(self) -> Result<Self> {
        let path = |name| variable(name).map(PathBuf::from);
        let (certificate, key) = (path("ACKLINE_REDIS_CERT_FILE"), path("ACKLINE_REDIS_KEY_FILE"));
        if certificate.is_some() != key.is_some() {
            return Err(crate::Error::invalid(
                "a client certificate needs both ACKLINE_REDIS_CERT_FILE and ACKLINE_REDIS_KEY_FILE",
            ));
        }
        let is_insecure = match variable("ACKLINE_REDIS_INSECURE")
            .map(|it| it.to_lowercase())
            .as_deref()
        {
            Some("true" | "t" | "yes" | "y" | "on" | "1") => true,
            Some("false" | "f" | "no" | "n" | "off" | "0") | None => false,
            Some(_) => {
                return Err(crate::Error::invalid("ACKLINE_REDIS_INSECURE must be true or false"));
            }
        };
        let (authority, identity) = (path("ACKLINE_REDIS_CA_FILE"), certificate.zip(key));
        let server_name = variable("ACKLINE_REDIS_TLS_SERVER_NAME");
        Ok(Self { tls: TlsSettings { authority, identity, is_insecure }, server_name, ..self })
    }

    /// Sets what every key starts with. Default: `ackline`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Uses this password in place of the URL's.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// Takes the password from a file, which may change. Open connections then log in again.
    pub fn password_file(self, path: impl Into<PathBuf>) -> Self {
        Self { password_file: Some(path.into()), ..self }
    }

    /// The ACL user of the Sentinels themselves.
    pub fn sentinel_user(self, user: impl Into<String>) -> Self {
        Self { sentinel_user: Some(user.into()), ..self }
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

    /// Expects this name in every server's certificate, whatever address the server is reached at.
    #[cfg(feature = "tls")]
    pub fn tls_server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// Takes any certificate from the server. The connection is still encrypted, but whoever can
    /// intercept it can read the password and the jobs.
    #[cfg(feature = "tls")]
    pub fn insecure(mut self, is_insecure: bool) -> Self {
        self.tls.is_insecure = is_insecure;
        self
    }

    /// What a user should know of these settings, although they work.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let Ok(address) = Address::parse(&self.url) else { return Vec::new() };
        let mut ignored = address.parameters.ignored.clone();
        if !address.uses_tls() && address.parameters.is_insecure.is_some() {
            ignored.push("the one about certificates, because TLS needs rediss://".to_owned());
        }
        let ignored = ignored.join(", ");
        let ignored = (!ignored.is_empty())
            .then(|| format!("these parameters of the Redis URL are ignored: {ignored}"));
        #[cfg(feature = "tls")]
        if address.uses_tls() && self.tls_settings(&address).is_ok_and(|tls| tls.is_insecure) {
            let unchecked = "Redis's certificate is not checked, so whoever can intercept the connection can read it";
            return ignored.into_iter().chain([unchecked.to_owned()]).collect();
        }
        Vec::from_iter(ignored)
    }

    /// One server, with what the files hold now.
    pub(super) fn server(&self, address: &Address, host: &str) -> Result<Endpoint, String> {
        let given = &address.parameters;
        // A program inherits the URL, also if its password is not the one in use.
        given.password.iter().for_each(|password| crate::redact::hide_password(password));
        let password = self.password.clone().or(given.password.clone());
        let login = Login::new(given.user.clone(), password, self.password_file.clone())?;
        Ok(Endpoint {
            database: given.database.unwrap_or(0),
            role: if address.service.is_some() { Role::Primary } else { Role::Any },
            ..self.endpoint(address, host, login)?
        })
    }

    pub(super) fn sentinel(&self, address: &Address, host: &str) -> Result<Endpoint, String> {
        let login = Login::new(self.sentinel_user.clone(), self.sentinel_password.clone(), None);
        self.endpoint(
            address,
            host,
            login.map_err(|_| "the Sentinels' user needs their password too")?,
        )
    }

    fn endpoint(
        &self,
        address: &Address,
        host: &str,
        login: Option<Login>,
    ) -> Result<Endpoint, String> {
        Ok(Endpoint {
            target: address.target(host).map_err(|error| error.to_string())?,
            ip: None,
            login,
            database: 0,
            role: Role::Any,
            #[cfg(feature = "tls")]
            tls: self.tls(address)?,
        })
    }

    #[cfg(feature = "tls")]
    fn tls(&self, address: &Address) -> Result<Option<Tls>, String> {
        let settings = self.tls_settings(address)?;
        let name = self.server_name.clone().or(address.parameters.server_name.clone());
        if !(address.uses_tls() || settings.has_files() || settings.is_insecure || name.is_some()) {
            return Ok(None);
        }
        let config = settings.client_config()?.into();
        if !address.uses_tls() {
            return Err(
                "TLS settings are given, so the Redis URL must start with rediss".to_owned()
            );
        }
        let name = name.map(TryInto::try_into).transpose();
        Ok(Some(Tls { config, name: name.map_err(|_| "the TLS server name is not a host name")? }))
    }

    /// These settings, with the gaps filled from the URL.
    #[cfg(feature = "tls")]
    fn tls_settings(&self, address: &Address) -> Result<TlsSettings, String> {
        let given = address.parameters.clone();
        if given.key_file.is_some() && given.cert_file.is_none() {
            return Err("the Redis URL names a key file, and no certificate file".to_owned());
        }
        // One file may hold both.
        let identity = given.cert_file.clone().zip(given.key_file.or(given.cert_file));
        Ok(TlsSettings {
            authority: self.tls.authority.clone().or(given.ca_file),
            identity: self.tls.identity.clone().or(identity),
            is_insecure: self.tls.is_insecure
                || address.uses_tls() && given.is_insecure == Some(true),
        })
    }
}

#[cfg(feature = "cli")]
impl Redis {
    pub(crate) fn key_prefix(&self) -> &str {
        &self.prefix
    }

    /// The variables from which [`Redis::from_env`] and the libraries get these settings. One without a value has to be unset.
    pub(crate) fn variables(&self) -> Vec<(&'static str, Option<std::ffi::OsString>)> {
        let text = |value: &Option<String>| value.clone().map(Into::into);
        // A program may change its folder.
        let path = |path: Option<&PathBuf>| Some(std::path::absolute(path?).ok()?.into());
        let identity = self.tls.identity.as_ref();
        vec![
            ("ACKLINE_REDIS", Some(self.url.clone().into())),
            ("ACKLINE_PREFIX", Some(self.prefix.clone().into())),
            ("ACKLINE_REDIS_PASSWORD", text(&self.password)),
            ("ACKLINE_REDIS_PASSWORD_FILE", path(self.password_file.as_ref())),
            ("ACKLINE_SENTINEL_USER", text(&self.sentinel_user)),
            ("ACKLINE_SENTINEL_PASSWORD", text(&self.sentinel_password)),
            ("ACKLINE_REDIS_CA_FILE", path(self.tls.authority.as_ref())),
            ("ACKLINE_REDIS_CERT_FILE", path(identity.map(|files| &files.0))),
            ("ACKLINE_REDIS_KEY_FILE", path(identity.map(|files| &files.1))),
            ("ACKLINE_REDIS_TLS_SERVER_NAME", text(&self.server_name)),
            ("ACKLINE_REDIS_INSECURE", self.tls.is_insecure.then(|| "true".into())),
        ]
    }

    /// Ackline leaves such a line break out, but not every program does.
    pub(crate) fn password_file_ends_in_newline(&self) -> bool {
        let content = self.password_file.as_ref().and_then(|path| std::fs::read(path).ok());
        content.is_some_and(|bytes| bytes.ends_with(b"\n") || bytes.ends_with(b"\r"))
    }

    /// The hosts, the database and whether TLS is on, with no secret.
    pub(crate) fn describe(&self) -> Result<String> {
        let address = Address::parse(&self.url)?;
        let (hosts, database) = (address.describe(), address.parameters.database.unwrap_or(0));
        Ok(format!(
            "{hosts}, database {database}, {} TLS",
            if address.uses_tls() { "with" } else { "without" }
        ))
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

impl From<&Redis> for Redis {
    fn from(redis: &Redis) -> Self {
        redis.clone()
    }
}

impl From<&str> for Redis {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<&String> for Redis {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<String> for Redis {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

#[test]
fn a_parameter_about_certificates_on_a_plain_url_gets_a_warning() {
    let warnings = Redis::new("redis://host?ssl_cert_reqs=required").warnings();
    assert!(warnings[0].contains("TLS needs rediss://"));
}
