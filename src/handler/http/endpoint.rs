//! One request of a handler, checked and ready to send.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::AUTHORIZATION;
use reqwest::{Client, Request, StatusCode, Url};
use tokio_util::sync::CancellationToken;

use super::Fault;
use super::guard::Guard;
use super::job_secrets::JobSecrets;
use super::oauth::TokenSource;
use super::reply::{Flaw, Reply};
use super::request::Shape;
use super::rules::{self, Rule, Step, Verdict};
use super::spec::HttpSpec;
use super::template::Scope;
use super::transport::{self, stopped};
use crate::format::json;
use crate::handler::Context;
use crate::job::log::LogLevel;
use crate::job::output::is_json;
use crate::job::verdict::{Failure, Upstream};
use crate::redact::{credentials_in, redact_these};

/// For the requests of a poll handler. An http handler's request has the job's whole timeout.
const POLL_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Rules and paths need the whole JSON, also when little of it is kept.
const MIN_REPLY: usize = 1 << 20;

pub(super) struct Endpoint {
    step: Step,
    upstream: Upstream,
    shape: Shape,
    rules: Vec<Rule>,
    output: Option<String>,
    timeout: Option<Duration>,
    client: Client,
    /// For a URL that is not the config file's own.
    guard: Option<Guard>,
    pub tokens: Option<Arc<TokenSource>>,
    pub uses_record: bool,
}

impl HttpSpec {
    pub(super) fn build(&self, step: Step) -> Result<Endpoint, Fault> {
        let shape = Shape::new(self, step)?;
        match &self.url {
            Some(url) => _ = url.sample_url().map_err(|why| Fault::at("url", why))?,
            None if step.has_ticket() => {}
            None => return Err(Fault::new("url is missing")),
        }
        self.check(step)?;
        let (uses_record, guard) =
            (self.uses_record(), self.has_customers_url().then(|| self.guard()));
        let client = self.connection().client(guard.clone())?;
        let tokens = self.oauth.as_ref().map(|oauth| oauth.source(client.clone())).transpose();
        let last_rules = uses_record.then(Rule::for_webhooks).into_iter().flatten();
        Ok(Endpoint {
            uses_record,
            step,
            upstream: self.upstream(),
            shape,
            rules: self.rules.iter().cloned().chain(last_rules).collect(),
            output: self.output.clone(),
            timeout: self
                .request_timeout
                .map(|span| span.0)
                .or((step != Step::Call).then_some(POLL_REQUEST_TIMEOUT)),
            tokens: tokens.map_err(|fault| fault.under("oauth"))?,
            client,
            guard,
        })
    }

    /// A bare GET of a result that is on another origin, with nothing that says who asks.
    pub(super) fn build_anonymous(&self) -> Result<Endpoint, Fault> {
        let Self { rules, output, request_timeout, .. } = self.clone();
        let bare =
            Self { rules, output, request_timeout, ..Self::default() }.build(Step::Result)?;
        let connection = self.connection().anonymous();
        // A proxy from the variables may itself have a private address.
        let client = connection.client((!connection.follows_variables()).then(|| self.guard()))?;
        Ok(Endpoint { shape: bare.shape.anonymous(), client, guard: Some(self.guard()), ..bare })
    }

    fn guard(&self) -> Guard {
        Guard::new(self.allow.as_deref().unwrap_or_default())
    }
}

impl Endpoint {
    /// `url` is one that the API has given. It takes the place of the request's own.
    pub fn request(&self, scope: &Scope, url: Option<Url>) -> Result<Request, Failure> {
        let patience = self.timeout.into_iter().fold(scope.context.time_left(), Duration::min);
        let builder = self.shape.render(&self.client, scope, url, patience)?;
        let builder = self.timeout.into_iter().fold(builder, reqwest::RequestBuilder::timeout);
        let request = builder.build().map_err(|error| {
            Failure::permanent(format!("cannot build the request: {}", error.without_url()))
        })?;
        self.guard.iter().try_for_each(|it| it.check(request.url())).map_err(Failure::permanent)?;
        Ok(request)
    }

    pub fn has_url(&self) -> bool {
        self.shape.url.is_some()
    }

    pub fn own_url(&self, scope: &Scope) -> Result<Option<Url>, Failure> {
        self.shape.url.as_ref().map(|url| url.url(scope)).transpose()
    }

