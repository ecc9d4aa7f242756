//! What is stored for one key, for http handlers to use.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

const MAX_SIZE: usize = 16 << 10;
pub(crate) const MAX_SECRETS: usize = 8;
/// These say where a request goes and how long it is.
const FRAMING: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

/// A key's endpoint. Its URL's path and query, its secrets and its headers' values are never shown again.
///
/// ```
/// let record = ackline::KeyRecord::new().url("https://acme.example/hooks").secret("whsec_c2VjcmV0");
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct KeyRecord {
    pub(crate) url: Option<String>,
    /// The newest is first.
    pub(crate) secrets: Vec<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) values: BTreeMap<String, String>,
    /// What a later version has stored.
    #[serde(flatten)]
    pub(crate) unknown: BTreeMap<String, serde_json::Value>,
}

/// What may be shown of a [`KeyRecord`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RecordSummary {
    /// The scheme, host and port of its URL.
    pub origin: Option<String>,
    /// How many signing secrets it has.
    pub secrets: usize,
    /// The names of its headers.
    pub headers: Vec<String>,
    /// Its other values, which are no secrets.
    pub values: BTreeMap<String, String>,
}

/// The bytes of a secret of the Standard Webhooks scheme.
pub(crate) fn signing_key(secret: &str) -> Result<Vec<u8>, &'static str> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    key.filter(|key| !key.is_empty())
        .ok_or("the signing secret must be base64, with or without whsec_ before it")
}

impl KeyRecord {
    /// An empty record.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the URL.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(url.into().trim().to_owned()), ..self }
    }

    /// Adds a signing secret. A request is signed with each, so a receiver can move from one to the next.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        let secret = secret.into().trim().to_owned();
        self.secrets.retain(|known| *known != secret);
        self.secrets.insert(0, secret);
        self
    }

    /// Drops all but the newest so many secrets.
    pub fn keep_secrets(mut self, count: usize) -> Self {
        self.secrets.truncate(count);
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.to_ascii_lowercase(), value.into());
        self
    }

    /// Adds a value that is no secret.
    pub fn value(mut self, name: &str, value: impl Into<String>) -> Self {
        self.values.insert(name.to_owned(), value.into());
        self
    }

    pub(crate) fn summary(&self) -> RecordSummary {
        let url = self.url.as_deref().and_then(|text| url::Url::parse(text).ok());
        RecordSummary {
            origin: url.map(|url| url.origin().ascii_serialization()),
            secrets: self.secrets.len(),
            headers: self.headers.keys().cloned().collect(),
            values: self.values.clone(),
        }
    }

    /// The first member that is not valid, and why. It quotes no value.
    pub(crate) fn fault(&self) -> Option<(&'static str, String)> {
        let is_web = |text: &String| {
            url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        };
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let header_fault = |(name, value): (&String, &String)| match name {
            _ if name.is_empty() || !name.bytes().all(is_token) => {
                Some("a name is not valid".into())
            }
            _ if FRAMING.contains(&&**name) || name.starts_with("ackline-") => {
                Some(format!("a record cannot set {name}"))
            }
            _ if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
                Some(format!("the value of {name} must be printable ASCII"))
            }
            _ => None,
        };
        let size = serde_json::json!(self).to_string().len();
        let faults = [
            (
                "url",
                self.url
                    .as_ref()
                    .filter(|url| !is_web(url))
                    .map(|_| "must be an http or https URL".into()),
            ),
            ("secrets", self.secrets.iter().find_map(|it| signing_key(it).err()).map(Into::into)),
            (
                "secrets",
                (self.secrets.len() > MAX_SECRETS)
                    .then(|| format!("there can be at most {MAX_SECRETS}")),
            ),
            ("headers", self.headers.iter().find_map(header_fault)),
            ("values", (size > MAX_SIZE).then(|| "the record is over the limit of 16 KiB".into())),
        ];
        faults.into_iter().find_map(|(name, why)| Some((name, why?)))
    }
}

impl fmt::Debug for KeyRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().fmt(f)
    }
}
