//! What a handler knows of its job.

use std::fmt;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::attempt::Attempt;
use super::session;
use crate::error::{Error, Result};
use crate::format::encode::to_json;
use crate::job::log::LogLevel;
use crate::job::new::NewJob;
use crate::job::record::BatchTotals;
use crate::redact::redact_text;
use crate::store::Store;
use crate::store::workers::lease::{Note, Noted};

const MAX_PROGRESS: usize = 4 << 10;
const MAX_CHECKPOINT: usize = 1 << 20;
/// They are all added in one script, so their number and size are bounded.
const MAX_FOLLOW_UPS: usize = 1000;
const MAX_FOLLOW_UP_BYTES: usize = 32 << 20;

/// The job that a handler is running. Clones are cheap.
///
/// ```
/// use ackline::{Context, Failure};
///
/// /// Goes on where it was after a crash or a deploy.
/// async fn export(pages: u32, context: Context) -> Result<(), Failure> {
///     for page in context.checkpoint().await?.unwrap_or(0)..pages {
///         if context.is_cancelled() {
///             return Err(Failure::retry("asked to stop"));
///         }
///         println!("page {page} of {}", context.idempotency_key());
///         context.save_checkpoint(&(page + 1)).await?;
///     }
///     Ok(())
/// }
/// # _ = ackline::Handler::new(export);
/// ```
#[derive(Clone)]
pub struct Context {
    pub(crate) attempt: Arc<Attempt>,
}

impl Context {
    /// The job's id: the one that its producer chose, or else its first entry id.
    pub fn id(&self) -> &str {
        &self.attempt.job.id
    }

    /// The queue that the job came from.
    pub fn queue(&self) -> &str {
        self.attempt.source.queue.as_str()
    }

    /// The job's `type` field.
    pub fn job_type(&self) -> Option<&str> {
        self.attempt.job.job_type.as_deref()
    }

    /// The job's `key` field.
    pub fn key(&self) -> Option<&str> {
        self.attempt.job.key.as_deref()
    }

    /// Which attempt this is, from 1. Crashes, deploys and snoozes do not raise it.
    pub fn attempt(&self) -> u32 {
        self.attempt.job.record.attempts.saturating_add(1)
    }

    /// A key that is the same each time this job runs, and different for every other job. Pass it
    /// to whatever the job changes, since a crash can make a job run again.
    pub fn idempotency_key(&self) -> String {
        let Attempt { source, job, .. } = &*self.attempt;
        let key = source.store.keys.idempotency_key(&source.queue, job.origin);
        let key =
            if job.record.edits == 0 { key } else { format!("{key}-edit{}", job.record.edits) };
        match job.record.generation {
            0 => key,
            generation => format!("{key}-{generation}"),
        }
    }

    /// The payload, unchanged.
    pub fn payload(&self) -> &[u8] {
        &self.attempt.job.payload.bytes
    }

    /// A field that the producer sent beside the payload.
    pub fn metadata(&self, name: &str) -> Option<&str> {
        self.all_metadata().find(|field| field.0 == name).map(|field| field.1)
    }

    /// All the fields that the producer sent beside the payload.
    pub fn all_metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attempt.job.metadata.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The batch that the job is a member of.
    pub fn batch(&self) -> Option<&str> {
        self.attempt.job.batch.as_deref()
    }

    /// For a batch's callback, the batch's name and how its members ended.
    pub fn finished_batch(&self) -> Option<(&str, BatchTotals)> {
        self.attempt.job.after_batch.as_deref().zip(self.attempt.job.record.batch())
    }

    /// Enqueues a job if this one succeeds, in the same step that records the success. So it is
    /// added exactly once, however often this job runs. A run can have 1,000, of 32 MiB in all.
    pub fn follow_up(&self, queue: &str, job: impl Into<NewJob>) -> Result<()> {
        if session::is_in_step() {
            return Err(Error::invalid(
                "a step cannot add a follow-up job, since a later run skips the step. Add it outside",
            ));
        }
        let added = self.attempt.offspring(queue, job.into())?;
        let mut all = self.attempt.follow_ups.lock().unwrap_or_else(PoisonError::into_inner);
        let fields = all.iter().chain([&added]).flat_map(|(_, fields)| fields);
        if all.len() == MAX_FOLLOW_UPS
            || fields.map(|(_, value)| value.len()).sum::<usize>() > MAX_FOLLOW_UP_BYTES
        {
            return Err(Error::invalid(
                "a job can have at most 1000 follow-up jobs, of 32 MiB in all",
            ));
        }
        all.push(added);
        Ok(())
    }

