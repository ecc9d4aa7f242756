//! The record of a job's key, as an http handler uses it.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::transport::Reply;
use crate::handler::Context;
use crate::handler::redact::redact_these;
use crate::job::key_record::KeyRecord;
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;

/// A shorter part of a URL or a header is more likely a word than a secret.
const MIN_PART: usize = 12;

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
    let mut secrets: Vec<String> = Vec::new();
    if let Some(url) = &url {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let parts = target.split(['/', '?', '&', '=']).chain([target]);
        secrets.extend(parts.filter(|part| part.len() >= MIN_PART).map(Into::into));
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = [url.username(), url.password().unwrap_or_default()].map(decoded);
        secrets.extend(
            login.iter().any(|it| !it.is_empty()).then(|| BASE64_STANDARD.encode(login.join(":"))),
        );
        secrets.extend(url.password().map(decoded));
    }
    for value in record.headers.values() {
        // A token after "Bearer", for example, or one of several cookies.
        let words = value.split([' ', ';', ',']).filter(|word| word.len() >= MIN_PART);
        secrets.extend(words.chain(value.rsplit(' ').next()).chain([&**value]).map(Into::into));
    }
    secrets.extend(record.secrets.iter().map(|secret| secret.trim_start_matches("whsec_").into()));
    // Of two that start alike, the longer has to be tried first.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let secrets = Vec::from_iter(secrets.iter().map(String::as_str));
    reply.body = redact_these(std::mem::take(&mut reply.body), &secrets);
    let location = reply.location.take().map(|text| redact_these(text.into(), &secrets));
    reply.location = location.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
}
