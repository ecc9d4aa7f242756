//! A job that is about to be enqueued.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Job;
use super::entry::{self, Field, RawEntry};
use super::priority::PRIORITY;
use super::tags::{TAGS, check_tag};
use super::trace_context::SENTRY;
use super::{replacement, signal};
use crate::error::{Error, Result};
use crate::format::encode::{to_json, to_msgpack};
use crate::format::text::quoted;
use crate::format::time::millis;

/// A job to enqueue: the fields of one XADD. They are checked when it is enqueued.
///
/// ```
/// use std::time::Duration;
///
/// let job = ackline::NewJob::raw(r#"{"to":"ada@example.com"}"#)
///     .job_type("welcome")
///     .id("signup-42")
///     .delay(Duration::from_secs(600));
/// assert_eq!(job.field("id"), Some(&b"signup-42"[..]));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct NewJob {
    fields: Vec<Field>,
    /// The first thing that went wrong while building, kept for the enqueue to report.
    fault: Option<String>,
}

impl NewJob {
    /// A typed job, encoded as JSON.
    pub fn new<J: Job + Serialize>(job: &J) -> Self {
        Self::encoded(to_json(job)).job_type(J::TYPE)
    }

    /// A typed job, encoded as MessagePack with named fields.
    pub fn msgpack<J: Job + Serialize>(job: &J) -> Self {
        Self::encoded(to_msgpack(job)).job_type(J::TYPE).with("encoding", "msgpack")
    }

    /// A job whose payload is these bytes.
    pub fn raw(payload: impl Into<Vec<u8>>) -> Self {
        Self::default().with("payload", payload)
    }

    /// A signal for the workflow with this id, to be enqueued on that workflow's queue. It can have
    /// an `id` of its own and a delay, like any job.
    pub fn signal(job_id: &str, name: &str, payload: &(impl Serialize + ?Sized)) -> Self {
        Self::encoded(to_json(payload)).into_signal(job_id, name)
    }

    pub(crate) fn into_signal(self, job_id: &str, name: &str) -> Self {
        match job_id.is_empty() || name.is_empty() {
            true => self.refused("a signal needs a name, and the id of its job".to_owned()),
            false => self.with(signal::NAME, name).with(signal::JOB, job_id),
        }
    }

    fn encoded(payload: Result<Vec<u8>, String>) -> Self {
        payload.map_or_else(|error| Self::default().refused(format!("payload: {error}")), Self::raw)
    }

    /// Sets the type, which picks the handler.
    pub fn job_type(self, name: impl Into<String>) -> Self {
        self.with("type", name.into())
    }

    /// Sets the id. A job with the id of an unfinished or recently successful one is dropped. If that job
    /// has another type or key, the enqueue fails with [`Conflict`](crate::ErrorKind::Conflict).
    pub fn id(self, id: impl Into<String>) -> Self {
        self.with("id", id.into())
    }

    /// Starts the job no earlier than this long after it is enqueued.
    pub fn delay(self, delay: Duration) -> Self {
        self.with_duration("delay", delay)
    }

    /// Starts the job no earlier than this, by Redis's clock.
    pub fn run_at(self, time: SystemTime) -> Self {
        match jiff::Timestamp::try_from(time) {
            Ok(time) => self.with("run_at", time.to_string()),
            Err(error) => self.refused(format!("run_at: {error}")),
        }
    }

    /// Starts no attempt later than this long after the job is enqueued.
    pub fn expires_in(self, life: Duration) -> Self {
        self.with_duration("expires_in", life)
    }

    /// Starts the job once no other with its [id](NewJob::id) has been enqueued for this long. Only the last runs.
    pub fn debounce(self, quiet: Duration) -> Self {
        self.with_duration(replacement::DEBOUNCE, quiet)
    }

    /// With [`NewJob::debounce`], starts the job at most this long after the first that it stands for.
    pub fn max_wait(self, longest: Duration) -> Self {
        self.with_duration(replacement::MAX_WAIT, longest)
    }

    /// Makes the job take the place of one with its [id](NewJob::id) that has not started.
    pub fn replace(self) -> Self {
        self.with(replacement::REPLACE, "true")
    }

    /// Overrides the worker's `dedup_ttl`: for how long after its success the job's [id](NewJob::id) makes
    /// duplicates. With zero, the id is unique only until the job has finished.
    pub fn dedup_ttl(self, ttl: Duration) -> Self {
        self.with_duration(entry::DEDUP_TTL, ttl)
    }

    /// Sets how urgent the job is, from -100 to 100. A higher one starts first, and the default is 0.
    pub fn priority(self, priority: i8) -> Self {
        self.with(PRIORITY, priority.to_string())
    }

    /// Overrides the handler's number of attempts.
    pub fn max_attempts(self, attempts: u32) -> Self {
        self.with("max_attempts", attempts.to_string())
    }

    /// Overrides the handler's wait before the first retry.
    pub fn backoff(self, first: Duration) -> Self {
        self.with_duration(entry::BACKOFF, first)
    }

    /// Overrides the handler's longest wait before a retry.
    pub fn max_backoff(self, longest: Duration) -> Self {
        self.with_duration(entry::MAX_BACKOFF, longest)
    }

    /// Overrides the handler's [`at_most_once`](crate::Policy::at_most_once).
    pub fn at_most_once(self, at_most_once: bool) -> Self {
        self.with(entry::AT_MOST_ONCE, at_most_once.to_string())
    }