    /// The W3C `traceparent` to pass on: that of the job's span if spans are exported, and else the producer's.
    pub fn traceparent(&self) -> Option<&str> {
        self.attempt.job.traceparent.as_deref()
    }

    /// The W3C `tracestate` that goes with it.
    pub fn tracestate(&self) -> Option<&str> {
        self.attempt.job.tracestate.as_deref()
    }

    /// How long this run has until it times out.
    pub fn time_left(&self) -> Duration {
        self.attempt.deadline.saturating_duration_since(Instant::now())
    }

    /// Whether the handler has been asked to stop. See [`Context::cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.attempt.stop.is_cancelled()
    }

    /// Completes when the handler is asked to stop: the job timed out or was cancelled, the worker is shutting down,
    /// or it has lost the job. The handler's future is dropped `kill_after` later.
    ///
    /// Return an error if the work is unfinished. `Ok` always means that the job succeeded.
    pub async fn cancelled(&self) {
        self.attempt.stop.cancelled().await;
    }

    /// Adds a line to the job's own log, which `ackline job show`, the dashboard and the HTTP API show.
    /// It goes to the worker's log too.
    pub fn log(&self, message: impl fmt::Display) {
        self.log_at(LogLevel::Info, message);
    }

    /// [`Context::log`] at another level.
    pub fn log_at(&self, level: LogLevel, message: impl fmt::Display) {
        let line = redact_text(&message.to_string());
        trace_line(level, &line);
        self.attempt.record(level, &line);
    }

    /// Reports how far the job has got, for `ackline job show`. At most 4 KiB as JSON.
    pub async fn report_progress(&self, progress: &(impl Serialize + Sync + ?Sized)) -> Result<()> {
        self.write_note(Note::Progress, Some(&encode("progress", progress, MAX_PROGRESS)?)).await
    }

    /// Saves a value that the job's next run can read after a crash, a timeout, a deploy or a snooze. An
    /// error that the handler returns by itself clears it. At most 1 MiB as JSON. It fails if the worker has lost the job.
    pub async fn save_checkpoint(&self, value: &(impl Serialize + Sync + ?Sized)) -> Result<()> {
        self.write_note(Note::Checkpoint, Some(&encode("checkpoint", value, MAX_CHECKPOINT)?)).await
    }

    /// Deletes the checkpoint.
    pub async fn clear_checkpoint(&self) -> Result<()> {
        self.write_note(Note::Checkpoint, None).await
    }

    /// The value that was last saved, in this run or an earlier one.
    pub async fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Attempt { source, job, .. } = &*self.attempt;
        let in_memory =
            source.memory().map(|notes| notes.get(&(Note::Checkpoint, job.origin)).cloned());
        let saved = match in_memory {
            Some(saved) => saved,
            None => {
                Store::patiently(|| source.store.read_checkpoint(&source.queue, job.origin)).await?
            }
        };
        saved
            .map(|json| serde_json::from_slice(&json))
            .transpose()
            .map_err(|error| Error::invalid(format!("the checkpoint is not of that type: {error}")))
    }

    async fn write_note(&self, note: Note, value: Option<&[u8]>) -> Result<()> {
        let Attempt { source, job, fence, .. } = &*self.attempt;
        if let Some(mut notes) = source.memory() {
            notes.remove(&(note, job.origin));
            notes.extend(value.map(|value| ((note, job.origin), value.to_vec())));
            return Ok(());
        }
        let write = || {
            source.store.write_note(
                &source.queue,
                (&source.worker, *fence),
                (note, job.origin),
                value,
            )
        };
        match Store::patiently(write).await? {
            Noted::Saved => Ok(()),
            _ => Err(Error::other("this worker no longer holds the job")),
        }
    }
}

/// Writes a line of a handler's to the worker's log.
pub(super) fn trace_line(level: LogLevel, line: &str) {
    match level {
        LogLevel::Debug => tracing::debug!(line, "log"),
        LogLevel::Info => tracing::info!(line, "log"),
        LogLevel::Warn => tracing::warn!(line, "log"),
        LogLevel::Error => tracing::error!(line, "log"),
    }
}

fn encode(what: &str, value: &(impl Serialize + ?Sized), max: usize) -> Result<Vec<u8>> {
    match to_json(value) {
        Ok(json) if json.len() <= max => Ok(json),
        Ok(json) => Err(Error::invalid(format!(
            "the {what} is {} bytes, and the limit is {max}",
            json.len()
        ))),
        Err(error) => Err(Error::invalid(format!("the {what} is not JSON: {error}"))),
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Context");
        fields
            .field("queue", &self.queue())
            .field("id", &self.id())
            .field("attempt", &self.attempt());
        fields.finish_non_exhaustive()
    }
}
