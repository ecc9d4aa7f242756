//! The handler that every worker has for signals.

use std::time::Duration;

use crate::handler::attempt::Attempt;
use crate::handler::context::Context;
use crate::job::signal::value_of;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::MAX_BYTES;
use crate::store::Store;
use crate::store::workflows::signals::Delivery;

pub(in crate::handler) async fn deliver(context: Context) -> Result<Vec<u8>, Failure> {
    let Attempt { source, job, .. } = &*context.attempt;
    let (name, id) = job.signal().ok_or_else(|| Failure::permanent("the job is not a signal"))?;
    let value = value_of(&job.payload).map_err(Failure::permanent)?;
    let deliver = || source.store.deliver_signal(&source.queue, job, value.get());
    let delivery = Store::patiently(deliver).await;
    match delivery.map_err(|error| Failure::new(FailureKind::Declined, error))? {
        Delivery::Delivered => Ok(br#"{"delivered":true}"#.to_vec()),
        Delivery::Duplicate => Ok(br#"{"delivered":true,"duplicate":true}"#.to_vec()),
        Delivery::JobHasEnded => Err(Failure::permanent(format!(
            "the signal {name:?} has reached nobody, because job {id:?} has ended"
        ))),
        Delivery::JobIsUnknown => {
            let wait = Duration::from_millis((job.record.snoozed_ms / 60).clamp(250, 60_000));
            Err(Failure::snooze(
                wait,
                format!("the signal {name:?} waits for a job with the id {id:?}"),
            ))
        }
        Delivery::InboxIsFull => Err(Failure::permanent(format!(
            "job {id:?} has no room for the signal within its limit of {} MiB",
            MAX_BYTES >> 20
        ))),
    }
}
