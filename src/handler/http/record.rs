//! The record of a job's key, as an http handler uses it.

use crate::handler::Context;
use crate::job::key_record::KeyRecord;
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;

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
