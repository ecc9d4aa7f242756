//! Acting on one job.

use super::Admin;
use super::jobs::unknown_job;
use crate::client::{Client, check_id};
use crate::error::{Error, Result};
use crate::job::entry::{DEDUP_TTL, LARGEST_VALUE, sentry_names};
use crate::job::name::Queue;
use crate::job::new::NewJob;
use crate::job::parent::{PARENT, RESUMED};
use crate::job::priority::read_priority;
use crate::job::replacement::{DEBOUNCE, MAX_WAIT, REPLACE};
use crate::job::state::State;
use crate::store::jobs::control::{Cancellation, Deletion};
use crate::store::jobs::dead::Skipped;
use crate::store::jobs::enqueue::Enqueued;
use crate::store::jobs::inspect::Found;

/// The fields that tie a job to one occasion.
const NOT_COPIED: [&str; 14] = [
    "id",
    "delay",
    "run_at",
    "batch",
    "after_batch",
    "reply_to",
    "traceparent",
    "tracestate",
    PARENT,
    RESUMED,
    DEBOUNCE,
    MAX_WAIT,
    REPLACE,
    DEDUP_TTL,
];

impl Admin {
    /// Cancels a job in any unfinished state. A workflow's children are cancelled with it.
    pub async fn cancel(&self, queue: &str, id: &str) -> Result<Cancellation> {
        check_id(id)?;
        let queue = Queue::new(queue)?;
        let done = self.store.diagnose(&queue, self.store.cancel(&queue, id, false).await).await?;
        self.deliver_messages(&queue).await;
        Ok(done)
    }

    /// Enqueues a signal, unless its job is known to have ended for good.
    #[cfg(feature = "cli")]
    pub(crate) async fn signal(&self, queue: &str, signal: NewJob) -> Result<Enqueued> {
        use crate::job::signal::{JOB, NAME};
        let text =
            |name| String::from_utf8_lossy(signal.field(name).unwrap_or_default()).into_owned();
        let (own_queue, [id, name, own_id]) = (Queue::new(queue)?, [JOB, NAME, "id"].map(text));
        if !own_id.is_empty()
            && let Some(entry_id) =
                self.store.signal_sent(&own_queue, [&id, &name, &own_id]).await?
        {
            return Ok(Enqueued {
                id: entry_id.clone(),
                entry_id,
                duplicate: true,
                durability: None,
            });
        }
        if let Some(Found::Ended(outcome, _)) = self.find(&own_queue, &id).await? {
            return Err(Error::conflict(format!(
                "job {id} has already ended as {}",
                outcome.state
            )));
        }
        Client::on(self.store.clone()).enqueue(queue, signal).await
    }

    /// Runs a scheduled, retrying or dead job now. It fails for a job in any other state.
    pub async fn retry(&self, queue: &str, id: &str) -> Result<()> {
        check_id(id)?;
        if self.store.run_now(&Queue::new(queue)?, id).await? {
            return Ok(());
        }
        match self.preview(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?.state {
            State::Dead => match self.retry_dead(queue, &[id]).await?.skipped.pop() {
                Some(Skipped { reason, .. }) => {
                    Err(Error::conflict(format!("job {id} stays dead: {reason}")))
                }
                None => Ok(()),
            },
            state => Err(Error::conflict(format!(
                "the state of job {id} is {state}, and only a scheduled, retrying or dead job can be run now"
            ))),
        }
    }

    /// Runs a scheduled or retrying job now. It fails for a job in any other state.
    pub async fn run_now(&self, queue: &str, id: &str) -> Result<()> {
        check_id(id)?;
        if self.store.run_now(&Queue::new(queue)?, id).await? {
            return Ok(());
        }
        let state = self.preview(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?.state;
        Err(Error::conflict(format!(
            "the state of job {id} is {state}, and only a scheduled or retrying job can be run now"
        )))
    }

    /// Makes a job that was added with a `delay` or a `run_at` scheduled, without waiting for a worker to do that. It
    /// leaves any other job alone.
    pub async fn schedule_delayed(&self, queue: &str, id: &str) -> Result<()> {
        let name = Queue::new(queue)?;
        match self.find(&name, id).await?.ok_or_else(|| unknown_job(queue, id))? {
            Found::Waiting { entry, .. } => self.store.schedule(&name, entry).await,
            _ => Ok(()),
        }
    }

    /// Changes the priority of an unfinished job, to one from -100 to 100. It holds for the job's later attempts too.
    pub async fn set_priority(&self, queue: &str, id: &str, priority: i8) -> Result<()> {
        check_id(id)?;
        read_priority(&priority.to_string()).map_err(Error::invalid)?;
        if self.store.set_priority(&Queue::new(queue)?, id, priority).await? {
            return Ok(());
        }
        let state = self.preview(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?.state;
        Err(Error::conflict(format!("job {id} has already ended as {state}")))
    }

    /// Adds a copy of a job that has ended, to run now. The copy has an id and an idempotency key of its
    /// own, and is in no batch. It fails unless the job is dead, or its worker
    /// [keeps payloads](crate::Worker::keep_payloads).
    pub async fn rerun(&self, queue: &str, id: &str) -> Result<Enqueued> {
        let job = self.job(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?;
        if !job.state.is_final() {
            return Err(Error::conflict(format!("job {id} has not ended: it is {}", job.state)));
        }
        if job.fields.is_empty() {
            return Err(Error::conflict(format!(
                "the payload of job {id} is not kept. Workers keep payloads with keep_payloads, within max_history"
            )));
        }
        let trace = sentry_names(&job.fields);
        let is_copied = |name: &[u8]| {
            let is_trace = trace.iter().any(|own| name == own.as_bytes());
            !is_trace && !NOT_COPIED.iter().any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
        };
        let mut fields = job.fields;
        fields.retain(|(name, _)| is_copied(name));
        let fields = NewJob::from_fields(fields).into_fields(LARGEST_VALUE);
        let fields = fields.map_err(|error| Error::conflict(error.to_string()))?;
        Client::on(self.store.clone()).add(&Queue::new(queue)?, &[fields], None).await?.only()
    }

    /// Deletes a job and its outcome for good. An unfinished one is cancelled first, so that whoever
    /// waits for it hears. It fails for a running job. A job's id still makes duplicates afterwards.
    pub async fn delete(&self, queue: &str, id: &str) -> Result<()> {
        self.delete_if(queue, id, Deletion::default()).await
    }

    pub(crate) async fn delete_if(&self, queue: &str, id: &str, how: Deletion) -> Result<()> {
        let name = Queue::new(queue)?;
        let found = self.find(&name, id).await?.ok_or_else(|| unknown_job(queue, id))?;
        let Some(origin) = found.origin() else {
            let is_deleted = self.store.delete_ended(&name, id, how).await?;
            return if is_deleted { Ok(()) } else { Err(unknown_job(queue, id)) };
        };
        if how.entry_id.is_some_and(|entry| entry != origin) {
            return Err(unknown_job(queue, id));
        }
        if matches!(found, Found::Dead(_)) {
            self.store.delete_dead(&name, origin).await?;
            self.deliver_messages(&name).await;
            return Ok(());
        }
        let done = self.store.cancel(&name, &origin.to_string(), true).await?;
        self.deliver_messages(&name).await;
        match done {
            Cancellation::Cancelled => Ok(()),
            Cancellation::Stopping => Err(Error::conflict(format!(
                "job {id} is running. Cancel it, and delete it once it has stopped"
            ))),
            _ => Err(Error::conflict(format!(
                "job {id} has just ended. Check its state, and try again"
            ))),
        }
    }
}