    /// Overrides the handler's timeout. `Duration::MAX` sets no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with_duration("timeout", timeout)
    }

    /// Sets the tenant or entity that the job belongs to.
    pub fn key(self, key: impl Into<String>) -> Self {
        self.with("key", key.into())
    }

    /// Adds a tag to find the job by, such as `order:77`. A job can have 10, and they stay with its outcome.
    pub fn tag(self, tag: impl AsRef<str>) -> Self {
        if let Err(why) = check_tag(tag.as_ref()) {
            return self.refused(format!("{TAGS}: a tag {why}"));
        }
        let all = Vec::from_iter(self.field(TAGS).into_iter().chain([tag.as_ref().as_bytes()]))
            .join(&b',');
        self.with(TAGS, all)
    }

    /// Also appends the outcome to this reply stream.
    pub fn reply_to(self, name: impl Into<String>) -> Self {
        self.with("reply_to", name.into())
    }

    /// Makes the job a member of a batch in its queue.
    pub fn batch(self, name: impl Into<String>) -> Self {
        self.with("batch", name.into())
    }

    /// Closes a batch, and makes this job its callback: it runs once all the members that were
    /// enqueued before it have ended.
    pub fn after_batch(self, name: impl Into<String>) -> Self {
        self.with("after_batch", name.into())
    }

    /// Sets the W3C `traceparent` and `tracestate`. The second may be empty.
    pub fn trace(self, traceparent: impl Into<String>, tracestate: impl Into<String>) -> Self {
        self.with("traceparent", traceparent.into()).with("tracestate", tracestate.into())
    }

    /// Sets the trace context, unless the job has one.
    pub(crate) fn or_trace(self, context: Option<(impl Into<String>, impl Into<String>)>) -> Self {
        match context.filter(|_| self.field("traceparent").is_none()) {
            Some((traceparent, tracestate)) => self.trace(traceparent, tracestate),
            None => self,
        }
    }

    /// Continues the trace of Sentry's that is in another job's metadata, unless this job has one.
    pub(crate) fn or_sentry_trace(self, metadata: &[(String, String)]) -> Self {
        // Without a payload, more fields would change what the handler gets.
        if self.field("payload").is_none() || SENTRY.iter().any(|name| self.field(name).is_some()) {
            return self;
        }
        let trace = metadata.iter().filter(|(name, _)| SENTRY.contains(&name.as_str()));
        trace.fold(self, |job, (name, value)| job.with(name, value.as_str()))
    }

    /// Adds a field that the handler can read beside the payload.
    pub fn metadata(self, name: &str, value: impl Into<String>) -> Self {
        if entry::is_reserved(name) {
            return self.refused(format!(
                "{} is reserved, and cannot be metadata",
                quoted(name.as_bytes())
            ));
        }
        self.with(name, value.into())
    }

    /// The value of a field, as XADD will get it.
    pub fn field(&self, name: &str) -> Option<&[u8]> {
        self.fields.iter().find(|field| field.0 == name.as_bytes()).map(|field| &field.1[..])
    }

    pub(crate) fn from_fields(fields: Vec<Field>) -> Self {
        Self { fields, fault: None }
    }

    pub(crate) fn with(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.fields.retain(|field| field.0 != name.as_bytes());
        self.fields.push((name.into(), value.into()));
        self
    }

    fn with_duration(self, name: &str, duration: Duration) -> Self {
        self.with(name, format!("{}ms", millis(duration)))
    }

    pub(crate) fn refused(mut self, fault: String) -> Self {
        self.fault.get_or_insert(fault);
        self
    }

    /// The fields, once they have passed the same checks that a worker makes.
    pub(crate) fn into_fields(mut self, max_payload: usize) -> Result<Vec<Field>> {
        if self.fields.is_empty() {
            self = self.with("payload", "");
        }
        let is_surely_valid = |(name, value): &Field| match &name[..] {
            b"payload" => value.len() <= max_payload,
            b"type" => super::name::label(value).is_ok(),
            _ => false,
        };
        // Most jobs are that simple, and the full check works on a copy.
        if self.fault.is_none() && max_payload >= 1 << 10 && self.fields.iter().all(is_surely_valid)
        {
            return Ok(self.fields);
        }
        let raw = RawEntry { fields: self.fields.clone(), ..RawEntry::default() };
        match self.fault.or_else(|| raw.parse(max_payload).err().map(|invalid| invalid.reason)) {
            Some(fault) => Err(Error::invalid(format!("the job is not valid: {fault}"))),
            None => Ok(self.fields),
        }
    }
}

impl<J: Job + Serialize> From<&J> for NewJob {
    fn from(job: &J) -> Self {
        Self::new(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_of_sentrys_replaces_no_other_and_never_becomes_a_payload() {
        let parent = [("sentry-trace", "a"), ("sentry-baggage", "b"), ("tenant", "c")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let job = NewJob::raw("1").or_sentry_trace(&parent);
        assert_eq!(
            parent.each_ref().map(|it| job.field(&it.0)),
            [Some(&b"a"[..]), Some(b"b"), None]
        );
        for job in
            [NewJob::raw("1").with("sentry-trace", "own"), NewJob::default().with("to", "ada")]
        {
            assert_eq!(job.clone().or_sentry_trace(&parent).fields, job.fields);
        }
    }
}
