//! The record of a job's key, as an http handler uses it.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::url::basic_login;
use crate::handler::Context;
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

/// An endpoint may echo what it was sent, and its reply goes into the job's error.
pub(super) fn secrets(record: &KeyRecord) -> Vec<String> {
    let url = record.url.as_deref().and_then(|text| Url::parse(text).ok());
    let mut secrets: Vec<String> = Vec::new();
    if let Some(url) = &url {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let parts = target.split(['/', '?', '&', '=']).chain([target]);
        secrets.extend(parts.filter(|part| part.len() >= MIN_PART).map(Into::into));
        secrets.extend(basic_login(url));
        secrets.extend(
            url.password().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned()),
        );
    }
    for value in record.headers.values() {
        // A token after "Bearer", for example, or one of several cookies.
        let words = value.split([' ', ';', ',']).filter(|word| word.len() >= MIN_PART);
        secrets.extend(words.chain(value.rsplit(' ').next()).chain([&**value]).map(Into::into));
    }
    secrets.extend(record.secrets.iter().map(|secret| secret.trim_start_matches("whsec_").into()));
    secrets
}
