//! One request as the config file declares it, checked and ready to send.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use reqwest::{Client, Request, Url};
use serde::Deserialize;

use super::Fault;
use super::body::Fields;
use super::guard::{Guard, Range};
use super::json_template::JsonTemplate;
use super::request::Shape;
use super::rules::{self, Rule, Step, Then, Verdict};
use super::sign::Signer;
use super::template::{Scope, Template};
use super::transport::{self, Reply};
use crate::handler::Context;
use crate::handler::redact::redact;
use crate::job::json;
use crate::job::log::LogLevel;
use crate::job::time::Span;
use crate::job::verdict::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the requests of a poll handler. An http handler's request has the job's whole timeout.
const POLL_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Rules and paths need the whole JSON, also when little of it is kept.
const MIN_REPLY: usize = 1 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HttpSpec {
    pub(super) url: Option<Template>,
    pub(super) method: Option<String>,
    pub(super) query: Fields,
    pub(super) headers: Fields,
    pub(super) body: Option<Template>,
    pub(super) json: Option<JsonTemplate>,
    pub(super) form: Option<Fields>,
    pub(super) form_extra: Option<Template>,
    pub(super) headers_extra: Option<Template>,
    pub(super) sign: Option<Signer>,
    pub(super) allow: Option<Vec<Range>>,
    pub(super) rules: Vec<Rule>,
    pub(super) output: Option<String>,
    pub(super) request_timeout: Option<Span>,
    pub(super) connect_timeout: Option<Span>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) http2: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Endpoint {
    step: Step,
    shape: Shape,
    rules: Vec<Rule>,
    output: Option<String>,
    timeout: Option<Duration>,
    client: Client,
    /// For a URL that is a customer's.
    guard: Option<Guard>,
    pub uses_record: bool,
}

impl HttpSpec {
    /// A check is given its `submit`, whose connection settings it shares unless it has its own.
    pub(super) fn build(&self, step: Step, submit: Option<&Self>) -> Result<Endpoint, Fault> {
        let shape = Shape::new(self, step)?;
        self.check_rules(step)?;
        let submit = submit.unwrap_or(self);
        let url = self
            .url
            .as_ref()
            .or(submit.url.as_ref())
            .ok_or_else(|| Fault::new("url is missing"))?;
        let uses_tls = url.sample_url().map_err(|why| Fault::at("url", why))?.scheme() == "https";
        for (key, span) in
            [("request_timeout", self.request_timeout), ("connect_timeout", self.connect_timeout)]
        {
            if span.is_some_and(|span| span.0.is_zero()) {
                return Err(Fault::at(key, "must be more than 0"));
            }
        }
        let (is_customers, uses_record) = (url.is_customers_url(), self.uses_record());
        if step != Step::Call && (is_customers || uses_record) {
            return Err(Fault::new(
                "only an http handler can use a record, or take its whole URL from a job",
            ));
        }
        if self.allow.is_some() && !is_customers {
            return Err(Fault::at("allow", "only a URL from a record or from a job is checked"));
        }
        let guard = is_customers.then(|| Guard::new(self.allow.as_deref().unwrap_or_default()));
        let last_rules = uses_record.then(Rule::for_webhooks).into_iter().flatten();
        Ok(Endpoint {
            uses_record,
            step,
            shape,
            rules: self.rules.iter().cloned().chain(last_rules).collect(),
            output: self.output.clone(),
            timeout: self
                .request_timeout
                .map(|span| span.0)
                .or((step != Step::Call).then_some(POLL_REQUEST_TIMEOUT)),
            client: transport::client(
                self.connect_timeout
                    .or(submit.connect_timeout)
                    .map_or(CONNECT_TIMEOUT, |span| span.0),
                self.ca_file.as_deref().or(submit.ca_file.as_deref()),
                self.http2.or(submit.http2).unwrap_or(false),
                uses_tls,
                guard.clone(),
            )?,
            guard,
        })
    }

    fn uses_record(&self) -> bool {
        let tables = [&self.query, &self.headers].into_iter().chain(&self.form);
        let templates = (self.url.iter().chain(&self.body).chain(&self.headers_extra))
            .chain(tables.flat_map(|table| table.values().map(|scalar| &scalar.0)))
            .chain(self.json.iter().flat_map(JsonTemplate::templates))
            .chain(self.sign.iter().flat_map(|signer| &signer.0));
        templates.flat_map(Template::lookups).any(|lookup| lookup.split().0 == "record")
    }

    fn check_rules(&self, step: Step) -> Result<(), Fault> {
        if step != Step::Check && self.rules.iter().any(|rule| rule.then == Then::Pending) {
            return Err(Fault::at("rules", "only a poll handler's check can be pending"));
        }
        if self.rules.iter().any(|rule| rule.wait.is_some() && rule.then != Then::Snooze) {
            return Err(Fault::at("rules", "wait goes only with then = \"snooze\""));
        }
        match step == Step::Submit && self.output.is_some() {
            true => Err(Fault::at("output", "the output comes from the check; move this there")),
            false => Ok(()),
        }
    }
}

impl Endpoint {
    /// `url` is for a check that has none of its own.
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

    pub async fn send(&self, request: Request, context: &Context) -> Result<Reply, Failure> {
        let (method, sent_at) = (request.method().clone(), Instant::now());
        let limit = context.attempt.max_output.max(MIN_REPLY);
        // Boxed, so that the thousands of jobs that are only waiting do not each carry its state.
        let reply = Box::pin(transport::send(&self.client, request, limit)).await;
        // The URL is left out, since it may hold a secret or a part of the payload.
        let what = match self.step {
            Step::Call => "request",
            Step::Submit => "submit",
            Step::Check => "check",
        };
        let took = sent_at.elapsed().as_millis();
        let (is_good, answer) = match &reply {
            Ok(reply) => (reply.status.is_success(), reply.status.to_string()),
            Err(failure) => (false, failure.to_string()),
        };
        let level = if is_good { LogLevel::Info } else { LogLevel::Warn };
        context.attempt.record(level, &format!("{method} {what}, after {took}ms: {answer}"));
        reply
    }

    pub fn judge(&self, reply: &Reply) -> Verdict {
        rules::judge(&self.rules, self.step, reply)
    }

    pub fn output(&self, reply: Reply) -> Result<Vec<u8>, Failure> {
        let Some(path) = &self.output else {
            return Ok(redact(reply.body, reply.cut));
        };
        match reply.json().and_then(|body| json::member(body, path)) {
            Some(value) => Ok(redact(value.get().into(), false)),
            None if reply.cut => {
                Err(Failure::permanent("the reply is too large to read as JSON; raise max_output"))
            }
            None => Err(Failure::permanent(format!(
                "the reply has no {path:?} for the output: {}",
                reply.describe()
            ))),
        }
    }
}
