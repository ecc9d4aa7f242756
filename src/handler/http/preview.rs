//! The requests that a handler would send for a job, without sending them.

use std::time::{Duration, Instant};

use reqwest::Url;
use serde::Serialize;

use super::endpoint::Endpoint;
use super::poll_spec::PollSpec;
use super::rules::Step;
use super::spec::HttpSpec;
use super::template::Scope;
use crate::handler::{Attempt, Context, QueueContext};
use crate::job::entry::{Entry, LARGEST_VALUE};
use crate::job::key_record::KeyRecord;
use crate::job::name::Queue;
use crate::job::policy::Rules;
use crate::store::Store;
use crate::store::fence::Fence;

const TICKET: &str = "TICKET";

/// It holds secrets.
#[derive(Serialize)]
pub(crate) struct Preview {
    pub step: &'static str,
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Context {
    /// For a job that is only looked at. Nothing connects to `store`.
    pub(crate) fn for_preview(job: Entry, queue: Queue, store: Store, rules: &Rules) -> Self {
        let source = QueueContext {
            queue,
            worker: "preview".into(),
            journals: std::sync::Arc::new(store.clone()),
            store,
            max_payload: LARGEST_VALUE,
            stop_notice: Default::default(),
            notes_in_memory: None,
            only_checks: false,
        };
        let (fence, clock) =
            (Fence { entry: job.origin, deliveries: 1 }, (job.origin.ms, Instant::now()));
        Self { attempt: Attempt::new(job, fence, source.into(), rules, clock).into() }
    }
}

impl Preview {
    fn new(
        step: &'static str,
        endpoint: &Endpoint,
        scope: &Scope,
        url: Option<Url>,
    ) -> Result<Self, String> {
        let request = endpoint.request(scope, url).map_err(|failure| failure.message)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name.to_string(), text(value.as_bytes())));
        let token = endpoint
            .tokens
            .as_ref()
            .map(|_| ("authorization".to_owned(), "Bearer TOKEN".to_owned()));
        Ok(Self {
            step,
            method: request.method().to_string(),
            url: request.url().to_string(),
            headers: headers.chain(token).collect(),
            body: text(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default()),
        })
    }
}

impl HttpSpec {
    pub fn preview(&self, context: &Context) -> Result<Vec<Preview>, String> {
        let endpoint = self.build(Step::Call).map_err(|fault| fault.message)?;
        let record = KeyRecord::new()
            .url("https://customer.example/hook")
            .secret("whsec_c2FtcGxlIHNlY3JldCBvZiBhIHJlY29yZA==");
        let scope = Scope::new(context, None).map_err(|failure| failure.message)?;
        let scope = Scope { record: endpoint.uses_record.then_some(&record), ..scope };
        Ok(vec![Preview::new("request", &endpoint, &scope, None)?])
    }
}

impl PollSpec {
    /// A request whose URL comes from the API is shown with a stand-in on the submit's origin.
    pub fn preview(&self, context: &Context) -> Result<Vec<Preview>, String> {
        let poller = self.build(Duration::MAX).map_err(|fault| fault.message)?;
        let scope = Scope::new(context, Some(TICKET)).map_err(|failure| failure.message)?;
        let own_url =
            |endpoint: &Endpoint| endpoint.own_url(&scope).map_err(|failure| failure.message);
        let submit = own_url(&poller.submit)?;
        let stand_in = |path| submit.as_ref().and_then(|url| url.join(path).ok());
        let check = own_url(&poller.check)?.or(stand_in("/TICKET"));
        let steps = [
            ("submit", Some(&poller.submit), None),
            ("check", Some(&poller.check), check.clone()),
            ("result", poller.fetches_result.then_some(&poller.result), stand_in("/RESULT")),
            ("cancel", poller.cancel.as_ref(), check),
        ];
        let preview = |(step, endpoint, url): (_, Option<&Endpoint>, Option<Url>)| {
            endpoint.map(|endpoint| {
                Preview::new(step, endpoint, &scope, url.filter(|_| !endpoint.has_url()))
            })
        };
        steps.into_iter().filter_map(preview).collect()
    }
}
