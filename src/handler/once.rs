//! `at_most_once`. A run notes its start in Redis before the handler gets the job, and the note stays until the job
//! ends or that run asks for another. So however a job comes back to the queue, the next run can tell whether one was cut off.

use super::attempt::Attempt;
use crate::error::Result;
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;
use crate::store::workers::lease::{Note, Noted};

async fn write(attempt: &Attempt, value: Option<&[u8]>) -> Result<Noted> {
    let Attempt { source, job, fence, .. } = attempt;
    if source.notes_in_memory.is_some() {
        return Ok(Noted::Saved);
    }
    let note = (Note::Started, job.origin);
    Store::patiently(|| {
        source.store.write_note(&source.queue, (&source.worker, *fence), note, value)
    })
    .await
}

/// The handler may get the job only if this succeeds.
pub(super) async fn note_start(attempt: &Attempt) -> Result<(), Failure> {
    match write(attempt, Some(fastrand::u64(..).to_string().as_bytes())).await {
        Ok(Noted::Saved) => Ok(()),
        Ok(Noted::Taken) => Err(Failure::new(
            FailureKind::CutOff,
            "a run was cut off by a crash or a shutdown, and at_most_once forbids another",
        )),
        Ok(Noted::Lost) => {
            Err(Failure::new(FailureKind::Interrupted, "this worker has lost the job"))
        }
        Err(error) => Err(Failure::new(FailureKind::Declined, error)),
    }
}

/// Deletes the note if the run has ended by itself in a way that calls for another.
pub(super) async fn note_end(attempt: &Attempt, kind: FailureKind, is_pool: bool) {
    use FailureKind::{
        Again, Continued, DisableKey, NoRoom, PutBack, Retry, RetryIn, Snooze, Suspended, Throttle,
        WorkerFault,
    };
    let goes_on = match kind {
        Suspended | Continued { .. } | Again(_) | PutBack(_) => true,
        Retry | RetryIn(_) | Snooze(_) | Throttle(..) | DisableKey | NoRoom => {
            !attempt.stop.is_cancelled()
        }
        // A pool's program may have had the job when it broke the protocol.
        WorkerFault { .. } => !is_pool,
        _ => false,
    };
    if goes_on {
        _ = write(attempt, None).await;
    }
}
