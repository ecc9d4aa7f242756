//! The state of one run of a job, which the worker and the handler share.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use futures_util::task::AtomicWaker;
use tokio_util::sync::CancellationToken;

use super::declared::DeclaredTypes;
use super::session::Session;
use super::stop_notice::StopNotice;
use crate::error::Result;
use crate::format::text::shortened;
use crate::job::entry::{Entry, Field};
use crate::job::log::{LogLevel, RunLog};
use crate::job::name::{EntryId, Queue};
use crate::job::new::NewJob;
use crate::job::on_dead;
use crate::job::output::OutputMarks;
use crate::job::policy::Rules;
use crate::job::receipt::Receipt;
use crate::job::verdict::Stop;
use crate::job::workflow::sync::Suspension;
use crate::redact::redact_text;
use crate::store::Store;
use crate::store::fence::Fence;
use crate::store::workers::lease::Note;
use crate::store::workflows::journal::Journals;

const MAX_OUTPUT_ERROR: usize = 1024;

type Notes = HashMap<(Note, EntryId), Vec<u8>>;

pub(crate) struct Attempt {
    pub job: Entry,
    pub fence: Fence,
    pub source: Arc<QueueContext>,
    pub max_output: usize,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub max_attempts: u32,
    pub is_at_most_once: bool,
    /// When it times out.
    pub deadline: Instant,
    /// When its `expires_in` ends.
    pub expires_at: Option<u64>,
    /// No worker has had the job before, so it has no checkpoint.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub is_first_delivery: bool,
    /// An earlier run may have begun the work.
    pub may_have_run: bool,
    pub stop: CancellationToken,
    pub why_stopped: OnceLock<Stop>,
    /// If it times out, that may not be its own doing, so it spends no attempt.
    pub is_blameless: AtomicBool,
    /// A pool's run has work to do that could hold up the engine's thread.
    pub is_heavy: AtomicBool,
    /// For a pool's job, what the program had declared when the run's rules were chosen.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub declared: Option<Arc<DeclaredTypes>>,
    pub output_marks: Mutex<OutputMarks>,
    pub follow_ups: Mutex<Vec<(Queue, Vec<Field>)>>,
    pub log: Mutex<RunLog>,
    /// If its program wants to hear that its end has been recorded.
    pub receipt: Mutex<Option<Arc<Receipt>>>,
    /// The time on Redis's clock, and on this process's.
    pub clock: (u64, Instant),
    /// Made when the handler first acts as a workflow.
    pub session: OnceLock<Box<Session>>,
    /// Wakes the handler's task when its workflow asks for something.
    pub waker: AtomicWaker,
}

/// What all the jobs of one worker on one queue have in common.
pub(crate) struct QueueContext {
    pub queue: Queue,
    pub worker: Arc<str>,
    pub store: Store,
    pub max_payload: usize,
    pub stop_notice: StopNotice,
    /// Stands in for Redis under the test kit.
    pub notes_in_memory: Option<Mutex<Notes>>,
    pub journals: Arc<dyn Journals>,
    /// Workflows are only checked against their journals, and do nothing new.
    pub only_checks: bool,
}

impl Attempt {
    /// `clock` is the time on Redis's clock, and on this process's.
    pub fn new(
        job: Entry,
        fence: Fence,
        source: Arc<QueueContext>,
        rules: &Rules,
        clock: (u64, Instant),
    ) -> Self {
        Self {
            max_output: rules.max_output,
            max_attempts: rules.max_attempts_of(&job),
            is_at_most_once: rules.runs_at_most_once(&job),
            deadline: clock.1 + rules.timeout_of(&job),
            expires_at: rules.expiry_of(&job),
            is_first_delivery: false,
            may_have_run: job.record.has_run(),
            stop: CancellationToken::new(),
            why_stopped: OnceLock::new(),
            is_blameless: false.into(),
            is_heavy: false.into(),
            declared: None,
            output_marks: Mutex::default(),
            follow_ups: Mutex::default(),
            receipt: Mutex::default(),
            log: RunLog::new(job.record.attempts.saturating_add(1), rules.max_log, clock).into(),
            clock,
            session: OnceLock::new(),
            waker: AtomicWaker::new(),
            job,
            fence,
            source,
        }
    }

    pub fn ask_to_stop(&self, why: Stop) {
        _ = self.why_stopped.set(why);
        self.stop.cancel();
    }

    pub fn log(&self) -> MutexGuard<'_, RunLog> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn receipt(&self) -> MutexGuard<'_, Option<Arc<Receipt>>> {
        self.receipt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn output_marks(&self) -> MutexGuard<'_, OutputMarks> {
        self.output_marks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a handler returns if its work is done, and its output cannot be stored.
    pub fn without_output(&self, why: impl fmt::Display) -> Vec<u8> {
        self.output_marks().error =
            Some(shortened(&redact_text(&why.to_string()), MAX_OUTPUT_ERROR));
        b"null".into()
    }

    /// Adds a line to the job's log alone. It must hold no secret.
    pub fn record(&self, level: LogLevel, message: &str) {
        self.log().push(Instant::now(), level, message);
    }

    /// The time on Redis's clock.
    pub fn now(&self) -> u64 {
        self.clock.0 + self.clock.1.elapsed().as_millis() as u64
    }

    /// Checks a job that this one adds, and passes on its trace and its mark of `on_dead`.
    pub fn offspring(&self, queue: &str, job: NewJob) -> Result<(Queue, Vec<Field>)> {
        let Entry { traceparent, tracestate, metadata, on_dead_of, .. } = &self.job;
        let job = job.or_trace(traceparent.as_deref().zip(tracestate.as_deref().or(Some(""))));
        let job = job.or_sentry_trace(metadata);
        let job = on_dead_of.iter().fold(job, |job, queue| job.with(on_dead::MARK, queue.as_str()));
        Ok((Queue::new(queue)?, job.into_fields(self.source.max_payload)?))
    }

    pub(super) fn session(&self) -> &Session {
        self.session.get_or_init(Box::default)
    }

    #[cfg(any(feature = "cli", feature = "testing"))]
    pub fn has_opened_journal(&self) -> bool {
        self.session.get().is_some()
    }

    pub fn take_suspension(&self) -> Suspension {
        self.session.get().and_then(|it| it.state().suspension.take()).unwrap_or_default()
    }

    pub fn take_follow_ups(&self) -> Vec<(Queue, Vec<Field>)> {
        std::mem::take(&mut self.follow_ups.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl QueueContext {
    pub fn memory(&self) -> Option<MutexGuard<'_, Notes>> {
        Some(self.notes_in_memory.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
