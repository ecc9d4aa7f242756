//! A decision about one job.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use crate::format::text::shortened;
use crate::format::time::millis;
use crate::job::entry::{Entry, Field};
use crate::job::log::Excerpt;
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Due, Next};
use crate::job::outcome::Draft;
use crate::job::parent::Parent;
use crate::job::receipt::Receipt;
use crate::job::record::{MAX_EARLIER_ERROR, Record};
use crate::job::state::State;
use crate::job::verdict::Upstream;
use crate::job::workflow::sync::Suspension;
use crate::store::fence::Fence;

/// An output of this size or more is dropped before Redis runs out of memory.
const LARGE_OUTPUT: usize = 1024;
/// What a new child counts for in the size of a call, in bytes.
const CHILD_WEIGHT: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) struct Settlement {
    pub fence: Fence,
    pub(crate) step: Step,
    pub(crate) start: Start,
    /// The bytes that Redis has to take in or copy for it.
    size: usize,
    pub(crate) details: Option<Box<Details>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Without a `ttl`, the queue's applies.
    Succeed {
        ttl: Option<u64>,
        outcome: Vec<u8>,
    },
    Finish {
        ttl: Option<u64>,
        outcome: Vec<u8>,
        state: State,
    },
    Park(Due),
    Seal,
    Suspend,
    HandBack,
}

/// Whether a job counts for rates and breakers (`upstream.lua`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    Ran,
    /// No handler has had it, so it gives back what it was charged.
    Refunded,
    /// It was read directly, and was charged nothing.
    Uncharged,
}

/// What most successes do without. Those that have it spare Redis from reading their entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Details {
    pub origin: Option<EntryId>,
    pub id: Option<String>,
    pub attempts: Option<u32>,
    pub dedup_ttl: Option<u64>,
    /// It is to wait after an earlier run.
    pub is_retrying: bool,
    /// When its `expires_in` ends, if it is to wait.
    pub deadline: Option<u64>,
    pub key: Option<String>,
    pub reply_to: Option<String>,
    pub batch: Option<String>,
    pub after_batch: Option<String>,
    /// Why it disables its key.
    pub reason: Option<String>,
    /// The handler that it throttles, if that is not the whole queue.
    pub handler: Option<String>,
    /// For how long a job that is handed back holds its queue.
    pub hold: Option<u64>,
    pub clears_checkpoint: bool,
    pub parent: Option<String>,
    pub suspension: Option<Box<Suspension>>,
    pub short_outcome: Option<String>,
    pub record: Option<String>,
    pub excuse: Option<(u64, String)>,
    pub follow_ups: Vec<(Queue, Vec<Field>)>,
    pub log: Option<(EntryId, Excerpt)>,
    /// Of a dead job, for `on_dead`.
    pub payload: Option<String>,
    pub receipt: Option<Arc<Receipt>>,
}

impl Settlement {
    pub fn hand_back(fence: Fence) -> Self {
        Self { fence, step: Step::HandBack, start: Start::Ran, size: 0, details: None }
    }

    /// Hands back an entry that no script has seen.
    pub fn unread(fence: Fence) -> Self {
        Self { start: Start::Uncharged, ..Self::hand_back(fence) }
    }

    /// For a job that has not called any upstream.
    pub fn refunded(self) -> Self {
        let start = if self.start == Start::Ran { Start::Refunded } else { self.start };
        Self { start, ..self }
    }

    pub fn expiring_at(mut self, deadline: Option<u64>) -> Self {
        if let Some(details) =
            self.details.as_mut().filter(|_| !matches!(self.step, Step::Succeed { .. }))
        {
            details.deadline = deadline;
        }
        self
    }

    /// `job` is `None` for an entry that is not valid. `entry_size` is in bytes.
    pub fn new(
        fence: Fence,
        next: Next,
        result_ttl: Option<Duration>,
        job: Option<&Entry>,
        entry_size: usize,
    ) -> Self {
        let ttl = result_ttl.map(millis);
        let (step, details) = match (next, job) {
            (Next::HandBack, _) => return Self::hand_back(fence),
            (Next::Hold(hold), _) => {
                let hold = Some(millis(hold)).filter(|hold| *hold > 0);
                let details = Some(Box::new(Details { hold, ..Details::default() }));
                return Self { details, ..Self::hand_back(fence).refunded() };
            }
            (Next::Finish { outcome, record }, Some(job)) if outcome.state == State::Succeeded => {
                return Self::success(fence, (outcome, &record), ttl, job);
            }
            (Next::Finish { outcome, record }, _) => (
                Step::Finish { ttl, outcome: outcome.to_json(), state: outcome.state },
                Details {
                    payload: job
                        .filter(|_| outcome.state == State::Dead)
                        .and_then(|job| job.payload.for_on_dead()),
                    origin: Some(outcome.entry_id).filter(|origin| *origin != fence.entry),
                    id: Some(outcome.id),
                    attempts: Some(outcome.attempts),
                    record: Some(record.to_json()),
                    ..Details::default()
                },
            ),
            (Next::Park { due, record }, _) => {
                let reason = (due == Due::Disable).then(|| {
                    shortened(&record.last_error().unwrap_or_default(), MAX_EARLIER_ERROR)
                });
                (
                    Step::Park(due),
                    Details {
                        record: Some(record.to_json()),
                        reason,
                        is_retrying: record.has_setbacks(),
                        ..Details::default()
                    },
                )
            }
            (Next::Suspend { record }, _) => {
                (Step::Suspend, Details { record: Some(record.to_json()), ..Details::default() })
            }
            (Next::Seal, _) => (Step::Seal, Details::default()),
        };
        let texts = details.record.iter().chain(&details.payload);
        let size = entry_size + texts.map(String::len).sum::<usize>();
        Self { fence, step, start: Start::Ran, size, details: Some(Box::new(details)) }
    }