    /// `secrets` are those that only this job knows. Once `stop` is cancelled, no more is waited for.
    pub async fn send(
        &self,
        request: Request,
        context: &Context,
        (mut secrets, stop): (JobSecrets, &CancellationToken),
    ) -> Result<Reply, Failure> {
        secrets.add_those_of(&request);
        let send = |request| self.send_once(request, context, (&secrets.credentials, stop));
        let reply = match &self.tokens {
            None => send(request).await?,
            Some(tokens) => Box::pin(with_token(request, (tokens, stop), send)).await?,
        };
        // A healthy reply is not given up for a deploy, which runs the job again like any other.
        if reply.flaw == Some(Flaw::Unfinished) && !context.time_left().is_zero() {
            return Err(stopped());
        }
        Ok(Reply { secrets: secrets.hidden, ..reply })
    }

    async fn send_once(
        &self,
        request: Request,
        context: &Context,
        (secrets, stop): (&[String], &CancellationToken),
    ) -> Result<Reply, Failure> {
        let (method, sent_at) = (request.method().clone(), Instant::now());
        let limit = context.attempt.max_output.max(MIN_REPLY);
        let mut parts = vec![request.url().as_str().as_bytes()];
        parts.extend(request.headers().values().map(|value| value.as_bytes()));
        parts.extend(request.body().and_then(reqwest::Body::as_bytes));
        let credentials = credentials_in(&parts, secrets);
        // Boxed, so that the thousands of jobs that are only waiting do not each carry its state.
        let reply = Box::pin(transport::send(&self.client, request, limit, stop)).await;
        // The URL is left out, since it may hold a secret or a part of the payload.
        let what = match self.step {
            Step::Call => "request",
            Step::Submit => "submit",
            Step::Check => "check",
            Step::Result => "result",
            Step::Cancel => "cancel",
        };
        let took = sent_at.elapsed().as_millis();
        let (is_good, answer) = match &reply {
            Ok(reply) => (reply.status.is_success(), reply.status.to_string()),
            Err(failure) => (false, failure.to_string()),
        };
        let level = if is_good { LogLevel::Info } else { LogLevel::Warn };
        context.attempt.record(level, &format!("{method} {what}, after {took}ms: {answer}"));
        Ok(Reply { credentials, ..reply? })
    }

    pub fn judge(&self, reply: &Reply, context: &Context) -> Verdict {
        rules::judge(&self.rules, (self.step, self.upstream), reply, context.attempt.may_have_run)
    }

    pub fn output(&self, mut reply: Reply, context: &Context) -> Result<Vec<u8>, Failure> {
        if let Some(flaw) = &reply.flaw {
            return Ok(context.attempt.without_output(flaw));
        }
        let output = match &self.output {
            Some(path) => member(&reply, path)?,
            None => std::mem::take(&mut reply.body),
        };
        if reply.credentials.is_empty() {
            return Ok(output);
        }
        let clean = redact_these(output.clone(), &reply.credentials);
        let is_redacted = clean != output;
        if is_redacted && is_json(&output) && !is_json(&clean) {
            let why = "the reply echoes a credential, and would not be JSON without it";
            return Ok(context.attempt.without_output(why));
        }
        context.attempt.output_marks().is_redacted = is_redacted;
        Ok(clean)
    }
}

/// A token can be revoked before it expires, so a 401 gets one more try with a new one.
async fn with_token<F: Future<Output = Result<Reply, Failure>>>(
    mut request: Request,
    (tokens, stop): (&Arc<TokenSource>, &CancellationToken),
    send: impl Fn(Request) -> F,
) -> Result<Reply, Failure> {
    let header = || stop.run_until_cancelled(tokens.header());
    let (again, token) = (request.try_clone(), header().await.ok_or_else(stopped)??);
    request.headers_mut().insert(AUTHORIZATION, token.clone());
    let reply = send(request).await?;
    match again.filter(|_| reply.status == StatusCode::UNAUTHORIZED && tokens.refuse(&token)) {
        Some(mut again) => {
            again.headers_mut().insert(AUTHORIZATION, header().await.ok_or_else(stopped)??);
            send(again).await
        }
        None => Ok(reply),
    }
}

/// The part of a reply's JSON that `output` names.
fn member(reply: &Reply, path: &str) -> Result<Vec<u8>, Failure> {
    let (is_optional, path) = (path.ends_with('?'), path.trim_end_matches('?'));
    let null = || Some(serde_json::value::RawValue::NULL).filter(|_| is_optional);
    match reply.json().and_then(|body| json::member(body, path).or_else(null)) {
        Some(value) => Ok(value.get().into()),
        None if reply.has_no_content() => Ok(b"null".into()),
        None => Err(Failure::permanent(format!(
            "the reply has no {path:?} for the output: {}",
            reply.describe()
        ))),
    }
}
