//! The handlers that call an HTTP API: `http` with one request, and `poll` with a submit and then
//! as many checks as it takes.

mod body;
mod connection;
pub(crate) mod credentials;
mod endpoint;
mod guard;
mod job_secrets;
pub(super) mod json_template;
mod oauth;
mod poll;
mod poll_spec;
mod preview;
mod probe;
mod record;
mod reply;
mod request;
mod retry_after;
mod rules;
pub(crate) mod secret;
pub(crate) mod shapes;
mod sign;
mod spec;
mod task;
pub(super) mod template;
mod transport;
pub(crate) mod url;

use std::sync::Arc;

use self::endpoint::Endpoint;
pub(crate) use self::poll_spec::PollSpec;
pub(crate) use self::preview::Preview;
pub(crate) use self::probe::Probe;
use self::rules::Step;
pub(crate) use self::spec::HttpSpec;
use self::template::Scope;
pub(crate) use self::template::Template;
use self::transport::stopped;
use super::{Context, Handler};
use crate::job::verdict::Failure;

/// What is wrong with a handler's settings, and under which keys.
#[derive(Debug)]
pub(crate) struct Fault {
    pub keys: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn new(message: impl ToString) -> Self {
        Self { keys: Vec::new(), message: message.to_string() }
    }

    pub fn at(key: &str, message: impl ToString) -> Self {
        Self::new(message).under(key)
    }

    pub fn under(mut self, key: &str) -> Self {
        self.keys.insert(0, key.to_owned());
        self
    }
}

impl HttpSpec {
    pub fn handler(&self) -> Result<Handler, Fault> {
        let endpoint = Arc::new(self.build(Step::Call)?);
        Ok(Handler::raw(move |context| {
            let endpoint = endpoint.clone();
            async move { call(&endpoint, &context).await }
        }))
    }
}

async fn call(endpoint: &Endpoint, context: &Context) -> Result<Vec<u8>, Failure> {
    let record = match endpoint.uses_record {
        true => Some(Box::pin(until_cancelled(context, record::read(context))).await?),
        false => None,
    };
    let scope = Scope { record: record.as_ref(), ..Scope::new(context, None)? };
    let request = endpoint.request(&scope, None)?;
    drop(scope);
    let secrets = record.as_ref().map(job_secrets::JobSecrets::of_record).unwrap_or_default();
    let reply = endpoint.send(request, context, (secrets, &context.attempt.stop)).await?;
    endpoint.judge(&reply, context).into_result()?;
    endpoint.output(reply, context)
}

async fn until_cancelled<T>(
    context: &Context,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let result = context.attempt.stop.run_until_cancelled(work).await;
    result.unwrap_or_else(|| Err(stopped()))
}
