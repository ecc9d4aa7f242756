//! What an API has answered.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde_json::value::RawValue;

use crate::format::text::shortened;
use crate::redact::{redact, redact_these};

const EXCERPT: usize = 500;

#[derive(Clone, Debug)]
pub(super) struct Reply {
    /// What was asked, which relative URLs in the reply start from.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub location: Option<String>,
    pub retry_after: Option<Duration>,
    /// It may hold secrets.
    pub body: Vec<u8>,
    /// Why that is not the whole body.
    pub flaw: Option<Flaw>,
    /// Secrets that only its job knows.
    pub secrets: Vec<String>,
    /// The credentials that its job has sent.
    pub credentials: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Flaw {
    TooLarge,
    /// The job was told to stop first.
    Unfinished,
    Broken(String),
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLarge => f.write_str("the reply is too large to read; raise max_output"),
            Self::Unfinished => {
                f.write_str("the reply's body cannot be read: it had not ended by the timeout")
            }
            Self::Broken(why) => write!(f, "the reply's body cannot be read: {why}"),
        }
    }
}

impl Reply {
    /// Whether its status says that it has no body.
    pub fn has_no_content(&self) -> bool {
        matches!(self.status, StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT)
    }

    /// The start of a longer number is JSON too, so only a whole body counts.
    pub fn json(&self) -> Option<&RawValue> {
        serde_json::from_slice(&self.body).ok().filter(|_| self.flaw.is_none())
    }

    /// The status and the start of the body, without secrets.
    pub fn describe(&self) -> String {
        let excerpt = |bytes: &[u8], is_cut| {
            let clean = redact(redact_these(bytes.to_vec(), &self.secrets), is_cut);
            shortened(String::from_utf8_lossy(&clean).trim(), EXCERPT)
        };
        if let Some(location) = self.location.as_ref().filter(|_| self.status.is_redirection()) {
            let target =
                excerpt(location.split(['?', '#']).next().unwrap_or_default().as_bytes(), false);
            return format!(
                "HTTP {}: a redirect to {target}, and redirects are not followed",
                self.status
            );
        }
        let text = match &self.flaw {
            Some(flaw @ (Flaw::Broken(_) | Flaw::Unfinished)) => flaw.to_string(),
            flaw => excerpt(&self.body, flaw.is_some()),
        };
        format!("HTTP {}{}{text}", self.status, if text.is_empty() { "" } else { ": " })
    }
}
