//! The record of a job's key, as an http handler uses it.

use reqwest::Url;

use super::transport::Reply;
use crate::handler::Context;
use crate::handler::redact::redact_these;
use crate::job::key_record::KeyRecord;
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;

/// A shorter part of a URL is more likely a word than a secret.
const MIN_URL_PART: usize = 12;

/// It is read for each job, so that a change applies at once.
pub(super) async fn read(context: &Context) -> Result<KeyRecord, Failure> {
    let source = &context.attempt.source;
    let key =
        context.key().ok_or_else(|| Failure::permanent("the job has no key, and so no record"))?;
    match Store::patiently(|| source.store.read_record(&source.queue, key)).await {
        Ok(Some(record)) => Ok(record),
        Ok(None) => {
            Err(Failure::permanent("the job's key has no record. `ackline key record` stores one"))
        }
        Err(error) => Err(Failure::new(FailureKind::Declined, error)),
    }
}

/// An endpoint may echo what it was sent, and its reply goes into the job's outcome.
pub(super) fn hide_secrets(record: &KeyRecord, reply: &mut Reply) {
    let url = record.url.as_deref().and_then(|text| Url::parse(text).ok());
    let in_url = url.iter().flat_map(|url| {
        let parts = url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '=']));
        parts.filter(|part| part.len() >= MIN_URL_PART).chain(url.password())
    });
    // After "Bearer", for example.
    let tokens = record.headers.values().filter_map(|value| value.rsplit(' ').next());
    let signing = record.secrets.iter().map(|secret| secret.trim_start_matches("whsec_"));
    let secrets: Vec<&str> = tokens.chain(signing).chain(in_url).collect();
    reply.body = redact_these(std::mem::take(&mut reply.body), &secrets);
    let location = reply.location.take().map(|text| redact_these(text.into(), &secrets));
    reply.location = location.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
}
