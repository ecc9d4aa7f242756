//! The handler that every worker has for signals.

use std::time::Duration;

use super::attempt::Attempt;
use super::context::Context;
use crate::job::journal::{MAX_BYTES, MAX_VALUE};
use crate::job::signal::value_of;
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;
use crate::store::workflows::journal::Delivery;

pub(super) async fn deliver(context: Context) -> Result<Vec<u8>, Failure> {
    let Attempt { source, job, .. } = &*context.attempt;
    let (name, id) = job.signal().ok_or_else(|| Failure::permanent("the job is not a signal"))?;
    let value = value_of(&job.payload).map_err(Failure::permanent)?;
    let size = value.get().len();
    if size > MAX_VALUE {
        let error = format!("the signal's payload is {size} bytes, and the limit is {MAX_VALUE}");
        return Err(Failure::permanent(error));
    }
    let deliver =
        || source.store.deliver_signal(&source.queue, (name, id), job.origin, value.get());
    let delivery = Store::patiently(deliver).await;
    match delivery.map_err(|error| Failure::new(FailureKind::Declined, error))? {
        Delivery::Delivered => Ok(br#"{"delivered":true}"#.to_vec()),
        Delivery::JobHasEnded => {
            tracing::warn!(signal = name, job = id, "a signal came after its job had ended");
            Ok(br#"{"delivered":false}"#.to_vec())
        }
        Delivery::JobIsUnknown => {
            let wait = Duration::from_millis((job.record.snoozed_ms / 60).clamp(250, 60_000));
            Err(Failure::snooze(
                wait,
                format!("the signal {name:?} waits for a job with the id {id:?}"),
            ))
        }
        Delivery::JournalIsFull => Err(Failure::permanent(format!(
            "job {id:?} has no room for the signal within its limit of {} MiB",
            MAX_BYTES >> 20
        ))),
    }
}