    fn success(
        fence: Fence,
        (draft, record): (Draft, &Record),
        ttl: Option<u64>,
        job: &Entry,
    ) -> Self {
        let outcome = draft.to_json();
        let details = Details {
            origin: Some(job.origin).filter(|origin| *origin != fence.entry),
            id: job.has_own_id.then(|| job.id.clone()),
            attempts: Some(draft.attempts).filter(|attempts| *attempts != 1),
            dedup_ttl: job.dedup_ttl.map(millis),
            key: job.key.clone(),
            reply_to: job.reply_to.clone(),
            batch: job.batch.clone(),
            after_batch: job.after_batch.clone(),
            parent: job.parent().map(Parent::to_string),
            record: record.has_setbacks().then(|| record.to_json()),
            short_outcome: (outcome.len() >= LARGE_OUTPUT).then(|| draft.without_output()),
            ..Details::default()
        };
        let size = outcome.len() + details.record.as_ref().map_or(0, String::len);
        let details = (details != Details::default()).then(|| Box::new(details));
        Self { fence, size, start: Start::Ran, step: Step::Succeed { ttl, outcome }, details }
    }

    /// For a failure: the job waits with this record instead, if the breaker finds the upstream down.
    pub fn unless_excused(mut self, delay: Duration, record: &Record) -> Self {
        self.details.get_or_insert_default().excuse = Some((millis(delay), record.to_json()));
        self
    }

    pub fn clearing_checkpoint(mut self, clears: bool) -> Self {
        if clears {
            self.details.get_or_insert_default().clears_checkpoint = true;
        }
        self
    }

    /// Names the job's handler, in case that is throttled.
    pub fn throttling<'a>(mut self, handler: impl FnOnce() -> Option<&'a str>) -> Self {
        if matches!(self.due(), Some(Due::Throttle(_, Upstream::Handler))) {
            self.details.get_or_insert_default().handler = handler().map(str::to_owned);
        }
        self
    }

    /// For a success.
    pub fn with_follow_ups(mut self, jobs: Vec<(Queue, Vec<Field>)>) -> Self {
        if !jobs.is_empty() {
            let fields = jobs.iter().flat_map(|(_, fields)| fields);
            self.size += fields.map(|(name, value)| name.len() + value.len()).sum::<usize>();
            self.details.get_or_insert_default().follow_ups = jobs;
        }
        self
    }

    /// For a job that is suspended.
    pub fn with_suspension(mut self, suspension: Suspension) -> Self {
        // A child costs Redis far more than its bytes, and one call should not add thousands.
        self.size += suspension.writes.bytes() + suspension.writes.child_count() * CHILD_WEIGHT;
        self.size += suspension.new_fields.iter().map(|(_, value)| value.len()).sum::<usize>();
        self.details.get_or_insert_default().suspension = Some(Box::new(suspension));
        self
    }

    pub fn with_log(mut self, origin: EntryId, log: Option<Excerpt>) -> Self {
        if let Some(log) = log {
            self.size += log.size();
            self.details.get_or_insert_default().log = Some((origin, log));
        }
        self
    }

    pub fn with_receipt(mut self, receipt: Option<Arc<Receipt>>) -> Self {
        if receipt.is_some() {
            self.details.get_or_insert_default().receipt = receipt;
        }
        self
    }

    /// For a success whose entry Redis has to copy, since its payload is kept.
    pub fn copying(self, bytes: usize) -> Self {
        Self { size: self.size + bytes, ..self }
    }

    pub fn is_hand_back(&self) -> bool {
        matches!(self.step, Step::HandBack)
    }

    /// Whether it may keep other jobs from starting.
    pub fn is_throttle(&self) -> bool {
        matches!(self.due(), Some(Due::Throttle(..) | Due::Disable))
            || self.details.as_ref().is_some_and(|details| details.hold.is_some())
    }

    /// Whether more follows from it than a stored result, as far as the job itself says.
    pub fn is_awaited(&self) -> bool {
        let tells = |it: &Details| {
            it.reply_to.is_some() || it.parent.is_some() || !it.follow_ups.is_empty()
        };
        !matches!(self.step, Step::Succeed { .. }) || self.details.as_deref().is_some_and(tells)
    }

    pub fn has_outcome_to_lose(&self) -> bool {
        self.start == Start::Ran && !self.is_hand_back()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// When the job is to run again, if it is parked.
    pub fn due(&self) -> Option<Due> {
        if let Step::Park(due) = self.step { Some(due) } else { None }
    }

    pub fn has_large_output(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.short_outcome.is_some())
    }

    pub(crate) fn outcome(&self) -> Option<&[u8]> {
        match &self.step {
            Step::Succeed { outcome, .. } | Step::Finish { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        match (&self.step, &other.step) {
            (Step::Succeed { ttl, .. }, Step::Succeed { ttl: theirs, .. }) => ttl == theirs,
            // Each reads its entry, so there is nothing to gain.
            (Step::Finish { .. }, _) => false,
            (Step::Park(Due::Throttle(_, upstream)), Step::Park(Due::Throttle(_, theirs))) => {
                upstream == theirs
            }
            (Step::Park(due), Step::Park(theirs)) => discriminant(due) == discriminant(theirs),
            (step, theirs) => discriminant(step) == discriminant(theirs),
        }
    }
}
