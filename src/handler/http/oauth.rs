//! OAuth 2 client credentials: one token for a worker, renewed before it expires.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::body::{Fields, Scalar};
use super::reply::Flaw;
use super::template::Template;
use super::url::percent_encoded;
use super::{Fault, transport};
use crate::format::json;
use crate::format::number::parse_decimal;
use crate::format::time::MAX_DURATION;
use crate::job::verdict::{Failure, FailureKind, Upstream};
use crate::redact::{Rotation, hide};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 64 << 10;
/// A token is renewed this long before it expires, or halfway through a shorter life.
const EARLY: Duration = Duration::from_mins(1);
/// For a server that does not say.
const DEFAULT_LIFE: Duration = Duration::from_hours(1);
/// The server is asked no more often while it fails, or while the API refuses its tokens.
const PAUSE: Duration = Duration::from_secs(5);
const SNOOZE_IF_REFUSED: Duration = Duration::from_secs(30);

/// Handlers with the same settings share their token.
static SOURCES: Mutex<Vec<(String, Arc<TokenSource>)>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OauthSpec {
    /// Where tokens come from.
    token_url: Template,
    client_id: Template,
    client_secret: Option<Template>,
    /// The scopes, with spaces between them.
    scope: Option<Template>,
    /// More fields of the token request, such as `audience` or `resource`.
    #[serde(default)]
    params: Fields,
    /// Where the client's id and secret go.
    #[serde(default)]
    client_auth: ClientAuth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ClientAuth {
    #[default]
    Basic,
    Body,
}

pub(super) struct TokenSource {
    spec: OauthSpec,
    url: Url,
    client: Client,
    state: Mutex<State>,
    /// Held while the server is asked.
    asking: tokio::sync::Mutex<Rotation>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    /// Why the last request failed, and when.
    failure: Option<(Failure, Instant)>,
    /// When a token was last given up for a 401.
    refused_at: Option<Instant>,
}

#[derive(Clone)]
struct Token {
    header: HeaderValue,
    renew_at: Instant,
    expires_at: Instant,
}

impl OauthSpec {
    pub fn source(&self, client: Client) -> Result<Arc<TokenSource>, Fault> {
        let url = self.token_url.fixed().and_then(|_| self.token_url.sample_url());
        let url = url.map_err(|why| Fault::at("token_url", why))?;
        self.form().map_err(Fault::new)?;
        if let Some(secret) = self.client_secret.as_ref().filter(|secret| !secret.has_secret()) {
            hide(&secret.fixed().map_err(Fault::new)?);
        }
        let (name, mut sources) =
            (format!("{self:?}"), SOURCES.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, source)) = sources.iter().find(|known| known.0 == name) {
            return Ok(source.clone());
        }
        let (state, asking) = Default::default();
        let source = Arc::new(TokenSource { spec: self.clone(), url, client, state, asking });
        sources.push((name, source.clone()));
        Ok(source)
    }

    /// The fields of the token request, with the client's id and secret among them.
    fn form(&self) -> Result<Vec<(&str, String)>, String> {
        let own = [
            ("client_id", Some(&self.client_id)),
            ("client_secret", self.client_secret.as_ref()),
            ("scope", self.scope.as_ref()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let all = own.chain(self.params.iter().map(|(name, Scalar(value))| (name.as_str(), value)));
        let grant = (!self.params.contains_key("grant_type"))
            .then(|| Ok(("grant_type", "client_credentials".to_owned())));
        grant
            .into_iter()
            .chain(all.map(|(name, value)| Ok((name, percent_encoded(&value.fixed()?)))))
            .collect()
    }
}

impl TokenSource {
    /// The value of `Authorization`. Every failure is a snooze, since none is a job's own.
    pub async fn header(self: &Arc<Self>) -> Result<HeaderValue, Failure> {
        match self.usable() {
            Some(token) if Instant::now() < token.renew_at => Ok(token.header),
            Some(token) => {
                // Jobs go on with the old token meanwhile.
                if self.asking.try_lock().is_ok() && self.recent_failure().is_none() {
                    tokio::spawn(self.clone().renew());
                }
                Ok(token.header)
            }
            // In a task of its own, so that a job which is stopped does not waste the request.
            None => tokio::spawn(self.clone().renew()).await?,
        }
    }

    /// The API has answered 401 to this header. Gives whether another may be had.
    pub fn refuse(&self, header: &HeaderValue) -> bool {
        let mut state = self.state();
        if state.token.as_ref().is_none_or(|token| token.header != header) {
            return true;
        }
        let may_renew = state.refused_at.is_none_or(|at| at.elapsed() > PAUSE);
        if may_renew {
            (state.token, state.refused_at) = (None, Some(Instant::now()));
        }
        may_renew
    }

    async fn renew(self: Arc<Self>) -> Result<HeaderValue, Failure> {
        let mut hidden = self.asking.lock().await;
        if let Some(token) = self.usable().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.header);
        }
        self.recent_failure().map_or(Ok(()), Err)?;
        match self.ask(&mut hidden).await {
            Ok(token) => Ok(self.state().token.insert(token).header.clone()),
            Err(failure) => {
                tracing::error!("{failure}");
                Err(self.state().failure.insert((failure, Instant::now())).0.clone())
            }
        }
    }

    async fn ask(&self, hidden: &mut Rotation) -> Result<Token, Failure> {
        let fail = |wait, why: &dyn std::fmt::Display| {
            Failure::new(
                FailureKind::Throttle(wait, Upstream::Handler),
                format!("cannot get an OAuth token: {why}"),
            )
        };
        let mut form = self.spec.form().map_err(|why| fail(PAUSE, &why))?;
        let mut request = self.client.post(self.url.clone()).timeout(REQUEST_TIMEOUT);
        if self.spec.client_auth == ClientAuth::Basic && self.spec.client_secret.is_some() {
            let mut login =
                form.extract_if(.., |(name, _)| matches!(*name, "client_id" | "client_secret"));
            request = request.basic_auth(
                login.next().unwrap_or_default().1,
                login.next().map(|secret| secret.1),
            );
        }
        let form = Vec::from_iter(
            form.iter().map(|(name, value)| format!("{}={value}", percent_encoded(name))),
        );
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .body(form.join("&"));
        let (request, sent_at) =
            (request.build().map_err(|error| fail(PAUSE, &error.without_url()))?, Instant::now());
        let reply = transport::send(&self.client, request, MAX_REPLY, &CancellationToken::new())
            .await
            .map_err(|why| fail(PAUSE, &why))?;
        if !reply.status.is_success() || matches!(reply.flaw, Some(Flaw::Broken(_))) {
            let usual = if reply.status.is_client_error() { SNOOZE_IF_REFUSED } else { PAUSE };
            return Err(fail(reply.retry_after.unwrap_or(usual).max(PAUSE), &reply.describe()));
        }
        // This body is never quoted, since it may hold the token in some other form.
        let member =
            |name| reply.json().and_then(|body| json::member(body, name)).and_then(json::scalar);
        let token = member("access_token").filter(|token| !token.is_empty());
        let header =
            token.as_ref().and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let header = header.ok_or_else(|| {
            fail(SNOOZE_IF_REFUSED, &"the reply is not JSON with an access_token")
        })?;
        hidden.hide(Vec::from_iter(token));
        let life = member("expires_in")
            .as_deref()
            .and_then(parse_decimal)
            .filter(|seconds| *seconds > 0.0);
        let life = life
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(DEFAULT_LIFE)
            .min(MAX_DURATION);
        Ok(Token {
            header,
            renew_at: sent_at + life - EARLY.min(life / 2),
            expires_at: sent_at + life - EARLY.min(life) / 10,
        })
    }

    fn usable(&self) -> Option<Token> {
        self.state().token.clone().filter(|token| Instant::now() < token.expires_at)
    }

    fn recent_failure(&self) -> Option<Failure> {
        self.state()
            .failure
            .clone()
            .filter(|(_, at)| at.elapsed() < PAUSE)
            .map(|(failure, _)| failure)
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
